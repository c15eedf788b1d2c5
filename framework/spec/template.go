package spec

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

// Template is what a parent makes a child of: an object of any kind that runs to an end, with its files. Exactly one
// field is set. Of its Metadata only the labels and the annotations count, since the parent names the child.
//
// In a file, and as JSON, it is that object's own document. Package manifest turns a training job or a batch Job into a Framework.
type Template struct {
	Framework  *Framework
	Experiment *Experiment
	Pipeline   *Pipeline
}

// TemplateOf returns the Template that holds an object. It is empty if the object's kind never ends.
func TemplateOf(object Object) (t Template) {
	t.Framework, _ = object.(*Framework)
	t.Experiment, _ = object.(*Experiment)
	t.Pipeline, _ = object.(*Pipeline)
	return t
}

// templated is an object that a Template can hold.
type templated interface {
	Object
	SetDefaults()
	Validate() error
}

func (t Template) objects() (set []templated) {
	if t.Framework != nil {
		set = append(set, t.Framework)
	}
	if t.Experiment != nil {
		set = append(set, t.Experiment)
	}
	if t.Pipeline != nil {
		set = append(set, t.Pipeline)
	}
	return set
}

// Object returns the field that is set, or nil.
func (t Template) Object() Object {
	if set := t.objects(); len(set) > 0 {
		return set[0]
	}
	return nil
}

// LongestName returns how many characters the name of a child can have.
func (t Template) LongestName() int {
	if t.Experiment != nil {
		return experimentName.longest
	}
	return objectName.longest
}

// MarshalJSON writes the object's own document.
func (t Template) MarshalJSON() ([]byte, error) { return asJSON(t.Object()), nil }

// UnmarshalJSON reads a native document, whose kind must be given.
func (t *Template) UnmarshalJSON(data []byte) error {
	// Most templates are Frameworks, so the reading that finds the kind is also the reading of one.
	var f *Framework
	err := json.Unmarshal(data, &f)
	if f == nil || err != nil && f.Kind == "" {
		return err
	}
	*t = Template{}
	switch f.Kind {
	case KindFramework:
		t.Framework = f
		return err
	case KindExperiment:
		return json.Unmarshal(data, &t.Experiment)
	case KindPipeline:
		return json.Unmarshal(data, &t.Pipeline)
	}
	return fmt.Errorf("a template's kind must be Framework, Experiment or Pipeline, not %q", f.Kind)
}

// setDefaults also drops what belongs to one run, so that an object which was read from a store can be a template.
func (t Template) setDefaults() {
	for _, object := range t.objects() {
		object.SetDefaults()
		meta := object.Meta()
		*meta = Metadata{Labels: meta.Labels, Annotations: meta.Annotations}
		switch o := object.(type) {
		case *Framework:
			o.Status = FrameworkStatus{}
		case *Experiment:
			o.Status = ExperimentStatus{}
		case *Pipeline:
			o.Status = PipelineStatus{}
		}
	}
}

// template checks an object as its child will be, which has a name.
func (c *checker) template(at string, t Template) {
	c.require(len(t.objects()) > 0, at, "is missing; it is the Framework, Job, training job, Experiment or Pipeline to run")
	c.require(len(t.objects()) < 2, at, "has more than one of Framework, Experiment and Pipeline")
	if len(c.all) > 0 {
		return
	}
	var child templated
	var execution ExecutionType
	switch o := t.Object().(type) {
	case *Framework:
		child, execution = new(*o), o.Spec.ExecutionType
	case *Experiment:
		child, execution = new(*o), o.Spec.ExecutionType
	case *Pipeline:
		child, execution = new(*o), o.Spec.ExecutionType
	}
	*child.Meta() = Metadata{Name: "child"}
	if fault, found := errors.AsType[*FieldError](child.Validate()); found {
		c.require(false, at+"."+fault.Field, "%s", fault.Message)
	}
	// Only a Framework has a verb that starts it when it is held.
	runs := execution == "" || execution == ExecutionStart || execution == ExecutionCreate && t.Framework != nil
	c.require(runs, at+".spec.executionType", "cannot be %s here, since nothing would ever start it", execution)
}

// Inherited is what a run has from the object that made it, or from the run that it goes on from.
type Inherited struct {
	// SharedDir is the path of its shared directory, unless its spec has one. Failing both, SharedName is the
	// name of that directory under a controller's SharedRoot.
	SharedDir  string `json:"sharedDir,omitempty"`
	SharedName string `json:"sharedName,omitempty"`
	// Env is given to all its tasks, in place of their own values.
	Env map[string]string `json:"env,omitempty"`
	// Firing identifies the firing of a Schedule that has led to it. Its jobs carry that, so that a restored store can find them.
	Firing string `json:"firing,omitempty"`
	// Since is set if its UID follows from its owner's or an earlier run's. A store that has since been restored from a backup may have run it as early as this.
	Since time.Time `json:"since,omitzero"`
}
