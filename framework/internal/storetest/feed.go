package storetest

import (
	"fmt"

	"github.com/substorm-dev/substorm/framework/internal/store"
)

// fed returns the UIDs in the feed after a revision.
func (t *T) fed(revision int64) []string {
	t.Helper()
	feed, err := t.Store.FeedSince(t.Context(), revision)
	t.OK(err)
	Equal(t, feed.Revision, t.revision())
	return uidsOf(feed.Heads)
}

// listen subscribes to each subject, and returns a function that says which have had news since it was last called.
func (t *T) listen(s *store.Store, subjects ...string) (heard func() []string) {
	channels := map[string]<-chan struct{}{}
	for _, subject := range subjects {
		news, unsubscribe := s.Subscribe(subject)
		channels[subject] = news
		t.Cleanup(unsubscribe)
	}
	return func() (woken []string) {
		for _, subject := range subjects {
			select {
			case <-channels[subject]:
				woken = append(woken, subject)
			default:
			}
		}
		return woken
	}
}

// pages returns the names on each page of a list.
func (t *T) pages(q store.ListQuery) (pages [][]string) {
	t.Helper()
	for {
		page, err := t.Store.List(t.Context(), q)
		t.OK(err)
		Equal(t, page.Revision, t.revision())
		var names []string
		for _, o := range page.Objects {
			names, q.After = append(names, o.Value.Meta().Name), o.Head.Key
		}
		pages = append(pages, names)
		if !page.More {
			return pages
		}
	}
}

