package translate_test

import (
	"errors"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

// The test runs again in namespaces of its own, where any user may mount a small disk.
func TestAFullDiskLosesNoExitCode(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	const inside = "SUBSTORM_TEST_SMALL_DISK"
	if os.Getenv(inside) == "" {
		self := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		self.Env = append(os.Environ(), inside+"=1", "TMPDIR="+t.TempDir())
		self.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		}
		output, err := self.CombinedOutput()
		if failed, ran := errors.AsType[*exec.ExitError](err); err != nil && (!ran || failed.ExitCode() == 77) {
			t.Skipf("needs user namespaces: %v", err)
		} else if err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		return
	}
	if syscall.Mount("tmpfs", os.TempDir(), "tmpfs", 0, "size=1m") != nil {
		os.Exit(77)
	}
	r := start(t, spec.Task{Processes: []spec.Process{
		sh("fill", "cat /dev/zero >fill; true"), allowing(2, sh("main", "seq 100000; seq 100000 >&2; exit 210")),
	}})
	r.failsWith(210, "")
	if os.WriteFile(r.sandbox+"/more", make([]byte, 64<<10), 0o600) == nil {
		t.Error("the disk was not full")
	}
}
