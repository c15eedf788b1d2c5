package sim

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/engine"
	"github.com/substorm-dev/substorm/framework/internal/poll"
	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/internal/translate"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

const clusterName, userName = "model", "ann"

var background = framework.WithUser(context.Background(), framework.User{Name: userName})

// process is one controller. Once it is dead, what is left of its code runs on without effect.
type process struct {
	w         *world
	name      string
	server    bool // it is started again when it ends
	engine    *engine.Engine
	session   *store.Session
	scheduler *scheduler
	// claims has the names that it has claimed and not released, each with whether it still holds it.
	claims                 map[string]bool
	leading, hasLostClaims bool
	calls                  []*call
	alarm                  time.Time
	// born is when it started, and claimedAt when it last took something up.
	born, claimedAt time.Time

	answered func(error)
	replica

	dead, leaving bool
	// released must all be closed before a leaving process exits.
	released                                      []<-chan struct{}
	pausedUntil, diskFullUntil, unauthorizedUntil time.Time
}

func (p *process) String() string { return p.name }

func (w *world) newProcess(kind string) *process {
	w.started++
	p := &process{w: w, name: fmt.Sprint(kind, w.started), scheduler: w.cluster, claims: map[string]bool{}, born: w.now}
	view := p.openStore()
	session, err := view.Open(background, p.name)
	if err != nil {
		panic(err)
	}
	p.session = session
	config := engine.Config{
		Cluster: client{p}, ClusterName: clusterName,
		Store: faultyStore{view, p}, Session: faultySession{session, p}, IsStoreShared: w.leases,
		Now: func() time.Time { return w.now.Add(p.skew) }, Spawn: p.spawn, Translate: p.translate, ReadReport: p.readReport, ReadExit: p.readExit,
		PollInterval: w.poll, Retention: w.retention, Limits: w.limits, Classify: p.classifier(),
		Leading: func(leading bool) { p.leading = leading },
		Logger:  slog.New(slog.DiscardHandler), Stats: new(engine.Stats),
	}
	if w.cluster == nil {
		w.note(faults[ephemeralScheduler].name)
		p.scheduler, config.Scheduler = w.newScheduler(), p.name
	} else {
		config.Finder = poll.NewFinder(w.now.Add(p.skew + w.skewBetween()))
	}
	if w.queues != nil && kind == "serve" {
		config.Queues = w.queueConfig()
	}
	if w.plant.config != nil {
		w.plant.config(&config)
	}
	p.engine = engine.New(background, config)
	w.processes = append(w.processes, p)
	w.logf("%v starts", p)
	return p
}

// serve starts a controller that drives everything, or waits to.
func (w *world) serve() {
	if w.now.Before(w.deserted) {
		w.at(w.deserted, w.serve)
		return
	}
	p := w.newProcess("serve")
	p.server = true
	p.turn(func() { p.engine.Serve(true) })
}

// drive starts a controller for one Framework, which exits when that is complete.
// answered is called once, with the error of Drive or of the controller's end before that.
func (w *world) drive(key string, prepare func() error, answered func(error)) {
	p := w.newProcess("run")
	p.answered = answered
	prepareIfAlive := func() error {
		if p.dead {
			return store.ErrClosed
		}
		return prepare()
	}
	p.turn(func() {
		p.engine.Drive(background, key, prepareIfAlive, func(released <-chan struct{}, err error) {
			if err == nil {
				p.released = append(p.released, released)
				if w.queues != nil { // it has none, so it must hand back what needs admission
					w.at(w.window(second, 30*second), p.shutDown)
				}
			}
			p.leaving = true
			p.answer(err)
		})
	})
}

func (p *process) answer(err error) {
	if answered := p.answered; answered != nil {
		p.answered = nil
		answered(err)
	}
}

func (w *world) adopt(key string) {
	w.drive(key, func() error { return nil }, func(err error) {
		if errors.Is(err, store.ErrClaimed) {
			w.note(secondRunRefused)
		}
	})
}

// desert ends every controller, and starts none for a while.
func (w *world) desert(lasts time.Duration) {
	w.deserted = later(w.deserted, w.now.Add(lasts))
	w.trouble(lasts)
	for _, p := range slices.Clone(w.processes) {
		p.exit()
	}
}

