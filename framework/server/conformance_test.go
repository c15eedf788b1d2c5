package server_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/experiment"
	"github.com/substorm-dev/substorm/framework/frameworktest"
	"github.com/substorm-dev/substorm/framework/pipeline"
	"github.com/substorm-dev/substorm/framework/queue"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// moment is long enough for a controller to act.
const moment = 4 * time.Second

// way is how a user's calls reach the Service.
type way func(*world, framework.User) (context.Context, framework.API)

var ways = map[string]way{
	"directly": func(w *world, user framework.User) (context.Context, framework.API) {
		secret, _ := w.token(user)
		ctx, _, err := w.service.Authenticate(w.ctx, secret)
		w.ok(err)
		return ctx, w.service
	},
	"through the client": func(w *world, user framework.User) (context.Context, framework.API) {
		return w.ctx, w.client(user)
	},
	"over a connection that keeps breaking": func(w *world, user framework.User) (context.Context, framework.API) {
		return w.ctx, w.clientOver(user, lossy(w.http.Transport, func() {}))
	},
}

// conform holds every way to one test, whose calls are Ada's unless it asks for another's.
func conform(t *testing.T, test func(ctx context.Context, w *world, api framework.API, as way), options ...func(*world)) {
	for name, as := range ways {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				ctx, api := as(w, ada)
				test(ctx, w, api, as)
			}, options...)
		})
	}
}

func TestEveryKindRunsAndIsReadBackWhole(t *testing.T) {
	conform(t, func(ctx context.Context, w *world, api framework.API, _ way) {
		w.On("worker").Print("loss=0.5").Sleep(time.Second)
		for _, object := range []spec.Object{workers("plain", 2), search("search"), stages("steps", stages("", search("")))} {
			stored := must(api.Create(ctx, object))
			w.equal(stored.Meta().User, "ada")
			w.equal(must(api.Wait(ctx, stored.Meta().Ref())).Overview().Succeeded, true)
			w.Pass(moment)
			w.equal(must(api.Get(ctx, object.Key())), must(w.service.Get(w.ctx, object.Key())))
			w.equal(must(api.GetNotable(ctx, object.Key())), must(w.service.GetNotable(w.ctx, object.Key())))
			w.equal(must(api.Summary(ctx, object.Meta().Name+"#1")), must(w.service.Summary(w.ctx, object.Key())))
		}
		w.equal(must(api.Trials(ctx, "search")), must(w.service.Trials(w.ctx, "search")))

		must(api.Submit(ctx, yearly("yearly")))
		firing := must(api.Trigger(ctx, "yearly"))
		w.Pass(moment)
		children := must(api.List(ctx, framework.ListOptions{Selector: framework.Selector{Owner: must(api.Get(ctx, "yearly")).Meta().Ref()}}))
		w.equal(namesOf(children.Objects), []string{firing.Name})
	})
}

func TestSubmitAllKeepsItsOrderAndStopsAtTheFirstRefusal(t *testing.T) {
	conform(t, func(ctx context.Context, w *world, api framework.API, _ way) {
		w.On("worker").Forever()
		unnamed := workers("", 1)
		unnamed.Metadata.GenerateName = "made-"
		stored := must(api.SubmitAll(ctx, []spec.Object{workers("a", 1), unnamed, yearly("b"), workers("c", 1), workers("a", 2)}, framework.SubmitOptions{}))
		made := stored[1].Meta().Name
		w.equal(namesOf(stored), []string{"a", made, "b", "c", "a"})
		w.equal(stored[4].Meta().Generation, int64(2))

		stored, err := api.SubmitAll(ctx, []spec.Object{workers("d", 1), workers("c", 1), workers("e", 1)}, framework.SubmitOptions{Create: true})
		w.fails(err, framework.ErrExists, framework.ErrorExists)
		w.equal(namesOf(stored), []string{"d"})
		w.Pass(moment)
		w.equal(namesOf(must(api.List(ctx, framework.ListOptions{})).Objects), []string{"a", "b", "c", "d", made})
	})
}

