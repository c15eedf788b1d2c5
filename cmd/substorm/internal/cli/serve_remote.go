package cli

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/realis"
)

const (
	// greetingPause is the time between two tries at a cluster that has never answered.
	greetingPause = 250 * time.Millisecond
	// credentialsInterval paces the check of credentials that have not been accepted yet.
	credentialsInterval = 5 * time.Second
)

// serveRemote does not insist that the cluster answers: a service must be able to restart during an outage.
func (d *daemon) serveRemote(ctx context.Context, c cluster) error {
	r, err := d.routeTo(c)
	if err != nil {
		return err
	}
	silence := r.greet(ctx)
	if errors.Is(silence, realis.ErrInvalid) {
		return silence
	}
	d.remember(d.state.dir, c)
	d.noteLastCluster(d.state.dir, c)
	if silence != nil && ctx.Err() == nil {
		d.log.Warn("the cluster does not answer; its Frameworks are paused until it does", "error", silence)
		if err := d.serveUntilGreeted(ctx, r, silence); err != nil {
			return err
		}
	}
	if ctx.Err() != nil {
		return nil //nolint:nilerr // a signal is how serving ends
	}
	r.config.Logger = d.log
	if err := d.connectRemote(d.state, r); err != nil {
		return err
	}
	s := &serving{state: *d.state, cluster: c.name, log: d.log}
	s.credentials.Store(new("the credentials have not been tried yet"))
	return d.run(ctx, s, func(ctx context.Context) { s.checkCredentials(ctx, r.config) })
}

// serveUntilGreeted holds the cluster's work, paused, under a controller that makes no connection. Only the
// greeting finds the observer and the shared directory of a 'substorm local', so nothing may be launched before it.
func (d *daemon) serveUntilGreeted(ctx context.Context, r *route, silence error) error {
	var lastWord atomic.Pointer[string]
	lastWord.Store(new(silence.Error()))
	cutOff := r.config
	cutOff.Dial = func(context.Context, string, string) (net.Conn, error) {
		return nil, errors.New(*lastWord.Load())
	}
	client, err := realis.New(cutOff)
	if err != nil {
		return err
	}
	d.atExit(client.Close)
	// It has a state of its own, which stays open, so that it answers the API until its successor does.
	held := state{dir: d.state.dir, store: d.state.store}
	if err := d.connect(&held, framework.Config{Client: client, Logger: d.log}); err != nil {
		return err
	}
	ctx, greeted := context.WithCancel(ctx)
	defer greeted()
	return d.run(ctx, &serving{state: held, cluster: client.Cluster(), log: d.log}, func(ctx context.Context) {
		for pause(ctx, greetingPause) == nil {
			err := r.greet(ctx)
			if err == nil {
				greeted()
				return
			}
			lastWord.Store(new(err.Error()))
		}
	})
}

// checkCredentials tries a write until the scheduler has accepted the credentials, which no poll puts to the test.
func (s *serving) checkCredentials(ctx context.Context, config realis.Config) {
	config.Logger, config.RetryFor = slog.New(slog.DiscardHandler), greetingRetries
	client, err := realis.New(config)
	if err != nil {
		s.credentials.Store(new(err.Error()))
		return
	}
	defer func() { _ = client.Close() }()
	for {
		// Which roles it may use depends on the work, so only a refusal of the account itself counts.
		err := client.DescheduleCron(ctx, unusedKey(framework.Aurora{Role: "substorm", Environment: "devel"}))
		refused, answered := errors.AsType[*realis.SchedulerError](err)
		switch {
		case answered && refused.HTTPStatus == http.StatusUnauthorized:
			s.credentials.Store(new("the cluster refuses the credentials: " + err.Error()))
		case err == nil || answered:
			s.credentials.Store(nil)
			return
		}
		if pause(ctx, credentialsInterval) != nil {
			return
		}
	}
}
