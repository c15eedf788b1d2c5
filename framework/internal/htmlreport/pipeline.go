package htmlreport

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework/explain"
	"github.com/substorm-dev/substorm/framework/internal/export"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Pipeline is what the report of a Pipeline is made from.
type Pipeline struct {
	Pipeline *spec.Pipeline
	Stages   []export.Stage
	Why      explain.Explanation
	Now      time.Time
	Live     *Live
}

var (
	skipped    = look{"waiting", "–", "Skipped"}
	stageLooks = map[spec.StageState]look{
		spec.StageWaiting: waiting, spec.StageRunning: running, spec.StageSucceeded: succeeded,
		spec.StageFailed: failed, spec.StageStopped: stopped, spec.StageSkipped: skipped,
	}
)

// Write writes the page.
func (r Pipeline) Write(w io.Writer) error { return r.Page().write(w) }

func stagesText(p *spec.Pipeline) string {
	counts := map[look]int{}
	for _, stage := range export.Stages(p) {
		counts[stageLooks[stage.State]]++
	}
	return countsText([]look{succeeded, failed, stopped, skipped, running, waiting}, counts)
}

// Page returns the page.
func (r Pipeline) Page() *Page {
	p, status := newPage(spec.KindPipeline, r.Pipeline.Metadata, r.Now), &r.Pipeline.Status
	text := stagesText(r.Pipeline)
	p.Verdict = verdict{lookOfPhase(r.Why.Phase), cmp.Or(long(status.Message), "Stages: "+text+".")}
	addFact(&p.Facts, "Stages", text)
	addFact(&p.Facts, "Shared directory", long(r.Pipeline.Spec.SharedDir))
	addFact(&p.Facts, "Cluster", long(r.Pipeline.Metadata.Cluster))
	addFact(&p.Facts, "Stopped by", long(explain.StoppedByOf(r.Pipeline)))
	addFact(&p.Facts, "Stop reason", long(explain.StopReasonOf(r.Pipeline)))
	addTimes(&p.Facts, status.StartTime, status.CompletionTime, r.Now)
	p.Cards, p.Sections = r.cards(), []section{r.graph(), r.timeline(), r.table()}
	p.warn(r.Why, r.Live)
	return p
}

func (r Pipeline) cards() []card {
	failure := r.Why.Failure
	if failure == nil || failure.Stage == "" {
		return nil
	}
	outer, _, _ := strings.Cut(failure.Stage, "/")
	c := card{Class: failed.Class, Title: "First failed stage", Headline: failure.Stage, Text: long(r.Pipeline.Status.Stage(outer).Message)}
	c.Link, c.More = r.Live.run(r.Pipeline.Status.Stage(outer).Ref), "Open this stage"
	if task := failure.Task; task != nil {
		c.Text = long(task.Message)
		if exit := task.Outcome.Exit; exit != nil {
			c.Output = block(exit.LogTail)
		}
	}
	return []card{c}
}

func (r Pipeline) timeline() section {
	out, status := section{ID: "timeline", Title: "Timeline"}, &r.Pipeline.Status
	if status.StartTime.IsZero() {
		out.Notes = []string{"No stage has started."}
		return out
	}
	p := period{status.StartTime, later(cmp.Or(status.CompletionTime, r.Now), status.StartTime.Add(time.Millisecond))}
	lanes := make([]lane, len(r.Stages))
	for i, stage := range r.Stages {
		outcome := stageLooks[stage.State]
		lanes[i] = lane{height: laneHeight, Label: laneLabel(stage.Name, ""), Tip: stage.Name}
		switch {
		case stage.StartTime.IsZero(), outcome == skipped:
			lanes[i].Text = strings.ToLower(outcome.Label)
		case stage.KeptFromRun > 0:
			lanes[i].Text = fmt.Sprint("kept from run ", stage.KeptFromRun)
		default:
			start, end := p.at(stage.StartTime), p.at(cmp.Or(stage.CompletionTime, r.Now))
			lanes[i].Bars = []bar{{
				Class: outcome.Class, Tip: stage.Name + ": " + outcome.Label, Row: fmt.Sprint("stage-", i),
				Top: 4, Height: laneHeight - 8, Start: start, Run: start, Ran: max(leastWidth, end-start),
			}}
		}
	}
	out.Timeline, out.Legend = &timeline{Title: "time since " + moment(p.start), Ticks: p.ticks(), Panels: panels(lanes)}, barsLegend(lanes)
	return out
}

func (r Pipeline) table() section {
	t := &table{Header: []cell{{Text: "Stage"}, {Text: "Outcome"}, {Text: "Kind"}, {Text: "Depends on"}, {Text: "Started"}, {Text: "Took"}, {Text: "Details"}}}
	for i, stage := range r.Stages {
		details := []string{stage.Message}
		for _, best := range stage.BestParameters {
			details = append(details, best.Name+"="+best.Value)
		}
		t.Rows = append(t.Rows, row{ID: fmt.Sprint("stage-", i), Cells: []cell{
			{Text: stage.Name, Link: r.Live.run(stage.Ref)}, stageLooks[stage.State].cell(), {Text: stage.Kind}, {Text: long(strings.Join(stage.DependsOn, ", "))},
			{Text: moment(stage.StartTime)}, {Text: between(stage.StartTime, cmp.Or(stage.CompletionTime, r.Now))},
			{Class: "prose", Text: long(strings.TrimSpace(strings.Join(details, " ")))},
		}})
	}
	t.dropEmptyLastColumn()
	out := section{ID: "stages", Title: "Stages", Table: t}
	if r.Live == nil {
		out.Notes = []string{"Each stage has a report of its own, which --stage chooses."}
	}
	return out
}
