package framework_test

import (
	"context"
	"io"
	"iter"
	"reflect"
	"slices"
	"testing"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/queue"
)

func errorOf[T any](_ T, err error) error { return err }

func firstError[T any](results iter.Seq2[T, error]) error {
	for _, err := range results {
		return err
	}
	return nil
}

// verbsOnOneObject calls each method, of the Controller and of its Service, that reads or changes the Framework with a name.
func verbsOnOneObject(ctx context.Context, c *framework.Controller) map[string]func() error {
	again := measured(framework.Metrics{})
	return map[string]func() error{
		"Submit": func() error { return errorOf(c.Submit(ctx, again)) }, "Start": func() error { return errorOf(c.Start(ctx, again)) },
		"Run": func() error { return errorOf(c.Run(ctx, again)) }, "Diff": func() error { return errorOf(c.Diff(ctx, again)) },
		"Adopt": func() error { return c.Adopt(ctx, name) }, "Get": func() error { return errorOf(c.Get(ctx, name)) },
		"Summary": func() error { return errorOf(c.Summary(ctx, name)) }, "Runs": func() error { return errorOf(c.Runs(ctx, name)) },
		"Wait": func() error { return errorOf(c.Wait(ctx, name)) }, "Watch": func() error { return firstError(c.Watch(ctx, name)) },
		"Check":          func() error { return c.Service().Check(ctx, again) },
		"Track":          func() error { return firstError(c.Service().Track(ctx, name)) },
		"History":        func() error { return errorOf(c.History(ctx, name)) },
		"GetNotable":     func() error { return errorOf(c.GetNotable(ctx, name)) },
		"TaskHistory":    func() error { return errorOf(c.TaskHistory(ctx, name, "a", 0)) },
		"Logs":           func() error { return firstError(c.Logs(ctx, name, framework.LogQuery{})) },
		"Fetch":          func() error { return errorOf(c.Fetch(ctx, name, framework.TaskSelector{}, "model", io.Discard)) },
		"Events":         func() error { return firstError(c.Service().Events(ctx, name)) },
		"Processes":      func() error { return errorOf(c.Processes(ctx, name, framework.TaskSelector{})) },
		"Endpoints":      func() error { return errorOf(c.Endpoints(ctx, name, "a")) },
		"WatchEndpoints": func() error { return firstError(c.WatchEndpoints(ctx, name, "a")) },
		"Metrics":        func() error { return errorOf(c.Metrics(ctx, name)) },
		"WaitMetrics":    func() error { return errorOf(c.WaitMetrics(ctx, name)) },
		"MetricPoints":   func() error { return firstError(c.MetricPoints(ctx, name, "", "x")) },
		"Stop":           func() error { return c.Stop(ctx, name) }, "Suspend": func() error { return c.Suspend(ctx, name) },
		"ScaleWith": func() error {
			return c.ScaleWith(ctx, name, framework.ScaleOptions{Parallelism: map[string]int{"a": 1}})
		},
		"SubmitAll": func() error {
			return errorOf(c.Service().SubmitAll(ctx, []framework.Object{again, again}, framework.SubmitOptions{}))
		},
		"Resume": func() error { return c.Resume(ctx, name) }, "Scale": func() error { return c.Scale(ctx, name, map[string]int{"a": 2}) },
		"Delete": func() error { return c.Delete(ctx, name) }, "Forget": func() error { return c.Forget(ctx, name) },
		"Create":         func() error { return errorOf(c.Create(ctx, again)) },
		"Plan":           func() error { return errorOf(c.Plan(ctx, again, framework.PlanOptions{})) },
		"StopWithReason": func() error { return c.StopWithReason(ctx, name, "why") },
		"Restart":        func() error { return c.Restart(ctx, name, framework.RestartOptions{}) },
		"Rollback":       func() error { return c.Rollback(ctx, name) },
		"Retry":          func() error { return errorOf(c.Retry(ctx, name, nil, framework.RetryOptions{})) },
		"WaitForUpdate":  func() error { return errorOf(c.WaitForUpdate(ctx, name)) },
		"Trigger":        func() error { return errorOf(c.Service().Trigger(ctx, name)) },
		"CreateToken": func() error {
			_, _, err := c.Service().CreateToken(ctx, framework.TokenOptions{User: framework.User{Name: "ann"}})
			return err
		},
		"Tokens":      func() error { return errorOf(c.Service().Tokens(ctx)) },
		"RevokeToken": func() error { return c.Service().RevokeToken(ctx, "0123456789ab") },
		"SetQueues":   func() error { return c.Service().SetQueues(ctx, queue.Config{}) },
	}
}

