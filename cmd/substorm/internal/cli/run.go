package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/manifest"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/framework/takeup"
)

func (a *app) runCommand() *cobra.Command {
	r := &runner{app: a}
	var request requestFlags
	var upTo string
	cmd := a.readsSpecs(&cobra.Command{
		Use: "run FILE", Short: "Run the work of a file and follow it to the end",
		Long: `Submit the Frameworks, Experiments and Pipelines of a file, drive them, and show their progress
and output until they are complete. With no --cluster they run on this machine. FILE may be "-".

Ctrl-C or SIGTERM stops the tasks, with their grace period, and a second one leaves at
once. A hang-up or a closed pipe leaves tasks on a cluster running, and the same
command takes them up again, as it does after a crash. It then repeats no document
that has finished, and refuses to go on if the file or the flags have changed. An
Experiment goes on from the trials that it has. Through a server, the work goes on
meanwhile, and the same command follows it again or gives its verdict.
'substorm help running' has the rules in full.

Exit status: 0 all succeeded; 1 one failed or was stopped; 2 bad usage or spec;
3 cluster, state or server unreachable, or token refused; 130 interrupted.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := r.checkOutputFlag(cmd); err != nil {
				return err
			}
			if !cmd.Flags().Changed("queue") && a.defaults.queue != "" && a.server == nil {
				a.notef("note: SUBSTORM_QUEUE is for 'substorm submit'; run enters no queue")
				a.defaults.queue = ""
			}
			documents, err := a.readDocuments(cmd, args[0])
			if err == nil {
				err = cmp.Or(keepUpTo(documents, upTo), checkEach(documents, r.refuseQueue), request.apply(cmd, documents))
			}
			if err != nil {
				return err
			}
			surviveClosedPipes()
			r.signals = trapSignals()
			if err := r.prepare(cmd, documents); err != nil {
				return err
			}
			return r.run(documents)
		},
	})
	r.addOutputFlag(cmd)
	request.registerKey(cmd)
	cmd.Flags().StringVar(&upTo, "stage", "", "of a Pipeline, run only the stage of this `name` and those that it depends on")
	cmd.Flags().Lookup("queue").Hidden = true // taken only to say why it is refused
	return cmd
}

func (r *runner) addOutputFlag(cmd *cobra.Command) {
	addWithVariables(cmd.Flags(), func(f *pflag.FlagSet) {
		f.IntVar(&r.outputOf, "show-output", fewSandboxes,
			"show the output of the first `N` tasks of each task role, and if given of each trial; 0 is none, -1 all")
	})
}

func (r *runner) checkOutputFlag(cmd *cobra.Command) error {
	if r.outputOf < -1 {
		return usagef("--show-output is %d; it must be a number of tasks, or -1 for all", r.outputOf)
	}
	r.allOutput = isGiven(cmd, "show-output") && r.outputOf != 0
	return nil
}

// runner is one 'substorm run'.
type runner struct {
	*app
	signals  *interruptions
	outputOf int
	// allOutput is set if the user has asked for output, and so gets it from trials and from a crowd of Frameworks too.
	allOutput bool

	cluster cluster
	// steps says, by key, what to do with the documents whose names have been used before.
	steps map[string]takeup.Step
	// started is what this run drives.
	started []spec.Object
	// noting counts the receipts that wait for an outcome.
	noting sync.WaitGroup
	// served is set if another process drives what this one follows.
	served bool
	// expiredVerdict is that of the documents which have expired, and unstarted is set if a signal has kept some from starting.
	expiredVerdict error
	unstarted      bool
	// unmarked is set once the user has been told that markBegun fails.
	unmarked bool
}

// ownsTasks reports whether the tasks end with this process.
func (r *runner) ownsTasks() bool { return !r.cluster.isRemote() && !r.served }

func (r *runner) run(documents []manifest.Document) error {
	r.showRemarks(documents)
	if err := r.finishEarlierStops(); err != nil {
		return err
	}
	if len(documents) > fewFrameworks {
		r.notef("recording %s", count(len(documents), "document")) // which takes long enough to look like a hang
	}
	return r.follow(objectsOf(documents), func(following context.Context) error { return r.startAll(following, documents) })
}

func (r *runner) startAll(following context.Context, documents []manifest.Document) error {
	for i := range documents {
		if r.signals.first.Err() != nil && i > 0 {
			r.unstarted = true
			break
		}
		if step := r.steps[documents[i].Key()]; step.Action == takeup.Expired {
			r.expiredVerdict = cmp.Or(r.showExpired(step.Earlier.(*framework.Framework)), r.expiredVerdict)
			continue
		}
		w, err := r.start(r.recording(), documents[i].Object())
		if err != nil {
			return r.callOff(documents[i].Locate(err))
		}
		r.noteStoredFiles(documents[i], w)
		r.started = append(r.started, w)
		if (len(documents) > 1 || r.served) && takeup.Expires(w) && documents[i].Object().Meta().Name != "" { // A generated name is never taken up.
			r.keepReceipt(following, w.(*framework.Framework))
		}
	}
	return nil
}

// recording is the context in which work is recorded. One signal must not leave it unknown whether that has happened,
// but a user who insists need not wait for a server that is away.
func (r *runner) recording() context.Context {
	if r.server != nil {
		return r.signals.insisted
	}
	return context.Background()
}

// follow calls start, which fills in started, and then follows that work to its end or to a signal. The batch is what was asked for.
func (r *runner) follow(batch []spec.Object, start func(following context.Context) error) error {
	view := r.newView(r.state.service, r.signals)
	view.since, view.showsTrials = time.Now(), r.allOutput
	following, leave := context.WithCancel(context.Background())
	defer r.noting.Wait()
	defer leave()
	if err := start(following); err != nil {
		return err
	}
	r.introduce(view)

	done := make(chan error, 1)
	go func() { done <- view.follow(following) }()
	select {
	case err := <-done:
		err = cmp.Or(r.conclude(view, batch, err), r.expiredVerdict)
		if r.unstarted && (err == nil || exitStatus(err) == exitFailed) {
			return silentExit(exitInterrupted)
		}
		return err
	case <-r.signals.first.Done():
	}

	if r.signals.was(errHungUp) && r.ownsTasks() && len(batch) > 1 {
		r.markHangUp(r.signals.insisted)
	}
	if (!r.signals.was(errHungUp) || r.ownsTasks()) && r.stopAll() {
		view.hurry("stopping the tasks; press Ctrl-C again to leave at once")
		select {
		case err := <-done:
			err = cmp.Or(r.conclude(view, batch, err), r.expiredVerdict)
			if exitStatus(err) == exitFailed || err == nil && r.unstarted {
				return silentExit(exitInterrupted)
			}
			return err
		case <-r.signals.insisted.Done():
		}
	}
	leave()
	select {
	case <-done:
	case <-time.After(250 * time.Millisecond): // the output is blocked
	}
	r.sayWhatIsLeft()
	if r.signals.insisted.Err() != nil {
		r.closers = nil // the store and the embedded scheduler are both made to survive a sudden end
	}
	return silentExit(exitInterrupted)
}

func (r *runner) start(ctx context.Context, w spec.Object) (spec.Object, error) {
	switch step := r.steps[w.Key()]; step.Action {
	case takeup.Finished:
		return step.Earlier, nil
	case takeup.Adopt:
		r.markBegun(ctx, w, step.Earlier)
		return step.Earlier, r.state.driver.Adopt(ctx, step.Earlier.Meta().Ref())
	}
	r.markBegun(ctx, w, nil)
	start := r.state.driver.Start
	if r.server != nil && r.steps[w.Key()].Earlier == nil { // No claim guards a run that another command has begun since the plan.
		start = r.server.Create
	}
	started, err := start(ctx, w)
	return started, r.unmarkIfRefused(w, err)
}

// finishEarlierStops completes what was left while it stopped, so that the new run does not inherit the stop.
func (r *runner) finishEarlierStops() error {
	ctx := r.signals.first
	for _, step := range r.steps {
		if step.Action != takeup.StartAfterStop {
			continue
		}
		w := step.Earlier
		r.notef("%s: waiting for the tasks of its last run to stop", r.nameIn(*w.Meta()))
		if err := r.state.driver.Adopt(ctx, w.Meta().Ref()); err != nil {
			return err
		}
		if err := r.awaitEnded(ctx, w); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// awaitEnded returns nil once o has ended, in whatever way.
func (r *runner) awaitEnded(ctx context.Context, o spec.Object) error {
	_, err := r.state.service.Wait(ctx, o.Meta().Ref())
	if errors.Is(err, framework.ErrFailed) {
		return nil
	}
	return unlessGone(err)
}

// introduce gives the view what has been started.
func (r *runner) introduce(v *view) {
	frameworks := ofKind[*framework.Framework](r.started)
	tasks, anyAdopted := 0, false
	for _, f := range frameworks {
		tasks += wantedTasks(f)
		anyAdopted = anyAdopted || r.isAdopted(f)
	}
	crowded := len(frameworks) > fewFrameworks && !r.allOutput
	if crowded {
		v.addCrowd(frameworks, r.opening(anyAdopted, count(tasks, "task"))+"; 'substorm logs NAME' has their output")
	}
	for _, w := range r.started {
		_, isFramework := w.(*framework.Framework)
		// The Frameworks of a crowd have no other line, so a name that was generated needs this one.
		if m, inCrowd := w.Meta(), crowded && isFramework; inCrowd && m.GenerateName != "" || !inCrowd && m.Run > 1 && len(m.RetryOf) == 0 {
			r.sayf("%s: this is run %d", r.nameIn(*m), m.Run)
		}
		if !crowded || !isFramework {
			r.showLink(r.state, w)
		}
		switch {
		case crowded && isFramework:
		case r.hasFinished(w):
			v.add(w, r.whyNotAgain(w), nil)
		default:
			opening, output := faceOf(w).introduce(r)
			v.add(w, opening, output)
		}
	}
}

func (r *runner) whyNotAgain(w spec.Object) string {
	if r.steps[w.Key()].Repeats {
		return "it has finished for an earlier request with this key, and is not run again"
	}
	return "it finished in the run that is being taken up, and is not run again"
}

func (r *runner) hasFinished(w spec.Object) bool { return r.steps[w.Key()].Action == takeup.Finished }

// isAdopted reports whether w is a run that this one has found and goes on with.
func (r *runner) isAdopted(w spec.Object) bool {
	earlier := r.steps[w.Key()].Earlier
	return earlier != nil && earlier.Meta().UID == w.Meta().UID && !r.hasFinished(w)
}

func (r *runner) opening(adopted bool, what string) string {
	verb, where := "starting", "the embedded scheduler"
	if adopted {
		verb = "taking up"
	}
	if r.cluster.isRemote() {
		where = r.cluster.name
	}
	if r.server != nil {
		where += ", through " + r.server.url
	}
	return fmt.Sprintf("%s %s on %s", verb, what, where)
}

// outputQuery returns nil if no output is to be shown.
func (r *runner) outputQuery(adopted bool) *framework.LogQuery {
	if r.outputOf == 0 {
		return nil
	}
	q := &framework.LogQuery{FirstTasks: r.outputOf, Follow: true, MarkEnds: true, AllAttempts: !adopted, OnlyThisRun: true}
	if adopted {
		q.Tail = 100
	}
	return q
}

// stopAll keeps trying, through a full disk say, until every stop is recorded or the user insists on leaving.
func (r *runner) stopAll() (recorded bool) {
	reason := context.Cause(r.signals.first).Error()
	var warning sync.Once
	warn := func(cause string) {
		warning.Do(func() {
			r.warnf("the tasks go on until the stop can be recorded; press Ctrl-C again to leave at once: %s", cause)
		})
	}
	slow := time.AfterFunc(time.Second, func() { // A call to a server that is away takes long to fail.
		if trouble := r.state.trouble(); trouble != "" {
			warn(trouble)
		}
	})
	defer slow.Stop()
	for ctx := r.signals.insisted; ; {
		var failure error
		for _, w := range r.started {
			if err := r.state.service.StopWithReason(ctx, w.Meta().Ref(), reason); !errors.Is(err, framework.ErrNotFound) {
				failure = cmp.Or(failure, err)
			}
		}
		if failure == nil {
			return true
		}
		if isDenial(failure) {
			r.warnf("the tasks go on, since they cannot be stopped: %v", failure)
			return false
		} else if ctx.Err() == nil {
			warn(failure.Error())
		}
		if pause(ctx, storePollInterval) != nil {
			return false
		}
	}
}

// callOff ends what this run has just set going when a later document cannot start.
func (r *runner) callOff(cause error) error {
	ctx := r.signals.first
	for _, w := range slices.Backward(r.started) {
		if r.isAdopted(w) && !w.Finished() {
			continue
		}
		err := r.state.service.StopWithReason(ctx, w.Meta().Ref(), "a later document of its file could not start")
		if err == nil {
			err = r.awaitEnded(ctx, w)
		}
		if err != nil {
			r.warnf("%s may still be running: %v", r.nameIn(*w.Meta()), err)
		}
	}
	return cause
}

// conclude gives the verdict, unless err has cut the view short. The notes on the batch stay until the user has had it.
func (r *runner) conclude(v *view, batch []spec.Object, err error) error {
	if err != nil {
		return err
	}
	verdict := v.conclude(r.signals.insisted, true)
	if (verdict == nil || isA[silentExit](verdict)) && !r.signals.was(errHungUp) {
		r.noting.Wait()
		r.state.dir.notes().Discard(batch)
	}
	return verdict
}

func (r *runner) sayWhatIsLeft() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	server, told := r.state.servedBy(ctx), 0
	for i, w := range r.started {
		if told == fewFrameworks {
			r.notef("and up to %d more; 'substorm list' has them", len(r.started)-i)
			return
		}
		name := r.nameIn(*w.Meta())
		w, err := r.state.service.Summary(ctx, w.Meta().Ref())
		switch {
		case err != nil:
			r.warnf("%s may still be running: %v", name, err)
		case w.Finished():
			continue
		case r.ownsTasks():
			r.notef("%s: killing %s with the embedded scheduler; 'substorm stop %[1]s' completes the record", name, faceOf(w).active())
		case w.Overview().Ending:
			r.notef("%s: %s may still be running on %s; 'substorm stop %[1]s' finishes the stop", name, faceOf(w).active(), r.cluster.name)
		case server != "":
			r.notef("%s: leaving %s on %s to 'substorm serve' (%s); follow it with 'substorm wait %[1]s'", name, faceOf(w).active(), r.cluster.name, server)
		case w.Meta().GenerateName != "":
			r.notef("%s: leaving %s on %s with no controller; this command takes it up only with --name %s, and 'substorm stop %[1]s' ends it",
				name, faceOf(w).active(), r.cluster.name, w.Meta().Name)
		default:
			r.notef("%s: leaving %s on %s with no controller; run this command again to take it up, or 'substorm stop %[1]s'",
				name, faceOf(w).active(), r.cluster.name)
		}
		told++
	}
}
