package cli_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/sqlstore"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/local/localtest"
)

// These benchmarks time the real command where it talks to tasks and their sandboxes. The scheduler
// is in this process, where a function stands in for each task's. Give them -benchtime 1x.

// withStandIns returns a machine whose cluster calls run in place of each process and health check.
func withStandIns(tb testing.TB, run func(context.Context, local.Command) int) *machine {
	m := machineOf(tb)
	scheduler := localtest.Start(tb, local.Config{Simulate: true, Agents: 500, Exec: run})
	m.env = append(m.env, "SUBSTORM_POLL_INTERVAL=", "SUBSTORM_CLUSTER="+scheduler.URL())
	return m
}

// document is a Framework in YAML, with one more line in its spec.
func document(name string, tasks int, line string) string {
	return fmt.Sprintf(`---
apiVersion: substorm/v1
kind: Framework
metadata: {name: %s}
spec:
  taskRoles: [{name: w, taskNumber: %d, task: {command: train, ports: [rpc], resources: {cpu: 0.1, memory: 64Mi, disk: 1Gi}}}]
  %s
`, name, tasks, line)
}

func (p *process) cpu() time.Duration {
	return p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime()
}

// cost runs a command to its end, and returns its processor time. It drops the standard output.
func (m *machine) cost(args ...string) time.Duration {
	cmd := exec.Command("substorm", args...)
	cmd.Stdout = io.Discard
	return m.startCommand(cmd).exits(0).cpu()
}

// withAndWithout reports the processor time of some work with a line in its spec and without, at a size and at a tenth of it.
func withAndWithout(b *testing.B, size int, line string, work func(b *testing.B, size int, line string) time.Duration) {
	patience = 15 * time.Minute
	for _, size := range []int{size / 10, size} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			for b.Loop() {
				without, with := work(b, size, ""), work(b, size, line)
				b.ReportMetric(without.Seconds(), "cpu-s-without")
				b.ReportMetric(with.Seconds(), "cpu-s")
			}
		})
	}
}

var (
	wrapperEndpoint = regexp.MustCompile(`_host=(\S+) _port=(\d+)`)
	wrapperUID      = regexp.MustCompile(`FC_FRAMEWORK_UID=(\S+)`)
)

// passBarrier asks as a task's wrapper does.
func passBarrier(ctx context.Context, c local.Command) error {
	endpoint := wrapperEndpoint.FindStringSubmatch(c.Line)
	url := fmt.Sprintf("http://%s:%s/barrier/%s/%s", endpoint[1], endpoint[2], wrapperUID.FindStringSubmatch(c.Line)[1], c.TaskID)
	for try := 0; ; try++ {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprint(url, "?try=", try), nil)
		if err != nil {
			return err
		}
		reply, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		_, err = io.Copy(io.Discard, reply.Body)
		if _ = reply.Body.Close(); err != nil || reply.StatusCode == http.StatusOK {
			return err
		}
	}
}

// BenchmarkBarrier runs a gang whose tasks end once they have passed the barrier.
func BenchmarkBarrier(b *testing.B) {
	withAndWithout(b, 1000, "barrier: {}", func(b *testing.B, tasks int, line string) time.Duration {
		var gates sync.Map
		m := withStandIns(b, func(ctx context.Context, c local.Command) int {
			entry, _ := gates.LoadOrStore(c.TaskID, make(chan struct{}))
			passed := entry.(chan struct{})
			switch {
			case c.Process == "" && line != "": // the health check keeps a task STARTING until it has passed
				select {
				case <-passed:
				case <-ctx.Done():
				}
			case strings.Contains(c.Line, "/barrier/"):
				if err := passBarrier(ctx, c); err != nil {
					b.Error(err)
				}
				close(passed)
			}
			return 0
		})
		m.write("gang.yaml", document("gang", tasks, line))
		return m.cost("run", "gang.yaml", "--show-output", "0")
	})
}

// BenchmarkMetrics serves Frameworks that each report two metrics a second, ten times.
func BenchmarkMetrics(b *testing.B) {
	const steps = 10
	withAndWithout(b, 2000, "metrics: {}", func(b *testing.B, frameworks int, line string) time.Duration {
		m := withStandIns(b, func(_ context.Context, c local.Command) int {
			for step := 1; step <= steps && c.Process == "main"; step++ {
				_, _ = fmt.Fprintf(c.Stdout, "loss=%g accuracy=0.%d\n", 1/float64(step), step)
				time.Sleep(time.Second)
			}
			return 0
		})
		var documents []string
		for i := range frameworks {
			documents = append(documents, document(fmt.Sprint("job", i), 1, line))
		}
		for file := range slices.Chunk(documents, 1000) { // the most that one file may hold
			m.write("some.yaml", strings.Join(file, ""))
			m.cost("submit", "some.yaml")
		}
		serve := m.start("serve", "--log-level", "warn")
		state, err := sqlstore.Open(filepath.Join(m.dir, "state", "state.db"))
		m.must(err)
		reader, err := framework.New(framework.Config{Store: state})
		m.must(err)
		for i := range frameworks {
			_, err := reader.Wait(b.Context(), fmt.Sprint("job", i))
			m.must(err)
			if line == "" {
				continue
			}
			metrics, err := reader.WaitMetrics(b.Context(), fmt.Sprint("job", i))
			m.must(err)
			if got := metrics.Attempts[0].Metrics; len(got) != 2 || got[0].Count != steps {
				b.Fatalf("collected %+v", got)
			}
		}
		m.must(reader.Close())
		m.must(state.Close())
		serve.signal(syscall.SIGTERM)
		return serve.exits(0).cpu()
	})
}

// BenchmarkLogs reads the output of tasks that have ended. The floor for one task is fetch, which only copies the bytes.
func BenchmarkLogs(b *testing.B) {
	patience = 15 * time.Minute
	for _, size := range []struct{ tasks, lines int }{{1, 100_000}, {1, 1_000_000}, {200, 10}, {2000, 10}} {
		b.Run(fmt.Sprintf("tasks=%d/lines=%d", size.tasks, size.lines), func(b *testing.B) {
			output := strings.Repeat("2027-01-02T15:04:05Z INFO trainer: epoch 3 of 90, step 1200, loss 0.4312, 812 samples a second\n", size.lines)
			m := withStandIns(b, func(_ context.Context, c local.Command) int {
				if c.Process == "main" {
					_, _ = io.WriteString(c.Stdout, output)
				}
				return 0
			})
			m.write("job.yaml", document("job", size.tasks, ""))
			m.cost("run", "job.yaml", "--show-output", "0")
			for b.Loop() {
				for name, args := range map[string][]string{
					"fetch": {"fetch", "job", "--index", "0", ".logs/main/0/stdout", "--to", "-"},
					"logs":  {"logs", "job"}, "logs-json": {"logs", "job", "-o", "json"}, "tail": {"logs", "job", "--tail", "5"},
				} {
					b.ReportMetric(float64(m.cost(args...).Milliseconds()), name+"-cpu-ms")
				}
			}
		})
	}
}
