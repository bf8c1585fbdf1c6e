package sqlsink

import (
	"cmp"
	"context"
	"crypto/rand"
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
	// mysqlcdc.Source.Snapshot does. The mirror calls it after rows have changed
	// without being logged, as by a swap of two tables or a foreign key's cascade.
	// If it is nil, such a change is an error.
	Snapshot func(database, table string) error

	// Rename gives the name of a table's copy, by "database.table" or "table".
	// The default is the table's own name.
	Rename map[string]string

	// Keys gives a primary key to the copy of a table that has none, by
	// "database.table" or "table". Without a key, each update scans the copy.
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
	Rebuilds int64 // snapshots asked for
}

// Mirror is a [cdc.Sink] that keeps copies of tables in MySQL, with their types
// and primary keys. It needs changes with layouts, as a MySQL source gives them.
// It adds and widens columns, and drops none. A snapshot replaces all the rows of a copy.
//
// Pass its [Mirror.Selection] to the source, and run it with [cdc.Run]. Once a newer
// mirror writes for the same checkpoint or copy, this one fails with [dim.ErrFenced].
type Mirror struct {
	config   MirrorConfig
	target   mirrorTarget
	fence    mirrorFence
	progress mirrorProgress
	copies   map[string]*mirrorCopy // by name
	owing    bool                   // some copy may be owed a snapshot

	claim     *cdc.Claim
	anonymous string // the job of a source that keeps no checkpoint
	owns      bool   // the connection has taken the job over
	receipt   atomic.Value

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
	m := &Mirror{config: config, target: mirrorTarget{db: config.DB}, copies: map[string]*mirrorCopy{}, anonymous: rand.Text()}
	m.fence.target, m.progress.target, m.progress.job = &m.target, &m.target, m.anonymous
	m.receipt.Store("")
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

// Selection returns what to pass to the source's Select. It leaves out the mirror's
// own tables, makes key changes with partial images safe to replay, and asks to be
// told of rows that changed unlogged, and for new snapshots after a gap in the binlog.
func (m *Mirror) Selection() cdc.Selection {
	return cdc.Selection{
		Tables: m.wants, Unlogged: true, Heals: true,
		Receipt: func(int32) string { return m.receipt.Load().(string) },
		Alone: func(c *cdc.Change) bool {
			key, _ := m.keyOf(c.Table)
			return c.After.IsPartial() && c.Changes(key)
		},
	}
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
	if key == nil {
		return t.UniqueKey, nil
	}
	return key, nil
}

// Write commits the changes before it returns.
func (m *Mirror) Write(ctx context.Context, changes []cdc.Change) error {
	var rejects cdc.Rejects
	for len(changes) > 0 {
		var done int
		err := m.write(ctx, func() (err error) {
			if done = 1; changes[0].Op.IsRow() {
				done, err = m.writeRows(ctx, changes, &rejects)
				return err
			}
			return m.follow(ctx, &changes[0])
		})
		if err != nil {
			return fmt.Errorf("sqlsink: mirror at %s: %w", changes[0].Position, err)
		}
		changes = changes[done:]
	}
	m.askForSnapshots()
	return rejects.Err()
}

// Flush has no rows to write, as the mirror has no buffer. It takes over from an
// earlier mirror though the stream is idle, and begins the rebuilds that are due.
func (m *Mirror) Flush(ctx context.Context) error {
	m.target.keepAlive(ctx)
	if claim, caughtUp := soleClaim(ctx); claim != nil && claim != m.claim || caughtUp && len(m.progress.ahead) > 0 {
		err := m.write(ctx, func() error {
			if caughtUp {
				return m.restartAhead(ctx)
			}
			return nil
		})
		if err != nil {
			return fmt.Errorf("sqlsink: mirror: %w", err)
		}
	}
	m.askForSnapshots()
	return nil
}

// soleClaim is [cdc.ClaimOf] for a stream of one part. Only that has one order to replay in.
func soleClaim(ctx context.Context) (claim *cdc.Claim, caughtUp bool) {
	if claim, caughtUp = cdc.ClaimOf(ctx); claim == nil || claim.Total != 1 || len(claim.Parts) != 1 {
		return nil, false
	}
	return claim, caughtUp
}

// write runs do as the owner of the source's position, and rides out outages.
func (m *Mirror) write(ctx context.Context, do func() error) error {
	if claim, _ := soleClaim(ctx); claim != m.claim && claim != nil {
		m.claim, m.owns = claim, false
		if part := claim.Parts[0]; claim.Job != "" && (part.Resumed || claim.Job != m.progress.job) {
			m.progress.resume(claim.Job, part.Receipt)
		}
	}
	start := m.progress.at
	err := m.config.Retry.Do(ctx, m.config.Logger, "write to the copy", func() error {
		m.progress.at = start
		return m.attempt(ctx, func() error {
			if err := m.takeOver(ctx); err != nil {
				return err
			}
			return do()
		})
	})
	if err != nil {
		m.progress.at = start
	}
	m.receipt.Store(m.progress.receipt())
	return err
}

// takeOver ends the last connection that wrote for this job, which may be our
// own, and only then reads how far that came.
func (m *Mirror) takeOver(ctx context.Context) (err error) {
	if m.owns {
		return nil
	}
	if m.fence.epoch == 0 {
		err = m.progress.create(ctx)
	}
	if err == nil {
		err = m.fence.begin(ctx)
	}
	if err == nil && m.progress.job == m.anonymous {
		err = m.fence.lock(ctx, m.anonymous)
	} else if err == nil {
		err = m.fence.take(ctx, "the checkpoint "+m.progress.job)
	}
	if err == nil {
		err = m.progress.load(ctx)
	}
	m.owns = err == nil
	return err
}

// attempt runs do on the mirror's connection. After a failure it trusts
// neither that nor what it knew of the copies.
func (m *Mirror) attempt(ctx context.Context, do func() error) error {
	isNew, err := m.target.connect(ctx)
	if m.owns = m.owns && !isNew; err == nil {
		err = do()
	}
	if err == nil {
		return nil
	}
	m.target.disconnect()
	for _, c := range m.copies {
		c.forgetLayouts()
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return classifyMirror(err)
}

// Discard does nothing, as the mirror has no buffer.
func (m *Mirror) Discard() {}

// Stats is safe to call from any goroutine.
func (m *Mirror) Stats() MirrorStats {
	return MirrorStats{Rows: m.rows.Load(), Rebuilds: m.rebuilds.Load()}
}

// Close ends the mirror's connection. It leaves the DB open.
func (m *Mirror) Close() error {
	if m.owns && m.target.conn != nil && m.progress.job == m.anonymous && m.progress.at.count > 0 {
		ctx, cancel := context.WithTimeout(context.Background(), pingTimeout)
		defer cancel()
		_ = m.progress.drop(ctx) // If they stay, they are only litter.
	}
	for _, c := range m.copies {
		if c.owed {
			m.config.Logger.Warn("a copy is left to be rebuilt by the next run", "copy", c.live.name)
		}
	}
	m.target.disconnect()
	return nil
}
