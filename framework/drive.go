package framework

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"sync"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/collect"
	"github.com/substorm-dev/substorm/framework/internal/engine"
	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/internal/translate"
	"github.com/substorm-dev/substorm/realis"
)

// Run submits a Framework, drives it and returns it once it is complete. The error
// is then nil if it succeeded, and otherwise a [*FailedError]. If the Framework has
// Spec.Metrics, Run also waits until they are in, but for no more than 10 s once ctx has ended.
//
// Cancelling ctx stops the Framework, as [Controller.Stop] does. Run waits up to
// Config.StopTimeout for its tasks to end, and returns it as it then is, with the context's error.
// To leave the tasks running instead, call [Controller.Close], or use Start and Wait.
func (c *Controller) Run(ctx context.Context, f *Framework) (*Framework, error) {
	started, done, err := c.start(ctx, f)
	if err != nil {
		return nil, err
	}
	ref := Ref(started)
	final, err := c.waitThroughOutages(ctx, ref)
	if !isComplete(final) && ctx.Err() != nil {
		final, err = c.stopAndWait(ctx, ref)
	}
	if !isComplete(final) {
		last, _ := c.Get(context.WithoutCancel(ctx), ref)
		return cmp.Or(last, started), err
	}
	awaitRelease(ctx, final, done)
	return final, err
}

// waitThroughOutages is a Wait that a failing store does not end, since the Framework is still driven then.
func (c *Controller) waitThroughOutages(ctx context.Context, ref string) (*Framework, error) {
	for {
		final, err := c.Wait(ctx, ref)
		if !store.MayPass(err) {
			return final, err
		}
		if stopped := c.awaitNews(ctx, false, nil); stopped != nil {
			return nil, fmt.Errorf("%w: %w", stopped, err)
		}
	}
}

// awaitRelease waits for the Controller to have done with a complete Framework.
func awaitRelease(ctx context.Context, f *Framework, done <-chan struct{}) {
	const lastMetrics = 10 * time.Second
	if f.Spec.Metrics == nil {
		<-done
		return
	}
	select {
	case <-done:
	case <-ctx.Done():
		select {
		case <-done:
		case <-time.After(lastMetrics):
		}
	}
}

func isComplete(f *Framework) bool { return f != nil && f.Status.State == StateCompleted }

func (c *Controller) stopAndWait(cancelled context.Context, ref string) (*Framework, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(cancelled), c.config.StopTimeout)
	defer cancel()
	stopErr := c.Stop(ctx, ref)
	for errors.Is(stopErr, ErrStoreUnavailable) && c.awaitNews(ctx, false, nil) == nil {
		if err := c.Stop(ctx, ref); err == nil || ctx.Err() == nil {
			stopErr = err
		}
	}
	if stopErr != nil && !errors.Is(stopErr, ErrNotFound) {
		return nil, fmt.Errorf("%w, and the Framework could not be stopped: %w", cancelled.Err(), stopErr)
	}
	final, err := c.waitThroughOutages(ctx, ref)
	switch {
	case err == nil:
		return final, nil // it succeeded in the meantime
	case isComplete(final):
		return final, fmt.Errorf("%w: %w", cancelled.Err(), err)
	}
	return final, fmt.Errorf("%w, and the Framework's tasks may still be running: %w", cancelled.Err(), err)
}

// Start submits a Framework and drives it in the background until it is complete
// or the Controller is closed. ctx bounds only the call.
//
// If the name belongs to an unfinished Framework that no live controller drives,
// Start adopts it with its running tasks. A spec that differs from the one last
// submitted is applied; the same one leaves a later Scale, Suspend or Stop in force.
// To take it up only if it is unchanged, call [Controller.Diff] and then Adopt.
func (c *Controller) Start(ctx context.Context, f *Framework) (*Framework, error) {
	started, _, err := c.start(ctx, f)
	return started, err
}

func (c *Controller) start(ctx context.Context, f *Framework) (started *Framework, done <-chan struct{}, err error) {
	if f, err = c.admit(ctx, f); err != nil {
		return nil, nil, err
	}
	if f.Spec.Queue != "" && c.queues.Load() == nil {
		return nil, nil, about(f.Key(), &FieldError{Field: "spec.queue", Message: "needs a controller that has queues: submit the Framework to one that serves them"})
	}
	done, err = c.drive(ctx, f.Key(), func() (err error) {
		started, err = c.put(ctx, f, true)
		return err
	})
	return started, done, about(f.Key(), err)
}

// Adopt drives a Framework that is already in the Store, as Start does. Of one
// that is complete, it collects the metrics that are not in yet.
func (c *Controller) Adopt(ctx context.Context, name string) error {
	ref := parseName(name)
	_, err := c.drive(ctx, ref.key, func() error {
		summary, err := c.store.Get(ctx, ref.key)
		if err == nil && !ref.means(&summary.Framework) {
			return ErrNotFound
		}
		return err
	})
	return about(ref.key, err)
}

