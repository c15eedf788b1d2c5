package record

import (
	"reflect"
	"time"
	"unique"

	"github.com/substorm-dev/substorm/framework/spec"
)

// packed is the status of an ordinary task, which waits for its launch, runs or has succeeded.
type packed struct {
	like                               *likeness
	id                                 string
	host                               unique.Handle[string]
	transition, start, run, completion instant
}

// likeness is the part of a status that the tasks of a job usually have in common.
type likeness struct {
	generation                 int64
	state                      spec.State
	retries                    spec.RetryPolicyStatus
	kept                       *spec.Kept
	attempt, firstIndex        int
	version                    spec.TaskVersion
	job, status, pendingReason string
	outcome                    *spec.CompletionStatus
}

// instant is a time in Unix nanoseconds, or 0 for the zero time.
type instant int64

// instantOf reports whether the time would come back exactly as it is, which it does only in UTC and from 1678 to 2262.
func instantOf(t time.Time) (_ instant, exact bool) {
	if t.IsZero() {
		return 0, true
	}
	i := instant(t.UnixNano())
	return i, i.time() == t //nolint:staticcheck // the location must be the same too
}

func (i instant) time() time.Time {
	if i == 0 {
		return time.Time{}
	}
	return time.Unix(0, int64(i)).UTC()
}

// isOrdinary reports whether a task has none of the fields that packed leaves out. A task that has
// failed, is being ended or awaits a retry is not ordinary either, since every step looks at those.
func isOrdinary(t *spec.TaskStatus) bool {
	a := &t.AttemptStatus
	if a.CompletionStatus != nil && (t.State != spec.StateCompleted || a.CompletionStatus.Failed()) {
		return false
	}
	hasMarks := t.DeletionPending || t.Forgiven || t.RestartPending || t.Probation != nil
	hasTimes := !a.ArrivalTime.IsZero() || !a.ExitTime.IsZero() || !a.WriteOffTime.IsZero()
	return !hasMarks && !hasTimes && a.Activity == "" && a.Ports == nil && (a.AuroraJob != "" || a.AuroraInstance == 0)
}

// packer lets tasks that are packed one after another share what they have in common.
type packer struct {
	recent  *likeness
	kept    *spec.Kept
	outcome *spec.CompletionStatus
}

// pack reports whether the task fits, which means that unpack gives it back unchanged.
func (k *packer) pack(index int, t *spec.TaskStatus) (p packed, fits bool) {
	a := &t.AttemptStatus
	if t.Index != index || !isOrdinary(t) {
		return p, false
	}
	var exact [4]bool
	p.transition, exact[0] = instantOf(t.TransitionTime)
	p.start, exact[1] = instantOf(a.StartTime)
	p.run, exact[2] = instantOf(a.RunTime)
	p.completion, exact[3] = instantOf(a.CompletionTime)
	if exact != [4]bool{true, true, true, true} {
		return p, false
	}
	like := likeness{
		generation: t.Generation, state: t.State, retries: t.RetryPolicyStatus, kept: reuse(&k.kept, t.Kept),
		attempt: a.ID, version: a.TaskVersion, job: a.AuroraJob,
		status: a.AuroraStatus, pendingReason: a.PendingReason, outcome: reuse(&k.outcome, a.CompletionStatus),
	}
	if a.AuroraJob != "" {
		like.firstIndex = index - a.AuroraInstance
	}
	if k.recent == nil || *k.recent != like {
		k.recent = new(like)
	}
	p.like, p.id, p.host = k.recent, a.AuroraTaskID, unique.Make(a.Host)
	return p, true
}

// reuse returns the last value that it was given in place of an equal one.
func reuse[T any](last **T, value *T) *T {
	if value == nil {
		return nil
	}
	if !reflect.DeepEqual(*last, value) {
		*last = value
	}
	return *last
}

func (p *packed) unpack(index int) spec.TaskStatus {
	like, instance := p.like, 0
	if like.job != "" {
		instance = index - like.firstIndex
	}
	return spec.TaskStatus{
		Index: index, Generation: like.generation, State: like.state, TransitionTime: p.transition.time(),
		RetryPolicyStatus: like.retries, Kept: like.kept,
		AttemptStatus: spec.TaskAttemptStatus{
			ID: like.attempt, StartTime: p.start.time(), RunTime: p.run.time(), CompletionTime: p.completion.time(),
			TaskVersion: like.version, AuroraJob: like.job, AuroraInstance: instance, AuroraTaskID: p.id,
			AuroraStatus: like.status, PendingReason: like.pendingReason, Host: p.host.Value(), CompletionStatus: like.outcome,
		},
	}
}
