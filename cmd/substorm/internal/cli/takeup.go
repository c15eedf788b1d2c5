package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/manifest"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/framework/takeup"
)

func objectsOf(documents []manifest.Document) (objects []spec.Object) {
	for _, d := range documents {
		objects = append(objects, d.Object())
	}
	return objects
}

// planTakeUp refuses names that are in use. With no --cluster, it takes the one that the earlier work remembers.
func (r *runner) planTakeUp(ctx context.Context, documents []manifest.Document) error {
	st, err := r.openState()
	if err != nil {
		return err
	}
	config := takeup.Config{Service: st.service, Notes: st.dir.notes(), Cluster: r.cluster.name, Served: r.served}
	plan, err := takeup.Decide(ctx, config, objectsOf(documents))
	if refusal, ok := errors.AsType[*takeup.Refusal](err); ok {
		return r.explainRefusal(documents[refusal.Index], refusal)
	} else if err != nil {
		return err
	}
	r.steps = plan.Steps
	for _, key := range slices.Sorted(maps.Keys(r.steps)) {
		step := r.steps[key]
		if isOver := step.Repeats && step.Action == takeup.Finished; step.Earlier != nil && !isOver && r.cluster.name == "" && !r.served {
			r.cluster = r.clusterOf(st, step.Earlier)
		}
	}
	if r.cluster.name != plan.Cluster && !r.served {
		return r.planTakeUp(ctx, documents) // the state directory knows of a cluster that the work does not remember
	}
	for _, d := range documents {
		if step := r.steps[d.Key()]; len(step.Unapplied) > 0 {
			r.warnf("%s keeps the spec that the first release stored, though the file now gives:", r.nameIn(*step.Earlier.Meta()))
			for line := range strings.SplitSeq(differenceLines(step.Unapplied), "\n") {
				r.notef("%s", line)
			}
		}
	}
	return nil
}

// explainRefusal adds the place in the file, and the commands that would help.
func (r *runner) explainRefusal(d manifest.Document, refusal *takeup.Refusal) error {
	name, err, lines := r.nameIn(*d.Object().Meta()), refusal.Err, differenceLines(refusal.Differences)
	if refusal.Earlier != nil {
		name = r.nameIn(*refusal.Earlier.Meta()) // which may have been generated
	}
	afresh := fmt.Sprintf("to start afresh, first run 'substorm stop %s'", name)
	if d.Experiment != nil {
		afresh = fmt.Sprintf("to start afresh, first run 'substorm delete %s', which removes its results", name)
	}
	const changed = "%s:%d: %s %s, and run never changes what it takes up; this would change it:\n%s\n%s"
	switch {
	case errors.Is(err, framework.ErrAlreadyDriven):
		return fmt.Errorf("%s: %w; follow it with 'substorm wait %[1]s', or end it with 'substorm stop %[1]s'", name, err)
	case errors.Is(err, framework.ErrWrongCluster):
		return fmt.Errorf("%s: %w", name, err)
	case errors.Is(err, takeup.ErrChanged) && refusal.Earlier.Finished():
		return usagef(changed, d.File, d.Line, name, "has finished in a run of this file that has not", lines,
			fmt.Sprintf("give the same file and flags as before, or 'substorm delete %s' to have it run again", name))
	case errors.Is(err, takeup.ErrChanged):
		return usagef(changed, d.File, d.Line, name, "is unfinished", lines,
			"give the same file and flags as before to take it up, or apply the change with 'substorm submit' of this document alone; "+afresh)
	case lines == "":
		return d.Locate(err)
	case d.Experiment == nil:
		afresh = name + " is unfinished; " + afresh
	}
	return fmt.Errorf("%w\n%s\nthe file and the flags differ from what was submitted in:\n%s", d.Locate(err), afresh, lines)
}

// shownDifferences bounds the fields that a refusal lists.
const shownDifferences = 20

func differenceLines(differences []spec.Difference) string {
	var lines []string
	for _, difference := range differences[:min(len(differences), shownDifferences)] {
		lines = append(lines, fmt.Sprintf("%s: %s -> %s", difference.Field, valueText(difference.Old), valueText(difference.New)))
	}
	if more := len(differences) - shownDifferences; more > 0 {
		lines = append(lines, "and "+count(more, "more field"))
	}
	return strings.Join(indent(lines), "\n")
}

func valueText(value []byte) string { return cmp.Or(shorten(string(value)), "(not set)") }

// keepReceipt writes one for a Framework now, and again with its outcome if that comes before ctx ends.
func (r *runner) keepReceipt(ctx context.Context, f *framework.Framework) {
	write := func(f *framework.Framework) {
		if err := r.state.dir.notes().KeepReceipt(f); err != nil {
			r.warnf("%s may run again if this run is taken up after it has expired: %v", r.nameOf(f), err)
		}
	}
	write(f)
	r.noting.Go(func() {
		if final, _ := r.state.service.Wait(ctx, f.Metadata.Ref()); final != nil {
			write(final.(*framework.Framework))
		}
	})
}

// markBegun keeps the same command from repeating work that a server finishes after this one has been cut off.
// taken is the run that is being taken up, if any. A generated name is never taken up.
func (r *runner) markBegun(ctx context.Context, w, taken spec.Object) {
	if r.server == nil || w.Meta().Name == "" {
		return
	}
	var before spec.Object
	if taken == nil {
		before, _ = r.state.service.Summary(ctx, w.Key()) // The request that follows has any error.
	}
	if err := r.state.dir.notes().MarkBegun(w.Key(), before); err != nil && !r.unmarked {
		r.unmarked = true
		r.warnf("if this command is cut off, it is safe to repeat only with --request-key: %v", err)
	}
}

// unmarkIfRefused returns the error of a request to start some work, and takes back markBegun if nothing can have begun.
func (r *runner) unmarkIfRefused(w spec.Object, err error) error {
	if exitStatus(err) == exitUsage && r.server != nil {
		r.state.dir.notes().Discard([]spec.Object{w})
	}
	return err
}

// markHangUp tells the next run that the stops which follow were not asked for by the user.
func (r *runner) markHangUp(ctx context.Context) {
	run := slices.Clone(r.started)
	for _, step := range r.steps {
		if step.Action == takeup.Expired {
			run = append(run, step.Earlier)
		}
	}
	if err := r.state.dir.notes().MarkCutShort(ctx, r.state.own, run); err != nil {
		r.warnf("the next run of this file will repeat what has finished: %v", err)
	}
}

// showExpired tells of a document that has finished and been removed, and returns a silentExit unless it succeeded.
func (r *runner) showExpired(f *framework.Framework) error {
	outcome := "with an outcome that is no longer known"
	if f.Finished() {
		outcome = "having " + verdictText(f.Status.AttemptStatus.CompletionStatus)
	}
	r.notef("%s: its ttlSecondsAfterFinished has removed it, %s; it is not run again", r.nameOf(f), outcome)
	if !f.Status.Succeeded() {
		return silentExit(exitFailed)
	}
	return nil
}
