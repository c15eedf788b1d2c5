package bench

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/engine"
	"github.com/substorm-dev/substorm/framework/internal/poll"
	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/internal/report"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/internal/translate"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/local/localtest"
	"github.com/substorm-dev/substorm/realis"
)

// traffic is some requests, and the bytes of their replies before compression.
type traffic struct{ requests, bytes int }

// meter counts what passes through a transport.
type meter struct {
	http.RoundTripper
	traffic
}

type meteredBody struct {
	io.ReadCloser
	meter *meter
}

func (m *meter) RoundTrip(r *http.Request) (*http.Response, error) {
	m.requests++
	reply, err := m.RoundTripper.RoundTrip(r)
	if err == nil {
		reply.Body = meteredBody{reply.Body, m}
	}
	return reply, err
}

func (b meteredBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.meter.bytes += n
	return n, err
}

// rig runs the real engine, client and scheduler one poll interval at a time, on a clock of its own.
type rig struct {
	cluster
	meter   meter
	user    *framework.Controller
	store   *store.Store
	session *store.Session
	engine  *engine.Engine
	limits  poll.Limits
	now     time.Time
	work    []func() func()
}

func newRig(tb testing.TB, changes ...func(*local.Config)) *rig {
	config := roomy
	config.InMemory = true
	for _, change := range changes {
		change(&config)
	}
	r := &rig{cluster: cluster{TB: tb, scheduler: localtest.Start(tb, config)}, now: time.Now().Round(0)}
	to := r.scheduler.ClientConfig()
	transport := &http.Transport{DialContext: to.Dial, DisableCompression: true}
	tb.Cleanup(transport.CloseIdleConnections)
	r.meter.RoundTripper, to.Dial, to.Transport = transport, nil, &r.meter
	var err error
	r.client, err = realis.New(to)
	must(tb, err)
	tb.Cleanup(func() { must(tb, r.client.Close()) })

	state := framework.NewMemoryStore()
	r.user, err = framework.New(framework.Config{Store: state, Cluster: "rig"})
	must(tb, err)
	r.store = store.Unwrap(state)
	r.startEngine()
	return r
}

// startEngine starts one in place of the last, as after a crash.
func (r *rig) startEngine() {
	if r.engine != nil {
		must(r, r.session.Close())
	}
	session, err := r.store.Open(r.Context(), "rig")
	must(r, err)
	r.session = session
	r.work, r.engine = nil, engine.New(r.Context(), engine.Config{
		Cluster: r.client, ClusterName: "rig", Store: r.store, Session: session, Finder: poll.NewFinder(time.Now()),
		Now: func() time.Time { return r.now }, Spawn: func(work func() func()) { r.work = append(r.work, work) },
		Translate: func(_ context.Context, f *framework.Framework, l record.Launch, _ string) (realis.Job, error) {
			return translate.Job(f, l, translate.Site{})
		},
		ReadReport: func(context.Context, string, string) (*report.Report, error) { return nil, nil },
		Limits:     r.limits, PollInterval: time.Second, Retention: time.Hour, Logger: slog.New(slog.DiscardHandler), Stats: new(engine.Stats),
	})
	r.engine.Serve(true)
}

func (r *rig) measure(do func()) traffic {
	r.meter.traffic = traffic{}
	do()
	return r.meter.traffic
}

// pass is one poll, with all that comes of it.
func (r *rig) pass() {
	for r.tick(); len(r.work) > 0; {
		r.answer()
	}
}

func (r *rig) tick() {
	r.now = r.now.Add(time.Second)
	r.engine.Pass()
}

// answer does the oldest of the engine's work.
func (r *rig) answer() {
	work := r.work[0]
	r.work = r.work[1:]
	work()()
	r.engine.Pass()
}

func (r *rig) settle() {
	for range 3 {
		r.pass()
	}
}

func (r *rig) total() (sum framework.TaskCounts) {
	list, err := r.user.List(r.Context(), "")
	must(r, err)
	for _, f := range list {
		sum.Running, sum.Succeeded = sum.Running+countsOf(f).Running, sum.Succeeded+countsOf(f).Succeeded
	}
	return sum
}
