package service

import (
	"context"
	"iter"
	"time"

	"github.com/substorm-dev/substorm/framework/spec"
)

// Track reports the summary of one run at once, then after each change, and in any case every poll interval or so, since
// a controller can die without a word. It ends after a ChangeRemoved, or with an error. Its changes have no Cursor.
// Changes that come close together may be reported as one.
// The objects of one generation may share their spec and their labels, so Clone one before you change it.
func (s *Service) Track(ctx context.Context, name string) iter.Seq2[Change, error] {
	return func(yield func(Change, error) bool) {
		if err := s.track(ctx, name, func(c Change) bool { return yield(c, nil) }); err != nil {
			yield(Change{}, About(s, name, err))
		}
	}
}

// pausePerStage follows each report of a Pipeline, which has the status of every stage.
// Without it, a Pipeline with ten times the stages would cost a hundred times as much to follow.
const pausePerStage = 200 * time.Microsecond

func (s *Service) track(ctx context.Context, name string, emit func(Change) bool) error {
	last, err := Find(ctx, s, name)
	if err != nil {
		return err
	}
	var reported time.Time
	return Follow(ctx, s, Subject{UID: last.Head.UID, Key: last.Head.Key}, func() (done bool, _ error) {
		// Most news of a parent is of its children.
		if last.Framework() == nil && time.Since(reported) < s.config.PollInterval {
			if same, err := s.config.Store.IsCurrent(ctx, last); same || err != nil {
				return false, err
			}
		}
		o, err := s.config.Store.GetAgain(ctx, last)
		if err != nil {
			return false, err
		}
		last, reported = o, time.Now()
		if !emit(s.changeOf(ctx, o)) || o.Head.Removed {
			return true, nil
		}
		if p, isPipeline := o.Value.(*spec.Pipeline); isPipeline {
			return false, s.await(ctx, nil, time.After(time.Duration(len(p.Spec.Stages))*pausePerStage))
		}
		return false, nil
	})
}
