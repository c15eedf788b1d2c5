package soak

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// site is the directory and the environment in which a test runs substorm.
type site struct {
	*testing.T
	binary, dir string
	variables   []string
}

func build(t *testing.T) string {
	binary := filepath.Join(t.TempDir(), "substorm")
	if out, err := exec.Command("go", "build", "-o", binary, "../..").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return binary
}

// newSite starts from a copy of the folder files.
func newSite(t *testing.T, binary, files string) site {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	s := site{T: t, binary: binary, dir: dir}
	s.must(err)
	s.must(os.CopyFS(dir, os.DirFS(files)))
	s.must(os.WriteFile(s.path("payload"), []byte(strings.Repeat("too large to travel in the job\n", 1000)), 0o600))
	s.variables = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "TMPDIR=" + dir, "AURORA_CONFIG_ROOT=" + dir}
	return s
}

func (s *site) must(err error) {
	if s.Helper(); err != nil {
		s.Fatal(err)
	}
}

func (s *site) path(name string) string { return filepath.Join(s.dir, name) }

func (s *site) read(name string) string {
	text, err := os.ReadFile(s.path(name))
	s.must(err)
	return string(text)
}

func (s *site) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, s.binary, args...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = s.dir, s.variables, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}
