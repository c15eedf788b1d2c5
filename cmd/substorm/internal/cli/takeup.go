package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/manifest"
	"github.com/substorm-dev/substorm/framework/spec"
)

// This file decides which of a file's documents a run takes up, and which it starts afresh.

// findEarlier refuses names that are in use. With no --cluster, it takes the one that the earlier work remembers.
func (r *runner) findEarlier(ctx context.Context, documents []manifest.Document) error {
	st, err := r.openState()
	if err != nil {
		return err
	}
	r.earlier, r.finished, r.expired = map[string]spec.Object{}, map[string]spec.Object{}, map[string]spec.Object{}
	stored := make([]spec.Object, len(documents))
	for i, d := range documents {
		old, err := st.service.Summary(ctx, d.Key())
		if errors.Is(err, framework.ErrNotFound) {
			continue
		} else if err != nil {
			return err
		}
		stored[i] = old
		if err := r.meet(ctx, st, d, old); err != nil {
			return err
		}
	}
	return r.findFinished(ctx, st, documents, stored)
}

// meet adds to earlier what has a document's name, unless the document would start afresh.
func (r *runner) meet(ctx context.Context, st *state, d manifest.Document, old spec.Object) error {
	name, w := r.nameIn(*old.Meta()), d.Object()
	switch {
	case old.Overview().Kind != w.Overview().Kind:
		return d.Locate(st.service.Check(ctx, w))
	case isSettled(old) && !r.lacksOnlyMetrics(ctx, st, old, w):
		return nil
	case old.Overview().Controller != "":
		return fmt.Errorf("%s: %w: %s; follow it with 'substorm wait %[1]s', or end it with 'substorm stop %[1]s'",
			name, framework.ErrAlreadyDriven, old.Overview().Controller)
	case r.cluster.name == "":
		r.cluster = r.clusterOf(st, old)
	}
	if err := r.checkCluster(old, r.cluster.name); err != nil {
		return err
	}
	r.earlier[old.Key()] = old
	if isEnding(old) || isSettled(old) {
		return nil
	}
	afresh := fmt.Sprintf("to start afresh, first run 'substorm stop %s'", name)
	if d.Experiment != nil {
		afresh = fmt.Sprintf("to start afresh, first run 'substorm delete %s', which removes its results", name)
	}
	lines, err := differenceLines(ctx, st, w)
	if err != nil || len(lines) == 0 {
		return d.Locate(err)
	}
	if err := st.service.Check(ctx, w); err != nil {
		if d.Framework != nil {
			afresh = name + " is unfinished; " + afresh
		}
		return fmt.Errorf("%w\n%s\nthe file and the flags differ from what was submitted in:\n%s", d.Locate(err), afresh, strings.Join(lines, "\n"))
	}
	if old.Finished() {
		return nil // a finished Experiment goes on with the counts that it is given
	}
	return r.refuseChanges(ctx, st, d, "is unfinished",
		"give the same file and flags as before to take it up, or apply the change with 'substorm submit' of this document alone; "+afresh)
}

// lacksOnlyMetrics reports whether old is a run of the same Framework as w that was left between its end and the
// reading of its metrics. Starting afresh would run it twice and lose them.
func (r *runner) lacksOnlyMetrics(ctx context.Context, st *state, old, w spec.Object) bool {
	f, ok := old.(*framework.Framework)
	if !ok || old.Overview().Stopped || r.checkCluster(old, r.cluster.name) != nil {
		return false
	}
	if metrics, _ := metricsOf(ctx, st.frameworks, f); !isCollecting(metrics) {
		return false
	}
	differences, err := st.service.Diff(ctx, w)
	return err == nil && len(differences) == 0
}

// shownDifferences bounds the fields that a refusal lists.
const shownDifferences = 20

// differenceLines lists the fields in which w differs from the work that has its name.
func differenceLines(ctx context.Context, st *state, w spec.Object) (lines []string, err error) {
	differences, err := st.service.Diff(ctx, w)
	for _, difference := range differences[:min(len(differences), shownDifferences)] {
		lines = append(lines, fmt.Sprintf("%s: %s -> %s", difference.Field, valueText(difference.Old), valueText(difference.New)))
	}
	if more := len(differences) - shownDifferences; more > 0 {
		lines = append(lines, "and "+count(more, "more field"))
	}
	return indent(lines), err
}

// refuseChanges returns an error if a document differs from the work that has its name.
func (r *runner) refuseChanges(ctx context.Context, st *state, d manifest.Document, condition, advice string) error {
	w := d.Object()
	lines, err := differenceLines(ctx, st, w)
	if err != nil || len(lines) == 0 {
		return err
	}
	return usagef("%s:%d: %s %s, and run never changes what it takes up; this would change it:\n%s\n%s",
		d.File, d.Line, r.nameIn(*w.Meta()), condition, strings.Join(lines, "\n"), advice)
}

func valueText(value []byte) string { return cmp.Or(shorten(string(value)), "(not set)") }

// recordingGap is far longer than the time between the recording of one document and that of the next.
const recordingGap = time.Second

// findFinished adds to finished the documents that have ended in the run that is being taken up, if one is.
// Such a document was still unfinished when a later one of the run was recorded. Documents are
// recorded in order, so going backwards through the file follows that chain to the run's start.
func (r *runner) findFinished(ctx context.Context, st *state, documents []manifest.Document, stored []spec.Object) error {
	var began time.Time
	first, found, unfinished := len(documents), slices.Clone(stored), make([]bool, len(documents))
	for i, d := range slices.Backward(documents) {
		if found[i] == nil && expires(d.Object()) {
			found[i] = st.recallExpired(ctx, d.Key())
		}
		if old, isEarlier := r.earlier[d.Key()]; isEarlier && isTakenUp(old) {
			began, first = earliest(began, old.Meta().CreationTimestamp), i
		}
		if since, cutShort := st.dir.cutShortSince(found[i]); cutShort {
			began, first, unfinished[i] = earliest(began, since), i, true
		}
	}
	if began.IsZero() {
		return nil
	}
	for i, d := range slices.Backward(documents) {
		if _, isEarlier := r.earlier[d.Key()]; isEarlier || unfinished[i] {
			continue
		}
		old := found[i]
		since := began
		if i < first {
			since = began.Add(-recordingGap)
		}
		if old == nil || old.Finished() && old.Overview().CompletionTime.Before(since) || r.checkCluster(old, r.cluster.name) != nil {
			continue
		}
		began = earliest(began, old.Meta().CreationTimestamp)
		if stored[i] == nil {
			r.expired[d.Key()] = old
			continue
		}
		r.finished[d.Key()] = old
		advice := fmt.Sprintf("give the same file and flags as before, or 'substorm delete %s' to have it run again", r.nameIn(*old.Meta()))
		if err := r.refuseChanges(ctx, st, d, "has finished in a run of this file that has not", advice); err != nil {
			return err
		}
	}
	return nil
}

func earliest(a, b time.Time) time.Time {
	if a.IsZero() || b.Before(a) {
		return b
	}
	return a
}
