package barrier_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/substorm-dev/substorm/framework/internal/barrier"
	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// whole returns a gang of a master and some workers, whose Aurora tasks are named like worker-0.
func whole(workers int) *spec.Framework {
	f := &spec.Framework{Metadata: spec.Metadata{Name: "job", UID: "uid", User: "secret", Annotations: map[string]string{"a": "secret"}}}
	f.Spec = spec.FrameworkSpec{Description: "secret", Barrier: &spec.Barrier{}, TaskRoles: []spec.TaskRole{
		{Name: "the-master"},
		{Name: "worker", TaskNumber: &workers, Task: spec.Task{Ports: []string{"rpc", "admin-ui"}}},
	}}
	f.SetDefaults()
	f.Status.AttemptStatus.Barrier = &spec.BarrierStatus{PassTime: time.Now()}
	for _, role := range f.Spec.TaskRoles {
		status := spec.TaskRoleStatus{Name: role.Name}
		for i := range role.Tasks() {
			a := spec.TaskAttemptStatus{AuroraTaskID: fmt.Sprint(role.Name, "-", i), Host: fmt.Sprint("h", i), Ports: map[string]int{}}
			for j, port := range role.Task.Ports {
				a.Ports[port] = 100*(j+1) + i
			}
			status.TaskStatuses = append(status.TaskStatuses, spec.TaskStatus{Index: i, State: spec.StateAttemptPreparing, AttemptStatus: a})
		}
		f.Status.AttemptStatus.TaskRoleStatuses = append(f.Status.AttemptStatus.TaskRoleStatuses, status)
	}
	return f
}

func worker(f *spec.Framework, i int) *spec.TaskStatus {
	return &f.Status.AttemptStatus.TaskRole("worker").TaskStatuses[i]
}

func unplace(f *spec.Framework) {
	worker(f, 1).AttemptStatus = spec.TaskAttemptStatus{PendingReason: "Insufficient:\n\x1bCPU"}
	f.Status.AttemptStatus.Barrier.Missing = 1
}

// site is a Server with a store of one Framework.
type site struct {
	barrier.Server
	news chan struct{}

	mu        sync.Mutex
	framework *spec.Framework
	revision  int64
	loads     int
	broken    bool
}

func serve(f *spec.Framework) *site {
	s := &site{framework: f, news: make(chan struct{}, 1)}
	s.Store, s.PollInterval, s.MaxHeld = s, time.Second, 10_000
	s.Arrive = func(_, _, _ string) bool { return true }
	s.Subscribe = func(...string) (<-chan struct{}, func()) { return s.news, func() {} }
	return s
}

func (s *site) Load(ctx context.Context, uid string) (*store.Snapshot, error) {
	if _, err := s.Head(ctx, store.Ref{UID: uid}); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.loads++
	return &store.Snapshot{Record: &record.Record{Framework: *s.framework}, Head: store.Head{Revision: s.revision}}, nil
}

func (s *site) Head(_ context.Context, ref store.Ref) (*store.Head, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.broken:
		return nil, errors.New("secret")
	case ref.UID != s.framework.Metadata.UID:
		return nil, store.ErrNotFound
	}
	return &store.Head{Revision: s.revision}, nil
}

func (s *site) save(f *spec.Framework) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.framework = f
	s.revision++
}

func (s *site) ask(path string) (status int, body string) {
	w := httptest.NewRecorder()
	s.ServeHTTP(w, httptest.NewRequest(http.MethodGet, barrier.Path+path, nil))
	return w.Code, w.Body.String()
}

type release struct {
	env, files      map[string]string
	notes, document string
}

func (s *site) release(t *testing.T, task string) release {
	t.Helper()
	status, body := s.ask("uid/" + task)
	if status != http.StatusOK {
		t.Fatalf("%d: %s", status, body)
	}
	r, parts := release{env: map[string]string{}, files: map[string]string{}}, strings.Split(body, "\x00")
	for ; parts[0] != ""; parts = parts[1:] {
		name, value, _ := strings.Cut(parts[0], "=")
		r.env[name] = value
	}
	for parts = parts[1:]; parts[0] != ""; parts = parts[2:] {
		r.files[parts[0]] = parts[1]
	}
	r.notes, r.document = parts[1], parts[2]
	return r
}

func same[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%.2000s", diff)
	}
}

