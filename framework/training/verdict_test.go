package training_test

import (
	"context"
	"fmt"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/report"
	"github.com/substorm-dev/substorm/framework/manifest"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/framework/training"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/local/localtest"
	"github.com/substorm-dev/substorm/realis"
)

// idle is a listener to which nobody connects, as simulated tasks do not.
type idle chan struct{}

func (l idle) Accept() (net.Conn, error) { <-l; return nil, net.ErrClosed }
func (l idle) Close() error              { close(l); return nil }
func (l idle) Addr() net.Addr            { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 1} }

// simulation is a job under the real controller, on a scheduler that runs no process, on fake time.
type simulation struct {
	*testing.T
	*framework.Controller
	scheduler *local.Scheduler
}

func simulate(t *testing.T, config local.Config, k kind, test func(s simulation)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		config.Simulate, config.InMemory = true, true
		scheduler, client := localtest.New(t, config)
		controller, err := framework.New(framework.Config{Client: client, Advertise: "127.0.0.1",
			Listen: func(context.Context, string, string) (net.Listener, error) { return make(idle), nil }})
		must(t, err)
		defer func() { must(t, controller.Close()) }()
		f, err := k.Framework()
		must(t, err)
		_, err = controller.Start(t.Context(), f)
		must(t, err)
		s := simulation{t, controller, scheduler}
		s.settle()
		test(s)
	})
}

// settle is long enough to name a gang's first failure, back off, and run again.
func (s simulation) settle() {
	time.Sleep(14 * time.Second)
	synctest.Wait()
}

func (s simulation) status() *spec.FrameworkStatus {
	f, err := s.Get(s.Context(), "job")
	must(s.T, err)
	return &f.Status
}

// Endings other than an exit code.
var messages = text{
	"memory":    "Memory limit exceeded: Requested: 4096MB Maximum Used: 4100MB",
	"unhealthy": report.Format(report.Report{Unhealthy: true}),
}

// end ends tasks a moment apart, and settles. Each is a role, an index and an ending, as in "worker 1 137, master 0 lost".
func (s simulation) end(endings string) {
	s.Helper()
	for ending := range strings.SplitSeq(endings, ", ") {
		var role, how string
		var index, code int
		_, err := fmt.Sscan(ending, &role, &index, &how)
		must(s.T, err)
		time.Sleep(10 * time.Millisecond)
		id := s.status().AttemptStatus.TaskRole(role).TaskStatuses[index].AttemptStatus.AuroraTaskID
		switch _, err := fmt.Sscan(how, &code); {
		case how == "lost":
			must(s.T, s.scheduler.LoseTask(id))
		case how == "preempted":
			must(s.T, s.scheduler.PreemptTask(id))
		case err != nil:
			must(s.T, s.scheduler.SetTaskStatus(id, realis.StatusFailed, messages[how]))
		case code == 0:
			must(s.T, s.scheduler.SetTaskStatus(id, realis.StatusFinished, "Task finished."))
		default:
			must(s.T, s.scheduler.SetTaskStatus(id, realis.StatusFailed, report.Format(report.Report{Process: "main", ExitCode: code})))
		}
	}
	s.settle()
}

const (
	running   = "running"
	restarted = "running attempt 1, restarts 1"
	alone     = "running attempt 0, restarts 1"
)

func (s simulation) want(want string) {
	s.Helper()
	status := s.status()
	got := string(status.State)
	switch outcome := status.AttemptStatus.CompletionStatus; {
	case status.State == spec.StateCompleted && outcome.Succeeded():
		got = "succeeded"
	case status.State == spec.StateCompleted:
		got = fmt.Sprint("failed ", outcome.Code)
		if by := outcome.Trigger; by != nil {
			got += fmt.Sprintf(" by %s %d", by.TaskRoleName, by.TaskIndex)
		}
	case status.State == spec.StateAttemptRunning && status.AttemptStatus.ID+status.RestartCount == 0:
		got = running
	case status.State == spec.StateAttemptRunning:
		got = fmt.Sprintf("running attempt %d, restarts %d", status.AttemptStatus.ID, status.RestartCount)
	}
	if got != want {
		s.Fatalf("the job is %q, want %q", got, want)
	}
}

// story runs a job through pairs of endings and what the job is after them.
func story(t *testing.T, name string, k kind, steps ...string) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		simulate(t, local.Config{}, k, func(s simulation) {
			s.want(running)
			for i := 0; i < len(steps); i += 2 {
				s.end(steps[i])
				s.want(steps[i+1])
			}
		})
	})
}

