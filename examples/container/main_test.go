package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/substorm-dev/substorm/internal/testkit/containertest"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/local/localtest"
	"github.com/substorm-dev/substorm/realis"
)

func TestInContainersTheProgramCountsTheAgentsUsers(t *testing.T) {
	slow.Test(t)
	containertest.Each(t, func(t *testing.T, runtime *containertest.Runtime) {
		image := containertest.NewRegistry(t).Add("busybox", containertest.Busybox(t))
		t.Setenv("SUBSTORM_CLUSTER", "")
		t.Setenv("SUBSTORM_CONTAINER_RUNTIME", runtime.Name)
		for name, value := range runtime.Env {
			t.Setenv(name, value)
		}
		_, client := localtest.New(t, local.Config{})
		var out strings.Builder
		if err := run(t.Context(), client, realis.JobKey{Role: "guest", Environment: "test", Name: "example"}, image, &out); err != nil {
			t.Fatal(err)
		}
		users, err := os.ReadFile("/etc/passwd")
		if want := fmt.Sprintf("the agent has %d users\n", strings.Count(string(users), "\n")); err != nil || out.String() != want {
			t.Errorf("it printed %q, want %q (%v)", &out, want, err)
		}
	})
}
