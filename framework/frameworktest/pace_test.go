package frameworktest_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/queue"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

// timeline is what has happened, each thing with the time at which it did.
type timeline map[string]time.Duration

// Each story waits for a clock of the Controller's, long enough for the Pace to have slowed its polls.
func TestSkippedPollsChangeNoVerdictAndNoTime(t *testing.T) {
	slow.Test(t)
	team := func(name string) queue.Queue {
		return queue.Queue{Name: name, Guaranteed: queue.Resources{MilliCPU: 2000}, SubmitACL: "*"}
	}
	queues := &queue.Config{Root: queue.Queue{
		Max: queue.Quota{queue.MilliCPU: 4000}, Properties: map[string]string{"aurora.roles": "test", "preemption.delay": "100s"},
		Queues: []queue.Queue{team("red"), team("blue")},
	}}
	queued := func(name, queue string, tasks int) *framework.Framework {
		f := job(role("w", tasks, framework.Task{Resources: framework.Resources{CPU: 0.75}}))
		f.Metadata.Name, f.Spec.Queue = name, queue
		return f
	}
	deadline := job(role("w", 1, retrying))
	deadline.Spec.RunPolicy.ActiveDeadlineSeconds = new(100)
	gang := job(role("w", 5, framework.Task{Resources: framework.Resources{CPU: 20}}))
	gang.Spec.Barrier = &framework.Barrier{TimeoutSeconds: new(100)}
	cutOff := job(role("cut", 1, framework.Task{PodGracefulDeletionTimeoutSec: new(100)}))

	for title, story := range map[string]struct {
		queues     *queue.Config
		frameworks []*framework.Framework
	}{
		"a deadline":               {nil, []*framework.Framework{deadline}},
		"a gang that does not fit": {nil, []*framework.Framework{gang}},
		"a task is written off":    {nil, []*framework.Framework{cutOff}},
		"a queue preempts":         {queues, []*framework.Framework{queued("borrower", "red", 4), queued("owner", "blue", 2)}},
	} {
		tell := func(paced bool) timeline {
			times := timeline{}
			simulate(t, func(w world) {
				w.On("cut").Optional().Sleep(time.Second).Partition(time.Hour).Forever()
				w.On("w").Optional().Sleep(200 * time.Second)
				config := w.Config()
				if !paced {
					config = w.UnpacedConfig()
				}
				config.Queues = story.queues
				controller := w.NewController(config)
				go func() { _ = controller.Serve(w.Context()) }() // it ends with the test
				for _, f := range story.frameworks {
					_, err := controller.Submit(w.Context(), f)
					must(w, err)
					w.Pass(5 * time.Second)
				}
				for _, f := range story.frameworks {
					final, _ := controller.Wait(w.Context(), f.Metadata.Name)
					s := final.Status
					times[fmt.Sprint(f.Metadata.Name, " attempt ", s.AttemptStatus.ID, " code ", s.AttemptStatus.CompletionStatus.Code)] = s.CompletionTime.Sub(w.began)
				}
			})
			return times
		}
		got, want := tell(true), tell(false)
		for event, at := range want {
			if paced, happened := got[event]; !happened || (paced-at).Abs() > 3*time.Second {
				t.Errorf("%s: got %v, and with every poll %v", title, got, want)
			}
		}
	}
}

func TestAQuietDayInAQueueCostsFewPolls(t *testing.T) {
	simulate(t, func(w world) {
		w.On("w").Sleep(day)
		config := w.Config()
		config.Queues = &queue.Config{Root: queue.Queue{
			Max: queue.Quota{queue.MilliCPU: 1500}, SubmitACL: "*", Properties: map[string]string{"aurora.roles": "test"}, Queues: []queue.Queue{{Name: "default"}},
		}}
		controller := w.NewController(config)
		go func() { _ = controller.Serve(w.Context()) }() // it ends with the test
		for _, name := range []string{"first", name} {
			f := job(role("w", 1, framework.Task{}))
			f.Metadata.Name = name
			_, err := controller.Submit(w.Context(), f)
			must(w, err)
		}
		w.want("0", w.wait().Code)
		w.wantElapsed(2 * day)
		if polls := controller.Stats().Polls; polls > 300 {
			w.Errorf("%d polls", polls)
		}
	})
}
