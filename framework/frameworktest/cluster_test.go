package frameworktest_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/experiment"
	"github.com/substorm-dev/substorm/framework/frameworktest"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/framework/sqlstore"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/realis"
	"github.com/substorm-dev/substorm/thermos"
)

const day = 24 * time.Hour

func TestAQuietDayCostsFewPollsAndEndsOnTime(t *testing.T) {
	simulate(t, func(w world) {
		w.On("w").Sleep(day)
		w.want("0", w.run(job(role("w", 1, framework.Task{}))).Code)
		w.wantElapsed(day)
		if polls := w.Controller().Stats().Polls; polls > 70 {
			w.Errorf("%d polls", polls)
		}
	})
}

func TestTheControllersOwnDeadlinesAreNotPutOff(t *testing.T) {
	simulate(t, func(w world) {
		w.On("w").Attempt(0).Exit(200)
		w.On("w").Attempt(1)
		f := job(role("w", 1, retrying))
		f.Spec.RunPolicy.TTLSecondsAfterFinished = new(3600)
		config := w.Config()
		config.Classify = retryAfter(10 * time.Hour)
		server := w.NewController(config)
		go func() { _ = server.Serve(w.Context()) }() // it ends with the test
		_, err := w.Controller().Submit(w.Context(), f)
		must(w, err)
		w.want("0", w.wait().Code)
		w.wantElapsed(10 * time.Hour)
		w.Pass(time.Hour + time.Second)
		_, err = server.Get(w.Context(), name)
		w.want("NotFound", framework.ErrorCodeOf(err))
	})
}

func TestOutputAndMetricsArriveOnTimeAfterAQuietHour(t *testing.T) {
	simulate(t, func(w world) {
		w.On("w").Print("one").Sleep(time.Hour).Print("two").Sleep(time.Hour).AppendFile("m", "loss=2\n").Forever()
		f := job(role("w", 1, framework.Task{}))
		f.Spec.Metrics = &framework.Metrics{File: "m"}
		w.start(f)
		var cursor string
		for line, err := range w.Controller().Logs(w.Context(), name, framework.LogQuery{Follow: true}) {
			must(w, err)
			cursor = line.Cursor
			break
		}
		for line, err := range w.Controller().Logs(w.Context(), name, framework.LogQuery{Follow: true, After: cursor}) {
			w.want("two <nil>", line.Text, err)
			break
		}
		w.wantElapsed(time.Hour)
		for line, err := range w.Controller().Logs(w.Context(), name, framework.LogQuery{Tail: 1}) {
			w.want("two <nil>", line.Text, err)
		}
		w.Pass(time.Hour + 30*time.Second)
		metrics, err := w.Controller().Metrics(w.Context(), name)
		must(w, err)
		w.want("2", metrics.Attempts[0].Metrics[0].Latest)
	})
}

func TestAStopTakesAsLongAsTheProcessDoesOrAsTheGrace(t *testing.T) {
	for want, handler := range map[time.Duration]func(*process){
		0:                nil,
		12 * time.Second: func(p *process) { p.Sleep(12 * time.Second) },
		40 * time.Second: (*process).Forever,
	} {
		simulate(t, func(w world) {
			w.On("w").OnStop(handler).Forever()
			w.start(job(role("w", 1, framework.Task{KillGraceSeconds: new(40)})))
			w.Pass(day)
			must(w, w.Controller().Stop(w.Context(), name))
			w.wait()
			w.wantElapsed(day + want)
		})
	}
}

func TestHealthDecidesWhenATaskRunsAndWhenItFails(t *testing.T) {
	simulate(t, func(w world) {
		w.On("w").Unhealthy("loading").Sleep(12 * time.Second).Healthy().Sleep(day).Unhealthy("stuck").Forever()
		w.start(job(role("w", 1, framework.Task{Ports: []string{"web"}, HealthCheck: &framework.HealthCheck{HTTP: &framework.HTTPCheck{Port: "web"}}})))
		w.Pass(15 * time.Second)
		w.want("STARTING", w.task().AttemptStatus.AuroraStatus)
		w.Pass(15 * time.Second)
		w.want("RUNNING", w.task().AttemptStatus.AuroraStatus)
		outcome := w.wait()
		w.want("-330 true", outcome.Code, strings.Contains(outcome.Diagnostics, "stuck"))
		w.wantElapsed(day + 40*time.Second)
	})
}

