package loops

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/engine"
	"github.com/substorm-dev/substorm/framework/internal/parent"
	"github.com/substorm-dev/substorm/framework/internal/store"
)

// parents holds the claims on the parents that are being driven. They have a session apart from
// the engine's, so that neither can take or release a key that the other has.
type parents struct {
	description string
	nudges      chan struct{}

	mu sync.Mutex
	// session is opened for the first claim.
	session *store.Session
	claimed map[string]bool
}

func newParents(description string) *parents {
	return &parents{description: description, nudges: make(chan struct{}, 1), claimed: map[string]bool{}}
}

func (p *parents) nudge() {
	select {
	case p.nudges <- struct{}{}:
	default:
	}
}

func (p *parents) claim(ctx context.Context, s *store.Store, key string) (*store.Session, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.claimed[key] {
		return nil, fmt.Errorf("%w: %s", store.ErrClaimed, p.description)
	}
	if p.session == nil {
		session, err := s.Open(ctx, p.description)
		if err != nil {
			return nil, err
		}
		p.session = session
	}
	err := p.session.Claim(ctx, key)
	switch {
	case err == nil:
		p.claimed[key] = true
		return p.session, nil
	case !errors.Is(err, store.ErrClaimed):
		p.releaseSoon(key) // A write that reports a failure may have taken effect.
	}
	return nil, err
}

func (p *parents) release(key string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.claimed, key)
	p.releaseInStore(key)
}

// releaseAll ends the session if it has no other claims, which takes no write however many these are.
func (p *parents) releaseAll(keys []string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, key := range keys {
		delete(p.claimed, key)
	}
	if len(p.claimed) == 0 {
		return p.endSession()
	}
	for _, key := range keys {
		p.releaseInStore(key)
	}
	return nil
}

// releaseInStore keeps trying while the store fails. A claim that stayed would keep every controller from the parent.
func (p *parents) releaseInStore(key string) {
	ctx, cancel := context.WithTimeout(context.Background(), engine.StoreGrace)
	defer cancel()
	if p.session != nil && !p.claimed[key] && p.session.Release(ctx, key) != nil {
		p.releaseSoon(key)
	}
}

func (p *parents) releaseSoon(key string) {
	time.AfterFunc(time.Second, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.releaseInStore(key)
	})
}

func (p *parents) close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.endSession()
}

func (p *parents) endSession() error {
	session := p.session
	if session == nil {
		return nil
	}
	p.session = nil
	return session.Close()
}

// DriveParent claims a key, calls prepare, which may submit a parent under it, and drives what is then there,
// with its descendants, until it has finished or lifetime ends. ctx bounds only the call.
func (l *Loops) DriveParent(ctx, lifetime context.Context, key string, kinds map[string]parent.Kind, prepare func() error) (*Driving, error) {
	run, err := l.acquire(ctx)
	if err != nil {
		return nil, err
	}
	loop, err := l.takeParent(ctx, run, key, kinds, prepare)
	if err != nil {
		l.release(ctx, run)
		return nil, err
	}
	var nested sync.WaitGroup
	loop.Drive = func(ctx context.Context, kind, key string, prepare func() error) (<-chan struct{}, error) {
		if kinds[kind] == nil {
			return l.driveFramework(ctx, key, prepare)
		}
		child, err := l.DriveParent(ctx, lifetime, key, kinds, prepare)
		if err != nil {
			return nil, err
		}
		nested.Go(func() { <-child.Done })
		return child.Done, nil
	}
	done := make(chan struct{})
	driving := &Driving{Done: done}
	go func() {
		defer close(done)
		defer l.release(ctx, run)
		driving.Err = l.runParent(lifetime, run, key, loop)
		if driving.Err == nil {
			loop.Linger(lifetime)
		} else if lifetime.Err() != nil {
			driving.Err = ErrClosed
			nested.Wait()
		}
	}()
	return driving, nil
}

// takeParent returns a loop that holds the claim, and has to be given to runParent.
func (l *Loops) takeParent(ctx context.Context, run *running, key string, kinds map[string]parent.Kind, prepare func() error) (_ *parent.Loop, err error) {
	session, err := l.claimParent(ctx, run, key)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			run.parents.release(key)
		}
	}()
	if err := prepare(); err != nil {
		return nil, err
	}
	h, err := session.Bind(ctx, key, l.config.Cluster)
	if err != nil {
		return nil, err
	}
	if err := engine.CheckCluster(h.Cluster, l.config.Cluster); err != nil {
		return nil, err
	}
	if kinds[h.Kind] == nil { // the name has just gone to something else
		return nil, store.ErrNotFound
	}
	loop := l.newLoop(session, h, kinds[h.Kind])
	if err := loop.Load(ctx); err != nil {
		return nil, err
	}
	loop.Logger.InfoContext(ctx, "driving", "uid", loop.UID)
	return loop, nil
}

func (l *Loops) newLoop(session *store.Session, h *store.Head, kind parent.Kind) *parent.Loop {
	return parent.NewLoop(parent.Config{
		Store: l.config.Store, Session: session, Key: h.Key, UID: h.UID, Rules: kind(), Nudge: l.Nudge,
		Logger: l.config.Logger.With(strings.ToLower(h.Kind), h.Key),
	})
}

// claimParent gives the driver of a parent that has just finished a moment to let go.
func (l *Loops) claimParent(ctx context.Context, run *running, key string) (*store.Session, error) {
	for wait := time.Millisecond; ; wait *= 2 {
		session, err := run.parents.claim(ctx, l.config.Store, key)
		if !errors.Is(err, store.ErrClaimed) || wait > 5*time.Second {
			return session, err
		}
		if h, _ := l.config.Store.Head(ctx, store.Ref{Key: key}); h != nil && !h.Finished {
			return nil, err
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// runParent releases the claim, unless the parent has fallen asleep.
func (l *Loops) runParent(ctx context.Context, run *running, key string, loop *parent.Loop) error {
	news, unsubscribe := l.Subscribe(loop.UID)
	defer unsubscribe()
	err := loop.Run(ctx, news, l.config.PollInterval, l.config.Pace)
	if !errors.Is(err, parent.ErrAsleep) {
		run.parents.release(key)
	}
	return err
}
