package admission

import (
	"testing"

	"github.com/substorm-dev/substorm/framework/spec"
)

func TestWorkAsksForTheQueueOfItsSpecOrElseOfItsLabel(t *testing.T) {
	f := &spec.Framework{Metadata: spec.Metadata{Labels: map[string]string{"kueue.x-k8s.io/queue-name": "research"}}}
	for written, want := range map[string]string{"": "research", "root.other": "root.other"} {
		f.Spec.Queue = written
		if got := Work(f, spec.Share{}).Queue; got != want {
			t.Errorf("with spec.queue %q it asks for %q, want %q", written, got, want)
		}
	}
}
