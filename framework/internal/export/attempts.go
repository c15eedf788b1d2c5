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
	all := append([]spec.TaskAttempt{}, history.Tasks...)
	places := map[string]int{}
	for i, role := range f.Status.AttemptStatus.TaskRoleStatuses {
		places[role.Name] = i - len(f.Status.AttemptStatus.TaskRoleStatuses) // a removed TaskRole has 0, and comes last
		for _, task := range role.TaskStatuses {
			all = append(all, spec.TaskAttempt{FrameworkAttemptID: f.Status.AttemptStatus.ID, TaskRoleName: role.Name, TaskStatus: task})
		}
	}
	compare := func(a, b *spec.TaskAttempt) int {
		if a.TaskRoleName != b.TaskRoleName {
			return cmp.Or(cmp.Compare(places[a.TaskRoleName], places[b.TaskRoleName]), cmp.Compare(a.TaskRoleName, b.TaskRoleName))
		}
		return cmp.Or(cmp.Compare(a.Index, b.Index), cmp.Compare(a.FrameworkAttemptID, b.FrameworkAttemptID),
			cmp.Compare(a.Generation, b.Generation), cmp.Compare(a.AttemptStatus.ID, b.AttemptStatus.ID))
	}
	// Attempts are large, so their positions are sorted. Of two equals, the history's comes first and stays.
	order := make([]int, len(all))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(i, j int) int { return cmp.Or(compare(&all[i], &all[j]), i-j) })
	order = slices.CompactFunc(order, func(i, j int) bool { return compare(&all[i], &all[j]) == 0 })
	attempts := make([]spec.TaskAttempt, len(order))
	for to, from := range order {
		attempts[to] = all[from]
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
