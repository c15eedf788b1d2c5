package htmlreport

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework/explain"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Framework is what the report of a Framework is made from.
type Framework struct {
	Framework *spec.Framework
	// Ended are its own attempts that have ended.
	Ended []spec.FrameworkAttemptStatus
	// Attempts are its tasks', as export.Attempts orders them.
	Attempts []spec.TaskAttempt
	// Metrics is nil for a Framework that collects none.
	Metrics *spec.MetricsStatus
	Points  func(auroraTaskID, metric string) Points
	Now     time.Time
	Live    *Live
}

// Write writes nothing if the points cannot be read.
func (f Framework) Write(w io.Writer) error {
	p, err := f.Page()
	if err != nil {
		return err
	}
	return p.write(w)
}

// Page reads the points, and returns the page.
func (f Framework) Page() (*Page, error) {
	p := newPage(spec.KindFramework, f.Framework.Metadata, f.Now)
	why := explain.Of(f.Framework, explain.Input{Now: f.Now.UTC()})
	if f.Live != nil {
		why = f.Live.Why
	}
	p.Description, p.Verdict, p.Facts, p.Cards = long(f.Framework.Spec.Description), f.verdict(why), f.facts(), f.cards(why.Failure)
	p.warn(why, f.Live)
	attempts, listed := f.table()
	p.Sections = []section{f.timeline(listed)}
	if f.Metrics != nil {
		metrics, err := f.metrics()
		if err != nil {
			return nil, err
		}
		p.Sections = append(p.Sections, metrics)
	}
	if len(f.Attempts) > 0 {
		p.Sections = append(p.Sections, attempts)
	}
	return p, nil
}

func (f Framework) verdict(why explain.Explanation) verdict {
	attempt := &f.Framework.Status.AttemptStatus
	v := verdict{lookOfPhase(why.Phase), f.tasksText()}
	if why.Phase == explain.Failed {
		failure := cmp.Or(why.Failure, &explain.Failure{})
		v.Text = because("with "+codeText(attempt.CompletionStatus), cmp.Or(failure.Trigger, failure.Cause))
	} else if text := attempt.Reservations(); why.Phase == explain.Succeeded && text != "" {
		v.Text = because(v.Text, text)
	}
	return v
}

// tasksText counts the tasks of the current Framework attempt.
func (f Framework) tasksText() string {
	counts := map[look]int{}
	retrying := look{Label: "Retrying"}
	for _, role := range f.Framework.Status.AttemptStatus.TaskRoleStatuses {
		c := role.Counts
		for l, n := range map[look]int{
			succeeded: c.Succeeded, failed: c.Failed, stopped: c.Stopped + c.Stopping, running: c.Running, waiting: c.Pending, retrying: c.Retrying,
		} {
			counts[l] += n
		}
	}
	if text := countsText(append(slices.Clone(attemptLooks), retrying), counts); text != "" {
		return "Tasks: " + text + "."
	}
	return ""
}

func (f Framework) facts() (facts []fact) {
	status := &f.Framework.Status
	var roles []string
	for _, role := range f.Framework.Spec.TaskRoles {
		roles = append(roles, fmt.Sprintf("%s × %d", role.Name, role.Tasks()))
	}
	addFact(&facts, "Tasks", long(strings.Join(roles, ", ")))
	counts := map[look]int{}
	for i := range f.Attempts {
		counts[lookOf(&f.Attempts[i].AttemptStatus)]++
	}
	if !f.isPartial() {
		addFact(&facts, "Task attempts", countsText(attemptLooks, counts))
	}
	if status.AttemptStatus.ID > 0 {
		addFact(&facts, "Framework attempts", strconv.Itoa(status.AttemptStatus.ID+1))
	}
	addFact(&facts, "Cluster", long(f.Framework.Metadata.Cluster))
	if status.Queue != nil {
		addFact(&facts, "Queue", short(status.Queue.Name))
	}
	addFact(&facts, "Stopped by", long(explain.StoppedByOf(f.Framework)))
	addFact(&facts, "Stop reason", long(explain.StopReasonOf(f.Framework)))
	addTimes(&facts, f.start(), status.CompletionTime, f.Now)
	return facts
}

func (f Framework) isPartial() bool { return f.Live != nil && f.Live.Partial }

// start is that of the first attempt. The status's own moves when the Framework is resumed.
func (f Framework) start() time.Time {
	if len(f.Ended) > 0 && !f.Ended[0].StartTime.IsZero() {
		return f.Ended[0].StartTime
	}
	return f.Framework.Status.AttemptStatus.StartTime
}

