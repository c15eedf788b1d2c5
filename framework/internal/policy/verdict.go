package policy

import (
	"fmt"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/textfmt"
)

// verdict is an outcome for the Framework attempt, and the time since which it has held.
type verdict struct {
	outcome *spec.CompletionStatus
	at      time.Time
}

// earlier prefers a when both hold since the same time. Either may be nil.
func earlier(a, b *verdict) *verdict {
	if a == nil || b != nil && b.at.Before(a.at) {
		return b
	}
	return a
}

// judge returns the outcome of the Framework attempt, or nil while it goes on. Of
// several, that which came to hold first wins, so that it makes no difference
// whether the controller was watching at the time.
func (s *step) judge() *spec.CompletionStatus {
	var v *verdict
	if !s.attempt.StartTime.IsZero() {
		v = s.byTasks()
		v = earlier(v, s.byStoppedUpdate())
		v = earlier(v, s.byBarrier(v != nil || s.deliberating))
		s.deliberating = s.deliberating || v != nil && s.mayBePreceded(v)
		if s.deliberating {
			return nil
		}
	}
	if v != nil && s.schedulerDied && v.at.Equal(s.Now) && (s.stopWanted() || s.suspendWanted()) {
		// Tasks that died with their controller say nothing of the work, and may have died after the wish was recorded.
		v = nil
	}
	switch deadline, set := s.deadline(); {
	case v == nil && s.stopWanted():
		return outcomeOf(spec.CodeStopped, textfmt.WithReason("the Framework was stopped", s.status.StopReason))
	case v == nil && s.suspendWanted():
		return outcomeOf(spec.CodeSuspended, "the Framework was suspended")
	case set && s.due(deadline) && (v != nil && v.at.After(deadline) || v == nil && s.readUpTo(deadline)):
		return outcomeOf(spec.CodeDeadlineExceeded,
			fmt.Sprintf("the Framework was active for longer than activeDeadlineSeconds, %d", *s.spec.RunPolicy.ActiveDeadlineSeconds))
	case v == nil:
		return s.byQueues()
	}
	if r, _ := s.ruleOnAttempt(v.outcome); r != noRetry && r != falseStart && s.limitRefuses(v.outcome) {
		return s.overBackoffLimit(v.outcome)
	}
	return v.outcome
}

// byTasks returns the verdict that the ends of the attempt's tasks come to.
func (s *step) byTasks() *verdict {
	s.noteDecidingSuccess()
	s.callOffDrained()
	if !s.forgive() {
		s.deliberating = true
		return nil
	}
	v := s.byIncident(earlier(s.byThresholds(), s.openGates()))
	switch {
	case s.attempt.Finishing == nil || s.deliberating:
		return v
	case v == nil:
		return s.byFinishing()
	}
	s.explainUnforgiven(v.outcome.Trigger)
	return v
}

func (s *step) byThresholds() *verdict {
	return earlier(s.byFatalFailure(), earlier(s.byBackoffLimit(), s.byCompletionPolicy()))
}

// mayBePreceded reports whether a job that has not been read since a task's verdict came to
// hold may show an earlier one. Jobs are read one after another, and some not for a while.
func (s *step) mayBePreceded(v *verdict) bool {
	trigger := v.outcome.Trigger
	if trigger == nil || s.stopWanted() {
		return false
	}
	// The verdict's time is by another clock, and cannot truly be later than when it was noticed.
	var noticed time.Time
	if v.outcome.Code == spec.CodeDependencyFailed || s.attempt.Finishing != nil { // it may have waited for later ends than its trigger's
		noticed = s.lastNoticed()
	} else {
		noticed = s.named(trigger).TransitionTime
	}
	return !s.readUpTo(v.at) && !s.readUpTo(noticed)
}

// named returns the task that a verdict of this step names.
func (s *step) named(t *spec.Trigger) task {
	return s.open(t.TaskRoleName, t.TaskIndex)
}

