package server_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/rows"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/internal/wire"
	"github.com/substorm-dev/substorm/framework/server"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/framework/sqlstore"
	"github.com/substorm-dev/substorm/internal/testkit/cputime"
)

// rig is a Server on a store, with no cluster and no limit on rates.
type rig struct {
	testing.TB
	store   *store.Store
	service *framework.Service
	server  *server.Server
}

func newRig(t testing.TB, in *framework.Store) *rig {
	controller := must(framework.New(framework.Config{Store: in, Cluster: "east", Logger: slog.New(slog.DiscardHandler)}))
	t.Cleanup(func() { _, _ = controller.Close(), in.Close() })
	r := &rig{TB: t, store: store.Unwrap(in), service: allKinds(controller)}
	r.server = must(server.New(server.Config{Service: r.service, Limits: server.Limits{RequestsPerMinute: math.MaxInt32, ChangesPerMinute: math.MaxInt32}}))
	return r
}

func onDisk(b *testing.B, dir string) *rig {
	return newRig(b, must(sqlstore.Open(filepath.Join(dir, "state.db"))))
}

func (r *rig) token(user framework.User) string {
	secret, _, err := r.service.CreateToken(r.Context(), framework.TokenOptions{User: user})
	return must(secret, err)
}

// call goes to the handler with no connection, so that only the server's work is counted.
func (r *rig) call(secret, method, path, body, key string) []byte {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	request, reply := httptest.NewRequestWithContext(ctx, method, wire.Prefix+path, strings.NewReader(body)), httptest.NewRecorder()
	request.Header.Set("Authorization", "Bearer "+secret)
	request.Header.Set(wire.KeyHeader, key)
	if r.server.ServeHTTP(reply, request); reply.Code != http.StatusOK {
		r.Fatalf("%s %s: %s", method, path, reply.Body)
	}
	return reply.Body.Bytes()
}

// spent is the time that some work has taken, of the processor and by the clock.
type spent struct{ cpu, elapsed time.Duration }

func (s *spent) on(work func()) {
	cpu, start := cputime.Used(), time.Now()
	work()
	s.cpu, s.elapsed = s.cpu+cputime.Used()-cpu, s.elapsed+time.Since(start)
}

// asStored returns what a submission would store of a Framework of one task.
func (r *rig) asStored() *spec.Framework {
	return must(r.service.Submit(framework.WithConfinedUser(r.Context(), bob), workers("model", 1))).(*spec.Framework)
}

func insert(ctx context.Context, into *store.Store, model *spec.Framework, name string) {
	f := *model
	f.Metadata.Name, f.Metadata.UID = name, "uid-"+name
	must(into.Submit(ctx, f.Key(), func(*store.Object) (*store.Submission, error) { return &store.Submission{Object: &f}, nil }))
}

