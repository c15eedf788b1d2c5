package policy

import (
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/spec"
)

// advance takes the Framework through as many of its states as it can.
func (s *step) advance() {
	var previous *spec.CompletionStatus
	for s.status.State != spec.StateCompleted {
		if s.status.State == spec.StateAttemptCompleted {
			if !s.due(s.status.RetryPolicyStatus.RetryTime) && !s.waitIsCutShort() {
				return
			}
			previous = s.attempt.CompletionStatus
			s.beginAttempt()
		}
		if s.attempt.CompletionStatus == nil {
			s.rescale()
			s.reviewUpdates()
			s.account()
			s.start()
			if s.claimFound() || s.awaitsRelaunch() {
				s.setState(s.progressState())
				return
			}
			outcome := s.outcome()
			if outcome == nil {
				s.carryOn()
				return
			}
			if previous != nil {
				outcome.Diagnostics += " while it waited to retry after " + previous.CodeText()
			}
			s.endAttempt(outcome)
		}
		s.doomUnwanted()
		if slices.ContainsFunc(s.r.Jobs, hasOpen) {
			s.account()
			s.setState(s.deletionState())
			return
		}
		s.closeAttempt()
	}
}

// outcome is what judge says, unless Aurora shows more of the attempt's end than a restored Record does.
func (s *step) outcome() *spec.CompletionStatus {
	if lost := s.byLostEnding(); lost != nil {
		return lost
	}
	if judged := s.judge(); judged != nil {
		return judged
	}
	if succeeded := s.bySuccessor(); succeeded != nil {
		return succeeded
	}
	return s.byUpdate()
}

// waitIsCutShort reports whether the next attempt would end or be suspended as soon as it began, or has been found at Aurora.
func (s *step) waitIsCutShort() bool {
	deadline, set := s.deadline()
	return s.stopWanted() || s.spec.RunPolicy.Suspend || s.wasRetried() || set && s.due(deadline)
}

func (s *step) beginAttempt() {
	s.status.RetryPolicyStatus = retried(s.status.RetryPolicyStatus)
	previous, results := *s.attempt, s.r.Tasks
	*s.attempt, s.r.Tasks = spec.FrameworkAttemptStatus{ID: previous.ID + 1}, map[string]*record.Tasks{}
	s.touched, s.indexed, *s.Index = nil, 0, Index{}
	s.keepResults(&previous, results)
	s.setState(spec.StateAttemptCreationPending)
}

// isHeld is false for an attempt that is to be stopped and has been found at Aurora, since it may have a verdict of its own.
func (s *step) isHeld() bool {
	return s.spec.ExecutionType == spec.ExecutionCreate || s.stopWanted() && !s.wasLaunched()
}

// start sets the clocks going, unless the Framework is held, suspended or queued.
func (s *step) start() {
	if !s.attempt.StartTime.IsZero() || s.isHeld() {
		return
	}
	if s.spec.RunPolicy.Suspend {
		s.status.StartTime = time.Time{}
		return
	}
	if s.awaitsAdmission() {
		return
	}
	s.attempt.StartTime, s.attempt.StartGeneration = s.Now, s.r.Framework.Metadata.Generation
	if s.status.StartTime.IsZero() {
		s.status.StartTime = s.Now
	}
	s.noteWork()
}

// carryOn keeps an attempt with no outcome going.
func (s *step) carryOn() {
	if s.attempt.StartTime.IsZero() {
		switch {
		case s.spec.RunPolicy.Suspend:
			s.setState(spec.StateSuspended)
		case !s.isHeld():
			s.setState(spec.StateQueued)
		default:
			s.setState(spec.StateAttemptCreationPending)
		}
		return
	}
	if s.attempt.Finishing != nil {
		s.account() // it may just have called off tasks that were never launched
	}
	if deadline, set := s.deadline(); !s.deliberating && (!set || !s.due(deadline)) && !s.isGangStale() {
		s.replaceTasks()
		s.beginDueRetries()
		s.launchPending()
	}
	s.setState(s.progressState())
}

func (s *step) progressState() spec.State {
	if !s.attempt.RunTime.IsZero() {
		return spec.StateAttemptRunning
	}
	state := spec.StateAttemptCreationPending
	for t := range s.copies() {
		if t.Kept != nil {
			continue
		}
		if t.AttemptStatus.AuroraTaskID != "" || t.AttemptStatus.ID > 0 {
			return spec.StateAttemptPreparing
		}
		if t.AttemptStatus.AuroraJob != "" {
			state = spec.StateAttemptCreationRequested
		}
	}
	return state
}

// endAttempt is the one way by which an attempt gets its outcome, so every ending frees every task.
func (s *step) endAttempt(outcome *spec.CompletionStatus) {
	s.attempt.CompletionStatus = outcome
	if isInterruption(outcome) {
		s.status.StartTime = time.Time{}
	}
	if outcome.Succeeded() || outcome.Code == spec.CodeCutOff {
		s.cutOff()
	}
	cancelled := outcomeOf(spec.CodeAttemptCompleted, "the Framework attempt ended with "+outcome.CodeText())
	for t := range s.copies() {
		if kindOf(t.TaskStatus) == kindSucceeded { // there may be very many, and none of them changes
			s.disown(t)
		} else {
			s.cancelTask(s.open(t.role, t.Index), cancelled)
		}
	}
}

func (s *step) deletionState() spec.State {
	for _, job := range s.r.Jobs {
		if slices.Contains([]byte(job.Instances), record.Doomed) {
			return spec.StateAttemptDeletionPending
		}
	}
	for t := range s.copies() {
		if t.State == spec.StateAttemptDeleting {
			return spec.StateAttemptDeleting
		}
	}
	return spec.StateAttemptDeletionRequested
}

// closeAttempt rules on an ended attempt of which Aurora has nothing left.
func (s *step) closeAttempt() {
	s.attempt.CompletionTime = s.Now
	s.leaveShare()
	s.countTasks()
	s.out.Delta.Ended.Attempts = append(s.out.Delta.Ended.Attempts, Summary(*s.status).AttemptStatus)

	outcome, retries := s.attempt.CompletionStatus, &s.status.RetryPolicyStatus
	if isInterruption(outcome) || outcome.Code == spec.CodeReplaced {
		s.beginAttempt()
		return
	}
	if r, policy := s.ruleOnAttempt(outcome); r != noRetry {
		retries.LaunchFailures = outcome.LaunchFailures
		s.grant(retries, r, delaysAfter(r, outcome).of(policy).orChosen(outcome), runTime(s.attempt.RunTime, s.Now), "")
		s.setState(spec.StateAttemptCompleted)
		return
	}
	if s.wasRetried() {
		s.beginAttempt()
		return
	}
	for _, abandoned := range slices.Clone(s.r.Jobs) {
		s.removeJob(abandoned)
	}
	s.status.CompletionTime, s.status.Paused = s.Now, ""
	s.setState(spec.StateCompleted)
}
