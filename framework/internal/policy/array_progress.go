package policy

import (
	"slices"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/async"
	"github.com/substorm-dev/substorm/framework/spec"
)

// progress is the part of the Index from which an ArrayStatus is made.
type progress struct {
	// times has how long each finished task took, by index, and 0 for the others. It is in milliseconds, so that total cannot overflow.
	times        []int64
	total, timed int64
	// failed is good while failedIsKnown is set.
	failed        spec.IndexRanges
	failedIsKnown bool
}

var failedKinds = []kind{kindFailed, kindOverLimit, kindForgiven}

// set takes in a task that was of one kind before.
func (p *progress) set(index int, t *spec.TaskStatus, was kind) {
	now, a := kindOf(t), &t.AttemptStatus
	if slices.Contains(failedKinds, was) != slices.Contains(failedKinds, now) {
		p.failedIsKnown = false
	}
	if p.times[index] > 0 {
		p.total -= p.times[index]
		p.timed--
	}
	p.times[index] = 0
	if (now == kindSucceeded || now == kindFailed) && !a.StartTime.IsZero() {
		p.times[index] = max(a.CompletionTime.Sub(a.StartTime).Milliseconds(), 1)
		p.total += p.times[index]
		p.timed++
	}
}

func (p *progress) meanTime() time.Duration {
	return time.Duration(p.total/max(p.timed, 1)) * time.Millisecond
}

// progressOf returns an array's progress, having taken in every change so far.
func (s *step) progressOf(role *spec.TaskRoleStatus) *progress {
	r := s.indexOf(role)
	if r.progress == nil {
		r.progress = &progress{times: make([]int64, len(r.kinds))}
		for t := range s.copiesOf(role) {
			r.progress.set(t.Index, t.TaskStatus, r.kinds[t.Index])
		}
	}
	return r.progress
}

func (s *step) countArray(role *spec.TaskRoleStatus) {
	if role.Array == nil {
		return
	}
	p := s.progressOf(role)
	if !p.failedIsKnown {
		p.failed, p.failedIsKnown = s.group(role, failedKinds...).ranges(spec.MaxFailedRanges), true
	}
	role.Array = &spec.ArrayStatus{
		Waiting: s.group(role, kindUnlaunched).size, AdmittedSlots: role.Array.AdmittedSlots,
		FailedIndices: p.failed, MeanSeconds: p.meanTime().Seconds(),
	}
	for t := range s.group(role, kindRunning).copies {
		role.Array.OldestStartTime = async.Sooner(role.Array.OldestStartTime, t.AttemptStatus.StartTime)
	}
}

// ranges returns the first few runs of the group's indices.
func (g group) ranges(most int) (found spec.IndexRanges) {
	others := g
	others.mask = ^g.mask
	for i, left := 0, g.size; left > 0 && len(found) < most; {
		first := g.next(i)
		i = others.next(first)
		found, left = append(found, spec.IndexRange{First: first, Last: i - 1}), left-(i-first)
	}
	return found
}
