package sqlstore

import (
	"context"
	"database/sql/driver"
	"errors"
)

// preparingConnector makes connections that keep every statement prepared. A sql.Stmt
// could do that only within a sql.Tx, which starts a goroutine for each query.
type preparingConnector struct{ driver.Connector }

func (c preparingConnector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return &preparingConn{Conn: conn, statements: map[string]statement{}}, nil
}

type statement interface {
	driver.Stmt
	driver.StmtExecContext
	driver.StmtQueryContext
}

// preparingConn has one statement for each query, so a query must not run while its own rows are being read.
type preparingConn struct {
	driver.Conn
	statements map[string]statement
}

func (c *preparingConn) prepare(query string) (statement, error) {
	if c.statements[query] == nil {
		prepared, err := c.Prepare(query)
		if err != nil {
			return nil, err
		}
		c.statements[query] = prepared.(statement)
	}
	return c.statements[query], nil
}

func (c *preparingConn) ExecContext(ctx context.Context, query string, values []driver.NamedValue) (driver.Result, error) {
	prepared, err := c.prepare(query)
	if err != nil {
		return nil, err
	}
	return prepared.ExecContext(ctx, values)
}

func (c *preparingConn) QueryContext(ctx context.Context, query string, values []driver.NamedValue) (driver.Rows, error) {
	prepared, err := c.prepare(query)
	if err != nil {
		return nil, err
	}
	return prepared.QueryContext(ctx, values)
}

func (c *preparingConn) Close() (err error) {
	for _, prepared := range c.statements {
		err = errors.Join(err, prepared.Close())
	}
	return errors.Join(err, c.Conn.Close())
}
