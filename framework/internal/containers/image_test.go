//go:build linux

package containers_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/report"
	"github.com/substorm-dev/substorm/framework/manifest"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/testkit/containertest"
)

// ownRuntime gives a test an empty store and no logins.
func (w *world) ownRuntime() {
	w.runtime = containertest.Start(w, w.runtime.Name)
	w.config.RuntimeEnv = w.runtime.Env
}

func (w *world) wantPermanent(outcome *framework.CompletionStatus) {
	w.Helper()
	if !outcome.Type.Has(framework.Permanent) {
		w.Errorf("the failure is of type %+v", outcome.Type)
	}
}

// runOwnImage runs an image that the user's store has, and no registry.
func (w *world) runOwnImage() {
	w.Helper()
	registry := containertest.NewRegistry(w)
	image, mine := registry.Add("built", containertest.NoShell(w)), registry.Name("only-mine")
	pull := []string{"pull", image}
	if w.runtime.Name == "podman" {
		pull = append(pull, "--tls-verify=false")
	}
	w.runtime.Run(w, pull...)
	w.runtime.Run(w, "tag", image, mine)
	requests := registry.Requests()
	w.run(framework.Task{Image: mine})
	w.wantOutput("main", "no shell")
	if n := registry.Requests() - requests; n != 0 {
		w.Errorf("the registry had %d requests", n)
	}
}