func TestTimeLimitsRunOnFakeTime(t *testing.T) {
	simulate(t, func(w world) {
		w.On("w").Run(0).Forever()
		w.On("w").Run(1).Forever()
		w.want(fmt.Sprint(spec.CodeTimedOut), w.run(job(role("w", 1, framework.Task{TimeoutSeconds: new(5400), Processes: []framework.Process{
			{Name: "main", Command: framework.Shell("work"), TimeoutSeconds: new(3600), MaxFailures: new(5)},
		}}))).Code)
		w.wantElapsed(90 * time.Minute)
	})
}

func TestAurorasReplacementsCountAsAttempts(t *testing.T) {
	simulate(t, func(w world) {
		w.On("w").Attempt(0).Sleep(time.Hour).Lose()
		w.On("w").Attempt(1).Sleep(time.Hour).Preempt()
		w.On("w").Attempt(2).Sleep(time.Hour).Exit(200)
		w.On("w").Attempt(3)
		w.want("0", w.run(job(role("w", 1, retrying))).Code)
		w.want("3 4", w.task().AttemptStatus.ID, len(w.Processes()))
	})
}

func TestAPartitionedTaskRunsOnUnheard(t *testing.T) {
	simulate(t, func(w world) {
		w.On("w").Sleep(time.Hour).Partition(time.Hour).Sleep(time.Minute)
		w.start(job(role("w", 1, retrying)))
		w.Pass(time.Hour + 2*time.Second)
		w.want("PARTITIONED", w.task().AttemptStatus.AuroraStatus)
		w.want("0", w.wait().Code)
		w.wantElapsed(2 * time.Hour)
	})
}

func TestAnOutageAfterAQuietHourIsSeenOnTime(t *testing.T) {
	simulate(t, func(w world) {
		w.On("w").Forever()
		w.start(job(role("w", 1, retrying)))
		w.Pass(time.Hour)
		must(w, w.Scheduler().SetStage(local.NoLeader))
		w.Pass(15 * time.Second)
		w.want("true", w.Controller().Stats().ClusterError != "")
	})
}

func TestAKilledControllersLaunchIsNotRepeated(t *testing.T) {
	simulate(t, func(w world) {
		script := w.On("w").Sleep(time.Hour)
		path := filepath.Join(w.TempDir(), "state.db")
		open := func() *framework.Controller {
			config := w.Config()
			store, err := sqlstore.Open(path)
			must(w, err)
			w.Cleanup(func() { must(w, store.Close()) })
			config.Store = store
			return w.NewController(config)
		}
		f := job(role("w", 2, framework.Task{}))
		f.Spec.Barrier = &framework.Barrier{}
		release := w.Scheduler().Stall("createJob")
		first := open()
		_, err := first.Start(w.Context(), f)
		must(w, err)
		w.Pass(time.Second)
		w.Kill(first)
		w.want("1s", time.Since(w.began))
		release()

		w.Pass(time.Minute)
		w.want("0", len(script.Processes()))
		second := open()
		must(w, second.Adopt(w.Context(), name))
		_, err = second.Wait(w.Context(), name)
		w.want("<nil> 2 1", err, len(script.Processes()), w.Scheduler().Calls()["createJob"])
	})
}

func TestATaskThatCannotReachItsControllerGivesUp(t *testing.T) {
	simulate(t, func(w world) {
		f := job(role("w", 1, framework.Task{}))
		f.Spec.Barrier = &framework.Barrier{TimeoutSeconds: new(30)}
		release := w.Scheduler().HoldOffers()
		w.start(f)
		w.Pass(time.Second)
		w.Kill(w.Controller())
		release()
		w.Pass(time.Hour)
		must(w, w.Controller().Adopt(w.Context(), name))
		outcome := w.wait()
		w.want("200 true", outcome.Code, strings.Contains(outcome.Diagnostics, "(Connection refused)"))
	})
}

func TestATaskIsGivenTheAddressesOfWhatItDependsOn(t *testing.T) {
	simulate(t, func(w world) {
		server := w.On("db").Forever()
		client := w.On("app")
		app := role("app", 1, framework.Task{})
		app.DependsOn = []framework.Dependency{{Role: "db", State: "Running"}}
		w.start(job(role("db", 1, framework.Task{Ports: []string{"sql"}}), app))
		w.Pass(time.Minute)
		db := server.Processes()[0]
		w.want(db.Host+":"+db.Env["PORT_SQL"], client.Processes()[0].Env["FB_DB_ADDRESSES"])
	})
}

