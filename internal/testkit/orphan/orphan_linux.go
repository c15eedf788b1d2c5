package orphan

import (
	"os/exec"
	"syscall"
)

// Prevent ends a server even if the test binary panics or times out.
func Prevent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
