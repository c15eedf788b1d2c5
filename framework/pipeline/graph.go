package pipeline

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework/spec"
)

// graph decides what becomes of a Pipeline's stages. It has no clock, store or network.
// A stage is known by its index, which is the same in the spec and in the status.
type graph struct {
	*spec.Pipeline
	// needs has the stages that each depends on, and order has every stage after those.
	needs [][]int
	order []int
	// changed is set when the status does, and events has the stages whose state has, since they were last stored.
	changed bool
	events  []int
}

// newGraph gives the status the stages of the spec, which must be valid. Those that it lacks are waiting.
func newGraph(p *spec.Pipeline) *graph {
	stages := p.Spec.Stages
	g, index := &graph{Pipeline: p, needs: make([][]int, len(stages))}, map[string]int{}
	statuses := make([]spec.StageStatus, len(stages))
	for i := range stages {
		index[stages[i].Name], statuses[i] = i, spec.StageStatus{Name: stages[i].Name, State: spec.StageWaiting}
	}
	for _, status := range p.Status.Stages {
		if i, known := index[status.Name]; known {
			statuses[i] = status
		}
	}
	p.Status.Stages = statuses
	for i := range stages {
		for _, name := range stages[i].DependsOn {
			g.needs[i] = append(g.needs[i], index[name])
		}
	}
	seen := make([]bool, len(stages))
	for i := range stages {
		g.walk(i, seen, func(j int) { g.order = append(g.order, j) })
	}
	return g
}

// walk visits all that a stage depends on, however indirectly, and then the stage. It passes over those that have been seen.
func (g *graph) walk(i int, seen []bool, visit func(int)) {
	if seen[i] {
		return
	}
	seen[i] = true
	for _, j := range g.needs[i] {
		g.walk(j, seen, visit)
	}
	visit(i)
}

func (g *graph) status(i int) *spec.StageStatus { return &g.Status.Stages[i] }

func (g *graph) isStopping() bool { return g.Overview().Ending }

func hasFailed(state spec.StageState) bool {
	return state == spec.StageFailed || state == spec.StageStopped
}

func (g *graph) setState(i int, state spec.StageState) {
	g.status(i).State, g.changed, g.events = state, true, append(g.events, i)
}

func (g *graph) start(i int, ref string, now time.Time) {
	g.setState(i, spec.StageRunning)
	g.status(i).Ref, g.status(i).GoesOnFrom, g.status(i).StartTime = ref, "", now
}

func (g *graph) end(i int, state spec.StageState, message string, now time.Time) {
	g.setState(i, state)
	g.status(i).Message, g.status(i).CompletionTime = message, now
}

const neverStarted = "the Pipeline was stopped first"

// advance ends the waiting stages that will never run, and returns the first that is due, or -1.
//
// mayHaveRun says that the store may be a backup, from before some of them started. Then
// a stop makes them all due: only a stage's own object can find its tasks, and end them.
func (g *graph) advance(now time.Time, mayHaveRun bool) (due int) {
	due = -1
	for _, i := range g.order {
		if g.status(i).State != spec.StageWaiting {
			continue
		}
		waits := slices.ContainsFunc(g.needs[i], func(j int) bool { return !g.status(j).State.Finished() })
		switch obstacle, lack := g.obstacle(i), g.lack(i); {
		case g.isStopping() && !mayHaveRun:
			g.end(i, spec.StageSkipped, neverStarted, now)
		case g.isStopping():
			due = first(due, i)
		case obstacle != "":
			g.end(i, spec.StageSkipped, obstacle, now)
		case waits, g.Spec.ExecutionType == spec.ExecutionCreate:
		case lack != "":
			g.end(i, spec.StageFailed, lack, now)
		default:
			due = first(due, i)
		}
	}
	return due
}

func first(due, i int) int {
	if due < 0 {
		return i
	}
	return due
}

// endings are the words for the states in which a stage keeps others from running.
var endings = map[spec.StageState]string{spec.StageFailed: "failed", spec.StageStopped: "was stopped", spec.StageSkipped: "was skipped"}

// obstacle says which stage keeps another from ever running, if one does.
func (g *graph) obstacle(i int) string {
	for _, j := range g.needs[i] {
		if ending := endings[g.status(j).State]; ending != "" && g.Spec.Stages[i].When != spec.WhenAlways {
			return g.status(j).Name + " " + ending
		}
	}
	return ""
}

// lack names an Experiment that has no best parameters to give to a stage which needs them.
func (g *graph) lack(i int) string {
	stage := &g.Spec.Stages[i]
	for _, j := range g.needs[i] {
		for _, best := range stage.EnvFromBest {
			if source := g.status(j); source.Name == best.Stage && source.BestParameters == nil && stage.When != spec.WhenAlways {
				return "it needs the best parameters of " + best.Stage + ", which has no best trial"
			}
		}
	}
	return ""
}

// variables returns what a stage's tasks are told of the stages before it.
func (g *graph) variables(i int) map[string]string {
	stage, env := &g.Spec.Stages[i], map[string]string{}
	for variable, best := range stage.EnvFromBest {
		env[variable] = ""
		for _, assignment := range g.Status.Stage(best.Stage).BestParameters {
			if assignment.Name == best.Parameter {
				env[variable] = assignment.Value
			}
		}
	}
	if stage.When == spec.WhenAlways {
		var failed, skipped []string
		g.walk(i, make([]bool, len(g.needs)), func(j int) {
			if status := g.status(j); hasFailed(status.State) {
				failed = append(failed, status.Name)
			} else if status.State == spec.StageSkipped {
				skipped = append(skipped, status.Name)
			}
		})
		env[spec.EnvFailedStages], env[spec.EnvSkippedStages] = strings.Join(failed, " "), strings.Join(skipped, " ")
	}
	return env
}

// conclude brings the Pipeline's own state up to date. It has its verdict once every stage has ended.
func (g *graph) conclude(now time.Time) {
	s, was := &g.Status, g.Status.State
	switch {
	case s.Count(spec.StageWaiting) == len(s.Stages):
	case s.Count(spec.StageWaiting, spec.StageRunning) > 0:
		s.State = spec.PipelineRunning
	case s.Count(spec.StageSucceeded) == len(s.Stages):
		s.State, s.CompletionTime = spec.PipelineSucceeded, now
	case g.isStopping():
		s.State, s.CompletionTime, s.Message = spec.PipelineStopped, now, g.summary()
	default:
		s.State, s.CompletionTime, s.Message = spec.PipelineFailed, now, g.summary()
	}
	if s.StartTime.IsZero() && s.Count(spec.StageRunning) > 0 {
		s.StartTime = now
	}
	g.changed = g.changed || s.State != was
}

// summary names the stages that did not succeed, as in "stage train failed; stages evaluate, publish were skipped".
func (g *graph) summary() string {
	const named = 5
	var parts []string
	for _, state := range []spec.StageState{spec.StageFailed, spec.StageStopped, spec.StageSkipped} {
		var names []string
		for _, i := range g.order {
			if g.status(i).State == state {
				names = append(names, g.status(i).Name)
			}
		}
		list, plural := strings.Join(names[:min(len(names), named)], ", "), strings.Replace(endings[state], "was", "were", 1)
		switch {
		case len(names) > named:
			parts = append(parts, fmt.Sprintf("stages %s and %d more %s", list, len(names)-named, plural))
		case len(names) > 1:
			parts = append(parts, fmt.Sprintf("stages %s %s", list, plural))
		case len(names) == 1:
			parts = append(parts, fmt.Sprintf("stage %s %s", list, endings[state]))
		}
	}
	return strings.Join(parts, "; ")
}
