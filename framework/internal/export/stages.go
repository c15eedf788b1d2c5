package export

import (
	"io"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/spec"
)

// Stage is the status of a stage, with what its spec says of its place.
type Stage struct {
	spec.StageStatus
	Kind      string   `json:"kind"`
	DependsOn []string `json:"dependsOn,omitempty"`
}

// Stages returns those of a Pipeline's spec, in order. One that its status does not know yet is waiting.
func Stages(p *spec.Pipeline) []Stage {
	stages := make([]Stage, len(p.Spec.Stages))
	for i, stage := range p.Spec.Stages {
		stages[i] = Stage{spec.StageStatus{Name: stage.Name, State: spec.StageWaiting}, stage.Template.Object().Overview().Kind, stage.DependsOn}
		if status := p.Status.Stage(stage.Name); status != nil {
			stages[i].StageStatus = *status
		}
	}
	return stages
}

// StagesCSV writes a header and a row for each stage.
func StagesCSV(w io.Writer, stages []Stage) error {
	rows := [][]string{{"stage", "kind", "depends_on", "state", "ref", "started", "completed", "seconds", "message"}}
	for _, s := range stages {
		rows = append(rows, []string{
			s.Name, s.Kind, strings.Join(s.DependsOn, " "), string(s.State), s.Ref,
			moment(s.StartTime), moment(s.CompletionTime), seconds(s.StartTime, s.CompletionTime), s.Message,
		})
	}
	return writeCSV(w, slices.Values(rows))
}
