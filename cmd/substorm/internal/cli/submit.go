package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/manifest"
	"github.com/substorm-dev/substorm/framework/spec"
)

func (a *app) submitCommand() *cobra.Command {
	var flags requestFlags
	cmd := a.readsSpecs(&cobra.Command{
		Use: "submit FILE", Short: "Record the work of a file for 'substorm serve'",
		Long: `Record the work of a file in the state directory, for 'substorm serve'
to drive. With no --cluster, whichever serve takes one first gives it its cluster.

On an unfinished Framework of the same name, the new spec is applied. A complete
one is kept, and the next run begins. An Experiment goes on from the trials that it has,
so raise its maxTrialCount to search further. Of an unfinished Pipeline, the stages that
still wait can change.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			documents, c, err := a.readSubmission(cmd, args[0], &flags)
			if err != nil {
				return err
			}
			return a.submit(cmd.Context(), c, documents, flags.create)
		},
	})
	flags.register(cmd)
	return cmd
}

func (a *app) submit(ctx context.Context, c cluster, documents []manifest.Document, create bool) error {
	st, err := a.createState()
	if err != nil {
		return err
	}
	if err := a.connect(st, framework.Config{Cluster: c.name, PollInterval: storePollInterval}); err != nil {
		return err
	}
	// A document that would be refused for what has its name keeps the whole file from being recorded.
	before, repeats := make([]spec.Object, len(documents)), make([]bool, len(documents))
	var objects []spec.Object
	for i, d := range documents {
		objects = append(objects, d.Object())
		if d.Object().Meta().Name != "" { // A generated name is free.
			if before[i], err = st.service.Summary(ctx, d.Key()); unlessGone(err) != nil {
				return err
			}
		}
		if repeats[i], err = st.check(ctx, d.Object(), before[i] != nil, create); err != nil {
			return d.Locate(err)
		}
	}
	a.showRemarks(documents)
	a.remember(st.dir, c)
	submitted, err := st.service.SubmitAll(ctx, objects, framework.SubmitOptions{Create: create})
	for i, d := range documents {
		if i == len(submitted) {
			return d.Locate(err)
		}
		if m := submitted[i].Meta(); repeats[i] {
			a.sayf("%s is run %d, from an earlier request with this key; nothing is submitted", a.nameIn(*m), m.Run)
			continue
		}
		a.noteStoredFiles(d, submitted[i])
		a.saySubmitted(before[i], submitted[i])
		a.showLink(st, submitted[i])
	}
	verdict := a.reportRejections(ctx, st, ofKind[*framework.Framework](submitted))
	return cmp.Or(a.showRecorded(ctx, st, submitted...), verdict)
}

// check returns the error with which an object would be refused, or else whether it repeats a request.
// It makes no more of a plan than it must, since that reads every task.
func (st *state) check(ctx context.Context, o spec.Object, nameIsTaken, create bool) (repeats bool, _ error) {
	if o.Meta().RequestKey == "" && !create {
		if !nameIsTaken && o.Meta().PlannedAgainst == "" {
			return false, nil
		}
		return false, st.service.Check(ctx, o)
	}
	plan, err := st.service.Plan(ctx, o, framework.PlanOptions{Create: create})
	if err != nil {
		return false, err
	} else if plan.Refusal != nil {
		return false, plan.Refusal
	}
	return plan.Action == framework.PlanRepeat, nil
}

// saySubmitted tells what a submission has done. old is what had the name before, or nil.
func (a *app) saySubmitted(old, o spec.Object) {
	name := a.nameIn(*o.Meta())
	isNewRun := old == nil || old.Meta().UID != o.Meta().UID
	switch e, isExperiment := o.(*spec.Experiment); {
	case isNewRun && isExperiment && e.Status.Trials > 0:
		a.sayf("%s goes on from its %s", name, count(e.Status.Trials, "trial"))
	case isNewRun:
		a.sayf("%s submitted", name)
	case isExperiment && o.Finished():
		a.sayf("%s %s", name, alreadyFinished(name))
	case old.Meta().Generation == o.Meta().Generation:
		a.sayf("%s is unchanged", name)
	default:
		a.sayf("%s updated", name)
	}
	a.noteOutdated(name, o)
}

// noteStoredFiles warns if an Experiment has kept the files that it began with, in place of its document's.
func (a *app) noteStoredFiles(d manifest.Document, stored spec.Object) {
	e, ok := stored.(*spec.Experiment)
	if !ok {
		return
	}
	if changed := spec.ChangedFiles(e.Spec.TrialTemplate.Files, d.Experiment.Spec.TrialTemplate.Files); len(changed) > 0 {
		a.warnf("%s goes on with its stored files, so that its trials can be compared; these differ here: %s",
			a.nameIn(e.Metadata), shorten(strings.Join(changed, ", ")))
	}
}

// alreadyFinished is said of an Experiment that has been given nothing more to do.
func alreadyFinished(name string) string {
	return fmt.Sprintf("has already finished; raise its counts or its goal to go on, or 'substorm delete %s' to start afresh", name)
}

// reportRejections gives a live serve that has queues the time to place or reject the Frameworks that have been submitted.
func (a *app) reportRejections(ctx context.Context, st *state, submitted []*framework.Framework) (verdict error) {
	trees, err := st.service.Queues(ctx)
	if err != nil {
		return err
	}
	for _, f := range submitted {
		serves := func(t framework.QueueTree) bool { return t.Controller != "" && a.checkCluster(f, t.Cluster) == nil }
		if !slices.ContainsFunc(trees, serves) {
			continue
		}
		judged, err := st.await(ctx, f, 10*time.Second, func(o spec.Object) bool {
			status := &o.(*framework.Framework).Status
			if status.Queue == nil {
				return o.Finished() || status.ObservedGeneration > 0
			}
			return o.Finished() || status.Queue.Name != ""
		})
		if err != nil {
			return err
		}
		if outcome := judged.(*framework.Framework).Status.AttemptStatus.CompletionStatus; outcome != nil && outcome.Code == spec.CodeQueueRejected {
			a.notef("%s was rejected: %s", a.nameOf(f), outcome.Diagnostics)
			verdict = silentExit(exitFailed)
		}
	}
	return verdict
}

// takeUpTime is how long a live serve may take to notice new work.
func (a *app) takeUpTime() time.Duration {
	return min(cmp.Or(a.shared.pollInterval, time.Second)+250*time.Millisecond, 3*time.Second)
}

// await gives a live serve the time to notice new work. It returns the work once noticed says so, or the patience has run out.
func (st *state) await(ctx context.Context, o spec.Object, patience time.Duration, noticed func(spec.Object) bool) (spec.Object, error) {
	since := o.Meta().CreationTimestamp
	if o.Overview().Kind == spec.KindExperiment {
		since = time.Now() // it may have been reopened
	}
	for change, err := range st.service.Track(ctx, o.Meta().Ref()) {
		o = change.Object
		if err != nil || noticed(o) || time.Since(since).Abs() >= patience {
			return o, err
		}
	}
	return o, nil
}

// showRecorded ends a command that has recorded requests: it warns if no controller is there to carry them out.
func (a *app) showRecorded(ctx context.Context, st *state, recorded ...spec.Object) error {
	var undriven []spec.Object
	served := map[string]bool{} // says of each cluster that has been watched whether a serve took up its work
	for _, w := range recorded {
		cluster := w.Meta().Cluster
		isServed, isKnown := served[cluster]
		switch {
		case !isUndriven(w) || isServed:
		case isKnown:
			undriven = append(undriven, w)
		default:
			patience := a.takeUpTime()
			if len(undriven) > 0 {
				patience = 0
			}
			now, err := st.await(ctx, w, patience, func(w spec.Object) bool { return !isUndriven(w) })
			if err != nil {
				return err
			}
			if isUndriven(now) {
				undriven = append(undriven, now)
			}
			if !now.Finished() {
				served[cluster] = !isUndriven(now)
			}
		}
		if err := a.showObject(ctx, st, w); err != nil {
			return err
		}
	}
	if len(undriven) > 0 {
		m, others := undriven[0].Meta(), ""
		if len(undriven) > 1 {
			others = fmt.Sprintf(" (and %d more)", len(undriven)-1)
		}
		a.warnf("%s%s: %s", a.nameIn(*m), others, noController(m))
	}
	return nil
}

// showObject prints the whole of an object as it now is, if JSON is wanted.
func (a *app) showObject(ctx context.Context, st *state, o spec.Object) error {
	if !a.shared.json() {
		return nil
	}
	whole, err := st.service.Get(ctx, o.Meta().Ref())
	if err != nil {
		return err
	}
	f, isFramework := whole.(*framework.Framework)
	if !isFramework {
		return printExplained(a.stdout, whole, framework.Gather(ctx, st.service, whole))
	}
	metrics, err := metricsOf(ctx, st.service, f)
	if err != nil {
		return err
	}
	return printFramework(a.stdout, f, metrics)
}
