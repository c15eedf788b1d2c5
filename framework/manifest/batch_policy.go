package manifest

import (
	"cmp"
	"math"

	"github.com/substorm-dev/substorm/framework/spec"
)

// This file says in a Framework's terms how many of a Job's tasks run, and when the Job ends.

type successPolicy struct {
	Rules []successRule `json:"rules"`
}

type successRule struct {
	Indexes *string `json:"succeededIndexes"`
	Count   *int    `json:"succeededCount"`
}

// isEmpty reports whether the rule names no index. Kubernetes accepts such a rule, and never meets it.
func (r successRule) isEmpty() bool { return r.Indexes != nil && *r.Indexes == "" }

func (r successRule) set() spec.SuccessSet {
	if r.Count != nil && *r.Count == 0 { // Kubernetes looks at the rules only once some index has succeeded
		return spec.SuccessSet{Count: 1}
	}
	return spec.SuccessSet{Indices: *cmp.Or(r.Indexes, new("")), Count: *cmp.Or(r.Count, new(0))}
}

func (s *batchSpec) atOnce() int { return *cmp.Or(s.Parallelism, new(1)) }

func (s *batchSpec) tasks() int { return *cmp.Or(s.Completions, new(s.atOnce())) }

// isWorkQueue is false for a queue with one worker, which ends as a Job with one completion does.
func (s *batchSpec) isWorkQueue() bool { return s.Completions == nil && s.atOnce() != 1 }

// taskRole returns the Job's TaskRole, whose Task has only its retry policy.
func (s *batchSpec) taskRole() spec.TaskRole {
	role := spec.TaskRole{Name: batchRole, TaskNumber: new(s.tasks()), KeepSucceeded: new(true)}
	if s.atOnce() < s.tasks() {
		role.Parallelism = new(s.atOnce())
	}
	role.Task.RetryPolicy = spec.RetryPolicy{FancyRetryPolicy: true, MaxRetryCount: *cmp.Or(s.BackoffLimitPerIndex, new(spec.RetryUntilSuccess))}
	policy := &role.FrameworkAttemptCompletionPolicy
	policy.WorkQueue, policy.FailAtEnd, policy.SuccessSets = s.isWorkQueue(), s.BackoffLimitPerIndex != nil, s.successSets()
	if s.MaxFailedIndexes != nil {
		policy.MinFailedTaskCount = new(*s.MaxFailedIndexes + 1)
	}
	return role
}

func (s *batchSpec) successSets() (sets []spec.SuccessSet) {
	if s.Completions != nil && *s.Completions == 0 {
		return []spec.SuccessSet{{}} // without it, a Framework that has no tasks waits to be given some
	}
	for _, rule := range cmp.Or(s.SuccessPolicy, &successPolicy{}).Rules {
		if !rule.isEmpty() {
			sets = append(sets, rule.set())
		}
	}
	return sets
}

func (s *batchSpec) runPolicy() spec.RunPolicy {
	p := s.RunPolicy
	switch {
	case s.BackoffLimitPerIndex == nil:
		limitAsJob(&p)
	case p.BackoffLimit != nil && *p.BackoffLimit == math.MaxInt32: // Kubernetes's default, as an exported Job shows it
		p.BackoffLimit = nil
	case p.BackoffLimit != nil:
		p.BackoffRule = cmp.Or(p.BackoffRule, spec.BackoffFailures)
	}
	return p
}

// limitAsJob gives backoffLimit the default and the meaning that it has in a Job.
func limitAsJob(p *spec.RunPolicy) {
	const byDefault = 6
	p.BackoffLimit = cmp.Or(p.BackoffLimit, new(byDefault))
	p.BackoffRule = cmp.Or(p.BackoffRule, spec.BackoffExceeded)
}
