package sim

import (
	"container/heap"
	"encoding/binary"
	"fmt"
	"io"
	"iter"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/leasetest"
	"github.com/substorm-dev/substorm/framework/internal/store"
)

const (
	ms     = time.Millisecond
	second = time.Second
)

// options vary a seed's simulation.
type options struct {
	faultFree bool
	trace     io.Writer
	counts    map[string]int
	plant     plant
}

// world is one simulation. Everything in it happens on one thread, in the order of its agenda.
type world struct {
	options
	plan
	ledger
	rng    dice
	epoch  time.Time
	now    time.Time
	agenda agenda
	events int

	// calm is when the faults stop, and troubledUntil when a controller must have got over the last.
	calm, troubledUntil time.Time
	// slowUntil has, by key, when a Framework must have got over its last slow store call.
	slowUntil map[string]time.Time
	// deserted is the end of a time in which no controller starts.
	deserted time.Time
	// restored is set once the store has been replaced with a backup.
	restored bool

	db         *leasetest.DB
	store      *store.Store
	audited    *store.Store // the same rows, as the checks read them
	user       *framework.Controller
	cluster    *scheduler // nil when each process has its own
	schedulers []*scheduler
	processes  []*process // the live ones
	started    int
	terms      int // how often the cluster has been claimed
	starting   int // the runs that have yet to submit their Frameworks
	runs       []*run
	jobs       map[string]*job

	workers, idle []*worker
	current       *worker
	violation     *violation
	// booksDiffer is set once a skewed clock has made a controller end a task otherwise than the books expect. Its history cannot be held to them after that.
	booksDiffer bool
}

// violation is the first check that a simulation failed.
type violation struct {
	check, detail string
	at            time.Duration
}

func (v *violation) String() string { return fmt.Sprintf("%s, at %v: %s", v.check, v.at, v.detail) }

// simulate runs a seed to its end or to its first violation.
func simulate(t *testing.T, seed uint64, o options) (w *world) {
	// The bubble is for the user's Controller, which reads the clock itself.
	synctest.Test(t, func(*testing.T) {
		var key [32]byte
		binary.BigEndian.PutUint64(key[:], seed)
		uuid.SetRand(rand.NewChaCha8(key))
		defer uuid.SetRand(nil)

		now := time.Now().UTC()
		w = &world{
			options: o, plan: newPlan(seed), rng: newDice(seed, 1), epoch: now, now: now,
			jobs: map[string]*job{}, slowUntil: map[string]time.Time{},
		}
		w.useNewStore()
		defer w.close()
		w.live()
	})
	return w
}

const (
	// convergeWithin allows for several of the longest waits before a retry.
	convergeWithin = 2 * time.Hour
	// fenceLife is the documented bound on a late request, after which a fence may go.
	fenceLife = time.Hour
)

func (w *world) live() {
	if w.faultFree {
		w.rates = [faultCount]float64{}
	}
	w.calm = w.now.Add(w.storm)
	w.logf("plan: %v", &w.plan)
	if w.queues != nil {
		w.files = []queueFile{*w.queues}
		w.logf("queues: %+v, on %d CPU", *w.queues, w.clusterCPU)
	}
	if !w.has(ephemeralScheduler) {
		w.cluster = w.newScheduler()
	}
	for range w.servers {
		w.serve()
	}
	w.startUser()
	w.makeMischief()

	w.runUntil(w.calm)
	w.db.Land()
	for w.starting > 0 && w.violation == nil {
		if !w.next(w.calm.Add(convergeWithin)) {
			w.fail(convergence, "a run has not submitted its Framework")
		}
	}
	w.settleServices()
	w.releaseFrameworks()
	w.growCluster()
	limit := later(w.now, w.calmSince()).Add(convergeWithin)
	for i := 0; i < len(w.runs) && w.violation == nil; {
		if r := w.runs[i]; r.over {
			i++
		} else if !w.next(limit) {
			w.fail(convergence, "%v is still %s", r, r.stored.Framework.Status.State)
		}
	}
	w.windDown()
	for _, r := range w.runs {
		r.checkBooks()
	}
}

// windDown lets the late requests land, the records expire and the fences go.
func (w *world) windDown() {
	w.runUntil(later(w.now, w.calmSince()).Add(longestTTL + 2*w.poll))
	w.checkRunsHaveReturned()
	if len(w.fenceNotes()) > 0 {
		if !w.rng.oneIn(20) { // an hour of idle controllers costs more than the rest of a seed
			w.desert(fenceLife)
		}
		w.runUntil(w.now.Add(fenceLife + 3*time.Minute))
	}
	if notes := w.fenceNotes(); len(notes) > 0 {
		w.fail(fencesRemoved, "the store still has a note of %s", notes[0].Name)
	}
	w.desert(2 * fenceLife)
	w.runUntil(w.now.Add(fenceLife))
	if w.cluster != nil && len(w.cluster.templates) > 0 {
		w.fail(fencesRemoved, "Aurora still has the templates %v", w.cluster.templates)
	}
}

