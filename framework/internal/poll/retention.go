package poll

import (
	"cmp"
	"context"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/async"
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
func (p *Poller) keptSince(ctx context.Context, role string, wanted time.Time) (time.Time, error) {
	since := p.Now().Add(-cmp.Or(p.Retention, leastRetention))
	for _, role := range []string{role, realis.AllRoles} {
		if !since.After(wanted) {
			break
		}
		oldest, err := p.oldestEnd(ctx, role)
		if err != nil {
			return since, err
		}
		since = async.Sooner(since, oldest)
	}
	return since, nil
}

// oldestEnd returns the earliest end among a sample of ended tasks, or the zero time if there are none.
func (p *Poller) oldestEnd(ctx context.Context, role string) (oldest time.Time, err error) {
	reply, err := p.Cluster.PollTasks(ctx, realis.Query{Role: role, Statuses: realis.TerminalStatuses(), Limit: sampledTasks})
	for i := range reply.Tasks {
		if events := reply.Tasks[i].Events; len(events) > 0 {
			oldest = async.Sooner(oldest, events[len(events)-1].Time)
		}
	}
	return oldest, err
}
