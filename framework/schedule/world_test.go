package schedule_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/experiment"
	"github.com/substorm-dev/substorm/framework/frameworktest"
	"github.com/substorm-dev/substorm/framework/pipeline"
	"github.com/substorm-dev/substorm/framework/schedule"
	"github.com/substorm-dev/substorm/framework/spec"
)

// world is a cluster on fake time, which begins at midnight, with a user and the controller that serves.
type world struct {
	*testing.T
	cluster  *frameworktest.Cluster
	config   framework.Config
	midnight time.Time
	user     *framework.Service
	server   *framework.Controller
}

func simulate(t *testing.T, name string, test func(*world)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			w := &world{T: t, cluster: frameworktest.New(t), midnight: time.Now()}
			w.config = w.cluster.Config()
			w.config.Cluster = "test"
			w.connect()
			test(w)
		})
	})
}

// connect gives the user a Service with the present config.
func (w *world) connect() { w.user = w.withKinds(w.cluster.NewController(w.config)) }

func (w *world) withKinds(c *framework.Controller) *framework.Service {
	runner, err := experiment.New(experiment.Config{Controller: c, Trial: func(*spec.Experiment, *spec.Trial) (*spec.Framework, error) {
		return oneTask(), nil
	}})
	w.must(err)
	w.Cleanup(func() { w.must(runner.Close()) })
	return runner.Service().With(pipeline.Kind(), schedule.Kind())
}

// serve starts a controller, which stands by if another serves.
func (w *world) serve() {
	w.server = w.cluster.NewController(w.config)
	ctx, cancel := context.WithCancel(w.Context())
	w.Cleanup(cancel)
	s := w.withKinds(w.server)
	go func() { _ = s.Serve(ctx) }() // It fails only when it is killed.
	w.cluster.Pass(0)
}

func (w *world) kill() { w.cluster.Kill(w.server) }

// until lets time pass to some while after midnight.
func (w *world) until(text string) {
	d, err := time.ParseDuration(text)
	w.must(err)
	w.cluster.Pass(time.Until(w.midnight.Add(d)))
}

func oneTask() *spec.Framework {
	return &spec.Framework{Spec: spec.FrameworkSpec{TaskRoles: []spec.TaskRole{{Name: "main", Task: spec.Task{Command: spec.Exec("work")}}}}}
}

func hourly(policy spec.ConcurrencyPolicy) *spec.Schedule {
	return &spec.Schedule{
		Metadata: spec.Metadata{Name: "job"},
		Spec:     spec.ScheduleSpec{Schedule: "@hourly", ConcurrencyPolicy: policy, Template: spec.Template{Framework: oneTask()}},
	}
}

func (w *world) submit(s *spec.Schedule) {
	w.Helper()
	_, err := w.user.Submit(w.Context(), s)
	w.must(err)
}

func (w *world) trigger() spec.Firing {
	w.Helper()
	f, err := w.user.Trigger(w.Context(), "job")
	w.must(err)
	return f
}

func (w *world) get() *spec.Schedule {
	w.Helper()
	o, err := w.user.Get(w.Context(), "job")
	w.must(err)
	return o.(*spec.Schedule)
}

// wantRan compares the scheduled times that the processes so far have seen.
func (w *world) wantRan(want string) {
	w.Helper()
	var times []string
	for _, p := range w.cluster.Processes() {
		at, err := time.Parse(time.RFC3339, p.Env[spec.EnvScheduledTime])
		w.must(err)
		times = append(times, at.Format("15:04"))
	}
	w.same("the processes ran for", strings.Join(times, " "), want)
}

func (w *world) wantFirings(want string) {
	w.Helper()
	var firings []string
	for _, f := range w.get().Firings() {
		firings = append(firings, fmt.Sprint(f.ScheduledTime.Format("15:04"), "=", f.State))
	}
	w.same("the firings are", strings.Join(firings, " "), want)
}

func (w *world) wantChildren(want int) {
	w.Helper()
	page, err := w.user.List(w.Context(), framework.ListOptions{Selector: framework.Selector{Labels: spec.LabelSchedule + "=job"}})
	w.must(err)
	w.same("the number of children is", fmt.Sprint(len(page.Objects)), fmt.Sprint(want))
}

func (w *world) same(what, got, want string) {
	w.Helper()
	if got != want {
		w.Fatalf("at %s %s %q; want %q", time.Now().UTC().Format(time.TimeOnly), what, got, want)
	}
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}
