package server_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/frameworktest"
	"github.com/substorm-dev/substorm/framework/internal/service"
	"github.com/substorm-dev/substorm/framework/internal/wire"
	"github.com/substorm-dev/substorm/framework/queue"
	"github.com/substorm-dev/substorm/framework/remote"
	"github.com/substorm-dev/substorm/framework/spec"
)

func TestARepeatLeavesALaterRunAlone(t *testing.T) {
	for verb, change := range map[string]func(context.Context, framework.API) error{
		"stop":     func(ctx context.Context, api framework.API) error { return api.Stop(ctx, "job") },
		"delete":   func(ctx context.Context, api framework.API) error { return api.Delete(ctx, "job") },
		"forget":   func(ctx context.Context, api framework.API) error { return api.Forget(ctx, "job") },
		"suspend":  func(ctx context.Context, api framework.API) error { return api.Suspend(ctx, "job") },
		"rollback": func(ctx context.Context, api framework.API) error { return api.Rollback(ctx, "job") },
		"scale": func(ctx context.Context, api framework.API) error {
			return api.Scale(ctx, "job", map[string]int{"worker": 0})
		},
		"restart": func(ctx context.Context, api framework.API) error {
			return api.Restart(ctx, "job", framework.RestartOptions{})
		},
		"retry": func(ctx context.Context, api framework.API) error {
			return errOf(api.Retry(ctx, "job", nil, framework.RetryOptions{}))
		},
	} {
		t.Run(verb, func(t *testing.T) {
			simulate(t, func(w *world) {
				w.On("worker").Optional().Forever()
				owner := w.client(ada)
				finish := func() {
					if owner.Stop(w.ctx, "job") == nil {
						_, _ = owner.Wait(w.ctx, "job")
					}
				}
				// The first attempt finds no run, an unfinished one, and a finished one.
				for _, prepare := range []func(){func() {}, func() {}, finish} {
					prepare()
					var later *spec.Metadata
					var firstStatus int
					noting := roundTripper(func(r *http.Request) (*http.Response, error) {
						reply, err := w.http.Transport.RoundTrip(r)
						if later == nil {
							firstStatus = reply.StatusCode
						}
						return reply, err
					})
					err := change(w.ctx, w.clientOver(ada, lossy(noting, sync.OnceFunc(func() {
						finish()
						must(owner.Submit(w.ctx, withCommand(workers("job", 1), "./earlier")))
						later = must(owner.Submit(w.ctx, workers("job", 1))).Meta()
					}))))
					w.equal(must(owner.Summary(w.ctx, "job")).Meta(), later)
					if succeeded := firstStatus == http.StatusOK; succeeded != (err == nil) && verb != "forget" {
						t.Errorf("the lost reply was %d, and the repeat has given %v", firstStatus, err)
					}
				}
			})
		})
	}
}

func TestAKeyOutlastsTheServerAndBelongsToOneRequest(t *testing.T) {
	simulate(t, func(w *world) {
		w.On("worker").Exit(0)
		adas, _ := w.token(ada)
		roots, _ := w.token(root)
		must(w.client(ada).Submit(w.ctx, yearly("yearly")))
		post := func(secret, verb string) (int, string) {
			return w.request(secret, http.MethodPost, wire.Prefix+"/objects/default/yearly/"+verb, "", wire.KeyHeader, "k")
		}
		var twins sync.WaitGroup
		var replies [4]string
		for i := range replies {
			twins.Go(func() { _, replies[i] = post(adas, "trigger") })
		}
		twins.Wait()
		w.kill()
		w.start()
		w.Pass(moment)
		_, again := post(adas, "trigger")
		w.equal(replies, [4]string{again, again, again, again})
		w.Pass(moment)
		w.equal(len(w.Processes()), 1)

		status, reply := post(adas, "suspend")
		w.equal([]any{status, strings.Contains(reply, "KeyReused")}, []any{http.StatusUnprocessableEntity, true})
		post(roots, "trigger")
		w.Pass(moment)
		w.equal(len(w.Processes()), 2)
	})
}