func TestTensorFlowsVerdict(t *testing.T) {
	slow.Test(t)
	j := training.TFJob{Job: job, PS: some(1), Worker: some(3)}
	story(t, "worker 0 decides, and the others finish", j, "worker 0 0", running, "worker 1 0, worker 2 0", "succeeded")
	story(t, "a worker's own late failure", j, "worker 0 0", running, "worker 1 4", "failed 4 by worker 1")
	story(t, "no other worker does", j, "worker 1 0, worker 2 0, ps 0 0", running, "worker 0 3", "failed 3 by worker 0")
	story(t, "a parameter server fails it", j, "ps 0 1", "failed 1 by ps 0")
	j.AllWorkers = true
	story(t, "all workers", j, "worker 0 0, worker 1 0", running, "worker 2 0", "succeeded")
	story(t, "the last of all workers fails", j, "worker 0 0, worker 1 0", running, "worker 2 1", "failed 1 by worker 2")
	j.Chief, j.Evaluator = some(1), some(1)
	story(t, "the chief", j, "worker 0 0, worker 1 0, worker 2 0, evaluator 0 0", running, "chief 0 0", "succeeded")
	story(t, "an evaluator fails it", j, "evaluator 0 2", "failed 2 by evaluator 0")
	story(t, "the evaluator finishes", j, "worker 0 0, worker 1 0, worker 2 0, chief 0 0", running, "evaluator 0 0", "succeeded")
	story(t, "and does not die of the chief's leaving", j, "chief 0 0, evaluator 0 2", "failed 2 by evaluator 0")
	story(t, "all workers, beside a chief", j, "chief 0 0, worker 1 1", "failed 1 by worker 1")
	for _, policy := range []training.CleanPodPolicy{training.CleanRunning, training.CleanAll} {
		j.CleanPodPolicy = policy
		story(t, "cleanPodPolicy "+string(policy), j, "chief 0 0", "succeeded")
	}
	story(t, "the master", training.TFJob{Job: job, Master: some(1), Worker: some(1)}, "worker 0 0", running, "master 0 0", "succeeded")

	j = training.TFJob{Job: job, Chief: some(1), Worker: some(2), AllWorkers: true, DynamicWorker: true}
	story(t, "AllWorkers needs dynamic workers too", j, "chief 0 0", running, "worker 0 0, worker 1 1", "failed 1 by worker 1")

	j = training.TFJob{Job: job, PS: some(1), Worker: some(2), DynamicWorker: true}
	story(t, "a dynamic worker may fail", j, "worker 1 1", running, "worker 0 0", "succeeded")
	story(t, "unless it decides", j, "worker 1 1, worker 0 2", "failed 2 by worker 0")
	j.Worker = replicas(2, training.OnFailure)
	story(t, "it restarts alone", j, "worker 1 1", alone, "ps 0 1", "failed 1 by ps 0")
	j.PS = replicas(1, training.OnFailure)
	story(t, "a parameter server never does", j, "ps 0 1", restarted)
}

func TestPyTorchsVerdict(t *testing.T) {
	slow.Test(t)
	j := training.PyTorchJob{Job: job, Master: some(1), Worker: some(2)}
	story(t, "the master", j, "worker 0 0, worker 1 0", running, "master 0 0", "succeeded")
	story(t, "one incident is one restart, by default", j, "worker 1 1, master 0 1, worker 0 1", restarted, "master 0 0, worker 0 0, worker 1 0", "succeeded")
	j.Master = nil
	story(t, "all workers", j, "worker 0 0", running, "worker 1 0", "succeeded")
	j.Elastic = &training.ElasticPolicy{MinReplicas: 1, MaxReplicas: 2}
	story(t, "any elastic worker, which restarts alone", j, "worker 1 1", alone, "worker 1 0", alone, "worker 0 0", "succeeded")
	story(t, "an elastic worker that comes back too late to join", j, "worker 1 lost, worker 0 0", alone, "worker 1 1", "succeeded")
	story(t, "an elastic worker's own late failure", j, "worker 0 0", running, "worker 1 3", "failed 3 by worker 1")
	j.Worker = replicas(2, training.Never)
	story(t, "elastic worker 0 does not die of another's leaving", j, "worker 1 0, worker 0 3", "failed 3 by worker 0")
}

func TestAFinishedJobIsNotRunAgainForItsWorkersExits(t *testing.T) {
	j := training.PyTorchJob{Job: job, Master: some(1), Worker: some(2)}
	for endings, want := range map[string]string{
		"master 0 0, worker 0 1, worker 1 134": "succeeded",
		"worker 0 lost, master 0 0":            restarted,
		"worker 0 memory, master 0 0":          restarted,
	} {
		t.Run(endings, func(t *testing.T) {
			simulate(t, local.Config{}, j, func(s simulation) {
				s.end(endings)
				s.settle() // these tasks have no sandbox that could date their exits
				s.want(want)
			})
		})
	}
}

