package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/internal/store"
	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/realis"
)

// The oracle keeps its own books from the ground truth, by the documented rules, and
// shares no code with the policy. From the controller it takes only the moment at
// which each end was noticed.

// books is the oracle's account of a Framework.
type books struct {
	attempt, countedAttempts, restarts int
	// ignored are the restarts that backoffLimit leaves out, and unretried the failures that it adds.
	ignored, unretried int
	slots              map[slotKey]*slot
	// finals and retried are this attempt's endings: those that count towards its completion, and the others.
	finals, retried []ending
	// refused are the endings that backoffLimit kept from a retry.
	refused []ending
	// suspendedIn is one more than the ID of the last attempt that the user suspended while it ran.
	suspendedIn int
	// before has the slots of the earlier attempts' tasks that succeeded.
	before   map[slotKey]*slot
	verdict  *ending
	complete bool
	// finishing remembers that mayBeFinishing has held in this attempt.
	finishing bool
	// passed is set once the attempt has passed its barrier.
	passed bool
	// wanted has each spec that the controller has taken up.
	wanted []*spec.Framework
	// history has the entries that were stored, and settled the instances that they name.
	history []spec.TaskAttempt
	settled map[instanceKey]bool
}

type instanceKey struct {
	job      *job
	instance int
}

// slotKey names a task within a Framework attempt.
type slotKey struct {
	role       string
	index      int
	generation int64
}

func (k slotKey) String() string { return fmt.Sprintf("%s[%d]", k.role, k.index) }

func (t *task) slotKey() slotKey { return slotKey{t.job.TaskRole, t.index(), t.job.Generation} }

// slot is the oracle's account of a task.
type slot struct {
	attempts, counted int
	final             *ending
	retryAt           time.Time
	// heir is the last attempt's Aurora task, if its replacement should be the retry.
	heir *task
}

// ending is how and when an attempt ended.
type ending struct {
	slotKey
	code int
	// kind is the code whose type it has.
	kind int
	at   time.Time
}

func (b *books) slot(key slotKey) *slot {
	if b.slots == nil {
		b.slots = map[slotKey]*slot{}
	}
	if b.slots[key] == nil {
		b.slots[key] = new(slot)
	}
	return b.slots[key]
}

func (r *run) noteWanted() {
	f := &r.stored.Framework
	if n := len(r.wanted); f.Status.ObservedGeneration == f.Metadata.Generation && r.verdict == nil &&
		(n == 0 || r.wanted[n-1].Metadata.Generation != f.Metadata.Generation) {
		r.wanted = append(r.wanted, f)
	}
}

func (b *books) scaledAway(key slotKey) bool {
	return slices.ContainsFunc(b.wanted, func(f *spec.Framework) bool {
		role := f.Spec.TaskRole(key.role)
		return f.Metadata.Generation > key.generation && (role == nil || key.index >= role.Tasks())
	})
}

func (r *run) stopWanted() bool {
	f := &r.stored.Framework
	return f.Spec.ExecutionType == spec.ExecutionStop || !f.Metadata.DeletionTimestamp.IsZero()
}

// suspendWanted reports whether the user has suspended the Framework since its attempt started. They may have resumed it.
func (r *run) suspendWanted() bool {
	return r.stored.Framework.Spec.RunPolicy.Suspend || r.suspendedIn == r.attempt+1
}

var (
	transientCodes = []int{
		spec.CodeTransientFailure, spec.CodeTransientConflict, 137, ruledCode, spec.CodeQuotaExceeded,
		spec.CodeKilledExternally, spec.CodeLost, spec.CodePreempted, spec.CodeDrained, saidTransient, saidLater, actedIgnore,
	}
	permanentCodes = []int{spec.CodePermanentFailure, 139, spec.CodeMemoryLimit, spec.CodeJobRefused, saidPermanent, actedFailTask, actedFatal}
	lastCodes      = []int{spec.CodeStopped, spec.CodeDeadlineExceeded, spec.CodeBackoffLimitExceeded, spec.CodeQueueRejected, spec.CodeCutOff}
)

// retry is the table of FrameworkController's retry rule.
func retry(p spec.RetryPolicy, counted, code int) (granted, counts bool) {
	p.FancyRetryPolicy = p.FancyRetryPolicy || isSaid(code) || isActed(code)
	switch {
	case slices.Contains(lastCodes, code), p.FancyRetryPolicy && slices.Contains(permanentCodes, code):
		return false, false
	case p.FancyRetryPolicy && slices.Contains(transientCodes, code):
		return true, false
	}
	granted = p.MaxRetryCount == -2 || code != 0 && (p.MaxRetryCount == -1 || counted < p.MaxRetryCount)
	return granted, granted
}

