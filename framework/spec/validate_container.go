package spec

import (
	"path"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/internal/lazy"
)

const maxVolumes = 200

var (
	imageName  = nameRule{lazy.Regexp(`^\w[\w./:@-]*$`), 1000, "an image reference such as python:3.12"}
	memoryName = nameRule{processName.pattern, 100, processName.says}
)

func (c *checker) containerRuntime(at string, runtime ContainerRuntime) {
	known := []ContainerRuntime{"", RuntimeAuto, RuntimeApptainer, RuntimePodman, RuntimeDocker, RuntimeMesos}
	c.require(slices.Contains(known, runtime), at, "must be auto, apptainer, podman, docker or mesos, not %.60q", runtime)
}

// program checks what a process runs: a command, or the entry point of its image.
func (c *checker) program(at string, t *Task, p *Process) {
	if !p.Command.IsZero() || t.ImageOf(p) == "" {
		c.command(at+".command", p.Command)
		c.require(len(p.Args) == 0, at+".args", "are for an image's entry point; with a command, write them in its list")
	}
	for i, arg := range p.Args {
		c.text(item(at+".args", i), arg)
	}
}

func (c *checker) image(at, image string, policy PullPolicy) {
	if image != "" {
		c.name(at+".image", image, imageName)
	}
	known := []PullPolicy{"", PullAlways, PullIfNotPresent, PullNever}
	c.require(slices.Contains(known, policy), at+".imagePullPolicy", "must be Always, IfNotPresent or Never, not %.60q", policy)
}

func (c *checker) volumes(at string, volumes []Volume, hasImage bool) {
	c.require(len(volumes) == 0 || hasImage, at, "need an image, because only a container can have a mount; on the agent, use the path itself")
	c.require(len(volumes) <= maxVolumes, at, "has %d volumes; the limit is %d", len(volumes), maxVolumes)
	seen := map[string]bool{}
	for i, v := range volumes {
		field := item(at, i)
		sources := slices.DeleteFunc([]string{v.HostPath, v.SandboxPath, v.Memory}, func(source string) bool { return source == "" })
		c.require(len(sources) == 1, field, "needs exactly one of hostPath, sandboxPath and memory")
		c.text(field, v.HostPath+v.SandboxPath+v.SubPath+v.MountPath)
		c.require(v.HostPath == "" || path.IsAbs(v.HostPath), field+".hostPath", "must be an absolute path")
		c.require(v.SandboxPath == "" || isLocalPath(path.Clean(v.SandboxPath)), field+".sandboxPath", "must be a path inside the sandbox")
		if v.Memory != "" {
			c.name(field+".memory", v.Memory, memoryName)
		}
		c.require(!path.IsAbs(v.SubPath) && !slices.Contains(strings.Split(v.SubPath, "/"), ".."), field+".subPath", "must be a relative path without ..")
		c.require(v.HostPath != "" || !v.Create && !v.Optional, field, "needs a hostPath for create or optional")

		mount := path.Clean(v.MountPath)
		c.require(path.IsAbs(mount) && mount != "/", field+".mountPath", "must be an absolute path other than /")
		c.require(!seen[mount], field+".mountPath", "another volume is mounted at %s", mount)
		seen[mount] = true
	}
}
