package framework_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/explain"
	"github.com/substorm-dev/substorm/framework/queue"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/local"
)

func capped(f *framework.Framework, parallelism int) *framework.Framework {
	f.Spec.TaskRoles[0].Parallelism = &parallelism
	return f
}

func (w *world) setParallelism(n int) error {
	defer w.settle()
	return w.ScaleWith(w.ctx, name, framework.ScaleOptions{Parallelism: map[string]int{"a": n}})
}

func TestAParallelismThatWasAskedForHoldsUntilTheNextSubmission(t *testing.T) {
	simulate(t, func(w *world) {
		w.start(job(role("a", 2)))
		w.must(w.setParallelism(1))
		w.must(w.Scale(w.ctx, name, map[string]int{"a": 5}))
		w.restart(func() {})
		w.wantAurora(2, 2)
		w.exit("a", 0, 0)
		w.wantAurora(2, 1)
		w.exit("a", 1, 0)
		w.wantAurora(3, 1)

		w.wantText(w.setParallelism(-1).Error(), "spec.taskRoles[0].parallelism: must be from 0")
		w.wantText(w.ScaleWith(w.ctx, name, framework.ScaleOptions{Parallelism: map[string]int{"x": 1}}).Error(), `no task role "x"`)
		undoes := w.plan(job(role("a", 5))).Undoes
		if !slices.ContainsFunc(undoes, func(c framework.PlannedChange) bool { return strings.HasSuffix(c.Field, ".parallelism") }) {
			t.Errorf("a submission with no parallelism undoes %+v", undoes)
		}
		_, err := w.Submit(w.ctx, job(role("a", 5)))
		w.must(err)
		w.settle()
		w.wantAurora(5, 3)
	})
}

func TestAnArrayIsChargedForItsSlots(t *testing.T) {
	withQueues(t, local.Config{}, teams(), func(w *queued) {
		w.wantRoom(w.plan(work(name, "red", 6)).Queue, framework.RoomRejected, "can never fit")
		w.wantRoom(w.plan(capped(work(name, "red", 6), 2)).Queue, framework.RoomEnough, "has room")
		w.submit(capped(work(name, "red", 6), 2))
		w.submit(work("other", "blue", 2))
		w.wantUsed(4)
		w.wantRoom(w.plan(capped(work(name, "red", 1000), 2)).Queue, framework.RoomNotNeeded, "nothing more")
		w.wantRoom(w.plan(capped(work(name, "red", 6), 3)).Queue, framework.RoomShort, "the max of queue root")
		if _, rejected := errors.AsType[*queue.Rejection](w.setParallelism(5)); !rejected {
			t.Error("a parallelism that can never fit is accepted")
		}

		// While it waits for a third slot, it goes on with two.
		w.must(w.setParallelism(3))
		w.exit("a", 0, 0)
		w.wantAurora(5, 4)
		w.must(w.Stop(w.as("blue"), "other"))
		w.pass(time.Minute)
		w.wantAurora(6, 3)
		w.wantUsed(3)

		w.must(w.setParallelism(1))
		w.wantUsed(3)
		w.exit("a", 1, 0)
		w.wantUsed(2)
		w.must(w.setParallelism(4))
		w.wantUsed(4)
		w.exit("a", 2, 0)
		w.wantUsed(3)
	})
}

func TestASummaryHasTheFirstRangesOfFailedTasks(t *testing.T) {
	slow.Test(t)
	simulateOn(t, local.Config{CPUs: 100, Memory: 1 << 40}, func(w *world) {
		f := capped(job(completing(role("a", 1000), -1, -1)), 700)
		w.start(f)
		for index, task := range w.status().AttemptStatus.TaskRoleStatuses[0].TaskStatuses[:700] {
			if index >= 5 && index < 520 || index >= 520 && index%2 == 1 {
				w.must(w.scheduler.SetTaskStatus(task.AttemptStatus.AuroraTaskID, "FAILED", "Memory limit exceeded"))
			}
		}
		w.settle()
		summary, err := w.Summary(w.ctx, name)
		w.must(err)
		array := explain.ArraysOf(summary, explain.Input{Now: time.Now()})[0]
		w.wantText(array.FailedMessage, "a: failed indexes 5-519,521,523,")
		w.wantText(array.FailedMessage, ",557 and 71 more")
		w.wantText(array.Message, "a: 0 of 1000 done, 395 running, 605 failed; about")
	})
}

func TestTheEstimateAllowsForAStraggler(t *testing.T) {
	inRetrial(t, func(r *retrial) {
		r.must(errorOf(r.Start(r.Context(), capped(job(doing("a", ".w..")), 2))))
		r.cluster.Pass(30 * time.Minute)
		summary, err := r.Summary(r.Context(), name)
		r.must(err)
		r.want(explain.ArraysOf(summary, explain.Input{Now: time.Now()})[0].Message, "a: 3 of 4 done, 1 running; about 30m left")
	})
}

func TestClusterAnArrayKeepsToItsParallelism(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	w := onCluster(t)
	final, err := w.Controller.Run(w.ctx, capped(job(script("a", 4, "true")), 2))
	w.must(err)
	tasks := final.Status.AttemptStatus.TaskRoleStatuses[0].TaskStatuses
	for _, task := range tasks {
		at, active := task.AttemptStatus.StartTime, 0
		for _, other := range tasks {
			if a := &other.AttemptStatus; !a.StartTime.After(at) && a.CompletionTime.After(at) {
				active++
			}
		}
		if active > 2 {
			t.Errorf("%d tasks were active when task %d was created", active, task.Index)
		}
	}
}
