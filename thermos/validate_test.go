package thermos_test

import (
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/internal/testkit/thermostest"
	"github.com/substorm-dev/substorm/thermos"
)

func TestValidationAgreesWithTheRecordings(t *testing.T) {
	// Thermos runs these, but not as they are written.
	misleading := map[string]bool{"name-duplicate": true, "order-all-unknown": true}
	for _, c := range thermostest.Cases(t) {
		last := c.Observed.Statuses[len(c.Observed.Statuses)-1]
		bad := c.Observed.Crashed || strings.HasPrefix(last.Message, "Could not deserialize") || misleading[c.Name]
		e, err := thermos.Decode(c.Data())
		if err == nil {
			err = e.Validate()
		}
		if bad != (err != nil) {
			t.Errorf("%s: got %v, but: %s", c.Name, err, c.Shows)
		}
	}
}

type edit = func(*thermos.Executor)

func process(change func(*thermos.Process)) edit {
	return func(e *thermos.Executor) { change(&e.Task.Processes[0]) }
}

func command(text string) edit { return process(func(p *thermos.Process) { p.Cmdline = text }) }
func name(text string) edit    { return process(func(p *thermos.Process) { p.Name = text }) }

func health(h thermos.HealthCheck) edit  { return func(e *thermos.Executor) { e.HealthCheck = &h } }
func lifecycle(l thermos.Lifecycle) edit { return func(e *thermos.Executor) { e.Lifecycle = &l } }

func extra(key, value string) edit {
	return func(e *thermos.Executor) { e.Extra = map[string]json.RawMessage{key: json.RawMessage(value)} }
}

// graph has the regular a and b, the daemon d, the ephemeral e and the final f.
func graph(maxConcurrency int, order ...[]string) edit {
	return func(e *thermos.Executor) {
		e.Task.Order, e.Task.MaxConcurrency = order, maxConcurrency
		e.Task.Processes = append(e.Task.Processes,
			thermos.Process{Name: "b", Cmdline: "true"},
			thermos.Process{Name: "d", Cmdline: "true", Daemon: true},
			thermos.Process{Name: "e", Cmdline: "true", Ephemeral: true},
			thermos.Process{Name: "f", Cmdline: "true", Final: true})
	}
}

