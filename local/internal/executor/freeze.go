package executor

import (
	"context"
	"os"
	"strings"
	"sync"
	"time"
)

// Tasks run on while their host process is stopped, as by Ctrl-Z, where a real agent would not have
// stopped with it. This file keeps such a freeze from changing what the scheduler says of them.

const (
	heartbeat = 250 * time.Millisecond
	// shortestFreeze is the gap between two heartbeats that counts as one.
	shortestFreeze = time.Second
	// catchUp is how long the agent is given after a freeze to report what has happened in it.
	catchUp = 2 * time.Second
)

// freeze is a time in which the host process did not run.
type freeze struct{ from, until time.Time }

type freezeWatch struct {
	mu       sync.Mutex
	lastBeat time.Time
	last     freeze
}

func (w *freezeWatch) run(ctx context.Context) {
	for sleep(ctx, heartbeat) {
		w.latest()
	}
}

// latest returns the last freeze, or a zero one. It is a heartbeat too, so the first caller after a freeze learns of it.
func (w *freezeWatch) latest() freeze {
	if w == nil {
		return freeze{}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	if !w.lastBeat.IsZero() && now.Sub(w.lastBeat) > shortestFreeze {
		w.last = freeze{w.lastBeat, now}
	}
	w.lastBeat = now
	return w.last
}

// CatchUp returns at once, unless the host process has just been continued. It then
// waits while the tasks that have ended in the meantime are reported.
func (a *Agent) CatchUp(ctx context.Context) {
	if wait := catchUp - time.Since(a.freezes.latest().until); wait > 0 {
		sleep(ctx, wait)
	}
}

// FinishedWhileFrozen returns when a task that is being reported as Finished really did, if the host process was stopped then.
// The system keeps no time of a process's exit, so this goes by the file that Substorm's wrapper makes as its last act.
func (a *Agent) FinishedWhileFrozen(taskID string) (at time.Time, found bool) {
	e, frozen := a.find(taskID), a.freezes.latest()
	if e == nil || frozen.until.IsZero() {
		return time.Time{}, false
	}
	entries, _ := os.ReadDir(e.dir.Join(".substorm")) // other tasks have no such directory
	for _, entry := range entries {
		info, err := entry.Info()
		if err == nil && strings.HasPrefix(entry.Name(), "ok.") && info.ModTime().After(at) {
			at = info.ModTime()
		}
	}
	return at, at.After(frozen.from) && at.Before(frozen.until)
}

// checkUnfrozen repeats a health check that has failed across a freeze, in which its time may have run out.
func (e *execution) checkUnfrozen(ctx context.Context, check probe) string {
	for {
		began := time.Now()
		failure := check(ctx)
		if failure == "" || e.agent.freezes.latest().until.Before(began) {
			return failure
		}
	}
}
