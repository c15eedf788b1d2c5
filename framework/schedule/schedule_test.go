package schedule_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/frameworktest"
	"github.com/substorm-dev/substorm/framework/queue"
	"github.com/substorm-dev/substorm/framework/schedule"
	"github.com/substorm-dev/substorm/framework/spec"
)

func TestDueTimes(t *testing.T) {
	simulate(t, "each fires on time and once, through a crash and a standby", func(w *world) {
		w.cluster.On("main").Sleep(10 * time.Minute)
		w.submit(hourly(""))
		w.serve()
		leader := w.server
		w.serve()
		w.until("59m59s")
		w.wantFirings("")
		w.until("1h")
		w.wantFirings("01:00=Active")
		w.cluster.Kill(leader)
		w.until("2h5m")
		w.kill()
		w.serve()
		w.until("3h30m")
		w.wantRan("01:00 02:00 03:00")
		w.wantFirings("01:00=Succeeded 02:00=Succeeded 03:00=Succeeded")
		w.same("the last missed time is", fmt.Sprint(w.get().Status.LastMissedTime), fmt.Sprint(time.Time{}))
	})
	simulate(t, "of those that were missed only the last fires", func(w *world) {
		w.cluster.On("main")
		w.submit(hourly(""))
		w.until("200h30m")
		w.serve()
		w.until("200h40m")
		w.wantRan("08:00")
		w.same("the last missed time is", w.get().Status.LastMissedTime.Format("15:04"), "07:00")
	})
	for late, want := range map[string]string{"1h1m0.9s": "01:00 02:00", "1h1m1s": "02:00"} {
		simulate(t, "a deadline of a minute, served from "+late, func(w *world) {
			w.cluster.On("main")
			s := hourly("")
			s.Spec.StartingDeadlineSeconds = new(60)
			w.submit(s)
			w.until(late)
			w.serve()
			w.until("2h5m")
			w.wantRan(want)
		})
	}
	simulate(t, "an edit adds no time in the past, and loses none that was due", func(w *world) {
		w.cluster.On("main")
		s := hourly("")
		w.submit(s)
		w.until("1h45m")
		for _, minute := range []string{"20", "30"} {
			s.Spec.Schedule = minute + " * * * *"
			w.submit(s)
		}
		w.serve()
		w.until("2h35m")
		s.Spec.Schedule = "30,32,40 * * * *"
		w.submit(s)
		w.until("2h50m")
		w.wantRan("01:00 02:30 02:40")
	})
	simulate(t, "a suspension spares what runs, and the last missed time fires on resuming", func(w *world) {
		w.cluster.On("main").Sleep(30 * time.Minute)
		w.submit(hourly(""))
		w.serve()
		w.until("1h10m")
		w.must(w.user.Suspend(w.Context(), "job"))
		w.until("3h10m")
		w.wantFirings("01:00=Succeeded")
		w.must(w.user.Resume(w.Context(), "job"))
		w.until("3h15m")
		w.wantRan("01:00 03:00")
	})
}

func TestConcurrency(t *testing.T) {
	for policy, want := range map[spec.ConcurrencyPolicy]string{
		spec.ConcurrencyAllow:   "01:00=Succeeded 02:00=Active 03:00=Active",
		spec.ConcurrencyForbid:  "01:00=Succeeded 03:00=Active",
		spec.ConcurrencyReplace: "02:00=Replaced 03:00=Active",
	} {
		simulate(t, string(policy), func(w *world) {
			w.cluster.On("main").Sleep(150 * time.Minute)
			w.submit(hourly(policy))
			w.serve()
			w.until("3h45m")
			w.wantFirings(want)
		})
	}
	simulate(t, "the wait under Forbid counts against the deadline", func(w *world) {
		w.cluster.On("main").Sleep(90 * time.Minute)
		s := hourly(spec.ConcurrencyForbid)
		s.Spec.StartingDeadlineSeconds = new(600)
		w.submit(s)
		w.serve()
		w.until("2h5m")
		w.same("the time that waits is", w.get().Status.WaitingTime.Format("15:04"), "02:00")
		w.until("2h11m")
		w.same("the last missed time is", w.get().Status.LastMissedTime.Format("15:04"), "02:00")
		w.until("3h5m")
		w.wantRan("01:00 03:00")
	})
	simulate(t, "Replace waits for the old tasks, even past the deadline", func(w *world) {
		w.cluster.On("main").OnStop(func(p *frameworktest.Process) { p.Sleep(4 * time.Second) }).Forever()
		s := hourly(spec.ConcurrencyReplace)
		s.Spec.StartingDeadlineSeconds = new(1)
		w.submit(s)
		w.serve()
		w.until("2h3s")
		w.wantFirings("01:00=Replacing")
		w.until("2h1m")
		w.wantFirings("01:00=Replaced 02:00=Active")
	})
}

