package sim

import (
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

type fault int

// The faults before firstTelling must not show in a Framework's verdict.
const (
	crash fault = iota
	crashAtSave
	crashAtRequest
	pause
	shutdown
	secondRun
	saveFails
	saveFailsLate
	storeFails
	diskFull
	requestLost
	requestLate
	requestDoubled
	replyLost
	replySlow
	serverError
	outage
	writeLockHeld
	midWrite
	slowPlacement
	slowKill
	fenceFires
	oneInTrouble
	offersDip

	taskLost
	taskFlaps
	taskPartitioned
	taskPreempted
	taskDrained
	taskRestarted
	taskKilled
	taskKilledByMesos
	throttled
	jobRefused
	wrongCredentials
	prunedByCount
	prunedByAge
	longAbsence
	cronDenied
	ephemeralScheduler
	userScales
	userChangesRoles
	userStops
	userSuspends
	userDeletes
	userReusesName
	queuesReloaded

	// Only some seeds have these, since the wait for an observer excuses a Framework from being prompt.
	observerLate
	observerDown
	codeLost
	storeRestored
	claimsLost
	storeSlow
	programSlow
	programFails
	// Only services have these.
	userUpdates
	userRestarts
	userRollsBack
	// Only arrays have this.
	userCaps
	// Only the seeds that are picked for it have this.
	userRetries
	// Only replicas have these.
	cutOff
	commitLate
	clocksSkewed
	faultCount

	firstTelling = taskLost
)

// faults has each one's name and its usual chance at each opportunity. Those with
// the chance 1 are properties of a cluster.
var faults = [faultCount]struct {
	name   string
	chance float64
}{
	crash:          {"crash", 0.04},
	crashAtSave:    {"crash around a Save", 0.03},
	crashAtRequest: {"crash around a request", 0.08},
	pause:          {"paused controller", 0.04},
	shutdown:       {"orderly shutdown", 0.04},
	secondRun:      {"second controller asks for a Framework", 0.08},
	saveFails:      {"Save fails", 0.08},
	saveFailsLate:  {"Save fails after taking effect", 0.08},
	storeFails:     {"another store call fails", 0.04},
	diskFull:       {"full disk", 0.03},
	requestLost:    {"lost request", 0.12},
	requestLate:    {"late request", 0.15},
	requestDoubled: {"duplicated request", 0.15},
	replyLost:      {"lost reply", 0.12},
	replySlow:      {"slow reply", 0.1},
	serverError:    {"HTTP 500", 0.08},
	outage:         {"failover or outage", 0.04},
	writeLockHeld:  {"writes queue behind a slow one", 0.05},
	midWrite:       {"write is visible half done", 0.4},
	slowPlacement:  {"task stays pending", 0.15},
	slowKill:       {"task is slow to die", 0.25},
	fenceFires:     {"fence fires, as on 29 February", 0.3},
	oneInTrouble:   {"one Framework in trouble", 0.08},
	offersDip:      {"offers dip after a release", 0.5},
	observerLate:   {"observer learns of a task late", 0.5},

	taskLost:           {"task lost", 0.15},
	taskFlaps:          {"task taken away, and replaced at once", 0.6},
	taskPartitioned:    {"task partitioned", 0.12},
	taskPreempted:      {"task preempted", 0.1},
	taskDrained:        {"task drained", 0.1},
	taskRestarted:      {"task restarted", 0.1},
	taskKilled:         {"task killed by somebody", 0.1},
	taskKilledByMesos:  {"task killed by Mesos", 0.08},
	throttled:          {"replacement throttled", 0.5},
	jobRefused:         {"job refused", 0.08},
	wrongCredentials:   {"wrong credentials", 0.03},
	prunedByCount:      {"pruning by count", 1},
	prunedByAge:        {"pruning by age", 1},
	longAbsence:        {"no controller for days", 0.02},
	cronDenied:         {"cron calls denied", 1},
	ephemeralScheduler: {"ephemeral scheduler", 1},
	userScales:         {"user scales", 0.12},
	userChangesRoles:   {"user adds or removes a TaskRole", 0.08},
	userStops:          {"user stops", 0.02},
	userSuspends:       {"user suspends or resumes", 0.08},
	userDeletes:        {"user deletes", 0.04},
	userReusesName:     {"user runs a name again", 0.15},
	userUpdates:        {"user changes a task", 0.08},
	userRestarts:       {"user restarts", 0.04},
	userRollsBack:      {"user rolls back", 0.04},
	userCaps:           {"user changes a parallelism", 0.1},
	userRetries:        {"user retries", 0.7},
	queuesReloaded:     {"queues are reloaded", 0.05},
	storeRestored:      {"store restored from a backup", 0.15},
	claimsLost:         {"controller loses its claims", 0.05},
	cutOff:             {"controller is cut off from the store", 0.05},
	commitLate:         {"commit lands after it has reported a failure", 0.08},
	clocksSkewed:       {"controller's clock is skewed", 1},
	storeSlow:          {"slow store call", 0.05},
	programSlow:        {"program is slow to classify", 0.5},
	programFails:       {"program gives no answer", 0.3},
	observerDown:       {"observer cannot be reached", 0.3},
	codeLost:           {"status message lacks the exit code", 0.3},
}

func (w *world) has(f fault) bool { return w.rates[f] > 0 }

// hit decides whether a fault strikes now.
func (w *world) hit(f fault) bool { return w.hitAt(f, 1) }

// hitAt is hit with the chance scaled.
func (w *world) hitAt(f fault, scale float64) bool {
	if !w.has(f) || !w.now.Before(w.calm) || w.rng.Float64() >= w.rates[f]*scale {
		return false
	}
	w.note(faults[f].name)
	w.logf("FAULT %s", faults[f].name)
	return true
}

// recovery is how long a controller may take to be prompt again: a request's timeout, its own back-off, and some polls.
func (w *world) recovery() time.Duration { return w.timeout + 30*second + 5*w.poll }

// trouble excuses every controller from being prompt, for a fault that lasts a given time.
func (w *world) trouble(lasts time.Duration) {
	w.troubledUntil = later(w.troubledUntil, w.now.Add(lasts+w.recovery()))
}

// makeMischief gives the faults that need no other occasion a chance, every few seconds.
func (w *world) makeMischief() {
	if !w.now.Before(w.calm) {
		return
	}
	w.after(w.rng.span(ms, 4*second), w.makeMischief)
	w.db.Land() // the checks of the user's changes take them for one step
	w.meddle()
	w.mayRestore()
	if !slices.ContainsFunc(w.runs, func(r *run) bool { return !r.over }) {
		return
	}
	if len(w.processes) > 0 {
		w.harmProcess(pick(w.rng, w.processes...))
	}
	for _, s := range w.schedulers {
		if !s.dead {
			w.harmScheduler(s)
			w.harmTask(s)
		}
	}
	if r := pick(w.rng, w.runs...); !r.over && r.ailment == healthy && w.hit(oneInTrouble) {
		r.ailment = pick(w.rng, cannotTranslate, requestsHang, killsRefused, recordDamaged)
		if r.ailment == recordDamaged && w.cluster == nil {
			// Real damage does not heal. This does, and another process would then take over tasks that it cannot reach.
			r.ailment = requestsHang
		}
		r.troubledUntil = w.calm.Add(w.recovery())
		w.ailingUntil = later(w.ailingUntil, r.troubledUntil)
		w.logf("%v: %s", r, r.ailment)
		w.at(w.calm, func() { r.ailment = healthy })
	}
	if w.queues != nil && w.hit(queuesReloaded) {
		w.reloadQueues()
	}
	if w.hit(longAbsence) {
		w.desert(pick(w.rng, 3*time.Hour, 30*time.Hour, 72*time.Hour))
	}
}

// ailment is what is wrong with one Framework alone.
type ailment string

const (
	healthy         ailment = ""
	cannotTranslate ailment = "its jobs cannot be made"
	requestsHang    ailment = "requests about its jobs hang"
	killsRefused    ailment = "an update locks its jobs"
	recordDamaged   ailment = "its record cannot be read or written"
)

func (w *world) harmProcess(p *process) {
	switch {
	case w.hit(crash):
		p.crash()
	case w.hit(pause):
		p.pause()
	case w.hit(claimsLost):
		p.loseClaims()
	case w.hit(cutOff):
		p.cutOff()
	case w.hit(shutdown):
		p.shutDown()
	case w.hit(secondRun):
		w.adopt(pick(w.rng, w.runs...).key)
	case w.hit(diskFull):
		p.diskFullUntil = w.window(2*second, 30*second)
	case w.hit(wrongCredentials):
		p.unauthorizedUntil = w.window(2*second, 30*second)
	}
}

// window returns the end of a fault that begins now.
func (w *world) window(low, high time.Duration) time.Time {
	lasts := w.rng.span(low, high)
	w.trouble(lasts)
	return w.now.Add(lasts)
}

func (w *world) harmScheduler(s *scheduler) {
	switch {
	case w.hit(outage):
		s.failOver(w.window(second, 40*second))
	case w.hit(writeLockHeld):
		s.block(w.window(second, 30*second))
	}
}

func (w *world) harmTask(s *scheduler) {
	var active []*task
	for _, j := range s.jobs {
		for _, t := range j.tasks {
			if t.active() {
				active = append(active, t)
			}
		}
	}
	if len(active) == 0 {
		return
	}
	t := pick(w.rng, active...)
	var harm func()
	switch {
	case w.hit(taskKilled):
		harm = func() { s.kill(t, false) }
	case t.host == "":
		return
	case w.hit(taskFlaps):
		harm = func() { s.flap(t) }
	case w.hit(taskLost):
		harm = func() { s.lose(t, realis.StatusLost, spec.CodeLost) }
	case w.hit(taskKilledByMesos):
		harm = func() { s.lose(t, realis.StatusKilled, spec.CodeKilledExternally) }
	case w.hit(taskPartitioned):
		harm = func() { s.partition(t) }
	case w.hit(taskPreempted):
		harm = func() { s.interrupt(t, realis.StatusPreempting, spec.CodePreempted) }
	case w.hit(taskDrained):
		harm = func() { s.interrupt(t, realis.StatusDraining, spec.CodeDrained) }
	case w.hit(taskRestarted):
		harm = func() { s.interrupt(t, realis.StatusRestarting, spec.CodeKilledExternally) }
	default:
		return
	}
	s.write(func() {
		if t.active() {
			harm()
		}
	})
}
