package manifest

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/substorm-dev/substorm/framework/internal/taskspec"
	"github.com/substorm-dev/substorm/framework/manifest/internal/pod"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/yamldoc"
)

var frameworkDecoder = yamldoc.Decoder{
	Skip: map[reflect.Type][]string{
		reflect.TypeFor[spec.Framework](): {"status"},
		reflect.TypeFor[spec.Metadata]():  pod.MetadataKeys,
		reflect.TypeFor[spec.Task]():      {"pod"},
	},
	Hints: map[reflect.Type]map[string]string{
		reflect.TypeFor[spec.FrameworkSpec](): {"roles": `did you mean "taskRoles"?`, "tasks": `did you mean "taskRoles"?`},
		reflect.TypeFor[spec.TaskRole]():      {"replicas": `did you mean "taskNumber"?`, "instances": `did you mean "taskNumber"?`},
		reflect.TypeFor[spec.Task]():          {"volumeMounts": "write each mountPath in volumes", "cmdline": `did you mean "command"?`},
		reflect.TypeFor[spec.Process]():       {"cmdline": `did you mean "command"?`},
		reflect.TypeFor[spec.Resources](): {
			"ram":      `did you mean "memory"?`,
			"limits":   "write cpu, memory, disk and gpu directly under resources",
			"requests": "write cpu, memory, disk and gpu directly under resources",
		},
	},
}

func (r *reader) native(d *Document) error {
	if err := decodeFramework(d); err != nil {
		return err
	}
	return r.finish(d, pod.Options{})
}

func decodeFramework(d *Document) error {
	// Keys that start with x- are a place to define anchors.
	root := d.root.Without(func(key string) bool { return strings.HasPrefix(key, "x-") })
	f := &spec.Framework{}
	if err := yamldoc.Decode(frameworkDecoder, root, "", f); err != nil {
		return err
	}
	f.APIVersion, f.Metadata = spec.APIVersion, submittedMetadata(d, f.Metadata)
	d.Framework = f
	return nil
}

// submittedMetadata leaves out what only the controller writes.
func submittedMetadata(d *Document, m spec.Metadata) spec.Metadata {
	if d.root.Get("metadata.uid").Empty() {
		for _, path := range []string{"metadata.cluster", "metadata.user"} {
			if !d.root.Get(path).Empty() {
				d.warnf(path, "is ignored: only the controller sets it")
			}
		}
	}
	return spec.Metadata{
		Name: m.Name, GenerateName: m.GenerateName, Namespace: m.Namespace, Labels: m.Labels, Annotations: m.Annotations,
		SharedWith: m.SharedWith, RequestKey: m.RequestKey, PlannedAgainst: m.PlannedAgainst,
	}
}

func rolePath(i int) string { return yamldoc.Index("spec.taskRoles", i) }

// finish applies the options, converts pods, captures files and validates.
func (r *reader) finish(d *Document, pods pod.Options) error {
	f := d.Framework
	for path, pair := range map[string][2]*string{
		"metadata.namespace":      {&f.Metadata.Namespace, &r.opts.Namespace},
		"spec.queue":              {&f.Spec.Queue, &r.opts.Queue},
		"spec.aurora.role":        {&f.Spec.Aurora.Role, &r.opts.Aurora.Role},
		"spec.aurora.environment": {&f.Spec.Aurora.Environment, &r.opts.Aurora.Environment},
		"spec.aurora.tier":        {&f.Spec.Aurora.Tier, &r.opts.Aurora.Tier},

		"spec.aurora.containerRuntime": {(*string)(&f.Spec.Aurora.ContainerRuntime), (*string)(&r.opts.Aurora.ContainerRuntime)},
	} {
		if field, fallback := pair[0], *pair[1]; *field == "" && fallback != "" {
			*field, d.origins[path] = fallback, origin{path: path, option: true}
		}
	}
	pods.Injector = sync.OnceValue(func() string { return injector(d) })
	for i := range f.Spec.TaskRoles {
		task, path := &f.Spec.TaskRoles[i].Task, rolePath(i)+".task"
		r.addEnv(d, path+".env", task)
		podFiles, err := r.convertPod(d, path, task, pods)
		if err == nil && r.opts.IgnoreImages {
			err = ignoreImages(path, task)
		}
		if err != nil {
			return err
		}
		r.overrideEnv(d, path+".env", task) // for the processes that a pod has become
		if err := r.captureFiles(d, path+".files", task); err != nil {
			return err
		}
		addPodFiles(d, path, task, podFiles)
		noteDefaults(d, path+".resources", task.Resources)
	}
	if err := readSchedulerLabels(d); err != nil {
		return err
	}
	d.noteIgnored()
	f.SetDefaults()
	d.complete = true
	if err := fieldErrors(f.Faults()); err != nil {
		return err
	}
	warnOfPolicies(d)
	slices.SortStableFunc(d.Warnings, func(a, b Warning) int { return a.Line - b.Line })
	return nil
}

func (r *reader) addEnv(d *Document, path string, task *spec.Task) {
	r.overrideEnv(d, path, task)
	for name, value := range r.opts.Env {
		_, set := task.Env[name]
		if _, fromFile := task.EnvFromFile[name]; set || fromFile {
			continue
		}
		field := yamldoc.Field(path, name)
		task.Env, d.origins[field] = taskspec.WithVariable(task.Env, name, value), origin{path: field, option: true}
	}
}

func noteDefaults(d *Document, path string, given spec.Resources) {
	var applied []string
	if given.CPU == 0 {
		applied = append(applied, fmt.Sprint("cpu ", spec.DefaultCPU))
	}
	if given.Memory == 0 {
		applied = append(applied, fmt.Sprint("memory ", spec.DefaultMemory))
	}
	if given.Disk == 0 {
		applied = append(applied, fmt.Sprint("disk ", spec.DefaultDisk))
	}
	if len(applied) == 0 {
		return
	}
	if from, ok := d.origins[path]; ok {
		path = from.path
	}
	d.Notes = append(d.Notes, Note{d.File, d.root.LineOf(path), path, "each task gets the default " + strings.Join(applied, ", ")})
}