func TestHistory(t *testing.T) {
	simulate(t, "three successes and one failure are kept", func(w *world) {
		w.cluster.On("main").Where(func(p *frameworktest.Process) bool { return p.Env[spec.EnvScheduledTime] < "2000-01-01T03" }).Exit(3)
		w.cluster.On("main")
		s := hourly("")
		w.submit(s)
		w.serve()
		w.until("7h30m")
		w.wantFirings("02:00=Failed 05:00=Succeeded 06:00=Succeeded 07:00=Succeeded")
		w.wantChildren(4)
		if message := w.get().Status.History[0].Message; !strings.Contains(message, "main[0]") {
			w.Errorf("the failure is explained by %q", message)
		}

		s.Spec.SuccessfulJobsHistoryLimit, s.Spec.FailedJobsHistoryLimit = new(0), new(0)
		w.submit(s)
		w.until("8h30m")
		w.wantFirings("08:00=Succeeded")
		w.wantChildren(0)
	})
}

func TestTrigger(t *testing.T) {
	simulate(t, "each fires once, though nothing serves and the Schedule is changed and suspended", func(w *world) {
		w.cluster.On("main").Sleep(10 * time.Minute)
		s := hourly(spec.ConcurrencyForbid)
		s.Spec.StartingDeadlineSeconds = new(1)
		w.submit(s)
		w.until("5m")
		first, second := w.trigger(), w.trigger()
		s.Spec.Suspend = true
		w.submit(s)
		w.wantFirings("00:05=Waiting 00:05=Waiting")
		w.until("20m")
		w.serve()
		w.until("25m")
		w.wantFirings("00:05=Active 00:05=Waiting")
		w.kill()
		w.serve()
		w.until("2h")
		w.wantRan("00:05 00:05")
		ran := w.cluster.Processes()
		w.same("the children are", ran[0].Framework+" "+ran[1].Framework, first.Name+" "+second.Name)
	})
	simulate(t, "it is refused for what cannot fire", func(w *world) {
		wantRefusal := func(name string, want error) {
			w.Helper()
			if _, err := w.user.Trigger(w.Context(), name); !errors.Is(err, want) {
				w.Errorf("%s: got %v, want %v", name, err, want)
			}
		}
		f := oneTask()
		f.Metadata.Name = "plain"
		_, err := w.user.Submit(w.Context(), f)
		w.must(err)
		wantRefusal("plain", framework.ErrInvalid)
		wantRefusal("job", framework.ErrNotFound)
		w.submit(hourly(""))
		for range 100 {
			w.trigger()
		}
		wantRefusal("job", framework.ErrInvalid)
		w.must(w.user.Stop(w.Context(), "job"))
		wantRefusal("job", framework.ErrFinished)
	})
}

func TestARefusedChildShowsAndTheScheduleGoesOn(t *testing.T) {
	run := func(w *world, why string, relent func()) {
		w.cluster.On("main").Where(func(p *frameworktest.Process) bool { return p.Env[spec.EnvScheduledTime] != "" })
		w.serve()
		w.until("1h30m")
		w.wantFirings("01:00=Refused")
		if message := w.get().Status.History[0].Message; !strings.Contains(message, why) {
			w.Errorf("the refusal is explained by %q", message)
		}
		relent()
		w.until("2h30m")
		w.wantFirings("01:00=Refused 02:00=Succeeded")
	}
	simulate(t, "by OnSubmit", func(w *world) {
		w.submit(hourly(""))
		w.config.OnSubmit = func(context.Context, framework.User, *framework.Framework) error {
			if time.Now().UTC().Hour() == 1 {
				return errors.New("not at this hour")
			}
			return nil
		}
		run(w, "not at this hour", func() {})
	})
	simulate(t, "for its name", func(w *world) {
		s, f := hourly(""), oneTask()
		f.Metadata.Name, f.Spec.ExecutionType = s.FiringAt(w.midnight.Add(time.Hour), false).Name, spec.ExecutionCreate
		_, err := w.user.Submit(w.Context(), f)
		w.must(err)
		w.submit(s)
		run(w, "is the name of a Framework", func() {})
	})
	simulate(t, "by its queue", func(w *world) {
		s := hourly("")
		s.Spec.Template.Framework.Spec.Queue = "root.missing"
		w.submit(s)
		w.config.Queues = &queue.Config{Root: queue.Queue{
			Name: "root", SubmitACL: "*", Properties: map[string]string{"aurora.roles": "*"}, Queues: []queue.Queue{{Name: "batch"}},
		}}
		run(w, "root.missing", func() {
			s.Spec.Template.Framework.Spec.Queue = "root.batch"
			w.submit(s)
		})
	})
}

