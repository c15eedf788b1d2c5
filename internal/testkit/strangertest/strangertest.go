//go:build unix

// Package strangertest lets a test act as another Unix user of the machine.
package strangertest

import (
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// UID is the stranger's. It needs no account, and lies below the ids that containers are given.
const UID = 60123

// Command returns a bash script that will run as the stranger. Unless the test runs as root, it is skipped.
func Command(t testing.TB, script string, args ...string) *exec.Cmd {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("only root can act as a second user")
	}
	cmd := exec.CommandContext(t.Context(), "bash", append([]string{"-c", script, "stranger"}, args...)...)
	cmd.Dir, cmd.Env = "/", []string{"PATH=/usr/bin:/bin"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: UID, Gid: UID}}
	return cmd
}

// Get asks for a path at host:port as the stranger, and returns the status and the whole reply.
func Get(t testing.TB, address, path string, headers ...string) (status int, reply string) {
	t.Helper()
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		t.Fatal(err)
	}
	lines := append([]string{"GET " + path + " HTTP/1.0", "Host: " + address}, headers...)
	out, err := Command(t, `exec 3<>"/dev/tcp/$1/$2" && printf '%s\r\n\r\n' "$3" >&3 && cat <&3`, host, port, strings.Join(lines, "\r\n")).CombinedOutput()
	words := strings.Fields(string(out))
	if err != nil || len(words) < 2 {
		t.Fatalf("GET %s as another user: %v: %s", path, err, out)
	}
	if status, err = strconv.Atoi(words[1]); err != nil {
		t.Fatalf("GET %s as another user: %s", path, out)
	}
	return status, string(out)
}