func TestAFailureComesWithItsObjectAndItsType(t *testing.T) {
	conform(t, func(ctx context.Context, w *world, api framework.API, _ way) {
		w.On("worker").Exit(7)
		wait := func(object spec.Object) error {
			must(api.Submit(ctx, object))
			final, err := api.Wait(ctx, object.Key())
			w.fails(err, framework.ErrFailed, framework.ErrorFailed)
			w.equal(err.Error(), errOf(w.service.Wait(w.ctx, object.Key())).Error())
			w.equal(final.Finished(), true)
			return err
		}
		failed, _ := errors.AsType[*framework.FailedError](wait(workers("plain", 1)))
		w.equal(failed.Outcome.Code, 7)
		gaveUp, _ := errors.AsType[*experiment.FailedError](wait(search("search")))
		w.equal(gaveUp.Key, "default/search")
		broke, _ := errors.AsType[*pipeline.FailedError](wait(stages("steps", workers("", 1))))
		w.equal(broke.Stages[0].Name, "only")
	})
}

func TestErrorsKeepTheirCodesAndFields(t *testing.T) {
	conform(t, func(ctx context.Context, w *world, api framework.API, as way) {
		w.On("worker").Forever()
		stored := must(api.Submit(ctx, workers("job", 2)))
		w.Pass(moment)

		err := errOf(api.Submit(ctx, workers("job", -1)))
		fault, _ := errors.AsType[*spec.FieldError](err)
		w.equal(fault.Field, "spec.taskRoles[0].taskNumber")
		w.equal(framework.ErrorCodeOf(err), framework.ErrorInvalid)
		w.equal(api.Check(ctx, workers("job", -1)).Error(), err.Error())

		for _, name := range []string{"none", "job#9", "job@none", "", ".", "..", "a/b/c", "a b?c%", "/", "default/"} {
			w.fails(errOf(api.Get(ctx, name)), framework.ErrNotFound, framework.ErrorNotFound)
			w.fails(api.Delete(ctx, name), framework.ErrNotFound, framework.ErrorNotFound)
			w.fails(errOf(collect(api.Events(ctx, name))), framework.ErrNotFound, framework.ErrorNotFound)
		}
		w.equal(api.Stop(ctx, "job#9").Error(), w.service.Stop(w.ctx, "job#9").Error())
		w.fails(errOf(api.Create(ctx, workers("job", 2))), framework.ErrExists, framework.ErrorExists)
		w.fails(errOf(api.Retry(ctx, "job", nil, framework.RetryOptions{})), framework.ErrExists, framework.ErrorExists)
		w.fails(errOf(api.Metrics(ctx, "job")), framework.ErrNoMetrics, framework.ErrorNotFound)
		w.fails(errOf(api.WaitMetrics(ctx, "job")), framework.ErrNoMetrics, framework.ErrorNotFound)
		w.fails(errOf(api.TaskHistory(ctx, "job", "", 0)), framework.ErrNoTask, framework.ErrorNotFound)
		w.fails(errOf(api.Trigger(ctx, "job")), framework.ErrInvalid, framework.ErrorInvalid)
		w.fails(api.StopWithReason(ctx, "job", "\xff"), framework.ErrInvalid, framework.ErrorInvalid)
		w.fails(errOf(api.List(ctx, framework.ListOptions{Limit: -1})), framework.ErrInvalid, framework.ErrorInvalid)
		w.fails(errOf(collect(api.Watch(ctx, framework.WatchOptions{After: "soon"}))), framework.ErrInvalid, framework.ErrorInvalid)
		w.fails(errOf(api.Fetch(ctx, "job", framework.TaskSelector{}, "x", &strings.Builder{})), framework.ErrSeveralTasks, framework.ErrorInvalid)
		w.fails(errOf(api.Fetch(ctx, "job", framework.TaskSelector{Index: new(0)}, "x", &strings.Builder{})), realis.ErrNotFound, framework.ErrorNotFound)

		w.ok(api.Scale(ctx, "job", map[string]int{"worker": 3}))
		w.fails(errOf(api.Submit(ctx, stored)), framework.ErrConflict, framework.ErrorConflict)
		bobs, bobAPI := as(w, bob)
		w.fails(bobAPI.Stop(bobs, "job"), framework.ErrForbidden, framework.ErrorForbidden)
		borrowed := workers("borrowed", 1)
		borrowed.Spec.Aurora.Role = "ada"
		w.fails(errOf(bobAPI.Submit(bobs, borrowed)), framework.ErrForbidden, framework.ErrorForbidden)

		waiting, cancel := context.WithTimeout(ctx, moment)
		defer cancel()
		w.fails(errOf(api.Wait(waiting, "job")), context.DeadlineExceeded, framework.ErrorCanceled)
	})
}

