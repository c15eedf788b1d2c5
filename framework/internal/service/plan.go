package service

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/internal/kind"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Plan says what Submit would now do with an object, and changes nothing. It needs the same rights.
// A submission that would be refused has a plan too, unless the object is not valid in itself.
func (s *Service) Plan(ctx context.Context, object spec.Object, options PlanOptions) (*Plan, error) {
	to := submitting
	if options.Create {
		to = creating
	}
	for {
		plan := &Plan{Kind: kind.Of(object).Name, Name: sampleKey(object)}
		switch err := s.fillPlan(ctx, plan, object, to); {
		case err == nil:
			return plan, nil
		case !errors.Is(err, store.ErrStale):
			return nil, err
		}
	}
}

// fillPlan returns store.ErrStale if the name's latest run changes while it is being read.
func (s *Service) fillPlan(ctx context.Context, plan *Plan, object spec.Object, to intent) error {
	first, err := s.firstRun(ctx, object)
	if err != nil {
		return plan.refuse(err)
	} else if first != nil {
		plan.Action, plan.Name, plan.Run, plan.Generation = PlanRepeat, first.Head.Key, first.Head.Run, first.Head.Generation
		return nil
	}
	p, err := s.prepare(ctx, object, to)
	if CodeOf(err) == ErrorInvalid {
		return err
	} else if err != nil {
		return plan.refuse(err)
	}
	given := kind.Of(p.Object).Clone() // The kind may amend p.Object.
	r, err := s.rehearse(ctx, p)
	// Of another kind's object, the caller is told only that it has the name.
	if err = plan.refuse(About(s, plan.Name, err)); err != nil || r.latest != nil && r.latest.Head.Kind != plan.Kind {
		return err
	}
	plan.Against = standingOf(nil)
	if r.latest != nil {
		plan.Against, plan.Run, plan.Generation = standingOf(&r.latest.Head), r.latest.Head.Run, r.latest.Head.Generation
	}
	if plan.Refusal == nil {
		plan.Action = r.action()
	}
	return About(s, plan.Name, s.foresee(ctx, plan, p, given, r))
}

// foresee fills in what a submission changes, or would if it were not refused.
func (s *Service) foresee(ctx context.Context, plan *Plan, p *prepared, given spec.Object, r rehearsal) error {
	if plan.Action == PlanNoChange {
		return nil
	}
	next, isFramework := p.Object.(*spec.Framework)
	tasks := &forecast{next: next}
	if r.latest != nil {
		plan.compare(p, given, r.latest)
		if err := s.addFiles(ctx, plan, given, r.latest); err != nil {
			return err
		}
	}
	if r.latest != nil && r.latest.Framework() != nil && !r.latest.Head.Finished {
		snapshot, err := s.config.Store.Load(ctx, r.latest.Head.UID)
		if errors.Is(err, store.ErrNotFound) || err == nil && standingOf(&snapshot.Head) != plan.Against {
			return store.ErrStale
		} else if err != nil {
			return err
		}
		tasks.present = &snapshot.Record.Framework
	}
	if isFramework {
		tasks.count(plan)
	}
	if tasks.present != nil {
		tasks.classify(plan, r.latest.Submitted.(*spec.Framework))
	}
	if plan.Action == PlanRefused {
		plan.markRefused(p, r.latest)
		return nil
	}
	toLaunch := []*forecast{tasks}
	if !isFramework {
		toLaunch = childrenToCome(p, r.latest)
	}
	return s.judgeRoom(ctx, plan, toLaunch, p.Object.Meta().Cluster, r.access)
}

// childrenToCome has a forecast for each sort of Framework that a parent would go on to make. latest may be nil.
func childrenToCome(p *prepared, latest *store.Object) (children []*forecast) {
	if *kind.Of(p.Object).Execution != spec.ExecutionStart {
		return nil
	}
	begun := map[string]bool{}
	if latest != nil && !latest.Head.Finished && p.kindName == spec.KindPipeline {
		for _, stage := range latest.Value.(*spec.Pipeline).Status.Stages {
			begun[stage.Name] = stage.State != spec.StageWaiting
		}
	}
	for _, sample := range p.Samples {
		if !begun[sample.Stage] {
			children = append(children, &forecast{next: sample.Framework, stage: sample.Stage})
		}
	}
	return children
}

// action is for a submission that is not refused.
func (r rehearsal) action() PlanAction {
	switch {
	case r.next == nil:
		return PlanNoChange
	case r.next.Inherits:
		return PlanContinue
	case r.latest == nil || r.latest.Head.UID != r.next.Object.Meta().UID:
		return PlanNewRun
	}
	return PlanUpdate
}

