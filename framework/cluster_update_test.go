package framework_test

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/internal/testkit/slow"
)

// versionServer answers with its version. After SIGTERM it goes on for a moment, for the requests that are on their way.
const versionServer = `
import http.server, os, signal, threading
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200); self.end_headers(); self.wfile.write(os.environ["VERSION"].encode())
    def log_message(self, *args): pass
if os.environ["VERSION"] == "broken": raise SystemExit(3)
server = http.server.ThreadingHTTPServer((os.environ["SUBSTORM_HOST"], int(os.environ["PORT_HTTP"])), Handler)
signal.signal(signal.SIGTERM, lambda *args: threading.Timer(0.5, server.shutdown).start())
server.serve_forever(0.1)
`

func serving(version string) *framework.Framework {
	r := script("a", 4, "")
	r.UpdatePolicy = &framework.UpdatePolicy{MaxUnavailable: new(2), MinReadySeconds: new(1), AutoRollback: true}
	r.Task.Command, r.Task.Env, r.Task.Ports = framework.Exec("python3", "-c", versionServer), map[string]string{"VERSION": version}, []string{"http"}
	r.Task.HealthCheck = &framework.HealthCheck{HTTP: &framework.HTTPCheck{Port: "http"}, IntervalSeconds: new(1)}
	return job(r)
}

// balancer sends requests in turn to the endpoints that the controller has last reported.
type balancer struct {
	mu        sync.Mutex
	addresses map[int]string
	fewest    int
	// answers counts them by their text, or by their error.
	answers map[string]int
	sent    int
}

func (b *balancer) apply(change framework.EndpointChange) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, e := range change.Removed {
		delete(b.addresses, e.Index)
	}
	for _, e := range change.Added {
		b.addresses[e.Index] = net.JoinHostPort(e.Host, strconv.Itoa(e.Ports["http"]))
	}
	b.fewest = min(b.fewest, len(b.addresses))
}

func (b *balancer) request(client *http.Client) {
	b.mu.Lock()
	addresses := slices.Sorted(maps.Values(b.addresses))
	b.sent++
	turn := b.sent
	b.mu.Unlock()
	if len(addresses) == 0 {
		return
	}
	var answer []byte
	response, err := client.Get("http://" + addresses[turn%len(addresses)]) //nolint:noctx // A request that has begun is always seen to its end.
	if err == nil {
		answer, err = io.ReadAll(response.Body)
		_ = response.Body.Close()
	}
	if err != nil {
		answer = []byte(err.Error())
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.answers[string(answer)]++
}

func TestClusterARollingUpdateLosesNoRequest(t *testing.T) {
	slow.Test(t)
	t.Parallel()
	w := onCluster(t)
	if w.scheduler != nil {
		t.Skip("it needs SUBSTORM_CLUSTER, with python3 on the agents")
	}
	w.must(errorOf(w.Start(w.ctx, serving("1"))))
	t.Cleanup(func() {
		w.must(w.Stop(context.Background(), name))
		w.wantError(errorOf(w.Wait(context.Background(), name)), framework.ErrFailed)
	})
	w.until(func(s *framework.FrameworkStatus) bool {
		a := s.AttemptStatus.TaskRole("a")
		return a != nil && a.Counts.Running == 4
	})

	b := &balancer{addresses: map[int]string{}, fewest: 4, answers: map[string]int{}}
	var load sync.WaitGroup
	ctx, stopLoad := context.WithCancel(w.ctx)
	defer stopLoad()
	load.Go(func() {
		for change := range w.WatchEndpoints(ctx, name, "a") {
			b.apply(change)
		}
	})
	load.Go(func() {
		client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
		for tick := time.Tick(10 * time.Millisecond); ctx.Err() == nil; <-tick {
			b.request(client)
		}
	})
	w.must(errorOf(w.Submit(w.ctx, serving("2"))))
	w.wantVersion("2")
	w.must(errorOf(w.Submit(w.ctx, serving("broken"))))
	f, err := w.WaitForUpdate(w.ctx, name)
	stopLoad()
	load.Wait()

	w.wantText(fmt.Sprint(err), "failed with code 3")
	t.Logf("answers: %v; never fewer than %d endpoints", b.answers, b.fewest)
	if len(b.answers) != 2 || b.answers["1"] == 0 || b.answers["2"] == 0 || b.fewest != 2 {
		t.Error("want answers from both good versions and nothing else, and 2 endpoints at the worst")
	}
	if u, a := f.Status.Update("a"), f.Status.AttemptStatus.TaskRole("a"); u.State != framework.UpdateRolledBack || a.Counts.Running != 4 || f.Status.RestartCount != 0 {
		t.Errorf("in the end the update is %+v, with %+v and %d restarts", u, a.Counts, f.Status.RestartCount)
	}
}
