package framework_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/queue"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/realis"
)

func (w *world) plan(f *framework.Framework) *framework.Plan {
	w.Helper()
	plan, err := w.Plan(w.ctx, f, framework.PlanOptions{})
	w.must(err)
	return plan
}

func (w *world) wantChanges(changes []framework.PlannedChange, want ...string) {
	w.Helper()
	var got []string
	for _, c := range changes {
		got = append(got, strings.TrimSuffix(fmt.Sprint(c.Field, " ", c.Effect, " ", c.Tasks), " []"))
	}
	if !slices.Equal(got, want) {
		w.Fatalf("the changes are\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func (w *world) wantRoom(got framework.Room, answer framework.RoomAnswer, says string) {
	w.Helper()
	if got.Answer != answer || !strings.Contains(got.Message, says) {
		w.Fatalf("the room is %+v, want %s and %q", got, answer, says)
	}
}

func TestAPlanClassifiesEachChange(t *testing.T) {
	simulate(t, func(w *world) {
		f := job(role("gone", 1), role("web", 5), role("batch", 3))
		f.Spec.TaskRoles[1].UpdatePolicy = &framework.UpdatePolicy{}
		w.start(f)
		w.exit("web", 2, 0)
		w.must(w.Scale(w.ctx, name, map[string]int{"batch": 6}))
		w.settle()

		f.Spec.Description, f.Spec.TaskRoles = "new", append(f.Spec.TaskRoles[1:], role("more", 2))
		web, batch := &f.Spec.TaskRoles[0], &f.Spec.TaskRoles[1]
		web.TaskNumber, web.Task.Command, web.Task.RetryPolicy.MaxRetryCount = new(7), framework.Shell("serve"), 3
		batch.Task.Env = map[string]string{"A": "1"}
		plan := w.plan(f)
		w.wantChanges(plan.Changes,
			"spec.description InPlace",
			"spec.taskRoles[0] RemovesTasks [gone[0]]",
			"spec.taskRoles[0].task.command ReplacesTasks [web[0-1,3-4]]",
			"spec.taskRoles[0].task.retryPolicy.maxRetryCount InPlace",
			"spec.taskRoles[0].taskNumber AddsTasks [web[5-6]]",
			"spec.taskRoles[1].task.env.A LaterLaunches [batch[0-2]]",
			"spec.taskRoles[2] AddsTasks [more[0-1]]")
		w.wantChanges(plan.Undoes, "spec.taskRoles[1].taskNumber RemovesTasks [batch[3-5]]")

		f.Spec.Aurora.Environment, f.Spec.Barrier = "prod", &framework.Barrier{}
		plan = w.plan(f)
		refused := slices.DeleteFunc(plan.Changes, func(c framework.PlannedChange) bool { return c.Reason == "" })
		w.wantChanges(refused, "spec.aurora.environment Refused", "spec.barrier.timeoutSeconds Refused")
		if plan.Action != framework.PlanRefused || plan.Refusal.Field != "spec.aurora.environment" {
			t.Errorf("got %s and %+v", plan.Action, plan.Refusal)
		}
	})
}

func TestAPlanHasTheFilesThatDiffer(t *testing.T) {
	simulate(t, func(w *world) {
		with := func(pairs ...string) *framework.Framework {
			f := job(role("a", 1), role("b", 1))
			for pair := range slices.Chunk(pairs, 2) {
				f.Spec.TaskRoles[0].Task.Files = append(f.Spec.TaskRoles[0].Task.Files, framework.File{Path: pair[0], Content: []byte(pair[1])})
			}
			f.Spec.TaskRoles[1].Task.Files = f.Spec.TaskRoles[0].Task.Files
			return f
		}
		stored, err := w.Submit(w.ctx, with("same", "1", "gone", "1", "text", "old", "data", "\x00"))
		w.must(err)
		text := func(c framework.FileContent) string {
			if c.Text == nil {
				return fmt.Sprint(c.Size, " bytes")
			}
			return *c.Text
		}
		var got []string
		for _, file := range w.plan(with("same", "1", "text", "newer", "data", "\x00\x00", "big", strings.Repeat("x", 300<<10))).Files {
			got = append(got, file.Path+": "+text(file.Old)+", "+text(file.New))
		}
		if want := []string{"gone: 1, 0 bytes", "text: old, newer", "data: 1 bytes, 2 bytes", "big: 0 bytes, 307200 bytes"}; !slices.Equal(got, want) {
			t.Errorf("the files are %q, want %q", got, want)
		}

		stored.Spec.TaskRoles[0].Task.Files[0].SHA256 = strings.Repeat("0", 64)
		w.wantText(w.plan(stored).Refusal.Message, "has no content, and none was submitted before")
	})
}

func TestAPlanOfWhatCannotBeSubmitted(t *testing.T) {
	simulate(t, func(w *world) {
		w.start(keyed("k", job(role("a", 1))))
		if _, err := w.Plan(w.ctx, job(), framework.PlanOptions{}); framework.ErrorCodeOf(err) != framework.ErrorInvalid {
			t.Errorf("a spec that is not valid gave %v", err)
		}
		plan, err := w.Plan(w.ctx, job(role("a", 1)), framework.PlanOptions{Create: true})
		w.must(err)
		w.wantError(plan.Refusal, framework.ErrExists)
		w.wantError(w.plan(keyed("k", job(role("a", 2)))).Refusal, framework.ErrKeyReused)
		if plan := w.plan(keyed("k", job(role("a", 1)))); plan.Action != framework.PlanRepeat || plan.Run != 1 {
			t.Errorf("a repeat has the plan %+v", plan)
		}
		no := errors.New("not on Fridays")
		w.config.OnSubmit = func(context.Context, framework.User, *framework.Framework) error { return no }
		w.Controller = w.controller(w.config)
		w.wantError(w.plan(job(role("a", 1))).Refusal, no)
	})
}

func TestASubmissionFailsOnceWhatItWasPlannedAgainstHasMoved(t *testing.T) {
	for what, move := range map[string]func(w *world){
		"scaled":   func(w *world) { w.must(w.Scale(w.ctx, name, map[string]int{"a": 3})) },
		"finished": func(w *world) { w.exit("a", 0, 0) },
		"deleted":  func(w *world) { w.must(w.Delete(w.ctx, name)); w.settle() },
		"made anew": func(w *world) {
			w.must(w.Delete(w.ctx, name))
			w.settle()
			w.start(job(role("a", 1)))
		},
	} {
		simulate(t, func(w *world) {
			f := job(role("a", 1))
			f.Metadata.PlannedAgainst = w.plan(f).Against
			w.start(f)
			w.wantError(errorOf(w.Submit(w.ctx, f)), framework.ErrConflict)

			f = job(role("a", 2))
			f.Metadata.PlannedAgainst = w.plan(f).Against
			move(w)
			if _, err := w.Submit(w.ctx, f); !errors.Is(err, framework.ErrConflict) {
				t.Errorf("once it was %s, got %v", what, err)
			}
		})
	}
}

func TestAPlanSaysWhetherTheQueueHasRoom(t *testing.T) {
	config := teams()
	config.Root.Queues[0].Limits = []queue.Limit{{Users: []string{"red-bot"}, MaxResources: queue.Quota{queue.MilliCPU: 3000}}}
	withQueues(t, local.Config{}, config, func(w *queued) {
		w.submit(work("first", "red", 2))
		w.settle()
		w.wantRoom(w.plan(work("first", "red", 1)).Queue, framework.RoomNotNeeded, "nothing more")
		w.wantRoom(w.plan(work("first", "red", 3)).Queue, framework.RoomEnough, "root.red has room")
		w.wantRoom(w.plan(work("second", "red", 1)).Queue, framework.RoomEnough, "root.red has room")
		w.wantRoom(w.plan(work("second", "red", 2)).Queue, framework.RoomShort, `the limit on user "red-bot"`)
		w.wantRoom(w.plan(work("second", "red", 4)).Queue, framework.RoomRejected, "can never fit")
		w.wantRoom(w.plan(work("second", "blue", 1)).Queue, framework.RoomRejected, "red-bot")
		if refusal := w.plan(work("first", "red", 4)).Refusal; refusal == nil || refusal.Code != framework.ErrorRejected {
			t.Errorf("growth that can never fit has the refusal %+v", refusal)
		}
		w.submit(work("other", "blue", 2))
		w.settle()
		w.wantRoom(w.plan(work("first", "red", 3)).Queue, framework.RoomShort, "the max of queue root is 4 vcore")

		w.must(w.Close())
		w.config.Queues = nil
		w.Controller = w.controller(w.config)
		w.wantRoom(w.plan(work("second", "red", 1)).Queue, framework.RoomUnknown, "no live controller")
	})
}

func TestAPlanSaysWhetherTheQuotaHasRoom(t *testing.T) {
	simulate(t, func(w *world) {
		preferred := func(tasks int) *framework.Framework {
			f := job(role("a", tasks))
			f.Spec.Aurora.Tier = "preferred"
			return f
		}
		w.wantRoom(w.plan(job(role("a", 1))).Quota, framework.RoomNotNeeded, "preemptible")
		w.wantRoom(w.plan(preferred(1)).Quota, framework.RoomShort, "needs 0.01 CPU, 64Mi memory")
		w.must(w.client.SetQuota(w.ctx, auroraRole, realis.Resources{CPU: 1, RAMMB: 3 * 64, DiskMB: 1 << 20}))
		w.start(preferred(2))
		w.wantRoom(w.plan(preferred(3)).Quota, framework.RoomEnough, "has 0.98 CPU, 64Mi memory")
		w.wantRoom(w.plan(preferred(4)).Quota, framework.RoomShort, "needs 0.02 CPU, 128Mi memory")
		w.wantRoom(w.plan(preferred(1)).Quota, framework.RoomNotNeeded, "nothing more")

		w.must(w.Close())
		w.must(w.scheduler.Close())
		w.Controller = w.controller(w.config)
		w.wantRoom(w.plan(preferred(3)).Quota, framework.RoomUnknown, "could not be asked")
		w.Controller = w.controller(framework.Config{Store: w.config.Store, Aurora: w.config.Aurora})
		w.wantRoom(w.plan(preferred(3)).Quota, framework.RoomUnknown, "no connection")
	})
}

func TestClusterAPlanKnowsWhichWorkNeedsQuota(t *testing.T) {
	w := onCluster(t)
	f := job(script("a", 1, "true"))
	w.wantRoom(w.plan(f).Quota, framework.RoomNotNeeded, "preemptible")
	f.Spec.Aurora.Tier, f.Spec.TaskRoles[0].Task.Resources.CPU = "preferred", 1000
	w.wantRoom(w.plan(f).Quota, framework.RoomShort, "it needs 1000 CPU")
	w.wantText(fmt.Sprint(errorOf(w.Controller.Run(w.ctx, f))), "Insufficient resource quota")
}
