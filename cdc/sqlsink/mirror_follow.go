package sqlsink

import (
	"context"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"

	"github.com/dimflow/dimflow/cdc"
)

// The mirror never repeats the source's DDL, since a replay of a swap would undo
// it. It makes each copy fit the layout, and where that cannot give the right
// rows it rebuilds the copy: it notes that in pendingTable, asks for a snapshot,
// fills a spare table, and swaps that in. A restart begins a rebuild again.
const (
	mirrorPrefix = "_dimflow_"
	pendingTable = mirrorPrefix + "rebuilds"
)

// mirrorCopy is the state of one table's copy.
type mirrorCopy struct {
	name    string
	source  string // database.table, once that is known
	pending bool   // it is being rebuilt
	filling bool   // and its snapshot has started

	layout *cdc.Table // that the table is known to fit, if any
	key    []int
}

func (c *mirrorCopy) spare(role string) string {
	return fmt.Sprintf("%s%s_%.8x", mirrorPrefix, role, sha256.Sum256([]byte(c.name)))
}

// table returns where the rows go.
func (c *mirrorCopy) table() string {
	if c.filling {
		return c.spare("new")
	}
	return c.name
}

// waits reports whether rows can be left out, because a snapshot is to come.
func (c *mirrorCopy) waits() bool { return c.pending && !c.filling }

func (m *Mirror) copyNamed(name string) *mirrorCopy {
	if m.copies[name] == nil {
		m.copies[name] = &mirrorCopy{name: name}
	}
	return m.copies[name]
}

// copyOf returns nil for a table that has no copy.
func (m *Mirror) copyOf(t *cdc.Table) (*mirrorCopy, error) {
	if t.Name == "" || !m.wants(t.Database, t.Name) {
		return nil, nil
	}
	c := m.copyNamed(m.copyName(t.Database, t.Name))
	if c.source != "" && c.source != t.String() {
		return nil, refusef("both %s and %s would be copied to %s; rename one of them", c.source, t, c.name)
	}
	c.source = t.String()
	return c, nil
}

func (m *Mirror) resumeRebuilds(ctx context.Context) error {
	if shape, err := m.target.describe(ctx, pendingTable); shape == nil {
		return err
	}
	rows, err := m.target.texts(ctx, "SELECT name, source_database, source_table FROM "+pendingTable)
	for _, row := range rows {
		c := m.copyNamed(row[0])
		// Where no snapshot can be asked for, one that is under way must resume.
		if c.pending = true; m.config.Snapshot == nil || m.config.Snapshot(row[1], row[2]) != nil {
			shape, err := m.target.describe(ctx, c.spare("new"))
			if c.filling = shape != nil; err != nil {
				return err
			}
		}
	}
	return err
}

// follow takes a change that is not of a row.
func (m *Mirror) follow(ctx context.Context, change *cdc.Change) error {
	t := change.Table
	if change.Op == cdc.OpSchema && change.Schema.Old != nil && change.Schema.Old.String() != t.String() {
		return m.followRename(ctx, change.Schema.Old, t)
	}
	c, err := m.copyOf(t)
	switch {
	case c == nil:
		return err
	case change.Op == cdc.OpSnapshotStart:
		return m.startSnapshot(ctx, c, t)
	case change.Op == cdc.OpSnapshotEnd:
		return m.endSnapshot(ctx, c)
	case change.Op == cdc.OpTruncate:
		return m.empty(ctx, c)
	case change.Op != cdc.OpSchema:
		return nil
	case change.Schema.Action == cdc.DropTable:
		return m.release(ctx, c)
	case change.Schema.Action == cdc.CreateTable:
		if err := m.empty(ctx, c); err != nil {
			return err
		}
	case changesRows(change.Schema, t):
		return m.rebuild(ctx, c, t)
	}
	if len(t.Columns) == 0 {
		return nil
	}
	return m.prepare(ctx, c, t)
}

