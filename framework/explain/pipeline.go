package explain

import (
	"slices"

	"github.com/substorm-dev/substorm/framework/spec"
)

// examinedStages bounds the running stages whose objects are read.
const examinedStages = 10

func (p pipelineTeller) phase() Phase {
	switch {
	case p.Spec.ExecutionType == spec.ExecutionCreate:
		return Held
	case p.Status.State == spec.PipelineRunning:
		return Running
	}
	return Pending
}

// waits are those of the running stages. That a stage waits for others is plain from the graph.
func (p pipelineTeller) waits(in Input) (waits []Wait) {
	examined := 0
	for _, stage := range p.Status.Stages {
		if stage.State != spec.StageRunning || examined == examinedStages {
			continue
		}
		examined++
		for _, w := range childWaits(in.readChild(stage.Ref)) {
			w.Stage, w.Message = stagePath(stage.Name, w.Stage), "stage "+stage.Name+": "+w.Message
			waits = append(waits, w)
		}
	}
	return waits
}

// childWaits leaves out what every child goes through: waiting to be taken up, and an untroubled last read of its metrics.
func childWaits(child spec.Object, in Input) []Wait {
	if child == nil {
		return nil
	}
	waits := slices.DeleteFunc(WaitsOf(child, in), func(w Wait) bool {
		return w.Reason == ReasonNoController || w.Reason == ReasonMetrics && w.Detail == ""
	})
	for i := range waits {
		if waits[i].Child == "" {
			waits[i].Child = child.Key()
		}
	}
	return waits
}

// failure is that of the first stage to fail, or failing that of the first to be stopped by itself.
func (p pipelineTeller) failure(in Input) (failure Failure) {
	if PhaseOf(p.Pipeline) == Failed {
		failure.Fatal, failure.Cause = true, p.Status.Message
	}
	first := firstToEnd(p.Status.Stages, spec.StageFailed)
	if first == nil && failure.Fatal {
		first = firstToEnd(p.Status.Stages, spec.StageStopped)
	}
	if first == nil {
		return failure
	}
	failure.Stage = first.Name
	if child, within := in.readChild(first.Ref); child != nil {
		inner := tellerOf(child).failure(within)
		failure.Stage, failure.Trial, failure.Task = stagePath(first.Name, inner.Stage), inner.Trial, inner.Task
	}
	return failure
}

func firstToEnd(stages []spec.StageStatus, state spec.StageState) (first *spec.StageStatus) {
	for i := range stages {
		if stage := &stages[i]; stage.State == state && (first == nil || stage.CompletionTime.Before(first.CompletionTime)) {
			first = stage
		}
	}
	return first
}

func stagePath(outer, inner string) string {
	if inner == "" {
		return outer
	}
	return outer + "/" + inner
}