var imageCases = cases{
	"OnePullServesManyTasks": func(w *world) {
		tasks := 50
		if w.cluster.Embedded == nil {
			tasks = 6 // each has an executor and a runner, in Python
		}
		registry := containertest.NewRegistry(w)
		task := framework.Task{Image: registry.Add("popular", containertest.NoShell(w))}
		release := registry.Hold()
		w.start(w.job(tasks, task))
		w.whileActive("every task to start", func() bool {
			all := w.tasks()
			return registry.Pulls("popular") > 0 && !slices.ContainsFunc(all, func(t framework.TaskStatus) bool { return t.AttemptStatus.AuroraStatus != "STARTING" })
		})
		release()
		w.wait(make([]int, tasks)...)
		w.wantOutput("main", slices.Repeat([]string{"no shell"}, tasks)...)

		requests := registry.Requests()
		w.run(task)
		if pulls, later := registry.Pulls("popular"), registry.Requests()-requests; pulls != 1 || later != 0 {
			w.Errorf("there were %d pulls, and then %d requests for a later task", pulls, later)
		}
	},
	"APrivateImageNeedsTheUsersLogin": func(w *world) {
		w.ownRuntime()
		registry := containertest.NewRegistry(w)
		registry.RequireLogin("ann", "sesame")
		task := framework.Task{Image: registry.Add("private", containertest.NoShell(w))}
		w.wantPermanent(w.fails(task, spec.CodeImagePullRefused, task.Image))
		w.runtime.Login(w, registry, "ann", "sesame")
		w.run(task)
		w.wantOutput("main", "no shell")
	},
	"TheUsersOwnImageNeedsNoPull": func(w *world) {
		if w.runtime.Name != "apptainer" { // which has no store of named images
			w.runOwnImage()
		}
	},
	"AnImageThatWasRemovedIsPulledAgain": func(w *world) {
		registry := containertest.NewRegistry(w)
		task := framework.Task{Image: registry.Add("pruned", containertest.NoShell(w))}
		if w.runtime.Name == "apptainer" {
			w.ownRuntime()
		}
		w.run(task)
		w.run(task)
		if w.runtime.Name == "apptainer" {
			w.must(os.RemoveAll(filepath.Join(w.runtime.Env["HOME"], ".cache/substorm/images")))
		} else {
			w.runtime.Run(w, "rmi", task.Image)
		}
		w.run(task)
		w.wantOutput("main", "no shell")
		if pulls := registry.Pulls("pruned"); pulls != 2 {
			w.Errorf("there were %d pulls", pulls)
		}
	},
	"APodGetsATagThatHasMoved": func(w *world) {
		registry := containertest.NewRegistry(w)
		publish := func(version string) string {
			image := containertest.NoShell(w)
			image.Files["/version"] = containertest.File{Mode: 0o644, Content: []byte(version + "\n")}
			return registry.Add("moving", image)
		}
		run := func(image, policy string) {
			w.run(w.pod("", "containers: [{name: main, image: '"+image+"', imagePullPolicy: '"+policy+"', command: [cat, /version]}]", manifest.Options{}))
		}
		run(publish("1"), "")
		image := publish("2")
		for _, policy := range []string{"IfNotPresent", "Never"} {
			run(image, policy)
			w.wantOutput("main", "1")
		}
		run(image, "") // which for the tag latest means Always
		w.wantOutput("main", "2")
		run(image, "IfNotPresent")
		w.wantOutput("main", "2")
	},
	"AlwaysPullsOnceForAFramework": func(w *world) {
		registry := containertest.NewRegistry(w)
		task := framework.Task{Image: registry.Add("fresh", containertest.NoShell(w)), ImagePullPolicy: spec.PullAlways}
		w.start(w.job(3, task))
		w.wait(0, 0, 0)
		if pulls := registry.Pulls("fresh"); pulls != 1 {
			w.Errorf("there were %d pulls", pulls)
		}
		w.run(task)
		registry.Break()
		w.fails(task, spec.CodeImagePullFailed, task.Image)
	},
	"NeverAsksNoRegistry": func(w *world) {
		registry := containertest.NewRegistry(w)
		task := framework.Task{Image: registry.Add("absent", containertest.NoShell(w)), ImagePullPolicy: spec.PullNever}
		w.fails(task, spec.CodeImageNotFound, "imagePullPolicy is Never")
		if n := registry.Requests(); n != 0 {
			w.Errorf("the registry had %d requests", n)
		}
	},
	"ASlowPullShowsAndTripsNothing": func(w *world) {
		registry := containertest.NewRegistry(w)
		task := framework.Task{Image: registry.Add("slow", containertest.Busybox(w)), Command: framework.Shell(await("seen")), HealthCheck: check("true")}
		task.HealthCheck.InitialIntervalSeconds = new(0)
		f := w.job(1, task)
		// This peer has nothing to pull, and waits at the barrier.
		f.Spec.TaskRoles = append(f.Spec.TaskRoles, framework.TaskRole{Name: "b", TaskNumber: new(1), Task: framework.Task{
			Command: framework.Shell("true"), Resources: f.Spec.TaskRoles[0].Task.Resources,
		}})
		const timeout = 3
		f.Spec.Barrier = &framework.Barrier{TimeoutSeconds: new(timeout)}
		release := registry.Hold()
		w.start(f)
		w.whileActive("the pull to show", func() bool {
			return registry.Pulls("slow") == 1 && strings.TrimSpace(w.file(report.ActivityFile)) == "pulling "+task.Image
		})
		began := time.Now()
		w.whileActive("every timeout to pass", func() bool { return time.Since(began) > 2*timeout*time.Second })
		if got := w.tasks()[0].AttemptStatus.AuroraStatus; got != "STARTING" {
			w.Errorf("the task is %s while it pulls", got)
		}
		release()
		w.whileActive("the check to pass", w.running)
		if activity := w.file(report.ActivityFile); strings.TrimSpace(activity) != "" {
			w.Errorf("the task runs, and says that it is %s", activity)
		}
		w.signal("seen")
		w.wait(0)
	},
	"AStopDuringAPullHoldsUpNoOther": func(w *world) {
		registry := containertest.NewRegistry(w)
		task := framework.Task{Image: registry.Add("abandoned", containertest.NoShell(w))}
		release := registry.Hold()
		w.start(w.job(1, task))
		w.whileActive("the pull", func() bool { return registry.Pulls("abandoned") == 1 })
		w.stop()
		release()
		w.run(task)
		w.wantOutput("main", "no shell")
	},
	"AMissingImageRunsNothing": func(w *world) {
		image := containertest.NewRegistry(w).Name("missing")
		w.wantPermanent(w.fails(framework.Task{Processes: []framework.Process{
			{Name: "first", Command: framework.Shell(signal("ran"))}, {Name: "second", Image: image},
		}}, spec.CodeImageNotFound, image))
		if exists(filepath.Join(w.shared, "ran")) {
			w.Error("a process ran before every image was there")
		}
	},
	"ARegistryThatIsDown": func(w *world) {
		registry := containertest.NewRegistry(w)
		image := registry.Add("unreachable", containertest.NoShell(w))
		registry.Break()
		if outcome := w.fails(framework.Task{Image: image}, spec.CodeImagePullFailed, image); outcome.Type.Has(framework.Permanent) {
			w.Error("the failure is permanent")
		}
	},
}
