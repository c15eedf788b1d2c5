package policy

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"
	"time"

	"github.com/substorm-dev/substorm/framework/spec"
)

// ruling is whether an ended attempt is retried.
type ruling int

const (
	noRetry ruling = iota
	freeRetry
	countedRetry
	// ignoredRetry is a free retry that backoffLimit does not count either.
	ignoredRetry
	// falseStart is a free retry of an attempt that ran nothing. It is not even a restart.
	falseStart
)

// rule applies a retry policy, of a task or of a Framework. The first match wins.
func rule(p spec.RetryPolicy, counted int, outcome *spec.CompletionStatus) ruling {
	switch outcome.Code {
	case spec.CodeStopped, spec.CodeAttemptCompleted, spec.CodeCutOff, spec.CodeScaledDown,
		spec.CodeDeadlineExceeded, spec.CodeBackoffLimitExceeded, spec.CodeQueueRejected:
		return noRetry
	}
	goesByType := p.FancyRetryPolicy || hasProgramsType(outcome) || outcome.Action != ""
	switch failed := outcome.Failed(); {
	case outcome.LaunchFailures >= spec.MaxLaunchFailures:
		return noRetry
	case outcome.Action == spec.ActionIgnore:
		return ignoredRetry
	case goesByType && failed && outcome.Type.Has(spec.Transient):
		return freeRetry
	case goesByType && failed && outcome.Type.Has(spec.Permanent):
		return noRetry
	case p.MaxRetryCount == spec.RetryAlways:
		return countedRetry
	case failed && (p.MaxRetryCount == spec.RetryUntilSuccess || counted < p.MaxRetryCount):
		return countedRetry
	}
	return noRetry
}

// delays are the bounds of the wait before a retry, in seconds.
type delays struct{ low, high float64 }

var (
	usualDelays    = delays{1, 60}
	conflictDelays = delays{60, 900}
	// leastDelays hold whatever a spec asks for, so that nothing can spin.
	leastDelays = delays{0.05, 1}
)

func delaysAfter(r ruling, outcome *spec.CompletionStatus) delays {
	if r != countedRetry && outcome.Type.Has(spec.Conflict) {
		return conflictDelays
	}
	return usualDelays
}

// steadyAfter is how long an attempt must run for the wait to start afresh.
const steadyAfter = 10 * time.Minute

// of overrides the defaults with what a policy sets. A default gives way to a bound that is set.
func (d delays) of(p spec.RetryPolicy) delays {
	if p.MinDelaySeconds != nil {
		d = delays{*p.MinDelaySeconds, max(d.high, *p.MinDelaySeconds)}
	}
	if p.MaxDelaySeconds != nil {
		d = delays{min(d.low, *p.MaxDelaySeconds), *p.MaxDelaySeconds}
	}
	return d
}

// orChosen returns the wait that a program has chosen for an outcome, if it has.
func (d delays) orChosen(outcome *spec.CompletionStatus) delays {
	if c := outcome.Classified; c != nil && c.DelaySeconds > 0 {
		return delays{c.DelaySeconds, c.DelaySeconds}
	}
	return d
}

// pick returns the wait after some earlier retries, for a jitter from 0 to 1. The
// range that it is drawn from doubles each time, until its top is the upper bound.
func (d delays) pick(retries int, jitter float64) float64 {
	doubling := math.Pow(2, float64(min(retries, 62)))
	top := min(d.high, 2*max(d.low, leastDelays.low)*doubling)
	bottom := max(d.low, top/2)
	least := min(leastDelays.high, leastDelays.low*doubling)
	return math.Round(max(least, bottom+jitter*(top-bottom))*1000) / 1000
}

// grant records a retry in status. who names the task or Framework, and seeds the jitter.
func (s *step) grant(status *spec.RetryPolicyStatus, r ruling, d delays, ran time.Duration, who string) {
	retries := status.TotalRetriedCount
	if ran >= steadyAfter {
		retries = 0
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %d %s %d", s.r.Framework.Metadata.UID, s.attempt.ID, who, status.TotalRetriedCount))
	status.RetryDelaySec = d.pick(retries, float64(binary.BigEndian.Uint32(sum[:]))/math.MaxUint32)
	status.RetryTime = s.Now.Add(time.Duration(status.RetryDelaySec * float64(time.Second)))
	status.RetryAccountable = r == countedRetry
	if r != falseStart {
		s.status.RestartCount++
	}
	if r == ignoredRetry {
		s.status.IgnoredCount++
	}
}

// retried returns the counts once a granted retry has begun.
func retried(status spec.RetryPolicyStatus) spec.RetryPolicyStatus {
	next := withoutRetry(status)
	next.TotalRetriedCount++
	if status.RetryAccountable {
		next.AccountableRetriedCount++
	}
	return next
}

func withoutRetry(status spec.RetryPolicyStatus) spec.RetryPolicyStatus {
	status.RetryDelaySec, status.RetryTime, status.RetryAccountable = 0, time.Time{}, false
	status.OverBackoffLimit = false
	return status
}

// exceedsBackoffLimit reports whether that many restarts in all are more than the Framework may have.
func (s *step) exceedsBackoffLimit(restarts int) bool {
	allowed, set := s.spec.RunPolicy.AllowedRetries()
	return set && restarts-s.status.IgnoredCount+s.status.UnretriedCount > allowed
}

func runTime(start, end time.Time) time.Duration {
	if start.IsZero() {
		return 0
	}
	return end.Sub(start)
}
