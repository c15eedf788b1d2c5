package manifest

import (
	"cmp"

	"github.com/substorm-dev/substorm/framework/manifest/internal/pod"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/yamldoc"
)

// batchSpec is the spec of a batch/v1 Job.
type batchSpec struct {
	jobExtensions
	taskExtensions
	spec.RunPolicy
	Parallelism    *int          `json:"parallelism"`
	Completions    *int          `json:"completions"`
	CompletionMode string        `json:"completionMode"`
	ManagedBy      string        `json:"managedBy"`
	Template       *yamldoc.Node `json:"template"`
	Scheduling     jobScheduling `json:"scheduling"`

	PodFailurePolicy     *podFailurePolicy `json:"podFailurePolicy"`
	SuccessPolicy        *successPolicy    `json:"successPolicy"`
	BackoffLimitPerIndex *int              `json:"backoffLimitPerIndex"`
	MaxFailedIndexes     *int              `json:"maxFailedIndexes"`
	// RetryPolicy is no field of Kubernetes's.
	RetryPolicy jobDelays `json:"retryPolicy"`

	// These ask for nothing that a Framework lacks. A task is replaced only once it is gone, which both replacement policies allow.
	Selector             *yamldoc.Node `json:"selector"`
	ManualSelector       *yamldoc.Node `json:"manualSelector"`
	PodReplacementPolicy string        `json:"podReplacementPolicy"`
}

// jobDelays bound the wait before a task of a Job or of a training job is retried.
type jobDelays struct {
	Min *float64 `json:"minDelaySeconds"`
	Max *float64 `json:"maxDelaySeconds"`
}

// apply sets the delays of the TaskRole at an index. Kubernetes's give way to a bound that is written.
func (j jobDelays) apply(d *Document, index int) {
	const first, longest = 10.0, 360.0
	high := cmp.Or(j.Max, new(max(longest, *cmp.Or(j.Min, new(first)))))
	low := cmp.Or(j.Min, new(max(0, min(first, *high))))
	policy := &d.Framework.Spec.TaskRoles[index].Task.RetryPolicy
	policy.MinDelaySeconds, policy.MaxDelaySeconds = low, high
	for _, field := range []string{"minDelaySeconds", "maxDelaySeconds"} {
		d.origins[rolePath(index)+".task.retryPolicy."+field] = origin{path: "spec.retryPolicy." + field}
	}
}

// batchRole is the one TaskRole of a Job.
const batchRole = "worker"

func (r *reader) batchJob(d *Document) error {
	var s batchSpec
	metadata, err := decodeForeign(d, &s)
	if err != nil {
		return err
	}
	if err := Join(s.check(d), s.Scheduling.check(d)); err != nil {
		return err
	}
	if s.atOnce() == 0 {
		d.warnf("spec.parallelism", "is 0, so nothing runs until it is raised")
	}
	opts := pod.Options{Labels: jobLabels(s.CompletionMode == "Indexed", s.BackoffLimitPerIndex != nil)}
	if s.CompletionMode == "Indexed" {
		opts.Aliases = map[string]string{"JOB_COMPLETION_INDEX": "FC_TASK_INDEX"}
		opts.Hostname = "{{FC_FRAMEWORK_NAME}}-{{FC_TASK_INDEX}}"
	}
	role := s.taskRole()
	if err := r.convertTemplate(d, podTemplate{s.taskExtensions, "spec", s.Template, 0}, &role.Task, opts); err != nil {
		return err
	}

	d.Framework = &spec.Framework{Metadata: metadata, Spec: spec.FrameworkSpec{
		RunPolicy: s.runPolicy(), FailureRules: s.PodFailurePolicy.failureRules(d), TaskRoles: []spec.TaskRole{role},
	}}
	s.apply(d)
	for _, field := range []string{"activeDeadlineSeconds", "backoffLimit", "backoffRule", "ttlSecondsAfterFinished"} {
		d.origins["spec.runPolicy."+field] = origin{path: "spec." + field}
	}
	d.origins[rolePath(0)+".taskNumber"] = origin{path: "spec.completions"}
	if s.isWorkQueue() {
		d.origins[rolePath(0)+".taskNumber"] = origin{path: "spec.parallelism"}
	}
	d.origins[rolePath(0)+".parallelism"] = origin{path: "spec.parallelism"}
	d.origins[rolePath(0)+".task.retryPolicy"] = origin{path: "spec.constraints"}
	s.RetryPolicy.apply(d, 0)
	return r.finishForeign(d)
}
