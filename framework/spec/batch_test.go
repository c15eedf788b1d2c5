package spec

import "testing"

func TestValidateTheRulesOfBatchWork(t *testing.T) {
	const rule, policy = "spec.failureRules[0]", "spec.taskRoles[0].frameworkAttemptCompletionPolicy"
	withRule := func(r FailureRule) func(*FrameworkSpec) {
		return func(s *FrameworkSpec) { s.FailureRules = []FailureRule{r} }
	}
	awaited := func(s *FrameworkSpec) { s.TaskRoles[1].DependsOn = []Dependency{{"a", DependencySucceeded}} }
	queue, firstTwo := CompletionPolicy{WorkQueue: true}, CompletionPolicy{SuccessSets: []SuccessSet{{Indices: "0-1"}}}
	for _, c := range []struct {
		path, message string
		policy        CompletionPolicy
		change        func(*FrameworkSpec)
	}{
		{path: rule + ".action", message: "must be Ignore", change: withRule(FailureRule{Action: "FailJob"})},
		{path: rule + ".action", message: "attributes", change: withRule(FailureRule{Action: ActionCount, Attributes: []Attribute{Transient}})},
		{path: rule + ".exitCodes[0]", message: "fixed meaning", change: withRule(FailureRule{ExitCodes: []int{CodeLost}})},
		{path: rule + ".exitCodes[0]", message: "one of", change: withRule(FailureRule{ExitCodes: []int{CodeStopped}, Action: ActionIgnore})},
		{path: rule + ".processes[1]", message: "no task has", change: withRule(FailureRule{Processes: []string{"p", "r"}, Action: ActionCount})},
		{path: "spec.runPolicy.backoffRule", message: "a gang", change: func(s *FrameworkSpec) {
			s.RunPolicy.BackoffRule, s.RestartScope = BackoffFailures, RestartGang
		}},
		{policy + ".successSets[0].indices", "the index 3", CompletionPolicy{SuccessSets: []SuccessSet{{Indices: "3"}}}, nil},
		{policy + ".successSets[0].count", "from 0 to 3", CompletionPolicy{SuccessSets: []SuccessSet{{Count: 4}}}, nil},
		{policy + ".successSets", "the limit is 20", CompletionPolicy{SuccessSets: make([]SuccessSet, 21)}, nil},
		{policy + ".failAtEnd", "afterSuccess", CompletionPolicy{FailAtEnd: true, AfterSuccess: AfterSuccessAwait}, nil},
		{policy + ".workQueue", "another rule", CompletionPolicy{WorkQueue: true, SucceedsWith: FirstTask}, nil},
		{policy + ".workQueue", "barrier", queue, func(s *FrameworkSpec) { s.Barrier = &Barrier{} }},
		{policy + ".workQueue", "-2", queue, func(s *FrameworkSpec) { s.TaskRoles[0].Task.RetryPolicy.MaxRetryCount = RetryAlways }},
		{policy, "retried whole", firstTwo, func(s *FrameworkSpec) { s.TaskRoles[0].KeepSucceeded, s.RetryPolicy.MaxRetryCount = new(true), 1 }},
		{"spec.taskRoles[1].dependsOn[0].state", "work queue", queue, awaited},
		{"spec.taskRoles[1].dependsOn[0].state", "would never start", firstTwo, awaited},
	} {
		f := sample()
		f.Spec.TaskRoles[0].TaskNumber, f.Spec.TaskRoles[0].FrameworkAttemptCompletionPolicy = new(3), c.policy
		if c.change != nil {
			c.change(&f.Spec)
		}
		wantFault(t, f.Validate(), c.path, c.message)
	}
}
