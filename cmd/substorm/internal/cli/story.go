package cli

import (
	"fmt"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/explain"
)

const (
	// fewTasks is the size up to which a task role has each success told.
	fewTasks = 16
	// outputLead is how long the end of an attempt waits for its last output to be shown first.
	outputLead = time.Second
)

// story turns a Framework's events into a few lines, however many tasks there are.
type story struct {
	queue []remark
	// drained has attempts whose output ended before their end was known here.
	drained map[framework.LogOrigin]bool

	ration ration
}

// remark is a line that is shown in its turn, but not before notBefore unless the output of about ends.
type remark struct {
	tone      tone
	text      string
	about     framework.LogOrigin
	notBefore time.Time
}

func (s *story) take(w *watched, e framework.Event, now time.Time) {
	switch e.Type {
	case framework.EventTaskAttemptEnded:
		s.taskEnded(w, e.Task, now)
	case framework.EventAttemptEnded:
		outcome, status := e.Attempt.CompletionStatus, &e.Framework.Status
		last := status.State == framework.StateCompleted && status.AttemptStatus.ID == e.Attempt.ID
		if !last && explain.EndingOf(outcome) != explain.EndingCalledOff {
			text := fmt.Sprintf("Framework attempt %d %s; the whole Framework is retried", e.Attempt.ID, verdictText(outcome))
			if outcome.Trigger == nil { // otherwise the task's own line has told it
				text += causeText(outcome)
			}
			s.queue = append(s.queue, remark{tone: warning, text: text})
		}
	}
}

func (s *story) taskEnded(w *watched, t *framework.TaskAttempt, now time.Time) {
	a, origin := &t.AttemptStatus, originOf(t)
	drained := s.drained[origin]
	delete(s.drained, origin)
	outcome, role := a.CompletionStatus, w.latest.Spec.TaskRole(t.TaskRoleName)
	isNotableSuccess := outcome.Succeeded() && (a.ID > 0 || role != nil && role.Tasks() <= fewTasks)
	if !isNotableSuccess && !explain.EndingOf(outcome).IsFailure() {
		return
	}
	s.closePeriod(now)
	if !s.ration.allows(outcome.Failed()) {
		return
	}
	r := remark{tone: good, text: taskName(t.TaskRoleName, t.Index) + " " + verdictText(outcome), about: origin}
	if outcome.Failed() {
		r.tone, r.text = bad, r.text+onHost(a.Host)
	}
	if a.ID > 0 {
		r.text += fmt.Sprintf(" at retry %d", a.ID)
	}
	isHeld := t.Probation != nil && t.Probation.Failed
	if t.State == framework.StateAttemptCompleted && !isHeld && !retryWasCalledOff(&w.latest.Status, t) {
		r.tone = warning
		r.text += "; retrying in " + span(time.Duration(t.RetryPolicyStatus.RetryDelaySec*float64(time.Second)))
	}
	r.text += causeText(outcome)
	if q := w.output; w.showsOutput && !drained && a.Host != "" && (q.FirstTasks <= 0 || t.Index < q.FirstTasks) {
		r.notBefore = now.Add(outputLead)
	}
	s.queue = append(s.queue, r)
}

// retryWasCalledOff reports whether a task's Framework attempt is known to have ended before the retry that it was granted.
func retryWasCalledOff(status *framework.FrameworkStatus, t *framework.TaskAttempt) bool {
	attempt := &status.AttemptStatus
	return attempt.ID == t.FrameworkAttemptID && attempt.CompletionStatus != nil && status.TransitionTime.Before(t.RetryPolicyStatus.RetryTime)
}

// causeText follows a verdict with the reason for it, where that is in no output.
func causeText(outcome *framework.CompletionStatus) string {
	if cause := explain.HiddenCause(outcome); cause != "" {
		return ": " + cause
	}
	return ""
}

func (s *story) closePeriod(now time.Time) {
	untold, renewed := s.ration.renew(now)
	if untold > 0 {
		s.queue = append(s.queue, remark{tone: bad, text: count(untold, "more task attempt") + " failed"})
	}
	if renewed {
		clear(s.drained) // these would only have saved a remark its wait
	}
}

func (s *story) outputEnded(origin framework.LogOrigin) {
	for i := range s.queue {
		if s.queue[i].about == origin {
			s.queue[i].notBefore = time.Time{}
			return
		}
	}
	if s.drained == nil {
		s.drained = map[framework.LogOrigin]bool{}
	}
	s.drained[origin] = true
}

// due takes out the remarks that are ready.
func (s *story) due(now time.Time) []remark {
	s.closePeriod(now)
	n := 0
	for n < len(s.queue) && !s.queue[n].notBefore.After(now) {
		n++
	}
	ready := s.queue[:n]
	s.queue = s.queue[n:]
	return ready
}
