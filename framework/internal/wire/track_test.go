package wire

import (
	"encoding/json"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/substorm-dev/substorm/framework/internal/service"
	"github.com/substorm-dev/substorm/framework/spec"
)

func pipelineWith(generation int64, stages ...spec.StageStatus) *spec.Pipeline {
	p := &spec.Pipeline{Kind: spec.KindPipeline, Metadata: spec.Metadata{Name: "flow", Generation: generation}}
	p.Status.Stages = stages
	return p
}

func TestBriefItemsCarryOnlyChangedStagesAndAreFilledIn(t *testing.T) {
	waits := func(name string) spec.StageStatus { return spec.StageStatus{Name: name, State: spec.StageWaiting} }
	runs := func(name string) spec.StageStatus { return spec.StageStatus{Name: name, State: spec.StageRunning} }
	convert := TrackInput{Brief: true}.changes()
	var before spec.Object
	for i, c := range []struct {
		whole *spec.Pipeline
		sent  int
	}{
		{pipelineWith(1), 0},
		{pipelineWith(1, waits("a"), waits("b")), 2},
		{pipelineWith(1, waits("a"), runs("b")), 1},
		{pipelineWith(1, waits("a"), runs("b")), 0},
		{pipelineWith(2, waits("a"), runs("b")), 2},
		{pipelineWith(2, waits("c"), runs("b")), 2},
		{pipelineWith(2, runs("c"), runs("b")), 1},
	} {
		item, _ := convert(service.Change{Object: c.whole})
		var got Change
		data, err := json.Marshal(item)
		if err != nil || json.Unmarshal(data, &got) != nil {
			t.Fatalf("item %d is %s, %v", i, data, err)
		}
		p := got.Object.Value.(*spec.Pipeline)
		if len(p.Status.Stages) != c.sent {
			t.Errorf("item %d has the stages %v, want %d of them", i, p.Status.Stages, c.sent)
		}
		if err := got.FillIn(before); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(c.whole.Status, p.Status); diff != "" {
			t.Errorf("item %d:\n%s", i, diff)
		}
		before = p
	}
}

func TestABriefItemMustReferToWhatWasSent(t *testing.T) {
	for _, before := range []spec.Object{nil, &spec.Framework{}, pipelineWith(1, spec.StageStatus{Name: "b"})} {
		item := Change{Object: Object{Value: pipelineWith(1, spec.StageStatus{Name: "a"})}, SameSpec: true, OnlyChangedStages: true}
		if item.FillIn(before) == nil {
			t.Errorf("it was filled in from %+v", before)
		}
	}
}
