package cli

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/manifest"
	"github.com/substorm-dev/substorm/framework/spec"
)

// A Framework's ttlSecondsAfterFinished can remove it while the rest of its file still runs. So a run of several
// documents keeps a receipt for each such Framework, by which a run that takes the file up knows not to repeat it.

func (d stateDir) receipt(key string) string {
	return filepath.Join(string(d), "receipts", fmt.Sprintf("%.8x.json", sha256.Sum256([]byte(key))))
}

func expires(o spec.Object) bool {
	f, ok := o.(*framework.Framework)
	return ok && f.Spec.RunPolicy.TTLSecondsAfterFinished != nil
}

// writeReceipt keeps a Framework's name and outcome, and nothing of its spec.
func (d stateDir) writeReceipt(f *framework.Framework) error {
	path := d.receipt(f.Key())
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	receipt := framework.Framework{APIVersion: f.APIVersion, Kind: f.Kind, Metadata: f.Metadata, Status: summaryOf(f).Status}
	return replaceFile(path, func(w io.Writer) error { return printJSON(w, receipt) })
}

// recallExpired returns the Framework that a receipt stands for, or nil. It is unfinished if nobody noted its outcome in time.
func (st *state) recallExpired(ctx context.Context, key string) spec.Object {
	var f framework.Framework
	data, err := os.ReadFile(st.dir.receipt(key))
	if err != nil || json.Unmarshal(data, &f) != nil {
		return nil
	}
	if last, err := st.frameworks.Summary(ctx, framework.Ref(&f)); err == nil {
		f = *last
	}
	if !f.Metadata.DeletionTimestamp.IsZero() {
		return nil // the user has removed it, and so wants it run again
	}
	return &f
}

// receipts are those of one run.
type receipts struct {
	*runner
	noting sync.WaitGroup
}

// keep writes a receipt for w if it needs one, and again with its outcome if that comes before ctx ends.
func (r *receipts) keep(ctx context.Context, w spec.Object) {
	if !expires(w) {
		return
	}
	write := func(f *framework.Framework) {
		if err := r.state.dir.writeReceipt(f); err != nil {
			r.warnf("%s may run again if this run is taken up after it has expired: %v", r.nameOf(f), err)
		}
	}
	write(w.(*framework.Framework))
	r.noting.Go(func() {
		if final, _ := r.state.frameworks.Wait(ctx, w.Meta().Ref()); final != nil {
			write(final)
		}
	})
}

// discard is for when the whole file has finished.
func (r *receipts) discard(documents []manifest.Document) {
	r.noting.Wait()
	for _, d := range documents {
		_ = os.Remove(r.state.dir.receipt(d.Key())) // most have neither
		_ = os.Remove(r.state.dir.hangUpMark(d.Key()))
	}
}

// showExpired tells of a document that has finished and been removed, and returns a silentExit unless it succeeded.
func (r *runner) showExpired(f *framework.Framework) error {
	outcome := "with an outcome that is no longer known"
	if isComplete(f) {
		outcome = "having " + verdictText(f.Status.AttemptStatus.CompletionStatus)
	}
	r.notef("%s: its ttlSecondsAfterFinished has removed it, %s; it is not run again", r.nameOf(f), outcome)
	if !f.Status.Succeeded() {
		return silentExit(exitFailed)
	}
	return nil
}
