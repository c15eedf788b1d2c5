package server_test

import (
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"net/http"
	"runtime"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/remote"
	"github.com/substorm-dev/substorm/framework/spec"
)

// stocked is a site with one of everything, each as large as the others. No controller serves it any longer.
type stocked struct {
	*site
	queues, stages int
	// lead is the client of an admin of all the queues, and admin that of the server's.
	lead, admin *remote.Client
	names       int
}

func stock(b *testing.B, open opener, divisor int) *stocked {
	s := &stocked{queues: 3000 / divisor, stages: 200 / divisor}
	s.site = newSite(b, open(b), teams(s.queues), hurried)
	ctx := b.Context()
	s.lead = must(remote.New(remote.Config{URL: s.web.URL, Token: s.token(framework.User{Name: "eve", Groups: []string{"leads"}})}))
	s.admin = must(remote.New(remote.Config{URL: s.web.URL, Token: s.token(root)}))
	done := inQueue("done", 0)
	done.Spec.Metrics = &spec.Metrics{Names: []string{"loss"}}
	must(s.api.Run(ctx, done))
	must(s.api.WaitMetrics(ctx, "done"))
	for i := range 10 {
		must(s.api.Run(ctx, inQueue(fmt.Sprint("placed-", i), i)))
	}
	s.stopServing()
	s.fill(10_000 / divisor)
	s.addLarge(10_000 / divisor)
	s.addTrials(5000 / divisor)
	must(s.api.Submit(ctx, chain("flow", s.stages, 1)))
	must(s.api.Submit(ctx, yearly("yearly")))
	return s
}

// addTrials stores Ada's Experiment "tune", whose trials have succeeded and have lost their Frameworks.
func (s *stocked) addTrials(number int) {
	ctx := s.Context()
	e := must(s.api.Submit(ctx, tuning("tune", number))).(*spec.Experiment)
	session := must(s.store.Open(ctx, "benchmark"))
	must(0, session.Claim(ctx, e.Key()))
	e.Status.Trials, e.Status.TrialsSucceeded = number, number
	step := &store.Step{Object: e, Private: []byte("{}")}
	for n := 1; n <= number; n++ {
		loss, now := spec.MetricValue(fmt.Sprint(float64(n*7919%1000)/997)), time.Now()
		trial := spec.Trial{
			Name: fmt.Sprint("tune-", n), Number: n, State: spec.TrialSucceeded, Objective: loss, CreationTime: now, StartTime: now, CompletionTime: now,
			Observation: spec.Observation{Metrics: []spec.Metric{{Name: "loss", Min: loss, Max: "9", Latest: loss, Count: 5}}},
			ParameterAssignments: []spec.ParameterAssignment{
				{Name: "x", Value: fmt.Sprint(1 + n%3)}, {Name: "rate", Value: fmt.Sprint(float64(1+n%997) / 10_000)}, {Name: "optimizer", Value: "sgd"},
			},
		}
		step.Entries = append(step.Entries, store.Entry{Number: n, Data: must(json.Marshal(map[string]spec.Trial{"trial": trial}))})
	}
	must(0, session.SaveStep(ctx, step))
}

func (s *stocked) newName() string {
	s.names++
	return fmt.Sprint("new-", s.names)
}

// first reads a stream up to its first item.
func first[T any](items iter.Seq2[T, error]) error {
	for _, err := range items {
		return err
	}
	return io.ErrUnexpectedEOF
}

// verb is a call of the API, or a request for a page.
type verb struct {
	name string
	call func(s *stocked) error
}

func page(name, path string) verb {
	return verb{"page-" + name, func(s *stocked) error {
		request := must(http.NewRequestWithContext(s.Context(), http.MethodGet, s.web.URL+path, nil))
		request.Header.Set("Authorization", "Bearer "+s.secret)
		reply, err := s.web.Client().Do(request)
		if err != nil {
			return err
		}
		defer func() { _ = reply.Body.Close() }()
		if text := must(io.ReadAll(reply.Body)); reply.StatusCode != http.StatusOK {
			return fmt.Errorf("%s: %s", reply.Status, text)
		}
		return nil
	}}
}

var (
	firstTask = framework.TaskSelector{TaskRole: "worker", Index: new(0)}
	fifty     = framework.ListOptions{Limit: 50}
	dryRun    = framework.RetryOptions{DryRun: true}
)

