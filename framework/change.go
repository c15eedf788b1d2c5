package framework

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/substorm-dev/substorm/framework/internal/store"
)

// Stop ends a Framework's tasks, after their grace period, and completes it with
// code -210. It returns once that is recorded; the controller that drives the
// Framework carries it out. Stopping a complete Framework does nothing.
func (c *Controller) Stop(ctx context.Context, name string) error {
	err := c.change(ctx, name, func(f *Framework) (*Framework, error) {
		f.Spec.ExecutionType = ExecutionStop
		return f, nil
	})
	if errors.Is(err, ErrFinished) {
		return nil
	}
	return err
}

// Suspend ends a Framework's tasks, after their grace period, and keeps the
// Framework. It costs no retry. Like Stop, it returns once it is recorded.
func (c *Controller) Suspend(ctx context.Context, name string) error {
	return c.change(ctx, name, func(f *Framework) (*Framework, error) {
		f.Spec.RunPolicy.Suspend = true
		return f, nil
	})
}

// Resume starts a suspended Framework afresh, and its deadline too. Only the tasks that
// [TaskRole.KeepSucceeded] keeps do not run again. However soon it follows Suspend, the tasks restart.
// It also starts a Framework that is held by ExecutionCreate.
func (c *Controller) Resume(ctx context.Context, name string) error {
	return c.change(ctx, name, func(f *Framework) (*Framework, error) {
		f.Spec.RunPolicy.Suspend = false
		if f.Spec.ExecutionType == ExecutionCreate {
			f.Spec.ExecutionType = ExecutionStart
		}
		return f, nil
	})
}

// Scale sets the taskNumber of some TaskRoles, all in one change. Shrinking takes
// the highest indices. To add or remove a TaskRole, Submit the new spec.
// Growth past what the Framework's queue could ever give is refused with a *queue.Rejection.
func (c *Controller) Scale(ctx context.Context, name string, taskNumbers map[string]int) error {
	return c.change(ctx, name, func(f *Framework) (*Framework, error) {
		for taskRole, n := range taskNumbers {
			role := f.Spec.TaskRole(taskRole)
			if role == nil {
				return nil, &FieldError{Field: "spec.taskRoles", Message: fmt.Sprintf("there is no task role %q", taskRole)}
			}
			role.TaskNumber = &n
		}
		owner := User{Name: f.Metadata.User, Groups: f.Metadata.Groups}
		return f, c.makeFit(WithUser(ctx, owner), f)
	})
}

// Delete stops a Framework and removes it once its tasks have ended. Like Stop, it
// returns once that is recorded. Sandboxes and the shared directory stay.
//
// An unfinished Framework that is older than this Controller is removed by the controller that
// drives it, even if it seems to have no tasks: the store may be a backup that predates their launch.
func (c *Controller) Delete(ctx context.Context, name string) error {
	ref, uid, unseen := parseName(name), "", false
	rules, err := c.guard(ctx)
	if err != nil {
		return about(ref.key, err)
	}
	err = c.store.Submit(ctx, ref.key, func(current *store.Summary) (*store.Submission, error) {
		if current == nil || !ref.means(&current.Framework) {
			return nil, ErrNotFound
		}
		f := &current.Framework
		uid, unseen = f.Metadata.UID, !isComplete(f) && c.mayHaveRunUnseen(&f.Metadata)
		if err := cmp.Or(c.checkCluster(f), rules.mayChange(f)); err != nil || isComplete(f) || !f.Metadata.DeletionTimestamp.IsZero() {
			return nil, err
		}
		// With no time to live, the completion and the removal are recorded as one.
		f.Metadata.DeletionTimestamp, f.Spec.RunPolicy.TTLSecondsAfterFinished = now(), new(0)
		f.Metadata.Generation++
		return &store.Submission{Framework: f, Digest: current.Digest}, nil
	})
	if damaged, ok := errors.AsType[*store.UnreadableError](err); ok && (ref.uid == "" || ref.uid == damaged.UID) {
		if removal := c.store.Remove(ctx, damaged.UID, now()); !errors.Is(removal, store.ErrStale) {
			return about(ref.key, removal)
		}
		err = fmt.Errorf("%w; it is kept while a controller drives it or it may have tasks at Aurora", err)
	}
	if err != nil {
		return about(ref.key, err)
	}
	if !unseen || c.isDamaged(ctx, uid) {
		// This succeeds if there is nothing to stop.
		if err = c.store.Remove(ctx, uid, now()); errors.Is(err, store.ErrStale) {
			err = nil
		}
	}
	c.nudge()
	c.notices.post(uid)
	return about(ref.key, err)
}

// change edits the spec of an unfinished Framework. edit runs outside the store's
// transaction, since it may call the user's hook, and again if somebody else got in between.
func (c *Controller) change(ctx context.Context, name string, edit func(*Framework) (*Framework, error)) error {
	ref := parseName(name)
	for {
		err := c.tryChange(ctx, ref, edit)
		if !errors.Is(err, store.ErrStale) {
			c.nudge()
			return about(ref.key, err)
		}
	}
}

func (c *Controller) tryChange(ctx context.Context, ref reference, edit func(*Framework) (*Framework, error)) error {
	read, err := c.summary(ctx, ref)
	if err != nil {
		return err
	}
	if read.Removed {
		return ErrFinished
	}
	rules, err := c.guard(ctx)
	if err != nil {
		return err
	}
	if err := rules.mayChange(&read.Framework); err != nil {
		return err // before the hook, which acts for the owner
	}
	was := read.Framework.Metadata
	edited, err := edit(read.Framework.Clone())
	if err != nil {
		return err
	}
	return c.store.Submit(ctx, ref.key, func(current *store.Summary) (*store.Submission, error) {
		if current == nil || current.Framework.Metadata.UID != was.UID || current.Framework.Metadata.Generation != was.Generation {
			return nil, store.ErrStale
		}
		f := &current.Framework
		if err := cmp.Or(c.checkCluster(f), rules.mayChange(f)); err != nil {
			return nil, err
		}
		if isComplete(f) || !was.DeletionTimestamp.IsZero() {
			return nil, ErrFinished
		}
		if digest(edited) == digest(f) {
			return nil, nil
		}
		return &store.Submission{Framework: f, Digest: current.Digest}, update(f, edited, rules)
	})
}