// keepBooks enters what a Save has added to the history, and compares the counts.
func (r *run) keepBooks(before *record.Record, ended spec.History) {
	status := &r.stored.Framework.Status
	var cancelled []*spec.TaskAttempt
	for i := range ended.Tasks {
		entry := &ended.Tasks[i]
		if code := entry.AttemptStatus.CompletionStatus.Code; code == spec.CodeAttemptCompleted || code == spec.CodeCutOff || code == spec.CodeScaledDown {
			cancelled = append(cancelled, entry)
		} else {
			r.enter(entry)
		}
	}
	r.history = append(r.history, ended.Tasks...)
	attempts := append(slices.Clip(ended.Attempts), status.AttemptStatus)
	for i := range attempts {
		attempt := &attempts[i]
		r.enterKept()
		if attempt.ID == r.attempt && attempt.Barrier != nil && attempt.Barrier.Passes > 0 {
			r.passed = true
		}
		if attempt.ID == r.attempt && attempt.CompletionStatus != nil && r.verdict == nil {
			r.judge(attempt.CompletionStatus, later(before.Framework.Status.StartTime, status.StartTime))
		}
		for _, entry := range cancelled {
			r.enterCancelled(entry)
		}
		if cancelled = nil; i < len(ended.Attempts) {
			r.closeAttempt(attempt)
		}
	}

	attempt, counted := status.AttemptStatus.ID, status.RetryPolicyStatus.AccountableRetriedCount
	if status.State == spec.StateAttemptCompleted { // the books are already at the retry
		if attempt++; status.RetryPolicyStatus.RetryAccountable {
			counted++
		}
	}
	if attempt != r.attempt || counted != r.countedAttempts || status.RestartCount != r.restarts ||
		status.RetryPolicyStatus.TotalRetriedCount != status.AttemptStatus.ID || r.complete != (status.State == spec.StateCompleted) {
		r.w.fail(retries, "%v has %s and %+v; want attempt %d, %d counted, %d restarts, complete %t",
			r, describe(r.stored), status.RetryPolicyStatus, r.attempt, r.countedAttempts, r.restarts, r.complete)
	}
}

// identify finds the Aurora task that an entry is about, if there was one, and marks it as counted.
func (r *run) identify(entry *spec.TaskAttempt) (*job, *task) {
	a := &entry.AttemptStatus
	j := r.w.jobs[a.AuroraJob]
	key := slotKey{entry.TaskRoleName, entry.Index, entry.Generation}
	if j == nil || j.run != r || entry.FrameworkAttemptID != r.attempt || j.FrameworkAttempt != r.attempt ||
		key != (slotKey{j.TaskRole, j.FirstIndex + a.AuroraInstance, j.Generation}) {
		r.w.fail(counting, "%v of %v ends in instance %d of the job %q, which is not its own", key, r, a.AuroraInstance, a.AuroraJob)
		return &job{run: r, storedBy: r.lastDriver}, nil
	}
	if r.settled == nil {
		r.settled = map[instanceKey]bool{}
	}
	r.settled[instanceKey{j, a.AuroraInstance}] = true
	for _, t := range j.tasks {
		switch {
		case t.instance != a.AuroraInstance:
		case t.id == a.AuroraTaskID || a.AuroraTaskID == "":
			if t.counted {
				r.w.fail(counting, "%v is counted twice", t)
			}
			t.counted = true
			return j, t
		case !t.counted && !t.gone:
			r.w.fail(counting, "%v is passed over for %s", t, a.AuroraTaskID)
		}
	}
	return j, nil
}

func (t *task) wantedCode() int { return t.amended(t.ruledCode()) }

func (t *task) ruledCode() int { return t.job.run.actedCode(t.code) }

