package policy

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// classify gives the outcome of an ended Aurora task, and the time of its end.
func classify(ended *realis.TaskState, found Finding, role string, rules []spec.FailureRule) (*spec.CompletionStatus, time.Time) {
	last := lastEvent(ended)
	if ended.Status == realis.StatusFinished {
		// Thermos never says FINISHED of a task that it stopped, so this holds even after a kill.
		return outcomeOf(spec.CodeSucceeded, ""), last.Time
	}
	said, reported := testimony(last.Message, found)
	if reported && said.ExitCode < 0 {
		return applyRules(outcomeOf(said.ExitCode, strings.TrimSpace(said.LogTail)), role, rules), cmp.Or(said.Time, last.Time)
	}
	if reported && said.ExitCode > 0 {
		outcome := outcomeOf(said.ExitCode, fmt.Sprintf("process %s exited with code %d", said.Process, said.ExitCode))
		// The wrapper says this when it gives up on the controller.
		if why, gaveUp := strings.CutPrefix(said.LogTail, "substorm: not started: "); gaveUp {
			outcome.Diagnostics = "no command was started: " + strings.TrimSpace(why)
		}
		outcome.Exit = &spec.ProcessExit{Process: said.Process, Code: said.ExitCode, LogTail: said.LogTail}
		if said.Time.IsZero() {
			said.Time = last.Time
		}
		return applyRules(outcome, role, rules), said.Time
	}
	if cause, interrupted := interruption(ended); interrupted {
		return outcomeOf(interruptionCodes[cause.Status], describe(cause)), last.Time
	}
	var outcome *spec.CompletionStatus
	switch cause := agentsCause(last.Message); {
	case ended.Status == realis.StatusLost:
		return outcomeOf(spec.CodeLost, describe(last)), last.Time
	case ended.Status == realis.StatusKilled:
		return outcomeOf(spec.CodeKilledExternally, describe(last)), last.Time
	case reported && said.Unhealthy:
		outcome = outcomeOf(spec.CodeUnhealthy, strings.TrimSpace("the health check failed. "+said.LogTail))
	case cause != 0:
		outcome = outcomeOf(cause, describe(last))
	case found.Trouble != "":
		outcome = outcomeOf(spec.CodeNoExitCode, describe(last)+" (its sandbox may have the exit code, but "+found.Trouble+")")
	default:
		outcome = outcomeOf(spec.CodeNoExitCode, describe(last))
	}
	return applyRules(outcome, role, rules), last.Time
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
	message := event.Message
	if len(message) > maxMessage {
		message = message[:maxMessage] + "..."
	}
	if message == "" {
		return string(event.Status)
	}
	return string(event.Status) + ": " + strings.ToValidUTF8(message, "\uFFFD")
}

// applyRules lets the first of the user's rules that matches amend a failure.
func applyRules(outcome *spec.CompletionStatus, role string, rules []spec.FailureRule) *spec.CompletionStatus {
	switch outcome.Code {
	case spec.CodeTransientFailure, spec.CodeTransientConflict, spec.CodePermanentFailure:
		return outcome
	}
	for _, rule := range rules {
		if matches(rule, role, outcome) {
			outcome.Code = cmp.Or(rule.Code, outcome.Code)
			outcome.Phrase = cmp.Or(rule.Phrase, outcome.Phrase)
			outcome.Type.Attributes = slices.Clone(rule.Attributes)
			break
		}
	}
	return outcome
}

func matches(rule spec.FailureRule, role string, outcome *spec.CompletionStatus) bool {
	var exit spec.ProcessExit
	if outcome.Exit != nil {
		exit = *outcome.Exit
	}
	switch {
	case len(rule.TaskRoles) > 0 && !slices.Contains(rule.TaskRoles, role),
		len(rule.ExitCodes) > 0 && !slices.Contains(rule.ExitCodes, exit.Code),
		len(rule.Signals) > 0 && !slices.ContainsFunc(rule.Signals, func(s spec.Signal) bool { return 128+s.Number() == exit.Code }):
		return false
	case rule.Message == "":
		return true
	}
	pattern, err := regexp.Compile(rule.Message)
	return err == nil && (pattern.MatchString(outcome.Diagnostics) || exit.LogTail != "" && pattern.MatchString(exit.LogTail))
}
