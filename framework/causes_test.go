package framework_test

import (
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/local"
)

func TestARefusalNamesTheFieldAndTheSchedulersFlag(t *testing.T) {
	for want, edit := range map[string]func(*framework.FrameworkSpec, *framework.Task){
		"spec.taskRoles[0].task.resources.gpu needs the scheduler flag -allow_gpu_resource": func(_ *framework.FrameworkSpec, t *framework.Task) {
			t.Resources.GPU = 1
		},
		"spec.taskRoles[0].task.fetch needs the scheduler flag -enable_mesos_fetcher": func(_ *framework.FrameworkSpec, t *framework.Task) {
			t.Fetch = []framework.Fetch{{URI: "hdfs://localhost/data"}}
		},
		"spec.taskRoles[0].task.volumes needs the scheduler flag -allow_container_volumes": func(s *framework.FrameworkSpec, t *framework.Task) {
			s.Aurora.ContainerRuntime, t.Image, t.Volumes = "mesos", "localhost:1/none", []framework.Volume{{HostPath: "/data", MountPath: "/data"}}
		},
		"spec.sharedDir, or the shared directory that the controller gives, needs the scheduler flag -allow_container_volumes": func(s *framework.FrameworkSpec, t *framework.Task) {
			s.Aurora.ContainerRuntime, t.Image, s.SharedDir = "mesos", "localhost:1/none", "/data"
		},
		"spec.aurora.environment must match the scheduler flag -allowed_job_environments": func(s *framework.FrameworkSpec, _ *framework.Task) {
			s.Aurora.Environment = "lab"
		},
		"spec.aurora.tier must be in the scheduler's -tier_config": func(s *framework.FrameworkSpec, _ *framework.Task) { s.Aurora.Tier = "gold" },
	} {
		simulateOn(t, local.Config{Flags: local.Flags{DenyGPUs: true, DenyFetcher: true, DenyVolumes: true}}, func(w *world) {
			f := job(role("a", 1))
			edit(&f.Spec, &f.Spec.TaskRoles[0].Task)
			_, err := w.Controller.Run(w.ctx, f)
			w.wantText(err.Error(), want)
		})
	}
}

func TestAnIdleServeKnowsWhetherItsClusterAnswers(t *testing.T) {
	simulate(t, func(w *world) {
		w.must(w.scheduler.SetStage(local.NoLeader))
		w.config.IdleCheckInterval = time.Second
		w.Controller = w.controller(w.config)
		w.serve(w.Controller)
		for _, stage := range []local.Stage{local.NoLeader, local.Leading, local.NoLeader} {
			if w.Stats().ClusterError == "" && stage == local.Leading {
				w.Fatal("the cluster counts as well before it has ever answered")
			}
			w.must(w.scheduler.SetStage(stage))
			w.pass(12 * time.Second)
			if trouble := w.Stats().ClusterError; (trouble == "") != (stage == local.Leading) {
				w.Fatalf("at stage %v, the trouble is %q", stage, trouble)
			}
		}
	})
}

func TestLogsWaitForTheObserverOfATaskThatWasNeverSeenRunning(t *testing.T) {
	for _, q := range []framework.LogQuery{{}, {Follow: true}} {
		simulateObservers(t, func(w *world, o *observers) {
			w.scheduler.DropLaunches()
			w.start(job(role("w", 1)))
			w.must(w.Stop(w.ctx, name))
			w.settle()
			if a := w.task("w", 0).AttemptStatus; !a.RunTime.IsZero() || a.Host == "" {
				w.Fatalf("the task was seen running, or not placed: %+v", a)
			}
			o.lateUntil = time.Now().Add(2 * time.Second)
			w.wantLogs(q, "w[0] 0.0 main stdout: hello")
		})
	}
}
