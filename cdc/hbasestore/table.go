package hbasestore

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/store/hbase"
	"github.com/dimflow/dimflow/internal/store/storekit"
)

// table says where a dimension's rows and columns are in HBase. It is never modified.
type table struct {
	dim.Table // with a spelling for each column, in their order

	path    string // namespace:name
	listed  int    // how many of the columns, from the first, the catalog has
	layout  *cdc.Table
	columns map[string]int // by qualifier
}

func newTable(namespace, name, family string, key, qualifiers []string) *table {
	t := &table{Table: dim.Table{Name: strings.ToUpper(name), SpeltName: name, Family: family, Key: key}, path: namespace + ":" + name}
	return t.with(qualifiers)
}

// with returns a copy that also knows some qualifiers.
func (t *table) with(qualifiers []string) *table {
	wider := *t
	wider.Table, wider.columns = t.described(), map[string]int{}
	maps.Copy(wider.columns, t.columns)
	for _, qualifier := range qualifiers {
		if wider.canGain(qualifier) {
			wider.columns[qualifier] = len(wider.Columns)
			wider.Columns, wider.SpeltColumns = append(wider.Columns, strings.ToUpper(qualifier)), append(wider.SpeltColumns, qualifier)
		}
	}
	wider.layout = wider.Layout()
	return &wider
}

// canGain reports whether a qualifier is a name, and no column has it yet in any letter case.
func (t *table) canGain(qualifier string) bool {
	return len(t.Columns) < maxColumns && storekit.CheckName(qualifier) == nil && !slices.Contains(t.Columns, strings.ToUpper(qualifier))
}

// maxColumns is MySQL's limit. It keeps a table whose qualifiers are data from filling the memory.
const maxColumns = 4096

func (t *table) described() dim.Table {
	d := t.Table
	d.Columns, d.Key, d.SpeltColumns = slices.Clone(d.Columns), slices.Clone(d.Key), slices.Clone(d.SpeltColumns)
	return d
}

var errNoColumn = errors.New("it has no column")

// pick returns the places of the named columns.
func (t *table) pick(names []string) ([]int, error) {
	places := make([]int, len(names))
	for i, name := range names {
		if places[i] = slices.Index(t.Columns, strings.ToUpper(name)); places[i] < 0 {
			return nil, fmt.Errorf("%w %s, only %s", errNoColumn, strings.ToUpper(name), strings.Join(t.Columns, ", "))
		}
	}
	return places, nil
}

func (t *table) admits(key []string) error {
	if slices.Equal(t.Key, key) {
		return nil
	}
	return badDefinition("%s has the key (%s), not (%s); correct the key, name another table, or drop this one",
		t.path, strings.Join(t.Key, ", "), strings.Join(key, ", "))
}

// keySeparator joins a key's parts. As the least byte, it sorts rows by the first part, and then by the next.
const keySeparator = "\x00"

// rowKey returns the row key of a key's parts, and whether a row can have it.
func rowKey(parts []string) (string, bool) {
	key := strings.Join(parts, keySeparator)
	return key, key != "" && len(key) <= hbase.MaxRowKey && (len(parts) == 1 || strings.Count(key, keySeparator) == len(parts)-1)
}

// decoder makes rows of a table's cells.
type decoder struct {
	*table
	unknown []string // the qualifiers met that should be columns too

	rows   cdc.RowBuilder
	values [][]byte
}

// decode takes the key from the row key, so a row that lacks its key's cell still has it.
func (d *decoder) decode(cells []hbase.Cell) cdc.Row {
	d.values = slices.Grow(d.values[:0], len(d.Columns))[:len(d.Columns)]
	clear(d.values)
	for _, cell := range cells {
		if column, known := d.columns[string(cell.Qualifier)]; known {
			d.values[column] = cell.Value
		} else if qualifier := string(cell.Qualifier); len(d.unknown) < maxColumns && !slices.Contains(d.unknown, qualifier) && d.canGain(qualifier) {
			d.unknown = append(d.unknown, qualifier)
		}
	}
	rest := cells[0].Row
	for i, column := range d.layout.Key {
		end := slices.Index(rest, keySeparator[0])
		if end < 0 || i == len(d.Key)-1 {
			end = len(rest)
		}
		d.values[column], rest = rest[:end], rest[min(end+1, len(rest)):]
	}
	for _, value := range d.values {
		if value == nil {
			d.rows.Add(cdc.Null())
		} else {
			d.rows.AddBytes(cdc.KindText, value)
		}
	}
	return d.rows.Row(d.layout)
}
