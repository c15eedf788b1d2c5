package sqlstore

import (
	"cmp"
	"context"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/rows"
)

// A commit costs more than most writes do, so the writes that are waiting in a process run in turn and share one.
// No write waits for company: one that finds nobody behind it commits at once.

// longestGroup is how long a group takes in further writes. Other processes cannot write meanwhile.
const longestGroup = 20 * time.Millisecond

// writer is the one connection that writes.
type writer struct {
	*pool
	// busy is full while a group is open.
	busy chan struct{}
	// A write hands its group on to the next through one of these, by whether the commit will wait for the disk.
	durable, quick chan *group
}

func newWriter(p *pool) *writer {
	return &writer{pool: p, busy: make(chan struct{}, 1), durable: make(chan *group), quick: make(chan *group)}
}

// group is one transaction, which holds the changes of several writes.
type group struct {
	*tx
	began  time.Time
	writes int
	// isVoid is set if its first write has failed, which ends it.
	isVoid bool
	// done is closed when it has been committed or has failed.
	done chan struct{}
}

// write is transact for a body that may share its commit. check is called at the start of each group.
func (w *writer) write(ctx context.Context, d rows.Durability, check func(*tx), body func(*tx) error) error {
	g, err := w.join(ctx, d, check)
	if err != nil {
		return err
	}
	err = func() error {
		defer w.handOn(g)
		return g.run(ctx, body)
	}()
	// Even a refusal waits, since it may rest on the changes of an earlier body.
	<-g.done
	return cmp.Or(g.err, err)
}

// join returns a group that is at least as durable as d, and that is the caller's to use until it hands it on.
func (w *writer) join(ctx context.Context, d rows.Durability, check func(*tx)) (*group, error) {
	// The time in line counts, or else each write behind a stuck process would wait as long again as the one before it.
	deadline := time.Now().Add(lockWait)
	quick := w.quick
	if d == rows.SurvivesPowerLoss {
		quick = nil
	}
	select {
	case g := <-w.durable:
		return g, nil
	case g := <-quick:
		return g, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	case w.busy <- struct{}{}:
	}
	t, err := w.begin(ctx, access{durability: d}, deadline)
	if err != nil {
		<-w.busy
		return nil, err
	}
	t.ctx = context.Background() // The group is not one caller's to cancel.
	check(t)
	return &group{tx: t, began: time.Now(), done: make(chan struct{})}, nil
}

// run adds a body's changes to the group, unless it fails or panics.
func (g *group) run(ctx context.Context, body func(*tx) error) error {
	// The first needs no savepoint, which would keep a copy of every page that it changes.
	isFirst := g.writes == 0
	g.writes++
	if !isFirst {
		g.exec(`SAVEPOINT body`)
	}
	if g.err != nil {
		return g.err
	}
	t, kept := &tx{ctx: ctx, conn: g.conn, revision: g.revision}, false
	defer func() {
		if kept {
			g.revision = t.revision
		}
		if isFirst {
			g.isVoid = !kept
			return
		}
		if !kept {
			g.exec(`ROLLBACK TO body`)
		}
		g.exec(`RELEASE body`)
		if g.err != nil && code(t.err) != 0 { // SQLite has rolled back the whole group, and t has the reason.
			g.err = t.err
		}
	}()
	err := t.run(body)
	kept = err == nil
	return err
}

// handOn gives the group to a write that is waiting, or else ends it.
func (w *writer) handOn(g *group) {
	next := w.durable
	if g.access.durability == rows.SurvivesCrash {
		next = w.quick
	}
	if g.err == nil && !g.isVoid && time.Since(g.began) < longestGroup {
		select {
		case next <- g:
			return
		default:
		}
	}
	if !g.isVoid {
		g.commit()
	}
	g.release()
	close(g.done)
	<-w.busy
}
