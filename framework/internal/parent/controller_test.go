package parent_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/leasetest"
	"github.com/substorm-dev/substorm/framework/internal/parent"
	"github.com/substorm-dev/substorm/framework/internal/rows"
	"github.com/substorm-dev/substorm/framework/internal/service"
	"github.com/substorm-dev/substorm/framework/internal/store"
)

// controller is one life of a process that drives the parent whenever it can. It is also that process's view of the database.
type controller struct {
	rows.DB
	w    *world
	name string
	// link is nil unless claims are leases. It is cut until the turn cutUntil.
	link     *leasetest.Link
	cutUntil int

	store *store.Store
	kinds map[string]parent.Kind
	// session is the driver's, and engine is that of the children which this controller drives.
	session, engine *store.Session
	// released has, by UID, the channels to close when the engine lets go of those children.
	released map[string]chan struct{}

	driver *parent.Driver
	// work has been spawned and has not run yet. answer is what it has returned.
	work   func() func()
	answer func()

	// rest is how many turns it lets go by, as a Loop waits after a failure.
	rest int
	// behind is how far its clock has been set back, and stepped is the time that its driver last read there.
	behind  time.Duration
	stepped time.Time
	// passed is the store's revision before the last pass. What comes after it is news.
	passed int64

	number       int
	busy, isDead bool
}

func (w *world) newController(number int) *controller {
	c := &controller{DB: w.db, w: w, number: number, name: fmt.Sprint("controller ", number), released: map[string]chan struct{}{}}
	if w.leases {
		c.link = w.db.NewLink()
		c.DB = c.link
	}
	c.store = store.New(c)
	w.quietly(func() {
		c.kinds = service.Parents(w.serviceOn(c.store))
		c.session, c.engine = w.open(c.store, c.name), w.open(c.store, c.name+"'s engine")
	})
	return c
}

// act takes the controller's next small step. Work is slow, so passes are made while it is under way.
func (c *controller) act() {
	if c.busy {
		return
	}
	c.busy = true
	defer func() { c.busy = false }()
	switch w := c.w; {
	case c.isDead:
		w.controllers[c.number] = w.newController(c.number)
	case c.rest > 0:
		c.rest--
	case c.driver == nil:
		c.takeUp()
	case c.work != nil && w.chance(0.6):
		c.work, c.answer = nil, c.work()
	case c.answer == nil && c.isResting():
	default:
		if rest := c.driver.Rest(); rest != nil && rest.Deep && w.served {
			config := c.driver.Config
			config.Rules = c.kinds[w.subject.object(false).Overview().Kind]()
			c.driver = parent.NewDriver(config)
		}
		if c.answer != nil && w.chance(0.8) {
			c.answer()
			c.answer = nil
		}
		c.pass()
	}
}

func (c *controller) now() time.Time { return time.Now().Add(-c.behind).UTC() }

// isResting reports whether a Loop would still be waiting for news, or for the time to wake.
func (c *controller) isResting() bool {
	rest := c.driver.Rest()
	if rest == nil || !rest.Until.IsZero() && !c.now().Before(rest.Until) {
		return false
	}
	family, err := c.w.store.FamilySince(c.w.ctx, c.driver.UID, c.passed)
	if err != nil {
		return false
	}
	if h := family.Parent; rest.Deep {
		return h.Generation == rest.Generation && !h.Finished && !h.Removed
	}
	return family.Parent.FeedRevision <= c.passed && len(family.Children) == 0
}

// checkRest has the subject judge a deep rest, unless something has happened during the pass that will end it.
func (c *controller) checkRest() {
	s, isEndless := c.w.subject.(endless)
	if rest := c.driver.Rest(); isEndless && rest != nil && rest.Deep && c.isResting() {
		run, err := c.w.store.Get(c.w.ctx, store.Ref{UID: c.driver.UID})
		c.w.must(err)
		if run.Value.Overview().Controller == c.name {
			s.checkRest(run, rest, c.stepped)
		}
	}
}

func (c *controller) takeUp() {
	w := c.w
	h := w.latest()
	if h == nil || h.Finished || w.holder(parentKey) != "" {
		return
	}
	config := parent.Config{
		Store: c.store, Session: c.session, Key: h.Key, UID: h.UID, Rules: c.kinds[h.Kind](),
		Nudge: func() {}, Logger: slog.New(slog.DiscardHandler),
		Now: func() time.Time {
			c.stepped = c.now()
			return c.stepped
		},
		Spawn: func(work func() func()) { c.work = work },
	}
	if !w.served {
		config.Drive = c.drive
	}
	w.tracef("%s takes up run %d", c.name, h.Run)
	c.driver = parent.NewDriver(config)
	c.pass()
}

