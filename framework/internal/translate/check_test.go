package translate_test

import (
	"errors"
	"fmt"
	"math"
	"sort"
	"strings"
	"testing"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/internal/translate"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

func expectFault(t *testing.T, f *spec.Framework, path string) {
	t.Helper()
	var fault *spec.FieldError
	if err := translate.Check(f); !errors.As(err, &fault) || fault.Field != path {
		t.Errorf("got %.300v, want a fault in %s", err, path)
	}
}

func TestCheckNamesTheField(t *testing.T) {
	t.Parallel()
	long, nothing := strings.Repeat("é", 20_000), spec.Shell("true")
	var many []spec.Process
	for i := range 100 {
		many = append(many, spec.Process{Name: fmt.Sprint("p", i), Command: nothing})
	}
	token := map[string]string{"TOKEN": "/t"}
	for _, c := range []struct {
		field string
		task  spec.Task
	}{
		{"command", spec.Task{Command: spec.Shell(long)}},
		{"command", spec.Task{Command: spec.Exec("echo", strings.Split(long, "")...)}},
		{"env.B", spec.Task{Env: map[string]string{"A": long[:16_000], "B": long[:18_000]}}},
		{"workingDir", spec.Task{WorkingDir: long}},
		{"envFromFile.A", spec.Task{EnvFromFile: map[string]string{"A": long}}},
		{"envFromFile.UID", spec.Task{EnvFromFile: map[string]string{"UID": "/t"}}},
		{"healthCheck.command", spec.Task{HealthCheck: &spec.HealthCheck{Command: spec.Shell(long)}}},
		{"processes", spec.Task{Processes: many, Env: map[string]string{"A": long[:2000]}}},
		{"processes[1].env.A", spec.Task{Processes: []spec.Process{many[0], {Name: "b", Command: nothing, Env: map[string]string{"A": long}}}}},
		{"processes[0].command", spec.Task{Processes: []spec.Process{{Name: "a", Command: spec.Exec(strings.Repeat("$(FC_POD_UID)", 2000)), ExpandVariables: true}}}},
		{"processes[0].env.a.b", spec.Task{EnvFromFile: token, Processes: []spec.Process{
			{Name: "a", Command: nothing, Env: map[string]string{"a.b": "$(TOKEN)"}, ExpandVariables: true},
		}}},
		{"image", spec.Task{Image: "python:"}},
		{"image", spec.Task{Image: "python@latest"}},
		{"constraints.dedicated", spec.Task{Constraints: map[string]spec.Constraint{"dedicated": {Limit: 1}}}},
		{"constraints.dedicated", spec.Task{Constraints: map[string]spec.Constraint{"dedicated": {Values: []string{"other/db"}}}}},
		{"files[0]", spec.Task{Files: []spec.File{{Path: ".healthchecksnooze", Content: []byte{}}}}},
		{"files[0]", spec.Task{Files: []spec.File{{Path: "a/" + long[:256], Content: []byte{}}}}},
		{"fetch[0]", spec.Task{Fetch: []spec.Fetch{{URI: "https://example.com/"}}}},
		{"fetch[0]", spec.Task{Fetch: []spec.Fetch{{URI: "https://example.com/.thermos_profile"}}}},
		{"fetch[0]", spec.Task{Fetch: []spec.Fetch{{URI: "hdfs://example.com/it's"}}}},
		{"processes[0].image", spec.Task{Processes: []spec.Process{{Name: "a", Image: "python:"}}}},
	} {
		if c.task.Command.IsZero() && c.task.Processes == nil {
			c.task.Command = nothing
		}
		expectFault(t, frameworkOf(t, c.task), "spec.taskRoles[0].task."+c.field)
	}

	f := frameworkOf(t, spec.Task{Command: nothing})
	for _, dir := range []string{"/a/{{FC_TASK_INDEX}}", "/" + long} {
		f.Spec.SharedDir = dir
		expectFault(t, f, "spec.sharedDir")
	}
	f.Spec.Aurora.Role = strings.Repeat("r", 200)
	expectFault(t, f, "spec.aurora.role")
}

func TestWhatPassesCheckTranslatesAnywhere(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	site := translate.Site{Endpoint: strings.Repeat("h", 253) + ":65535", SharedDir: "/" + strings.Repeat("é", 511)}
	launch := record.Launch{
		Name: "job", TaskRole: "worker", FirstIndex: 249_999, Count: 1, FrameworkAttempt: math.MaxInt32, TaskAttempt: math.MaxInt32, Generation: math.MaxInt64,
	}
	for _, processes := range []int{1, 8} {
		sized := func(n int) *spec.Framework {
			task := spec.Task{Env: map[string]string{"A": strings.Repeat("a", n)}, Files: manyFiles(3, 5000), Ports: []string{"a", "b"}}
			for i := range processes {
				task.Processes = append(task.Processes, spec.Process{Name: fmt.Sprint("p", i), Command: spec.Shell("true")})
			}
			return frameworkOf(t, task)
		}
		longest := sort.Search(200_000, func(n int) bool {
			f := sized(n)
			f.Metadata.UID, f.Spec.Aurora.Role = "", ""
			for i := range f.Spec.TaskRoles[0].Task.Files {
				f.Spec.TaskRoles[0].Task.Files[i].Content = nil
			}
			return translate.Check(f) != nil
		}) - 1
		if longest < min(115_000, 480_000/processes) {
			t.Fatalf("with %d processes, a variable may have only %d bytes", processes, longest)
		}
		jobOf(t, sized(longest), launch, site)
	}
}
