package soak

import (
	"context"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	"github.com/substorm-dev/substorm/local"
)

// Each fault lasts for faultTime, and as much passes before the next.
const faultTime = 700 * time.Millisecond

// strike injects one fault after another until ctx ends.
func (w *world) strike(ctx context.Context) {
	faults := w.faults(ctx)
	names := slices.Sorted(maps.Keys(faults))
	for pause(ctx, faultTime) {
		name := names[w.random.IntN(len(names))]
		w.struck[name]++
		undo := faults[name]()
		pause(ctx, faultTime)
		if undo != nil {
			undo()
		}
	}
}

// faults gives the function that starts each fault. That returns the one that ends it, if it needs one.
func (w *world) faults(ctx context.Context) map[string]func() (undo func()) {
	s := w.scheduler
	method := func() string {
		methods := []string{"createJob", "killTasks", "getJobSummary", "getTasksWithoutConfigs"}
		return methods[w.random.IntN(len(methods))]
	}
	check := func(err error) {
		if err != nil {
			w.Error(err)
		}
	}
	lead := func() { check(s.SetStage(local.Leading)) }
	toTask := func(fault func(id string) error) func() func() {
		return func() func() {
			if tasks := w.runningTasks(ctx); len(tasks) > 0 {
				_ = fault(tasks[w.random.IntN(len(tasks))].ID) // it may have ended meanwhile
			}
			return nil
		}
	}
	faults := map[string]func() func(){
		"dropped request": func() func() { s.DropRequest(method()); return nil },
		"dropped reply":   func() func() { s.DropReply(method()); return nil },
		"late reply":      func() func() { return s.Stall(method()) },
		"late launch":     func() func() { deliver := s.DelayWrite("createJob"); return func() { deliver() } },
		"503":             func() func() { check(s.SetStage(local.NoLeader)); return lead },
		"failover":        func() func() { check(s.FailOver(faultTime / 3)); return lead },
		"held kills":      s.HoldKills,
		"lost task":       toTask(s.LoseTask),
		"preempted task":  toTask(s.PreemptTask),
	}
	if w.kind == withProcesses {
		faults["observer hangs up"] = w.observer.fails(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
		faults["observer gives 503"] = w.observer.fails(func(reply http.ResponseWriter, r *http.Request) {
			pause(r.Context(), faultTime)
			http.Error(reply, "overloaded", http.StatusServiceUnavailable)
		})
	}
	return faults
}

// observer stands between serve and the scheduler's observer.
type observer struct {
	port  string
	fault atomic.Pointer[http.HandlerFunc]
	// failed counts the requests that met a fault.
	failed atomic.Int64
}

func newObserver(w *world) *observer {
	target, err := url.Parse(w.scheduler.URL())
	w.must(err)
	o, proxy := &observer{}, httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorLog = log.New(io.Discard, "", 0) // a failover cuts its connections
	server := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		if fault := o.fault.Load(); fault != nil {
			o.failed.Add(1)
			(*fault)(reply, r)
		} else {
			proxy.ServeHTTP(reply, r)
		}
	}))
	w.Cleanup(server.Close)
	own, err := url.Parse(server.URL)
	w.must(err)
	o.port = own.Port()
	return o
}

func (o *observer) fails(with http.HandlerFunc) func() func() {
	return func() func() {
		o.fault.Store(&with)
		return func() { o.fault.Store(nil) }
	}
}
