package service

import (
	"cmp"
	"context"
	"fmt"
	"iter"

	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// TrialEvent is one thing that WatchTrials reports.
type TrialEvent struct {
	Experiment *spec.Experiment `json:"experiment"`
	// Trials are by number: all of them in the first event, and after that those that are new or have changed.
	Trials []spec.Trial `json:"trials"`
}

// Trials returns an Experiment's trials, by number. Each is also a Framework of the same name, unless that was refused or has been removed.
func (s *Service) Trials(ctx context.Context, name string) ([]spec.Trial, error) {
	s = Only(s, spec.KindExperiment)
	found, err := Find(ctx, s, name)
	if err != nil {
		return nil, About(s, name, err)
	}
	_, trials, err := s.trialsSince(ctx, found.Head.UID, 0)
	return trials, About(s, name, err)
}

// WatchTrials reports an Experiment and then its changes. It ends after the event that shows
// it finished, or with an error. A slow reader holds nothing up, and misses no trial's end.
func (s *Service) WatchTrials(ctx context.Context, name string) iter.Seq2[TrialEvent, error] {
	return func(yield func(TrialEvent, error) bool) {
		if err := TrialsAfter(ctx, s, name, "", func(e TrialEvent, _ string) bool { return yield(e, nil) }); err != nil {
			yield(TrialEvent{}, err)
		}
	}
}

// TrialsAfter is WatchTrials with cursors. Given that of an event, it begins after that.
func TrialsAfter(ctx context.Context, s *Service, name, after string, emit func(e TrialEvent, cursor string) bool) error {
	s = Only(s, spec.KindExperiment)
	at, badCursor := parseMark(after)
	found, err := Find(ctx, s, name)
	if err = cmp.Or(err, badCursor); err != nil {
		return About(s, name, err)
	}
	err = Follow(ctx, s, Subject{UID: found.Head.UID, Key: found.Head.Key}, func() (done bool, _ error) {
		stored, trials, err := s.trialsSince(ctx, found.Head.UID, at.revision)
		if err != nil {
			return false, err
		}
		e, before := stored.Value.(*spec.Experiment), at
		at = markOf(stored.Head.Revision, e.Status.Controller)
		if at != before && !emit(TrialEvent{e, trials}, at.String()) || stored.Head.Finished {
			return true, nil
		}
		return false, ErrIfRemoved(&stored.Head, nil)
	})
	return About(s, name, err)
}

// shownTrial is the part of a trial's entry that users see.
type shownTrial struct {
	Trial        spec.Trial `json:"trial"`
	FrameworkUID string     `json:"frameworkUid"`
}

func (s *Service) trialsSince(ctx context.Context, uid string, revision int64) (*store.Object, []spec.Trial, error) {
	stored, entries, err := s.config.Store.Entries(ctx, uid, revision)
	if err != nil {
		return nil, nil, err
	}
	shown, err := DecodeTrials[shownTrial](s, stored, entries, revision == 0)
	trials := make([]spec.Trial, len(shown))
	for i, t := range shown {
		if trials[i] = t.Trial; t.FrameworkUID != "" {
			run := spec.Metadata{Namespace: stored.Value.Meta().Namespace, Name: t.Trial.Name, UID: t.FrameworkUID}
			trials[i].FrameworkRef = run.Ref()
		}
	}
	return stored, trials, err
}

// DecodeTrials reads an Experiment's entries. It checks that none is missing, if they are meant to be all of them.
func DecodeTrials[T any](s *Service, stored *store.Object, entries []store.Entry, all bool) ([]T, error) {
	if want := stored.Value.(*spec.Experiment).Status.Trials; all && len(entries) != want {
		return nil, &store.UnreadableError{Head: stored.Head, Err: fmt.Errorf("it has %d of its %d trials", len(entries), want)}
	}
	trials := make([]T, len(entries))
	for i, entry := range entries {
		if err := s.config.Store.DB().Unmarshal(entry.Data, &trials[i]); err != nil {
			return nil, &store.UnreadableError{Head: stored.Head, Err: err}
		}
	}
	return trials, nil
}
