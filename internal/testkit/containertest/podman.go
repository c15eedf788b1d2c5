package containertest

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
)

// podmanSettings suit a machine without systemd. Locks are files, since those in
// shared memory would be shared with the user's other stores. The service's monitor of an exec would stay for five minutes.
const podmanSettings = `[engine]
cgroup_manager = "cgroupfs"
exit_command_delay = 3
events_logger = "file"
lock_type = "file"
`

func startPodman(t testing.TB) *Runtime {
	t.Helper()
	home := scratchDir(t)
	r := &Runtime{Name: "podman", Env: map[string]string{"HOME": home, "XDG_RUNTIME_DIR": filepath.Join(home, "run")}}
	settings := podmanSettings
	if _, err := exec.LookPath("runc"); err == nil {
		settings += `runtime = "runc"` + "\n" // crun refuses a machine that has both versions of cgroups
	}
	write(t, filepath.Join(home, ".config/containers/containers.conf"), settings)
	if err := os.Mkdir(r.Env["XDG_RUNTIME_DIR"], 0o700); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { endPauseProcess(r) })
	if _, err := run(r.Command("unshare", "true")); err != nil {
		Unavailable(t, "Podman does not work for this user: %v", err)
	}
	t.Cleanup(func() {
		r.Run(t, "rm", "--all", "--force", "--time", "0")
		// Images have files of the user's other ids. What is mounted goes with the pause process.
		_ = r.Command("unshare", "rm", "-rf", filepath.Join(home, ".local")).Run()
	})
	return r
}

// endPauseProcess ends the process that holds a rootless Podman's namespaces.
func endPauseProcess(r *Runtime) {
	text, _ := os.ReadFile(filepath.Join(r.Env["XDG_RUNTIME_DIR"], "libpod/tmp/pause.pid")) // there is none if Podman never ran
	if pid, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil {
		if process, err := os.FindProcess(pid); err == nil {
			_ = process.Kill() // it may have gone
		}
	}
}

// startDocker gives Docker's client a Podman service to talk to. The two have different
// homes, so that a login reaches the service only through the client.
func startDocker(t testing.TB) *Runtime {
	t.Helper()
	if _, err := exec.LookPath("podman"); err != nil {
		Unavailable(t, "Docker's client is tested against Podman's service: %v", err)
	}
	podman := startPodman(t)
	home := podman.Env["HOME"]
	socket := filepath.Join(home, "docker.sock")
	// Docker's engine speaks plain HTTP to a registry on loopback.
	write(t, filepath.Join(home, ".config/containers/registries.conf"), "[[registry]]\nlocation = \"127.0.0.1\"\ninsecure = true\n")

	service := podman.Command("system", "service", "--time", "0", "unix://"+socket)
	if err := service.Start(); err != nil {
		t.Fatal(err)
	}
	ended := make(chan struct{})
	go func() {
		_ = service.Wait() // it ends by a signal
		close(ended)
	}()
	t.Cleanup(func() {
		_ = service.Process.Kill() // it may have gone
		<-ended
	})
	for {
		if connection, err := net.Dial("unix", socket); err == nil {
			_ = connection.Close() // nothing was sent
			return &Runtime{Name: "docker", Env: map[string]string{"HOME": scratchDir(t), "DOCKER_HOST": "unix://" + socket}}
		}
		select {
		case <-ended:
			t.Fatalf("Podman's service ended: %v", service.ProcessState)
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func write(t testing.TB, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}