func TestPlansAndKeys(t *testing.T) {
	conform(t, func(ctx context.Context, w *world, api framework.API, _ way) {
		w.On("worker").Forever()
		keyed := workers("", 1)
		keyed.Metadata.GenerateName, keyed.Metadata.RequestKey = "job-", "k"
		name := must(api.Submit(ctx, keyed)).Meta().Name
		w.equal(must(api.Submit(ctx, keyed)).Meta().Name, name)
		w.fails(errOf(api.Submit(ctx, withCommand(keyed, "./other"))), framework.ErrKeyReused, framework.ErrorKeyReused)
		w.Pass(moment)

		w.ok(api.Check(ctx, workers(name, 2)))
		w.equal(must(api.Diff(ctx, workers(name, 2)))[0].Field, "spec.taskRoles[0].taskNumber")
		plan := must(api.Plan(ctx, workers(name, 2), framework.PlanOptions{}))
		w.equal(fmt.Sprint(plan.Action, plan.Added), "Update[worker[1]]")
		refused := must(api.Plan(ctx, workers(name, 2), framework.PlanOptions{Create: true}))
		w.fails(refused.Refusal, framework.ErrExists, framework.ErrorExists)
	})
}

func TestFilesReachTheirTasks(t *testing.T) {
	conform(t, func(ctx context.Context, w *world, api framework.API, _ way) {
		w.On("worker").Do(func(p *frameworktest.Process) { p.WriteFile("out", p.ReadFile("data/in")+p.ReadFile("empty")+"!") })
		f := workers("job", 1)
		f.Spec.TaskRoles[0].Task.Files = []spec.File{{Path: "data/in", Content: []byte("\x00\xffbytes")}, {Path: "empty", Content: []byte{}}}
		must(api.Submit(ctx, stages("steps", f)))
		must(api.Submit(ctx, f))
		must(api.Wait(ctx, "steps"))
		final := must(api.Wait(ctx, "job"))

		// What was read back has no Content, and runs again with the files of its name.
		must(api.Submit(ctx, final))
		must(api.Wait(ctx, "job"))
		var out strings.Builder
		w.equal(must(api.Fetch(ctx, "job#2", framework.TaskSelector{}, "out", &out)), int64(8))
		w.equal(out.String(), "\x00\xffbytes!")
		w.equal(len(must(api.Runs(ctx, "job"))), 2)
	})
}

func TestListsHavePagesAndSelectors(t *testing.T) {
	conform(t, func(ctx context.Context, w *world, api framework.API, as way) {
		for _, name := range strings.Fields("a b c d e f") {
			s := yearly(name)
			s.Metadata.Labels = map[string]string{"letter": name}
			must(api.Submit(ctx, s))
		}
		options := framework.ListOptions{Selector: framework.Selector{Kind: spec.KindSchedule, Labels: "letter notin (b)"}}
		w.equal(namesOf(must(api.List(ctx, options)).Objects), strings.Fields("a c d e f"))
		options.Limit = 3
		first := must(api.List(ctx, options))
		options.Continue = first.Continue
		last := must(api.List(ctx, options))
		w.equal([]any{namesOf(first.Objects), namesOf(last.Objects), last.Continue}, []any{strings.Fields("a c d"), strings.Fields("e f"), ""})

		bobs, bobAPI := as(w, bob)
		w.equal(len(must(bobAPI.List(bobs, framework.ListOptions{})).Objects), 0)
	})
}

