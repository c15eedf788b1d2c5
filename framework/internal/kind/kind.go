// Package kind lists the kinds of stored object, and points at the parts that they have in
// common. The store and the service work through it, so a new kind adds one case to each function here.
package kind

import (
	"fmt"
	"reflect"

	"github.com/substorm-dev/substorm/framework/spec"
)

// New returns an empty object of a kind, or nil if there is no such kind.
func New(name string) spec.Object {
	switch name {
	case spec.KindFramework:
		// A decoder that finds no room makes it for ten TaskRoles, which would be most of a small Framework's memory.
		return &spec.Framework{APIVersion: spec.APIVersion, Kind: name, Spec: spec.FrameworkSpec{TaskRoles: make([]spec.TaskRole, 0, 1)}}
	case spec.KindExperiment:
		return &spec.Experiment{APIVersion: spec.APIVersion, Kind: name}
	case spec.KindPipeline:
		return &spec.Pipeline{APIVersion: spec.APIVersion, Kind: name}
	case spec.KindSchedule:
		return &spec.Schedule{APIVersion: spec.APIVersion, Kind: name}
	}
	return nil
}

// Parts points into one object. A pointer is nil if the kind has no such part.
type Parts struct {
	Name string
	// Clone returns a copy of the object that shares nothing with it but the Content of its files.
	Clone func() spec.Object

	// Spec and Status point at those fields, for JSON to read or write.
	Spec, Status any
	Files        []*spec.File
	Execution    *spec.ExecutionType
	Suspend      *bool
	TaskRoles    []spec.TaskRole
	SharedDir    string
	// TTLSeconds is how long it is kept after it has finished, and HasMetrics whether any are to be collected.
	TTLSeconds *int
	HasMetrics bool

	Controller, Paused, StopReason, StoppedBy *string
	// Queue is the queue in which it was placed, or "".
	Queue string
}

// Of returns the parts of an object.
func Of(object spec.Object) Parts {
	switch o := object.(type) {
	case *spec.Framework:
		p := Parts{
			Name: spec.KindFramework, Clone: func() spec.Object { return o.Clone() }, Spec: &o.Spec, Status: &o.Status,
			Execution: &o.Spec.ExecutionType, Suspend: &o.Spec.RunPolicy.Suspend, TaskRoles: o.Spec.TaskRoles,
			TTLSeconds: o.Spec.RunPolicy.TTLSecondsAfterFinished, HasMetrics: o.Spec.Metrics != nil, SharedDir: o.Spec.SharedDir,
			Controller: &o.Status.Controller, Paused: &o.Status.Paused, StopReason: &o.Status.StopReason, StoppedBy: &o.Status.StoppedBy,
		}
		for i := range o.Spec.TaskRoles {
			p.Files = appendFiles(p.Files, o.Spec.TaskRoles[i].Task.Files)
		}
		if o.Status.Queue != nil {
			p.Queue = o.Status.Queue.Name
		}
		return p
	case *spec.Experiment:
		return Parts{
			Name: spec.KindExperiment, Clone: func() spec.Object { return o.Clone() }, Spec: &o.Spec, Status: &o.Status,
			Files: appendFiles(nil, o.Spec.TrialTemplate.Files), Execution: &o.Spec.ExecutionType,
			Controller: &o.Status.Controller, Paused: &o.Status.Paused, StopReason: &o.Status.StopReason, StoppedBy: &o.Status.StoppedBy, Queue: o.Status.Queue,
		}
	case *spec.Pipeline:
		p := Parts{
			Name: spec.KindPipeline, Clone: func() spec.Object { return o.Clone() }, Spec: &o.Spec, Status: &o.Status, SharedDir: o.Spec.SharedDir,
			Execution:  &o.Spec.ExecutionType,
			Controller: &o.Status.Controller, Paused: &o.Status.Paused, StopReason: &o.Status.StopReason, StoppedBy: &o.Status.StoppedBy,
		}
		for i := range o.Spec.Stages {
			p.Files = append(p.Files, templateFiles(o.Spec.Stages[i].Template)...)
		}
		return p
	case *spec.Schedule:
		return Parts{
			Name: spec.KindSchedule, Clone: func() spec.Object { return o.Clone() }, Spec: &o.Spec, Status: &o.Status,
			Files: templateFiles(o.Spec.Template), Execution: &o.Spec.ExecutionType, Suspend: &o.Spec.Suspend,
			Controller: &o.Status.Controller, Paused: &o.Status.Paused, StopReason: &o.Status.StopReason, StoppedBy: &o.Status.StoppedBy,
		}
	}
	panic(fmt.Sprintf("%T is not a kind of stored object", object))
}

// ShareSpec gives an object the spec of another of its kind. The two then share all that the spec points to.
func ShareSpec(to, from spec.Object) { share(to, from, "Spec") }

// WithoutSpec returns an object that shares another's metadata and status, and has an empty spec.
func WithoutSpec(object spec.Object) spec.Object {
	bare := New(object.Overview().Kind)
	share(bare, object, "Metadata")
	share(bare, object, "Status")
	return bare
}

// share copies a field that every kind has. It does not go through Of, which visits every stage of a Pipeline.
func share(to, from spec.Object, field string) {
	reflect.ValueOf(to).Elem().FieldByName(field).Set(reflect.ValueOf(from).Elem().FieldByName(field))
}

func templateFiles(t spec.Template) []*spec.File {
	if t.Object() == nil {
		return nil
	}
	return Of(t.Object()).Files
}

func appendFiles(to []*spec.File, files []spec.File) []*spec.File {
	for i := range files {
		to = append(to, &files[i])
	}
	return to
}