func (p *process) whenAwake(do func()) {
	if p.w.now.Before(p.pausedUntil) {
		p.w.at(p.pausedUntil, func() { p.whenAwake(do) })
		return
	}
	do()
}

// turn is one round of engine.Loop.
func (p *process) turn(do func()) {
	p.whenAwake(func() {
		if p.dead {
			return
		}
		do()
		if next := p.engine.Pass().Add(-p.skew); !next.Equal(p.alarm) {
			p.alarm = next
			p.w.at(next, func() {
				if p.alarm.Equal(next) {
					p.alarm = time.Time{}
					p.turn(func() {})
				}
			})
		}
		for _, c := range slices.Clone(p.calls) {
			if c.ctx.Err() != nil {
				p.finish(c, c.unanswered())
			}
		}
		if p.released = slices.DeleteFunc(p.released, isClosed); p.leaving && len(p.released) == 0 {
			p.exit()
		}
	})
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func (p *process) spawn(work func() func()) {
	w := p.w
	spawned := w.now
	// Only requests and slow store calls take time, so that timers can be checked to the millisecond.
	w.after(0, func() {
		p.whenAwake(func() {
			w.begin(func() {
				w.current.spawned, w.current.isSync = spawned, false
				done := work()
				w.after(0, func() { p.turn(done) })
			})
		})
	})
}

// mayStumble lets a process crash or be paused just before or after a worker's request.
func (p *process) mayStumble(scale float64) {
	w := p.w
	switch {
	case p.dead:
	case w.hitAt(crashAtRequest, scale):
		p.crash()
	case w.hitAt(cutOff, scale):
		p.cutOff()
	case w.hitAt(claimsLost, scale):
		p.loseClaims()
		if w.rng.oneIn(2) {
			return
		}
		fallthrough
	case w.hitAt(pause, scale):
		k := w.current
		p.pause()
		p.whenAwake(func() { w.resume(k) })
		k.suspend()
	}
}

func (p *process) pause() {
	p.pausedUntil = later(p.pausedUntil, p.w.window(second, time.Minute))
	p.fallSilent(p.pausedUntil)
}

func (p *process) crash() {
	p.w.trouble(0)
	p.hasCrashed = true
	p.exit()
}

func (p *process) shutDown() {
	if p.w.cluster == nil {
		p.crash() // its tasks die with it either way
		return
	}
	p.w.trouble(2 * second)
	p.turn(func() { p.leaving, p.released = true, p.engine.Retire() })
}

func (p *process) exit() {
	w := p.w
	if p.dead {
		return
	}
	w.logf("%v ends", p)
	p.dead = true
	w.processes = slices.DeleteFunc(w.processes, func(other *process) bool { return other == p })
	if w.leases {
		p.endLease()
	} else {
		check(p.session.Close())
	}
	if w.cluster == nil {
		p.scheduler.die()
	}
	for len(p.calls) > 0 {
		p.finish(p.calls[0], p.calls[0].unanswered())
	}
	p.answer(store.ErrClosed)
	if p.server {
		w.at(w.window(10*ms, pick(w.rng, second, 25*second)), w.serve)
	}
}

func (p *process) translate(_ context.Context, f *spec.Framework, l record.Launch, _ string) (realis.Job, error) {
	key := realis.JobKey{Role: f.Spec.Aurora.Role, Environment: f.Spec.Aurora.Environment, Name: l.Name}
	j := client{p}.job(key)
	if j.run.ailment == cannotTranslate {
		return realis.Job{}, errors.New("a file cannot be read")
	}
	if !p.dead && j.Launch != l {
		p.w.fail(storedFirst, "%v launches %+v, and has stored %+v", p, l, j.Launch)
	}
	if digest := f.Spec.TaskDigest(f.Spec.TaskRole(l.TaskRole)); digest != l.TaskVersion.Digest {
		p.w.fail(versions, "%s is made from the task %s, and says %+v", l.Name, digest, l.TaskVersion)
	}
	return realis.Job{Key: key, Instances: l.Count, Task: realis.TaskConfig{Metadata: translate.Labels(f, l)}}, nil
}
