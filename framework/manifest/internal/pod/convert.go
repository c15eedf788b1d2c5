// Package pod turns a Kubernetes pod template into a task.
//
// Each container becomes a process. A field that has no Aurora equivalent is an error
// where dropping it would change the result, and is otherwise listed as ignored.
// Nothing here depends on the kind of document that holds the template.
//
// The first container to fail ends the task. A task reserves the sum of its containers and sidecars, or an init
// container with the sidecars before it if that is more. The task's own fields win over the pod's. A startupProbe says
// when a sidecar is up, and for another container gives its livenessProbe time to fail. Claims and Secrets become
// paths on the agents, and a name or a key cannot lead out of their roots. A process named make_volumes runs first, on
// the agent, to make directories and to check the types of host paths, and fails the task with code 210.
package pod

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/yamldoc"
)

// Options is what the document around a template decides.
type Options struct {
	// RestartPolicy applies when the template names none. It is Never when empty.
	RestartPolicy RestartPolicy
	// Aliases gives each container further names for variables that Substorm sets.
	Aliases map[string]string
	// Overridden has the variables of the task that win over a container's own.
	Overridden map[string]string
	// Late names variables that win too, and that the task is given only later, by its parent.
	Late []string
	// IgnoreImages converts the containers as if they named no image.
	IgnoreImages bool
	// Runtime is the one that will run the images, if that is known.
	Runtime spec.ContainerRuntime
	// InSandbox starts commands in the sandbox and not in their image's directory, since the user has put files there.
	InSandbox bool
	// PodName, if set, is each container's HOSTNAME, unless the pod asks for another. It may hold placeholders.
	PodName string
	// Hostname is the same, where the pod's controller overrules the pod.
	Hostname string
	// Labels are those that the pod's controller adds, as labels or as annotations. Their values may hold $(NAME) for Substorm's variables.
	Labels map[string]string
	// Accepted says that the template is of an Experiment that has been stored, whose search must go on. See refusef.
	Accepted bool
	// WriteOff gives the task the pod's toleration of an unreachable node as its PodGracefulDeletionTimeoutSec.
	WriteOff bool
	Storage  Storage
	// Expanded, if set, counts the text made by $(VAR) references across templates,
	// so that yamldoc.MaxText bounds a whole file.
	Expanded *int
	// Injector returns the result of [Injector] for the document. Without it, the frameworkbarrier init container is refused.
	Injector func() string
	// MetricsFile, if set, is a clean absolute path whose directory is an empty volume, as under Katib.
	// MetricsContainer is the one that writes it, or empty for the first.
	MetricsFile, MetricsContainer string
}

// Result describes a conversion.
type Result struct {
	Warnings []Warning
	// Ignored has the paths of the fields that matter only to Kubernetes itself.
	Ignored []string
	// Origins maps paths within the task, such as processes[0], to the paths in
	// the document that they were made from.
	Origins map[string]string
	// Barrier is set if the pod asks for one, which the caller must then give the Framework.
	Barrier *Barrier
	// MetricsFiles has the place of Options.MetricsFile for each container.
	MetricsFiles map[string]MetricsFile
	// Files hold what the pod needs of the file's ConfigMaps. The caller must add them to the task.
	Files []File
}

// File is a file for the sandbox, with the path in the document that asks for it.
type File struct {
	spec.File
	Origin string
}

// Warning says that the field at Path will not behave as it is written.
type Warning struct{ Path, Message string }

// Convert reads the template at path in the document root into task, which must
// have no command or processes. What else task has takes precedence, except that
// its variables come before each container's. The error is a *yamldoc.Error.
func Convert(root *yamldoc.Node, path string, task *spec.Task, opts Options) (Result, error) {
	var t template
	if err := yamldoc.Decode(decoder, root.Get(path), path, &t); err != nil {
		return Result{}, err
	}
	opts.Expanded = cmp.Or(opts.Expanded, new(0))
	c := &converter{root: root, path: path + ".spec", opts: opts, template: t, task: task}
	c.Origins = map[string]string{"processes": c.path + ".containers", "order": c.path + ".initContainers"}
	for _, step := range []func(){
		c.listContainers, c.checkFields, c.images, c.listVolumes, c.commands, c.mountVolumes,
		c.ports, c.resources, c.placement, c.deadline, c.gracePeriod, c.tolerations, c.probes, c.processes,
	} {
		if step(); c.failed() {
			return Result{}, yamldoc.Join(c.faults)
		}
	}
	return c.Result, nil
}