func (w *world) close() {
	if cause := recover(); cause != nil {
		w.fail("no panic", "%v\n%s", cause, debug.Stack())
	}
	w.trace = nil
	for _, p := range slices.Clone(w.processes) {
		p.exit()
	}
	for _, k := range w.workers {
		w.current = k
		k.stop()
	}
}

func (w *world) fail(check, format string, args ...any) {
	if w.has(clocksSkewed) && !slices.Contains(checksUnderSkew, check) {
		w.booksDiffer = w.booksDiffer || check == counting
		return
	}
	if w.booksDiffer && check == guarantee4 {
		return
	}
	if w.violation == nil && (!w.restored || slices.Contains(checksAfterRestore, check)) && (!w.services || slices.Contains(checksOfServices, check)) {
		w.violation = &violation{check, fmt.Sprintf(format, args...), w.now.Sub(w.epoch)}
		w.logf("VIOLATION of %v", w.violation)
	}
}

func (w *world) logf(format string, args ...any) {
	if w.trace != nil {
		fmt.Fprintf(w.trace, "%9.3f  %s\n", w.now.Sub(w.epoch).Seconds(), fmt.Sprintf(format, args...))
	}
}

// note counts a fault or a path.
func (w *world) note(name string) {
	if w.counts != nil {
		w.counts[name]++
	}
}

type event struct {
	at    time.Duration
	order int
	do    func()
}

// agenda is a heap of events.
type agenda []*event

func (a agenda) Len() int      { return len(a) }
func (a agenda) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a agenda) Less(i, j int) bool {
	return a[i].at < a[j].at || a[i].at == a[j].at && a[i].order < a[j].order
}
func (a *agenda) Push(e any) { *a = append(*a, e.(*event)) }
func (a *agenda) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}

func (w *world) at(t time.Time, do func()) {
	w.events++
	heap.Push(&w.agenda, &event{later(t, w.now).Sub(w.epoch), w.events, do})
}

func (w *world) after(d time.Duration, do func()) { w.at(w.now.Add(d), do) }

// maxEvents is far more than any seed needs, unless something spins.
const maxEvents = 500_000

// next runs one event, if one is due by a time.
func (w *world) next(limit time.Time) bool {
	if w.events > maxEvents {
		w.fail(convergence, "something spins: %d events", w.events)
	}
	if w.violation != nil || len(w.agenda) == 0 || w.epoch.Add(w.agenda[0].at).After(limit) {
		return false
	}
	e := heap.Pop(&w.agenda).(*event)
	w.now = later(w.now, w.epoch.Add(e.at)) // asOf can put an event in the past
	e.do()
	return true
}

func (w *world) runUntil(t time.Time) {
	for w.next(t) {
	}
	w.now = later(w.now, t)
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// worker is a coroutine that stands in for a goroutine of the engine's, so that
// anything can happen between two of its requests.
type worker struct {
	work    func()
	spawned time.Time
	isSync  bool
	// lookedAt is the claim that it has found to be held since its last request.
	lookedAt string
	next     func() (struct{}, bool)
	yield    func(struct{}) bool
	stop     func()
}

// begin runs work until it first suspends itself.
func (w *world) begin(work func()) {
	if len(w.idle) == 0 {
		k := new(worker)
		k.next, k.stop = iter.Pull(func(yield func(struct{}) bool) {
			for k.yield = yield; ; {
				k.work()
				if w.idle = append(w.idle, k); !k.suspend() {
					return
				}
			}
		})
		w.workers, w.idle = append(w.workers, k), append(w.idle, k)
	}
	k := w.idle[len(w.idle)-1]
	w.idle, k.work, k.lookedAt = w.idle[:len(w.idle)-1], work, ""
	w.resume(k)
}

func (w *world) resume(k *worker) {
	w.current = k
	k.next()
	w.current = nil
}

// suspend returns false when the world has ended.
func (k *worker) suspend() bool { return k.yield(struct{}{}) }

// dice is a seeded source of choices.
type dice struct{ *rand.Rand }

func newDice(seed, stream uint64) dice { return dice{rand.New(rand.NewPCG(seed, stream))} }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

// span returns whole milliseconds, which is what Aurora's times have.
func (d dice) span(low, high time.Duration) time.Duration {
	return low + time.Duration(d.Int64N(int64((high-low)/ms)+1))*ms
}

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }
