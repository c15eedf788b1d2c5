package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/user"
	"reflect"

	"github.com/substorm-dev/substorm/framework/internal/admission"
	"github.com/substorm-dev/substorm/framework/internal/parent"
	"github.com/substorm-dev/substorm/framework/internal/queueing"
	"github.com/substorm-dev/substorm/framework/internal/share"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/internal/taskspec"
	"github.com/substorm-dev/substorm/framework/internal/translate"
	"github.com/substorm-dev/substorm/framework/queue"
	"github.com/substorm-dev/substorm/framework/spec"
)

// frameworks is the Kind that runs tasks.
type frameworks struct{ config *Config }

func (k frameworks) Admit(ctx context.Context, object spec.Object) (*Admitted, error) {
	f := object.(*spec.Framework)
	f.Status = spec.FrameworkStatus{}
	inherit(f)
	if rolesOf(ctx) != nil { // Its jobs must not pass for the trials of somebody's Experiment.
		delete(f.Metadata.Annotations, translate.MetadataOrigin)
	}
	if err := k.makeFit(ctx, f); err != nil {
		return nil, err
	}
	f.Status = spec.FrameworkStatus{State: spec.StateAttemptCreationPending, TransitionTime: now()}
	admitted := &Admitted{Submission: store.Submission{Object: f}, Samples: []Sample{{Framework: f}}}
	if f.Spec.Queue != "" {
		admitted.QueueField = "spec.queue"
	}
	return admitted, nil
}

// makeFit gives f the Controller's defaults and OnSubmit's amendments, and validates it. Every task that runs has been through here.
func (k frameworks) makeFit(ctx context.Context, f *spec.Framework) error {
	roles, defaults := rolesOf(ctx), k.config.Aurora
	if roles != nil {
		defaults.Role = roles[0]
	}
	FillAurora(&f.Spec.Aurora, defaults)
	if k.config.OnSubmit != nil {
		if err := k.callOnSubmit(ctx, f); err != nil {
			return err
		}
	}
	return cmp.Or(Complete(f), CheckRole(roles, f.Spec.Aurora.Role))
}

// FillAurora gives the fields that are not set their defaults.
func FillAurora(aurora *spec.Aurora, defaults spec.Aurora) {
	aurora.Role = cmp.Or(aurora.Role, defaults.Role)
	aurora.Environment = cmp.Or(aurora.Environment, defaults.Environment)
	aurora.Tier = cmp.Or(aurora.Tier, defaults.Tier)
	aurora.ContainerRuntime = cmp.Or(aurora.ContainerRuntime, defaults.ContainerRuntime)
}

// callOnSubmit lets the hook fill in what the user left out, and then judge what the defaults have filled in.
func (k frameworks) callOnSubmit(ctx context.Context, f *spec.Framework) error {
	caller, _ := userOf(ctx)
	if err := k.config.OnSubmit(ctx, caller, f); err != nil {
		return &refusal{err}
	}
	seen := f.Clone()
	if err := setDefaults(f); err != nil || reflect.DeepEqual(f, seen) {
		return err
	}
	if err := k.config.OnSubmit(ctx, caller, f); err != nil {
		return &refusal{err}
	}
	return nil
}

// Complete gives a Framework its defaults, and validates it.
func Complete(f *spec.Framework) error {
	if err := setDefaults(f); err != nil {
		return err
	}
	if err := f.Validate(); err != nil {
		return err
	}
	return translate.Check(f)
}

func setDefaults(f *spec.Framework) error {
	if f.Spec.Aurora.Role == "" {
		current, err := user.Current()
		if err != nil {
			return &spec.FieldError{Field: "spec.aurora.role", Message: "is not set, and the current user has no name: " + err.Error()}
		}
		f.Spec.Aurora.Role = current.Username
	}
	f.SetDefaults()
	return nil
}

func (frameworks) Resubmit(_ context.Context, r Resubmission) (Action, error) {
	switch {
	case r.Latest.Head.Finished:
		return NewRun, nil
	case r.Unchanged:
		return Keep, nil
	}
	return Update, checkUpdate(r.Latest.Framework(), r.Fresh.Object.(*spec.Framework), r.Queues)
}

// checkUpdate says why an unfinished Framework cannot be given the spec of next, if it cannot.
func checkUpdate(stored, next *spec.Framework, queues *queue.Config) error {
	if err := cmp.Or(next.ValidateUpdate(stored), checkGrowth(stored, next, queues)); err != nil {
		return err
	}
	for i := range next.Spec.TaskRoles {
		role := &next.Spec.TaskRoles[i]
		before, status := stored.Spec.TaskRole(role.Name), stored.Status.AttemptStatus.TaskRole(role.Name)
		returning := role.Tasks() > 0 && (before == nil || before.Tasks() == 0)
		if returning && taskspec.HasLimit(&role.Task) && status != nil && status.Counts.Total() > 0 {
			return &spec.FieldError{
				Field:   fmt.Sprintf("spec.taskRoles[%d].taskNumber", i),
				Message: "cannot grow with a limit constraint until the task role's earlier tasks are gone",
			}
		}
	}
	return nil
}

// checkGrowth refuses a change that asks for more than its queue could ever give, and would otherwise leave running work waiting.
func checkGrowth(stored, next *spec.Framework, queues *queue.Config) error {
	q, want := stored.Status.Queue, share.Total(&next.Spec)
	if queues == nil || q == nil || q.Name == "" || share.Fits(want, share.Total(&stored.Spec)) {
		return nil
	}
	_, err := queueing.Check(*queues, admission.Work(stored, want))
	if rejection, ok := errors.AsType[*queue.Rejection](err); ok && rejection.Queue != q.Name {
		return nil // the rules have changed since it was placed; its own queue will judge
	}
	return err
}

func (frameworks) Diff(next, old spec.Object) []spec.Difference {
	return next.(*spec.Framework).Diff(old.(*spec.Framework))
}

func (frameworks) UpdateFaults(next, latest spec.Object) []*spec.FieldError {
	return next.(*spec.Framework).UpdateFaults(latest.(*spec.Framework))
}

func (frameworks) Parent() parent.Kind { return nil }

func (frameworks) Failure(object spec.Object) error {
	return &FailedError{Key: object.Key(), Outcome: object.(*spec.Framework).Status.AttemptStatus.CompletionStatus}
}

// FailedError is a Framework that completed without success, which includes being stopped.
type FailedError struct {
	// Key is the Framework's namespace/name.
	Key     string
	Outcome *spec.CompletionStatus
}

func (e *FailedError) Error() string {
	text := fmt.Sprintf("%s failed with %s", e.Key, e.Outcome.CodeText())
	if t := e.Outcome.Trigger; t != nil {
		text += fmt.Sprintf(" in %s[%d]", t.TaskRoleName, t.TaskIndex)
	}
	if e.Outcome.Diagnostics != "" {
		text += ": " + e.Outcome.Diagnostics
	}
	return text
}

// Unwrap returns ErrFailed, which the failures of every kind wrap.
func (e *FailedError) Unwrap() error { return ErrFailed }
