package htmlreport

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

func TestExperiments(t *testing.T) {
	for name, c := range map[string]struct {
		results []string
		change  func(*Experiment)
		want    []string
	}{
		"mixed": {
			[]string{"0.9", "Failed", "0.4", "0.6", "0.25", "MetricsUnavailable", "0.3", "0.7", "0.5", "Killed", "0.8"},
			func(e *Experiment) {
				e.Trials[7].State, e.Experiment.Spec.Objective.Goal = spec.TrialEarlyStopped, new(0.1)
			},
			[]string{
				"Succeeded the budget is spent", "Best trial loss = 0.25 Trial 5, tune-5 rate", "7 succeeded, 1 stopped early, 1 failed, 1 without metrics, 1 killed",
				"Best so far", "goal 0.1", "Learning curves", "rate (log scale)", "16 64 128", "resnet vision-…er-large mlp",
				"accuracy (at best step)", "★ 1 5 ✓", "0.123457", "2 7 ✓", "8 1 ✓", "2 × Failed", "the cause of trial 2",
			},
		},
		"maximised": {
			[]string{"9007199254740992", "9007199254740993", "-3"},
			func(e *Experiment) { e.Experiment.Spec.Objective.Type = spec.Maximize }, []string{"loss = 9007199254740993 Trial 2", "accuracy (at best step)"},
		},
		"tied": {
			[]string{"1", "1.0", "1"},
			func(e *Experiment) {
				e.Experiment.Status.CurrentOptimalTrial = &spec.OptimalTrial{BestTrialName: "tune-2"}
			}, []string{"loss = 1.0 Trial 2"},
		},
		"empty": {
			nil, func(e *Experiment) { e.Experiment.Status = spec.ExperimentStatus{State: spec.ExperimentCreated} },
			[]string{"Pending no trial has started", "no live controller", "Trials 0"},
		},
		"single": {[]string{"0"}, nil, []string{"loss = 0 Trial 1", "Objective by parameter"}},
		"all-failed": {
			[]string{"Failed", "Failed", "MetricsUnavailable"},
			func(e *Experiment) {
				e.Experiment.Status.State, e.Trials[1].CompletionTime = spec.ExperimentFailed, epoch
			},
			[]string{"× Failed", "First failure Trial 2, tune-2 the cause of trial 2 rate", "the output of tune-2", "There is no curve of loss"},
		},
		"stopped": {
			[]string{"Killed"},
			func(e *Experiment) {
				e.Experiment.Status.State, e.Experiment.Status.Reason = spec.ExperimentFailed, spec.ReasonStopped
			}, []string{"■ Stopped"},
		},
		"unfinished": {
			[]string{"2", "Running", "Pending"},
			func(e *Experiment) {
				e.Experiment.Status = spec.ExperimentStatus{State: spec.ExperimentRunning, StartTime: epoch, Controller: "serve", Paused: "no room"}
			},
			[]string{"► Running This is a snapshot of unfinished work. Why it is waiting: paused until this passes: no room Best trial so far", "Time so far 15m0s"},
		},
		"not-finite": {[]string{"NaN", "+Inf", "3", "junk", "2"}, nil, []string{"loss = 2 Trial 5", "NaN at step 1", "3 2 ✓ Succeeded +Inf"}},
		"infinite":   {[]string{"-Inf", "NaN"}, nil, []string{"loss = -Inf Trial 1"}},
		"huge":       {[]string{"1.7e308", "-1.7e308", "5e-324"}, nil, []string{"loss = -1.7e308"}},
		"narrow":     {[]string{"1.000000000003", "1.000000000001"}, nil, []string{"loss = 1.000000000001", "loss (add 1"}},
		"removed": {
			[]string{"1", "2", "3"},
			func(e *Experiment) {
				kept := e.Points
				e.Points = func(t *spec.Trial, metric string) Points {
					if t.Number == 1 {
						return failing(framework.ErrNotFound)
					}
					return kept(t, metric)
				}
			},
			[]string{"loss = 1 Trial 1", "The curves of 1 trial are missing", "tune-2", "min 2 at step 20"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := experimentOf(c.results...)
			if c.change != nil {
				c.change(&e)
			}
			draw(t, e).says(t, c.want...)
		})
	}
}

