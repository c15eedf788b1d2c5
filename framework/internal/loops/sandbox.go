package loops

import (
	"context"
	"errors"
	"io/fs"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/report"
	"github.com/substorm-dev/substorm/realis"
)

const (
	// sandboxTimeout bounds a look at one of the wrapper's files.
	sandboxTimeout   = 2 * time.Second
	maxActivityBytes = 400
)

func (l *Loops) readReport(ctx context.Context, host, taskID string) (*report.Report, error) {
	content, err := readWrapperFile(ctx, l.config.Client.Sandbox(host, taskID), report.File, report.MaxFileBytes)
	return report.ParseFile(content), err
}

func (l *Loops) readExit(ctx context.Context, host, taskID string) (time.Time, error) {
	content, err := readWrapperFile(ctx, l.config.Client.Sandbox(host, taskID), report.ExitFile, report.MaxFileBytes)
	return report.ParseExit(content), err
}

func (l *Loops) readActivity(ctx context.Context, host, taskID string) (string, error) {
	content, err := readWrapperFile(ctx, l.config.Client.Sandbox(host, taskID), report.ActivityFile, maxActivityBytes)
	line, _, _ := strings.Cut(string(content), "\n")
	return strings.ToValidUTF8(strings.TrimSpace(line), ""), err
}

// readWrapperFile takes a missing file for an empty one. Its error is ErrNotFound while the observer does not know the task.
func readWrapperFile(ctx context.Context, sandbox realis.Sandbox, path string, limit int) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, sandboxTimeout)
	defer cancel()
	chunk, err := sandbox.ReadFile(ctx, path, 0, limit)
	if errors.Is(err, realis.ErrNotFound) && !errors.Is(err, fs.ErrNotExist) {
		// The observer says the same of a task that it has yet to learn of, which it may do at any moment.
		if _, err := sandbox.Processes(ctx); err != nil {
			return nil, err
		}
		chunk, err = sandbox.ReadFile(ctx, path, 0, limit)
	}
	if errors.Is(err, realis.ErrNotFound) {
		return nil, nil
	}
	return chunk.Data, err
}
