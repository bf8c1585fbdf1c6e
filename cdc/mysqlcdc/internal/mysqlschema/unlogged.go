package mysqlschema

import (
	"cmp"
	"slices"
	"strings"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlcharset"
)

// The binlog has no rows for what DDL does to data. The functions here list what
// is known to leave a value as it is, under any sql_mode; all else is reported.

// unlogged returns what the alteration may have done to the rows of a table, or nil for nothing.
func (a *alteration) unlogged(before, after *Table) *cdc.Unlogged {
	switch {
	case a.movesRows != "":
		return &cdc.Unlogged{Cause: a.movesRows}
	case !storesRows(before.engine) || !storesRows(after.engine):
		return &cdc.Unlogged{Cause: "ALTER TABLE with an engine that may not keep its rows"}
	}
	var names []string
	add := func(name string) {
		if !slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(name, other) }) {
			names = append(names, name)
		}
	}
	survives, rewritten := make([]bool, len(before.Columns)), a.rewrittenColumns(before, after)
	for i, c := range after.Columns {
		old := before.Index(a.oldNames[c.Name])
		if rewritten[i] && (slices.Contains(after.Key, i) || slices.Contains(before.Key, old)) {
			return &cdc.Unlogged{Cause: "ALTER TABLE may have changed the values of the primary key"}
		}
		if old >= 0 {
			survives[old] = true
		}
		if was := cmp.Or(a.oldNames[c.Name], c.Name); rewritten[i] || !strings.EqualFold(was, c.Name) {
			add(was)
			add(c.Name)
		}
	}
	for i, c := range before.Columns {
		if !survives[i] {
			add(c.Name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	return &cdc.Unlogged{Cause: "ALTER TABLE changed columns", Columns: names}
}

// rewrittenColumns tells, for each column of after, whether its values may be new.
func (a *alteration) rewrittenColumns(before, after *Table) []bool {
	rewritten := make([]bool, len(after.Columns))
	copies := a.copies || a.converted != "" || before.engine != "" || after.engine != ""
	// The layouts keep no expressions, so any generated column may depend on any other column.
	// The server logs a time zone if the statement used it, as it does to compute them anew.
	recomputed := a.timeZone != ""
	for i := range after.Columns {
		c := &after.Columns[i]
		at := before.Index(a.oldNames[c.Name])
		if at < 0 {
			rewritten[i], copies = true, copies || c.Generated || c.DefaultIsExpression || c.AutoIncrement
			recomputed = recomputed || before.Index(c.Name) >= 0
			continue
		}
		old := &before.Columns[at]
		redefined := (old.Generated || c.Generated) &&
			slices.ContainsFunc(a.edit.columns, func(def columnDef) bool { return strings.EqualFold(def.replaces, old.Name) })
		rewritten[i] = redefined || c.NotNull && !old.NotNull || c.AutoIncrement && !old.AutoIncrement || !a.holds(c, old)
		if rewritten[i] || !sameType(c, old) {
			copies, recomputed = true, true
		}
		// An expression goes by name, so it reads another column once the names are swapped.
		recomputed = recomputed || !strings.EqualFold(c.Name, old.Name) && before.Index(c.Name) >= 0
	}
	zeroesDates := copies && a.zeroesBadDates(after)
	for i, c := range after.Columns {
		isDate := c.Type == cdc.TypeDate || c.Type == cdc.TypeDateTime
		rewritten[i] = rewritten[i] || isDate && zeroesDates
		recomputed = recomputed || isDate && zeroesDates
	}
	for i, c := range after.Columns {
		rewritten[i] = rewritten[i] || c.Generated && recomputed
	}
	return rewritten
}

// zeroesBadDates reports whether a copy of the table turns a date such as
// 2020-02-31 into 0000-00-00. Under a strict mode the statement fails instead.
func (s *session) zeroesBadDates(t *Table) bool {
	strict := s.mode&modeStrictAllTables != 0 || s.mode&modeStrictTransTables != 0 && t.engine == ""
	return !strict && (s.mode&modeAllowInvalidDates == 0 || s.mode&modeNoZeroInDate != 0)
}

func sameType(a, b *cdc.Column) bool {
	return a.Type == b.Type && a.Length == b.Length && a.Scale == b.Scale && a.Unsigned == b.Unsigned && a.ZeroFill == b.ZeroFill &&
		a.Collation == b.Collation && slices.Equal(a.Labels, b.Labels)
}

func isInteger(t cdc.Type) bool { return t >= cdc.TypeTinyInt && t <= cdc.TypeBigInt }

// holds reports whether each value of old has the same kind and text in c.
func (s *session) holds(c, old *cdc.Column) bool {
	switch {
	case isInteger(old.Type) && isInteger(c.Type):
		return c.Type >= old.Type && c.Unsigned == old.Unsigned || c.Type > old.Type && !c.Unsigned
	case c.Unsigned && !old.Unsigned, c.Scale != old.Scale, c.Type == cdc.TypeUnknown:
		return false
	case isText(old.Type) && isText(c.Type):
		return s.holdsText(c, old)
	case old.Type >= cdc.TypeVarBinary && old.Type <= cdc.TypeLongBlob && c.Type >= cdc.TypeVarBinary && c.Type <= cdc.TypeLongBlob:
		return maxBytes(c) >= maxBytes(old)
	case c.Type != old.Type:
		return c.Type == cdc.TypeGeometry && old.Type.Kind() == cdc.KindGeometry
	case c.Type == cdc.TypeDecimal, c.Type == cdc.TypeBit:
		return c.Length >= old.Length
	case c.Type == cdc.TypeEnum, c.Type == cdc.TypeSet:
		// A label with "?" may stand for any emoji, so it proves nothing.
		return sameType(c, old) || c.Collation == old.Collation && len(c.Labels) >= len(old.Labels) &&
			slices.Equal(c.Labels[:len(old.Labels)], old.Labels) && !strings.Contains(strings.Join(old.Labels, ""), "?")
	default:
		return c.Length == old.Length
	}
}

func (s *session) holdsText(c, old *cdc.Column) bool {
	switch {
	case c.Charset != old.Charset && (old.Charset != "utf8mb3" || c.Charset != "utf8mb4"):
		return false
	case c.Type == cdc.TypeChar && old.Type != cdc.TypeChar: // It drops the spaces at the end.
		return false
	case old.Type == cdc.TypeChar && c.Type != cdc.TypeChar && s.mode&modePadChar != 0:
		return false
	case isBlob(c.Type):
		return maxBytes(c) >= maxBytes(old)
	default:
		return !isBlob(old.Type) && c.Length >= old.Length
	}
}

// maxBytes returns the size of a string column's longest value.
func maxBytes(c *cdc.Column) int64 {
	switch {
	case !isBlob(c.Type):
		return int64(c.Length) * int64(mysqlcharset.MaxLen(c.Charset))
	case isText(c.Type):
		return blobSizes[c.Type-cdc.TypeTinyText]
	default:
		return blobSizes[c.Type-cdc.TypeTinyBlob]
	}
}

// engineName returns an engine's name as a layout keeps it.
func engineName(name string) string {
	if name = strings.ToLower(name); name == "innodb" || name == "innobase" {
		return ""
	}
	return name
}

// storesRows reports whether an engine gives back just the rows that were written
// to it, as BLACKHOLE, MERGE and FEDERATED do not.
func storesRows(engine string) bool {
	return slices.Contains([]string{"", "myisam", "aria", "memory", "heap", "archive", "rocksdb", "tokudb", "xengine", "ndb", "ndbcluster"}, engine)
}

// ReadsAlike reports whether rows mean the same under two layouts. It looks only
// at what loading a layout and replaying its DDL agree on.
func (t *Table) ReadsAlike(other *Table) bool {
	return slices.Equal(t.Key, other.Key) && slices.EqualFunc(t.Columns, other.Columns, func(a, b cdc.Column) bool {
		return a.Name == b.Name && a.Type == b.Type && a.Length == b.Length && a.Scale == b.Scale && a.Unsigned == b.Unsigned &&
			a.Charset == b.Charset && a.NotNull == b.NotNull && a.Generated == b.Generated && a.AutoIncrement == b.AutoIncrement &&
			slices.EqualFunc(a.Labels, b.Labels, sameLabel)
	})
}

// Serves reports whether a query made from a layout, which may be an older one, reads this table right.
func (t *Table) Serves(layout *cdc.Table) bool {
	sameName := func(i, j int) bool { return strings.EqualFold(t.Columns[i].Name, layout.Columns[j].Name) }
	if layout.Complete && len(layout.Columns) != len(t.Columns) || len(layout.Key) > 0 && !slices.EqualFunc(t.Key, layout.Key, sameName) {
		return false
	}
	return !slices.ContainsFunc(layout.Columns, func(c cdc.Column) bool {
		i := t.Index(c.Name)
		return i < 0 || c.Type != t.Columns[i].Type || c.Scale != t.Columns[i].Scale || c.Unsigned != t.Columns[i].Unsigned ||
			c.Collation != t.Columns[i].Collation || !slices.EqualFunc(c.Labels, t.Columns[i].Labels, sameLabel)
	})
}

// sameLabel allows for the "?" that information_schema shows in place of an emoji.
func sameLabel(a, b string) bool { return a == b || strings.Contains(a+b, "?") }
