package htmlreport

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework/explain"
	"github.com/substorm-dev/substorm/framework/report/internal/export"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Pipeline is what the report of a Pipeline is made from.
type Pipeline struct {
	Pipeline *spec.Pipeline
	Stages   []export.Stage
	Why      explain.Explanation
	Now      time.Time
}

var (
	skipped    = look{"waiting", "–", "Skipped"}
	stageLooks = map[spec.StageState]look{
		spec.StageWaiting: waiting, spec.StageRunning: running, spec.StageSucceeded: succeeded,
		spec.StageFailed: failed, spec.StageStopped: stopped, spec.StageSkipped: skipped,
	}
)

// Write writes the page.
func (r Pipeline) Write(w io.Writer) error {
	p, status := newPage(spec.KindPipeline, r.Pipeline.Metadata, r.Now), &r.Pipeline.Status
	counts := map[look]int{}
	for _, stage := range r.Stages {
		counts[stageLooks[stage.State]]++
	}
	text := countsText([]look{succeeded, failed, stopped, skipped, running, waiting}, counts)
	p.Verdict = verdict{lookOfPhase(r.Why.Phase), cmp.Or(long(status.Message), "Stages: "+text+".")}
	addFact(&p.Facts, "Stages", text)
	addFact(&p.Facts, "Shared directory", long(r.Pipeline.Spec.SharedDir))
	addFact(&p.Facts, "Cluster", long(r.Pipeline.Metadata.Cluster))
	addFact(&p.Facts, "Stopped by", long(explain.StoppedByOf(r.Pipeline)))
	addFact(&p.Facts, "Stop reason", long(explain.StopReasonOf(r.Pipeline)))
	addTimes(&p.Facts, status.StartTime, status.CompletionTime, r.Now)
	p.warn(r.Pipeline, r.Why)
	p.Cards, p.Sections = r.cards(), []section{r.timeline(), r.table()}
	return p.write(w)
}

func (r Pipeline) cards() []card {
	failure := r.Why.Failure
	if failure == nil || failure.Stage == "" {
		return nil
	}
	outer, _, _ := strings.Cut(failure.Stage, "/")
	c := card{Class: failed.Class, Title: "First failed stage", Headline: failure.Stage, Text: long(r.Pipeline.Status.Stage(outer).Message)}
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
			{Text: stage.Name}, stageLooks[stage.State].cell(), {Text: stage.Kind}, {Text: long(strings.Join(stage.DependsOn, ", "))},
			{Text: moment(stage.StartTime)}, {Text: between(stage.StartTime, cmp.Or(stage.CompletionTime, r.Now))},
			{Text: long(strings.TrimSpace(strings.Join(details, " ")))},
		}})
	}
	t.dropEmptyLastColumn()
	return section{ID: "stages", Title: "Stages", Notes: []string{"Each stage has a report of its own, which --stage chooses."}, Table: t}
}