// drive returns a channel that is closed when the Framework has been let go of, and its metrics are in.
func (c *Controller) drive(ctx context.Context, key string, prepare func() error) (<-chan struct{}, error) {
	run, err := c.acquire(ctx)
	if err != nil {
		return nil, err
	}
	var released <-chan struct{}
	var driven *store.Summary
	run.loop.Do(func(e *engine.Engine) {
		released, err = e.Drive(key, func() (err error) {
			if err = prepare(); err == nil {
				driven, err = c.store.Get(context.WithoutCancel(ctx), key)
			}
			return err
		})
	})
	if err != nil {
		c.release(run)
		return nil, err
	}
	done, uid, measured := make(chan struct{}), driven.Framework.Metadata.UID, driven.Framework.Spec.Metrics != nil
	go func() {
		defer close(done)
		if measured {
			_ = run.collector.Collect(c.lifetime, uid) // it has logged any damage, which Metrics reports too
		}
		select {
		case <-released:
		case <-c.closing:
		}
		c.release(run)
	}()
	return done, nil
}

// Serve drives every Framework in the Store that belongs to the Controller's
// cluster or to none yet, those submitted later too. While another controller
// serves them, it waits to take over. It returns nil when ctx ends, leaving the tasks running.
func (c *Controller) Serve(ctx context.Context) error {
	run, err := c.acquire(ctx)
	if err != nil {
		return err
	}
	defer c.release(run)
	if c.swapServing(true) {
		return errors.New("this Controller is serving already")
	}
	defer c.swapServing(false)

	c.probe.begin()
	run.loop.Do(func(e *engine.Engine) { e.Serve(true) })
	var collecting sync.WaitGroup
	defer collecting.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	collecting.Go(func() { c.probe.run(ctx, &c.config, c.Stats) })
	collecting.Go(func() { run.collector.Serve(ctx, c.config.Cluster, func() bool { return c.Stats().Serving }) })
	select {
	case <-ctx.Done():
	case <-c.closing:
		err = ErrClosed
	}
	var retiring []<-chan struct{}
	run.loop.Do(func(e *engine.Engine) { retiring = e.Serve(false) })
	for _, released := range retiring {
		<-released
	}
	return err
}

func (c *Controller) swapServing(on bool) (was bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	was, c.serving = c.serving, on
	return was
}

// running is the engine, which lives while it has users.
type running struct {
	loop      *engine.Loop
	collector *collect.Collector
	session   store.Session
	users     int
}

func (c *Controller) acquire(ctx context.Context) (*running, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.lifetime.Err() != nil:
		return nil, ErrClosed
	case c.config.Client == nil:
		return nil, errNoClient
	case c.running == nil:
		host, _ := os.Hostname()
		session, err := c.store.Open(ctx, fmt.Sprintf("process %d on %s", os.Getpid(), host))
		if err != nil {
			return nil, err
		}
		c.running = &running{session: session, loop: engine.StartLoop(engine.Config{
			Cluster: c.config.Client, ClusterName: c.config.Cluster, Scheduler: c.scheduler,
			Store: c.store, Session: session, Finder: c.finder,
			Translate: c.translate, ReadReport: c.readReport, ReadExit: c.readExit, ReadActivity: c.readActivity,
			Listen: c.tasks.listen, Saved: c.notices.post, Driving: c.notices.setDriven,
			Queues: c.queues.Load(), QueueEvent: c.events.send,
			PollInterval: c.config.PollInterval, Retention: c.config.SchedulerRetention,
			Logger: c.config.Logger, Stats: &c.stats,
		})}
		c.running.collector = collect.New(collect.Config{
			Client: c.config.Client, Store: c.store, Session: session,
			Subscribe: c.notices.subscribe, Saved: c.notices.post,
			PollInterval: c.config.PollInterval, Logger: c.config.Logger,
		})
	}
	c.running.users++
	c.users.Add(1)
	return c.running, nil
}

func (c *Controller) release(run *running) {
	defer c.users.Done()
	c.mu.Lock()
	run.users--
	last := run.users == 0
	if last {
		c.running = nil
	}
	c.mu.Unlock()
	if last {
		run.loop.Close()
		if err := run.session.Close(); err != nil {
			c.config.Logger.Warn("closing the store's session", "error", err)
		}
	}
}

// nudge has the engine, if it is running, take up a change at once.
func (c *Controller) nudge() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running != nil {
		c.running.loop.Nudge()
		c.running.collector.Nudge()
	}
}

// arrive tells the engine that a task has asked the barrier, and reports whether it drives that Framework.
func (c *Controller) arrive(key, uid, taskID string) (driven bool) {
	c.mu.Lock()
	run := c.running
	c.mu.Unlock()
	if run != nil {
		run.loop.Do(func(e *engine.Engine) { driven = e.Arrive(key, uid, taskID) })
	}
	return driven
}

func (c *Controller) translate(ctx context.Context, f *Framework, l record.Launch, endpoint string) (realis.Job, error) {
	site := translate.Site{
		Endpoint: endpoint,
		Runtime:  c.config.Aurora.ContainerRuntime, RuntimeEnv: c.config.RuntimeEnv, Embedded: c.config.Ephemeral,
		Content: func(sha256 string) ([]byte, error) { return c.store.File(ctx, f.Metadata.UID, sha256) },
	}
	if root := c.config.SharedRoot; root != "" {
		site.SharedDir = path.Join(filepath.ToSlash(root), f.Metadata.Name+"-"+f.Metadata.UID)
		site.SharedDirReader = new(os.Geteuid())
	}
	return translate.Job(f, l, site)
}
