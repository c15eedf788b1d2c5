package training

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/spec"
)

// What a training task reserves when its Resources do not say.
const (
	DefaultCPU    spec.Cores = 1
	DefaultMemory            = 4 * spec.GiB
	DefaultDisk              = 10 * spec.GiB
)

// DefaultPodGracefulDeletionTimeoutSec is how long a task on an unreachable agent is waited for when
// its Task does not say. It is Kubernetes's toleration of an unreachable node.
const DefaultPodGracefulDeletionTimeoutSec = 300

// Job is what all kinds have. Only Metadata.Name is required.
type Job struct {
	Metadata  spec.Metadata
	Aurora    spec.Aurora
	RunPolicy spec.RunPolicy
	// Queue and Priority are those of a Framework.
	Queue    string
	Priority int32
	// SharedDir is a path that every agent has mounted: the place for checkpoints.
	SharedDir string
	// BarrierTimeoutSeconds is how long the job may be partly placed before it frees
	// what it holds and tries again later. It is 600 when nil.
	BarrierTimeoutSeconds *int
	// CleanPodPolicy says what becomes of the other tasks when those that decide the job have succeeded.
	CleanPodPolicy CleanPodPolicy
}

// CleanPodPolicy has Kubeflow's values. Servers, and all tasks of a job that has failed, are stopped under each of them.
type CleanPodPolicy string

// The policies. CleanNone, the default, gives workers and evaluators RunPolicy.FinishTimeoutSeconds to finish. The others stop them.
const (
	CleanNone    CleanPodPolicy = "None"
	CleanRunning CleanPodPolicy = "Running"
	CleanAll     CleanPodPolicy = "All"
)

// Replicas is one role of a job, and becomes the TaskRole with its name in lower case.
// A job lacks the roles that are nil.
type Replicas struct {
	// Count is 1 when zero.
	Count int
	// RestartPolicy is the kind's default when empty.
	RestartPolicy RestartPolicy
	// Task gains the kind's port, as its first, and the kind's variables, over which its own
	// take precedence. Of its RetryPolicy only the delays may be set.
	Task spec.Task
}

// kind is what sets one kind of job apart before its own rules apply.
type kind struct {
	// field holds the roles in a manifest.
	field   string
	port    string
	restart RestartPolicy
}

// role is Replicas under Kubeflow's name for them.
type role struct {
	name string
	*Replicas
	single bool
}

// builder keeps the first error, so that a kind's rules can follow one another plainly.
type builder struct {
	kind
	*spec.Framework
	// single has the TaskRoles that must have one task.
	single map[string]bool
	// waits is false if a success stops every task.
	waits bool
	err   error
}

// newBuilder starts a gang of those roles that are present.
func newBuilder(k kind, job Job, roles ...role) *builder {
	f := &spec.Framework{APIVersion: spec.APIVersion, Kind: spec.KindFramework, Metadata: job.Metadata, Spec: spec.FrameworkSpec{
		Aurora: job.Aurora, Queue: job.Queue, Priority: job.Priority, RunPolicy: job.RunPolicy, SharedDir: job.SharedDir, RestartScope: spec.RestartGang,
		Barrier: &spec.Barrier{TimeoutSeconds: job.BarrierTimeoutSeconds, RetryUntilPassed: true},
	}}
	roles = slices.DeleteFunc(roles, func(r role) bool { return r.Replicas == nil })
	for _, r := range roles {
		f.Spec.TaskRoles = append(f.Spec.TaskRoles, spec.TaskRole{Name: strings.ToLower(r.name), TaskNumber: new(cmp.Or(r.Count, 1)), Task: r.Task})
	}
	b := &builder{kind: k, Framework: f.Clone(), single: map[string]bool{}}
	b.require(len(roles) > 0, k.field, "needs at least one replica")
	b.waits = cmp.Or(job.CleanPodPolicy, CleanNone) == CleanNone
	b.require(b.waits || job.CleanPodPolicy == CleanRunning || job.CleanPodPolicy == CleanAll,
		"spec.runPolicy.cleanPodPolicy", "must be All, Running or None, not %.60q", job.CleanPodPolicy)
	b.require(b.waits || job.RunPolicy.FinishTimeoutSeconds == nil, "spec.runPolicy.finishTimeoutSeconds",
		"cannot be combined with cleanPodPolicy %s, which waits for no task; keep one of them", job.CleanPodPolicy)
	for i, r := range roles {
		path, taskRole := k.field+"."+r.name, &b.Spec.TaskRoles[i]
		b.require(r.Count >= 0, path+".replicas", "must not be negative")
		b.require(r.Count <= 1 || !r.single, path+".replicas", "must be 1, not %d", r.Count)
		b.single[taskRole.Name] = r.single
		b.restartBy(path+".restartPolicy", taskRole, cmp.Or(r.RestartPolicy, k.restart))

		task := &taskRole.Task
		task.Ports = slices.Insert(slices.DeleteFunc(task.Ports, func(name string) bool { return name == k.port }), 0, k.port)
		task.Resources.CPU = cmp.Or(task.Resources.CPU, DefaultCPU)
		task.Resources.Memory = cmp.Or(task.Resources.Memory, DefaultMemory)
		task.Resources.Disk = cmp.Or(task.Resources.Disk, DefaultDisk)
		task.PodGracefulDeletionTimeoutSec = cmp.Or(task.PodGracefulDeletionTimeoutSec, new(DefaultPodGracefulDeletionTimeoutSec))
	}
	return b
}

