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
	// RetryPolicy is no field of Kubernetes's.
	RetryPolicy jobDelays `json:"retryPolicy"`

	// These ask for nothing that a Framework lacks.
	Selector             *yamldoc.Node `json:"selector"`
	ManualSelector       *yamldoc.Node `json:"manualSelector"`
	PodReplacementPolicy *yamldoc.Node `json:"podReplacementPolicy"`

	// These are refused.
	PodFailurePolicy     *yamldoc.Node `json:"podFailurePolicy"`
	SuccessPolicy        *yamldoc.Node `json:"successPolicy"`
	BackoffLimitPerIndex *yamldoc.Node `json:"backoffLimitPerIndex"`
	MaxFailedIndexes     *yamldoc.Node `json:"maxFailedIndexes"`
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
	if err := cmp.Or(s.check(d), s.Scheduling.check(d)); err != nil {
		return err
	}
	opts := pod.Options{Labels: jobLabels(s.CompletionMode == "Indexed")}
	if s.CompletionMode == "Indexed" {
		opts.Aliases = map[string]string{"JOB_COMPLETION_INDEX": "FC_TASK_INDEX"}
		opts.Hostname = "{{FC_FRAMEWORK_NAME}}-{{FC_TASK_INDEX}}"
	}
	task := spec.Task{RetryPolicy: spec.RetryPolicy{FancyRetryPolicy: true, MaxRetryCount: spec.RetryUntilSuccess}}
	if err := r.convertTemplate(d, podTemplate{s.taskExtensions, "spec", s.Template, 0}, &task, opts); err != nil {
		return err
	}

	limitAsJob(&s.RunPolicy)
	d.Framework = &spec.Framework{Metadata: metadata, Spec: spec.FrameworkSpec{
		RunPolicy: s.RunPolicy,
		// A Job retries even the failures that the fancy policy takes for Permanent.
		FailureRules: []spec.FailureRule{{Message: ".*"}},
		TaskRoles:    []spec.TaskRole{{Name: batchRole, TaskNumber: s.Completions, KeepSucceeded: new(true), Task: task}},
	}}
	s.apply(d)
	for _, field := range []string{"activeDeadlineSeconds", "backoffLimit", "backoffRule", "ttlSecondsAfterFinished"} {
		d.origins["spec.runPolicy."+field] = origin{path: "spec." + field}
	}
	d.origins[rolePath(0)+".taskNumber"] = origin{path: "spec.completions"}
	d.origins[rolePath(0)+".task.retryPolicy"] = origin{path: "spec.constraints"}
	s.RetryPolicy.apply(d, 0)
	return r.finishForeign(d)
}

// limitAsJob gives backoffLimit the default and the meaning that it has in a Job.
func limitAsJob(p *spec.RunPolicy) {
	const byDefault = 6
	p.BackoffLimit = cmp.Or(p.BackoffLimit, new(byDefault))
	p.BackoffRule = cmp.Or(p.BackoffRule, spec.BackoffExceeded)
}

func (s *batchSpec) check(d *Document) error {
	const native = "write a native Framework, with "
	for _, field := range [][2]string{
		{"podFailurePolicy", "use spec.failureRules, in which a Permanent failure is not retried"},
		{"successPolicy", native + "minSucceededTaskCount"},
		{"backoffLimitPerIndex", native + "the task's maxRetryCount"},
		{"maxFailedIndexes", native + "minFailedTaskCount"},
	} {
		if !d.root.Get("spec." + field[0]).Empty() {
			return d.errorf("spec."+field[0], "is not supported: %s", field[1])
		}
	}
	const policyPath = "spec.template.spec.restartPolicy"
	policy := textAt(d.root, policyPath)
	switch parallelism := *cmp.Or(s.Parallelism, new(1)); {
	case s.ManagedBy != "" && s.ManagedBy != "kubernetes.io/job-controller":
		return d.errorf("spec.managedBy", "is not supported: it hands the Job to another controller; remove it to run the Job here")
	case s.CompletionMode != "" && s.CompletionMode != "NonIndexed" && s.CompletionMode != "Indexed":
		return d.errorf("spec.completionMode", "must be NonIndexed or Indexed, not %s", yamldoc.Quote(s.CompletionMode))
	case policy != "" && policy != "Never" && policy != "OnFailure":
		return d.errorf(policyPath, "must be Never or OnFailure, not %s", yamldoc.Quote(policy))
	case s.FinishTimeoutSeconds != nil:
		return d.errorf("spec.finishTimeoutSeconds", "has no meaning in a Job, which waits for all of its tasks; remove it")
	case parallelism < 1:
		return d.errorf("spec.parallelism", "must be at least 1; to hold the Job, use suspend")
	case s.Completions == nil && parallelism > 1:
		return d.errorf("spec.completions", "is missing, which makes a work queue that any one pod can end with success; that is not supported, "+
			"so write %d to need every pod", parallelism)
	case s.Completions != nil && *s.Completions < 1:
		return d.errorf("spec.completions", "must be at least 1")
	case s.Completions != nil && *s.Completions > parallelism:
		return d.errorf("spec.parallelism", "is %d, and a limit on how many tasks run at once is not supported; write %d, like completions",
			parallelism, *s.Completions)
	}
	return nil
}
