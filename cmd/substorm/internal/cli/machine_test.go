package cli_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/realis"
)

// machine is a directory in which a test runs the real command.
type machine struct {
	testing.TB
	dir string
	env []string
	// program is the command that start runs, if it is not the substorm under test.
	program string
}

func newMachine(t *testing.T) *machine {
	t.Parallel()
	return machineOf(t)
}

func machineOf(tb testing.TB) *machine {
	if signal.Ignored(syscall.SIGHUP) { // or the commands would inherit that
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}
	dir := tb.TempDir()
	return &machine{TB: tb, dir: dir, env: append(environment(dir), "PATH="+os.Getenv("PATH"), "SUBSTORM_ENV=DIR="+dir)}
}

func (m *machine) must(err error) {
	m.Helper()
	if err != nil {
		m.Fatal(err)
	}
}

// spec writes a Framework with one task role, w, and returns the file's name. Its tasks see the machine as DIR.
func (m *machine) spec(name string, tasks int, command string) string {
	m.Helper()
	data, err := json.Marshal(framework.Framework{
		APIVersion: "substorm/v1", Kind: "Framework", Metadata: framework.Metadata{Name: name},
		Spec: framework.FrameworkSpec{TaskRoles: []framework.TaskRole{{Name: "w", TaskNumber: &tasks, Task: framework.Task{
			Command:     framework.Shell(command),
			Resources:   framework.Resources{CPU: 0.1, Memory: 64 * framework.MiB, Disk: 64 * framework.MiB},
			RetryPolicy: framework.RetryPolicy{FancyRetryPolicy: true, MaxRetryCount: 3, MinDelaySeconds: new(0.0)},
		}}}},
	})
	m.must(err)
	m.write(name+".json", string(data))
	return name + ".json"
}

// untilReleased is a command that notes its start, and ends once the test has written the file "release".
const untilReleased = `echo $$ >>"$DIR/starts"; echo up; until [ -e "$DIR/release" ]; do sleep 0.2; done`

func (m *machine) write(name, text string) {
	m.Helper()
	m.must(os.WriteFile(filepath.Join(m.dir, name), []byte(text), 0o600))
}

func (m *machine) read(name string) string {
	m.Helper()
	data, err := os.ReadFile(filepath.Join(m.dir, name))
	m.must(err)
	return string(data)
}

// words returns those of a file, and none if it is not there yet.
func (m *machine) words(name string) []string {
	data, _ := os.ReadFile(filepath.Join(m.dir, name))
	return strings.Fields(string(data))
}

func (m *machine) until(what string, holds func() bool) {
	m.Helper()
	if !await(holds) {
		m.Fatalf("gave up waiting for %s", what)
	}
}

// process is a running command, with both its outputs in one.
type process struct {
	m    *machine
	cmd  *exec.Cmd
	done chan struct{}
	err  error

	mu     sync.Mutex
	buffer bytes.Buffer
}

func (p *process) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.buffer.Write(data)
}

func (p *process) output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.buffer.String()
}

func (m *machine) start(args ...string) *process {
	m.Helper()
	return m.startCommand(exec.Command(cmp.Or(m.program, "substorm"), args...))
}

func (m *machine) startCommand(cmd *exec.Cmd) *process {
	m.Helper()
	p := &process{m: m, cmd: cmd, done: make(chan struct{})}
	cmd.Dir, cmd.Env, cmd.Stderr = m.dir, m.env, p
	if cmd.Stdout == nil {
		cmd.Stdout = p
	}
	m.must(cmd.Start())
	go func() {
		p.err = cmd.Wait()
		close(p.done)
	}()
	m.Cleanup(func() {
		p.kill()
		if m.Failed() {
			m.Logf("%v:\n%s", cmd.Args, p.output())
		}
	})
	return p
}

func (p *process) signal(s syscall.Signal) {
	p.m.Helper()
	p.m.must(p.cmd.Process.Signal(s))
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // it may have ended
	<-p.done
}

func (p *process) ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// says waits for output that matches a pattern, and returns the pattern's last group.
func (p *process) says(pattern string) string {
	p.m.Helper()
	re := regexp.MustCompile("(?m)" + pattern)
	p.m.until(pattern, func() bool { return p.ended() || re.MatchString(p.output()) })
	groups := re.FindStringSubmatch(p.output())
	if groups == nil {
		p.m.Fatalf("%v ended without saying %s", p.cmd.Args, pattern)
	}
	return groups[len(groups)-1]
}

func (p *process) exits(want int) *process {
	p.m.Helper()
	p.m.until(fmt.Sprint(p.cmd.Args, " to end"), p.ended)
	if got := statusOf(p.err); got != want {
		p.m.Fatalf("%v ended with %v, want status %d", p.cmd.Args, p.err, want)
	}
	return p
}

func (m *machine) status(name string) *framework.FrameworkStatus {
	m.Helper()
	cmd := exec.Command("substorm", "status", name, "-o", "json")
	cmd.Dir, cmd.Env = m.dir, m.env
	data, err := cmd.Output()
	m.must(err)
	var f framework.Framework
	m.must(json.Unmarshal(data, &f))
	return &f.Status
}

// cluster is a 'substorm local'.
type cluster struct {
	*process
	url    string
	client *realis.Client
}

func (m *machine) cluster(args ...string) *cluster {
	m.Helper()
	c := &cluster{process: m.start(append([]string{"local", "--listen", "127.0.0.1:0"}, args...)...)}
	c.url = c.says(`listening on (\S+) `)
	var err error
	c.client, err = realis.New(realis.Config{Cluster: c.url})
	m.must(err)
	m.Cleanup(func() {
		m.must(c.client.Close())
		c.signal(syscall.SIGTERM)
		c.exits(0)
	})
	return c
}

func (c *cluster) tasks(statuses ...realis.Status) []realis.Task {
	c.m.Helper()
	tasks, err := c.client.Tasks(c.m.Context(), realis.Query{Role: "tester", Statuses: statuses})
	c.m.must(err)
	return tasks
}

func (c *cluster) wantTasks(all, running int) {
	c.m.Helper()
	if a, r := len(c.tasks()), len(c.tasks(realis.ActiveStatuses()...)); a != all || r != running {
		c.m.Fatalf("the cluster has %d tasks of which %d are active, want %d and %d", a, r, all, running)
	}
}
