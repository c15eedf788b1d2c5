package htmlreport

import (
	"flag"
	"fmt"
	"html"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/export"
	"github.com/substorm-dev/substorm/framework/spec"
)

var keep = flag.String("keep", "", "a directory in which to leave the pages, to be looked at")

var epoch = time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)

func second(s float64) time.Time { return epoch.Add(time.Duration(s * float64(time.Second))) }

func words(v float64) spec.MetricValue { return spec.MetricValue(strconv.FormatFloat(v, 'g', -1, 64)) }

func pointsOf(n int, value func(step int) float64) Points {
	return func(yield func(spec.MetricPoint, error) bool) {
		for step := 1; step <= n && yield(spec.MetricPoint{Step: step, Value: words(value(step))}, nil); step++ {
			continue
		}
	}
}

func failing(err error) Points {
	return func(yield func(spec.MetricPoint, error) bool) { yield(spec.MetricPoint{}, err) }
}

// experimentOf has a trial for each result. A result that is the name of a state is that state with none.
func experimentOf(results ...string) Experiment {
	e := &spec.Experiment{Metadata: spec.Metadata{Name: "tune"}, Spec: spec.ExperimentSpec{
		Objective: spec.Objective{Type: spec.Minimize, ObjectiveMetricName: "loss", AdditionalMetricNames: []string{"accuracy"}},
		Algorithm: spec.Algorithm{AlgorithmName: "random"},
		Parameters: []spec.Parameter{
			{Name: "rate", ParameterType: spec.ParameterDouble, FeasibleSpace: spec.FeasibleSpace{Min: "1e-5", Max: "0.1", Distribution: spec.LogUniform}},
			{Name: "layers", ParameterType: spec.ParameterInt, FeasibleSpace: spec.FeasibleSpace{Min: "1", Max: "3"}},
			{Name: "batch", ParameterType: spec.ParameterDiscrete, FeasibleSpace: spec.FeasibleSpace{List: []string{"128", "16", "64"}}},
			{Name: "model", ParameterType: spec.ParameterCategorical, FeasibleSpace: spec.FeasibleSpace{List: []string{"resnet", "vision-transformer-large", "mlp"}}},
		},
	}, Status: spec.ExperimentStatus{State: spec.ExperimentSucceeded, Message: "the budget is spent", StartTime: epoch, CompletionTime: second(600)}}
	random := rand.New(rand.NewPCG(1, 2))
	var trials []spec.Trial
	for i, result := range results {
		t := spec.Trial{Name: fmt.Sprint("tune-", i+1), Number: i + 1, State: spec.TrialState(result), StartTime: epoch, CompletionTime: second(float64(i + 1))}
		if _, isState := trialLooks[t.State]; isState {
			t.Message = "the cause of trial " + strconv.Itoa(t.Number)
		} else {
			t.State, t.Objective = spec.TrialSucceeded, spec.MetricValue(result)
			t.Observation.Metrics = []spec.Metric{{Name: "accuracy", Min: "0.123456789012", Max: "0.9", Latest: "0.8"}}
			t.Observation.AtBest = map[string]spec.MetricValue{"accuracy": "0.123456789012"}
		}
		values := []string{
			string(words(math.Pow(10, -1-4*random.Float64()))), strconv.Itoa(1 + random.IntN(3)),
			e.Spec.Parameters[2].FeasibleSpace.List[random.IntN(3)], e.Spec.Parameters[3].FeasibleSpace.List[random.IntN(3)],
		}
		for j, p := range e.Spec.Parameters {
			t.ParameterAssignments = append(t.ParameterAssignments, spec.ParameterAssignment{Name: p.Name, Value: values[j]})
		}
		trials = append(trials, t)
	}
	output := func(t *spec.Trial) string { return "the output of " + t.Name }
	return Experiment{Experiment: e, Trials: trials, LastOutput: output, Now: second(900), Points: func(t *spec.Trial, _ string) Points {
		if t.Objective == "" {
			return pointsOf(0, nil)
		}
		return pointsOf(20, func(step int) float64 { return valueOf(t.Objective) + 1/float64(step) - 0.05 })
	}}
}

