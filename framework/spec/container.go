package spec

// ContainerRuntime names the program on the agents that runs a process in its image.
//
// A container is removed when its process ends. If a task is killed outright, the user's next container on that
// agent clears up after it. A short image name means Docker Hub, or an image that was built on the agent, and a
// registry on loopback may use plain HTTP. Podman and Docker let a container write only where its image lets any
// user. As root, Podman needs crun to stay in the task's cgroup, and does not start without it.
//
// Docker ends a container with its first process. What a shell leaves running still has its 5 s, but then gets no
// SIGTERM, and what another program leaves running ends at once. Where the daemon is in a virtual machine, as on
// macOS, the latter holds for every command. Where it is rootless, the task's user is called root inside.
type ContainerRuntime string

// The container runtimes.
const (
	// RuntimeAuto takes the first of Apptainer, Podman and Docker that works on each agent.
	RuntimeAuto ContainerRuntime = "auto"
	// RuntimeApptainer needs Apptainer 1.4 and user namespaces.
	RuntimeApptainer ContainerRuntime = "apptainer"
	// RuntimePodman needs Podman 4, and subordinate ids for the task's user.
	RuntimePodman ContainerRuntime = "podman"
	// RuntimeDocker needs a daemon that the task's user may use.
	RuntimeDocker ContainerRuntime = "docker"
	// RuntimeMesos hands the image to Aurora, for a site whose Mesos can run it. A task then
	// has one image, which needs bash and coreutils, and every process needs a command.
	RuntimeMesos ContainerRuntime = "mesos"
)

// PullPolicy says when an agent asks the registry for an image. An image with a digest is never pulled twice.
// RuntimeMesos leaves pulling to Mesos, and refuses PullAlways and PullNever for a tag.
type PullPolicy string

// The pull policies.
const (
	// PullIfNotPresent, the default, pulls an image only if the task's user does not have it on the agent.
	PullIfNotPresent PullPolicy = "IfNotPresent"
	// PullAlways pulls it anew on each agent, once for a Framework or for all the trials of an Experiment.
	PullAlways PullPolicy = "Always"
	// PullNever fails the task where the image is missing.
	PullNever PullPolicy = "Never"
)

// Volume is a directory or a file that a container sees at MountPath. It has exactly
// one of HostPath, SandboxPath and Memory.
type Volume struct {
	// HostPath is an absolute path on the agent. The task fails if it is missing.
	HostPath string `json:"hostPath,omitempty"`
	// SandboxPath is a path in the task's sandbox. If it is missing, it is made as a directory.
	SandboxPath string `json:"sandboxPath,omitempty"`
	// Memory names a directory in the agent's memory, which the task's processes share until it ends.
	Memory string `json:"memory,omitempty"`
	// SubPath mounts only this part of the source. If it is missing, it is made as a directory.
	SubPath string `json:"subPath,omitempty"`

	// MountPath is an absolute path in the container.
	MountPath string `json:"mountPath"`
	// ReadOnly keeps the container from writing to it.
	ReadOnly bool `json:"readOnly,omitempty"`
	// Create makes a HostPath that is missing, as a directory.
	Create bool `json:"create,omitempty"`
	// Optional leaves the volume out where its HostPath is missing.
	Optional bool `json:"optional,omitempty"`
}

// HasImage reports whether any of the task's processes runs in a container.
func (t *Task) HasImage() bool {
	for _, p := range t.allProcesses() {
		if t.ImageOf(&p) != "" {
			return true
		}
	}
	return false
}
