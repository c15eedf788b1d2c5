package queueing

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

// job is what the model knows of work. Amounts are CPU, memory and applications.
type job struct {
	Work
	State
	ends time.Time
}

type amounts [3]int64

func amountsOf(r Resources) amounts {
	return amounts{r.MilliCPU, r.Memory, min(r.MilliCPU+r.Memory, 1)}
}

func (j *job) lacks() (need amounts) {
	for d, want := range amountsOf(j.Want) {
		if !j.Preempted {
			need[d] = max(want-amountsOf(j.Held)[d], 0)
		}
	}
	return need
}

// bound is one cap, and which jobs count against it.
type bound struct {
	name   string
	most   amounts
	covers func(*job) bool
}

// model keeps its own account of a System's work, in the plainest way, and checks each decision against it.
type model struct {
	t        *testing.T
	random   *rand.Rand
	s        *System
	config   Config
	leaves   []string
	capacity Resources
	now      time.Time
	jobs     []*job
	count    int
	log      []Decisions
}

const modelDelay = 20 * time.Second

func newModel(t *testing.T, seed uint64) *model {
	m := &model{t: t, random: rand.New(rand.NewPCG(seed, 1)), now: epoch, capacity: Resources{MilliCPU: 16, Memory: 16}}
	m.configure()
	m.s = begin(t, m.config).System
	return m
}

func (m *model) chance(percent int) bool { return m.random.IntN(100) < percent }

func (m *model) amount(most int64) Resources {
	return Resources{MilliCPU: 1 + m.random.Int64N(most), Memory: 1 + m.random.Int64N(most)}
}

func (m *model) configure() {
	for m.config = m.randomConfig(); m.config.Validate() != nil; {
		m.config = m.randomConfig()
	}
}

func (m *model) randomConfig() Config {
	m.leaves = nil
	c := Config{Root: m.randomQueue("root", 2)}
	c.Root.SubmitACL, c.Root.Guaranteed = "*", Resources{}
	c.Root.Properties["starvation.delay"], c.Root.Properties["preemption.delay"] = modelDelay.String(), "5s"
	return c
}

func (m *model) randomQueue(path string, depth int) Queue {
	q := Queue{Name: path[strings.LastIndex(path, ".")+1:], Properties: props()}
	if m.chance(60) {
		if q.Guaranteed = m.amount(int64(6 + 6*depth)); m.chance(30) {
			q.Guaranteed.Memory = 0
		}
	}
	if m.chance(25) {
		q.Max = Quota{MilliCPU: 8 + m.random.Int64N(8)}
	}
	if m.chance(15) {
		q.Limits = []Limit{{Users: []string{"*"}, MaxResources: Quota{Memory: 8}}, {Groups: []string{"g"}, MaxApplications: 2}}
	}
	for _, p := range [][2]string{{"application.sort.policy", "fair"}, {"application.sort.priority", "disabled"}, {"priority.offset", "1"},
		{"priority.policy", "fence"}, {"preemption.policy", "fence"}, {"preemption.straddlers", "disabled"}} {
		if m.chance(12) {
			q.Properties[p[0]] = p[1]
		}
	}
	if depth == 0 || depth == 1 && m.chance(50) {
		m.leaves, q.MaxApplications = append(m.leaves, path), m.random.IntN(2)*3
		return q
	}
	for i := range 2 + m.random.IntN(2) {
		q.Queues = append(q.Queues, m.randomQueue(fmt.Sprintf("%s.q%d", path, i), depth-1))
	}
	return q
}

func under(path string) func(*job) bool {
	return func(j *job) bool { return strings.HasPrefix(j.State.Queue+".", path+".") }
}

func (m *model) bounds() []bound {
	var all []bound
	add := func(name string, q Quota, applications int, covers func(*job) bool) {
		v := boundOf(q, applications)
		all = append(all, bound{name, amounts{v[dimCPU], v[dimMemory], v[dimApplications]}, covers})
	}
	cluster := Quota{MilliCPU: m.capacity.MilliCPU, Memory: m.capacity.Memory}
	for r := range m.config.Root.Max {
		delete(cluster, r)
	}
	add("the cluster", cluster, 0, under("root"))
	var visit func(Queue, string)
	visit = func(q Queue, path string) {
		add(path, q.Max, q.MaxApplications, under(path))
		if q.Limits != nil {
			for _, user := range modelUsers {
				add(path+" "+user, q.Limits[0].MaxResources, 0, func(j *job) bool { return under(path)(j) && j.User == user })
			}
			add(path+" g", nil, q.Limits[1].MaxApplications, func(j *job) bool { return under(path)(j) && j.Groups != nil })
		}
		for _, child := range q.Queues {
			visit(child, path+"."+child.Name)
		}
	}
	visit(m.config.Root, "root")
	return all
}

// blocker names a bound that has no room for j beside what is held, and what those in kept lack.
func (m *model) blocker(j *job, kept []*job) string {
	for _, b := range m.bounds() {
		for d, need := range j.lacks() {
			sum := need
			for _, other := range m.jobs {
				if b.covers(other) {
					if sum += amountsOf(other.Held)[d]; other != j && slices.Contains(kept, other) {
						sum += other.lacks()[d]
					}
				}
			}
			if need > 0 && b.covers(j) && sum > b.most[d] {
				return b.name
			}
		}
	}
	return ""
}

var modelUsers = []string{"ann", "bob"}