func TestValidationNamesTheFieldAndTheReason(t *testing.T) {
	const (
		first   = "task.processes[0]"
		order   = "task.constraints[0].order"
		checker = "health_check_config.health_checker"
	)
	for _, c := range []struct {
		edit          edit
		field, reason string
	}{
		{func(e *thermos.Executor) { *e = thermos.Executor{} }, "task.processes", "needs a process"},
		{process(func(p *thermos.Process) { p.Final = true }), "task.processes", "not final"},
		{func(e *thermos.Executor) { e.Task.Resources = thermos.Resources{} }, "task.resources.cpu", "greater than zero"},
		{func(e *thermos.Executor) { e.Task.Resources.CPU = math.NaN() }, "task.resources.cpu", "finite"},
		{func(e *thermos.Executor) { e.Task.Resources.RAM = -1 }, "task.resources.ram", "greater than zero"},
		{func(e *thermos.Executor) { e.Task.Resources.Disk = 0 }, "task.resources.disk", "greater than zero"},
		{func(e *thermos.Executor) { e.Task.Resources.GPU = -1 }, "task.resources.gpu", "negative"},
		{func(e *thermos.Executor) { e.Task.MaxFailures = -2 }, "task.max_failures", "negative"},
		{func(e *thermos.Executor) { e.Task.MaxConcurrency = -1 }, "task.max_concurrency", "negative"},
		{func(e *thermos.Executor) { e.Task.FinalizationWait = -time.Second }, "task.finalization_wait", "negative"},
		{func(e *thermos.Executor) { e.Task.FinalizationWait = 30 }, "task.finalization_wait", "whole seconds, not 30ns"},
		{func(e *thermos.Executor) { e.Task.Name = "{{name}}" }, "task.name", "never finish"},
		{func(e *thermos.Executor) { e.Role = "{{ x }}" }, "role", "crashes"},
		{func(e *thermos.Executor) { e.Contact = "\xff" }, "contact", "not UTF-8"},

		{name(""), first + ".name", "empty"},
		{name(".a"), first + ".name", "dot"},
		{name("a/b"), first + ".name", "slash"},
		{name("100%"), first + ".name", "the task is lost"},
		{name("é"), first + ".name", "ASCII"},
		{name(strings.Repeat("n", 244)), first + ".name", "244 bytes"},
		{func(e *thermos.Executor) { graph(0)(e); name("b")(e) }, "task.processes[1].name", "repeats"},

		{command(""), first + ".cmdline", "required"},
		{command("echo é"), first + ".cmdline", "not ASCII at byte 5"},
		{command("echo \xff"), first + ".cmdline", "Quote"},
		{command("echo " + thermos.Quote(thermos.Quote("a\x00b"))), first + ".cmdline", "NUL"},
		{command(strings.Repeat("x", 131072)), first + ".cmdline", "131072 bytes"},
		{command(strings.Repeat("x", 131040) + thermos.TaskIDRef), first + ".cmdline", "can expand"},
		{command("echo {{.State}}"), first + ".cmdline", "unknown reference {{State}}"},
		{command("echo ${{a}}"), first + ".cmdline", "unknown reference {{a}}"},
		{command("echo {{role}}"), first + ".cmdline", "unknown reference {{role}}"},
		{command("echo {{&&&&&a}}"), first + ".cmdline", "unknown reference {{a}}"},
		{command("awk '{{print 1}}'"), first + ".cmdline", "not a reference"},
		{command("echo {{\necho }}"), first + ".cmdline", "not a reference"},
		{command(thermos.PortRef("a b")), first + ".cmdline", "not a reference"},
		{command(thermos.PortRef("{a}")), first + ".cmdline", "not a reference"},
		{command(thermos.PortRef("")), first + ".cmdline", "not a reference"},
		{command("{{thermos.ports[p{{mesos.instance}}]}}"), "", "differs from task to task"},

		{process(func(p *thermos.Process) { p.MaxFailures = -2 }), first + ".max_failures", "negative"},
		{process(func(p *thermos.Process) { p.MinDuration = time.Second / 2 }), first + ".min_duration", "whole seconds"},
		{process(func(p *thermos.Process) { p.Logger = &thermos.Logger{Destination: "syslog"} }), first + ".logger.destination", "one of file"},
		{process(func(p *thermos.Process) { p.Logger = &thermos.Logger{Rotate: &thermos.Rotation{Backups: -1}} }),
			first + ".logger.rotate.backups", "greater than zero"},

		{graph(0, nil), order, "empty"},
		{graph(0, []string{"a", "ghost"}), order, `unknown process "ghost"`},
		{graph(0, []string{"ghost"}), order, `unknown process "ghost"`},
		{graph(0, []string{"a", "f"}), order, "mixes regular and final"},
		{graph(0, []string{"d", "a"}), order, "after the daemon"},
		{graph(0, []string{"e", "a"}), order, "after the ephemeral"},
		{graph(0, []string{"a", "a"}), "task.constraints", `cycle: "a" before "a"`},
		{graph(0, []string{"a", "b", "e"}, []string{"b", "a"}), "task.constraints", `cycle: "a" before "b" before "a"`},
		{graph(1, []string{"a", "d"}), "task.max_concurrency", `"b" would never start`},

		{health(thermos.HealthCheck{Interval: thermos.NoWait}), "health_check_config.interval_secs", "greater than zero"},
		{health(thermos.HealthCheck{Timeout: thermos.NoWait}), "health_check_config.timeout_secs", "greater than zero"},
		{health(thermos.HealthCheck{MaxConsecutiveFailures: -1}), "health_check_config.max_consecutive_failures", "negative"},
		{health(thermos.HealthCheck{Shell: "echo é"}), checker + ".shell.shell_command", "ASCII"},
		{health(thermos.HealthCheck{Shell: "{{nothing}}"}), checker + ".shell.shell_command", "unknown reference"},
		{health(thermos.HealthCheck{Shell: thermos.UserRef}), checker + ".shell.shell_command", "not expanded"},
		{health(thermos.HealthCheck{HTTP: &thermos.HTTPCheck{Endpoint: "health"}}), checker + ".http.endpoint", "slash"},
		{health(thermos.HealthCheck{HTTP: &thermos.HTTPCheck{ExpectedCode: 2}}), checker + ".http.expected_response_code", "no HTTP status"},
		{health(thermos.HealthCheck{HTTP: &thermos.HTTPCheck{ExpectedResponse: "a", AnyResponse: true}}), checker + ".http.expected_response", "AnyResponse"},

		{lifecycle(thermos.Lifecycle{Disabled: true, Port: "http"}), "lifecycle.http", "disabled"},
		{lifecycle(thermos.Lifecycle{GracefulShutdownWait: 5 * time.Minute}), "lifecycle.http", "while it still runs"},
		{func(e *thermos.Executor) {
			e.Announce = &thermos.Announce{PortMap: map[string]string{"a": "b", "b": "a"}}
		}, "announce.portmap", "cycle"},
		{func(e *thermos.Executor) { e.Announce = &thermos.Announce{PrimaryPort: "a:b"} }, "", "colon"},

		{extra("instance", "0"), "instance", "older form"},
		{extra("partition_policy", "null"), "partition_policy", "crashes"},
		{extra("note", "{"), "note", "not JSON"},
		{extra("task", "[]"), "task", "must be an object"},
	} {
		e := minimal()
		c.edit(&e)
		data, err := e.Encode()
		var invalid *thermos.FieldError
		if !errors.As(err, &invalid) || invalid.Field != c.field || !strings.Contains(invalid.Message, c.reason) || data != "" {
			t.Errorf("got %v, want %s: ...%s...", err, c.field, c.reason)
		}
	}
}

