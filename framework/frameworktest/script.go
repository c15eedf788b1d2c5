package frameworktest

import (
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"time"
)

// Script says which processes it stands in for, and what each of them does, step by step. After its last
// step a process exits with 0. Each method returns the Script, and each step does what the method of [Process]
// with its name does. Finish a Script before its processes can start.
type Script struct {
	cluster *Cluster
	// place is the file and line of its On.
	place string

	mu         sync.Mutex
	conditions []func(*Process) bool
	steps      []func(*Process)
	// ending names the step after which no other can come.
	ending   string
	optional bool
	matched  []*Process
}

// On begins a Script for the processes of a task role, or with "" of every role.
// A process follows the first Script that matches it, so put the narrow ones first.
func (c *Cluster) On(taskRole string) *Script {
	_, file, line, _ := runtime.Caller(1)
	s := &Script{cluster: c, place: fmt.Sprintf("%s:%d", filepath.Base(file), line)}
	s.Where(func(p *Process) bool { return taskRole == "" || p.TaskRole == taskRole })
	c.mu.Lock()
	defer c.mu.Unlock()
	c.scripts = append(c.scripts, s)
	return s
}

// Where narrows the Script to the processes for which a condition holds. The condition may read only the fields.
func (s *Script) Where(condition func(*Process) bool) *Script {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.conditions = append(s.conditions, condition)
	return s
}

// Framework narrows the Script to one Framework, given as name or as namespace/name.
func (s *Script) Framework(name string) *Script {
	return s.Where(func(p *Process) bool { return p.Framework == name || p.Namespace+"/"+p.Framework == name })
}

// FrameworkAttempt narrows the Script to one attempt of the Framework, counted from 0.
func (s *Script) FrameworkAttempt(n int) *Script {
	return s.Where(func(p *Process) bool { return p.FrameworkAttempt == n })
}

// Index narrows the Script to one task of its role.
func (s *Script) Index(index int) *Script {
	return s.Where(func(p *Process) bool { return p.Index == index })
}

// Attempt narrows the Script to one attempt of a task, counted from 0.
func (s *Script) Attempt(n int) *Script {
	return s.Where(func(p *Process) bool { return p.Attempt == n })
}

// Process narrows the Script to the process of this name.
func (s *Script) Process(name string) *Script {
	return s.Where(func(p *Process) bool { return p.Name == name })
}

// Run narrows the Script to one run of a process within its task attempt, counted from 0.
func (s *Script) Run(n int) *Script {
	return s.Where(func(p *Process) bool { return p.Run == n })
}

// Optional lets the test pass even if no process follows the Script.
func (s *Script) Optional() *Script {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.optional = true
	return s
}

// Do adds a step in Go, which can read the process's variables and files. Processes call it concurrently.
func (s *Script) Do(step func(*Process)) *Script { return s.add(step, "") }

func (s *Script) add(step func(*Process), ending string) *Script {
	s.mu.Lock()
	before := s.ending
	s.steps, s.ending = append(s.steps, step), ending
	s.mu.Unlock()
	if before != "" {
		s.cluster.mistake("the script at %s has a step after %s, which no process can reach", s.place, before)
	}
	return s
}

// Print adds a line on standard output.
func (s *Script) Print(line string) *Script { return s.Do(func(p *Process) { p.Print(line) }) }

// PrintErr adds a line on standard error.
func (s *Script) PrintErr(line string) *Script { return s.Do(func(p *Process) { p.PrintErr(line) }) }

// Sleep adds some time of running.
func (s *Script) Sleep(d time.Duration) *Script { return s.Do(func(p *Process) { p.Sleep(d) }) }

// Await adds running until the test closes a channel, or sends on it.
func (s *Script) Await(event <-chan struct{}) *Script {
	return s.Do(func(p *Process) { p.Await(event) })
}

// WriteFile adds the writing of a file.
func (s *Script) WriteFile(path, content string) *Script {
	return s.Do(func(p *Process) { p.WriteFile(path, content) })
}

// AppendFile adds the writing of more text to a file.
func (s *Script) AppendFile(path, content string) *Script {
	return s.Do(func(p *Process) { p.AppendFile(path, content) })
}

// Unhealthy makes the process's checks fail from this step on.
func (s *Script) Unhealthy(output string) *Script {
	return s.Do(func(p *Process) { p.Unhealthy(output) })
}

// Healthy makes the process's checks pass again.
func (s *Script) Healthy() *Script { return s.Do((*Process).Healthy) }

// OnStop says what the process does if it is stopped after this step.
func (s *Script) OnStop(handler func(*Process)) *Script {
	return s.Do(func(p *Process) { p.OnStop(handler) })
}

// Partition cuts the task off for a time, while its steps go on.
func (s *Script) Partition(d time.Duration) *Script {
	return s.Do(func(p *Process) { p.Partition(d) })
}

// Exit ends the Script with an exit code.
func (s *Script) Exit(code int) *Script { return s.add(func(p *Process) { p.Exit(code) }, "Exit") }

// Forever ends the Script with running until it is stopped, as a server or a sidecar does.
func (s *Script) Forever() *Script { return s.add((*Process).Forever, "Forever") }

// Lose ends the Script with the loss of the task's agent.
func (s *Script) Lose() *Script { return s.add((*Process).Lose, "Lose") }

// Preempt ends the Script with the task's preemption.
func (s *Script) Preempt() *Script { return s.add((*Process).Preempt, "Preempt") }

// Processes returns the runs that have followed the Script so far, in the order in which they started.
func (s *Script) Processes() []*Process {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.matched)
}

// take returns the steps, if the Script matches a process.
func (s *Script) take(p *Process) (steps []func(*Process), ok bool) {
	s.mu.Lock()
	conditions := s.conditions
	s.mu.Unlock()
	for _, holds := range conditions {
		if !holds(p) {
			return nil, false
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.matched = append(s.matched, p)
	return s.steps, true
}

func (s *Script) isUsed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.optional || len(s.matched) > 0
}