func TestATaskHasTheAddressesOfItsLaunchIfTheControllerHasDied(t *testing.T) {
	simulate(t, func(w world) {
		server := w.On("db").Forever()
		w.On("app").Attempt(0).Sleep(time.Minute).Lose()
		replacement := w.On("app")
		app := role("app", 1, framework.Task{})
		app.DependsOn = []framework.Dependency{{Role: "db", State: "Running"}}
		w.start(job(role("db", 1, framework.Task{Ports: []string{"sql"}}), app))
		w.Pass(30 * time.Second)
		w.Kill(w.Controller())
		w.Pass(time.Minute)
		db := server.Processes()[0]
		w.want(db.Host+":"+db.Env["PORT_SQL"], replacement.Processes()[0].Env["FB_DB_ADDRESSES"])
	})
}

func TestAVerdictWaitsOnlyForATaskThatHasPassedItsLimit(t *testing.T) {
	for name, c := range map[string]struct {
		firstStep time.Duration
		want      string
	}{
		"it kept to the limit": {time.Second, "0 false"},
		"it is in its grace":   {time.Hour, "-370 true"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w world) {
				w.On("w").Process("first").Do(func(p *process) {
					p.OnStop((*process).Forever)
					p.Sleep(c.firstStep)
				})
				w.On("w").Process("second").Optional().Forever()
				w.On("chief").Sleep(61 * time.Second)
				chief := role("chief", 1, framework.Task{})
				chief.FrameworkAttemptCompletionPolicy.SucceedsWith = framework.FirstTask
				worker := role("w", 1, framework.Task{KillGraceSeconds: new(40), Processes: []framework.Process{
					{Name: "first", Command: framework.Shell("./first"), TimeoutSeconds: new(60)},
					{Name: "second", Command: framework.Shell("./second")},
				}})
				began := time.Now()
				code := w.run(job(worker, chief)).Code
				w.want(c.want, code, time.Since(began) > 80*time.Second)
			})
		})
	}
}

func TestNothingOfTheMachineIsTouched(t *testing.T) {
	outside := t.TempDir()
	simulate(t, func(w world) {
		task := framework.Task{
			Image: "127.0.0.1:1/none", Args: []string{"--index", "{{FC_TASK_INDEX}}"}, Resources: framework.Resources{Memory: framework.GiB},
			Volumes: []framework.Volume{
				{SandboxPath: "kept", MountPath: "/out"}, {Memory: "shm", MountPath: "/dev/shm"}, {HostPath: outside + "/volume", MountPath: "/v", Create: true},
			},
			Fetch:       []framework.Fetch{{URI: "http://127.0.0.1:1/a.tgz", Extract: true}, {URI: "hdfs://127.0.0.1:1/b"}, {URI: outside + "/c"}},
			EnvFromFile: map[string]string{"TOKEN": outside + "/token"},
		}
		for i := range 100 {
			task.Files = append(task.Files, framework.File{Path: fmt.Sprint("many/", i), Content: fmt.Appendf(nil, "%50d", i)})
		}
		script := w.On("w").WriteFile(outside+"/a", "").WriteFile("/v/b", "").WriteFile("../../../../../c", "").
			Do(func(p *process) { p.WriteFile("/out/model", strings.TrimSpace(p.ReadFile("many/99"))) })
		f := job(role("w", 1, task))
		f.Spec.SharedDir = outside + "/shared"
		w.want("0", w.run(f).Code)
		var model strings.Builder
		_, err := w.Controller().Fetch(w.Context(), name, framework.TaskSelector{}, "kept/model", &model)
		w.want("99 <nil> [--index 0]", model.String(), err, script.Processes()[0].Command.Args)
		w.want("true", strings.HasPrefix(script.Processes()[0].Path("../../../../../c"), filepath.Dir(w.Config().SharedRoot)))
		left, err := os.ReadDir(outside)
		w.want("[] <nil>", left, err)
	})
}