func TestNoVerbLetsOneUserAtAnothersWork(t *testing.T) {
	simulate(t, func(w *world) {
		ann, bob := framework.WithUser(w.ctx, framework.User{Name: "ann"}), framework.WithUser(w.ctx, framework.User{Name: "bob"})
		before, err := w.Submit(ann, measured(framework.Metrics{}))
		w.must(err)
		for who, ctx := range map[string]context.Context{"bob": bob, "nobody": framework.WithUser(w.ctx, framework.User{})} {
			for verb, call := range verbsOnOneObject(ctx, w.Controller) {
				if err := call(); framework.ErrorCodeOf(err) != framework.ErrorForbidden {
					w.Errorf("%s by %s gave %v", verb, who, err)
				}
			}
		}
		list, err := w.List(bob, "")
		w.must(err)
		removed, err := w.Service().GC(bob, framework.GCOptions{Latest: true})
		w.must(err)
		_, err = w.Service().GC(bob, framework.GCOptions{SharedRoots: []string{t.TempDir()}})
		w.wantError(err, framework.ErrForbidden)
		for change := range w.Service().Watch(bob, framework.WatchOptions{}) {
			if change.Type != framework.ChangeCaughtUp || len(list)+len(removed.Runs) > 0 {
				w.Errorf("bob sees %+v, %v and %v", change, list, removed)
			}
			break
		}
		for _, ctx := range []context.Context{ann, w.ctx, framework.WithUser(w.ctx, framework.User{Name: "carol", Admin: true})} {
			after, err := w.Get(ctx, name)
			if err != nil || !reflect.DeepEqual(after, before) {
				w.Errorf("got %+v, %v; want it as it was", after, err)
			}
		}
	})
}

func TestEveryVerbHasARuleOfAccess(t *testing.T) {
	// These take no object's name. The first four show only what the caller may read.
	others := []string{"List", "Watch", "GC", "Queues", "Serve", "ServedBy", "RemoveFences", "FencedClusters", "Service", "With", "Stats", "Close",
		// Package service tries these, which concern tokens, uploads and Experiments.
		"Authenticate", "MissingFiles", "PutFile", "Trials", "WatchTrials"}
	tried := verbsOnOneObject(t.Context(), nil)
	for _, typ := range []reflect.Type{reflect.TypeFor[*framework.Controller](), reflect.TypeFor[*framework.Service]()} {
		for method := range typ.Methods() {
			if tried[method.Name] == nil && !slices.Contains(others, method.Name) {
				t.Errorf("no test tries %v.%s as another user", typ, method.Name)
			}
		}
	}
}

func TestADamagedRecordStillHasItsOwner(t *testing.T) {
	simulate(t, func(w *world) {
		db := w.useSQLite()
		ann := framework.WithUser(w.ctx, framework.User{Name: "ann"})
		_, err := w.Submit(ann, job(role("a", 1)))
		w.must(err)
		db.exec(`UPDATE rows SET data = x'00'`)
		bob := framework.WithUser(w.ctx, framework.User{Name: "bob"})
		w.wantError(w.Delete(bob, name), framework.ErrForbidden)
		// Under queues it takes the record to tell who its admins are.
		w.must(w.SetQueues(*teams()))
		w.must(errorOf(w.List(bob, "")))
		w.wantError(errorOf(w.Runs(bob, name)), framework.ErrNotFound)
		w.wantError(errorOf(w.List(ann, "")), framework.ErrStoreUnavailable)
		w.must(w.Delete(ann, name))
	})
}

func TestAStrangersStartIsRefusedBeforeItClaimsTheName(t *testing.T) {
	simulate(t, func(w *world) {
		w.start(job(role("a", 1)))
		_, err := w.Start(framework.WithUser(w.ctx, framework.User{Name: "stranger"}), job(role("a", 1)))
		w.wantError(err, framework.ErrForbidden)
	})
}
