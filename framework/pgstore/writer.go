package pgstore

import (
	"cmp"
	"context"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/rows"
)

// One process writes at a time, so round trips under the lock limit them all. The writes that are waiting in a process
// therefore run in turn and share one commit, and the round trip of that commit takes the lock for the next.
const (
	// A group ends at so many bodies, or after so long.
	largestGroup = 48
	longestGroup = 20 * time.Millisecond
	// dally is how long a group that has queued up behind a commit waits for a caller of that commit to come
	// back. One that writes again and again, as a loop of submissions does, would otherwise miss every second commit.
	dally = 500 * time.Microsecond
	// linger is how long the lock is kept for a write that has yet to come.
	linger = 5 * time.Millisecond
	// notifyEvery paces the notifications of a busy writer. The last commit is always followed by one.
	notifyEvery = 25 * time.Millisecond
)

// request is a call of Write. Its body runs on the caller's goroutine, while the writer's waits.
type request struct {
	ctx context.Context
	// The writer sends on turn, and the caller closes ran. The outcome of the commit then comes on done.
	turn, ran chan struct{}
	done      chan error
}

// writer is the goroutine that commits.
type writer struct {
	db       *database
	requests chan *request

	// link is nil unless it has the lock.
	link  *link
	state state
	// company is when another process was last found to have written, and lastStamp is that of the last commit that was seen.
	company   time.Time
	lastStamp int64
	// owesNotice is set if there has been a commit to tell of since the time notified.
	owesNotice bool
	notified   time.Time

	// group is what the bodies since the last commit have done.
	group struct {
		changes changes
		changed bool
		edits   []func(cache)
	}
}

func (w *writer) write(ctx context.Context, body func(*tx) error) error {
	r := &request{ctx: ctx, turn: make(chan struct{}), ran: make(chan struct{}), done: make(chan error, 1)}
	if err := cmp.Or(ctx.Err(), w.db.ctx.Err()); err != nil {
		return w.db.explain(ctx, err)
	}
	select {
	case w.requests <- r:
	case <-w.db.ctx.Done():
		return rows.ErrClosed
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case <-r.turn:
	case err := <-r.done:
		return w.db.explain(ctx, err)
	case <-ctx.Done():
		return ctx.Err()
	}
	refusal := func() error {
		defer close(r.ran)
		return w.runBody(ctx, body)
	}()
	// Even a refusal waits, since it may rest on the changes of an earlier body. Cancelling leaves no doubt about the outcome.
	return cmp.Or(w.db.explain(context.Background(), <-r.done), refusal)
}

// runBody adds a body's changes to the group, unless it fails or panics.
func (w *writer) runBody(ctx context.Context, body func(*tx) error) error {
	l, s, m := w.link, w.state, &w.db.mirror
	// The statements are not the caller's to cancel, since the whole group would fail.
	t := &tx{ctx: context.Background(), link: l, state: &s, hasState: true, mirrored: m.draft != nil}
	t.write = &write{changes: &w.group.changes, begins: len(l.queued)}
	draft, kept := m.draft, false
	if draft == nil {
		draft = rows.NewMemory()
	}
	defer func() {
		switch {
		case kept:
		case t.write.hasSavepoint:
			l.queued = nil
			l.exec(`ROLLBACK TO SAVEPOINT body`)
		default:
			l.queued = l.queued[:t.write.begins]
		}
	}()
	err := draft.Write(ctx, rows.SurvivesCrash, func(inner rows.Tx) error {
		t.cache = cache{inner}
		return cmp.Or(body(t), ctx.Err())
	})
	if kept = err == nil; kept {
		w.owesNotice = w.owesNotice || t.write.announce || s.revision != w.state.revision
		w.state, w.group.changed, w.group.edits = s, w.group.changed || t.write.changed, append(w.group.edits, t.write.edits...)
		m.grown += t.write.bytes
	}
	return err
}

