package server_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/wire"
	"github.com/substorm-dev/substorm/framework/server"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

func limitedTo(limits server.Limits) func(*world) {
	return func(w *world) { w.serverConfig.Limits = limits }
}

// answers checks the reply to "METHOD /path", and that it came with no wait.
func (w *world) answers(secret, call, body string, want int, parts ...string) {
	w.t.Helper()
	method, path, _ := strings.Cut(call, " ")
	start := time.Now()
	status, reply := w.request(secret, method, wire.Prefix+path, body)
	if status != want || time.Since(start) > 0 {
		w.t.Errorf("%.60s: got %d after %v, want %d at once: %.300s", call, status, time.Since(start), want, reply)
	}
	w.contains(reply, parts...)
}

func TestEachUserHasARateOfTheirOwn(t *testing.T) {
	simulate(t, func(w *world) {
		first, _ := w.token(ada)
		second, _ := w.token(ada)
		bobs, _ := w.token(bob)
		const stop = "POST /objects/default/none/stop"
		w.answers(first, stop, "", 404)
		w.answers(first, stop, "", 404)
		w.answers(second, stop, "", 429, "TooMany", "2 changes a minute")
		for range 4 {
			w.answers(first, "GET /objects", "", 200)
		}
		w.answers(second, "GET /objects", "", 429, "6 requests a minute")
		w.answers(bobs, stop, "", 404)

		start := time.Now()
		must(w.client(ada).Submit(w.ctx, yearly("patient")))
		if waited := time.Since(start); waited < 30*time.Second || waited > 35*time.Second {
			t.Errorf("the client has waited %v for one of two changes a minute", waited)
		}
	}, limitedTo(server.Limits{RequestsPerMinute: 6, ChangesPerMinute: 2}))
}

func TestStreamsAreCountedUntilTheirReadersGo(t *testing.T) {
	simulate(t, func(w *world) {
		adas, _ := w.token(ada)
		bobs, _ := w.token(bob)
		w.answers(adas, "POST /objects", documentOf(yearly("yearly")), 200)
		wait := w.open(adas, "GET", wire.Prefix+"/objects/default/yearly/wait", "")
		w.answers(adas, "GET /watch", "", 429, "1 streams, waits and downloads")
		w.answers(adas, "GET /objects", "", 200)
		w.answers(bobs, "GET /objects/default/none/wait", "", 404)
		w.ok(wait.Body.Close())
		synctest.Wait()
		w.answers(adas, "GET /objects/default/none/wait", "", 404)
	}, limitedTo(server.Limits{Streams: 1}))
}

// stall begins a request whose body stops after its first byte, and returns the function that waits for its status.
func (w *world) stall(secret, method, path string, length int64) func() (int, error) {
	body, sender := io.Pipe()
	w.t.Cleanup(func() { _ = sender.Close() })
	go func() { _, _ = sender.Write([]byte("{")) }()
	r := must(http.NewRequestWithContext(w.ctx, method, address+wire.Prefix+path, body))
	r.ContentLength = length
	r.Header.Set("Authorization", "Bearer "+secret)
	return background(func() (int, error) {
		reply, err := w.http.Do(r)
		if err != nil {
			return 0, err
		}
		return reply.StatusCode, reply.Body.Close()
	})
}

func TestAStalledSenderHoldsUpNobodyAndIsCutOff(t *testing.T) {
	simulate(t, func(w *world) {
		adas, _ := w.token(ada)
		bobs, _ := w.token(bob)
		upload, start := "/files/"+uploaded.SHA256, time.Now()
		w.equal(must(w.stall("false", "PUT", upload, 900)()), 401)
		w.equal(must(w.stall(adas, "PUT", upload, int64(spec.MaxFileBytes)+1)()), 413)
		stalled := w.stall(adas, "PUT", upload, 900)
		w.equal(must(w.stall(adas, "PUT", upload, 900)()), 429)
		for range 6 {
			w.stall(adas, "POST", "/objects", 10)
		}
		w.answers(adas, "GET /objects", "", 200)
		w.stall(adas, "POST", "/objects", 10)
		w.answers(adas, "GET /objects", "", 429, "8 requests under way")
		w.answers(bobs, "PUT "+upload, "text", 200)
		w.equal(time.Since(start), time.Duration(0))

		w.equal(must(stalled()), 400)
		w.equal(time.Since(start), time.Minute)
		synctest.Wait()
		w.answers(adas, "PUT "+upload, "text", 200)
	}, limitedTo(server.Limits{HeldBytes: 1000, Calls: 8}))
}

func TestAStalledReaderHoldsUpNobodyAndIsCutOff(t *testing.T) {
	for _, path := range []string{"/watch", "/objects/default/wide"} {
		simulate(t, func(w *world) {
			adas, _ := w.token(ada)
			wide := yearly("wide")
			wide.Metadata.Annotations = map[string]string{"note": strings.Repeat("x", 200_000)}
			must(w.service.Submit(framework.WithConfinedUser(w.ctx, ada), wide))
			unread := w.open(adas, "GET", wire.Prefix+path, "")
			defer func() { _ = unread.Body.Close() }()
			w.answers(adas, "GET "+path, "", 429)

			api := w.client(root)
			next := framework.Selector{Name: "next"}
			page := must(api.List(w.ctx, framework.ListOptions{Selector: next}))
			must(api.Submit(w.ctx, yearly("next")))
			for change, err := range api.Watch(w.ctx, framework.WatchOptions{Selector: next, After: page.Cursor}) {
				w.equal(must(change, err).Object.Meta().Name, "next")
				break
			}
			w.Pass(time.Minute + time.Second)
			w.answers(adas, "GET /objects/default/none/wait", "", 404)
			w.answers(adas, "GET /objects/default/none", "", 404)
		}, limitedTo(server.Limits{Streams: 1, Calls: 1}))
	}
}

