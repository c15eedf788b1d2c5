package realis_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/apache/thrift/lib/go/thrift"

	"github.com/substorm-dev/substorm/internal/testkit/cputime"
	"github.com/substorm-dev/substorm/local/clustertest"
	"github.com/substorm-dev/substorm/realis"
	"github.com/substorm-dev/substorm/realis/aurora"
)

func randomUUID(r *rand.Rand) string {
	return fmt.Sprintf("%08x-%04x-%04x-%04x-%012x", r.Uint32(), r.IntN(1<<16), r.IntN(1<<16), r.IntN(1<<16), r.Int64N(1<<48))
}

// frameworkJob returns a configuration as Aurora stores it for one of a Framework's jobs.
func frameworkJob(r *rand.Rand, n, instances int) *aurora.TaskConfig {
	uid, indices := randomUUID(r), fmt.Sprintf("%d-%d", n*instances, (n+1)*instances-1)
	config := must(realis.Job{
		Key:       realis.JobKey{Role: "www-data", Environment: "prod", Name: fmt.Sprintf("word-count.worker.%s.a0.j%d.%.18s", indices, n, uid)},
		Instances: instances,
		Task: realis.TaskConfig{
			Resources: realis.Resources{CPU: 1, RAMMB: 256, DiskMB: 1024}, Ports: []string{"rpc"}, Tier: "preemptible", MaxFailures: 1,
			PartitionPolicy: &realis.PartitionPolicy{}, Executor: realis.Executor{Data: "{}"},
			Metadata: map[string]string{
				"substorm.uid": uid, "substorm.framework": "default/word-count", "substorm.attempt": "0",
				"substorm.taskRole": "worker", "substorm.indices": indices,
			},
		},
	}.Thrift()).TaskConfig
	config.Production, config.ExecutorConfig.Data = new(false), nil
	config.TaskLinks, config.MesosFetcherUris = map[string]string{}, []*aurora.MesosFetcherURI{}
	config.Container = &aurora.Container{Mesos: &aurora.MesosContainer{Volumes: []*aurora.Volume{}}}
	return config
}

// frameworkTasks returns tasks on 500 agents, mixed up as the scheduler lists them.
// Failed ones each have a message of their own.
func frameworkTasks(jobs, instances int, failed bool) (tasks []*aurora.ScheduledTask) {
	r := rand.New(rand.NewPCG(1, 1))
	master := randomUUID(r)
	for n := range jobs {
		config := frameworkJob(r, n, instances)
		for i := range int32(instances) {
			agent, at := r.IntN(500), 1798175069374+r.Int64N(1e6)
			task := &aurora.ScheduledTask{AssignedTask: &aurora.AssignedTask{
				TaskId:  fmt.Sprintf("www-data-prod-%s-%d-%s", strings.ReplaceAll(config.Job.Name, ".", "-"), i, randomUUID(r)),
				SlaveId: new(fmt.Sprint(master, "-S", agent)), SlaveHost: new(fmt.Sprintf("agent-%d.example.com", agent)),
				Task: config, InstanceId: i, AssignedPorts: map[string]int32{"rpc": 31000 + r.Int32N(1000)},
			}}
			become := func(status aurora.ScheduleStatus, message *string) {
				at, task.Status = at+r.Int64N(2000), status
				task.TaskEvents = append(task.TaskEvents, &aurora.TaskEvent{Timestamp: at, Status: status, Message: message, Scheduler: new("aurora-1")})
			}
			become(pending, nil)
			become(aurora.ScheduleStatus_ASSIGNED, nil)
			become(aurora.ScheduleStatus_STARTING, new("Initializing sandbox."))
			become(running, new("Task is healthy."))
			if failed {
				become(aurora.ScheduleStatus_FAILED, new(fmt.Sprint("Failed health check! ", at, strings.Repeat(randomUUID(r), 8))))
			}
			tasks = append(tasks, task)
		}
	}
	r.Shuffle(len(tasks), func(i, j int) { tasks[i], tasks[j] = tasks[j], tasks[i] })
	return tasks
}

