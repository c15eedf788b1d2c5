package experiment_test

import (
	"context"
	"log/slog"
	"testing"

	"github.com/substorm-dev/substorm/framework/internal/tracetest"
	"github.com/substorm-dev/substorm/realis"
)

func TestTrialsCarryTheContextThatStartedTheirExperiment(t *testing.T) {
	simulate(t, func(w *world) {
		trace, config := new(tracetest.Trace), w.scheduler.ClientConfig()
		config.Transport, config.ObserverURL, config.WrapTransport = &w.observer, "", trace.Wrap
		client, err := realis.New(config)
		w.must(err)
		w.config.Client, w.config.Logger = client, slog.New(trace)
		w.restart()

		ctx, cancel := context.WithCancel(tracetest.From(w.ctx, "Start"))
		_, err = w.Start(ctx, search(1, 2))
		w.must(err)
		cancel()
		w.settle()
		w.succeed(1, "0.5")
		w.wantAurora(2, 1)
		trace.Want(w.T, "Start", "driving", "createJob", "observer/download")
	})
}
