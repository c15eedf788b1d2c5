package parent_test

import (
	"encoding/json"
	"slices"

	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// The checks of a Pipeline. They go by the objects that were really made, and by how those ended.
const (
	stageOnce     = "no stage runs twice"
	stageInOrder  = "no stage runs before what it depends on"
	stopHolds     = "no stage starts after a stop"
	stageTruthful = "a stage's state is what became of it"
	nothingStale  = "no stale result is kept"
	rightVerdict  = "a Pipeline succeeds only if every stage has"
)

type stageWitness struct {
	// objects has every Pipeline and every stage's object, by UID.
	objects map[string]*made
	// last has the latest object of each stage, through all the retries of a Pipeline's first run.
	last map[stageKey]*made
}

type stageKey struct{ firstUID, stage string }

// made is what has really become of one object.
type made struct {
	// order counts the objects, and owner is the UID of the run that made this one.
	order          int
	owner, version string
	revision       int64

	finished, succeeded, stopped, removed bool
	// taken is set once its Pipeline has shown its success.
	taken bool
	// outcome is all that a Pipeline showed when it finished.
	outcome string
}

func newStageWitness() stageWitness {
	return stageWitness{objects: map[string]*made{}, last: map[stageKey]*made{}}
}

func versionOf(o spec.Object) string { return o.Meta().Annotations["version"] }

// audit takes the place of the checks that go by entries.
func (g *graph) audit(heads []store.Head) {
	w := g.w
	var changed []*store.Object
	for _, h := range heads {
		if known := g.objects[h.UID]; h.Key != parentKey && h.Owner == "" || known != nil && known.revision == h.Revision {
			continue
		}
		o, err := w.store.Get(w.ctx, store.Ref{UID: h.UID})
		w.must(err)
		if g.objects[h.UID] == nil {
			g.auditNew(o)
		}
		m, overview := g.objects[h.UID], o.Value.Overview()
		m.revision, m.finished, m.removed = h.Revision, h.Finished, h.Removed
		m.succeeded, m.stopped = overview.Succeeded, overview.Stopped
		changed = append(changed, o)
	}
	for _, o := range changed {
		if p, ok := o.Value.(*spec.Pipeline); ok {
			g.auditPipeline(p)
		}
	}
	for _, h := range heads {
		if h.Owner == "" {
			continue
		}
		w.auditChild(&h, heads)
		switch owner := w.head(store.ParseRef(h.Owner).UID); {
		case h.Removed:
		case owner == nil || owner.Removed:
			w.fail(leavesNoChild, "%s outlives its Pipeline", h.Key)
		case owner.Finished && !h.Finished:
			w.fail(paired, "%s has finished, and %s has not", owner.Key, h.Key)
		}
	}
}

// auditNew checks that the time for a stage had come.
func (g *graph) auditNew(o *store.Object) {
	w, meta := g.w, o.Value.Meta()
	m := &made{order: len(g.objects), owner: store.ParseRef(meta.Owner).UID, version: versionOf(o.Value)}
	g.objects[meta.UID] = m
	if meta.Owner == "" {
		return
	}
	w.tracef("%s#%d is launched", o.Head.Key, meta.Run)
	w.children[meta.UID] = &child{key: o.Head.Key, fate: g.fate(nil)}
	owner, err := w.store.Get(w.ctx, store.Ref{UID: m.owner})
	w.must(err)
	p := owner.Value.(*spec.Pipeline)
	stage := p.Spec.Stage(meta.Labels[spec.LabelStage])
	if meta.Run > 1 {
		w.note(stageGoesOn)
	}
	if p.Metadata.Owner != "" {
		w.note(nestedStage)
	}
	if p.Overview().Ending {
		w.fail(stopHolds, "%s is launched", o.Head.Key)
	}
	if m.version != versionOf(stage.Template.Object()) {
		w.fail(nothingStale, "%s is launched from an earlier spec", o.Head.Key)
	}
	switch before := g.lastOf(p, stage.Name); {
	case before == nil:
	case before.owner == m.owner:
		w.fail(stageOnce, "%s is launched again in one run", stage.Name)
	case before.taken && g.holds(p, stage):
		w.fail(stageOnce, "%s is launched again, though its success holds", stage.Name)
	case before.succeeded:
		w.note(stageRepeated)
	}
	g.auditOrder(p, stage, meta.Run > 1)
	g.last[stageKey{p.Metadata.FirstUID(), stage.Name}] = m
}

func (g *graph) auditOrder(p *spec.Pipeline, stage *spec.Stage, goesOn bool) {
	w := g.w
	for _, name := range stage.DependsOn {
		switch needed := g.lastOf(p, name); {
		case g.holds(p, p.Spec.Stage(name)):
		case stage.When != spec.WhenAlways && (needed == nil || !needed.succeeded || needed.owner != p.Metadata.UID):
			w.fail(stageInOrder, "%s is launched, and %s has not succeeded", stage.Name, name)
		case needed != nil && !needed.finished && !needed.removed:
			w.fail(stageInOrder, "%s is launched, and %s has not ended", stage.Name, name)
		case needed != nil && !needed.succeeded:
			w.note(ranAnyway)
		}
		if needed := g.lastOf(p, name); goesOn && needed != nil && needed.owner == p.Metadata.UID {
			w.fail(nothingStale, "%s goes on from its earlier run, though %s has run since", stage.Name, name)
		}
	}
	for _, later := range p.Spec.Stages {
		if m := g.lastOf(p, later.Name); m != nil && m.owner == p.Metadata.UID && slices.Contains(later.DependsOn, stage.Name) {
			w.fail(stageInOrder, "%s is launched after %s", stage.Name, later.Name)
		}
	}
}

func (g *graph) lastOf(p *spec.Pipeline, stage string) *made {
	return g.last[stageKey{p.Metadata.FirstUID(), stage}]
}

// holds reports whether a stage has succeeded as it is now written, after all that it depends on had.
func (g *graph) holds(p *spec.Pipeline, stage *spec.Stage) bool {
	m := g.lastOf(p, stage.Name)
	return m != nil && m.succeeded && m.version == versionOf(stage.Template.Object()) && !slices.ContainsFunc(stage.DependsOn, func(name string) bool {
		return !g.holds(p, p.Spec.Stage(name)) || g.lastOf(p, name).order > m.order
	})
}

// auditPipeline checks what a run shows against what became of its stages.
func (g *graph) auditPipeline(p *spec.Pipeline) {
	w, run := g.w, g.objects[p.Metadata.UID]
	for _, status := range p.Status.Stages {
		if status.State.Finished() && run.outcome == "" {
			g.auditStage(p, status)
		}
	}
	if !p.Finished() {
		return
	}
	allHold := !slices.ContainsFunc(p.Spec.Stages, func(stage spec.Stage) bool { return !g.holds(p, &stage) })
	allShown := p.Status.Count(spec.StageSucceeded) == len(p.Spec.Stages)
	if run.outcome == "" && (run.succeeded && !allHold || !run.succeeded && allShown || p.Status.Count(spec.StageWaiting, spec.StageRunning) > 0) {
		w.fail(rightVerdict, "it shows %+v", p.Status)
	}
	outcome, err := json.Marshal(p.Status)
	w.must(err)
	if run.outcome != "" && run.outcome != string(outcome) {
		w.fail(outcomeStays, "%s was %s\nand is %s", p.Key(), run.outcome, outcome)
	}
	run.outcome = string(outcome)
}

func (g *graph) auditStage(p *spec.Pipeline, status spec.StageStatus) {
	w, stage, uid := g.w, p.Spec.Stage(status.Name), store.ParseRef(status.Ref).UID
	m, stopping := g.objects[uid], p.Spec.ExecutionType == spec.ExecutionStop || !p.Metadata.DeletionTimestamp.IsZero()
	var agrees bool
	switch {
	case status.KeptFromRun > 0:
		w.note(stageKept)
		if !g.holds(p, stage) {
			w.fail(nothingStale, "%s is kept", status.Name)
		}
		return
	case m == nil && status.State == spec.StageFailed:
		agrees = len(w.taken) > 0
	case m == nil:
		blocked := slices.ContainsFunc(stage.DependsOn, func(name string) bool {
			state := p.Status.Stage(name).State
			return state.Finished() && state != spec.StageSucceeded
		})
		agrees = status.State == spec.StageSkipped && (stopping || blocked && stage.When != spec.WhenAlways)
		if !stopping {
			w.note(stageSkipped)
		}
	case status.State == spec.StageSucceeded:
		agrees, m.taken = m.succeeded, true
	case status.State == spec.StageFailed:
		agrees = m.finished && !m.succeeded && !m.stopped
	default:
		agrees = m.stopped || w.children[uid].deleted
	}
	if !agrees {
		w.fail(stageTruthful, "it shows %+v, and the object is %+v", status, m)
	}
	// A run that has not kept a stage has given its success up, even if it is stopped before it runs it again.
	if last := g.lastOf(p, status.Name); last != nil && status.State != spec.StageSucceeded {
		last.taken = false
	}
}
