package engine

import (
	"cmp"
	"context"
	"time"

	"github.com/substorm-dev/substorm/realis"
)

const (
	// leastRetention is how long any scheduler is taken to keep an ended job, unless Config.Retention says otherwise.
	leastRetention = 30 * time.Second
	// sampledTasks bounds a look at how far back Aurora's history goes.
	sampledTasks = 200
)

// keptSince returns a time since which Aurora has pruned no whole job. It looks for proof only if the
// retention does not reach back to wanted. Aurora prunes whole jobs by age alone, so any ended task
// that it still has is proof for all that ended later.
//
// It blocks on the scheduler, and must follow the read that it vouches for.
func (e *Engine) keptSince(ctx context.Context, role string, wanted time.Time) (time.Time, error) {
	since := e.Now().Add(-cmp.Or(e.Retention, leastRetention))
	for _, role := range []string{role, realis.AllRoles} {
		if !since.After(wanted) {
			break
		}
		oldest, err := e.oldestEnd(ctx, role)
		if err != nil {
			return since, err
		}
		since = sooner(since, oldest)
	}
	return since, nil
}

// oldestEnd returns when the first of a sample of ended tasks did, or the zero time.
func (e *Engine) oldestEnd(ctx context.Context, role string) (oldest time.Time, err error) {
	reply, err := e.pollTasks(ctx, realis.Query{Role: role, Statuses: realis.TerminalStatuses(), Limit: sampledTasks})
	for i := range reply.Tasks {
		if events := reply.Tasks[i].Events; len(events) > 0 {
			oldest = sooner(oldest, events[len(events)-1].Time)
		}
	}
	return oldest, err
}
