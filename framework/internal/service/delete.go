package service

import (
	"context"
	"errors"
	"fmt"

	"github.com/substorm-dev/substorm/framework/internal/engine"
	"github.com/substorm-dev/substorm/framework/internal/store"
)

// Delete stops an object, and removes it with its children once their tasks have ended. Like Stop, it returns
// once that is recorded. Deleting the latest run of a name deletes the earlier ones too. Sandboxes and shared directories stay.
//
// An unfinished object that is older than this Service is removed by the controller that drives
// it, even if it seems to have no tasks: the store may be a backup that predates their launch.
func (s *Service) Delete(ctx context.Context, name string) error {
	h, damage, err := s.findToRemove(ctx, name)
	if err != nil {
		return About(s, name, err)
	}
	if damage == nil {
		needsDriver, err := s.requestDeletion(ctx, h)
		if err != nil || needsDriver {
			return About(s, name, err)
		}
	}
	// This succeeds if there is nothing to stop.
	err = s.config.Store.Remove(ctx, h.UID, now())
	switch {
	case !errors.Is(err, store.ErrInUse):
	case damage != nil:
		err = fmt.Errorf("%w; it is kept while a controller drives it or it may have tasks at Aurora", damage)
	case !h.Finished:
		err = nil
	}
	s.config.Loops.Nudge()
	return About(s, name, err)
}

// requestDeletion reports whether the removal must be left to a controller, which first searches Aurora for the object's jobs.
func (s *Service) requestDeletion(ctx context.Context, h *store.Head) (needsDriver bool, _ error) {
	err := s.request(ctx, h.Key+"@"+h.UID, func(o *store.Object, next *store.Submission) error {
		noteStopper(ctx, o, &next.Requests)
		next.Requests.Delete = now()
		return nil
	})
	if err != nil && !errors.Is(err, ErrFinished) {
		return false, err
	}
	whole, err := s.whole(ctx, h.UID)
	if store.IsDamage(err) { // so no controller will take it up
		return false, nil
	}
	return err == nil && !whole.Finished() && s.config.Loops.MayHaveRunUnseen(whole.Meta()), err
}

// Forget removes an object and its children without a word to their cluster, for when that is gone for
// good. Any of their tasks that still run go on, and nothing will ever stop or count them. While a
// live controller drives one of them, Forget returns ErrAlreadyDriven and changes nothing.
func (s *Service) Forget(ctx context.Context, name string) error {
	h, _, err := s.findToRemove(ctx, name)
	if err == nil {
		err = s.config.Store.Forget(ctx, h.UID, now())
	}
	return About(s, name, err)
}

// findToRemove returns the head of an object that the caller may remove, even if it is damaged.
func (s *Service) findToRemove(ctx context.Context, name string) (h *store.Head, damage *store.UnreadableError, _ error) {
	o, _, err := s.find(ctx, change, name)
	damage, damaged := errors.AsType[*store.UnreadableError](err)
	switch {
	case damaged:
		h = &damage.Head
	case err != nil:
		return nil, nil, err
	default:
		h = &o.Head
	}
	if h.Removed {
		return nil, nil, store.ErrNotFound
	}
	return h, damage, engine.CheckCluster(h.Cluster, s.config.Cluster)
}
