// Package translate turns the TaskRoles of a Framework into Aurora jobs, with the
// bash that runs around the user's commands on an agent.
//
// Thermos reports every failure as "Task failed.", so each process runs in a wrapper
// that writes its exit code to a file, and the task's health check fails with that
// file as its output. Package report reads the status message that results. The wrapper
// also starts the process's container, so Thermos always runs on the agent itself.
package translate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/internal/roster"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
	"github.com/substorm-dev/substorm/thermos"
)

// Site is what a job needs to know of the controller that launches it.
type Site struct {
	// Endpoint is the host:port at which tasks download their files and pass the barrier.
	Endpoint string
	// SharedDir is used when the spec has none. It may be empty.
	SharedDir string
	// Runtime is used when the spec names no container runtime. It may be empty.
	Runtime spec.ContainerRuntime
	// RuntimeEnv has variables for the container runtime and for downloads.
	RuntimeEnv map[string]string
	// SharedDirReader is the Unix user who will want what is in SharedDir. A task that runs as
	// that user closes the directory to all others.
	SharedDirReader *int
	// Embedded says that the agent is the user's own machine, where no GPU belongs to somebody else.
	Embedded bool
	// Content returns a file whose Content is nil. It is asked only for embedded files.
	Content func(sha256 string) ([]byte, error)
}

// translation is the making of one job.
type translation struct {
	framework *spec.Framework
	launch    record.Launch
	site      Site
	content   func(spec.File) ([]byte, error)
	task      *spec.Task
	// at is the task's path in the spec.
	at string

	placeholders []placeholder
	variables    []variable
	runtime      spec.ContainerRuntime
	processes    []*process
	// inherited has the task's own variables, of which every process has a copy.
	inherited []assignment
	// servers are the TaskRoles that the task needs Running.
	servers []string
	// carried prints their addresses, for when the controller cannot be asked. It may be empty.
	carried string
	// lists has the TaskRole that each of the barrier's lists describes, once they have been asked for.
	lists     map[string]string
	sharedDir string
	// siteGrowth is what the Site adds to each process.
	siteGrowth int
}

// Job returns the job for a launch, the same every time. f must have its defaults set
// and have passed Validate and Check; then only Site.Content, or a Site.Runtime of mesos, can cause an error.
// Of f's status it reads only the tasks of the TaskRole's [roster.Servers].
func Job(f *spec.Framework, l record.Launch, site Site) (realis.Job, error) {
	role := slices.IndexFunc(f.Spec.TaskRoles, func(r spec.TaskRole) bool { return r.Name == l.TaskRole })
	if role < 0 {
		return realis.Job{}, fmt.Errorf("%s has no task role %q", f.Key(), l.TaskRole)
	}
	t := translation{framework: f, launch: l, site: site, content: site.storedContent}
	withAddresses := t
	if withAddresses.carried = carriedLists(f, &f.Spec.TaskRoles[role]); withAddresses.carried != "" {
		// Check leaves no room for them, so a job that is at a limit of size goes without.
		if job, err := withAddresses.job(role); err == nil {
			return job, nil
		}
	}
	return t.job(role)
}

func (t *translation) job(role int) (realis.Job, error) {
	job, document, err := t.draft(role)
	if err != nil {
		return realis.Job{}, err
	}
	// The spec has been checked and its text quoted, so loading the document again at each launch could only find a fault in this package.
	// The tests validate every document that they make.
	job.Task.Executor.Data, err = document.EncodeUnchecked()
	if err != nil {
		return realis.Job{}, fieldError(t.at, "%v", err)
	}
	return job, nil
}

// draft returns the job without its document, which costs far more to encode than to make.
func (t *translation) draft(role int) (job realis.Job, document thermos.Executor, err error) {
	f, l := t.framework, t.launch
	t.task, t.at = &f.Spec.TaskRoles[role].Task, item("spec.taskRoles", role)+".task"
	t.servers = roster.Servers(&f.Spec.TaskRoles[role])
	t.runtime = cmp.Or(f.Spec.Aurora.ContainerRuntime, t.site.Runtime, spec.RuntimeAuto)
	t.placeholders = t.listPlaceholders()
	if t.sharedDir, err = t.fillSharedDir(f.Spec.SharedDir); err != nil {
		return job, document, err
	}
	if t.sharedDir == "" {
		t.sharedDir, t.siteGrowth = t.site.SharedDir, len(quote(t.site.SharedDir))
	}
	t.variables, t.processes = t.listVariables(), t.listProcesses()
	t.inherited = t.encodeVariables(t.task.Env, t.at+".env.", nil)
	container, err := t.mesosContainer()
	if err != nil {
		return job, document, err
	}
	fetch, err := t.mesosFetch()
	if err != nil {
		return job, document, err
	}

	document, err = t.document()
	if err != nil {
		return job, document, err
	}
	r := t.task.Resources
	return realis.Job{
		Key:       realis.JobKey{Role: f.Spec.Aurora.Role, Environment: f.Spec.Aurora.Environment, Name: l.Name},
		Instances: l.Count,
		Task: realis.TaskConfig{
			Resources:   realis.Resources{CPU: float64(r.CPU), RAMMB: megabytes(r.Memory), DiskMB: megabytes(r.Disk), GPU: int64(r.GPU)},
			Ports:       slices.Clone(t.task.Ports),
			Tier:        f.Spec.Aurora.Tier,
			MaxFailures: 1,
			// Otherwise Aurora replaces a partitioned task while it still runs.
			PartitionPolicy: &realis.PartitionPolicy{Reschedule: false},
			Metadata:        Labels(f, l),
			Constraints:     Constraints(t.task),
			Fetch:           fetch,
			Container:       container,
			Executor:        realis.Executor{Name: thermos.ExecutorName},
		},
	}, document, nil
}

func megabytes(size spec.Bytes) int64 { return int64((size + spec.MiB - 1) / spec.MiB) }

// Constraints returns those of a task as Aurora takes them, in order of name.
func Constraints(task *spec.Task) []realis.Constraint {
	var list []realis.Constraint
	for _, name := range slices.Sorted(maps.Keys(task.Constraints)) {
		c := task.Constraints[name]
		list = append(list, realis.Constraint{Name: name, Values: withScalars(c.Values), Negated: c.Negated, Limit: c.Limit})
	}
	return list
}
