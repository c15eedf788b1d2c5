package pgstore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/substorm-dev/substorm/framework/internal/rows"
)

// A session is a row with the time, by the database's clock, at which its lease ends.
const (
	lease      = 10 * time.Second
	renewEvery = 2 * time.Second
	// A lease is neither renewed nor relied on in its last moment. So a reader cannot see it
	// end while a renewal is being committed, and the two clocks need not run quite alike.
	leaseMargin = 250 * time.Millisecond

	// channel carries the id of each process that commits.
	channel = "substorm"
)

func (db *database) BeginSession(ctx context.Context) (string, error) {
	db.drives.Store(true)
	db.keeper.start()
	id := rand.Text()
	var began time.Time
	err := db.writer.write(ctx, func(t *tx) error {
		began, t.write.changed = time.Now(), true
		t.link.exec(`INSERT INTO substorm_sessions VALUES ($1, clock_timestamp() + make_interval(secs => $2))`, id, lease.Seconds())
		return nil
	})
	if err != nil {
		return "", err
	}
	db.keeper.mu.Lock()
	defer db.keeper.mu.Unlock()
	db.keeper.renewed[id] = began
	return id, nil
}

func (db *database) EndSession(id string) error { return db.endSessions([]string{id}) }

// endSessions stops renewing them even if it fails, so that they end by themselves.
func (db *database) endSessions(ids []string) error {
	if ids = db.keeper.forget(ids); len(ids) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	err := db.writer.write(ctx, func(t *tx) error {
		t.write.changed, t.write.announce = true, true
		t.link.exec(`DELETE FROM substorm_sessions WHERE id = ANY ($1)`, ids)
		return nil
	})
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("%w %s: %w", rows.ErrUnavailable, db.name, errSilent)
	}
	return err
}

func (db *database) LeaseLeft(id string) time.Duration {
	db.keeper.mu.Lock()
	defer db.keeper.mu.Unlock()
	return db.keeper.left(id)
}

func (db *database) NextCommit() <-chan struct{} {
	db.keeper.start()
	db.keeper.mu.Lock()
	defer db.keeper.mu.Unlock()
	return db.keeper.nextCommit
}

// keeper is the goroutine that renews the leases and listens. It has a connection of its own, so that it waits behind nothing.
type keeper struct {
	db     *database
	wanted chan struct{}
	start  func()

	mu sync.Mutex
	// renewed has, for each session, when the last renewal that worked was sent.
	renewed    map[string]time.Time
	nextCommit chan struct{}
}

func (k *keeper) init(db *database) {
	k.db, k.wanted, k.renewed, k.nextCommit = db, make(chan struct{}), map[string]time.Time{}, make(chan struct{})
	k.start = sync.OnceFunc(func() { close(k.wanted) })
}

// left is called with mu held. Once it is 0 it stays so, since only a session with time left is renewed.
func (k *keeper) left(id string) time.Duration {
	return max(0, time.Until(k.renewed[id].Add(lease-leaseMargin)))
}

func (k *keeper) sessions() []string {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Collect(maps.Keys(k.renewed))
}

// forget returns those of the sessions that it knew.
func (k *keeper) forget(ids []string) (known []string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, id := range ids {
		if _, ok := k.renewed[id]; ok {
			known = append(known, id)
			delete(k.renewed, id)
		}
	}
	return known
}

func (k *keeper) announce() {
	k.mu.Lock()
	defer k.mu.Unlock()
	close(k.nextCommit)
	k.nextCommit = make(chan struct{})
}

func (k *keeper) run() {
	ctx := k.db.ctx
	select {
	case <-k.wanted:
	case <-ctx.Done():
	}
	for ctx.Err() == nil {
		k.attend(ctx)
		select {
		case <-time.After(renewEvery / 4):
		case <-ctx.Done():
		}
	}
}

// attend uses one connection until that fails. The failure shows in LeaseLeft, and in the next call that needs the database.
func (k *keeper) attend(ctx context.Context) {
	soon, cancel := context.WithTimeout(ctx, 2*renewEvery)
	defer cancel()
	pooled, err := k.db.pool.Acquire(soon)
	if err != nil {
		return
	}
	conn := pooled.Hijack()
	defer func() { _ = conn.Close(soon) }()
	_, _ = conn.Exec(soon, `LISTEN `+channel) // A pooler may refuse it, and then there is only polling.
	k.announce()
	for k.renew(ctx, conn) == nil {
		if k.listen(ctx, conn) != nil {
			return
		}
	}
}

func (k *keeper) renew(ctx context.Context, conn *pgx.Conn) error {
	ids, sent := slices.DeleteFunc(k.sessions(), func(id string) bool { return k.db.LeaseLeft(id) == 0 }), time.Now()
	if len(ids) == 0 || !k.canUseStore(ctx) {
		return ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, 2*renewEvery)
	defer cancel()
	var alive []string
	err := conn.QueryRow(ctx, `WITH renewed AS (
			UPDATE substorm_sessions SET expires = clock_timestamp() + make_interval(secs => $2)
			WHERE id = ANY ($1) AND expires > clock_timestamp() + make_interval(secs => $3) RETURNING id)
		SELECT ARRAY(SELECT id FROM renewed), `+durable, ids, lease.Seconds(), leaseMargin.Seconds()).Scan(&alive, nil)
	if err != nil {
		return err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, id := range ids {
		switch {
		case k.left(id) == 0:
		case slices.Contains(alive, id):
			k.renewed[id] = sent
		default:
			k.renewed[id] = time.Time{}
		}
	}
	return nil
}

// canUseStore keeps a process from holding its claims for ever on the keeper's connection alone,
// as when new connections are refused, or a newer program has upgraded the tables.
func (k *keeper) canUseStore(ctx context.Context) bool {
	if !k.db.hasFailed.Load() {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, renewEvery)
	defer cancel()
	_, err := k.db.look(ctx, time.Now())
	k.db.hasFailed.Store(err != nil)
	return err == nil
}

// listen passes notifications on until the next renewal is due.
func (k *keeper) listen(ctx context.Context, conn *pgx.Conn) error {
	wait, cancel := context.WithTimeout(ctx, renewEvery)
	defer cancel()
	for {
		notice, err := conn.WaitForNotification(wait)
		switch {
		case pgconn.Timeout(err):
			return ctx.Err()
		case err != nil:
			return err
		case notice == nil || notice.Payload != k.db.id:
			k.announce()
		}
	}
}
