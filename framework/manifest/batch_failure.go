package manifest

import (
	"cmp"
	"slices"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/lazy"
	"github.com/substorm-dev/substorm/internal/yamldoc"
)

// This file turns a Job's podFailurePolicy into failure rules.

const podFailurePath = "spec.podFailurePolicy.rules"

type podFailurePolicy struct {
	Rules []podFailureRule `json:"rules"`
}

type podFailureRule struct {
	Action          string         `json:"action"`
	OnExitCodes     *onExitCodes   `json:"onExitCodes"`
	OnPodConditions []podCondition `json:"onPodConditions"`
}

type onExitCodes struct {
	ContainerName *string `json:"containerName"`
	Operator      string  `json:"operator"`
	Values        []int   `json:"values"`
}

type podCondition struct {
	Type   string `json:"type"`
	Status string `json:"status"`
}

func (c podCondition) String() string { return c.Type + "=" + cmp.Or(c.Status, "True") }

var jobActions = map[string]spec.FailureAction{
	"Ignore": spec.ActionIgnore, "Count": spec.ActionCount, "FailIndex": spec.ActionFailTask, "FailJob": spec.ActionFailFramework,
}

var (
	// endedBy has the codes of a task that was ended from outside, by the exit code that its containers would have on Kubernetes.
	// The containers of a node that is lost have none.
	endedBy = map[int][]int{
		137: {spec.CodeMemoryLimit, spec.CodeDiskLimit},
		143: {spec.CodePreempted, spec.CodeDrained, spec.CodeKilledExternally, spec.CodeTimedOut, spec.CodeUnhealthy},
	}
	// disruptionCodes are those of a task whose pod would be a DisruptionTarget. A pod that somebody deletes is not one.
	disruptionCodes = []int{spec.CodePreempted, spec.CodeDrained, spec.CodeLost}
	// conditionsOfAll hold for every pod that has failed.
	conditionsOfAll = []string{"Ready=False", "ContainersReady=False", "PodReadyToStartContainers=False", "PodScheduled=True"}
)

// failureRules returns the rules that stand for the policy, which may be nil. Kubernetes counts a failure that no rule matches.
func (p *podFailurePolicy) failureRules(d *Document) (rules []spec.FailureRule) {
	for i, written := range cmp.Or(p, &podFailurePolicy{}).Rules {
		var matching []spec.FailureRule
		if written.OnExitCodes != nil {
			matching = written.OnExitCodes.matching(d)
		}
		for j, condition := range written.OnPodConditions {
			matching = append(matching, condition.matching(d, yamldoc.Index(yamldoc.Index(podFailurePath, i)+".onPodConditions", j))...)
		}
		for _, rule := range matching {
			rule.Action = jobActions[written.Action]
			if rule.Action == spec.ActionFailFramework {
				rule.Phrase = "PodFailurePolicy"
			}
			rules = append(rules, rule)
		}
	}
	return append(rules, spec.FailureRule{Action: spec.ActionCount})
}

// matching returns the conditions of the failures that match, as rules with no action.
func (e *onExitCodes) matching(d *Document) []spec.FailureRule {
	var exits, whole spec.FailureRule
	for code := 1; code <= 255; code++ {
		if slices.Contains(e.Values, code) == (e.Operator == "In") {
			exits.ExitCodes, whole.ExitCodes = append(exits.ExitCodes, code), append(whole.ExitCodes, endedBy[code]...)
		}
	}
	if name := e.ContainerName; name != nil {
		exits.Processes = []string{*name}
		if !hasContainer(d, "containers", *name) { // an init container has most likely ended by then
			whole.ExitCodes = nil
		}
	}
	return slices.DeleteFunc([]spec.FailureRule{exits, whole}, func(rule spec.FailureRule) bool { return len(rule.ExitCodes) == 0 })
}

// matching is that of onExitCodes.
func (c podCondition) matching(d *Document, path string) []spec.FailureRule {
	switch {
	case c.String() == "DisruptionTarget=True":
		return []spec.FailureRule{{ExitCodes: slices.Clone(disruptionCodes)}}
	case slices.Contains(conditionsOfAll, c.String()):
		return []spec.FailureRule{{}}
	}
	d.warnf(path, "never matches, since nothing here gives a task the condition %s", yamldoc.Quote(c.String()))
	return nil
}

// hasContainer looks for a name in one of the two lists of a Job's template.
func hasContainer(d *Document, list, name string) bool {
	containers := d.root.Get("spec.template.spec." + list)
	return containers != nil && slices.ContainsFunc(containers.Items, func(c *yamldoc.Node) bool { return textAt(c, "name") == name })
}

func (c *jobChecker) podFailurePolicy() {
	rules := c.PodFailurePolicy.Rules
	c.require(len(rules) <= maxJobRules, podFailurePath, "has %d rules; the limit is %d", len(rules), maxJobRules)
	for i, rule := range rules[:min(len(rules), maxJobRules)] {
		at := yamldoc.Index(podFailurePath, i)
		c.require(jobActions[rule.Action] != "", at+".action", "must be FailJob, FailIndex, Ignore or Count, not %s", yamldoc.Quote(rule.Action))
		c.require(rule.Action != "FailIndex" || c.BackoffLimitPerIndex != nil, at+".action", "FailIndex needs backoffLimitPerIndex")
		c.require((rule.OnExitCodes != nil) != (len(rule.OnPodConditions) > 0), at, "needs exactly one of onExitCodes and onPodConditions")
		if rule.OnExitCodes != nil {
			c.onExitCodes(at+".onExitCodes", rule.OnExitCodes)
		}
		c.onPodConditions(at+".onPodConditions", rule.OnPodConditions)
	}
}

func (c *jobChecker) onExitCodes(path string, e *onExitCodes) {
	const mostValues = 255
	c.require(e.Operator == "In" || e.Operator == "NotIn", path+".operator", "must be In or NotIn, not %s", yamldoc.Quote(e.Operator))
	if name := e.ContainerName; name != nil {
		c.require(hasContainer(c.d, "containers", *name) || hasContainer(c.d, "initContainers", *name),
			path+".containerName", "the template has no container %s", yamldoc.Quote(*name))
	}
	path += ".values"
	c.require(len(e.Values) >= 1 && len(e.Values) <= mostValues, path, "must have from 1 to %d exit codes, not %d", mostValues, len(e.Values))
	c.require(e.Operator != "In" || !slices.Contains(e.Values, 0), path, "cannot have 0 with the operator In, since 0 is a success")
	for i := 1; i < len(e.Values); i++ {
		c.require(e.Values[i-1] < e.Values[i], path, "must be in rising order with none twice, and has %d after %d", e.Values[i], e.Values[i-1])
	}
}

var qualifiedName = lazy.Regexp(`^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-\w.]*[A-Za-z0-9])?$`)

func (c *jobChecker) onPodConditions(path string, conditions []podCondition) {
	c.require(len(conditions) <= maxJobRules, path, "has %d conditions; the limit is %d", len(conditions), maxJobRules)
	for i, condition := range conditions {
		at := yamldoc.Index(path, i)
		c.require(qualifiedName().MatchString(condition.Type), at+".type", "must be a name such as DisruptionTarget, not %s", yamldoc.Quote(condition.Type))
		c.require(condition.Type != "Initialized", at+".type", "Initialized is not supported; use onExitCodes, with an init container's name as containerName")
		c.require(slices.Contains([]string{"", "True", "False", "Unknown"}, condition.Status), at+".status",
			"must be True, False or Unknown, not %s", yamldoc.Quote(condition.Status))
	}
}
