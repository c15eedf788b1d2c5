package realis_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"time"

	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/realis"
	"github.com/substorm-dev/substorm/thermos"
)

// embedded starts a scheduler in this process. For a real cluster, use
// realis.New(realis.Config{Cluster: "zk://zk1,zk2,zk3/aurora/scheduler"}).
func embedded(config local.Config) (scheduler *local.Scheduler, client *realis.Client, stop func()) {
	scheduler, err := local.Start(config)
	exitOn(err)
	settings := scheduler.ClientConfig()
	settings.PollInterval = 20 * time.Millisecond
	client, err = realis.New(settings)
	exitOn(err)
	return scheduler, client, func() { exitOn(errors.Join(client.Close(), scheduler.Close())) }
}

func exitOn(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// shellJob returns a job that runs one command under Thermos.
func shellJob(name string, instances int, command string) realis.Job {
	task, err := realis.TaskConfig{
		Resources: realis.Resources{CPU: 0.1, RAMMB: 64, DiskMB: 64},
	}.WithThermos(thermos.Executor{Task: thermos.Task{
		Processes: []thermos.Process{{Name: "main", Cmdline: command}},
	}})
	exitOn(err)
	return realis.Job{Key: realis.JobKey{Role: "www-data", Environment: "devel", Name: name}, Instances: instances, Task: task}
}

// Run a job, wait for it to succeed, and print its output.
func Example() {
	ctx := context.Background()
	_, client, stop := embedded(local.Config{})
	defer stop()

	job := shellJob("hello", 2, "echo hello from {{mesos.instance}}")
	exitOn(client.CreateJob(ctx, job))
	tasks, err := client.WaitInstances(ctx, job.Key, job.Instances, realis.StatusFinished)
	exitOn(err)
	for _, task := range tasks {
		exitOn(client.Sandbox(task.Host, task.ID).FollowLog(ctx, realis.Log{Process: "main"}, 0, os.Stdout))
	}
	// Output:
	// hello from 0
	// hello from 1
}

func ExampleNew() {
	config := realis.Config{
		Cluster:  "zk://zk2,zk1",
		Username: "alice",
		Password: realis.NewSecret("never printed"),
	}
	client, err := realis.New(config) // connects at the first call
	exitOn(err)
	fmt.Println(config)
	exitOn(client.Close())
	// Output:
	// realis.Config{Cluster:zk://zk1:2181,zk2:2181/aurora/scheduler Auth:basic TLS:false Protocol:binary}
}

// Tell the ways in which a write can fail apart.
func ExampleClient_CreateJob() {
	ctx := context.Background()
	scheduler, client, stop := embedded(local.Config{Simulate: true})
	defer stop()

	scheduler.DropReply("createJob")
	for range 2 {
		switch err := client.CreateJob(ctx, shellJob("train", 1, "./train")); {
		case err == nil:
			fmt.Println("created")
		case errors.Is(err, realis.ErrOutcomeUnknown):
			fmt.Println("it may be running, or may yet start")
		case errors.Is(err, realis.ErrUnavailable):
			fmt.Println("not created; it is safe to try again")
		case errors.Is(err, realis.ErrJobExists):
			fmt.Println(err)
		}
	}
	// Output:
	// it may be running, or may yet start
	// the scheduler refused createJob: INVALID_REQUEST: Job www-data/devel/train already exists
}

// Watch the counts of a role's jobs, and read only the jobs that have changed.
func ExampleClient_PollJobs() {
	ctx := context.Background()
	_, client, stop := embedded(local.Config{Simulate: true})
	defer stop()

	known := map[realis.JobKey]realis.JobCounts{}
	look := func() {
		summary, err := client.PollJobs(ctx, "www-data")
		exitOn(err)
		for _, job := range summary.Jobs {
			if known[job.Key] == job {
				continue
			}
			poll, err := client.PollTasks(ctx, job.Key.Query())
			exitOn(err)
			for _, task := range poll.Tasks {
				fmt.Println(task.Job, task.Instance, task.Status)
			}
			known[job.Key] = job
		}
	}

	job := shellJob("train", 1, "./train")
	exitOn(client.CreateJob(ctx, job))
	look()
	look()
	_, err := client.KillJob(ctx, job.Key, "")
	exitOn(err)
	look()
	// Output:
	// www-data/devel/train 0 RUNNING
	// www-data/devel/train 0 KILLED
}

func ExampleClient_PollTasksInParts() {
	ctx := context.Background()
	_, client, stop := embedded(local.Config{Simulate: true})
	defer stop()
	exitOn(client.CreateJob(ctx, shellJob("train", 3, "./train")))

	counts := map[string]int{}
	_, err := client.PollTasksInParts(ctx, realis.Query{Role: "www-data"}, func(tasks []realis.TaskState, first bool) {
		if first {
			clear(counts)
		}
		for _, task := range tasks {
			counts[task.Job.Name]++
		}
	})
	exitOn(err)
	fmt.Println(counts)
	// Output: map[train:3]
}

// Roll a service out in growing batches, with a stop after each.
func ExampleClient_StartUpdate() {
	ctx := context.Background()
	_, client, stop := embedded(local.Config{Simulate: true})
	defer stop()

	job := shellJob("web", 5, "./serve --port "+thermos.PortRef("http"))
	job.Task.Service = true
	key, _, err := client.StartUpdate(ctx, realis.Update{Job: job, Settings: realis.UpdateSettings{
		Strategy:   realis.StrategyVariableBatch,
		GroupSizes: []int{1, 2},
		AutoPause:  true,
		WatchTime:  10 * time.Millisecond,
	}}, "first release")
	exitOn(err)
	for {
		update, err := client.WaitBatch(ctx, key)
		exitOn(err)
		fmt.Println("batch", update.BatchesDone(), update.Status)
		if update.Status.Terminal() {
			break
		}
		exitOn(client.ResumeUpdate(ctx, key, "looks healthy"))
	}
	// Output:
	// batch 1 ROLL_FORWARD_PAUSED
	// batch 2 ROLL_FORWARD_PAUSED
	// batch 3 ROLLED_FORWARD
}

func ExampleClient_ScheduleCron() {
	ctx := context.Background()
	_, client, stop := embedded(local.Config{Simulate: true})
	defer stop()

	job := shellJob("report", 1, "./report")
	job.CronSchedule = "30 4 * * *"
	exitOn(client.ScheduleCron(ctx, job))
	summaries, err := client.JobSummaries(ctx, job.Key.Role)
	exitOn(err)
	fmt.Println(summaries[0].Key, "runs next at", summaries[0].NextCronRun.Format("15:04 MST"))
	// Output:
	// www-data/devel/report runs next at 04:30 UTC
}

func ExampleClient_DrainHosts() {
	ctx := context.Background()
	_, client, stop := embedded(local.Config{Simulate: true})
	defer stop()

	hosts := []string{"agent-0", "agent-1"}
	_, err := client.DrainHosts(ctx, hosts)
	exitOn(err)
	modes, err := client.WaitHosts(ctx, hosts)
	exitOn(err)
	fmt.Println(modes)
	// Output:
	// map[agent-0:DRAINED agent-1:DRAINED]
}

func ExampleClient_Raw() {
	_, client, stop := embedded(local.Config{Simulate: true})
	defer stop()

	response, err := client.Raw().GetTierConfigs(context.Background())
	exitOn(err)
	fmt.Println(response.GetResult_().GetGetTierConfigResult_().DefaultTierName)
	// Output:
	// preemptible
}

// roundTripper makes a transport of a function.
type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// See every request with its method and the caller's context, as a tracer would.
func ExampleMethodOf() {
	scheduler, _, stop := embedded(local.Config{Simulate: true})
	defer stop()
	type requestID struct{}

	config := scheduler.ClientConfig()
	config.WrapTransport = func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			fmt.Println(realis.MethodOf(r.Context()), "for request", r.Context().Value(requestID{}))
			return next.RoundTrip(r)
		})
	}
	client, err := realis.New(config)
	exitOn(err)
	defer func() { exitOn(client.Close()) }()

	ctx := context.WithValue(context.Background(), requestID{}, 42)
	exitOn(client.CreateJob(ctx, shellJob("traced", 1, "true")))
	// Output: createJob for request 42
}