// refusals are the codes of the errors that are an answer to a submission. The others are failures to find that out.
var refusals = []ErrorCode{ErrorInvalid, ErrorConflict, ErrorExists, ErrorKeyReused, ErrorFinished, ErrorWrongCluster, ErrorRejected}

// refuse makes a refusal part of the plan, and returns any other error.
func (plan *Plan) refuse(err error) error {
	code := CodeOf(err)
	if !slices.Contains(refusals, code) {
		return err
	}
	plan.Action, plan.Refusal = PlanRefused, &Refusal{Code: code, Message: err.Error(), err: err}
	if fault, ok := errors.AsType[*spec.FieldError](err); ok {
		plan.Refusal.Field = fault.Field
	}
	return nil
}

// compare lists the changes, each with the effect that it has unless it concerns tasks.
func (plan *Plan) compare(p *prepared, given spec.Object, latest *store.Object) {
	effect := EffectInPlace
	if plan.Action == PlanNewRun || latest.Head.Finished && plan.Kind == spec.KindFramework {
		effect = EffectNewRun
	}
	changed, applied := map[string]spec.Difference{}, map[string]bool{}
	for _, d := range p.kind.Diff(p.Object, latest.Submitted) {
		applied[d.Field] = true
	}
	for _, d := range p.kind.Diff(given, latest.Submitted) {
		changed[d.Field] = d
		plan.Changes = append(plan.Changes, PlannedChange{Difference: d, Effect: effect})
		if !applied[d.Field] {
			plan.Changes[len(plan.Changes)-1].Effect = EffectIgnored
		}
	}
	if latest.Head.Finished {
		return
	}
	for _, d := range p.kind.Diff(given, latest.Requests.Apply(given)) {
		// A request that asked for what had been submitted anyway is not undone by a change to that.
		if change, found := changed[d.Field]; !found || !slices.Equal(change.Old, d.Old) {
			plan.Undoes = append(plan.Undoes, PlannedChange{Difference: d, Effect: effect})
		}
	}
	for c := range plan.all {
		if c.Field == "spec.executionType" || c.Field == "spec.runPolicy.suspend" {
			c.Effect = effectOfSwitch(latest.Value, given)
		} else if isPartOf(c.Field, "spec.template") || isPartOf(c.Field, "spec.stages") {
			c.Effect = EffectLaterLaunches // No change reaches a child that has been made.
		}
	}
}

// all ranges over the Changes and then the Undoes.
func (plan *Plan) all(yield func(*PlannedChange) bool) {
	for _, list := range [][]PlannedChange{plan.Changes, plan.Undoes} {
		for i := range list {
			if !yield(&list[i]) {
				return
			}
		}
	}
}

func effectOfSwitch(present, next spec.Object) Effect {
	switch {
	case isHalted(present) && !isHalted(next):
		return EffectStartsTasks
	case !isHalted(present) && isHalted(next), !present.Overview().Ending && *kind.Of(next).Execution == spec.ExecutionStop:
		return EffectStopsTasks
	}
	return EffectInPlace
}

// isHalted reports whether an object's spec lets no task run.
func isHalted(object spec.Object) bool {
	return *kind.Of(object).Execution != spec.ExecutionStart || isSuspended(object)
}

// markRefused finds the changes that are at fault. The refusal itself names only the first.
func (plan *Plan) markRefused(p *prepared, latest *store.Object) {
	first, ok := errors.AsType[*spec.FieldError](plan.Refusal)
	if !ok || latest == nil {
		return
	}
	faults := []*spec.FieldError{first}
	if !latest.Head.Finished || latest.Framework() == nil {
		faults = append(faults, p.kind.UpdateFaults(p.Object, latest.Value)...)
	}
	for c := range plan.all {
		if i := slices.IndexFunc(faults, c.isAtFault); i >= 0 {
			c.Effect, c.Tasks, c.Reason = EffectRefused, nil, faults[i].Message
		}
	}
}

func (c *PlannedChange) isAtFault(fault *spec.FieldError) bool {
	if fault.Field == taskRolesField { // It is their number that cannot change.
		return c.Effect == EffectAddsTasks || c.Effect == EffectRemovesTasks
	}
	return isPartOf(c.Field, fault.Field) || isPartOf(fault.Field, c.Field) && c.Field != taskRolesField
}

// isPartOf reports whether a field is another, or a part of it.
func isPartOf(field, outer string) bool {
	rest, found := strings.CutPrefix(field, outer)
	return found && (rest == "" || rest[0] == '.' || rest[0] == '[')
}
