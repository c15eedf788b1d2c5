package wire

import (
	"cmp"
	"encoding/json"
	"fmt"
	"sync/atomic"

	"github.com/substorm-dev/substorm/framework/internal/kind"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Object is an object of any kind in a reply. As JSON it is that object's own document, or null.
type Object struct {
	Value spec.Object
	// last is set for a Value that never changes, and that many replies are about to have.
	last *lastEncoding
}

// lastEncoding has one object and its JSON, so that a change which goes to all the watches is encoded once.
type lastEncoding = atomic.Pointer[encoding]

type encoding struct {
	of   spec.Object
	data []byte
}

// MarshalJSON writes the object's own document.
func (o Object) MarshalJSON() ([]byte, error) {
	if o.last == nil {
		return json.Marshal(o.Value)
	}
	if known := o.last.Load(); known != nil && known.of == o.Value {
		return known.data, nil
	}
	data, err := json.Marshal(o.Value)
	if err == nil {
		o.last.Store(&encoding{o.Value, data})
	}
	return data, err
}

// UnmarshalJSON passes over unknown fields, which a later server may have.
func (o *Object) UnmarshalJSON(data []byte) (err error) {
	// Most objects are Frameworks, so the reading that finds the kind is also the reading of one.
	var f *spec.Framework
	if err = json.Unmarshal(data, &f); f == nil || err != nil && f.Kind == "" {
		return err
	}
	if f.Kind == spec.KindFramework {
		o.Value = f
		return err
	}
	if o.Value, err = newObject(f.Kind); err != nil {
		return err
	}
	return json.Unmarshal(data, o.Value)
}

func newObject(name string) (spec.Object, error) {
	if object := kind.New(name); object != nil {
		return object, nil
	}
	return nil, &spec.FieldError{Field: "kind", Message: fmt.Sprintf("must be Framework, Experiment, Pipeline or Schedule, not %.40q", name)}
}

func objectsOf(values []spec.Object) []Object {
	objects := make([]Object, len(values))
	for i, value := range values {
		objects[i].Value = value
	}
	return objects
}

// Values returns what some Objects hold.
func Values(objects []Object) (values []spec.Object) {
	for _, o := range objects {
		values = append(values, o.Value)
	}
	return values
}

// Submitted is an Object in a request.
type Submitted struct{ Value spec.Object }

// MarshalJSON writes the object's own document, with the kinds that one which was made in Go may lack.
func (s Submitted) MarshalJSON() ([]byte, error) {
	if s.Value == nil {
		return json.Marshal(nil)
	}
	object := kind.Of(s.Value).Clone()
	nameKinds(object)
	return json.Marshal(object)
}

func nameKinds(object spec.Object) {
	switch o := object.(type) {
	case *spec.Framework:
		o.Kind = cmp.Or(o.Kind, spec.KindFramework)
	case *spec.Experiment:
		o.Kind = cmp.Or(o.Kind, spec.KindExperiment)
	case *spec.Pipeline:
		o.Kind = cmp.Or(o.Kind, spec.KindPipeline)
		for _, stage := range o.Spec.Stages {
			nameKinds(stage.Template.Object())
		}
	case *spec.Schedule:
		o.Kind = cmp.Or(o.Kind, spec.KindSchedule)
		nameKinds(o.Spec.Template.Object())
	}
}

// UnmarshalJSON refuses unknown fields.
func (s *Submitted) UnmarshalJSON(data []byte) (err error) {
	s.Value, err = readSubmitted(data, 0)
	return err
}

// maxNesting is far more than a name has room for, since each child's is longer than its parent's.
const maxNesting = 32

// maxNestedBytes bounds the work on a template, which is read about as often as the square of its depth.
const maxNestedBytes = 64 << 20

// readSubmitted reads each template by itself first, since a Template's own reader lets unknown fields pass, and has no bound on its depth.
func readSubmitted(data []byte, depth int) (spec.Object, error) {
	type holder struct{ Template json.RawMessage }
	var outline *struct {
		Kind string
		Spec struct {
			holder
			Stages []holder
		}
	}
	if err := json.Unmarshal(data, &outline); err != nil || outline == nil {
		return nil, err
	}
	if depth > maxNesting {
		return nil, fmt.Errorf("its templates are more than %d deep", maxNesting)
	}
	if len(data)*depth*depth > maxNestedBytes {
		return nil, fmt.Errorf("a template that is %d deep may have at most %d bytes", depth, maxNestedBytes/depth/depth)
	}
	for _, h := range append(outline.Spec.Stages, outline.Spec.holder) {
		if h.Template == nil {
			continue
		}
		if _, err := readSubmitted(h.Template, depth+1); err != nil {
			return nil, err
		}
	}
	object, err := newObject(outline.Kind)
	if err != nil {
		return nil, err
	}
	return object, decodeStrictly(data, object)
}
