package sqlstore

import (
	"context"
	"database/sql"
	"errors"
)

// tx is a transaction. After its first failure its methods do nothing and find
// nothing, and that failure is its result, whatever its body makes of that.
type tx struct {
	ctx  context.Context
	conn *sql.Conn
	err  error

	access access
	// isOpen is set from its beginning until it has been committed.
	isOpen bool
	// revision is the counter's value, or 0 if that has not been read.
	revision int64

	locks *sessionLocks
	// alive remembers what was found of each session, so that one transaction sees one answer.
	alive map[string]bool
}

// args are a statement's parameters, or the variables that take its columns.
type args = []any

func (t *tx) fail(err error) {
	if t.err == nil {
		t.err = err
	}
}

// usable is where cancelling takes effect. A statement is never interrupted, which would cost a goroutine for each.
func (t *tx) usable() bool {
	t.fail(t.ctx.Err())
	return t.err == nil
}

func (t *tx) exec(query string, values ...any) {
	if t.usable() {
		_, t.err = t.conn.ExecContext(context.Background(), query, values...)
	}
}

// each scans the rows of a query into columns, and calls visit after each. A limit of 0 sets none.
func (t *tx) each(query string, values, columns args, limit int, visit func()) {
	if !t.usable() {
		return
	}
	found, err := t.conn.QueryContext(context.Background(), query, values...)
	if err != nil {
		t.fail(err)
		return
	}
	defer func() { t.fail(errors.Join(found.Err(), found.Close())) }()
	for n := 0; t.err == nil && (limit == 0 || n < limit) && found.Next(); n++ {
		t.fail(found.Scan(columns...))
		if t.err == nil {
			visit()
		}
	}
}

// get scans the one row of a query, and reports whether there was one.
func (t *tx) get(query string, values args, columns ...any) (found bool) {
	t.each(query, values, columns, 0, func() { found = true })
	return found && t.err == nil
}
