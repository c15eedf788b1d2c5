package sim

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/poll"
	"github.com/substorm-dev/substorm/framework/internal/report"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// sandbox is what the observer has of a task.
type sandbox struct {
	observedAt time.Time
	// down means that its observer never answers.
	down bool
	kept *report.Report
	// codeOnlyKept means that the status message has no report.
	codeOnlyKept bool
}

// pickObservers never loses a code for good where the verdict is to be compared.
func (p *plan) pickObservers(d dice) {
	if !d.oneIn(4) {
		return
	}
	for f := observerLate; f < claimsLost; f++ {
		if !d.oneIn(3) && (f != observerDown || !p.comparable) {
			p.rates[f] = faults[f].chance
		}
	}
}

func (t *task) makeSandbox() {
	w := t.job.run.w
	if t.observedAt, t.down = w.now, w.hit(observerDown); w.hit(observerLate) {
		t.observedAt = w.now.Add(w.rng.span(second, 5*second))
	}
}

// leave puts a report in the sandbox, and returns the status message. After a partition the master's comes first, and has no code.
func (t *task) leave(said report.Report) string {
	kept := said
	kept.LogTail, t.kept = "the last words of "+t.id, &kept
	scale := 1.0
	if t.down { // the two faults would seldom meet by chance
		scale = 3
	}
	t.codeOnlyKept = t.status == realis.StatusPartitioned || t.code == 0 && t.job.run.w.hitAt(codeLost, scale)
	if t.codeOnlyKept {
		return "Unreachable agent re-reregistered"
	}
	return report.Format(said)
}

// excuseInquiry allows a task's own Framework, and no other, the time for which it may wait for the observer.
func (t *task) excuseInquiry() {
	r, w := t.job.run, t.job.run.w
	wait := max(t.observedAt.Sub(w.now), 0)
	if t.down {
		wait = poll.TailPatience
		if _, reported := report.Parse(t.events[len(t.events)-1].Message); !reported || w.classifies() {
			wait = poll.CodePatience
		}
	}
	if t.status != realis.StatusFailed || wait == 0 {
		return
	}
	var excuse func()
	excuse = func() { // the wait begins anew with each controller that sees the failure
		r.troubledUntil = later(r.troubledUntil, w.promptly(w.promptly(later(w.now, w.troubledUntil).Add(wait))))
		if !t.counted && !r.over && w.now.Before(later(w.calm, w.troubledUntil)) {
			w.at(later(w.now.Add(wait), w.troubledUntil), excuse)
		}
	}
	excuse()
}

func (p *process) readReport(_ context.Context, _, taskID string) (*report.Report, error) {
	w := p.w
	name, _, _ := strings.Cut(taskID, "/")
	tasks := w.jobs[name].tasks
	t := tasks[slices.IndexFunc(tasks, func(t *task) bool { return t.id == taskID })]
	early := t.status != realis.StatusFailed
	if w.logf("%v visits %v", p, t); early && t.role().Task.TimeoutSeconds == nil {
		w.fail(quiet, "%v reads the sandbox of %v, which is %s", p, t, t.status)
	}
	takes, known, k := w.rng.span(ms, 20*ms), !w.now.Before(t.observedAt), w.current
	if t.down {
		takes = pick(w.rng, takes, poll.TailPatience)
	}
	w.after(takes, func() { p.whenAwake(func() { w.resume(k) }) })
	switch {
	case !k.suspend() || t.down:
		return nil, realis.ErrUnavailable
	case !known:
		return nil, realis.ErrNotFound
	case early:
		return t.reportSoFar(), nil
	}
	return t.kept, nil
}

// checkTail wants a failure to have its own tail, unless the observer is down or the attempt was being ended.
func (t *task) checkTail(outcome *spec.CompletionStatus) {
	r := t.job.run
	switch wanted := &r.stored.Framework.Spec; {
	case t.kept == nil:
	case outcome.Exit.LogTail == t.kept.LogTail && t.codeOnlyKept:
		r.w.note(codeRead)
	case outcome.Exit.LogTail == t.kept.LogTail:
		r.w.note(tailRead)
	case outcome.Exit.LogTail != "" || !t.down && !r.stopWanted() && !r.suspendWanted() && wanted.TaskRole(t.job.TaskRole) != nil:
		r.w.fail(counting, "%v has the tail %q", t, outcome.Exit.LogTail)
	}
}
