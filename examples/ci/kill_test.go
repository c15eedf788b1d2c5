package main

import (
	"bufio"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/local/localtest"
)

// TestMain makes the test's binary the service itself, where start asks for that.
func TestMain(m *testing.M) {
	if os.Getenv("CI_TEST_SERVE") != "" {
		main()
		return
	}
	m.Run()
}

// start runs the service as a process, until the test ends or calls kill.
func start(t *testing.T, args ...string) (_ user, kill func()) {
	cmd := exec.CommandContext(t.Context(), os.Args[0], append(args, "-listen=127.0.0.1:0")...)
	cmd.Env = append(os.Environ(), "CI_TEST_SERVE=1", "CI_PASSWORD="+password)
	cmd.Stderr = t.Output()
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	kill = func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	t.Cleanup(kill)
	greeting, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		t.Fatalf("the service did not start: %v", err)
	}
	return user{t, http.DefaultClient, strings.TrimSpace(strings.TrimPrefix(greeting, "listening on "))}, kill
}

func TestARealSIGKILLRepeatsAndSkipsNothing(t *testing.T) {
	slow.Test(t)
	dir := t.TempDir()
	args := []string{"-cluster", localtest.Start(t, local.Config{}).URL(), "-state", filepath.Join(dir, "ci.db")}
	script := fmt.Sprintf(`cd '%s'; echo ran >>runs; seq 100; until [ -e killed ]; do sleep 0.1; done; seq 101 200`, dir)
	build := fmt.Sprintf(`{"steps": [{"name": "count", "run": %q}]}`, script)
	var want []string
	for n := range 200 {
		want = append(want, line(0, "count", strconv.Itoa(n+1)))
	}

	// The first kill comes at about the time of the launch.
	u, kill := start(t, args...)
	u.creates(build, "push-1")
	kill()

	// The second comes in the middle of the log, whose reader keeps what has reached it.
	u, kill = start(t, args...)
	u.creates(build, "push-1")
	var last string
	for id, data := range u.events("") {
		if data != want[0] {
			t.Fatalf("the log has %s, want %s", data, want[0])
		}
		if data == line(0, "count", "50") {
			kill()
		}
		last, want = id, want[1:]
	}
	if err := os.WriteFile(filepath.Join(dir, "killed"), nil, 0o600); err != nil {
		t.Fatal(err)
	}

	u, _ = start(t, args...)
	u.creates(build, "push-1")
	u.reads(last, append(want, `"Succeeded"`)...)
	if runs, err := os.ReadFile(filepath.Join(dir, "runs")); string(runs) != "ran\n" {
		t.Errorf("the build's runs wrote %q, %v", runs, err)
	}
	u.gets(http.StatusOK, `ci_aurora_request_seconds_count{call="observer/download"}`, "GET /metrics", "")
}
