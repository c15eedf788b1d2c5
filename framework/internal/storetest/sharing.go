package storetest

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/substorm-dev/substorm/framework/internal/store"
)

var sharingCases = []testCase{
	{"a claim lasts until it is released or its Session is closed", func(t *T) {
		first, second := t.Session("first one", "x", "x", "y"), t.Session("second one")
		err := second.Claim(t.Context(), "x")
		t.Is(err, store.ErrClaimed)
		t.says(err, "first one")
		t.OK(second.Release(t.Context(), "x"))
		t.OK(second.Release(t.Context(), "unknown"))
		Equal(t, t.Holder("x"), "first one")

		t.OK(first.Release(t.Context(), "x"))
		Equal(t, t.Holder("x"), "")
		t.OK(second.Claim(t.Context(), "x"))
		t.Is(second.Claim(t.Context(), "y"), store.ErrClaimed)
		t.OK(first.Close())
		t.OK(first.Close())
		Equal(t, []string{t.Holder("x"), t.Holder("y")}, []string{"second one", ""})
		t.Is(first.Claim(t.Context(), "y"), store.ErrClosed)
		t.OK(second.Claim(t.Context(), "y"))
	}},
	{"Controller follows the live claim on an unfinished Framework", func(t *T) {
		shows := func(want string) {
			t.Helper()
			Equal(t, t.Get("default/a").Framework().Status.Controller, want)
			Equal(t, t.Load("uid-a").Record.Framework.Status.Controller, want)
			Equal(t, t.since("uid-a", 0).Framework().Status.Controller, want)
			Equal(t, t.keys(""), []string{"default/a"})
		}
		d := t.Drive(Framework("a"))
		d.Save()
		shows("driver")
		t.OK(d.Session.Close())
		shows("")
		d.Session = t.Session("next", "default/a")
		shows("next")
		d.Complete(Epoch).Save()
		shows("")
	}},
	{"of many who claim at once, one wins", func(t *T) {
		var (
			group errgroup.Group
			won   atomic.Int32
		)
		for range 8 {
			group.Go(func() error {
				s, err := t.Store.Open(t.Context(), "rival")
				if err != nil {
					return err
				}
				if err = s.Claim(t.Context(), "x"); errors.Is(err, store.ErrClaimed) {
					return nil
				}
				won.Add(1)
				return err
			})
		}
		t.OK(group.Wait())
		Equal(t, won.Load(), 1)
	}},
	{"no submission is lost to another", func(t *T) {
		t.OK(t.Put(Framework("a")))
		var group errgroup.Group
		for range 20 {
			group.Go(func() error { return errorOf(t.Store.Submit(t.Context(), "default/a", RaiseGeneration)) })
		}
		t.OK(group.Wait())
		Equal(t, t.Get("default/a").Framework().Metadata.Generation, 21)
	}},
	{"a reader never sees half a Save", func(t *T) {
		d := t.Drive(Framework("a")).Resize("worker", 2)
		d.Save()
		var group errgroup.Group
		group.Go(func() error {
			for range 20 {
				if err := d.Retry("worker", 0).Retry("worker", 1).Try(); err != nil {
					return err
				}
			}
			return nil
		})
		group.Go(func() error {
			for range 40 {
				c, err := t.Store.Since(t.Context(), "uid-a", 0)
				if err != nil {
					return err
				}
				if a, b := c.Tasks[0].AttemptStatus.ID, c.Tasks[1].AttemptStatus.ID; a != b || len(c.Ended.Tasks) != a+b {
					return fmt.Errorf("the tasks are at attempts %d and %d, with %d ended", a, b, len(c.Ended.Tasks))
				}
			}
			return nil
		})
		t.OK(group.Wait())
	}},
	{"a cancelled context changes nothing", func(t *T) {
		d := t.Drive(Framework("a"))
		before := t.Load("uid-a")
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		for _, err := range everyCall(ctx, t.Store, d) {
			t.Is(err, context.Canceled)
		}
		Equal(t, t.Load("uid-a"), before)
		d.Check()
	}},
	{"a closed store says so", func(t *T) {
		d := t.Drive(Framework("a"))
		t.OK(t.Store.Close())
		for _, err := range everyCall(t.Context(), t.Store, d) {
			t.Is(err, store.ErrClosed)
		}
		t.OK(d.Session.Close())
	}},
}

// RaiseGeneration is a decide for Submit that adds 1 to the current Framework's Generation.
func RaiseGeneration(latest *store.Object) (*store.Submission, error) {
	return &store.Submission{Requests: latest.Requests}, nil
}

func everyCall(ctx context.Context, s *store.Store, d *Driver) []error {
	key, uid := d.Framework.Key(), d.UID()
	return []error{
		errorOf(s.Submit(ctx, key, RaiseGeneration)), s.Remove(ctx, uid, Epoch), s.Forget(ctx, uid, Epoch), errorOf(s.Expire(ctx, Epoch)),
		errorOf(s.Get(ctx, store.Ref{Key: key})), errorOf(s.List(ctx, store.ListQuery{})), errorOf(s.Runs(ctx, key)),
		errorOf(s.Active(ctx)), errorOf(s.FeedSince(ctx, 0)), errorOf(s.Load(ctx, uid)),
		errorOf(s.Since(ctx, uid, 0)), errorOf(s.History(ctx, uid, store.TaskFilter{})), errorOf(s.File(ctx, uid, "0")),
		d.Session.AddFence(ctx, key, store.Fence{}), errorOf(s.DueFences(ctx, "", Epoch)), s.RemoveFence(ctx, store.Fence{}),
		errorOf(s.Open(ctx, "late")), errorOf(s.Holder(ctx, key)),
		d.Session.Claim(ctx, "x"), d.Session.Save(ctx, d.Record, &d.Delta), d.Session.Release(ctx, key),
	}
}
