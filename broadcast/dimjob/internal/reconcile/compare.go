package reconcile

import (
	"slices"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
)

// Agrees reports whether the store holds what the job should have left under a key.
func (t *Table) Agrees(s *State) bool {
	if len(s.Sources) == 0 {
		return s.Stored.IsZero() || s.spared || t.Retains(s) && len(t.Differences(s)) == 0
	}
	return !s.Stored.IsZero() && len(t.Differences(s)) == 0
}

// Retains reports whether a stored row is to stay, though MySQL has none for it.
func (t *Table) Retains(s *State) bool { return s.retained || t.sides.KeepDeleted }

// Differences returns the places in the layout at which the stored row is wrong.
// Where source rows compete for a column, any may have been written last.
func (t *Table) Differences(s *State) (columns []int) {
	for i, column := range t.RowLayout.Columns {
		stored, expected := storedValue(s.Stored, i, column.Name), t.Expected(s, i)
		if expected.IsAbsent() || expected == stored {
			continue
		}
		if !slices.ContainsFunc(s.Sources, func(row cdc.Row) bool { return t.asStored(row.Value(i)) == stored }) {
			columns = append(columns, i)
		}
	}
	return columns
}

// Mismatches returns the columns in which a copy of a stored row differs from it.
func (t *Table) Mismatches(copied, stored cdc.Row) (names []string) {
	for i, column := range copied.Table().Columns {
		if t.asStored(copied.Value(i)) != storedValue(stored, i, column.Name) {
			names = append(names, column.Name)
		}
	}
	return names
}

// storedValue takes a column that the table lacks for NULL.
func storedValue(row cdc.Row, likelyAt int, name string) cdc.Value {
	if likelyAt < row.Len() && row.Table().Columns[likelyAt].Name == name {
		return row.Value(likelyAt)
	}
	if v := row.Get(name); !v.IsAbsent() {
		return v
	}
	return cdc.Null()
}

// Expected returns what a column should read back as, or absent if it may hold anything.
func (t *Table) Expected(s *State, column int) cdc.Value {
	for _, row := range s.Sources {
		if v := row.Value(column); !v.IsAbsent() {
			return t.asStored(v)
		}
	}
	name := t.RowLayout.Columns[column].Name
	switch {
	case len(s.Sources) == 0 && t.Retains(s) && !s.Stored.IsZero() && slices.Contains(t.Key, name):
		return s.Stored.Get(name)
	case len(s.Sources) == 0 && t.Retains(s) && !s.Stored.IsZero() && (slices.Contains(t.Cleared, column) || t.Exposes(column, s.Stored.Get(name))):
		return cdc.Null()
	case len(s.Sources) > 0 && !t.sides.KeepDeleted && len(t.Lacks) == 0 && slices.Contains(t.Columns, name) && !slices.Contains(t.gone, name):
		return cdc.Null() // It is another rule's, whose table has no such row.
	}
	return cdc.Value{}
}

// asStored also makes text of what a step has put in a row.
func (t *Table) asStored(v cdc.Value) cdc.Value {
	if v.Kind() > cdc.KindNull {
		return t.sides.Store.Stored(cdc.Text(v.String()))
	}
	return v
}

// correction returns the write that makes the store agree.
func (t *Table) correction(s *State) dim.Write {
	if len(s.Sources) == 0 && !t.Retains(s) {
		return dim.Write{Row: s.Stored, Delete: true}
	}
	values := make([]cdc.Value, len(t.RowLayout.Columns))
	for column := range values {
		values[column] = t.Expected(s, column)
	}
	return dim.Write{Row: cdc.NewRow(t.RowLayout, values...)}
}

// Refusal returns why the job could never store MySQL's row, or nil.
func (t *Table) Refusal(s *State) error {
	if s.rejected != nil {
		return s.rejected
	}
	return t.sides.Store.Check(t.correction(s))
}
