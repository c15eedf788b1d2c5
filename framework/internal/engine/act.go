package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/async"
	"github.com/substorm-dev/substorm/framework/internal/policy"
	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/internal/roster"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/internal/translate"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

const (
	// maxBatch bounds the kills and the fences that are sent between two steps, and the fences that are removed in a minute.
	maxBatch = 64
	// maxHold bounds the pause after writes that failed.
	maxHold = 30 * time.Second
)

// write is one request about a job. send returns a Result for a definite answer,
// and an error if something is amiss; it may return both.
type write struct {
	job    string
	launch bool
	send   func() (*policy.Result, error)
}

func (d *driver) hasWrites(out *policy.Output) bool {
	return len(out.Kills)+len(out.Fences)+len(out.Launches) > 0 || d.mustListen()
}

// act sends what a stored step has asked for, or waits for a turn to.
func (d *driver) act(out *policy.Output) {
	switch hasWrites := d.hasWrites(out); {
	case hasWrites && d.turn == hasTurn:
		d.endTurn()
		d.send(out)
	case hasWrites || out.Held:
		d.awaitTurn()
	case d.writeTrouble != "":
		d.writeTrouble = ""
		d.Wake()
	}
}

// send makes a step's writes, one after another.
func (d *driver) send(out *policy.Output) {
	e := d.engine
	var writes []write
	for _, kill := range out.Kills[:min(len(out.Kills), maxBatch)] {
		writes = append(writes, d.kill(kill))
	}
	for _, job := range out.Fences[:min(len(out.Fences), maxBatch)] {
		writes = append(writes, d.fence(job))
	}
	for _, launch := range out.Launches {
		writes = append(writes, d.launch(launch))
	}
	ends := make([]func(), len(writes))
	for i, w := range writes {
		ends[i] = d.freshness.BeginWrite(w.job)
	}
	d.writing.Busy = true
	d.wakeBy(e.Now().Add(async.SlowAfter))
	listen, previous := d.mustListen(), d.record.Ledger.Endpoint
	e.writes.Spawn(func() func() {
		results, took, err := d.sendAll(writes)
		finished := e.Now()
		listening := func() {}
		if listen && err == nil {
			_, err = d.writing.Time(e.Now, func() (err error) {
				listening, err = d.listen(previous)
				return err
			})
		}
		return func() {
			e.turns.pace.charge(took, async.Sooner(finished, e.Now()))
			d.WhenIdle(func() {
				listening()
				for _, end := range ends {
					end()
				}
				d.finishWrites(results, err)
			})
		}
	})
}

// sendAll goes on past a refusal, which concerns one job, and stops at any other failure.
// It also returns how long the answers took to come. It blocks on the scheduler.
func (d *driver) sendAll(writes []write) (results []policy.Result, answered time.Duration, trouble error) {
	stopped := false
	for _, w := range writes {
		if stopped || d.retired.Load() || d.ctx.Err() != nil {
			if w.launch {
				results = append(results, policy.Result{Job: w.job, Kind: policy.NotSent})
			}
			continue
		}
		var result *policy.Result
		took, err := d.writing.Time(d.engine.Now, func() (err error) {
			result, err = w.send()
			return err
		})
		if result != nil {
			results = append(results, *result)
		}
		if err == nil {
			answered += took
		} else {
			trouble = err
			stopped = refusal(err) == nil
		}
	}
	return results, answered, trouble
}

func (d *driver) finishWrites(results []policy.Result, err error) {
	e := d.engine
	d.writing.Busy = false
	d.results = append(d.results, results...)
	switch {
	case d.state == dropped:
		return
	case errors.Is(err, store.ErrClaimLost):
		d.storeFailed(err)
		return
	case err == nil:
		d.writeTrouble, d.writeFailures = "", 0
	default:
		if d.writeTrouble == "" && e.ctx.Err() == nil {
			d.log.WarnContext(d.ctx, "a request failed", "error", err.Error())
		}
		d.writeTrouble = err.Error()
		d.holdUntil = e.Now().Add(min(maxHold, e.PollInterval<<min(d.writeFailures, 10)))
		d.writeFailures++
		e.Stats.update(func(s *Counts) { s.WriteErrors++ })
	}
	d.advance()
}

// checkClaim comes just before each write to Aurora. The claim can still be lost before the write leaves,
// but that makes it no more than a late request, of a step that was stored while the claim was held.
func (d *driver) checkClaim() error { return d.engine.Session.Check(d.ctx, d.key) }

func refusal(err error) *realis.SchedulerError {
	refused, _ := errors.AsType[*realis.SchedulerError](err)
	return refused
}