// lastNoticed returns when a task was last seen to end.
func (s *step) lastNoticed() (at time.Time) {
	for t := range s.copies() {
		if t.State == spec.StateCompleted {
			at = latest(at, t.TransitionTime)
		}
	}
	return at
}

func (s *step) stopWanted() bool {
	return s.spec.ExecutionType == spec.ExecutionStop || !s.r.Framework.Metadata.DeletionTimestamp.IsZero()
}

// suspendWanted reports whether the Framework has been suspended since its attempt started, whether or not it still is.
func (s *step) suspendWanted() bool {
	since := s.r.Framework.Metadata.SuspendedGeneration > s.attempt.StartGeneration
	return !s.attempt.StartTime.IsZero() && (s.spec.RunPolicy.Suspend || since)
}

func (s *step) deadline() (at time.Time, set bool) {
	limit := s.spec.RunPolicy.ActiveDeadlineSeconds
	if limit == nil || s.status.StartTime.IsZero() || s.spec.RunPolicy.Suspend || s.suspendWanted() && s.attempt.CompletionStatus == nil {
		return time.Time{}, false
	}
	return s.status.StartTime.Add(seconds(*limit)), true
}

// readUpTo reports whether nothing can have happened before a time that has not been seen, and otherwise asks for a fresh look.
func (s *step) readUpTo(at time.Time) bool {
	read := len(s.r.Jobs) == 0 || !s.AsOf.Before(at)
	s.out.Behind = s.out.Behind || !read
	return read
}

// tally is those of a TaskRole's tasks that count towards completion.
type tally struct{ succeeded, failed group }

func (s *step) tally(role *spec.TaskRole) tally {
	status := s.attempt.TaskRole(role.Name)
	return tally{s.group(status, kindSucceeded), s.group(status, kindFailed)}
}

// nth returns the task that was the n-th to end, counting from 1.
func nth(tasks []task, n int) task {
	sortByEnd(tasks)
	return tasks[n-1]
}

// nthOf is nth among the tasks of some groups, of which it opens only that one.
func nthOf(n int, groups ...group) task {
	type end struct {
		at           time.Time
		group, index int
	}
	var ends []end
	for i, g := range groups {
		ends = slices.Grow(ends, g.size)
		for t := range g.copies {
			ends = append(ends, end{t.AttemptStatus.CompletionTime, i, t.Index})
		}
	}
	slices.SortStableFunc(ends, func(a, b end) int { return a.at.Compare(b.at) })
	g := groups[ends[n-1].group]
	return task{g.role.Name, g.tasks.Open(ends[n-1].index)}
}

func sortByEnd(tasks []task) {
	slices.SortStableFunc(tasks, func(a, b task) int { return a.AttemptStatus.CompletionTime.Compare(b.AttemptStatus.CompletionTime) })
}

func (s *step) byCompletionPolicy() (v *verdict) {
	for i := range s.spec.TaskRoles {
		role := &s.spec.TaskRoles[i]
		tally, policy := s.tally(role), role.FrameworkAttemptCompletionPolicy
		v = earlier(v, crossing(tally.failed, *policy.MinFailedTaskCount, "failed", "minFailedTaskCount"))
		v = earlier(v, decided(role, tally.failed, 1, "failed"))
		if s.attempt.Finishing == nil { // otherwise byFinishing has the say on a success
			v = earlier(v, s.bySuccesses(role))
		}
	}
	if s.attempt.Finishing != nil || v != nil && v.outcome.Failed() {
		return v
	}
	last := s.byLastEnd()
	if v == nil || last != nil && last.outcome.Failed() {
		return earlier(last, v) // as in a Kubernetes Job, a success that comes with the very last end does not undo a failure
	}
	return v
}

func (s *step) bySuccesses(role *spec.TaskRole) *verdict {
	successes, threshold := s.tally(role).succeeded, *role.FrameworkAttemptCompletionPolicy.MinSucceededTaskCount
	v := earlier(crossing(successes, threshold, "succeeded", "minSucceededTaskCount"), decided(role, successes, deciders(role), "succeeded"))
	return earlier(v, s.bySuccessSets(role))
}