func TestAWatchTellsOfEachChangeOnce(t *testing.T) {
	conform(t, func(ctx context.Context, w *world, api framework.API, _ way) {
		for _, name := range strings.Fields("a b c") {
			must(api.Submit(ctx, yearly(name)))
		}
		w.Pass(moment)
		watching, cancel := context.WithCancel(ctx)
		changes := collecting(api.Watch(watching, framework.WatchOptions{}))
		w.Pass(moment)
		must(api.Submit(ctx, yearly("d")))
		w.Pass(moment)
		w.ok(api.Delete(ctx, "a"))
		w.Pass(moment)
		cancel()

		all, err := changes()
		w.fails(err, context.Canceled, framework.ErrorCanceled)
		var story []string
		seen := map[string]bool{}
		for _, c := range all {
			if c.Cursor != "" && seen[c.Cursor] {
				w.t.Errorf("%s came twice", c.Cursor)
			}
			if seen[c.Cursor] = true; c.Object == nil {
				story = append(story, string(c.Type))
			} else if c.Type == framework.ChangeRemoved || c.Cursor == "" || c.Object.Meta().Name == "d" {
				story = append(story, fmt.Sprint(c.Type, " ", c.Object.Meta().Name))
			}
		}
		w.equal(slices.Compact(story[4:]), []string{"Stored d", "Removed a"})
		w.equal(story[:4], []string{"Stored a", "Stored b", "Stored c", "CaughtUp"})
	})
}

func TestLogsAndEventsGiveEverythingOnce(t *testing.T) {
	conform(t, func(ctx context.Context, w *world, api framework.API, _ way) {
		w.On("worker").Attempt(0).Print("one").Sleep(moment).Print("two \xff").Exit(1)
		w.On("worker").Print("").Sleep(moment).Print("loss=0.5").Print("loss=NaN")
		f := workers("job", 3)
		f.Spec.TaskRoles[0].Task.RetryPolicy.MaxRetryCount, f.Spec.Metrics = 1, &spec.Metrics{}
		must(api.Submit(ctx, f))
		events, lines := collecting(api.Events(ctx, "job")), collecting(api.Logs(ctx, "job", framework.LogQuery{Follow: true, NoCursors: true}))

		output := map[int][]string{}
		for _, line := range must(lines()) {
			output[line.Index] = append(output[line.Index], line.Text+line.Cursor)
		}
		each := []string{"one", "two \xff", "", "loss=0.5", "loss=NaN"}
		w.equal(output, map[int][]string{0: each, 1: each, 2: each})
		all, count := must(events()), map[framework.EventType]int{}
		for _, e := range all {
			count[e.Type]++
		}
		w.equal([]int{count[framework.EventSnapshot], count[framework.EventTaskAttemptEnded], count[framework.EventAttemptEnded]}, []int{1, 6, 1})
		w.equal(all[len(all)-1].Framework.Finished(), true)

		query := framework.LogQuery{AllAttempts: true, MarkEnds: true, TaskSelector: framework.TaskSelector{Index: new(0)}}
		whole := must(collect(api.Logs(ctx, "job", query)))
		query.After = whole[1].Cursor
		rest := must(collect(api.Logs(ctx, "job", query)))
		w.equal([]any{len(whole), len(rest), rest[0].End}, []any{7, 5, true})

		w.equal(must(api.WaitMetrics(ctx, "job")), must(w.service.Metrics(w.ctx, "job")))
		w.equal(must(api.Metrics(ctx, "job")), must(w.service.Metrics(w.ctx, "job")))
		w.equal(must(collect(api.MetricPoints(ctx, "job", "", "loss"))), []spec.MetricPoint{{Step: 1, Value: "0.5"}, {Step: 2, Value: "NaN"}})
		w.equal(must(api.History(ctx, "job")), must(w.service.History(w.ctx, "job")))
		w.equal(len(must(api.TaskHistory(ctx, "job", "worker", 0)).Tasks), 2)
		w.equal(must(api.Processes(ctx, "job", framework.TaskSelector{Attempt: new(0)}))[2].Processes[0].ExitCode, new(1))
	})
}

