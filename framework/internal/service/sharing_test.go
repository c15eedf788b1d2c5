package service_test

import (
	"context"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/explain"
	"github.com/substorm-dev/substorm/framework/frameworktest"
	"github.com/substorm-dev/substorm/framework/queue"
	"github.com/substorm-dev/substorm/framework/spec"
)

func TestAGroupHasSharedWorkWithAllItsChildrenUntilThatIsTakenBack(t *testing.T) {
	for name, shape := range shapes {
		t.Run(name, func(t *testing.T) {
			withTeam(t, nil, func(w *team) {
				w.behave = (*frameworktest.Process).Forever
				both := w.member("bob", "ann")
				w.submit(w.ann, w.object(shape, "ann", "vision"))
				all := w.list(w.ann)
				if len(w.list(w.bob)) != len(all) || len(w.list(w.eve)) != 0 {
					w.Errorf("of %d objects, bob sees %d and eve %d", len(all), len(w.list(w.bob)), len(w.list(w.eve)))
				}
				w.want(errorOf(w.Submit(both, w.object(shape, "ann", "vision", "everybody"))), framework.ErrorForbidden)
				w.must(errorOf(w.Submit(w.ann, w.object(shape, "ann"))))
				for _, o := range all {
					w.want(errorOf(w.Get(w.bob, o.Key())), framework.ErrorForbidden)
				}
			})
		})
	}
}

func TestTrialsAreReadOnlyByThoseWhoHaveTheExperiment(t *testing.T) {
	withTeam(t, nil, func(w *team) {
		w.submit(w.ann, w.object(anExperiment, "", "vision"))
		w.must(errorOf(w.Trials(w.bob, "work")))
		w.want(errorOf(w.Trials(w.eve, "work")), framework.ErrorForbidden)
		for _, err := range w.WatchTrials(w.eve, "work") {
			w.want(err, framework.ErrorForbidden)
		}
	})
}

func TestTheRecordKeepsWhoStoppedItFirst(t *testing.T) {
	for name, shape := range shapes {
		t.Run(name, func(t *testing.T) {
			withTeam(t, nil, func(w *team) {
				w.behave = (*frameworktest.Process).Forever
				w.submit(w.ann, w.object(shape, "", "vision"))
				w.must(w.Stop(w.bob, "work"))
				w.must(w.Stop(w.admin, "work"))
				w.cluster.Pass(2 * time.Minute)
				for _, o := range w.list(w.ann) {
					if by := explain.StoppedByOf(o); !o.Finished() || by != "bob" {
						w.Errorf("%s was stopped by %q; finished is %v", o.Key(), by, o.Finished())
					}
				}
			})
		})
	}
}

func TestASubmissionOrADeletionThatStopsWorkIsRecordedToo(t *testing.T) {
	for _, stop := range []func(*team) error{
		func(w *team) error { return w.Delete(w.bob, "work") },
		func(w *team) error {
			f := w.object(aFramework, "ann", "vision").(*spec.Framework)
			f.Spec.ExecutionType = spec.ExecutionStop
			return errorOf(w.Submit(w.member("bob", "ann"), f))
		},
	} {
		withTeam(t, nil, func(w *team) {
			w.behave = (*frameworktest.Process).Forever
			w.submit(w.ann, w.object(aFramework, "", "vision"))
			ref := w.list(w.ann)[0].Meta().Ref()
			w.must(stop(w))
			final, _ := w.Wait(w.ann, ref)
			if by := explain.StoppedByOf(final); by != "bob" {
				w.Errorf("it was stopped by %q", by)
			}
		})
	}
}

func TestQueuesGoByTheUsersIdentityAndNameNobodyElsesWork(t *testing.T) {
	withTeam(t, func(c *framework.Config) {
		c.Queues = &queue.Config{Root: queue.Queue{
			Max: queue.Quota{queue.MilliCPU: 1000}, Properties: map[string]string{"aurora.roles": "*", "preemption.delay": "1s"},
			Queues: []queue.Queue{{Name: "vision", SubmitACL: " vision", Guaranteed: queue.Resources{MilliCPU: 1000}}, {Name: "rest", SubmitACL: "*"}},
		}}
	}, func(w *team) {
		w.behave = (*frameworktest.Process).Forever
		submit := func(ctx context.Context, name, to string, sharedWith ...string) {
			f := w.object(aFramework, "", sharedWith...).(*spec.Framework)
			f.Metadata.Name, f.Metadata.Groups, f.Spec.Queue = name, []string{"vision"}, to
			w.submit(ctx, f)
		}
		submit(w.eve, "intruder", "root.vision")
		if f, _ := w.Wait(w.eve, "intruder"); f.(*spec.Framework).Status.Queue.Rejection == "" {
			w.Errorf("eve got into the queue of vision")
		}
		submit(w.eve, "borrower", "root.rest")
		submit(w.ann, "secret-first", "root.vision")
		submit(w.ann, "secret-shared", "root.vision", "vision")

		seenBy := func(ctx context.Context) string {
			trees, err := w.Queues(ctx)
			w.must(err)
			text, err := json.Marshal([]any{trees, w.list(ctx)})
			w.must(err)
			return string(text)
		}
		if seen := seenBy(w.eve); strings.Contains(seen, "secret") || !strings.Contains(seen, "for work of ann") {
			w.Errorf("eve sees %s", seen)
		}
		if seen := seenBy(w.bob); strings.Contains(seen, "secret-first") || !strings.Contains(seen, `"id":"default/secret-shared@`) {
			w.Errorf("bob sees %s", seen)
		}
	})
}
