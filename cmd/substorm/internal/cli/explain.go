package cli

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/spec"
)

// phases are all that phaseOf returns.
var phases = []string{
	"Pending", "Queued", "Held", "Running", "Retrying", "Finishing", "Suspending", "Suspended", "Stopping", "Deleting", "Succeeded", "Failed", "Stopped",
}

// phaseOf sums up a Framework's state and outcome in one word.
func phaseOf(f *framework.Framework) string {
	outcome := f.Status.AttemptStatus.CompletionStatus
	switch state := f.Status.State; {
	case f.Status.Succeeded():
		return "Succeeded"
	case isComplete(f) && outcome.Code == spec.CodeStopped:
		return "Stopped"
	case isComplete(f):
		return "Failed"
	case !f.Metadata.DeletionTimestamp.IsZero():
		return "Deleting"
	case isEnding(f):
		return "Stopping"
	case state == framework.StateSuspended:
		return "Suspended"
	case f.Spec.RunPolicy.Suspend:
		return "Suspending"
	case f.Spec.ExecutionType == framework.ExecutionCreate:
		return "Held"
	case state == framework.StateQueued:
		return "Queued"
	case state == framework.StateAttemptCompleted:
		return "Retrying"
	case outcome != nil, f.Status.AttemptStatus.Finishing != nil:
		return "Finishing"
	case state == framework.StateAttemptRunning:
		return "Running"
	}
	return "Pending"
}

func elapsed(f *framework.Framework, now time.Time) time.Duration {
	if isComplete(f) {
		now = f.Status.CompletionTime
	}
	return now.Sub(cmp.Or(f.Status.StartTime, f.Metadata.CreationTimestamp))
}

func totalCounts(f *framework.Framework) (total framework.TaskCounts) {
	for _, role := range f.Status.AttemptStatus.TaskRoleStatuses {
		c := role.Counts
		total = framework.TaskCounts{
			Pending: total.Pending + c.Pending, Running: total.Running + c.Running, Retrying: total.Retrying + c.Retrying,
			Stopping: total.Stopping + c.Stopping, Stopped: total.Stopped + c.Stopped,
			Succeeded: total.Succeeded + c.Succeeded, Failed: total.Failed + c.Failed,
		}
	}
	return total
}

type namedCount struct {
	name string
	n    int
}

func namedCounts(c framework.TaskCounts) []namedCount {
	return []namedCount{
		{"pending", c.Pending}, {"running", c.Running}, {"retrying", c.Retrying}, {"stopping", c.Stopping},
		{"succeeded", c.Succeeded}, {"failed", c.Failed}, {"stopped", c.Stopped},
	}
}

func countsText(c framework.TaskCounts) string { return cmp.Or(joinCounts(namedCounts(c)), "no tasks") }

// joinCounts leaves out those that are zero.
func joinCounts(counts []namedCount) string {
	var parts []string
	for _, named := range counts {
		if named.n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", named.n, named.name))
		}
	}
	return strings.Join(parts, ", ")
}

func verdictText(outcome *framework.CompletionStatus) string {
	if outcome.Succeeded() {
		return "succeeded"
	}
	return "failed with " + codeText(outcome)
}

func codeText(outcome *framework.CompletionStatus) string {
	return shorten(outcome.CodeText())
}

// phraseCell is empty where the phrase says no more than the code.
func phraseCell(outcome *framework.CompletionStatus) string {
	if outcome.Phrase == spec.PhraseUnrecognized {
		return ""
	}
	return shorten(outcome.Phrase)
}

func onHost(host string) string {
	if host == "" {
		return ""
	}
	return " on " + shorten(host)
}

// noController says what it means that nothing drives unfinished work.
func noController(m *framework.Metadata) string {
	const prefix = "no live controller drives it"
	switch m.Cluster {
	case "":
		return prefix + "; nothing starts until 'substorm serve' runs"
	case embeddedCluster:
		return prefix + ", and any tasks have died with the embedded scheduler; 'substorm serve' or 'substorm run' takes it up"
	}
	return fmt.Sprintf("%s, so its status may be old and nothing is started, retried or stopped; "+
		"'substorm serve --cluster %s' or 'substorm run' takes it up", prefix, m.Cluster)
}

