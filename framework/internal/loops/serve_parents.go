package loops

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/async"
	"github.com/substorm-dev/substorm/framework/internal/parent"
	"github.com/substorm-dev/substorm/framework/internal/store"
)

// longestRetryWait bounds the wait before another try at a parent that could not be driven.
const longestRetryWait = time.Minute

const (
	// Most parents are asleep again within a millisecond, unless thousands wait for the store together, each with
	// a deep stack. So only startsAtOnce begin at a time. One that takes longer than startPatience no longer counts.
	startsAtOnce  = 64
	startPatience = 100 * time.Millisecond
)

// parentServer gives each of the cluster's parents a goroutine while it has something to do, so that none
// can hold up another. One that sleeps has only its claim and a servedParent, and costs no query.
type parentServer struct {
	*Loops
	run   *running
	kinds map[string]parent.Kind

	// byUID is nil until the store has been read. revision is how far its feed has been.
	byUID    map[string]*servedParent
	revision int64
	// soonest is no later than the due time of any parent, or zero if none has one.
	soonest time.Time
	// again has the parents to try after the next reading, such as those that another controller drives.
	again []*servedParent
	// busy counts the goroutines. Each ends by sending to tries.
	busy  int
	tries chan try
	// starting has a token for each goroutine that counts against startsAtOnce.
	starting chan struct{}
}

// servedParent is what is known of one unfinished parent.
type servedParent struct {
	uid, key, kind string
	// generation is the latest in the feed, and isOver is set once that has shown its end.
	generation   int64
	isOver, busy bool
	// sleepsIn has its claim while it sleeps.
	sleepsIn *store.Session
	// due is when it next gets a goroutine, unless its generation changes first. Zero is never.
	due time.Time
	// failure is why the last try failed, and wait the pause after it.
	failure string
	wait    time.Duration
}

// try is how one goroutine's driving has ended.
type try struct {
	parent *servedParent
	// generation is the last that it knew.
	generation int64
	err        error
	// sleepsIn is set if the parent has fallen asleep, and until is then when it is to wake.
	sleepsIn *store.Session
	until    time.Time
}

// serveParents drives the cluster's parents of some kinds until ctx ends.
func (l *Loops) serveParents(ctx context.Context, run *running, kinds map[string]parent.Kind) {
	s := &parentServer{Loops: l, run: run, kinds: kinds, tries: make(chan try), starting: make(chan struct{}, startsAtOnce)}
	defer s.letGo(ctx)
	for ctx.Err() == nil {
		s.readChanges(ctx)
		s.await(ctx)
	}
}

// await wakes the parents that fall due, and returns when it is time to read the feed again.
func (s *parentServer) await(ctx context.Context) {
	look := s.config.Pace.After(s.config.PollInterval)
	for {
		s.startDue(ctx)
		var alarm <-chan time.Time
		if !s.soonest.IsZero() {
			alarm = time.After(time.Until(s.soonest))
		}
		select {
		case t := <-s.tries:
			s.noteTry(ctx, t)
		case <-alarm:
		case <-s.run.parents.nudges:
			return
		case <-look:
			return
		case <-ctx.Done():
			return
		}
	}
}

// readChanges leaves it to the engine to report a store that fails.
func (s *parentServer) readChanges(ctx context.Context) {
	feed, err := store.Feed{}, store.ErrExpired
	if s.byUID != nil {
		feed, err = s.config.Store.FeedSince(ctx, s.revision)
	}
	afresh := errors.Is(err, store.ErrExpired)
	if afresh {
		feed, err = s.config.Store.Active(ctx)
	}
	if err != nil {
		return
	}
	if s.byUID == nil {
		s.byUID = map[string]*servedParent{}
	}
	s.revision = feed.Revision
	for i := range feed.Heads {
		s.noteHead(ctx, &feed.Heads[i])
	}
	if afresh {
		s.dropUnlisted(feed.Heads)
	}
	for _, p := range s.again {
		s.start(ctx, p)
	}
	s.again = nil
}

func (s *parentServer) noteHead(ctx context.Context, h *store.Head) {
	p := s.byUID[h.UID]
	wanted := s.kinds[h.Kind] != nil && !h.Finished && !h.Removed && cmp.Or(h.Cluster, s.config.Cluster) == s.config.Cluster
	switch {
	case !wanted && p != nil:
		s.drop(p)
	case !wanted:
	case p == nil:
		p = &servedParent{uid: h.UID, key: h.Key, kind: h.Kind, generation: h.Generation}
		s.byUID[h.UID] = p
		s.start(ctx, p)
	case h.Generation > p.generation:
		p.generation = h.Generation
		s.start(ctx, p)
	}
}

// dropUnlisted follows a list of all that is unfinished.
func (s *parentServer) dropUnlisted(heads []store.Head) {
	listed := make(map[string]bool, len(heads))
	for i := range heads {
		listed[heads[i].UID] = true
	}
	for uid, p := range s.byUID {
		if !listed[uid] {
			s.drop(p)
		}
	}
}