// frameworkSummaries returns the summaries of jobs with 2,500 bytes of executor data.
func frameworkSummaries(jobs int) (summaries []*aurora.JobSummary) {
	r := rand.New(rand.NewPCG(1, 1))
	for n := range jobs {
		config := frameworkJob(r, n, 100)
		config.ExecutorConfig.Data = new(strings.Repeat("x", 2500))
		summaries = append(summaries, &aurora.JobSummary{
			Job:   &aurora.JobConfiguration{Key: config.Job, TaskConfig: config, InstanceCount: 100},
			Stats: &aurora.JobStats{ActiveTaskCount: 99, FinishedTaskCount: 1},
		})
	}
	return summaries
}

func summariesResult(summaries ...*aurora.JobSummary) *aurora.Response {
	return result(aurora.Result_{JobSummaryResult_: &aurora.JobSummaryResult_{Summaries: summaries}})
}

func encodeJSONReply(method string, response *aurora.Response) []byte {
	ctx, buffer := context.Background(), thrift.NewTMemoryBuffer()
	p := thrift.NewTJSONProtocol(buffer)
	body := aurora.ReadOnlySchedulerGetJobsResult{Success: response}
	must(0, errors.Join(p.WriteMessageBegin(ctx, method, thrift.REPLY, 1), body.Write(ctx, p), p.WriteMessageEnd(ctx), p.Flush(ctx)))
	return buffer.Bytes()
}

// walk returns the end of the value at i. It is the least that any reader does:
// it keeps nothing and trusts its input.
func walk(data []byte, i int, kind thrift.TType) int {
	size := func(at int) int { return int(binary.BigEndian.Uint32(data[at:])) }
	switch kind {
	case thrift.BOOL:
		return i + 1
	case thrift.I32:
		return i + 4
	case thrift.I64, thrift.DOUBLE:
		return i + 8
	case thrift.STRING:
		return i + 4 + size(i)
	case thrift.STRUCT:
		for data[i] != thrift.STOP {
			i = walk(data, i+3, thrift.TType(data[i]))
		}
		return i + 1
	case thrift.MAP:
		end := i + 6
		for range size(i + 2) {
			end = walk(data, walk(data, end, thrift.TType(data[i])), thrift.TType(data[i+1]))
		}
		return end
	}
	end := i + 5
	for range size(i + 1) {
		end = walk(data, end, thrift.TType(data[i]))
	}
	return end
}

// A comparison runs benchmarks, and reports the ratio of each one's processor time to those of earlier ones.
type comparison struct {
	*testing.B
	times map[string]time.Duration
}

// run reports how many times less op takes than each baseline. The walk is a floor, so its ratio is the other way round.
func (c comparison) run(name string, op func(), baselines ...string) {
	c.Run(name, func(b *testing.B) {
		b.ReportAllocs()
		c.times[name] = cputime.Loop(b, op)
		for _, baseline := range baselines {
			if t := float64(c.times[baseline]); t > 0 && baseline == "walk" {
				b.ReportMetric(float64(c.times[name])/t, "times-walk")
			} else if t > 0 {
				b.ReportMetric(t/float64(c.times[name]), "times-less-than-"+baseline)
			}
		}
	})
}

// gorealisWay returns the generated client as gorealis sets it up by default: Thrift JSON, with net/http's gzip.
func gorealisWay(b *testing.B, scheduler string, transport *http.Transport) *aurora.ReadOnlySchedulerClient {
	b.Cleanup(transport.CloseIdleConnections)
	client := must(thrift.NewTHttpClientWithOptions(scheduler+"/api", thrift.THttpClientOptions{Client: &http.Client{Transport: transport}}))
	return aurora.NewReadOnlySchedulerClientFactory(client, thrift.NewTJSONProtocolFactory())
}

// compressing is a scheduler with one reply, which it has compressed beforehand.
func compressing(reply []byte) http.HandlerFunc {
	packed := gzipped(reply)
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if r.Header.Get("Accept-Encoding") != "gzip" {
			_, _ = w.Write(reply)
			return
		}
		w.Header().Set("Content-Encoding", "gzip")
		_, _ = w.Write(packed)
	}
}