func TestValidationAcceptsWhatThermosRuns(t *testing.T) {
	for i, change := range []edit{
		name("a b.c:d-e"),
		name(strings.Repeat("n", 243)),
		name("shard-" + thermos.InstanceRef),
		command(strings.Repeat("x", 131071)),
		command(`echo '{"a":{"b":1}}' ${x} {{}} 100% {{`),
		command("echo " + thermos.InstanceRef + thermos.HostnameRef + thermos.TaskIDRef + thermos.UserRef + "{{name}}"),
		graph(0, []string{"a", "b", "d"}, []string{"a", "e"}, []string{"f"}),
		func(e *thermos.Executor) {
			graph(1, []string{"a", "b", "d"})(e)
			e.Task.Processes = e.Task.Processes[:3]
		},
		graph(2),
		extra("contact", "null"),
	} {
		e := minimal()
		change(&e)
		if err := e.Validate(); err != nil {
			t.Errorf("case %d: %v", i, err)
		}
	}
}

func TestPortsAreThoseToAskFor(t *testing.T) {
	e := minimal()
	e.Task.Processes[0].Cmdline = thermos.PortRef("z") + thermos.PortRef("alias") + thermos.PortRef("fixed") + thermos.PortRef("z") + thermos.PortRef("0")
	e.HealthCheck = &thermos.HealthCheck{Shell: thermos.PortRef("admin-2")}
	e.Announce = &thermos.Announce{PortMap: map[string]string{"alias": "middle", "middle": "rpc", "fixed": "80", "unused": "web"}}
	want := []string{"0", "admin-2", "rpc", "web", "z"}
	if got, err := e.Ports(); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}
