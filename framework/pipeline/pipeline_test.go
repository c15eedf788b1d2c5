package pipeline_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/backuptest"
	"github.com/substorm-dev/substorm/framework/pipeline"
	"github.com/substorm-dev/substorm/framework/spec"
)

func TestAFailureStopsOnlyWhatDependsOnIt(t *testing.T) {
	simulate(t, func(w *world) {
		w.On("bad").Exit(1)
		w.On("slow").Sleep(time.Hour)
		notify := w.On("notify")
		w.On("other")
		_, err := w.service.Run(w.Context(), graph(
			always(stage("notify", "next", "other")), stage("bad"), stage("next", "bad"), stage("slow"), stage("other", "slow")))
		if failure, ok := errors.AsType[*pipeline.FailedError](err); !ok || !errors.Is(err, framework.ErrFailed) || len(failure.Stages) != 1 {
			w.Fatalf("it ended with %v", err)
		}
		w.wantEnd("Failed: notify=Succeeded bad=Failed next=Skipped slow=Succeeded other=Succeeded")
		w.wantRan("bad notify other slow")
		env := notify.Processes()[0].Env
		w.same("the variables", fmt.Sprintln(env[spec.EnvFailedStages], env[spec.EnvSkippedStages], env["SUBSTORM_SHARED_DIR"]), "bad next /shared\n")
	})
}

func TestALaterStageGetsTheBestParametersAsTheyAre(t *testing.T) {
	simulate(t, func(w *world) {
		w.On("trial").Do(preferShortRates)
		script := w.On("train")
		tune, train := tuned()
		roleOf(train).Task = spec.Task{Processes: []spec.Process{{
			Name: "main", ExpandVariables: true, Command: spec.Exec("./train", "--rate=$(RATE)", "$$(RATE)"), Env: map[string]string{"COPY": "$(RATE)"},
		}}}
		w.start(graph(tune, train))
		w.wantEnd("Succeeded: tune=Succeeded train=Succeeded")
		p := script.Processes()[0]
		w.same("the variables", p.Env["RATE"]+", "+p.Env["COPY"], "it's $low, it's $low")
		w.same("the command", fmt.Sprint(p.Command.Args), "[./train --rate=it's $low $(RATE)]")
		w.same("a trial's directory", w.Processes()[0].Env["SUBSTORM_SHARED_DIR"], "/shared")
	})
}

func TestStopping(t *testing.T) {
	for what, want := range map[string]string{
		"the Pipeline": "Stopped: a=Stopped b=Skipped notify=Skipped",
		"a stage":      "Failed: a=Stopped b=Skipped notify=Succeeded",
	} {
		simulate(t, func(w *world) {
			w.On("a").Forever()
			w.On("notify").Optional()
			w.start(graph(stage("a"), stage("b", "a"), always(stage("notify", "b"))))
			w.Pass(time.Minute)
			w.must(w.service.Stop(w.Context(), map[string]string{"the Pipeline": "p", "a stage": w.stageRef("a")}[what]))
			w.wantEnd(want)
		})
	}
}

func TestOnlyAStageThatWaitsCanChange(t *testing.T) {
	simulate(t, func(w *world) {
		w.On("a").Sleep(time.Hour)
		w.On("c")
		a := stage("a")
		w.start(graph(a, stage("b", "a")))
		w.Pass(time.Minute)
		_, err := w.service.Submit(w.Context(), graph(a, stage("c", "a")))
		w.must(err)
		roleOf(a).Task.Command = spec.Exec("./other")
		if _, err = w.service.Submit(w.Context(), graph(a)); framework.ErrorCodeOf(err) != framework.ErrorInvalid {
			w.Errorf("changing a stage that runs gives %v", err)
		}
		w.wantEnd("Succeeded: a=Succeeded c=Succeeded")
		w.wantRan("a c")
	})
}