// BenchmarkSubmit compares a submission, with its token and its key, with the store's insert of the finished object, and with one row of its JSON.
func BenchmarkSubmit(b *testing.B) {
	const rounds, each = 20, 50
	r := onDisk(b, b.TempDir())
	secret, model, template := r.token(ada), r.asStored(), documentOf(workers("NAME", 1))
	var submitting, inserting, putting spent
	n := 0
	repeat := func(work func(name string)) func() {
		return func() {
			for range each {
				n++
				work(fmt.Sprint("job-", n))
			}
		}
	}
	for b.Loop() {
		for range rounds {
			submitting.on(repeat(func(name string) {
				r.call(secret, "POST", "/objects", strings.Replace(template, "NAME", name, 1), name)
			}))
			inserting.on(repeat(func(name string) { insert(b.Context(), r.store, model, name) }))
			putting.on(repeat(func(name string) {
				must(0, r.store.DB().Write(b.Context(), rows.SurvivesPowerLoss, func(t rows.Tx) error {
					t.Put(rows.Row{Key: rows.Key{Section: 999, Name: name}, Data: must(json.Marshal(model))})
					return nil
				}))
			}))
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(submitting.cpu.Microseconds())/float64(n/3), "cpu-µs")
	b.ReportMetric(float64(submitting.cpu)/float64(inserting.cpu), "cpu/insert")
	b.ReportMetric(float64(submitting.elapsed)/float64(inserting.elapsed), "elapsed/insert")
	b.ReportMetric(float64(submitting.cpu)/float64(putting.cpu), "cpu/row")
	b.ReportMetric(float64(submitting.elapsed)/float64(putting.elapsed), "elapsed/row")
}

// within is a database whose every write is a part of one transaction.
type within struct {
	rows.DB
	tx rows.Tx
}

func (w within) Write(_ context.Context, _ rows.Durability, body func(rows.Tx) error) error {
	return body(w.tx)
}

// fill stores finished runs of Bob's. Spread among them are 100 each that are Ada's, shared with a group, labelled as rare, and unfinished.
func (r *rig) fill(runs int) {
	model := r.asStored()
	must(0, r.store.DB().Write(r.Context(), rows.SurvivesCrash, func(t rows.Tx) error {
		batch := store.New(within{r.store.DB(), t})
		for i := range runs {
			f := *model
			f.Metadata.Labels, f.Status.State = map[string]string{"team": "vision"}, spec.StateCompleted
			switch i % (runs / 100) {
			case 0:
				f.Metadata.User = ada.Name
			case 1:
				f.Metadata.SharedWith = []string{"staff"}
			case 2:
				f.Metadata.Labels["rare"] = "yes"
			case 3:
				f.Status.State = model.Status.State
			}
			insert(r.Context(), batch, &f, fmt.Sprintf("job-%06d", i))
		}
		return nil
	}))
}

// BenchmarkPage compares pages of 50 among 100,000 runs and among 1,000.
func BenchmarkPage(b *testing.B) {
	few, many := onDisk(b, b.TempDir()), onDisk(b, b.TempDir())
	few.fill(1000)
	many.fill(100_000)
	for _, c := range []struct {
		name, query string
		user        framework.User
	}{
		{"admin", "", root}, {"admin-later-page", "continue=default/job-000500", root},
		{"admin-rare-label", "labels=rare=yes", root}, {"admin-two-labels", "labels=team=vision,rare", root},
		{"admin-by-user", "user=ada&kind=Framework", root}, {"admin-unfinished", "unfinished=true&topLevel=true", root},
		{"owner", "", ada}, {"owner-common-label", "labels=team=vision,!rare&topLevel=true", ada},
		{"group", "", framework.User{Name: "eve", Groups: []string{"staff", "guests"}}},
	} {
		b.Run(c.name, func(b *testing.B) {
			page := func(r *rig) func() {
				secret := r.token(c.user)
				return func() {
					for range 5 {
						if n := bytes.Count(r.call(secret, "GET", "/objects?limit=50&"+c.query, "", ""), []byte(`"uid"`)); n != 50 {
							b.Fatalf("the page has %d objects", n)
						}
					}
				}
			}
			var amongFew, amongMany spent
			ofFew, ofMany := page(few), page(many)
			for b.Loop() {
				for range 8 {
					amongFew.on(ofFew)
					amongMany.on(ofMany)
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(amongMany.cpu.Seconds()*1000/float64(40*b.N), "cpu-ms")
			b.ReportMetric(float64(amongMany.cpu)/float64(amongFew.cpu), "cpu/few")
		})
	}
}

// coresUsed returns the share of a core that the process uses while the benchmark does nothing.
func coresUsed(over time.Duration) float64 {
	runtime.GC()
	var idle spent
	idle.on(func() { time.Sleep(over) })
	return float64(idle.cpu) / float64(idle.elapsed)
}

// listen opens a stream on a connection of its own, and sends the time at which each changed object comes.
func listen(b *testing.B, to *httptest.Server, secret, path string, arrivals chan<- time.Time) {
	request := must(http.NewRequestWithContext(b.Context(), http.MethodGet, to.URL+wire.Prefix+path, nil))
	request.Header.Set("Authorization", "Bearer "+secret)
	reply := must(to.Client().Do(request)) //nolint:bodyclose // the reader does
	go func() {
		defer func() { _ = reply.Body.Close() }()
		for lines := bufio.NewScanner(reply.Body); lines.Scan(); {
			if bytes.Contains(lines.Bytes(), []byte(`"changed"`)) {
				arrivals <- time.Now()
			}
		}
	}()
}

// BenchmarkWatchers has 1,000 streams over loopback, whose readers' work is counted too. The changes come through another
// Store on the same file, which shares no memory with the server's, as that of another process would not.
func BenchmarkWatchers(b *testing.B) {
	const watchers, changes = 1000, 21
	for _, c := range []struct {
		name, path string
		// told is how many of them a change concerns.
		told int
	}{
		{"watch-all", "/watch?labels=n&user=%.0s", watchers}, {"watch-one", "/watch?name=%s", 1}, {"events", "/objects/default/%s/events", 1},
	} {
		b.Run(c.name, func(b *testing.B) {
			dir := b.TempDir()
			r, other := onDisk(b, dir), onDisk(b, dir)
			secret, model, web := r.token(bob), r.asStored(), httptest.NewServer(r.server)
			b.Cleanup(web.Close)
			for i := range watchers {
				insert(b.Context(), r.store, model, fmt.Sprint("job-", i))
			}
			without, arrivals := coresUsed(time.Second), make(chan time.Time, watchers)
			for i := range watchers {
				listen(b, web, secret, fmt.Sprintf(c.path, fmt.Sprint("job-", i)), arrivals)
			}
			time.Sleep(time.Second)
			var delays, cpu []time.Duration
			for b.Loop() {
				b.ReportMetric(coresUsed(wire.Heartbeat)-without, "idle-cores")
				for i := range changes {
					time.Sleep(time.Duration(100+i) * time.Millisecond)
					model.Metadata.Labels = map[string]string{"n": "changed"}
					insert(b.Context(), other.store, model, fmt.Sprint("job-", i))
					stored, used, last := time.Now(), cputime.Used(), time.Time{}
					for range c.told {
						last = <-arrivals
					}
					delays, cpu = append(delays, last.Sub(stored)), append(cpu, cputime.Used()-used)
				}
			}
			slices.Sort(delays)
			slices.Sort(cpu)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(delays[len(delays)/2].Seconds()*1000, "median-ms")
			b.ReportMetric(slices.Max(delays).Seconds()*1000, "worst-ms")
			b.ReportMetric(cpu[len(cpu)/2].Seconds()*1000, "cpu-ms/change")
		})
	}
}
