package service

import (
	"context"
	"fmt"

	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// History returns a Framework's ended attempts and those of its tasks. It keeps the
// first and the last 100 Framework attempts, and within each as many for every task.
func (s *Service) History(ctx context.Context, name string) (spec.History, error) {
	return s.history(ctx, name, store.TaskFilter{})
}

// TaskHistory is History with the attempts of only one task. Its cost does not grow with the number of tasks.
func (s *Service) TaskHistory(ctx context.Context, name, taskRole string, index int) (spec.History, error) {
	if taskRole == "" || index < 0 {
		return spec.History{}, About(s, name, fmt.Errorf("%w: none has the role %q and the index %d", ErrNoTask, taskRole, index))
	}
	return s.history(ctx, name, store.TaskFilter{TaskRole: taskRole, Index: &index})
}

func (s *Service) history(ctx context.Context, name string, filter store.TaskFilter) (spec.History, error) {
	o, err := s.findFramework(ctx, name)
	if err != nil {
		return spec.History{}, About(s, name, err)
	}
	history, err := s.config.Store.History(ctx, o.Head.UID, filter)
	return history, About(s, name, err)
}
