package framework_test

import (
	"context"
	"log/slog"
	"testing"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/tracetest"
	"github.com/substorm-dev/substorm/realis"
)

// traced replaces the controller with one whose requests and log records are noted.
func (w *world) traced() *tracetest.Trace {
	trace, config := new(tracetest.Trace), w.scheduler.ClientConfig()
	config.WrapTransport = trace.Wrap
	client, err := realis.New(config)
	w.must(err)
	w.Cleanup(func() { w.must(client.Close()) })
	w.config.Client, w.config.Logger = client, slog.New(trace)
	w.Controller = w.controller(w.config)
	return trace
}

func TestWorkCarriesTheContextOfTheCallThatDrivesIt(t *testing.T) {
	ownWork := []string{"createJob", "killTasks", "task attempt ended", "attempt ended"}
	for caller, drive := range map[string]func(context.Context, *world, *framework.Framework){
		"Start": func(ctx context.Context, w *world, f *framework.Framework) {
			_, err := w.Start(ctx, f)
			w.must(err)
		},
		"Adopt": func(ctx context.Context, w *world, f *framework.Framework) {
			f.Spec.ExecutionType = framework.ExecutionCreate
			_, err := w.Submit(w.ctx, f)
			w.must(err)
			w.settle() // so that Serve has it first
			w.must(w.Adopt(ctx, name))
			w.must(w.Resume(w.ctx, name))
		},
		"Serve": func(ctx context.Context, w *world, f *framework.Framework) {
			_, err := w.Submit(tracetest.From(ctx, "Submit"), f)
			w.must(err)
		},
	} {
		simulate(t, func(w *world) {
			trace := w.traced()
			go func() { _ = w.Serve(tracetest.From(w.ctx, "Serve")) }()
			ctx, cancel := context.WithCancel(tracetest.From(w.ctx, caller))
			drive(ctx, w, job(role("worker", 2)))
			cancel()
			w.settle()
			w.exit("worker", 0, 1)
			w.settle()
			trace.Want(w.T, caller, ownWork...)
			trace.Want(w.T, "Serve", "serving")
		})
	}
}

func TestTheKillsOfACancelledRunCarryItsContext(t *testing.T) {
	simulate(t, func(w *world) {
		trace := w.traced()
		ctx, cancel := context.WithCancel(tracetest.From(w.ctx, "Run"))
		go func() { _, _ = w.Controller.Run(ctx, job(role("worker", 1))) }()
		w.settle()
		cancel()
		w.settle()
		w.wantAurora(1, 0)
		trace.Want(w.T, "Run", "driving", "createJob", "killTasks", "attempt ended")
	})
}
