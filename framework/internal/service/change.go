package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/substorm-dev/substorm/framework/internal/engine"
	"github.com/substorm-dev/substorm/framework/internal/kind"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Stop ends an object's tasks, after their grace period, and so finishes it. It returns once that is
// recorded; the controller that drives the object carries it out. Stopping a finished object does nothing.
func (s *Service) Stop(ctx context.Context, name string) error {
	return s.StopWithReason(ctx, name, "")
}

// maxStopReason is a number of bytes.
const maxStopReason = 1000

// StopWithReason is Stop with a reason of at most 1,000 bytes, which the status keeps as its StopReason.
// Only the first stop counts: an object that is stopping already keeps the reason that it has.
func (s *Service) StopWithReason(ctx context.Context, name, reason string) error {
	if len(reason) > maxStopReason || !utf8.ValidString(reason) {
		return About(s, name, fmt.Errorf("%w: the reason for a stop must be at most %d bytes of UTF-8", ErrInvalid, maxStopReason))
	}
	err := s.request(ctx, name, func(o *store.Object, next *store.Submission) error {
		if !o.Value.Overview().Ending {
			next.Requests.Execution, next.Requests.StopReason = spec.ExecutionStop, reason
		}
		noteStopper(ctx, o, &next.Requests)
		return nil
	})
	if errors.Is(err, ErrFinished) {
		return nil
	}
	return err
}

// noteStopper has a request that ends an object say whose it is, unless the object is ending already.
func noteStopper(ctx context.Context, o *store.Object, requests *store.Requests) {
	if caller, _ := userOf(ctx); !o.Value.Overview().Ending {
		requests.StoppedBy = caller.Name
	}
}

// Suspend ends a Framework's tasks, after their grace period, and keeps the Framework. It costs no retry.
// A Schedule stops firing, and its children go on. Like Stop, it returns once it is recorded.
func (s *Service) Suspend(ctx context.Context, name string) error {
	return s.request(ctx, name, func(o *store.Object, next *store.Submission) error {
		next.Requests.Suspend, next.Requests.SuspendedGeneration = new(true), o.Head.Generation+1
		return mustBeSuspendable(o, "suspended")
	})
}

// Resume lets a suspended Framework or Schedule run again, and starts a Framework that is held by ExecutionCreate.
func (s *Service) Resume(ctx context.Context, name string) error {
	return s.requestTasks(ctx, name, func(o *store.Object, next *store.Submission) error {
		next.Requests.Suspend = new(false)
		if *kind.Of(o.Value).Execution == spec.ExecutionCreate {
			next.Requests.Execution = spec.ExecutionStart
		}
		return mustBeSuspendable(o, "resumed")
	})
}

func mustBeSuspendable(o *store.Object, done string) error {
	if kind.Of(o.Value).Suspend == nil {
		return fmt.Errorf("%w: its kind is %s, and only a Framework or a Schedule can be %s", ErrInvalid, o.Head.Kind, done)
	}
	return nil
}

func mustBeFramework(o *store.Object, done string) error {
	if o.Framework() == nil {
		return fmt.Errorf("%w: its kind is %s, and only a Framework can be %s", ErrInvalid, o.Head.Kind, done)
	}
	return nil
}

// makeFitForOwner judges a stored Framework that has been changed as if its owner had submitted it so.
func (s *Service) makeFitForOwner(ctx context.Context, f *spec.Framework) error {
	return frameworks{s.config}.makeFit(AsOwner(ctx, &f.Metadata), f)
}

// request changes what has been asked of an unfinished object. edit runs outside the store's transaction,
// since it may call the user's hook, and runs again if somebody else got in between.
func (s *Service) request(ctx context.Context, name string, edit func(o *store.Object, next *store.Submission) error) error {
	for {
		err := s.tryRequest(ctx, name, edit)
		if !errors.Is(err, store.ErrStale) {
			s.config.Loops.Nudge()
			return About(s, name, err)
		}
	}
}

// requestTasks is request for one that may start tasks.
func (s *Service) requestTasks(ctx context.Context, name string, edit func(o *store.Object, next *store.Submission) error) error {
	return s.request(ctx, name, func(o *store.Object, next *store.Submission) error {
		if err := checkMayRun(ctx, o); err != nil {
			return err
		}
		return edit(o, next)
	})
}

func (s *Service) tryRequest(ctx context.Context, name string, edit func(*store.Object, *store.Submission) error) error {
	o, a, err := s.find(ctx, change, name)
	if err != nil {
		return err
	}
	if err := engine.CheckCluster(o.Head.Cluster, s.config.Cluster); err != nil {
		return err
	}
	if o.Head.Finished || o.Head.Removed || !o.Value.Meta().DeletionTimestamp.IsZero() {
		return ErrFinished
	}
	next := &store.Submission{Requests: o.Requests}
	if err := edit(o, next); err != nil {
		return err
	}
	restarts := slices.ContainsFunc(next.Requests.Restarts, func(r spec.Restart) bool { return r.Generation > o.Head.Generation })
	triggers := !slices.Equal(next.Requests.Triggers, o.Requests.Triggers)
	if !restarts && !triggers && next.Requests.Delete.IsZero() && Digest(next.Requests.Apply(cmp.Or(next.Object, o.Submitted))) == Digest(o.Value) {
		return nil
	}
	return s.storeRequest(ctx, &o.Head, func(latest *store.Object) (*store.Submission, error) {
		if latest == nil || latest.Head.UID != o.Head.UID || latest.Head.Generation != o.Head.Generation || latest.Head.Finished {
			return nil, store.ErrStale
		}
		if next.Object != nil {
			// Whether a Framework can be scaled depends on its status, so that is judged here.
			return next, checkUpdate(latest.Framework(), next.Requests.Apply(next.Object).(*spec.Framework), a.queues[o.Head.Cluster])
		}
		return next, nil
	})
}
