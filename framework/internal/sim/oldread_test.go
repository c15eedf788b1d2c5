package sim

import (
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/policy"
	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/internal/share"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// A decision from an old read shows in one seed of tens of thousands, so these cases are spelled out.

// story is a Framework whose TaskRoles a and b have one launched task each. Times are in seconds.
type story struct {
	record.Record
	partial bool
}

func atSecond(n int) time.Time { return time.Unix(int64(1e9+n), 0) }

func newStory() *story {
	s := new(story)
	s.Framework.Spec.TaskRoles = []spec.TaskRole{
		{Name: "a", Task: spec.Task{PodGracefulDeletionTimeoutSec: new(10)}},
		{Name: "b", FrameworkAttemptCompletionPolicy: spec.CompletionPolicy{MinSucceededTaskCount: new(1)}},
	}
	s.Framework.SetDefaults()
	policy.Step(&s.Record, policy.Input{
		Now: atSecond(0), HasQueues: true, Queue: policy.QueueNews{Placed: "root.default", Granted: share.Total(&s.Framework.Spec)},
	})
	return s
}

// show takes a step in which a job's task has had a status since some time, and returns the attempt's outcome.
func (s *story) show(job int, status realis.Status, since, asOf, now int) string {
	name := s.Unpacked().Framework.Status.AttemptStatus.TaskRoleStatuses[job].TaskStatuses[0].AttemptStatus.AuroraJob
	shown := realis.TaskState{ID: name, Status: status, Events: []realis.TaskEvent{{Time: atSecond(since), Status: status}}}
	read := policy.Read{Job: name, Begun: atSecond(asOf), Tasks: []realis.TaskState{shown}}
	policy.Step(&s.Record, policy.Input{Now: atSecond(now), AsOf: atSecond(asOf), Reads: []policy.Read{read}, Partial: s.partial})
	return describeOutcome(s.Framework.Status.AttemptStatus.CompletionStatus)
}

func TestAnOldReadWritesNoPartitionOff(t *testing.T) {
	s := newStory()
	s.show(0, realis.StatusPartitioned, 5, 6, 60)
	task := s.Unpacked().Framework.Status.AttemptStatus.TaskRoleStatuses[0].TaskStatuses[0]
	if got := describeOutcome(task.AttemptStatus.CompletionStatus); got != "" {
		t.Errorf("a read from 1 s into the partition gives the task the outcome %s", got)
	}
	if got := s.show(0, realis.StatusPartitioned, 5, 61, 61); got != "(-1001)" {
		t.Errorf("a fresh read gives the outcome %q, want (-1001)", got)
	}
}

func TestAVerdictWaitsForTheOtherJobs(t *testing.T) {
	s := newStory()
	if got := s.show(1, realis.StatusFinished, 30, 6, 60); got != "" {
		t.Errorf("the outcome is %s while the other job is unread", got)
	}
	if got := s.show(0, realis.StatusFailed, 20, 61, 61); got != "(-300)" {
		t.Errorf("the outcome is %q, want the earlier failure's (-300)", got)
	}
}

func TestAShareIsGivenBackBetweenBatches(t *testing.T) {
	s := newStory()
	s.partial = true
	if got := s.show(1, realis.StatusFinished, 30, 60, 60); got != "" {
		t.Errorf("the outcome is %s while more reads are to come", got)
	}
	if holds := s.Framework.Status.Queue.Holds; holds != share.Of(s.Framework.Spec.TaskRoles[0].Task.Resources) {
		t.Errorf("it holds %+v, want the share of the task that is unread", holds)
	}
}

// Too few seeds take an array's parallelism away while its queue has no room, so this is spelled out too.
func TestAnArrayThatLosesItsParallelismKeepsToItsSlots(t *testing.T) {
	var s story
	f := &s.Framework
	f.Metadata.Generation, f.Spec.TaskRoles = 1, []spec.TaskRole{{Name: "a", TaskNumber: new(4), Parallelism: new(1)}}
	f.SetDefaults()
	launchedAfter := func(now int, news policy.QueueNews) (launched int) {
		policy.Step(&s.Record, policy.Input{Now: atSecond(now), AsOf: atSecond(now), HasQueues: true, Queue: news})
		for _, task := range s.Unpacked().Framework.Status.AttemptStatus.TaskRoleStatuses[0].TaskStatuses {
			if task.AttemptStatus.AuroraJob != "" {
				launched++
			}
		}
		return launched
	}
	if n := launchedAfter(0, policy.QueueNews{Placed: "root.default", Granted: share.Total(&f.Spec)}); n != 1 {
		t.Fatalf("%d tasks are launched under a parallelism of 1", n)
	}
	f.Metadata.Generation, f.Spec.TaskRoles[0].Parallelism = 2, nil
	if n := launchedAfter(60, policy.QueueNews{}); n != 1 {
		t.Errorf("%d tasks are launched, and the queue has granted the share of one", n)
	}
	s.show(0, realis.StatusFinished, 70, 71, 71)
	if n := launchedAfter(100, policy.QueueNews{}); n != 2 {
		t.Errorf("%d tasks are launched, and the second should have taken the slot of the first", n)
	}
	if n := launchedAfter(120, policy.QueueNews{Granted: share.Total(&f.Spec)}); n != 4 {
		t.Errorf("%d tasks are launched, and the queue has granted the share of all four", n)
	}
}