func (m *model) submit(want Resources) *job {
	m.count++
	j := &job{Work: Work{ID: fmt.Sprint("w", m.count), Queue: m.leaves[m.random.IntN(len(m.leaves))], User: modelUsers[m.random.IntN(2)],
		Priority: m.random.Int32N(4) / 3, SubmitTime: m.now, Want: want}, State: State{Since: m.now}}
	if m.chance(30) {
		j.Groups = []string{"g"}
	}
	var err error
	if j.State.Queue, err = m.s.Add(j.Work); err != nil {
		return nil
	}
	m.jobs = append(m.jobs, j)
	return j
}

func (m *model) update(j *job) {
	j.Preempted = j.Preempted && j.Held != Resources{}
	if m.s.Update(m.now, j.ID, Demand{Want: j.Want, Held: j.Held, Stalled: j.Stalled}) != nil {
		j.Want = j.Held
	}
}

func (m *model) remove(j *job) {
	m.s.Remove(j.ID)
	m.jobs = slices.DeleteFunc(m.jobs, func(other *job) bool { return other == j })
}

func (m *model) find(id string) *job {
	return m.jobs[slices.IndexFunc(m.jobs, func(j *job) bool { return j.ID == id })]
}

// disturb does one of the things that happen to a controller.
func (m *model) disturb() {
	roll := m.random.IntN(100)
	if roll < 40 || len(m.jobs) == 0 {
		m.submit(m.amount(2 + m.random.Int64N(8)))
		return
	}
	switch j := m.jobs[m.random.IntN(len(m.jobs))]; {
	case roll < 65:
		m.remove(j)
	case roll < 75:
		j.Want, j.Stalled = m.amount(10), m.chance(50)
		m.update(j)
	case roll < 82:
		j.Held = Resources{MilliCPU: j.Held.MilliCPU / 2, Memory: j.Held.Memory / 2}
		m.update(j)
	case roll < 88:
		j.Want, j.Held = Resources{}, Resources{}
		m.update(j)
	case roll < 94:
		m.capacity = Resources{MilliCPU: 8 + m.random.Int64N(16), Memory: 8 + m.random.Int64N(16)}
	case roll < 97:
		m.restart()
	default:
		m.configure()
		if err := m.s.Reconfigure(m.config); err != nil {
			m.t.Fatal(err)
		}
	}
}

func (m *model) restart() {
	m.s = begin(m.t, m.config).System
	for _, i := range m.random.Perm(len(m.jobs)) {
		m.s.Restore(m.jobs[i].Work, m.jobs[i].State)
	}
}

// releaseVictims lets each preempted job finish stopping, with some chance.
func (m *model) releaseVictims(percent int) {
	for _, j := range m.jobs {
		if j.Preempted && m.chance(percent) {
			j.Held, j.Since = Resources{}, m.now
			m.update(j)
		}
	}
}

func (m *model) decide() Decisions {
	d := m.s.Decide(m.now, &m.capacity)
	m.log = append(m.log, d)
	for _, r := range d.Rejections {
		m.find(r.ID).Want = m.find(r.ID).Held
	}
	for _, a := range d.Admissions {
		j := m.find(a.ID)
		if b := m.blocker(j, nil); b != "" || j.lacks() == (amounts{}) {
			m.t.Fatalf("%+v is admitted beyond %q, or lacks nothing", j, b)
		}
		j.Held, j.Since, j.ends = Resources{MilliCPU: max(j.Want.MilliCPU, j.Held.MilliCPU), Memory: max(j.Want.Memory, j.Held.Memory)}, m.now, time.Time{}
		if a.Held != j.Held {
			m.t.Fatalf("%+v is admitted in part: %+v", j, a.Held)
		}
	}
	for _, p := range d.Preemptions {
		j := m.find(p.ID)
		if j.Preempted || j.Held == (Resources{}) || j.Since.Equal(m.now) && !j.Stalled || p.For == "" && !j.Stalled {
			m.t.Fatalf("%+v is preempted", j)
		}
		j.Preempted = true
	}
	return d
}

// checkLedger also checks that nothing is idle without cause.
func (m *model) checkLedger() {
	all := statuses(m.s.Status())
	var kept []*job
	for path, q := range all {
		var used amounts
		waiting := 0
		for _, j := range m.jobs {
			if under(path)(j) {
				held, need := amountsOf(j.Held), j.lacks()
				used, waiting = amounts{used[0] + held[0], used[1] + held[1], used[2] + held[2]}, waiting+int(min(need[0]+need[1], 1))
			}
		}
		if got := (amounts{q.Used.MilliCPU, q.Used.Memory, int64(q.Running)}); got != used || q.Waiting != waiting {
			m.t.Fatalf("%s reads %v with %d waiting, want %v with %d", path, got, q.Waiting, used, waiting)
		}
		for i, w := range q.Line {
			if w.Position != i+1 || w.Overdue && m.now.Sub(w.Since) < modelDelay || strings.HasPrefix(w.Reason, "waits for the next decision") {
				m.t.Fatalf("number %d of %s is %+v", i+1, path, w)
			}
			if w.Overdue || w.Reason == "waits for preempted work to stop" {
				kept = append(kept, m.find(w.ID))
			}
		}
	}
	for _, j := range m.jobs {
		// A draining queue keeps bounds that the configuration no longer shows.
		if j.lacks() != (amounts{}) && !all[j.State.Queue].Draining && m.blocker(j, kept) == "" {
			w, _ := m.s.Explain(j.ID)
			m.t.Fatalf("%+v fits, and %s", j, w.Reason)
		}
	}
}

func (m *model) churn(steps int, each func()) {
	for range steps {
		m.now = m.now.Add(time.Duration(1+m.random.IntN(6)) * time.Second)
		m.disturb()
		m.releaseVictims(40)
		m.decide()
		each()
	}
}
