package thermos_test

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/substorm-dev/substorm/internal/testkit/thermostest"
	"github.com/substorm-dev/substorm/thermos"
)

func minimal() thermos.Executor {
	return thermos.Executor{Task: thermos.Task{
		Processes: []thermos.Process{{Name: "a", Cmdline: "true"}},
		Resources: thermos.Resources{CPU: 0.5, RAM: 100 * thermos.MiB, Disk: thermos.GiB},
	}}
}

// everything sets every field, each to something other than its default.
func everything() thermos.Executor {
	return thermos.Executor{
		Name: "n", Role: "r", Environment: "e", Cluster: "c", Contact: "é@example.com", Tier: "t",
		Extra: map[string]json.RawMessage{"priority": json.RawMessage("3"), "task": json.RawMessage(`{"user":"u"}`)},
		Task: thermos.Task{
			Name: "task",
			Processes: []thermos.Process{
				{Name: "z", Cmdline: "a <b >c && d", MaxFailures: thermos.Unlimited, MinDuration: thermos.NoWait},
				{Name: "y", Cmdline: "y", Daemon: true, Ephemeral: true, MaxFailures: 4, MinDuration: time.Minute},
				{Name: "x", Cmdline: "x", Final: true, Resources: &thermos.Resources{CPU: 1, RAM: 2, Disk: 3}, Logger: &thermos.Logger{
					Destination: thermos.LogToBoth, Mode: thermos.LogRotate, Rotate: &thermos.Rotation{Size: thermos.KiB, Backups: 2},
				}},
			},
			Order:       [][]string{{"z", "y"}},
			Resources:   thermos.Resources{CPU: 0.1, RAM: 1<<53 + 1, Disk: 5 * thermos.GiB, GPU: 2},
			MaxFailures: thermos.Unlimited, MaxConcurrency: 2, FinalizationWait: thermos.NoWait,
		},
		HealthCheck: &thermos.HealthCheck{
			Shell: "true", HTTP: &thermos.HTTPCheck{Endpoint: "/h", AnyResponse: true, ExpectedCode: 204},
			InitialInterval: thermos.NoWait, Interval: 1100 * time.Millisecond, Timeout: 24 * time.Hour,
			MaxConsecutiveFailures: 2, MinConsecutiveSuccesses: 3,
		},
		Lifecycle: &thermos.Lifecycle{
			Port: "admin", GracefulShutdownEndpoint: "/q", ShutdownEndpoint: "/a",
			GracefulShutdownWait: 9 * time.Second, ShutdownWait: thermos.NoWait,
		},
		Announce: &thermos.Announce{PrimaryPort: "rpc", ZKPath: "/z", PortMap: map[string]string{"c": "80", "b": "rpc", "a": "b"}},
	}
}