func TestAStageThatIsRefusedAtItsStartFails(t *testing.T) {
	simulate(t, func(w *world) {
		w.On("a").Sleep(time.Hour)
		closing := time.Now().Add(time.Minute)
		w.config.OnSubmit = func(context.Context, framework.User, *framework.Framework) error {
			if time.Now().After(closing) {
				return errors.New("we have closed")
			}
			return nil
		}
		w.connect()
		w.start(graph(stage("a"), stage("b", "a")))
		if message := w.wantEnd("Failed: a=Succeeded b=Failed").Status.Stage("b").Message; !strings.Contains(message, "we have closed") {
			w.Errorf("the message is %q", message)
		}
	})
}

func TestNoStageRunsTwiceAfterARestore(t *testing.T) {
	simulate(t, func(w *world) {
		file := backuptest.New(w.T)
		w.config.Store = file.Open(w.T)
		w.connect()
		w.On("").Sleep(time.Hour)
		p := graph(stage("a"), stage("b", "a"), stage("c", "b"))
		w.start(p)
		w.Pass(time.Minute)
		backup := file.Backup(w.T)
		w.Pass(90 * time.Minute)
		w.Kill(w.controller)
		w.Pass(time.Second)
		w.config.Store = backup.Open(w.T)
		w.connect()
		w.start(p)
		w.wantEnd("Succeeded: a=Succeeded b=Succeeded c=Succeeded")
		w.wantRan("a b c")
	})
}

func TestAFaultyPipelineIsRefusedBeforeAnythingRuns(t *testing.T) {
	tune, train := tuned()
	misspelt, empty := stage("train", "tune"), stage("last", "a")
	misspelt.EnvFromBest = map[string]spec.BestParameter{"RATE": {Stage: "tune", Parameter: "rat"}}
	roleOf(empty).Task.Command = spec.Command{}
	simulate(t, func(w *world) {
		for want, p := range map[string]*spec.Pipeline{
			"needs at least one stage":                  graph(),
			`duplicate stage "a"`:                       graph(stage("a"), stage("a")),
			`dependsOn[0]: there is no stage "b"`:       graph(stage("a", "b")),
			"cycle: a -> b -> a":                        graph(stage("a", "b"), stage("b", "a")),
			"when: needs dependsOn":                     graph(always(stage("a"))),
			"tune is no Experiment":                     graph(stage("tune"), train),
			`no parameter "rat"; it has rate`:           graph(tune, misspelt),
			"spec.stages[0].template":                   graph(spec.Stage{Name: "a"}),
			"spec.stages[1].template.spec.taskRoles[0]": graph(stage("a"), empty),
			"the limit is 1000":                         graph(make([]spec.Stage, 1001)...),
		} {
			if _, err := w.service.Run(w.Context(), p); framework.ErrorCodeOf(err) != framework.ErrorInvalid || !strings.Contains(err.Error(), want) {
				w.Errorf("got %v, want %s", err, want)
			}
		}
	})
}

func TestPipelinesThatAreStuckHoldUpNoOther(t *testing.T) {
	simulate(t, func(w *world) {
		submitter := w.service
		w.config.OnSubmit = func(ctx context.Context, _ framework.User, f *spec.Framework) error {
			if f.Spec.TaskRoles[0].Name == "stuck" {
				<-ctx.Done()
			}
			return ctx.Err()
		}
		w.connect()
		submit := func(name, stageName string) {
			p := graph(stage(stageName))
			p.Metadata.Name = name
			_, err := submitter.Submit(w.Context(), p)
			w.must(err)
		}
		go func() { _ = w.service.Serve(w.Context()) }()
		for i := range 70 { // more than a controller begins with at once
			submit(fmt.Sprint("stuck-", i), "stuck")
		}
		w.Pass(2 * time.Second)
		w.On("free").Exit(0)
		submit("p", "free")
		w.wantEnd("Succeeded: free=Succeeded")
	})
}