// attempt waits for a second and then runs. With no code it has not ended.
func attempt(role string, index, id int, from, to float64, code ...int) spec.TaskAttempt {
	a := spec.TaskAttemptStatus{ID: id, Host: "agent-1", StartTime: second(from), RunTime: second(from + 1)}
	for _, c := range code {
		a.CompletionTime, a.CompletionStatus = second(to), outcome(c)
	}
	return spec.TaskAttempt{TaskRoleName: role, TaskStatus: spec.TaskStatus{Index: index, AttemptStatus: a}}
}

func outcome(code int) *spec.CompletionStatus {
	if code == 0 {
		return &spec.CompletionStatus{Phrase: "Succeeded", Type: spec.CompletionType{Name: spec.TypeSucceeded}}
	}
	return &spec.CompletionStatus{Code: code, Phrase: "Broke", Type: spec.CompletionType{Name: spec.TypeFailed}, Diagnostics: fmt.Sprint("it ended with ", code)}
}

// frameworkOf is running if it has no outcome.
func frameworkOf(end *spec.CompletionStatus, attempts ...spec.TaskAttempt) Framework {
	f := &spec.Framework{Metadata: spec.Metadata{Name: "train"}, Status: spec.FrameworkStatus{
		State: spec.StateAttemptRunning, AttemptStatus: spec.FrameworkAttemptStatus{StartTime: epoch, CompletionStatus: end},
	}}
	if end != nil {
		f.Status.State, f.Status.CompletionTime = spec.StateCompleted, second(100)
	}
	return Framework{Framework: f, Attempts: export.Attempts(f, spec.History{Tasks: attempts}), Now: second(100)}
}

// crowd has tasks that start in waves. Task 777 fails once.
func crowd(tasks int) Framework {
	attempts := []spec.TaskAttempt{attempt("worker", 777, 1, 80, 99, 0)}
	for i := range tasks {
		from, code := float64(60*i/tasks), 0
		if i == 777 {
			code = 1
		}
		attempts = append(attempts, attempt("worker", i, 0, from, from+5+float64(i%13), code))
	}
	return frameworkOf(outcome(0), attempts...)
}

type writer interface{ Write(io.Writer) error }

// drawn is a page's source.
type drawn string

var (
	geometry = regexp.MustCompile(` (?:c?[xy][12]?|d|width|height)="([^"]*)"`)
	tags     = regexp.MustCompile(`(?s)<style>.*?</style>|<[^>]*>`)
)

// draw requires that all of a page's geometry is finite, and within its plot.
func draw(t *testing.T, report writer) drawn {
	t.Helper()
	var out strings.Builder
	if err := report.Write(&out); err != nil {
		t.Fatal(err)
	}
	if *keep != "" {
		if err := os.WriteFile(filepath.Join(*keep, filepath.Base(t.Name())+".html"), []byte(out.String()), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	for _, match := range geometry.FindAllStringSubmatch(out.String(), -1) {
		share, isShare := strings.CutSuffix(match[1], "%")
		if v := valueOf(spec.MetricValue(share)); isShare && !(v >= 0 && v <= 100) || strings.ContainsAny(match[1], "NIZ") {
			t.Fatalf("the page has%s", match[0])
		}
	}
	return drawn(out.String())
}

func (d drawn) text() string {
	return strings.Join(strings.Fields(html.UnescapeString(tags.ReplaceAllString(string(d), " "))), " ")
}

// says requires phrases in this order.
func (d drawn) says(t *testing.T, phrases ...string) {
	t.Helper()
	rest := d.text()
	for _, phrase := range phrases {
		_, after, found := strings.Cut(rest, phrase)
		if !found {
			t.Fatalf("no %q in: %.1500s", phrase, rest)
		}
		rest = after
	}
}

func (d drawn) count(source string) int { return strings.Count(string(d), source) }
