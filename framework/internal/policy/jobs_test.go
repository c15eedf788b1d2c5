package policy

import (
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/realis"
)

func TestHalfAJobSettlesASweptLaunchOnlyOnceItCannotBeLanding(t *testing.T) {
	pending := &realis.TaskState{Status: realis.StatusPending, Events: []realis.TaskEvent{{Time: epoch, Status: realis.StatusPending}}}
	for name, c := range map[string]struct {
		task    *realis.TaskState
		after   time.Duration
		settled bool
	}{
		"in INIT":           {&realis.TaskState{Status: realis.StatusInit}, time.Hour, false},
		"just created":      {pending, time.Second, false},
		"pending for long":  {pending, time.Hour, true},
		"ended by the kill": {endedBy("KILLING KILLED", ""), time.Second, true},
	} {
		job := &record.Job{State: record.Swept, Instances: "oo", RequestTime: epoch}
		s := newStep(&record.Record{Jobs: []*record.Job{job}}, Input{Now: epoch.Add(c.after)})
		if settled := s.settle(job, []lineage{{c.task}, nil}, &Read{Tasks: []realis.TaskState{*c.task}}); settled != c.settled || settled != (job.State == record.Launched) {
			t.Errorf("%s: settled %v, %s", name, settled, job.State)
		}
	}
}
