package pipeline_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/experiment"
	"github.com/substorm-dev/substorm/framework/frameworktest"
	"github.com/substorm-dev/substorm/framework/pipeline"
	"github.com/substorm-dev/substorm/framework/spec"
)

// world is a cluster on fake time, and a controller that knows Pipelines and Experiments.
type world struct {
	*testing.T
	*frameworktest.Cluster
	config     framework.Config
	controller *framework.Controller
	service    *framework.Service
	// seen counts the processes that wantRan has been through.
	seen int
}

func simulate(t *testing.T, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, Cluster: frameworktest.New(t)}
		w.config = w.Config()
		w.connect()
		test(w)
	})
}

// connect makes a new controller of the config.
func (w *world) connect() {
	w.controller = w.NewController(w.config)
	runner, err := experiment.New(experiment.Config{Controller: w.controller, Trial: func(_ *spec.Experiment, trial *spec.Trial) (*spec.Framework, error) {
		f := job("trial")
		f.Spec.TaskRoles[0].Task.Env = map[string]string{"RATE": trial.ParameterAssignments[0].Value}
		return f, nil
	}})
	w.must(err)
	w.Cleanup(func() { _ = runner.Close() }) // It fails only after a kill.
	w.service = runner.Service().With(pipeline.Kind())
}

// stage returns one with a single task, whose role has the stage's name.
func stage(name string, dependsOn ...string) spec.Stage {
	return spec.Stage{Name: name, DependsOn: dependsOn, Template: spec.Template{Framework: job(name)}}
}

func always(s spec.Stage) spec.Stage {
	s.When = spec.WhenAlways
	return s
}

func roleOf(s spec.Stage) *spec.TaskRole { return &s.Template.Framework.Spec.TaskRoles[0] }

func graph(stages ...spec.Stage) *spec.Pipeline {
	return &spec.Pipeline{Metadata: spec.Metadata{Name: "p"}, Spec: spec.PipelineSpec{SharedDir: "/shared", Stages: stages}}
}

// tuned returns a search for the best of three rates, and a stage that uses it.
func tuned() (tune, train spec.Stage) {
	tune = spec.Stage{Name: "tune", Template: spec.Template{Experiment: &spec.Experiment{Spec: spec.ExperimentSpec{
		Objective: spec.Objective{Type: spec.Minimize, ObjectiveMetricName: "loss"},
		Algorithm: spec.Algorithm{AlgorithmName: "grid"},
		Parameters: []spec.Parameter{
			{Name: "rate", ParameterType: spec.ParameterCategorical, FeasibleSpace: spec.FeasibleSpace{List: []string{"a very high one", "it's $low", "a middling one"}}},
		},
	}}}}
	train = stage("train", "tune")
	train.EnvFromBest = map[string]spec.BestParameter{"RATE": {Stage: "tune", Parameter: "rate"}}
	return tune, train
}

func preferShortRates(p *frameworktest.Process) { p.Printf("loss=%d\n", len(p.Env["RATE"])) }

func (w *world) start(p *spec.Pipeline) {
	w.Helper()
	_, err := w.service.Start(w.Context(), p)
	w.must(err)
}

// wantEnd waits for the latest run, and compares the states of its stages.
func (w *world) wantEnd(want string) *spec.Pipeline {
	w.Helper()
	o, err := w.service.Wait(w.Context(), "p")
	p, ok := o.(*spec.Pipeline)
	if !ok {
		w.Fatal(err)
	}
	states := []string{string(p.Status.State) + ":"}
	for _, s := range p.Status.Stages {
		states = append(states, fmt.Sprint(s.Name, "=", s.State))
	}
	w.same("the end", strings.Join(states, " "), want)
	return p
}

// wantRan compares, in any order, the tasks that have started since the last call.
func (w *world) wantRan(want string) {
	w.Helper()
	var ran []string
	for _, p := range w.Processes()[w.seen:] {
		ran = append(ran, p.Env["FC_TASKROLE_NAME"]+strings.TrimPrefix(p.Env["FC_TASK_INDEX"], "0"))
	}
	w.seen += len(ran)
	slices.Sort(ran)
	w.same("what ran", strings.Join(ran, " "), want)
}

func (w *world) stageRef(name string) string {
	w.Helper()
	o, err := w.service.Get(w.Context(), "p")
	w.must(err)
	return o.(*spec.Pipeline).Status.Stage(name).Ref
}

func (w *world) same(what, got, want string) {
	w.Helper()
	if got != want {
		w.Fatalf("%s: got %q, want %q", what, got, want)
	}
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}
