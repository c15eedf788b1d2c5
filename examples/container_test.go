package examples_test

import (
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/substorm-dev/substorm/internal/testkit/containertest"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

// The user who runs containers may have no access to the checkout.
//
//go:embed specs/container.yaml
var containerSpec string

func TestInContainersTheSpecCountsTheAgentsUsers(t *testing.T) {
	slow.Test(t)
	containertest.Each(t, func(t *testing.T, runtime *containertest.Runtime) {
		// .ci/as-tester builds the command for a user who cannot.
		command := os.Getenv("SUBSTORM_TEST_COMMAND")
		if command == "" {
			if out, err := buildCommand(); err != nil {
				t.Fatalf("go build: %v\n%s", err, out)
			}
			command = filepath.Join(binaries, "substorm")
		}
		dir, image := t.TempDir(), containertest.NewRegistry(t).Add("busybox", containertest.Busybox(t))
		before, after, found := strings.Cut(containerSpec, "image: busybox:1.37")
		if !found {
			t.Fatal("the spec names another image, which would be pulled from the network")
		}
		file, result := filepath.Join(dir, "container.yaml"), filepath.Join(dir, "users.txt")
		must(0, os.WriteFile(file, []byte(before+"image: "+image+after), 0o600))
		// The command line passes these on, as it does a user's own.
		for name, value := range runtime.Env {
			t.Setenv(name, value)
		}
		for _, args := range [][]string{
			{"run", file, "--container-runtime", runtime.Name},
			{"fetch", "container", "results/users.txt", "--to", result},
		} {
			args = append(args, "--cluster", "embedded", "--state-dir", filepath.Join(dir, "state"))
			if out, err := exec.Command(command, args...).CombinedOutput(); err != nil {
				t.Fatalf("%s: %v\n%s", args[0], err, out)
			}
		}
		want := fmt.Sprintf("the agent has %d users\n", strings.Count(string(must(os.ReadFile("/etc/passwd"))), "\n"))
		if got := string(must(os.ReadFile(result))); got != want {
			t.Errorf("the result is %q, want %q", got, want)
		}
	})
}
