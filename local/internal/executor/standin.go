package executor

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/substorm-dev/substorm/internal/thermosdoc"
	"github.com/substorm-dev/substorm/local/internal/executor/checkpoint"
)

// Command is what Thermos would give to bash: one run of a process, or one shell health check.
type Command struct {
	TaskID string
	// Process is empty for a health check.
	Process string
	// Run counts the earlier runs of the process.
	Run int
	// Line is the command line, with Thermos's references filled in.
	Line string
	// Dir is the sandbox, or for a health check the directory that holds it.
	Dir            string
	Stdout, Stderr io.Writer
	// Terminated is closed in place of SIGTERM.
	Terminated <-chan struct{}
}

// startStandIn has Config.Exec stand in for a run. Its output is neither rotated nor redirected, since a pipe would stall fake time.
func (r *runner) startStandIn(s *step) (*run, error) {
	logDir := filepath.Join(r.dir.Sandbox(), checkpoint.LogDir(s.Name, int(s.runs)))
	logs, err := openRunLogs(thermosdoc.Process{Destination: "file"}, logDir, r.dir)
	if err != nil {
		return nil, err
	}
	ctx, abort := context.WithCancel(context.Background())
	terminated := make(chan struct{})
	command := Command{
		TaskID: r.task.ID, Process: s.Name, Run: int(s.runs), Line: s.Cmdline, Dir: r.dir.Sandbox(),
		Stdout: logs.files[0], Stderr: logs.files[1], Terminated: terminated,
	}
	r.helpers.Go(func() {
		defer abort()
		code := r.agent.config.Exec(ctx, command)
		if ctx.Err() != nil {
			code = -int(syscall.SIGKILL)
		}
		logs.handedOver()
		r.exits <- exitWith(s, code)
	})
	return &run{pid: os.Getpid(), terminate: sync.OnceFunc(func() { close(terminated) }), abort: abort}, nil
}

// standInCheck has Config.Exec stand in for a shell health check.
func (e *execution) standInCheck(ctx context.Context, line string, timeout time.Duration) string {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var output strings.Builder
	code := e.agent.config.Exec(ctx, Command{TaskID: e.task.ID, Line: line, Dir: string(e.dir), Stdout: &output, Stderr: &output})
	if ctx.Err() != nil {
		return checkTimedOut
	}
	return checkFailure(line, code, output.String())
}
