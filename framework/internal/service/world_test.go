package service_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/experiment"
	"github.com/substorm-dev/substorm/framework/frameworktest"
	"github.com/substorm-dev/substorm/framework/manifest"
	"github.com/substorm-dev/substorm/framework/pipeline"
	"github.com/substorm-dev/substorm/framework/schedule"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// team is a Service that serves a simulated cluster for several users. Its own default role is "server".
type team struct {
	*testing.T
	*framework.Service
	cluster *frameworktest.Cluster
	config  framework.Config
	// behave is what every task does. At first that is to succeed.
	behave func(*frameworktest.Process)
	// ann and bob are in the group vision, and eve is in none.
	ann, bob, eve, admin context.Context
}

func withTeam(t *testing.T, amend func(*framework.Config), test func(*team)) {
	synctest.Test(t, func(t *testing.T) {
		w := &team{T: t, cluster: frameworktest.New(t)}
		w.behave = func(p *frameworktest.Process) { p.Print("loss=1") }
		w.cluster.On("main").Optional().Do(func(p *frameworktest.Process) { w.behave(p) })
		w.config = w.cluster.Config()
		w.config.Aurora.Role = "server"
		if amend != nil {
			amend(&w.config)
		}
		runner, err := experiment.New(experiment.Config{Controller: w.cluster.NewController(w.config), Trial: manifest.Trial})
		w.must(err)
		t.Cleanup(func() { w.must(runner.Close()) })
		w.Service = runner.Service().With(pipeline.Kind(), schedule.Kind())
		go func() { _ = w.Serve(t.Context()) }() // It ends with the test.
		w.ann, w.bob, w.eve = w.member("ann"), w.member("bob"), w.as(framework.User{Name: "eve"})
		w.admin = w.as(framework.User{Name: "ops", Admin: true})
		test(w)
	})
}

func (w *team) as(user framework.User) context.Context {
	return framework.WithConfinedUser(w.Context(), user)
}

// member returns a user of the group vision who has been granted some roles.
func (w *team) member(name string, roles ...string) context.Context {
	return w.as(framework.User{Name: name, Groups: []string{"vision"}, Roles: roles})
}

func (w *team) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *team) want(err error, code framework.ErrorCode) {
	w.Helper()
	if got := framework.ErrorCodeOf(err); got != code {
		w.Errorf("got the code %q (%v), want %q", got, err, code)
	}
}

func errorOf[T any](_ T, err error) error { return err }

// object reads an object called "work". Each of shapes has a place for a Framework's spec.
func (w *team) object(shape, role string, sharedWith ...string) spec.Object {
	w.Helper()
	tasks := `{aurora: {role: "` + role + `"}, taskRoles: [{name: main, task: {command: work}}]}`
	text := "{apiVersion: substorm/v1, metadata: {name: work, sharedWith: [" + strings.Join(sharedWith, ", ") + "]}, " + strings.ReplaceAll(shape, "SPEC", tasks) + "}"
	documents, err := manifest.Read(strings.NewReader(text), "work.yaml", manifest.Options{NoLocalFiles: true})
	w.must(err)
	return documents[0].Object()
}

func nested(shape, inner string) string {
	return strings.ReplaceAll(shape, "kind: Framework, spec: SPEC", inner)
}

const (
	aFramework   = `kind: Framework, spec: SPEC`
	aPipeline    = `kind: Pipeline, spec: {stages: [{name: s, template: {apiVersion: substorm/v1, kind: Framework, spec: SPEC}}]}`
	aSchedule    = `kind: Schedule, spec: {schedule: "@hourly", template: {apiVersion: substorm/v1, kind: Framework, spec: SPEC}}`
	anExperiment = `kind: Experiment, spec: {objective: {type: minimize, objectiveMetricName: loss}, algorithm: {algorithmName: grid},
		maxTrialCount: 2, parameters: [{name: who, parameterType: categorical, feasibleSpace: {list: [bob, ann]}}],
		trialTemplate: {trialSpec: {apiVersion: substorm/v1, metadata: {labels: {who: "${trialParameters.who}"}}, kind: Framework, spec: SPEC}}}`
)

var shapes = map[string]string{
	"Framework": aFramework, "Pipeline": aPipeline, "Schedule": aSchedule, "Experiment": anExperiment,
	"all nested": nested(aSchedule, nested(aPipeline, anExperiment)),
}

// submit stores an object, and gives a Schedule time to fire once.
func (w *team) submit(ctx context.Context, object spec.Object) {
	w.Helper()
	w.must(errorOf(w.Submit(ctx, object)))
	if _, isSchedule := object.(*spec.Schedule); isSchedule {
		w.must(errorOf(w.Trigger(w.Context(), "work")))
	}
	w.cluster.Pass(time.Minute)
}

// wantRoles compares the Aurora roles that have had jobs.
func (w *team) wantRoles(want ...string) {
	w.Helper()
	var got []string
	for _, role := range []string{"ann", "bob", "eve", "ops", "prod", "server"} {
		tasks, err := w.config.Client.Tasks(w.Context(), realis.Query{Role: role})
		w.must(err)
		if len(tasks) > 0 {
			got = append(got, role)
		}
	}
	if !slices.Equal(got, want) {
		w.Errorf("tasks ran as %v, want %v", got, want)
	}
}

func (w *team) list(ctx context.Context) []spec.Object {
	w.Helper()
	page, err := w.List(ctx, framework.ListOptions{})
	w.must(err)
	return page.Objects
}