func TestEveryKindOfContainerFollowsItsScript(t *testing.T) {
	for _, runtime := range []framework.ContainerRuntime{spec.RuntimeAuto, spec.RuntimeMesos} {
		synctest.Test(t, func(t *testing.T) {
			w := world{t, frameworktest.NewWith(t, local.Config{GPUs: 1}), time.Now()}
			script := w.On("w").Sleep(time.Minute)
			f := job(role("w", 1, framework.Task{
				Image: "127.0.0.1:1/none", Resources: framework.Resources{GPU: 1}, HealthCheck: &framework.HealthCheck{Command: framework.Shell("ok")},
				Processes: []framework.Process{{Name: "main", Command: framework.Shell("a 'b'"), EnvFrom: []framework.EnvSource{{Path: "/none"}}}},
			}))
			f.Spec.Aurora.ContainerRuntime = runtime
			w.want("0", w.run(f).Code)
			w.want("a 'b' false", script.Processes()[0].Command.Shell, w.task().AttemptStatus.RunTime.IsZero())
		})
	}
}

func TestAnExperimentOutlivesItsKilledServer(t *testing.T) {
	simulate(t, func(w world) {
		trials := w.On("w").Sleep(time.Hour).Do(func(p *process) { p.Print("loss=" + p.Env["X"]) })
		serve := func() *experiment.Runner {
			runner, err := experiment.New(experiment.Config{Controller: w.Controller(), Trial: func(_ *spec.Experiment, t *spec.Trial) (*spec.Framework, error) {
				return job(role("w", 1, framework.Task{Env: map[string]string{"X": t.ParameterAssignments[0].Value}})), nil
			}})
			must(w, err)
			go func() { _ = runner.Service().Serve(w.Context()) }() // it ends with its Controller
			return runner
		}
		_, err := serve().Service().Submit(w.Context(), &spec.Experiment{Metadata: spec.Metadata{Name: name}, Spec: spec.ExperimentSpec{
			Objective: spec.Objective{Type: spec.Minimize, ObjectiveMetricName: "loss"}, Algorithm: spec.Algorithm{AlgorithmName: "grid"},
			Parameters: []spec.Parameter{{Name: "x", ParameterType: spec.ParameterInt, FeasibleSpace: spec.FeasibleSpace{Min: "1", Max: "4"}}},
		}})
		must(w, err)
		w.Pass(time.Minute)
		w.Kill(w.Controller())
		w.Pass(2*time.Hour - time.Minute)
		final, err := serve().Wait(w.Context(), name)
		must(w, err)
		w.want("1 4", final.Status.CurrentOptimalTrial.Objective, len(trials.Processes()))
		w.wantElapsed(3 * time.Hour)
	})
}

func TestAScriptSeesTheVersionThatAnUpdateStarts(t *testing.T) {
	simulate(t, func(w world) {
		w.On("w").Attempt(0).Where(func(p *process) bool { return p.Command.Shell == "v1" }).Forever()
		w.On("w").Attempt(1).Where(func(p *process) bool { return p.Command.Shell == "v2" }).Forever()
		version := func(command string) *framework.Framework {
			r := role("w", 2, framework.Task{Command: framework.Shell(command)})
			r.UpdatePolicy = &framework.UpdatePolicy{MinReadySeconds: new(600)}
			return job(r)
		}
		w.start(version("v1"))
		w.Pass(day)
		_, err := w.Controller().Submit(w.Context(), version("v2"))
		must(w, err)
		w.Pass(599 * time.Second)
		w.want("3", len(w.Processes()))
		w.Pass(10 * time.Second)
		w.want("4", len(w.Processes()))
	})
}

func TestAHandlerIsServedWithNoSocket(t *testing.T) {
	simulate(t, func(w world) {
		client := w.HTTPClient(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
			time.Sleep(time.Hour)
			fmt.Fprint(reply, len(r.URL.Path))
		}))
		reply, err := client.Get("http://localhost/builds")
		must(w, err)
		body, err := io.ReadAll(reply.Body)
		w.want("7 <nil>", string(body), errors.Join(err, reply.Body.Close()))
	})
}

// recorder is a test whose failures are only noted.
type recorder struct {
	testing.TB
	errors *[]string
}

func (r recorder) Error(args ...any) { *r.errors = append(*r.errors, fmt.Sprint(args...)) }
func (r recorder) Failed() bool      { return len(*r.errors) > 0 }

func (r recorder) Fatal(args ...any) {
	r.Error(args...)
	r.SkipNow()
}

