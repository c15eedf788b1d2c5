package sim

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/internal/report"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// scheduler is a model of Aurora, for batch jobs with maxTaskFailures 1 whose
// partitioned tasks are not rescheduled. Writes take a lock that is not fair. Reads
// take none, and so see writes half done.
type scheduler struct {
	w         *world
	jobs      []*job // those that have been created
	templates map[string]bool
	cronRuns  []*realis.TaskState

	locked  bool
	waiting []func()
	// term rises at each failover, which drops the requests under way.
	term      int
	downUntil time.Time
	dead      bool
	// offersBackAt is the end of a dip in the offers.
	offersBackAt time.Time
}

// job is the ground truth about a job's name, from the moment that it is stored.
type job struct {
	record.Launch
	// limit is its TaskRole's parallelism when it was stored.
	limit    int
	run      *run
	key      realis.JobKey
	storedAt time.Time
	storedBy *process
	// underWay means that its Framework had run something by then.
	underWay bool
	// task is what it was made from, and byUpdate says that an update was progressing then.
	task     *spec.Task
	byUpdate bool
	// leaving has the instances whose last kill was for an update.
	leaving map[int]bool

	sent bool
	// inFlight is set while its createJob may yet land.
	inFlight bool
	// refusal is the code that Aurora's refusal stands for.
	refusal int
	// unfenced has been denied its fence, so only the best effort is promised.
	unfenced bool

	home     *scheduler
	tasks    []*task // oldest first, those that Aurora has forgotten too
	active   int
	metadata []realis.Label
	// prunedAt is when Aurora last forgot one of its ended tasks.
	prunedAt time.Time
}

// task is an Aurora task, with what really became of it.
type task struct {
	job                 *job
	id, host            string
	instance, depth     int
	ancestor, successor *task
	status              realis.Status
	events              []realis.TaskEvent
	// gone means that Aurora has no record of it.
	gone bool

	// exit is how its process has ended, if it has.
	exit     *behaviour
	exitedAt time.Time
	// code and endedAt are what the controller should make of it, and endSeenAt is when Aurora first showed that.
	code               int
	endedAt, endSeenAt time.Time
	killingSince       time.Time
	killedByController bool
	partitionedSince   time.Time
	longestPartition   time.Duration
	counted            bool
	// flapped is the way in which it was taken away so quickly, and replaced, that no poll may see either.
	flapped realis.Status
	sandbox
	hearing
	life
}

func (t *task) String() string { return t.id }

func (t *task) index() int { return t.job.FirstIndex + t.instance }

func (t *task) ended() bool { return !t.endSeenAt.IsZero() }

func (t *task) active() bool { return !t.gone && !t.ended() }

func (t *task) interrupted() bool {
	return t.status == realis.StatusPreempting || t.status == realis.StatusDraining || t.status == realis.StatusRestarting
}

func (w *world) newScheduler() *scheduler {
	s := &scheduler{w: w, templates: map[string]bool{}}
	w.schedulers = append(w.schedulers, s)
	return s
}

func (s *scheduler) write(do func()) {
	switch {
	case s.dead:
	case s.locked:
		s.waiting = append(s.waiting, do)
	default:
		do()
	}
}

// hold keeps the lock until a time, and then finishes the write that has it.
func (s *scheduler) hold(until time.Time, finish func()) {
	s.locked = true
	s.w.at(until, func() {
		s.locked = false
		s.write(finish)
		for !s.locked && len(s.waiting) > 0 {
			i := s.w.rng.IntN(len(s.waiting))
			next := s.waiting[i]
			s.waiting = slices.Delete(s.waiting, i, i+1)
			s.write(next)
		}
	})
}

func (s *scheduler) block(until time.Time) { s.write(func() { s.hold(until, func() {}) }) }

func (s *scheduler) failOver(until time.Time) {
	s.term++
	s.downUntil = later(s.downUntil, until)
	s.block(until)
}

// die ends an ephemeral scheduler and its tasks.
func (s *scheduler) die() {
	s.dead = true
	for _, j := range s.jobs {
		for _, t := range j.tasks {
			s.forget(t)
		}
	}
}

