package engine

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/policy"
	"github.com/substorm-dev/substorm/framework/internal/record"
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

// act sends what a stored step has asked for, one request after another.
func (e *Engine) act(d *driver, out *policy.Output, now time.Time) {
	listen := e.mustListen(d)
	if len(out.Kills)+len(out.Fences)+len(out.Launches) == 0 && !out.Held && !listen {
		if d.writeTrouble != "" {
			d.writeTrouble = ""
			e.wakeAt(d, now)
		}
		return
	}
	if len(out.Launches) == 0 && !e.mayWrite(d, now) {
		e.line.join(d)
		return
	}
	var writes []write
	for _, kill := range out.Kills[:min(len(out.Kills), maxBatch)] {
		writes = append(writes, e.kill(d, kill))
	}
	for _, job := range out.Fences[:min(len(out.Fences), maxBatch)] {
		writes = append(writes, e.fence(d, job))
	}
	for _, launch := range out.Launches {
		writes = append(writes, e.launch(d, launch))
	}
	watches := make([]*watch, len(writes))
	for i, w := range writes {
		watches[i] = d.watches[w.job]
		watches[i].writing, watches[i].stale = true, true
		watches[i].writes++
	}
	d.writing.busy = true
	e.wakeBy(d, now.Add(slowAfter))
	previous := d.record.Ledger.Endpoint
	e.spawn(&e.writes, func() func() {
		results, took, err := e.sendAll(d, writes)
		end := e.Now()
		listening := func() {}
		if listen && err == nil {
			_, err = d.writing.time(e.Now, func() (err error) {
				listening, err = e.listen(d, previous)
				return err
			})
		}
		return func() {
			listening()
			e.pace.charge(took, sooner(end, e.Now()))
			for _, w := range watches {
				w.writing = false
				w.writes++
			}
			e.finishWrites(d, results, err)
		}
	})
}

// sendAll goes on past a refusal, which concerns one job, and stops when the scheduler does not answer.
// It also returns how long the answers took to come.
func (e *Engine) sendAll(d *driver, writes []write) (results []policy.Result, answered time.Duration, trouble error) {
	stopped := false
	for _, w := range writes {
		if stopped || d.retiring.Load() || d.ctx.Err() != nil {
			if w.launch {
				results = append(results, policy.Result{Job: w.job, Kind: policy.NotSent})
			}
			continue
		}
		var result *policy.Result
		took, err := d.writing.time(e.Now, func() (err error) {
			result, err = w.send()
			return err
		})
		if result != nil {
			results = append(results, *result)
		}
		if err == nil {
			answered += took
		}
		if err != nil {
			trouble, stopped = err, refusal(err) == nil
		}
	}
	return results, answered, trouble
}

func (e *Engine) finishWrites(d *driver, results []policy.Result, err error) {
	d.writing.busy = false
	if d.dropped {
		return
	}
	if errors.Is(err, store.ErrClaimLost) {
		e.storeFailed(d, err, e.Now())
		return
	}
	d.results = append(d.results, results...)
	if err == nil {
		d.writeTrouble, d.writeFailures = "", 0
	} else {
		if d.writeTrouble == "" {
			d.log.Warn("a request failed", "error", err)
		}
		d.writeTrouble = err.Error()
		d.holdUntil = e.Now().Add(min(maxHold, e.PollInterval<<min(d.writeFailures, 10)))
		d.writeFailures++
		e.Stats.update(func(s *Counts) { s.WriteErrors++ })
	}
	e.step(d, nil)
}

func refusal(err error) *realis.SchedulerError {
	refused, _ := errors.AsType[*realis.SchedulerError](err)
	return refused
}

func (e *Engine) launch(d *driver, l record.Launch) write {
	f := &spec.Framework{Metadata: d.record.Framework.Metadata, Spec: d.record.Framework.Spec}
	attempt, endpoint := &d.record.Framework.Status.AttemptStatus, d.endpoint
	hasRun := attempt.ID > 0 || !attempt.RunTime.IsZero()
	return write{job: l.Name, launch: true, send: func() (*policy.Result, error) {
		result := &policy.Result{Job: l.Name, Kind: policy.NotSent}
		job, err := e.Translate(d.ctx, f, l, endpoint)
		if err != nil {
			return result, fmt.Errorf("making job %s: %w", l.Name, err)
		}
		if err := e.Session.Check(d.ctx, d.key); err != nil {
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

func (e *Engine) kill(d *driver, kill policy.Kill) write {
	key, message := d.jobKey(kill.Job), kill.Message
	return write{job: kill.Job, send: func() (*policy.Result, error) {
		if err := e.Session.Check(d.ctx, d.key); err != nil {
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

func (e *Engine) fence(d *driver, job string) write {
	template, owner := translate.Fence(d.jobKey(job)), d.record.Framework.Metadata
	return write{job: job, send: func() (*policy.Result, error) {
		due := e.Now().Add(policy.LateWrite)
		if err := e.noteFence(d, template.Key, due); err != nil {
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
			d.log.Warn("the cluster refuses the fence, so a late launch can only be killed, not prevented", "job", job, "error", err)
			return &policy.Result{Job: job, Kind: policy.FenceRefused}, nil
		default:
			return nil, err
		}
	}}
}

// mustListen reports whether a Framework's tasks need to reach the controller and cannot yet.
func (e *Engine) mustListen(d *driver) bool {
	return d.endpoint == "" && e.Listen != nil && translate.NeedsController(&d.record.Framework.Spec)
}

// listen runs within work, and returns what to do on the Engine's goroutine.
func (e *Engine) listen(d *driver, previous string) (done func(), err error) {
	endpoint, release, err := e.Listen(d.ctx, previous)
	if err != nil {
		return func() {}, err
	}
	return func() {
		if d.dropped {
			release()
			return
		}
		d.endpoint, d.stopListening = endpoint, release
	}, nil
}
