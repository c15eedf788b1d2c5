package cli_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/internal/testkit/firstrelease"
	"github.com/substorm-dev/substorm/realis"
)

// BenchmarkCommands runs the real command against a 'substorm local --simulate', at two
// sizes of which the smaller is the baseline. It starts every task, fails one in a hundred,
// reads the state while the retries run, and ends with Ctrl-C. One Framework is driven by run,
// and many by serve. The largest Framework is also given to the first release's command.
// Give it -benchtime 1x.
func BenchmarkCommands(b *testing.B) {
	patience = 15 * time.Minute
	for _, size := range []struct{ frameworks, tasks int }{{1, 10_000}, {1, 100_000}, {1000, 1}, {10_000, 1}} {
		b.Run(fmt.Sprintf("frameworks=%d/tasks=%d", size.frameworks, size.tasks), func(b *testing.B) {
			for b.Loop() {
				measureCommands(b, "substorm", size.frameworks, size.tasks)
			}
		})
	}
	b.Run("first-release/tasks=100000", func(b *testing.B) {
		program := firstrelease.Command(b)
		for b.Loop() {
			measureCommands(b, program, 1, 100_000)
		}
	})
}

func measureCommands(b *testing.B, program string, frameworks, tasks int) {
	b.Helper()
	m := machineOf(b)
	m.env = append(m.env, "SUBSTORM_POLL_INTERVAL=")
	c, all := m.cluster("--simulate", "--agents", "2000"), frameworks*tasks
	m.program = program
	template, err := os.ReadFile(filepath.Join(m.dir, m.spec("job0", tasks, "true")))
	m.must(err)
	var documents []string
	for i := range frameworks {
		documents = append(documents, strings.Replace(string(template), "job0", fmt.Sprint("job", i), 1))
	}

	var driver *process
	if frameworks == 1 {
		driver = m.start("run", "job0.json", "--cluster", c.url)
		driver.says(fmt.Sprintf(`: %d running$`, all))
	} else {
		driver = m.start("serve", "--cluster", c.url, "--log-level", "warn")
		for file := range slices.Chunk(documents, 1000) { // the most that one file may hold
			m.write("some.yaml", "---\n"+strings.Join(file, "\n---\n"))
			m.start("submit", "some.yaml").exits(0)
		}
		m.until("the Frameworks to run", func() bool {
			return strings.Count(m.start("list", "--state", "Running").exits(0).output(), "\ndefault ") == frameworks
		})
	}
	victims, err := c.client.Tasks(b.Context(), realis.Query{Role: "tester", Limit: all / 100})
	m.must(err)
	for _, task := range victims {
		m.must(c.client.ForceTaskState(b.Context(), task.ID, realis.StatusFailed))
	}
	m.until("the retries", func() bool {
		status := m.start("list", "-o", "json").exits(0).output()
		return strings.Count(status, `"restartCount": 1,`) == len(victims) || strings.Contains(status, fmt.Sprintf(`"restartCount": %d,`, len(victims)))
	})
	measure := func(name string, args ...string) {
		cmd := exec.Command(program, args...)
		cmd.Dir, cmd.Env = m.dir, m.env
		start := time.Now()
		m.must(cmd.Run())
		b.ReportMetric(float64(time.Since(start).Milliseconds()), name+"-ms")
		reportUsage(b, name, cmd.ProcessState)
	}
	for name, args := range map[string][]string{
		"status": {"status", "job0"}, "status-json": {"status", "job0", "-o", "json"}, "list": {"list"}, "list-json": {"list", "-o", "json"},
		"report": {"report", "job0"},
	} {
		measure(name, args...)
	}
	plansAndRetries := frameworks == 1 && program == "substorm" // the first release has neither
	if plansAndRetries {
		measure("plan", "plan", m.spec("job0", tasks, "false"), "--cluster", c.url)
	}
	driver.signal(syscall.SIGINT)
	if driver.exits(130); frameworks == 1 {
		reportUsage(b, "run", driver.cmd.ProcessState)
		b.ReportMetric(float64(strings.Count(driver.output(), "\n")), "run-lines")
	}
	if plansAndRetries {
		measure("retry", "retry", "job0", "--dry-run")
	}
}

// reportUsage gives an upper bound for the memory, since Linux counts that of the parent at the start.
func reportUsage(b *testing.B, name string, process *os.ProcessState) {
	b.Helper()
	b.ReportMetric(float64((process.UserTime() + process.SystemTime()).Milliseconds()), name+"-cpu-ms")
	if usage, ok := process.SysUsage().(*syscall.Rusage); ok && runtime.GOOS == "linux" {
		b.ReportMetric(float64(usage.Maxrss>>10), name+"-MB")
	}
}
