package loops

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/async"
	"github.com/substorm-dev/substorm/framework/internal/engine"
	"github.com/substorm-dev/substorm/framework/internal/store"
)

// Driving is one object that is being driven by name.
type Driving struct {
	// Done is closed when it has been let go of. Err then says why, if that was before its end.
	Done <-chan struct{}
	Err  error
}

// DriveFramework claims a key, calls prepare, which may submit a Framework under it, and drives what is then
// there until it is complete and its metrics are in, or the Loops are closed. ctx bounds only the call, but the driving keeps its values.
func (l *Loops) DriveFramework(ctx context.Context, key string, prepare func() error) (*Driving, error) {
	done, err := l.driveFramework(ctx, key, prepare)
	return &Driving{Done: done}, err
}

func (l *Loops) driveFramework(ctx context.Context, key string, prepare func() error) (<-chan struct{}, error) {
	run, err := l.acquire(ctx)
	if err != nil {
		return nil, err
	}
	// No goroutine waits for a Framework without metrics, since its stack would double the memory that the Framework takes.
	var driven *store.Head
	var collecting sync.WaitGroup
	done := make(chan struct{})
	finish := func() {
		collecting.Wait()
		l.release(ctx, run)
		close(done)
	}
	collecting.Add(1)
	err = run.engine.Drive(ctx, key, func() (err error) {
		if err = prepare(); err == nil {
			driven, err = l.config.Store.Head(context.WithoutCancel(ctx), store.Ref{Key: key})
		}
		return err
	}, func() { go finish() })
	if err != nil {
		l.release(ctx, run)
		return nil, err
	}
	if driven.Collecting {
		collecting.Go(func() {
			_ = run.collector.Collect(async.NewCarrier(l.lifetime, ctx), driven.UID) // it has logged any damage, which reading the metrics reports too
		})
	}
	collecting.Done()
	return done, nil
}

// RemoveFences removes the cluster's fences that are due, without starting the engine.
func (l *Loops) RemoveFences(ctx context.Context) error {
	if l.config.Client == nil {
		return ErrNoClient
	}
	// If some notes are damaged, the sound ones come with the error.
	due, err := l.config.Store.DueFences(ctx, l.config.Cluster, time.Now())
	return errors.Join(err, engine.RemoveFences(ctx, l.config.Client, l.config.Store, due))
}
