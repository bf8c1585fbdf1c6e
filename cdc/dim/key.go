package dim

import "github.com/dimflow/dimflow/cdc"

// Key returns the text of a dimension row's key columns, in key order.
func Key(row cdc.Row) []string {
	key := make([]string, len(row.Table().Key))
	for i, column := range row.Table().Key {
		key[i] = row.Value(column).String()
	}
	return key
}

// MovesRow reports whether a change to a dimension table gives a row a new key
// without carrying all its columns, so that the stored row has to be moved. A
// replay of it could move a newer row: see [cdc.Selection.Alone].
func MovesRow(c *cdc.Change) bool { return c.Changes(c.Table.Key) && c.After.IsPartial() }

// withWholeKey returns an update with every key column in both its images. A
// minimal image leaves out of After those that did not change.
func withWholeKey(c *cdc.Change) *cdc.Change {
	if c.Op != cdc.OpUpdate || c.Before.IsZero() {
		return c
	}
	for _, column := range c.Table.Key {
		if c.Before.Value(column).IsAbsent() || c.After.Value(column).IsAbsent() {
			whole := *c
			whole.Before, whole.After = c.Before.Fill(c.After), c.After.Fill(c.Before)
			return &whole
		}
	}
	return c
}

func keyNames(layout *cdc.Table) []string {
	names := make([]string, len(layout.Key))
	for i, column := range layout.Key {
		names[i] = layout.Columns[column].Name
	}
	return names
}
