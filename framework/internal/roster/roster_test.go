package roster_test

import (
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/substorm-dev/substorm/framework/internal/roster"
	"github.com/substorm-dev/substorm/framework/spec"
)

// placed has a master, two workers and a third that is scaled away, and two TaskRoles that wait.
func placed() *spec.Framework {
	task := func(index int, host string, ports map[string]int) spec.TaskStatus {
		return spec.TaskStatus{Index: index, DeletionPending: index == 2, AttemptStatus: spec.TaskAttemptStatus{AuroraTaskID: "id-" + host, Host: host, Ports: ports}}
	}
	f := &spec.Framework{Metadata: spec.Metadata{Name: "job", Namespace: "ml"}}
	f.Spec.TaskRoles = []spec.TaskRole{
		{Name: "master", Task: spec.Task{Ports: []string{"rpc"}}},
		{Name: "worker", TaskNumber: new(2), Task: spec.Task{Ports: []string{"rpc", "admin-ui"}}},
		{Name: "late", DependsOn: []spec.Dependency{{Role: "master", State: spec.DependencyRunning}}},
		{Name: "last", DependsOn: []spec.Dependency{{Role: "late", State: spec.DependencySucceeded}}},
	}
	f.Status.AttemptStatus.TaskRoleStatuses = []spec.TaskRoleStatus{
		{Name: "master", TaskStatuses: []spec.TaskStatus{task(0, "fd00::1", map[string]int{"rpc": 10})}},
		{Name: "worker", TaskStatuses: []spec.TaskStatus{
			task(0, "a", map[string]int{"rpc": 20, "admin-ui": 21}),
			task(1, "b", map[string]int{"rpc": 30, "admin-ui": 31}),
			task(2, "c", map[string]int{"rpc": 40, "admin-ui": 41}),
		}},
	}
	return f
}

func check(text, role string) error {
	f := placed()
	_, err := roster.NewChecker(&f.Spec).Check(text, f.Spec.TaskRole(role))
	return err
}

func TestFormsAreFilledIn(t *testing.T) {
	for text, want := range map[string]string{
		"": "",
		"{{hostof worker}} {{each worker \",\"}}{{hostof worker}}{{end}}":        "a 127.0.0.1,a",
		"{{host}} {{port}} {{ port admin-ui }} {{address}} {{address admin-ui}}": "b 30 31 b:30 b:31",
		"{{index}} {{index+1}} {{first}} {{with worker 0}}{{first}}{{end}}":      "1 2 0 1",
		"{{count}} {{count worker}} {{count*4}} {{count*4 worker}}":              "5 2 20 8",
		"{{with master 0}}{{host}} {{address}}{{end}} {{host}}":                  "fd00::1 [fd00::1]:10 b",
		`{"w":[{{each worker ","}}"{{address}}"{{end}}],"t":{"i":{{index}}}}`:    `{"w":["a:20","b:30"],"t":{"i":1}}`,
		`{{each worker}}{{FC_POD_NAME}} slots=2{{"\n"}}{{end}}`:                  "job-worker-0 slots=2\njob-worker-1 slots=2\n",
		`{{each worker "}}"}}{{{index}}}{{end}}`:                                 "{0}}}{1}",
		"{{FC_FRAMEWORK_NAMESPACE}} {{FC_FRAMEWORK_NAME}} {{FC_CONFIGMAP_NAME}}": "ml job job-attempt",
		"{{with worker 0}}{{sandbox}}{{end}}":                                    "http://a:1338/download/id-a",
		"{{needs 5}}{{with master}}{{port}}{{end}}":                              "10",
		"{{FC_TASKROLE_NAME}} {{FC_TASK_INDEX}}":                                 "worker 1",
	} {
		if err := check(text, "worker"); err != nil {
			t.Errorf("%s: %v", text, err)
		}
		if got, err := roster.Expand(text, placed(), "worker", 1); got != want || err != nil {
			t.Errorf("%s gives %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestFaultsAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"a {{hots}} b":                   `"{{hots}}" is not a form`,
		"{{host":                         `"{{host" is not a form`,
		"{{index+9999999}}":              "is not a form",
		`{{"\0"}}`:                       "Go string literal",
		`{{"\x00"}}`:                     "no NUL",
		"{{end}}":                        "has no {{each}}",
		"{{each worker}}":                "{{each worker}} has no {{end}}",
		"{{each worker}}{{each worker}}": "do not nest",
		"{{each ps}}{{end}}":             `no task role "ps"`,
		"{{hostof ps}}":                  `no task role "ps"`,
		"{{count ps}}":                   `no task role "ps"`,
		"{{with worker 2}}{{end}}":       "has 2 tasks",
		"{{with worker}}{{end}}":         "exactly 1 task, not 2",
		"a{{needs 2}}":                   "must come first",
		"{{port http}}":                  "worker has no such port",
		"{{each master}}{{port admin-ui}}{{end}}": "master has no such port",
		"{{each late}}{{host}}{{end}}":            "dependsOn",
	} {
		if err := check(text, "worker"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestARoleThatWaitsIsKnownToThoseThatWaitLonger(t *testing.T) {
	for pair, known := range map[[2]string]bool{{"late", "late"}: true, {"last", "late"}: true, {"last", "worker"}: true, {"late", "last"}: false} {
		if err := check("{{each "+pair[1]+"}}{{host}}{{end}}", pair[0]); (err == nil) != known {
			t.Errorf("%s names %s: %v", pair[0], pair[1], err)
		}
	}
}

func TestAPortThatAnOlderTaskLacksIsAnError(t *testing.T) {
	f := placed()
	f.Spec.TaskRoles[0].Task.Ports = []string{"rpc", "new"}
	if got, err := roster.Expand("{{with master 0}}{{port new}}{{end}}", f, "worker", 0); err == nil {
		t.Errorf("got %q", got)
	}
}

func TestEscapedTextComesBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOf(rapid.SampledFrom([]string{"{", "}", `"`, `\`, "host", "é", "\n"})).Draw(t, "text"), "")
		index := rapid.IntRange(0, 1).Draw(t, "index")
		got, err := roster.Expand(roster.Escape(text)+"{{index}}", placed(), "worker", index)
		if want := text + strconv.Itoa(index); got != want || err != nil {
			t.Fatalf("got %q, %v; want %q", got, err, want)
		}
	})
}
