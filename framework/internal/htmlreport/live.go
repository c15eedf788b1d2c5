package htmlreport

import (
	"cmp"
	"fmt"
	"html/template"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/substorm-dev/substorm/framework/explain"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/textfmt"
)

// Live makes a report into a page of the dashboard, which has links and is smaller, since it is sent again and again.
// Its methods also work on nil, which stands for a file.
type Live struct {
	Why explain.Explanation
	// Run returns the address of the page of a Ref, and Task that of an attempt's output.
	Run  func(ref string) string
	Task func(*spec.TaskAttempt) string
	// Partial is set if the page has only some of a Framework's attempts.
	Partial bool
	// Sort is the column, from 1, by which trials are ordered. It is negative for the highest first, and 0 for the ranking.
	Sort int
}

// most lowers a limit for a live page.
func (l *Live) most(n int) int {
	if l == nil {
		return n
	}
	return n / 6
}

func (l *Live) run(ref string) string {
	if l == nil || ref == "" {
		return ""
	}
	return l.Run(ref)
}

func (l *Live) task(t *spec.TaskAttempt) string {
	if l == nil {
		return ""
	}
	return l.Task(t)
}

// Templates has "heading", "cards" and "sections", which each draw a part of a Page, and the parts of those.
func Templates() *template.Template { return template.Must(template.New("").Parse(pageSource)) }

// Style is the style sheet that goes with the Templates.
func Style() string { return styleSource }

// Look is how a state is shown: by a word and a sign as well as a colour.
type Look = look

// LookOfPhase returns the Look of a phase. Its Class is running, waiting, succeeded, failed or stopped.
func LookOfPhase(phase explain.Phase) Look { return lookOfPhase(phase) }

// Gist says in a line, from its summary, what an object is doing or why it failed.
func Gist(object spec.Object, in explain.Input) string {
	if waits := explain.WaitsOf(object, in); len(waits) > 0 {
		return textfmt.OneLine(waits[0].Message)
	}
	if failure := explain.FailureOf(object, in); failure != nil && failure.Fatal {
		cause := textfmt.OneLine(failure.Cause)
		if f, ok := object.(*spec.Framework); ok && failure.Trigger != "" {
			trigger := f.Status.AttemptStatus.CompletionStatus.Trigger
			return because(textfmt.TaskName(trigger.TaskRoleName, trigger.TaskIndex), cause)
		}
		return cause
	}
	switch o := object.(type) {
	case *spec.Framework:
		return Framework{Framework: o}.tasksText()
	case *spec.Experiment:
		text := textfmt.Count(o.Status.Trials, "trial")
		if best := o.Status.CurrentOptimalTrial; best != nil {
			text += "; the best is " + short(best.BestTrialName)
		}
		return text + "."
	case *spec.Pipeline:
		return "Stages: " + stagesText(o) + "."
	}
	return Schedule{Schedule: object.(*spec.Schedule)}.when()
}

// explainLive puts first what the work waits for.
func (p *Page) explainLive(why explain.Explanation) {
	if len(why.Waits) > 0 {
		c := card{Class: "waits", Title: "Why it waits"}
		for _, wait := range why.Waits[:min(len(why.Waits), mostWaits)] {
			c.Lines = append(c.Lines, long(wait.Message))
		}
		p.Cards = slices.Insert(p.Cards, 0, c)
	}
	for _, array := range why.Arrays {
		addFact(&p.Facts, "Array", long(array.Message))
		addFact(&p.Facts, "Failures", long(array.FailedMessage))
	}
	for _, update := range why.Updates {
		addFact(&p.Facts, "Update", long(update.Message))
	}
}

// sortBy makes the headers links to the page, and orders the rows by the column that Live.Sort names. Empty cells come last either way.
func (t *table) sortBy(choice int, page string) {
	for i := range t.Header {
		h := &t.Header[i]
		switch h.Link = fmt.Sprintf("%s?sort=%d#trials", page, i+1); choice {
		case i + 1:
			h.Link, h.Sorted = fmt.Sprintf("%s?sort=%d#trials", page, -choice), "ascending"
		case -i - 1:
			h.Sorted = "descending"
		}
	}
	column := slices.IndexFunc(t.Header, func(h cell) bool { return h.Sorted != "" })
	if column < 0 {
		return
	}
	slices.SortStableFunc(t.Rows, func(a, b row) int {
		x, y := a.Cells[column], b.Cells[column]
		if x.Text == "" || y.Text == "" {
			return cmp.Compare(len(y.Text), len(x.Text))
		}
		return cmp.Compare(choice, 0) * cmp.Or(cmp.Compare(x.number(), y.number()), strings.Compare(x.Text, y.Text))
	})
}

// number is NaN for a cell that has none.
func (c cell) number() float64 {
	for _, text := range []string{c.order, c.Tip, c.Text} {
		if v, err := strconv.ParseFloat(text, 64); err == nil {
			return v
		}
	}
	return math.NaN()
}
