package storetest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
)

// Words that stand for values which are not text.
const (
	null   = "<null>"
	absent = "<absent>"
)

// trial is one check under way. It keeps only its first fault, as that causes the rest.
type trial struct {
	Suite
	ctx   context.Context
	store dim.Writer
	err   error
}

func (t *trial) expect(holds bool, format string, args ...any) {
	if !holds && t.err == nil {
		t.err = fmt.Errorf(format, args...)
	}
}

func (t *trial) succeeds(what string, err error) { t.expect(err == nil, "%s: %w", what, err) }

// fails expects an error that is not retryable, and that matches want unless that is nil.
func (t *trial) fails(what string, err, want error) {
	t.expect(err != nil, "%s succeeds, and should fail", what)
	t.expect(want == nil || errors.Is(err, want), "%s fails with %q, which should match %q", what, err, want)
	t.expect(!cdc.IsRetryable(err), "%s fails with %q, which should not be retryable", what, err)
}

func (t *trial) equal(what string, got []string, want ...string) {
	t.expect(slices.Equal(got, want), "%s gives %.300s, and should give %.300s", what, fmt.Sprintf("%.40q", got), fmt.Sprintf("%.40q", want))
}

// open returns another process's store.
func (t *trial) open() dim.Writer {
	store, err := t.Open(t.ctx)
	if t.succeeds("open another store", err); err != nil {
		return t.store
	}
	return store
}

func (t *trial) define(table dim.Table) dim.Table {
	stored, err := t.store.Define(t.ctx, table)
	t.succeeds("Define", err)
	return stored
}

// empty truncates the shared tables, and returns their layouts.
func (t *trial) empty() (ofItems, ofPairs *cdc.Table) {
	for _, table := range []string{"items", pairs.Name} {
		t.succeeds("Truncate", t.store.Truncate(t.ctx, table))
		t.equal("Scan after Truncate", t.scan(table, 500, "ID"))
	}
	return items.Layout(), pairs.Layout()
}

func (t *trial) apply(writes ...dim.Write) {
	refused, err := t.store.Apply(t.ctx, writes)
	t.succeeds("Apply", err)
	t.expect(len(refused) == 0, "Apply refuses good writes: %.300v", refused)
}

// find returns the lines of the rows that it finds, sorted. Commas part the names
// in by and in columns, and "|" a tuple's values.
func (t *trial) find(table, by, columns string, tuples ...string) []string {
	var values [][]string
	for _, tuple := range tuples {
		values = append(values, strings.Split(tuple, "|"))
	}
	rows, err := t.store.Find(t.ctx, table, strings.Split(by, ","), values)
	t.succeeds("Find", err)
	return sorted(lines(rows, columns))
}

// scan returns the lines of a whole table, read in pages of the given size.
func (t *trial) scan(table string, size int, columns string) (all []string) {
	for after := []string(nil); ; {
		page, err := t.store.Scan(t.ctx, table, after, size)
		t.succeeds("Scan", err)
		t.expect(len(page) <= size, "Scan gives %d rows for a limit of %d", len(page), size)
		for _, row := range page {
			t.expect(row.Table().Name == strings.ToUpper(table), "Scan gives a row of %s under the name %s", table, row.Table().Name)
			t.expect(slices.Compare(dim.Key(row), after) > 0, "Scan gives the key %.40q after %.40q", dim.Key(row), after)
			after = dim.Key(row)
		}
		if all = append(all, lines(page, columns)...); len(page) < size || t.err != nil {
			return all
		}
	}
}

// lines returns the named columns of each row, joined by "|".
func lines(rows []cdc.Row, columns string) (all []string) {
	for _, row := range rows {
		texts := strings.Split(columns, ",")
		for i, column := range texts {
			texts[i] = word(row.Get(column))
		}
		all = append(all, strings.Join(texts, "|"))
	}
	return all
}

func word(v cdc.Value) string {
	if v.Kind() == cdc.KindText {
		return v.String()
	}
	return "<" + v.Kind().String() + ">"
}

func sorted(texts []string) []string { return slices.Sorted(slices.Values(texts)) }

// upsert returns a write of the values, in the layout's order.
func upsert(layout *cdc.Table, texts ...string) dim.Write {
	values := make([]cdc.Value, len(texts))
	for i, text := range texts {
		if text == null {
			values[i] = cdc.Null()
		} else if text != absent {
			values[i] = cdc.Text(text)
		}
	}
	return dim.Write{Row: cdc.NewRow(layout, values...)}
}

func remove(layout *cdc.Table, texts ...string) dim.Write {
	return dim.Write{Row: upsert(layout, texts...).Row, Delete: true}
}
