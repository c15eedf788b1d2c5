package server

import (
	"fmt"
	"maps"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/substorm-dev/substorm/framework/spec"
)

// turnsEach is how many of a user's costly calls are worked on at once.
const turnsEach = 4

// usage counts what each user has of this process. Nothing is lost if it is forgotten.
type usage struct {
	limits Limits

	mu     sync.Mutex
	byUser map[string]*used
	swept  time.Time
}

// used is one user's share.
type used struct {
	requests, changes rate
	streams, calls    int
	bytes             int64
	turns             *semaphore.Weighted
}

// demand is what one request takes.
type demand struct {
	isChange, isStream bool
	bytes              int64
}

// rate is the time up to which an allowance has been spent. That may be a minute ahead.
type rate struct{ spentUntil time.Time }

// after returns the rate with one more spent, and whether that is allowed.
func (r rate) after(now time.Time, perMinute int) (rate, bool) {
	next := now.Add(max(r.spentUntil.Sub(now), 0) + time.Minute/time.Duration(perMinute))
	return rate{next}, next.Sub(now) <= time.Minute
}

// take says which limit a request would pass, or else counts it until give is called.
func (u *usage) take(user string, d demand) (*used, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	now, limits := time.Now(), &u.limits
	has := u.of(user, now)
	requests, mayAsk := has.requests.after(now, limits.RequestsPerMinute)
	changes, mayChange := has.changes.after(now, limits.ChangesPerMinute)
	switch {
	case !mayAsk:
		return nil, fmt.Errorf("a user may make %d requests a minute", limits.RequestsPerMinute)
	case d.isChange && !mayChange:
		return nil, fmt.Errorf("a user may make %d changes a minute", limits.ChangesPerMinute)
	case d.isStream && has.streams >= limits.Streams:
		return nil, fmt.Errorf("a user may have %d streams, waits and downloads open", limits.Streams)
	case !d.isStream && has.calls >= limits.Calls:
		return nil, fmt.Errorf("a user may have %d requests under way", limits.Calls)
	case d.bytes > 0 && !has.roomFor(d.bytes, limits):
		return nil, fmt.Errorf("the requests that a user has under way may hold %v", spec.Bytes(limits.HeldBytes))
	}
	if has.requests = requests; d.isChange {
		has.changes = changes
	}
	has.count(d, 1)
	return has, nil
}

func (u *usage) give(has *used, d demand) {
	u.mu.Lock()
	defer u.mu.Unlock()
	has.count(d, -1)
}

func (has *used) roomFor(bytes int64, limits *Limits) bool {
	return has.bytes == 0 || has.bytes+bytes <= limits.HeldBytes
}

// hold counts some bytes of a reply, if there is room for them. A negative number gives them back.
func (u *usage) hold(has *used, bytes int64) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	fits := bytes < 0 || has.roomFor(bytes, &u.limits)
	if fits {
		has.bytes += bytes
	}
	return fits
}

func (has *used) count(d demand, n int) {
	has.bytes += int64(n) * d.bytes
	if d.isStream {
		has.streams += n
	} else {
		has.calls += n
	}
}

// of finds or adds a user. Once a minute, it forgets those who have their whole allowance again.
func (u *usage) of(user string, now time.Time) *used {
	if now.Sub(u.swept) > time.Minute {
		u.swept = now
		maps.DeleteFunc(u.byUser, func(_ string, has *used) bool {
			return has.streams+has.calls == 0 && has.requests.spentUntil.Before(now) && has.changes.spentUntil.Before(now)
		})
	}
	if u.byUser[user] == nil {
		u.byUser[user] = &used{turns: semaphore.NewWeighted(turnsEach)}
	}
	return u.byUser[user]
}
