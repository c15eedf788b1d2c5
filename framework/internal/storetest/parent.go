package storetest

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Experiment returns a new Experiment in the default namespace, whose UID is "uid-" and its name.
func Experiment(name string, files ...spec.File) *spec.Experiment {
	return &spec.Experiment{
		APIVersion: spec.APIVersion, Kind: spec.KindExperiment,
		Metadata: Framework(name).Metadata,
		Spec:     spec.ExperimentSpec{TrialTemplate: spec.TrialTemplate{Files: files}},
		Status:   spec.ExperimentStatus{State: spec.ExperimentCreated},
	}
}

// Entries returns the parent with a UID, and its entries that were stored after a revision.
func (t *T) Entries(uid string, revision int64) (*store.Object, []store.Entry) {
	t.Helper()
	parent, entries, err := t.Store.Entries(t.Context(), uid, revision)
	t.OK(err)
	return parent, entries
}

// Entry returns an entry whose data is a string.
func Entry(number int, text string) store.Entry {
	return store.Entry{Number: number, Data: fmt.Appendf(nil, "%q", text)}
}

// Parent changes an Experiment as its driver would.
type Parent struct {
	*spec.Experiment
	Private json.RawMessage
	Session *store.Session
	t       *T
}

// Parent submits e, and claims it with a Session described as "runner".
func (t *T) Parent(e *spec.Experiment) *Parent {
	t.Helper()
	t.OK(t.Put(e))
	return &Parent{Experiment: e.Clone(), Session: t.Session("runner", e.Key()), t: t}
}

// Save stores a step with the parent's status.
func (p *Parent) Save(step store.Step) error {
	step.Object, step.Private = p.Experiment, p.Private
	return p.Session.SaveStep(p.t.Context(), &step)
}

// Launch adds a child, with an entry that holds its name.
func (p *Parent) Launch(f *spec.Framework) store.Entry {
	p.t.Helper()
	p.Status.Trials++
	entry := Entry(p.Status.Trials, f.Metadata.Name)
	p.t.OK(p.Save(store.Step{Entries: []store.Entry{entry}, Launch: launches(f)}))
	return entry
}

// Finish stores a verdict.
func (p *Parent) Finish() {
	p.t.Helper()
	p.Status.State, p.Status.CompletionTime = spec.ExperimentFailed, Epoch
	p.t.OK(p.Save(store.Step{}))
}

// FilledParent stores an Experiment with every field set, and returns it as it should be read.
func (t *T) FilledParent(name string) *Parent {
	e := Experiment(name)
	e.Metadata, e.Spec = FilledFramework(name).Metadata, Filled[spec.ExperimentSpec](12)
	e.Spec.TrialTemplate.TrialSpec = json.RawMessage(`{"kind":"Framework","n":12345678901234567890}`)
	p := t.Parent(e)
	p.Status, p.Private = Filled[spec.ExperimentStatus](14), json.RawMessage(`{"n":12345678901234567890}`)
	p.Status.Controller = "runner"
	t.OK(p.Save(store.Step{Entries: []store.Entry{Entry(1, "first")}}))
	return p
}

func launches(children ...*spec.Framework) (list []store.Launch) {
	for _, f := range children {
		list = append(list, store.Launch{Submission: &store.Submission{Object: f, Digest: "digest"}})
	}
	return list
}

func (t *T) nameTaken(err error) {
	t.Helper()
	if field, ok := errors.AsType[*spec.FieldError](err); !ok || field.Field != "metadata.name" {
		t.Fatalf("got the error %v, want one about metadata.name", err)
	}
}

// driveChild claims the Framework with a name.
func (t *T) driveChild(name string) *Driver {
	t.Helper()
	return t.Adopt(t.Session("driver", "default/"+name), "uid-"+name)
}

// family returns the UIDs of the children that have changed after a revision.
func (t *T) family(uid string, revision int64) []string {
	t.Helper()
	family, err := t.Store.FamilySince(t.Context(), uid, revision)
	t.OK(err)
	Equal(t, family.Parent, t.Head(uid))
	return uidsOf(family.Children)
}

func uidsOf(heads []store.Head) (uids []string) {
	for _, h := range heads {
		uids = append(uids, h.UID)
	}
	return uids
}

func (t *T) revision() int64 {
	t.Helper()
	revision, err := t.Store.Revision(t.Context())
	t.OK(err)
	return revision
}

// withoutContent returns a file that is only named by its SHA-256.
func withoutContent(f spec.File) spec.File {
	f.Content = nil
	return f
}

