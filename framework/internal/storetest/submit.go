package storetest

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

var submitCases = []testCase{
	{"what was never submitted is not found", func(t *T) {
		_, err := t.Store.Get(t.Context(), store.Ref{Key: "default/a"})
		t.Is(err, store.ErrNotFound)
		t.forgotten("uid-a")
		Equal(t, t.keys(""), nil)
		Equal(t, t.unfinished(), nil)
	}},
	{"decide sees the current Framework, and need not change it", func(t *T) {
		var seen []*store.Object
		look := func(current *store.Object) (*store.Submission, error) {
			seen = append(seen, current)
			return nil, nil
		}
		t.OK(errorOf(t.Store.Submit(t.Context(), "default/a", look)))
		t.Drive(Framework("a")).Resize("worker", 2).Save()
		want := t.Get("default/a")
		t.OK(errorOf(t.Store.Submit(t.Context(), "default/a", look)))
		Equal(t, seen, []*store.Object{nil, want})
		Equal(t, t.Get("default/a"), want)
		Equal(t, want.Digest, "digest")
		Equal(t, want.Framework().Status.AttemptStatus.TaskRoleStatuses, []spec.TaskRoleStatus{{Name: "worker", Counts: spec.TaskCounts{Pending: 2}}})
	}},
	{"an error or a panic in decide stores nothing and blocks nobody", func(t *T) {
		refusal := errors.New("no")
		_, err := t.Store.Submit(t.Context(), "default/a", func(*store.Object) (*store.Submission, error) {
			return &store.Submission{Object: Framework("a")}, refusal
		})
		t.Is(err, refusal)
		Equal(t, err.Error(), "no")
		func() {
			defer func() { Equal(t, fmt.Sprint(recover()), "no") }()
			t.OK(errorOf(t.Store.Submit(t.Context(), "default/a", func(*store.Object) (*store.Submission, error) { panic(refusal) })))
		}()
		t.OK(t.Put(Framework("b")))
		Equal(t, t.keys(""), []string{"default/b"})
	}},
	{"the same UID changes only what is wanted", func(t *T) {
		d := t.Drive(Framework("a")).Resize("worker", 2)
		d.AddJob("j")
		d.Save()
		before := t.Load("uid-a")
		f := Framework("a")
		f.Metadata.Generation, f.Metadata.Cluster, f.Spec.Description = 7, "west", "changed"
		f.Status.State = spec.StateCompleted
		t.OK(t.Submit(f.Key(), &store.Submission{Object: f, Digest: "second"}))
		d.Framework.Metadata.Generation, d.Framework.Spec = 2, f.Spec
		Equal(t, t.Load("uid-a").Record, d.Record)
		Equal(t, t.Get("default/a").Digest, "second")
		Equal(t, t.Get("default/a").Head.Revision > before.Head.Revision, true)
		Equal(t, t.unfinished(), []string{"uid-a"})
	}},
	{"another UID starts afresh and keeps the earlier run", func(t *T) {
		d := t.Drive(Framework("a")).Resize("worker", 2).Retry("worker", 0).Complete(Epoch)
		d.Save()
		f := Framework("a")
		f.Metadata.UID, f.Metadata.CreationTimestamp = "again", Epoch.Add(time.Hour)
		t.OK(t.Put(f))
		Equal(t, t.Get("default/a").Framework().Metadata.UID, "again")
		Equal(t, t.Load("again").Record.Framework.Status, spec.FrameworkStatus{State: f.Status.State, Controller: "driver"})
		Equal(t, t.history("again", "", -1), spec.History{})
		t.Is(d.Try(), store.ErrNotFound)

		t.expire(Epoch.AddDate(1, 0, 0))
		Equal(t, t.Head("uid-a").Removed, false)
		Equal(t, ended(t.history("uid-a", "", -1)), []string{"0/worker/0#0"})
		Equal(t, t.keys(""), []string{"default/a"})
	}},
	{"a submission that makes no sense changes nothing", func(t *T) {
		t.OK(t.Put(Framework("a")))
		t.OK(t.Put(Framework("b")))
		before := t.Get("default/a")
		for want, spoil := range map[string]func(*spec.Framework){
			"no UID":                 func(f *spec.Framework) { f.Metadata.UID = "" },
			"another object's":       func(f *spec.Framework) { f.Metadata.UID = "uid-b" },
			"a new run cannot begin": func(f *spec.Framework) { f.Metadata.UID = "again" },
			"default/c":              func(f *spec.Framework) { f.Metadata.Name = "c" },
			"x.py has no content":    func(f *spec.Framework) { f.Spec.TaskRoles[0].Task.Files[0].Content = nil },
			"x.py has no SHA-256":    func(f *spec.Framework) { f.Spec.TaskRoles[0].Task.Files[0].SHA256 = "" },
		} {
			f := Framework("a", File("x.py", "x"))
			spoil(f)
			t.says(t.Submit("default/a", &store.Submission{Object: f}), want)
			Equal(t, t.Get("default/a"), before)
		}
	}},
	{"files are kept apart, and pass to a successor that names them", func(t *T) {
		first, second, empty := File("a", "\x00\xfffirst"), File("b", "second"), File("c", "")
		f := Framework("a", withoutContent(first), first, empty)
		t.OK(t.Put(f))
		Equal(t, f.Spec.TaskRoles[0].Task.Files[1], first)
		for _, file := range t.Get("default/a").Framework().Spec.TaskRoles[0].Task.Files {
			Equal(t, file.Content == nil, true)
		}
		t.Drive(Framework("a", second, withoutContent(empty))).Complete(Epoch).Save()
		t.hasFiles("uid-a", first, second, empty)

		next := Framework("a", withoutContent(first), withoutContent(empty))
		next.Metadata.UID = "next"
		t.OK(t.Put(next))
		t.hasFiles("next", first, empty)
		t.lacksFile("next", second)
		t.hasFiles("uid-a", first)
		t.says(t.Put(Framework("b", withoutContent(first))), "no content")
	}},
	{"List is in order of key, and Active in order of submission", func(t *T) {
		for i, key := range []string{"team/b", "team-2/a", "team/a", "team0/a", "tea/z", "team/B"} {
			f := Framework("")
			f.Metadata.Namespace, f.Metadata.Name, _ = strings.Cut(key, "/")
			f.Metadata.UID = fmt.Sprint(9 - i)
			if d := t.Drive(f); key == "team0/a" {
				d.Complete(Epoch).Save()
			}
		}
		Equal(t, t.keys(""), []string{"tea/z", "team-2/a", "team/B", "team/a", "team/b", "team0/a"})
		Equal(t, t.keys("team"), []string{"team/B", "team/a", "team/b"})
		Equal(t, t.keys("%"), nil)
		Equal(t, t.unfinished(), []string{"9", "8", "7", "5", "4"})
	}},
	{"an empty order differs from none", func(t *T) {
		for _, order := range [][][]string{nil, {}} {
			f := Framework("a")
			f.Spec.TaskRoles[0].Task.Order = order
			t.OK(t.Put(f))
			Equal(t, t.Get("default/a").Framework().Spec.TaskRoles[0].Task.Order == nil, order == nil)
		}
	}},
}

