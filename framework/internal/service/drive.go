package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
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
//
// A repeat of a request with a RequestKey returns the first one's run, and adopts it if no live controller drives it.
func (s *Service) Start(ctx context.Context, object spec.Object) (spec.Object, error) {
	started, _, err := s.start(ctx, object)
	if err != nil {
		return nil, err
	}
	return started.Value, nil
}

// twinPatience is how long a request waits for the holder of a name's claim to turn out to be its twin, which has the same RequestKey.
const twinPatience = time.Second

// start gives no Driving if the request is a repeat, and its run is over or is driven already.
func (s *Service) start(ctx context.Context, object spec.Object) (*store.Object, *loops.Driving, error) {
	for wait := time.Millisecond; ; wait *= 2 {
		first, err := s.firstRun(ctx, object)
		if err != nil {
			return nil, nil, err
		} else if first != nil {
			driving, err := s.rejoin(ctx, &first.Head)
			return first, driving, About(s, first.Head.Key, err)
		}
		started, driving, err := s.startAfresh(ctx, object)
		mayHaveTwin := object.Meta().RequestKey != "" && errors.Is(err, store.ErrClaimed) && wait < twinPatience
		if !mayHaveTwin && !errors.Is(err, errOvertaken) {
			return started, driving, err
		}
		if err := s.await(ctx, nil, time.After(wait)); err != nil {
			return nil, nil, err
		}
	}
}

// errOvertaken means that a twin of the request was stored while this one was being prepared.
var errOvertaken = errors.New("the same request has just been carried out")

func (s *Service) startAfresh(ctx context.Context, object spec.Object) (*store.Object, *loops.Driving, error) {
	p, err := s.prepare(ctx, object, takingUp)
	if err != nil {
		return nil, nil, err
	}
	if err := s.checkCanDrive(p.Admitted); err != nil {
		return nil, nil, About(s, p.key(), err)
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
	driving, err := s.drive(ctx, p.key(), p.kind, func() error {
		outcome, err := s.put(ctx, p)
		if outcome.Repeated {
			return errOvertaken
		}
		started = outcome.Run
		return err
	})
	if err != nil { // the function may still be running, if Close has given up on the store
		return nil, nil, About(s, p.key(), err)
	}
	return started, driving, nil
}

func (s *Service) checkCanDrive(a *Admitted) error {
	if a.QueueField != "" && s.config.Loops.Queues() == nil {
		return &spec.FieldError{Field: a.QueueField, Message: "names a queue, and so needs a controller that has queues: submit it to one that serves them"}
	}
	return nil
}

// rejoin drives the run that an earlier request made. It returns nil if there is nothing left to drive, or another controller does that.
func (s *Service) rejoin(ctx context.Context, h *store.Head) (*loops.Driving, error) {
	if !h.Latest || h.Finished && !h.Collecting {
		return nil, nil
	}
	driving, err := s.adopt(ctx, h)
	// Metrics that cannot be read from here do not keep the verdict from the caller.
	if errors.Is(err, store.ErrClaimed) || errors.Is(err, store.ErrNotFound) || err != nil && h.Finished {
		return nil, nil
	}
	return driving, err
}

// standBy waits until a run that another controller drives is over, or takes it over if that controller goes first.
func (s *Service) standBy(ctx context.Context, h *store.Head) (driving *loops.Driving, _ error) {
	err := Follow(ctx, s, Subject{UID: h.UID, Key: h.Key}, func() (done bool, _ error) {
		now, err := s.config.Store.Head(ctx, store.Ref{UID: h.UID})
		if err != nil {
			return false, err
		}
		driving, err = s.rejoin(ctx, now)
		return driving != nil || now.Finished || now.Removed, err
	})
	if driving == nil {
		over := make(chan struct{})
		close(over)
		driving = &loops.Driving{Done: over}
	}
	return driving, About(s, h.Key, err)
}

// Adopt drives an object that is already in the store, as Start does. Of a Framework
// that is complete, it collects the metrics that are not in yet.
func (s *Service) Adopt(ctx context.Context, name string) error {
	o, _, err := s.find(ctx, read, name)
	if err == nil {
		_, err = s.adopt(ctx, &o.Head)
	}
	return About(s, name, err)
}

func (s *Service) adopt(ctx context.Context, h *store.Head) (*loops.Driving, error) {
	k, err := s.kindNamed(h.Kind)
	if err != nil {
		return nil, err
	}
	return s.drive(ctx, h.Key, k, func() error { return s.config.Store.CheckLatest(ctx, h.Key, h.UID) })
}

// errConfinedDriver keeps a confined user's work under the controller that serves the cluster, and so under its queues.
var errConfinedDriver = fmt.Errorf("%w: a confined user can submit work, but not drive it", ErrForbidden)

func (s *Service) drive(ctx context.Context, key string, k Kind, prepare func() error) (*loops.Driving, error) {
	if isConfined(ctx) {
		return nil, errConfinedDriver
	}
	if k.Parent() == nil {
		return s.config.Loops.DriveFramework(ctx, key, prepare)
	}
	leave, err := s.enter()
	if err != nil {
		return nil, err
	}
	// The driver acts as the controller, as it does under Serve, whoever has started it.
	lifetime := async.NewCarrier(s.lifetime, withoutUser(ctx))
	driving, err := s.config.Loops.DriveParent(ctx, lifetime, key, Parents(s), prepare)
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
	if isConfined(ctx) {
		return errConfinedDriver
	}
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
// Cancelling ctx stops the object, with the context's cause as the reason. Run then waits up to StopTimeout for its tasks to end,
// and returns it as it then is, with the context's error. To leave the tasks running instead, close the Controller, or use Start and Wait.
func (s *Service) Run(ctx context.Context, object spec.Object) (spec.Object, error) {
	started, driving, err := s.start(ctx, object)
	if err != nil {
		return nil, err
	}
	if driving == nil {
		if driving, err = s.standBy(ctx, &started.Head); err != nil && ctx.Err() == nil {
			return started.Value, err
		}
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
	ref, reason := h.Key+"@"+h.UID, ReasonOf(cancelled)
	stopErr := s.StopWithReason(ctx, ref, reason)
	for errors.Is(stopErr, store.ErrUnavailable) && s.await(ctx, nil, time.After(s.config.PollInterval)) == nil {
		if err := s.StopWithReason(ctx, ref, reason); err == nil || ctx.Err() == nil {
			stopErr = err
		}
	}
	if stopErr != nil && !errors.Is(stopErr, store.ErrNotFound) {
		return nil, fmt.Errorf("%w, and the %s could not be stopped: %w", cancelled.Err(), h.Kind, stopErr)
	}
	final, err := s.waitWhileDriven(ctx, h, driving)
	return final, AfterStop(cancelled, h.Kind, final, err)
}

// AfterStop returns the error of a cancelled Run, given what came of its wait for the stopped object.
func AfterStop(cancelled context.Context, kindName string, final spec.Object, err error) error {
	switch {
	case err == nil:
		return nil // it succeeded in the meantime
	case final != nil:
		return fmt.Errorf("%w: %w", cancelled.Err(), err)
	}
	return fmt.Errorf("%w, and the %s's tasks may still be running: %w", cancelled.Err(), kindName, err)
}

// ReasonOf cuts the cause of a context's end down to what StopWithReason takes.
func ReasonOf(cancelled context.Context) string {
	cause := context.Cause(cancelled).Error()
	return strings.ToValidUTF8(cause[:min(len(cause), maxStopReason)], "")
}