// cards has the failure that decided a failed Framework, and the first failure if that is another.
func (f Framework) cards(failure *explain.Failure) (cards []card) {
	var culprit *explain.FailedTask
	if failure != nil && failure.Trigger != "" {
		culprit = failure.Task
	}
	var first, deciding *spec.TaskAttempt
	for i := range f.Attempts {
		t := &f.Attempts[i]
		if !lookOf(&t.AttemptStatus).isFailure() {
			continue
		}
		if first == nil || t.AttemptStatus.CompletionTime.Before(first.AttemptStatus.CompletionTime) {
			first = t
		}
		if culprit != nil && t.FrameworkAttemptID == culprit.FrameworkAttempt && t.TaskRoleName == culprit.TaskRole && t.Index == culprit.Index {
			deciding = t
		}
	}
	switch {
	case f.isPartial() && deciding != nil:
		cards = append(cards, f.failureCard("Deciding failure", deciding))
	case f.isPartial() && first != nil:
		cards = append(cards, f.failureCard("First failure among the tasks listed", first))
	case deciding != nil && deciding != first:
		cards = append(cards, f.failureCard("Deciding failure", deciding), f.failureCard("First failure", first))
	case first != nil && f.Framework.Status.Succeeded():
		c := f.failureCard("First failure, which the Framework survived", first)
		c.Class = ""
		cards = append(cards, c)
	case first != nil:
		cards = append(cards, f.failureCard("First failure", first))
	}
	return cards
}

func (f Framework) failureCard(title string, t *spec.TaskAttempt) card {
	a := &t.AttemptStatus
	c := card{Class: lookOf(a).Class, Title: title, Headline: f.attemptName(t), Text: long(a.CompletionStatus.Diagnostics)}
	c.Link, c.More = f.Live.task(t), "All its output, and its files"
	addFact(&c.Facts, "Ended with", codeText(a.CompletionStatus))
	addFact(&c.Facts, "At", moment(a.CompletionTime))
	addFact(&c.Facts, "Ran for", between(a.RunTime, a.CompletionTime))
	addFact(&c.Facts, "Host", short(a.Host))
	if exit := a.CompletionStatus.Exit; exit != nil {
		c.Output = block(exit.LogTail)
	}
	return c
}

func taskName(t *spec.TaskAttempt) string {
	return fmt.Sprintf("%s[%d]", short(t.TaskRoleName), t.Index)
}

// attemptNumber has the Framework's attempt before the task's, if there have been several.
func (f Framework) attemptNumber(frameworkAttempt, taskAttempt int) string {
	if f.Framework.Status.AttemptStatus.ID > 0 {
		return fmt.Sprintf("%d.%d", frameworkAttempt, taskAttempt)
	}
	return strconv.Itoa(taskAttempt)
}

func (f Framework) attemptName(t *spec.TaskAttempt) string {
	return taskName(t) + ", attempt " + f.attemptNumber(t.FrameworkAttemptID, t.AttemptStatus.ID)
}

const mostAttemptRows = 500

// table also returns the ID of each listed attempt's row.
func (f Framework) table() (section, map[*spec.TaskAttempt]string) {
	var failures, others []*spec.TaskAttempt
	for i := range f.Attempts {
		if t := &f.Attempts[i]; lookOf(&t.AttemptStatus).isFailure() {
			failures = append(failures, t)
		} else {
			others = append(others, t)
		}
	}
	slices.SortStableFunc(failures, func(a, b *spec.TaskAttempt) int {
		return a.AttemptStatus.CompletionTime.Compare(b.AttemptStatus.CompletionTime)
	})
	out := section{ID: "attempts", Title: "Task attempts", Table: &table{Header: []cell{
		{Text: "Task"}, {Class: "number", Text: "Attempt"}, {Text: "Outcome"}, {Class: "number", Text: "Code"}, {Text: "Host"},
		{Class: "number", Text: "Waited"}, {Class: "number", Text: "Ran"}, {Text: "Details"},
	}}}
	if len(failures) > 0 {
		out.Notes = append(out.Notes, "Failures come first, in the order in which they happened.")
	}
	if len(f.Attempts) > mostAttemptRows {
		out.Notes = append(out.Notes, fmt.Sprintf("Listed are %d of %d attempts. The CSV and JSON exports have all.", mostAttemptRows, len(f.Attempts)))
	}
	listed := map[*spec.TaskAttempt]string{}
	for i, t := range append(failures, others...)[:min(len(f.Attempts), mostAttemptRows)] {
		listed[t] = "attempt-" + strconv.Itoa(i)
		out.Table.Rows = append(out.Table.Rows, row{ID: listed[t], Cells: f.cells(t)})
	}
	out.Table.dropEmptyLastColumn()
	return out, listed
}

func (f Framework) cells(t *spec.TaskAttempt) []cell {
	a := &t.AttemptStatus
	code, end := cell{Class: "number"}, cmp.Or(a.CompletionTime, f.Now)
	if c := a.CompletionStatus; c != nil {
		code.Text, code.Tip = strconv.Itoa(c.Code), short(c.Phrase)
	}
	return []cell{
		{Text: taskName(t), Tip: long(a.AuroraTaskID), Link: f.Live.task(t)}, {Class: "number", Text: f.attemptNumber(t.FrameworkAttemptID, a.ID)},
		lookOf(a).cell(), code, {Text: short(a.Host)},
		{Class: "number", Text: between(a.StartTime, cmp.Or(a.RunTime, end))}, {Class: "number", Text: between(a.RunTime, end)},
		{Class: "prose", Text: long(details(a))},
	}
}

func details(a *spec.TaskAttemptStatus) string {
	if c := a.CompletionStatus; c.Failed() {
		return cmp.Or(c.Diagnostics, c.Phrase)
	}
	return a.PendingReason
}
