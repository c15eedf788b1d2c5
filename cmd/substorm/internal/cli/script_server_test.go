package cli_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/rogpeppe/go-internal/testscript"
)

// scriptServer is the 'substorm serve --listen' of one script, whose state is in the folder "state".
type scriptServer struct {
	dir  string
	env  []string
	stop func()
}

// setUpServer leaves a script's commands a URL and a token, no role, and a state directory that they must not make.
func setUpServer(env *testscript.Env) error {
	s := &scriptServer{dir: env.WorkDir, env: slices.Clone(env.Vars), stop: func() {}}
	token, err := s.command("token", "create", "--user", "tester", "--admin", "--role", "other,own").Output()
	if err != nil {
		return err
	}
	url, err := s.start()
	unused := filepath.Join(env.WorkDir, "unused")
	env.Vars = append(env.Vars, "SUBSTORM_SERVER="+url, "SUBSTORM_TOKEN="+strings.TrimSpace(string(token)), "SUBSTORM_ROLE=", "SUBSTORM_STATE_DIR="+unused)
	env.Values["server"] = s
	env.Defer(func() {
		s.stop()
		if _, err := os.Stat(unused); err == nil {
			env.T().Fatal("a command has made a state directory")
		}
	})
	return err
}

func (s *scriptServer) command(args ...string) *exec.Cmd {
	cmd := exec.Command("substorm", args...)
	cmd.Dir, cmd.Env = s.dir, s.env
	return cmd
}

var apiURL = regexp.MustCompile(`msg="serving the API" url=(\S+)`)

func (s *scriptServer) start(flags ...string) (url string, _ error) {
	cmd := s.command(append([]string{"serve", "--listen", "127.0.0.1:0"}, flags...)...)
	log, err := cmd.StderrPipe()
	if err = errors.Join(err, cmd.Start()); err != nil {
		return "", err
	}
	s.stop = func() {
		_ = cmd.Process.Signal(syscall.SIGTERM) // it may have ended
		_ = cmd.Wait()
	}
	var said string
	for lines := bufio.NewScanner(log); lines.Scan(); said += lines.Text() + "\n" {
		if found := apiURL.FindStringSubmatch(lines.Text()); found != nil {
			go func() { _, _ = io.Copy(io.Discard, log) }()
			return found[1], nil
		}
	}
	return "", fmt.Errorf("the server has ended:\n%s", said)
}

// server FLAG... starts the script's server anew, with those flags and the script's present PATH.
func restartServer(ts *testscript.TestScript, _ bool, args []string) {
	s := ts.Value("server").(*scriptServer)
	s.stop()
	s.env = append(s.env, "PATH="+ts.Getenv("PATH"))
	url, err := s.start(args...)
	ts.Check(err)
	ts.Setenv("SUBSTORM_SERVER", url)
}