func TestUnreadRepliesCannotPileUp(t *testing.T) {
	simulate(t, func(w *world) {
		adas, _ := w.token(ada)
		wide := yearly("wide")
		wide.Metadata.Annotations = map[string]string{"note": strings.Repeat("x", 200_000)}
		must(w.service.Submit(framework.WithConfinedUser(w.ctx, ada), wide))
		unread := w.open(adas, "GET", wire.Prefix+"/objects/default/wide", "")
		time.AfterFunc(5*time.Second, func() { _ = unread.Body.Close() })
		must(w.client(root).Get(w.ctx, "wide"))

		start := time.Now()
		must(w.client(ada).Get(w.ctx, "wide"))
		if waited := time.Since(start); waited < 5*time.Second || waited > 10*time.Second {
			t.Errorf("the second reply came after %v, and there was room for it after 5s", waited)
		}
	}, limitedTo(server.Limits{HeldBytes: 300_000}))
}

func TestASmallRequestCannotAskForMuch(t *testing.T) {
	simulate(t, func(w *world) {
		adas, _ := w.token(ada)
		const header = "apiVersion: substorm/v1\nkind: Framework\n"
		aliases := header + "a0: &a0 [x, x]\n"
		for i := range 40 {
			aliases += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
		}
		wide := stages("wide", workers("", 250_000))
		for i := range 4 {
			wide.Spec.Stages = append(wide.Spec.Stages, spec.Stage{Name: fmt.Sprint("s", i), Template: wide.Spec.Stages[0].Template})
		}
		documents := ""
		for i := range 5 {
			documents += fmt.Sprintf("---\n%smetadata: {name: d%d}\nspec: {taskRoles: [{name: w, taskNumber: 250000, task: {command: x}}]}\n", header, i)
		}
		large := documentOf(workers("large", 250_000))
		var deep spec.Object = withCommand(workers("", 1), strings.Repeat("x", 100_000))
		for range 30 {
			deep = stages("deep", deep)
		}
		w.answers(adas, "POST /manifests", aliases, 400, "alias")
		w.answers(adas, "POST /manifests", documents, 413, "1000000 tasks")
		w.answers(adas, "POST /batches", "["+strings.Repeat(large+",", 4)+large+"]", 413, "1000000 tasks")
		w.answers(adas, "POST /plan", documentOf(wide), 413, "1000000 tasks")
		w.answers(adas, "POST /objects", documentOf(workers("huge", 2_000_000_000)), 400, "taskNumber")
		w.answers(adas, "POST /objects", `{"kind": "Framework", "spec": {"taskRoles": [`+strings.Repeat("0,", 100_000)+`0]}}`, 413, "100000 in lists")
		w.answers(adas, "POST /check", documentOf(withCommand(workers("commas", 1), strings.Repeat(`"[,`, 100))), 200)
		w.answers(adas, "POST /objects", documentOf(deep), 400, "deep may have at most")
		w.answers(adas, "GET /objects?labels="+strings.Repeat("a,", 3000), "", 413, "label selector")
		w.answers(adas, "GET /objects?name="+strings.Repeat("a", 70_000), "", 413, "query")
	})
}

func TestWatchersSeeEveryChangeWhateverTheirPace(t *testing.T) {
	slow.Test(t)
	simulate(t, func(w *world) {
		const objects = 300
		ctx, cancel := context.WithCancel(framework.WithConfinedUser(w.ctx, ada))
		defer cancel()
		watch := func(pause time.Duration) func() (int, error) {
			return background(func() (int, error) {
				seen := map[string]bool{}
				for change, err := range w.service.Watch(ctx, framework.WatchOptions{}) {
					if err != nil {
						return 0, err
					} else if change.Object == nil {
						continue
					}
					// Each watcher has a copy of its own to spoil.
					meta := change.Object.Meta()
					seen[meta.Name], meta.Name = true, ""
					if len(seen) == objects {
						break
					} else if len(seen) == 1 {
						time.Sleep(pause)
					}
				}
				return len(seen), nil
			})
		}
		watchers := []func() (int, error){watch(0), watch(0), watch(time.Second)}
		for i := range objects {
			must(w.service.Submit(ctx, yearly(fmt.Sprint("s", i))))
			synctest.Wait()
		}
		for _, seen := range watchers {
			w.equal(must(seen()), objects)
		}
	})
}

func TestAReadOfManyTasksWaitsForItsTurn(t *testing.T) {
	const turns, slowCheck = 4, time.Second
	simulate(t, func(w *world) {
		w.On("worker").Optional().Forever()
		adas := w.client(ada)
		must(adas.Submit(w.ctx, workers("job", 1)))
		for _, read := range []func(context.Context, string) (spec.Object, error){adas.Get, adas.GetNotable} {
			for range turns {
				background(func() (any, error) { return nil, adas.Check(w.ctx, workers("other", 1)) })
			}
			began := time.Now()
			must(read(w.ctx, "job"))
			w.equal(time.Since(began) >= slowCheck, true)
			time.Sleep(time.Minute)
		}
	}, func(w *world) {
		w.config.OnSubmit = func(context.Context, framework.User, *framework.Framework) error {
			time.Sleep(slowCheck)
			return nil
		}
	})
}
