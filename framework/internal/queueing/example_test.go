package queueing_test

import (
	"fmt"
	"log"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/queueing"
)

// One team borrows the whole cluster, and the other takes its half back.
func Example() {
	cores := func(n int64) queueing.Resources { return queueing.Resources{MilliCPU: 1000 * n} }
	s, err := queueing.New(queueing.Config{Root: queueing.Queue{
		Max: queueing.Quota{queueing.MilliCPU: 8000},
		Queues: []queueing.Queue{
			{Name: "ads", SubmitACL: "ann", Guaranteed: cores(4)},
			{Name: "search", SubmitACL: "sam", Guaranteed: cores(4)},
		},
	}})
	if err != nil {
		log.Fatal(err)
	}
	now := time.Unix(0, 0)
	submit := func(id, user, to string) {
		if _, err := s.Add(queueing.Work{ID: id, User: user, Queue: to, SubmitTime: now, Want: cores(4)}); err != nil {
			fmt.Println("rejected", id)
		}
	}
	decide := func() queueing.Decisions {
		d := s.Decide(now, nil)
		for _, a := range d.Admissions {
			fmt.Println("admitted", a.ID)
		}
		for _, p := range d.Preemptions {
			fmt.Println("preempted", p.ID, "for", p.For)
		}
		return d
	}

	submit("ads-1", "ann", "ads")
	submit("ads-2", "ann", "ads")
	submit("ads-3", "ann", "search")
	decide()
	submit("search-1", "sam", "search")
	now = decide().Next
	decide()

	// The tasks of ads-2 have stopped. It holds nothing, and wants its share again.
	if err := s.Update(now, "ads-2", queueing.Demand{Want: cores(4)}); err != nil {
		log.Fatal(err)
	}
	decide()
	wait, _ := s.Explain("ads-2")
	fmt.Println("ads-2", wait.Reason)
	// Output:
	// rejected ads-3
	// admitted ads-1
	// admitted ads-2
	// preempted ads-2 for search-1
	// admitted search-1
	// ads-2 waits for 4 vcore: the max of queue root is 8 vcore
}
