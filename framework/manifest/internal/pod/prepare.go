package pod

import (
	"fmt"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/internal/roster"
	"github.com/substorm-dev/substorm/framework/spec"
)

// volumeProcess cannot be a container's name in Kubernetes.
const volumeProcess = "make_volumes"

// typedPath is a hostPath that names its type, and the option of test(1) for that.
type typedPath struct {
	path       text
	kind, test string
}

// preparation returns the process that does for the volumes what a mount alone does not.
// It runs on the agent, since an image may have no shell.
func (c *converter) preparation() (p spec.Process, needed bool) {
	var steps []string
	// A script into which the sandbox's path was put, unquoted, would act on other files if that path held a space.
	if c.inScript {
		steps = append(steps, `case $SUBSTORM_SANDBOX in *[][:space:]\'\"\\\$\;\&\|\<\>\(\)\*\?\`+"`"+`[]*) `+
			`echo "a volume's path cannot be put into a script: the sandbox's path has a space or shell character: $SUBSTORM_SANDBOX" >&2; exit 210;; esac`)
	}
	for _, h := range c.typedPaths {
		steps = append(steps, h.check())
	}
	if len(c.directories) > 0 {
		step := "mkdir -p"
		for _, dir := range slices.Compact(slices.Sorted(slices.Values(c.directories))) {
			step += " " + dir.shellWord()
		}
		if c.barrierDir != "" { // only the barrier can write this file
			step += ` && cd "$SUBSTORM_SANDBOX" && cp ` + roster.FrameworkFile + " " + text(c.barrierDir).shellWord()
		}
		steps = append(steps, step)
	}
	return spec.Process{
		Name: volumeProcess, Command: spec.Shell(strings.Join(steps, "\n")), EnvFrom: c.directorySources,
		OnAgent: slices.ContainsFunc(c.all, func(m *member) bool { return m.contained }),
	}, len(steps) > 0
}

// check leaves a path that is missing to the mount, which has a completion code for that.
func (h typedPath) check() string {
	word, create := h.path.shellWord(), ""
	if h.kind == "FileOrCreate" {
		create = fmt.Sprintf("[ -e %s ] || : >>%[1]s; ", word)
	}
	return create + fmt.Sprintf(`[ ! -e %s ] || [ %s %[1]s ] || { echo the hostPath %[1]s on "$SUBSTORM_HOST" is not of the type %[3]s >&2; exit 210; }`, word, h.test, h.kind)
}
