package telemetry_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/telemetry"
)

func get(handler http.Handler, path string) (status int, page string) {
	reply := httptest.NewRecorder()
	handler.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, path, nil))
	return reply.Code, reply.Body.String()
}

func ExampleMonitor() {
	controller, err := framework.New(framework.Config{})
	if err != nil {
		log.Fatal(err)
	}
	registry, mux := prometheus.NewRegistry(), http.NewServeMux()

	monitor := telemetry.Monitor{Controller: controller}
	registry.MustRegister(monitor)
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", monitor.Live)
	mux.HandleFunc("GET /readyz", monitor.Ready)

	_, err = controller.Submit(context.Background(), &framework.Framework{
		Metadata: framework.Metadata{Name: "hello"},
		Spec:     framework.FrameworkSpec{TaskRoles: []framework.TaskRole{{Name: "main", Task: framework.Task{Command: framework.Shell("true")}}}},
	})
	if err != nil {
		log.Fatal(err)
	}
	_, metrics := get(mux, "/metrics")
	for line := range strings.Lines(metrics) {
		if strings.HasPrefix(line, `substorm_frameworks{state="Pending"}`) {
			fmt.Print(line)
		}
	}
	// Nobody has called Serve, so the Controller is alive but not ready.
	live, _ := get(mux, "/healthz")
	ready, _ := get(mux, "/readyz")
	fmt.Println(live, ready)
	// Output:
	// substorm_frameworks{state="Pending"} 1
	// 200 503
}
