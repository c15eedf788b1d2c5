package pipeline_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/frameworktest"
	"github.com/substorm-dev/substorm/framework/spec"
)

// failFirst returns a step that fails the first n times.
func failFirst(n int32) func(*frameworktest.Process) {
	var runs atomic.Int32
	return func(p *frameworktest.Process) {
		if runs.Add(1) <= n {
			p.Exit(1)
		}
	}
}

// retry compares what the plan says will run.
func (w *world) retry(mended spec.Object, want string) {
	w.Helper()
	plan, err := w.service.Retry(w.Context(), "p", mended, framework.RetryOptions{Drive: true})
	w.must(err)
	var runs []string
	for _, part := range plan.Parts {
		if part.Fate == spec.FateRuns {
			runs = append(runs, strings.TrimSpace(fmt.Sprint(part.Stage, " ", spec.IndexRanges(part.Indices))))
		}
	}
	w.same("what is to run", strings.Join(runs, ", "), want)
}

func TestRetryKeepsStagesAndTheTasksOfOneThatFailed(t *testing.T) {
	simulate(t, func(w *world) {
		w.On("a").Print("prepared")
		w.On("b").Index(2).Sleep(time.Hour).Do(failFirst(2))
		w.On("")
		b := stage("b", "a")
		roleOf(b).TaskNumber = new(3)
		w.start(graph(stage("a"), b, stage("c", "b"), always(stage("notify", "c"))))
		w.wantEnd("Failed: a=Succeeded b=Failed c=Skipped notify=Succeeded")
		w.wantRan("a b b1 b2 notify")
		if _, err := w.service.Retry(w.Context(), w.stageRef("b"), nil, framework.RetryOptions{}); !errors.Is(err, framework.ErrInvalid) {
			w.Errorf("the retry of a stage by itself gives %v", err)
		}

		w.retry(nil, "b 2, c, notify")
		w.wantEnd("Failed: a=Succeeded b=Failed c=Skipped notify=Succeeded")
		w.wantRan("b2 notify")
		w.retry(nil, "b 2, c, notify")
		p := w.wantEnd("Succeeded: a=Succeeded b=Succeeded c=Succeeded notify=Succeeded")
		w.wantRan("b2 c notify")
		w.same("the run that a is from", fmt.Sprint(p.Status.Stage("a").KeptFromRun), "1")
		var output []string
		for line, err := range w.service.Logs(w.Context(), w.stageRef("a"), framework.LogQuery{}) {
			w.must(err)
			output = append(output, line.Text)
		}
		if !slices.Contains(output, "prepared") {
			w.Errorf("the kept stage's output is %q", output)
		}
		w.retry(nil, "")
	})
}

func TestRetryWithAMendedSpec(t *testing.T) {
	for name, c := range map[string]struct {
		mend      func(*spec.PipelineSpec)
		plan, ran string
	}{
		"the last command":  {func(s *spec.PipelineSpec) { roleOf(s.Stages[2]).Task.Command = spec.Exec("./mended") }, "c 0", "c"},
		"the first command": {func(s *spec.PipelineSpec) { roleOf(s.Stages[0]).Task.Command = spec.Exec("./mended") }, "a 0, b, c", "a b c"},
		"more resources":    {func(s *spec.PipelineSpec) { roleOf(s.Stages[0]).Task.Resources.CPU = 2 }, "c 0", "c"},
		"more tasks":        {func(s *spec.PipelineSpec) { roleOf(s.Stages[1]).TaskNumber = new(2) }, "b 1, c", "b1 c"},
		"a dependency":      {func(s *spec.PipelineSpec) { s.Stages[1].DependsOn = nil }, "b, c", "b c"},
		"the directory":     {func(s *spec.PipelineSpec) { s.SharedDir = "/other" }, "a, b, c", "a b c"},
		"another last one":  {func(s *spec.PipelineSpec) { s.Stages[2] = stage("d", "b") }, "d", "d"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				w.On("c").Do(failFirst(1))
				w.On("")
				p := graph(stage("a"), stage("b", "a"), stage("c", "b"))
				w.start(p)
				w.wantEnd("Failed: a=Succeeded b=Succeeded c=Failed")
				w.wantRan("a b c")
				c.mend(&p.Spec)
				w.retry(p, c.plan)
				w.wantEnd("Succeeded: a=Succeeded b=Succeeded " + p.Spec.Stages[2].Name + "=Succeeded")
				w.wantRan(c.ran)
			})
		})
	}
}

func TestRetryRunsWhatFollowsAStageThatHasShrunk(t *testing.T) {
	simulate(t, func(w *world) {
		w.On("c").Do(failFirst(1))
		w.On("")
		p := graph(stage("a"), stage("b", "a"), stage("c", "b"))
		roleOf(p.Spec.Stages[0]).TaskNumber = new(2)
		w.start(p)
		w.wantEnd("Failed: a=Succeeded b=Succeeded c=Failed")
		w.wantRan("a a1 b c")
		roleOf(p.Spec.Stages[0]).TaskNumber = new(1)
		w.retry(p, "b, c")
		w.wantEnd("Succeeded: a=Succeeded b=Succeeded c=Succeeded")
		w.wantRan("b c")
	})
}

func TestRetryKeepsASearchAndReachesIntoANestedPipeline(t *testing.T) {
	simulate(t, func(w *world) {
		w.On("trial").Do(preferShortRates)
		last := w.On("y").Do(failFirst(1))
		w.On("x")
		tune, train := tuned()
		train.Template = spec.Template{Pipeline: &spec.Pipeline{Spec: spec.PipelineSpec{Stages: []spec.Stage{stage("x"), stage("y", "x")}}}}
		w.start(graph(tune, train))
		w.wantEnd("Failed: tune=Succeeded train=Failed")
		w.wantRan("trial trial trial x y")
		w.retry(nil, "train/y 0")
		w.wantEnd("Succeeded: tune=Succeeded train=Succeeded")
		w.wantRan("y")
		env := last.Processes()[1].Env
		w.same("the variables", env["RATE"]+" in "+env["SUBSTORM_SHARED_DIR"], "it's $low in /shared")
	})
}
