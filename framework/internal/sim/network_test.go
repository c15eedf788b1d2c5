package sim

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// client is a process's way to the scheduler. It fails in the four ways that realis.Client does.
type client struct{ *process }

// request is one call to the scheduler.
type request struct {
	method string
	job    *job // nil for a poll
	write  bool
	// check runs as the request leaves, and apply at the scheduler.
	check func()
	apply func(reply func(error))
}

func (r *request) String() string {
	if r.job == nil {
		return r.method
	}
	return r.method + " " + r.job.Name
}

// unanswered is the error of a request that has left and got no answer.
func (r *request) unanswered() error {
	if r.write {
		return realis.ErrOutcomeUnknown
	}
	return realis.ErrUnavailable
}

// flying notes whether a createJob may yet land.
func (r *request) flying(may bool) {
	if r.method == "createJob" {
		r.job.inFlight = may
	}
}

// call is a request that a worker waits for.
type call struct {
	*request
	ctx    context.Context
	worker *worker
	over   bool
	err    error
}

func (p *process) finish(c *call, err error) {
	if c.over {
		return
	}
	c.over, c.err = true, err
	p.calls = slices.DeleteFunc(p.calls, func(other *call) bool { return other == c })
	p.w.after(0, func() { p.whenAwake(func() { p.w.resume(c.worker) }) })
}

func (c client) send(ctx context.Context, r *request) error {
	w, p := c.w, c.process
	// Polls are many and change nothing, so they get less of the faults.
	scale := 1.0
	if r.job == nil {
		scale = 0.15
	} else if !r.write {
		scale = 0.5
	}
	p.mayStumble(scale)
	if p.dead || ctx.Err() != nil {
		return realis.ErrUnavailable
	}
	w.logf("%v sends %v", p, r)
	r.check()
	waiting := &call{request: r, ctx: ctx, worker: w.current}
	p.calls = append(p.calls, waiting)
	p.transmit(waiting, scale)
	if !w.current.suspend() {
		return realis.ErrUnavailable
	}
	if waiting.err != nil {
		w.logf("%v: %v: %v", p, r, waiting.err)
	}
	p.mayStumble(scale)
	return waiting.err
}

func (p *process) transmit(c *call, scale float64) {
	w, s := p.w, p.scheduler
	answer := func(err error) { w.after(w.rng.span(ms, 20*ms), func() { p.finish(c, err) }) }
	strikes := func(f fault) bool {
		struck := w.hitAt(f, scale)
		if struck {
			w.trouble(0)
		}
		return struck
	}
	w.after(w.timeout, func() { p.finish(c, c.unanswered()) })
	transit := w.rng.span(ms, 20*ms)
	switch {
	case w.now.Before(s.downUntil):
		w.after(w.rng.span(ms, w.timeout-ms), func() { p.finish(c, realis.ErrUnavailable) })
		return
	case c.write && w.now.Before(p.unauthorizedUntil):
		if c.method == "createJob" && !c.job.underWay {
			c.job.refusal = spec.CodeJobRefused
		}
		answer(&realis.SchedulerError{Method: c.method, Code: realis.CodeAuthFailed, HTTPStatus: http.StatusUnauthorized})
		return
	case c.job != nil && c.job.run.ailment == requestsHang, strikes(requestLost):
		return
	case c.write && strikes(requestLate):
		transit = w.rng.span(second, pick(w.rng, 30*second, 30*second, 2*time.Minute, fenceLife-5*time.Minute))
	case strikes(replyLost):
		answer = func(error) {}
	case strikes(replySlow):
		answer = func(err error) { w.after(w.rng.span(second, w.timeout), func() { p.finish(c, err) }) }
	case strikes(serverError):
		answer(c.unanswered())
		if answer = func(error) {}; w.rng.oneIn(2) {
			return
		}
	case c.write && strikes(requestDoubled):
		answer = p.double(c, answer)
	}
	p.deliver(c.request, transit, answer)
}

// double has a proxy send a request twice. A second createJob follows the first at once:
// one that came after the job had ended would run it again, and no client could prevent that.
func (p *process) double(c *call, answer func(error)) func(error) {
	if c.method != "createJob" {
		p.deliver(c.request, p.w.rng.span(ms, time.Minute), func(error) {})
		return answer
	}
	return func(err error) {
		if err == nil {
			err = p.scheduler.exists(c.method, c.job)
		}
		answer(err)
	}
}

func (p *process) deliver(r *request, transit time.Duration, answer func(error)) {
	w, s := p.w, p.scheduler
	r.flying(true)
	w.after(transit, func() {
		if s.dead || w.now.Before(s.downUntil) {
			r.flying(false)
			return
		}
		if !r.write {
			r.apply(answer)
			return
		}
		term := s.term
		s.write(func() {
			if r.flying(false); s.term != term {
				return
			}
			if w.logf("aurora takes %v", r); p.dead {
				w.note(landsAfterCrash)
			}
			r.apply(answer)
		})
	})
}

func (c client) job(key realis.JobKey) *job {
	j := c.w.jobs[key.Name]
	if j == nil || j.key != key {
		if !c.dead {
			c.w.fail(storedFirst, "%v asks about %v, which was never stored", c.process, key)
		}
		return &job{run: c.w.runs[0]}
	}
	return j
}

func (c client) CreateJob(ctx context.Context, config realis.Job) error {
	j := c.job(config.Key)
	var labels []realis.Label
	for _, key := range slices.Sorted(maps.Keys(config.Task.Metadata)) {
		labels = append(labels, realis.Label{Key: key, Value: config.Task.Metadata[key]})
	}
	return c.send(ctx, &request{
		method: "createJob", job: j, write: true,
		check: func() { j.checkLaunch(c.process) },
		apply: func(reply func(error)) {
			j.metadata = labels
			c.scheduler.createJob(j, reply)
		},
	})
}

