package policy

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/report"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// subject is the task whose end is being classified.
type subject struct {
	role     string
	reserved spec.Share
	spec     *spec.FrameworkSpec
}

// task returns the subject's spec, or an empty one if its TaskRole has been removed.
func (who subject) task() *spec.Task {
	if role := who.spec.TaskRole(who.role); role != nil {
		return &role.Task
	}
	return new(spec.Task)
}

// classify gives the outcome of an ended Aurora task, and the time of its end. A failure to launch is counted as the first.
func classify(ended *realis.TaskState, found Finding, who subject) (*spec.CompletionStatus, time.Time) {
	last := lastEvent(ended)
	if ended.Status == realis.StatusFinished {
		// Thermos never says FINISHED of a task that it stopped, so this holds even after a kill.
		return outcomeOf(spec.CodeSucceeded, ""), last.Time
	}
	said, reported := testimony(last.Message, found)
	if reported && !said.Unhealthy {
		return applyRules(byReport(ended, said, who), who, ""), cmp.Or(said.Time, last.Time)
	}
	if cause, interrupted := interruption(ended); interrupted {
		return applyRules(outcomeOf(interruptionCodes[cause.Status], describe(cause)), who, ""), last.Time
	}
	var outcome *spec.CompletionStatus
	switch cause, known := causeOf(ended); {
	case ended.Status == realis.StatusLost:
		outcome = byLoss(ended, who)
	case ended.Status == realis.StatusKilled:
		outcome = outcomeOf(spec.CodeKilledExternally, describe(last))
	case reported:
		return applyRules(outcomeOf(spec.CodeUnhealthy, strings.TrimSpace("the health check failed. "+said.LogTail)), who, ""), last.Time
	case known:
		outcome = outcomeOf(cause.code, cause.explain(last, who))
		if !isLimit(cause.code) {
			outcome.LaunchFailures = 1
		}
	case found.Trouble != "":
		outcome = outcomeOf(spec.CodeNoExitCode, describe(last)+" (its sandbox may have the exit code, but "+found.Trouble+")")
	default:
		outcome = outcomeOf(spec.CodeNoExitCode, describe(last))
	}
	return applyRules(outcome, who, describe(last)), last.Time
}

func isLimit(code int) bool { return code == spec.CodeMemoryLimit || code == spec.CodeDiskLimit }

func byReport(ended *realis.TaskState, said report.Report, who subject) *spec.CompletionStatus {
	if said.ExitCode == spec.CodeMemoryLimit {
		return outcomeOf(said.ExitCode, overMemory(who))
	}
	if said.ExitCode < 0 && said.ExitCode != spec.CodeTimedOut {
		outcome := outcomeOf(said.ExitCode, strings.TrimSpace(said.LogTail))
		if failedToLaunch(ended, said, who.task()) {
			outcome.LaunchFailures = 1
		}
		return outcome
	}
	outcome := outcomeOf(said.ExitCode, fmt.Sprintf("process %s exited with code %d", said.Process, said.ExitCode))
	outcome.Exit = &spec.ProcessExit{Process: said.Process, Code: said.ExitCode, LogTail: said.LogTail}
	if said.ExitCode == spec.CodeTimedOut {
		outcome.Diagnostics = said.Limit.Explain(said.Process)
	} else if why, gaveUp := said.NotStarted(); gaveUp {
		outcome.Diagnostics = "no command was started: " + why
		if said.ExitCode != spec.CodeTransientConflict { // with that code it has only waited for others
			outcome.LaunchFailures = 1
		}
	}
	return outcome
}

// byLoss counts a launch that took too long as a failure to launch, since the next may well do the same.
func byLoss(ended *realis.TaskState, who subject) *spec.CompletionStatus {
	last := lastEvent(ended)
	outcome := outcomeOf(spec.CodeLost, describe(last))
	if endedWhileAssigned(ended) && last.Message == "Task timed out" {
		outcome.Diagnostics = fmt.Sprintf("Aurora gave up waiting for the agent to launch the task, for which Mesos fetches %s (%s)", who.mesosURIs(), describe(last))
		outcome.LaunchFailures = 1
	}
	return outcome
}

