package bootstrap

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/dimflow/dimflow/internal/util/pause"
)

const (
	pollInterval = 100 * time.Millisecond

	// queryTimeout bounds each statement on Maxwell's table, which is small.
	queryTimeout = 10 * time.Second
)

func (c *Client) bootstrap(ctx context.Context, database, table string) (sent int64, err error) {
	defer c.stats.Store(&Stats{})
	// Maxwell can die on a request for a table that is not there.
	if database, table, err = c.spell(ctx, database, table); err != nil {
		return 0, err
	}
	stats := Stats{Table: table}
	if err := c.db.QueryRowContext(ctx, "SELECT COUNT(*) FROM "+quote(database)+"."+quote(table)).Scan(&stats.Total); err != nil {
		return 0, fmt.Errorf("count its rows: %w", err)
	}
	// Without its id, a request could not be withdrawn.
	result, err := c.finish(ctx, "INSERT INTO "+c.requests+" (database_name, table_name, total_rows, client_id) VALUES (?, ?, ?, ?)",
		database, table, stats.Total, c.config.ClientID)
	if err != nil {
		return 0, fmt.Errorf("make the request: %w", err)
	}
	id, err := result.LastInsertId()
	if err != nil {
		return 0, err
	}
	return c.await(ctx, id, stats)
}

// spell returns a table's names as MySQL has them.
func (c *Client) spell(ctx context.Context, database, table string) (string, string, error) {
	err := c.db.QueryRowContext(ctx, `SELECT table_schema, table_name FROM information_schema.tables
		WHERE table_schema = ? AND CAST(LOWER(table_name) AS BINARY) = CAST(LOWER(?) AS BINARY) AND table_type <> 'VIEW'
		ORDER BY CAST(table_name AS BINARY) = CAST(? AS BINARY) DESC LIMIT 1`, database, table, table).Scan(&database, &table)
	if errors.Is(err, sql.ErrNoRows) {
		err = fmt.Errorf("MySQL has no table %s.%s that this user may read", database, table)
	}
	return database, table, err
}

// finish runs a statement to its end, even if ctx ends.
func (c *Client) finish(ctx context.Context, statement string, args ...any) (sql.Result, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), queryTimeout)
	defer cancel()
	return c.db.ExecContext(ctx, statement, args...)
}

// progress is what Maxwell's table shows of a request.
type progress struct {
	present, started, complete bool
	sent                       int64

	// ahead changes as Maxwell works on its earlier requests.
	ahead int64
}

func (c *Client) poll(ctx context.Context, id int64) (p progress, err error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	err = c.db.QueryRowContext(ctx, `SELECT COALESCE(MAX(id = ?), 0), COALESCE(MAX(id = ? AND started_at IS NOT NULL), 0),
		COALESCE(MAX(id = ? AND is_complete), 0), COALESCE(SUM(IF(id = ?, inserted_rows, 0)), 0),
		COALESCE(SUM(IF(id < ?, inserted_rows + is_complete, 0)), 0) FROM `+c.requests+` WHERE client_id = ?`,
		id, id, id, id, id, c.config.ClientID).Scan(&p.present, &p.started, &p.complete, &p.sent, &p.ahead)
	p.started = p.started || p.sent > 0
	return p, err
}

func (c *Client) await(ctx context.Context, id int64, stats Stats) (sent int64, err error) {
	var last progress
	var outage error
	for movedAt := time.Now(); ctx.Err() == nil; _ = pause.For(ctx, pollInterval) {
		c.stats.Store(&Stats{Table: stats.Table, Sent: last.sent, Total: stats.Total})
		p, err := c.poll(ctx, id)
		if err != nil && outage == nil && ctx.Err() == nil {
			c.config.Logger.Warn("cannot read Maxwell's progress; retrying", "error", err)
		}
		if err == nil && (p != last || outage != nil) {
			last, movedAt = p, time.Now()
		}
		outage = err
		if over, err := c.judge(ctx, id, last, time.Since(movedAt), outage); over {
			return last.sent, err
		}
	}
	_, _ = c.withdraw(ctx, id) // If it stays, the table is only sent once more.
	return last.sent, ctx.Err()
}

// judge reports whether the wait for a request is over, and with what error.
func (c *Client) judge(ctx context.Context, id int64, p progress, idle time.Duration, outage error) (bool, error) {
	switch {
	case outage != nil:
		return idle >= c.config.StallTimeout, fmt.Errorf("cannot read the progress of request %d, which stays: %w", id, outage)
	case p.complete:
		return true, nil
	case !p.present:
		return true, fmt.Errorf("request %d was deleted from %s", id, c.requests)
	case p.started:
		return idle >= c.config.StallTimeout, fmt.Errorf("there has been no progress for %v: see Maxwell's log; "+
			"request %d stays in %s, for Maxwell to start again", c.config.StallTimeout, id, c.requests)
	case idle < c.config.PickupTimeout:
		return false, nil
	}
	// If that fails, or Maxwell has just started, the next poll tells.
	withdrawn, _ := c.withdraw(ctx, id)
	return withdrawn, fmt.Errorf("%w in %v: see that one runs on this MySQL, with client_id %q and a bootstrapper, and is not stuck on an earlier request",
		errNotPickedUp, c.config.PickupTimeout, c.config.ClientID)
}

func (c *Client) withdraw(ctx context.Context, id int64) (bool, error) {
	result, err := c.finish(ctx, "DELETE FROM "+c.requests+" WHERE id = ? AND started_at IS NULL AND inserted_rows = 0 AND NOT is_complete", id)
	if err != nil {
		return false, err
	}
	n, err := result.RowsAffected()
	return n > 0, err
}
