package cli

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/substorm-dev/substorm/framework/spec"
)

// A hang-up has to stop the tasks of the embedded scheduler, which leaves records like those of a Ctrl-C.
// A mark for each document that it cuts short tells the next run that this one is to be taken up.

func (d stateDir) hangUpMark(key string) string { return d.receipt(key) + ".hung-up" }

// markHangUp writes in each mark when the run began.
func (r *runner) markHangUp(ctx context.Context) {
	var began time.Time
	for _, w := range r.started {
		began = earliest(began, w.Meta().CreationTimestamp)
	}
	for _, w := range r.expired {
		began = earliest(began, w.Meta().CreationTimestamp)
	}
	for _, w := range r.started {
		if now, err := r.state.service.Summary(ctx, w.Meta().Ref()); err == nil && now.Finished() {
			continue
		}
		path := r.state.dir.hangUpMark(w.Key())
		err := os.MkdirAll(filepath.Dir(path), 0o700)
		if err == nil {
			err = os.WriteFile(path, []byte(began.Format(time.RFC3339Nano)), 0o600)
		}
		if err != nil {
			r.warnf("the next run of this file will repeat what has finished: %v", err)
			return
		}
	}
}

// cutShortSince returns when the run began whose hang-up stopped w, if nothing has brought w to an end of its own since.
func (d stateDir) cutShortSince(w spec.Object) (began time.Time, found bool) {
	if w == nil || w.Finished() && !w.Overview().Stopped {
		return time.Time{}, false
	}
	text, _ := os.ReadFile(d.hangUpMark(w.Key())) // most have no mark
	began, err := time.Parse(time.RFC3339Nano, string(text))
	return began, err == nil
}
