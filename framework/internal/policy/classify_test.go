package policy

import (
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/substorm-dev/substorm/framework/internal/report"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// endedBy returns a task that went through the statuses, a second apart, and got the message with the last.
func endedBy(statuses, message string) *realis.TaskState {
	t := new(realis.TaskState)
	for i, status := range strings.Fields("PENDING ASSIGNED STARTING RUNNING " + statuses) {
		t.Status = realis.Status(status)
		t.Events = append(t.Events, realis.TaskEvent{Time: epoch.Add(seconds(i)), Status: t.Status})
	}
	t.Events[len(t.Events)-1].Message = message
	return t
}

func exited(code int, log string) string {
	return report.Format(report.Report{Process: "main", ExitCode: code, LogTail: log})
}

func worker(task *spec.Task) subject {
	who := subject{"worker", spec.Share{Amount: spec.Amount{Memory: 64 << 20, Disk: 1 << 30}}, new(spec.FrameworkSpec)}
	if task != nil {
		who.spec.TaskRoles = []spec.TaskRole{{Name: who.role, Task: *task}}
	}
	return who
}

func brief(c *spec.CompletionStatus) string {
	return fmt.Sprintf("%d %s %s %v", c.Code, c.Phrase, c.Type.Name, c.Type.Attributes)
}

func TestCompletionCodes(t *testing.T) {
	unhealthy := report.Format(report.Report{Unhealthy: true})
	for _, c := range []struct {
		statuses, message, want string
		replaced                bool
	}{
		{"FINISHED", "Task finished.", "0 Succeeded Succeeded []", false},
		{"FAILED", exited(1, ""), "1 ContainerUnrecognizedFailed Failed []", false},
		{"FAILED", exited(127, ""), "127 ContainerUnrecognizedFailed Failed []", false},
		{"FAILED", exited(200, ""), "200 ContainerTransientFailed Failed [Transient]", false},
		{"FAILED", exited(201, ""), "201 ContainerTransientConflictFailed Failed [Transient Conflict]", false},
		{"FAILED", exited(210, ""), "210 ContainerPermanentFailed Failed [Permanent]", false},
		{"FAILED", exited(130, ""), "130 ContainerSigIntReceived Failed [Transient]", false},
		{"FAILED", exited(131, ""), "131 ContainerSigQuitReceived Failed [Transient]", false},
		{"FAILED", exited(132, ""), "132 ContainerSigIllReceived Failed [Permanent]", false},
		{"FAILED", exited(134, ""), "134 ContainerSigAbrtReceived Failed []", false},
		{"FAILED", exited(135, ""), "135 ContainerSigBusReceived Failed [Permanent]", false},
		{"FAILED", exited(136, ""), "136 ContainerSigFpeReceived Failed [Permanent]", false},
		{"FAILED", exited(137, ""), "137 ContainerSigKillReceived Failed [Transient]", false},
		{"FAILED", exited(139, ""), "139 ContainerSigSegvReceived Failed [Permanent]", false},
		{"FAILED", exited(141, ""), "141 ContainerSigPipeReceived Failed [Permanent]", false},
		{"FAILED", exited(143, ""), "143 ContainerSigTermReceived Failed [Transient]", false},
		{"FAILED", exited(0, ""), "-300 PodFailedWithoutFailedContainer Failed []", false},
		{"FAILED", "Task failed.", "-300 PodFailedWithoutFailedContainer Failed []", false},
		{"FAILED", "Executor terminated", "-300 PodFailedWithoutFailedContainer Failed []", false},
		{"FAILED", unhealthy, "-330 HealthCheckFailed Failed []", false},
		{"FAILED", "Task used more memory than requested.", "-1200 ContainerDockerOOMKilled Failed [Permanent]", false},
		{"FAILED", "Memory limit exceeded: Requested: 64MB", "-1200 ContainerDockerOOMKilled Failed [Permanent]", false},
		{"FAILED", "Task used more disk than requested.", "-340 DiskLimitExceeded Failed [Permanent]", false},
		{"FAILED", "Disk limit exceeded.  Reserved 1 bytes vs used 2 bytes.", "-340 DiskLimitExceeded Failed [Permanent]", false},
		{"LOST", "", "-1001 PodNodeLost Failed [Transient]", true},
		{"PARTITIONED LOST", "", "-1001 PodNodeLost Failed [Transient]", true},
		{"KILLED", "Told to shut down executor.", "-101 PodExternalDeleted Failed [Transient]", true},
		{"KILLING KILLED", "", "-101 PodExternalDeleted Failed [Transient]", false},
		{"KILLING LOST", "", "-101 PodExternalDeleted Failed [Transient]", false},
		{"RESTARTING KILLED", "", "-101 PodExternalDeleted Failed [Transient]", true},
		{"RESTARTING KILLING KILLED", "", "-101 PodExternalDeleted Failed [Transient]", false},
		{"PREEMPTING KILLED", "", "-1003 PodPreemptedForCriticalPod Failed [Transient]", true},
		{"DRAINING KILLED", "", "-1000 PodEvicted Failed [Transient]", true},
		{"DRAINING FAILED", unhealthy, "-1000 PodEvicted Failed [Transient]", true},
		// The process came to its own end before the kill reached it.
		{"KILLING FINISHED", "", "0 Succeeded Succeeded []", false},
		{"RESTARTING FINISHED", "", "0 Succeeded Succeeded []", true},
		{"PREEMPTING FAILED", exited(210, ""), "210 ContainerPermanentFailed Failed [Permanent]", true},
	} {
		task := endedBy(c.statuses, c.message)
		outcome, _ := classify(task, Finding{}, worker(nil))
		if got, replaced := brief(outcome), getsReplaced(task); got != c.want || replaced != c.replaced {
			t.Errorf("%s, %q: %s, replaced %v; want %s, replaced %v", c.statuses, c.message, got, replaced, c.want, c.replaced)
		}
	}
}

func TestFailureRules(t *testing.T) {
	rules := []spec.FailureRule{
		{TaskRoles: []string{"ps"}, ExitCodes: []int{3}, Attributes: permanent},
		{ExitCodes: []int{3, 4}, Attributes: transient, Code: 1003, Phrase: "Flaky"},
		{Signals: []spec.Signal{"SIGKILL", "6"}, Attributes: permanent},
		{ExitCodes: []int{5}, Message: "quota", Attributes: conflict},
		{Message: `NCCL (timeout|error)`, Attributes: transient},
		{Message: "more memory"},
	}
	for _, c := range []struct{ name, role, statuses, message, want string }{
		{"by exit code", "worker", "FAILED", exited(4, ""), "1003 Flaky Failed [Transient]"},
		{"the first match wins", "ps", "FAILED", exited(3, ""), "3 ContainerUnrecognizedFailed Failed [Permanent]"},
		{"another role's rule is passed over", "worker", "FAILED", exited(3, ""), "1003 Flaky Failed [Transient]"},
		{"by signal name, over the default", "worker", "FAILED", exited(137, ""), "137 ContainerSigKillReceived Failed [Permanent]"},
		{"by signal number", "worker", "FAILED", exited(134, ""), "134 ContainerSigAbrtReceived Failed [Permanent]"},
		{"every condition holds", "worker", "FAILED", exited(5, "over quota"), "5 ContainerUnrecognizedFailed Failed [Transient Conflict]"},
		{"one condition does not", "worker", "FAILED", exited(5, "other"), "5 ContainerUnrecognizedFailed Failed []"},
		{"by log text", "worker", "FAILED", exited(1, "x\nNCCL timeout\n"), "1 ContainerUnrecognizedFailed Failed [Transient]"},
		{"by the scheduler's text", "worker", "FAILED", "Task used more memory than requested.", "-1200 ContainerDockerOOMKilled Failed []"},
		{"210 keeps its meaning", "worker", "FAILED", exited(210, "NCCL error"), "210 ContainerPermanentFailed Failed [Permanent]"},
		{"so does a loss", "worker", "LOST", "more memory", "-1001 PodNodeLost Failed [Transient]"},
		{"and a success", "worker", "FINISHED", "NCCL error", "0 Succeeded Succeeded []"},
	} {
		if outcome, _ := classify(endedBy(c.statuses, c.message), Finding{}, subject{role: c.role, spec: &spec.FrameworkSpec{FailureRules: rules}}); brief(outcome) != c.want {
			t.Errorf("%s: %s, want %s", c.name, brief(outcome), c.want)
		}
	}
	if got := brief(outcomeOf(137, "")); got != "137 ContainerSigKillReceived Failed [Transient]" {
		t.Errorf("a rule changed the table of codes: %s", got)
	}
}

func TestAFailureIsDatedByItsProcess(t *testing.T) {
	exit := epoch.Add(2500 * time.Millisecond)
	_, at := classify(endedBy("FAILED", report.Format(report.Report{Process: "main", ExitCode: 1, Time: exit})), Finding{}, worker(nil))
	if !at.Equal(exit) {
		t.Errorf("ended at %v, want %v", at, exit)
	}
}

func TestATaskThatGaveUpOnTheControllerSaysWhy(t *testing.T) {
	outcome, _ := classify(endedBy("FAILED", exited(200, "substorm: not started: barrier: cannot reach the controller\n")), Finding{}, worker(nil))
	if want := "no command was started: barrier: cannot reach the controller"; outcome.Diagnostics != want {
		t.Errorf("got %q, want %q", outcome.Diagnostics, want)
	}
}

func TestALongMessageIsCutToValidText(t *testing.T) {
	outcome, _ := classify(endedBy("FAILED", "x"+strings.Repeat("é", 100_000)), Finding{}, worker(nil))
	if d := outcome.Diagnostics; len(d) > 2*maxMessage || !utf8.ValidString(d) {
		t.Errorf("diagnostics of %d bytes, valid %v", len(d), utf8.ValidString(d))
	}
}
