package framework_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
)

func (w *world) submitLabelled(key string, labels ...string) {
	w.Helper()
	f := job(role("a", 1))
	f.Metadata.Namespace, f.Metadata.Name, _ = strings.Cut(key, "/")
	f.Metadata.Labels = map[string]string{}
	for _, label := range labels {
		name, value, _ := strings.Cut(label, "=")
		f.Metadata.Labels[name] = value
	}
	_, err := w.Submit(w.ctx, f)
	w.must(err)
}

func keysOf(objects []framework.Object) string {
	var keys []string
	for _, o := range objects {
		keys = append(keys, o.Key())
	}
	return strings.Join(keys, " ")
}

func TestSelectorsChooseWhatIsListed(t *testing.T) {
	simulate(t, func(w *world) {
		w.submitLabelled("a/one", "team=vision", "size=s")
		w.submitLabelled("a/two", "team=speech", "size=l", "urgent=")
		w.submitLabelled("b/one")
		for selector, want := range map[framework.Selector]string{
			{}: "a/one a/two b/one", {Namespace: "b"}: "b/one", {Name: "one"}: "a/one b/one", {Kind: "Experiment"}: "", {User: "nobody"}: "",
			{Labels: "team=vision"}: "a/one", {Labels: "team == vision"}: "a/one", {Labels: "team!=vision"}: "a/two b/one",
			{Labels: "urgent"}: "a/two", {Labels: "!urgent, team"}: "a/one", {Labels: "urgent="}: "a/two",
			{Labels: "size in (s, m),team"}: "a/one", {Labels: "size notin (s,m)"}: "a/two b/one",
		} {
			page, err := w.Service().List(w.ctx, framework.ListOptions{Selector: selector})
			if got := keysOf(page.Objects); err != nil || got != want {
				w.Errorf("%+v gave %q, %v; want %q", selector, got, err, want)
			}
		}
		for _, selector := range []framework.Selector{{Labels: "a=b=c"}, {Labels: "a b"}, {Labels: "a in (b"}, {Labels: ",a"}, {Kind: "Job"}} {
			_, err := w.Service().List(w.ctx, framework.ListOptions{Selector: selector})
			w.wantError(err, framework.ErrInvalid)
		}
	})
}

func TestPagesHaveEachObjectOnce(t *testing.T) {
	simulate(t, func(w *world) {
		for i := range 7 {
			w.submitLabelled(fmt.Sprint("a/job", i), fmt.Sprint("third=", i%3))
		}
		var pages []string
		options := framework.ListOptions{Selector: framework.Selector{Labels: "third!=1"}, Limit: 2}
		for more := true; more; more = options.Continue != "" {
			page, err := w.Service().List(w.ctx, options)
			w.must(err)
			pages, options.Continue = append(pages, keysOf(page.Objects)), page.Continue
			w.must(w.Delete(w.ctx, page.Objects[len(page.Objects)-1].Key()))
		}
		if got := strings.Join(pages, ", "); got != "a/job0 a/job2, a/job3 a/job5, a/job6" {
			w.Errorf("the pages are %s", got)
		}
	})
}

// catchUp returns what a watch reports until it has caught up, and the cursor of each change.
func (w *world) catchUp(after string) (changes string, cursors []string, _ error) {
	for change, err := range w.Service().Watch(w.ctx, framework.WatchOptions{After: after}) {
		if err != nil {
			return changes, cursors, err
		}
		cursors = append(cursors, change.Cursor)
		if change.Type == framework.ChangeCaughtUp {
			break
		}
		changes += fmt.Sprintf("%s %s#%d;", change.Type, change.Object.Meta().Name, change.Object.Meta().Run)
	}
	return changes, cursors, nil
}

