package cli

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/substorm-dev/substorm/cmd/substorm/internal/export"
	"github.com/substorm-dev/substorm/cmd/substorm/internal/htmlreport"
	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/experiment"
	"github.com/substorm-dev/substorm/framework/explain"
	"github.com/substorm-dev/substorm/framework/spec"
)

func experimentReport(ctx context.Context, st *state, e *spec.Experiment) (reportWriters, error) {
	trials, err := st.service.Trials(ctx, experiment.Ref(e))
	page := htmlreport.Experiment{
		Experiment: e, Trials: trials, Now: time.Now(),
		Points: func(t *spec.Trial, metric string) htmlreport.Points {
			return trialPoints(ctx, st.service, e, t, metric)
		},
		LastOutput: func(t *spec.Trial) string { return trialOutput(ctx, st.service, e, t) },
	}
	return reportWriters{
		"html": page.Write,
		"csv":  func(w io.Writer) error { return export.TrialsCSV(w, &e.Spec, trials) },
		"json": func(w io.Writer) error { return printJSON(w, trials) },
	}, err
}

func trialPoints(ctx context.Context, c framework.API, e *spec.Experiment, t *spec.Trial, metric string) htmlreport.Points {
	return func(yield func(spec.MetricPoint, error) bool) {
		pass := func(p spec.MetricPoint, err error) bool {
			if errors.Is(err, framework.ErrNotFound) {
				err = htmlreport.ErrRemoved
			}
			return yield(p, err)
		}
		if f, err := trialFramework(ctx, c, e, t); err != nil {
			pass(spec.MetricPoint{}, err)
		} else {
			c.MetricPoints(ctx, framework.Ref(f), "", metric)(pass)
		}
	}
}

func trialOutput(ctx context.Context, c framework.API, e *spec.Experiment, t *spec.Trial) string {
	f, err := trialWhole(ctx, c, e, t)
	if err != nil {
		return ""
	}
	failure := explain.FailureOf(f, explain.Input{})
	if failure != nil && failure.Task != nil && failure.Task.Outcome.Exit != nil {
		return failure.Task.Outcome.Exit.LogTail
	}
	return ""
}

func frameworkReport(ctx context.Context, c framework.API, ref string) (reportWriters, error) {
	f, err := wholeOf(ctx, c, ref)
	if err != nil {
		return nil, err
	}
	history, err := c.History(ctx, ref)
	if err != nil {
		return nil, err
	}
	attempts := export.Attempts(f, history)
	page := htmlreport.Framework{
		Framework: f, Ended: history.Attempts, Attempts: attempts, Now: time.Now(),
		Points: func(auroraTaskID, metric string) htmlreport.Points {
			return c.MetricPoints(ctx, ref, auroraTaskID, metric)
		},
	}
	if f.Spec.Metrics != nil {
		page.Metrics, err = c.Metrics(ctx, ref)
	}
	return reportWriters{
		"html": page.Write,
		"csv":  func(w io.Writer) error { return export.AttemptsCSV(w, attempts) },
		"json": func(w io.Writer) error { return printJSON(w, attempts) },
	}, err
}
