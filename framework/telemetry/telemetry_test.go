package telemetry_test

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/telemetry"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/local/localtest"
)

func wantPage(t *testing.T, handler http.Handler, wantStatus int, lines ...string) {
	t.Helper()
	status, page := get(handler, "/")
	for _, line := range lines {
		if status != wantStatus || !strings.Contains("\n"+page, "\n"+line+"\n") {
			t.Fatalf("want status %d and the line %q, got %d:\n%s", wantStatus, line, status, page)
		}
	}
}

func TestTwoClustersShareARegistryAndAStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, registry, trouble := framework.NewMemoryStore(), prometheus.NewRegistry(), ""
		monitors := map[string]telemetry.Monitor{}
		for _, cluster := range []string{"east", "west"} {
			_, client := localtest.New(t, local.Config{Simulate: true, InMemory: true})
			controller, err := framework.New(framework.Config{Client: client, Store: store, Cluster: cluster, Aurora: framework.Aurora{Role: "www-data"}})
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { _ = controller.Close() })
			monitors[cluster] = telemetry.Monitor{Controller: controller, ClusterTrouble: func() string { return trouble }}
			prometheus.WrapRegistererWith(prometheus.Labels{"cluster": cluster}, registry).MustRegister(monitors[cluster])
		}
		east, metrics := monitors["east"], promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
		go func() { _ = east.Controller.Serve(t.Context()) }()
		_, err := east.Controller.Submit(t.Context(), &framework.Framework{
			Metadata: framework.Metadata{Name: "job"},
			Spec: framework.FrameworkSpec{TaskRoles: []framework.TaskRole{{
				Name: "main", TaskNumber: new(2), Task: framework.Task{Command: framework.Shell("true"), Resources: framework.Resources{CPU: 0.1}},
			}}},
		})
		if err != nil {
			t.Fatal(err)
		}
		time.Sleep(5 * time.Second)
		synctest.Wait()
		wantPage(t, metrics, http.StatusOK,
			`substorm_tasks{cluster="east",state="running"} 2`, `substorm_tasks{cluster="west",state="running"} 0`,
			`substorm_writes_total{cluster="east",kind="launch"} 1`, `substorm_serving{cluster="west"} 0`, `substorm_cluster_up{cluster="east"} 1`,
			`substorm_classify_errors_total{cluster="east"} 0`)
		wantPage(t, http.HandlerFunc(east.Ready), http.StatusOK, "serving")

		trouble = "two\nlines"
		wantPage(t, http.HandlerFunc(east.Ready), http.StatusServiceUnavailable, `cluster: two\nlines`)
		wantPage(t, http.HandlerFunc(east.Live), http.StatusOK, "serving")
		wantPage(t, metrics, http.StatusOK, `substorm_cluster_up{cluster="east"} 0`)
	})
}
