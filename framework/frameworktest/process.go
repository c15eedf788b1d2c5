package frameworktest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/frameworktest/internal/wrapper"
	"github.com/substorm-dev/substorm/framework/internal/idle"
)

const terminatedCode = 128 + 15

// Process is one run of one of a task's processes. Its fields never change.
//
// Only its own steps may call the methods that act. When the process is stopped or killed, the call that
// it is in does not return, as with t.FailNow. So a step may loop for ever, provided that it calls Sleep.
type Process struct {
	Namespace, Framework string
	FrameworkAttempt     int
	TaskRole             string
	Index                int
	// Attempt is the task's attempt as its status numbers it. Unlike FC_TASK_ATTEMPT_ID, it counts the replacements that Aurora makes.
	Attempt int
	// Name is "main" in a task that has only a command.
	Name string
	// Run counts the earlier runs of this process in the same attempt.
	Run          int
	Host         string
	AuroraTaskID string
	// Command and Env are as the program would get them, with placeholders, ports and the barrier's variables filled in.
	Command framework.Command
	Env     map[string]string

	cluster *Cluster
	program *wrapper.Program
	code    int
	onStop  func(*Process)
	// stopping is set once SIGTERM has been taken, after which only SIGKILL interrupts.
	stopping bool
	ended    atomic.Bool
}

// String names the run, as in "train worker[0] attempt 1, process main".
func (p *Process) String() string {
	text := fmt.Sprintf("%s %s[%d] attempt %d", p.Framework, p.TaskRole, p.Index, p.Attempt)
	if p.FrameworkAttempt > 0 {
		text += fmt.Sprintf(" in Framework attempt %d", p.FrameworkAttempt)
	}
	if text += ", process " + p.Name; p.Run > 0 {
		text += fmt.Sprintf(", run %d", p.Run)
	}
	return text
}

// follow takes the steps on a goroutine that they may end, and returns the exit code.
func (p *Process) follow(steps []func(*Process)) int {
	done := make(chan struct{})
	// A step that ends its goroutine in some other way, as t.Fatal does, has failed.
	p.code = 1
	go func() {
		defer close(done)
		for _, step := range steps {
			step(p)
		}
		p.Exit(0)
	}()
	<-done
	p.ended.Store(true)
	return p.code
}

// Context ends when the process is stopped, or within an OnStop handler when it is killed.
func (p *Process) Context() context.Context {
	if p.stopping {
		return p.program.Killed
	}
	return p.program.Terminated
}

// takeSignals returns only if none has come.
func (p *Process) takeSignals() {
	if p.Context().Err() == nil {
		return
	}
	if p.onStop != nil && !p.stopping && p.program.Killed.Err() == nil {
		p.stopping = true
		p.onStop(p)
		p.Exit(0)
	}
	p.code = terminatedCode
	runtime.Goexit()
}

// OnStop sets what the process does on SIGTERM, in place of ending at once. It exits with 0 when the handler
// returns, or is killed when its grace period does. So a handler that calls Forever ignores the signal.
func (p *Process) OnStop(handler func(*Process)) { p.onStop = handler }

// Print writes a line to standard output.
func (p *Process) Print(line string) { p.Printf("%s\n", line) }

// Printf writes to standard output, and adds no newline.
func (p *Process) Printf(format string, args ...any) {
	p.takeSignals()
	fmt.Fprintf(p.program.Stdout, format, args...)
}

// PrintErr writes a line to standard error.
func (p *Process) PrintErr(line string) {
	p.takeSignals()
	fmt.Fprintln(p.program.Stderr, line)
}

// Sleep runs for a time.
func (p *Process) Sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-p.Context().Done():
	}
	p.takeSignals()
}

// Await runs until a channel is closed, or receives.
func (p *Process) Await(event <-chan struct{}) {
	select {
	case <-event:
	case <-p.Context().Done():
	}
	p.takeSignals()
}

// Forever runs until the process is stopped. It does not return.
func (p *Process) Forever() { p.Await(nil) }

// Exit ends the process with a code from 0 to 255, where 128+N stands for signal N. It does not return.
func (p *Process) Exit(code int) {
	p.takeSignals()
	if code < 0 || code > 255 {
		p.must(fmt.Errorf("an exit code is from 0 to 255, not %d", code))
	}
	p.code = code
	runtime.Goexit()
}

// Path returns where a file of the process's is on this machine, which is always in the Cluster's temporary
// directory. A relative name starts at the process's working directory. All tasks share what lies outside their sandboxes.
func (p *Process) Path(name string) string { return p.program.Path(name) }

// ReadFile returns the content of a file. A file that cannot be read fails the test; see Path for one that may be missing.
func (p *Process) ReadFile(path string) string {
	p.takeSignals()
	content, err := os.ReadFile(p.Path(path))
	p.must(err)
	return string(content)
}

// WriteFile replaces a file, and makes its directory if that is missing.
func (p *Process) WriteFile(path, content string) { p.write(path, content, os.O_TRUNC) }

// AppendFile is WriteFile that keeps what the file has.
func (p *Process) AppendFile(path, content string) { p.write(path, content, os.O_APPEND) }

func (p *Process) write(path, content string, flag int) {
	p.takeSignals()
	path = p.Path(path)
	p.must(os.MkdirAll(filepath.Dir(path), 0o755))
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|flag, 0o644)
	p.must(err)
	_, err = file.WriteString(content)
	p.must(errors.Join(err, file.Close()))
	idle.PaceOf(&p.cluster.config).Wake()
}

// Unhealthy makes the health check and the startup check beside this process fail, with this line of output.
// They pass until it is called, and their own commands are never run.
func (p *Process) Unhealthy(output string) {
	p.takeSignals()
	p.program.SetComplaint(new(output + "\n"))
}

// Healthy makes the checks pass again.
func (p *Process) Healthy() {
	p.takeSignals()
	p.program.SetComplaint(nil)
}

// Lose has the task's agent marked gone, which kills its processes with no grace. It does not return.
func (p *Process) Lose() {
	p.fault(p.cluster.scheduler.LoseTask)
	p.Forever()
}

// Preempt has Aurora preempt the task, which stops its processes. It does not return.
func (p *Process) Preempt() {
	p.fault(p.cluster.scheduler.PreemptTask)
	p.Forever()
}

// Partition cuts the task off from the scheduler for a time, and returns at once.
func (p *Process) Partition(d time.Duration) {
	p.fault(func(id string) error {
		heal, err := p.cluster.scheduler.PartitionTask(id)
		if err == nil {
			time.AfterFunc(d, heal)
		}
		return err
	})
}

func (p *Process) fault(cause func(taskID string) error) {
	// The scheduler may have yet to hear that the task has started.
	p.Sleep(time.Millisecond)
	p.must(cause(p.AuroraTaskID))
}

// must fails the test and the process.
func (p *Process) must(err error) {
	if err != nil {
		// A process that is killed in the middle of a step has done no wrong.
		if p.program.Killed.Err() == nil {
			p.cluster.mistake("%v: %v", p, err)
		}
		runtime.Goexit()
	}
}