func TestWhoIsHeldBack(t *testing.T) {
	ended := &spec.CompletionStatus{Code: 1}
	roster := func(f *spec.Framework) *spec.Roster { return &f.Spec.TaskRoles[1].Task.Roster }
	for name, c := range map[string]struct {
		change func(f *spec.Framework)
		status int
		text   string
	}{
		"a gang that the controller is timing": {
			func(f *spec.Framework) { unplace(f); f.Status.AttemptStatus.Barrier.Deadline = time.Now() },
			202, "the gang lacks 1 of its tasks: worker[1] (Insufficient:  CPU)",
		},
		"a late task, on its own clock": {unplace, 409, "worker[1]"},
		"not during an outage":          {func(f *spec.Framework) { unplace(f); f.Status.Paused = "no leader" }, 202, "no leader"},
		"a peer that is to be retried": {
			func(f *spec.Framework) {
				worker(f, 1).State, f.Status.AttemptStatus.Barrier.Missing = spec.StateAttemptCompleted, 1
			},
			409, "worker[1] (to be retried)",
		},
		"a replacement":             {func(f *spec.Framework) { worker(f, 0).AttemptStatus.AuroraTaskID = "other" }, 409, "has not taken"},
		"a task that has ended":     {func(f *spec.Framework) { worker(f, 0).AttemptStatus.CompletionStatus = ended }, 409, "has not taken"},
		"a task scaled away":        {func(f *spec.Framework) { worker(f, 0).DeletionPending = true }, 409, "has not taken"},
		"an attempt that ends":      {func(f *spec.Framework) { f.Status.AttemptStatus.CompletionStatus = ended }, 409, "is ending"},
		"a change, such as Stop":    {func(f *spec.Framework) { f.Metadata.Generation++ }, 409, "has yet to act"},
		"a gang not yet counted":    {func(f *spec.Framework) { f.Status.AttemptStatus.Barrier = nil }, 409, "has yet to act"},
		"a pass that is not stored": {func(f *spec.Framework) { f.Status.AttemptStatus.Barrier = &spec.BarrierStatus{} }, 409, "the gang lacks"},
		"no barrier":                {func(f *spec.Framework) { f.Spec.Barrier = nil }, 404, "does not know the Framework"},
		"another UID":               {func(f *spec.Framework) { f.Metadata.UID = "other" }, 404, "does not know the Framework"},
		"a host that has a NUL":     {func(f *spec.Framework) { worker(f, 1).AttemptStatus.Host = "a\x00B=c" }, 410, "worker[1] has a NUL"},
		"a variable of 128 KiB":     {func(f *spec.Framework) { roster(f).Env = map[string]string{"A": strings.Repeat("a", 128<<10-2)} }, 422, "roster.files"},
		"a port that a task lacks": {
			func(f *spec.Framework) {
				roster(f).Files = map[string]string{"f": "{{each worker}}{{port}}{{end}}"}
				worker(f, 1).AttemptStatus.Ports = nil
			},
			410, "worker[1] was launched without the port",
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := whole(2)
				c.change(f)
				if status, body := serve(f).ask("uid/worker-0"); status != c.status || !strings.Contains(body, c.text) {
					t.Errorf("got %d %.200q, want %d %q", status, body, c.status, c.text)
				}
			})
		})
	}
}

func TestWhatATaskIsGiven(t *testing.T) {
	f := whole(2)
	f.Spec.TaskRoles = append(f.Spec.TaskRoles, spec.TaskRole{Name: "late"}, spec.TaskRole{Name: "none", TaskNumber: new(0)})
	f.Status.AttemptStatus.TaskRoleStatuses = append(f.Status.AttemptStatus.TaskRoleStatuses,
		spec.TaskRoleStatus{Name: "late", WaitingFor: make([]spec.Dependency, 1)}, spec.TaskRoleStatus{Name: "none"})
	f.Spec.TaskRoles[1].Task.Roster = spec.Roster{
		Env:   map[string]string{"RANK": "{{index+1}}", "EMPTY": "", "FB_THE_MASTER_IPS": "own"},
		Files: map[string]string{"a/b": "{{address}}", "empty": ""},
	}
	r := serve(f).release(t, "worker-1")
	same(t, map[string]string{
		"RANK": "2", "EMPTY": "", "FB_THE_MASTER_IPS": "own", "FB_NONE_IPS": "", "FB_WORKER_IPS": "h0,h1", "FB_WORKER_ADDRESSES": "h0:100,h1:101",
		"FB_WORKER_ADDRESSES_RPC": "h0:100,h1:101", "FB_WORKER_ADDRESSES_ADMIN_UI": "h0:200,h1:201",
	}, r.env)
	same(t, map[string]string{"./a/b": "h1:101", "./empty": ""}, r.files)
	same(t, "", r.notes)

	var document struct {
		Status struct {
			AttemptStatus struct {
				TaskRoleStatuses []struct{ TaskStatuses []json.RawMessage }
			}
		}
	}
	if err := json.Unmarshal([]byte(r.document), &document); err != nil || strings.Contains(r.document, "secret") {
		t.Fatalf("%s: %v", r.document, err)
	}
	same(t, `{"index":1,"state":"AttemptPreparing","attemptStatus":{"id":0,"podName":"job-worker-1",`+
		`"podIP":"h1","podHostIP":"h1","podNodeName":"h1","ports":{"admin-ui":201,"rpc":101}}}`,
		string(document.Status.AttemptStatus.TaskRoleStatuses[1].TaskStatuses[1]))
}