func (m *Mirror) followRename(ctx context.Context, old, now *cdc.Table) error {
	if c := m.copies[m.copyName(old.Database, old.Name)]; c != nil && c.source == old.String() {
		if err := m.release(ctx, c); err != nil {
			return err
		}
	}
	// A table that is renamed out of the captured ones needs no copy.
	if m.config.Snapshot != nil && m.config.Snapshot(now.Database, now.Name) != nil && len(now.Columns) > 0 {
		return nil
	}
	c, err := m.copyOf(now)
	if c == nil {
		return err
	}
	return m.rebuild(ctx, c, now)
}

// release leaves the copy of a table that is gone as it is.
func (m *Mirror) release(ctx context.Context, c *mirrorCopy) error {
	err := m.settle(ctx, c)
	c.source = ""
	return err
}

var (
	unloggedRows = regexp.MustCompile(`(?i)\b((DROP|TRUNCATE|EXCHANGE|CONVERT|IMPORT)\s+(PARTITION|TABLESPACE|TABLE)\b|ALTER\s+IGNORE\b|AS\s*\()`)
	renamesAny   = regexp.MustCompile(`(?i)\b(CHANGE|RENAME\s+COLUMN)\b`)
	dropsColumn  = regexp.MustCompile("(?i)\\bDROP\\s+(?:COLUMN\\s+)?(?:IF\\s+EXISTS\\s+)?(?:[`\"]([^`\"]+)|([^\\s,]+))")
)

// changesRows reports whether an ALTER may have changed values, which the binlog does not show.
func changesRows(s *cdc.SchemaChange, now *cdc.Table) bool {
	if s.Old == nil || len(s.Old.Columns) == 0 || unloggedRows.MatchString(s.SQL) {
		return true
	}
	for _, match := range dropsColumn.FindAllStringSubmatch(s.SQL, -1) {
		if now.Index(match[1]+match[2]) >= 0 {
			return true // It was added again.
		}
	}
	var places []int
	for _, old := range s.Old.Columns {
		i := now.Index(old.Name)
		if places = append(places, i); i >= 0 && !holds(&now.Columns[i], &old) {
			return true
		}
	}
	return renamesAny.MatchString(s.SQL) && (slices.Contains(places, -1) || !slices.IsSorted(places)) ||
		slices.ContainsFunc(now.Columns, func(c cdc.Column) bool { return s.Old.Index(c.Name) < 0 && isComputed(&c) })
}

// isComputed reports whether a new column has values in the old rows that its definition does not tell.
func isComputed(c *cdc.Column) bool { return c.Generated || c.AutoIncrement || c.DefaultIsExpression }

func (m *Mirror) rebuild(ctx context.Context, c *mirrorCopy, t *cdc.Table) error {
	if m.config.Snapshot == nil {
		return refusef("the copy of %s can follow it only by a new snapshot; set MirrorConfig.Snapshot", t)
	}
	if err := m.markPending(ctx, c, t); err != nil {
		return err
	}
	c.filling = false
	m.rebuilds.Add(1)
	m.config.Logger.Info("rebuilding a copy from a new snapshot", "table", t.String(), "copy", c.name)
	if err := m.config.Snapshot(t.Database, t.Name); err != nil {
		// The source has read on, to where the table is dropped or renamed.
		m.config.Logger.Warn("the copy stays as it is", "copy", c.name, "error", err)
	}
	return nil
}

func (m *Mirror) markPending(ctx context.Context, c *mirrorCopy, t *cdc.Table) error {
	err := m.target.exec(ctx, "CREATE TABLE IF NOT EXISTS "+pendingTable+
		" (name VARBINARY(256) PRIMARY KEY, source_database VARBINARY(256), source_table VARBINARY(256))")
	if err == nil {
		err = m.target.exec(ctx, fmt.Sprintf("REPLACE INTO %s VALUES (x'%x', x'%x', x'%x')", pendingTable, c.name, t.Database, t.Name))
	}
	c.pending, c.layout = c.pending || err == nil, nil
	return err
}

