package takeup

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Notes is the path of a directory in which a run keeps what the Store could not tell the next one.
// It is made when it is first needed.
type Notes string

func (n Notes) receipt(key string) string {
	return filepath.Join(string(n), fmt.Sprintf("%.8x.json", sha256.Sum256([]byte(key))))
}

func (n Notes) mark(key string) string { return n.receipt(key) + ".hung-up" }

func (n Notes) begun(key string) string { return n.receipt(key) + ".begun" }

// write replaces a file in one step.
func (n Notes) write(path string, data []byte) error {
	if err := os.MkdirAll(string(n), 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(path+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// Expires reports whether an object's time to live can remove it while the rest of its batch still runs.
func Expires(o spec.Object) bool {
	f, ok := o.(*spec.Framework)
	return ok && f.Spec.RunPolicy.TTLSecondsAfterFinished != nil
}

// KeepReceipt notes the name and the outcome of a Framework that [Expires], so that it is not repeated.
// Call it when the Framework has been started, and again when it has finished.
func (n Notes) KeepReceipt(f *spec.Framework) error {
	receipt := spec.Framework{APIVersion: f.APIVersion, Kind: f.Kind, Metadata: f.Metadata, Status: f.Status}
	receipt.Status.AttemptStatus.TaskRoleStatuses = nil
	data, err := json.Marshal(receipt)
	if err != nil {
		return err
	}
	return n.write(n.receipt(f.Key()), data)
}

// recall returns the Framework that a receipt stands for, or nil.
func (n Notes) recall(ctx context.Context, service framework.API, key string) spec.Object {
	var o spec.Object = &spec.Framework{}
	data, err := os.ReadFile(n.receipt(key))
	if err != nil || json.Unmarshal(data, o) != nil {
		return nil
	}
	if last, err := service.Summary(ctx, o.Meta().Ref()); err == nil {
		o = last
	}
	if !o.Meta().DeletionTimestamp.IsZero() {
		return nil // the user has removed it, and so wants it run again
	}
	return o
}

// MarkCutShort notes that the unfinished ones among a run's objects are about to be stopped against the user's
// will, as those on an embedded scheduler are by a hang-up. The next run repeats those, and none that had finished.
func (n Notes) MarkCutShort(ctx context.Context, service *framework.Service, run []spec.Object) error {
	var began time.Time
	for _, o := range run {
		began = earliest(began, o.Meta().CreationTimestamp)
	}
	for _, o := range run {
		now, err := service.Summary(ctx, o.Meta().Ref())
		if framework.ErrorCodeOf(err) == framework.ErrorNotFound || err == nil && now.Finished() {
			continue
		}
		if err := n.write(n.mark(o.Key()), []byte(began.Format(time.RFC3339Nano))); err != nil {
			return err
		}
	}
	return nil
}

// cutShortSince returns when the run began that cut o short. It is zero if none did, or o has come to an end of its own since.
func (n Notes) cutShortSince(o spec.Object) time.Time {
	if o == nil || o.Finished() && !o.Overview().Stopped {
		return time.Time{}
	}
	text, _ := os.ReadFile(n.mark(o.Key())) // most have no mark
	began, _ := time.Parse(time.RFC3339Nano, string(text))
	return began
}

// MarkBegun notes that a run of a name is about to be started or followed for another process to drive, so that it
// is not repeated if it finishes after this program has died. before is the name's latest run until now, or nil.
func (n Notes) MarkBegun(key string, before spec.Object) error {
	var uid string
	if before != nil && before.Finished() {
		uid = before.Meta().UID
	}
	return n.write(n.begun(key), []byte(uid))
}

// HasBegun reports whether a run has come since a [Notes.MarkBegun] that has not been discarded, and nobody has stopped it.
func (n Notes) HasBegun(run spec.Object) bool {
	before, err := os.ReadFile(n.begun(run.Key()))
	now := run.Overview()
	return err == nil && string(before) != run.Meta().UID && !now.Stopped && (run.Finished() || !now.Ending)
}

// Discard removes the notes on a batch once all of it has finished.
func (n Notes) Discard(batch []spec.Object) {
	for _, o := range batch {
		_ = os.Remove(n.receipt(o.Key())) // most have none
		_ = os.Remove(n.begun(o.Key()))
		_ = os.Remove(n.mark(o.Key()))
	}
}
