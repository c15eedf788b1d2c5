package cli

import (
	"fmt"
	"maps"
	"os"
	"regexp"
	"strings"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/secreturl"
)

var containerRuntimes = []string{
	string(spec.RuntimeAuto), string(spec.RuntimeApptainer), string(spec.RuntimePodman), string(spec.RuntimeDocker), string(spec.RuntimeMesos),
}

// runtimeVariables tell a container runtime where its user's images, logins, settings and proxies are.
var runtimeVariables = []string{
	"HOME", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME",
	"DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG", "DOCKER_CERT_PATH", "DOCKER_TLS_VERIFY",
	"CONTAINERS_CONF", "CONTAINERS_STORAGE_CONF", "CONTAINERS_REGISTRIES_CONF", "REGISTRY_AUTH_FILE",
	"APPTAINER_CACHEDIR", "APPTAINER_TMPDIR", "APPTAINER_CONFIGDIR",
	"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy", "no_proxy",
}

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// parseRuntimeEnv reads the values of --runtime-env. Its errors never show a value.
func parseRuntimeEnv(settings []string) (map[string]string, error) {
	env := map[string]string{}
	for i, setting := range settings {
		name, value, found := strings.Cut(setting, "=")
		switch {
		case !found || !variableName.MatchString(name):
			return nil, fmt.Errorf("--runtime-env must be NAME=VALUE, and number %d is not", i+1)
		case secreturl.HasPassword(value):
			return nil, fmt.Errorf("--runtime-env %s holds credentials, and anyone can read a job; put them in the runtime's own settings on the agents", name)
		}
		env[name] = value
	}
	return env, nil
}

// withRuntime says how a controller's tasks run their images. Those of an embedded
// scheduler run as this user on this machine, and so use the runtime as the user's shell would.
func (s *sharedFlags) withRuntime(config framework.Config) framework.Config {
	config.Aurora.ContainerRuntime = spec.ContainerRuntime(s.runtime.value)
	config.RuntimeEnv = map[string]string{}
	for _, name := range runtimeVariables {
		if value := os.Getenv(name); config.Ephemeral && value != "" && !secreturl.HasPassword(value) {
			config.RuntimeEnv[name] = value
		}
	}
	maps.Copy(config.RuntimeEnv, s.runtimeEnv)
	return config
}
