//go:build unix

package spec

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func TestReadFiles(t *testing.T) {
	top := t.TempDir()
	t.Chdir(top)
	must(t, os.MkdirAll("project/specs/src/.git", 0o755),
		os.WriteFile("project/specs/run.sh", []byte("run"), 0o755),
		os.WriteFile("project/specs/src/empty", nil, 0o644),
		os.WriteFile("project/specs/src/.git/HEAD", nil, 0o644),
		os.WriteFile("project/lib.py", []byte("right"), 0o644),
		os.WriteFile("lib.py", []byte("wrong"), 0o644),
		os.WriteFile("far", []byte("far"), 0o644),
		os.Symlink("project/specs", "link"))

	got, err := ReadFiles("link", "./run.sh", "src/", "../lib.py", filepath.Join(top, "far"))
	want := []File{
		{Path: "run.sh", Executable: true, Content: []byte("run")},
		{Path: "src/empty", Content: []byte{}},
		{Path: "lib.py", Content: []byte("right")},
		{Path: "far", Content: []byte("far")},
	}
	for i := range want {
		want[i] = want[i].Hashed()
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("error %v, difference (-want +got):\n%s", err, diff)
	}
}

func TestReadFilesRefuses(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.Mkdir("loop", 0o755), os.Symlink(".", "loop/again"), syscall.Mkfifo("pipe", 0o644),
		os.WriteFile("small", []byte("x"), 0o644), os.WriteFile("big", nil, 0o644), os.Truncate("big", int64(MaxFileBytes)))
	for want, names := range map[string][]string{
		"directories deep":   {"loop"},
		"not a regular file": {"pipe"},
		"is empty":           {""},
		"with big, a task's": {"small", "big"},
		"1000 files":         strings.Fields(strings.Repeat("small ", MaxFiles+1)),
	} {
		if _, err := ReadFiles(".", names...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := ReadFiles(".", "absent"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v, want fs.ErrNotExist", err)
	}
}
