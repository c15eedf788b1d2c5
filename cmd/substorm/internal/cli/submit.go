package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/manifest"
	"github.com/substorm-dev/substorm/framework/spec"
)

func (a *app) submitCommand() *cobra.Command {
	return a.readsSpecs(&cobra.Command{
		Use: "submit FILE", Short: "Record the Frameworks and Experiments of a file for 'substorm serve'",
		Long: `Record the Frameworks and Experiments of a file in the state directory, for 'substorm serve'
to drive. With no --cluster, whichever serve takes one first gives it its cluster.

On an unfinished Framework of the same name, the new spec is applied. A complete
one is kept, and the next run begins. An Experiment goes on from the trials that it has,
so raise its maxTrialCount to search further.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			documents, err := a.readDocuments(cmd, args...)
			if err != nil {
				return err
			}
			c, err := a.chosenCluster()
			if err == nil {
				err = a.checkSizes(cmd, c, documents) // only the user knows how large the agents of a serve are
			}
			if err != nil {
				return err
			}
			return a.submit(cmd.Context(), c, documents)
		},
	})
}

func (a *app) submit(ctx context.Context, c cluster, documents []manifest.Document) error {
	st, err := a.createState()
	if err != nil {
		return err
	}
	control, err := a.newControl(framework.Config{Store: st.store, Cluster: c.name})
	if err != nil {
		return err
	}
	before := map[string]work{} // by key
	for _, d := range documents {
		old, err := control.find(ctx, d.Key())
		if errors.Is(err, framework.ErrNotFound) {
			continue
		} else if err == nil && (!old.isSettled() || old.kind() != workOf(d).kind()) {
			err = cmp.Or(a.checkCluster(old, c.name), d.Locate(workOf(d).checkUpdate(old)))
		}
		if err != nil {
			return err
		}
		before[d.Key()] = old
	}
	a.showRemarks(documents)
	a.remember(st.dir, c)
	var submitted []work
	for i := range documents {
		w, err := control.submit(ctx, workOf(documents[i]))
		if err != nil {
			return documents[i].Locate(err)
		}
		submitted = append(submitted, w)
		name := a.nameIn(*w.metadata())
		switch old, known := before[documents[i].Key()]; {
		case known && old.ref() != w.ref() && w.e != nil && w.e.Status.Trials > 0:
			a.sayf("%s goes on from its %s", name, count(w.e.Status.Trials, "trial"))
		case !known || old.ref() != w.ref():
			a.sayf("%s submitted", name)
		case w.e != nil && w.isComplete():
			a.sayf("%s %s", name, alreadyFinished(name))
		case old.metadata().Generation == w.metadata().Generation:
			a.sayf("%s is unchanged", name)
		default:
			a.sayf("%s updated", name)
		}
	}
	verdict := a.reportRejections(ctx, st, submitted)
	return cmp.Or(a.showRecorded(ctx, st, submitted...), verdict)
}

// alreadyFinished is said of an Experiment that has been given nothing more to do.
func alreadyFinished(name string) string {
	return fmt.Sprintf("has already finished; raise its counts or its goal to go on, or 'substorm delete %s' to start afresh", name)
}

// reportRejections gives a live serve that has queues the time to place or reject the Frameworks that have been submitted.
func (a *app) reportRejections(ctx context.Context, st *state, submitted []work) (verdict error) {
	trees, err := st.records.Queues(ctx)
	if err != nil {
		return err
	}
	for _, w := range submitted {
		serves := func(t framework.QueueTree) bool { return t.Controller != "" && a.checkCluster(w, t.Cluster) == nil }
		if w.f == nil || !slices.ContainsFunc(trees, serves) {
			continue
		}
		w, err := a.awaitController(ctx, st, w, 10*time.Second, func(w work) bool {
			q := w.f.Status.Queue
			return w.isComplete() || q != nil && q.Name != "" || q == nil && w.f.Status.ObservedGeneration > 0
		})
		if err != nil {
			return err
		}
		if outcome := w.f.Status.AttemptStatus.CompletionStatus; outcome != nil && outcome.Code == spec.CodeQueueRejected {
			a.notef("%s was rejected: %s", a.nameOf(w.f), outcome.Diagnostics)
			verdict = silentExit(exitFailed)
		}
	}
	return verdict
}

// takeUpTime is how long a live serve may take to notice new work.
func (a *app) takeUpTime() time.Duration {
	return min(cmp.Or(a.shared.pollInterval, time.Second)+250*time.Millisecond, 3*time.Second)
}

// awaitController gives a live serve the time to notice new work, and returns it once taken or not.
func (a *app) awaitController(ctx context.Context, st *state, w work, patience time.Duration, taken func(work) bool) (work, error) {
	since := w.metadata().CreationTimestamp
	if w.e != nil {
		since = time.Now() // it may have been reopened
	}
	for {
		now, err := st.control().refresh(ctx, w)
		if err != nil || taken(now) || time.Since(since).Abs() >= patience {
			return now, err
		}
		if err := pause(ctx, embeddedPollInterval); err != nil {
			return work{}, err
		}
	}
}

// showRecorded ends a command that has recorded wishes: it warns if no controller is there to carry them out.
func (a *app) showRecorded(ctx context.Context, st *state, recorded ...work) error {
	var undriven []work
	for _, w := range recorded {
		patience := a.takeUpTime()
		if len(undriven) > 0 {
			patience = 0
		}
		w, err := a.awaitController(ctx, st, w, patience, func(w work) bool { return !w.isUndriven() })
		if err == nil {
			err = a.showObject(ctx, st, w)
		}
		if err != nil {
			return err
		}
		if w.isUndriven() {
			undriven = append(undriven, w)
		}
	}
	if len(undriven) > 0 {
		m, others := undriven[0].metadata(), ""
		if len(undriven) > 1 {
			others = fmt.Sprintf(" (and %d more)", len(undriven)-1)
		}
		a.warnf("%s%s: %s", a.nameIn(*m), others, noController(m))
	}
	return nil
}

// showObject prints an Experiment, or a whole Framework as it now is, if JSON is wanted.
func (a *app) showObject(ctx context.Context, st *state, w work) error {
	switch {
	case !a.shared.json():
		return nil
	case w.e != nil:
		return printJSON(a.stdout, w.e)
	}
	f, err := st.records.Get(ctx, w.ref())
	if err != nil {
		return err
	}
	metrics, err := metricsOf(ctx, st.records, f)
	if err != nil {
		return err
	}
	return printFramework(a.stdout, f, metrics)
}