func encode(t *testing.T, e thermos.Executor) string {
	t.Helper()
	data, err := e.Encode()
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func decode(t *testing.T, data string) thermos.Executor {
	t.Helper()
	e, err := thermos.Decode(data)
	if err != nil {
		t.Fatal(err)
	}
	return e
}

// leaves flattens a JSON document to its values by path.
func leaves(t *testing.T, data string) map[string]string {
	t.Helper()
	out := map[string]string{}
	var walk func(path string, raw json.RawMessage)
	walk = func(path string, raw json.RawMessage) {
		var fields map[string]json.RawMessage
		var items []json.RawMessage
		var text string
		switch {
		case raw[0] == '{' && json.Unmarshal(raw, &fields) == nil:
			out[path] = "object"
			for key, value := range fields {
				walk(path+"."+key, value)
			}
		case raw[0] == '[' && json.Unmarshal(raw, &items) == nil:
			out[path] = "list"
			for i, value := range items {
				walk(path+"["+string(rune('0'+i))+"]", value)
			}
		case raw[0] == '"' && json.Unmarshal(raw, &text) == nil:
			out[path] = "text " + text
		default:
			out[path] = strings.TrimSuffix(string(raw), ".0")
		}
	}
	walk("", json.RawMessage(data))
	return out
}

func TestZeroValuesLeaveThermosItsDefaults(t *testing.T) {
	const want = `{"task":{"constraints":[],"max_concurrency":0,` +
		`"processes":[{"cmdline":"true","daemon":false,"ephemeral":false,"final":false,"name":"a"}],` +
		`"resources":{"cpu":0.5,"disk":1073741824,"gpu":0,"ram":104857600}}}`
	if got := encode(t, minimal()); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestEveryFieldReachesTheWireInTheSameBytes(t *testing.T) {
	const want = `{"announce":{"portmap":{"a":"b","b":"rpc","c":"80"},"primary_port":"rpc","zk_path":"/z"},` +
		`"cluster":"c","contact":"é@example.com","environment":"e",` +
		`"health_check_config":{"health_checker":{"http":{"endpoint":"/h","expected_response":"","expected_response_code":204},` +
		`"shell":{"shell_command":"true"}},"initial_interval_secs":0,"interval_secs":1.1,"max_consecutive_failures":2,` +
		`"min_consecutive_successes":3,"timeout_secs":86400},` +
		`"lifecycle":{"http":{"graceful_shutdown_endpoint":"/q","graceful_shutdown_wait_secs":9,"port":"admin",` +
		`"shutdown_endpoint":"/a","shutdown_wait_secs":0}},"name":"n","priority":3,"role":"r",` +
		`"task":{"constraints":[{"order":["z","y"]}],"finalization_wait":0,"max_concurrency":2,"max_failures":0,"name":"task",` +
		`"processes":[{"cmdline":"a <b >c && d","daemon":false,"ephemeral":false,"final":false,"max_failures":0,"min_duration":0,"name":"z"},` +
		`{"cmdline":"y","daemon":true,"ephemeral":true,"final":false,"max_failures":4,"min_duration":60,"name":"y"},` +
		`{"cmdline":"x","daemon":false,"ephemeral":false,"final":true,` +
		`"logger":{"destination":"both","mode":"rotate","rotate":{"backups":2,"log_size":1024}},"name":"x",` +
		`"resources":{"cpu":1,"disk":3,"gpu":0,"ram":2}}],` +
		`"resources":{"cpu":0.1,"disk":5368709120,"gpu":2,"ram":9007199254740993},"user":"u"},"tier":"t"}`
	e := everything()
	for range 20 {
		if got := encode(t, e); got != want {
			t.Fatalf("got  %s\nwant %s", got, want)
		}
	}
	if diff := cmp.Diff(everything(), e); diff != "" {
		t.Errorf("encoding changed the document:\n%s", diff)
	}
}

func TestDecodeUndoesEncode(t *testing.T) {
	off, empty := minimal(), minimal()
	off.Lifecycle, off.Announce = &thermos.Lifecycle{Disabled: true}, &thermos.Announce{PortMap: map[string]string{}}
	empty.Lifecycle, empty.Announce, empty.HealthCheck = &thermos.Lifecycle{}, &thermos.Announce{}, &thermos.HealthCheck{}
	for _, want := range []thermos.Executor{minimal(), everything(), off, empty} {
		if diff := cmp.Diff(want, decode(t, encode(t, want))); diff != "" {
			t.Error(diff)
		}
	}
}

func TestOfficialClientDocumentsSurviveUnchanged(t *testing.T) {
	for _, name := range []string{"client/full.json", "client/small.json"} {
		job := thermostest.Read[struct {
			Executor  json.RawMessage
			Name      string                       `json:"executor_name"`
			Resources []struct{ NamedPort string } `json:"task_resources"`
		}](t, name)
		e := decode(t, string(job.Executor))
		if diff := cmp.Diff(leaves(t, string(job.Executor)), leaves(t, encode(t, e))); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
		var want []string
		for _, r := range job.Resources {
			if r.NamedPort != "" {
				want = append(want, r.NamedPort)
			}
		}
		if got, err := e.Ports(); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: ports %v, %v; the client asks for %v", name, got, err, want)
		}
		if job.Name != thermos.ExecutorName {
			t.Errorf("the client names the executor %q", job.Name)
		}
	}
}

// document is valid JSON with more fields in the job, the task and the process.
func document(job, task, process string) string {
	return `{"task":{"processes":[{"name":"a","cmdline":"true"` + process + `}],"resources":{"cpu":1,"ram":1,"disk":1}` + task + `}` + job + `}`
}

func TestDecodeThenEncodeLosesNothing(t *testing.T) {
	documents := []string{
		document(`,"contact":null,"role":"","big":123456789012345678901234567890`, `,"name":""`, ""),
		document(`,"priority":2`, `,"max_concurrency":"{{priority}}","max_failures":"{{priority}}"`, ""),
		document(`,"health_check_config":{"x":1,"min_consecutive_successes":0,"timeout_secs":1e+300,"health_checker":{"y":2,"http":{"z":[]}}}`, "", ""),
		document(`,"health_check_config":{"health_checker":{}}`, "", ""),
		document(`,"lifecycle":{"x":1,"http":{"y":2}},"announce":{"x":null}`, "", ""),
		document(`,"lifecycle":{"x":1}`, "", `,"logger":{"rotate":{}}`),
	}
	for _, c := range thermostest.Cases(t) {
		if e, err := thermos.Decode(c.Data()); err == nil && e.Validate() == nil {
			documents = append(documents, c.Data())
		}
	}
	for _, data := range documents {
		got, want := leaves(t, encode(t, decode(t, data))), leaves(t, data)
		maps.DeleteFunc(got, func(path, value string) bool {
			return want[path] == "" && (value == "0" || value == "false" || value == "list")
		})
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s:\n%s", data, diff)
		}
	}
}