var feedCases = []testCase{
	{"the feed has each object once, in the order of its last change", func(t *T) {
		Equal(t, t.fed(0), nil)
		d := t.Drive(Framework("a"))
		t.OK(t.Put(Measured("b")))
		t.OK(t.Put(Experiment("c")))
		revision := t.revision()
		Equal(t, t.fed(0), []string{"uid-a", "uid-b", "uid-c"})
		t.Session("claims are no change", "default/b")
		Equal(t, t.fed(revision), nil)

		t.OK(t.Store.Remove(t.Context(), "uid-c", Epoch))
		t.OK(t.Measure("uid-b", "task", 1, nil))
		d.Save()
		d.Save()
		Equal(t, t.fed(revision), []string{"uid-c", "uid-b", "uid-a"})
		Equal(t, t.Head("uid-b").Revision < revision, true)
		t.Is(errorOf(t.Store.FeedSince(t.Context(), t.revision()+1)), store.ErrExpired)
	}},
	{"a purge expires the feed only for those who have not seen the removal", func(t *T) {
		t.OK(t.Put(Framework("a")))
		t.OK(t.Store.Remove(t.Context(), "uid-a", Epoch))
		removal := t.revision()
		t.OK(t.Put(Framework("b")))
		t.expire(Epoch.Add(store.RemovedFor))
		t.Is(errorOf(t.Store.FeedSince(t.Context(), removal-1)), store.ErrExpired)
		Equal(t, t.fed(removal), []string{"uid-b"})
	}},
	{"a Tracker follows the active objects that it wants, also past a purge", func(t *T) {
		tracker := store.Tracker{Wants: func(h *store.Head) bool { return h.UID != "uid-unwanted" }}
		tracks := func(uids ...string) {
			t.Helper()
			heads, err := tracker.Update(t.Context(), t.Store)
			t.OK(err)
			Equal(t, len(heads), len(uids))
			for i, uid := range uids {
				Equal(t, *heads[i], t.Head(uid))
			}
		}
		z := t.Drive(Framework("z"))
		t.OK(t.Put(Framework("unwanted")))
		tracks("uid-z")
		m := t.Drive(Measured("m"))
		t.OK(t.Put(Framework("a")))
		z.Save()
		tracks("uid-z", "uid-m", "uid-a")
		z.Complete(Epoch).Save()
		m.Complete(Epoch).Save()
		tracks("uid-m", "uid-a")
		t.OK(t.Store.Remove(t.Context(), "uid-a", Epoch))
		t.expire(Epoch.Add(store.RemovedFor))
		tracks("uid-m")
		t.OK(t.Store.CloseCollection(t.Context(), "uid-m"))
		tracks()
	}},
	{"subscribers hear of their own subjects", func(t *T) {
		p := t.Parent(Experiment("a"))
		p.Launch(Framework("a-1"))
		heard := t.listen(t.Store, "uid-a", "uid-a-1", "uid-b", "default/a-1", store.AnyObject)
		unheard, unsubscribe := t.Store.Subscribe("uid-a", store.AnyObject)
		unsubscribe()
		d := t.driveChild("a-1")
		Equal(t, heard(), []string{"default/a-1"})
		d.Save()
		Equal(t, heard(), []string{"uid-a", "uid-a-1", store.AnyObject})
		t.OK(d.Session.Release(t.Context(), "default/a-1"))
		Equal(t, heard(), []string{"default/a-1"})
		Equal(t, len(unheard), 0)
	}},
	{"metrics are no news of an object itself, here or through Relay", func(t *T) {
		t.OK(t.Put(Measured("a")))
		other, itself := store.New(t.Store.DB()), store.Itself("uid-a")
		revision := other.Relay(t.Context(), -1)
		here, there := t.listen(t.Store, "uid-a", itself), t.listen(other, "uid-a", itself)
		hears := func(subjects ...string) {
			revision = other.Relay(t.Context(), revision)
			Equal(t, [][]string{here(), there()}, [][]string{subjects, subjects})
		}
		t.OK(t.Measure("uid-a", "task", 1, Points(1, 2)))
		hears("uid-a")
		t.OK(t.Store.Remove(t.Context(), "uid-a", Epoch))
		hears("uid-a", itself)
	}},
	{"Relay passes on what others have written, and wakes all when it cannot tell", func(t *T) {
		other := store.New(t.Store.DB())
		heard := t.listen(other, "uid-a", "uid-b")
		revision := other.Relay(t.Context(), -1)
		Equal(t, heard(), []string{"uid-a", "uid-b"})
		t.OK(t.Put(Framework("a")))
		Equal(t, heard(), nil)
		revision = other.Relay(t.Context(), revision)
		Equal(t, heard(), []string{"uid-a"})
		Equal(t, other.Relay(t.Context(), revision), revision)
		Equal(t, heard(), nil)

		t.OK(t.Store.Remove(t.Context(), "uid-a", Epoch))
		t.expire(Epoch.Add(store.RemovedFor))
		Equal(t, other.Relay(t.Context(), revision), t.revision())
		Equal(t, heard(), []string{"uid-a", "uid-b"})
	}},
	{"the pages of a list miss and repeat nothing, however few objects are wanted", func(t *T) {
		var all []string
		for i := range 12 {
			all = append(all, fmt.Sprintf("%02d", i))
			t.OK(t.Put(Framework(all[i])))
		}
		t.OK(t.Put(FilledFramework("elsewhere")))
		Equal(t, t.pages(store.ListQuery{Namespace: "default", Limit: 5}), [][]string{all[:5], all[5:10], all[10:]})
		Equal(t, t.pages(store.ListQuery{Namespace: "default", Limit: 6}), [][]string{all[:6], all[6:]})
		Equal(t, t.pages(store.ListQuery{After: "default/10x"}), [][]string{{"11", "elsewhere"}})
		Equal(t, t.pages(store.ListQuery{Namespace: "default", After: "zebra/a"}), [][]string{nil})
		Equal(t, t.pages(store.ListQuery{
			Limit:    1,
			WantHead: func(h *store.Head) bool { return h.ID%5 == 1 },
			Want:     func(o *store.Object) bool { return o.Value.Meta().Name != "05" },
		}), [][]string{{"00"}, {"10"}})
	}},
}