// reason is one answer to "why is it waiting?".
type reason struct {
	// key stays the same while the reason does. It is empty for what is told anyway as it happens.
	key  string
	text string
}

func pausedBy(trouble string) reason {
	return reason{"paused", "paused until this passes: " + oneLine(trouble)}
}

// whyWaiting explains all that a Framework is waiting for.
func whyWaiting(f *framework.Framework, waits taskWaits, now time.Time) (reasons []reason) {
	if isComplete(f) {
		return nil
	}
	status := &f.Status
	if status.Paused != "" {
		reasons = append(reasons, pausedBy(status.Paused))
	}
	switch phaseOf(f) {
	case "Held":
		reasons = append(reasons, reason{"held", "held by executionType Create; 'substorm resume " + f.Key() + "' starts it"})
	case "Suspended":
		reasons = append(reasons, reason{"suspended", "suspended; 'substorm resume " + f.Key() + "' starts it again"})
	case "Pending", "Running":
		if wantedTasks(f) == 0 {
			reasons = append(reasons, reason{"empty", "it has no tasks, and waits for 'substorm scale' or 'substorm stop'"})
		}
	case "Retrying":
		text := fmt.Sprintf("Framework attempt %d starts %s", status.AttemptStatus.ID+1, whenDue(status.RetryPolicyStatus.RetryTime, now))
		reasons = append(reasons, reason{fmt.Sprint("retry ", status.AttemptStatus.ID), text})
	}
	if text := whyQueued(f); text != "" {
		reasons = append(reasons, reason{text, text})
	}
	if text := whyFinishing(f); text != "" {
		reasons = append(reasons, reason{"finishing", text})
	}
	if b := status.AttemptStatus.Barrier; b != nil && b.Missing > 0 && status.AttemptStatus.CompletionStatus == nil {
		text := "the barrier waits for " + count(b.Missing, "more task") + " to be placed"
		if !b.Deadline.IsZero() {
			text += ", and gives up at " + b.Deadline.Local().Format(time.TimeOnly)
		}
		reasons = append(reasons, reason{"barrier", text})
	}
	for i := range status.AttemptStatus.TaskRoleStatuses {
		role := &status.AttemptStatus.TaskRoleStatuses[i]
		if len(role.WaitingFor) > 0 && status.AttemptStatus.CompletionStatus == nil {
			text := role.Name + " waits for " + dependenciesText(role.WaitingFor)
			reasons = append(reasons, reason{text, text})
		}
		reasons = append(reasons, waits.reasons(role.Name, now)...)
	}
	return reasons
}

// whyFinishing tells of the wait for the tasks that outlive a deciding success.
func whyFinishing(f *framework.Framework) string {
	attempt := &f.Status.AttemptStatus
	if attempt.Finishing == nil || attempt.CompletionStatus != nil {
		return ""
	}
	var awaited []string
	for _, role := range f.Spec.TaskRoles {
		status, after := attempt.TaskRole(role.Name), cmp.Or(role.FrameworkAttemptCompletionPolicy.AfterSuccess, framework.AfterSuccessStop)
		if status != nil && after != framework.AfterSuccessStop && status.Counts.Pending+status.Counts.Running+status.Counts.Retrying > 0 {
			awaited = append(awaited, role.Name)
		}
	}
	if len(awaited) == 0 {
		return ""
	}
	by := attempt.Finishing.Trigger
	return fmt.Sprintf("%s has succeeded; the tasks of %s have until %s to finish (runPolicy.finishTimeoutSeconds, %d)", taskName(by.TaskRoleName, by.TaskIndex),
		strings.Join(awaited, " and "), attempt.Finishing.Deadline.Local().Format(time.TimeOnly), f.Spec.RunPolicy.FinishTimeout())
}

func whenDue(at, now time.Time) string {
	if !at.After(now) {
		return "as soon as the last attempt is gone"
	}
	return fmt.Sprintf("in %s, at %s", span(at.Sub(now)), at.Local().Format(time.TimeOnly))
}

func dependenciesText(dependencies []framework.Dependency) string {
	parts := make([]string, len(dependencies))
	for i, d := range dependencies {
		if parts[i] = d.Role + " to succeed"; d.State == framework.DependencyRunning {
			parts[i] = d.Role + " to run"
		}
	}
	return strings.Join(parts, " and ")
}
