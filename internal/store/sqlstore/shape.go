package sqlstore

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
)

// Shape is a table as the catalog has it. A dialect fills in the exported
// fields, and after that it never changes.
type Shape struct {
	Quoted      string   // as a statement names it
	Columns     []Column // in the order of SELECT *
	MaxRowBytes int      // 0 for no limit

	// Direct, if not nil, is the dialect's way to the rows with no SQL.
	Direct KeyReader

	Name string // in upper case; the engine sets it

	key    []Column
	layout func() *cdc.Table // made at the first read, which most tables of a job never have
	own    bool              // it is dimflow's own, and does not count in the stats
	plain  bool              // SELECT * gives every column as it is wanted
	small  int               // no row of this size or less can pass a limit
}

// KeyReader reads rows by their whole keys.
type KeyReader interface {
	// Get returns the rows that exist, under layout. Its error is a [Race] if the table has changed.
	Get(ctx context.Context, layout *cdc.Table, keys [][]string) ([]cdc.Row, error)
}

// Column is a column as the catalog has it.
type Column struct {
	Name   string // as the catalog spells it; the engine puts it in upper case
	Quoted string
	Select string // what to select, if not the column itself
	Type   string // in the dialect's words
	KeySeq int    // its place in the key from 1, or 0
	Binary bool   // its bytes are not text, and are read as base64

	// Unfit says why dimensions cannot be written to it, and the remedy.
	Unfit string

	MaxChars, MaxBytes int // 0 for no limit
}

func (t *Shape) finish(name string) {
	t.plain, t.small = true, cmp.Or(t.MaxRowBytes, math.MaxInt)
	t.Name, t.own = name, dim.IsOwnTable(name)
	t.foldNames()
	for _, c := range t.Columns {
		t.plain = t.plain && c.Select == "" && c.Unfit == ""
		t.small = min(t.small, cmp.Or(c.MaxChars, math.MaxInt), cmp.Or(c.MaxBytes, math.MaxInt))
		if c.KeySeq > 0 {
			t.key = append(t.key, c)
		}
	}
	slices.SortFunc(t.key, func(a, b Column) int { return a.KeySeq - b.KeySeq })
	t.layout = sync.OnceValue(func() *cdc.Table { return t.table("").Layout() })
}

// foldNames puts names in upper case. Of two that differ only in case, which
// Phoenix allows, the one that was in upper case stays.
func (t *Shape) foldNames() {
	all := t.Columns
	t.Columns = make([]Column, 0, len(all))
	for _, c := range all {
		spelt := c.Name
		c.Name = strings.ToUpper(spelt)
		switch twin := t.index(c.Name); {
		case twin < 0:
			t.Columns = append(t.Columns, c)
		case spelt == c.Name:
			t.Columns[twin], t.plain = c, false
		default:
			t.plain = false
		}
	}
}

func (t *Shape) index(name string) int {
	name = strings.ToUpper(name)
	return slices.IndexFunc(t.Columns, func(c Column) bool { return c.Name == name })
}

func (t *Shape) table(options string) dim.Table {
	return dim.Table{Name: t.Name, Columns: columnNames(t.Columns), Key: columnNames(t.key), Options: options}
}

// pick returns the named columns, which must not be modified.
func (t *Shape) pick(names []string) ([]Column, error) {
	if slices.EqualFunc(t.Columns, names, func(c Column, name string) bool { return c.Name == name }) {
		return t.Columns, nil
	}
	columns := make([]Column, len(names))
	for i, name := range names {
		at := t.index(name)
		if at < 0 {
			return nil, Faultf(NoColumn, "table %s has no column %s; it has %s",
				t.Name, strings.ToUpper(name), strings.Join(columnNames(t.Columns), ", "))
		}
		columns[i] = t.Columns[at]
	}
	return columns, nil
}

// admits returns why rows with this key cannot be written to the table, or nil.
func (t *Shape) admits(key []string) error {
	if stored := columnNames(t.key); !slices.Equal(stored, key) {
		return Faultf(BadDefinition, "table %s exists with the key (%s), not (%s); use that key, name another table, or drop this one",
			t.Name, strings.Join(stored, ", "), strings.Join(key, ", "))
	}
	for _, c := range t.Columns {
		if c.Unfit != "" {
			return Faultf(BadDefinition, "column %s of the existing table %s %s, or name another table", c.Name, t.Name, c.Unfit)
		}
	}
	return nil
}

func columnNames(columns []Column) []string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = c.Name
	}
	return names
}
