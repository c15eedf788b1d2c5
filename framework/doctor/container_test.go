//go:build unix

package doctor_test

import (
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/doctor"
	"github.com/substorm-dev/substorm/internal/testkit/containertest"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/local"
)

func TestInContainersTheDoctorRunsAnImage(t *testing.T) {
	slow.Test(t)
	containertest.Each(t, func(t *testing.T, runtime *containertest.Runtime) {
		r := rigOf(t, local.Config{Timing: local.Timing{Second: 100 * time.Millisecond}})
		r.config.Aurora.ContainerRuntime, r.config.RuntimeEnv, r.config.PollInterval = framework.ContainerRuntime(runtime.Name), runtime.Env, 50*time.Millisecond
		open, private := containertest.NewRegistry(t), containertest.NewRegistry(t)
		private.RequireLogin("ann", "sesame")

		r.options.Image = open.Add("tiny", containertest.Busybox(t))
		f := r.run()
		f.want(doctor.ContainerRuntime, doctor.Works, runtime.Name+" works")
		f.want(doctor.Image, doctor.Works, r.options.Image)
		if open.Pulls("tiny") != 1 {
			t.Errorf("the image was pulled %d times", open.Pulls("tiny"))
		}
		r.options.Image = open.Name("absent")
		r.run().want(doctor.Image, doctor.Fails, "--image", r.options.Image)
		r.options.Image = private.Add("private", containertest.Busybox(t))
		r.run().want(doctor.Image, doctor.Fails, "Log the user", "a login at the registry")
		if left := runtime.Containers(t); len(left) > 0 {
			t.Errorf("it left the containers %v", left)
		}
	})
}