func TestEachTrialEndsOnce(t *testing.T) {
	conform(t, func(ctx context.Context, w *world, api framework.API, _ way) {
		w.On("worker").Sleep(moment).Print("loss=1")
		must(api.Submit(ctx, search("search")))
		ends := 0
		for _, e := range must(collect(api.WatchTrials(ctx, "search"))) {
			for _, trial := range e.Trials {
				if trial.State == spec.TrialSucceeded {
					ends++
				}
			}
		}
		w.equal(ends, 3)
	})
}

func TestChangesTakeEffectOnce(t *testing.T) {
	conform(t, func(ctx context.Context, w *world, api framework.API, _ way) {
		w.On("worker").Forever()
		must(api.Submit(ctx, workers("job", 1)))
		endpoints, tracked := collecting(api.WatchEndpoints(ctx, "job", "")), collecting(api.Track(ctx, "job"))
		var running []string
		then := func(err error) {
			w.t.Helper()
			w.ok(err)
			must(api.WaitForUpdate(ctx, "job"))
			w.Pass(moment)
			processes := w.Processes()
			running = append(running, fmt.Sprint(len(must(api.Endpoints(ctx, "job", "worker"))), len(processes), " ", processes[len(processes)-1].Command.Shell))
		}
		then(nil)
		then(api.ScaleWith(ctx, "job", framework.ScaleOptions{TaskNumbers: map[string]int{"worker": 2}}))
		then(errOf(api.Submit(ctx, withCommand(workers("job", 2), "./next"))))
		then(api.Restart(ctx, "job", framework.RestartOptions{Index: new(0)}))
		then(api.Rollback(ctx, "job"))
		then(api.Suspend(ctx, "job"))
		then(api.Resume(ctx, "job"))
		w.equal(running, []string{"1 1 ./work", "2 2 ./work", "2 2 ./work", "2 3 ./next", "2 4 ./work", "0 4 ./work", "2 6 ./work"})

		w.ok(api.StopWithReason(ctx, "job", "enough"))
		final, _ := api.Wait(ctx, "job")
		w.equal([]any{final.Overview().StopReason, final.Meta().Generation}, []any{"enough", int64(8)})
		added, removed := 0, 0
		for _, change := range must(endpoints()) {
			added, removed = added+len(change.Added), removed+len(change.Removed)
		}
		w.equal([]int{added, removed}, []int{6, 6})

		w.ok(api.Delete(ctx, "job"))
		changes := must(tracked())
		w.equal(changes[len(changes)-1].Type, framework.ChangeRemoved)
	})
}

