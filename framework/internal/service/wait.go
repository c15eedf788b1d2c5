package service

import (
	"context"
	"fmt"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Wait returns an object, as Get does, once it has finished. The error is then nil if it succeeded, and otherwise wraps
// ErrFailed. Wait does not drive the object. Once it has begun, it puts up with a failing store for a minute.
func (s *Service) Wait(ctx context.Context, name string) (spec.Object, error) {
	o, err := Find(ctx, s, name)
	if err != nil {
		return nil, About(s, name, err)
	}
	return s.wait(ctx, &o.Head)
}

func (s *Service) wait(ctx context.Context, h *store.Head) (final spec.Object, err error) {
	err = Follow(ctx, s, Subject{UID: h.UID}, func() (done bool, _ error) {
		latest, err := s.config.Store.Head(ctx, store.Ref{UID: h.UID})
		if err != nil || !latest.Finished {
			return false, ErrIfRemoved(latest, err)
		}
		// The verdict is in, so a context that ends now must not lose it.
		final, err = s.whole(context.WithoutCancel(ctx), h.UID)
		return err == nil, err
	})
	switch {
	case err != nil:
		return nil, About(s, h.Key, err)
	case final.Overview().Succeeded:
		return final, nil
	case s.kinds[h.Kind] != nil:
		return final, s.kinds[h.Kind].Failure(final)
	}
	return final, About(s, h.Key, ErrFailed)
}

// whole is Get for a caller who has been authorised.
func (s *Service) whole(ctx context.Context, uid string) (spec.Object, error) {
	o, err := s.config.Store.Get(ctx, store.Ref{UID: uid})
	if err != nil {
		return nil, err
	}
	whole, _, err := s.withTasks(ctx, o)
	return whole, err
}

// ErrIfRemoved returns err, or else an error if an unfinished object has been removed, and so will never finish.
func ErrIfRemoved(h *store.Head, err error) error {
	if err == nil && h.Removed {
		return fmt.Errorf("%w: it was deleted before it had finished", store.ErrNotFound)
	}
	return err
}

// Subject is what Follow waits for.
type Subject struct {
	UID string
	// Key, if set, follows the claim on the object too.
	Key string
}

const (
	// patience is how long those who follow some work put up with a store that cannot be read.
	patience = time.Minute
	// looksPerInterval bounds how often in a poll interval all who follow a claim look at it. Its holder's death brings no news.
	looksPerInterval = 200
)

// Follow calls look, and again whenever the subject may have changed, until look is done or fails.
func Follow(ctx context.Context, s *Service, subject Subject, look func() (done bool, err error)) error {
	subjects := []string{subject.UID}
	if subject.Key != "" {
		subjects = append(subjects, subject.Key)
	}
	news, unsubscribe := s.config.Loops.Subscribe(subjects...)
	defer unsubscribe()
	if isConfined(ctx) { // as a server's user is
		defer s.config.Loops.Hurry()()
	}
	if isConfined(ctx) && subject.UID != store.AnyObject {
		look = s.whileReadable(ctx, subject.UID, look)
	}
	var failingSince time.Time
	for {
		done, err := look()
		wake, unprompted := news, (<-chan time.Time)(nil)
		switch {
		case mayPass(err):
			if failingSince.IsZero() {
				failingSince = time.Now()
			} else if time.Since(failingSince) > patience {
				return err
			}
			wake, unprompted = nil, time.After(s.config.PollInterval)
		case err != nil || done:
			return err
		default:
			failingSince = time.Time{}
			if subject.Key != "" {
				unprompted = s.config.Pace.After(s.config.PollInterval * time.Duration(1+s.config.Loops.Subscribers()/looksPerInterval))
			}
		}
		if err := s.await(ctx, wake, unprompted); err != nil {
			return err
		}
	}
}

// await returns nil when either channel receives.
func (s *Service) await(ctx context.Context, news <-chan struct{}, timer <-chan time.Time) error {
	select {
	case <-news:
	case <-timer:
	case <-ctx.Done():
		return ctx.Err()
	case <-s.lifetime.Done():
		return ErrClosed
	}
	return nil
}
