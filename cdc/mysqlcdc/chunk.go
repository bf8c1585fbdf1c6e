package mysqlcdc

import (
	"bytes"
	"context"
	"encoding/binary"
	"slices"
	"time"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlrows"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlschema"
)

const (
	// maxTouchedBytes is how much change a chunk remembers before it is read anew.
	maxTouchedBytes = 4 << 20
	touchedOverhead = 100

	// maxReread is how many moved keys a snapshot remembers before it starts over.
	maxReread = 1000
)

// chunkQuery picks a part of a table: a range of keys, some single keys, or the
// whole of a table with no key.
type chunkQuery struct {
	layout *mysqlschema.Table
	key    []int
	after  mysqlrows.Bound
	until  mysqlrows.Bound // if known without a probe
	limit  int
	keys   [][]byte
	whole  bool

	wantsEstimate bool
	proceed       chan struct{} // tells the worker to send a whole table
}

// chunk is a query's rows, and the changes that the stream has had since it was planned.
type chunk struct {
	chunkQuery // all that its worker may read
	table      *tableSnapshot
	plannedAt  time.Time
	upTo       mysqlrows.Bound // nil for the table's end
	result     *report
	view       wholeRead
	altered    bool               // DDL has come since it was planned, which may explain an error
	stop       context.CancelFunc // its worker

	touched      map[string]cdc.Row // by key: the columns updated, or the zero Row if the stream has it all
	touchedBytes int
	missed       []cdc.Change // of OpUnlogged
}

func (c *chunk) touch(change *cdc.Change, oldKey, newKey string) {
	if c.touched == nil {
		c.touched = map[string]cdc.Row{}
	}
	earlier, touched := c.touched[oldKey]
	switch {
	case change.Op != cdc.OpUpdate || oldKey != newKey:
		c.touched[oldKey], c.touched[newKey] = cdc.Row{}, cdc.Row{}
	case !touched || !earlier.IsZero():
		c.touched[oldKey] = overlay(earlier, change.After)
	}
	if !touched {
		c.touchedBytes += touchedOverhead + len(oldKey) + change.After.Size()
	}
}

// merge returns the chunk's rows as they are at the stream's position.
func (c *chunk) merge() []cdc.Row {
	rows := c.result.rows
	if len(c.touched) == 0 {
		return rows
	}
	kept := rows[:0]
	for _, row := range rows {
		key, _ := keyOf(row, row, c.key)
		if patch, touched := c.touched[key]; !touched {
			kept = append(kept, row)
		} else if !patch.IsZero() {
			kept = append(kept, overlay(row, patch))
		}
	}
	return kept
}

// settles reports whether the chunk has read a single key, to which no row has moved since.
func (c *chunk) settles(key []byte) bool {
	patch, touched := c.touched[string(key)]
	return (!touched || !patch.IsZero()) && hasKey(c.keys, string(key))
}

func hasKey(keys [][]byte, key string) bool {
	return slices.ContainsFunc(keys, func(other []byte) bool { return string(other) == key })
}

// keyOf packs a row's key, with the values that it lacks from another row. It reports whether they were all there.
// Checkpoints hold such keys, so the form cannot change.
func keyOf(row, fallback cdc.Row, key []int) (string, bool) {
	packed := make([]byte, 0, 64)
	for _, i := range key {
		v := row.Value(i)
		if v.IsAbsent() {
			if v = fallback.Value(i); v.IsAbsent() {
				return "", false
			}
		}
		packed = append(binary.BigEndian.AppendUint32(packed, uint32(len(v.String()))), v.String()...)
	}
	return string(packed), true
}

// unpackKey undoes keyOf.
func unpackKey(packed []byte, table *cdc.Table, key []int) []cdc.Value {
	values := make([]cdc.Value, len(key))
	for i, rest := 0, bytes.NewBuffer(packed); i < len(key) && rest.Len() >= 4; i++ {
		text := rest.Next(int(binary.BigEndian.Uint32(rest.Next(4))))
		values[i] = cdc.NewValue(table.Columns[key[i]].Type.Kind(), string(text))
	}
	return values
}

// overlay returns a row with the columns of an update's image.
func overlay(row, image cdc.Row) cdc.Row {
	if row.IsZero() || !image.IsPartial() {
		return image.Clone()
	}
	values := make([]cdc.Value, image.Len())
	for i := range values {
		if values[i] = image.Value(i); values[i].IsAbsent() {
			values[i] = row.Value(i)
		}
	}
	return cdc.NewRow(image.Table(), values...)
}
