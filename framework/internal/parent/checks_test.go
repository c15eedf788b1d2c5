package parent_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/internal/kind"
	"github.com/substorm-dev/substorm/framework/internal/rows"
	"github.com/substorm-dev/substorm/framework/internal/store"
)

// The checks. They go by what a user could read, and by what the children really did.
const (
	launchedOnce   = "no child is launched twice"
	nothingLost    = "no child or result is lost"
	withinLimit    = "no more children run at once than is allowed"
	paired         = "every child has its entry, and every entry its child"
	outcomeStays   = "a finished run never changes"
	sameResults    = "faults do not change a seeded search"
	leavesNoChild  = "a deleted parent leaves no child"
	keepsDriving   = "a driver lets go only of what is over or another's"
	storedEvidence = "a proposal goes only by what is stored"
	converges      = "it converges"
)

type violation struct{ check, detail string }

func (v *violation) String() string { return v.check + ": " + v.detail }

// witness is what the checks remember.
type witness struct {
	violation *violation
	// audited is the store's revision at the last audit.
	audited int64

	// children and runs are by UID, and lastChild by key.
	children  map[string]*child
	lastChild map[string]*child
	runs      map[string]*run
	// deleted has the UIDs of the runs that the user has deleted, and taken the keys that the user has taken.
	deleted, taken map[string]bool
	// results are those of the last run, up to the first that was cut short.
	results []string
}

// child is what has really become of a Framework that a parent made.
type child struct {
	key                                       string
	fate                                      fate
	running, ended, stopped, deleted, removed bool
}

type run struct {
	revision int64
	entries  []entry
	// outcome is all that it showed when it finished.
	outcome string
}

func newWitness() witness {
	return witness{
		children: map[string]*child{}, lastChild: map[string]*child{}, runs: map[string]*run{},
		deleted: map[string]bool{}, taken: map[string]bool{},
	}
}

func (w *world) fail(check, format string, args ...any) {
	if w.violation == nil {
		w.violation = &violation{check, fmt.Sprintf(format, args...)}
		w.tracef("VIOLATED: %v", w.violation)
	}
}

// audit checks the store. It is called after every write.
func (w *world) audit() {
	revision, err := w.store.Revision(w.ctx)
	w.must(err)
	if revision == w.audited {
		return
	}
	w.audited = revision
	heads, owned := w.heads(), map[string][]store.Head{}
	if g, ok := w.subject.(*graph); ok {
		g.audit(heads)
		return
	}
	for _, h := range heads {
		if h.Owner != "" {
			w.auditChild(&h, heads)
		}
		if _, uid, isChild := strings.Cut(h.Owner, "@"); isChild && !h.Removed {
			owned[uid] = append(owned[uid], h)
		}
	}
	slices.SortFunc(heads, func(a, b store.Head) int { return int(a.ID - b.ID) })
	var earlier *run
	for _, h := range heads {
		if h.Key == parentKey && !h.Removed {
			earlier = w.auditRun(&h, earlier, owned[h.UID])
			delete(owned, h.UID)
		}
	}
	if len(owned) > 0 {
		w.fail(leavesNoChild, "%d runs are gone, and their children are not", len(owned))
	}
}

func (w *world) auditChild(h *store.Head, all []store.Head) {
	seen := w.children[h.UID]
	if seen == nil {
		seen = w.auditLaunch(h, all)
	}
	if !h.Removed || seen.removed {
		return
	}
	seen.removed = true
	if seen.running {
		w.fail(leavesNoChild, "%s was removed while its tasks ran", h.Key)
	}
	if !h.Expires.IsZero() && !seen.deleted {
		w.note(childExpired)
	}
}

func (w *world) auditLaunch(h *store.Head, all []store.Head) *child {
	w.tracef("%s is launched", h.Key)
	if before := w.lastChild[h.Key]; before != nil {
		w.note(childAgain)
		if !before.stopped {
			w.fail(launchedOnce, "%s had not been stopped", h.Key)
		}
	}
	unfinished := slices.DeleteFunc(slices.Clone(all), func(other store.Head) bool { return other.Owner == "" || other.Finished || other.Removed })
	if len(unfinished) > w.subject.mostAtOnce() {
		w.fail(withinLimit, "%d are unfinished", len(unfinished))
	}
	o, err := w.store.Get(w.ctx, store.Ref{UID: h.UID})
	w.must(err)
	seen := &child{key: h.Key, fate: w.subject.fate(o.Framework())}
	w.children[h.UID], w.lastChild[h.Key] = seen, seen
	return seen
}

