package spec

import "slices"

// FailureRule classifies the failed tasks that it matches. It matches when every condition that it sets holds.
// Without an Action it must set ExitCodes, Signals or Message, and it leaves alone the codes that have a fixed meaning.
type FailureRule struct {
	// TaskRoles narrows the rule to the tasks of these roles.
	TaskRoles []string `json:"taskRoles,omitempty"`
	// Processes narrows it to the tasks that were failed by the exit of one of these processes.
	Processes []string `json:"processes,omitempty"`
	// ExitCodes are from 1 to 255, or the codes of a task that passed a limit: CodeUnhealthy, CodeDiskLimit, CodeTimedOut
	// and CodeMemoryLimit. A rule with an Action may also have those with a fixed meaning: CodeTransientFailure,
	// CodeTransientConflict, CodePermanentFailure, CodeKilledExternally, CodeDrained, CodeLost and CodePreempted.
	ExitCodes []int `json:"exitCodes,omitempty"`
	// Signals are names such as SIGKILL, or Linux's numbers, in place of ExitCodes. Signal N is seen as exit code 128+N.
	Signals []Signal `json:"signals,omitempty"`
	// Message is an unanchored RE2 expression, tried on the diagnostics and on the log tail.
	Message string `json:"message,omitempty"`

	// Attributes are given to the failure. They are Transient, with or without Conflict, or else
	// Permanent. With none, the failure is of unknown type.
	Attributes []Attribute `json:"attributes,omitempty"`
	// Action says what is done about the failure, in place of Attributes, and with or without RetryPolicy.FancyRetryPolicy.
	Action FailureAction `json:"action,omitempty"`
	// Code replaces the failure's own. The codes -1299 to 0 and 200 to 219 are reserved.
	Code int `json:"code,omitempty"`
	// Phrase replaces the failure's own.
	Phrase string `json:"phrase,omitempty"`
}

// FailureAction is what a FailureRule does about a failure.
type FailureAction string

const (
	// ActionIgnore retries the task, against neither RetryPolicy.MaxRetryCount nor RunPolicy.BackoffLimit.
	ActionIgnore FailureAction = "Ignore"
	// ActionCount retries the task as far as those two allow.
	ActionCount FailureAction = "Count"
	// ActionFailTask does not retry the task. The completion policy may tolerate the failed task.
	ActionFailTask FailureAction = "FailTask"
	// ActionFailFramework fails the Framework, whatever its completion policy tolerates.
	ActionFailFramework FailureAction = "FailFramework"
)

var (
	limitCodes      = []int{CodeUnhealthy, CodeDiskLimit, CodeTimedOut, CodeMemoryLimit}
	disruptionCodes = []int{CodeKilledExternally, CodeDrained, CodeLost, CodePreempted}
)

// HasFixedMeaning reports whether only a FailureRule with an Action applies to a code.
func HasFixedMeaning(code int) bool {
	return code == CodeTransientFailure || code == CodeTransientConflict || code == CodePermanentFailure || slices.Contains(disruptionCodes, code)
}

func (c *checker) failureRule(path string, rule FailureRule) {
	c.require(len(rule.ExitCodes) > 0 || len(rule.Signals) > 0 || rule.Message != "" || rule.Action != "", path, "needs exitCodes, signals or message, or an action")
	c.require(len(rule.ExitCodes) == 0 || len(rule.Signals) == 0, path+".signals", "cannot hold together with exitCodes; write two rules")
	for i, role := range rule.TaskRoles {
		c.require(c.roles[role] != nil, item(path+".taskRoles", i), "there is no task role %q", role)
	}
	for i, process := range rule.Processes {
		c.require(c.hasProcess(process), item(path+".processes", i), "no task has a process %q", process)
	}
	for i, code := range rule.ExitCodes {
		at := item(path+".exitCodes", i)
		c.require(code >= 1 && code <= 255 || slices.Contains(limitCodes, code) || slices.Contains(disruptionCodes, code),
			at, "must be from 1 to 255, or one of %v, not %d", slices.Concat(limitCodes, disruptionCodes), code)
		c.require(rule.Action != "" || !HasFixedMeaning(code), at, "%d has a fixed meaning, which only a rule with an action overrides", code)
	}
	for i, signal := range rule.Signals {
		c.require(signal.Number() > 0, item(path+".signals", i), "%q is not a signal such as SIGKILL or 9", signal)
	}
	c.pattern(path+".message", rule.Message)

	attributes := slices.Sorted(slices.Values(rule.Attributes))
	c.require(len(attributes) == 0 || slices.Equal(attributes, []Attribute{Transient}) ||
		slices.Equal(attributes, []Attribute{Permanent}) || slices.Equal(attributes, []Attribute{Conflict, Transient}),
		path+".attributes", "must be [Transient], [Transient, Conflict], [Permanent] or empty, not %v", rule.Attributes)
	c.require(slices.Contains([]FailureAction{"", ActionIgnore, ActionCount, ActionFailTask, ActionFailFramework}, rule.Action),
		path+".action", "must be Ignore, Count, FailTask or FailFramework, not %q", rule.Action)
	c.require(rule.Action == "" || len(attributes) == 0, path+".action", "cannot be combined with attributes")
	c.ownCode(path+".code", rule.Code)
}

// hasProcess reports whether any TaskRole has a process of that name.
func (c *checker) hasProcess(name string) bool {
	if c.processNames == nil {
		c.processNames = map[string]bool{}
		for _, role := range c.roles {
			if len(role.Task.Processes) == 0 {
				c.processNames[MainProcess] = true
			}
			for i := range role.Task.Processes {
				c.processNames[role.Task.Processes[i].Name] = true
			}
		}
	}
	return c.processNames[name]
}
