package sqlsink

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/dimflow/dimflow/cdc"
)

// The mirror never repeats the source's DDL, since a replay of a swap would undo
// it. It makes each copy fit the layout, and rebuilds it where that cannot give the
// right rows, or where the source says that rows changed with no row events.
const (
	mirrorPrefix = "_dimflow_"
	pendingTable = mirrorPrefix + "rebuilds"
)

func (m *Mirror) copyNamed(name string) *mirrorCopy {
	if m.copies[name] == nil {
		m.copies[name] = newMirrorCopy(name)
	}
	return m.copies[name]
}

// copyOf returns a table's copy, which this mirror then owns, or nil if it has none.
func (m *Mirror) copyOf(ctx context.Context, from origin) (*mirrorCopy, error) {
	if from.table == "" || !m.wants(from.database, from.table) {
		return nil, nil
	}
	c := m.copyNamed(m.copyName(from.database, from.table))
	if c.source != (origin{}) && c.source != from {
		return nil, refusef("both %s and %s would be copied to %s; rename one of them", c.source, from, c.live.name)
	}
	if err := m.fence.take(ctx, "the copy "+c.live.name+" of "+from.String()); err != nil {
		return nil, err
	}
	c.source = from
	return c, nil
}

// resumeRebuilds begins again those that the last run left.
func (m *Mirror) resumeRebuilds(ctx context.Context) error {
	if shape, err := m.target.describe(ctx, pendingTable); shape == nil {
		return err
	}
	rows, err := m.target.texts(ctx, "SELECT name, source_database, source_table FROM "+pendingTable)
	for _, row := range rows {
		c := m.copyNamed(row[0])
		c.pending, c.frozen, c.snapshot = true, true, snapshotRequested
		// Where no snapshot can be asked for, one that is under way must resume.
		if m.config.Snapshot == nil || m.config.Snapshot(row[1], row[2]) != nil {
			shape, err := m.target.describe(ctx, c.spare.name)
			if c.filling, c.snapshot = shape != nil, noSnapshot; err != nil {
				return err
			}
		}
	}
	return err
}

// follow takes a change that is not of a row.
func (m *Mirror) follow(ctx context.Context, change *cdc.Change) error {
	t := change.Table
	if change.Op == cdc.OpSchema && change.Schema.Old != nil && originOf(change.Schema.Old) != originOf(t) {
		return m.followRename(ctx, change.Schema.Old, t)
	}
	c, err := m.copyOf(ctx, originOf(t))
	switch {
	case c == nil:
		return err
	case change.Op == cdc.OpSnapshotStart:
		return m.startSnapshot(ctx, c, t)
	case change.Op == cdc.OpSnapshotEnd:
		return m.endSnapshot(ctx, c)
	case change.Op == cdc.OpUnlogged:
		if change.Position != c.alteredAt {
			c.added = nil // The report has another cause, such as a cascade.
		}
		return m.followUnlogged(ctx, c, t, change.Unlogged)
	case change.Op == cdc.OpTruncate, change.Op == cdc.OpSchema && change.Schema.Action == cdc.CreateTable:
		if err := m.empty(ctx, c); err != nil || len(t.Columns) == 0 {
			return err
		}
		return m.prepare(ctx, c, t) // It may have been waiting for a rebuild to get this layout.
	case change.Op != cdc.OpSchema:
		return nil
	case change.Schema.Action == cdc.DropTable:
		return m.release(ctx, c)
	}
	if c.added, c.alteredAt = nil, change.Position; len(t.Columns) == 0 {
		return nil
	}
	err = m.prepare(ctx, c, t)
	// A column that the copy lacked, though the table had it, may not be new.
	old := change.Schema.Old
	c.added = slices.DeleteFunc(c.added, func(name string) bool { return old == nil || len(old.Columns) == 0 || old.Index(name) >= 0 })
	return err
}

// followUnlogged rebuilds a copy, unless it has followed the DDL already: its table was
// created, or columns were only dropped, or only added with a default. A renamed
// column has both its names here, so it is neither. A discarded table waits for its import.
func (m *Mirror) followUnlogged(ctx context.Context, c *mirrorCopy, t *cdc.Table, u *cdc.Unlogged) error {
	all := func(is func(string) bool) bool {
		return len(u.Columns) > 0 && !slices.ContainsFunc(u.Columns, func(name string) bool { return !is(name) })
	}
	added := c.added
	c.added = nil
	dropped := func(name string) bool { return len(t.Columns) > 0 && t.Index(name) < 0 }
	if u.Emptied || u.Discarded || all(dropped) || all(func(name string) bool { return slices.Contains(added, name) }) {
		return nil
	}
	return m.owe(ctx, c, u.Cause)
}

