package mysqlrows

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	simdutf8 "github.com/segmentio/asm/utf8"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlschema"
	"github.com/dimflow/dimflow/internal/codec/packed"
)

// SessionSQL must run on a connection before a [Scanner] reads from it, or the
// conditions of this package are sent on it. Text then comes in each column's own
// character set, as it does in the binlog, and a TIMESTAMP is in UTC.
const SessionSQL = "SET NAMES utf8mb4, character_set_results = binary, time_zone = '+00:00', sql_mode = 'ALLOW_INVALID_DATES', " +
	"sql_select_limit = 18446744073709551615, sql_auto_is_null = 0, max_sort_length = 4096"

// QuoteName quotes the name of a database, table or column.
func QuoteName(name string) string { return mysqlschema.QuoteName(name) }

// Scanner reads a table's rows from the results of a query.
type Scanner struct {
	table  *cdc.Table
	fields []field
}

// NewScanner returns a scanner for the rows of t.
func NewScanner(t *cdc.Table) (*Scanner, error) {
	s := &Scanner{table: t, fields: make([]field, len(t.Columns))}
	for i := range t.Columns {
		var err error
		if s.fields[i], err = columnField(&t.Columns[i]); err != nil {
			return nil, fmt.Errorf("table %s: %w", t, err)
		}
		switch f := &s.fields[i]; f.kind {
		case cdc.KindInt, cdc.KindDecimal, cdc.KindDate, cdc.KindTime, cdc.KindDateTime, cdc.KindTimestamp:
			f.copied = true
		default:
			f.copied = f.verbatim
		}
	}
	return s, nil
}

// SelectList returns what the query must select.
func (s *Scanner) SelectList() string {
	list := make([]string, len(s.fields))
	for i := range list {
		list[i] = selected(&s.table.Columns[i])
	}
	return strings.Join(list, ",")
}

// selected returns the expression that gives a column's exact value.
func selected(c *cdc.Column) string {
	name := QuoteName(c.Name)
	switch c.Type {
	case cdc.TypeFloat, cdc.TypeDouble:
		return name + "*1e0" // Bare, a FLOAT has six digits. Adding 0 would lose the sign of -0.
	case cdc.TypeEnum, cdc.TypeSet, cdc.TypeBit:
		return "CAST(" + name + " AS UNSIGNED)"
	default:
		return name
	}
}

const null = 0xFB // in place of a cell's length

// cell reads a value of a result row. NULL is nil.
func (r *reader) cell() []byte {
	if len(r.data) == 0 || r.data[0] > null {
		return r.packedBytes()
	}
	size := int(r.data[0])
	if r.data = r.data[1:]; size == null {
		return nil
	}
	return r.take(size)
}

// Row reads the payload of a row's packet in the text protocol.
func (s *Scanner) Row(b *cdc.RowBuilder, packet []byte) (cdc.Row, error) {
	if row, ok := s.plainRow(b, packet); ok {
		return row, nil
	}
	return s.anyRow(b, packet)
}

func (s *Scanner) anyRow(b *cdc.RowBuilder, packet []byte) (cdc.Row, error) {
	r := reader{data: packet}
	for i := range s.fields {
		f := &s.fields[i]
		if cell := r.cell(); cell == nil {
			b.AddBytes(cdc.KindNull, nil)
		} else {
			b.AddBytes(f.kind, f.appendCell(b.AvailableBuffer(), cell, &r))
		}
		if r.broken {
			b.Reset()
			return cdc.Row{}, fmt.Errorf("read a row of %s: column %s: %w", s.table, f.name, errDamaged)
		}
	}
	err := errTooLarge
	if len(r.data) > 0 {
		err = errDamaged
	} else if b.Size() <= cdc.MaxRowSize {
		return b.Row(s.table), nil
	}
	b.Reset()
	return cdc.Row{}, fmt.Errorf("read a row of %s: %w", s.table, err)
}

// plainRow is Row for a sound packet, and reports false for any other. Like [Decoder.wholeRow]
// it copies the short values that are their own text, and checks a stretch of them at once.
func (s *Scanner) plainRow(b *cdc.RowBuilder, data []byte) (_ cdc.Row, ok bool) {
	own := (*packed.Builder)(b).Buffers()
	text, index, checked := own.Text, own.Index, 0
	for i := range s.fields {
		f := &s.fields[i]
		if len(data) == 0 {
			return cdc.Row{}, false
		}
		kind, n := f.kind, int(data[0])
		switch {
		case n == null:
			kind, data = cdc.KindNull, data[1:]
		case f.copied && n < min(null, len(data)) && (n == 0 || utf8.RuneStart(data[1]) && (data[1] != '0' || f.verbatim)):
			text, data = packed.Append(text, data[1:], n), data[1+n:]
		default:
			r := reader{data: data}
			cell := r.cell()
			if !simdutf8.Valid(text[checked:]) {
				return cdc.Row{}, false
			}
			if text, data = f.appendCell(text, cell, &r), r.data; r.broken {
				return cdc.Row{}, false
			}
			checked = len(text)
		}
		index = packed.End(index, uint8(kind), len(text))
	}
	if len(data) > 0 || len(text) > cdc.MaxRowSize || !simdutf8.Valid(text[checked:]) {
		return cdc.Row{}, false
	}
	own.Text, own.Index = text, index
	return b.Row(s.table), true
}

func (f *field) appendCell(dst, cell []byte, r *reader) []byte {
	switch {
	case f.decode != nil:
		return f.decode(dst, cell)
	case f.kind == cdc.KindInt, f.kind == cdc.KindDecimal:
		for len(cell) > 1 && cell[0] == '0' && cell[1] != '.' {
			cell = cell[1:] // ZEROFILL, and the year 0000
		}
	case f.kind == cdc.KindFloat:
		n, err := strconv.ParseFloat(string(cell), 64)
		if err != nil {
			r.fail()
		}
		return appendFloat(dst, n, floatBits(f.columnType), r)
	case f.columnType == cdc.TypeEnum, f.kind == cdc.KindSet:
		n, err := strconv.ParseUint(string(cell), 10, 64)
		if err != nil {
			r.fail()
		}
		return f.appendLabels(dst, n, r)
	case f.kind == cdc.KindJSON:
		return appendCompact(dst, cell)
	}
	return append(dst, cell...)
}

func floatBits(t cdc.Type) int {
	if t == cdc.TypeFloat {
		return 32
	}
	return 64
}