func (w *world) auditRun(h *store.Head, earlier *run, children []store.Head) *run {
	r := w.runs[h.UID]
	if r == nil || r.revision != h.Revision {
		r = w.reread(h, earlier)
	}
	for _, c := range children {
		if !slices.ContainsFunc(r.entries, func(e entry) bool { return e.key == c.Key }) {
			w.fail(paired, "%s has no entry", c.Key)
		}
		if h.Finished && !c.Finished {
			w.fail(paired, "run %d has finished, and %s has not", h.Run, c.Key)
		}
	}
	for _, e := range r.entries {
		switch seen := w.lastChild[e.key]; {
		case e.finished:
		case seen == nil:
			w.fail(paired, "the entry %s has no child", e.key)
		case seen.removed && !seen.deleted:
			w.fail(nothingLost, "%s was removed before its result was taken", e.key)
		}
	}
	return r
}

// reread compares a run that has changed with what it was, or a new one with the run that it goes on from.
func (w *world) reread(h *store.Head, earlier *run) *run {
	o, err := w.store.Get(w.ctx, store.Ref{UID: h.UID})
	w.must(err)
	was, is := w.runs[h.UID], &run{revision: h.Revision, entries: w.subject.entries(o)}
	w.runs[h.UID] = is
	if h.Finished {
		parts := kind.Of(o.Value)
		*parts.Controller = ""
		status, err := json.Marshal(parts.Status)
		w.must(err)
		is.outcome = fmt.Sprint(string(status), is.entries)
	}
	switch {
	case was == nil && earlier != nil && len(is.entries) > 0:
		w.note(continuedRun)
		was = &run{entries: earlier.entries}
	case was == nil:
		was = &run{}
	case was.outcome != "" && was.outcome != is.outcome:
		w.fail(outcomeStays, "run %d was %s\nand is %s", h.Run, was.outcome, is.outcome)
	}
	if len(is.entries) < len(was.entries) {
		w.fail(nothingLost, "run %d had %d entries, and has %d", h.Run, len(was.entries), len(is.entries))
	}
	for i, e := range is.entries {
		before := entry{key: e.key, input: e.input}
		if i < len(was.entries) {
			before = was.entries[i]
		}
		if e != before {
			w.auditEntry(before, e)
		}
	}
	return is
}

// auditEntry checks an entry that has changed against what its child really did.
func (w *world) auditEntry(was, is entry) {
	w.tracef("the entry is %+v", is)
	var agrees bool
	switch seen := w.lastChild[is.key]; {
	case was.key != is.key || was.input != is.input || was.finished && !was.stopped:
	case !is.finished:
		agrees = true
	case is.refused:
		agrees = w.taken[is.key]
	case seen == nil:
	case is.stopped:
		// A parent that is being deleted does not wait for metrics.
		agrees = seen.stopped || seen.deleted || seen.ended && w.deleted[w.latest().UID]
	default:
		// A child that is deleted before its metrics are in has no value.
		agrees = seen.ended && !seen.stopped && (is.fate == seen.fate || seen.deleted && is.fate == fate{failed: seen.fate.failed})
	}
	if !agrees {
		w.fail(nothingLost, "the entry was %+v and is %+v, and the child is %+v", was, is, w.lastChild[is.key])
	}
}

// unsettled names something that has yet to happen, or returns "".
func (w *world) unsettled() string {
	for _, h := range w.heads() {
		switch {
		case h.Removed || h.Key != parentKey && h.Owner == "":
		case !h.Finished:
			return h.Key + " is unfinished"
		case h.Awaited:
			return h.Key + " is still awaited"
		case w.deleted[h.UID]:
			return "a deleted run is still there"
		}
	}
	return ""
}

func (w *world) checkEnd() {
	h := w.latest()
	if h == nil || w.violation != nil {
		return
	}
	o, err := w.store.Get(w.ctx, store.Ref{UID: h.UID})
	w.must(err)
	w.subject.checkEnd(o)
	for _, e := range w.subject.entries(o) {
		if e.stopped {
			break
		}
		w.results = append(w.results, fmt.Sprint(e.input, e.fate))
	}
}

func (w *world) heads() (heads []store.Head) {
	w.must(w.db.Read(w.ctx, func(t rows.Tx) error {
		heads = t.Heads(rows.Query{Index: rows.ByFeed})
		return nil
	}))
	return heads
}

// head and latest return nil if there is no such object.
func (w *world) head(uid string) *store.Head {
	h, _ := w.store.Head(w.ctx, store.Ref{UID: uid})
	return h
}

func (w *world) latest() *store.Head {
	h, _ := w.store.Head(w.ctx, store.Ref{Key: parentKey})
	return h
}

func (w *world) holder(key string) string {
	holder, err := w.store.Holder(w.ctx, key)
	w.must(err)
	return holder
}
