package parent_test

import (
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// advanceChild stands in for the engine and the collector. It moves one child on by one step, if a controller has it.
func (w *world) advanceChild() {
	active := slices.DeleteFunc(w.heads(), func(h store.Head) bool { return h.Owner == "" || !isActive(&h) })
	if len(active) > 0 {
		h := pick(w, active...)
		if session := w.engineOf(&h); session != nil && h.Finished {
			w.collect(&h)
		} else if session != nil && h.Kind != spec.KindFramework {
			w.stepParent(session, &h)
		} else if session != nil {
			w.step(session, &h)
		}
	}
	w.letGoOfChildren()
}

func isActive(h *store.Head) bool { return !h.Removed && (!h.Finished || h.Collecting) }

func (w *world) engineOf(h *store.Head) *store.Session {
	if w.served && w.server.Claim(w.ctx, h.Key) == nil {
		return w.server
	}
	for _, c := range w.controllers {
		if c.released[h.UID] != nil && c.engine.Check(w.ctx, h.Key) == nil {
			return c.engine
		}
	}
	return nil
}

// letGoOfChildren releases those that need no more driving, and those whose claims are lost.
func (w *world) letGoOfChildren() {
	for _, c := range w.controllers {
		for uid := range c.released {
			key, h := w.children[uid].key, w.head(uid)
			if !c.isDead && (h == nil || !isActive(h) || c.engine.Check(w.ctx, key) != nil) {
				w.must(c.engine.Release(w.ctx, key))
				c.letGo(uid)
			}
		}
	}
}

// step starts a child or ends it. It has a job while it runs, which keeps it from being removed.
func (w *world) step(session *store.Session, h *store.Head) {
	snapshot, err := w.store.Load(w.ctx, h.UID)
	w.must(err)
	f, seen := &snapshot.Record.Framework, w.children[h.UID]
	attempt, now := &f.Status.AttemptStatus, time.Now().UTC()
	delta := &record.Delta{RemovedJobs: []string{"job"}}
	switch {
	case f.Spec.ExecutionType == spec.ExecutionStop || !f.Metadata.DeletionTimestamp.IsZero():
		attempt.CompletionStatus, seen.stopped = &spec.CompletionStatus{Code: spec.CodeStopped, Type: spec.CompletionType{Name: spec.TypeFailed}}, true
	case !seen.running:
		f.Status.State, f.Status.StartTime, attempt.RunTime = spec.StateAttemptRunning, now, now
		delta = &record.Delta{Jobs: []*record.Job{{Name: "job"}}}
	case seen.fate.failed:
		attempt.CompletionStatus = &spec.CompletionStatus{Code: 1, Type: spec.CompletionType{Name: spec.TypeFailed}}
	default:
		attempt.CompletionStatus = &spec.CompletionStatus{Type: spec.CompletionType{Name: spec.TypeSucceeded}}
	}
	seen.running = attempt.CompletionStatus == nil
	if !seen.running {
		f.Status.State, f.Status.CompletionTime, seen.ended = spec.StateCompleted, now, true
	}
	w.tracef("%s is %s, stopped %v", h.Key, f.Status.State, seen.stopped)
	w.must(session.Save(w.ctx, snapshot.Record, delta))
	if session == w.server && !seen.running {
		w.must(session.Release(w.ctx, h.Key))
	}
}

func (w *world) collect(h *store.Head) {
	if seen := w.children[h.UID]; !seen.stopped && !seen.fate.failed {
		value := seen.fate.value
		w.must(w.store.SaveMetrics(w.ctx, h.UID, &store.Reading{
			Version: 1, AuroraTaskID: "task", State: spec.MetricsCollected,
			Series: []store.Series{{Metric: spec.Metric{Name: "value", Min: value, Max: value, Latest: value, Count: 1}}},
		}, nil))
	}
	w.tracef("%s has its metrics", h.Key)
	w.must(w.store.CloseCollection(w.ctx, h.UID))
	w.must(w.server.Release(w.ctx, h.Key))
}
