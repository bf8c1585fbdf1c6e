package jsonrow

import (
	"encoding/binary"
	"strings"
	"sync"
	"unsafe"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/codec/jsontext"
	"github.com/dimflow/dimflow/internal/util/rowkey"
)

const (
	twice   = "column %.64q appears twice"
	keptKey = 1 << 20

	// columnSize is about what a cache spends on a column, besides its texts.
	columnSize = int(unsafe.Sizeof(cdc.Column{})+unsafe.Sizeof(jsontext.Label{})) + entryOverhead
)

// layout has exactly the columns of a message, so that the result of decoding
// never depends on the messages before.
type layout struct {
	*columns
	header     *header
	converters []Converter // nil if the header has none
	size       int         // about the bytes that it holds
}

// columns is the part of a layout that readers can share.
type columns struct {
	table  *cdc.Table
	index  map[string]int
	labels []jsontext.Label
}

func (l *layout) lacks(f field) bool {
	_, ok := l.index[string(f.name)]
	return !ok
}

// header is what the rows of one message share: the table's name, key and
// schema. It is looked up once, however many rows the message has.
type header struct {
	id         uint64
	converters ByColumn // or nil
	key        string   // as the message has it
	bare       bool     // the message has no schema
}

func (r *Reader) header(in *Images) *header {
	key := rowkey.Append(rowkey.Append(rowkey.Append(r.key[:0], in.Database), in.Table), r.Raw(in.Key))
	key = append(key, r.Raw(in.Schema)...)
	r.keep(key)
	h := r.headers.Entries[string(key)]
	if h == nil {
		r.lastID++
		if h = (&header{id: r.lastID, key: string(r.Raw(in.Key)), bare: in.Schema.Kind == jsontext.Missing}); in.Converters != nil {
			h.converters = in.Converters(&r.Parser, in.Database, in.Table, in.Schema)
		}
		if r.Err() == nil { // After an error the parser reads no schema.
			r.headers.Put(string(key), h, 4*len(key), headerBudget)
		}
	}
	return h
}

// layout returns the layout of the fields in r.main, or nil after an error.
func (r *Reader) layout(in *Images) *layout {
	key := binary.AppendUvarint(r.key[:0], in.header.id)
	for i := range r.main {
		key = rowkey.Append(key, r.main[i].name)
	}
	r.keep(key)
	l := r.layouts.Entries[string(key)]
	if l == nil {
		if l = r.newLayout(in); r.Err() == nil {
			l.size = 3*len(key) + len(in.Database) + len(in.Table) + (len(r.main)+1)*columnSize
			r.layouts.Put(string(key), l, l.size, layoutBudget)
		}
	}
	if r.Err() != nil {
		return nil
	}
	return l
}

func (r *Reader) keep(key []byte) {
	if cap(key) <= keptKey {
		r.key = key
	}
}

func (r *Reader) newLayout(in *Images) *layout {
	l := &layout{header: in.header}
	if r.shared == nil {
		l.columns = r.newColumns(in)
	} else {
		l.columns = r.shared.find(r, in)
	}
	for i := 0; in.header.converters != nil && i < len(l.table.Columns); i++ {
		l.converters = append(l.converters, in.header.converters(l.table.Columns[i].Name))
	}
	return l
}

// newColumns gives tables that have the same columns, as shards do, the same memory for them.
func (r *Reader) newColumns(in *Images) *columns {
	key := r.appendColumns(nil, in)
	alike := r.alike.Entries[string(key)]
	if alike == nil {
		if alike = r.readColumns(in); r.Err() == nil {
			r.alike.Put(string(key), alike, 3*len(key)+(len(r.main)+1)*columnSize, layoutBudget)
		}
	}
	c := *alike
	c.table = &cdc.Table{Database: in.Database, Name: in.Table, Columns: alike.table.Columns, Key: alike.table.Key}
	return &c
}

func (r *Reader) appendColumns(key []byte, in *Images) []byte {
	key = rowkey.Append(key, r.Raw(in.Key))
	for i := range r.main {
		key = rowkey.Append(key, r.main[i].name)
	}
	return key
}

func (r *Reader) readColumns(in *Images) *columns {
	table := &cdc.Table{Columns: make([]cdc.Column, len(r.main))}
	c := &columns{table: table, index: make(map[string]int, len(r.main)), labels: make([]jsontext.Label, len(r.main))}
	for i, f := range r.main {
		name := string(f.name)
		table.Columns[i].Name, c.index[name], c.labels[i] = name, i, jsontext.NewLabel(name, i == 0)
	}
	r.completeTable(table, in.Main, in.Key)
	return c
}

// sharedColumns gives readers one pointer for one layout. All that follows them
// prepares its work for each pointer, and would do that again for each core.
type sharedColumns struct {
	mu    sync.Mutex
	known Cache[string, *columns]
}

func (s *sharedColumns) find(r *Reader, in *Images) *columns {
	key := r.appendColumns(rowkey.Append(rowkey.Append(nil, in.Database), in.Table), in)
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.known.Entries[string(key)]
	if c == nil {
		if c = r.newColumns(in); r.Err() == nil {
			s.known.Put(string(key), c, 3*len(key)+(len(r.main)+1)*columnSize, layoutBudget)
		}
	}
	return c
}

// Define gives a table the columns and the key of a DDL message's two arrays.
func (r *Reader) Define(table *cdc.Table, columns, key jsontext.Value, read func(*Reader, jsontext.Value) cdc.Column) {
	for column := r.Elements(columns); len(table.Columns) <= maxColumns && column.Next(); {
		table.Columns = append(table.Columns, read(r, column.Value))
	}
	r.completeTable(table, columns, key)
}

// completeTable checks the columns that were read from the given place, and
// sets the key from an array of names, if the table has them all.
func (r *Reader) completeTable(table *cdc.Table, columns, key jsontext.Value) {
	if len(table.Columns) > maxColumns {
		r.Failf(columns, "a table has more than %d columns", maxColumns)
	}
	index := make(map[string]int, len(table.Columns))
	for i := range table.Columns {
		if index[strings.ToLower(table.Columns[i].Name)] = i; len(index) <= i {
			r.Failf(columns, twice, table.Columns[i].Name)
			return
		}
	}
	for name := r.Elements(key); name.Next(); {
		i, ok := index[strings.ToLower(r.String(name.Value))]
		if !ok || len(table.Key) == len(table.Columns) {
			table.Key = nil
			return
		}
		table.Key = append(table.Key, i)
	}
}
