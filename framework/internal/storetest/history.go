package storetest

import (
	"fmt"

	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

var historyCases = []testCase{
	{"History is oldest first, and narrows to a TaskRole or a task", func(t *T) {
		t.Drive(Framework("b")).Resize("worker", 1).Retry("worker", 0).Restart().Save()
		d := t.Drive(Framework("a")).Resize("worker", 2).Resize("chief", 1)
		d.Retry("worker", 1).Retry("chief", 0).Save()
		d.Retry("worker", 0).Retry("worker", 1).Restart().Resize("worker", 2).Retry("worker", 1).Save()

		all := []string{"0", "0/worker/1#0", "0/chief/0#0", "0/worker/0#0", "0/worker/1#1", "1/worker/1#0"}
		Equal(t, ended(t.history("uid-a", "", -1)), all)
		Equal(t, ended(t.history("uid-a", "", 1)), all)
		Equal(t, ended(t.history("uid-a", "worker", -1)), []string{"0", "0/worker/1#0", "0/worker/0#0", "0/worker/1#1", "1/worker/1#0"})
		Equal(t, ended(t.history("uid-a", "worker", 1)), []string{"0", "0/worker/1#0", "0/worker/1#1", "1/worker/1#0"})
		Equal(t, ended(t.history("uid-a", "worker", 0)), []string{"0", "0/worker/0#0"})
		Equal(t, ended(t.history("uid-a", "none", -1)), []string{"0"})
	}},
	{"a task index keeps its first attempt and its last ones", func(t *T) {
		const total = 3*store.KeptAttempts + 7
		d := t.Drive(Framework("a")).Resize("worker", 2).Retry("worker", 1).Retry("worker", 1)
		want := []string{"0/worker/1#0", "0/worker/1#1"}
		for i := range total {
			if d.Retry("worker", 0); i%30 == 0 {
				d.Save()
			}
			if i == 0 || i >= total-store.KeptAttempts {
				want = append(want, fmt.Sprint("0/worker/0#", i))
			}
		}
		d.Save()
		Equal(t, ended(t.history("uid-a", "", -1)), want)
		Equal(t, ended(t.since("uid-a", 0).Ended), want)

		// The bound is on the index, whose attempts count from 0 again when it is scaled back in.
		d.Resize("worker", 0).Resize("worker", 1).Retry("worker", 0).Save()
		Equal(t, ended(t.history("uid-a", "worker", 0)), append(append([]string{want[2]}, want[4:]...), "0/worker/0#0"))
	}},
	{"a Framework keeps its first attempt and its last ones, with their tasks", func(t *T) {
		const total = 2*store.KeptAttempts + 7
		d := t.Drive(Framework("a"))
		var attempts, tasks []string
		for i := range total {
			if d.Resize("worker", 1).Retry("worker", 0).Restart(); i%30 == 0 {
				d.Save()
			}
			if i == 0 || i >= total-store.KeptAttempts {
				attempts, tasks = append(attempts, fmt.Sprint(i)), append(tasks, fmt.Sprint(i, "/worker/0#0"))
			}
		}
		d.Save()
		Equal(t, ended(t.history("uid-a", "", -1)), append(attempts, tasks...))
	}},
}

// history takes -1 for every index.
func (t *T) history(uid, taskRole string, index int) spec.History {
	t.Helper()
	filter := store.TaskFilter{TaskRole: taskRole}
	if index >= 0 {
		filter.Index = &index
	}
	history, err := t.Store.History(t.Context(), uid, filter)
	t.OK(err)
	return history
}

// ended names a history's Framework attempts, and then its task attempts.
func ended(h spec.History) (names []string) {
	for _, attempt := range h.Attempts {
		names = append(names, fmt.Sprint(attempt.ID))
	}
	for _, task := range h.Tasks {
		names = append(names, fmt.Sprint(taskName(task), "#", task.AttemptStatus.ID))
	}
	return names
}
