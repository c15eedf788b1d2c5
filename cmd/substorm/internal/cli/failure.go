package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/explain"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

const (
	// shownAttempts bounds the attempts listed for a failed task: its first and its latest.
	shownAttempts = 6
	shownLogLines = 10
)

// remedies says what to look at after a failure that is not the program's.
var remedies = map[int]string{
	spec.CodeImageNotFound:       "check the image's name and tag",
	spec.CodeImagePullRefused:    "check the image's name, and log in to its registry on the agents, as the task's Unix user",
	spec.CodeImagePullFailed:     "check that the agents can reach the image's registry, and have room for the image",
	spec.CodeNoContainerRuntime:  "the agents need Apptainer, Podman or Docker on the task's PATH; 'substorm doctor' says what they have",
	spec.CodeContainerNotStarted: "the command did not run; 'substorm doctor' tries the container runtime",
	spec.CodeVolumeMissing:       "a volume's path must be on every agent that may run the task",
	spec.CodeFetchFailed:         "what fetch names is read by the agent, not by this machine",
	spec.CodeSetupFailed:         "'substorm doctor' tries what a task needs of the cluster",
	spec.CodeTimedOut:            "if the work needs longer, raise timeoutSeconds, which in a pod is activeDeadlineSeconds",
}

// showOutcome tells how a Framework has ended, and returns a silentExit unless that was a success. One that has failed needs its notable tasks.
func (v *view) showOutcome(ctx context.Context, f *framework.Framework, readsOutput bool) error {
	name, took, outcome := v.nameOf(f), span(elapsed(f, time.Now())), f.Status.AttemptStatus.CompletionStatus
	switch {
	case f.Status.Succeeded():
		v.console.note(good, fmt.Sprintf("%s succeeded%s in %s: %s%s", name, outdatedText(f), took, countsText(totalCounts(f)), retriesText(f)))
		if text := f.Status.AttemptStatus.Reservations(); text != "" {
			v.console.note(warning, name+": "+text)
		}
		for _, line := range append(failedIndexLines(f), outdatedLines(f)...) {
			v.console.note(warning, name+": "+line)
		}
		v.flush(nil)
		return nil
	case !f.Finished():
		v.notef("%s was deleted before it was complete", name)
	case outcome.Code == spec.CodeStopped:
		v.notef("%s was stopped after %s: %s%s", name, took, countsText(totalCounts(f)), stopReasonText(f))
	default:
		v.showFailure(fmt.Sprintf("%s %s after %s", name, verdictText(outcome), took), func() []string {
			lines := slices.Concat(arrayLines(f), outdatedLines(f), v.whyFailed(ctx, v.api, f, readsOutput))
			if f.Spec.IsReplacedWhole() {
				return lines
			}
			return append(lines, v.retryHint(f, totalCounts(f).Succeeded)...)
		})
	}
	return silentExit(exitFailed)
}

// showFailure writes a headline on standard error, and then clean lines that may take a while to find.
func (v *view) showFailure(headline string, details func() []string) {
	report := newConsole(v.stderr)
	report.note(bad, headline)
	if report.flush(nil) == nil {
		_ = printLines(v.stderr, indent(details())) // there is nowhere else to say it
	}
}

func retriesText(f *framework.Framework) string {
	switch n := f.Status.Retries(); n {
	case 0:
		return ""
	case 1:
		return ", after 1 retry"
	default:
		return fmt.Sprintf(", after %d retries", n)
	}
}

