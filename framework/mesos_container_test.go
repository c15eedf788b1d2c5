package framework_test

import (
	"testing"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/internal/testkit/containertest"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

// The first task starts Podman's pause process, which all of a user's containers share, and that is killed with it.
func TestInContainersATaskOutlivesTheOneThatStartedPodman(t *testing.T) {
	slow.Test(t)
	runtime := containertest.Start(t, "podman")
	w, registry := onLocal(t), containertest.NewRegistry(t)
	w.config.Aurora.ContainerRuntime, w.config.RuntimeEnv = framework.ContainerRuntime(runtime.Name), runtime.Env
	w.Controller = w.controller(w.config)
	first := script("first", 1, `until [ -e "$SUBSTORM_SHARED_DIR/checked" ]; do sleep .1; done`)
	second := script("second", 1, `until [ -e "$SUBSTORM_SHARED_DIR/alone" ]; do sleep .1; done; rm "$SUBSTORM_SHARED_DIR/checked"
		until [ -e "$SUBSTORM_SHARED_DIR/checked" ]; do sleep .1; done`)
	second.DependsOn = []framework.Dependency{{Role: "first", State: framework.DependencyRunning}}
	second.Task.HealthCheck = &framework.HealthCheck{Command: framework.Shell(`touch "$SUBSTORM_SHARED_DIR/checked"`), IntervalSeconds: new(1)}
	third := script("third", 1, `touch "$SUBSTORM_SHARED_DIR/alone"`)
	third.DependsOn = []framework.Dependency{{Role: "first", State: framework.DependencySucceeded}}
	f, image := job(first, second, third), registry.Add("tiny", containertest.Busybox(t))
	for i := range f.Spec.TaskRoles {
		f.Spec.TaskRoles[i].Task.Image, f.Spec.TaskRoles[i].Task.Resources.Memory = image, 256*framework.MiB
	}
	f.Spec.RunPolicy.ActiveDeadlineSeconds = new(90)
	w.runToSuccess(f)
	if left := runtime.Containers(t); len(left) > 0 {
		t.Errorf("these are left: %q", left)
	}
}