var parentCases = []testCase{
	{"every field of a parent and its entries is kept, and none is shared", func(t *T) {
		p := t.FilledParent("a")
		t.hasFiles("uid-a", p.Spec.TrialTemplate.Files[0])
		p.Spec.TrialTemplate.Files[0].Content = nil
		for range 2 {
			o, entries := t.Entries("uid-a", 0)
			Equal(t, o.Value.(*spec.Experiment), p.Experiment)
			Equal(t, o.Private, p.Private)
			Equal(t, entries, []store.Entry{Entry(1, "first")})
			scribble(o.Value.(*spec.Experiment))
			clear(o.Private)
			clear(entries[0].Data)
		}
		t.Is(errorOf(t.Store.Load(t.Context(), "uid-a")), store.ErrNotFound)
	}},
	{"two kinds cannot share a key", func(t *T) {
		t.Drive(Framework("a")).Complete(Epoch).Save()
		e := Experiment("a")
		e.Metadata.UID = "other"
		t.nameTaken(t.Put(e))
		e.Metadata.UID = "uid-a"
		t.nameTaken(t.Put(e))
		t.OK(t.Store.Remove(t.Context(), "uid-a", Epoch))
		e.Metadata.UID = "other"
		t.OK(t.Put(e))
	}},
	{"a step that fails changes nothing", func(t *T) {
		p, file := t.Parent(Experiment("a")), File("x", "x")
		first, second := p.Launch(Framework("a-1", file)), p.Launch(Framework("a-2"))
		t.driveChild("a-1").Complete(Epoch).Save()
		before, revision := []*store.Object{t.Get("default/a"), t.Get("default/a-1"), t.Get("default/a-2")}, t.revision()
		news, unsubscribe := t.Store.Subscribe(store.AnyObject)
		defer unsubscribe()

		again := Framework("a-2")
		again.Metadata.UID, p.Status.Trials = "again", 4
		step := store.Step{
			Entries: []store.Entry{Entry(1, "changed"), Entry(3, "new")}, Stop: []string{"uid-a-2"}, Release: []string{"uid-a-1"},
			Launch: launches(Framework("a-3", File("y", "y")), again),
		}
		t.nameTaken(p.Save(step))
		step.Launch = step.Launch[:1]
		p.Metadata.Generation++
		t.Is(p.Save(step), store.ErrStale)

		_, entries := t.Entries("uid-a", 0)
		Equal(t, entries, []store.Entry{first, second})
		Equal(t, []*store.Object{t.Get("default/a"), t.Get("default/a-1"), t.Get("default/a-2")}, before)
		Equal(t, t.revision(), revision)
		Equal(t, len(news), 0)
		t.hasFiles("uid-a-1", file)
		t.forgotten("uid-a-3")
	}},
	{"a child that starts again takes the place of its own finished run, and of no other", func(t *T) {
		p, again := t.Parent(Experiment("a")), Framework("a-1")
		p.Launch(Framework("a-1"))
		again.Metadata.UID = "again"
		step := store.Step{Launch: launches(again)}
		step.Launch[0].Replaces = "uid-a-1"
		t.nameTaken(p.Save(step))
		d := t.driveChild("a-1")
		d.Complete(Epoch).Save()
		t.OK(d.Session.Close())
		t.nameTaken(t.Parent(Experiment("b")).Save(step))
		t.OK(p.Save(step))
		Equal(t, t.Get("default/a-1").Framework().Metadata.Owner, "default/a@uid-a")
		Equal(t, []bool{t.Head("uid-a-1").Removed, t.Head("again").Latest}, []bool{true, true})

		t.OK(p.Session.Close())
		t.OK(t.Store.Remove(t.Context(), "uid-a", Epoch))
		Equal(t, t.keys(""), []string{"default/b"})
	}},
	{"only the entries and the children that changed are read again", func(t *T) {
		p := t.Parent(Experiment("a"))
		for _, f := range []*spec.Framework{Measured("a-1"), Framework("a-2"), Framework("a-3")} {
			p.Launch(f)
		}
		revision := t.revision()
		t.Parent(Experiment("b")).Launch(Framework("b-1"))
		t.driveChild("a-2").Save()
		t.OK(t.Measure("uid-a-1", "task", 1, nil))
		fourth, first := p.Launch(Framework("a-4")), Entry(1, "changed")
		t.OK(p.Save(store.Step{Entries: []store.Entry{first}}))
		_, entries := t.Entries("uid-a", revision)
		Equal(t, entries, []store.Entry{first, fourth})
		Equal(t, t.family("uid-a", revision), []string{"uid-a-2", "uid-a-1", "uid-a-4"})

		t.OK(t.Store.Remove(t.Context(), "uid-a-3", Epoch))
		t.expire(Epoch.Add(store.RemovedFor))
		t.Is(errorOf(t.Store.FamilySince(t.Context(), "uid-a", revision)), store.ErrExpired)
		Equal(t, t.family("uid-a", 0), []string{"uid-a-2", "uid-a-1", "uid-a-4"})
	}},
	{"a step needs an unfinished parent", func(t *T) {
		p := t.Parent(Experiment("a"))
		p.Finish()
		t.Is(p.Save(store.Step{}), store.ErrStale)
		t.OK(t.Store.Remove(t.Context(), "uid-a", Epoch))
		t.Is(p.Save(store.Step{}), store.ErrNotFound)
	}},
	{"stopping a child stops it before it can launch anything, and stops no stranger", func(t *T) {
		p := t.Parent(Experiment("a"))
		p.Launch(Framework("a-1"))
		t.OK(t.Put(Framework("b")))
		d := t.driveChild("a-1")
		for range 2 {
			t.OK(p.Save(store.Step{Stop: []string{"uid-a-1", "uid-b", "never"}}))
		}
		Equal(t, t.Get("default/a-1").Framework().Spec.ExecutionType, spec.ExecutionStop)
		Equal(t, []int64{t.Head("uid-a-1").Generation, t.Head("uid-b").Generation}, []int64{2, 1})
		d.AddJob("late")
		t.Is(d.Try(), store.ErrStale)
	}},
	{"a child's TTL waits, and its files stay, until it is released", func(t *T) {
		file := File("a", "text")
		p, f := t.Parent(Experiment("a", file)), Framework("a-1", withoutContent(file))
		f.Spec.RunPolicy.TTLSecondsAfterFinished = new(60)
		entry := p.Launch(f)
		t.driveChild("a-1").Complete(Epoch).Save()
		Equal(t, t.expire(Epoch.Add(time.Hour)), time.Time{})
		t.hasFiles("uid-a-1", file)
		t.OK(p.Save(store.Step{Release: []string{"uid-a-1"}}))
		t.lacksFile("uid-a-1", file)
		t.hasFiles("uid-a", file)
		t.expire(Epoch.Add(time.Hour))
		Equal(t, t.Head("uid-a-1").Removed, true)
		_, entries := t.Entries("uid-a", 0)
		Equal(t, entries, []store.Entry{entry})
	}},
	{"a parent is removed with its children, unless they may have work", func(t *T) {
		file := File("a", "text")
		p := t.Parent(Experiment("a", file))
		p.Launch(Framework("idle"))
		p.Launch(Framework("busy"))
		remove := func() error { return t.Store.Remove(t.Context(), "uid-a", Epoch) }
		t.Is(remove(), store.ErrInUse)
		t.OK(p.Session.Close())
		d := t.driveChild("busy")
		t.Is(remove(), store.ErrInUse)
		t.Is(t.Store.Forget(t.Context(), "uid-a", Epoch), store.ErrClaimed)
		d.AddJob("job")
		d.Save()
		t.OK(d.Session.Close())
		t.Is(remove(), store.ErrInUse)
		Equal(t, t.Head("uid-idle").Removed, false)

		t.driveChild("busy").Complete(Epoch).Save()
		t.OK(remove())
		Equal(t, t.Head("uid-a").Removed && t.Head("uid-idle").Removed && t.Head("uid-busy").Removed, true)
		t.lacksFile("uid-a", file)
		t.expire(Epoch.Add(store.RemovedFor))
		t.forgotten("uid-a")
		t.forgotten("uid-busy")
	}},
	{"the last step of a deleted parent removes it", func(t *T) {
		p := t.Parent(Experiment("a"))
		p.Launch(Framework("a-1"))
		t.OK(t.Submit("default/a", &store.Submission{Requests: store.Requests{Delete: Epoch}}))
		p.Experiment = t.Get("default/a").Value.(*spec.Experiment)
		t.driveChild("a-1").Complete(Epoch).Save()
		p.Finish()
		o, _ := t.Entries("uid-a", 0)
		Equal(t, o.Head.Removed && o.Value.Finished() && t.Head("uid-a-1").Removed, true)
	}},
	{"a run that inherits has the entries, the children and the files, and outlives the earlier one", func(t *T) {
		file := File("a", "text")
		first := Experiment("a", file)
		t.OK(t.Submit("default/a", &store.Submission{Object: first, Inherits: true}))
		p := &Parent{Experiment: first, Session: t.Session("runner", "default/a"), t: t}
		entry := p.Launch(Framework("a-1"))
		t.driveChild("a-1").Complete(Epoch).Save()
		p.Finish()

		p.Experiment = Experiment("a", withoutContent(file))
		p.Metadata.UID = "again"
		t.OK(t.Submit("default/a", &store.Submission{Object: p.Experiment, Inherits: true, Private: json.RawMessage("7")}))
		o, entries := t.Entries("again", 0)
		Equal(t, string(o.Private), "7")
		Equal(t, entries, []store.Entry{entry})
		t.OK(p.Save(store.Step{Entries: []store.Entry{Entry(1, "changed")}}))
		_, entries = t.Entries("uid-a", 0)
		Equal(t, entries, []store.Entry{entry})

		t.OK(t.Store.Remove(t.Context(), "uid-a", Epoch))
		Equal(t, t.family("again", 0), []string{"uid-a-1"})
		Equal(t, t.Get("default/a-1").Value.Meta().Owner, "default/a@again")
		t.hasFiles("again", file)
	}},
}
