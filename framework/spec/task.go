package spec

import "cmp"

// Task describes each task of a TaskRole. It has a Command or Processes, or only an Image.
//
// Commands, variables and paths reach the process byte for byte, except for the
// placeholders {{FC_FRAMEWORK_NAMESPACE}}, {{FC_FRAMEWORK_NAME}},
// {{FC_TASKROLE_NAME}}, {{FC_TASK_INDEX}}, {{FC_CONFIGMAP_NAME}} and {{FC_POD_NAME}}.
// To pass one of those as text, put "!" before its name: {{!FC_POD_NAME}} arrives as {{FC_POD_NAME}}.
type Task struct {
	// RetryPolicy decides whether a task that has ended runs again. By default it does not.
	RetryPolicy RetryPolicy `json:"retryPolicy,omitzero"`
	Resources   Resources   `json:"resources,omitzero"`

	// Command runs as the task's one process, named MainProcess. Text runs in bash, and a list is a program and its
	// arguments, with no shell.
	Command Command `json:"command,omitzero"`
	// Args replace the arguments of the image's entry point, where there is no Command.
	Args []string `json:"args,omitempty"`
	// Processes share the sandbox, in place of a Command. At least one must be neither ephemeral nor final.
	Processes []Process `json:"processes,omitempty"`
	// Order lists chains of process names. Each process starts when those before it have succeeded, or for a sidecar are up.
	// When nil, ordinary processes run in list order, and with an empty list they run together. Final processes that no
	// chain names run in list order.
	Order [][]string `json:"order,omitzero"`

	// Env has the variables of every process.
	Env map[string]string `json:"env,omitempty"`
	// EnvFromFile maps a variable to a path on the agent, read when a process
	// starts. It is the way to pass a secret: anyone can read a job's configuration.
	EnvFromFile map[string]string `json:"envFromFile,omitempty"`
	// Roster has variables and files that the barrier fills in from the addresses of the other tasks.
	Roster Roster `json:"roster,omitzero"`
	// WorkingDir is absolute, or relative to the sandbox, which is the default.
	WorkingDir string `json:"workingDir,omitempty"`
	// Ports are names, for which Aurora picks the numbers. The task sees the port named "rpc" as PORT_RPC.
	Ports []string `json:"ports,omitempty"`
	// Files are placed in the sandbox before any process starts. A spec file gives the path of each file or directory,
	// relative to itself.
	Files []File `json:"files,omitempty"`
	// Fetch lists what is downloaded into the sandbox before any process starts.
	Fetch []Fetch `json:"fetch,omitempty"`
	// Image is the container image of every process that names none of its own.
	Image string `json:"image,omitempty"`
	// ImagePullPolicy holds for every process that has none of its own. It is PullIfNotPresent when empty.
	ImagePullPolicy PullPolicy `json:"imagePullPolicy,omitempty"`
	// Volumes are mounted for each process that has an image.
	Volumes []Volume `json:"volumes,omitempty"`
	// Constraints are keyed by agent attribute, such as "host" or "rack".
	Constraints map[string]Constraint `json:"constraints,omitempty"`
	HealthCheck *HealthCheck          `json:"healthCheck,omitempty"`

	// TimeoutSeconds limits one attempt, which is then stopped and fails with CodeTimedOut. The agent counts from when the
	// task starts there, so the time includes pulling, fetching and the barrier, but not waiting to be placed.
	TimeoutSeconds *int `json:"timeoutSeconds,omitempty"`
	// KillGraceSeconds is the time from SIGTERM to SIGKILL, from 0 to 55. It is 30 when nil.
	KillGraceSeconds *int `json:"killGraceSeconds,omitempty"`
	// PodGracefulDeletionTimeoutSec writes off a task that has been dying or
	// partitioned for this long, so that its successor may start while it still
	// runs. When nil, the controller waits for as long as Aurora shows the task.
	PodGracefulDeletionTimeoutSec *int `json:"podGracefulDeletionTimeoutSec,omitempty"`
	// HideLogTail keeps the end of a failed process's output out of the Framework's
	// status, and away from failure rules.
	HideLogTail bool `json:"hideLogTail,omitempty"`
}

// MainProcess is the name of the process that runs a Task's Command.
const MainProcess = "main"

// allProcesses returns Processes, or the one process that Command stands for.
func (t *Task) allProcesses() []Process {
	if len(t.Processes) > 0 {
		return t.Processes
	}
	return []Process{{Name: MainProcess, Command: t.Command, Args: t.Args}}
}

// ImageOf returns the image in which one of the task's processes runs, or "" if it runs on the agent.
func (t *Task) ImageOf(p *Process) string {
	if p.OnAgent {
		return ""
	}
	return cmp.Or(p.Image, t.Image)
}

// hasLimit reports whether a constraint limits the tasks per attribute value.
// Aurora counts those per job, so such a TaskRole is always one job.
func (t *Task) hasLimit() bool {
	for _, c := range t.Constraints {
		if c.Limit > 0 {
			return true
		}
	}
	return false
}

