package manifest

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/framework/internal/crontext"
	"github.com/substorm-dev/substorm/framework/manifest/internal/pod"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/yamldoc"
)

const (
	cronJobKind      = "CronJob"
	scheduleTemplate = "spec.template"
	inTemplate       = "it belongs to what is run, so write it in template.spec"
)

var scheduleDecoder = yamldoc.Decoder{
	Skip: map[reflect.Type][]string{
		reflect.TypeFor[spec.Schedule]():     {"status"},
		reflect.TypeFor[spec.Metadata]():     pod.MetadataKeys,
		reflect.TypeFor[spec.ScheduleSpec](): {"template"},
	},
	Hints: map[reflect.Type]map[string]string{
		reflect.TypeFor[spec.ScheduleSpec](): {
			"aurora": inTemplate, "queue": inTemplate, "priority": inTemplate, "taskRoles": inTemplate, "stages": inTemplate,
			"cron": `did you mean "schedule"?`, "jobTemplate": `write "template", with apiVersion: batch/v1 and kind: Job`,
		},
	},
}

// schedule reads a Schedule or a CronJob.
func (r *reader) schedule(d *Document, apiVersion, kind string) error {
	switch {
	case r.trial != nil || d.Field != "":
		return d.errorf("kind", "a %s does not run to an end, so it cannot be a template", kind)
	case kind == cronJobKind && slices.Contains([]string{"batch/v1", "batch/v1beta1", "batch/v2alpha1"}, apiVersion):
		return r.cronJob(d)
	case kind == cronJobKind:
		return d.errorf("apiVersion", "must be batch/v1 for a CronJob, not %s", yamldoc.Quote(apiVersion))
	case apiVersion != spec.APIVersion:
		return d.errorf("apiVersion", "must be %s for a Schedule, not %s", spec.APIVersion, yamldoc.Quote(apiVersion))
	}
	s := &spec.Schedule{}
	root := d.root.Without(func(key string) bool { return strings.HasPrefix(key, "x-") })
	if err := yamldoc.Decode(scheduleDecoder, root, "", s); err != nil {
		return err
	}
	s.Metadata = submittedMetadata(d, s.Metadata)
	return r.finishSchedule(d, s, scheduleTemplate)
}

// cronJobSpec is the spec of a CronJob.
type cronJobSpec struct {
	Schedule                   string                 `json:"schedule"`
	TimeZone                   string                 `json:"timeZone"`
	StartingDeadlineSeconds    *int                   `json:"startingDeadlineSeconds"`
	ConcurrencyPolicy          spec.ConcurrencyPolicy `json:"concurrencyPolicy"`
	Suspend                    bool                   `json:"suspend"`
	SuccessfulJobsHistoryLimit *int                   `json:"successfulJobsHistoryLimit"`
	FailedJobsHistoryLimit     *int                   `json:"failedJobsHistoryLimit"`
	JobTemplate                struct {
		Metadata *yamldoc.Node `json:"metadata"`
		Spec     *yamldoc.Node `json:"spec"`
	} `json:"jobTemplate"`
}

func (r *reader) cronJob(d *Document) error {
	const path = "spec.jobTemplate"
	var c cronJobSpec
	metadata, err := decodeForeign(d, &c)
	if err != nil {
		return err
	}
	if c.JobTemplate.Spec.Empty() {
		return d.errorf(path+".spec", "is missing; it is the spec of the Job to run")
	}
	job := d.root.Get(path)
	job = withKey(withKey(job, "apiVersion", scalar(job.Line, "batch/v1")), "kind", scalar(job.Line, "Job"))
	if m := c.JobTemplate.Metadata; m != nil && m.Kind == yamldoc.Map {
		// Kubernetes takes nothing else from there.
		job = withKey(job, "metadata", m.Without(func(key string) bool { return !slices.Contains([]string{"labels", "annotations"}, key) }))
	}
	d.root = withPath(d.root, path, job)
	return r.finishSchedule(d, &spec.Schedule{Metadata: metadata, Spec: spec.ScheduleSpec{
		Schedule: c.Schedule, TimeZone: c.TimeZone, StartingDeadlineSeconds: c.StartingDeadlineSeconds, ConcurrencyPolicy: c.ConcurrencyPolicy,
		Suspend: c.Suspend, SuccessfulJobsHistoryLimit: c.SuccessfulJobsHistoryLimit, FailedJobsHistoryLimit: c.FailedJobsHistoryLimit,
	}}, path)
}

// finishSchedule reads the template at a path, and validates.
func (r *reader) finishSchedule(d *Document, s *spec.Schedule, path string) (err error) {
	s.Metadata.Namespace = cmp.Or(s.Metadata.Namespace, r.opts.Namespace, spec.DefaultNamespace)
	if s.Spec.Template, err = r.readTemplate(d, path, s.Metadata.Namespace, spec.EnvScheduledTime); err != nil {
		return err
	}
	d.noteIgnored()
	s.SetDefaults()
	d.Schedule = s
	_, _, timesFaults := crontext.Parse(&s.Spec)
	return fieldErrors(append(s.Faults(), timesFaults...))
}