func (t *T) says(err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got the error %v, want one that says %q", err, want)
	}
}

func (t *T) keys(namespace string) (keys []string) {
	t.Helper()
	page, err := t.Store.List(t.Context(), store.ListQuery{Namespace: namespace})
	t.OK(err)
	for _, o := range page.Objects {
		Equal(t, o, t.Get(o.Head.Key))
		keys = append(keys, o.Value.Key())
	}
	return keys
}

// active returns the UIDs of some of the active objects.
func (t *T) active(want func(store.Head) bool) (uids []string) {
	t.Helper()
	feed, err := t.Store.Active(t.Context())
	t.OK(err)
	for _, h := range feed.Heads {
		if want(h) {
			uids = append(uids, h.UID)
		}
	}
	return uids
}

func (t *T) unfinished() []string {
	t.Helper()
	return t.active(func(h store.Head) bool { return !h.Finished || !h.Collecting })
}

func (t *T) hasFiles(uid string, files ...spec.File) {
	t.Helper()
	for _, file := range files {
		content, err := t.Store.File(t.Context(), uid, file.SHA256)
		t.OK(err)
		Equal(t, content, file.Content)
		Equal(t, content != nil, true)
	}
}

func (t *T) lacksFile(uid string, file spec.File) {
	t.Helper()
	_, err := t.Store.File(t.Context(), uid, file.SHA256)
	t.Is(err, store.ErrNotFound)
}
