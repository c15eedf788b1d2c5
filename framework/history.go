package framework

import (
	"context"
	"fmt"

	"github.com/substorm-dev/substorm/framework/internal/store"
)

// History returns a Framework's ended attempts and those of its tasks. It keeps the
// first and the last 100 Framework attempts, and within each as many for every task.
func (c *Controller) History(ctx context.Context, name string) (History, error) {
	return c.history(ctx, name, store.TaskFilter{})
}

// TaskHistory is History with the attempts of only one task. Its cost does not grow with the number of tasks.
func (c *Controller) TaskHistory(ctx context.Context, name, taskRole string, index int) (History, error) {
	if taskRole == "" || index < 0 {
		return History{}, c.about(name, fmt.Errorf("%w: none has the role %q and the index %d", ErrNoTask, taskRole, index))
	}
	return c.history(ctx, name, store.TaskFilter{TaskRole: taskRole, Index: &index})
}

func (c *Controller) history(ctx context.Context, name string, filter store.TaskFilter) (History, error) {
	o, err := c.find(ctx, name)
	if err != nil {
		return History{}, c.about(name, err)
	}
	history, err := c.store.History(ctx, o.Head.UID, filter)
	return history, c.about(name, err)
}
