package service

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/internal/taskspec"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/textfmt"
)

// RestartOptions pick the tasks to restart. The zero value picks them all.
type RestartOptions struct {
	TaskRole string `json:"taskRole,omitempty"`
	// Index needs a TaskRole, unless the Framework has only one.
	Index *int `json:"index,omitempty"`
}

// Restart replaces tasks with new ones of the present spec, as an update does, and tries again an update of their TaskRole
// that has stopped. A TaskRole with no updatePolicy goes one task at a time, and a gang is replaced whole. It costs no retry.
//
// Tasks that have finished for good are not run again, and it is an ErrFinished to pick only such tasks.
// Like Stop, it returns once it is recorded; WaitForUpdate waits for the rest.
func (s *Service) Restart(ctx context.Context, name string, options RestartOptions) error {
	return s.requestTasks(ctx, name, func(o *store.Object, next *store.Submission) error {
		if err := mustBeFramework(o, "restarted"); err != nil {
			return err
		}
		f := o.Framework()
		roles, err := options.pickRoles(&f.Spec)
		if err != nil {
			return err
		}
		for _, role := range roles {
			if err := checkReplaceable(&f.Spec, role); err != nil {
				return err
			}
		}
		if err := s.checkUnfinished(ctx, f, roles, options.Index); err != nil {
			return err
		}
		next.Requests.Restarts = withRestarts(f, spec.Restart{TaskRole: options.TaskRole, Index: options.Index})
		return nil
	})
}

func (o RestartOptions) pickRoles(s *spec.FrameworkSpec) (picked []*spec.TaskRole, _ error) {
	var names []string
	for i := range s.TaskRoles {
		role := &s.TaskRoles[i]
		names = append(names, role.Name)
		if o.TaskRole == "" || o.TaskRole == role.Name {
			picked = append(picked, role)
		}
	}
	switch {
	case len(picked) == 0:
		return nil, fmt.Errorf("%w: there is no task role %q, only %s", ErrNoTask, o.TaskRole, listNames(names))
	case o.Index == nil:
	case len(picked) > 1:
		return nil, fmt.Errorf("%w: an index needs a task role, one of %s", ErrSeveralTasks, listNames(names))
	case *o.Index < 0 || *o.Index >= picked[0].Tasks():
		return nil, fmt.Errorf("%w: there is no index %d; indices count from 0, and the taskNumber is %d", ErrNoTask, *o.Index, picked[0].Tasks())
	}
	return picked, nil
}

func checkReplaceable(s *spec.FrameworkSpec, role *spec.TaskRole) error {
	if taskspec.HasLimit(&role.Task) && !s.IsReplacedWhole() {
		return fmt.Errorf("%w: the tasks of %s have a limit constraint, which Aurora would not hold a replacement to; suspend and resume the Framework instead",
			ErrInvalid, role.Name)
	}
	return nil
}

// checkUnfinished refuses a restart that picks only tasks which have finished for good.
func (s *Service) checkUnfinished(ctx context.Context, f *spec.Framework, roles []*spec.TaskRole, index *int) error {
	attempt := &f.Status.AttemptStatus
	finished, tasks := 0, 0
	for _, role := range roles {
		tasks += role.Tasks()
		if status := attempt.TaskRole(role.Name); status != nil {
			finished += status.Counts.Succeeded + status.Counts.Failed
		}
	}
	switch {
	case finished == 0 || attempt.CompletionStatus != nil:
		return nil
	case finished == tasks:
		return fmt.Errorf("every task that was picked has finished for good, and is not run again: %w", ErrFinished)
	case index == nil:
		return nil
	}
	whole, err := s.config.Store.Load(ctx, f.Metadata.UID)
	if err != nil {
		return err
	}
	status := whole.Record.Framework.Status.AttemptStatus.TaskRole(roles[0].Name)
	if status != nil && *index < len(status.TaskStatuses) {
		if t := &status.TaskStatuses[*index]; t.State == spec.StateCompleted && !t.DeletionPending {
			return fmt.Errorf("%s has finished for good, and is not run again: %w", textfmt.TaskName(status.Name, *index), ErrFinished)
		}
	}
	return nil
}

// withRestarts returns the requests that a controller has yet to take up, and some that the next generation adds.
func withRestarts(f *spec.Framework, added ...spec.Restart) []spec.Restart {
	for i := range added {
		added[i].Generation = f.Metadata.Generation + 1
	}
	isTakenUp := func(r spec.Restart) bool { return r.Generation <= f.Status.ObservedGeneration }
	return append(slices.DeleteFunc(slices.Clone(f.Metadata.Restarts), isTakenUp), added...)
}

