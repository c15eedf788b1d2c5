package queueing

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func cores(n int64) Resources { return Resources{MilliCPU: 1000 * n} }

func coreQuota(n int64) Quota { return Quota{MilliCPU: 1000 * n} }

// props takes keys and values in turn.
func props(pairs ...string) map[string]string {
	m := map[string]string{}
	for i := 0; i < len(pairs); i += 2 {
		m[pairs[i]] = pairs[i+1]
	}
	return m
}

// cluster is open to all. With no cores, root has no max.
func cluster(n int64, queues ...Queue) Config {
	c := Config{Root: Queue{SubmitACL: "*", Queues: queues}}
	if n > 0 {
		c.Root.Max = coreQuota(n)
	}
	return c
}

// story drives a System as a controller would.
type story struct {
	*System
	t        *testing.T
	now      time.Time
	capacity *Resources
	added    int
	wants    map[string]Resources
}

func begin(t *testing.T, c Config) *story {
	t.Helper()
	s, err := New(c)
	if err != nil {
		t.Fatal(err)
	}
	return &story{System: s, t: t, now: epoch, wants: map[string]Resources{}}
}

// submit makes w younger than all before it.
func (s *story) submit(w Work) {
	s.t.Helper()
	if w.User == "" {
		w.User = "ann"
	}
	s.added++
	w.SubmitTime, s.wants[w.ID] = s.now.Add(time.Duration(s.added)-time.Millisecond), w.Want
	if _, err := s.Add(w); err != nil {
		s.t.Fatal(err)
	}
}

func (s *story) add(queue string, n int64, ids ...string) {
	s.t.Helper()
	for _, id := range ids {
		s.submit(Work{ID: id, Queue: queue, Want: cores(n)})
	}
}

// run adds work and has it admitted, a second apart.
func (s *story) run(queue string, n int64, ids ...string) {
	s.t.Helper()
	for _, id := range ids {
		s.add(queue, n, id)
		s.after(time.Second, "+"+id)
	}
}

func (s *story) update(id string, d Demand) {
	s.t.Helper()
	if err := s.Update(s.now, id, d); err != nil {
		s.t.Fatal(err)
	}
}

// release gives back what preempted work holds.
func (s *story) release(ids ...string) {
	s.t.Helper()
	for _, id := range ids {
		s.update(id, Demand{Want: s.wants[id]})
	}
}

func (s *story) reconfigure(c Config) {
	s.t.Helper()
	if err := s.Reconfigure(c); err != nil {
		s.t.Fatal(err)
	}
}

// expect decides, and wants "!rejected -preempted +admitted".
func (s *story) expect(want string) Decisions {
	s.t.Helper()
	d := s.Decide(s.now, s.capacity)
	if got := summary(d); got != want {
		s.t.Fatalf("at %v decided %q, want %q", s.now.Sub(epoch), got, want)
	}
	return d
}

func (s *story) after(d time.Duration, want string) Decisions {
	s.t.Helper()
	s.now = s.now.Add(d)
	return s.expect(want)
}

func summary(d Decisions) string {
	var words []string
	for _, r := range d.Rejections {
		words = append(words, "!"+r.ID)
	}
	for _, p := range d.Preemptions {
		words = append(words, "-"+p.ID)
	}
	for _, a := range d.Admissions {
		words = append(words, "+"+a.ID)
	}
	return strings.Join(words, " ")
}

// explains wants "position: reason".
func (s *story) explains(id, want string) {
	s.t.Helper()
	if w, _ := s.Explain(id); fmt.Sprint(w.Position, ": ", w.Reason) != want {
		s.t.Errorf("%s is at %d: %s\nwant %s", id, w.Position, w.Reason, want)
	}
}

func (s *story) uses(path string, want Resources) {
	s.t.Helper()
	if got := statuses(s.Status())[path].Used; got != want {
		s.t.Errorf("%s uses %+v, want %+v", path, got, want)
	}
}

func statuses(root Status) map[string]Status {
	all := map[string]Status{root.Path: root}
	for _, child := range root.Queues {
		for path, status := range statuses(child) {
			all[path] = status
		}
	}
	return all
}

func wantRejection(t *testing.T, err error, want string) {
	t.Helper()
	if r, ok := errors.AsType[*Rejection](err); !ok || !strings.Contains(r.Reason, want) {
		t.Errorf("got %v, want a rejection with %q", err, want)
	}
}