func refuse(method string, code realis.Code, message string) error {
	return &realis.SchedulerError{Method: method, Code: code, Messages: []string{message}}
}

func (s *scheduler) exists(method string, j *job) error {
	if j.home == s && j.active > 0 || method == "createJob" && s.templates[j.Name] {
		return refuse(method, realis.CodeInvalidRequest, "Job "+j.Name+" already exists")
	}
	return nil
}

func (s *scheduler) createJob(j *job, reply func(error)) {
	w := s.w
	if err := s.exists("createJob", j); err != nil {
		if s.templates[j.Name] {
			w.note(fenceStopsLaunch)
		}
		reply(err)
		return
	}
	if w.hit(jobRefused) {
		j.refusal = pick(w.rng, spec.CodeQuotaExceeded, spec.CodeQuotaExceeded, spec.CodeJobRefused)
		message := "Insufficient resource quota: CPU quota exceeded by 1.00 core(s)"
		if j.refusal == spec.CodeJobRefused {
			message = "GPU resource support is disabled in this cluster."
		}
		reply(refuse("createJob", realis.CodeInvalidRequest, message))
		return
	}
	j.home, s.jobs = s, append(s.jobs, j)
	early, term := 0, s.term
	commit := func() {
		if s.term != term && early < j.Count { // the leader died before it had logged the write
			j.tasks, j.active = nil, 0
			return
		}
		for i := early; i < j.Count; i++ {
			s.newTask(j, i, nil)
		}
		j.checkLanding()
		j.run.checkRunsWithinShare()
		j.run.checkWithinCap()
		for _, t := range j.tasks {
			s.enqueue(t)
		}
		reply(nil)
	}
	if !w.hit(midWrite) {
		commit()
		return
	}
	for n := 1 + w.rng.IntN(j.Count); early < n; early++ {
		s.newTask(j, early, nil)
	}
	s.hold(w.window(10*ms, pick(w.rng, 2*second, 25*second)), commit)
}

// runCron runs a template once, under its job's key.
func (s *scheduler) runCron(key realis.JobKey) {
	t := &realis.TaskState{ID: fmt.Sprint("cron", s.w.events), Job: key, Status: realis.StatusRunning}
	t.Events = []realis.TaskEvent{{Time: s.w.now, Status: t.Status}}
	s.cronRuns = append(s.cronRuns, t)
	s.w.after(s.w.rng.span(ms, 2*second), func() {
		t.Status = realis.StatusFinished
		t.Events = append(t.Events, realis.TaskEvent{Time: s.w.now, Status: t.Status})
		s.w.after(s.w.keepFor, func() {
			s.cronRuns = slices.DeleteFunc(s.cronRuns, func(other *realis.TaskState) bool { return other == t })
		})
	})
}

func (s *scheduler) newTask(j *job, instance int, ancestor *task) *task {
	t := &task{job: j, instance: instance, ancestor: ancestor, status: realis.StatusInit}
	if ancestor != nil {
		t.depth, ancestor.successor = ancestor.depth+1, t
	}
	t.id = fmt.Sprintf("%s/%d#%d", j.Name, instance, t.depth)
	j.tasks = append(j.tasks, t)
	j.active++
	return t
}

func (s *scheduler) set(t *task, status realis.Status, message string) {
	if t.status == realis.StatusPartitioned {
		t.longestPartition = max(t.longestPartition, s.w.now.Sub(t.partitionedSince))
	}
	t.status = status
	t.events = append(t.events, realis.TaskEvent{Time: s.w.now, Status: status, Message: message})
	t.expectShown()
	if s.w.trace != nil {
		s.w.logf("aurora: %v is %s", t, status)
	}
}

// then does something to a task after a while, unless it has changed by then.
func (s *scheduler) then(t *task, wait time.Duration, do func()) {
	events := len(t.events)
	s.w.after(wait, func() {
		s.write(func() {
			if !t.gone && len(t.events) == events {
				do()
			}
		})
	})
}