func (s *parentServer) drop(p *servedParent) {
	p.isOver = true
	delete(s.byUID, p.uid)
	if p.sleepsIn != nil {
		s.run.parents.release(p.key)
	}
}

// startDue goes by the wall clock, which a timer does not follow when it is set or while the machine sleeps.
func (s *parentServer) startDue(ctx context.Context) {
	now := time.Now().Round(0)
	if s.soonest.IsZero() || now.Before(s.soonest) {
		return
	}
	s.soonest = time.Time{}
	for _, p := range s.byUID {
		if !p.due.IsZero() && !now.Before(p.due) {
			s.start(ctx, p)
		}
		s.soonest = async.Sooner(s.soonest, p.due)
	}
}

// start gives a parent a goroutine, unless it has one.
func (s *parentServer) start(ctx context.Context, p *servedParent) {
	if p.busy || p.isOver {
		return
	}
	h, sleepsIn := &store.Head{UID: p.uid, Key: p.key, Kind: p.kind, Generation: p.generation}, p.sleepsIn
	p.busy, p.sleepsIn, p.due = true, nil, time.Time{}
	s.busy++
	go func() {
		leave := s.awaitTurn(ctx)
		t := s.drive(ctx, h, sleepsIn)
		leave()
		t.parent = p
		s.tries <- t
	}()
}

// awaitTurn returns at once if ctx has ended, so that the parent is let go of as usual.
func (s *parentServer) awaitTurn(ctx context.Context) (leave func()) {
	select {
	case s.starting <- struct{}{}:
	case <-ctx.Done():
		return func() {}
	}
	overdue := time.AfterFunc(startPatience, func() { <-s.starting })
	return func() {
		if overdue.Stop() {
			<-s.starting
		}
	}
}

// drive runs on the parent's own goroutine.
func (s *parentServer) drive(ctx context.Context, h *store.Head, sleepsIn *store.Session) try {
	loop, err := s.takeUp(ctx, h, sleepsIn)
	if err != nil {
		return try{generation: h.Generation, err: err}
	}
	loop.MaySleep = true
	if err := s.runParent(ctx, s.run, h.Key, loop); !errors.Is(err, parent.ErrAsleep) {
		return try{generation: h.Generation, err: err}
	}
	rest := loop.Rest()
	return try{generation: rest.Generation, sleepsIn: loop.Session, until: rest.Until}
}

func (s *parentServer) takeUp(ctx context.Context, h *store.Head, sleepsIn *store.Session) (*parent.Loop, error) {
	if sleepsIn != nil {
		return s.newLoop(sleepsIn, h, s.kinds[h.Kind]), nil
	}
	if s.run.session.HasLapsed() { // the engine is about to step down
		return nil, store.ErrClaimLost
	}
	if holder, err := s.config.Store.Holder(ctx, h.Key); holder != "" || err != nil {
		return nil, cmp.Or(err, store.ErrClaimed)
	}
	return s.takeParent(ctx, s.run, h.Key, s.kinds, func() error { return s.config.Store.CheckLatest(ctx, h.Key, h.UID) })
}

// noteTry decides when a parent gets its next goroutine.
func (s *parentServer) noteTry(ctx context.Context, t try) {
	p := t.parent
	s.busy--
	p.busy, p.sleepsIn = false, t.sleepsIn
	overtaken, now := t.generation < p.generation, time.Now().Round(0)
	p.generation = max(p.generation, t.generation)
	switch err := t.err; {
	case p.isOver:
		s.drop(p)
	case t.sleepsIn != nil:
		p.failure, p.wait, p.due = "", 0, t.until
	case err == nil, errors.Is(err, store.ErrNotFound), errors.Is(err, store.ErrClaimed), errors.Is(err, context.Canceled):
		p.failure, p.wait = "", 0
		s.again = append(s.again, p)
	default:
		if err.Error() != p.failure {
			s.config.Logger.WarnContext(ctx, "not serving", strings.ToLower(p.kind), p.key, "reason", err)
		}
		p.failure, p.wait = err.Error(), min(max(2*p.wait, s.config.PollInterval), longestRetryWait)
		p.due = now.Add(p.wait)
	}
	if overtaken && ctx.Err() == nil {
		s.start(ctx, p)
	}
	s.soonest = async.Sooner(s.soonest, p.due)
}

// letGo waits for the goroutines, and releases the parents that sleep.
func (s *parentServer) letGo(ctx context.Context) {
	for s.busy > 0 {
		s.noteTry(ctx, <-s.tries)
	}
	var asleep []string
	for _, p := range s.byUID {
		if p.sleepsIn != nil {
			asleep = append(asleep, p.key)
		}
	}
	if err := s.run.parents.releaseAll(asleep); err != nil {
		s.config.Logger.WarnContext(ctx, "closing the store's session", "error", err)
	}
}
