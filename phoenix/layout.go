package phoenix

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/store/hbase"
	"github.com/dimflow/dimflow/internal/store/sqlstore"
)

// Phoenix puts a cell of its own in each row, so that a row of NULLs exists.
const (
	emptyQualifier        = "_0"
	encodedEmptyQualifier = "\x00\x00\x00\x00"
	emptyValue            = "x"
)

// Values of SYSTEM.CATALOG's columns.
const (
	linkToIndex, linkToView = "1", "4" // LINK_TYPE
	descending              = "1"      // SORT_ORDER
	oneCellPerColumn        = "1"      // IMMUTABLE_STORAGE_SCHEME
)

const hasIndex = "it has an index"

// cellName is where HBase keeps a column.
type cellName struct{ family, qualifier string }

// layout is how Phoenix keeps the rows of one table of text in HBase. It does no I/O.
type layout struct {
	hbaseName   string
	saltBuckets int32
	storeNulls  bool // a NULL is an empty cell, not a deleted one
	empty       cellName

	cells  map[string]cellName // of the columns outside the key, by their names in upper case
	places map[cellName]int    // of those in the table
}

// newLayout reads a table's rows of SYSTEM.CATALOG, in the order of its columns.
// If plain puts would be wrong for the table, it returns why.
func newLayout(catalog []cdc.Row) (_ *layout, obstacle string) {
	var header cdc.Row
	var columns []cdc.Row
	for _, row := range catalog {
		switch link := text(row, "LINK_TYPE"); {
		case link == linkToIndex:
			return nil, hasIndex
		case link == linkToView: // A view reads the table's own cells.
		case link != "":
			obstacle = "it is tied to another table"
		case text(row, "TABLE_TYPE") != "":
			header = row
		case isColumn(row):
			columns = append(columns, row)
		}
	}
	if obstacle = cmp.Or(tableObstacle(header), obstacle, columnObstacle(columns)); obstacle != "" {
		return nil, obstacle
	}
	buckets, _ := strconv.ParseInt(text(header, "SALT_BUCKETS"), 10, 32)
	l := &layout{
		hbaseName: hbaseName(header), saltBuckets: int32(buckets), storeNulls: text(header, "STORE_NULLS") == "true",
		cells: map[string]cellName{}, places: map[cellName]int{},
	}
	for i, row := range columns {
		if name := text(row, "COLUMN_NAME"); text(row, "KEY_SEQ") == "" {
			cell := cellName{text(row, "COLUMN_FAMILY"), cmp.Or(text(row, "COLUMN_QUALIFIER"), name)}
			l.cells[strings.ToUpper(name)], l.places[cell] = cell, i
			l.empty.family = cmp.Or(l.empty.family, cell.family)
		}
	}
	l.empty = cellName{cmp.Or(l.empty.family, text(header, "DEFAULT_COLUMN_FAMILY"), "0"), emptyQualifier}
	if isSet(header, "ENCODING_SCHEME") {
		l.empty.qualifier = encodedEmptyQualifier
	}
	return l, ""
}

// isSet is false too for a column that this version of Phoenix lacks.
func isSet(row cdc.Row, column string) bool {
	return !slices.Contains([]string{"", "0", "false"}, text(row, column))
}

func tableObstacle(header cdc.Row) string {
	switch {
	case header.IsZero() || text(header, "TABLE_TYPE") != "u":
		return "it is a view or an index"
	case isSet(header, "TRANSACTIONAL"), isSet(header, "TRANSACTION_PROVIDER"):
		return "it has transactions"
	case cmp.Or(text(header, "IMMUTABLE_STORAGE_SCHEME"), oneCellPerColumn) != oneCellPerColumn:
		return "it has another storage scheme"
	}
	for _, option := range []string{"IMMUTABLE_ROWS", "MULTI_TENANT", "CHANGE_DETECTION_ENABLED", "PHYSICAL_TABLE_NAME", "PHOENIX_TTL", "TTL"} {
		if isSet(header, option) {
			return "it has " + option
		}
	}
	return ""
}

