package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/explain"
)

// watched is one Framework in a view.
type watched struct {
	*narrator
	ref string
	// latest is a summary.
	latest *framework.Framework
	waits  *explain.Tracker
	// whole is the final Framework if its tasks are needed. It is read at once, since a TTL may remove the record.
	whole   *framework.Framework
	metrics *framework.MetricsStatus

	output *framework.LogQuery
	// showsOutput is set until the output has ended.
	showsOutput bool
	story       story
}

func (k frameworkFace) subject(n *narrator, output *framework.LogQuery) subject {
	f := k.f
	w := &watched{narrator: n, ref: framework.Ref(f), latest: summaryOf(f), waits: explain.NewTracker(f), output: output}
	hidden := func(r framework.TaskRole) bool { return output.FirstTasks > 0 && r.Tasks() > output.FirstTasks }
	if output != nil && slices.ContainsFunc(f.Spec.TaskRoles, hidden) {
		w.say(plain, fmt.Sprintf("showing the output of the first %s of each task role; 'substorm logs %s' has the rest",
			count(output.FirstTasks, "task"), w.nameOf(f)))
	}
	return w
}

// summaryOf returns a Framework that shares all with f but its tasks.
func summaryOf(f *framework.Framework) *framework.Framework {
	summary := *f
	summary.Status.AttemptStatus = f.Status.AttemptStatus.WithoutTasks()
	return &summary
}

func (w *watched) open(ctx context.Context) {
	w.watch(ctx, w.narrator, func(first bool) error { return w.feed(ctx, first && !w.since.IsZero()) })
	if w.latest.Spec.Metrics != nil {
		w.linger(ctx, func() { w.feedMetrics(ctx) })
	}
	if w.showsOutput = w.output != nil; w.showsOutput {
		w.read(ctx, w.narrator, w.ref, *w.output, w.showLine, func() { w.showsOutput = false })
	}
}

func (w *watched) feed(ctx context.Context, withPast bool) error {
	told, succeeded := map[framework.LogOrigin]bool{}, false
	for e, err := range w.api.Events(ctx, w.ref) {
		if err != nil {
			return err
		}
		if succeeded = e.Framework.Status.Succeeded(); e.Type != framework.EventSnapshot {
			again := e.Type == framework.EventTaskAttemptEnded && told[originOf(e.Task)]
			w.post(ctx, func() {
				w.latest = e.Framework
				w.waits.Update(e.Framework, e.Task)
				if !again {
					w.story.take(w, e, time.Now())
				}
			})
			continue
		}
		summary, waits := summaryOf(e.Framework), explain.NewTracker(e.Framework)
		w.post(ctx, func() { w.latest, w.waits = summary, waits })
		if withPast {
			if err := w.feedPast(ctx, told); err != nil {
				return err
			}
		}
	}
	if succeeded && !w.shared.json() {
		return nil
	}
	whole, err := w.finalOf(ctx, w.api, w.ref)
	w.post(ctx, func() { w.whole = whole })
	return err
}

// feedPast tells of the quick tasks that have ended between the start and the snapshot, and notes them in told.
func (w *watched) feedPast(ctx context.Context, told map[framework.LogOrigin]bool) error {
	history, err := w.api.History(ctx, w.ref)
	for i := range history.Tasks {
		if t := &history.Tasks[i]; !t.TransitionTime.Before(w.since) {
			told[originOf(t)] = true
			w.post(ctx, func() { w.story.taskEnded(w, t, time.Now()) })
		}
	}
	return err
}

// feedMetrics goes on until they are in. Only a view that drives the Framework knows that they ever will be.
func (w *watched) feedMetrics(ctx context.Context) {
	for {
		soon, cancel := context.WithTimeout(ctx, reasonInterval)
		metrics, err := w.api.WaitMetrics(soon, w.ref)
		cancel()
		if err != nil {
			metrics, err = w.api.Metrics(ctx, w.ref)
		}
		if err == nil {
			w.post(ctx, func() { w.metrics = metrics })
		}
		if err == nil && !isCollecting(metrics) {
			return
		}
		o, lookErr := w.api.Summary(ctx, w.ref)
		if lookErr == nil && o.Finished() && w.since.IsZero() && time.Since(o.Overview().CompletionTime) > metricsPatience {
			return
		}
		if errors.Is(err, framework.ErrNotFound) || errors.Is(err, framework.ErrNoMetrics) || isDenial(err) || pause(ctx, embeddedPollInterval) != nil {
			return
		}
	}
}

func originOf(t *framework.TaskAttempt) framework.LogOrigin {
	return framework.LogOrigin{TaskRole: t.TaskRoleName, Index: t.Index, FrameworkAttempt: t.FrameworkAttemptID, Attempt: t.AttemptStatus.ID}
}

func (w *watched) showLine(line framework.LogLine) {
	if line.End {
		w.story.outputEnded(line.LogOrigin)
		w.tell(time.Now())
		return
	}
	label := outputLabel(w.latest, line, false)
	if w.isLabelled() {
		label = w.name + " " + label
	}
	w.console.output(label, line)
}

func (w *watched) tell(now time.Time) {
	for _, r := range w.story.due(now) {
		w.say(r.tone, r.text)
	}
}

func (w *watched) isQuiet() bool { return w.latest.Finished() && !w.showsOutput }

func (w *watched) look(now time.Time) {
	reasons := reasonsFor(w.latest, explain.WaitsOf(w.latest, explain.Input{Now: now, Metrics: w.metrics, Tasks: w.waits}))
	w.holdFor(w.latest, append(updateReasons(w.latest), reasons...), now)
}

func (w *watched) printCounts(now time.Time) {
	if !now.After(w.nextCount) || w.latest.Finished() || len(w.story.queue) > 0 {
		return
	}
	texts := progressTexts(w.latest)
	for _, role := range w.latest.Status.AttemptStatus.TaskRoleStatuses {
		if len(role.WaitingFor) == 0 {
			w.sayCounts(role.Name+": ", texts[role.Name], now)
		}
	}
}

func (w *watched) progress(now time.Time) []string {
	f, c := w.latest, w.console
	head := fmt.Sprintf("%s  %s  %s", c.paint(strong, w.name), explain.PhaseOf(f), span(elapsed(f, now)))
	if id := f.Status.AttemptStatus.ID; id > 0 {
		head += fmt.Sprintf("  attempt %d", id)
	}
	lines, width := []string{head}, 0
	roles, texts := f.Status.AttemptStatus.TaskRoleStatuses, progressTexts(f)
	for _, role := range roles {
		width = max(width, len(role.Name))
	}
	for _, role := range roles {
		lines = append(lines, fmt.Sprintf("  %-*s  %s  %s", width, cleanLine(role.Name), c.bar(role.Counts), texts[role.Name]))
	}
	lines = append(lines, indent(failedIndexLines(f))...)
	if text := latestText(w.metrics); text != "" {
		lines = append(lines, "  "+cleanLine(text))
	}
	return append(lines, w.reasonLines()...)
}

func (w *watched) conclude(ctx context.Context, readsOutput bool) error {
	f := cmp.Or(w.whole, w.latest)
	verdict := w.showOutcome(ctx, f, readsOutput)
	for _, line := range indent(metricsLines(f, w.metrics)) {
		w.console.note(plain, line)
	}
	if w.flush(nil); w.shared.json() {
		return cmp.Or(printFramework(w.stdout, f, w.metrics), verdict)
	}
	return verdict
}
