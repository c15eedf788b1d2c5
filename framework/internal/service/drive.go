package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/async"
	"github.com/substorm-dev/substorm/framework/internal/loops"
	"github.com/substorm-dev/substorm/framework/internal/parent"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Start submits an object and drives it in the background, with its children, until it has finished or
// the Service is closed. ctx bounds only the call, but the object's requests and log records keep its values.
//
// If the name belongs to an unfinished run that no live controller drives, Start adopts that with its running tasks.
// A spec that differs from the one last submitted is applied; the same one leaves a later Scale, Suspend or Stop in force.
// To take a run up only if it is unchanged, call Diff and then Adopt.
func (s *Service) Start(ctx context.Context, object spec.Object) (spec.Object, error) {
	started, _, err := s.start(ctx, object)
	if err != nil {
		return nil, err
	}
	return started.Value, nil
}

func (s *Service) start(ctx context.Context, object spec.Object) (*store.Object, *loops.Driving, error) {
	p, err := s.prepare(ctx, object)
	if err != nil {
		return nil, nil, err
	}
	if p.QueueField != "" && s.config.Loops.Queues() == nil {
		return nil, nil, About(s, p.key(), &spec.FieldError{
			Field: p.QueueField, Message: "names a queue, and so needs a controller that has queues: submit it to one that serves them",
		})
	}
	// The claim on another kind's key would be refused, and hide the cause.
	if h, _ := s.config.Store.Head(ctx, store.Ref{Key: p.key()}); h != nil && h.Kind != p.kindName {
		return nil, nil, About(s, p.key(), store.NameTaken(h))
	}
	// A caller who may not change the name must not hold its claim even for a moment.
	if _, _, err := s.find(ctx, change, p.key()); errors.Is(err, ErrForbidden) {
		return nil, nil, About(s, p.key(), err)
	}
	var started *store.Object
	driving, err := s.drive(ctx, p.key(), p.kind, func() (err error) {
		started, err = s.put(ctx, p, true)
		return err
	})
	if err != nil { // the function may still be running, if Close has given up on the store
		return nil, nil, About(s, p.key(), err)
	}
	return started, driving, nil
}

// Adopt drives an object that is already in the store, as Start does. Of a Framework
// that is complete, it collects the metrics that are not in yet.
func (s *Service) Adopt(ctx context.Context, name string) error {
	o, _, err := s.find(ctx, read, name)
	if err != nil {
		return About(s, name, err)
	}
	k, err := s.kindNamed(o.Head.Kind)
	if err != nil {
		return About(s, name, err)
	}
	_, err = s.drive(ctx, o.Head.Key, k, func() error { return s.config.Store.CheckLatest(ctx, o.Head.Key, o.Head.UID) })
	return About(s, name, err)
}

func (s *Service) drive(ctx context.Context, key string, k Kind, prepare func() error) (*loops.Driving, error) {
	if k.Parent() == nil {
		return s.config.Loops.DriveFramework(ctx, key, prepare)
	}
	leave, err := s.enter()
	if err != nil {
		return nil, err
	}
	// The driver acts as the controller, as it does under Serve, whoever has started it.
	lifetime := async.NewCarrier(s.lifetime, withoutUser(ctx))
	driving, err := s.config.Loops.DriveParent(ctx, lifetime, key, k.Parent(), prepare)
	if err != nil {
		leave()
		return nil, err
	}
	go func() {
		defer leave()
		<-driving.Done
	}()
	return driving, nil
}

// Serve drives every object of the Service's kinds that belongs to its cluster or to none yet, those submitted later too.
// While another controller serves the cluster, it waits to take over. It returns nil when ctx ends, leaving the tasks running.
func (s *Service) Serve(ctx context.Context) error {
	leave, err := s.enter()
	if err != nil {
		return err
	}
	defer leave()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.lifetime, cancel)()
	err = s.config.Loops.Serve(ctx, Parents(s))
	if err == nil && s.lifetime.Err() != nil {
		return ErrClosed
	}
	return err
}

// Parents returns, by name, those of a Service's kinds that make other objects.
func Parents(s *Service) map[string]parent.Kind {
	parents := map[string]parent.Kind{}
	for name, k := range s.kinds {
		if k.Parent() != nil {
			parents[name] = k.Parent()
		}
	}
	return parents
}

// Run is Start and then Wait. It also waits until a Framework's metrics are in, but for no more than 10 s once ctx has ended.
//
// Cancelling ctx stops the object. Run then waits up to StopTimeout for its tasks to end, and returns it as it
// then is, with the context's error. To leave the tasks running instead, close the Controller, or use Start and Wait.
func (s *Service) Run(ctx context.Context, object spec.Object) (spec.Object, error) {
	started, driving, err := s.start(ctx, object)
	if err != nil {
		return nil, err
	}
	final, err := s.waitWhileDriven(ctx, &started.Head, driving)
	if final == nil && ctx.Err() != nil {
		final, err = s.stopAndWait(ctx, &started.Head, driving)
	}
	if final == nil {
		last, _ := s.whole(context.WithoutCancel(ctx), started.Head.UID)
		return cmp.Or(last, started.Value), err
	}
	const lastMetrics = 10 * time.Second
	select {
	case <-driving.Done:
	case <-ctx.Done():
		select {
		case <-driving.Done:
		case <-time.After(lastMetrics):
		}
	}
	return final, err
}

// waitWhileDriven is a wait that a failing store does not end, since the object is still driven then. It does end if the driver gives up.
func (s *Service) waitWhileDriven(ctx context.Context, h *store.Head, driving *loops.Driving) (spec.Object, error) {
	waiting, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	go func() {
		select {
		case <-waiting.Done():
		case <-driving.Done:
			// One that was removed has its own story, which the wait tells.
			if driving.Err != nil && !errors.Is(driving.Err, store.ErrNotFound) {
				giveUp(driving.Err)
			}
		}
	}()
	for {
		final, err := s.wait(waiting, h)
		switch {
		case final == nil && waiting.Err() != nil && ctx.Err() == nil:
			return nil, About(s, h.Key, context.Cause(waiting))
		case !mayPass(err):
			return final, err
		}
	}
}

func (s *Service) stopAndWait(cancelled context.Context, h *store.Head, driving *loops.Driving) (spec.Object, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(cancelled), s.config.StopTimeout)
	defer cancel()
	ref := h.Key + "@" + h.UID
	stopErr := s.Stop(ctx, ref)
	for errors.Is(stopErr, store.ErrUnavailable) && s.await(ctx, nil, time.After(s.config.PollInterval)) == nil {
		if err := s.Stop(ctx, ref); err == nil || ctx.Err() == nil {
			stopErr = err
		}
	}
	if stopErr != nil && !errors.Is(stopErr, store.ErrNotFound) {
		return nil, fmt.Errorf("%w, and the %s could not be stopped: %w", cancelled.Err(), h.Kind, stopErr)
	}
	final, err := s.waitWhileDriven(ctx, h, driving)
	switch {
	case err == nil:
		return final, nil // it succeeded in the meantime
	case final != nil:
		return final, fmt.Errorf("%w: %w", cancelled.Err(), err)
	}
	return nil, fmt.Errorf("%w, and the %s's tasks may still be running: %w", cancelled.Err(), h.Kind, err)
}
