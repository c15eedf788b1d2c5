package doctor

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// probe is a Framework with one small task role.
type probe struct {
	// done is closed when outcome is set.
	done    chan struct{}
	outcome outcome
}

// reportCode is the exit code of a probe that has printed its findings as lines of NAME=TEXT. It fails on
// purpose: the end of a failed task's output comes through the scheduler, and so needs no observer.
const reportCode = 42

var errNoTime = errors.New("the time was up before its task's turn")

var (
	//go:embed scripts/fetch.sh
	fetchScript string
	//go:embed scripts/shared.sh
	sharedScript string
	//go:embed scripts/runtimes.sh
	runtimesScript string
)

func (e *examination) framework(name string, task framework.Task) *framework.Framework {
	task.Resources = framework.Resources{CPU: 0.1, Memory: cmp.Or(task.Resources.Memory, 64*spec.MiB), Disk: 128 * spec.MiB}
	task.Constraints, task.KillGraceSeconds = maps.Clone(e.Constraints), new(2)
	return &framework.Framework{
		Metadata: framework.Metadata{Name: e.prefix + name},
		Spec: framework.FrameworkSpec{
			Aurora: e.config.Aurora,
			// A rule on the message makes tasks send the end of their output.
			FailureRules: []framework.FailureRule{{ExitCodes: []int{reportCode}, Message: "="}},
			TaskRoles:    []framework.TaskRole{{Name: "probe", Task: task}},
		},
	}
}

// outcome is a probe as it was at its end, or when the time was up.
type outcome struct {
	// err says why it could not be started.
	err error
	// ended is nil if the time was up.
	ended  *framework.CompletionStatus
	paused string
	tasks  []spec.TaskAttemptStatus
	// task is the one that failed, or else one that had not ended, or else the first.
	task    spec.TaskAttemptStatus
	timeout time.Duration
}

// run launches a probe, unless another check has, and waits for it.
func (e *examination) run(ctx context.Context, f *framework.Framework) outcome {
	e.mu.Lock()
	p, launched := e.probes[f.Metadata.Name]
	if !launched {
		p = &probe{done: make(chan struct{})}
		e.probes[f.Metadata.Name] = p
	}
	e.mu.Unlock()
	if !launched {
		p.outcome = e.launch(ctx, f)
		close(p.done)
	}
	<-p.done
	return p.outcome
}

// takeTurn waits until the probe before has been placed, or has had its share of the time. Aurora places one task
// for each offer, and makes the others wait ever longer, so probes that were launched together could starve on one agent.
func (e *examination) takeTurn() (pass func()) {
	const shares = 8
	e.turn <- struct{}{}
	release := sync.OnceFunc(func() { <-e.turn })
	timer := time.AfterFunc(e.Timeout/shares, release)
	return func() { timer.Stop(); release() }
}

func (e *examination) launch(ctx context.Context, f *framework.Framework) outcome {
	pass := e.takeTurn()
	defer pass()
	if ctx.Err() != nil {
		return outcome{err: errNoTime}
	}
	if _, err := e.controller.Start(ctx, f); err != nil {
		return outcome{err: err}
	}
	for {
		goesOn := e.pause(ctx)
		current, err := e.controller.Get(context.WithoutCancel(ctx), f.Key())
		if err != nil {
			return outcome{err: err}
		}
		o := e.outcomeOf(current)
		if !goesOn || o.ended != nil || o.cannotListen() {
			return o
		}
		if o.task.Host != "" {
			pass()
		}
	}
}

func (e *examination) outcomeOf(f *framework.Framework) outcome {
	attempt := &f.Status.AttemptStatus
	o := outcome{ended: attempt.CompletionStatus, paused: f.Status.Paused, timeout: e.Timeout}
	for _, role := range attempt.TaskRoleStatuses {
		for i, task := range role.TaskStatuses {
			o.tasks = append(o.tasks, task.AttemptStatus)
			blamed := o.ended != nil && o.ended.Trigger != nil && o.ended.Trigger.TaskIndex == task.Index
			if i == 0 || blamed || o.ended == nil && task.AttemptStatus.Host == "" {
				o.task = task.AttemptStatus
			}
		}
	}
	return o
}

func (o outcome) succeeded() bool { return o.ended.Succeeded() }

// cannotListen reports whether the controller has no address for the tasks, which waiting would not mend.
func (o outcome) cannotListen() bool {
	return strings.Contains(o.paused, "listening for tasks") || strings.Contains(o.paused, "to advertise")
}

func (o outcome) endedWith(code int) bool { return o.ended != nil && o.ended.Code == code }

// said returns the TEXT of a probe's line NAME=TEXT, or "".
func (o outcome) said(name string) string {
	if !o.endedWith(reportCode) || o.ended.Exit == nil {
		return ""
	}
	for line := range strings.Lines(o.ended.Exit.LogTail) {
		if text, found := strings.CutPrefix(line, name+"="); found {
			return strings.TrimSpace(text)
		}
	}
	return ""
}

// why returns all that is known of a probe's end, on one line.
func (o outcome) why() string {
	text := o.ended.Diagnostics
	if exit := o.ended.Exit; exit != nil && !strings.Contains(text, strings.TrimSpace(exit.LogTail)) {
		text += ": " + exit.LogTail
	}
	return strings.Join(strings.Fields(cmp.Or(text, o.ended.Phrase)), " ")
}

// failure explains what can befall any probe.
func (o outcome) failure() Check {
	switch task := o.task; {
	case errors.Is(o.err, errNoTime):
		return skipped("%v", o.err).advise("Give a longer --timeout.")
	case o.err != nil:
		return fails("the task could not be launched: %v", o.err)
	case o.endedWith(spec.CodeQuotaExceeded):
		return fails("%s", o.why()).missing("quota").advise("Give the role quota, or choose a --tier that needs none.")
	case o.ended != nil && task.Host == "":
		return fails("%s", o.why())
	case o.ended != nil:
		return fails("the task on %s ended with code %d: %s", task.Host, o.ended.Code, o.why())
	case o.paused != "":
		return fails("the controller could not go on: %s", o.paused)
	case task.Host == "":
		return fails("no agent took the task within %v: %s", o.timeout, cmp.Or(task.PendingReason, "the scheduler gives no reason")).missing("an agent with room").advise(
			"An agent must be registered, meet the constraints, and have 0.35 CPUs and 384 MB free. Dedicated agents need --constraint dedicated=ROLE/NAME.")
	case task.AuroraStatus == string(realis.StatusAssigned):
		return fails("the task went to %s, but its executor did not start within %v", task.Host, o.timeout).missing("thermos_executor").advise(
			"See the stderr of the task's Mesos sandbox, and the scheduler's -thermos_executor_path. A slow agent needs a longer --timeout.")
	default:
		return fails("the task on %s was still %s after %v", task.Host, task.AuroraStatus, o.timeout).advise("A slow agent needs a longer --timeout.")
	}
}

// pause reports whether ctx has outlasted one poll interval.
func (e *examination) pause(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(e.config.PollInterval):
		return true
	}
}
