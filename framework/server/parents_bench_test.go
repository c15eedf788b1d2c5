package server_test

import (
	"context"
	"flag"
	"fmt"
	"hash/crc32"
	"log/slog"
	"math"
	"net/http/httptest"
	"path/filepath"
	"runtime"
	"runtime/metrics"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/dashboard"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/pgstore"
	"github.com/substorm-dev/substorm/framework/queue"
	"github.com/substorm-dev/substorm/framework/remote"
	"github.com/substorm-dev/substorm/framework/server"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/framework/sqlstore"
	"github.com/substorm-dev/substorm/internal/testkit/pgtest"
	"github.com/substorm-dev/substorm/local"
	"github.com/substorm-dev/substorm/local/localtest"
)

var shrink = flag.Int("shrink", 1, "divide the sizes in BenchmarkLives and BenchmarkVerbs by this")

// opener returns an empty store.
type opener func(b *testing.B) *framework.Store

func onEachDatabase(b *testing.B, run func(b *testing.B, open opener)) {
	b.Run("sqlite", func(b *testing.B) {
		run(b, func(b *testing.B) *framework.Store {
			return must(sqlstore.Open(filepath.Join(b.TempDir(), "state.db")))
		})
	})
	b.Run("postgres", func(b *testing.B) {
		run(b, func(b *testing.B) *framework.Store { return must(pgstore.Open(b.Context(), pgtest.URL(b))) })
	})
}

// site is a server with its dashboard, and a controller that serves a cluster where each task prints a loss and succeeds at once.
type site struct {
	*rig
	web *httptest.Server
	// api is Ada's client, and secret her token.
	api    *remote.Client
	secret string
	// stopServing leaves the server up.
	stopServing func()
}

func newSite(b *testing.B, in *framework.Store, queues *queue.Config, pollInterval time.Duration) *site {
	_, client := localtest.New(b, local.Config{InMemory: true, Simulate: true, Exec: printLoss})
	controller := must(framework.New(framework.Config{
		Client: client, Store: in, Cluster: "east", Queues: queues, PollInterval: pollInterval, Logger: slog.New(slog.DiscardHandler),
	}))
	s := &site{rig: &rig{TB: b, store: store.Unwrap(in), service: allKinds(controller)}}
	s.server = must(server.New(server.Config{
		Service: s.service, Dashboard: must(dashboard.New(dashboard.Config{Service: s.service})),
		Limits: server.Limits{RequestsPerMinute: math.MaxInt32, ChangesPerMinute: math.MaxInt32},
	}))
	s.web, s.secret = httptest.NewServer(s.server), s.token(ada)
	s.api = must(remote.New(remote.Config{URL: s.web.URL, Token: s.secret}))
	ctx, cancel := context.WithCancel(b.Context())
	served := make(chan error, 1)
	go func() { served <- s.service.Serve(ctx); close(served) }()
	s.stopServing = func() { cancel(); must(0, <-served) }
	b.Cleanup(func() { s.web.Close(); _, _ = controller.Close(), in.Close() })
	return s
}

func printLoss(_ context.Context, c local.Command) int {
	for step := 1; step <= 5 && c.Process != ""; step++ {
		fmt.Fprintf(c.Stdout, "loss=%d\n", crc32.ChecksumIEEE([]byte(c.TaskID))%1000/uint32(step))
	}
	return 0
}

// hurried is the poll interval of work that goes in so many rounds that it would take many minutes with the default.
const hurried = 50 * time.Millisecond

// together is how many trials, or Frameworks of their own, run at a time.
const together = 50

func tuning(name string, trials int) *spec.Experiment {
	e := search(name)
	e.Spec.Algorithm.AlgorithmName, e.Spec.MaxTrialCount, e.Spec.ParallelTrialCount = "random", &trials, new(min(trials, together))
	e.Spec.Parameters = append(e.Spec.Parameters,
		spec.Parameter{Name: "rate", ParameterType: spec.ParameterDouble, FeasibleSpace: spec.FeasibleSpace{Min: "0.001", Max: "0.1"}},
		spec.Parameter{Name: "optimizer", ParameterType: spec.ParameterCategorical, FeasibleSpace: spec.FeasibleSpace{List: []string{"sgd", "adam"}}})
	return e
}

// chain returns a Pipeline in which each stage depends on the one that is width before it.
func chain(name string, length, width int) *spec.Pipeline {
	p := &spec.Pipeline{Metadata: spec.Metadata{Name: name}}
	for i := range length {
		stage := spec.Stage{Name: fmt.Sprint("s", i), Template: spec.TemplateOf(withCommand(workers("", 1), fmt.Sprint("./step ", i)))}
		if i >= width {
			stage.DependsOn = []string{fmt.Sprint("s", i-width)}
		}
		p.Spec.Stages = append(p.Spec.Stages, stage)
	}
	return p
}

// teams returns so many queues, which share 100 cores. The group "leads" administers them all.
func teams(number int) *queue.Config {
	c := &queue.Config{Root: queue.Queue{SubmitACL: "*", AdminACL: " leads", Max: queue.Quota{queue.MilliCPU: 100_000}}}
	for i := range number {
		c.Root.Queues = append(c.Root.Queues, queue.Queue{Name: fmt.Sprint("q", i), Max: queue.Quota{queue.MilliCPU: 4000}})
	}
	return c
}

func inQueue(name string, number int) *spec.Framework {
	f := workers(name, 1)
	f.Spec.Queue = fmt.Sprint("root.q", number)
	return f
}

