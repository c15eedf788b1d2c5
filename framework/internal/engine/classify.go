package engine

import (
	"context"

	"github.com/substorm-dev/substorm/framework/internal/policy"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// readEarlier returns the stored failures of the task that has failed again. It blocks on the store.
func (e *Engine) readEarlier(ctx context.Context, failure spec.Failure) ([]spec.Failure, error) {
	if failure.FrameworkAttempt == 0 && failure.Attempt == 0 {
		return nil, nil
	}
	history, err := e.Store.History(ctx, failure.Metadata.UID, store.TaskFilter{TaskRole: failure.TaskRole, Index: &failure.Index})
	return policy.Failures(history.Tasks), err
}

// noteUnclassified counts a task's failure about which the program has given no answer, and warns of it.
func (d *driver) noteUnclassified(t *spec.TaskAttempt) {
	if c := t.AttemptStatus.CompletionStatus.Classified; c != nil && c.Error != "" {
		d.engine.Stats.update(func(s *Counts) { s.ClassifyErrors++ })
		d.log.WarnContext(d.ctx, "Classify gave no answer, so the spec alone judges the failure",
			"taskRole", t.TaskRoleName, "index", t.Index, "attempt", t.AttemptStatus.ID, "error", c.Error)
	}
}
