package engine

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/policy"
	"github.com/substorm-dev/substorm/framework/internal/poll"
	"github.com/substorm-dev/substorm/realis"
)

// exitRetry is the wait between two tries at an ExitQuery.
const exitRetry = 500 * time.Millisecond

// exitSearch is the answering of one ExitQuery. Unlike an inquiry it belongs to no job, since a success may be long gone when it is needed.
type exitSearch struct {
	giveUp, nextTry time.Time
	// tries keeps a pause of the controller from using up all the patience.
	tries          int
	busy, answered bool
	exit           time.Time
}

func (d *driver) foundExits() (found map[policy.ExitQuery]time.Time) {
	for query, search := range d.exits {
		if !search.answered {
			continue
		}
		if found == nil {
			found = map[policy.ExitQuery]time.Time{}
		}
		found[query] = search.exit
	}
	return found
}

// searchExits takes up the ExitQueries of a step, and forgets those that it no longer has.
func (d *driver) searchExits(in *policy.Input, queries []policy.ExitQuery) {
	if len(queries) == 0 && (in.Blind || in.Partial) { // the step may not have decided
		return
	}
	before := d.exits
	d.exits = nil
	for _, query := range queries {
		search := cmp.Or(before[query], d.exits[query]) // two rules of success may ask the same
		if search == nil {
			search = &exitSearch{giveUp: in.Now.Add(exitPatience(query, in.Now))}
		}
		if d.exits == nil {
			d.exits = map[policy.ExitQuery]*exitSearch{}
		}
		d.exits[query] = search
		switch {
		case search.busy || search.answered:
		case search.nextTry.After(in.Now):
			d.wakeBy(search.nextTry)
		default:
			d.readExit(query, search)
		}
	}
}

// exitPatience is long where the answer is all that stands between a failure and a success.
func exitPatience(query policy.ExitQuery, now time.Time) time.Duration {
	if query.Succeeded {
		return poll.CodePatience
	}
	return poll.Patience(now.Sub(query.RunTime))
}

func (d *driver) readExit(query policy.ExitQuery, search *exitSearch) {
	e := d.engine
	search.busy = true
	e.visits.Spawn(func() func() {
		exit, err := e.askSandbox(d.ctx, query)
		return func() {
			now := e.Now()
			search.busy = false
			search.exit, search.nextTry = exit, now.Add(exitRetry)
			search.tries++
			search.answered = err == nil || errors.Is(err, realis.ErrAuth) || search.tries > 1 && !now.Before(search.giveUp)
			if d.state == loaded {
				d.wakeBy(now)
			}
		}
	})
}

// askSandbox makes one try at a query. It blocks on the observer.
func (e *Engine) askSandbox(ctx context.Context, query policy.ExitQuery) (time.Time, error) {
	if !query.InTime {
		return e.ReadExit(ctx, query.Host, query.TaskID)
	}
	if failure, err := e.ReadReport(ctx, query.Host, query.TaskID); failure != nil || err != nil {
		return time.Time{}, err
	}
	return query.Since, nil
}