// runAll runs Frameworks of one task, some at a time.
func (s *site) runAll(number, atOnce int, metrics *spec.Metrics) {
	var runs errgroup.Group
	runs.SetLimit(atOnce)
	for i := range number {
		runs.Go(func() error {
			f := workers(fmt.Sprint("job-", i), 1)
			f.Spec.Metrics = metrics
			return errOf(s.service.Run(framework.WithUser(s.Context(), ada), withRole(f)))
		})
	}
	must(0, runs.Wait())
}

func withRole(f *spec.Framework) *spec.Framework {
	f.Spec.Aurora.Role = ada.Name
	return f
}

// follow submits a parent, and follows it to its end as the command line does.
func (s *site) follow(api framework.API, parent spec.Object) {
	ctx := framework.WithConfinedUser(s.Context(), ada)
	ref := must(api.Submit(ctx, parent)).Meta().Ref()
	if _, isSearch := parent.(*spec.Experiment); isSearch {
		must(collect(api.WatchTrials(ctx, ref)))
	} else {
		for change, err := range api.Track(ctx, ref) {
			if must(change, err).Object.Finished() {
				break
			}
		}
	}
	must(api.Wait(ctx, ref))
}

// fillQueues submits a Framework to each queue, and waits for them all.
func (s *site) fillQueues(number int) {
	var next atomic.Int64
	var submitters errgroup.Group
	for range 8 {
		submitters.Go(func() (err error) {
			for i := int(next.Add(1)) - 1; i < number && err == nil; i = int(next.Add(1)) - 1 {
				_, err = s.api.Submit(s.Context(), inQueue(fmt.Sprint("job-", i), i))
			}
			return err
		})
	}
	must(0, submitters.Wait())
	for i := range number {
		must(s.api.Wait(s.Context(), fmt.Sprint("job-", i)))
	}
}

// life is some large work. atOnce is about how many of its Frameworks run at a time, and metrics are theirs.
type life struct {
	name         string
	size, atOnce int
	metrics      *spec.Metrics
	hasQueues    bool
	pollInterval time.Duration
	run          func(s *site, size int)
}

var lives = []life{
	{
		name: "trials", size: 5000, atOnce: together, metrics: &spec.Metrics{Names: []string{"loss"}}, pollInterval: hurried,
		run: func(s *site, n int) { s.follow(s.api, tuning("tune", n)) },
	},
	{name: "chain", size: 200, atOnce: 1, pollInterval: hurried, run: func(s *site, n int) { s.follow(s.api, chain("flow", n, 1)) }},
	{name: "chain-in-process", size: 200, atOnce: 1, pollInterval: hurried, run: func(s *site, n int) { s.follow(s.service, chain("flow", n, 1)) }},
	{name: "fan", size: 1000, atOnce: together, pollInterval: hurried, run: func(s *site, n int) { s.follow(s.api, chain("flow", n, n/5)) }},
	{name: "queues", size: 3000, atOnce: 100, hasQueues: true, run: (*site).fillQueues},
}

// alone returns the life of Frameworks like those of l, with no parent and no queue.
func (l life) alone() life {
	l.hasQueues, l.run = false, func(s *site, n int) { s.runAll(n, l.atOnce, l.metrics) }
	return l
}

// cost is the milliseconds of processor time for each Framework, and the most bytes that the whole work has added to what is live.
type cost struct{ each, bytes float64 }

func (l life) cost(b *testing.B, open opener, size int) cost {
	runtime.GC()
	before := liveBytes()
	var queues *queue.Config
	if l.hasQueues {
		queues = teams(size)
	}
	s, used := newSite(b, open(b), queues, l.pollInterval), spent{}
	runtime.GC()
	most := mostLiveBytes(func() { used.on(func() { l.run(s, size) }) })
	s.stopServing()
	return cost{used.cpu.Seconds() * 1000 / float64(size), most - before}
}

// liveBytes is the stacks, and what the last collection has left of the heap.
func liveBytes() float64 {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	metrics.Read(samples)
	return float64(samples[0].Value.Uint64() + samples[1].Value.Uint64())
}

func mostLiveBytes(work func()) (most float64) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	for {
		select {
		case <-time.After(100 * time.Millisecond):
			most = max(most, liveBytes())
		case <-done:
			runtime.GC()
			return max(most, liveBytes())
		}
	}
}

// BenchmarkLives runs large work to its end, and reports the processor time for each of its Frameworks and the peak of live memory,
// the scheduler's and the client's included. The baselines are a tenth of that work, and as many Frameworks as that tenth has, run by themselves.
func BenchmarkLives(b *testing.B) {
	onEachDatabase(b, func(b *testing.B, open opener) {
		for _, l := range lives {
			b.Run(l.name, func(b *testing.B) {
				for size := l.size / *shrink; b.Loop(); {
					alone, tenth := l.alone().cost(b, open, size/10), l.cost(b, open, size/10)
					whole := l.cost(b, open, size)
					b.ReportMetric(whole.each, "cpu-ms/each")
					b.ReportMetric(10*whole.each/tenth.each, "cpu/tenth")
					b.ReportMetric(whole.each/alone.each, "cpu/alone")
					b.ReportMetric(whole.bytes/1e6, "live-MB")
					b.ReportMetric(whole.bytes/tenth.bytes, "memory/tenth")
				}
			})
		}
	})
}