func TestExtraFollowsItsPart(t *testing.T) {
	e := decode(t, document(`,"announce":{"x":1},"role":""`, "", ""))
	e.Announce, e.Role = nil, "web"
	if got := leaves(t, encode(t, e)); got[".announce"] != "" || got[".role"] != "text web" {
		t.Errorf("got %v", got)
	}
}

func TestDecodeCoercesAsThermosDoes(t *testing.T) {
	got := decode(t, "\ufeff\r\n"+document("", "", `,"max_failures":"2","min_duration":0.9,"daemon":"false","final":0,"ephemeral":"True"`)+"\r\n")
	want := thermos.Process{Name: "a", Cmdline: "true", MaxFailures: 2, MinDuration: thermos.NoWait, Ephemeral: true}
	if diff := cmp.Diff(want, got.Task.Processes[0]); diff != "" {
		t.Error(diff)
	}
}

func TestDecodeNamesWhatItCannotRead(t *testing.T) {
	for data, want := range map[string]string{
		``:                                      "the document is empty",
		`{"task":`:                              "the document is not JSON",
		`[]`:                                    "instead of an object",
		document(`,"announce":null`, "", ""):    "announce: is null instead of an object",
		document("", `,"constraints":null`, ""): "task.constraints: must be a list",
		document("", `,"constraints":[{}]`, ""): "task.constraints[0].order: is required",
		document("", `,"max_failures":"x"`, ""): `task.max_failures: must be an integer, not "x"`,
		document("", "", `,"env":{}`):           `task.processes[0]: has the unknown field "env"`,
		document("", "", `,"daemon":null`):      "task.processes[0].daemon: must be true or false, not null",
		document("", "", `,"logger":null`):      "task.processes[0].logger: must be an object",
		document("", "", `,"max_failures":-1`):  "task.processes[0].max_failures: has a value that this package cannot hold",
	} {
		_, err := thermos.Decode(data)
		if invalid := new(thermos.FieldError); !errors.As(err, &invalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", data, err, want)
		}
	}
}

func TestDocumentInsideOtherJSON(t *testing.T) {
	data, err := json.Marshal([]thermos.Executor{everything()})
	if err != nil {
		t.Fatal(err)
	}
	var got []thermos.Executor
	if err := json.Unmarshal(data, &got); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff([]thermos.Executor{everything()}, got); diff != "" {
		t.Error(diff)
	}
}
