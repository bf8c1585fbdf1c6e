package bootstrap

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/dimflow/dimflow/internal/util/pause"
)

// errNotPickedUp says that no Maxwell started on a request, which was then withdrawn.
var errNotPickedUp = errors.New("no Maxwell picked the request up")

// Config configures a [Client]. The zero value suits a Maxwell with its defaults.
type Config struct {
	_ [0]func() // Not comparable, so that a field of any type can be added.

	// SchemaDatabase is Maxwell's schema_database. The default is "maxwell".
	SchemaDatabase string

	// ClientID is the client_id of the Maxwell to ask. The default is "maxwell".
	ClientID string

	// Delay is a wait before the first request, for the stream's readers to learn
	// that they want the tables. The default is none.
	Delay time.Duration

	// PickupTimeout is how long an idle Maxwell may take to start on a request.
	// The default is 20 s.
	PickupTimeout time.Duration

	// StallTimeout is how long a Maxwell that has started may show no progress,
	// or MySQL give no answer. The default is 5 minutes.
	StallTimeout time.Duration

	// Logger is told of the delay, and of outages. Nil is silent.
	Logger *slog.Logger
}

// Result is the outcome for one table.
type Result struct {
	Table string
	Rows  int64 // that Maxwell says it has sent
	Err   error // nil if it has sent them all
}

// Stats is how far the table under way has come.
type Stats struct {
	Table string // "" if there is none

	// Total is the table's rows at the time of the request.
	Sent, Total int64
}

// Client makes requests of one Maxwell.
type Client struct {
	db       *sql.DB
	config   Config
	requests string // the quoted name of Maxwell's table
	stats    atomic.Pointer[Stats]
}

// New returns a client on the MySQL that holds both Maxwell's own database and
// the tables. It does no I/O.
func New(db *sql.DB, config Config) (*Client, error) {
	switch {
	case db == nil:
		return nil, errors.New("bootstrap: the database is nil")
	case config.Delay < 0:
		return nil, errors.New("bootstrap: Config.Delay is negative")
	case config.PickupTimeout < 0:
		return nil, errors.New("bootstrap: Config.PickupTimeout is negative")
	case config.StallTimeout < 0:
		return nil, errors.New("bootstrap: Config.StallTimeout is negative")
	}
	config.SchemaDatabase = cmp.Or(config.SchemaDatabase, "maxwell")
	config.ClientID = cmp.Or(config.ClientID, "maxwell")
	config.PickupTimeout = cmp.Or(config.PickupTimeout, 20*time.Second)
	config.StallTimeout = cmp.Or(config.StallTimeout, 5*time.Minute)
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	c := &Client{db: db, config: config, requests: quote(config.SchemaDatabase) + ".bootstrap"}
	c.stats.Store(&Stats{})
	return c, nil
}

// Stats returns a snapshot. It is safe to call from any goroutine.
func (c *Client) Stats() Stats { return *c.stats.Load() }

// Run bootstraps tables of a database, one after another, and calls report with
// each one's result. A table's name may be in any letter case.
//
// It goes on after a table fails, but once two requests in a row were not picked
// up, it fails the rest without asking. It returns an error only if it cannot
// read Maxwell's table at the start, or ctx ends. A request that Maxwell has
// started is then left for it to finish, and any other is withdrawn.
func (c *Client) Run(ctx context.Context, database string, tables []string, report func(Result)) error {
	if _, err := c.poll(ctx, 0); err != nil {
		return fmt.Errorf("cannot read %s, which Maxwell makes at its first start: check the server, "+
			"Maxwell's schema_database and the user's grants: %w", c.requests, err)
	}
	if c.config.Delay > 0 {
		c.config.Logger.Info("waiting before the first request", "for", c.config.Delay)
		_ = pause.For(ctx, c.config.Delay)
	}
	ignored := 0
	for _, table := range tables {
		result := Result{Table: table, Err: fmt.Errorf("not asked for, as %w twice before", errNotPickedUp)}
		if ignored < 2 {
			result.Rows, result.Err = c.bootstrap(ctx, database, table)
		}
		if result.Err != nil && ctx.Err() != nil {
			return ctx.Err()
		}
		if errors.Is(result.Err, errNotPickedUp) {
			ignored++
		} else if result.Err == nil {
			ignored = 0
		}
		report(result)
	}
	return nil
}

func quote(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }
