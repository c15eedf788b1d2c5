package framework_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/explain"
	"github.com/substorm-dev/substorm/framework/internal/store"
)

func keyed(key string, f *framework.Framework) *framework.Framework {
	f.Metadata.RequestKey = key
	return f
}

func generated(f *framework.Framework) *framework.Framework {
	f.Metadata.Name, f.Metadata.GenerateName = "", "build-"
	return f
}

func (w *world) wantRun(got *framework.Framework, err error, want *framework.Framework) {
	w.Helper()
	w.must(err)
	if framework.Ref(got) != framework.Ref(want) {
		w.Fatalf("got the run %s, want %s", framework.Ref(got), framework.Ref(want))
	}
}

func TestCreateRefusesAnUnfinishedNameAndFollowsAFinishedOne(t *testing.T) {
	simulate(t, func(w *world) {
		w.must(errorOf(w.Create(w.ctx, job(role("a", 1)))))
		for _, tasks := range []int{1, 2} {
			_, err := w.Create(w.ctx, job(role("a", tasks)))
			if w.wantError(err, framework.ErrExists); framework.ErrorCodeOf(err) != framework.ErrorExists {
				t.Errorf("the code is %s", framework.ErrorCodeOf(err))
			}
		}
		w.must(w.Adopt(w.ctx, name))
		w.settle()
		w.exit("a", 0, 0)
		w.wantAurora(1, 0)
		if next, err := w.Create(w.ctx, job(role("a", 2))); err != nil || next.Metadata.Run != 2 {
			t.Errorf("got %+v, %v; want run 2", next, err)
		}
	})
}

func TestARepeatedRequestStartsNothing(t *testing.T) {
	simulate(t, func(w *world) {
		db := w.useSQLite()
		request := keyed("k", job(role("a", 1)))
		first := w.start(request)
		repeat := func(verbs ...func(context.Context, *framework.Framework) (*framework.Framework, error)) {
			t.Helper()
			for _, verb := range verbs {
				got, err := verb(w.ctx, request)
				w.wantRun(got, err, first)
			}
			w.settle()
		}
		config := w.config
		config.Store = db.reopen()
		config.OnSubmit = func(context.Context, framework.User, *framework.Framework) error { return errors.New("no more") }
		other := w.controller(config)
		repeat(w.Create, w.Submit, w.Start, other.Create, other.Submit, other.Start)
		w.exit("a", 0, 0)
		repeat(w.Create, w.Submit, w.Start, w.Controller.Run, other.Run)
		w.wantAurora(1, 0)

		w.start(job(role("a", 2)))
		repeat(w.Create, w.Submit, w.Start, w.Controller.Run, other.Run)
		w.wantAurora(3, 2)
	})
}

func TestARepeatedChangeUndoesNothingAndBeginsNoRun(t *testing.T) {
	simulate(t, func(w *world) {
		first := w.start(job(role("a", 1)))
		same, grown := keyed("same", job(role("a", 1))), keyed("grown", job(role("a", 2)))
		w.must(errors.Join(errorOf(w.Submit(w.ctx, same)), errorOf(w.Submit(w.ctx, grown))))
		w.must(w.Scale(w.ctx, name, map[string]int{"a": 3}))
		w.must(errorOf(w.Submit(w.ctx, grown)))
		w.settle()
		w.wantAurora(3, 3)
		w.must(w.Stop(w.ctx, name))
		w.settle()
		for _, request := range []*framework.Framework{same, grown} {
			got, err := w.Submit(w.ctx, request)
			w.wantRun(got, err, first)
		}
	})
}