func TestMistakesFailTheTest(t *testing.T) {
	endless := framework.Task{RetryPolicy: framework.RetryPolicy{MaxRetryCount: -1}}
	for want, test := range map[string]func(world){
		`no script matches job w[1] attempt 0, process main; add one with On("w")`: func(w world) {
			w.On("w").Index(0)
			w.want("210", w.run(job(role("w", 2, framework.Task{}))).Code)
		},
		"no script matches job w[0] attempt 0": func(w world) {
			w.start(job(role("w", 1, endless)))
			w.Pass(day)
			w.want("11", len(w.Processes()))
		},
		"was never used; a process follows the first that matches, and these ran: job w[0] attempt 0, process main": func(w world) {
			w.On("x").Optional()
			w.On("").Framework("default/job").FrameworkAttempt(0).Process("main")
			w.On("w").Attempt(0).Exit(1)
			w.run(job(role("w", 1, framework.Task{})))
		},
		"has a step after Exit": func(w world) { w.On("w").Exit(1).Sleep(time.Hour) },
		"an exit code is from 0 to 255, not 256": func(w world) {
			w.On("w").Exit(256)
			w.want("1", w.run(job(role("w", 1, framework.Task{}))).Code)
		},
		"missing: no such file": func(w world) {
			w.On("w").Do(func(p *process) { p.ReadFile("missing") })
			w.run(job(role("w", 1, framework.Task{})))
		},
		"has not ended after a year of fake time; still running: job w[0] attempt 0": func(w world) {
			w.On("w").Forever()
			_, err := w.Controller().Run(w.Context(), job(role("w", 1, framework.Task{})))
			w.want("Closed", framework.ErrorCodeOf(err))
		},
		"is no Framework's": func(w world) {
			task, err := realis.TaskConfig{Resources: realis.Resources{CPU: 1, RAMMB: 64, DiskMB: 64}}.WithThermos(plainExecutor)
			must(w, err)
			must(w, w.Config().Client.CreateJob(w.Context(), realis.Job{Key: realis.JobKey{Role: "a", Environment: "devel", Name: "b"}, Instances: 1, Task: task}))
			w.Pass(time.Second)
		},
	} {
		var got []string
		synctest.Test(t, func(t *testing.T) { test(world{t, frameworktest.New(recorder{t, &got}), time.Now()}) })
		if len(got) == 0 || !strings.Contains(got[0], want) {
			t.Errorf("got %q, want first %q", got, want)
		}
	}
}

func TestAClusterRefusesRealTime(t *testing.T) {
	var got []string
	t.Run("", func(t *testing.T) { frameworktest.New(recorder{t, &got}) })
	if len(got) != 1 || !strings.Contains(got[0], "within synctest.Test") {
		t.Errorf("got %q", got)
	}
}

func TestAnExamplesPanicIsItsOwn(t *testing.T) {
	defer func() {
		if got := fmt.Sprint(recover()); !strings.HasPrefix(got, "mine\n") {
			t.Errorf("got %q", got)
		}
	}()
	frameworktest.Example(func(*frameworktest.Cluster) { panic("mine") })
}

// BenchmarkQuietTask is one whole test, with a task that runs for an hour or a day, and with every poll made for comparison.
func BenchmarkQuietTask(b *testing.B) {
	for _, c := range []struct {
		name      string
		runs      time.Duration
		everyPoll bool
	}{{"second", time.Second, false}, {"hour", time.Hour, false}, {"day", day, false}, {"hour-every-poll", time.Hour, true}} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				frameworktest.Example(func(cluster *frameworktest.Cluster) {
					cluster.On("w").Sleep(c.runs).Exit(210)
					config := cluster.Config()
					if c.everyPoll {
						config = cluster.UnpacedConfig()
					}
					if _, err := cluster.NewController(config).Run(context.Background(), job(role("w", 1, retrying))); !errors.Is(err, framework.ErrFailed) {
						b.Error(err)
					}
				})
			}
		})
	}
}

func retryAfter(d time.Duration) func(context.Context, framework.Failure) (framework.Classification, error) {
	return func(context.Context, framework.Failure) (framework.Classification, error) {
		return framework.Classification{Type: framework.Transient, Delay: d}, nil
	}
}

var plainExecutor = thermos.Executor{Task: thermos.Task{Processes: []thermos.Process{{Name: "main", Cmdline: "true"}}}}
