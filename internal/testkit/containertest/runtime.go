package containertest

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

const runtimesVariable = "SUBSTORM_TEST_RUNTIMES"

// Runtime is a container runtime that works, with a home that holds nothing of the user's.
type Runtime struct {
	Name string
	// Env leads the runtime to that home. It is what a Controller needs as RuntimeEnv.
	Env map[string]string
}

// Names returns the runtimes under which tests are to run.
func Names() (names []string) {
	for name := range strings.SplitSeq(cmp.Or(os.Getenv(runtimesVariable), "apptainer,podman,docker"), ",") {
		names = append(names, name)
	}
	return names
}

// Each runs a subtest under each runtime.
func Each(t *testing.T, test func(*testing.T, *Runtime)) {
	t.Helper()
	for _, name := range Names() {
		t.Run(name, func(t *testing.T) { test(t, Start(t, name)) })
	}
}

// Unavailable skips a test, unless the runtimes were asked for by name.
func Unavailable(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv(runtimesVariable) != "" {
		t.Fatalf(format, args...)
	}
	t.Skipf(format, args...)
}

// Start prepares one runtime. When the test ends, its containers, images and helper processes are removed.
func Start(t testing.TB, name string) *Runtime {
	t.Helper()
	if runtime.GOOS != "linux" {
		Unavailable(t, "containers are tested only on Linux")
	}
	if os.Geteuid() == 0 {
		Unavailable(t, "containers are not tested as root: use go test -exec $PWD/.ci/as-tester")
	}
	if _, err := exec.LookPath(name); err != nil {
		Unavailable(t, "needs a container runtime: %v", err)
	}
	switch name {
	case "apptainer":
		return withoutDocker(startApptainer(t))
	case "podman":
		return withoutDocker(startPodman(t))
	case "docker":
		return startDocker(t)
	default:
		t.Fatalf("%s names %q, which is not apptainer, podman or docker", runtimesVariable, name)
		return nil
	}
}

// withoutDocker keeps a task from the machine's Docker engine, which it would ask to remove what another test has left.
func withoutDocker(r *Runtime) *Runtime {
	r.Env["DOCKER_HOST"] = "unix://" + filepath.Join(r.Env["HOME"], "no-docker")
	return r
}

func startApptainer(t testing.TB) *Runtime {
	t.Helper()
	if out, err := exec.Command("unshare", "--user", "--map-root-user", "--mount", "true").CombinedOutput(); err != nil {
		Unavailable(t, "Apptainer needs user namespaces: %v: %s", err, out)
	}
	home := scratchDir(t)
	// Apptainer takes its own directory from the user database, whatever HOME says.
	return &Runtime{Name: "apptainer", Env: map[string]string{"HOME": home, "APPTAINER_CONFIGDIR": filepath.Join(home, ".apptainer")}}
}

// scratchDir is t.TempDir with a path that is short enough for sockets.
func scratchDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "ct")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = exec.Command("chmod", "-R", "u+rwX", dir).Run() // an image may have read-only directories
		if err := os.RemoveAll(dir); err != nil {
			t.Errorf("removing the runtime's home: %v", err)
		}
	})
	return dir
}

// Command returns a call of the runtime's own program, as its user would make it.
func (r *Runtime) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(r.Name, args...)
	cmd.Dir, cmd.Env = "/", []string{"PATH=" + os.Getenv("PATH")}
	for name, value := range r.Env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd
}

// Run calls the runtime's own program, which must succeed, and returns what it printed.
func (r *Runtime) Run(t testing.TB, args ...string) string {
	t.Helper()
	out, err := run(r.Command(args...))
	if err != nil {
		t.Fatal(err)
	}
	return out
}

func run(cmd *exec.Cmd) (string, error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", cmd, err, &stderr)
	}
	return string(out), nil
}

// Login logs the user in to a registry.
func (r *Runtime) Login(t testing.TB, registry *Registry, user, password string) {
	t.Helper()
	var cmd *exec.Cmd
	switch r.Name {
	case "apptainer":
		cmd = r.Command("registry", "login", "--username", user, "--password-stdin", "docker://"+registry.Address)
	case "podman":
		cmd = r.Command("login", "--username", user, "--password-stdin", "--tls-verify=false", registry.Address)
	default:
		// Podman's service checks a login only over TLS, so this writes what `docker login` would.
		auth := base64.StdEncoding.EncodeToString([]byte(user + ":" + password))
		write(t, filepath.Join(r.Env["HOME"], ".docker/config.json"), fmt.Sprintf(`{"auths":{%q:{"auth":%q}}}`, registry.Address, auth))
		return
	}
	cmd.Stdin = strings.NewReader(password)
	if _, err := run(cmd); err != nil {
		t.Fatal(err)
	}
}

// Containers lists the containers that the runtime remembers, running or not. Apptainer remembers none.
func (r *Runtime) Containers(t testing.TB) []string {
	t.Helper()
	if r.Name == "apptainer" {
		return nil
	}
	return strings.Fields(r.Run(t, "ps", "--all", "--format", "{{.Names}}"))
}
