package storetest

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"testing/iotest"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/rows"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// finishedRun adds a run that is complete already. Its UID is its name and the suffix.
func (t *T) finishedRun(f *spec.Framework, suffix, keptRuns int) {
	t.Helper()
	f.Metadata.UID = fmt.Sprint(f.Metadata.Name, suffix)
	f.Status = spec.FrameworkStatus{State: spec.StateCompleted, CompletionTime: Epoch}
	t.OK(t.Submit(f.Key(), &store.Submission{Object: f, KeptRuns: keptRuns}))
}

// runs returns the numbers of the runs of default/a.
func (t *T) runs() (numbers []int) {
	t.Helper()
	runs, err := t.Store.Runs(t.Context(), "default/a")
	t.OK(err)
	for i, run := range runs {
		Equal(t, run.Head.Latest, i == len(runs)-1)
		numbers = append(numbers, run.Value.Meta().Run)
	}
	return numbers
}

// contentSize returns how many bytes of files the database holds.
func (t *T) contentSize() (size int) {
	t.Helper()
	t.OK(t.Store.DB().Read(t.Context(), func(tx rows.Tx) error {
		tx.Scan(rows.All(0, store.ContentRows), func(row rows.Row) { size += len(row.Data) })
		return nil
	}))
	return size
}

var runCases = []testCase{
	{"a run is found by its number or its UID, and the latest by its name", func(t *T) {
		for n := 1; n <= 3; n++ {
			t.finishedRun(Framework("a"), n, 0)
		}
		t.finishedRun(Framework("b"), 1, 0)
		for name, uid := range map[string]string{"a": "a3", "a#1": "a1", "default/a#3": "a3", "a@a2": "a2", "a#2@a2": "a2"} {
			o, err := t.Store.Get(t.Context(), store.ParseRef(name))
			t.OK(err)
			Equal(t, o.Value.Meta().UID, uid)
		}
		for _, name := range []string{"a#4", "a#0", "a#-1", "a#x", "a@b1", "a#1@a2", "other/a", ""} {
			t.Is(errorOf(t.Store.Get(t.Context(), store.ParseRef(name))), store.ErrNotFound)
		}
		Equal(t, t.keys(""), []string{"default/a", "default/b"})
	}},
	{"a name keeps its last runs, and remembers its bound", func(t *T) {
		for n := 1; n <= store.DefaultKeptRuns+2; n++ {
			t.finishedRun(Framework("a", File("x", fmt.Sprintf("%2d", n))), n, 0)
		}
		Equal(t, t.runs(), []int{3, 4, 5, 6, 7, 8, 9, 10, 11, 12})
		Equal(t, t.Head("a2").Removed, true)
		Equal(t, t.contentSize(), 2*store.DefaultKeptRuns)
		t.finishedRun(Framework("a"), 13, 2)
		t.finishedRun(Framework("a"), 14, 0)
		Equal(t, t.runs(), []int{13, 14})
		t.says(t.Submit("default/a", &store.Submission{Object: Framework("a"), KeptRuns: -1}), "cannot be kept")
	}},
	{"an earlier run is removed alone, and the latest with all the others", func(t *T) {
		for n := 1; n <= 3; n++ {
			t.finishedRun(Framework("a"), n, 0)
		}
		t.OK(t.Store.Remove(t.Context(), "a2", Epoch))
		Equal(t, t.runs(), []int{1, 3})
		t.OK(t.Store.Remove(t.Context(), "a3", Epoch))
		Equal(t, t.runs(), nil)
		t.finishedRun(Framework("a"), 4, 0)
		Equal(t, t.runs(), []int{1})
	}},
	{"a TTL ends one run, whose number is not given out again", func(t *T) {
		t.finishedRun(Framework("a"), 1, 0)
		brief := Framework("a")
		brief.Spec.RunPolicy.TTLSecondsAfterFinished = new(0)
		t.finishedRun(brief, 2, 0)
		t.expire(Epoch)
		Equal(t, t.Get("default/a").Head.UID, "a1")
		t.finishedRun(Framework("a"), 3, 0)
		Equal(t, t.runs(), []int{1, 3})
	}},
	{"requests are kept apart from what was submitted", func(t *T) {
		requests := store.Requests{Execution: spec.ExecutionStop, Suspend: new(true), TaskNumbers: map[string]int{"worker": 0, "none": 1}, Delete: Epoch}
		t.Is(t.Submit("default/a", &store.Submission{Requests: requests}), store.ErrNotFound)
		t.OK(t.Put(Framework("a")))
		t.OK(t.Submit("default/a", &store.Submission{Requests: requests}))
		submitted, wanted, o := Framework("a"), Framework("a"), t.Get("default/a")
		submitted.Metadata.Generation, wanted.Metadata.Generation, wanted.Metadata.DeletionTimestamp = 2, 2, Epoch
		wanted.Spec.ExecutionType, wanted.Spec.RunPolicy.Suspend, wanted.Spec.TaskRoles[0].TaskNumber = spec.ExecutionStop, true, new(0)
		Equal(t, o.Requests, requests)
		Equal(t, o.Digest, "digest")
		Equal(t, o.Submitted.(*spec.Framework), submitted)
		Equal(t, o.Framework(), wanted)
		Equal(t, &t.Load("uid-a").Record.Framework, wanted)

		t.OK(t.Put(Framework("a")))
		Equal(t, t.Get("default/a").Framework().Spec, submitted.Spec)
		t.OK(t.Submit("default/b", &store.Submission{Object: Framework("b"), Requests: requests}))
		Equal(t, t.Get("default/b").Requests, requests)
	}},
	{"a deleted Framework is removed as it completes, with the earlier runs", func(t *T) {
		t.finishedRun(Framework("a"), 1, 0)
		d := t.Drive(Framework("a"))
		t.OK(t.Submit("default/a", &store.Submission{Requests: store.Requests{Delete: Epoch}}))
		t.Is(d.Try(), store.ErrStale)
		d = t.Adopt(d.Session, "uid-a")
		d.Save()
		Equal(t, t.runs(), []int{1, 2})
		d.Complete(Epoch.Add(time.Hour)).Save()
		Equal(t, t.runs(), nil)
		Equal(t, t.Load("uid-a").Record.Framework.Status.State, spec.StateCompleted)
	}},
	{"a cluster is bound once, and raises no generation", func(t *T) {
		f := Framework("a")
		f.Metadata.Cluster = ""
		d := t.Drive(f)
		for _, cluster := range []string{"west", "east"} {
			h, err := d.Session.Bind(t.Context(), "default/a", cluster)
			t.OK(err)
			Equal(t, []string{h.Cluster, t.Get("default/a").Value.Meta().Cluster}, []string{"west", "west"})
		}
		d.Save()
	}},
}

