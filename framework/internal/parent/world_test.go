package parent_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/leasetest"
	"github.com/substorm-dev/substorm/framework/internal/parent"
	"github.com/substorm-dev/substorm/framework/internal/rows"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

const parentKey = "default/p"

// subject is the parent under test: all that the simulation must know of its kind.
type subject interface {
	// service returns a Service that knows the kind. It calls world.proposed for each child that it makes.
	service(*framework.Controller) *framework.Service
	// object returns what the user submits, under parentKey. With more set it asks for further children, and goes on doing so.
	object(more bool) spec.Object
	// entries returns what a user sees of the children of one run.
	entries(run *store.Object) []entry
	// mostAtOnce is how many children may be unfinished.
	mostAtOnce() int
	// fate decides how a child ends if nobody stops it. It goes by the child's spec alone.
	fate(*spec.Framework) fate
	// isRepeatable reports whether the children and their results do not depend on timing.
	isRepeatable() bool
	// checkEnd makes the kind's own checks of a finished run.
	checkEnd(run *store.Object)
}

// endless is a subject that goes on until it is stopped.
type endless interface {
	// meddle does one thing that a user may do to this kind alone.
	meddle()
	windDown()
	// checkRest is called when a driver that knows the latest generation falls into a deep rest.
	checkRest(run *store.Object, rest *parent.Rest, now time.Time)
}

// entry is what a parent shows of one child.
type entry struct {
	// key is the child's, and input what sets it apart. Neither may ever change.
	key, input string
	finished   bool
	// refused says that it has no child, and stopped that its child was cut short. Otherwise a finished entry has a fate.
	refused, stopped bool
	fate             fate
}

// fate is a child's result. The metric "value" is reported if it succeeds.
type fate struct {
	failed bool
	value  spec.MetricValue
}

type options struct {
	// calm leaves out the faults, and the user's changes of mind.
	calm   bool
	trace  io.Writer
	counts map[string]int
}

// The paths that the usual seeds must take.
const (
	crashedBefore = "a controller crashes before a store call"
	crashedAfter  = "a controller crashes after a write"
	failedBefore  = "a store call fails"
	failedAfter   = "a write takes effect and reports a failure"
	claimLost     = "a session is lost"
	takenOver     = "a driver finds that another has taken over"
	overlapped    = "something happens in the middle of a pass"
	stoppedRun    = "a run is stopped"
	deletedRun    = "a parent is deleted"
	continuedRun  = "a new run goes on from an earlier one"
	childAgain    = "a stopped child is launched again"
	nameTaken     = "a child's name is taken"
	childDeleted  = "the user deletes a child"
	childExpired  = "a child expires"
	compared      = "the results are compared with those of a run without faults"
)

var paths = []string{
	crashedBefore, crashedAfter, failedBefore, failedAfter, claimLost, takenOver, overlapped,
	stoppedRun, deletedRun, continuedRun, childAgain, nameTaken, childDeleted, childExpired, compared,
}

// world is one store with its user, its controllers and the children's progress. It all runs on one goroutine.
type world struct {
	options
	t    *testing.T
	ctx  context.Context
	rand *rand.Rand

	// db, store and user never fail.
	db    *leasetest.DB
	store *store.Store
	user  *framework.Service
	// server is the session of an engine that serves the store. It drives the children only if served is set.
	server *store.Session
	served bool

	subject     subject
	controllers [2]*controller
	// lastProposed is the key of the child that was last made, and may not have been stored yet.
	lastProposed string

	// faultRate is the chance of a fault at each store call, and meddling that of the user's acting at each turn.
	faultRate, meddling float64
	// dawdling is the chance that the children let a turn go by. Only slow children are often unfinished together.
	dawdling float64
	// quiet is set while something other than a driver uses a controller's store.
	quiet bool
	// disturbed says that the user has done something which changes the results.
	disturbed bool

	// leases is set where claims are leases. turns counts those that have begun.
	leases   bool
	turns    int
	expiries []expiry

	witness
}

func newWorld(t *testing.T, seed uint64, o options) *world {
	var key [32]byte
	binary.LittleEndian.PutUint64(key[:], seed)
	uuid.SetRand(rand.NewChaCha8(key))
	t.Cleanup(func() { uuid.SetRand(nil) })

	w := &world{options: o, t: t, ctx: t.Context(), rand: rand.New(rand.NewPCG(seed, 0)), db: &leasetest.DB{DB: rows.NewMemory()}, witness: newWitness()}
	w.store = store.New(w.db)
	w.subject = pick(w, kinds...)(w)
	w.user = w.serviceOn(w.store)
	w.server = w.open(w.store, "server")
	w.served = w.chance(0.4)
	if !o.calm {
		w.faultRate, w.meddling = pick(w, 0.01, 0.04, 0.12), pick(w, 0, 0.02, 0.06)
		w.leases = w.chance(0.5)
		w.dawdling = pick(w, 0, 0.6, 0.8)
	}
	for i := range w.controllers {
		w.controllers[i] = w.newController(i)
	}
	return w
}

func (w *world) run() {
	w.submit(w.calm)
	for range 80 + w.rand.IntN(300) {
		if w.violation == nil && !w.calm {
			w.turn()
		}
	}
	w.tracef("the faults end")
	w.faultRate, w.meddling, w.dawdling = 0, 0, 0
	w.db.Land()
	w.settle()
	if w.violation == nil && w.chance(0.7) {
		w.quietly(func() { w.submit(false) }) // which continues a run that was stopped
		w.settle()
	}
	w.checkEnd()
}

func (w *world) settle() {
	if s, ok := w.subject.(endless); ok {
		s.windDown()
	}
	for turns := 0; w.violation == nil && w.unsettled() != ""; turns++ {
		if turns == 2000 {
			w.fail(converges, "%s", w.unsettled())
		}
		w.turn()
	}
}

// turn lets one party act.
func (w *world) turn() {
	w.expireLeases()
	switch n := w.rand.IntN(20); {
	case w.chance(w.meddling):
		w.quietly(w.meddle)
	case n < 7:
		w.controllers[0].act()
	case n < 10:
		w.controllers[1].act()
	case n < 19:
		if !w.chance(w.dawdling) {
			w.quietly(w.advanceChild)
		}
	default:
		time.Sleep(pick(w, time.Second, time.Minute, store.RemovedFor))
		_, err := w.store.Expire(w.ctx, time.Now())
		w.must(err)
		w.audit()
	}
}

// quietly runs an action to its end with no fault, and then checks the store.
func (w *world) quietly(action func()) {
	w.db.Land()
	w.quiet = true
	action()
	w.quiet = false
	w.audit()
}

func (w *world) serviceOn(s *store.Store) *framework.Service {
	c, err := framework.New(framework.Config{Store: store.Wrap(s), Aurora: framework.Aurora{Role: "www-data"}})
	w.must(err)
	w.t.Cleanup(func() { w.must(c.Close()) })
	return w.subject.service(c)
}

func (w *world) open(s *store.Store, description string) *store.Session {
	session, err := s.Open(w.ctx, description)
	w.must(err)
	return session
}

func (w *world) proposed(key string) { w.lastProposed = key }

func (w *world) chance(p float64) bool { return w.rand.Float64() < p }

func pick[T any](w *world, choices ...T) T { return choices[w.rand.IntN(len(choices))] }

func (w *world) note(path string) {
	w.tracef("%s", path)
	if w.counts != nil {
		w.counts[path]++
	}
}

func (w *world) tracef(format string, args ...any) {
	if w.trace != nil {
		fmt.Fprintf(w.trace, format+"\n", args...)
	}
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}
