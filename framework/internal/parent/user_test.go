package parent_test

import (
	"errors"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// meddle does one thing that a user may do at any moment.
func (w *world) meddle() {
	if s, ok := w.subject.(endless); ok && w.chance(0.8) {
		s.meddle()
		return
	}
	if g, ok := w.subject.(*graph); ok && w.chance(0.5) {
		g.meddle()
		return
	}
	switch n, h := w.rand.IntN(12), w.latest(); {
	case h == nil || h.Finished || n < 3:
		w.submit(w.chance(0.4))
	case n < 7:
		w.note(stoppedRun)
		w.must(w.user.Stop(w.ctx, parentKey))
	case n < 8:
		w.note(deletedRun)
		w.disturbed, w.deleted[h.UID] = true, true
		w.must(w.user.Delete(w.ctx, parentKey))
	case n < 9:
		w.deleteChild()
	default:
		w.takeName()
	}
}

func (w *world) submit(more bool) {
	_, err := w.user.Submit(w.ctx, w.subject.object(more))
	w.tracef("the user submits it: %v", err)
	// One that is stopping or being deleted takes no change.
	if code := framework.ErrorCodeOf(err); err != nil && code != framework.ErrorFinished && code != framework.ErrorInvalid {
		w.must(err)
	}
}

func (w *world) deleteChild() {
	live := slices.DeleteFunc(w.heads(), func(h store.Head) bool { return h.Owner == "" || h.Removed })
	if len(live) > 0 {
		h := pick(w, live...)
		w.note(childDeleted)
		w.disturbed, w.children[h.UID].deleted = true, true
		w.must(w.user.Delete(w.ctx, h.Key+"@"+h.UID))
	}
}

// takeName submits a Framework under the name of a child that is about to be stored. It is driven, and never ends.
func (w *world) takeName() {
	key := w.lastProposed
	_, err := w.store.Head(w.ctx, store.Ref{Key: key})
	if key == "" || !errors.Is(err, store.ErrNotFound) || w.server.Claim(w.ctx, key) != nil {
		return
	}
	w.note(nameTaken)
	w.disturbed, w.taken[key] = true, true
	f := oneTask()
	f.Metadata.Namespace, f.Metadata.Name, _ = strings.Cut(key, "/")
	_, err = w.user.Submit(w.ctx, f)
	w.must(err)
}

func oneTask() *spec.Framework {
	return &spec.Framework{Spec: spec.FrameworkSpec{TaskRoles: []spec.TaskRole{{Name: "a", Task: spec.Task{Command: spec.Exec("true")}}}}}
}
