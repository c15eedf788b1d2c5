// Package storetest is the conformance suite that every kind of database passes beneath
// the store, with the helpers that it is written in.
package storetest

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Run tests the contract of store.Store. open returns an empty store, which Run closes.
func Run(t *testing.T, open func(*testing.T) *store.Store) {
	for _, group := range [][]testCase{
		submitCases, runCases, fileCases, saveCases, historyCases, removalCases,
		sharingCases, fencingCases, feedCases, listingCases, metricsCases, parentCases, userCases,
	} {
		for _, c := range group {
			t.Run(c.name, func(t *testing.T) { c.run(Use(t, open(t))) })
		}
	}
}

type testCase struct {
	name string
	run  func(*T)
}

// Epoch is when the Frameworks of tests are created.
var Epoch = time.Date(2030, 1, 2, 3, 4, 5, 6, time.UTC)

// T is a test with its store. Its helpers end the test on any error.
type T struct {
	testing.TB
	Store *store.Store
}

// Use returns a T, and closes the store when the test ends.
func Use(tb testing.TB, s *store.Store) *T {
	t := &T{TB: tb, Store: s}
	tb.Cleanup(func() { t.OK(s.Close()) })
	return t
}

// OK ends the test if there is an error.
func (t *T) OK(err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Is ends the test unless err is, or wraps, want.
func (t *T) Is(err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got the error %v, want %v", err, want)
	}
}

// Equal ends the test unless two values are equal, taking an empty list for none.
func Equal[V any](t testing.TB, got, want V) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.IgnoreUnexported(store.Object{})); diff != "" {
		t.Fatalf("-want +got:\n%s", diff)
	}
}

// Framework returns a new Framework in the default namespace, whose UID is "uid-" and its name.
func Framework(name string, files ...spec.File) *spec.Framework {
	f := &spec.Framework{
		Metadata: spec.Metadata{Name: name, UID: "uid-" + name, Run: 1, Generation: 1, Cluster: "east", CreationTimestamp: Epoch},
		Spec: spec.FrameworkSpec{
			Aurora:    spec.Aurora{Role: "www-data"},
			TaskRoles: []spec.TaskRole{{Name: "worker", Task: spec.Task{Command: spec.Shell("true"), Files: files}}},
		},
		Status: spec.FrameworkStatus{State: spec.StateAttemptCreationPending},
	}
	f.SetDefaults()
	return f
}

// File returns a file with its SHA-256.
func File(path, content string) spec.File {
	sum := sha256.Sum256([]byte(content))
	return spec.File{Path: path, Content: append([]byte{}, content...), Size: int64(len(content)), SHA256: hex.EncodeToString(sum[:])}
}

// Submit applies a Submission, whatever is under the key.
func (t *T) Submit(key string, s *store.Submission) error {
	return errorOf(t.Store.Submit(t.Context(), key, func(*store.Object) (*store.Submission, error) { return s, nil }))
}

// Put submits an object with the digest "digest".
func (t *T) Put(o spec.Object) error {
	return t.Submit(o.Key(), &store.Submission{Object: o, Digest: "digest"})
}

// Get returns the latest run of a key.
func (t *T) Get(key string) *store.Object {
	t.Helper()
	o, err := t.Store.Get(t.Context(), store.Ref{Key: key})
	t.OK(err)
	return o
}

// Head returns the head of the object with a UID.
func (t *T) Head(uid string) store.Head {
	t.Helper()
	h, err := t.Store.Head(t.Context(), store.Ref{UID: uid})
	t.OK(err)
	return *h
}

// Load returns the Framework with a UID.
func (t *T) Load(uid string) *store.Snapshot {
	t.Helper()
	s, err := t.Store.Load(t.Context(), uid)
	t.OK(err)
	return s
}

// Holder returns the description of the Session that has claimed a name.
func (t *T) Holder(name string) string {
	t.Helper()
	holder, err := t.Store.Holder(t.Context(), name)
	t.OK(err)
	return holder
}

// Session opens a Session and claims names.
func (t *T) Session(description string, names ...string) *store.Session {
	t.Helper()
	s, err := t.Store.Open(t.Context(), description)
	t.OK(err)
	for _, name := range names {
		t.OK(s.Claim(t.Context(), name))
	}
	return s
}

