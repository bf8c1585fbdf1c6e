package dim

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/util/rowkey"
)

const (
	// A waiting row keeps alive the block that it shares with rows since
	// overwritten. Copying the waiting rows this often bounds that waste.
	repackEvery = 4 << 20

	// A larger record's buffer is not kept for the next flush.
	largestKeptRecord = 2 << 10
)

// buffer reduces changes to one write for each key.
type buffer struct {
	writes  []Write
	origins []origin // of the last change in each write
	index   map[string]int
	layouts map[string]*cdc.Table
	size    int  // of the rows and records held
	retried bool // an attempt to write it has failed, and may still land

	lastLayout  *cdc.Table
	sinceRepack int
	key         []byte
	rows        cdc.RowBuilder
}

func newBuffer() *buffer { return &buffer{index: map[string]int{}, layouts: map[string]*cdc.Table{}} }

// origin is what a dead letter needs. The record is a copy, as the source's may
// be part of a much larger fetch.
type origin struct {
	key      string // in the index
	op       cdc.Op
	position cdc.Position
	record   []byte
}

// admits reports whether rows of this layout can merge with those waiting.
func (b *buffer) admits(layout *cdc.Table) bool {
	if layout == b.lastLayout {
		return true
	}
	if held := b.layouts[layout.Name]; held != nil && held != layout && !sameColumns(held, layout) {
		return false
	}
	b.layouts[layout.Name], b.lastLayout = layout, layout
	return true
}

func sameColumns(a, b *cdc.Table) bool {
	return slices.Equal(a.Key, b.Key) &&
		slices.EqualFunc(a.Columns, b.Columns, func(x, y cdc.Column) bool { return x.Name == y.Name })
}

func (b *buffer) add(w Write, c *cdc.Change) {
	b.key = rowkey.Append(b.key[:0], c.Table.Name)
	for _, column := range c.Table.Key {
		b.key = rowkey.Append(b.key, w.Row.Value(column).String())
	}
	i, waiting := b.index[string(b.key)]
	if waiting {
		w = b.merge(b.writes[i], w)
		b.size -= b.sizeAt(i)
		b.writes[i] = w
		b.sinceRepack += w.Row.Size()
	} else {
		i = len(b.writes)
		b.writes = append(b.writes, w)
		b.origins = slices.Grow(b.origins, 1)[:i+1] // Growing in place reuses the record's buffer.
		b.origins[i].key = string(b.key)
		b.index[b.origins[i].key] = i
	}
	from := &b.origins[i]
	from.op, from.position, from.record = c.Op, c.Position, append(from.record[:0], c.Record...)
	b.size += w.Row.Size() + len(c.Record)
	if b.sinceRepack > max(repackEvery, b.size) {
		b.repack()
	}
}

// merge returns one write with the effect of older and then newer.
func (b *buffer) merge(older, newer Write) Write {
	if newer.Delete || !newer.Row.IsPartial() {
		return newer
	}
	for i := range newer.Row.Len() {
		switch v := newer.Row.Value(i); {
		case !v.IsAbsent():
			b.rows.Add(v)
		case older.Delete:
			b.rows.Add(cdc.Null()) // The delete is not sent, so nothing else would clear it.
		default:
			b.rows.Add(older.Row.Value(i))
		}
	}
	return Write{Row: b.rows.Row(newer.Row.Table())}
}

// fullest returns the tables that have the most waiting, until they hold so many bytes.
func (b *buffer) fullest(bytes int) map[string]bool {
	sizes := make(map[string]int, len(b.layouts))
	for i, w := range b.writes {
		sizes[w.Row.Table().Name] += b.sizeAt(i)
	}
	picked := map[string]bool{}
	for _, table := range slices.SortedFunc(maps.Keys(sizes), func(x, y string) int { return cmp.Or(sizes[y]-sizes[x], strings.Compare(x, y)) }) {
		if picked[table], bytes = true, bytes-sizes[table]; bytes <= 0 {
			break
		}
	}
	return picked
}

func (b *buffer) sizeAt(i int) int { return b.writes[i].Row.Size() + len(b.origins[i].record) }

// moveTo moves some tables' writes to a buffer that has none of those tables.
func (b *buffer) moveTo(other *buffer, tables map[string]bool) {
	kept := 0
	for i, w := range b.writes {
		// Origins change places, so that each buffer for a record stays in use.
		if from := &b.origins[i]; tables[w.Row.Table().Name] {
			at, size := len(other.writes), b.sizeAt(i)
			delete(b.index, from.key)
			other.index[from.key], other.size, b.size = at, other.size+size, b.size-size
			other.writes, other.origins = append(other.writes, w), slices.Grow(other.origins, 1)[:at+1]
			other.origins[at], *from = *from, other.origins[at]
		} else {
			b.index[from.key], b.writes[kept] = kept, w
			b.origins[kept], *from = *from, b.origins[kept]
			kept++
		}
	}
	clear(b.writes[kept:])
	b.writes, b.origins, b.lastLayout = b.writes[:kept], b.origins[:kept], nil
	for table := range tables {
		other.layouts[table] = b.layouts[table]
		delete(b.layouts, table)
	}
	b.sinceRepack += other.size
}

func (b *buffer) repack() {
	for i, w := range b.writes {
		for column := range w.Row.Len() {
			b.rows.Add(w.Row.Value(column))
		}
		b.writes[i].Row = b.rows.Row(w.Row.Table())
	}
	b.sinceRepack = 0
}

func (b *buffer) reject(r Refusal) *cdc.Reject {
	w, from := b.writes[r.Index], b.origins[r.Index]
	c := cdc.Change{Op: from.op, Table: w.Row.Table(), After: w.Row, Position: from.position}
	if w.Delete {
		c.Op, c.Before = cdc.OpDelete, w.Row
	}
	if len(from.record) > 0 {
		c.Record = slices.Clone(from.record)
	}
	return refuse(&c, r.Err)
}

func (b *buffer) reset() {
	for i := range b.origins {
		if cap(b.origins[i].record) > largestKeptRecord {
			b.origins[i].record = nil
		}
		b.origins[i].key = ""
	}
	clear(b.writes)
	clear(b.index)
	clear(b.layouts)
	b.writes, b.origins = b.writes[:0], b.origins[:0]
	b.size, b.sinceRepack, b.lastLayout, b.retried = 0, 0, nil, false
}