// converter keeps the faults of a step, so that steps can follow one another plainly.
type converter struct {
	Result
	template
	faults []*yamldoc.Error
	root   *yamldoc.Node
	path   string // of the pod's spec
	opts   Options
	task   *spec.Task

	// all has the init containers, then the others.
	all []*member
	// directories are made, and typedPaths checked, before any container starts.
	directories []text
	typedPaths  []typedPath
	// directorySources give the variables that directories may name.
	directorySources []spec.EnvSource
	// barrierDir is the directory in the sandbox that gets the barrier's files, or empty. It is in barrierVolume.
	barrierDir, barrierVolume string
	// inScript is set once the sandbox's path has been put into what may be a script.
	inScript bool
}

// member is a container with what has been worked out about it.
type member struct {
	*container
	path string
	init bool

	// image is the one that it runs in, or empty. contained says that the task's wrapper
	// starts it, which gives it an entry point, a directory and mounts from the sandbox.
	image     string
	contained bool

	mounts  []mount
	volumes []mounted
	// args has the command, and then the arguments.
	args []text
	// env has the variables whose values are in the file, and sources those that only the agent has.
	env          map[string]text
	sources      []spec.EnvSource
	workingDir   text
	startupCheck *spec.HealthCheck
	pullPolicy   spec.PullPolicy
	// portNames are the task's names for the container's Ports.
	portNames []string
	// words caches the PORT_* variables that the container names.
	words map[string]bool
}

func (m *member) sidecar() bool { return m.init && m.RestartPolicy == RestartAlways }

func (c *converter) failf(path, format string, args ...any) {
	if len(c.faults) < yamldoc.MaxFaults {
		c.faults = append(c.faults, &yamldoc.Error{Line: c.root.LineOf(path), Path: path, Message: fmt.Sprintf(format, args...)})
	}
}

func (c *converter) failed() bool { return len(c.faults) > 0 }

// refusef is failf for a field that the task could run without. An earlier release may have accepted it in a stored template.
func (c *converter) refusef(path, format string, args ...any) {
	if !c.opts.Accepted {
		c.failf(path, format, args...)
	}
}

func (c *converter) warnf(path, format string, args ...any) {
	c.Warnings = append(c.Warnings, Warning{path, fmt.Sprintf(format, args...)})
}

func (c *converter) warnOnce(path, format string, args ...any) {
	if !slices.ContainsFunc(c.Warnings, func(w Warning) bool { return w.Path == path }) {
		c.warnf(path, format, args...)
	}
}

// maxContainers leaves room, among a task's processes, for the one that makes the volumes.
const maxContainers = 99

func (c *converter) listContainers() {
	for i := range c.Spec.InitContainers {
		c.all = append(c.all, &member{container: &c.Spec.InitContainers[i], path: yamldoc.Index(c.path+".initContainers", i), init: true})
	}
	for i := range c.Spec.Containers {
		c.all = append(c.all, &member{container: &c.Spec.Containers[i], path: yamldoc.Index(c.path+".containers", i)})
	}
	if len(c.Spec.Containers) == 0 {
		c.failf(c.path+".containers", "needs at least one container")
	}
	if len(c.all) > maxContainers {
		c.failf(c.path+".containers", "has %d containers with the init containers; the limit is %d", len(c.all), maxContainers)
	}
	c.barrier()
	seen := map[string]bool{}
	for _, m := range c.all {
		switch {
		case m.Name == "":
			c.failf(m.path+".name", "is missing")
		case seen[m.Name]:
			c.failf(m.path+".name", "duplicate container %q", m.Name)
		}
		seen[m.Name] = true
	}
}

// mains returns the containers that are not init containers.
func (c *converter) mains() []*member {
	return c.all[slices.IndexFunc(c.all, func(m *member) bool { return !m.init }):]
}

func (c *converter) deadline() {
	if seconds := c.Spec.ActiveDeadlineSeconds; seconds != nil && c.task.TimeoutSeconds == nil {
		c.task.TimeoutSeconds, c.Origins["timeoutSeconds"] = seconds, c.path+".activeDeadlineSeconds"
	}
}

// maxGrace is the longest kill grace that Thermos keeps to.
const defaultGrace, maxGrace = 30, 55

func (c *converter) gracePeriod() {
	seconds, path := c.Spec.TerminationGracePeriodSeconds, c.path+".terminationGracePeriodSeconds"
	if seconds == nil || c.task.KillGraceSeconds != nil {
		return
	}
	if *seconds > maxGrace {
		c.refusef(path, "is %d, and Thermos kills a task after %d s at most, which could cut a checkpoint short; write %[2]d or less", *seconds, maxGrace)
	}
	c.task.KillGraceSeconds, c.Origins["killGraceSeconds"] = new(min(*seconds, maxGrace)), path
}

// countKeys returns how many keys of the map at path have a value.
func (c *converter) countKeys(path string) int {
	return len(slices.DeleteFunc(slices.Clone(c.root.Get(path).Entries), func(e yamldoc.Entry) bool { return e.Value.Kind == yamldoc.Null }))
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