var fileCases = []testCase{
	{"a file is stored once, and goes with the last object that has it", func(t *T) {
		file := File("x", "content")
		t.OK(t.Put(Framework("a", file, File("copy", "content"))))
		t.OK(t.Put(Experiment("b", file)))
		Equal(t, t.contentSize(), len(file.Content))
		t.OK(t.Store.Remove(t.Context(), "uid-a", Epoch))
		t.hasFiles("uid-b", file)
		t.OK(t.Store.Remove(t.Context(), "uid-b", Epoch))
		Equal(t, t.contentSize(), 0)
	}},
	{"a file of any size is streamed whole, and holds up no writer", func(t *T) {
		for _, size := range []int{0, store.ContentPiece - 1, store.ContentPiece, 2*store.ContentPiece + 1} {
			file, name := File("x", strings.Repeat("1234567", size)[:size]), fmt.Sprint(size)
			t.OK(t.Put(Framework(name, file)))
			r, err := t.Store.OpenFile(t.Context(), "uid-"+name, file.SHA256)
			t.OK(err)
			t.OK(t.Put(Framework("other")))
			content, err := io.ReadAll(iotest.HalfReader(r))
			t.OK(err)
			Equal(t, bytes.Equal(content, file.Content), true)
		}
	}},
	{"a file that is removed while it is read ends in an error", func(t *T) {
		file := File("x", strings.Repeat("x", store.ContentPiece+1))
		t.OK(t.Put(Framework("a", file)))
		r, err := t.Store.OpenFile(t.Context(), "uid-a", file.SHA256)
		t.OK(err)
		t.OK(t.Store.Remove(t.Context(), "uid-a", Epoch))
		t.Is(errorOf(io.ReadAll(r)), store.ErrNotFound)
	}},
	{"content that was changed after it was hashed is not stored", func(t *T) {
		file := File("x", "first").Hashed()
		f := Framework("a", file)
		copy(file.Content, "other")
		t.says(t.Put(f), "does not have its SHA-256")
	}},
	{"a hash alone lets nobody read or replace another's file", func(t *T) {
		secret, forged := File("x", "secret"), Framework("b", File("x", "forged"))
		forged.Spec.TaskRoles[0].Task.Files[0].SHA256 = secret.SHA256
		t.says(t.Put(forged), "does not have its SHA-256")
		t.OK(t.Put(Framework("a", secret)))
		t.OK(t.Put(Framework("b")))
		t.lacksFile("uid-b", secret)
		t.says(t.Put(forged), "does not have its SHA-256")
		t.says(t.Put(Framework("b", withoutContent(secret))), "no content")
		t.says(t.Parent(Experiment("c")).Save(store.Step{Launch: launches(Framework("c-1", withoutContent(secret)))}), "no content")
		t.lacksFile("uid-b", secret)
		t.hasFiles("uid-a", secret)
	}},
}
