package mysqlcdc

import (
	"context"
	"sync/atomic"

	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/binlog"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/cascade"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlschema"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/wire"
)

// cascades runs a tracker of foreign keys on the feed's goroutine. Only there are
// the rows of tables that are not captured to be seen, and they need not be kept.
type cascades struct {
	*settings
	tracker *cascade.Tracker
	wanted  atomic.Bool // the reader asks for OpUnlogged; any goroutine may set it
	active  bool        // the tracker has seen every event since its last load
	warned  bool
}

func newCascades(s *settings, server *mysqlschema.Server) *cascades {
	return &cascades{settings: s, tracker: cascade.New(cascade.Config{Server: server, Covers: s.filter.covers, Captures: s.filter.captures})}
}

func (c *cascades) load(ctx context.Context) error {
	conn, err := c.dialer.Dial(ctx)
	if err != nil {
		return err
	}
	defer conn.Quit()
	return conn.Do(ctx, func() error { return c.loadOn(ctx, conn) })
}

// loadOn reads the keys. The feed calls it on each new connection, which may be to another server.
func (c *cascades) loadOn(ctx context.Context, conn *wire.Conn) (err error) {
	if c.active = c.wanted.Load(); c.active || !c.warned {
		err = c.tracker.Load(ctx, conn)
	}
	if err == nil && !c.warned {
		c.warn()
	}
	return err
}

func (c *cascades) warn() {
	c.warned = true
	if c.active {
		for _, n := range c.tracker.Hidden() {
			c.Logger.Warn("the user may not see a table that a foreign key refers to, so what cascades into that table is missed",
				"fix", "GRANT SELECT ON "+name{n.Database, n.Table}.quoted())
		}
		return
	}
	for _, key := range c.tracker.Keys() {
		c.Logger.Warn("the changes that a foreign key cascades are not in the binlog, so they will not be delivered",
			"table", name{key.Child.Database, key.Child.Table}.String(), "rule", "ON DELETE "+key.OnDelete.String()+" ON UPDATE "+key.OnUpdate.String())
	}
}

// end gives a transaction that has been read whole its reports.
func (c *cascades) end(ctx context.Context, tx *binlog.Transaction) (err error) {
	if c.active {
		c.tracker.End(tx.End)
	}
	if c.active != c.wanted.Load() || c.active && c.tracker.NeedsLoad() {
		err = c.load(ctx)
	}
	if err == nil && c.active {
		c.tracker.Report(tx)
	}
	return err
}
