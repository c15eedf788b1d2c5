package executor

import (
	"context"
	"os"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/internal/thermosdoc"
	"github.com/substorm-dev/substorm/local/internal/executor/checkpoint"
)

// runner takes a task's processes through Thermos's stages: active, cleaning and
// finalizing. Apart from its channels, only the goroutine in run touches it.
type runner struct {
	*execution
	plan           *thermosdoc.Plan
	regular, final planner
	record         checkpoint.Record
	dirty          bool // the record differs from the one on disk

	started chan struct{} // closed when the first processes are up
	kill    chan struct{} // closed to kill the task
	exits   chan exit
	live    map[*step]*run

	wasKilled bool
	deadline  time.Time // for cleaning and finalizing together
}

func newRunner(e *execution, plan *thermosdoc.Plan) *runner {
	now := time.Now()
	return &runner{
		execution: e, plan: plan, regular: newPlanner(plan.Regular), final: newPlanner(plan.Final),
		record: checkpoint.Record{
			AgentPID: os.Getpid(),
			Name:     plan.Name, User: e.task.Role, Ports: plan.Ports, Runs: map[string][]checkpoint.Run{},
			State: checkpoint.TaskActive, Launched: now, Changed: now,
		},
		dirty: true, started: make(chan struct{}), kill: make(chan struct{}), exits: make(chan exit), live: map[*step]*run{},
	}
}

// run returns when the task has ended, or when ctx ends and takes the task with it.
func (r *runner) run(ctx context.Context) Status {
	started, kill := r.started, r.kill
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		wake := r.advance(time.Now())
		if r.record.State.Ended() {
			r.killLive()
		}
		r.save()
		if started != nil && !r.stalled() {
			close(started)
			started = nil
		}
		if r.record.State.Ended() {
			return endings[r.record.State]
		}

		if timer.Stop(); !wake.IsZero() {
			timer.Reset(time.Until(wake))
		}
		select {
		case <-timer.C:
		case x := <-r.exits:
			r.ended(x.step, x.state, x.code)
		case <-kill:
			kill = nil
			r.beginKill()
		case <-ctx.Done():
			r.enter(checkpoint.TaskLost)
		}
	}
}

var endings = map[checkpoint.TaskState]Status{
	checkpoint.TaskSuccess: {Finished, "Task finished."},
	checkpoint.TaskFailed:  {Failed, "Task failed."},
	checkpoint.TaskKilled:  {Killed, "Task killed."},
	checkpoint.TaskLost:    {Lost, "Runner died while task was active."},
}

// advance does all that can be done now, and returns when to look again if nothing happens.
func (r *runner) advance(now time.Time) (wake time.Time) {
	for {
		before := r.record.State
		inTime := now.Before(r.deadline)
		switch before {
		case checkpoint.TaskActive:
			if r.regular.complete() || !r.regular.healthy(r.plan.MaxFailures) {
				r.deadline = now.Add(r.plan.FinalizationWait)
				r.clean()
			} else {
				wake = r.startDue(r.regular, now)
			}
		case checkpoint.TaskCleaning:
			if wake = r.deadline; !inTime {
				r.enter(r.outcome())
			} else if len(r.live) == 0 {
				r.enter(checkpoint.TaskFinalizing)
			}
		case checkpoint.TaskFinalizing:
			if !inTime || r.final.complete() || r.final.deadlocked() {
				r.enter(r.outcome())
			} else if wake = r.startDue(r.final, now); wake.IsZero() || wake.After(r.deadline) {
				wake = r.deadline
			}
		}
		if r.record.State == before {
			return wake
		}
	}
}

func (r *runner) outcome() checkpoint.TaskState {
	switch {
	case r.wasKilled:
		return checkpoint.TaskKilled
	case r.regular.healthy(r.plan.MaxFailures):
		return checkpoint.TaskSuccess
	}
	return checkpoint.TaskFailed
}

func (r *runner) enter(state checkpoint.TaskState) {
	r.record.State, r.record.Changed, r.dirty = state, time.Now(), true
}

// clean asks the regular processes to end.
func (r *runner) clean() {
	r.enter(checkpoint.TaskCleaning)
	if r.agent.isReal() {
		r.family.TerminateOrphans()
	}
	for _, run := range r.live {
		run.terminate()
	}
}

// beginKill replaces the deadline. A final process that is running is killed, and runs again.
func (r *runner) beginKill() {
	r.wasKilled, r.deadline = true, time.Now().Add(r.agent.config.Timing.KillBudget)
	if r.record.State == checkpoint.TaskFinalizing {
		r.killLive()
	} else {
		r.clean()
	}
}

// killLive kills the running processes by force and waits for them.
func (r *runner) killLive() {
	for _, run := range r.live {
		run.abort()
	}
	for len(r.live) > 0 {
		x := <-r.exits
		if x.state == checkpoint.RunKilled {
			x.code = -1
		}
		r.ended(x.step, x.state, x.code)
	}
}

func (r *runner) startDue(p planner, now time.Time) (next time.Time) {
	due, next := p.due(now, r.plan.MaxConcurrency)
	for _, s := range due {
		if breaksRunner(s.Process) {
			r.note(runnerLog, "Process(%s) has a name or a log rotation that Thermos cannot handle", s.Name)
			r.enter(checkpoint.TaskLost)
			break
		}
		run := r.start(s)
		s.phase, r.live[s], r.dirty = running, run, true
		entry := checkpoint.Run{State: checkpoint.RunForked}
		if run.pid != 0 {
			entry = checkpoint.Run{State: checkpoint.RunRunning, PID: run.pid, Start: time.Now()}
		}
		r.record.Runs[s.Name] = append(r.record.Runs[s.Name], entry)
	}
	return next
}

// breaksRunner reports whether Thermos's runner dies when it comes to start p.
func breaksRunner(p thermosdoc.Process) bool {
	return strings.ContainsAny(p.Name, "%\x00") || thermosdoc.NonASCII(p.Name) >= 0 ||
		p.Rotate && (p.LogSize <= 0 || p.Backups <= 0)
}

// stalled reports whether the task is one that never leaves STARTING.
func (r *runner) stalled() bool {
	for s := range r.live {
		if len(s.Name) > thermosdoc.MaxName {
			return true
		}
	}
	return r.record.State == checkpoint.TaskLost
}

const runnerLog = "thermos_runner.log"

func (r *runner) ended(s *step, state checkpoint.RunState, code int) {
	now := time.Now()
	delete(r.live, s)
	s.end(state, now.Add(r.agent.config.Timing.scaled(s.MinDuration)))
	runs := r.record.Runs[s.Name]
	last := &runs[len(runs)-1]
	last.State, last.Code, last.Stop, r.dirty = state, code, now, true
	switch state {
	case checkpoint.RunSuccess:
		r.note(runnerLog, "Process(%s) finished successfully [rc=0]", s.Name)
	case checkpoint.RunFailed:
		r.note(runnerLog, "Process(%s) failed [rc=%d]", s.Name, code)
	}
}

// save writes the record. A task runs on even if the observer cannot be told.
func (r *runner) save() {
	if !r.dirty {
		return
	}
	r.dirty = false
	if err := r.dir.Write(&r.record); err != nil {
		r.log.Warn("cannot write the task's checkpoint", "cause", err)
	}
}
