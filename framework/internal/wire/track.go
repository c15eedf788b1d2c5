package wire

import (
	"errors"
	"reflect"
	"slices"

	"github.com/substorm-dev/substorm/framework/internal/kind"
	"github.com/substorm-dev/substorm/framework/internal/service"
	"github.com/substorm-dev/substorm/framework/spec"
)

// TrackInput is the input of Track.
type TrackInput struct {
	Brief bool `doc:"Leaves out a spec, and the statuses of stages, that are as in the item before. Such items have sameSpec and onlyChangedStages."`
}

// changes returns the function that converts each of a run's changes in turn.
func (in TrackInput) changes() func(service.Change) (Change, string) {
	var before spec.Object
	return func(c service.Change) (Change, string) {
		item, cursor := changeOf(c)
		if in.Brief && before != nil && c.Object.Meta().Generation == before.Meta().Generation {
			item.leaveOut(before)
		}
		before = c.Object
		return item, cursor
	}
}

// leaveOut drops what an object of the same generation has already told.
func (c *Change) leaveOut(before spec.Object) {
	c.Object.Value, c.SameSpec = kind.WithoutSpec(c.Object.Value), true
	p, isPipeline := c.Object.Value.(*spec.Pipeline)
	if !isPipeline {
		return
	}
	all, old := p.Status.Stages, before.(*spec.Pipeline).Status.Stages
	if !slices.EqualFunc(all, old, func(a, b spec.StageStatus) bool { return a.Name == b.Name }) {
		return
	}
	p.Status.Stages, c.OnlyChangedStages = []spec.StageStatus{}, true
	for i := range all {
		if !reflect.DeepEqual(&all[i], &old[i]) {
			p.Status.Stages = append(p.Status.Stages, all[i])
		}
	}
}

// FillIn puts back what a brief item has left out, from the object of the item before, which is nil for the first.
func (c *Change) FillIn(before spec.Object) error {
	if !c.SameSpec {
		return nil
	}
	if c.Object.Value == nil || reflect.TypeOf(c.Object.Value) != reflect.TypeOf(before) {
		return errors.New("an item refers to a spec that has not been sent")
	}
	kind.ShareSpec(c.Object.Value, before)
	p, isPipeline := c.Object.Value.(*spec.Pipeline)
	if !isPipeline || !c.OnlyChangedStages {
		return nil
	}
	changed := p.Status.Stages
	p.Status.Stages = slices.Clone(before.(*spec.Pipeline).Status.Stages)
	for _, stage := range changed {
		old := p.Status.Stage(stage.Name)
		if old == nil {
			return errors.New("an item refers to a stage that has not been sent")
		}
		*old = stage
	}
	return nil
}
