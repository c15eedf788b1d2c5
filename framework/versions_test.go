package framework_test

import (
	"strings"
	"testing"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/explain"
	"github.com/substorm-dev/substorm/local"
)

func running(command string, tasks int) *framework.Framework {
	r := retrying(role("a", tasks), true, 1)
	r.Task.Command = framework.Shell(command)
	return job(r)
}

func outdatedText(f *framework.Framework) string {
	var messages []string
	for _, o := range explain.OutdatedOf(f) {
		messages = append(messages, o.Message)
	}
	return strings.Join(messages, "; ")
}

func (w *world) resubmit(f *framework.Framework) *framework.Framework {
	w.Helper()
	stored, err := w.Submit(w.ctx, f)
	w.must(err)
	w.settle()
	return stored
}

func (w *world) wantOutdated(want string) {
	w.Helper()
	summary, err := w.Summary(w.ctx, name)
	w.must(err)
	if got := outdatedText(summary); got != want {
		w.Errorf("got %q, want %q", got, want)
	}
}

func (w *world) wantGenerations(want ...int64) {
	w.Helper()
	for index, generation := range want {
		if got := w.task("a", index).AttemptStatus.TaskVersion; got.Generation != generation {
			w.Errorf("a[%d] has %+v, want generation %d", index, got, generation)
		}
	}
}

func TestEachAttemptSaysWhichSpecItRan(t *testing.T) {
	simulate(t, func(w *world) {
		w.start(running("true", 3))
		w.wantOutdated("")
		stored := w.resubmit(running("exit 1", 3))
		w.wantText(outdatedText(stored), "a: 3 of 3 tasks run the spec of generation 1, not the present one")

		// The controller launches a[0]'s retry, while Aurora replaces a[1] from the job that it has.
		w.end("a", 0, 1)
		w.must(w.scheduler.LoseTask(w.taskID("a", 1)))
		w.backOff()
		w.restart(func() {})
		w.wantGenerations(2, 1, 1)
		if id := w.task("a", 1).AttemptStatus.ID; id != 1 {
			w.Errorf("a[1] is at attempt %d", id)
		}
		w.exit("a", 2, 0)
		w.wantOutdated("a: 2 of 3 tasks run or ran the spec of generation 1, not the present one")

		w.end("a", 0, 0)
		w.exit("a", 1, 0)
		w.wantOutdated("a: 2 of 3 tasks ran the spec of generation 1, not the present one")
		history, err := w.TaskHistory(w.ctx, name, "a", 0)
		w.must(err)
		if h := history.Tasks; len(h) != 2 || h[0].AttemptStatus.TaskVersion.Generation != 1 || h[1].AttemptStatus.TaskVersion.Generation != 2 {
			w.Errorf("the history is %+v", h)
		}
	})
}

func TestOnlyAChangedTaskMakesTasksOutdated(t *testing.T) {
	simulate(t, func(w *world) {
		w.start(running("true", 1))
		w.must(w.Scale(w.ctx, name, map[string]int{"a": 2}))
		w.settle()
		w.wantGenerations(1, 2)
		w.wantOutdated("")

		policies := running("true", 2)
		policies.Spec.Description, policies.Spec.TaskRoles[0].Task.RetryPolicy.MaxRetryCount = "another", 5
		w.wantText(outdatedText(w.resubmit(policies)), "")

		shared := running("true", 2)
		shared.Spec.SharedDir = "/mnt/shared"
		w.wantText(outdatedText(w.resubmit(shared)), "a: 2 of 2 tasks run the spec of generation 1, not the present one")
		w.wantText(outdatedText(w.resubmit(running("true", 2))), "")

		w.resubmit(running("false", 2))
		w.suspendAndResume(func() { w.wantOutdated("") })
		w.wantTasks("a", "Running", "Running")
		w.must(w.Stop(w.ctx, name))
		w.settle()
		w.wantOutdated("")
	})
}

func TestAJobThatIsFoundAfterARestoreKeepsItsTaskVersion(t *testing.T) {
	withBackups(t, local.Config{}, func(w *backedUp) {
		w.start(running("true", 2))
		w.backUp()
		w.resubmit(running("false", 2))
		w.end("a", 1, 1)
		w.backOff()
		w.restore()
		w.adopt()
		w.backOff()
		w.wantGenerations(1, 2)
		w.wantOutdated("a: 1 of 2 tasks runs the spec of generation 2, not the present one")
	})
}