func crossing(tasks group, threshold int, verb, field string) *verdict {
	if threshold < 1 || tasks.size < threshold {
		return nil
	}
	t := nthOf(threshold, tasks)
	return inherit(t, fmt.Sprintf("%v %s, which reached %s %d", t, verb, field, threshold))
}

func (s *step) finishTimeout() time.Duration { return seconds(s.spec.RunPolicy.FinishTimeout()) }

// deciders returns how many of a TaskRole's tasks, from index 0, its SucceedsWith names.
func deciders(role *spec.TaskRole) int {
	switch role.FrameworkAttemptCompletionPolicy.SucceedsWith {
	case spec.FirstTask:
		return min(role.Tasks(), 1)
	case spec.AllTasks:
		return role.Tasks()
	}
	return 0
}

// decided returns the verdict once enough of a TaskRole's deciders are among some tasks.
func decided(role *spec.TaskRole, tasks group, needed int, verb string) *verdict {
	n := deciders(role)
	if n == 0 {
		return nil
	}
	tasks = tasks.below(n)
	if tasks.size < needed {
		return nil
	}
	t := nthOf(needed, tasks)
	return inherit(t, fmt.Sprintf("%v %s, which decides the attempt by succeedsWith", t, verb))
}

// inherit gives the Framework attempt a task's outcome.
func inherit(t task, message string) *verdict {
	outcome := *t.AttemptStatus.CompletionStatus
	outcome.Trigger = &spec.Trigger{Message: message, TaskRoleName: t.role, TaskIndex: t.Index}
	return &verdict{&outcome, t.AttemptStatus.CompletionTime}
}

func (s *step) byBackoffLimit() *verdict {
	if s.exceedsBackoffLimit(s.status.RestartCount) { // the limit has been lowered
		return &verdict{s.overBackoffLimit(&spec.CompletionStatus{}), s.Now}
	}
	refused := slices.Collect(s.tasksThatAre(kindOverLimit))
	if len(refused) == 0 {
		return nil
	}
	// Several may have ended since the last read, and retries were granted in the order of reading. In truth the last were too many.
	granted := s.chargedTasks()
	t := nth(append(granted, refused...), len(granted)+1)
	message := fmt.Sprintf("backoffLimit allows %v no retry", t)
	if s.countsFailures() {
		message = fmt.Sprintf("%v failed, which was one failure more than backoffLimit allows", t)
	}
	v := inherit(t, message)
	v.outcome = s.overBackoffLimit(v.outcome)
	return v
}

// overBackoffLimit replaces the outcome that would have been retried, and keeps what explains it.
func (s *step) overBackoffLimit(last *spec.CompletionStatus) *spec.CompletionStatus {
	diagnostics := "backoffLimit allows no more retries"
	if allowed, set := s.spec.RunPolicy.AllowedRetries(); set {
		diagnostics = fmt.Sprintf("backoffLimit %d allows %s", *s.spec.RunPolicy.BackoffLimit, describeRetries(allowed))
	}
	if limit := s.spec.RunPolicy.BackoffLimit; limit != nil && s.countsFailures() {
		diagnostics = fmt.Sprintf("backoffLimit %d allows %s in all", *limit, textfmt.Count(*limit, "failure"))
	} else if last.Phrase != "" {
		diagnostics += ", so " + last.CodeText() + " is not retried"
	}
	outcome := outcomeOf(spec.CodeBackoffLimitExceeded, diagnostics)
	outcome.Exit, outcome.Trigger = last.Exit, last.Trigger
	return outcome
}

func describeRetries(n int) string {
	switch n {
	case 0:
		return "no retry"
	case 1:
		return "1 retry in all"
	}
	return fmt.Sprintf("%d retries in all", n)
}
