//go:build unix

package server_test

import (
	"context"
	"crypto/rand"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/remote"
	"github.com/substorm-dev/substorm/framework/server"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/framework/sqlstore"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/local/clustertest"
)

// This has real processes, the durable store, and HTTP/2 over TLS, on a connection that keeps breaking.
func TestClusterRunsWorkThroughAServer(t *testing.T) {
	slow.Test(t)
	cluster := clustertest.Connect(t, local.Config{})
	store := must(sqlstore.Open(filepath.Join(t.TempDir(), "state.db")))
	controller := must(framework.New(framework.Config{
		Client: cluster.Client, Store: store, Advertise: cluster.Advertise, Aurora: spec.Aurora{Environment: cluster.Environment}, PollInterval: 100 * time.Millisecond,
	}))
	defer func() { _, _ = controller.Close(), store.Close() }()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	go func() { _ = controller.Serve(ctx) }()
	listening := httptest.NewUnstartedServer(must(server.New(server.Config{Service: controller.Service()})))
	listening.EnableHTTP2 = true
	listening.StartTLS()
	defer listening.Close()

	w := &world{t: t, ctx: ctx, service: controller.Service()}
	secret, _ := w.token(framework.User{Name: cluster.Role, Admin: cluster.Embedded != nil})
	breaking := &http.Client{Transport: lossy(listening.Client().Transport, func() {})}
	api := must(remote.New(remote.Config{URL: listening.URL, Token: secret, HTTPClient: breaking}))

	f := withCommand(workers("served-"+strings.ToLower(rand.Text()[:8]), 1), "tr a-z A-Z <in | tee out")
	f.Spec.TaskRoles[0].Task.Files = []spec.File{{Path: "in", Content: []byte("one\ntwo\nthree\n")}}
	final, err := api.Run(ctx, f)
	w.ok(err)
	w.equal([]any{final.Meta().Run, final.(*spec.Framework).Spec.Aurora.Role}, []any{1, cluster.Role})
	var logged, fetched strings.Builder
	for _, line := range must(collect(api.Logs(ctx, f.Key(), framework.LogQuery{Stream: "stdout"}))) {
		logged.WriteString(line.Text + "\n")
	}
	must(api.Fetch(ctx, f.Key(), framework.TaskSelector{}, "out", &fetched))
	w.equal([]string{logged.String(), fetched.String()}, []string{"ONE\nTWO\nTHREE\n", "ONE\nTWO\nTHREE\n"})
	w.ok(api.Delete(ctx, f.Key()))
}
