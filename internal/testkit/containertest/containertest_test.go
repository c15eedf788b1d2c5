package containertest_test

import (
	"path/filepath"
	"testing"

	"github.com/substorm-dev/substorm/internal/testkit/containertest"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

// With no Substorm in between, a failure here is the machine's or this package's.
func TestInContainersTheImagesRunByThemselves(t *testing.T) {
	slow.Test(t)
	containertest.Each(t, func(t *testing.T, runtime *containertest.Runtime) {
		t.Parallel()
		registry := containertest.NewRegistry(t)
		registry.RequireLogin("ann", "sesame")
		image := registry.Add("tiny", containertest.Bash(t))
		pull, run := []string{"pull", image}, []string{"run", "--rm", "--network=host", image}
		switch runtime.Name {
		case "apptainer":
			dir := filepath.Join(runtime.Env["HOME"], "image")
			pull, run = []string{"build", "--no-https", "--sandbox", dir, "docker://" + image}, []string{"run", dir}
		case "podman":
			pull = append(pull, "--tls-verify=false")
		}
		if runtime.Command(pull...).Run() == nil {
			t.Error("the registry wanted no login")
		}
		runtime.Login(t, registry, "ann", "sesame")
		runtime.Run(t, pull...)
		if got := runtime.Run(t, run...); got != "<entry><default>\n" || registry.Pulls("tiny") != 1 {
			t.Errorf("the image printed %q after %d pulls", got, registry.Pulls("tiny"))
		}
	})
}
