package translate

import (
	"encoding/base64"
	"fmt"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/report"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/thermos"
)

const (
	// finalBudget is the time that final processes have after a success. Thermos needs a number.
	finalBudget = 10 * 365 * 24 * time.Hour
	// maxDocument bounds a job's scripts. The scheduler copies them for every task,
	// and twice as much can exhaust its heap.
	maxDocument = 1 << 20
	// endProcess is the wrapper's own last process. See scripts/end.sh.
	endProcess = report.EndProcess
)

// document returns the Thermos document of the job.
func (t *translation) document() (thermos.Executor, error) {
	r := t.task.Resources
	task := thermos.Task{
		Name:             t.launch.TaskRole,
		Order:            t.thermosOrder(),
		Resources:        thermos.Resources{CPU: float64(r.CPU), RAM: megabytes(r.Memory) << 20, Disk: megabytes(r.Disk) << 20, GPU: r.GPU},
		FinalizationWait: seconds(*t.task.KillGraceSeconds + 15),
	}
	size := 0
	for _, p := range t.processes {
		cmdline, err := t.cmdline(p)
		if err != nil {
			return thermos.Executor{}, err
		}
		if size += len(cmdline); size > maxDocument+len(t.processes)*t.siteGrowth {
			return thermos.Executor{}, fieldError(t.at+".processes", "take more than %d kB, each with its own copy of the "+
				"task's variables, which is too much for the scheduler; use fewer, or put long text in files", maxDocument/1000)
		}
		process := thermos.Process{Name: p.Name, Cmdline: cmdline, Daemon: p.Daemon, Ephemeral: p.Ephemeral, Final: p.Final, MaxFailures: maxFailures(p)}
		// Without a logger of its own, the executor's flags could rotate the logs under those who read them by offset.
		process.Logger = &thermos.Logger{}
		if p.MinDuration != nil {
			process.MinDuration = seconds(*p.MinDuration)
		}
		task.Processes = append(task.Processes, process)
	}
	if len(t.finals()) > 0 || t.usesMemory() {
		task.Processes = append(task.Processes, thermos.Process{Name: endProcess, Cmdline: t.end(), Final: true, MaxFailures: 1, MinDuration: thermos.NoWait})
		task.FinalizationWait = finalBudget
	}
	return thermos.Executor{
		Task: task,
		// Any failure of this check is final, and one timeout would fail a healthy task.
		HealthCheck: &thermos.HealthCheck{Shell: t.check(), InitialInterval: thermos.NoWait, Interval: time.Second, Timeout: 24 * time.Hour},
		// Otherwise a port named "health" would be sent requests to quit.
		Lifecycle: &thermos.Lifecycle{Disabled: true},
	}, nil
}

func seconds(n int) time.Duration {
	if n == 0 {
		return thermos.NoWait
	}
	return time.Duration(n) * time.Second
}

func maxFailures(p *process) int {
	if p.MaxFailures == nil {
		return 1
	}
	return *p.MaxFailures
}

// end returns what Thermos runs for endProcess.
func (t *translation) end() string {
	var s script
	s.line("_id=", thermos.TaskIDRef, " _ends=", names(t.ends()), " _finals=", names(t.finals()))
	if t.usesMemory() {
		s.line("exec 2>/dev/null; chmod -R u+rwX ", memoryDir, "; rm -rf ", memoryDir)
	}
	s.include("end.sh")
	return s.String()
}

var barredReport = fmt.Sprintf("exit=%d process=check time= log=%s", spec.CodeSetupFailed, base64.StdEncoding.EncodeToString([]byte(
	"Thermos's check cannot enter the sandbox; see its --execute-as-user and --nosetuid")))

// check returns Thermos's shell health check.
func (t *translation) check() string {
	gate := ""
	if t.task.HealthCheck != nil {
		gate = "healthy"
	} else if t.asksController() || len(t.task.Fetch) > 0 || slices.ContainsFunc(t.processes, (*process).hasImage) {
		gate = "ready"
	}
	return fmt.Sprintf("_gate=%s _barred='%s'\n%s", gate, barredReport, scripts()["check.sh"])
}
