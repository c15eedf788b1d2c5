package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/explain"
	"github.com/substorm-dev/substorm/framework/manifest"
	"github.com/substorm-dev/substorm/framework/spec"
)

// stageFlag is --stage, which has find give a stage's object in place of its Pipeline.
type stageFlag struct {
	path string
	// awaited is set by a command that waits for the stage, or for a Schedule's firing, to start.
	awaited bool
}

// takesStage lets a command work on one stage of the Pipeline that it names.
func (a *app) takesStage(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().StringVar(&a.stage.path, "stage", "", "of a Pipeline, the stage of this `name`; OUTER/INNER where one is a Pipeline too")
	completeFlag(cmd, "stage", a.completeStages)
	return cmd
}

// chosenStage returns the summary of the object that --stage names within o, or o if it names none.
func (a *app) chosenStage(ctx context.Context, st *state, o spec.Object) (_ spec.Object, err error) {
	if a.stage.path != "" {
		if o, err = a.pastSchedule(ctx, st, o); err != nil {
			return nil, err
		}
	}
	for name := range strings.FieldsFuncSeq(a.stage.path, func(r rune) bool { return r == '/' }) {
		p, ok := o.(*spec.Pipeline)
		if !ok {
			return nil, a.notFor("--stage", "a Pipeline", o)
		}
		if o, err = a.findStage(ctx, st, p, name); err != nil {
			return nil, err
		}
	}
	return o, nil
}

func (a *app) findStage(ctx context.Context, st *state, p *spec.Pipeline, name string) (spec.Object, error) {
	of := a.nameIn(p.Metadata)
	if p.Spec.Stage(name) == nil {
		return nil, usagef("%s has no stage %q; it has %s", of, name, pipelineFace{p}.size(nil))
	}
	waits := func() bool { return p.Status.Stage(name) == nil || p.Status.Stage(name).State == spec.StageWaiting }
	if waits() && a.stage.awaited {
		a.notef("%s: waiting for stage %s to start", of, name)
		for change, err := range st.service.Track(ctx, p.Metadata.Ref()) {
			if err != nil {
				return nil, err
			}
			if p = change.Object.(*spec.Pipeline); !waits() || p.Spec.Stage(name) == nil {
				break
			}
		}
	}
	if waits() {
		return nil, usagef("%s: stage %s has not started; to change it or leave it out, submit the Pipeline again", of, name)
	}
	stage := p.Status.Stage(name)
	if stage.Ref == "" {
		return nil, usagef("%s: stage %s, so it never ran", of, stageEndText(stage))
	}
	child, err := st.service.Summary(ctx, stage.Ref)
	if errors.Is(err, framework.ErrNotFound) {
		return nil, fmt.Errorf("%s: stage %s; its record has been removed since, and is %w", of, stageEndText(stage), framework.ErrNotFound)
	}
	return child, err
}

// likeliestStage returns the stage whose output is most likely wanted: the first to fail, or else the last to have started.
func (a *app) likeliestStage(ctx context.Context, st *state, p *spec.Pipeline) (spec.Object, error) {
	started := slices.DeleteFunc(slices.Clone(p.Status.Stages), func(s spec.StageStatus) bool { return s.Ref == "" || s.State == spec.StageSkipped })
	if len(started) == 0 {
		return nil, usagef("%s has no stage that has started", a.nameIn(p.Metadata))
	}
	name, why := slices.MaxFunc(started, func(x, y spec.StageStatus) int { return x.StartTime.Compare(y.StartTime) }).Name, "the last to start"
	if failure := explain.FailureOf(p, explain.Input{}); failure != nil && failure.Stage != "" {
		name, why = failure.Stage, "the first to fail"
	}
	a.notef("note: this is stage %s, %s; --stage names another", name, why)
	return a.findStage(ctx, st, p, name)
}

// keepUpTo leaves in each document only a stage and those that it depends on, unless the name is empty.
func keepUpTo(documents []manifest.Document, name string) error {
	for i := 0; i < len(documents) && name != ""; i++ {
		d := &documents[i]
		if d.Pipeline == nil {
			return usagef("--stage is for a Pipeline, but %s:%d has %s", d.File, d.Line, aKind(d.Object()))
		}
		whole := d.Pipeline.Spec
		if whole.Stage(name) == nil {
			return usagef("%s:%d has no stage %q; it has %s", d.File, d.Line, name, pipelineFace{d.Pipeline}.size(d))
		}
		d.Pipeline.Spec.Stages = whole.UpTo(name)
		var templates []manifest.Document
		for j, template := range d.Templates {
			if d.Pipeline.Spec.Stage(whole.Stages[j].Name) != nil {
				templates = append(templates, template)
			}
		}
		d.Templates = templates
	}
	return nil
}

// completeStages offers the stages of the Pipeline that the first argument names.
func (a *app) completeStages(cmd *cobra.Command, args []string, prefix string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
	if len(args) == 0 || applyVariables(cmd.Flags()) != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	_, o, _ := a.find(cmd.Context(), args[0])
	if p, ok := o.(*spec.Pipeline); ok {
		for _, stage := range p.Status.Stages {
			if strings.HasPrefix(stage.Name, prefix) {
				names = append(names, cobra.CompletionWithDesc(stage.Name, string(stage.State)))
			}
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
}