var interruptionCodes = map[realis.Status]int{
	realis.StatusKilling:    spec.CodeKilledExternally,
	realis.StatusRestarting: spec.CodeKilledExternally,
	realis.StatusPreempting: spec.CodePreempted,
	realis.StatusDraining:   spec.CodeDrained,
}

// interruption returns the last event by which the scheduler set out to end a task.
func interruption(t *realis.TaskState) (realis.TaskEvent, bool) {
	for _, event := range slices.Backward(t.Events) {
		if _, found := interruptionCodes[event.Status]; found {
			return event, true
		}
	}
	return realis.TaskEvent{}, false
}

// getsReplaced reports whether Aurora follows an ended task with another by itself.
func getsReplaced(ended *realis.TaskState) bool {
	if cause, found := interruption(ended); found {
		return cause.Status != realis.StatusKilling
	}
	return ended.Status == realis.StatusLost || ended.Status == realis.StatusKilled
}

func lastEvent(t *realis.TaskState) realis.TaskEvent {
	if len(t.Events) == 0 {
		return realis.TaskEvent{Status: t.Status}
	}
	return t.Events[len(t.Events)-1]
}

// maxMessage bounds what is kept of a message, which Aurora does not.
const maxMessage = 1000

func describe(event realis.TaskEvent) string {
	message := strings.Join(strings.Fields(event.Message), " ")
	if len(message) > maxMessage {
		message = message[:maxMessage] + "..."
	}
	if message == "" {
		return string(event.Status)
	}
	return string(event.Status) + ": " + strings.ToValidUTF8(message, "\uFFFD")
}

// applyRules lets the first of the user's rules that matches amend a failure. heard is the scheduler's own text, if any.
func applyRules(outcome *spec.CompletionStatus, who subject, heard string) *spec.CompletionStatus {
	for _, rule := range who.spec.FailureRules {
		if matches(rule, who.role, outcome, heard) {
			if rule.Code != 0 {
				outcome.Code, outcome.OriginalCode = rule.Code, outcome.Code
			}
			outcome.Phrase = cmp.Or(rule.Phrase, outcome.Phrase)
			outcome.Type.Attributes = slices.Clone(rule.Attributes)
			if rule.Action != "" {
				outcome.Action, outcome.Type.Attributes = rule.Action, attributesOfAction[rule.Action]
			}
			break
		}
	}
	return outcome
}

func matches(rule spec.FailureRule, role string, outcome *spec.CompletionStatus, heard string) bool {
	var exit spec.ProcessExit
	if outcome.Exit != nil {
		exit = *outcome.Exit
	}
	switch {
	case rule.Action == "" && spec.HasFixedMeaning(outcome.Code),
		len(rule.TaskRoles) > 0 && !slices.Contains(rule.TaskRoles, role),
		len(rule.Processes) > 0 && !slices.Contains(rule.Processes, exit.Process),
		len(rule.ExitCodes) > 0 && !slices.Contains(rule.ExitCodes, outcome.Code),
		len(rule.ExitCodes) > 0 && outcome.Code == spec.CodeTransientFailure && outcome.LaunchFailures > 0, // the code is the wrapper's
		len(rule.Signals) > 0 && !slices.ContainsFunc(rule.Signals, func(s spec.Signal) bool { return 128+s.Number() == exit.Code }):
		return false
	case rule.Message == "":
		return true
	}
	pattern, err := regexp.Compile(rule.Message)
	return err == nil && slices.ContainsFunc([]string{outcome.Diagnostics, exit.LogTail, heard}, func(text string) bool { return text != "" && pattern.MatchString(text) })
}
