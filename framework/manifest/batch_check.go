package manifest

import (
	"cmp"
	"math"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/yamldoc"
)

// This file refuses the Jobs that Kubernetes's API server refuses. Its limits are Kubernetes's.

const (
	maxJobRules = 20
	// maxIndexed bounds an Indexed Job's parallelism and maxFailedIndexes. With more
	// completions than that and a backoffLimitPerIndex, their bound is maxIndexedWhenLarge.
	maxIndexed, maxIndexedWhenLarge = 100_000, 10_000
)

// jobChecker gathers a Job's faults.
type jobChecker struct {
	*batchSpec
	d      *Document
	faults []error
}

func (c *jobChecker) require(ok bool, path, format string, args ...any) {
	if !ok && len(c.faults) < MaxFaults {
		c.faults = append(c.faults, c.d.errorf(path, format, args...))
	}
}

// upTo checks a number, if it is set. why says where the bound comes from.
func (c *jobChecker) upTo(path string, n *int, most int, why string) {
	if n != nil {
		c.require(*n >= 0, path, "must not be negative")
		c.require(*n <= most, path, "must be at most %d%s, not %d", most, why, *n)
	}
}

func (s *batchSpec) check(d *Document) error {
	c := &jobChecker{batchSpec: s, d: d}
	c.require(s.ManagedBy == "" || s.ManagedBy == "kubernetes.io/job-controller", "spec.managedBy",
		"is not supported: it hands the Job to another controller; remove it to run the Job here")
	c.require(s.FinishTimeoutSeconds == nil, "spec.finishTimeoutSeconds", "has no meaning in a Job, which waits for all of its tasks; remove it")
	c.upTo("spec.parallelism", s.Parallelism, math.MaxInt32, "")
	c.upTo("spec.completions", s.Completions, math.MaxInt32, "")
	c.upTo("spec.backoffLimitPerIndex", s.BackoffLimitPerIndex, math.MaxInt32, "")
	c.restarts()
	switch s.CompletionMode {
	case "Indexed":
		c.indexed()
	case "", "NonIndexed":
		const onlyIndexed = "needs completionMode: Indexed"
		c.require(s.BackoffLimitPerIndex == nil, "spec.backoffLimitPerIndex", onlyIndexed)
		c.require(s.MaxFailedIndexes == nil, "spec.maxFailedIndexes", onlyIndexed)
		c.require(s.SuccessPolicy == nil, "spec.successPolicy", onlyIndexed)
	default:
		c.require(false, "spec.completionMode", "must be NonIndexed or Indexed, not %s", yamldoc.Quote(s.CompletionMode))
	}
	if s.PodFailurePolicy != nil {
		c.podFailurePolicy()
	}
	return Join(c.faults...)
}

func (c *jobChecker) restarts() {
	const restartPath, replacementPath = "spec.template.spec.restartPolicy", "spec.podReplacementPolicy"
	restart, replacement := textAt(c.d.root, restartPath), cmp.Or(c.PodReplacementPolicy, "Failed")
	if c.PodFailurePolicy != nil {
		c.require(restart == "Never" || c.Template == nil, restartPath, "must be Never in a Job that has a podFailurePolicy")
		c.require(replacement == "Failed", replacementPath, "must be Failed in a Job that has a podFailurePolicy")
		return
	}
	c.require(restart == "" || restart == "Never" || restart == "OnFailure", restartPath, "must be Never or OnFailure, not %s", yamldoc.Quote(restart))
	c.require(replacement == "Failed" || replacement == "TerminatingOrFailed", replacementPath,
		"must be Failed or TerminatingOrFailed, not %s", yamldoc.Quote(replacement))
}

func (c *jobChecker) indexed() {
	if c.Completions == nil && c.Parallelism != nil { // with neither, both are 1
		c.require(false, "spec.completions", "is missing, and an Indexed Job needs it")
		return
	}
	most, why := maxIndexed, " in an Indexed Job"
	if c.tasks() > maxIndexed && c.BackoffLimitPerIndex != nil {
		most, why = maxIndexedWhenLarge, " with a backoffLimitPerIndex and more than 100000 completions"
		c.require(c.MaxFailedIndexes != nil, "spec.maxFailedIndexes", "is missing, and is needed%s", why)
	}
	c.upTo("spec.parallelism", c.Parallelism, most, why)
	c.upTo("spec.maxFailedIndexes", c.MaxFailedIndexes, most, why)
	c.upTo("spec.maxFailedIndexes", c.MaxFailedIndexes, c.tasks(), ", like completions")
	c.require(c.MaxFailedIndexes == nil || c.BackoffLimitPerIndex != nil, "spec.backoffLimitPerIndex", "is missing, and maxFailedIndexes needs it")
	if c.SuccessPolicy != nil {
		c.successPolicy()
	}
}

func (c *jobChecker) successPolicy() {
	const path = "spec.successPolicy.rules"
	rules := c.SuccessPolicy.Rules
	c.require(len(rules) >= 1 && len(rules) <= maxJobRules, path, "must have from 1 to %d rules, not %d", maxJobRules, len(rules))
	for i, rule := range rules {
		at := yamldoc.Index(path, i)
		c.require(rule.Indexes != nil || rule.Count != nil, at, "needs succeededIndexes or succeededCount")
		switch ranges, err := (spec.SuccessSet{Indices: *cmp.Or(rule.Indexes, new(""))}).Ranges(c.tasks()); {
		case err != nil:
			c.require(false, at+".succeededIndexes", "%v", err)
		case rule.isEmpty():
			c.upTo(at+".succeededCount", rule.Count, 0, ", since succeededIndexes is empty")
		default:
			c.upTo(at+".succeededCount", rule.Count, ranges.Count(), ", the number of indexes that the rule is about")
		}
	}
}
