package framework

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/report"
	"github.com/substorm-dev/substorm/realis"
)

// sandboxTimeout bounds a look at one of the wrapper's files.
const sandboxTimeout = 2 * time.Second

// readReport returns nil for a task that left no report. An error is ErrNotFound while the observer does not know the task.
func (c *Controller) readReport(ctx context.Context, host, taskID string) (*report.Report, error) {
	ctx, cancel := context.WithTimeout(ctx, sandboxTimeout)
	defer cancel()
	sandbox := c.config.Client.Sandbox(host, taskID)
	chunk, err := sandbox.ReadFile(ctx, report.File, 0, report.MaxFileBytes)
	if errors.Is(err, realis.ErrNotFound) && !errors.Is(err, fs.ErrNotExist) {
		// The observer says the same of a task that it has yet to learn of, which it may do at any moment.
		if _, err := sandbox.Processes(ctx); err != nil {
			return nil, err
		}
		chunk, err = sandbox.ReadFile(ctx, report.File, 0, report.MaxFileBytes)
	}
	if err != nil && !errors.Is(err, realis.ErrNotFound) {
		return nil, err
	}
	return report.ParseFile(chunk.Data), nil
}