func TestTheOtherKindsVerdicts(t *testing.T) {
	slow.Test(t)
	mpi := training.MPIJob{Job: job, Launcher: some(1), Worker: &training.Replicas{Count: 2}}
	story(t, "MPI's launcher", mpi, "launcher 0 0", "succeeded")
	story(t, "an evicted MPI worker", mpi, "launcher 0 1, worker 1 preempted", "failed -1003 by worker 1")
	boost := training.XGBoostJob{Job: job, Master: some(1), Worker: some(1)}
	story(t, "XGBoost's master", boost, "worker 0 0", running, "master 0 0", "succeeded")
	story(t, "an XGBoost worker fails it", boost, "worker 0 1", "failed 1 by worker 0")
	mx := training.MXJob{Job: job, Scheduler: some(1), Server: some(1), Worker: some(1)}
	story(t, "MXNet's scheduler", mx, "worker 0 0", running, "scheduler 0 0", "succeeded")
	story(t, "an MXNet server fails it", mx, "server 0 1", "failed 1 by server 0")
	story(t, "an MXNet worker finishes", mx, "scheduler 0 0", running, "worker 0 0", "succeeded")
	story(t, "so does an XGBoost worker", boost, "master 0 0", running, "worker 0 0", "succeeded")
	story(t, "MXNet's tuner", training.MXJob{Job: job, TunerTracker: some(1), TunerServer: some(1), Tuner: some(1)}, "tuner 0 0", "succeeded")
	jax := training.JAXJob{Job: job, Worker: some(2)}
	story(t, "all of JAX's workers", jax, "worker 0 0", running, "worker 1 0", "succeeded")
	story(t, "a JAX worker fails it", jax, "worker 0 0", running, "worker 1 1", "failed 1 by worker 1")
	story(t, "all of Paddle's workers", training.PaddleJob{Job: job, Worker: some(2)}, "worker 1 1", restarted, "worker 0 0", restarted, "worker 1 0", "succeeded")
	story(t, "all of Paddle's masters", training.PaddleJob{Job: job, Master: some(2), Worker: some(1)}, "worker 0 0, master 0 0", running, "master 1 0", "succeeded")
	story(t, "a lone MXNet worker", training.MXJob{Job: job, Worker: some(1)}, "worker 0 0", "succeeded")
}

func TestRestartPolicies(t *testing.T) {
	slow.Test(t)
	all := []training.RestartPolicy{training.Never, training.ExitCode, training.OnFailure, training.Always}
	for _, c := range []struct {
		ending string
		code   int
		// fatalUnder counts the policies, from the first, under which the ending fails the job.
		fatalUnder int
	}{
		{"1", 1, 2}, {"127", 127, 2}, {"128", 128, 1}, {"137", 137, 1}, {"139", 139, 1}, {"143", 143, 1},
		{"200", 200, 1}, {"201", 201, 1}, {"210", 210, 4}, {"255", 255, 1},
		{"memory", spec.CodeMemoryLimit, 1}, {"unhealthy", spec.CodeUnhealthy, 1}, {"lost", spec.CodeLost, 1}, {"preempted", spec.CodePreempted, 1},
	} {
		for i, policy := range all {
			t.Run(string(policy)+" "+c.ending, func(t *testing.T) {
				// The master dies of it, and its own policy does not come into it.
				simulate(t, local.Config{}, training.XGBoostJob{Job: job, Master: some(1), Worker: replicas(2, policy)}, func(s simulation) {
					s.end("worker 1 " + c.ending + ", master 0 1")
					if i < c.fatalUnder {
						s.want(fmt.Sprint("failed ", c.code, " by worker 1"))
						return
					}
					if c.code == spec.CodeTransientConflict {
						time.Sleep(2 * time.Minute)
					}
					s.want(restarted)
				})
			})
		}
	}
	j := training.XGBoostJob{Job: job, Master: some(1), Worker: replicas(1, training.Always)}
	story(t, "Always after a success", j, "worker 0 0", alone, "master 0 0", alone, "worker 0 0", "succeeded")
	story(t, "the first to fail may not restart", j, "master 0 137, worker 0 1", "failed 137 by master 0")
	j.RunPolicy.BackoffLimit = new(2)
	story(t, "backoffLimit counts incidents", j, "worker 0 1, master 0 1", restarted, "worker 0 lost", "failed -250 by worker 0")
}

func TestAJobThatAuroraRefusesIsNotSentAgain(t *testing.T) {
	workers := replicas(1, training.OnFailure)
	workers.Task.Resources.GPU = 1
	simulate(t, local.Config{Flags: local.AuroraFlags()}, training.PyTorchJob{Job: job, Worker: workers}, func(s simulation) {
		s.want("failed -200 by worker 0")
	})
}