func (m *Mirror) followRename(ctx context.Context, old, now *cdc.Table) error {
	if c := m.copies[m.copyName(old.Database, old.Name)]; c != nil && c.source == originOf(old) {
		if _, err := m.copyOf(ctx, c.source); err != nil {
			return err
		}
		if err := m.release(ctx, c); err != nil {
			return err
		}
	}
	// A table that is renamed out of the captured ones needs no copy.
	if m.config.Snapshot != nil && m.config.Snapshot(now.Database, now.Name) != nil && len(now.Columns) > 0 {
		return nil
	}
	c, err := m.copyOf(ctx, originOf(now))
	if c == nil {
		return err
	}
	return m.restart(ctx, c, "another table took its name")
}

// release leaves the copy of a table that is gone as it is.
func (m *Mirror) release(ctx context.Context, c *mirrorCopy) error {
	err := m.settle(ctx, c)
	if err == nil {
		c.source = origin{}
	}
	return err
}

// owe records that a copy needs a new snapshot, before the source's checkpoint can pass the cause.
func (m *Mirror) owe(ctx context.Context, c *mirrorCopy, cause string) error {
	if m.config.Snapshot == nil {
		return refusef("the copy of %s can follow it only by a new snapshot (%s); set MirrorConfig.Snapshot", c.source, cause)
	}
	err := m.markPending(ctx, c)
	if err == nil && !c.owed {
		c.owed, m.owing = true, true
		m.config.Logger.Info("rebuilding a copy from a new snapshot", "table", c.source.String(), "copy", c.live.name, "cause", cause)
	}
	return err
}

// restart is owe for a copy that can take no rows until then.
func (m *Mirror) restart(ctx context.Context, c *mirrorCopy, cause string) error {
	err := m.owe(ctx, c, cause)
	if err == nil {
		c.restart()
	}
	return err
}

