package doctor

import (
	"fmt"
	"slices"
)

// Name says what a Check is about.
type Name string

// The checks, in the order of a Report.
const (
	Scheduler        Name = "scheduler"         // a leader answers
	Credentials      Name = "credentials"       // the user may create and kill jobs of the role
	Settings         Name = "settings"          // the scheduler accepts the environment and the tier
	Fence            Name = "fence"             // a cron job can bar a launch that is late
	GPUs             Name = "gpus"              // the scheduler allows GPUs, and an agent offers one
	Jobs             Name = "jobs"              // a task runs and succeeds
	User             Name = "user"              // the agent has a Unix user for the role
	ExitCodes        Name = "exit-codes"        // a failed task's exit code arrives
	Observer         Name = "observer"          // a task's files can be read
	Route            Name = "route"             // a task reaches the controller, for barriers and large files
	Fetch            Name = "fetch"             // a task can download and unpack files
	SharedDir        Name = "shared-dir"        // tasks on different agents see each other's files
	ContainerRuntime Name = "container-runtime" // a container runtime is installed and usable
	Image            Name = "image"             // Options.Image runs
)

// essentials are what every job needs.
var essentials = []Name{Scheduler, Credentials, Settings, Jobs, ExitCodes}

// Result is how a Check came out.
type Result string

// The results.
const (
	Works   Result = "works"
	Fails   Result = "fails"
	Skipped Result = "skipped"
)

// Check is one finding. The wording of its texts may change, and they may quote
// the cluster, so clean them before they reach a terminal.
type Check struct {
	Name   Name   `json:"name"`
	Result Result `json:"result"`
	// Detail says what was seen, or why the check was skipped.
	Detail string `json:"detail"`
	// Missing names the flags, programs or permissions that a failure comes from, where that is known.
	Missing []string `json:"missing,omitempty"`
	// Advice says what to do. A check that works may have some too.
	Advice string `json:"advice,omitempty"`
}

// Report is what Run has found.
type Report struct {
	Cluster string `json:"cluster"`
	Role    string `json:"role"`
	// PlainJobsRun says that a job with no image, barrier or other extra runs and gets its true verdict.
	PlainJobsRun bool    `json:"plainJobsRun"`
	Checks       []Check `json:"checks"`
}

// Check returns the check of that name, or the zero Check if Run ended before it.
func (r *Report) Check(name Name) Check {
	if i := slices.IndexFunc(r.Checks, func(c Check) bool { return c.Name == name }); i >= 0 {
		return r.Checks[i]
	}
	return Check{}
}

func (r *Report) add(check Check) {
	r.Checks = append(r.Checks, check)
	r.PlainJobsRun = !slices.ContainsFunc(essentials, func(name Name) bool { return r.Check(name).Result != Works })
}

// lacking returns the first of some checks that has been made and has not passed, or "".
func (r *Report) lacking(needs []Name) Name {
	for _, name := range needs {
		if result := r.Check(name).Result; result == Fails || result == Skipped {
			return name
		}
	}
	return ""
}

func works(format string, args ...any) Check {
	return Check{Result: Works, Detail: fmt.Sprintf(format, args...)}
}

func fails(format string, args ...any) Check {
	return Check{Result: Fails, Detail: fmt.Sprintf(format, args...)}
}

func skipped(format string, args ...any) Check {
	return Check{Result: Skipped, Detail: fmt.Sprintf(format, args...)}
}

func (c Check) missing(what ...string) Check {
	c.Missing = what
	return c
}

func (c Check) advise(format string, args ...any) Check {
	c.Advice = fmt.Sprintf(format, args...)
	return c
}