func TestListsGiveWayToTheRoster(t *testing.T) {
	f := whole(2)
	worker(f, 0).AttemptStatus.Host = strings.Repeat("h", 100<<10)
	f.Spec.TaskRoles[1].Task.Roster.Env = map[string]string{"A": "{{host}}", "B": "{{host}}", "C": "{{host}}"}
	r := serve(f).release(t, "worker-0")
	if len(r.env) != 6 || len(r.files) != 2 || r.env["C"] == "" || r.env["FB_WORKER_IPS"] == "" {
		t.Errorf("%d variables and %d files", len(r.env), len(r.files))
	}
	same(t, r.env["FB_WORKER_ADDRESSES"], r.files["./.substorm/lists/FB_WORKER_ADDRESSES_RPC"])
	if !strings.Contains(r.notes, "not set: FB_WORKER_ADDRESSES_RPC, FB_WORKER_ADDRESSES_ADMIN_UI; read .substorm/lists/") {
		t.Errorf("the task is told %q", r.notes)
	}
}

func TestARevisionIsLoadedOnceHoweverManyAsk(t *testing.T) {
	for how, delay := range map[string]time.Duration{"stored by this process": 0, "by another": 500 * time.Millisecond} {
		t.Run(how, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				partial := whole(50)
				unplace(partial)
				s, began := serve(partial), time.Now()
				var tasks sync.WaitGroup
				for i := range 50 {
					tasks.Go(func() {
						if status, body := s.ask(fmt.Sprint("uid/worker-", i)); status != http.StatusOK {
							t.Errorf("%d: %s", status, body)
						}
					})
				}
				time.Sleep(5500 * time.Millisecond)
				if s.save(whole(50)); delay == 0 {
					s.news <- struct{}{}
				}
				tasks.Wait()
				same(t, 5500*time.Millisecond+delay, time.Since(began))
				s.release(t, "the-master-0")
				synctest.Wait()
				same(t, 2, s.loads)

				s.save(partial)
				status, _ := s.ask("uid/worker-0")
				same(t, http.StatusConflict, status)
				time.Sleep(2 * time.Minute)
				s.ask("uid/worker-0")
				synctest.Wait()
				same(t, 4, s.loads) // An unused view is not kept for ever.
			})
		})
	}
}

func TestHowLongARequestIsHeld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := whole(2)
		unplace(f)
		s := serve(f)
		held := func(path string) time.Duration {
			began := time.Now()
			s.ask(path)
			synctest.Wait()
			return time.Since(began)
		}
		same(t, []time.Duration{2 * time.Second, 15 * time.Second, 0}, []time.Duration{held("uid/worker-0?try=0"), held("uid/worker-0?try=1"), held("no/worker-0")})
		f.Spec.Barrier.TimeoutSeconds = new(3)
		s.save(f)
		same(t, 3*time.Second, held("uid/worker-0"))
		s.MaxHeld = 0
		same(t, 0, held("uid/worker-0"))
	})
}

func TestNobodyPassesWhileTheStoreIsBroken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := serve(whole(1))
		s.release(t, "worker-0")
		synctest.Wait()
		s.broken = true
		if status, body := s.ask("uid/worker-0"); status != http.StatusServiceUnavailable || strings.Contains(body, "secret") {
			t.Errorf("%d: %s", status, body)
		}
	})
}

// BenchmarkPass releases a gang of 1,000 over loopback, after a change to it. The
// baseline sends the same bytes from memory.
func BenchmarkPass(b *testing.B) {
	f := whole(1000)
	f.Spec.TaskRoles[1].Task.Roster.Env = map[string]string{"CLUSTER": `[{{each worker ","}}"{{address}}"{{end}}] {{index}}`}
	s := serve(f)
	_, body := s.ask("uid/worker-0")
	for name, handler := range map[string]http.Handler{
		"barrier":  s,
		"baseline": http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) }),
	} {
		b.Run(name, func(b *testing.B) {
			address := listen(b, handler, 2000)
			b.SetBytes(1000 * int64(len(body)))
			for b.Loop() {
				s.save(f)
				var tasks sync.WaitGroup
				for i := range 1000 {
					tasks.Go(func() {
						if status := send(b, address, fmt.Sprintf("GET /barrier/uid/worker-%d HTTP/1.0\r\n\r\n", i)); status != "200" {
							b.Errorf("status %q", status)
						}
					})
				}
				tasks.Wait()
			}
		})
	}
}