// Process is one of the programs that share a task's sandbox.
type Process struct {
	// Name has up to 100 letters, digits, underscores, dots and hyphens. The prefix "substorm-" is reserved.
	Name string `json:"name"`
	// Command is like the task's. It may be left out where the process has an image, whose entry point then runs.
	Command Command `json:"command,omitzero"`
	// Args replace the arguments of the image's entry point, where there is no Command.
	Args []string `json:"args,omitempty"`
	// Image takes precedence over the task's.
	Image string `json:"image,omitempty"`
	// ImagePullPolicy takes precedence over the task's.
	ImagePullPolicy PullPolicy `json:"imagePullPolicy,omitempty"`
	// OnAgent runs the process outside any container, even if the task has an Image.
	OnAgent bool `json:"onAgent,omitempty"`
	// InImageDir starts a Command that has no WorkingDir in the image's directory, as
	// Kubernetes does, and not in the sandbox. An entry point always starts there.
	InImageDir bool `json:"inImageDir,omitempty"`
	// Volumes are mounted beside the task's, and replace those with the same Volume.MountPath.
	Volumes []Volume `json:"volumes,omitempty"`
	// Daemon runs the process again whenever it exits with 0. Nothing can be ordered after it, unless it is a sidecar.
	Daemon bool `json:"daemon,omitempty"`
	// Ephemeral neither keeps the task alive nor fails it, and is stopped after the others have ended. A process that is
	// both a Daemon and Ephemeral is a sidecar. Only ephemeral processes can be ordered after one that is no sidecar.
	Ephemeral bool `json:"ephemeral,omitempty"`
	// StartupCheck says when a sidecar is up. Without one, it is up once it has started.
	// A sidecar that fails the check is stopped, which counts as a failed run.
	StartupCheck *HealthCheck `json:"startupCheck,omitempty"`
	// Final runs when the others have ended, however they did, and sees SUBSTORM_EXIT_CODE.
	// Its failure fails a task that had succeeded.
	Final bool `json:"final,omitempty"`
	// TimeoutSeconds limits each run, from the start of its command. A run that takes longer is stopped, and has failed with CodeTimedOut.
	TimeoutSeconds *int `json:"timeoutSeconds,omitempty"`
	// MaxFailures is the number of failed runs that fails the process, from 1 to 100. It is 1 when nil.
	MaxFailures *int `json:"maxFailures,omitempty"`
	// MinDuration is the pause in seconds between two runs, and 5 when nil.
	MinDuration *int `json:"minDuration,omitempty"`
	// Env takes precedence over the task's.
	Env map[string]string `json:"env,omitempty"`
	// WorkingDir takes precedence over the task's.
	WorkingDir string `json:"workingDir,omitempty"`
	// EnvFrom reads variables from files on the agent each time the process starts.
	// A later source wins over an earlier one, and Env wins over all.
	EnvFrom []EnvSource `json:"envFrom,omitempty"`
	// ExpandVariables applies Kubernetes's rule to a Command that is a list, and to Args, Env, WorkingDir and each
	// Volume.SubPath: $$ becomes $, and $(NAME) becomes the value of NAME if Substorm sets that variable or reads it from a
	// file, and stays as written otherwise.
	ExpandVariables bool `json:"expandVariables,omitempty"`
}

// IsSidecar reports whether the process runs beside the others for as long as they do.
func (p *Process) IsSidecar() bool { return p.Daemon && p.Ephemeral }

// EnvSource is a file or a directory on the agent that holds variables. Their values never enter a job.
type EnvSource struct {
	// Name is the variable that gets the text of the file at Path. Without a Name,
	// Path is a directory, and each file in it gives a variable of its own name.
	Name string `json:"name,omitempty"`
	// Path is the file or the directory on the agent.
	Path string `json:"path"`
	// Prefix goes before each name that a directory gives.
	Prefix string `json:"prefix,omitempty"`
	// Optional passes over a Path that does not exist.
	Optional bool `json:"optional,omitempty"`
}

// Resources is what one task reserves.
type Resources struct {
	// CPU is a number of cores, such as 2, 0.5 or 500m, from 0.001 to 100000. The default is 1.
	CPU Cores `json:"cpu,omitempty"`
	// Memory is a Kubernetes quantity, such as 256Mi or 2G, from 1Mi to 1Pi. The default is 1Gi.
	Memory Bytes `json:"memory,omitempty"`
	// Disk is the size of the sandbox, logs included. It has the range and the default of Memory.
	Disk Bytes `json:"disk,omitempty"`
	// GPU is a number of whole GPUs, up to 1024.
	GPU int `json:"gpu,omitempty"`
}

// HealthCheck fails a task that stops answering. It has a Command or HTTP. The
// task counts as running once the check has passed.
type HealthCheck struct {
	// Process names the process to check, and the check runs only while that does. When empty, the check begins with the
	// last process in the order, and moves to another if that one succeeds while others go on. A StartupCheck has none.
	Process string `json:"process,omitempty"`
	// Command runs with the process's variables, and in its container if it has one; exit 0
	// is healthy. On the agent it starts in the sandbox, or in a named process's directory.
	Command Command `json:"command,omitzero"`
	// OnAgent runs Command outside the process's container.
	OnAgent bool `json:"onAgent,omitempty"`
	// HTTP checks by a request, in place of a Command.
	HTTP *HTTPCheck `json:"http,omitempty"`
	// InitialIntervalSeconds is how long failures are forgiven from the start of each run of the process. It is 15 when
	// nil.
	InitialIntervalSeconds *int `json:"initialIntervalSeconds,omitempty"`
	// IntervalSeconds is the time between two checks. It is 10 when nil.
	IntervalSeconds *int `json:"intervalSeconds,omitempty"`
	// TimeoutSeconds is how long one check may take. It is 5 when nil.
	TimeoutSeconds *int `json:"timeoutSeconds,omitempty"`
	// MaxConsecutiveFailures is how many failures in a row are allowed: 2 when nil.
	MaxConsecutiveFailures *int `json:"maxConsecutiveFailures,omitempty"`
}

// HTTPCheck passes when a GET on the task's own port answers 2xx or 3xx.
type HTTPCheck struct {
	// Port is one of the task's Ports.
	Port string `json:"port"`
	// Path is what the request asks for. It is /health when empty.
	Path string `json:"path,omitempty"`
}