func (w *writer) run() {
	defer w.unlock()
	for {
		var idle <-chan time.Time
		if w.link != nil {
			idle = time.After(linger)
		}
		select {
		case r := <-w.requests:
			for behind := []*request{r}; len(behind) > 0; {
				behind = w.serve(behind)
			}
		case <-idle:
			w.unlock()
		case <-w.db.ctx.Done():
			return
		}
	}
}

// waiting adds the requests that are waiting to a list.
func (w *writer) waiting(list []*request) []*request {
	for {
		select {
		case r := <-w.requests:
			list = append(list, r)
		default:
			return list
		}
	}
}

// serve commits the first of some requests as a group, and returns those that are behind it.
func (w *writer) serve(queue []*request) (behind []*request) {
	if err := w.lock(); err != nil {
		for _, r := range w.waiting(queue) {
			r.done <- err
		}
		return nil
	}
	w.group.changes, w.group.changed, w.group.edits = newChanges(), false, nil
	var group []*request
	for began := time.Now(); len(queue) > 0; {
		r := queue[0]
		select {
		case r.turn <- struct{}{}:
			<-r.ran
			group = append(group, r)
		case <-r.ctx.Done():
		}
		queue = w.waiting(queue[1:])
		if len(group) == largestGroup || time.Since(began) > longestGroup || w.link.err != nil {
			break
		}
	}
	stillLocked, err := w.commit()
	queue = w.waiting(queue)
	for _, r := range group {
		r.done <- err
	}
	if !stillLocked {
		w.unlock()
	} else if len(queue) > 0 && len(queue) < largestGroup {
		select {
		case r := <-w.requests:
			queue = append(queue, r)
		case <-time.After(dally):
		}
	}
	return queue
}

func (w *writer) lock() (err error) {
	m := &w.db.mirror
	if err := w.db.ctx.Err(); err != nil {
		return err
	}
	if w.link != nil && time.Since(w.link.spoke) > frozenAfter/5 { // The process has been paused, and the state is old.
		w.unlock()
	}
	if w.link == nil {
		if w.link, err = lock(w.db.ctx, w.db.pool, &w.state); err != nil {
			return err
		}
		if w.state.stamp != w.lastStamp {
			w.company, w.lastStamp = time.Now(), w.state.stamp
		}
	}
	if w.db.drives.Load() {
		err = m.catchUp(w.db.ctx, w.link, w.state)
	}
	if err != nil {
		w.unlock()
	}
	return err
}

func (w *writer) unlock() {
	if w.link != nil {
		w.notify()
		w.link.end()
		w.link = nil
	}
}

func (w *writer) notify() {
	if w.owesNotice {
		w.link.exec(`SELECT pg_notify('`+channel+`', $1)`, w.db.id)
		w.owesNotice, w.notified = false, time.Now()
	}
}

func (w *writer) commit() (stillLocked bool, _ error) {
	l, m, committed := w.link, &w.db.mirror, w.state
	var reserve time.Duration
	if w.group.changed {
		if committed.writer != w.db.id {
			time.Sleep(min(committed.reserved, reservation))
		}
		if m.draft != nil && time.Since(w.company) > aloneAfter {
			reserve = reservation
		}
		l.addCommit(&committed.position, &w.group.changes, w.db.id, reserve)
	}
	if time.Since(w.notified) > notifyEvery {
		w.notify()
	}
	l.exec(`COMMIT`)
	w.state = state{}
	l.relock(&w.state, &stillLocked)
	sent := time.Now()
	if err := l.send(context.Background()); err != nil {
		if w.group.changed || len(w.group.edits) > 0 {
			m.drop()
		}
		return false, err
	}
	w.lastStamp = committed.stamp
	isLast := w.state.position == committed.position
	switch {
	case m.draft == nil:
	case !isLast:
		m.settle(committed, time.Time{}, w.group.edits...)
	default:
		// The margin is for a database whose clock runs faster.
		m.settle(w.state, sent.Add(reserve*9/10), w.group.edits...)
	}
	return stillLocked && isLast, nil
}
