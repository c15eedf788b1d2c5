package bench

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/poll"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/realis"
)

// hideout is a role that is polled by counts, where Aurora keeps one ended task of each job.
type hideout struct{ *rig }

func inHideout(t *testing.T, test func(hideout)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		h := hideout{newRig(t, func(c *local.Config) {
			c.Agents, c.Flags.HistoryPerJob, c.Timing.HistoryMinAge, c.Timing.FlapThreshold = 5, 1, time.Millisecond, time.Millisecond
		})}
		h.limits = poll.UsualLimits
		h.limits.FewJobs, h.limits.IDsEvery = 0, 10
		h.startEngine()
		for i, tasks := range []int{101, 1} {
			f := batch(i, tasks)
			f.Spec.TaskRoles[0].FrameworkAttemptCompletionPolicy.MinSucceededTaskCount = new(1)
			_, err := h.user.Submit(t.Context(), f)
			must(t, err)
		}
		h.settle()
		test(h)
	})
}

func (h hideout) task(index int) *realis.TaskState {
	tasks := h.tasks(activeTasks)
	return &tasks[slices.IndexFunc(tasks, func(t realis.TaskState) bool {
		return indexOf(&t) == index && t.Label("substorm.framework") == "default/batch-0"
	})]
}

func (h hideout) replace(index int, status realis.Status) {
	time.Sleep(time.Until(h.now) + 10*time.Millisecond) // the scheduler's clock catches up with the engine's
	h.end(h.task(index), status)
	time.Sleep(10 * time.Millisecond)
}

// hide has task 0 replaced just after a poll by ids, in exchange for the record of one that ended alike.
func (h hideout) hide(first int, status realis.Status) (isFound func() bool) {
	h.replace(first, status)
	h.settle()
	for byIDs := false; !byIDs; {
		byIDs = h.measure(h.pass).requests == 1
	}
	h.replace(0, status)
	return func() bool {
		f, err := h.user.Get(h.Context(), "batch-0")
		must(h, err)
		task := &f.Status.AttemptStatus.TaskRoleStatuses[0].TaskStatuses[0]
		return task.AttemptStatus.AuroraTaskID == h.task(0).ID && task.State == framework.StateAttemptRunning
	}
}

func TestAHiddenReplacementIsFoundByTheNextPollByIDs(t *testing.T) {
	for _, status := range []realis.Status{realis.StatusLost, realis.StatusDraining, realis.StatusPreempting} {
		inHideout(t, func(h hideout) {
			isFound, polls := h.hide(1, status), 0
			for ; !isFound() && polls <= poll.UsualLimits.IDsEvery; polls++ {
				h.pass()
			}
			if polls != h.engine.Limits.IDsEvery {
				t.Errorf("a replacement after %s is found in %d polls, want %d", status, polls, h.engine.Limits.IDsEvery)
			}
		})
	}
}

func TestAPollByIDsCountsForAFrameworkThatIsBeingRead(t *testing.T) {
	inHideout(t, func(h hideout) {
		isFound := h.hide(1, realis.StatusLost)
		for range h.engine.Limits.IDsEvery - 2 {
			h.pass()
		}
		h.end(h.task(100), realis.StatusPartitioned)
		h.tick()
		h.answer() // the last poll by counts, which leads to a read of the other job
		slowRead := h.work
		h.work = nil
		if h.pass(); len(slowRead) != 1 || isFound() {
			t.Fatalf("%d requests are under way during the poll by ids, and found is %t", len(slowRead), isFound())
		}
		h.work = slowRead
		h.answer()
		if h.pass(); !isFound() {
			t.Error("the replacement is not found in the poll after the read")
		}
	})
}

func TestAVerdictWaitsForWhatMayHide(t *testing.T) {
	inHideout(t, func(h hideout) {
		h.hide(0, realis.StatusLost) // the second loss is one too many
		h.end(h.task(100), realis.StatusFinished)
		h.settle()
		f, err := h.user.Get(t.Context(), "batch-0")
		must(t, err)
		if outcome := f.Status.AttemptStatus.CompletionStatus; outcome == nil || outcome.Code != spec.CodeLost {
			t.Errorf("three polls after a success that a hidden loss came before, the outcome is %+v", outcome)
		}
	})
}