func (d *driver) launch(l record.Launch) write {
	e := d.engine
	f := &spec.Framework{Metadata: d.record.Framework.Metadata, Spec: d.record.SpecFor(l.TaskRole, l.TaskVersion)}
	attempt, endpoint := &d.record.Framework.Status.AttemptStatus, d.endpoint
	if role := f.Spec.TaskRole(l.TaskRole); role != nil {
		f.Status.AttemptStatus.TaskRoleStatuses = serverStatuses(role, d.record.Tasks)
	}
	hasRun := attempt.ID > 0 || !attempt.RunTime.IsZero()
	return write{job: l.Name, launch: true, send: func() (*policy.Result, error) {
		result := &policy.Result{Job: l.Name, Kind: policy.NotSent}
		job, err := e.Translate(d.ctx, f, l, endpoint)
		if err != nil {
			return result, fmt.Errorf("making job %s: %w", l.Name, err)
		}
		if err := d.checkClaim(); err != nil {
			return result, err
		}
		e.Stats.update(func(s *Counts) { s.Launches++ })
		err = e.Cluster.CreateJob(d.ctx, job)
		switch refused := refusal(err); {
		case err == nil:
			result.Kind = policy.Created
		case errors.Is(err, realis.ErrJobExists):
			// Nobody else has this name, so something on the way must have sent the request twice.
			return nil, err
		case errors.Is(err, realis.ErrAuth) && hasRun, errors.Is(err, realis.ErrUnavailable):
			// Work under way is not failed for a controller that was restarted with the wrong credentials.
			return result, err
		case refused != nil && slices.ContainsFunc(refused.Messages, isAboutQuota):
			result.Kind, result.Message = policy.OverQuota, strings.Join(refused.Messages, "; ")
		case refused != nil, errors.Is(err, realis.ErrInvalid):
			result.Kind, result.Message = policy.Refused, strings.TrimPrefix(err.Error(), "the scheduler refused createJob: ")
		default:
			return nil, err
		}
		return result, nil
	}}
}

func isAboutQuota(message string) bool {
	return strings.HasPrefix(message, "Insufficient resource quota")
}

func (d *driver) kill(kill policy.Kill) write {
	e := d.engine
	key, message := d.freshness.JobKey(kill.Job), kill.Message
	return write{job: kill.Job, send: func() (*policy.Result, error) {
		if err := d.checkClaim(); err != nil {
			return nil, err
		}
		e.Stats.update(func(s *Counts) { s.Kills++ })
		var err error
		if kill.Whole {
			_, err = e.Cluster.KillJob(d.ctx, key, message)
		} else {
			_, err = e.Cluster.KillInstances(d.ctx, key, kill.Instances, message)
		}
		if err != nil {
			return nil, err
		}
		return &policy.Result{Job: kill.Job, Kind: policy.KillAccepted, Instances: kill.Instances}, nil
	}}
}

func (d *driver) fence(job string) write {
	e := d.engine
	template, owner := translate.Fence(d.freshness.JobKey(job)), d.record.Framework.Metadata
	return write{job: job, send: func() (*policy.Result, error) {
		due := e.Now().Add(policy.LateWrite)
		if err := d.noteFence(template.Key, due); err != nil {
			return nil, err
		}
		if err := d.checkClaim(); err != nil {
			return nil, err
		}
		template.Task.Metadata = translate.FenceLabels(&owner, due)
		e.Stats.update(func(s *Counts) { s.Fences++ })
		switch err := e.Cluster.ScheduleCron(d.ctx, template); {
		case err == nil:
			return &policy.Result{Job: job, Kind: policy.FenceAccepted}, nil
		case errors.Is(err, realis.ErrJobExists):
			return &policy.Result{Job: job, Kind: policy.Created}, nil
		case deniesCron(err):
			d.log.WarnContext(d.ctx, "the cluster refuses the fence, so a late launch can only be killed, not prevented", "job", job, "error", err)
			return &policy.Result{Job: job, Kind: policy.FenceRefused}, nil
		default:
			return nil, err
		}
	}}
}

// mustListen reports whether a Framework's tasks need to reach the controller and cannot yet.
func (d *driver) mustListen() bool {
	if d.endpoint != "" || d.engine.Listen == nil {
		return false
	}
	f := &d.record.Framework
	return translate.NeedsController(&f.Spec) || slices.ContainsFunc(f.Status.Updates, func(u spec.UpdateStatus) bool {
		earlier := d.record.EarlierWith(u.TaskRole, u.From.Digest)
		return u.State != spec.UpdateComplete && earlier != nil && translate.NeedsController(earlier)
	})
}

// listen may block. It returns what is then to be done on the Engine's goroutine.
func (d *driver) listen(previous string) (done func(), err error) {
	endpoint, release, err := d.engine.Listen(d.ctx, previous)
	if err != nil {
		return func() {}, err
	}
	// The Engine may have stopped before it hears of the listener, so the driver's context ends that too.
	release = sync.OnceFunc(release)
	context.AfterFunc(d.ctx, release)
	if err := d.ctx.Err(); err != nil {
		release() // Close waits for this goroutine, and not for that one
		return func() {}, err
	}
	return func() { d.endpoint, d.stopListening = endpoint, release }, nil
}

// mostCopied is more servers than a job has room to carry the addresses of.
const mostCopied = 1024

// serverStatuses returns a copy of the statuses of a TaskRole's [roster.Servers], for another goroutine to read. It returns none if they are many.
func serverStatuses(role *spec.TaskRole, byRole map[string]*record.Tasks) (copies []spec.TaskRoleStatus) {
	tasks := 0
	for _, name := range roster.Servers(role) {
		if servers := byRole[name]; servers != nil {
			if tasks += servers.Len(); tasks > mostCopied {
				return nil
			}
			copies = append(copies, spec.TaskRoleStatus{Name: name, TaskStatuses: servers.All()})
		}
	}
	return copies
}
