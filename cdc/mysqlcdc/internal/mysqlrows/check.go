package mysqlrows

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlcharset"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlschema"
)

// ErrMismatch says that the rows in the binlog were not written under the given layout.
var ErrMismatch = errors.New("the known layout is not that of the rows in the binlog")

func (m *TableMap) check(t *mysqlschema.Table) error {
	if m.err != nil {
		return m.err
	}
	if len(m.columns) < len(t.Columns) || !m.onlyHidden(t) {
		return fmt.Errorf("%w: it has %d columns, and they have %d", ErrMismatch, len(t.Columns), len(m.columns))
	}
	for i := range t.Columns {
		if what := m.columns[i].differs(&t.Columns[i]); what != "" {
			return fmt.Errorf("%w: column %d, %s, has another %s there", ErrMismatch, i+1, t.Columns[i].Name, what)
		}
	}
	return nil
}

// onlyHidden reports whether the columns past the layout's are those that MariaDB
// hides: the period of a versioned table, and a hash for each long unique key.
func (m *TableMap) onlyHidden(t *mysqlschema.Table) bool {
	extra := m.columns[len(t.Columns):]
	if t.Versioned && t.RowEnd == "" {
		if len(extra) < 2 || wireTypes[extra[1].kind] != cdc.TypeTimestamp {
			return false
		}
		extra = extra[2:]
	}
	return len(extra) == 0 || m.server.MariaDB && len(extra) <= t.UniqueKeys() && !slices.ContainsFunc(extra, func(w wireColumn) bool {
		return w.kind != wireLongLong || m.named && !strings.HasPrefix(w.name, "DB_ROW_HASH_")
	})
}

// differs names what tells the two apart, if anything.
func (w wireColumn) differs(c *cdc.Column) string {
	declared := *c
	switch c.Type {
	case cdc.TypeUUID, cdc.TypeInet6:
		declared.Type, declared.Length = cdc.TypeBinary, 16
	case cdc.TypeInet4:
		declared.Type, declared.Length = cdc.TypeBinary, 4
	}
	if w.collation == "" {
		w.collation = cmp.Or(c.Charset, mysqlcharset.Binary)
	}
	logged := w.column()
	isOldTime := w.kind == wireTime || w.kind == wireDateTime || w.kind == wireTimestamp
	switch {
	case w.name != "" && !strings.EqualFold(w.name, c.Name):
		return "name"
	case logged.Type != declared.Type && (logged.Type != cdc.TypeGeometry || c.Type.Kind() != cdc.KindGeometry):
		return "type"
	case logged.Charset != c.Charset:
		return "character set"
	case logged.Length != 0 && logged.Length != declared.Length:
		return "length"
	case logged.Scale != c.Scale && c.Type.Kind() != cdc.KindFloat && (!isOldTime || uint(c.Scale) > 6):
		return "scale"
	case w.signKnown && logged.Unsigned != c.Unsigned:
		return "signedness"
	case logged.Labels != nil && !slices.EqualFunc(c.Labels, logged.Labels, sameLabel):
		return "list of labels"
	default:
		return ""
	}
}

// sameLabel allows for the "?" that information_schema shows in place of an emoji.
func sameLabel(known, logged string) bool { return known == logged || strings.Contains(known, "?") }
