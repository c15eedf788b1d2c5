package spec

// ContainerRuntime names the program on the agents that runs a process in its image.
type ContainerRuntime string

// The container runtimes.
const (
	// RuntimeAuto takes the first of Apptainer, Podman and Docker that works on each agent.
	RuntimeAuto      ContainerRuntime = "auto"
	RuntimeApptainer ContainerRuntime = "apptainer"
	RuntimePodman    ContainerRuntime = "podman"
	RuntimeDocker    ContainerRuntime = "docker"
	// RuntimeMesos hands the image to Aurora, for a site whose Mesos can run it. A task then
	// has one image, which needs bash and coreutils, and every process needs a command.
	RuntimeMesos ContainerRuntime = "mesos"
)

// PullPolicy says when an agent asks the registry for an image.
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