func TestRetryForgetAndGC(t *testing.T) {
	conform(t, func(ctx context.Context, w *world, api framework.API, _ way) {
		w.On("worker").Index(1).Where(func(*frameworktest.Process) bool { return len(w.Processes()) <= 2 }).Sleep(moment).Exit(1)
		w.On("worker").Exit(0)
		must(api.Submit(ctx, workers("job", 2)))
		w.fails(errOf(api.Wait(ctx, "job")), framework.ErrFailed, framework.ErrorFailed)
		w.equal(must(api.Retry(ctx, "job", workers("job", 2), framework.RetryOptions{DryRun: true})).Ref, "")
		plan := must(api.Retry(ctx, "job", nil, framework.RetryOptions{}))
		w.equal([]any{plan.Action, plan.Run, len(plan.Parts)}, []any{framework.PlanNewRun, 2, 2})
		must(api.Wait(ctx, plan.Ref))
		w.equal(len(w.Processes()), 3)

		w.equal(len(must(api.GC(ctx, framework.GCOptions{OlderThan: time.Hour})).Runs), 0)
		w.equal(len(must(api.GC(ctx, framework.GCOptions{KeptRuns: 1, DryRun: true})).Runs), 1)
		w.equal(must(api.GC(ctx, framework.GCOptions{KeptRuns: 1})).Runs[0].Meta().Run, 1)
		w.ok(api.Forget(ctx, "job"))
		w.fails(errOf(api.Runs(ctx, "job")), framework.ErrNotFound, framework.ErrorNotFound)
	})
}

func queuesFor(users string) *queue.Config {
	return &queue.Config{Root: queue.Queue{
		Max: queue.Quota{queue.MilliCPU: 4000}, Properties: map[string]string{"aurora.roles": "ada,bob,test"},
		Queues: []queue.Queue{{Name: "default", SubmitACL: users}},
	}}
}

func TestQueuesGoByTheCaller(t *testing.T) {
	conform(t, func(ctx context.Context, w *world, api framework.API, as way) {
		w.On("worker").Forever()
		must(api.Submit(ctx, workers("job", 1)))
		w.contains(errOf(api.Wait(ctx, "job")).Error(), "ada")

		w.fails(api.SetQueues(ctx, *queuesFor("ada")), framework.ErrForbidden, framework.ErrorForbidden)
		roots, rootAPI := as(w, root)
		fault, _ := errors.AsType[*queue.FieldError](rootAPI.SetQueues(roots, queue.Config{Root: queue.Queue{Name: "top"}}))
		w.equal(fault.Field, "root.name")
		w.ok(rootAPI.SetQueues(roots, *queuesFor("ada")))
		must(api.Submit(ctx, workers("job", 1)))
		w.Pass(moment)
		w.equal(must(api.Queues(ctx)), must(w.service.Queues(w.ctx)))
		rejection, _ := errors.AsType[*queue.Rejection](api.Scale(ctx, "job", map[string]int{"worker": 1000}))
		w.equal(rejection.Queue, "root.default")
	}, func(w *world) { w.config.Queues = queuesFor("bob") })
}

func TestUnsharingEndsTheStreamsThatFollowARun(t *testing.T) {
	conform(t, func(ctx context.Context, w *world, api framework.API, as way) {
		w.On("worker").Print("shared").Sleep(3 * moment).Print("private").Forever()
		f := workers("job", 1)
		f.Metadata.SharedWith = []string{"vision"}
		must(api.Submit(ctx, f))
		bobs, colleague := as(w, framework.User{Name: "bob", Groups: []string{"vision"}})
		bobs, cancel := context.WithTimeout(bobs, 5*moment)
		defer cancel()
		lines := collecting(colleague.Logs(bobs, "job", framework.LogQuery{Follow: true}))
		streams := []func() (any, error){
			background(func() (any, error) { return lines() }),
			background(func() (any, error) { return colleague.Wait(bobs, "job") }),
			background(func() (any, error) { return collect(colleague.Track(bobs, "job")) }),
			background(func() (any, error) { return collect(colleague.Events(bobs, "job")) }),
		}
		owners := background(func() (spec.Object, error) { return api.Wait(ctx, "job") })
		w.Pass(2 * moment)
		must(api.Submit(ctx, workers("job", 1)))
		for _, stream := range streams {
			w.fails(errOf(stream()), framework.ErrForbidden, framework.ErrorForbidden)
		}
		seen, _ := lines()
		w.equal(len(seen), 1)
		w.ok(api.Stop(ctx, "job"))
		w.fails(errOf(owners()), framework.ErrFailed, framework.ErrorFailed)
	})
}

