package wrapper

import (
	"cmp"
	"context"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"mvdan.cc/sh/v3/interp"

	"github.com/substorm-dev/substorm/framework/spec"
)

// This file plays processes and signals: family.sh, exec.sh, and bash's own kill, wait and trap.

// run is one run of the user's command, with the preparation and the checks that belong to it.
type run struct {
	// terminated ends in place of SIGTERM, and killed in place of SIGKILL.
	terminated, killed context.Context
	terminate, kill    context.CancelFunc
	// begun is closed when the command starts, and done when the run has ended with code.
	begun, done chan struct{}
	code        int

	volumes   []volume
	complaint atomic.Pointer[string]

	stopTimer, stopWatch func()
}

type volume struct{ source, target string }

type runKey struct{}

// run returns the run of which the calling shell is a part, or nil in the top shell.
func (c call) run() *run {
	r, _ := c.ctx.Value(runKey{}).(*run)
	return r
}

func (c call) spawn() error {
	r := &run{begun: make(chan struct{}), done: make(chan struct{})}
	r.killed, r.kill = context.WithCancel(context.WithValue(c.alive, runKey{}, r))
	r.terminated, r.terminate = context.WithCancel(r.killed)
	c.current = r
	shell := c.top.Subshell()
	c.must(interp.StdIO(nil, c.stdout, c.stderr)(shell))
	c.helpers.Go(func() {
		defer close(r.done)
		r.code = c.interpret(r.terminated, shell, c.args[0])
	})
	return c.eval("_pid=run")
}

// beside starts some work that belongs to the current run. stop ends it, and waits for that.
func (c call) beside(work func(context.Context, *run)) (stop func()) {
	r, done := c.current, make(chan struct{})
	ctx, cancel := context.WithCancel(r.killed)
	c.helpers.Go(func() {
		defer close(done)
		work(ctx, r)
	})
	return func() {
		cancel()
		<-done
	}
}

// send returns when the top shell has taken a signal, which it does whenever it waits, or when ctx ends.
func (w *wrapper) send(ctx context.Context, signal string) {
	select {
	case w.signals <- signal:
	case <-ctx.Done():
	}
}

// block waits for the first of two events, either of which may be nil. In the top shell a signal ends
// the wait too, and its trap is run. An error must be passed on, since it ends the shell.
func (c call) block(done <-chan struct{}, timeout <-chan time.Time) (interrupted bool, _ error) {
	signals := c.signals
	if c.run() != nil {
		signals = nil
	}
	select {
	case <-done:
	case <-timeout:
	case <-c.ctx.Done():
	case signal := <-signals:
		return true, c.eval("%s", cmp.Or(c.traps[signal], "exit 143"))
	}
	return false, c.ctx.Err()
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func (c call) trap() error {
	c.traps[c.args[1]] = c.args[0]
	return nil
}

func (c call) sleep() error {
	_, err := c.block(nil, time.After(duration(c.args[0])))
	return err
}

func (c call) wait() error {
	if len(c.args) == 0 {
		return nil // what was to run in the background has already ended
	}
	r := c.current
	if !isClosed(r.done) {
		if interrupted, err := c.block(r.done, nil); err != nil {
			return err
		} else if interrupted {
			return interp.ExitStatus(terminatedCode)
		}
	}
	if r.code == 0 {
		return nil
	}
	return interp.ExitStatus(r.code)
}

func (c call) settle() error {
	done, timeout := c.current.done, time.After(duration(c.args[0]))
	for interrupted := true; interrupted && !isClosed(done); {
		var err error
		if interrupted, err = c.block(done, timeout); err != nil {
			return err
		}
	}
	return status(isClosed(done))
}

func (c call) terminate() error {
	c.current.terminate()
	return nil
}

func (c call) killRun() error {
	c.current.kill()
	<-c.current.done
	return nil
}

func (c call) kill() error {
	switch signal, target := strings.TrimPrefix(c.args[0], "-"), c.args[1]; target {
	case "run":
		return status(!isClosed(c.current.done))
	case "timer":
		c.current.stopTimer()
	default:
		c.send(c.ctx, signal)
	}
	return nil
}

// startTimer plays the loop of timeout.sh, which looks at the clock every second.
func (c call) startTimer() error {
	ofRun, deadline := duration(c.get("_run_seconds")), time.UnixMilli(int64(number(c.get("_deadline"))))
	c.current.stopTimer = c.beside(func(ctx context.Context, r *run) {
		inTime, cancel := context.WithDeadline(ctx, deadline)
		defer cancel()
		select {
		case <-r.begun:
			pause(inTime, cmp.Or(ofRun, time.Until(deadline)))
		case <-inTime.Done():
		}
		if ctx.Err() == nil {
			c.send(ctx, "USR2")
		}
	})
	return c.eval("_late= _timer=timer")
}

func (c call) mount() error {
	r := c.run()
	r.volumes = append(r.volumes, volume{filepath.Join(c.args[0], c.args[1]), c.args[2]})
	return nil
}

func (c call) executeInImage() error {
	c.args = c.args[1:] // whether they follow the image's entry point
	return c.execute()
}

// execute hands the run over to the user's command.
func (c call) execute() error {
	own := map[string]string{"SUBSTORM_PROCESS_ID": c.get("_mark")}
	for name, v := range c.Env.Each {
		if v.Exported && name != "PWD" {
			own[name] = v.String()
		}
	}
	env := maps.Clone(own)
	for _, entry := range slices.Concat(c.Env.Get("_env").List, c.Env.Get("_secret").List) {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	r := c.run()
	p := &Program{
		Name: c.command.Process, Command: commandOf(c.args), Env: env, Own: own, Stdout: c.stdout, Stderr: c.stderr,
		Terminated: r.terminated, Killed: r.killed, dir: cmp.Or(c.get("_dir"), c.command.Dir), task: c.task, run: r,
	}
	close(r.begun)
	codes := make(chan int, 1)
	go func() { codes <- c.agents.Run(p) }()
	select {
	case code := <-codes:
		return interp.Exit(code)
	case <-r.killed.Done():
		return interp.Exit(killedCode)
	}
}

// commandOf takes off the words by which translate has a shell run a command that is a string.
func commandOf(args []string) spec.Command {
	isScript := len(args) == 4 && args[1] == "-c" && (args[0] == bash && args[2] == "--" || strings.Contains(args[2], "command -v "+bash))
	if isScript {
		return spec.Command{Shell: args[3]}
	}
	return spec.Command{Args: args}
}