// explain names the reason why an entry's outcome is right, or returns "".
func (r *run) explain(a *spec.TaskAttemptStatus, j *job, t *task) string {
	w, outcome := r.w, a.CompletionStatus
	unknown := outcome.Code == spec.CodeVanished && strings.Contains(outcome.Diagnostics, "unknown")
	switch {
	case t != nil && t.ended() && outcome.Code == t.wantedCode() && a.CompletionTime.Equal(t.endedAt):
		if t.killedByController && !j.unfenced {
			return ""
		}
		return endCounted
	case t != nil && t.ended() && outcome.Code == spec.CodeNoExitCode && t.codeOnlyKept && t.down:
		return codeOutOfReach
	case outcome.Code == spec.CodeLost && j.storedBy.scheduler.dead:
		return lostWithScheduler
	case t == nil && j.refusal != 0 && outcome.Code == j.refusal:
		return refusalCounted
	// Without a fence, the launch can land after the read that found nothing.
	case (t == nil || j.unfenced && a.AuroraTaskID == "") && unknown && w.mayDoubt(j):
		return tooOldToTell
	case t == nil:
		return ""
	case t.gone && unknown && a.AuroraTaskID == "":
		return vanishedUnseen
	case t.gone && unknown:
		return vanishedSeen
	case t.gone && outcome.Code == spec.CodeLost && t.successor != nil:
		return prunedAndReplaced
	}
	if r.isGang() && t.wasInterrupted(outcome.Code) {
		return blamedWhileDying
	}
	partitioned := t.longestPartition
	if t.status == realis.StatusPartitioned {
		partitioned = max(partitioned, w.now.Sub(t.partitionedSince))
	}
	if timeout, set := j.writeOff(); set && outcome.Code == spec.CodeLost && !t.partitionedSince.IsZero() && partitioned >= timeout {
		return partitionWrittenOff
	}
	return ""
}

// enter checks a task attempt that ended by itself, and rules on its retry.
func (r *run) enter(entry *spec.TaskAttempt) {
	w, a, got := r.w, &entry.AttemptStatus, entry.RetryPolicyStatus
	key, outcome := slotKey{entry.TaskRoleName, entry.Index, entry.Generation}, a.CompletionStatus
	j, t := r.identify(entry)
	why := r.explain(a, j, t)
	if why == "" || outcome.Succeeded() != (outcome.Code == spec.CodeSucceeded) {
		check, truth := counting, "it never existed"
		if t != nil {
			if truth = fmt.Sprintf("%v is %s with code %d", t, t.status, t.code); t.gone {
				check = guarantee4
			}
		}
		w.fail(check, "%v of %v ends with code %d (%s), but %s", key, r, outcome.Code, outcome.Diagnostics, truth)
		return
	}
	if w.note(why); t != nil && t.depth > 0 {
		w.note(replacementAdopted)
	}

	if why == endCounted {
		t.checkTail(outcome)
		t.checkHearing(outcome)
	}

	s, granted, counts := r.slot(key), false, false
	role := r.stored.Framework.Spec.TaskRole(key.role)
	if role != nil {
		granted, counts = r.taskRetry(role, s, outcome.Code)
	}
	refused := granted && r.isPastLimit(outcome.Code) || !granted && r.chargeLast(key, outcome.Code)
	refused = refused && (entry.RetryPolicyStatus.OverBackoffLimit || !r.mayBeFinishing())
	if refused || entry.State == spec.StateCompleted && r.mayBeFinishing() {
		granted, counts = false, false
	}
	if s.final != nil || r.verdict != nil || a.ID != s.attempts || got.TotalRetriedCount != s.attempts || got.AccountableRetriedCount != s.counted ||
		granted != (entry.State == spec.StateAttemptCompleted) || counts != got.RetryAccountable {
		w.fail(retries, "%v of %v is %s with %+v; want attempt %d, %d counted, retry %t", key, r, describeTask(&entry.TaskStatus), got, s.attempts, s.counted, granted)
	}
	end := ending{key, outcome.Code, outcome.Code, a.CompletionTime}
	if refused {
		s.final, r.refused = &end, append(r.refused, end)
		return
	}
	if !granted {
		s.final, r.finals = &end, append(r.finals, end)
		return
	}
	w.note(taskRetried)
	r.retried = append(r.retried, end)
	r.countRestart(outcome.Code)
	if s.attempts++; counts {
		s.counted++
	}
	if s.retryAt, s.heir = got.RetryTime, nil; why == endCounted {
		s.heir = t
	}
	r.checkDelay(withSaidDelay(role.Task.RetryPolicy, outcome.Code), got, outcome.Code == spec.CodeTransientConflict && !counts)
	r.expectRetry(entry)
}