// whyFailed returns clean lines on the failure of a Framework's attempt, or of one of its tasks. There are none without one.
func (a *app) whyFailed(ctx context.Context, c framework.API, f *framework.Framework, readsOutput bool) (lines []string) {
	failure := explain.FailureOf(f, explain.Input{})
	if failure == nil {
		return nil
	}
	add := func(format string, args ...any) { lines = append(lines, cleanLine(fmt.Sprintf(format, args...))) }
	task := failure.Task
	if failure.Fatal && (task == nil || failure.Cause != task.Outcome.Diagnostics) {
		add("%s", oneLine(failure.Cause))
	}
	if task == nil {
		return lines
	}
	name := taskName(task.TaskRole, task.Index)
	add("%s", task.Message)
	if advice := remedies[cmp.Or(task.Outcome.OriginalCode, task.Outcome.Code)]; advice != "" {
		add("%s", advice)
	}
	if failure.Trigger != "" {
		add("trigger: %s", shorten(failure.Trigger))
	}
	if task.AuroraTaskID != "" {
		add("Aurora task: %s", task.AuroraTaskID)
	}
	if history, err := c.TaskHistory(ctx, framework.Ref(f), task.TaskRole, task.Index); err == nil {
		add("attempts of %s:", name)
		lines = append(lines, indent(attemptsTable(history.Tasks))...)
	}

	tail := reportedTail(task.Outcome.Exit)
	if readsOutput {
		if read := readTail(ctx, c, f, task); len(read) > 0 {
			tail = read
		}
	}
	if len(tail) > 0 {
		add("last output of %s:", name)
		for _, line := range tail {
			lines = append(lines, "  "+shorten(cleanOutput(line)))
		}
	}
	if ttl := f.Spec.RunPolicy.TTLSecondsAfterFinished; task.Host != "" && (ttl == nil || *ttl > 0 || !f.Finished()) {
		add("all its output: substorm logs %s --task-role %s --index %d", a.nameOf(f), task.TaskRole, task.Index)
	}
	return lines
}

func attemptsTable(attempts []framework.TaskAttempt) []string {
	omitted := len(attempts) - shownAttempts
	if omitted > 0 {
		attempts = slices.Delete(attempts, 1, 1+omitted)
	}
	rows := table{{"FRAMEWORK-ATTEMPT", "ATTEMPT", "HOST", "RAN", "CODE", "PHRASE"}}
	for _, t := range attempts {
		a, ran := &t.AttemptStatus, ""
		if !a.RunTime.IsZero() {
			ran = span(a.CompletionTime.Sub(a.RunTime))
		}
		rows.add(strconv.Itoa(t.FrameworkAttemptID), strconv.Itoa(a.ID), shorten(a.Host), ran,
			strconv.Itoa(a.CompletionStatus.Code), phraseCell(a.CompletionStatus))
	}
	lines := rows.lines()
	if omitted > 0 {
		lines = slices.Insert(lines, 2, "...")
	}
	return lines
}

// reportedTail is the end of a failed process's output that came with its status.
func reportedTail(exit *framework.ProcessExit) []string {
	if exit == nil || exit.LogTail == "" {
		return nil
	}
	return lastOf(strings.Split(strings.TrimRight(exit.LogTail, "\n"), "\n"), shownLogLines)
}

// readTail returns the last lines of both streams from the sandbox, or nothing if that does not answer soon.
func readTail(ctx context.Context, c framework.API, f *framework.Framework, task *explain.FailedTask) (lines []string) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	q := framework.LogQuery{TaskSelector: framework.TaskSelector{TaskRole: task.TaskRole, Index: &task.Index}, Tail: shownLogLines}
	if exit := task.Outcome.Exit; exit != nil {
		q.Process = exit.Process
	}
	for line, err := range c.Logs(ctx, framework.Ref(f), q) {
		if err != nil {
			return nil
		}
		lines = lastOf(append(lines, line.Text), 2*shownLogLines)
	}
	return lines
}

func lastOf(lines []string, n int) []string { return lines[max(0, len(lines)-n):] }

func observerHint(err error) string {
	switch {
	case errors.Is(err, realis.ErrAuth):
		return "; the sandbox may be another user's"
	case errors.Is(err, realis.ErrUnavailable):
		return "; if the observer has another port, give --observer-port"
	}
	return ""
}