func (b *builder) require(ok bool, path, format string, args ...any) {
	if !ok && b.err == nil {
		b.err = &spec.FieldError{Field: path, Message: fmt.Sprintf(format, args...)}
	}
}

// templates maps a variable, or a file, to a roster template.
type templates = map[string]string

// withDefaults returns own with those of the defaults that it lacks.
func withDefaults(own, defaults templates) templates {
	all := maps.Clone(defaults)
	maps.Copy(all, own)
	return all
}

// set gives variables to the tasks of a TaskRole, if the job has it.
func (b *builder) set(name string, env templates) {
	if r := b.Spec.TaskRole(name); r != nil {
		r.Task.Roster.Env = withDefaults(r.Task.Roster.Env, env)
	}
}

func (b *builder) setAll(env templates) {
	for _, r := range b.Spec.TaskRoles {
		b.set(r.Name, env)
	}
}

// first returns a template for a form, such as "host", of task 0 of a TaskRole.
func first(name, form string) string { return "{{with " + name + " 0}}{{" + form + "}}{{end}}" }

// sole is first for a TaskRole that must have one task. Validation then refuses to scale it.
func sole(name, form string) string { return "{{with " + name + "}}{{" + form + "}}{{end}}" }

// each returns a template that repeats body for every task of a TaskRole, with commas between.
func each(name, body string) string { return "{{each " + name + ` ","}}` + body + "{{end}}" }

// cluster returns a template for a JSON object that lists body for the tasks of every TaskRole.
func (b *builder) cluster(body string) string {
	var lists []string
	for _, r := range b.Spec.TaskRoles {
		list := each(r.Name, body)
		if b.single[r.Name] {
			list = "{{with " + r.Name + "}}" + body + "{{end}}"
		}
		lists = append(lists, `"`+r.Name+`":[`+list+"]")
	}
	slices.Sort(lists)
	return "{" + strings.Join(lists, ",") + "}"
}

// ownTask is the member by which a JSON configuration tells a task who it is.
const ownTask = `"task":{"type":"{{FC_TASKROLE_NAME}}","index":{{index}}}`

// succeedWith lets the first of these TaskRoles that the job has decide its success.
// With none of them, the job succeeds when every task has.
func (b *builder) succeedWith(rule spec.SuccessRule, names ...string) {
	for _, name := range names {
		if r := b.Spec.TaskRole(name); r != nil {
			r.FrameworkAttemptCompletionPolicy.SucceedsWith = rule
			return
		}
	}
}

// await says how a TaskRole, if the job has it, is waited for after the job's success. Any other is stopped.
func (b *builder) await(name string, how spec.AfterSuccess) {
	r := b.Spec.TaskRole(name)
	switch {
	case r == nil:
	case b.waits:
		r.FrameworkAttemptCompletionPolicy.AfterSuccess = how
	default:
		r.FrameworkAttemptCompletionPolicy.AfterSuccess = spec.AfterSuccessStop
	}
}

func (b *builder) finish() (*spec.Framework, error) {
	if b.err == nil {
		b.err = b.Validate()
	}
	if b.err != nil {
		return nil, b.err
	}
	return b.Framework, nil
}
