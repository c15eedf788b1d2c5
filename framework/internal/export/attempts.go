package export

import (
	"cmp"
	"io"
	"slices"
	"strconv"

	"github.com/substorm-dev/substorm/framework/explain"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Attempts returns the ended and the current attempts of a whole Framework's tasks, each once. They are
// ordered by TaskRole and index, and then oldest first. The history must have been read after f.
func Attempts(f *spec.Framework, history spec.History) []spec.TaskAttempt {
	// Attempts are large, so each is copied only once it has its place.
	type source struct {
		taskRole         string
		frameworkAttempt int
		*spec.TaskStatus
	}
	current, places := &f.Status.AttemptStatus, map[string]int{}
	all := make([]source, len(history.Tasks))
	for i := range history.Tasks {
		t := &history.Tasks[i]
		all[i] = source{t.TaskRoleName, t.FrameworkAttemptID, &t.TaskStatus}
	}
	for i, role := range current.TaskRoleStatuses {
		places[role.Name] = i - len(current.TaskRoleStatuses) // a removed TaskRole has 0, and comes last
		all = slices.Grow(all, len(role.TaskStatuses))
		for index := range role.TaskStatuses {
			all = append(all, source{role.Name, current.ID, &role.TaskStatuses[index]})
		}
	}
	compare := func(a, b source) int {
		if a.taskRole != b.taskRole {
			return cmp.Or(cmp.Compare(places[a.taskRole], places[b.taskRole]), cmp.Compare(a.taskRole, b.taskRole))
		}
		if a.Index != b.Index {
			return cmp.Compare(a.Index, b.Index)
		}
		return cmp.Or(cmp.Compare(a.frameworkAttempt, b.frameworkAttempt), cmp.Compare(a.Generation, b.Generation), cmp.Compare(a.AttemptStatus.ID, b.AttemptStatus.ID))
	}
	slices.SortStableFunc(all, compare) // of two equals, the history's comes first and stays
	all = slices.CompactFunc(all, func(a, b source) bool { return compare(a, b) == 0 })
	attempts := make([]spec.TaskAttempt, len(all))
	for i, t := range all {
		attempts[i] = spec.TaskAttempt{FrameworkAttemptID: t.frameworkAttempt, TaskRoleName: t.taskRole, TaskStatus: *t.TaskStatus}
	}
	addStopReason(attempts, f)
	return attempts
}

// addStopReason tells it of each attempt that the stop ended. The store keeps it only once, since there may be very many of them.
func addStopReason(attempts []spec.TaskAttempt, f *spec.Framework) {
	reason := explain.StopReasonOf(f)
	for i := 0; i < len(attempts) && reason != ""; i++ {
		a := &attempts[i].AttemptStatus
		if c := a.CompletionStatus; c != nil && c.Code == spec.CodeAttemptCompleted && attempts[i].FrameworkAttemptID == f.Status.AttemptStatus.ID {
			a.CompletionStatus = new(*c)
			a.CompletionStatus.Diagnostics += ": " + reason
		}
	}
}

// AttemptsCSV writes a header and a row for each attempt.
func AttemptsCSV(w io.Writer, attempts []spec.TaskAttempt) error {
	return writeCSV(w, func(yield func([]string) bool) {
		more := yield([]string{
			"taskRole", "index", "frameworkAttempt", "attempt", "state", "host", "auroraTaskId",
			"startTime", "runTime", "completionTime", "seconds", "type", "code", "phrase", "diagnostics", "specGeneration", "taskDigest",
		})
		for i := 0; more && i < len(attempts); i++ {
			more = yield(attemptRow(&attempts[i]))
		}
	})
}

func attemptRow(t *spec.TaskAttempt) []string {
	a := &t.AttemptStatus
	row := []string{
		t.TaskRoleName, strconv.Itoa(t.Index), strconv.Itoa(t.FrameworkAttemptID), strconv.Itoa(a.ID), string(t.State), a.Host, a.AuroraTaskID,
		moment(a.StartTime), moment(a.RunTime), moment(a.CompletionTime), seconds(a.RunTime, a.CompletionTime),
	}
	if c := a.CompletionStatus; c != nil {
		row = append(row, string(c.Type.Name), strconv.Itoa(c.Code), c.Phrase, c.Diagnostics)
	} else {
		row = append(row, "", "", "", "")
	}
	if a.TaskVersion.Digest == "" {
		return append(row, "", "")
	}
	return append(row, strconv.FormatInt(a.TaskVersion.Generation, 10), a.TaskVersion.Digest)
}
