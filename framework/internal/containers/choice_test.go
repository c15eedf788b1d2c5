//go:build linux

package containers_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/testkit/containertest"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/local/clustertest"
)

var allRuntimes = []string{"apptainer", "podman", "docker"}

// installOnly gives the agents of the next embedded scheduler every program
// of this machine but the runtimes that are not named. It returns their PATH.
func installOnly(t *testing.T, runtimes ...string) string {
	t.Helper()
	if clustertest.IsReal() {
		t.Skip("a test cannot choose what a real cluster's agents have")
	}
	bin := t.TempDir()
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		entries, _ := os.ReadDir(dir) // a PATH may name what is not there
		for _, entry := range entries {
			if name := entry.Name(); !slices.Contains(allRuntimes, name) || slices.Contains(runtimes, name) {
				_ = os.Symlink(filepath.Join(dir, name), filepath.Join(bin, name)) // the first of a name stays
			}
		}
	}
	t.Setenv("PATH", bin)
	return bin
}

func TestAMissingRuntimeIsNamed(t *testing.T) {
	slow.Test(t)
	installOnly(t)
	for _, name := range append(allRuntimes, "auto") {
		t.Run(name, func(t *testing.T) {
			w := site{runtime: &containertest.Runtime{Name: name, Env: map[string]string{"HOME": t.TempDir()}}}.world(t)
			outcome := w.fails(framework.Task{Image: containertest.NewRegistry(t).Name("any")}, spec.CodeNoContainerRuntime, "choose another container runtime")
			for _, runtime := range allRuntimes {
				if named := strings.Contains(outcome.Diagnostics, runtime); named != (name == runtime || name == "auto") {
					t.Errorf("%q names %s: %t", outcome.Diagnostics, runtime, named)
				}
			}
		})
	}
}

func TestInContainersAutoPassesOverRuntimesThatDoNotWork(t *testing.T) {
	slow.Test(t)
	containertest.Each(t, func(t *testing.T, runtime *containertest.Runtime) {
		s := newSite(t, runtime)
		bin := installOnly(t, runtime.Name)
		for _, name := range allRuntimes {
			if broken := filepath.Join(bin, name); !exists(broken) {
				if err := os.WriteFile(broken, []byte("#!/bin/sh\necho 'out of order' >&2; exit 1\n"), 0o700); err != nil {
					t.Fatal(err)
				}
			}
		}
		w := s.world(t)
		w.config.Aurora.ContainerRuntime = ""
		w.run(framework.Task{Image: w.noShell})
		w.wantOutput("main", "no shell")

		// That the others fail too must not hide why the one that works could not start the container.
		idle := containertest.NoShell(t)
		idle.Entrypoint, idle.Cmd = nil, nil
		w.fails(framework.Task{Image: containertest.NewRegistry(t).Add("idle", idle)}, spec.CodeContainerNotStarted, runtime.Name)
	})
}

// Apptainer comes first, but would have to pull.
func TestInContainersAutoPrefersARuntimeThatHasTheImage(t *testing.T) {
	slow.Test(t)
	containertest.Each(t, func(t *testing.T, runtime *containertest.Runtime) {
		if runtime.Name == "apptainer" {
			return
		}
		installOnly(t, "apptainer", runtime.Name)
		w := site{runtime: runtime}.world(t)
		w.config.Aurora.ContainerRuntime = spec.RuntimeAuto
		w.runOwnImage()
	})
}
