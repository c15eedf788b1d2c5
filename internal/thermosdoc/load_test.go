package thermosdoc

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"testing"
)

var assignment = Assignment{TaskID: "id", Hostname: "host", User: "me", Instance: 7, Ports: map[string]int{"http": 80}}

func withCommand(command string) string {
	quoted, _ := json.Marshal(command)
	return `{"role":"r","name":"job","metadata":[{"key":"k","value":"v"}],"constraints":{"host":"limit:1"},
		"announce":{"portmap":{"web":"http","fixed":"8"}},
		"task":{"name":"t","resources":{"cpu":1,"ram":2,"disk":3},
		"processes":[{"name":"a","cmdline":` + string(quoted) + `},{"name":"b","cmdline":"{{name}} {{role}}"}]}}`
}

func TestReferencesExpandAsInThermos(t *testing.T) {
	for command, want := range map[string]string{
		"{{name}} {{.name}} {{self.name}} {{task.name}} {{super.name}}":             "a a a t job",
		"{{instance}} {{mesos.instance}} {{mesos.hostname}}":                        "7 7 host",
		"{{thermos.user}} {{thermos.task_id}}":                                      "me id",
		"{{thermos.ports[http]}} {{thermos.ports[web]}} {{thermos.ports[fixed]}}":   "80 80 8",
		"{{resources.cpu}} {{daemon}} {{update_config.watch_secs}}":                 "1.0 False 45",
		"{{metadata[0].value}} {{constraints[host]}} {{processes[-1].cmdline}}":     "v limit:1 b r",
		"{{{role}}} {{&name}} {{&name&}} {{&&role}}":                                "{r} a a r",
		"{{&&&&&&&&foo}} {{&&&&&&&&&foo}} {{&&&&&&&&&&foo}} {{}} {\"a\":{\"b\":1}}": `{{foo}} {{foo}} {{&foo}} {{}} {"a":{"b":1}}`,
	} {
		plan, fault := Load(withCommand(command), assignment)
		if fault != nil {
			t.Errorf("%s: %v", command, fault)
		} else if got := plan.Processes[0].Cmdline; got != want {
			t.Errorf("%s: got %q, want %q", command, got, want)
		}
	}
}

func TestBadDocumentsEndAsInThermos(t *testing.T) {
	edit := func(old, with string) string { return strings.Replace(withCommand("x"), old, with, 1) }
	for _, c := range []struct{ data, want string }{
		{"", rejectPrefix + "Task did not have a thermos config!"},
		{"{}", crashMessage},
		{"5", crashMessage},
		{`{"task":{}}`, crashMessage},
		{withCommand("{{a\nb}}"), crashMessage},
		{withCommand("{{cmdline}}"), crashMessage},
		{withCommand("{{thermos.ports.x}}"), crashMessage},
		{withCommand("{{&&&foo}}"), rejectPrefix + invalidPrefix + "Unexpected unbound refs: {{foo}}."},
		{withCommand("{{&&&&&foo}}"), runnerPrefix},
		{edit(`"name":"a",`, ""), crashMessage},
		{edit(`"web":"http"`, `"web":"www","www":"web"`), crashMessage},
		{edit(`"key":"k"`, `"key":"k","more":1`), crashMessage},
		{edit(`"role":"r"`, `"role":null`), rejectPrefix + "Cannot coerce 'None' to String"},
		{edit(`"ram":2`, `"ram":"0.5"`), rejectPrefix + "Cannot coerce '0.5' to Integer"},
		{edit(`"name":"a"`, `"name":"a","logger":null`), rejectPrefix + "Expected dictionary argument, got None"},
		{edit(`"name":"a"`, `"name":"a","logger":{"mode":"x"}`), rejectPrefix + "Enum_standard_rotate only accepts the following values"},
		{edit(`,"cmdline":"x"`, ""), rejectPrefix + invalidPrefix +
			"Failed to fully evaluate task: Task[processes] failed: Element in ProcessList failed check: Process[cmdline] is required."},
		{strings.Replace(withCommand("{{mesos.instance}}"), "{", `{"instance":1,`, 1), rejectPrefix + "the older form"},
	} {
		if _, fault := Load(c.data, assignment); fault == nil || !strings.HasPrefix(fault.Message, c.want) {
			t.Errorf("%s:\ngot  %#v\nwant %s", c.data, fault, c.want)
		}
	}
}

func TestAnAssignedPortBeatsAnAlias(t *testing.T) {
	a := assignment
	a.Ports = map[string]int{"http": 80, "web": 81}
	plan, fault := Load(withCommand("x"), a)
	if fault != nil {
		t.Fatal(fault)
	}
	if want := map[string]int{"http": 80, "web": 81, "fixed": 8}; !maps.Equal(plan.Ports, want) {
		t.Errorf("got %v, want %v", plan.Ports, want)
	}
}

func TestExpansionIsBounded(t *testing.T) {
	var levels []string
	for i := range 40 {
		levels = append(levels, fmt.Sprintf(`"%d":"{{task_links[%d]}}{{task_links[%[2]d]}}"`, i, i+1))
	}
	doubling := strings.Replace(withCommand("{{task_links[0]}}"), "{", `{"task_links":{`+strings.Join(levels, ",")+`,"40":"x"},`, 1)
	for _, data := range []string{doubling, withCommand("{{cmdline}}{{cmdline}}"), withCommand("{{task}}{{task}}")} {
		if _, fault := Load(data, assignment); fault == nil || fault.Message != crashMessage {
			t.Errorf("got %v", fault)
		}
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(withCommand("{{thermos.ports[web]}} {{&name}}"))
	f.Add(`{"instance":1,"lifecycle":{"http":{}},"health_check_config":{"health_checker":{"shell":{}}},"task":{"name":"t","processes":[]}}`)
	f.Fuzz(func(t *testing.T, data string) {
		plan, fault := Load(data, assignment)
		if fault == nil && !json.Valid(plan.TaskJSON) || fault != nil && (fault.Message == "" || fault.Reason == "") {
			t.Errorf("got %+v, %#v", plan, fault)
		}
	})
}