func (r *run) enterCancelled(entry *spec.TaskAttempt) {
	r.identify(entry)
	key, code := slotKey{entry.TaskRoleName, entry.Index, entry.Generation}, entry.AttemptStatus.CompletionStatus.Code
	if code == spec.CodeScaledDown {
		r.w.note(taskScaledAway)
	}
	s := r.slot(key)
	if s.final != nil || entry.AttemptStatus.ID != s.attempts ||
		code == spec.CodeScaledDown && !r.scaledAway(key) || code == spec.CodeAttemptCompleted && r.verdict == nil && !r.mayBeFinishing() {
		r.w.fail(counting, "attempt %d of %v of %v is cancelled with code %d for no reason", entry.AttemptStatus.ID, key, r, code)
	}
	s.final = &ending{key, code, code, r.w.now}
}

// closeAttempt rules on the retry of a Framework attempt of which nothing is left.
func (r *run) closeAttempt(attempt *spec.FrameworkAttemptStatus) {
	if attempt.ID != r.attempt || r.verdict == nil || attempt.CompletionStatus.Code != r.verdict.code {
		r.w.fail(guarantee4, "the history of %v gains attempt %d with code %d", r, attempt.ID, attempt.CompletionStatus.Code)
		return
	}
	switch {
	case r.verdict.code == spec.CodeSuspended, r.verdict.code == spec.CodeQueuePreempted:
	case r.isFalseStart(r.verdict.kind):
		r.w.note(falseStart)
	default:
		policy := r.policyFor(*r.verdict)
		granted, counts := retry(policy, r.countedAttempts, r.verdict.kind)
		if r.complete = !granted; r.complete {
			return
		}
		r.w.note(frameworkRetried)
		if r.countRestart(r.verdict.kind); counts {
			r.countedAttempts++
		}
		if status := &r.stored.Framework.Status; status.State == spec.StateAttemptCompleted {
			conflict := r.verdict.kind == spec.CodeTransientConflict || r.verdict.kind == spec.CodeQuotaExceeded
			r.checkDelay(withSaidDelay(policy, r.verdict.kind), status.RetryPolicyStatus, conflict && !counts)
		}
	}
	r.attempt++
	if r.before == nil {
		r.before = map[slotKey]*slot{}
	}
	for key, s := range r.slots {
		if s.final != nil && (s.final.code == spec.CodeSucceeded || r.wasInterrupted() && r.failsAtEnd(key.role)) {
			r.before[key] = s
		}
	}
	r.slots, r.finals, r.retried, r.refused, r.verdict, r.passed, r.finishing = nil, nil, nil, nil, nil, false, false
}

// enterKept takes the controller's word for which successes an attempt keeps. checkKept judges that choice.
func (r *run) enterKept() {
	attempt := &r.stored.Framework.Status.AttemptStatus
	if attempt.ID != r.attempt || r.verdict != nil || r.before == nil {
		return
	}
	r.finals = slices.DeleteFunc(r.finals, func(e ending) bool {
		wasKept := r.slots[e.slotKey] == r.before[e.slotKey]
		if wasKept {
			delete(r.slots, e.slotKey)
		}
		return wasKept
	})
	for _, role := range attempt.TaskRoleStatuses {
		for _, t := range role.TaskStatuses {
			key := slotKey{role.Name, t.Index, t.Generation}
			switch s := r.before[key]; {
			case t.Kept == nil:
			case s == nil:
				r.w.fail(counting, "%v of %v is kept, and never succeeded", key, r)
			default:
				r.slot(key)
				r.slots[key], r.finals = s, append(r.finals, *s.final)
			}
		}
	}
}

// checkBooks makes sure in the end that no job's work went uncounted, and that the store has kept every count.
func (r *run) checkBooks() {
	for _, j := range r.jobs {
		for _, t := range j.tasks {
			if !r.settled[instanceKey{j, t.instance}] && !j.unfenced && !j.traceless() {
				r.w.fail(counting, "%v is never counted", t)
			}
			if t.depth > 0 && !t.counted && t.killedByController {
				r.w.note(replacementKilled)
			}
		}
	}
	if r.reload(); r.removed {
		return
	}
	history, err := r.w.store.History(background, r.uid, store.TaskFilter{})
	if err != nil || len(history.Attempts) != r.attempt+1 || !slices.EqualFunc(history.Tasks, r.history, func(a, b spec.TaskAttempt) bool {
		return a.AttemptStatus.AuroraTaskID == b.AttemptStatus.AuroraTaskID && a.AttemptStatus.CompletionStatus.Code == b.AttemptStatus.CompletionStatus.Code
	}) {
		r.w.fail(guarantee4, "the history of %v has %d attempts and %d tasks (error %v); want %d and %d",
			r, len(history.Attempts), len(history.Tasks), err, r.attempt+1, len(r.history))
	}
}