func columnObstacle(columns []cdc.Row) string {
	seen := map[string]bool{}
	for _, row := range columns {
		name := strings.ToUpper(text(row, "COLUMN_NAME"))
		switch {
		case jdbcTypes[text(row, "DATA_TYPE")] != "VARCHAR":
			return "column " + name + " is not VARCHAR"
		case isSet(row, "COLUMN_SIZE"):
			return "column " + name + " has a length"
		case text(row, "COLUMN_DEF") != "":
			return "column " + name + " has a default"
		case text(row, "SORT_ORDER") == descending:
			return "column " + name + " is descending"
		case seen[name]:
			return "two columns are named " + name
		}
		seen[name] = true
	}
	return ""
}

func hbaseName(header cdc.Row) string {
	switch schema, table := text(header, "TABLE_SCHEM"), text(header, "TABLE_NAME"); {
	case schema == "":
		return table
	case isSet(header, "IS_NAMESPACE_MAPPED"):
		return schema + ":" + table
	default:
		return schema + "." + table
	}
}

// canBeKey is false for the parts that [dialect.Check] refuses. Their row key would be another key's, or none.
func canBeKey(parts []string) bool {
	return tupleBytes(parts) <= maxKeyBytes && !slices.ContainsFunc(parts, func(part string) bool {
		return part == "" || len(parts) > 1 && strings.IndexByte(part, 0) >= 0
	})
}

func tupleBytes(parts []string) int {
	n := len(parts) - 1
	for _, part := range parts {
		n += len(part)
	}
	return n
}

func (l *layout) rowKey(parts []string) string {
	key := strings.Join(parts, "\x00")
	if l.saltBuckets == 0 {
		return key
	}
	hash := int32(1) // It is Java's Arrays.hashCode, whose bytes are signed.
	for i := range len(key) {
		hash = 31*hash + int32(int8(key[i]))
	}
	bucket := hash % l.saltBuckets
	return string([]byte{byte(max(bucket, -bucket))}) + key
}

func (l *layout) rowKeys(writes []sqlstore.Write) []string {
	keys, parts := make([]string, len(writes)), make([]string, writes[0].Op.KeyLen)
	for i, w := range writes {
		for j := range parts {
			parts[j] = w.Value(j).String()
		}
		keys[i] = l.rowKey(parts)
	}
	return keys
}

// encode gives m the cells that Phoenix would write.
func (l *layout) encode(w sqlstore.Write, m *hbase.Mutation) {
	if w.Op.Delete {
		m.DeleteRow()
		return
	}
	m.Put(l.empty.family, l.empty.qualifier, emptyValue)
	for i := w.Op.KeyLen; i < len(w.Op.Columns); i++ {
		cell := l.cells[w.Op.Columns[i].Name]
		if value := w.Value(i).String(); value != "" || l.storeNulls {
			m.Put(cell.family, cell.qualifier, value)
		} else {
			m.DeleteColumn(cell.family, cell.qualifier)
		}
	}
}

// decoder makes rows of cells.
type decoder struct {
	*layout
	table   *cdc.Table
	builder cdc.RowBuilder
	values  [][]byte
}

func (d *decoder) row(key []string, cells []hbase.Cell) cdc.Row {
	clear(d.values)
	for _, cell := range cells {
		if place, ok := d.places[cellName{string(cell.Family), string(cell.Qualifier)}]; ok {
			d.values[place] = cell.Value
		}
	}
	for place, value := range d.values {
		switch part := slices.Index(d.table.Key, place); {
		case part >= 0:
			d.builder.Add(cdc.Text(key[part]))
		case len(value) == 0:
			d.builder.Add(cdc.Null())
		default:
			d.builder.AddBytes(cdc.KindText, value)
		}
	}
	return d.builder.Row(d.table)
}