// restartAhead rebuilds the copies with no key whose last changes have not come again.
func (m *Mirror) restartAhead(ctx context.Context) error {
	for from := range m.progress.ahead {
		c, err := m.copyOf(ctx, from)
		if c != nil {
			err = m.restart(ctx, c, "it has no key, and the changes since the checkpoint are not those that it was given")
		}
		if err == nil {
			err = m.progress.forget(ctx, from)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// askForSnapshots is called between batches, so that all the causes in one share a snapshot.
func (m *Mirror) askForSnapshots() {
	if !m.owing {
		return
	}
	now := time.Now()
	m.owing = false
	for _, c := range m.copies {
		if !c.isDue(now) {
			m.owing = m.owing || c.owed
			continue
		}
		m.rebuilds.Add(1)
		c.owed, c.snapshot, c.askedAt = false, snapshotRequested, now
		if err := m.config.Snapshot(c.source.database, c.source.table); err != nil {
			// The source has read on, to where the table is dropped or renamed.
			c.snapshot = noSnapshot
			m.config.Logger.Warn("the copy stays as it is", "copy", c.live.name, "error", err)
		}
	}
}

func (m *Mirror) markPending(ctx context.Context, c *mirrorCopy) error {
	if c.pending && c.owed {
		return nil
	}
	err := m.target.exec(ctx,
		"CREATE TABLE IF NOT EXISTS "+pendingTable+" (name VARBINARY(256) PRIMARY KEY, source_database VARBINARY(256), source_table VARBINARY(256))",
		fmt.Sprintf("REPLACE INTO %s VALUES (x'%x', x'%x', x'%x')", pendingTable, c.live.name, c.source.database, c.source.table))
	c.pending = c.pending || err == nil
	return err
}

func (m *Mirror) dropSpares(ctx context.Context, c *mirrorCopy) error {
	c.forgetLayouts()
	return m.target.exec(ctx, "DROP TABLE IF EXISTS "+c.spare.name+", "+c.retired)
}

// settle ends a rebuild, if there is one.
func (m *Mirror) settle(ctx context.Context, c *mirrorCopy) error {
	if c.pending {
		if err := m.dropSpares(ctx, c); err != nil {
			return err
		}
		if err := m.target.exec(ctx, fmt.Sprintf("DELETE FROM %s WHERE name = x'%x'", pendingTable, c.live.name)); err != nil {
			return err
		}
	}
	c.pending, c.frozen, c.filling, c.owed, c.snapshot = false, false, false, false, noSnapshot
	return nil
}

func (m *Mirror) empty(ctx context.Context, c *mirrorCopy) error {
	if err := m.progress.forget(ctx, c.source); err != nil {
		return err
	}
	shape, err := m.target.describe(ctx, c.live.name)
	if shape != nil {
		err = m.target.exec(ctx, "TRUNCATE TABLE "+mysqlStoreName(c.live.name))
	}
	if err != nil {
		return err
	}
	return m.settle(ctx, c)
}

// startSnapshot fills the spare table if the copy has rows, so that its readers never see it half full.
func (m *Mirror) startSnapshot(ctx context.Context, c *mirrorCopy, t *cdc.Table) error {
	shape, err := m.target.describe(ctx, c.live.name)
	isEmpty := true
	if shape != nil {
		isEmpty, err = m.target.isEmpty(ctx, c.live.name)
	}
	if err == nil && (!isEmpty || c.pending) {
		if err = m.markPending(ctx, c); err == nil {
			err = m.dropSpares(ctx, c)
		}
		if err == nil && shape != nil {
			err = m.target.exec(ctx, "CREATE TABLE "+c.spare.name+" LIKE "+mysqlStoreName(c.live.name))
		}
		_, ahead := m.progress.ahead[c.source]
		c.filling, c.frozen = err == nil, c.frozen || ahead || shape == nil
	}
	if err == nil {
		err = m.progress.forget(ctx, c.source)
	}
	if err != nil {
		return err
	}
	c.snapshot = snapshotRunning
	return m.prepare(ctx, c, t)
}

func (m *Mirror) endSnapshot(ctx context.Context, c *mirrorCopy) error {
	if c.snapshot == snapshotRequested {
		return nil // This is the end of an earlier one.
	}
	if c.snapshot = noSnapshot; !c.filling {
		return nil
	}
	filled, err := m.target.describe(ctx, c.spare.name)
	if err != nil {
		return err
	}
	old, err := m.target.describe(ctx, c.live.name)
	if err == nil && filled != nil {
		swap := c.spare.name + " TO " + mysqlStoreName(c.live.name)
		if old != nil {
			swap = mysqlStoreName(c.live.name) + " TO " + c.retired + ", " + swap
		}
		err = m.target.exec(ctx, "RENAME TABLE "+swap)
	}
	if err != nil {
		return err
	}
	if c.rest(time.Now()); !c.owed {
		return m.settle(ctx, c)
	}
	if err = m.dropSpares(ctx, c); err == nil {
		c.filling, c.frozen = false, false
	}
	return err
}

// prepare makes a copy's tables fit for rows of a layout. If one cannot be, it starts a rebuild.
func (m *Mirror) prepare(ctx context.Context, c *mirrorCopy, t *cdc.Table) error {
	const cause = "its rows cannot be converted to the table's new layout"
	if c.filling {
		if fits, _, err := m.fit(ctx, &c.spare, t); err != nil {
			return err
		} else if !fits {
			return m.restart(ctx, c, cause)
		}
	}
	if c.frozen {
		return nil
	}
	fits, added, err := m.fit(ctx, &c.live, t)
	if err == nil && !fits && !c.filling {
		return m.restart(ctx, c, cause)
	}
	c.added, c.frozen = added, err == nil && !fits
	return err
}

// fit alters a table for a layout, unless that would give wrong values to its rows.
// It returns the columns that it added.
func (m *Mirror) fit(ctx context.Context, to *mirrorTable, t *cdc.Table) (fits bool, added []string, err error) {
	if to.layout == t {
		return true, nil, nil
	}
	key, err := m.keyOf(t)
	if err != nil {
		return false, nil, err
	}
	want, err := m.target.adapt(t, key)
	if err != nil {
		return false, nil, err
	}
	have, err := m.target.describe(ctx, to.name)
	if err != nil {
		return false, nil, err
	}
	statement, needsEmpty := m.target.definition(to.name, want, have)
	if needsEmpty {
		if isEmpty, err := m.target.isEmpty(ctx, to.name); !isEmpty || err != nil {
			return false, nil, err
		}
	}
	if statement != "" {
		m.config.Logger.Info("defining a copy", "table", t.String(), "copy", to.name, "new", have == nil)
		if err := m.target.exec(ctx, statement); err != nil {
			return false, nil, err
		}
	}
	if len(key) == 0 && have == nil {
		m.config.Logger.Warn("the table has no key, so each update or delete scans its copy; give that one", "table", t.String())
	}
	for i := range t.Columns {
		if have == nil || have.Index(t.Columns[i].Name) < 0 {
			added = append(added, t.Columns[i].Name)
		}
	}
	to.layout, to.key = t, key
	return true, added, nil
}