func TestTwinRequestsMakeOneRun(t *testing.T) {
	for _, request := range []*framework.Framework{job(role("a", 1)), generated(job(role("a", 1)))} {
		simulate(t, func(w *world) {
			const twins = 8
			// The hook holds them all until each has found the key unused.
			var arrived, done sync.WaitGroup
			var seen sync.Map
			arrived.Add(twins)
			config := w.config
			config.OnSubmit = func(_ context.Context, user framework.User, _ *framework.Framework) error {
				if _, again := seen.LoadOrStore(user.Groups[0], true); !again {
					arrived.Done()
					arrived.Wait()
				}
				return nil
			}
			one, two, runs := w.controller(config), w.controller(config), make([]*framework.Framework, twins)
			keyed("k", request)
			for i, verb := range []func(context.Context, *framework.Framework) (*framework.Framework, error){
				one.Start, two.Start, one.Start, two.Start, one.Create, two.Create, one.Submit, two.Submit,
			} {
				done.Go(func() {
					var err error
					if runs[i], err = verb(framework.WithUser(w.ctx, framework.User{Name: "ann", Groups: []string{fmt.Sprint(i)}}), request); err != nil {
						t.Error(err)
					}
				})
			}
			done.Wait()
			for i := 0; i < twins && !t.Failed(); i++ {
				w.wantRun(runs[i], nil, runs[0])
			}
			w.settle()
			w.wantAurora(1, 1)
		})
	}
}

func TestARepeatedRunTakesOverWhenTheFirstControllerGoes(t *testing.T) {
	simulate(t, func(w *world) {
		request := keyed("k", job(role("a", 1)))
		first, other, verdict := w.start(request), w.controller(w.config), make(chan error, 1)
		go func() { verdict <- errorOf(other.Run(w.ctx, request)) }()
		w.settle()
		w.must(w.Close())
		w.Controller = other
		w.exit("a", 0, 7)
		if failed, ok := errors.AsType[*framework.FailedError](<-verdict); !ok || failed.Outcome.Code != 7 || failed.Key != first.Key() {
			t.Errorf("got %v, want the first run's failure", failed)
		}
		w.wantAurora(1, 0)
	})
}

func TestAKeyStandsForOneRequestOfOneUser(t *testing.T) {
	simulate(t, func(w *world) {
		ann, bob := framework.WithUser(w.ctx, framework.User{Name: "ann"}), framework.WithUser(w.ctx, framework.User{Name: "bob"})
		withFile := func(content string) *framework.Framework {
			f := keyed("k", generated(job(role("a", 1))))
			f.Spec.TaskRoles[0].Task.Files = []framework.File{{Path: "x", Content: []byte(content)}}
			return f
		}
		first, err := w.Submit(ann, withFile("1"))
		w.must(err)
		renamed := withFile("1")
		renamed.Metadata.Name = "other"
		for _, different := range []*framework.Framework{withFile("2"), renamed} {
			_, err := w.Submit(ann, different)
			if w.wantError(err, framework.ErrKeyReused); framework.ErrorCodeOf(err) != framework.ErrorKeyReused {
				t.Errorf("the code is %s", framework.ErrorCodeOf(err))
			}
		}
		if own, err := w.Submit(bob, withFile("1")); err != nil || own.Key() == first.Key() {
			t.Errorf("bob got %v, %v; want a run of his own", own, err)
		}
		// What was read has no key, and so can be edited.
		first.Spec.Description = "edited"
		w.must(errorOf(w.Submit(ann, first)))

		// A request that is refused does not use its key up.
		w.wantError(errorOf(w.Create(ann, keyed("fresh", &framework.Framework{Metadata: framework.Metadata{Name: first.Metadata.Name}, Spec: first.Spec}))), framework.ErrExists)
		w.must(errorOf(w.Create(ann, keyed("fresh", job(role("a", 1))))))
		_, err = w.Submit(ann, keyed(strings.Repeat("k", 256), job(role("a", 1))))
		w.wantText(fmt.Sprint(err), "metadata.requestKey: has 256 bytes; the limit is 255")
	})
}

func TestAKeyOutlastsItsRunAndLastsAsLongAsIt(t *testing.T) {
	simulate(t, func(w *world) {
		db := w.useSQLite()
		brief, lasting := keyed("brief", job(role("a", 1))), keyed("lasting", generated(job(role("a", 1))))
		brief.Spec.RunPolicy.TTLSecondsAfterFinished = new(0)
		kept, err := w.Submit(w.ctx, lasting)
		w.must(err)
		first := w.start(brief)
		w.exit("a", 0, 0)
		w.wantError(errorOf(w.Get(w.ctx, name)), framework.ErrNotFound)
		got, err := w.Controller.Run(w.ctx, brief)
		w.wantRun(got, err, first)

		w.pass(store.RequestKeysFor - time.Hour)
		w.must(errorOf(w.Service().GC(w.ctx, framework.GCOptions{Latest: true})))
		_, err = w.Start(w.ctx, brief)
		w.wantError(err, framework.ErrFinished)
		w.wantText(err.Error(), "run 1 of default/job, which has been removed since")

		for range 2 {
			w.pass(store.RequestKeysFor + time.Hour)
			w.must(errorOf(w.Submit(w.ctx, keyed(time.Now().String(), generated(job(role("a", 1))))))) // which clears lapsed keys
			got, err = w.Submit(w.ctx, lasting)
			w.wantRun(got, err, kept)
		}
		var notes int
		w.must(db.db.QueryRow(`SELECT count(*) FROM rows WHERE section IN (?, ?)`, store.RequestKeyRows, store.RequestKeyDueRows).Scan(&notes))
		if notes != 2*3 {
			t.Errorf("the store has %d rows for the 3 keys whose runs are kept", notes)
		}
		if again, err := w.Submit(w.ctx, brief); err != nil || again.Finished() {
			t.Errorf("a key that has lapsed gave %+v, %v", again, err)
		}
	})
}

func TestTheFirstStopGivesTheReason(t *testing.T) {
	simulate(t, func(w *world) {
		w.start(job(role("a", 1)))
		w.wantError(w.StopWithReason(w.ctx, name, strings.Repeat("x", 1001)), framework.ErrInvalid)
		w.wantError(w.StopWithReason(w.ctx, name, "\xff"), framework.ErrInvalid)
		w.restart(func() {
			w.must(errors.Join(w.StopWithReason(w.ctx, name, "superseded"), w.StopWithReason(w.ctx, name, "later"), w.Stop(w.ctx, name)))
			stopped := job(role("a", 1))
			stopped.Spec.ExecutionType = framework.ExecutionStop
			w.must(errorOf(w.Submit(w.ctx, stopped)))
		})
		final, err := w.Wait(w.ctx, name)
		w.wantText(fmt.Sprint(err), "the Framework was stopped: superseded")
		if why := explain.Of(final, explain.Input{}); final.Status.StopReason != "superseded" || why.StopReason != "superseded" {
			t.Errorf("the status has %q, and the explanation %q", final.Status.StopReason, why.StopReason)
		}
		final.Metadata.UID, final.Spec.ExecutionType = "", framework.ExecutionStart
		if next := w.start(final); next.Status.StopReason != "" {
			t.Errorf("the next run has the reason %q", next.Status.StopReason)
		}
	})
}

func TestACancelledRunKeepsItsCause(t *testing.T) {
	for cause, want := range map[error]string{
		errors.New("the pull request was closed"):   "the pull request was closed",
		errors.New("x" + strings.Repeat("é", 1000)): "x" + strings.Repeat("é", 499),
		nil: "context canceled",
	} {
		simulate(t, func(w *world) {
			ctx, cancel := context.WithCancelCause(w.ctx)
			time.AfterFunc(5*time.Second, func() { cancel(cause) })
			final, err := w.Controller.Run(ctx, job(role("a", 1)))
			w.wantError(err, context.Canceled)
			if w.wantText(err.Error(), want); final.Status.StopReason != want {
				t.Errorf("the reason is %q, want %q", final.Status.StopReason, want)
			}
		})
	}
}
