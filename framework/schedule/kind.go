package schedule

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/parent"
	"github.com/substorm-dev/substorm/framework/internal/service"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Kind is what a [framework.Service] needs to submit and drive Schedules. It must have the kinds of their templates too.
func Kind() framework.Kind {
	return service.NewExtension(spec.KindSchedule, func(s *service.Service) service.Kind { return &schedules{service: s} })
}

// schedules is the service.Kind of Schedules. Its Service has the kinds of the templates.
type schedules struct {
	service *service.Service
	found   foundFirings
}

func (k *schedules) Admit(ctx context.Context, object spec.Object) (*service.Admitted, error) {
	s := object.(*spec.Schedule)
	s.Metadata.UID, s.Status = "", spec.ScheduleStatus{}
	s.SetDefaults()
	_, timesFault := parseTimetable(&s.Spec)
	if err := cmp.Or(s.Validate(), timesFault, service.RecallFiles(ctx, k.service, s)); err != nil {
		return nil, err
	}
	sample := childOf(s, s.FiringAt(time.Unix(1e9, 0), false), time.UTC)
	admitted, err := service.AdmitTemplate(ctx, k.service, &s.Metadata, sample, "spec.template")
	if err != nil {
		return nil, err
	}
	return &service.Admitted{Submission: store.Submission{Object: s}, QueueField: admitted.QueueField, Samples: admitted.Samples}, nil
}

// childOf describes the child of a firing. Its UID follows from the firing, so one that is made again after a restore finds its jobs.
func childOf(s *spec.Schedule, f spec.Firing, zone *time.Location) service.Child {
	return service.Child{
		Template: s.Spec.Template, Name: f.Name, ID: strings.TrimPrefix(f.Name, s.Metadata.Name),
		Labels: map[string]string{spec.LabelSchedule: s.Metadata.Name},
		Inherited: spec.Inherited{
			Env:   map[string]string{spec.EnvScheduledTime: f.ScheduledTime.In(zone).Format(time.RFC3339)},
			Since: f.ScheduledTime, Firing: markOf(s, f),
		},
	}
}

func (k *schedules) Resubmit(_ context.Context, r service.Resubmission) (service.Action, error) {
	old, s := r.Latest.Value.(*spec.Schedule), r.Fresh.Object.(*spec.Schedule)
	if old.Finished() {
		// With these, a clock that has been set back cannot have the new run repeat a time of the old.
		s.Status.LastScheduleTime, s.Status.LastTriggerTime = old.Status.LastScheduleTime, old.Status.LastTriggerTime
		return service.NewRun, nil
	}
	if r.Unchanged {
		return service.Keep, nil
	}
	if faults := k.UpdateFaults(s, old); len(faults) > 0 {
		return service.Keep, faults[0]
	}
	requests := &r.Fresh.Requests
	requests.Triggers, requests.Retiming = r.Latest.Requests.Triggers, r.Latest.Requests.Retiming
	if s.Spec.Schedule != old.Spec.Schedule || s.Spec.TimeZone != old.Spec.TimeZone {
		now := s.Metadata.CreationTimestamp
		requests.Retiming = &spec.Retiming{Time: now}
		// A time zone that this machine does not know must not stand in the way of changing it.
		if times, err := parseTimetable(&old.Spec); err == nil {
			requests.Retiming = times.retiming(old, now)
		}
	}
	return service.Update, nil
}

func (*schedules) Retry(context.Context, *store.Object, *store.Submission) ([]service.RetryPart, error) {
	return nil, fmt.Errorf("%w: a Schedule has no results of its own; retry the work of one of its firings, by that work's name", service.ErrInvalid)
}

func (*schedules) Diff(next, old spec.Object) []spec.Difference {
	return next.(*spec.Schedule).Diff(old.(*spec.Schedule))
}

func (*schedules) UpdateFaults(next, latest spec.Object) []*spec.FieldError {
	if latest.Overview().Ending && next.(*spec.Schedule).Spec.ExecutionType != spec.ExecutionStop {
		return []*spec.FieldError{{Field: "spec.executionType", Message: "cannot go back from Stop to Start until the Schedule has finished"}}
	}
	return nil
}

func (*schedules) Failure(object spec.Object) error {
	return fmt.Errorf("%s was stopped, so %w", object.Key(), framework.ErrFailed)
}

func (k *schedules) Parent() parent.Kind {
	return func() parent.Rules { return &rules{kind: k} }
}
