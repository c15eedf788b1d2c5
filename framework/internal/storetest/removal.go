package storetest

import (
	"math"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

var removalCases = []testCase{
	{"a removed Framework can be read by its UID for a while", func(t *T) {
		file := File("x", "x")
		d := t.Drive(Framework("a", file)).Resize("worker", 2).Retry("worker", 0).Complete(Epoch)
		d.Save()
		before := t.Load("uid-a")
		t.OK(t.Store.Remove(t.Context(), "uid-a", Epoch))
		t.OK(t.Store.Remove(t.Context(), "uid-a", Epoch.Add(time.Hour)))
		t.OK(t.Store.Remove(t.Context(), "never", Epoch))
		_, err := t.Store.Get(t.Context(), store.Ref{Key: "default/a"})
		t.Is(err, store.ErrNotFound)
		Equal(t, t.keys(""), nil)
		t.lacksFile("uid-a", file)

		t.expire(Epoch.Add(store.RemovedFor - 1))
		Equal(t, t.Load("uid-a").Record, before.Record)
		changes := t.since("uid-a", before.Head.Revision)
		Equal(t, changes.Head.Removed && changes.Head.Revision > before.Head.Revision && t.Load("uid-a").Head.Removed, true)
		Equal(t, ended(t.history("uid-a", "", -1)), []string{"0/worker/0#0"})
		t.expire(Epoch.Add(store.RemovedFor))
		t.forgotten("uid-a")

		t.OK(t.Put(Framework("a")))
		Equal(t, t.history("uid-a", "", -1), spec.History{})
		Equal(t, t.changed("uid-a", 0), nil)
	}},
	{"Remove spares a Framework that has jobs or is being driven", func(t *T) {
		d := t.Drive(Framework("a"))
		t.Is(t.Store.Remove(t.Context(), "uid-a", Epoch), store.ErrInUse)
		d.AddJob("j")
		d.Save()
		t.OK(d.Session.Close())
		t.Is(t.Store.Remove(t.Context(), "uid-a", Epoch), store.ErrInUse)
		d.Session, d.Delta.RemovedJobs = t.Session("next", "default/a"), []string{"j"}
		d.Save()
		t.OK(d.Session.Close())
		t.OK(t.Store.Remove(t.Context(), "uid-a", Epoch))
		Equal(t, t.unfinished(), nil)
		t.Session("a successor's", "default/a")
		Equal(t, t.Load("uid-a").Record.Framework.Status.Controller, "")
	}},
	{"RemoveFinished spares a run that has changed since it was read", func(t *T) {
		var runs []*store.Object
		for _, name := range []string{"a", "b", "c", "d"} {
			d := t.Drive(Framework(name))
			if name != "b" {
				d.Complete(Epoch)
				d.Save()
			}
			t.OK(d.Session.Close())
			runs = append(runs, t.Get("default/"+name))
		}
		runs[2].Head.Generation--
		gone, err := t.Store.RemoveFinished(t.Context(), runs, Epoch)
		t.OK(err)
		Equal(t, slices.Equal(gone, []*store.Object{runs[0], runs[3]}), true)
		Equal(t, t.keys(""), []string{"default/b", "default/c"})
	}},
	{"a TTL runs from completion", func(t *T) {
		file := File("x", "x")
		done := Epoch.Add(time.Hour).In(time.FixedZone("", -7*3600))
		for name, ttl := range map[string]*int{"zero": new(0), "minute": new(60), "day": new(86400), "none": nil, "huge": new(math.MaxInt), "running": new(0)} {
			f := Framework(name, file)
			f.Spec.RunPolicy.TTLSecondsAfterFinished = ttl
			if d := t.Drive(f); name != "running" {
				d.Complete(done).Save()
			}
		}
		Equal(t, t.expire(done.Add(-1)), done)
		Equal(t, len(t.keys("")), 6)
		Equal(t, t.expire(done), done.Add(time.Minute))
		Equal(t, t.Load("uid-zero").Head.Removed, true)
		t.lacksFile("uid-zero", file)
		t.hasFiles("uid-minute", file)

		// One that is removed late can still be read for the full time.
		late := done.Add(time.Hour)
		Equal(t, t.expire(late), late.Add(store.RemovedFor))
		t.expire(late.Add(store.RemovedFor - 1))
		Equal(t, t.Load("uid-minute").Head.Removed, true)
		Equal(t, t.expire(late.Add(store.RemovedFor)), done.Add(24*time.Hour))
		t.OK(t.Store.Remove(t.Context(), "uid-day", late))
		Equal(t, t.expire(late.Add(store.RemovedFor)), time.Time{})
		Equal(t, t.expire(done.AddDate(50, 0, 0)), time.Time{})
		Equal(t, t.keys(""), []string{"default/huge", "default/none", "default/running"})
	}},
	{"a TTL can be changed after completion", func(t *T) {
		f := Framework("a")
		t.Drive(f).Complete(Epoch).Save()
		for _, ttl := range []*int{new(60), nil, new(5)} {
			f.Spec.RunPolicy.TTLSecondsAfterFinished = ttl
			t.OK(t.Put(f))
			var want time.Time
			if ttl != nil {
				want = Epoch.Add(time.Duration(*ttl) * time.Second)
			}
			Equal(t, t.expire(Epoch), want)
		}
	}},
	{"a Framework can be submitted complete", func(t *T) {
		f := Framework("a")
		f.Spec.RunPolicy.TTLSecondsAfterFinished = new(1)
		f.Status = spec.FrameworkStatus{State: spec.StateCompleted, CompletionTime: Epoch}
		t.OK(t.Put(f))
		Equal(t, t.unfinished(), nil)
		Equal(t, t.expire(Epoch), Epoch.Add(time.Second))
	}},
	{"fences fall due in order, for each cluster", func(t *T) {
		fence := func(cluster, name string, due time.Duration) store.Fence {
			return store.Fence{Cluster: cluster, Role: "r", Environment: "e", Name: name, Due: Epoch.Add(due)}
		}
		due := func(after time.Duration) []store.Fence {
			fences, err := t.Store.DueFences(t.Context(), "east", Epoch.Add(after))
			t.OK(err)
			return fences
		}
		session := t.Session("driver", "default/a")
		a, b, c := fence("east", "a", time.Second), fence("east", "b", time.Second), fence("east", "c", 1)
		for _, f := range []store.Fence{fence("east", "a", 0), b, c, fence("west", "b", 0), a} {
			t.OK(session.AddFence(t.Context(), "default/a", f))
		}
		Equal(t, due(0), nil)
		Equal(t, due(1), []store.Fence{c})
		Equal(t, due(time.Second), []store.Fence{c, a, b})
		for _, f := range []store.Fence{a, a, fence("west", "b", 0), fence("east", "b", 0) /* since noted again */} {
			t.OK(t.Store.RemoveFence(t.Context(), f))
		}
		Equal(t, due(time.Hour), []store.Fence{c, b})
	}},
	{"Forget takes a Framework that has jobs, unless it is being driven", func(t *T) {
		d := t.Drive(Framework("a"))
		d.AddJob("j")
		d.Save()
		err := t.Store.Forget(t.Context(), "uid-a", Epoch)
		t.Is(err, store.ErrClaimed)
		t.says(err, "driver")
		t.OK(d.Session.Close())
		t.OK(t.Store.Forget(t.Context(), "uid-a", Epoch))
		t.OK(t.Store.Forget(t.Context(), "never", Epoch))
		Equal(t, t.Head("uid-a").Removed, true)
	}},
}

func (t *T) expire(now time.Time) time.Time {
	t.Helper()
	next, err := t.Store.Expire(t.Context(), now)
	t.OK(err)
	return next
}

// forgotten makes sure that nothing can be read by a UID.
func (t *T) forgotten(uid string) {
	t.Helper()
	for _, err := range []error{
		errorOf(t.Store.Load(t.Context(), uid)),
		errorOf(t.Store.Since(t.Context(), uid, 0)),
		errorOf(t.Store.History(t.Context(), uid, store.TaskFilter{})),
		errorOf(t.Store.File(t.Context(), uid, "0")),
	} {
		t.Is(err, store.ErrNotFound)
	}
}

func errorOf[V any](_ V, err error) error { return err }
