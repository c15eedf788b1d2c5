package queue_test

import (
	"fmt"

	"github.com/substorm-dev/substorm/framework/queue"
)

// The example of framework.Controller.Queues puts a Config to work.
func ExampleConfig() {
	config := queue.Config{Root: queue.Queue{
		Max:    queue.Quota{queue.GPU: 8},
		Queues: []queue.Queue{{Name: "research", Max: queue.Quota{queue.GPU: 16}}},
	}}
	fmt.Println(config.Validate())
	// Output: queue root.research: its max of 16 gpu is more than the 8 gpu of queue root
}
