package service

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// ScaleOptions are new values, by TaskRole. A TaskRole that is left out keeps the value that it has.
type ScaleOptions struct {
	TaskNumbers map[string]int `json:"taskNumbers,omitempty"`
	Parallelism map[string]int `json:"parallelism,omitempty"`
}

// Scale sets the taskNumber of some of a Framework's TaskRoles, all in one change. Shrinking takes the highest indices.
// Growth past what the Framework's queue could ever give is refused with a *queue.Rejection.
func (s *Service) Scale(ctx context.Context, name string, taskNumbers map[string]int) error {
	return s.ScaleWith(ctx, name, ScaleOptions{TaskNumbers: taskNumbers})
}

// ScaleWith is Scale that can set the parallelism too. Lowering that kills nothing, and at 0 nothing more is launched.
func (s *Service) ScaleWith(ctx context.Context, name string, options ScaleOptions) error {
	return s.requestTasks(ctx, name, func(o *store.Object, next *store.Submission) error {
		if err := mustBeFramework(o, "scaled"); err != nil {
			return err
		}
		stored := o.Framework()
		for _, taskRole := range slices.Concat(slices.Sorted(maps.Keys(options.TaskNumbers)), slices.Sorted(maps.Keys(options.Parallelism))) {
			if stored.Spec.TaskRole(taskRole) == nil {
				return &spec.FieldError{Field: "spec.taskRoles", Message: fmt.Sprintf("there is no task role %q", taskRole)}
			}
		}
		asked := store.Requests{TaskNumbers: options.TaskNumbers, Parallelism: map[string]*int{}}
		for taskRole, n := range options.Parallelism {
			asked.Parallelism[taskRole] = &n
		}
		scaled := asked.Apply(stored).(*spec.Framework)
		if err := s.makeFitForOwner(ctx, scaled); err != nil {
			return err
		}
		// The sizes are a request. Anything else that OnSubmit has amended counts as submitted.
		submitted := o.Submitted.(*spec.Framework)
		restore := store.Requests{Execution: submitted.Spec.ExecutionType, Suspend: &submitted.Spec.RunPolicy.Suspend}
		restore.TaskNumbers, restore.Parallelism = sizesOf(submitted)
		if o.Requests.Rollback != nil {
			restore.Rollback = &submitted.Spec
		}
		next.Object, next.Digest = restore.Apply(scaled), o.Digest
		next.Requests.TaskNumbers, next.Requests.Parallelism = sizesOf(scaled)
		return nil
	})
}

func sizesOf(f *spec.Framework) (taskNumbers map[string]int, parallelism map[string]*int) {
	taskNumbers, parallelism = map[string]int{}, map[string]*int{}
	for i := range f.Spec.TaskRoles {
		role := &f.Spec.TaskRoles[i]
		taskNumbers[role.Name], parallelism[role.Name] = role.Tasks(), role.Parallelism
	}
	return taskNumbers, parallelism
}
