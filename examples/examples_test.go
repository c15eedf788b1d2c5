// Package examples_test builds the example programs and runs them as a user would.
package examples_test

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

var binaries string

func TestMain(m *testing.M) {
	var err error
	if binaries, err = os.MkdirTemp("", "substorm-examples-"); err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(binaries) }()
	m.Run()
}

var build = sync.OnceValue(func() error {
	// The test cache knows only of what this process reads, so it lists the programs' sources.
	for _, dir := range []string{".", "../framework", "../internal", "../local", "../realis", "../thermos"} {
		if err := filepath.WalkDir(dir, func(_ string, _ fs.DirEntry, err error) error { return err }); err != nil {
			return err
		}
	}
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", binaries, "./...").CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, out)
	}
	return nil
})

// A program is one run of an example.
type program struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr bytes.Buffer
}

// start gives the example the SUBSTORM_ variables in env, and no others.
func start(t *testing.T, env []string, name string, args ...string) *program {
	t.Helper()
	if err := build(); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 8*time.Minute)
	t.Cleanup(cancel)
	p := &program{t: t, cmd: exec.CommandContext(ctx, filepath.Join(binaries, name), args...)}
	p.cmd.Env = append(slices.DeleteFunc(os.Environ(), isOurs), env...)
	p.cmd.Stdout, p.cmd.Stderr = &p.stdout, &p.stderr
	p.cmd.Cancel, p.cmd.WaitDelay = p.interrupt, time.Minute
	if err := p.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	return p
}

func isOurs(variable string) bool { return strings.HasPrefix(variable, "SUBSTORM_") }

func ourVariables() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool { return !isOurs(variable) })
}

func (p *program) interrupt() error { return p.cmd.Process.Signal(os.Interrupt) }

// succeeds wants exactly these lines, in which * stands for any word or part of one.
func (p *program) succeeds(lines ...string) {
	p.t.Helper()
	err, want := p.cmd.Wait(), strings.Join(lines, "\n")+"\n"
	pattern := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(want), `\*`, `\S+`) + "$")
	if err != nil || p.stderr.Len() > 0 || !pattern.Match(p.stdout.Bytes()) {
		p.t.Errorf("it ended with %v and printed\n%s%swant\n%s", err, &p.stdout, &p.stderr, want)
	}
}

// interrupted is how a program reports Ctrl-C, which may come between requests or during one.
const interrupted = "context canceled|interrupt signal received"

// fails wants an exit status, and a match of reason on standard error.
func (p *program) fails(status int, reason string) {
	p.t.Helper()
	err := p.cmd.Wait()
	if p.cmd.ProcessState.ExitCode() != status || !regexp.MustCompile(reason).Match(p.stderr.Bytes()) {
		p.t.Errorf("it ended with %v and printed\n%s%swant status %d and %q", err, &p.stdout, &p.stderr, status, reason)
	}
}

var outputs = map[string][]string{
	"thermos": {
		"created */*/example-*",
		"instance 0 has 3 fruits: apple fig pear",
		"instance 1 has 3 fruits: apple fig pear",
	},
	"service": {
		"v1: ROLLED_FORWARD", "  instances 0 to 1 run v1",
		"v2: ROLLED_FORWARD", "  instances 0 to 1 run v2",
		"v3: ROLLED_BACK", "  instances 0 to 1 run v2",
	},
	"cron": {"scheduled */*/example-* for *T02:30:00Z", "the nightly report is ready"},
	"framework": {
		"worker 0, attempt 0: code 0",
		"worker 1, attempt 0: code 200", "worker 1, attempt 1: code 0",
		"worker 2, attempt 0: code 3", "worker 2, attempt 1: code 0",
		"worker 0: retries 0, counted 0", "worker 1: retries 1, counted 0", "worker 2: retries 1, counted 1",
		"Succeeded",
	},
}

// runAll runs every example that needs nothing but a cluster, all at once.
func runAll(t *testing.T, env []string) {
	t.Helper()
	running := map[string]*program{}
	for name := range outputs {
		running[name] = start(t, env, name)
	}
	for name, p := range running {
		p.succeeds(outputs[name]...)
	}
}

// This runs on the cluster in SUBSTORM_CLUSTER, and without it on the embedded scheduler.
func TestClusterRunsTheExamples(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	runAll(t, ourVariables())
}

func TestTheTutorialsProgramPrintsItsResult(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	start(t, nil, "hello").succeeds("271")
}