func TestAWatchResumesFromAnyOfItsCursors(t *testing.T) {
	simulate(t, func(w *world) {
		w.runTimes(1, 2)
		w.submitLabelled("a/other")
		changes, cursors, err := w.catchUp("")
		w.must(err)
		w.wantText(changes, "Stored other#1;Stored job#2;")

		w.must(w.Delete(w.ctx, name)) // which changes both of its runs at once
		w.must(w.Suspend(w.ctx, "a/other"))
		want := []string{"Removed job#1;", "Removed job#2;", "Stored other#1;"}
		for cursor := cursors[len(cursors)-1]; ; want = want[1:] {
			changes, cursors, err = w.catchUp(cursor)
			if err != nil || changes != strings.Join(want, "") {
				w.Fatalf("after %s came %q, %v; want %q", cursor, changes, err, want)
			}
			if len(want) == 0 {
				break
			}
			cursor = cursors[0]
		}

		w.pass(time.Hour)
		_, err = w.Service().GC(w.ctx, framework.GCOptions{})
		w.must(err)
		_, _, err = w.catchUp("1.0")
		w.wantError(err, framework.ErrExpired)
		_, _, err = w.catchUp("yesterday")
		w.wantError(err, framework.ErrInvalid)
	})
}

func TestAWatchSeesWhatAnotherProcessStores(t *testing.T) {
	simulate(t, func(w *world) {
		db := w.useSQLite()
		other := w.controller(framework.Config{Store: db.reopen()})
		ctx, cancel := context.WithCancel(w.ctx)
		defer cancel()
		finished := make(chan string, 1)
		go func() {
			for change, err := range other.Service().Watch(ctx, framework.WatchOptions{}) {
				if err == nil && change.Object != nil && change.Object.Finished() {
					finished <- change.Object.Key()
					return
				}
			}
		}()
		w.runTimes(0)
		if len(finished) == 0 {
			w.Error("the watch has not seen the verdict")
		}
	})
}

func TestErrorsHaveCodes(t *testing.T) {
	simulate(t, func(w *world) {
		cancelled, cancel := context.WithCancel(w.ctx)
		cancel()
		w.start(job(role("a", 1)))
		got := map[framework.ErrorCode]error{
			"":                           nil,
			framework.ErrorInvalid:       errorOf(w.Submit(w.ctx, job())),
			framework.ErrorNotFound:      errorOf(w.Get(w.ctx, "none")),
			framework.ErrorCanceled:      errorOf(w.Wait(cancelled, name)),
			framework.ErrorAlreadyDriven: w.Adopt(w.ctx, name),
			framework.ErrorWrongCluster:  w.controller(framework.Config{Store: w.config.Store, Cluster: "far"}).Stop(w.ctx, name),
		}
		w.exit("a", 0, 1)
		got[framework.ErrorFailed], got[framework.ErrorFinished] = errorOf(w.Wait(w.ctx, name)), w.Resume(w.ctx, name)
		w.must(w.Close())
		got[framework.ErrorClosed] = w.Serve(w.ctx)
		for want, err := range got {
			if code := framework.ErrorCodeOf(err); code != want {
				w.Errorf("%v has the code %q, want %q", err, code, want)
			}
		}
	})
}

func TestCheckRefusesWhatSubmitWouldAndStoresNothing(t *testing.T) {
	simulate(t, func(w *world) {
		s, f := w.Service(), job(role("a", 1))
		w.must(s.Check(w.ctx, f))
		stored, err := w.Submit(w.ctx, f)
		w.must(err)
		w.must(s.Check(w.ctx, job(role("a", 2))))
		f.Spec.Aurora.Environment = "prod"
		_, refusal := w.Submit(w.ctx, f)
		if err := s.Check(w.ctx, f); refusal == nil || fmt.Sprint(err) != refusal.Error() {
			w.Errorf("Check gave %v, and Submit %v", err, refusal)
		}
		runs, err := w.Runs(w.ctx, stored.Key())
		w.must(err)
		if len(runs) != 1 || runs[0].Metadata.Generation != 1 || stored.Metadata.Generation != 1 {
			w.Errorf("Check has changed the store, which has %+v", runs)
		}
	})
}

func TestTrackFollowsOneRunUntilItIsRemoved(t *testing.T) {
	simulate(t, func(w *world) {
		w.submitLabelled("default/a")
		var seen []string
		for change, err := range w.Service().Track(w.ctx, "a") {
			w.must(err)
			seen = append(seen, fmt.Sprint(change.Type, " ", change.Object.Overview().Ending))
			switch len(seen) {
			case 2: // it has come by itself, after a poll interval
				w.must(w.Stop(w.ctx, "a"))
			case 3:
				w.must(w.Forget(w.ctx, "a"))
			}
		}
		if got, want := strings.Join(seen, ", "), "Stored false, Stored false, Stored true, Removed false"; got != want {
			w.Errorf("got %s, want %s", got, want)
		}
	})
}
