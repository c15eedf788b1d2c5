package pgstore

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/substorm-dev/substorm/framework/internal/rows"
)

// patience is how long the database may be silent before a call fails.
const patience = 8 * time.Second

var errSilent = fmt.Errorf("it has not answered for %v", patience)

// link is a connection that saves statements up, and sends them in one round trip. Its first failure is final.
type link struct {
	conn   *pgxpool.Conn
	queued []statement
	// bytes is the size of the rows that are queued, and spoke is when the link last sent anything.
	bytes int
	spoke time.Time
	err   error
}

// args are a statement's parameters, or the variables that take its columns.
type args = []any

// statement is SQL, or else a row to store.
type statement struct {
	sql    string
	values args
	// visit, if set, is called each time that a row of the result has been scanned into columns.
	columns args
	visit   func()
	row     *rows.Row
	// onlyHeads is set if the statement changes a head and no row, so that the rows before it may be stored after it.
	onlyHeads bool
}

func connect(ctx context.Context, pool *pgxpool.Pool) (*link, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, errSilent)
	defer cancel()
	conn, err := pool.Acquire(ctx)
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	return &link{conn: conn, spoke: time.Now()}, nil
}

func (l *link) exec(sql string, values ...any) { l.each(sql, values, nil, nil) }

func (l *link) get(sql string, values args, columns ...any) { l.each(sql, values, columns, func() {}) }

func (l *link) each(sql string, values, columns args, visit func()) {
	l.queued = append(l.queued, statement{sql: sql, values: values, columns: columns, visit: visit})
}

func (l *link) put(row rows.Row) {
	l.queued = append(l.queued, statement{row: &row})
	l.bytes += len(row.Data)
}

// send sends what is queued and takes in the results.
func (l *link) send(ctx context.Context) error {
	queued := joinPuts(l.queued)
	l.queued, l.bytes = nil, 0
	if l.err != nil || len(queued) == 0 {
		return l.err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(patience, func() { cancel(errSilent) })
	defer silence.Stop()

	var batch pgx.Batch
	for _, s := range queued {
		query := batch.Queue(s.sql, s.values...)
		if s.visit == nil {
			continue
		}
		query.Query(func(found pgx.Rows) error {
			_, err := pgx.ForEachRow(found, s.columns, func() error {
				silence.Reset(patience)
				s.visit()
				return l.err
			})
			return err
		})
	}
	if err := l.conn.SendBatch(ctx, &batch).Close(); err != nil {
		l.err = cmp.Or(l.err, context.Cause(ctx), err)
	}
	l.spoke = time.Now()
	return l.err
}

// end ends the transaction and gives the connection back. The pool closes one that has failed within a transaction.
func (l *link) end() {
	l.exec(`COMMIT`)
	_ = l.send(context.Background()) // There was nothing to commit that anybody relies on.
	l.conn.Release()
}
