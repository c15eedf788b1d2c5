package policy

import (
	"cmp"
	"slices"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/internal/share"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// QueueNews is what the queues have decided since the last step. Taking it in twice does no harm.
type QueueNews struct {
	// Placed is the queue's path.
	Placed string
	// Granted is all that the Framework may now hold.
	Granted spec.Share
	// Rejected and Preempted are reasons, and Allowed withdraws a rejection.
	Rejected, Preempted string
	Allowed             bool
}

// joinQueues gives a QueueStatus to a Framework that names a queue, and to any that a controller
// with queues finds unstarted. One that began outside the queues stays outside.
func (s *step) joinQueues() {
	switch {
	case s.status.Queue != nil:
		s.status.Queue = new(*s.status.Queue) // others may share the old one
	case s.spec.Queue != "" || s.HasQueues && s.r.Ledger.JobCount == 0 && s.attempt.StartTime.IsZero():
		s.status.Queue = &spec.QueueStatus{Since: s.Now}
	default:
		return
	}
	q, news := s.status.Queue, s.Queue
	q.Name, q.Rejection = cmp.Or(q.Name, news.Placed), cmp.Or(news.Rejected, q.Rejection)
	if news.Allowed {
		q.Rejection = ""
	}
	if !share.Empty(news.Granted) {
		if share.Empty(q.Holds) {
			q.Since = s.Now
		}
		q.Holds, q.Rejection = share.Max(q.Holds, news.Granted), ""
	}
	if news.Preempted != "" && !q.Preempting && !share.Empty(q.Holds) {
		q.Preempting, q.PreemptionReason = true, news.Preempted
		q.Preemptions++
	}
}

// account works out what the Framework wants, and gives back what it no longer needs.
// Only a grant ever raises what it holds, or the proof of one that a backup has lost.
func (s *step) account() {
	q := s.status.Queue
	if q == nil || s.keepsShare() {
		return
	}
	admitted, all := s.reserved(q.AdmittedGeneration)
	started := !s.attempt.StartTime.IsZero()
	if !started && (s.isHeld() || s.spec.RunPolicy.Suspend) {
		admitted, all = spec.Share{}, spec.Share{}
	}
	if s.wasAdmitted() {
		q.Holds = share.Max(q.Holds, all)
	}
	switch whole := share.Fits(all, q.Holds); {
	case whole && (started || !q.Preempting):
		admitted, q.AdmittedGeneration = all, s.r.Framework.Metadata.Generation
		s.admitUpdates()
		s.admitArrays(true)
		if started {
			q.Rejection = ""
		}
	case !started:
		admitted = spec.Share{} // part of a gang's share is no use, and could deadlock with another's
	default:
		s.admitArrays(false)
	}
	held, waited := !share.Empty(q.Holds), !share.Empty(q.Wants)
	q.Holds, q.Wants = share.Min(q.Holds, admitted), all
	if share.Empty(q.Holds) {
		q.Preempting = q.Preempting && started && s.attempt.CompletionStatus == nil
		if held || !waited && !share.Empty(all) {
			q.Since = s.Now
		}
	}
	s.shortOfShare = !share.Fits(admitted, q.Holds)
	atBarrier := s.attempt.Barrier != nil && s.attempt.Barrier.PassTime.IsZero()
	q.Stalled = !share.Empty(q.Holds) && !share.Fits(all, q.Holds) && (s.shortOfShare || atBarrier || s.dependsOnGrowth())
}

// dependsOnGrowth reports whether nothing runs, or will, until more is admitted: the tasks that have a share all wait for a dependency.
func (s *step) dependsOnGrowth() bool {
	if slices.ContainsFunc(s.r.Jobs, hasOpen) {
		return false
	}
	for _, role := range s.attempt.TaskRoleStatuses {
		free := !slices.ContainsFunc(role.WaitingFor, func(dependency spec.Dependency) bool {
			if s.spec.TaskRole(dependency.Role) == nil {
				return false
			}
			met, _ := s.check(dependency)
			return !met
		})
		if role.Array != nil && free && role.Array.AdmittedSlots > 0 {
			return false
		}
		if role.Array != nil || !free {
			continue
		}
		for t := range s.copiesOf(&role) {
			if t.State != spec.StateCompleted && s.isAdmitted(t.TaskStatus) {
				return false
			}
		}
	}
	return true
}

// reserved sums what the attempt's tasks hold at Aurora or will hold when they are
// launched: for all of them, and leaving out what waits to be admitted as growth.
func (s *step) reserved(admittedGeneration int64) (admitted, all spec.Share) {
	for _, status := range s.attempt.TaskRoleStatuses {
		var each spec.Share
		if role := s.spec.TaskRole(status.Name); role != nil && status.Array != nil {
			some, whole := s.reservedByArray(role, &status)
			admitted, all = share.Sum(admitted, some), share.Sum(all, whole)
			continue
		} else if role != nil {
			each = share.Of(s.taskOf(role, s.versionToLaunch(role)).Resources)
		}
		wanted, growth := s.tasksToLaunch(status.Name), s.growthOf(status.Name)
		for t := range s.copiesOf(&status) {
			var now spec.Share
			if s.mayBeActive(t) {
				now = s.jobs[t.AttemptStatus.AuroraJob].Each
			}
			later := now
			toLaunch := t.DeletionPending || t.State == spec.StateAttemptCreationPending || t.State == spec.StateAttemptCompleted || isLeaving(t.TaskStatus)
			if toLaunch && t.Index < wanted && s.attempt.CompletionStatus == nil {
				later = share.Max(now, each)
			}
			updated := share.Max(later, growth.of(t, toLaunch))
			if growth.isAdmitted() {
				later = updated
			}
			if t.Generation <= admittedGeneration && !t.DeletionPending {
				now = later
			}
			admitted, all = share.Sum(admitted, now), share.Sum(all, updated)
		}
	}
	return admitted, all
}

// Placed returns what those of a Framework's tasks reserve that have been given an agent. The Record must be packed.
func Placed(r *record.Record) (placed spec.Share) {
	for _, job := range r.Jobs {
		for i, state := range []byte(job.Instances) {
			a, found := attemptIn(r, job, i)
			if found && isOpen(state) && a.Host != "" && !realis.Status(a.AuroraStatus).Terminal() {
				placed = share.Sum(placed, job.Each)
			}
		}
	}
	return placed
}

// awaitsAdmission reports whether the queues keep an attempt from starting.
func (s *step) awaitsAdmission() bool {
	q := s.status.Queue
	return q != nil && (q.Name == "" || q.Rejection != "" || !share.Fits(q.Wants, q.Holds))
}

// isAdmitted reports whether the Framework holds the share for a task's launch.
func (s *step) isAdmitted(t *spec.TaskStatus) bool {
	q := s.status.Queue
	return q == nil || !s.shortOfShare && t.Generation <= q.AdmittedGeneration
}

// byQueues returns the outcome that the queues give the attempt, or nil.
func (s *step) byQueues() *spec.CompletionStatus {
	switch q, started := s.status.Queue, !s.attempt.StartTime.IsZero(); {
	case q == nil:
	case q.Rejection != "" && (!started || share.Empty(q.Holds) || s.dependsOnGrowth()):
		return outcomeOf(spec.CodeQueueRejected, q.Rejection)
	case q.Preempting && started:
		return outcomeOf(spec.CodeQueuePreempted, q.PreemptionReason)
	}
	return nil
}

// isInterruption reports whether an outcome is followed by a new attempt at no cost, and with a new deadline.
func isInterruption(outcome *spec.CompletionStatus) bool {
	return outcome.Code == spec.CodeSuspended || outcome.Code == spec.CodeQueuePreempted
}

// leaveShare gives back all that an attempt held, so that the next must be admitted in full.
func (s *step) leaveShare() {
	if q := s.status.Queue; q != nil && !s.keepsShare() {
		q.Wants, q.Holds, q.Since = spec.Share{}, spec.Share{}, s.Now
		q.Preempting, q.Stalled = false, false
		if s.attempt.CompletionStatus.Code != spec.CodeQueueRejected {
			q.Rejection = ""
		}
	}
}
