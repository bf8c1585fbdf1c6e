package kafkacdc

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/dimflow/dimflow/cdc"
)

// Partitioning says which changes a [Sink] keeps in one partition, and so in
// order. Its text form, for flags and files, is "key", "table" or "database".
type Partitioning uint8

const (
	// ByKey keeps each row's changes in order. A row for which neither its table
	// nor the encoder has a key goes by the table's name, as does a change that is on
	// no row, such as a TRUNCATE.
	ByKey Partitioning = iota

	// ByTable keeps each table's changes in order.
	ByTable

	// ByDatabase keeps each database's changes in order, as Maxwell does by default.
	ByDatabase
)

var partitioningNames = []string{"key", "table", "database"}

// String returns the text form.
func (p Partitioning) String() string {
	if int(p) < len(partitioningNames) {
		return partitioningNames[p]
	}
	return "Partitioning(" + strconv.Itoa(int(p)) + ")"
}

// MarshalText implements encoding.TextMarshaler.
func (p Partitioning) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Partitioning) UnmarshalText(text []byte) error {
	i := slices.Index(partitioningNames, strings.ToLower(string(text)))
	if i < 0 {
		return fmt.Errorf("a topic is partitioned by key, table or database, not %q", text)
	}
	*p = Partitioning(i)
	return nil
}

// appendSubject appends the bytes whose hash picks c's partition. The record's
// key is that where it can be, so that compaction works, and so that other
// producers of the same keys agree.
func (p Partitioning) appendSubject(dst []byte, c *cdc.Change, recordKey []byte) []byte {
	byKey := p == ByKey && c.Op.IsRow()
	if byKey && len(recordKey) > 0 {
		return append(dst, recordKey...)
	}
	dst = append(append(dst, c.Table.Database...), 0)
	if p != ByDatabase {
		dst = append(dst, c.Table.Name...)
	}
	if byKey {
		for _, i := range c.Table.Key {
			dst = append(append(dst, 0), newest(c, i).String()...)
		}
	}
	return dst
}

// newest returns a column's value once c is made, as far as its images tell.
func newest(c *cdc.Change, column int) cdc.Value {
	if v := c.Row().Value(column); !v.IsAbsent() {
		return v
	}
	return c.Before.Value(column)
}

// split returns an update as a delete of the old row and an insert of the new.
func split(c *cdc.Change) (removal, addition cdc.Change) {
	removal, addition = *c, *c
	removal.Op, removal.After, removal.Binlog.LastInTx = cdc.OpDelete, cdc.Row{}, false
	if len(c.Table.Key) == 0 {
		removal.Before = c.Before.Fill(c.After) // The encoder's key may be of any columns.
	}
	addition.Op, addition.Before, addition.After = cdc.OpInsert, cdc.Row{}, c.After.Fill(c.Before)
	return removal, addition
}
