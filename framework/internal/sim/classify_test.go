package sim

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/classifier"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// In some seeds the controllers have a program that classifies failures. Each of its answers has a
// code of its own, so the oracle goes on ruling by codes alone.

const rightQuestion = "the program is shown the true failure"

const (
	saidTransient = 4301 + iota
	saidPermanent
	saidCounted
	saidLater
)

const (
	saidDelay    = 11 * second
	answerWithin = 10 * second
)

var answers = map[int]spec.Classification{
	saidTransient: {Code: saidTransient, Type: spec.Transient},
	saidPermanent: {Code: saidPermanent, Type: spec.Permanent},
	saidCounted:   {Code: saidCounted, Type: spec.Counted},
	saidLater:     {Code: saidLater, Type: spec.Transient, Delay: saidDelay},
}

var (
	answerCounted   = path("program: its answer is counted")
	answerAboutLost = path("program: it classifies a task that Aurora replaced")
	askedAgain      = path("program: asked again, since its answer was not stored")
	earlierShown    = path("program: shown an earlier failure")
	mishaps         = []string{
		path("program: returns an error"), path("program: panics"), path("program: answers nonsense"), path("program: runs out of time"),
	}
)

// hearing is what the program does about one task's failure, whichever controller asks.
type hearing struct {
	// mishap is one of mishaps, or "".
	mishap string
	asked  int
}

// pickProgram gives the program its opinions. One that fails to answer tells on the verdict, and one that is slow must not.
func (p *plan) pickProgram(d dice) {
	if !d.oneIn(4) {
		return
	}
	p.opinions = map[int]int{}
	for _, code := range []int{1, ruledCode, 137, spec.CodePermanentFailure, spec.CodeMemoryLimit, spec.CodeLost, spec.CodePreempted} {
		p.opinions[code] = pick(d, 0, saidTransient, saidPermanent, saidCounted, saidLater)
	}
	p.rates[programSlow] = faults[programSlow].chance * pick(d, 0.0, 1, 1)
	if !p.comparable && d.oneIn(2) {
		p.rates[programFails] = faults[programFails].chance
	}
}

func (p *plan) classifies() bool { return p.opinions != nil }

// foreseeHearing is for a task that has just ended.
func (t *task) foreseeHearing() {
	if w := t.job.run.w; t.code != spec.CodeSucceeded && w.hit(programFails) {
		t.mishap = pick(w.rng, mishaps...)
	}
}

// amended returns the code that a failure has once the program has been asked.
func (t *task) amended(code int) int {
	if said := t.job.run.w.opinions[code]; said != 0 && t.mishap == "" {
		return said
	}
	return code
}

// classifier stands in for classifier.Bounded, which needs real goroutines.
func (p *process) classifier() classifier.Func {
	w := p.w
	if !w.classifies() {
		return nil
	}
	return func(ctx context.Context, failure spec.Failure) (spec.Classification, error) {
		r, k := w.runOf(failure.Metadata.UID), w.current
		t := r.failedTask(&failure)
		if p.dead || t == nil {
			return spec.Classification{}, context.Canceled
		}
		t.checkQuestion(p, &failure)
		takes := w.rng.span(0, 20*ms)
		if t.mishap == mishaps[3] {
			takes = answerWithin
		} else if w.hit(programSlow) {
			takes = w.rng.span(second, answerWithin)
		}
		if takes >= second { // this excuses its own Framework, and no other
			r.troubledUntil = later(r.troubledUntil, w.promptly(w.promptly(w.now.Add(takes))))
		}
		w.logf("%v asks the program about %v, which takes %v", p, t, takes)
		w.after(takes, func() { p.whenAwake(func() { w.resume(k) }) })
		if !k.suspend() {
			return spec.Classification{}, context.Canceled
		}
		p.mayStumble(1)
		if t.mishap != "" {
			w.note(t.mishap)
		}
		switch {
		case ctx.Err() != nil:
			return spec.Classification{}, ctx.Err()
		case t.mishap == mishaps[3]:
			return spec.Classification{}, classifier.ErrTimeout
		}
		return classifier.Checked(t.program, slog.New(slog.DiscardHandler))(ctx, failure)
	}
}

func (t *task) program(_ context.Context, failure spec.Failure) (spec.Classification, error) {
	switch t.mishap {
	case mishaps[0]:
		return answers[saidTransient], errors.New("no database")
	case mishaps[1]:
		panic("a bug")
	case mishaps[2]:
		return spec.Classification{Type: spec.Transient, Code: spec.CodeStopped}, nil
	}
	return answers[t.job.run.w.opinions[failure.Code]], nil
}

// failedTask finds the Aurora task that the program is asked about.
func (r *run) failedTask(f *spec.Failure) *task {
	for _, j := range r.jobs {
		for _, t := range j.tasks {
			if j.TaskRole == f.TaskRole && t.index() == f.Index && t.ended() && t.events[len(t.events)-1].Time.Equal(f.CompletionTime) {
				return t
			}
		}
	}
	r.w.fail(rightQuestion, "the program is asked about %s[%d] of %v, which has not ended then", f.TaskRole, f.Index, r)
	return nil
}

func (t *task) checkQuestion(p *process, f *spec.Failure) {
	r, w := t.job.run, t.job.run.w
	t.asked++
	if t.asked > 1 {
		w.note(askedAgain)
	}
	outOfReach := t.down && f.OutputError != ""
	switch {
	case t.status == realis.StatusFinished || t.killedByController && !t.job.unfenced:
		w.fail(rightQuestion, "the program is asked about %v, which has not failed by itself", t)
	case f.Host != t.host || f.Code != t.ruledCode() && !outOfReach:
		w.fail(rightQuestion, "the program is told that %v had code %d on %q", t, f.Code, f.Host)
	case t.kept != nil && f.Output != t.kept.LogTail && !outOfReach && !r.stopWanted() && !r.suspendWanted() && r.stored.Framework.Spec.TaskRole(f.TaskRole) != nil:
		w.fail(rightQuestion, "the program is told that %v wrote %q", t, f.Output)
	}
	var earlier []int
	for _, entry := range r.history {
		code := entry.AttemptStatus.CompletionStatus.Code
		failed := !slices.Contains([]int{spec.CodeSucceeded, spec.CodeAttemptCompleted, spec.CodeCutOff, spec.CodeScaledDown}, code)
		if failed && entry.TaskRoleName == f.TaskRole && entry.Index == f.Index {
			earlier = append(earlier, code)
		}
	}
	isCurrent := p.claims[r.key] && !t.counted && !r.rescaled
	if isCurrent && !slices.EqualFunc(f.Earlier, earlier, func(e spec.Failure, code int) bool { return e.Code == code }) {
		w.fail(rightQuestion, "the program is told of %d failures before that of %v; want %v", len(f.Earlier), t, earlier)
	}
	if len(earlier) > 0 {
		w.note(earlierShown)
	}
}

// checkHearing wants a failure that has been counted to have been offered, and to say so if there was no answer.
func (t *task) checkHearing(outcome *spec.CompletionStatus) {
	w := t.job.run.w
	if !w.classifies() || outcome.Succeeded() || t.killedByController {
		return
	}
	if unanswered := outcome.Classified != nil && outcome.Classified.Error != ""; t.asked == 0 || unanswered != (t.mishap != "") {
		w.fail(counting, "%v, which the program was asked about %d times (%s), has %+v", t, t.asked, t.mishap, outcome.Classified)
	}
	if isSaid(outcome.Code) {
		w.note(answerCounted)
		if t.successor != nil {
			w.note(answerAboutLost)
		}
	}
}

func isSaid(code int) bool { return answers[code].Code != 0 }

// leftToFramework reports whether the program's answer is for the Framework's policy to rule on, and not for the task's.
func (r *run) leftToFramework(role *spec.TaskRole, code int) bool {
	wanted := &r.stored.Framework.Spec
	isSet := func(p spec.RetryPolicy) bool { return p.FancyRetryPolicy || p.MaxRetryCount != 0 }
	return (isSaid(code) || isActed(code)) && !isSet(role.Task.RetryPolicy) && (isSet(wanted.RetryPolicy) || wanted.Barrier != nil)
}

// withSaidDelay returns the policy by whose delays the retry after a code waits.
func withSaidDelay(p spec.RetryPolicy, code int) spec.RetryPolicy {
	if code == saidLater {
		p.MinDelaySeconds, p.MaxDelaySeconds = new(saidDelay.Seconds()), new(saidDelay.Seconds())
	}
	return p
}

// saidKind returns the code of the answer that an outcome has its type from, or 0.
func saidKind(outcome *spec.CompletionStatus) int {
	for code, answer := range answers {
		if c := outcome.Classified; c != nil && c.Type == answer.Type && time.Duration(c.DelaySeconds)*second == answer.Delay {
			return code
		}
	}
	return 0
}

func (s faultyStore) History(ctx context.Context, uid string, filter store.TaskFilter) (spec.History, error) {
	return guarded(s.p, s.p.w.runOf(uid).key, func() (spec.History, error) { return s.Store.History(ctx, uid, filter) })
}