// Driver changes a Record as a controller would, and notes the changes in its Delta.
type Driver struct {
	*record.Record
	Delta   record.Delta
	Session *store.Session
	t       *T
}

// Drive submits f, claims it with a Session described as "driver", and loads it.
func (t *T) Drive(f *spec.Framework) *Driver {
	t.Helper()
	t.OK(t.Put(f))
	return t.Adopt(t.Session("driver", f.Key()), f.Metadata.UID)
}

// Adopt loads a Framework that the Session has claimed.
func (t *T) Adopt(s *store.Session, uid string) *Driver {
	t.Helper()
	return &Driver{Record: t.Load(uid).Record, Session: s, t: t}
}

// UID returns the Framework's.
func (d *Driver) UID() string { return d.Framework.Metadata.UID }

// Attempt returns the Framework's current attempt.
func (d *Driver) Attempt() *spec.FrameworkAttemptStatus { return &d.Framework.Status.AttemptStatus }

// Resize gives a TaskRole n tasks, adding the TaskRole if need be.
func (d *Driver) Resize(taskRole string, n int) *Driver {
	if a := d.Attempt(); a.TaskRole(taskRole) == nil {
		a.TaskRoleStatuses = append(a.TaskRoleStatuses, spec.TaskRoleStatus{Name: taskRole})
	}
	role := d.Attempt().TaskRole(taskRole)
	for i := len(role.TaskStatuses); i < n; i++ {
		role.TaskStatuses = append(role.TaskStatuses,
			spec.TaskStatus{Index: i, Generation: d.Framework.Metadata.Generation, State: spec.StateAttemptCreationPending})
		d.Task(taskRole, i)
	}
	role.TaskStatuses, role.Counts = role.TaskStatuses[:n], spec.TaskCounts{Pending: n}
	return d
}

// Task returns a task that the caller is about to change.
func (d *Driver) Task(taskRole string, index int) *spec.TaskStatus {
	d.Delta.Tasks = append(d.Delta.Tasks, record.TaskRef{TaskRole: taskRole, Index: index})
	return &d.Attempt().TaskRole(taskRole).TaskStatuses[index]
}

// Retry puts a task's attempt in the history and begins its next.
func (d *Driver) Retry(taskRole string, index int) *Driver {
	task := d.Task(taskRole, index)
	d.Delta.Ended.Tasks = append(d.Delta.Ended.Tasks,
		spec.TaskAttempt{FrameworkAttemptID: d.Attempt().ID, TaskRoleName: taskRole, TaskStatus: *task})
	task.RetryPolicyStatus.TotalRetriedCount++
	task.AttemptStatus = spec.TaskAttemptStatus{ID: task.AttemptStatus.ID + 1}
	return d
}

// Restart puts the Framework's attempt in the history and begins its next, with no TaskRoles.
func (d *Driver) Restart() *Driver {
	d.Delta.Ended.Attempts = append(d.Delta.Ended.Attempts, *d.Attempt())
	d.Framework.Status.RetryPolicyStatus.TotalRetriedCount++
	*d.Attempt() = spec.FrameworkAttemptStatus{ID: d.Attempt().ID + 1}
	return d
}

// AddJob adds a job of two instances.
func (d *Driver) AddJob(name string) *record.Job {
	d.Ledger.JobCount++
	job := &record.Job{Number: d.Ledger.JobCount, Name: name, TaskRole: "worker", State: record.Requested, RequestTime: Epoch, Instances: "oo"}
	d.Jobs, d.Delta.Jobs = append(d.Jobs, job), append(d.Delta.Jobs, job)
	return job
}

// Complete ends the Framework.
func (d *Driver) Complete(at time.Time) *Driver {
	d.Framework.Status.State, d.Framework.Status.CompletionTime = spec.StateCompleted, at
	return d
}

// Try saves the changes, and keeps its note of them if that fails.
func (d *Driver) Try() error {
	err := d.Session.Save(d.t.Context(), d.Record, &d.Delta)
	if err == nil {
		d.Delta = record.Delta{}
	}
	return err
}

// Save saves the changes.
func (d *Driver) Save() {
	d.t.Helper()
	d.t.OK(d.Try())
}

// Check saves the changes, and makes sure that the store gives back the same Record.
func (d *Driver) Check() {
	d.t.Helper()
	d.Save()
	Equal(d.t, d.t.Load(d.UID()).Record, d.Record)
}