func (c *controller) pass() {
	w := c.w
	revision, err := w.store.Revision(w.ctx)
	w.must(err)
	c.passed = revision
	finished, err := c.driver.Pass(w.ctx)
	w.tracef("%s makes a pass: finished %v, error %v", c.name, finished, err)
	if err != nil {
		c.rest = w.rand.IntN(8)
	} else if !finished && !c.isDead {
		c.checkRest()
	}
	if c.isDead || !finished && !parent.Final(err) {
		return
	}
	switch run, _ := w.store.Head(w.ctx, store.Ref{UID: c.driver.UID}); {
	case errors.Is(err, store.ErrClaimed) && !errors.Is(err, store.ErrClaimLost) && w.holder(parentKey) != c.name:
		w.note(takenOver)
	case run != nil && !run.Finished && !run.Removed:
		w.fail(keepsDriving, "%s lets go of an unfinished run: %v", c.name, err)
	}
	c.driver, c.work, c.answer = nil, nil, nil
	c.release(c.session, parentKey)
}

func (c *controller) release(session *store.Session, key string) {
	if !c.isDead {
		c.w.quietly(func() { c.w.must(session.Release(c.w.ctx, key)) })
	}
}

// drive is parent.Config.Drive.
func (c *controller) drive(ctx context.Context, _, key string, prepare func() error) (<-chan struct{}, error) {
	if c.w.holder(key) != "" {
		return nil, store.ErrClaimed
	}
	var h *store.Head
	err := c.engine.Claim(ctx, key)
	if err == nil {
		err = prepare()
	}
	if err == nil {
		h, err = c.store.Head(ctx, store.Ref{Key: key})
	}
	if err != nil {
		c.release(c.engine, key)
		return nil, err
	}
	c.released[h.UID] = make(chan struct{})
	return c.released[h.UID], nil
}

// letGo has the engine stop driving a child.
func (c *controller) letGo(uid string) {
	close(c.released[uid])
	delete(c.released, uid)
}

func (c *controller) Read(ctx context.Context, body func(rows.Tx) error) error {
	if err := c.beforeCall(); err != nil {
		return err
	}
	return c.DB.Read(ctx, body)
}

func (c *controller) Write(ctx context.Context, d rows.Durability, body func(rows.Tx) error) error {
	if err := c.beforeCall(); err != nil {
		return err
	}
	w := c.w
	if !w.quiet && w.chance(w.faultRate) {
		w.note(failedBefore)
		return rows.ErrUnavailable
	}
	if !w.quiet && w.leases && w.chance(w.faultRate) {
		return c.writeLate(ctx, d, body)
	}
	var before int64
	err := c.DB.Write(ctx, d, func(tx rows.Tx) error {
		before = tx.Revision()
		return body(tx)
	})
	if err != nil || w.quiet {
		return err
	}
	c.checkDriver(before)
	w.audit()
	switch {
	case w.chance(w.faultRate):
		w.note(failedAfter)
		return rows.ErrUnavailable
	case w.chance(w.faultRate / 2):
		return c.crash(crashedAfter)
	}
	return nil
}

func (c *controller) BeginSession(ctx context.Context) (string, error) {
	if c.isDead {
		return "", rows.ErrUnavailable
	}
	return c.DB.BeginSession(ctx)
}

// beforeCall is where a driver is overtaken by the rest of the world, or meets a fault.
func (c *controller) beforeCall() error {
	if !c.isDead {
		c.mayFallSilent()
	}
	switch w := c.w; {
	case c.isDead, !w.quiet && w.turns < c.cutUntil:
		return rows.ErrUnavailable
	case w.quiet || !w.chance(2*w.faultRate):
	case w.chance(0.5):
		w.note(overlapped)
		for range 1 + w.rand.IntN(8) {
			w.turn()
		}
	case w.chance(0.6):
		w.note(failedBefore)
		return rows.ErrUnavailable
	case w.chance(0.55):
		w.note(claimLost)
		w.must(c.EndSession(pick(w, c.session, c.session, c.engine).ID()))
	default:
		return c.crash(crashedBefore)
	}
	return nil
}

// crash ends the sessions, or lets their leases run out. The pass under way runs on, but nothing that it does reaches the store.
func (c *controller) crash(path string) error {
	c.w.note(path)
	c.isDead = true
	if c.link != nil {
		c.lapse()
	} else {
		c.w.must(errors.Join(c.session.Close(), c.engine.Close()))
	}
	return rows.ErrUnavailable
}
