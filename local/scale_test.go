package local_test

import (
	"fmt"
	"io"
	"net/http"
	"runtime"
	"strings"
	"testing"

	"github.com/substorm-dev/substorm/internal/testkit/cputime"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/local/localtest"
	"github.com/substorm-dev/substorm/realis"
	"github.com/substorm-dev/substorm/realis/aurora"
)

// largeCluster has room for 100 tasks on each agent, and the quota for them.
func largeCluster(b *testing.B, agents int) (*local.Scheduler, *realis.Client) {
	scheduler, client := localtest.New(b, local.Config{Simulate: true, InMemory: true, Agents: agents, CPUs: 125, Open: true})
	check(b, client.SetQuota(b.Context(), "www", realis.Resources{CPU: 1e6, RAMMB: 1e9, DiskMB: 1e9}))
	return scheduler, client
}

// launch creates jobs with 2,000 bytes of executor data, in the tier that needs quota.
func launch(b *testing.B, client *realis.Client, prefix string, jobs, instances int) (keys []realis.JobKey) {
	for i := range jobs {
		job := newJob(fmt.Sprint(prefix, i), instances)
		job.Task.Tier, job.Task.Executor.Data = "preferred", strings.Repeat("x", 2000)
		job.Task.Metadata = map[string]string{"a": "1", "b": "2", "c": "3", "d": "4", "e": "5"}
		check(b, client.CreateJob(b.Context(), job))
		keys = append(keys, job.Key)
	}
	return keys
}

func kill(b *testing.B, client *realis.Client, keys []realis.JobKey) {
	for _, key := range keys {
		equal(b, must(client.KillJob(b.Context(), key, "")), true)
	}
}

func liveMegabytes() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc) / 1e6
}

// BenchmarkLifeCycle launches and kills tasks through the client. The first
// size of each shape is the baseline for the one that is ten times larger. In
// the last shape, nine tasks in ten have to wait for room.
func BenchmarkLifeCycle(b *testing.B) {
	for _, size := range []struct{ jobs, instances, agents int }{
		{100, 100, 100}, {1000, 100, 1000},
		{5000, 1, 50}, {50_000, 1, 500},
		{5000, 1, 5}, {50_000, 1, 50},
	} {
		b.Run(fmt.Sprintf("%d jobs of %d on %d agents", size.jobs, size.instances, size.agents), func(b *testing.B) {
			var held float64
			cputime.Loop(b, func() {
				before := liveMegabytes()
				scheduler, client := largeCluster(b, size.agents)
				kill(b, client, launch(b, client, "job-", size.jobs, size.instances))
				held = liveMegabytes() - before
				check(b, scheduler.Close())
			})
			b.ReportMetric(held, "held-MB")
		})
	}
}

// BenchmarkReply times whole binary replies. The first size of each shape is
// the baseline for the one that is ten times larger.
func BenchmarkReply(b *testing.B) {
	role := "www"
	for _, size := range []struct{ jobs, instances, ended int }{
		{100, 100, 0}, {1000, 100, 0},
		{1000, 1, 5000}, {10_000, 1, 50_000},
	} {
		b.Run(fmt.Sprintf("%d jobs of %d and %d ended", size.jobs, size.instances, size.ended), func(b *testing.B) {
			scheduler, client := largeCluster(b, 1000)
			kill(b, client, launch(b, client, "ended-", size.ended, 1))
			launch(b, client, "job-", size.jobs, size.instances)
			web := webClient(b, scheduler)
			ask := func(name, method string, args encodable) {
				call := string(encodeCall(method, args))
				b.Run(name, func(b *testing.B) {
					cputime.Loop(b, func() {
						request := must(http.NewRequest(http.MethodPost, scheduler.URL()+"/api", strings.NewReader(call)))
						request.Header.Set("Accept", binaryType)
						response, err := web.Do(request)
						check(b, err)
						b.SetBytes(must(io.Copy(io.Discard, response.Body)))
						check(b, response.Body.Close())
					})
				})
			}
			tasks := func(name string, q aurora.TaskQuery) {
				ask(name, "getTasksWithoutConfigs", &aurora.ReadOnlySchedulerGetTasksWithoutConfigsArgs{Query: &q})
			}
			ask("summary", "getJobSummary", &aurora.ReadOnlySchedulerGetJobSummaryArgs{Role: role})
			tasks("running", aurora.TaskQuery{Role: &role, Statuses: []aurora.ScheduleStatus{aurora.ScheduleStatus_RUNNING}})
			tasks("pending", aurora.TaskQuery{Role: &role, Statuses: []aurora.ScheduleStatus{aurora.ScheduleStatus_PENDING}})
			tasks("one job", aurora.TaskQuery{JobKeys: []*aurora.JobKey{{Role: role, Environment: "test", Name: "job-0"}}})
		})
	}
}
