package record_test

import (
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/internal/storetest"
	"github.com/substorm-dev/substorm/framework/spec"
)

func running(index int) spec.TaskStatus {
	at := storetest.Epoch.Add(time.Duration(index))
	return spec.TaskStatus{
		Index: index, Generation: 1, State: spec.StateAttemptRunning, TransitionTime: at,
		AttemptStatus: spec.TaskAttemptStatus{
			StartTime: at, RunTime: at, AuroraJob: "job", AuroraInstance: index, AuroraTaskID: fmt.Sprint("id-", index), AuroraStatus: "RUNNING", Host: "agent",
		},
	}
}

// checkKept changes the second of three tasks, and makes sure that all come back as they should be.
func checkKept(t *testing.T, change func(*spec.TaskStatus)) {
	t.Helper()
	want := []spec.TaskStatus{running(0), running(1), running(2)}
	var tasks record.Tasks
	for i := range want {
		tasks.Append(&want[i])
	}
	change(&want[1])
	change(tasks.Open(1))
	tasks.Pack()
	if got := tasks.All(); !reflect.DeepEqual(got, want) {
		t.Errorf("packing has changed the tasks:\n%s", cmp.Diff(want, got))
	}
}

// A field that is added to a task's status is tried too, and must be packed or make the task stay whole.
func TestPackingKeepsEveryField(t *testing.T) {
	filled := reflect.ValueOf(storetest.Filled[spec.TaskStatus](1))
	var try func(path []int, fields reflect.Type)
	try = func(path []int, fields reflect.Type) {
		for field := range fields.Fields() {
			path := append(path[:len(path):len(path)], field.Index...)
			if field.Type.Kind() == reflect.Struct && field.Type != reflect.TypeFor[time.Time]() {
				try(path, field.Type)
				continue
			}
			t.Run(field.Name, func(t *testing.T) {
				for _, value := range []reflect.Value{filled.FieldByIndex(path), reflect.Zero(field.Type)} {
					checkKept(t, func(task *spec.TaskStatus) { reflect.ValueOf(task).Elem().FieldByIndex(path).Set(value) })
				}
			})
		}
	}
	try(nil, filled.Type())
}

func TestPackingKeepsEveryTime(t *testing.T) {
	for _, at := range []time.Time{time.Unix(0, 0).UTC(), time.Now(), storetest.Epoch.In(time.FixedZone("", 3600)), storetest.Epoch.AddDate(500, 0, 0)} {
		checkKept(t, func(task *spec.TaskStatus) { task.AttemptStatus.RunTime = at })
	}
}

func TestOnlyEqualSuccessesShareTheirOutcome(t *testing.T) {
	var tasks record.Tasks
	for index, diagnostics := range []string{"", "", "late"} {
		task := running(index)
		task.State = spec.StateCompleted
		task.AttemptStatus.CompletionStatus = &spec.CompletionStatus{Type: spec.CompletionType{Name: spec.TypeSucceeded}, Diagnostics: diagnostics}
		tasks.Append(&task)
	}
	outcome := func(index int) *spec.CompletionStatus { return tasks.Get(index).AttemptStatus.CompletionStatus }
	if outcome(0) != outcome(1) || outcome(2).Diagnostics != "late" {
		t.Errorf("the outcomes are %p, %p and %+v", outcome(0), outcome(1), outcome(2))
	}
}
