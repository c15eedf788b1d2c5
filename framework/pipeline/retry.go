package pipeline

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path"
	"slices"

	"github.com/substorm-dev/substorm/framework/internal/policy"
	"github.com/substorm-dev/substorm/framework/internal/service"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Retry keeps the stages whose success still holds. Of the others, each goes on from its own object if what that was given still holds.
// The new run takes over those objects, so their output can be read for as long as it is kept.
func (k pipelines) Retry(ctx context.Context, earlier *store.Object, fresh *store.Submission) (parts []service.RetryPart, _ error) {
	old, p := earlier.Value.(*spec.Pipeline), fresh.Object.(*spec.Pipeline)
	p.Metadata.Inherited.SharedName, fresh.Inherits = old.Metadata.SharedName(), true
	g := newGraph(p)
	for _, i := range g.order {
		own, err := k.retryStage(ctx, g, i, old)
		if err != nil {
			return nil, err
		}
		for _, part := range own {
			part.Stage = path.Join(g.status(i).Name, part.Stage)
			parts = append(parts, part)
		}
	}
	for _, stage := range old.Spec.Stages {
		if p.Spec.Stage(stage.Name) == nil {
			parts = append(parts, service.RetryPart{Stage: stage.Name, RetryChoice: *policy.ChoiceRemoved})
		}
	}
	return parts, nil
}

// retryStage gives a stage its first status. Those that it depends on have theirs.
func (k pipelines) retryStage(ctx context.Context, g *graph, i int, old *spec.Pipeline) ([]service.RetryPart, error) {
	choice, goesOn := g.choose(i, old)
	parts, status := []service.RetryPart{{RetryChoice: choice}}, g.status(i)
	was := old.Status.Stage(status.Name)
	if goesOn {
		status.GoesOnFrom = cmp.Or(was.Ref, was.GoesOnFrom)
		launch, own, err := admit(ctx, k.service, &g.Metadata, g.child(i), status.GoesOnFrom, old.Metadata.Ref())
		// A stage that has lost some of its tasks gives other results to those after it, though nothing in it runs.
		differs := func(part service.RetryPart) bool { return part.Fate == spec.FateRuns || part.Fate == spec.FateRemoved }
		switch {
		case err != nil:
			return nil, err
		case launch.Follows == "":
			status.GoesOnFrom = ""
		case was.State == spec.StageSucceeded && !slices.ContainsFunc(own, differs): // what has changed makes no difference to its results
			parts[0].RetryChoice = *policy.ChoiceKept
		default:
			return own, nil
		}
	}
	if parts[0].Fate == spec.FateKept {
		*status = *was
		status.KeptFromRun = cmp.Or(was.KeptFromRun, old.Metadata.Run)
	}
	return parts, nil
}

// choose says what becomes of a stage as a whole, and whether its earlier object may have results that still hold.
func (g *graph) choose(i int, old *spec.Pipeline) (_ spec.RetryChoice, goesOn bool) {
	stage := &g.Spec.Stages[i]
	before, was := old.Spec.Stage(stage.Name), old.Status.Stage(stage.Name)
	again := slices.IndexFunc(g.needs[i], func(j int) bool { return g.status(j).State != spec.StageSucceeded })
	switch {
	case before == nil:
		return *policy.ChoiceAdded, false
	case was.State == spec.StageSkipped && was.Ref == "" && was.GoesOnFrom == "":
		return *policy.ChoiceUnfinished, false
	case g.Spec.SharedDir != old.Spec.SharedDir:
		return runsAgain(spec.RetryChanged, "the sharedDir has changed"), false
	case again >= 0:
		return runsAgain(spec.RetryDependency, "it depends on "+g.status(g.needs[i][again]).Name+", which runs"), false
	case !haveSameInputs(stage, before):
		return runsAgain(spec.RetryChanged, "its dependsOn, when or envFromBest has changed"), false
	case was.State == spec.StageFailed:
		return *policy.ChoiceFailed, true
	case was.State != spec.StageSucceeded:
		return *policy.ChoiceUnfinished, true
	case !stage.Equal(before):
		return runsAgain(spec.RetryChanged, "its template has changed"), true
	}
	return *policy.ChoiceKept, false
}

func runsAgain(reason spec.RetryReason, message string) spec.RetryChoice {
	return spec.RetryChoice{Fate: spec.FateRuns, Reason: reason, Message: message}
}

func haveSameInputs(a, b *spec.Stage) bool {
	sameStages := slices.Equal(slices.Sorted(slices.Values(a.DependsOn)), slices.Sorted(slices.Values(b.DependsOn)))
	return sameStages && a.When == b.When && maps.Equal(a.EnvFromBest, b.EnvFromBest)
}

// admit makes the object of a stage. If the run that goesOnFrom names is still the owner's, and the last of its name,
// the object is its next run, and keeps what the parts say.
func admit(ctx context.Context, s *service.Service, of *spec.Metadata, child service.Child, goesOnFrom, owner string) (store.Launch, []service.RetryPart, error) {
	earlier, err := earlierRun(ctx, s, goesOnFrom)
	if err != nil {
		return store.Launch{}, nil, err
	}
	follows := earlier != nil && earlier.Head.Owner == owner && earlier.Head.Kind == child.Template.Object().Overview().Kind
	if follows {
		child.Name = earlier.Value.Meta().Name
	}
	admitted, err := service.AdmitChild(ctx, s, of, child)
	if err != nil {
		return store.Launch{}, nil, err
	}
	launch := store.Launch{Submission: &admitted.Submission}
	if !follows {
		return launch, nil, nil
	}
	launch.Follows = earlier.Head.UID
	parts, err := service.Follows(ctx, s, earlier, launch.Submission)
	return launch, parts, err
}

// earlierRun returns nil unless a Ref names a run that a retry can follow.
func earlierRun(ctx context.Context, s *service.Service, ref string) (*store.Object, error) {
	if ref == "" {
		return nil, nil
	}
	o, err := service.ConfigOf(s).Store.Get(ctx, store.ParseRef(ref))
	switch {
	case errors.Is(err, store.ErrNotFound), store.IsDamage(err):
		return nil, nil
	case err != nil:
		return nil, err
	case o.Head.Removed || !o.Head.Finished || !o.Head.Latest || o.Head.Run < o.Head.LastRun:
		return nil, nil
	}
	return o, nil
}