func (c client) KillJob(ctx context.Context, key realis.JobKey, _ string) (bool, error) {
	return c.kill(ctx, c.job(key), nil, "")
}

func (c client) KillInstances(ctx context.Context, key realis.JobKey, instances []int, message string) (bool, error) {
	if len(instances) == 0 {
		return false, nil
	}
	return c.kill(ctx, c.job(key), slices.Clone(instances), message)
}

func (c client) kill(ctx context.Context, j *job, instances []int, message string) (found bool, err error) {
	err = c.send(ctx, &request{
		method: "killTasks", job: j, write: true,
		check: func() { j.checkKill(c.process, instances) },
		apply: func(reply func(error)) {
			if j.run.ailment == killsRefused {
				reply(refuse("killTasks", realis.CodeJobUpdating, "Job is currently updating"))
				return
			}
			found = j.active > 0
			c.scheduler.killTasks(j, instances, message)
			reply(nil)
		},
	})
	return found, err
}

// cron makes a call that some clusters deny, either themselves or by a proxy.
func (c client) cron(ctx context.Context, method string, j *job, check func(), apply func() error) error {
	return c.send(ctx, &request{method: method, job: j, write: true, check: check, apply: func(reply func(error)) {
		if !c.w.has(cronDenied) {
			reply(apply())
			return
		}
		c.w.note(faults[cronDenied].name)
		j.unfenced = true
		reply(&realis.SchedulerError{Method: method, Code: realis.CodeAuthFailed, HTTPStatus: c.w.denialStatus})
	}})
}

func (c client) ScheduleCron(ctx context.Context, config realis.Job) error {
	const method = "scheduleCronJob"
	j, s := c.job(config.Key), c.scheduler
	return c.cron(ctx, method, j, func() { j.checkFence(c.process) }, func() error {
		if err := s.exists(method, j); err != nil && !s.templates[j.Name] {
			c.w.note(fenceFindsJob)
			return err
		}
		if s.templates[j.Name] = true; c.w.hit(fenceFires) {
			s.runCron(j.key)
		}
		return nil
	})
}

func (c client) DescheduleCron(ctx context.Context, key realis.JobKey) error {
	j := c.job(key)
	return c.cron(ctx, "descheduleCronJob", j, j.checkUnfence, func() error {
		if c.scheduler.templates[j.Name] {
			c.w.note(fenceRemoved)
		}
		delete(c.scheduler.templates, j.Name)
		return nil
	})
}

// ask makes a read, whose answer is found at the scheduler.
func ask[T any](ctx context.Context, c client, method string, q realis.Query, find func() T) (answer T, err error) {
	var found T
	r := &request{method: method, check: func() { c.checkQuery(q) }, apply: func(reply func(error)) {
		found = find()
		reply(nil)
	}}
	if len(q.Jobs) == 1 && q.Statuses == nil {
		r.job = c.job(q.Jobs[0])
	}
	if err := c.send(ctx, r); err != nil {
		return answer, fmt.Errorf("reading tasks: %w", err)
	}
	return found, nil
}

func (c client) PollTasks(ctx context.Context, q realis.Query) (realis.TaskPoll, error) {
	return ask(ctx, c, "getTasks", q, func() realis.TaskPoll {
		tasks := c.scheduler.query(q)
		return realis.TaskPoll{Tasks: tasks, Bytes: len(tasks) * c.w.taskBytes}
	})
}

func (c client) PollTasksInParts(ctx context.Context, q realis.Query, take func([]realis.TaskState, bool)) (int, error) {
	reply, err := c.PollTasks(ctx, q)
	return inParts(reply, take), err
}

// inParts gives a reply as if it had broken off halfway and been asked for again.
func inParts(reply realis.TaskPoll, take func(tasks []realis.TaskState, first bool)) (bytes int) {
	half := len(reply.Tasks) / 2
	take(reply.Tasks[:half], true)
	take(reply.Tasks[:half], true)
	take(reply.Tasks[half:], false)
	return reply.Bytes
}

func (c client) PollJobs(ctx context.Context, role string) (realis.JobPoll, error) {
	const jobBytes = 4000
	return ask(ctx, c, "getJobSummary", realis.Query{Role: role}, func() realis.JobPoll {
		c.w.note(polledByCounts)
		jobs := c.scheduler.summarize(role)
		return realis.JobPoll{Jobs: jobs, Bytes: len(jobs) * jobBytes}
	})
}

func (c client) Roles(ctx context.Context) ([]realis.RoleSummary, error) {
	return ask(ctx, c, "getRoleSummary", realis.Query{}, func() (roles []realis.RoleSummary) {
		for _, role := range auroraRoles {
			summary := realis.RoleSummary{Role: role}
			for _, job := range c.scheduler.summarize(role) {
				if job == (realis.JobCounts{Key: job.Key}) {
					summary.CronJobs++
				} else {
					summary.Jobs++
				}
			}
			roles = append(roles, summary)
		}
		return roles
	})
}

func (c client) PendingReasons(ctx context.Context, q realis.Query) (map[string]string, error) {
	q.Statuses = []realis.Status{realis.StatusPending}
	pending, err := c.PollTasks(ctx, q)
	if err != nil {
		return nil, err
	}
	reasons := map[string]string{}
	for i := range pending.Tasks {
		reasons[pending.Tasks[i].ID] = "Insufficient: CPU"
	}
	return reasons, nil
}