func TestTheNamesOfFiringsAreKeptForThoseWhoHaveTheSchedule(t *testing.T) {
	conform(t, func(ctx context.Context, w *world, api framework.API, as way) {
		w.On("worker").Optional().Forever()
		bobs, other := as(w, bob)
		must(other.Submit(bobs, workers("yearly-1000000000", 1)))
		next := must(api.Submit(ctx, yearly("yearly"))).(*spec.Schedule).FiringAt(time.Date(2040, 6, 1, 0, 0, 0, 0, time.UTC), false).Name
		w.fails(errOf(other.Submit(bobs, workers(next, 1))), framework.ErrForbidden, framework.ErrorForbidden)
		for _, free := range []string{"yearly-1000000000", "yearly-2", "other-1000000000"} {
			must(other.Submit(bobs, workers(free, 2)))
		}
		must(api.Submit(ctx, workers(next, 1)))
	})
}

func TestLinesWithNoCursorsAreOtherwiseTheSame(t *testing.T) {
	conform(t, func(ctx context.Context, w *world, api framework.API, _ way) {
		w.On("worker").Print("\none\n\n\xff\n" + strings.Repeat("long", 80_000) + "\nlast\n")
		must(api.Submit(ctx, workers("job", 1)))
		must(api.Wait(ctx, "job"))
		query := framework.LogQuery{NoCursors: true, MarkEnds: true}
		lines := must(collect(api.Logs(ctx, "job", query)))
		w.equal(lines, must(collect(w.service.Logs(w.ctx, "job", query))))
		w.equal(slices.ContainsFunc(lines, func(line framework.LogLine) bool { return line.Partial }), true)
	})
}

func TestATrackedPipelineHasTheSpecOfEachGeneration(t *testing.T) {
	conform(t, func(ctx context.Context, w *world, api framework.API, _ way) {
		w.On("worker").Sleep(2 * moment)
		must(api.Submit(ctx, chain("flow", 2, 1)))
		tracked := collecting(api.Track(ctx, "flow"))
		w.Pass(moment)
		must(api.Submit(ctx, chain("flow", 3, 1)))
		final := must(api.Wait(ctx, "flow"))
		w.Pass(moment)
		w.ok(api.Delete(ctx, "flow"))
		var last *spec.Pipeline
		for _, change := range must(tracked()) {
			if change.Type == framework.ChangeStored {
				last = change.Object.(*spec.Pipeline)
				w.equal(len(last.Spec.Stages), min(3, 1+int(last.Metadata.Generation)))
			}
		}
		w.equal(last, final)
	})
}

func TestAPlanAsksTheSchedulerOnceAndJudgesEachStageByItself(t *testing.T) {
	simulate(t, func(w *world) {
		w.Pass(moment)
		api, calls := w.client(ada), func() int { return w.Scheduler().Calls()["getTierConfigs"] }
		p := chain("flow", 4, 1)
		for i, stage := range p.Spec.Stages {
			stage.Template.Framework.Spec.Queue = fmt.Sprint("root.q", i%2)
			stage.Template.Framework.Spec.TaskRoles[0].Task.Resources.CPU = 3
		}
		w.ok(api.Check(w.ctx, p)) // The first submission also asks whose account the tasks run as.
		before := calls()
		w.equal(must(api.Plan(w.ctx, p, framework.PlanOptions{})).Queue.Answer, framework.RoomEnough)
		w.equal(calls()-before, 1)

		p.Spec.Stages[3].Template.Framework.Spec.TaskRoles[0].Task.Resources.CPU = 5
		w.contains(must(api.Plan(w.ctx, p, framework.PlanOptions{})).Queue.Message, "for stage s3, it would be rejected")
	}, func(w *world) {
		w.config.Queues = teams(2)
		w.config.Queues.Root.Max = queue.Quota{queue.MilliCPU: 4000}
	})
}
