package cli

import (
	"bytes"
	"fmt"
	"os"

	"github.com/substorm-dev/substorm/framework/spec"
)

// hasFrozenController reports whether the process that holds w is stopped, as by Ctrl-Z. Such a process keeps
// its claim, and does nothing. All that share a store are on one machine, but only Linux has the file that tells.
func hasFrozenController(w spec.Object) bool {
	var pid int
	var host string
	ours, _ := os.Hostname()
	if _, err := fmt.Sscanf(w.Overview().Controller, "process %d on %s", &pid, &host); err != nil || host != ours || w.Finished() {
		return false
	}
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	afterName := stat[bytes.LastIndexByte(stat, ')')+1:]
	return bytes.HasPrefix(afterName, []byte(" T"))
}

// whyFrozen returns no reason unless w's controller is stopped.
func whyFrozen(w spec.Object) []reason {
	if !hasFrozenController(w) {
		return nil
	}
	text := "its controller, " + w.Overview().Controller + ", is stopped, so nothing is done and the status may be old; continue that process, or kill it"
	return []reason{{"frozen", text}}
}
