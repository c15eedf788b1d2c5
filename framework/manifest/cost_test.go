package manifest

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

// numbered joins n copies of a format with commas, each with its number.
func numbered(n int, format string) string {
	var items []string
	for i := range n {
		items = append(items, strings.ReplaceAll(format, "#", fmt.Sprint(i)))
	}
	return strings.Join(items, ",")
}

// sharedTask returns a spec with these further fields, whose task roles share one task by an anchor.
func sharedTask(roles int, task, fields string) string {
	return header + "x-task: &task {" + task + "}\nspec: {taskRoles: [" + numbered(roles, "{name: r#, task: *task}") + "], " + fields + "}"
}

func withProcesses(n int) string { return "processes: [" + numbered(n, "{name: p#, command: x}") + "]" }

func overValues(name, values, task string) string {
	return "apiVersion: substorm/v1\nkind: Experiment\nmetadata: {name: " + name + "}\nspec:\n" +
		"  objective: {type: minimize, objectiveMetricName: loss}\n  algorithm: {algorithmName: random}\n" +
		"  parameters: [{name: a, parameterType: categorical, feasibleSpace: {list: [" + values + "]}}]\n" +
		"  trialTemplate: {trialSpec: {apiVersion: substorm/v1, kind: Framework, spec: {taskRoles: [{name: r, task: {" + task + "}}]}}}\n"
}

// validate does what a submission does before it stores anything.
func validate(text string) error {
	documents, err := Read(strings.NewReader(text), "f.yaml", Options{})
	for _, d := range documents {
		if err == nil && d.Framework != nil {
			err = d.Locate(framework.Validate(d.Framework))
		}
	}
	return err
}

// The bytes that are allocated stand for the work, since they do not depend on the machine's load.
func TestSharingByAnchorsDoesNotMakeValidationCostly(t *testing.T) {
	slow.Test(t)
	if slow.UnderRaceDetector() {
		t.Skip("the race detector empties sync.Pools at random, so the bytes allocated mean nothing")
	}
	const placeholder = "command: '${trialParameters.a}'"
	var experiments []string
	for i := range 200 {
		experiments = append(experiments, overValues(fmt.Sprint("e", i), numbered(100, "#"), placeholder))
	}
	for name, c := range map[string]struct {
		text      string
		megabytes uint64
	}{
		"processes":        {sharedTask(100, withProcesses(100), ""), 600},
		"variables":        {sharedTask(10, withProcesses(20)+", env: {"+numbered(2000, "V#: x")+"}", ""), 120},
		"roster templates": {sharedTask(200, "command: x, roster: {env: {A: '"+strings.Repeat("{{count r1}}", 1000)+"'}}", "barrier: {}"), 60},
		"Experiments":      {strings.Join(experiments, "---\n"), 600},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := validate(c.text)
		runtime.ReadMemStats(&after)
		if used := (after.TotalAlloc - before.TotalAlloc) >> 20; err != nil || used > c.megabytes {
			t.Errorf("%s: allocated %d MB, want at most %d; error %v", name, used, c.megabytes, err)
		}
	}
}

func TestWhatWouldCostTooMuchIsRefusedWithItsLimit(t *testing.T) {
	slow.Test(t)
	tasks := func(n int, task string) string {
		return header + fmt.Sprintf("spec: {taskRoles: [{name: r, taskNumber: %d, task: {%s}}]}", n, task)
	}
	const limit, placeholder = "constraints: {host: 'limit:1'}, ", "${trialParameters.a}"
	for want, text := range map[string]string{
		"taskNumber: is too many for the one Aurora job":    tasks(4000, limit+withProcesses(70)),
		"taskNumber: brings the scripts of all tasks past":  tasks(250_000, withProcesses(70)),
		"task: brings the scripts of all task roles past":   sharedTask(300, withProcesses(100), ""),
		"is one of too many":                                tasks(1, "command: x, env: {"+numbered(20_000, "V#: x")+"}"),
		"failureRules: has 1001 rules":                      sharedTask(1, "command: x", "failureRules: ["+numbered(1001, "{exitCodes: [1]}")+"]"),
		"past the limit of 20000 characters and classes":    sharedTask(1, "command: x", "failureRules: ["+numbered(21, "{message: 'a{1000}'}")+"]"),
		"patterns[0]: brings the regular expressions":       sharedTask(1, "command: x", "metrics: {patterns: [(a)(b)"+strings.Repeat(`\pL`, 6000)+"]}"),
		"roster.files: has 1001 files":                      sharedTask(1, "command: x, roster: {files: {"+numbered(1001, "f#: x")+"}}", "barrier: {}"),
		"envFrom: has 1001 sources":                         tasks(1, "processes: [{name: p, command: x, envFrom: ["+numbered(1001, "{path: /#}")+"]}]"),
		"past the limit of 2000 placeholders":               overValues("e", "x", "command: '"+strings.Repeat(placeholder, 2001)+"'"),
		"that are put into a trial past the limit of 4 MiB": overValues("e", strings.Repeat("x", 100_000), "command: '"+strings.Repeat(placeholder, 50)+"'"),
	} {
		wantError(t, validate(text), "f.yaml:", want)
	}
	for _, text := range []string{tasks(4000, limit+"image: python, "+withProcesses(2)), tasks(250_000, "image: python, command: x")} {
		if err := validate(text); err != nil {
			t.Error(err)
		}
	}
}

func TestAQueueFileThatWouldCostTooMuchIsRefused(t *testing.T) {
	for want, text := range map[string]string{
		"lists 101 partitions":               "partitions: [" + numbered(101, "{name: p#}") + "]",
		"past the limit of 20000 characters": "partitions: [{queues: [{name: a}], placementrules: [" + numbered(21, "{name: user, filter: {users: ['a{1000}']}}") + "]}]",
	} {
		_, _, err := ReadQueues(strings.NewReader(text), "q.yaml")
		wantError(t, err, "q.yaml:1:", want)
	}
}
