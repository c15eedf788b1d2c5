package pipeline

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/parent"
	"github.com/substorm-dev/substorm/framework/internal/service"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/textfmt"
)

// rules are the parent.Rules of one Pipeline. They put its graph in the terms of the shared driver.
type rules struct {
	service *service.Service
	*graph
	// mayHaveRun says that the store may be a backup which lacks some of the stages that have started.
	mayHaveRun bool
	// ended has, by UID, the objects of running stages that have nothing more to do. One that has left no trace is nil.
	ended map[string]spec.Object

	// proposal is the next stage until a step has taken it. launched is the
	// same until the step after, which may learn that the store refused it.
	proposal, launched *proposal
}

// proposal is the object of a stage that was due in some generation of the spec, or why there is none.
type proposal struct {
	generation int64
	stage      int
	launch     store.Launch
	err        error
}

func (r *rules) Load(_ context.Context, stored *store.Object, _ []store.Entry) error {
	p := stored.Value.(*spec.Pipeline)
	if err := service.CheckKinds(r.service, spec.TemplateOf(p)); err != nil {
		return err
	}
	r.graph, r.ended = newGraph(p), map[string]spec.Object{}
	r.mayHaveRun = service.ConfigOf(r.service).Loops.MayHaveRunUnseen(&p.Metadata)
	return nil
}

func (r *rules) Awaited() []string { return r.uidsOf(spec.StageRunning) }

// uidsOf returns the UIDs of the objects of the stages that are in any of some states.
func (r *rules) uidsOf(states ...spec.StageState) (uids []string) {
	for i := range r.Status.Stages {
		if status := r.status(i); status.Ref != "" && slices.Contains(states, status.State) {
			uids = append(uids, store.ParseRef(status.Ref).UID)
		}
	}
	return uids
}

func (r *rules) Observe(_ context.Context, uid string, child *store.Object) (needsController bool, _ error) {
	if child == nil {
		r.ended[uid] = nil
		return false, nil
	}
	h := &child.Head
	// A stage that has succeeded runs until its metrics are in, so that a process which ends with the Pipeline loses none.
	awaitsMetrics := h.Collecting && child.Value.Overview().Succeeded && !r.isStopping()
	if h.Removed || h.Finished && !awaitsMetrics {
		r.ended[uid] = child.Value
	}
	return !h.Removed && (!h.Finished || h.Collecting), nil
}

func (r *rules) Step(in parent.Input) (out parent.Output, err error) {
	step := &store.Step{Object: r.Pipeline}
	out.Idle = true
	r.takeResults(in.Now)
	if step.Launch, err = r.takeProposal(in); err != nil {
		return out, err
	}
	if due := r.advance(in.Now, r.mayHaveRun); due >= 0 && !in.Working {
		out.Work = r.propose(due)
	}
	r.conclude(in.Now)

	status, isNews := &r.Status, r.Status.ObservedGeneration != r.Metadata.Generation
	if !r.changed && !isNews && status.Paused == in.Trouble {
		return out, nil
	}
	status.ObservedGeneration, status.Paused = r.Metadata.Generation, in.Trouble
	if isNews && r.isStopping() {
		step.Stop = r.Awaited()
	}
	// No stage's time to live removes it before this, so that whoever follows the Pipeline can still read why it failed.
	if r.Finished() {
		status.Paused, step.Release = "", r.uidsOf(spec.StageSucceeded, spec.StageFailed, spec.StageStopped, spec.StageSkipped)
	}
	out.Save, out.Events = step, r.takeEvents()
	return out, nil
}

// takeResults ends the stages whose objects have.
func (r *rules) takeResults(now time.Time) {
	for i := range r.Status.Stages {
		status := r.status(i)
		if status.State != spec.StageRunning {
			continue
		}
		uid := store.ParseRef(status.Ref).UID
		child, hasEnded := r.ended[uid]
		if !hasEnded {
			continue
		}
		delete(r.ended, uid)
		if child == nil || !child.Finished() {
			r.end(i, spec.StageStopped, "it was deleted", now)
			continue
		}
		if e, ok := child.(*spec.Experiment); ok && e.Status.CurrentOptimalTrial != nil {
			status.BestParameters = e.Status.CurrentOptimalTrial.ParameterAssignments
		}
		switch o := child.Overview(); {
		case o.Succeeded:
			r.end(i, spec.StageSucceeded, "", o.CompletionTime)
		case !o.Stopped:
			r.end(i, spec.StageFailed, textfmt.OneLine(service.WhyFailed(r.service, child)), o.CompletionTime)
		case r.isStopping() && o.StartTime.IsZero():
			r.end(i, spec.StageSkipped, neverStarted, o.CompletionTime)
		case !child.Meta().DeletionTimestamp.IsZero():
			r.end(i, spec.StageStopped, "it was deleted", o.CompletionTime)
		default:
			r.end(i, spec.StageStopped, o.StopReason, o.CompletionTime)
		}
	}
}

// takeProposal starts the stage that has been made ready, or ends it if it has been refused.
func (r *rules) takeProposal(in parent.Input) ([]store.Launch, error) {
	p := r.proposal
	if in.Refusal != nil {
		p = r.launched
		p.err = in.Refusal
	}
	r.proposal, r.launched = nil, p
	switch {
	case p == nil || p.generation != r.Metadata.Generation || r.status(p.stage).State != spec.StageWaiting:
	case p.err == nil:
		r.start(p.stage, p.launch.Submission.Object.Meta().Ref(), in.Now)
		return []store.Launch{p.launch}, nil
	case service.MayPass(p.err):
		return nil, p.err
	case r.isStopping():
		r.end(p.stage, spec.StageSkipped, neverStarted, in.Now)
	default:
		r.end(p.stage, spec.StageFailed, "it was refused: "+textfmt.OneLine(p.err.Error()), in.Now)
	}
	return nil, nil
}

// propose returns the work of admitting a stage's object, which may run the user's code.
func (r *rules) propose(i int) func(context.Context) func() {
	p := &proposal{generation: r.Metadata.Generation, stage: i}
	meta, child, goesOnFrom, stopping := r.Metadata, r.child(i), r.status(i).GoesOnFrom, r.isStopping()
	return func(ctx context.Context) func() {
		launch, _, err := admit(ctx, r.service, &meta, child, goesOnFrom, meta.Ref())
		p.launch, p.err = launch, cmp.Or(ctx.Err(), err)
		if p.err == nil && stopping {
			launch.Submission.Requests.Execution = spec.ExecutionStop
		}
		return func() { r.proposal = p }
	}
}

func (r *rules) takeEvents() (events []parent.Event) {
	for _, i := range r.events {
		status, message := r.status(i), "stage started"
		if status.State.Finished() {
			message = "stage finished"
		}
		events = append(events, parent.Event{Message: message, Attrs: []slog.Attr{
			slog.String("stage", status.Name), slog.Any("state", status.State), slog.String("message", status.Message),
		}})
	}
	if r.Finished() {
		events = append(events, parent.Event{Message: "finished", Attrs: []slog.Attr{
			slog.Any("state", r.Status.State), slog.String("message", r.Status.Message),
		}})
	}
	r.changed, r.events = false, nil
	return events
}
