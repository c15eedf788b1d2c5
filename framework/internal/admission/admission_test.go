package admission

import (
	"fmt"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/queueing"
	"github.com/substorm-dev/substorm/framework/queue"
	"github.com/substorm-dev/substorm/framework/spec"
)

// waitingIn returns an Admitter with room for one piece of work, and one piece in each of some queues. The work is named by number.
func waitingIn(t *testing.T, queues int, wake func(key string)) *Admitter {
	config := &queue.Config{Root: queue.Queue{SubmitACL: "*", Max: queue.Quota{queue.MilliCPU: 1}}}
	for i := range queues {
		config.Root.Queues = append(config.Root.Queues, queue.Queue{Name: fmt.Sprint(i)})
	}
	a, err := New(t.Context(), Config{Wake: wake, PollInterval: time.Second}, config)
	if err != nil {
		t.Fatal(err)
	}
	for _, q := range config.Root.Queues {
		a.accounts[q.Name] = &account{id: q.Name, key: q.Name, driven: true}
		if _, err := a.queues.Add(queueing.Work{ID: q.Name, Queue: q.Name, User: "ann", Want: spec.Amount{MilliCPU: 1}}); err != nil {
			t.Fatal(err)
		}
	}
	return a
}

func TestOnlyManyWaitingQueuesMakeAdmissionRest(t *testing.T) {
	for _, c := range []struct {
		name        string
		queues      int
		later, rest time.Duration
	}{
		{name: "few queues admit at once", queues: 101},
		{name: "many rest", queues: 301, rest: 10 * time.Millisecond},
		{name: "many admit at once after a lull", queues: 301, later: time.Second},
		{name: "many admit at once if the clock is set back", queues: 301, later: -time.Hour},
	} {
		t.Run(c.name, func(t *testing.T) {
			var admitted []string
			a := waitingIn(t, c.queues, func(key string) { admitted = append(admitted, key) })
			now := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
			a.Admit(now)
			a.Remove(admitted[0])
			now = now.Add(c.later)
			if next, _ := a.Admit(now); c.rest > 0 {
				if len(admitted) != 1 || next.Sub(now) != c.rest {
					t.Fatalf("it admitted %v and rests for %v, want one admission and %v", admitted, next.Sub(now), c.rest)
				}
				a.Admit(next)
			}
			if len(admitted) != 2 {
				t.Errorf("it admitted %v, want two", admitted)
			}
		})
	}
}
