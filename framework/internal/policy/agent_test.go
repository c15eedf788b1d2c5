package policy

import (
	"strings"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/report"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// endedEarly is endedBy for a task that did not get past a status.
func endedEarly(reached realis.Status, end, message string) *realis.TaskState {
	t := endedBy(end, message)
	last := lastEvent(t)
	for lastEvent(t).Status != reached {
		t.Events = t.Events[:len(t.Events)-1]
	}
	t.Events = append(t.Events, last)
	return t
}

func TestWhatMesosAndThermosSay(t *testing.T) {
	const fetching = "Failed to launch container: Failed to fetch all URIs for container '8c1': "
	assigned, starting, running := realis.StatusAssigned, realis.StatusStarting, realis.StatusRunning
	task := &spec.Task{Fetch: []spec.Fetch{{URI: "https://host/a"}, {URI: "hdfs://ann:secret@nn/b"}, {URI: "s3://c"}, {URI: "/d"}, {URI: "relative"}}}
	for _, c := range []struct {
		reached        realis.Status
		end, message   string
		code, launches int
		says           string
	}{
		{
			running, "FAILED", "Memory limit exceeded: Requested: 192MB Maximum Used: 192MB\n\nMEMORY STATISTICS: \ncache 0\n", -1200, 0,
			"^the task used more memory than the 64Mi that it reserved; raise resources.memory, or a pod's memory limit$",
		},
		{running, "FAILED", report.Format(report.Report{Process: "main", ExitCode: -1200, LogTail: "x"}), -1200, 0, "than the 64Mi"},
		{running, "FAILED", "Disk usage (102524KB) exceeds quota (64MB)", -340, 0, "than the 1Gi that it reserved, logs included; raise resources.disk"},
		{assigned, "FAILED", fetching + "exited with status 1", -361, 1, "failed for hdfs://ann:xxxxx@nn/b or s3://c or relative; the cause is in"},
		{assigned, "FAILED", fetching + "terminated with signal Killed", -361, 1, "ran out of time"},
		{assigned, "LOST", "Task timed out", -1001, 1, "Mesos fetches hdfs://"},
		{assigned, "FAILED", "Executor terminated", -362, 1, "Mesos could not launch the task (FAILED: Executor terminated)"},
		{running, "FAILED", "Executor terminated", -300, 0, "FAILED: Executor terminated"},
		{running, "KILLED", "one\ntwo", -101, 0, "KILLED: one two"},
		{
			starting, "FAILED", "Unknown exception initializing sandbox: [Errno 30] Read-only file system: '/s/taskfs/mnt/mesos'", -354, 1,
			"choose a container runtime other than mesos",
		},
		{starting, "FAILED", "Failed to initialize sandbox: Could not create sandbox because user does not exist: ann", -362, 1, "no Unix user"},
		{starting, "FAILED", "Failed to initialize sandbox: Failed to chown/chmod the sandbox: [Errno 1]", -362, 1, "run the executor as root"},
		{starting, "FAILED", "Failed health check! OSError: Operation not permitted", -362, 1, "--nosetuid-health-checks"},
		{starting, "FAILED", "Failed health check! Internal health check error: Exception occurred in preexec_fn.", -362, 1, "--nosetuid-health-checks"},
		{starting, "FAILED", "Internal error", -362, 1, "the agent needs that user"},
		{starting, "FAILED", exited(200, "substorm: not started: cannot reach the controller"), 200, 1, "no command was started"},
		{starting, "FAILED", exited(201, "substorm: not started: barrier: timed out"), 201, 0, "no command was started"},
	} {
		outcome, _ := classify(endedEarly(c.reached, c.end, c.message), Finding{}, worker(task))
		if outcome.Code != c.code || outcome.LaunchFailures != c.launches || !strings.Contains("^"+outcome.Diagnostics+"$", c.says) {
			t.Errorf("%q gives %d, %d failures to launch, and %q; want %d, %d and %q",
				c.message, outcome.Code, outcome.LaunchFailures, outcome.Diagnostics, c.code, c.launches, c.says)
		}
	}
}

func TestOnlyAFailureBeforeEveryCommandIsOneToLaunch(t *testing.T) {
	processes := []spec.Process{{Name: "proxy", Daemon: true, Ephemeral: true}, {Name: "prepare"}, {Name: "train"}, {Name: "upload", Final: true}}
	for _, c := range []struct {
		process string
		code    int
		order   [][]string
		ran     time.Duration
		want    bool
	}{
		{"prepare", -354, nil, 0, true},
		{"prepare", -354, nil, time.Second, true},
		{"proxy", -354, nil, time.Hour, false},
		{"train", -354, nil, 0, false},
		{"train", -360, [][]string{}, 0, true},
		{"prepare", -362, [][]string{{"train", "prepare"}}, 0, false},
		{"train", -350, nil, 0, true},
		{"upload", -360, nil, time.Second, false},
		{"upload", -352, nil, time.Second, false},
	} {
		message := report.Format(report.Report{Process: c.process, ExitCode: c.code, LogTail: "why"})
		ended := endedEarly(realis.StatusStarting, "FAILED", message)
		if c.ran > 0 {
			ended = endedBy("FAILED", message)
			ended.Events[4].Time = ended.Events[3].Time.Add(c.ran)
		}
		if outcome, _ := classify(ended, Finding{}, worker(&spec.Task{Processes: processes, Order: c.order})); (outcome.LaunchFailures == 1) != c.want {
			t.Errorf("%+v counts as %d failures to launch", c, outcome.LaunchFailures)
		}
	}
}
