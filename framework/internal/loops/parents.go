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

func (p *parents) claim(ctx context.Context, s *store.Store, key string) (_ *store.Session, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.claimed[key] {
		return nil, fmt.Errorf("%w: %s", store.ErrClaimed, p.description)
	}
	if p.session == nil {
		if p.session, err = s.Open(ctx, p.description); err != nil {
			return nil, err
		}
	}
	if err := p.session.Claim(ctx, key); err != nil {
		return nil, err
	}
	p.claimed[key] = true
	return p.session, nil
}

func (p *parents) release(key string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.claimed, key)
	return p.session.Release(context.Background(), key)
}

func (p *parents) close() error {
	if p.session == nil {
		return nil
	}
	return p.session.Close()
}

// DriveParent claims a key, calls prepare, which may submit a parent under it, and drives what is then there,
// with its children, until it has finished or lifetime ends. ctx bounds only the call.
func (l *Loops) DriveParent(ctx, lifetime context.Context, key string, kind parent.Kind, prepare func() error) (*Driving, error) {
	run, err := l.acquire(ctx)
	if err != nil {
		return nil, err
	}
	loop, err := l.takeParent(ctx, run, key, kind, prepare)
	if err != nil {
		l.release(run)
		return nil, err
	}
	loop.Drive = l.driveFramework
	done := make(chan struct{})
	driving := &Driving{Done: done}
	go func() {
		defer close(done)
		defer l.release(run)
		driving.Err = l.runParent(lifetime, run, key, loop)
		if driving.Err == nil {
			loop.Linger(lifetime)
		} else if lifetime.Err() != nil {
			driving.Err = ErrClosed
		}
	}()
	return driving, nil
}

// takeParent returns a loop that holds the claim, and has to be given to runParent.
func (l *Loops) takeParent(ctx context.Context, run *running, key string, kind parent.Kind, prepare func() error) (_ *parent.Loop, err error) {
	session, err := l.claimParent(ctx, run, key)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			l.releaseParent(run, key)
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
	loop := parent.NewLoop(parent.Config{
		Store: l.config.Store, Session: session, UID: h.UID, Rules: kind(), Nudge: l.Nudge,
		Logger: l.config.Logger.With(strings.ToLower(h.Kind), key),
	})
	return loop, loop.Load(ctx)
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

func (l *Loops) releaseParent(run *running, key string) {
	if err := run.parents.release(key); err != nil {
		l.config.Logger.Warn("releasing a claim", "key", key, "error", err)
	}
}

func (l *Loops) runParent(ctx context.Context, run *running, key string, loop *parent.Loop) error {
	defer l.releaseParent(run, key)
	news, unsubscribe := l.Subscribe(loop.UID)
	defer unsubscribe()
	loop.Logger.Info("driving", "uid", loop.UID)
	return loop.Run(ctx, news, l.config.PollInterval)
}