// enqueue takes a task from PENDING to the end of its process.
func (s *scheduler) enqueue(t *task) {
	w := s.w
	s.set(t, realis.StatusPending, "")
	wait, longest := w.rng.span(10*ms, 2*second), second
	if t.ancestor != nil && t.ancestor.flapped != "" {
		wait, longest = 10*ms, 20*ms
	} else if w.hit(slowPlacement) {
		wait = w.rng.span(5*second, 30*second)
	}
	s.then(t, wait, func() {
		t.host = "agent"
		s.set(t, realis.StatusAssigned, "")
		s.then(t, w.rng.span(10*ms, longest/2), func() {
			s.set(t, realis.StatusStarting, "")
			t.makeSandbox()
			s.then(t, w.rng.span(10*ms, longest), func() { s.start(t) })
		})
	})
}

func (s *scheduler) start(t *task) {
	w := s.w
	if t.job.task.Env[flawVariable] == hangs {
		if t.status != realis.StatusStarting {
			s.set(t, realis.StatusStarting, "")
		}
		return
	}
	s.set(t, realis.StatusRunning, "")
	b := t.job.run.inTraining(t, t.job.run.behaviourOf(t), w.rng)
	if w.services {
		b = t.job.run.asService(t, w.rng)
	}
	b = t.withinLimit(b, w.rng)
	exitedAt, lag := w.now.Add(b.lasts), time.Duration(0)
	if isReported(b.code) {
		lag = w.rng.span(second, 3*second) // an exit code travels in a health check
	}
	if b.code == spec.CodeTimedOut {
		lag += pick(w.rng, stopGrace, w.rng.span(0, stopGrace))
	}
	lag += t.foresee(b, exitedAt)
	w.after(b.lasts+lag, func() {
		t.exit, t.exitedAt = &b, exitedAt
		s.write(func() {
			if t.active() && t.status != realis.StatusPartitioned {
				s.reportExit(t)
			}
		})
	})
}

func (s *scheduler) reportExit(t *task) {
	code, at, status, message := t.exit.code, s.w.now, realis.StatusFailed, "Task failed."
	switch {
	case code == spec.CodeSucceeded:
		status, message = realis.StatusFinished, "Task finished."
	case isReported(code):
		said := report.Report{Process: spec.MainProcess, ExitCode: code, Time: t.exitedAt}
		if code == spec.CodeTimedOut {
			said.Limit = report.Limit{Scope: report.OfTask, Seconds: *t.role().Task.TimeoutSeconds}
		}
		message = t.leave(said)
		if t.job.run.isGang() {
			at = t.exitedAt
		}
	case t.code != 0: // with no word from the process, whatever set out to end it is the cause
		code = t.code
	case code == spec.CodeUnhealthy:
		message = report.Format(report.Report{Unhealthy: true})
	case code == spec.CodeMemoryLimit:
		message = "Task used more memory than requested."
	}
	t.code, t.endedAt = code, at
	s.end(t, status, message, t.interrupted())
}

// lose ends a task as Mesos does, unasked.
func (s *scheduler) lose(t *task, status realis.Status, code int) {
	if status == realis.StatusKilled && t.status == realis.StatusPartitioned {
		return
	}
	if t.code == 0 {
		t.code = code
	}
	t.endedAt = s.w.now
	s.end(t, status, "", t.status != realis.StatusKilling)
}

func (s *scheduler) end(t *task, status realis.Status, message string, replaced bool) {
	w := s.w
	s.set(t, status, message)
	t.endSeenAt = w.now
	t.job.active--
	t.foreseeHearing()
	t.excuseInquiry()
	t.expectNoticed()
	s.mayDip()
	s.prune(t)
	switch {
	case !replaced:
	case !w.hit(midWrite):
		s.replace(t, nil)
	default:
		var next *task
		if w.rng.oneIn(3) {
			next = s.newTask(t.job, t.instance, t)
		}
		s.hold(w.window(10*ms, 5*second), func() { s.replace(t, next) })
	}
}

