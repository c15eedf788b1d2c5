// Ci is a small HTTP service that runs builds on Aurora. It keeps nothing but a
// Substorm store, so it can be killed at any moment. README.md shows how to use it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sync/errgroup"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/sqlstore"
	"github.com/substorm-dev/substorm/realis"
)

var (
	listen  = flag.String("listen", "127.0.0.1:8080", "the `address` to serve on")
	state   = flag.String("state", "ci.db", "the `file` that keeps the builds")
	cluster = flag.String("cluster", "http://127.0.0.1:8081", "the scheduler's `URL`, or a zk:// address")
	role    = flag.String("role", "", "the Aurora `role` that builds run as (default your user name)")
)

func main() {
	flag.Parse()
	if err := run(); err != nil {
		slog.Error(err.Error())
		os.Exit(1)
	}
}

func run() (err error) {
	password := os.Getenv("CI_PASSWORD")
	if password == "" {
		return errors.New("set CI_PASSWORD, since whoever can use this service can run any command")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	registry := prometheus.NewRegistry()
	client, err := realis.New(realis.Config{Cluster: *cluster, WrapTransport: timeRequests(registry)})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, client.Close()) }()

	store, err := sqlstore.Open(*state)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()

	controller, err := framework.New(framework.Config{
		Client:            client,
		Store:             store,
		Aurora:            framework.Aurora{Role: *role},
		Classify:          retryFlakes,
		IdleCheckInterval: 10 * time.Second,
		Logger:            slog.Default(),
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, controller.Close()) }()

	listener, err := net.Listen("tcp", *listen)
	if err != nil {
		return err
	}
	fmt.Printf("listening on http://%s\n", listener.Addr())
	server := &http.Server{Handler: newHandler(controller, registry, password), ReadHeaderTimeout: 10 * time.Second}

	// There is nothing to drain at the end: the builds go on, and clients can repeat their requests.
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return controller.Serve(ctx) })
	group.Go(func() error { return server.Serve(listener) })
	group.Go(func() error {
		<-ctx.Done()
		return server.Close()
	})
	if err := group.Wait(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// timeRequests measures each request to the cluster, by its Aurora method. A tracer would go in the same place.
func timeRequests(registry *prometheus.Registry) func(http.RoundTripper) http.RoundTripper {
	seconds := prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "ci_aurora_request_seconds",
		Help: "The time that the cluster takes to answer.",
	}, []string{"call"})
	registry.MustRegister(seconds)
	return func(next http.RoundTripper) http.RoundTripper {
		return promhttp.InstrumentRoundTripperDuration(seconds, next, promhttp.WithLabelFromCtx("call", realis.MethodOf))
	}
}
