package schedule

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/poll"
	"github.com/substorm-dev/substorm/framework/internal/service"
	"github.com/substorm-dev/substorm/framework/spec"
)

// A store that is restored from a backup lacks the later firings. So the jobs of each firing say which it is, and a Schedule
// that is older than its controller looks for them before it fires. A child that is made again adopts its jobs.

// markFormat has the Schedule's UID, the firing's time in milliseconds, and whether it was triggered.
const markFormat = "%s %d %t"

func markOf(s *spec.Schedule, f spec.Firing) string {
	return fmt.Sprintf(markFormat, s.Metadata.UID, f.ScheduledTime.UnixMilli(), f.Triggered)
}

// trace is a Framework at Aurora that belongs to a firing.
type trace struct {
	at                time.Time
	triggered, active bool
}

// foundFirings sorts the traces of each Aurora role by Schedule, once for all the Schedules of a process.
type foundFirings struct {
	mu     sync.Mutex
	byRole map[string]map[string][]trace
}

func (f *foundFirings) of(uid, role string, traces poll.Traces) []trace {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.byRole == nil {
		f.byRole = map[string]map[string][]trace{}
	}
	if f.byRole[role] == nil {
		f.byRole[role] = bySchedule(traces)
	}
	return f.byRole[role][uid]
}

func bySchedule(traces poll.Traces) map[string][]trace {
	found := map[string][]trace{}
	for _, job := range traces {
		var uid string
		var millis int64
		t := trace{active: job.Active}
		if _, err := fmt.Sscanf(job.Firing, markFormat, &uid, &millis, &t.triggered); err == nil {
			t.at = time.UnixMilli(millis).UTC()
			found[uid] = append(found[uid], t)
		}
	}
	return found
}

// search is one Schedule's look at Aurora for firings that the store may lack.
type search struct {
	needed, done bool
	// failure says why the last try failed. The next is not before retryAt.
	failure string
	retryAt time.Time
	// lost has the firings to make again, unless the store knows of them.
	lost []spec.Firing
}

// begin returns the work of searching. Aurora is asked once in a process's life for each role.
func (s *search) begin(k *schedules, schedule *spec.Schedule) func(context.Context) func() {
	config, named := service.ConfigOf(k.service), &spec.Schedule{Metadata: schedule.Metadata}
	roles := service.TemplateRoles(schedule.Spec.Template)
	return func(ctx context.Context) func() {
		var found []trace
		for _, role := range roles {
			traces, err := config.Loops.FindJobs(ctx, role)
			if err != nil {
				return func() { s.failure, s.retryAt = err.Error(), time.Now().Add(config.PollInterval) }
			}
			found = append(found, k.found.of(named.Metadata.UID, role, traces)...)
		}
		return func() { *s = search{done: true, lost: worthMakingAgain(named, found)} }
	}
}

// worthMakingAgain returns, oldest first, the firings that still have tasks, and the last due time and the last trigger,
// which settle those before them. The others are left alone, since one that Aurora has half forgotten would run that half again.
func worthMakingAgain(s *spec.Schedule, found []trace) (firings []spec.Firing) {
	slices.SortFunc(found, func(a, b trace) int { return a.at.Compare(b.at) })
	seen := map[bool]bool{}
	for _, t := range slices.Backward(found) {
		if t.active || !seen[t.triggered] {
			firings = append(firings, s.FiringAt(t.at, t.triggered))
		}
		seen[t.triggered] = true
	}
	slices.Reverse(firings)
	return firings
}
