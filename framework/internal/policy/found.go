package policy

import (
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/internal/share"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// A Record that comes from a backup lacks the jobs that were launched after it was taken. They are
// found at Aurora, and the lost history is then played again: a task that is due for a launch
// claims the oldest instance that was launched for it, and takes its outcome by the usual rules.
// A later job also proves that what came before it was retried, even if the reason is lost.

// addFound enters the jobs that the Record does not know.
func (s *step) addFound() {
	for _, f := range s.Found {
		if f.Number < s.r.Ledger.JobCount || f.FirstIndex+f.Count > maxInstances {
			continue
		}
		// Its createJob may still be under way, so only a read can call it Launched. When that was sent is not known, so it gets the earliest time.
		job := &record.Job{
			Number: f.Number, Name: f.Name, TaskRole: f.TaskRole, FirstIndex: f.FirstIndex, FoundFor: new(f.FrameworkAttempt),
			State: record.Requested, RequestTime: s.r.Framework.Metadata.EarliestStart(),
			Instances: strings.Repeat(string(record.Unclaimed), f.Count), TaskVersion: f.TaskVersion,
		}
		if role := s.spec.TaskRole(f.TaskRole); role != nil {
			job.Each, job.WriteOffSeconds = share.Of(s.taskOf(role, f.TaskVersion).Resources), role.Task.PodGracefulDeletionTimeoutSec
		}
		s.r.Ledger.JobCount = f.Number + 1
		s.r.Jobs, s.found = append(s.r.Jobs, job), append(s.found, job)
		s.jobs[job.Name], s.changedJobs[job] = job, true
		s.readFirst(job)
	}
}

// readFirst puts off every decision until a job has been read.
func (s *step) readFirst(job *record.Job) {
	s.Partial = true
	s.out.Unread = append(s.out.Unread, job.Name)
}

// takeStock is what can be done before the search for jobs. It gives the Framework its place in line.
func (s *step) takeStock() {
	s.takeUpSpec()
	if s.attempt.CompletionStatus == nil {
		s.account()
	}
}

func isUnclaimed(state record.InstanceState) bool {
	return state == record.Unclaimed || state == record.Spare
}

func hasUnclaimed(job *record.Job) bool { return strings.ContainsAny(job.Instances, unclaimedStates) }

const unclaimedStates = string(record.Unclaimed) + string(record.Spare)

// wasLaunched reports whether a job that was found waits for this Framework attempt or a later one.
func (s *step) wasLaunched() bool { return s.foundSince(s.attempt.ID) }

// wasRetried reports whether a job that was found waits for a later Framework attempt.
func (s *step) wasRetried() bool { return s.foundSince(s.attempt.ID + 1) }

func (s *step) foundSince(attempt int) bool {
	return slices.ContainsFunc(s.found, func(job *record.Job) bool { return *job.FoundFor >= attempt && hasUnclaimed(job) })
}

// wasAdmitted reports whether jobs that were found show that the queues have admitted what the Framework wants.
func (s *step) wasAdmitted() bool {
	if s.attempt.StartTime.IsZero() {
		return s.wasLaunched()
	}
	return slices.ContainsFunc(s.found, func(job *record.Job) bool {
		i := strings.IndexByte(job.Instances, record.Unclaimed)
		return *job.FoundFor == s.attempt.ID && i >= 0 && s.isWanted(job, i)
	})
}

// hasSuccessor reports whether an instance that was found waits to be a task's next attempt.
func (s *step) hasSuccessor(t task) bool {
	return slices.ContainsFunc(s.found, func(job *record.Job) bool {
		i := t.Index - job.FirstIndex
		return *job.FoundFor == s.attempt.ID && job.TaskRole == t.role && i >= 0 && i < len(job.Instances) && isUnclaimed(job.Instances[i])
	})
}

// wasRelaunched reports whether every task of a launch that has left no trace goes on in a job that was found.
func (s *step) wasRelaunched(job *record.Job) bool {
	return len(s.found) > 0 && !slices.ContainsFunc(s.owners(job), func(t task) bool { return !s.hasSuccessor(t) })
}

// awaitsRelaunch reports whether a launch in doubt keeps tasks from the instances that were found for them.
func (s *step) awaitsRelaunch() bool {
	return len(s.found) > 0 && slices.ContainsFunc(s.r.Jobs, func(job *record.Job) bool {
		return job.State != record.Launched && slices.ContainsFunc(s.owners(job), s.hasSuccessor)
	})
}

// claimFound gives each task that is due for a launch the oldest instance that was found for it. It reports whether there was any.
func (s *step) claimFound() (claimed bool) {
	if s.attempt.StartTime.IsZero() {
		return false
	}
	for _, job := range s.found {
		role := s.attempt.TaskRole(job.TaskRole)
		if *job.FoundFor != s.attempt.ID || role == nil {
			continue
		}
		before := job.Instances
		for i := range min(len(job.Instances), s.tasksOf(role).Len()-job.FirstIndex) {
			t := s.open(role.Name, job.FirstIndex+i)
			if isUnclaimed(job.Instances[i]) && (t.State == spec.StateAttemptCreationPending || t.State == spec.StateAttemptCompleted) {
				s.claim(t, job, i)
			}
		}
		if job.Instances != before {
			claimed, role.WaitingFor = true, nil
			s.spareLaterSpec(job)
			s.readFirst(job)
		}
	}
	return claimed
}

func (s *step) claim(t task, job *record.Job, instance int) {
	if t.State == spec.StateAttemptCompleted {
		s.disown(t)
		s.beginRetry(t)
	}
	t.assign(job, instance)
	s.beginProbation(t)
	s.setTaskState(t, spec.StateAttemptCreationRequested)
	s.setInstance(job, instance, record.Owned)
}

// bySuccessor ends an attempt that is known to have been followed by another, once nothing of it is left to give a verdict.
func (s *step) bySuccessor() *spec.CompletionStatus {
	owned := func(job *record.Job) bool { return strings.IndexByte(job.Instances, record.Owned) >= 0 }
	if !s.wasRetried() || s.attempt.StartTime.IsZero() || s.deliberating || slices.ContainsFunc(s.r.Jobs, owned) {
		return nil
	}
	return outcomeOf(spec.CodeSuspended, "a later attempt was found at Aurora; the state comes from a backup, which does not say why this one ended")
}

// isWanted reports whether a task may yet come to claim an instance, as the spec stands.
func (s *step) isWanted(job *record.Job, instance int) bool {
	index, ended := job.FirstIndex+instance, s.attempt.CompletionStatus != nil
	switch {
	case s.spec.RunPolicy.Suspend, s.spec.ExecutionType == spec.ExecutionCreate, index >= s.wanted(job.TaskRole):
		return false
	case *job.FoundFor != s.attempt.ID:
		return *job.FoundFor > s.attempt.ID
	}
	role := s.attempt.TaskRole(job.TaskRole)
	if ended || role == nil || index >= s.tasksOf(role).Len() {
		return !ended
	}
	t := s.tasksOf(role).Get(index)
	return t.State != spec.StateCompleted || t.DeletionPending
}

// doomUnwanted has the instances killed that were found and have no task to go to.
func (s *step) doomUnwanted() {
	for _, job := range s.found {
		over := *job.FoundFor < s.attempt.ID || *job.FoundFor == s.attempt.ID && s.attempt.CompletionStatus != nil
		for i, state := range []byte(job.Instances) {
			switch {
			case state == record.Spare && over:
				s.setInstance(job, i, record.Clear)
			case state == record.Unclaimed && !s.isWanted(job, i):
				s.setInstance(job, i, record.Doomed)
			}
		}
	}
}

// isKillingFound reports whether an instance that was found and had no task to go to is still dying. A launch might overlap it.
func (s *step) isKillingFound() bool {
	for _, job := range s.found {
		for i, state := range []byte(job.Instances) {
			if _, claimed := s.taskIn(job, i); isOpen(state) && !claimed {
				return true
			}
		}
	}
	return false
}

// endedByItself reports whether a lineage has finished, and not for a kill.
func (l lineage) endedByItself() bool {
	return l.finished() && !slices.ContainsFunc(l, func(t *realis.TaskState) bool {
		return slices.ContainsFunc(t.Events, func(e realis.TaskEvent) bool { return e.Status == realis.StatusKilling })
	})
}

// backdate moves the attempt's clocks back to a task that was found, so that a deadline is not granted anew.
func (s *step) backdate(t *realis.TaskState) {
	created := createdAt(t)
	if created.IsZero() || !created.Before(s.attempt.StartTime) {
		return
	}
	s.attempt.StartTime = created
	if created.Before(s.status.StartTime) {
		s.status.StartTime = created
	}
}
