package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/parent"
	"github.com/substorm-dev/substorm/framework/internal/service"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Kind is what a [framework.Service] needs to submit and drive Pipelines.
func Kind() framework.Kind {
	return service.NewExtension(spec.KindPipeline, func(s *service.Service) service.Kind { return pipelines{s} })
}

// pipelines is the service.Kind of Pipelines. Its Service has the kinds of the stages.
type pipelines struct{ service *service.Service }

func (k pipelines) Admit(ctx context.Context, object spec.Object) (*service.Admitted, error) {
	p := object.(*spec.Pipeline)
	p.Metadata.UID, p.Status = "", spec.PipelineStatus{State: spec.PipelineCreated}
	p.SetDefaults()
	if err := cmp.Or(p.Validate(), service.RecallFiles(ctx, k.service, p)); err != nil {
		return nil, err
	}
	admitted, g := &service.Admitted{Submission: store.Submission{Object: p}}, newGraph(p)
	for _, i := range g.order {
		stage, err := service.AdmitTemplate(ctx, k.service, &p.Metadata, g.child(i), fmt.Sprintf("spec.stages[%d].template", i))
		if err != nil {
			return nil, err
		}
		admitted.QueueField = cmp.Or(admitted.QueueField, stage.QueueField)
		for _, sample := range stage.Samples {
			sample.Stage = p.Spec.Stages[i].Name
			admitted.Samples = append(admitted.Samples, sample)
		}
	}
	return admitted, nil
}

// child describes the object of a stage, as things stand.
func (g *graph) child(i int) service.Child {
	stage, meta := &g.Spec.Stages[i], &g.Metadata
	own := strings.NewReplacer("{{FC_FRAMEWORK_NAME}}", meta.Name, "{{FC_FRAMEWORK_NAMESPACE}}", meta.Namespace)
	return service.Child{
		Template: stage.Template, ID: stage.Name,
		Name:   service.ChildName(stage.Template, meta.Name+"-"+stage.Name, meta.UID+"/"+stage.Name),
		Labels: map[string]string{spec.LabelPipeline: meta.Name, spec.LabelStage: stage.Name},
		Inherited: spec.Inherited{
			SharedDir: cmp.Or(own.Replace(g.Spec.SharedDir), meta.Inherited.SharedDir), SharedName: meta.SharedName(),
			Env: service.Merged(meta.Inherited.Env, g.variables(i)), Since: meta.EarliestStart(), Firing: meta.Inherited.Firing,
		},
	}
}

func (k pipelines) Resubmit(_ context.Context, r service.Resubmission) (service.Action, error) {
	switch {
	case r.Latest.Head.Finished:
		return service.NewRun, nil
	case r.Unchanged:
		return service.Keep, nil
	}
	if faults := k.UpdateFaults(r.Fresh.Object, r.Latest.Value); len(faults) > 0 {
		return service.Keep, faults[0]
	}
	return service.Update, nil
}

func (pipelines) Diff(next, old spec.Object) []spec.Difference {
	return next.(*spec.Pipeline).Diff(old.(*spec.Pipeline))
}

func (pipelines) UpdateFaults(next, latest spec.Object) []*spec.FieldError {
	return next.(*spec.Pipeline).UpdateFaults(latest.(*spec.Pipeline))
}

func (k pipelines) Parent() parent.Kind {
	return func() parent.Rules { return &rules{service: k.service} }
}

func (pipelines) Failure(object spec.Object) error {
	status := &object.(*spec.Pipeline).Status
	failure := &FailedError{Key: object.Key(), Stopped: status.State == spec.PipelineStopped, Message: status.Message}
	for _, stage := range status.Stages {
		if hasFailed(stage.State) {
			failure.Stages = append(failure.Stages, stage)
		}
	}
	return failure
}

// FailedError is a Pipeline that finished without success, which includes being stopped.
type FailedError struct {
	// Key is the Pipeline's namespace/name.
	Key     string
	Stopped bool
	Message string
	// Stages are those that failed or were stopped.
	Stages []spec.StageStatus
}

func (e *FailedError) Error() string {
	if e.Stopped {
		return e.Key + " was stopped: " + e.Message
	}
	return e.Key + " failed: " + e.Message
}

// Unwrap returns [framework.ErrFailed].
func (e *FailedError) Unwrap() error { return framework.ErrFailed }
