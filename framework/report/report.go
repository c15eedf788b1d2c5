// Package report writes what a run has done: as one HTML page that needs no network, or as rows in CSV or JSON.
//
// JSON is a list, such as one of spec.Trial or spec.TaskAttempt, with all text as it is stored. CSV is UTF-8 with a
// header. An Experiment's has a column for each parameter, and M.min, M.max and M.latest for each metric M. An
// additional metric also has M.value, which stands for the trial. A parameter with the name of another column gets
// "parameter." before it. So that a spreadsheet runs nothing, text that begins with =, +, - or @ gets an apostrophe,
// though a negative number stays a number. Control characters are spelled out.
//
// The exports leave out nothing. The page is thinned beyond 60 trials' curves, 600 trials' marks, 300 tasks' lanes
// and the like, keeps the best and the failed ones, and says what it has left out.
package report

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/explain"
	"github.com/substorm-dev/substorm/framework/internal/export"
	"github.com/substorm-dev/substorm/framework/internal/htmlreport"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/textfmt"
)

// Format is the form of a report.
type Format string

const (
	// HTML is a page with the verdict, charts and tables.
	HTML Format = "html"
	// CSV has a row for each task attempt of a Framework, each trial of an Experiment or each stage of a Pipeline.
	CSV Format = "csv"
	// JSON has the same rows.
	JSON Format = "json"
)

// writers has a report's writer for each Format.
type writers map[Format]func(io.Writer) error

// Write writes the report of a run, finished or not. That of a Schedule is the report of its latest child.
// Nothing is written if the run cannot be read.
func Write(ctx context.Context, api framework.API, name string, format Format, w io.Writer) error {
	if !slices.Contains([]Format{HTML, CSV, JSON}, format) {
		return fmt.Errorf("%w: a report's format is html, csv or json, not %q", framework.ErrInvalid, format)
	}
	all, err := read(ctx, api, name)
	if err != nil {
		return err
	}
	return all[format](w)
}

// IsHTML reports whether r begins as a page from [Write] does.
func IsHTML(r io.Reader) bool { return htmlreport.IsReport(r) }

func read(ctx context.Context, api framework.API, name string) (writers, error) {
	object, err := api.Get(ctx, name)
	if err != nil {
		return nil, err
	}
	switch o := object.(type) {
	case *spec.Framework:
		return readFramework(ctx, api, o)
	case *spec.Experiment:
		return readExperiment(ctx, api, o)
	case *spec.Pipeline:
		return readPipeline(ctx, api, o), nil
	}
	schedule := object.(*spec.Schedule)
	for _, firing := range slices.Backward(schedule.Firings()) {
		if firing.UID != "" {
			return read(ctx, api, schedule.RefOf(firing))
		}
	}
	return nil, fmt.Errorf("%s has no child yet, so its report is %w", schedule.Key(), framework.ErrNotFound)
}

func readFramework(ctx context.Context, api framework.API, f *spec.Framework) (writers, error) {
	ref := f.Metadata.Ref()
	history, err := api.History(ctx, ref)
	if err != nil {
		return nil, err
	}
	attempts := export.Attempts(f, history)
	page := htmlreport.Framework{
		Framework: f, Ended: history.Attempts, Attempts: attempts, Now: time.Now(),
		Points: func(auroraTaskID, metric string) htmlreport.Points {
			return api.MetricPoints(ctx, ref, auroraTaskID, metric)
		},
	}
	if f.Spec.Metrics != nil {
		page.Metrics, err = api.Metrics(ctx, ref)
	}
	return writers{
		HTML: page.Write,
		CSV:  func(w io.Writer) error { return export.AttemptsCSV(w, attempts) },
		JSON: func(w io.Writer) error { return textfmt.WriteJSON(w, attempts) },
	}, err
}

func readPipeline(ctx context.Context, api framework.API, p *spec.Pipeline) writers {
	stages, in := export.Stages(p), framework.Gather(ctx, api, p)
	return writers{
		HTML: htmlreport.Pipeline{Pipeline: p, Stages: stages, Why: explain.Of(p, in), Now: in.Now}.Write,
		CSV:  func(w io.Writer) error { return export.StagesCSV(w, stages) },
		JSON: func(w io.Writer) error { return textfmt.WriteJSON(w, stages) },
	}
}

func readExperiment(ctx context.Context, api framework.API, e *spec.Experiment) (writers, error) {
	trials, err := api.Trials(ctx, e.Metadata.Ref())
	page := htmlreport.ExperimentOf(ctx, api, e, trials)
	return writers{
		HTML: page.Write,
		CSV:  func(w io.Writer) error { return export.TrialsCSV(w, &e.Spec, trials) },
		JSON: func(w io.Writer) error { return textfmt.WriteJSON(w, trials) },
	}, err
}