// The repeat comes when the verb has just returned, which is all that a server had done if it died then.
func TestAChangeAndItsKeyAreStoredTogether(t *testing.T) {
	simulate(t, func(w *world) {
		w.On("worker").Optional().Exit(0)
		must(w.service.Submit(w.ctx, yearly("yearly")))
		trigger := service.KeyedChange{Key: "k", Name: "yearly"}
		_, _, err := service.Once(w.ctx, w.service, trigger, func(ctx context.Context, name string) (spec.Firing, error) {
			first := must(w.service.Trigger(ctx, name))
			second, repeated, err := service.Once(w.ctx, w.service, trigger, w.service.Trigger)
			w.equal([]any{second, repeated}, []any{first, true})
			return first, err
		})
		w.ok(err)
	})
}

func TestRunAndItsLogsGoOnThroughRestarts(t *testing.T) {
	simulate(t, func(w *world) {
		w.On("worker").Print("before").Sleep(2 * moment).Print("during").Sleep(6 * moment).Print("after")
		secret, _ := w.token(ada)
		hasty := must(remote.New(remote.Config{URL: address, Token: secret, HTTPClient: w.http, Patience: time.Second}))
		run := background(func() (spec.Object, error) { return hasty.Run(w.ctx, workers("job", 1)) })
		lines := collecting(w.client(ada).Logs(w.ctx, "job", framework.LogQuery{Follow: true}))
		w.Pass(moment)
		w.kill()
		err := hasty.Suspend(w.ctx, "job")
		w.fails(err, framework.ErrServerUnavailable, framework.ErrorServerUnavailable)
		w.contains(err.Error(), "502", "may have been made")
		w.equal(strings.Contains(err.Error(), secret), false)
		w.Pass(2 * moment)
		w.start()
		w.Pass(2 * moment)

		draining := w.server.Load()
		raw := background(func() (string, error) {
			_, reply := w.request(secret, http.MethodGet, wire.Prefix+"/objects/default/job/wait", "")
			return reply, nil
		})
		draining.Drain()
		w.contains(must(raw()), `"code":"Closed"`)
		must(hasty.Get(w.ctx, "job"))
		w.kill()
		w.start()

		w.equal(must(run()).Overview().Succeeded, true)
		var texts []string
		for _, line := range must(lines()) {
			texts = append(texts, line.Text)
		}
		w.equal([]any{texts, len(w.Processes())}, []any{[]string{"before", "during", "after"}, 1})
	})
}

func TestAWaitThatResumesKeepsToItsRun(t *testing.T) {
	simulate(t, func(w *world) {
		w.On("worker").Where(func(p *frameworktest.Process) bool { return p.Command.Shell == "./work" }).Sleep(time.Second).Exit(1)
		w.On("worker").Exit(0)
		api := w.client(ada)
		must(api.Submit(w.ctx, workers("job", 1)))
		wait := background(func() (spec.Object, error) { return api.Wait(w.ctx, "job") })
		w.Pass(time.Second / 2)
		s := w.server.Swap(nil)
		s.Drain()
		w.fails(errOf(w.service.Wait(w.ctx, "job")), framework.ErrFailed, framework.ErrorFailed)
		must(w.service.Submit(framework.WithUser(w.ctx, ada), withCommand(workers("job", 1), "./mended")))
		must(w.service.Wait(w.ctx, "job"))
		w.kill()
		w.start()
		final, err := wait()
		w.fails(err, framework.ErrFailed, framework.ErrorFailed)
		w.equal(final.Meta().Run, 1)
	})
}

func TestACancelledRunStopsItsWork(t *testing.T) {
	simulate(t, func(w *world) {
		w.On("worker").Forever()
		// The second is cancelled while its submission has had no reply.
		for _, after := range []time.Duration{moment, time.Millisecond} {
			ctx, cancel := context.WithTimeoutCause(w.ctx, after, errors.New("the user has left"))
			final, err := w.clientOver(ada, lossy(w.http.Transport, func() {})).Run(ctx, workers("job", 1))
			cancel()
			w.fails(err, context.DeadlineExceeded, framework.ErrorCanceled)
			w.equal([]any{errors.Is(err, framework.ErrFailed), final.Overview().Stopped, final.Overview().StopReason}, []any{true, true, "the user has left"})
		}
	})
}

// hung is the body of a connection that has died without a word.
type hung struct{ ctx context.Context }

func (h hung) Read([]byte) (int, error) {
	<-h.ctx.Done()
	return 0, h.ctx.Err()
}

func (hung) Close() error { return nil }