// replace finishes the making of a task's successor, which may be in INIT already.
func (s *scheduler) replace(t, next *task) {
	if next == nil {
		next = s.newTask(t.job, t.instance, t)
	}
	next.checkAlone()
	t.job.run.checkRunsWithinShare()
	t.job.run.checkWithinCap()
	if t.depth == 0 || !s.w.hit(throttled) {
		s.enqueue(next)
		return
	}
	s.set(next, realis.StatusThrottled, "")
	s.then(next, s.w.rng.span(5*second, 40*second), func() { s.enqueue(next) })
}

// interrupt sets out to end a task that is on an agent.
func (s *scheduler) interrupt(t *task, status realis.Status, code int) {
	if t.status == realis.StatusKilling || t.interrupted() && status != realis.StatusKilling {
		return
	}
	unreachable := t.status == realis.StatusPartitioned
	s.set(t, status, "")
	t.code = code
	if unreachable {
		s.lose(t, realis.StatusLost, code)
		return
	}
	wait, end := s.w.rng.span(10*ms, 4*second), realis.StatusKilled
	if t.flapped != "" {
		wait = 10 * ms
	} else if s.w.hit(slowKill) {
		wait, end = s.w.rng.span(10*second, 60*second), pick(s.w.rng, realis.StatusKilled, realis.StatusLost)
	}
	s.then(t, wait, func() { s.lose(t, end, code) })
}

// flap mostly takes a job's tasks away in the same manner, since only like records make room for each other unseen.
func (s *scheduler) flap(t *task) {
	ways := []realis.Status{realis.StatusLost, realis.StatusRestarting, realis.StatusDraining, realis.StatusPreempting}
	if t.flapped = ways[s.w.seed%4]; s.w.rng.oneIn(8) {
		t.flapped = pick(s.w.rng, ways...)
	}
	switch t.flapped {
	case realis.StatusRestarting:
		s.interrupt(t, t.flapped, spec.CodeKilledExternally)
	case realis.StatusDraining:
		s.interrupt(t, t.flapped, spec.CodeDrained)
	case realis.StatusPreempting:
		s.interrupt(t, t.flapped, spec.CodePreempted)
	default:
		s.lose(t, t.flapped, spec.CodeLost)
	}
}

func (s *scheduler) partition(t *task) {
	switch t.status {
	case realis.StatusAssigned, realis.StatusPartitioned:
	case realis.StatusStarting, realis.StatusRunning:
		was := t.status
		s.set(t, realis.StatusPartitioned, "")
		t.partitionedSince = s.w.now
		s.then(t, s.w.rng.span(second, 30*second), func() {
			switch {
			case t.exit != nil:
				s.reportExit(t)
			case was == realis.StatusStarting:
				s.start(t)
			default:
				s.set(t, realis.StatusRunning, "")
			}
		})
	default: // one that is being ended is given up on at once
		replaced := t.interrupted()
		s.set(t, realis.StatusPartitioned, "")
		t.partitionedSince, t.endedAt = s.w.now, s.w.now
		s.end(t, realis.StatusLost, "", replaced)
	}
}

func (s *scheduler) kill(t *task, byController bool) {
	if t.status == realis.StatusKilling {
		return
	}
	t.killingSince, t.killedByController = s.w.now, byController
	if t.host == "" {
		s.forget(t)
	} else {
		s.interrupt(t, realis.StatusKilling, spec.CodeKilledExternally)
	}
}

// killTasks kills the whole job when no instance is named.
func (s *scheduler) killTasks(j *job, instances []int, message string) {
	for _, t := range j.tasks {
		if j.home == s && t.active() && (len(instances) == 0 || slices.Contains(instances, t.instance)) {
			if j.leaving[t.instance] && s.finishesFirst(t) {
				continue
			}
			told := len(t.events)
			s.kill(t, true)
			if s.w.services && len(t.events) > told {
				t.events[told].Message = message
			}
		}
	}
}

