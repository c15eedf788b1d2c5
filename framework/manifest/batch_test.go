package manifest

import (
	"strings"
	"testing"
)

const neverRestarted = "template: {spec: {restartPolicy: Never, containers: [{name: c, command: [x]}]}}"

func TestAJobThatKubernetesRefuses(t *testing.T) {
	const indexed, four, perIndex = "completionMode: Indexed", "completions: 4", "backoffLimitPerIndex: 1"
	failure := func(rule string) string { return "podFailurePolicy: {rules: [{" + rule + "}]}" }
	codes := func(fields string) string { return failure("action: FailJob, onExitCodes: {" + fields + "}") }
	success := func(rule string) string { return "successPolicy: {rules: [{" + rule + "}]}" }
	many := func(item string) string { return strings.Repeat(item+", ", 21) }
	const rule, successRule = "spec.podFailurePolicy.rules[0]", "spec.successPolicy.rules[0]"
	for _, c := range [][]string{
		{"spec.parallelism: must not be negative", "parallelism: -1"},
		{"spec.parallelism: must be from 0 to 250000", "parallelism: 300000"},
		{"spec.completions: must not be negative", "completions: -1"},
		{"spec.completions: is missing", indexed, "parallelism: 2"},
		{"spec.parallelism: must be at most 100000 in an Indexed Job", indexed, four, "parallelism: 100001"},
		{"spec.backoffLimitPerIndex: needs completionMode: Indexed", perIndex},
		{"spec.backoffLimitPerIndex: must not be negative", indexed, "backoffLimitPerIndex: -1"},
		{"spec.backoffLimitPerIndex: is missing", indexed, four, "maxFailedIndexes: 1"},
		{"spec.maxFailedIndexes: must be at most 4, like completions", indexed, four, perIndex, "maxFailedIndexes: 5"},
		{"spec.maxFailedIndexes: is missing", indexed, perIndex, "completions: 100001"},
		{"spec.maxFailedIndexes: must be at most 10000 with", indexed, perIndex, "completions: 100001", "maxFailedIndexes: 10001"},
		{"spec.podReplacementPolicy: must be Failed or TerminatingOrFailed", "podReplacementPolicy: Never"},
		{"spec.podReplacementPolicy: must be Failed in", "podReplacementPolicy: TerminatingOrFailed", "podFailurePolicy: {}"},
		{"spec.podFailurePolicy.rules: has 21 rules", "podFailurePolicy: {rules: [" + many("{action: Count, onPodConditions: [{type: A}]}") + "]}"},
		{rule + ".action: must be FailJob", failure("action: Fail, onPodConditions: [{type: A}]")},
		{rule + ".action: FailIndex needs", failure("action: FailIndex, onPodConditions: [{type: A}]")},
		{rule + ": needs exactly one", failure("action: Count")},
		{rule + ": needs exactly one", failure("action: Count, onPodConditions: [{type: A}], onExitCodes: {operator: In, values: [1]}")},
		{rule + ".onExitCodes.operator: must be In or NotIn", codes("values: [1]")},
		{rule + ".onExitCodes.containerName: the template has no container", codes("operator: In, values: [1], containerName: d")},
		{rule + ".onExitCodes.values: must have from 1 to 255", codes("operator: In")},
		{rule + ".onExitCodes.values: cannot have 0", codes("operator: In, values: [0, 1]")},
		{rule + ".onExitCodes.values: must be in rising order", codes("operator: In, values: [2, 1]")},
		{rule + ".onExitCodes.values: must be in rising order", codes("operator: NotIn, values: [1, 1]")},
		{rule + ".onPodConditions: has 21 conditions", failure("action: Count, onPodConditions: [" + many("{type: A}") + "]")},
		{rule + ".onPodConditions[0].type: must be a name", failure("action: Count, onPodConditions: [{type: a b}]")},
		{rule + ".onPodConditions[0].status: must be True", failure("action: Count, onPodConditions: [{type: A, status: Maybe}]")},
		{"spec.successPolicy: needs completionMode: Indexed", success("succeededCount: 1")},
		{"spec.successPolicy.rules: must have from 1 to 20", indexed, "successPolicy: {}"},
		{"spec.successPolicy.rules: must have from 1 to 20", indexed, "successPolicy: {rules: [" + many("{succeededCount: 1}") + "]}"},
		{successRule + ": needs succeededIndexes or succeededCount", indexed, success("")},
		{successRule + ".succeededCount: must be at most 4", indexed, four, success("succeededCount: 5")},
		{successRule + ".succeededCount: must be at most 2", indexed, four, success("succeededCount: 3, succeededIndexes: 1-2")},
		{successRule + ".succeededCount: must be at most 0", indexed, four, success("succeededCount: 1, succeededIndexes: ''")},
		{successRule + ".succeededIndexes: has the index 4", indexed, four, success("succeededIndexes: 0-4")},
		{successRule + ".succeededIndexes: must be in rising order", indexed, four, success("succeededIndexes: '0-2,2'")},
		{successRule + `.succeededIndexes: has "1-1"`, indexed, four, success("succeededIndexes: 1-1")},
		{successRule + `.succeededIndexes: has "0--1"`, indexed, four, success("succeededIndexes: 0--1")},
		{successRule + `.succeededIndexes: has " 1"`, indexed, four, success("succeededIndexes: '0, 1', succeededCount: 0")},
	} {
		_, err := Read(strings.NewReader(kubeflow("Job", append(c[1:], neverRestarted)...)), "f.yaml", Options{})
		if err == nil || !strings.Contains(err.Error(), ": "+c[0]) || len(fileError("", err).Faults()) != 1 {
			t.Errorf("%q gives %v, want only %q", c[1:], err, c[0])
		}
	}
	_, err := Read(strings.NewReader(kubeflow("Job", strings.Replace(neverRestarted, "Never", "OnFailure", 1), "podFailurePolicy: {}")), "f.yaml", Options{})
	wantError(t, err, "f.yaml:5: spec.template.spec.restartPolicy: must be Never in", "")
}

func TestTheWarningsOfJobs(t *testing.T) {
	for _, c := range [][]string{
		{"spec.podFailurePolicy.rules[0].onPodConditions[0]", "podFailurePolicy: {rules: [{action: FailJob, onPodConditions: [{type: ConfigIssue}]}]}"},
		{"spec.parallelism", "parallelism: 0"},
		{"spec.parallelism", "parallelism: 0", "completions: 2"},
		{"", "completions: 0"},
		{"", "completionMode: Indexed", "completions: 2", "backoffLimitPerIndex: 0", "maxFailedIndexes: 2"},
	} {
		var fields []string
		for _, warning := range readOne(t, kubeflow("Job", append(c[1:], neverRestarted)...), Options{}).Warnings {
			fields = append(fields, warning.Field)
		}
		same(t, c[0], strings.Join(fields, " "))
	}
}