// settle ends a rebuild, if there is one, and drops its spare tables.
func (m *Mirror) settle(ctx context.Context, c *mirrorCopy) error {
	if c.layout = nil; !c.pending {
		return nil
	}
	err := m.target.exec(ctx, "DROP TABLE IF EXISTS "+c.spare("new")+", "+c.spare("old"))
	if err == nil {
		err = m.target.exec(ctx, fmt.Sprintf("DELETE FROM %s WHERE name = x'%x'", pendingTable, c.name))
	}
	if err == nil {
		c.pending, c.filling = false, false
	}
	return err
}

func (m *Mirror) empty(ctx context.Context, c *mirrorCopy) error {
	shape, err := m.target.describe(ctx, c.name)
	if shape != nil {
		err = m.target.exec(ctx, "TRUNCATE TABLE "+mysqlStoreName(c.name))
	}
	if err != nil {
		return err
	}
	return m.settle(ctx, c)
}

// startSnapshot fills a spare table if the copy has rows, so that its readers never see it half full.
func (m *Mirror) startSnapshot(ctx context.Context, c *mirrorCopy, t *cdc.Table) error {
	shape, err := m.target.describe(ctx, c.name)
	isEmpty := true
	if shape != nil {
		isEmpty, err = m.target.isEmpty(ctx, c.name)
	}
	switch {
	case err != nil:
		return err
	case isEmpty && !c.pending:
		return m.prepare(ctx, c, t)
	}
	if err := m.markPending(ctx, c, t); err != nil {
		return err
	}
	if err = m.target.exec(ctx, "DROP TABLE IF EXISTS "+c.spare("new")+", "+c.spare("old")); err == nil && shape != nil {
		err = m.target.exec(ctx, "CREATE TABLE "+c.spare("new")+" LIKE "+mysqlStoreName(c.name))
	}
	if c.filling = true; err != nil {
		return err
	}
	return m.prepare(ctx, c, t)
}

func (m *Mirror) endSnapshot(ctx context.Context, c *mirrorCopy) error {
	if !c.filling {
		return nil
	}
	filled, err := m.target.describe(ctx, c.spare("new"))
	if err != nil {
		return err
	}
	old, err := m.target.describe(ctx, c.name)
	if err == nil && filled != nil {
		swap := c.spare("new") + " TO " + mysqlStoreName(c.name)
		if old != nil {
			swap = mysqlStoreName(c.name) + " TO " + c.spare("old") + ", " + swap
		}
		err = m.target.exec(ctx, "RENAME TABLE "+swap)
	}
	if err != nil {
		return err
	}
	return m.settle(ctx, c)
}

// prepare makes the copy fit for rows of a layout, or starts a rebuild.
func (m *Mirror) prepare(ctx context.Context, c *mirrorCopy, t *cdc.Table) error {
	if c.layout == t || c.waits() {
		return nil
	}
	key, err := m.keyOf(t)
	if err != nil {
		return err
	}
	want, err := m.target.adapt(t, key)
	if err != nil {
		return err
	}
	have, err := m.target.describe(ctx, c.table())
	if err != nil {
		return err
	}
	statement, needsEmpty := m.target.definition(c.table(), want, have)
	if needsEmpty {
		if isEmpty, err := m.target.isEmpty(ctx, c.table()); err != nil {
			return err
		} else if !isEmpty {
			return m.rebuild(ctx, c, t)
		}
	}
	if statement != "" {
		m.config.Logger.Info("defining a copy", "table", t.String(), "copy", c.name, "new", have == nil)
		if err := m.target.exec(ctx, statement); err != nil {
			return err
		}
	}
	if len(key) == 0 && c.layout == nil {
		m.config.Logger.Warn("the table has no key: its updates are slow, and a replay adds rows twice; give its copy one", "table", t.String())
	}
	c.layout, c.key = t, key
	return nil
}
