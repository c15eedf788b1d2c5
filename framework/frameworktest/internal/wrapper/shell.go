package wrapper

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/interp"

	"github.com/substorm-dev/substorm/local"
)

const (
	bash           = "/bin/bash"
	killedCode     = 137
	terminatedCode = 143
)

// wrapper is one run of a Thermos process.
type wrapper struct {
	*task
	command        local.Command
	stdout, stderr io.Writer
	began          time.Time
	// alive ends when Thermos kills the wrapper.
	alive   context.Context
	signals chan string
	helpers sync.WaitGroup

	// These belong to the goroutine of the top shell.
	top     *interp.Runner
	traps   map[string]string
	current *run
}

func (t *task) wrap(ctx context.Context, c local.Command) int {
	if !strings.HasPrefix(c.Line, "_id=") {
		t.must(errors.New("task " + c.TaskID + " is no Framework's, so no script can stand in for it"))
		return 1
	}
	ctx, cancel := context.WithCancel(ctx)
	w := &wrapper{
		task: t, command: c, stdout: output{c.Stdout, t.agents.OnOutput}, stderr: output{c.Stderr, t.agents.OnOutput},
		began: time.Now(), alive: ctx, signals: make(chan string), traps: map[string]string{},
	}
	defer w.helpers.Wait()
	defer cancel()
	w.helpers.Go(func() {
		select {
		case <-c.Terminated:
			w.send(ctx, "TERM")
		case <-ctx.Done():
		}
	})
	var err error
	w.top, err = interp.New(
		interp.Dir(c.Dir), interp.Env(expand.ListEnviron("HOME="+c.Dir)), interp.StdIO(nil, w.stdout, io.Discard),
		interp.CallHandler(route), interp.OpenHandler(w.open),
		interp.ExecHandlers(func(interp.ExecHandlerFunc) interp.ExecHandlerFunc { return w.play }),
	)
	if err != nil {
		t.must(err)
		return 1
	}
	return w.interpret(ctx, w.top, fmt.Sprintf("BASH=%s _self=%d\n%s", bash, c.Run, fragments().Replace(c.Line)))
}

// interpret returns the exit code of some bash, which is 143 if ctx ends it.
func (w *wrapper) interpret(ctx context.Context, shell *interp.Runner, source string) int {
	file, err := parse(source)
	if err == nil {
		err = shell.Run(ctx, file)
	}
	if status, ok := errors.AsType[interp.ExitStatus](err); ok {
		return int(status)
	}
	if exit, ok := errors.AsType[*interp.ExitError](err); ok && exit.Unwrap() == nil {
		return exit.Status()
	}
	switch {
	case ctx.Err() != nil:
		return terminatedCode
	case err != nil:
		w.must(fmt.Errorf("playing the wrapper of %s: %w", w.command.Process, err))
		return 1
	}
	return 0
}

// call is a command that is played in Go.
type call struct {
	*wrapper
	interp.HandlerContext
	// ctx ends with the shell that has made the call.
	ctx  context.Context
	args []string
}

// played has the commands that Go stands in for. One that the wrapper defines as a function is played all the same.
var played map[string]func(call) error

func init() { // The table refers to itself, since some commands start a shell.
	played = map[string]func(call) error{
		"_spawn": call.spawn, "_signal": call.terminate, "_settle": call.settle, "_kill": call.killRun,
		"kill": call.kill, "wait": call.wait, "trap": call.trap, "sleep": call.sleep,
		"_start_timer": call.startTimer, "_start_watch": call.startWatch, "_unwatch": call.unwatch, "_try": call.try, "_until_sick": call.untilSick,
		"_on_agent": call.execute, "_in_image": call.executeInImage, "_volume": call.mount,
		"_await": call.awaitMarker, "_request": call.request, "_seconds": call.seconds, "_stamp": call.stamp,
		"base64": call.base64, "cat": call.cat, "head": call.head, "tail": call.tail, "tr": call.tr, "wc": call.wc, "sha256sum": call.sha256sum,
		"ln": call.ln, "mkdir": call.mkdir, "rm": call.rm,
	}
}

// ignored lists the commands that do nothing here, where there are no images, downloads, secrets or permissions.
var ignored = strings.Fields(`_conceal _copy_from _download _download_cached _fetch _leave _obtain _read _source _step
	chmod exec hash timeout umask`)

// builtins lists those of the interpreter that may run. Some others reach the processes of this machine.
var builtins = strings.Fields(": [ break continue echo eval exit printf read return set shift")

// route sees every command first.
func route(_ context.Context, args []string) ([]string, error) {
	switch name := args[0]; {
	case slices.Contains(ignored, name):
		return []string{":"}, nil
	case played[name] != nil:
		return append([]string{"play"}, args...), nil
	case name == "printf" && len(args) == 5 && args[1] == "-v":
		return []string{"eval", fmt.Sprintf("%s=$(printf %s %s)", args[2], args[3], args[4])}, nil
	case interp.IsBuiltin(name) && !slices.Contains(builtins, name):
		return nil, fmt.Errorf("the builtin %s cannot be played", name)
	}
	return args, nil
}

// play takes the place of starting a program.
func (w *wrapper) play(ctx context.Context, args []string) error {
	if args[0] != "play" {
		return fmt.Errorf("the command %s cannot be played", args[0])
	}
	return played[args[1]](call{w, interp.HandlerCtx(ctx), ctx, args[2:]})
}

func (w *wrapper) open(ctx context.Context, path string, flag int, mode os.FileMode) (io.ReadWriteCloser, error) {
	switch path {
	case "/dev/null":
		return stream{io.Discard}, nil
	case errorLog:
		return stream{w.stderr}, nil
	}
	path, keep := strings.CutPrefix(path, inPlace)
	if keep {
		flag &^= os.O_TRUNC
	}
	defer w.announce()
	return interp.DefaultOpenHandler()(ctx, w.file(path), flag, mode)
}

// stream is a file that can only be written.
type stream struct{ io.Writer }

func (stream) Read([]byte) (int, error) { return 0, io.EOF }
func (stream) Close() error             { return nil }

// file returns where a path of the wrapper's really is.
func (w *wrapper) file(path string) string {
	if !filepath.IsAbs(path) {
		path = filepath.Join(w.command.Dir, path)
	}
	return w.agents.confine(path)
}

func (c call) get(name string) string { return c.Env.Get(name).String() }

// eval runs some bash in the shell that has made the call.
func (c call) eval(format string, args ...any) error {
	return c.Builtin(c.ctx, []string{"eval", fmt.Sprintf(format, args...)})
}

// status is the result of a command that succeeds or fails.
func status(ok bool) error {
	if ok {
		return nil
	}
	return interp.ExitStatus(1)
}

// number is 0 for what is none, as in bash.
func number(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}

func duration(seconds string) time.Duration {
	d, _ := time.ParseDuration(seconds + "s") // the wrapper has written it
	return d
}

// pause reports whether d passed before ctx ended.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
