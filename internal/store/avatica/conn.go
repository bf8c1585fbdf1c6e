package avatica

import (
	"context"
	"database/sql/driver"
	"errors"
	"time"
)

// closeTimeout is short, as the server drops an idle connection by itself.
const closeTimeout = time.Second

type conn struct {
	connector *Connector
	id        string
	restarts  int64 // the connector's count when this was opened
	broken    error

	oneUse     bool
	unreleased *stmt // the last statement of a connection for one use

	autoCommit bool            // as the server has it; changed only when needed
	tx         context.Context // of the open transaction, or nil
}

var (
	_ driver.ConnBeginTx        = (*conn)(nil)
	_ driver.ConnPrepareContext = (*conn)(nil)
	_ driver.ExecerContext      = (*conn)(nil)
	_ driver.SessionResetter    = (*conn)(nil)
	_ driver.Validator          = (*conn)(nil)
)

// request starts a request whose first field is the connection.
func (c *conn) request() message { return message{}.Text(1, c.id) }

func (c *conn) IsValid() bool { return c.broken == nil && c.restarts == c.connector.restarts.Load() }

func (c *conn) ResetSession(context.Context) error {
	if !c.IsValid() {
		return driver.ErrBadConn
	}
	return nil
}

// Close tells the server even of a broken connection, to free its uncommitted rows.
func (c *conn) Close() error {
	if !c.oneUse || c.broken != nil {
		c.close()
		return nil
	}
	c.connector.closingSlots <- struct{}{}
	c.connector.closing.Go(func() {
		c.close()
		<-c.connector.closingSlots
	})
	return nil
}

func (c *conn) close() {
	ctx := WithTimeout(context.Background(), closeTimeout)
	c.releaseLast(ctx) // The server would keep it for minutes, in a cache that evicts those in use.
	_, _ = c.connector.exchange(ctx, "CloseConnection", c.request())
}

// releaseLast frees the statement that is done with. If that breaks the
// connection, its next use says so.
func (c *conn) releaseLast(ctx context.Context) {
	if s := c.unreleased; s != nil {
		c.unreleased = nil
		_, _ = c.call(ctx, "CloseStatement", c.request().Number(2, s.id))
	}
}

func (c *conn) setAutoCommit(ctx context.Context, on bool) error {
	if c.autoCommit == on {
		return nil
	}
	properties := message{}.Number(7, 1)
	if on {
		properties = properties.Number(2, 1)
	}
	if _, err := c.call(ctx, "ConnectionSync", c.request().Bytes(2, properties)); err != nil {
		c.broken = err
		return err
	}
	c.autoCommit = on
	return nil
}

func (c *conn) Begin() (driver.Tx, error) { return c.BeginTx(context.Background(), driver.TxOptions{}) }

func (c *conn) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	if options != (driver.TxOptions{}) {
		return nil, errors.New("avatica: a transaction takes no options")
	}
	if err := c.setAutoCommit(ctx, false); err != nil {
		return nil, err
	}
	c.tx = context.WithoutCancel(ctx)
	return c, nil
}

func (c *conn) Commit() error   { return c.endTx("Commit") }
func (c *conn) Rollback() error { return c.endTx("Rollback") }

// endTx retires the connection after a failure, as it may still hold some rows.
func (c *conn) endTx(how string) error {
	_, err := c.call(c.tx, how, c.request())
	c.tx, c.broken = nil, err
	return err
}

// ExecContext runs a statement that has no parameters, such as DDL.
func (c *conn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	if len(args) > 0 {
		return nil, driver.ErrSkip
	}
	if err := c.setAutoCommit(ctx, c.tx == nil); err != nil {
		return nil, err
	}
	reply, err := c.call(ctx, "CreateStatement", c.request())
	if err != nil {
		return nil, err
	}
	var d decoder
	s := &stmt{conn: c, id: int64(d.Get(reply, 2).Number)}
	if d.Malformed {
		return nil, ErrProtocol
	}
	defer s.release()
	result, err := s.result(c.call(ctx, "PrepareAndExecute", c.request().Text(2, query).Number(4, s.id).Number(5, -1).Number(6, firstFrameRows)))
	return driver.RowsAffected(d.Get(result, 6).Number), err
}

func (c *conn) Prepare(query string) (driver.Stmt, error) {
	return c.PrepareContext(context.Background(), query)
}

func (c *conn) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	c.releaseLast(ctx)
	reply, err := c.call(ctx, "Prepare", c.request().Text(2, query).Number(4, -1))
	if err != nil {
		return nil, err
	}
	var d decoder
	handle := d.Get(reply, 1).Bytes
	signature := d.Get(handle, 3).Bytes
	s := &stmt{
		conn: c, handle: handle, id: int64(d.Get(handle, 2).Number),
		parameters: len(d.All(signature, 3)), isQuery: d.Get(signature, 1).ID != 0,
	}
	if d.Malformed || len(handle) == 0 {
		return nil, ErrProtocol
	}
	return s, nil
}
