package cdctest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/util/rowkey"
)

// Dimensions is a [dim.Finder] of several tables in memory, for testing lookups and joins
// with no server. Values keep their kinds, as those of the DIM job's tables do in a join.
// The zero value is ready to use. It is safe for concurrent use, and panics if misused.
type Dimensions struct {
	mu     sync.Mutex
	tables map[string]*dimension
}

type dimension struct {
	dim.Table
	layout *cdc.Table
	rows   map[string]cdc.Row
}

// Define makes an empty table. Its columns and its key are lists with
// commas, as a rule's sink_columns and sink_pk are.
func (d *Dimensions) Define(table, columns, key string) {
	names := func(list string) []string {
		return strings.FieldsFunc(strings.ToUpper(list), func(r rune) bool { return r == ',' || r == ' ' })
	}
	t := &dimension{Table: dim.Table{Name: strings.ToUpper(table), Columns: names(columns), Key: names(key)}, rows: map[string]cdc.Row{}}
	if t.layout = t.Layout(); len(t.Key) == 0 || slices.Contains(t.layout.Key, -1) {
		panic("cdctest: the key of " + table + " must be among its columns")
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.tables == nil {
		d.tables = map[string]*dimension{}
	}
	d.tables[t.Name] = t
}

// Put adds a row, or replaces the one with its key. It takes a value for each
// column: nil, a string, an int, an int64, a float64 or a [cdc.Value].
func (d *Dimensions) Put(table string, values ...any) {
	d.edit(table, func(t *dimension) {
		row := cdc.NewRow(t.layout, valuesOf(values, t.Columns)...)
		key, complete := textOf(row, t.Key)
		if !complete {
			panic("cdctest: the key of " + table + " cannot be NULL")
		}
		t.rows[key] = row
	})
}

// Delete removes the row with a key, if there is one.
func (d *Dimensions) Delete(table string, key ...any) {
	d.edit(table, func(t *dimension) {
		text, _ := textOf(cdc.NewRow(dim.Table{Columns: t.Key}.Layout(), valuesOf(key, t.Key)...), t.Key)
		delete(t.rows, text)
	})
}

func (d *Dimensions) edit(table string, edit func(*dimension)) {
	if err := d.with(context.Background(), table, edit); err != nil {
		panic(err)
	}
}

func (d *Dimensions) with(ctx context.Context, table string, use func(*dimension)) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	t := d.tables[strings.ToUpper(table)]
	if t == nil {
		return fmt.Errorf("cdctest: %w: %s", dim.ErrNoTable, table)
	}
	use(t)
	return ctx.Err()
}

// Describe implements [dim.Finder].
func (d *Dimensions) Describe(ctx context.Context, table string) (described dim.Table, err error) {
	err = d.with(ctx, table, func(t *dimension) {
		described = dim.Table{Name: t.Name, Columns: slices.Clone(t.Columns), Key: slices.Clone(t.Key)}
	})
	return described, err
}

// Find implements [dim.Finder].
func (d *Dimensions) Find(ctx context.Context, table string, by []string, values [][]string) (rows []cdc.Row, err error) {
	wanted := map[string]bool{}
	for _, tuple := range values {
		wanted[rowkey.Of(tuple)] = true
	}
	err = d.with(ctx, table, func(t *dimension) {
		for _, key := range slices.Sorted(maps.Keys(t.rows)) {
			if text, complete := textOf(t.rows[key], by); complete && wanted[text] {
				rows = append(rows, t.rows[key])
			}
		}
	})
	return rows, err
}

// textOf packs some columns, and reports whether each has a value.
func textOf(row cdc.Row, columns []string) (string, bool) {
	var text []byte
	for _, column := range columns {
		v := dim.Text(row.Get(column))
		if v.IsNull() || v.IsAbsent() {
			return "", false
		}
		text = rowkey.Append(text, v.String())
	}
	return string(text), true
}

func valuesOf(given []any, columns []string) (values []cdc.Value) {
	if len(given) != len(columns) {
		panic(fmt.Sprintf("cdctest: %d values were given for (%s)", len(given), strings.Join(columns, ", ")))
	}
	for _, v := range given {
		switch v := v.(type) {
		case nil:
			values = append(values, cdc.Null())
		case string:
			values = append(values, cdc.Text(v))
		case int:
			values = append(values, cdc.Int(int64(v)))
		case int64:
			values = append(values, cdc.Int(v))
		case float64:
			values = append(values, cdc.Float(v))
		case cdc.Value:
			values = append(values, v)
		default:
			panic(fmt.Sprintf("cdctest: a value cannot be a %T", v))
		}
	}
	return values
}