// Wait for a job with progress, and ask why it does not start.
func ExampleClient_WaitStarted() {
	ctx := context.Background()
	_, client, stop := embedded(local.Config{Simulate: true})
	defer stop()

	job := shellJob("large", 1, "./serve")
	job.Task.Resources.CPU = 1000
	exitOn(client.CreateJob(ctx, job))

	waiting, giveUp := context.WithCancel(ctx)
	defer giveUp()
	waiting = realis.WithProgress(waiting, func(state string) {
		jobs, err := client.JobStatuses(ctx, job.Key.Query())
		exitOn(err)
		if reason := jobs[0].Tasks[0].PendingReason; reason != "" {
			fmt.Println(state, "-", reason)
			giveUp()
		}
	})
	_, err := client.WaitStarted(waiting, job.Key, realis.Start{Watch: 5 * time.Second})
	fmt.Println(errors.Is(err, context.Canceled))
	// Output:
	// 1 PENDING - Insufficient: CPU
	// true
}

func ExampleClient_DiffJob() {
	ctx := context.Background()
	_, client, stop := embedded(local.Config{Simulate: true})
	defer stop()
	exitOn(client.CreateJob(ctx, shellJob("web", 3, "./serve")))

	job := shellJob("web", 4, "./serve --fast")
	only, err := realis.ParseInstances("1-3")
	exitOn(err)
	diff, err := client.DiffJob(ctx, job, job.Key, only)
	exitOn(err)
	fmt.Println("add", realis.FormatRanges(diff.Add), "and keep", realis.FormatRanges(diff.Unchanged))
	fmt.Println(realis.FormatRanges(diff.Update[0].Instances), diff.Update[0].Fields)
	// Output:
	// add 3 and keep 0
	// 1-2 [{executor.data.task.processes[0].cmdline "./serve" "./serve --fast"}]
}

func ExampleClient_TaskLogs() {
	ctx := context.Background()
	_, client, stop := embedded(local.Config{})
	defer stop()
	job := shellJob("count", 1, "seq 5; printf unfinished >&2")
	exitOn(client.CreateJob(ctx, job))
	tasks, err := client.WaitStarted(ctx, job.Key, realis.Start{Finish: true})
	exitOn(err)

	exitOn(client.TaskLogs(ctx, tasks[0], realis.LogQuery{Tail: 2}, func(line realis.LogLine) error {
		fmt.Println(line.Process, line.Stream, line.Text)
		return nil
	}))
	// Output:
	// main stdout 4
	// main stdout 5
	// main stderr unfinished
}
