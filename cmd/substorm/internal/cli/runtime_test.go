package cli

import (
	"maps"
	"testing"

	"github.com/substorm-dev/substorm/framework"
)

func TestOnlyTheEmbeddedSchedulerGetsTheUsersRuntimeSettings(t *testing.T) {
	for _, name := range runtimeVariables {
		t.Setenv(name, "")
	}
	for name, value := range map[string]string{
		"HOME": "/home/me@example.org", "DOCKER_HOST": "ssh://me@builder", "no_proxy": "localhost", "XDG_CACHE_HOME": "/mine", "EDITOR": "ed",
		"https_proxy": "http://me:p/w@proxy:3128", "http_proxy": "me:pw@proxy:3128", "ALL_PROXY": "socks5://token@proxy",
	} {
		t.Setenv(name, value)
	}
	flags := sharedFlags{runtime: choice{value: "podman"}, runtimeEnv: map[string]string{"XDG_CACHE_HOME": "/given"}}
	want := map[string]string{"HOME": "/home/me@example.org", "DOCKER_HOST": "ssh://me@builder", "no_proxy": "localhost", "XDG_CACHE_HOME": "/given"}
	if got := flags.withRuntime(framework.Config{Ephemeral: true}).RuntimeEnv; !maps.Equal(got, want) {
		t.Errorf("embedded: got %v, want %v", got, want)
	}
	if got := flags.withRuntime(framework.Config{}); !maps.Equal(got.RuntimeEnv, flags.runtimeEnv) || got.Aurora.ContainerRuntime != "podman" {
		t.Errorf("on a cluster: got %v under %q", got.RuntimeEnv, got.Aurora.ContainerRuntime)
	}
}
