package cli_test

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/internal/testkit/strangertest"
)

// listeningAt returns the addresses on 127.0.0.1 at which a process listens.
func (p *process) listeningAt() (addresses []string) {
	table, err := os.ReadFile("/proc/net/tcp")
	p.m.must(err)
	descriptors, err := filepath.Glob("/proc/" + strconv.Itoa(p.cmd.Process.Pid) + "/fd/*")
	p.m.must(err)
	for _, descriptor := range descriptors {
		target, _ := os.Readlink(descriptor) // it may have been closed
		inode, isSocket := strings.CutPrefix(strings.TrimSuffix(target, "]"), "socket:[")
		if !isSocket {
			continue
		}
		if row := regexp.MustCompile(`0100007F:(\w+) 0+:0+ 0A( +\S+){5} ` + inode + ` `).FindSubmatch(table); row != nil {
			port, err := strconv.ParseUint(string(row[1]), 16, 16)
			p.m.must(err)
			addresses = append(addresses, "127.0.0.1:"+strconv.FormatUint(port, 10))
		}
	}
	return addresses
}

func TestAnotherUserLearnsNothingOfARun(t *testing.T) {
	slow.Test(t)
	for _, scheduler := range []string{"embedded", "local"} {
		t.Run(scheduler, func(t *testing.T) {
			m := newMachine(t)
			secret := "token-of-" + scheduler + strconv.Itoa(os.Getpid())
			m.write("data", strings.Repeat("private\n", 1000))
			m.write("job.yaml", `
apiVersion: substorm/v1
kind: Framework
metadata: {name: job}
spec:
  barrier: {}
  taskRoles:
  - name: w
    task:
      env: {TOKEN: `+secret+`}
      files: [data]
      command: echo "$TOKEN $SUBSTORM_SHARED_DIR /files/$FC_FRAMEWORK_UID/$(sha256sum <data)" >"$DIR/seen"; `+untilReleased)
			args := []string{"run", "job.yaml"}
			var addresses []string
			if scheduler == "local" {
				c := m.cluster()
				args, addresses = append(args, "--cluster", c.url), c.listeningAt()
			}
			run := m.start(args...)
			run.says(`\| up`)
			seen := m.words("seen")
			if seen[0] != secret {
				t.Fatalf("the task has the token %q", seen[0])
			}

			shared, err := os.Stat(seen[1])
			m.must(err)
			if shared.Mode().Perm() != 0o700 {
				t.Errorf("the shared directory has the mode %v", shared.Mode())
			}
			commands, err := filepath.Glob("/proc/[0-9]*/cmdline")
			m.must(err)
			for _, file := range commands {
				if line, _ := os.ReadFile(file); strings.Contains(string(line), secret) {
					t.Errorf("the token is among the arguments in %s", file)
				}
			}
			if addresses = append(addresses, run.listeningAt()...); len(addresses) != 2 {
				t.Fatalf("got %q, want the scheduler's address and the controller's", addresses)
			}
			for _, address := range addresses {
				for _, path := range []string{"/offers", seen[2]} {
					if status, reply := strangertest.Get(t, address, path); status != http.StatusForbidden {
						t.Errorf("%s%s: %.200s", address, path, reply)
					}
				}
			}
			m.write("release", "")
			run.exits(0)
		})
	}
}

func TestLocalServesAnotherUserOnlyWhenOpen(t *testing.T) {
	m := newMachine(t)
	m.env = append(m.env, "SUBSTORM_OPEN=true")
	c := m.cluster("--simulate")
	c.says("this scheduler is open")
	m.env = append(m.env, "SUBSTORM_PASSWORD=secret")
	m.start("local", "--listen", "127.0.0.1:0", "--username", "ann").exits(2).says("--open asks for no credentials")
	if status, reply := strangertest.Get(t, strings.TrimPrefix(c.url, "http://"), "/offers"); status != http.StatusOK {
		t.Error(reply)
	}
}