func TestTasksSeeTheScheduledTimeThroughEveryKind(t *testing.T) {
	search := &spec.Experiment{Spec: spec.ExperimentSpec{
		Objective: spec.Objective{Type: spec.Minimize, ObjectiveMetricName: "loss"}, Algorithm: spec.Algorithm{AlgorithmName: "grid"},
		Parameters: []spec.Parameter{{Name: "x", ParameterType: spec.ParameterInt, FeasibleSpace: spec.FeasibleSpace{Min: "1", Max: "2"}}},
	}}
	stages := &spec.Pipeline{Spec: spec.PipelineSpec{Stages: []spec.Stage{
		{Name: "first", Template: spec.Template{Framework: oneTask()}},
		{Name: "second", DependsOn: []string{"first"}, Template: spec.Template{Experiment: search}},
	}}}
	for name, template := range map[string]spec.Template{"04:00 04:00": {Experiment: search}, "04:00 04:00 04:00": {Pipeline: stages}} {
		simulate(t, template.Object().Overview().Kind, func(w *world) {
			w.cluster.On("main").Print("loss=1")
			s := hourly("")
			s.Spec.Template, s.Spec.TimeZone = template, "Asia/Riyadh"
			w.submit(s)
			w.serve()
			w.until("1h30m")
			w.wantRan(name)
			w.wantFirings("01:00=Succeeded")
		})
	}
}

func TestTheEnd(t *testing.T) {
	simulate(t, "a stop ends the children, and a new run owes nothing", func(w *world) {
		w.cluster.On("main").Forever()
		w.submit(hourly(""))
		w.serve()
		w.until("2h10m")
		w.must(w.user.Stop(w.Context(), "job"))
		if final, err := w.user.Wait(w.Context(), "job"); !errors.Is(err, framework.ErrFailed) || !final.Overview().Stopped {
			w.Fatalf("the wait gave %v", err)
		}
		w.until("4h30m")
		w.submit(hourly(""))
		w.until("5h10m")
		w.wantRan("01:00 02:00 05:00")
	})
	simulate(t, "one that sleeps is deleted with its children", func(w *world) {
		w.cluster.On("main")
		w.submit(hourly(""))
		w.serve()
		w.until("2h10m")
		w.wantChildren(2)
		w.must(w.user.Delete(w.Context(), "job"))
		w.until("4h")
		w.wantChildren(0)
		w.submit(hourly(""))
		w.until("5h10m")
		w.wantRan("01:00 02:00 05:00")
	})
	simulate(t, "Start drives it with nothing serving", func(w *world) {
		w.cluster.On("main")
		_, err := w.user.Start(w.Context(), hourly(""))
		w.must(err)
		w.until("2h")
		w.wantFirings("01:00=Succeeded 02:00=Active")
		w.until("2h5m")
		w.wantRan("01:00 02:00")
	})
}

func TestAServerThatLacksTheTemplatesKindSaysSo(t *testing.T) {
	simulate(t, "Pipeline", func(w *world) {
		s := hourly("")
		s.Spec.Template = spec.Template{Pipeline: &spec.Pipeline{Spec: spec.PipelineSpec{Stages: []spec.Stage{{Name: "a", Template: s.Spec.Template}}}}}
		w.submit(s)
		err := w.cluster.NewController(w.config).Service().With(schedule.Kind()).Adopt(w.Context(), "job")
		if paused := w.get().Status.Paused; err == nil || !strings.Contains(paused, "Pipeline") {
			w.Errorf("the error is %v, and the status says %q", err, paused)
		}
	})
}