func TestAPartlyPlacedJobBacksOffEvenUnderNever(t *testing.T) {
	j := training.TFJob{Job: job, Worker: some(3)}
	j.BarrierTimeoutSeconds = new(5)
	simulate(t, local.Config{Agents: 1, CPUs: 3}, j, func(s simulation) {
		s.want(string(spec.StateAttemptCompleted))
		same(t, spec.CodeTransientConflict, s.status().AttemptStatus.CompletionStatus.Code)
	})
}

func TestOnlyAnElasticJobScalesWhileItRuns(t *testing.T) {
	j, grow := training.PyTorchJob{Job: job, Worker: some(2)}, map[string]int{"worker": 3}
	simulate(t, local.Config{}, j, func(s simulation) {
		if err := s.Scale(s.Context(), "job", grow); err == nil || !strings.Contains(err.Error(), "uspend") {
			s.Fatalf("got %v, want the advice to suspend", err)
		}
		must(s.T, s.Suspend(s.Context(), "job"))
		s.settle()
		must(s.T, s.Scale(s.Context(), "job", grow))
		must(s.T, s.Resume(s.Context(), "job"))
		s.settle()
		s.end("worker 0 0, worker 1 0")
		s.want("running attempt 1, restarts 0")
		s.end("worker 2 0")
		s.want("succeeded")
	})
	j.Elastic = &training.ElasticPolicy{MinReplicas: 2, MaxReplicas: 3}
	simulate(t, local.Config{}, j, func(s simulation) {
		must(s.T, s.Scale(s.Context(), "job", grow))
		s.settle()
		s.want(running)
		same(t, 3, s.status().AttemptStatus.TaskRole("worker").Counts.Running)
	})
}

// written is a kind in a manifest.
type written string

func (w written) Framework() (*spec.Framework, error) {
	documents, err := manifest.Read(strings.NewReader("metadata: {name: job}\n"+string(w)), "job.yaml", manifest.Options{})
	if err != nil {
		return nil, err
	}
	return documents[0].Framework, nil
}

const template = "template: {spec: {containers: [{name: c, command: [x]}]}}"

func TestTheVerdictOfABatchJob(t *testing.T) {
	batch := func(fields string) written {
		return written("apiVersion: batch/v1\nkind: Job\nspec: {retryPolicy: {minDelaySeconds: 1}, " + template + ", " + fields + "}")
	}
	story(t, "every completion, each retried alone", batch("parallelism: 5, completions: 2"),
		"worker 0 0, worker 1 139", alone, "worker 1 0", "succeeded")
	story(t, "backoffLimit 0", batch("backoffLimit: 0"), "worker 0 137", "failed -250 by worker 0")
	story(t, "backoffLimit 1 allows a retry", batch("backoffLimit: 1"), "worker 0 memory", alone, "worker 0 lost", "failed -250 by worker 0")
	story(t, "six retries by default", batch("parallelism: 6, completions: 6"),
		"worker 0 1, worker 1 1, worker 2 1, worker 3 1, worker 4 1, worker 5 1", "running attempt 0, restarts 6", "worker 0 1", "failed -250 by worker 0")
	story(t, "the user's own rule", batch("failureRules: [{exitCodes: [42], attributes: [Permanent]}]"), "worker 0 42", "failed 42 by worker 0")
}

func TestABatchJobKeepsItsCompletionsThroughASuspension(t *testing.T) {
	for _, mode := range []string{"Indexed", "NonIndexed"} {
		j := written("apiVersion: batch/v1\nkind: Job\nspec: {" + template + ", parallelism: 2, completions: 2, completionMode: " + mode + "}")
		simulate(t, local.Config{}, j, func(s simulation) {
			s.end("worker 0 0")
			must(s.T, s.Suspend(s.Context(), "job"))
			must(s.T, s.Resume(s.Context(), "job"))
			s.settle()
			s.want("running attempt 1, restarts 0")
			s.end("worker 1 0")
			s.want("succeeded")
		})
	}
}

func TestTheVerdictOfMPIOperatorsJob(t *testing.T) {
	slow.Test(t)
	mpi := func(runPolicy, launcher string) written {
		return written("apiVersion: kubeflow.org/v2beta1\nkind: MPIJob\nspec: {retryPolicy: {minDelaySeconds: 1}, runPolicy: {" + runPolicy + "}, mpiReplicaSpecs: {" +
			"Launcher: {" + template + ", " + launcher + "}, Worker: {replicas: 1, " + template + "}}}")
	}
	story(t, "the launcher restarts by default, and a worker does not", mpi("", ""), "launcher 0 1", restarted, "worker 0 lost", "failed -1001 by worker 0")
	story(t, "Never", mpi("", "restartPolicy: Never"), "launcher 0 7", "failed 7 by launcher 0")
	story(t, "backoffLimit is a Job's", mpi("backoffLimit: 1", "restartPolicy: Never"), "launcher 0 7", restarted, "launcher 0 7", "failed -250 by launcher 0")
}