// Rollback gives every TaskRole the task that it had before the last change, and replaces the tasks as Restart does.
// The numbers of tasks and the policies of the TaskRoles stay. While an update has stopped, it goes back to the spec which that began from.
//
// Like Scale, it holds until the next submission, and returns once it is recorded. With no earlier spec it is an ErrInvalid.
func (s *Service) Rollback(ctx context.Context, name string) error {
	return s.requestTasks(ctx, name, func(o *store.Object, next *store.Submission) error {
		if err := mustBeFramework(o, "rolled back"); err != nil {
			return err
		}
		f := o.Framework()
		earlier, err := s.config.Store.Earlier(ctx, o.Head.UID)
		if err != nil {
			return err
		}
		if len(earlier) == 0 {
			return fmt.Errorf("%w: no task has been changed in this run, so there is no earlier spec to roll back to", ErrInvalid)
		}
		rolledBack := *f
		rolledBack.Spec = taskspec.WithTasksOf(f.Spec, previousSpec(&record.Record{Framework: *f, Earlier: earlier}))
		back := rolledBack.Clone()
		if err := s.makeFitForOwner(ctx, back); err != nil {
			return err
		}
		restarts, err := restartsFor(&f.Spec, &back.Spec)
		if err != nil {
			return err
		}
		next.Object, next.Digest = o.Submitted, o.Digest
		next.Requests.Rollback, next.Requests.Restarts = &back.Spec, withRestarts(f, restarts...)
		return nil
	})
}

// previousSpec prefers what an update began from, which passes over the specs that never worked.
func previousSpec(r *record.Record) *spec.FrameworkSpec {
	f, last := &r.Framework, &r.Earlier[len(r.Earlier)-1]
	previous := &last.Spec
	for _, u := range f.Status.Updates {
		role, from := f.Spec.TaskRole(u.TaskRole), r.EarlierWith(u.TaskRole, u.From.Digest)
		switch {
		case role == nil || from == nil || u.To.Digest != f.Spec.TaskDigest(role):
		case u.Reason != "":
			return from
		case u.To.Generation > last.Generation && u.From.Digest != last.Digests[u.TaskRole]:
			previous = from
		}
	}
	return previous
}

// restartsFor has a rollback reach the running tasks of the TaskRoles that no updatePolicy would see to.
func restartsFor(present, back *spec.FrameworkSpec) (restarts []spec.Restart, _ error) {
	changed := false
	for i := range back.TaskRoles {
		role := &back.TaskRoles[i]
		if before := present.TaskRole(role.Name); before == nil || back.TaskDigest(role) == present.TaskDigest(before) {
			continue
		}
		changed = true
		if err := checkReplaceable(back, role); err != nil {
			return nil, err
		}
		if back.UpdatePolicyOf(role) == nil {
			restarts = append(restarts, spec.Restart{TaskRole: role.Name, OnlyOutdated: true})
		}
	}
	if !changed {
		return nil, fmt.Errorf("%w: the earlier spec has the same tasks for the task roles that there now are", ErrInvalid)
	}
	return restarts, nil
}

// WaitForUpdate returns a Framework's summary once a controller has taken up all that has been submitted or asked of it, and no
// update, restart or rollback is under way. The error wraps ErrUpdateStopped if one has stopped or rolled itself back, and
// ErrFinished if the Framework finished first. It does not drive the Framework.
func (s *Service) WaitForUpdate(ctx context.Context, name string) (*spec.Framework, error) {
	o, _, err := s.find(ctx, read, name)
	if err == nil {
		err = mustBeFramework(o, "updated")
	}
	if err != nil {
		return nil, About(s, name, err)
	}
	var f *spec.Framework
	err = Follow(ctx, s, Subject{UID: o.Head.UID}, func() (done bool, _ error) {
		latest, err := s.config.Store.Get(ctx, store.Ref{UID: o.Head.UID})
		if err != nil {
			return false, err
		}
		f = latest.Framework()
		if !isUpdating(f) || f.Finished() {
			return true, nil
		}
		return false, ErrIfRemoved(&latest.Head, nil)
	})
	if err != nil {
		return nil, About(s, name, err)
	}
	return f, About(s, name, updateError(f))
}

func isUpdating(f *spec.Framework) bool {
	return f.Status.ObservedGeneration < f.Metadata.Generation && !f.Finished() ||
		slices.ContainsFunc(f.Status.Updates, func(u spec.UpdateStatus) bool { return u.IsUnderWay() })
}

func updateError(f *spec.Framework) error {
	var reasons []string
	for _, u := range f.Status.Updates {
		if u.Reason != "" && !slices.Contains(reasons, u.Reason) {
			reasons = append(reasons, u.Reason)
		}
	}
	switch {
	case len(reasons) > 0:
		return fmt.Errorf("%w: %s", ErrUpdateStopped, strings.Join(reasons, "; "))
	case isUpdating(f), f.Finished() && !f.Status.Succeeded():
		return fmt.Errorf("it is not being updated any more: %w", ErrFinished)
	}
	return nil
}