var verbs = []verb{
	{"info", func(s *stocked) error { return errOf(s.api.Info(s.Context())) }},
	{"submit", func(s *stocked) error { return errOf(s.api.Submit(s.Context(), inQueue(s.newName(), 1))) }},
	{"submit-stages", func(s *stocked) error { return errOf(s.api.Submit(s.Context(), chain(s.newName(), s.stages, 1))) }},
	{"check", func(s *stocked) error { return s.api.Check(s.Context(), inQueue("other", 1)) }},
	{"diff-stages", func(s *stocked) error { return errOf(s.api.Diff(s.Context(), chain("flow", s.stages, 2))) }},
	{"plan", func(s *stocked) error {
		return errOf(s.api.Plan(s.Context(), inQueue("other", 1), framework.PlanOptions{}))
	}},
	{"plan-stages", func(s *stocked) error {
		return errOf(s.api.Plan(s.Context(), chain("other", s.stages, 1), framework.PlanOptions{}))
	}},
	{"retry", func(s *stocked) error {
		return errOf(s.api.Retry(s.Context(), "done", withCommand(inQueue("done", 0), "./mended"), dryRun))
	}},
	{"list", func(s *stocked) error { return errOf(s.api.List(s.Context(), fifty)) }},
	{"list-as-lead", func(s *stocked) error {
		return errOf(s.lead.List(s.Context(), framework.ListOptions{Limit: 10, Continue: "default/place"}))
	}},
	{"get-tasks", func(s *stocked) error { return errOf(s.api.Get(s.Context(), "large")) }},
	{"get-stages", func(s *stocked) error { return errOf(s.api.Get(s.Context(), "flow")) }},
	{"summary", func(s *stocked) error { return errOf(s.api.Summary(s.Context(), "large")) }},
	{"runs", func(s *stocked) error { return errOf(s.api.Runs(s.Context(), "large")) }},
	{"history", func(s *stocked) error { return errOf(s.api.TaskHistory(s.Context(), "large", "worker", 0)) }},
	{"endpoints", func(s *stocked) error { return errOf(s.api.Endpoints(s.Context(), "large", "")) }},
	{"processes", func(s *stocked) error { return errOf(s.api.Processes(s.Context(), "done", firstTask)) }},
	{"logs", func(s *stocked) error { return errOf(collect(s.api.Logs(s.Context(), "done", framework.LogQuery{}))) }},
	{"fetch", func(s *stocked) error {
		return errOf(s.api.Fetch(s.Context(), "done", firstTask, ".logs/main/0/stdout", io.Discard))
	}},
	{"metrics", func(s *stocked) error { return errOf(s.api.Metrics(s.Context(), "done")) }},
	{"points", func(s *stocked) error { return errOf(collect(s.api.MetricPoints(s.Context(), "done", "", "loss"))) }},
	{"trials", func(s *stocked) error { return errOf(s.api.Trials(s.Context(), "tune")) }},
	{"queues", func(s *stocked) error { return errOf(s.api.Queues(s.Context())) }},
	{"report-trials", func(s *stocked) error { return s.api.Report(s.Context(), "tune", "html", io.Discard) }},
	{"report-stages", func(s *stocked) error { return s.api.Report(s.Context(), "flow", "html", io.Discard) }},
	{"watch", func(s *stocked) error { return first(s.api.Watch(s.Context(), framework.WatchOptions{})) }},
	{"track", func(s *stocked) error { return first(s.api.Track(s.Context(), "large")) }},
	{"events", func(s *stocked) error { return first(s.api.Events(s.Context(), "large")) }},
	{"watch-trials", func(s *stocked) error { return first(s.api.WatchTrials(s.Context(), "tune")) }},
	{"wait", func(s *stocked) error { return errOf(s.api.Wait(s.Context(), "done")) }},
	{"suspend-resume", func(s *stocked) error {
		must(0, s.api.Suspend(s.Context(), "large"))
		return s.api.Resume(s.Context(), "large")
	}},
	{"scale", func(s *stocked) error {
		s.names++
		return s.api.Scale(s.Context(), "large", map[string]int{"worker": 1 + s.names})
	}},
	{"restart", func(s *stocked) error { return s.api.Restart(s.Context(), "large", framework.RestartOptions{}) }},
	{"trigger", func(s *stocked) error { return errOf(s.api.Trigger(s.Context(), "yearly")) }},
	{"submit-stop-delete", func(s *stocked) error {
		name := must(s.api.Submit(s.Context(), workers(s.newName(), 1))).Key()
		must(0, s.api.Stop(s.Context(), name))
		return s.api.Delete(s.Context(), name)
	}},
	{"set-queues", func(s *stocked) error { return s.admin.SetQueues(s.Context(), *teams(s.queues)) }},
	{"gc", func(s *stocked) error {
		return errOf(s.api.GC(s.Context(), framework.GCOptions{DryRun: true, OlderThan: time.Hour}))
	}},
	page("work", "/"), page("search", "/?q=nothing"), page("queues", "/queues"), page("run", "/runs/default/large"),
	page("trials", "/runs/default/tune"), page("stages", "/runs/default/flow"), page("schedule", "/runs/default/yearly"),
	page("task", "/runs/default/large/task?role=worker&index=9"), page("processes", "/runs/default/done/processes?role=worker&index=0"),
	page("lines", "/runs/default/done/lines?role=worker&index=0"),
}

// BenchmarkVerbs makes each call of the API, and asks for each page, over loopback as a user who is no admin. The site has 3,000 queues,
// 10,000 runs, a Framework of 10,000 tasks, an Experiment of 5,000 trials and a Pipeline of 200 stages. The baseline has a tenth of each.
// The processor time includes the client's, but not PostgreSQL's.
func BenchmarkVerbs(b *testing.B) {
	const calls = 4
	onEachDatabase(b, func(b *testing.B, open opener) {
		small, large := stock(b, open, 10**shrink), stock(b, open, *shrink)
		for _, v := range verbs {
			b.Run(v.name, func(b *testing.B) {
				var onSmall, onLarge spent
				call := func(s *stocked) func() {
					return func() {
						if err := v.call(s); err != nil {
							b.Fatal(err)
						}
					}
				}
				call(small)()
				call(large)()
				runtime.GC()
				for b.Loop() {
					for range calls {
						onSmall.on(call(small))
						onLarge.on(call(large))
					}
				}
				b.ReportMetric(float64(onLarge.elapsed)/float64(calls*b.N), "ns/op")
				b.ReportMetric(onLarge.cpu.Seconds()*1000/float64(calls*b.N), "cpu-ms")
				b.ReportMetric(float64(onLarge.cpu)/float64(onSmall.cpu), "cpu/tenth")
			})
		}
	})
}
