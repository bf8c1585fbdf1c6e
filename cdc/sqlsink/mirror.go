package sqlsink

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dimflow/dimflow/cdc"
)

// MirrorConfig describes a [Mirror]. Only DB must be set.
type MirrorConfig struct {
	// DB is the MySQL or MariaDB database of the copies. The mirror holds one of its connections.
	DB *sql.DB

	// Source is the server that the changes come from, and is used only to tell
	// whether DB is on it too. If it is nil, the mirror assumes so.
	Source *sql.DB

	// Snapshot asks the source for a new snapshot of a table, as
	// mysqlcdc.Source.Snapshot does. The mirror calls it after DDL that changes
	// rows without logging them, such as a swap of two tables. If it is nil,
	// such DDL is an error.
	Snapshot func(database, table string) error

	// Rename gives the name of a table's copy, by "database.table" or "table".
	// The default is the table's own name.
	Rename map[string]string

	// Keys gives a primary key to the copy of a table that has none, by
	// "database.table" or "table". Without a key, a replay adds rows twice.
	Keys map[string][]string

	// Timeout is the longest that one transaction of rows may take before it is
	// tried again. DDL has no limit. The default is 1 minute.
	Timeout time.Duration

	// Retry says how to ride out an outage, once NewMirror has returned.
	Retry cdc.RetryPolicy

	// Logger is told of DDL, outages and risks. Nil is silent.
	Logger *slog.Logger
}

// MirrorStats counts a mirror's work.
type MirrorStats struct {
	Rows     int64 // changes of rows, committed
	Rebuilds int64 // snapshots asked for because of DDL
}

// Mirror is a [cdc.Sink] that keeps copies of tables in MySQL, with their types
// and primary keys. It needs changes with layouts, as a MySQL source gives them.
// It adds and widens columns, and drops none. A snapshot replaces all the rows of a copy.
type Mirror struct {
	config MirrorConfig
	target mirrorTarget
	copies map[string]*mirrorCopy // by name

	warnOfOwnDatabase sync.Once
	rows, rebuilds    atomic.Int64
}

// NewMirror connects, in one attempt.
func NewMirror(ctx context.Context, config MirrorConfig) (*Mirror, error) {
	if err := config.check(); err != nil {
		return nil, fmt.Errorf("sqlsink: MirrorConfig.%w", err)
	}
	config.Rename, config.Keys = maps.Clone(config.Rename), maps.Clone(config.Keys)
	config.Timeout, config.Logger = cmp.Or(config.Timeout, time.Minute), cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	m := &Mirror{config: config, target: mirrorTarget{db: config.DB}, copies: map[string]*mirrorCopy{}}
	err := m.attempt(ctx, func() error {
		if err := m.target.learn(ctx, config.Source); err != nil {
			return err
		}
		return m.resumeRebuilds(ctx)
	})
	if err != nil {
		return nil, fmt.Errorf("sqlsink: open the mirror: %w", err)
	}
	return m, nil
}

func (c *MirrorConfig) check() error {
	switch {
	case c.DB == nil:
		return errors.New("DB is nil")
	case c.Timeout < 0:
		return errors.New("Timeout is negative") //nolint:staticcheck // It names a field.
	}
	for table, name := range c.Rename {
		if name == "" || strings.HasPrefix(name, mirrorPrefix) {
			return fmt.Errorf("Rename: %q is no name for the copy of %s", name, table) //nolint:staticcheck // It names a field.
		}
	}
	for table, key := range c.Keys {
		if len(key) == 0 {
			return fmt.Errorf("Keys: that of %s has no columns", table) //nolint:staticcheck // It names a field.
		}
	}
	return nil
}

// Selection returns what to pass to the source's Select. It leaves out the
// mirror's own tables, and makes key changes with partial images safe to replay.
func (m *Mirror) Selection() cdc.Selection {
	return cdc.Selection{Tables: m.wants, Alone: func(c *cdc.Change) bool {
		key, _ := m.keyOf(c.Table)
		return c.After.IsPartial() && c.Changes(key)
	}}
}

// wants leaves out the tables that could be copies: in the database of the copies,
// only a table that is renamed is a source.
func (m *Mirror) wants(database, table string) bool {
	t := &m.target
	switch {
	case strings.HasPrefix(table, mirrorPrefix):
		return false
	case !t.isSource || t.fold(database) != t.fold(t.database):
		return true
	}
	m.warnOfOwnDatabase.Do(func() {
		m.config.Logger.Warn("the source includes the database of the copies, where only renamed tables are copied", "database", database)
	})
	for _, name := range m.config.Rename {
		if t.fold(name) == t.fold(table) {
			return false
		}
	}
	return m.copyName(database, table) != t.fold(table)
}

func settingOf[T any](settings map[string]T, database, table string) T {
	if value, ok := settings[database+"."+table]; ok {
		return value
	}
	return settings[table]
}

func (m *Mirror) copyName(database, table string) string {
	return m.target.fold(cmp.Or(settingOf(m.config.Rename, database, table), table))
}

func (m *Mirror) keyOf(t *cdc.Table) ([]int, error) {
	if len(t.Key) > 0 {
		return t.Key, nil
	}
	var key []int
	for _, name := range settingOf(m.config.Keys, t.Database, t.Name) {
		if t.Index(name) < 0 {
			return nil, refusef("the key given for %s has the column %s, which that table lacks", t, name)
		}
		key = append(key, t.Index(name))
	}
	return key, nil
}

// Write commits the changes before it returns.
func (m *Mirror) Write(ctx context.Context, changes []cdc.Change) error {
	var rejects cdc.Rejects
	for len(changes) > 0 {
		var done int
		err := m.config.Retry.Do(ctx, m.config.Logger, "write to the copy", func() error {
			return m.attempt(ctx, func() (err error) {
				if done = 1; changes[0].Op.IsRow() {
					done, err = m.writeRows(ctx, changes, &rejects)
					return err
				}
				return m.follow(ctx, &changes[0])
			})
		})
		if err != nil {
			return fmt.Errorf("sqlsink: mirror at %s: %w", changes[0].Position, err)
		}
		changes = changes[done:]
	}
	return rejects.Err()
}

// attempt runs do on the mirror's connection. After a failure it trusts
// neither that nor what it knew of the copies.
func (m *Mirror) attempt(ctx context.Context, do func() error) error {
	err := m.target.connect(ctx)
	if err == nil {
		err = do()
	}
	if err == nil {
		return nil
	}
	m.target.disconnect()
	for _, c := range m.copies {
		c.layout = nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return classifyMirror(err)
}

// Flush does nothing, as the mirror has no buffer.
func (m *Mirror) Flush(context.Context) error { return nil }

// Discard does nothing, as the mirror has no buffer.
func (m *Mirror) Discard() {}

// Stats is safe to call from any goroutine.
func (m *Mirror) Stats() MirrorStats {
	return MirrorStats{Rows: m.rows.Load(), Rebuilds: m.rebuilds.Load()}
}

// Close ends the mirror's connection. It leaves the DB open.
func (m *Mirror) Close() error {
	m.target.disconnect()
	return nil
}
