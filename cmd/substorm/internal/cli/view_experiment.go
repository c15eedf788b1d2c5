package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/experiment"
	"github.com/substorm-dev/substorm/framework/explain"
	"github.com/substorm-dev/substorm/framework/spec"
)

// trialsAllTold is the budget up to which the end of every trial is told, however quickly they come.
const trialsAllTold = 100

// tuning is one Experiment in a view.
type tuning struct {
	*narrator
	latest *spec.Experiment
	trials []spec.Trial
	began  time.Time
	// output, if set, is what to show of each trial.
	output *framework.LogQuery
	// outputRead has the UIDs of the Frameworks whose output is being shown, or has been.
	outputRead map[string]bool
	// endedBefore is how many trials had run their course before the view began.
	endedBefore int
	// best is the best objective among those and the ends that have been told.
	best   spec.MetricValue
	ration ration

	// questions go to a goroutine that reads why trials wait, which takes too long for a frame.
	questions    chan func(context.Context)
	trialReasons []reason
}

func (k experimentFace) subject(n *narrator, output *framework.LogQuery) subject {
	e := k.e
	t := &tuning{
		narrator: n, latest: e, output: output,
		began: n.since, endedBefore: concludedTrials(&e.Status), outputRead: map[string]bool{}, questions: make(chan func(context.Context)),
	}
	if best := e.Status.CurrentOptimalTrial; best != nil {
		t.best = best.Objective
	}
	if t.began.IsZero() || e.Status.Finished() {
		t.began = cmp.Or(e.Status.StartTime, e.Metadata.CreationTimestamp)
	}
	if n.isPart { // a stage is followed from its start, however late its object is read
		t.endedBefore, t.best = 0, ""
	}
	return t
}

func (t *tuning) open(ctx context.Context) {
	ref := experiment.Ref(t.latest)
	t.watch(ctx, t.narrator, func(bool) error {
		for e, err := range t.api.WatchTrials(ctx, ref) {
			if err != nil {
				return err
			}
			t.post(ctx, func() { t.apply(ctx, e) })
		}
		return nil
	})
	t.feeds.Go(func() {
		for {
			select {
			case question := <-t.questions:
				question(ctx)
			case <-ctx.Done():
				return
			}
		}
	})
}

func (t *tuning) apply(ctx context.Context, e experiment.Event) {
	t.latest = e.Experiment
	var ended []spec.Trial
	isFirst := t.trials == nil
	for _, trial := range e.Trials {
		if trial.Number > len(t.trials) {
			t.trials = append(t.trials, spec.Trial{State: spec.TrialPending})
		}
		was := t.trials[trial.Number-1]
		t.trials[trial.Number-1] = trial
		switch {
		case trial.State == spec.TrialRunning:
			t.readOutput(ctx, &trial)
		case trial.State.Finished() && trial.State != was.State && (!isFirst || trial.State != spec.TrialKilled):
			ended = append(ended, trial)
		}
	}
	slices.SortFunc(ended, func(a, b spec.Trial) int { return a.FinishOrder - b.FinishOrder })
	if isFirst {
		ended = ended[min(t.endedBefore, len(ended)):]
	}
	for i := range ended {
		t.readOutput(ctx, &ended[i])
		t.tellEnd(&ended[i])
	}
}

// readOutput reads each of a trial's Frameworks once. It gets a new one if it is killed and runs again.
func (t *tuning) readOutput(ctx context.Context, trial *spec.Trial) {
	if t.output == nil {
		return
	}
	f, err := framework.TrialFramework(ctx, t.api, t.latest, trial)
	if err != nil || t.outputRead[f.Metadata.UID] {
		return
	}
	t.outputRead[f.Metadata.UID] = true
	prefix := fmt.Sprintf("trial %d ", trial.Number)
	if t.isLabelled() {
		prefix = t.name + " " + prefix
	}
	t.read(ctx, t.narrator, framework.Ref(f), *t.output, func(line framework.LogLine) {
		if !line.End {
			t.console.output(prefix+taskName(line.TaskRole, line.Index), line)
		}
	}, func() {})
}

