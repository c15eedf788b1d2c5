package cli

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/explain"
)

// fewSandboxes is how many of an array's sandboxes a command opens unasked.
const fewSandboxes = 256

// arrayLines are clean lines on how far each array has come.
func arrayLines(f *framework.Framework) (lines []string) {
	for _, array := range explain.ArraysOf(f, explain.Input{Now: time.Now()}) {
		lines = append(lines, cleanLine(array.Message))
	}
	return append(lines, failedIndexLines(f)...)
}

func failedIndexLines(f *framework.Framework) (lines []string) {
	for _, array := range explain.ArraysOf(f, explain.Input{Now: time.Now()}) {
		if array.FailedMessage != "" {
			lines = append(lines, cleanLine(array.FailedMessage))
		}
	}
	return lines
}

// progressTexts returns, by task role, what follows its name in a view.
func progressTexts(f *framework.Framework) map[string]string {
	texts := map[string]string{}
	for _, role := range f.Status.AttemptStatus.TaskRoleStatuses {
		texts[role.Name] = countsText(role.Counts)
	}
	for _, array := range explain.ArraysOf(f, explain.Input{Now: time.Now()}) {
		texts[array.TaskRole] = strings.TrimPrefix(array.Message, array.TaskRole+": ")
	}
	return texts
}

// largestArray returns the largest array of which a selector picks every task, or nil.
func largestArray(f *framework.Framework, tasks framework.TaskSelector) (largest *framework.TaskRole) {
	for i := range f.Spec.TaskRoles {
		role := &f.Spec.TaskRoles[i]
		isPicked := role.Parallelism != nil && tasks.Index == nil && cmp.Or(tasks.TaskRole, role.Name) == role.Name
		if isPicked && (largest == nil || role.Tasks() > largest.Tasks()) {
			largest = role
		}
	}
	return largest
}

// spareSandboxes keeps a query that names no limit from reading every task of an array.
func (a *app) spareSandboxes(f *framework.Framework, q *framework.LogQuery) {
	array := largestArray(f, q.TaskSelector)
	if array == nil || q.FirstTasks != 0 {
		return
	}
	q.FirstTasks = fewSandboxes
	if array.Tasks() > fewSandboxes {
		a.notef("note: %s has %d tasks, so this is the output of the first %d of each task role; --index picks one, and --first-tasks -1 all",
			array.Name, array.Tasks(), fewSandboxes)
	}
}

// atOnceText follows the number of a Framework's tasks.
func atOnceText(f *framework.Framework) string {
	atOnce := 0
	for i := range f.Spec.TaskRoles {
		atOnce += f.Spec.TaskRoles[i].AtOnce()
	}
	if atOnce == wantedTasks(f) {
		return ""
	}
	return fmt.Sprintf(", at most %d at once", atOnce)
}
