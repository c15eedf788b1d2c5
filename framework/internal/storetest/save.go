package storetest

import (
	"fmt"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

var saveCases = []testCase{
	{"every field is kept", func(t *T) {
		want := FilledFramework("a")
		d := t.Drive(want)
		file := &want.Spec.TaskRoles[0].Task.Files[0]
		t.hasFiles("uid-a", *file)
		file.Content = nil
		want.Status.Controller = "driver"
		Equal(t, &d.Framework, want)
		d.Fill().Check()
		Equal(t, t.history("uid-a", "", -1), filledHistory())
	}},
	{"nothing that goes in or comes out is shared", func(t *T) {
		f := FilledFramework("a")
		file := f.Spec.TaskRoles[0].Task.Files[0]
		d := t.Drive(f).Fill()
		delta := d.Delta
		d.Save()
		want := t.Load("uid-a").Record
		want.Framework = *want.Framework.Clone()
		want.Jobs, want.Ledger = Filled[[]*record.Job](5), Filled[record.Ledger](4)

		content, err := t.Store.File(t.Context(), "uid-a", file.SHA256)
		t.OK(err)
		clear(content)
		clear(file.Content)
		changes := t.since("uid-a", 0)
		for _, r := range []*record.Record{d.Record, t.Load("uid-a").Record, {Framework: *f}, {Framework: *t.Get(f.Key()).Framework()}, {Framework: *changes.Framework()}} {
			scribble(&r.Framework.Metadata)
			scribble(&r.Framework.Spec)
			scribble(&r.Jobs)
			scribble(&r.Ledger)
			erase(&r.Framework.Status.AttemptStatus)
		}
		for _, h := range []spec.History{delta.Ended, changes.Ended, t.history("uid-a", "", -1)} {
			erase(&h.Attempts[0])
			clear(h.Attempts)
			clear(h.Tasks)
		}
		clear(changes.Tasks)

		Equal(t, t.Load("uid-a").Record, want)
		Equal(t, t.history("uid-a", "", -1), filledHistory())
		t.hasFiles("uid-a", FilledFramework("a").Spec.TaskRoles[0].Task.Files[0])
	}},
	{"Save stores only what the Delta names, and never what is wanted", func(t *T) {
		d := t.Drive(Framework("a")).Resize("worker", 3)
		d.AddJob("j")
		d.Check()
		want := t.Load("uid-a").Record

		d.Framework.Spec.Description, d.Framework.Metadata.User = "changed", "changed"
		d.Attempt().TaskRole("worker").TaskStatuses[0].State = spec.StateCompleted
		d.Jobs[0].State = record.Launched
		d.Task("worker", 1).State, d.Framework.Status.Paused, d.Ledger.Endpoint = spec.StateAttemptRunning, "why", "host:1"
		d.Save()
		want.Framework.Status.AttemptStatus.TaskRoleStatuses[0].TaskStatuses[1].State = spec.StateAttemptRunning
		want.Framework.Status.Paused, want.Ledger.Endpoint = "why", "host:1"
		Equal(t, t.Load("uid-a").Record, want)
		t.OK(d.Session.Save(t.Context(), d.Record, nil))
		Equal(t, t.Load("uid-a").Record, want)
	}},
	{"the notable tasks are found as they change, on every page", func(t *T) {
		notable := func() (indices []int) {
			f, err := t.Store.LoadNotable(t.Context(), "uid-a")
			t.OK(err)
			for _, task := range f.Status.AttemptStatus.TaskRole("worker").TaskStatuses {
				indices = append(indices, task.Index)
			}
			return indices
		}
		d := t.Drive(Framework("a")).Resize("worker", 520)
		for _, index := range []int{3, 255, 256, 300, 519} {
			d.Task("worker", index).State = spec.StateAttemptPreparing
		}
		d.Save()
		Equal(t, notable(), []int{3, 255, 256, 300, 519})
		healthy := d.Task("worker", 300)
		healthy.State, healthy.AttemptStatus.AuroraStatus = spec.StateAttemptRunning, "RUNNING"
		d.Task("worker", 301).State = spec.StateAttemptCompleted
		d.Resize("worker", 515).Save()
		Equal(t, notable(), []int{3, 255, 256, 301})
		d.Restart().Resize("worker", 302).Attempt().CompletionStatus = &spec.CompletionStatus{Trigger: &spec.Trigger{TaskRoleName: "worker", TaskIndex: 270}}
		d.Save()
		Equal(t, notable(), []int{270})
	}},
	{"tasks go with their index, their TaskRole and their attempt", func(t *T) {
		d := t.Drive(Framework("a")).Resize("worker", 5).Resize("chief", 2).Resize("idle", 0)
		d.Task("worker", 3).State = spec.StateAttemptRunning
		d.Check()
		d.Task("worker", 4).State = spec.StateCompleted
		d.Resize("worker", 2).Check()
		Equal(t, t.changed("uid-a", 0), []string{"0/worker/0", "0/worker/1", "0/chief/0", "0/chief/1"})
		d.Resize("worker", 4).Check()
		d.Attempt().TaskRoleStatuses = d.Attempt().TaskRoleStatuses[1:]
		d.Check()
		Equal(t, t.changed("uid-a", 0), []string{"0/chief/0", "0/chief/1"})
		d.Resize("worker", 1).Check()
		d.Restart().Resize("chief", 1).Check()
		Equal(t, t.changed("uid-a", 0), []string{"1/chief/0"})
	}},
	{"a new task that the Delta leaves out is refused", func(t *T) {
		d := t.Drive(Framework("a")).Resize("worker", 2)
		d.Check()
		before := t.Load("uid-a")
		d.Resize("worker", 4)
		d.Delta.Tasks = []record.TaskRef{{TaskRole: "worker", Index: 0}, {TaskRole: "worker", Index: 3}, {TaskRole: "worker", Index: 3}}
		t.says(d.Try(), "2 new tasks, and the Delta names 1")
		d.Restart().Resize("worker", 1)
		d.Delta.Tasks = nil
		t.says(d.Try(), "1 new tasks, and the Delta names 0")
		Equal(t, t.Load("uid-a"), before)
		Equal(t, t.history("uid-a", "", -1), spec.History{})
	}},
	{"jobs come back oldest first", func(t *T) {
		d := t.Drive(Framework("a"))
		for _, name := range []string{"z", "a", "m"} {
			d.AddJob(name)
		}
		slices.Reverse(d.Delta.Jobs)
		d.Check()
		d.Jobs[0].Instances, d.Jobs[0].KilledAt = "ok", map[int]time.Time{1: Epoch}
		d.Delta.Jobs = []*record.Job{d.Jobs[0], d.Jobs[1]}
		d.Delta.RemovedJobs, d.Jobs = []string{"a", "never stored"}, slices.Delete(d.Jobs, 1, 2)
		d.Check()
	}},
	{"Save needs the claim, the stored Generation and an unfinished Framework", func(t *T) {
		d := t.Drive(Framework("a")).Resize("worker", 1)
		refused := func(want error) {
			t.Helper()
			revision := t.Load("uid-a").Head.Revision
			t.Is(d.Try(), want)
			Equal(t, t.Load("uid-a").Head.Revision, revision)
		}
		owner := d.Session
		d.Session = t.Session("other", "default/b")
		refused(store.ErrClaimLost)
		t.OK(owner.Release(t.Context(), "default/a"))
		d.Session = owner
		refused(store.ErrClaimLost)
		t.OK(owner.Claim(t.Context(), "default/a"))
		t.OK(owner.Close())
		refused(store.ErrClaimLost)

		d.Session = t.Session("next", "default/a")
		f := Framework("a")
		f.Metadata.Generation = 2
		t.OK(t.Put(f))
		refused(store.ErrStale)
		d.Framework.Metadata.Generation = 2
		d.Complete(Epoch).Save()
		d.Framework.Status.State = spec.StateAttemptRunning
		refused(store.ErrStale)
		t.OK(t.Store.Remove(t.Context(), "uid-a", Epoch))
		refused(store.ErrNotFound)
	}},
	{"Since gives what came after a revision", func(t *T) {
		d := t.Drive(Framework("a")).Resize("worker", 12).Resize("chief", 1).Retry("worker", 5)
		d.Save()
		first := t.Get("default/a").Head.Revision
		d.Retry("chief", 0).Retry("worker", 10).Save()
		second := t.Get("default/a").Head.Revision
		d.Task("worker", 2).State = spec.StateAttemptRunning
		d.Save()

		Equal(t, t.changed("uid-a", first), []string{"0/worker/2", "0/worker/10", "0/chief/0"})
		Equal(t, ended(t.since("uid-a", first).Ended), []string{"0/chief/0#0", "0/worker/10#0"})
		now := t.Get("default/a")
		Equal(t, t.since("uid-a", second), &store.Changes{
			Object: now,
			Tasks:  []*spec.TaskAttempt{{TaskRoleName: "worker", TaskStatus: *d.Task("worker", 2)}},
		})
		Equal(t, t.since("uid-a", now.Head.Revision), &store.Changes{Object: now})
		d.Restart().Save()
		Equal(t, ended(t.since("uid-a", now.Head.Revision).Ended), []string{"0"})
	}},
}

// erase overwrites the parts of an attempt that a controller changes in place.
func erase(a *spec.FrameworkAttemptStatus) {
	for _, role := range a.TaskRoleStatuses {
		clear(role.TaskStatuses)
	}
	clear(a.TaskRoleStatuses)
}

func (t *T) since(uid string, revision int64) *store.Changes {
	t.Helper()
	changes, err := t.Store.Since(t.Context(), uid, revision)
	t.OK(err)
	return changes
}

// changed names the tasks that Since returns.
func (t *T) changed(uid string, revision int64) (names []string) {
	t.Helper()
	for _, task := range t.since(uid, revision).Tasks {
		names = append(names, taskName(*task))
	}
	return names
}

func taskName(task spec.TaskAttempt) string {
	return fmt.Sprintf("%d/%s/%d", task.FrameworkAttemptID, task.TaskRoleName, task.Index)
}