func (s *scheduler) forget(t *task) {
	if t.gone {
		return
	}
	if t.active() {
		t.job.active--
	} else {
		t.job.prunedAt = s.w.now
	}
	t.gone = true
	s.w.logf("aurora: %v is forgotten", t)
}

// prune applies the history rules when a task has ended.
func (s *scheduler) prune(ended *task) {
	w := s.w
	w.after(w.keepFor, func() {
		s.write(func() {
			w.note(faults[prunedByAge].name)
			s.forget(ended)
		})
	})
	if !w.has(prunedByCount) || w.now.After(w.calm) { // so short a history would lose some task of every large job
		return
	}
	kept := slices.DeleteFunc(slices.Clone(ended.job.tasks), func(t *task) bool { return t.gone || !t.ended() })
	slices.SortStableFunc(kept, func(a, b *task) int { return a.endSeenAt.Compare(b.endSeenAt) })
	for _, t := range kept[:max(0, len(kept)-w.keepPerJob)] {
		if w.now.Sub(t.endSeenAt) >= second {
			w.note(faults[prunedByCount].name)
			s.forget(t)
		}
	}
}

// query answers in no useful order, as Aurora does.
func (s *scheduler) query(q realis.Query) (found []realis.TaskState) {
	asksFor := func(key realis.JobKey) bool {
		return (q.Role == "" || q.Role == realis.AllRoles || q.Role == key.Role) && (len(q.Jobs) == 0 || slices.Contains(q.Jobs, key))
	}
	asksAbout := func(status realis.Status) bool { return len(q.Statuses) == 0 || slices.Contains(q.Statuses, status) }
	for _, t := range s.cronRuns {
		if asksFor(t.Job) && asksAbout(t.Status) {
			found = append(found, *t)
		}
	}
	for _, j := range s.jobs {
		if !asksFor(j.key) {
			continue
		}
		for _, t := range j.tasks {
			if t.gone || !asksAbout(t.status) || q.Instances != nil && !slices.Contains(q.Instances, t.instance) {
				continue
			}
			shown := realis.TaskState{ID: t.id, Job: j.key, Instance: t.instance, Status: t.status, Host: t.host, Events: slices.Clip(t.events)}
			if shown.Metadata = j.metadata; t.ancestor != nil {
				shown.AncestorID = t.ancestor.id
			}
			found = append(found, shown)
		}
		if len(q.Jobs) > 0 && q.Statuses == nil && s.locked {
			s.noteHalfDone(j)
		}
	}
	if s.w.rng.oneIn(2) {
		slices.Reverse(found)
	}
	return found
}

// summarize is getJobSummary. A template has a summary even with no task.
func (s *scheduler) summarize(role string) (jobs []realis.JobCounts) {
	of := func(key realis.JobKey) *realis.JobCounts {
		i := slices.IndexFunc(jobs, func(c realis.JobCounts) bool { return c.Key == key })
		if i < 0 {
			i, jobs = len(jobs), append(jobs, realis.JobCounts{Key: key})
		}
		return &jobs[i]
	}
	for _, name := range slices.Sorted(maps.Keys(s.templates)) {
		if key := s.w.jobs[name].key; key.Role == role {
			of(key)
		}
	}
	tasks := s.query(realis.Query{Role: role})
	for i := range tasks {
		switch c := of(tasks[i].Job); tasks[i].Status {
		case "INIT", "PENDING", "THROTTLED":
			c.Pending++
		case "FINISHED", "KILLED":
			c.Finished++
		case "FAILED", "LOST":
			c.Failed++
		default:
			c.Active++
		}
	}
	return jobs
}

func (s *scheduler) noteHalfDone(j *job) {
	if len(j.tasks) > 0 && len(j.tasks) < j.Count {
		s.w.note(readPartOfJob)
	}
	for _, t := range j.tasks {
		if t.status == realis.StatusInit {
			s.w.note(readInit)
		} else if t.status == realis.StatusLost && t.killingSince.IsZero() && t.successor == nil {
			s.w.note(readBeforeSuccessor)
		}
	}
}
