// Package policy decides what becomes of a Framework. It has no clock, no
// network, no disk and no randomness: the same Record and Input always give the
// same next Record and Output.
//
// A job is an Aurora job, and an instance one of its numbered places. A task is
// one index of a TaskRole; each of its attempts is at most one Aurora task, which
// runs in an instance. Aurora may put a replacement into an instance by itself.
//
// The caller stores the Record before it sends anything that the Output asks for.
package policy

import (
	"reflect"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// Input is what has been learned since the last step.
type Input struct {
	Now     time.Time
	Results []Result
	// Reads must each have begun after the last request about its job had ended.
	Reads []Read
	// Found has the Framework's jobs at Aurora, by ascending number, if the Record may come from a backup.
	// Unsearched means that they are still to come, so nothing may be launched or judged.
	Found      []record.Found
	Unsearched bool
	// PendingReasons is keyed by Aurora task id. It is nil when they were not asked for.
	PendingReasons map[string]string
	// Arrivals has the ids of the Aurora tasks that have asked the barrier.
	Arrivals map[string]bool
	// Activities has what some Starters are doing, where "" is nothing. It is nil when they were not looked at.
	Activities map[string]string
	// Findings is keyed by Aurora task id, and has the Inquiries that have been made about the jobs among the Reads.
	Findings map[string]Finding
	// Classifies is set by a controller whose program classifies failures.
	Classifies bool
	// Exits has the answers to ExitQueries. A zero time means that the sandbox does not say, or could not be read.
	Exits map[ExitQuery]time.Time
	// HasQueues is set by a controller that has queues.
	HasQueues bool
	Queue     QueueNews
	// AsOf is a time up to which all that happened has been read, in every job where a task owns an instance.
	AsOf time.Time
	// Blind means that the jobs could not be read, so nothing is to be decided.
	Blind bool
	// Partial means that more Reads are to come before anything but a task's own outcome is decided.
	Partial bool
	// Hold forbids new launches.
	Hold bool
	// Paused is shown to users.
	Paused string
	// Scheduler identifies the present life of an ephemeral scheduler, and Endpoint is where tasks find this controller.
	Scheduler, Endpoint string
	// Index may be nil, which makes the step look at every task.
	Index *Index
}

// Read is every task that Aurora has under one job's name.
type Read struct {
	Job string
	// Begun is when the request was made. What it shows was so at some time since.
	Begun time.Time
	Tasks []realis.TaskState
	// KeptSince says that Aurora still had every job that had ended since then. Only a launch in doubt needs it.
	KeptSince time.Time
}

// Result is the definite answer to a request. One that got none has no Result.
type Result struct {
	Job  string
	Kind ResultKind
	// Instances are those that a kill named; none means the whole job.
	Instances []int
	// Message is Aurora's reason for a refusal.
	Message string
}

// ResultKind is what a Result says.
type ResultKind int

// The kinds of Result.
const (
	// Created is createJob's OK, or a fence's refusal because the job exists.
	Created ResultKind = iota
	// NotSent means that createJob certainly did not reach the scheduler.
	NotSent
	Refused
	OverQuota
	FenceAccepted
	FenceRefused
	KillAccepted
)

// Output is what is to be stored and done.
type Output struct {
	// Changed is false when there is nothing to store.
	Changed bool
	Delta   record.Delta
	// Launches are asked for once, and must be sent at most once.
	Launches []record.Launch
	// Kills and Fences are asked for again at every step until their Result comes.
	Kills  []Kill
	Fences []string
	// Inquiries are asked for again at every Read of their job until their Finding comes.
	Inquiries []Inquiry
	// ExitQueries are listed at every step that decides, for as long as their answers matter.
	ExitQueries []ExitQuery
	// Unsettled names the jobs among the Reads that must be read again even if
	// their active tasks stay the same.
	Unsettled map[string]bool
	// Unread names the jobs, perhaps new ones, that must be read before anything more is decided.
	Unread []string
	// ReadAt names the jobs, read or not, that must be read once a time has come. The next Read of one voids it.
	ReadAt map[string]time.Time
	// Behind says that a decision waits for Input.AsOf to move on, and Held that a launch waits for Input.Hold to end.
	Behind, Held bool
	// Wake is the next time at which a step is due with no news, or zero.
	Wake time.Time
}

// Kill asks for some instances of a job to be killed, or with Whole for all.
type Kill struct {
	Job       string
	Instances []int
	Whole     bool
	Message   string
}

// Step moves r forward, in place, as far as in allows. It leaves r packed.
func Step(r *record.Record, in Input) Output {
	s := newStep(r, in)
	if s.status.State == spec.StateCompleted {
		return Output{}
	}
	status, ledger := Summary(r.Framework.Status), r.Ledger

	s.status.Paused, s.status.Updates = in.Paused, slices.Clone(s.status.Updates) // others may share the old list
	if in.Endpoint != "" {
		r.Ledger.Endpoint = in.Endpoint
	}
	s.joinQueues()
	s.loseDeadScheduler()
	for _, result := range in.Results {
		s.applyResult(result)
	}
	s.noteStarting()
	s.addFound()
	switch {
	case in.Unsearched && len(r.Jobs) == 0:
		s.takeStock()
	case !in.Blind || len(r.Jobs) == 0:
		s.takeUpSpec()
		for _, read := range in.Reads {
			s.observe(read)
		}
		if !s.Partial || len(r.Jobs) == 0 {
			s.decide()
		} else if (!s.attempt.StartTime.IsZero() || s.wasLaunched()) && s.attempt.CompletionTime.IsZero() {
			s.account() // what these Reads have freed need not wait for the others
		}
	case in.Paused != "":
		s.stopBarrierClock()
	}
	s.countTasks()
	s.countUpdates()

	s.collectDelta()
	r.Pack()
	d := &s.out.Delta
	s.out.Changed = len(d.Tasks)+len(d.Jobs)+len(d.RemovedJobs)+len(d.Ended.Attempts)+len(d.Ended.Tasks) > 0 ||
		ledger != r.Ledger || !reflect.DeepEqual(status, Summary(r.Framework.Status))
	return s.out
}

func (s *step) takeUpSpec() {
	observed := s.status.ObservedGeneration
	s.status.ObservedGeneration = s.r.Framework.Metadata.Generation
	s.rescale()
	s.takeUpUpdates(observed)
}

func (s *step) decide() {
	s.notePendingReasons()
	s.doomUnwanted()
	s.closeJobs()
	s.advance()
	if !s.waitsToReplace {
		s.r.Ledger.ReplaceSince = time.Time{}
	}
	s.askForKillsAndFences()
}

// Summary returns a status without its tasks.
func Summary(status spec.FrameworkStatus) spec.FrameworkStatus {
	status.AttemptStatus = status.AttemptStatus.WithoutTasks()
	return status
}
