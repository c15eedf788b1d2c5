package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/manifest"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/framework/takeup"
)

func (a *app) retryCommand() *cobra.Command {
	r := &retrier{runner: &runner{app: a}}
	cmd := a.readsSpecs(&cobra.Command{
		Use: "retry NAME [FILE]", Short: "Run again what did not succeed, and keep what did",
		Long: `Start the next run of a finished name. It keeps every task, trial and stage that succeeded, and
the shared directory. The command says what it keeps and what runs again, and then follows
the run as 'substorm run' does. Work that went through a queue is left to 'substorm serve' to drive.

With a FILE, the run has the spec that it gives for the name. A result is then not kept if its own
task has changed, in more than its resources, or if one that it depends on runs again. Give the
same --env, --file and --set as before. Without a FILE, the stored spec and files are used.

The run stays on its cluster and keeps its owner. Failures that a success tolerated run again too.
If this command is killed, the same command goes on with its run. A trial, a stage or a Schedule
cannot be retried by its own name, but a finished child of a Schedule can. That run has the same
SUBSTORM_SCHEDULED_TIME, and no concurrency policy or history limit counts it.

Exit status: as for 'substorm run'. With nothing left to do, it is 0.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := cmp.Or(r.checkOutputFlag(cmd), r.read(cmd, args)); err != nil {
				return err
			}
			surviveClosedPipes()
			r.signals = trapSignals()
			return r.retry(cmd)
		},
	})
	r.addOutputFlag(cmd)
	r.request.registerKey(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&r.dryRun, "dry-run", false, "only say what would be kept and what would run again; with -o json, print that plan")
	flags.BoolVar(&r.submits, "submit", false, "record the run for 'substorm serve', and return at once")
	flags.StringVar(&r.against, "planned-against", "", "refuse if another run has begun since the dry run that printed this `value`")
	cmd.MarkFlagsMutuallyExclusive("dry-run", "submit")
	completeFile := cmd.ValidArgsFunction
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) == 1 {
			return completeFile(cmd, args, prefix)
		}
		return a.completeNames(cmd, args, prefix)
	}
	return cmd
}

// retrier is one 'substorm retry'.
type retrier struct {
	*runner
	request         requestFlags
	against         string
	dryRun, submits bool

	// latest is the summary of the run that the name meant when the command began.
	latest spec.Object
	// document is the FILE's for that name, and mended its object. Without a FILE they are nil.
	document *manifest.Document
	mended   spec.Object
}

// specFlagNames are those of the flags that amend a file as it is read.
var specFlagNames = []string{"role", "environment", "tier", "queue", "file", "env", "name", "set", "volume-root", "volume", "secret-root"}

func (r *retrier) read(cmd *cobra.Command, args []string) (err error) {
	if flag := firstTyped(cmd, specFlagNames...); flag != "" && len(args) == 1 {
		return usagef("--%s amends a spec as it is read, so it needs a FILE; without one, the stored spec is used as it is", flag)
	}
	for flag, value := range map[string]string{"request-key": r.request.key, "planned-against": r.against} {
		if cmd.Flags().Changed(flag) && value == "" {
			return usagef("--%s is empty", flag)
		}
	}
	if _, r.latest, err = r.find(cmd.Context(), args[0]); err != nil {
		return err
	}
	if r.cluster = r.clusterOf(r.state, r.latest); r.cluster.name == "" {
		r.cluster, _ = r.chosenCluster() // find has checked it
	}
	if err := r.meetServer(); err != nil || len(args) == 1 {
		return err
	}
	meta := r.latest.Meta()
	r.shared.namespace = cmp.Or(r.shared.namespace, meta.Namespace)
	if !cmd.Flags().Changed("queue") && !r.wasQueued(cmd.Context(), r.latest) {
		r.defaults.queue = "" // as for the run that is retried
	}
	documents, err := r.readDocuments(cmd, args[1])
	if err != nil {
		return err
	}
	i := slices.IndexFunc(documents, func(d manifest.Document) bool {
		given := d.Object().Meta()
		isItsSchedule := d.Schedule != nil && d.Key() == meta.Namespace+"/"+meta.Labels[spec.LabelSchedule]
		return d.Key() == meta.Key() || isItsSchedule || given.Name == "" && given.GenerateName == meta.GenerateName
	})
	if i < 0 {
		return usagef("%s has no document named %s; if its run was given another name, add --name %s", args[1], r.nameIn(*meta), meta.Name)
	}
	r.document, r.mended = &documents[i], documents[i].Object()
	r.showRemarks(documents[i : i+1])
	return nil
}

func (r *retrier) call(ctx context.Context, options framework.RetryOptions) (*framework.RetryPlan, error) {
	options.RequestKey, options.PlannedAgainst = r.request.key, r.against
	plan, err := r.state.service.Retry(ctx, r.latest.Meta().Ref(), r.mended, options)
	if r.document != nil {
		err = r.document.Locate(err)
	}
	return plan, err
}

func (r *retrier) retry(cmd *cobra.Command) error {
	ctx := r.signals.first
	if r.wasCutOff() && r.checkUnchanged(ctx) == nil {
		return r.rejoin(cmd, r.latest)
	}
	plan, err := r.call(ctx, framework.RetryOptions{DryRun: true})
	if errors.Is(err, framework.ErrExists) {
		if goesOn, err := r.meetUnfinished(ctx); err != nil {
			return err
		} else if goesOn {
			return r.rejoin(cmd, r.latest)
		}
		plan, err = r.call(ctx, framework.RetryOptions{DryRun: true})
	}
	if err != nil {
		return err
	}
	if err := printLines(r.textOutput(), r.describeRetry(plan)); err != nil {
		return err
	}
	switch {
	case r.dryRun:
		return r.endDryRun(plan)
	case plan.Action == framework.PlanNewRun:
		return r.begin(cmd, plan)
	}
	existing, err := r.state.service.Summary(ctx, plan.Ref)
	if err != nil {
		return err
	}
	if r.submits || plan.Action == framework.PlanNoChange {
		return r.showObject(ctx, r.state, existing)
	}
	return r.rejoin(cmd, existing)
}

// wasCutOff reports whether the latest run is a retry that this command began through a server, and whose verdict it never gave.
func (r *retrier) wasCutOff() bool {
	isPlain := !r.dryRun && !r.submits && r.request.key == "" && r.against == ""
	return isPlain && len(r.latest.Meta().RetryOf) > 0 && r.state.dir.notes().HasBegun(r.latest)
}

func (r *retrier) endDryRun(plan *framework.RetryPlan) error {
	r.state = nil // so that it does not even clear fences
	if r.shared.json() {
		return printJSON(r.stdout, plan)
	}
	if plan.Action == framework.PlanNewRun {
		r.sayf("Nothing has been started. To retry only if this plan still holds, add: --planned-against %s", plan.Against)
	}
	return nil
}

// meetUnfinished deals with a latest run that has not finished. It goes on with a retry that has been left on a cluster.
// It completes a stop that has been left, and so ends a retry whose tasks have died with the embedded scheduler.
func (r *retrier) meetUnfinished(ctx context.Context) (goesOn bool, _ error) {
	meta, now, name := r.latest.Meta(), r.latest.Overview(), r.nameIn(*r.latest.Meta())
	unfinished := fmt.Sprintf("%s: run %d has not finished", name, meta.Run)
	isLeftRetry := len(meta.RetryOf) > 0 && now.Controller == "" && !r.wasQueued(ctx, r.latest)
	switch {
	case now.Controller != "" && (!now.Ending || r.dryRun):
		return false, usagef("%s; follow it with 'substorm wait %s', or end it with 'substorm stop %[2]s' and retry then", unfinished, name)
	case r.dryRun, !now.Ending && (!isLeftRetry || r.submits):
		return false, usagef("%s, and %s; or end it with 'substorm stop %s' and retry then", unfinished, noController(meta), name)
	case !now.Ending && (r.cluster.isRemote() || r.served):
		return true, r.checkUnchanged(ctx)
	}
	r.notef("%s; completing its end first", unfinished)
	if err := r.state.service.StopWithReason(ctx, meta.Ref(), "its controller had gone, and it was retried"); err != nil {
		return false, err
	}
	_, _, err := r.seeEnded(ctx, r.state, r.latest, false)
	return false, err
}

func (r *retrier) checkUnchanged(ctx context.Context) error {
	if r.mended == nil {
		return nil
	}
	if meta := r.latest.Meta(); meta.Labels[spec.LabelSchedule] != "" { // No file has all that its Schedule gave it.
		return usagef("%s: run %d has not finished; to go on with it as it is, leave out the FILE", r.nameIn(*meta), meta.Run)
	}
	r.mended.Meta().Name = r.latest.Meta().Name // which may have been generated
	differences, err := r.state.service.Diff(ctx, r.mended)
	if err != nil || len(differences) == 0 {
		return r.document.Locate(err)
	}
	return r.explainRefusal(*r.document, &takeup.Refusal{Earlier: r.latest, Differences: differences, Err: takeup.ErrChanged})
}

// wasQueued reports whether an object, or the first that it made, has gone through the queues.
func (r *retrier) wasQueued(ctx context.Context, o spec.Object) bool {
	if f, ok := o.(*framework.Framework); ok {
		return f.Status.Queue != nil
	}
	// If they cannot be read, the retry fails with the better error.
	children, _ := r.state.service.List(ctx, framework.ListOptions{Selector: framework.Selector{Owner: o.Meta().Ref()}, Limit: 1})
	return len(children.Objects) > 0 && r.wasQueued(ctx, children.Objects[0])
}

// begin starts the run that has been planned.
func (r *retrier) begin(cmd *cobra.Command, plan *framework.RetryPlan) error {
	ctx, toRun := r.signals.first, r.frameworksToRun(plan)
	namesQueue := func(f *framework.Framework) bool { return f.Spec.Queue != "" }
	r.served = r.served || r.submits || r.wasQueued(ctx, r.latest) || slices.ContainsFunc(toRun, namesQueue)
	if err := r.connect(cmd, toRun); err != nil {
		return err
	}
	recording := r.recording()
	record := func() (spec.Object, error) {
		plan, err := r.call(recording, framework.RetryOptions{Drive: !r.served})
		if err != nil {
			return nil, err
		}
		return r.state.service.Summary(recording, plan.Ref)
	}
	if !r.submits {
		r.markBegun(ctx, r.latest, nil)
		return r.unmarkIfRefused(r.latest, r.followOne(record))
	}
	w, err := record()
	if err != nil {
		return err
	}
	r.sayf("%s submitted", r.nameIn(*w.Meta()))
	r.showLink(r.state, w)
	verdict := r.reportRejections(ctx, r.state, ofKind[*framework.Framework]([]spec.Object{w}))
	return cmp.Or(r.showRecorded(ctx, r.state, w), verdict)
}

// rejoin follows a run that an earlier retry has begun, and drives it if that is nobody else's to do.
func (r *retrier) rejoin(cmd *cobra.Command, w spec.Object) error {
	ctx := r.signals.first
	r.served = r.served || w.Finished() || w.Overview().Controller != "" || r.wasQueued(ctx, w)
	r.steps = map[string]takeup.Step{w.Key(): {Action: takeup.Adopt, Earlier: w, Repeats: true}}
	if w.Finished() {
		r.steps[w.Key()] = takeup.Step{Action: takeup.Finished, Earlier: w, Repeats: r.request.key != ""}
	}
	if err := r.connect(cmd, unfinishedFrameworks(ctx, r.state, w)); err != nil {
		return err
	}
	return r.followOne(func() (spec.Object, error) {
		if r.served {
			return w, nil
		}
		return r.start(ctx, w)
	})
}

func (r *retrier) followOne(start func() (spec.Object, error)) error {
	return r.follow([]spec.Object{r.latest}, func(context.Context) error {
		w, err := start()
		r.started = []spec.Object{w}
		return err
	})
}

// connect gives the state a controller that can drive some Frameworks, or where a serve does that, read their output.
func (r *retrier) connect(cmd *cobra.Command, toRun []*framework.Framework) error {
	if flag := cmp.Or(sizeFlagGiven(cmd), firstTyped(cmd, "runtime-env", "advertise", "scheduler-retention")); r.served && flag != "" {
		return usagef("--%s has no effect, since 'substorm serve' drives this work; give it to serve", flag)
	}
	switch {
	case r.submits, r.server != nil:
		return r.app.connect(r.state, framework.Config{Cluster: r.cluster.name, PollInterval: storePollInterval})
	case r.served && !r.cluster.isRemote():
		return r.embedIdle(r.state)
	}
	var identities []framework.Aurora
	for _, f := range toRun {
		identities = append(identities, f.Spec.Aurora)
	}
	return r.connectToRun(cmd, identities, func() error {
		for _, f := range toRun {
			if err := checkFit(f, r.agents.config()); err != nil {
				return usagef("%s: %w", r.nameIn(*r.latest.Meta()), err)
			}
		}
		return nil
	})
}

// frameworksToRun returns those that the new run has work in, each with no tasks in the task roles that are kept.
func (r *retrier) frameworksToRun(plan *framework.RetryPlan) (frameworks []*framework.Framework) {
	var visit func(o spec.Object, stage string)
	visit = func(o spec.Object, stage string) {
		runs := func(taskRole string) bool {
			return slices.ContainsFunc(plan.Parts, func(p framework.RetryPart) bool {
				covers := p.Stage == stage && p.TaskRole == taskRole || p.TaskRole == "" && strings.HasPrefix(stage+"/", p.Stage+"/")
				return covers && p.Fate == framework.FateRuns
			})
		}
		switch o := o.(type) {
		case *spec.Schedule:
			visit(o.Spec.Template.Object(), stage)
		case *spec.Pipeline:
			for _, s := range o.Spec.Stages {
				visit(s.Template.Object(), strings.TrimPrefix(stage+"/"+s.Name, "/"))
			}
		case *spec.Experiment:
			if sample, err := manifest.Sample(o); err == nil && runs("") { // The dry run has found any fault.
				frameworks = append(frameworks, sample)
			}
		case *framework.Framework:
			f := o.Clone()
			for i := range f.Spec.TaskRoles {
				if role := &f.Spec.TaskRoles[i]; !runs(role.Name) {
					role.TaskNumber = new(0)
				}
			}
			frameworks = append(frameworks, f)
		}
	}
	visit(cmp.Or(r.mended, r.latest), "")
	return frameworks
}