func TestBestSoFarOnlyImproves(t *testing.T) {
	got := newStudy(experimentOf("Failed", "5", "7", "NaN", "2", "3")).staircase()
	got = slices.DeleteFunc(got, func(p point) bool { return math.IsNaN(p.value) })
	if want := []point{{2, 5}, {5, 5}, {5, 2}, {6, 2}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestATrialIsDrawnAtItsValues(t *testing.T) {
	e := experimentOf("1", "3", "2")
	e.Trials[2].ParameterAssignments = []spec.ParameterAssignment{{Name: "rate", Value: "0.001"}, {Name: "layers", Value: "2"}, {Name: "batch", Value: "64"}}
	for _, c := range newStudy(e).parameters().Charts[:3] {
		m := c.Marks[slices.IndexFunc(c.Marks, func(m mark) bool { return m.Row == "trial-3" })]
		if off := math.Abs(float64(m.X - 50)); off > 7 || off > 0.01 && c.XTitle != "batch" || m.Y != 50 {
			t.Errorf("against %s, the middle trial is at %v, %v", c.XTitle, m.X, m.Y)
		}
	}
}

func TestThousandsOfTrials(t *testing.T) {
	slow.Test(t)
	results := make([]string, 3000)
	for i := range results {
		if results[i] = string(words(2 + math.Sin(float64(i*i)))); i%10 == 3 {
			results[i] = "Failed"
		}
	}
	results[1500], results[2500] = "0.5", "7"
	e := experimentOf(results...)
	e.Experiment.Spec.Parameters = e.Experiment.Spec.Parameters[:1]
	page := draw(t, e)
	page.says(t, "loss = 0.5 Trial 1501", "tune-2501: Succeeded loss = 7", "of 3000 trials are drawn", "the first 20 in the ranking", "Listed are 1000 of 3000 trials")
	if len(page) > 1<<20 || page.count("<tr id") != mostRows {
		t.Errorf("the page has %d bytes and %d rows", len(page), page.count("<tr id"))
	}
}

func TestALivePageOfManyTrialsIsSmall(t *testing.T) {
	results := make([]string, 1000)
	for i := range results {
		results[i] = fmt.Sprint(1 + float64(i*37%1000)/7)
	}
	e := experimentOf(results...)
	for i := range e.Trials {
		e.Trials[i].FrameworkRef = "default/tune-6yk3idlx@36022dfe-a308-4a68-badf-45746787a153"
	}
	e.Points = func(*spec.Trial, string) Points {
		return func(yield func(spec.MetricPoint, error) bool) {
			for step := 1; step <= 700; step++ {
				if !yield(spec.MetricPoint{Step: step, Value: words(float64(step * 37 % 101))}, nil) {
					return
				}
			}
		}
	}
	e.Live = &Live{Run: func(ref string) string { return "../../runs/" + ref }, Sort: -2}
	page := draw(t, e)
	page.says(t, "of 1000 trials in this order")
	if len(page) > 190_000 || page.count(`<tr id="trial-1000"`) != 1 || page.count(`href="#trial-1"`) != 0 {
		t.Errorf("the page has %d bytes, or not the last trials", len(page))
	}
}

func TestUnreadablePointsAreAnError(t *testing.T) {
	e, cause := experimentOf("1"), errors.New("the disk is broken")
	e.Points = func(*spec.Trial, string) Points { return failing(cause) }
	var out strings.Builder
	if err := e.Write(&out); !errors.Is(err, cause) || out.Len() > 0 {
		t.Errorf("wrote %d bytes, with the error %v", out.Len(), err)
	}
}

func TestIsReport(t *testing.T) {
	if !IsReport(strings.NewReader(string(draw(t, experimentOf())))) || IsReport(strings.NewReader("<!doctype html><title>substorm report</title>")) {
		t.Error("a report is not told from another page")
	}
}
