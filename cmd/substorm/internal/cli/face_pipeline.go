package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/explain"
	"github.com/substorm-dev/substorm/framework/manifest"
	"github.com/substorm-dev/substorm/framework/spec"
)

type pipelineFace struct{ p *spec.Pipeline }

func (k pipelineFace) listed(now time.Time) table {
	p, s := k.p, &k.p.Status
	return table{{"NAMESPACE", "PIPELINE", "STATE", "RUNNING", "SUCCEEDED", "FAILED", "SKIPPED", "AGE", "CONTROLLER", "CLUSTER"}, {
		p.Metadata.Namespace, p.Metadata.Name, stateCell(p), strconv.Itoa(s.Count(spec.StageRunning)), k.succeededCell(),
		strconv.Itoa(s.Count(spec.StageFailed)), strconv.Itoa(s.Count(spec.StageSkipped)), ageCell(p, now), controllerCell(p), p.Metadata.Cluster,
	}}
}

func (k pipelineFace) listedRun(dir stateDir, now time.Time) table {
	p := k.p
	return table{
		{"RUN", "STATE", "SUCCEEDED", "AGE", "TOOK", "CLUSTER", "SHARED"},
		{strconv.Itoa(p.Metadata.Run), stateCell(p), k.succeededCell(), ageCell(p, now), tookCell(p), p.Metadata.Cluster, k.sharedDir(dir)},
	}
}

func (k pipelineFace) succeededCell() string {
	return fmt.Sprintf("%d/%d", k.p.Status.Count(spec.StageSucceeded), len(k.p.Spec.Stages))
}

func (k pipelineFace) sharedDir(dir stateDir) string {
	return cmp.Or(k.p.Spec.SharedDir, k.p.Metadata.Inherited.SharedDir, sharedDirOf(dir, &k.p.Metadata))
}

func (k pipelineFace) size(*manifest.Document) string {
	var names []string
	for i := range k.p.Spec.Stages {
		names = append(names, k.p.Spec.Stages[i].Name)
	}
	return count(len(names), "stage") + ": " + shorten(strings.Join(names, ", "))
}

func (k pipelineFace) counts() string {
	var counts []namedCount
	for _, state := range []spec.StageState{spec.StageWaiting, spec.StageRunning, spec.StageSucceeded, spec.StageFailed, spec.StageStopped, spec.StageSkipped} {
		counts = append(counts, namedCount{strings.ToLower(string(state)), k.p.Status.Count(state)})
	}
	return joinCounts(counts)
}

func (k pipelineFace) active() string { return count(k.p.Status.Count(spec.StageRunning), "stage") }

func (pipelineFace) parts() string { return "--stage names one of its stages" }

func (k pipelineFace) showStatus(ctx context.Context, a *app, st *state, _ bool) error {
	p, now := k.p, time.Now()
	state := string(explain.PhaseOf(p))
	if p.Status.Message != "" {
		state += ": " + p.Status.Message
	}
	var head table
	head.addName(p)
	head.add("Kind:", spec.KindPipeline)
	head.add("State:", state+staleText(p))
	head.add("Cluster:", p.Metadata.Cluster)
	if dir := k.sharedDir(st.dir); dir != "" {
		head.add("Shared directory:", dir)
	}
	head.addLife(p, now)
	head.add("Stages:", k.counts())
	lines := page(head.lines())
	lines.add(k.stagesTable(ctx, st, now).lines())
	lines.waiting(p, explain.WaitsOf(p, framework.Gather(ctx, st.service, p)))
	lines.section("First failed stage:", k.whyFailed(ctx, a, st, false))
	return printLines(a.stdout, lines)
}

func (k pipelineFace) stagesTable(ctx context.Context, st *state, now time.Time) table {
	rows := table{{"STAGE", "STATE", "DEPENDS-ON", "RAN", "NAME", "DETAIL"}}
	for _, planned := range k.p.Spec.Stages {
		stage := cmp.Or(k.p.Status.Stage(planned.Name), &spec.StageStatus{Name: planned.Name, State: spec.StageWaiting})
		state, ran, detail := string(stage.State), "", stageDetail(stage)
		if !stage.StartTime.IsZero() {
			ran = span(cmp.Or(stage.CompletionTime, now).Sub(stage.StartTime))
		}
		if stage.State == spec.StageRunning {
			if child, err := st.service.Summary(ctx, stage.Ref); err == nil {
				state, detail = stateCell(child), faceOf(child).counts()
			}
		}
		key, _, _ := strings.Cut(stage.Ref, "@")
		_, name, _ := strings.Cut(key, "/")
		rows.add(stage.Name, state, shorten(strings.Join(planned.DependsOn, ",")), ran, name, shorten(detail))
	}
	return rows
}

// stageDetail is what there is to say of a stage that has ended, besides its state.
func stageDetail(stage *spec.StageStatus) string {
	var parts []string
	if stage.KeptFromRun > 0 {
		parts = append(parts, fmt.Sprint("kept from run ", stage.KeptFromRun))
	}
	if stage.Message != "" {
		parts = append(parts, stage.Message)
	}
	var best []string
	for _, a := range stage.BestParameters {
		best = append(best, a.Name+"="+a.Value)
	}
	if len(best) > 0 {
		parts = append(parts, "best at "+strings.Join(best, " "))
	}
	return strings.Join(parts, "; ")
}

func (k pipelineFace) whyFailed(ctx context.Context, a *app, st *state, readsOutput bool) []string {
	failure := explain.FailureOf(k.p, explain.Input{})
	if failure == nil || failure.Stage == "" {
		return nil
	}
	stage := k.p.Status.Stage(failure.Stage)
	var details []string
	if child, err := st.service.Summary(ctx, stage.Ref); err == nil {
		details = faceOf(child).whyFailed(ctx, a, st, readsOutput)
	}
	if len(details) > 0 { // they say again what its message does
		return append([]string{"stage " + stage.Name + " failed:"}, indent(details)...)
	}
	return []string{cleanLine("stage " + stageEndText(stage))}
}

// stageEndText tells how a stage has ended, and begins with its name.
func stageEndText(stage *spec.StageStatus) string {
	text := map[spec.StageState]string{
		spec.StageSucceeded: " succeeded in " + span(stage.CompletionTime.Sub(stage.StartTime)),
		spec.StageFailed:    " failed", spec.StageStopped: " was stopped", spec.StageSkipped: " was skipped",
	}[stage.State]
	// The message of an object's own failure begins with the same word.
	if detail := stageDetail(stage); strings.HasPrefix(" "+detail, text) {
		text = " " + detail
	} else if detail != "" {
		text += ": " + detail
	}
	return stage.Name + text
}

func (k pipelineFace) introduce(r *runner) (opening string, output *framework.LogQuery) {
	adopted := r.isAdopted(k.p)
	opening = r.opening(adopted, count(len(k.p.Spec.Stages)-k.p.Status.Count(spec.StageSucceeded), "stage"))
	if len(k.p.Spec.Stages) > fewFrameworks && !r.allOutput {
		return opening + fmt.Sprintf("; 'substorm logs %s --stage NAME' has their output", r.nameIn(k.p.Metadata)), nil
	}
	return opening, r.outputQuery(adopted)
}