// comparePoll times the generated decoder on both protocols, a bare walk and the scanner, each on a reply in memory.
// Then it times whole calls over HTTP: the generated client's, and this package's with and without its default gzip.
func comparePoll[T any](b *testing.B, method string, response *aurora.Response, scan func(string, []byte) (T, bool),
	generated func(*aurora.ReadOnlySchedulerClient), poll func(*realis.Client),
) {
	reply, inJSON := encodeReply(method, response), encodeJSONReply(method, response)
	c := comparison{b, map[string]time.Duration{}}
	c.run("JSON", func() { decode[aurora.ReadOnlySchedulerGetJobsResult](inJSON) })
	c.run("binary", func() { decode[aurora.ReadOnlySchedulerGetJobsResult](reply) })
	c.run("walk", func() {
		if walk(reply, 12+len(method), thrift.STRUCT) != len(reply) {
			b.Error("the walk has lost its way")
		}
	})
	c.run("scan", func() {
		if _, ok := scan(method, reply); !ok {
			b.Error("the scanner gave up")
		}
	}, "JSON", "binary", "walk")

	n := newNetwork(b)
	n.serve("json:8081", compressing(inJSON))
	n.serve("a:8081", compressing(reply))
	// The reply has the sequence number 1, so each call needs a client of its own.
	transport := &http.Transport{DialContext: n.dial}
	c.run("generated-call", func() { generated(gorealisWay(b, "http://json:8081", transport)) })
	byDefault, plain := n.client(realis.Config{}), n.client(realis.Config{DisableCompression: true})
	c.run("default-call", func() { poll(byDefault) }, "generated-call")
	c.run("uncompressed-call", func() { poll(plain) }, "generated-call")
}

func BenchmarkPollTasks(b *testing.B) {
	for _, shape := range []struct {
		name            string
		jobs, instances int
		failed          bool
	}{{"100 jobs of 100", 100, 100, false}, {"10000 jobs of 1", 10_000, 1, false}, {"100 jobs of 100 failed", 100, 100, true}} {
		b.Run(shape.name, func(b *testing.B) {
			response := tasksResult(frameworkTasks(shape.jobs, shape.instances, shape.failed)...)
			comparePoll(b, tasksMethod, response, realis.ScanTasks, func(c *aurora.ReadOnlySchedulerClient) {
				must(c.GetTasksWithoutConfigs(b.Context(), &aurora.TaskQuery{Role: new("www-data")}))
			}, func(c *realis.Client) {
				if n := len(must(c.PollTasks(b.Context(), realis.Query{Role: "www-data"})).Tasks); n != 10_000 {
					b.Errorf("read %d tasks", n)
				}
			})
		})
	}
}

func BenchmarkPollJobs(b *testing.B) {
	comparePoll(b, "getJobSummary", summariesResult(frameworkSummaries(1000)...), realis.ScanJobs, func(c *aurora.ReadOnlySchedulerClient) {
		must(c.GetJobSummary(b.Context(), "www-data"))
	}, func(c *realis.Client) {
		if n := len(must(c.PollJobs(b.Context(), "www-data")).Jobs); n != 1000 {
			b.Errorf("read %d jobs", n)
		}
	})
}

// BenchmarkClusterPoll polls 4,000 tasks on a real cluster that needs no credentials. No agent meets their constraint, so none runs.
func BenchmarkClusterPoll(b *testing.B) {
	const jobs, instances = 40, 100
	on, ctx := clustertest.ConnectReal(b), b.Context()
	random := rand.New(rand.NewPCG(rand.Uint64(), 1))
	for n := range jobs {
		job, like := testJob(), frameworkJob(random, n, instances)
		job.Key, job.Instances = realis.JobKey{Role: on.Role, Environment: on.Environment, Name: like.Job.Name}, instances
		job.Task.Constraints = []realis.Constraint{{Name: "host", Values: []string{"no-such-host"}}}
		job.Task.Metadata = map[string]string{}
		for _, label := range like.Metadata {
			job.Task.Metadata["like."+label.Key] = label.Value
		}
		b.Cleanup(func() {
			check(b, second(on.Client.KillJob(context.WithoutCancel(ctx), job.Key, "the benchmark is over")))
		})
		check(b, on.Client.CreateJob(ctx, job))
	}

	c := comparison{b, map[string]time.Duration{}}
	generated := gorealisWay(b, must(on.Client.Leader(ctx)), &http.Transport{})
	c.run("generated-call", func() {
		must(generated.GetTasksWithoutConfigs(ctx, &aurora.TaskQuery{Role: &on.Role, Statuses: []aurora.ScheduleStatus{pending, running}}))
	})
	c.run("default-call", func() {
		if n := len(must(on.Client.PollTasks(ctx, realis.Query{Role: on.Role, Statuses: realis.ActiveStatuses()})).Tasks); n < jobs*instances {
			b.Errorf("read %d tasks", n)
		}
	}, "generated-call")
}