func TestASilentConnectionIsReplacedAndAQuietStreamIsNot(t *testing.T) {
	simulate(t, func(w *world) {
		var connections atomic.Int32
		api := w.clientOver(ada, roundTripper(func(r *http.Request) (*http.Response, error) {
			reply, err := w.http.Transport.RoundTrip(r)
			if connections.Add(1) == 1 {
				w.ok(reply.Body.Close())
				reply.Body = hung{r.Context()}
			}
			return reply, err
		}))
		ctx, cancel := context.WithTimeout(w.ctx, 2*time.Minute)
		defer cancel()
		changes, _ := collect(api.Watch(ctx, framework.WatchOptions{}))
		w.equal([]int{len(changes), int(connections.Load())}, []int{1, 2})
	})
}

func TestAFileIsUploadedOnce(t *testing.T) {
	simulate(t, func(w *world) {
		var uploads atomic.Int32
		api := w.clientOver(ada, roundTripper(func(r *http.Request) (*http.Response, error) {
			if r.Method == http.MethodPut {
				uploads.Add(1)
			}
			return w.http.Transport.RoundTrip(r)
		}))
		for i := range 3 {
			s := yearly(fmt.Sprint("job-", i))
			s.Spec.Template.Framework.Spec.TaskRoles[0].Task.Files = []spec.File{{Path: "a", Content: []byte("same")}, {Path: "b", Content: []byte("same")}}
			must(api.Submit(w.ctx, s))
		}
		w.equal(uploads.Load(), int32(1))
	})
}

func TestACallGivesUpASilentServerAndItsRepeatHappensOnce(t *testing.T) {
	simulate(t, func(w *world) {
		var frozen atomic.Int32
		api := w.clientOver(ada, roundTripper(func(r *http.Request) (*http.Response, error) {
			reply := must(w.http.Transport.RoundTrip(r))
			left := frozen.Add(-1)
			if left < 0 {
				return reply, nil
			}
			w.ok(reply.Body.Close())
			if reply.Body = (hung{r.Context()}); left%2 == 0 {
				return reply, nil
			}
			<-r.Context().Done()
			return nil, context.Cause(r.Context())
		}))
		ctx, cancel := context.WithTimeout(w.ctx, time.Hour)
		defer cancel()
		w.On("worker").Print("done")
		frozen.Store(1)
		w.equal(must(api.Submit(ctx, workers("job", 1))).Meta().Run, 1)
		frozen.Store(100)
		w.fails(errOf(api.Get(ctx, "job")), framework.ErrServerUnavailable, framework.ErrorServerUnavailable)
		w.fails(api.Report(ctx, "job", "json", io.Discard), framework.ErrServerUnavailable, framework.ErrorServerUnavailable)
	})
}

func TestAServerThatDoesNotRunTheQueuesRefusesToReplaceThem(t *testing.T) {
	simulate(t, func(w *world) {
		admin, config := w.client(root), queue.Config{Root: queue.Queue{SubmitACL: "*"}}
		w.Pass(moment)
		w.ok(admin.SetQueues(w.ctx, config))
		w.start()
		w.Pass(moment)
		w.fails(admin.SetQueues(w.ctx, config), framework.ErrConflict, framework.ErrorConflict)
		w.ok(w.service.SetQueues(w.ctx, config))
	})
}

func TestABatchWhoseReplyIsLostAndWhoseRepeatIsRefusedHappensOnce(t *testing.T) {
	simulate(t, func(w *world) {
		w.On("worker").Optional().Forever()
		batches := 0
		api := w.clientOver(ada, roundTripper(func(r *http.Request) (*http.Response, error) {
			if !strings.HasSuffix(r.URL.Path, "/batches") {
				return w.http.Transport.RoundTrip(r)
			}
			if batches++; batches > 1 { // It has reached another proxy, which allows less.
				return &http.Response{StatusCode: http.StatusRequestEntityTooLarge, Body: http.NoBody}, nil
			}
			w.ok(must(w.http.Transport.RoundTrip(r)).Body.Close())
			return nil, io.ErrUnexpectedEOF
		}))
		unnamed := workers("", 1)
		unnamed.Metadata.GenerateName = "made-"
		stored := must(api.SubmitAll(w.ctx, []spec.Object{unnamed, unnamed}, framework.SubmitOptions{}))
		w.equal(namesOf(must(w.service.List(w.ctx, framework.ListOptions{})).Objects), slices.Sorted(slices.Values(namesOf(stored))))
		w.equal(unnamed.Metadata.RequestKey, "")
	})
}