func (t *tuning) tellEnd(trial *spec.Trial) {
	t.tell(time.Now())
	s, planned := &t.latest.Spec, plannedTrials(t.latest)
	switch text := endText(t.latest, trial); {
	case s.Objective.CanBeBest(trial) && s.Objective.Better(trial.Objective, t.best):
		t.best = trial.Objective
		t.say(good, text+", the best so far")
	case trial.State == spec.TrialKilled && explain.PhaseOf(t.latest) != explain.Running: // it goes with the rest
	case (planned == 0 || planned > trialsAllTold) && !t.ration.allows(isFailure(*trial)):
	case isFailure(*trial):
		t.say(bad, text)
	default:
		t.say(plain, text)
	}
}

func (t *tuning) tell(now time.Time) {
	if untold, _ := t.ration.renew(now); untold > 0 {
		t.say(bad, count(untold, "more trial")+" failed")
	}
}

func (t *tuning) isQuiet() bool { return t.latest.Finished() }

func (t *tuning) look(now time.Time) {
	e, unfinished := t.latest, unfinishedTrials(t.trials)
	select {
	case t.questions <- func(ctx context.Context) {
		waits := explain.WaitsOf(e, framework.GatherTrials(ctx, t.api, e, unfinished))
		reasons := reasonsFor(e, slices.DeleteFunc(waits, func(w explain.Wait) bool { return w.Child == "" }))
		t.post(ctx, func() { t.trialReasons = reasons })
	}:
	default:
	}
	reasons := append(reasonsFor(e, explain.WaitsOf(e, explain.Input{Now: now})), t.trialReasons...)
	t.holdFor(e, reasons, now)
}

func (t *tuning) printCounts(now time.Time) {
	if now.After(t.nextCount) && !t.latest.Status.Finished() {
		t.sayCounts("", trialsText(t.latest), now)
	}
}

func (t *tuning) progress(now time.Time) []string {
	e, s, c := t.latest, &t.latest.Status, t.console
	counts := framework.TaskCounts{
		Succeeded: s.TrialsSucceeded + s.TrialsEarlyStopped, Failed: failedTrials(s), Stopped: s.TrialsKilled,
		Running: s.TrialsRunning, Pending: s.TrialsPending,
	}
	if s.Reason == "" {
		counts.Pending += max(0, plannedTrials(e)-s.Trials)
	}
	best := c.paint(faint, "none yet")
	if b := s.CurrentOptimalTrial; b != nil {
		best = c.paint(good, cleanLine(objectiveText(e, b.Objective))) + cleanLine(" at "+assignmentsText(e, b.ParameterAssignments))
	}
	return append([]string{
		fmt.Sprintf("%s  %s  %s  %s finished", c.paint(strong, t.name), explain.PhaseOf(e), t.took(now), budgetText(e)),
		"  " + c.bar(counts) + "  " + trialCountsText(s),
		"  best: " + best,
	}, t.reasonLines()...)
}

func (t *tuning) took(now time.Time) string {
	if t.latest.Status.Finished() {
		now = t.latest.Status.CompletionTime
	}
	return span(now.Sub(t.began))
}

func (t *tuning) conclude(ctx context.Context, readsOutput bool) error {
	e, took, verdict := t.latest, t.took(time.Now()), error(silentExit(exitFailed))
	counts, why := trialCountsText(&e.Status), oneLine(e.Status.Message)
	switch phase := explain.PhaseOf(e); {
	case !e.Status.Finished() || !e.Metadata.DeletionTimestamp.IsZero() && phase == explain.Stopped:
		t.notef("%s was deleted before it was complete", t.name)
	case phase == explain.Succeeded:
		verdict = nil
		t.console.note(good, fmt.Sprintf("%s succeeded in %s: %s; %s", t.name, took, counts, why))
	case phase == explain.Stopped:
		t.notef("%s was stopped after %s: %s%s; to go on from there, run or submit it again", t.name, took, counts, stopReasonText(e))
	default:
		t.showFailure(fmt.Sprintf("%s failed after %s: %s; %s", t.name, took, counts, why), func() []string {
			return t.whyTrialFailed(ctx, t.api, e, t.trials, readsOutput)
		})
	}
	for _, line := range bestLines(e, t.trials) {
		t.console.note(plain, line)
	}
	if t.console.terminal >= 0 && e.Status.CurrentOptimalTrial != nil && e.Metadata.DeletionTimestamp.IsZero() {
		t.console.note(faint, fmt.Sprintf("'substorm report %s' draws the search", t.name))
	}
	if t.flush(nil); t.shared.json() {
		return cmp.Or(printExplained(t.stdout, e, framework.GatherTrials(ctx, t.api, e, t.trials)), verdict)
	}
	return verdict
}
