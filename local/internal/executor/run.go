package executor

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/substorm-dev/substorm/internal/thermosdoc"
	"github.com/substorm-dev/substorm/local/internal/executor/checkpoint"
	"github.com/substorm-dev/substorm/local/internal/executor/procs"
)

// lostAfter is how long Thermos waits for a command that never came up.
const lostAfter = time.Minute

// run is one run of a process. It sends exactly one exit to its runner.
type run struct {
	pid       int    // 0 if the command could not be started
	terminate func() // sends SIGTERM to the top shell only; a run that has none ends
	abort     func() // ends the run by force
}

type exit struct {
	step  *step
	state checkpoint.RunState
	code  int
}

// exitWith takes an exit code, or -N for signal N.
func exitWith(s *step, code int) exit {
	switch {
	case code < 0:
		return exit{s, checkpoint.RunKilled, code}
	case code > 0:
		return exit{s, checkpoint.RunFailed, code}
	}
	return exit{s, checkpoint.RunSuccess, code}
}

func (r *runner) start(s *step) *run {
	started, err := r.tryToStart(s)
	if err == nil {
		return started
	}
	r.log.Warn("a process cannot start", "process", s.Name, "cause", err)
	r.note(runnerLog, "Process(%s) cannot start: %v", s.Name, err)
	ctx, abort := context.WithCancel(context.Background())
	r.helpers.Go(func() {
		defer abort()
		if len(s.Name) > thermosdoc.MaxName {
			<-ctx.Done()
		}
		sleep(ctx, r.agent.config.Timing.scaled(lostAfter))
		r.exits <- exit{step: s, state: checkpoint.RunLost}
	})
	return &run{terminate: abort, abort: abort}
}

func (r *runner) tryToStart(s *step) (*run, error) {
	if len(s.Name) > thermosdoc.MaxName {
		return nil, errors.New("its name is too long")
	}
	if err := checkStartable(s.Cmdline); err != nil {
		return nil, err
	}
	if !r.agent.isReal() {
		return r.startStandIn(s)
	}
	child, logs, err := r.spawn(s)
	if err != nil {
		return nil, err
	}
	r.helpers.Go(func() {
		code, err := child.Wait()
		// As in Thermos, a run whose output is piped lasts until every writer has gone.
		if err := logs.drain(); err != nil {
			r.log.Warn("cannot write a process's log", "process", s.Name, "cause", err)
		}
		child.Release()
		x := exitWith(s, code)
		if err != nil {
			x.state = checkpoint.RunLost
		}
		r.exits <- x
	})
	return &run{pid: child.PID(), terminate: func() { child.Signal(syscall.SIGTERM) }, abort: func() {
		child.Kill()
		logs.abandon()
	}}, nil
}

func (r *runner) spawn(s *step) (*procs.Child, *runLogs, error) {
	sandbox := r.dir.Sandbox()
	logs, err := openRunLogs(s.Process, filepath.Join(sandbox, checkpoint.LogDir(s.Name, int(s.runs))), r.dir)
	if err != nil {
		return nil, nil, err
	}
	command := procs.Command{
		Script: s.Cmdline, Dir: sandbox, Stdout: logs.files[0], Stderr: logs.files[1],
		Env: []string{"HOME=" + sandbox, "LOGNAME=" + r.agent.user, "USER=" + r.agent.user, "PATH=" + r.agent.config.Path},
	}
	if r.agent.config.IgnoreImages {
		command.Env = append(command.Env, "SUBSTORM_IGNORE_IMAGES=1")
	}
	if profile := filepath.Join(sandbox, ".thermos_profile"); exists(profile) {
		command.Profile = profile
	}
	child, err := r.family.Start(command)
	logs.handedOver()
	if err != nil {
		return nil, nil, errors.Join(err, logs.drain())
	}
	return child, logs, nil
}

var errTooLong = errors.New("the command is too long")

// checkStartable holds every system to the limits of Thermos on Linux in the C locale.
func checkStartable(command string) error {
	switch {
	case len(command) > thermosdoc.MaxCommand:
		return errTooLong
	case strings.Contains(command, "\x00") || thermosdoc.NonASCII(command) >= 0:
		return errors.New("the command has a NUL or is not ASCII")
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
