package bench

import (
	"fmt"
	"testing"

	"github.com/substorm-dev/substorm/framework/queue"
)

func TestIdleQueuesCostNothingEach(t *testing.T) {
	const queues = 3000
	config := &queue.Config{Root: queue.Queue{SubmitACL: "*"}}
	for i := range queues {
		config.Root.Queues = append(config.Root.Queues, queue.Queue{Name: fmt.Sprint("q", i), Max: queue.Quota{queue.MilliCPU: 1000}})
	}
	r := newRig(t)
	r.engine.SetQueues(config)
	r.settle()
	if allocations := testing.AllocsPerRun(5, r.pass); allocations > queues/30 {
		t.Errorf("an idle pass over %d queues makes %v allocations", queues, allocations)
	}
}
