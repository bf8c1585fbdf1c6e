package mysqlrows

import (
	"errors"
	"fmt"
	"math/bits"
	"strings"

	simdutf8 "github.com/segmentio/asm/utf8"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlschema"
)

// eventForm is how a type of rows event is laid out.
type eventForm struct {
	op                             cdc.Op
	extraData, partial, compressed bool
}

var eventForms = [256]eventForm{
	23: {op: cdc.OpInsert}, 24: {op: cdc.OpUpdate}, 25: {op: cdc.OpDelete},
	30: {op: cdc.OpInsert, extraData: true}, 31: {op: cdc.OpUpdate, extraData: true}, 32: {op: cdc.OpDelete, extraData: true},
	39:  {op: cdc.OpUpdate, extraData: true, partial: true},
	166: {op: cdc.OpInsert, compressed: true}, 167: {op: cdc.OpUpdate, compressed: true}, 168: {op: cdc.OpDelete, compressed: true},
	169: {op: cdc.OpInsert, extraData: true, compressed: true},
	170: {op: cdc.OpUpdate, extraData: true, compressed: true},
	171: {op: cdc.OpDelete, extraData: true, compressed: true},
}

// IsRowsEvent reports whether a [Decoder] reads events of this type.
func IsRowsEvent(eventType byte) bool { return eventForms[eventType].op != 0 }

// OpOf returns what the rows of a type of event do.
func OpOf(eventType byte) cdc.Op { return eventForms[eventType].op }

var errTooLarge = fmt.Errorf("the row is larger than the limit of %d MiB", (cdc.MaxRowSize+1)>>20)

// Decoder reads the rows events of one table map. It is not safe for concurrent use.
type Decoder struct {
	table       *cdc.Table
	fields      []field // the layout's columns, and then any hidden ones
	jsonColumns int
	rowEnd      int // the field that marks the history in a versioned table, or -1
	json        jsonPrinter
	edited      []byte // a document while diffs are applied to it

	form          eventForm
	rows          reader
	first, second image
	isHistory     bool // of the last image read
}

// image says which columns an event has of its rows.
type image struct {
	present []byte
	count   int
}

// NewDecoder returns a decoder for the rows of m, after it has checked that t is
// their layout as far as m tells. If it is not, the error is [ErrMismatch].
func NewDecoder(m *TableMap, t *mysqlschema.Table) (*Decoder, error) {
	if err := m.check(t); err != nil {
		return nil, fmt.Errorf("table %s: %w", t, err)
	}
	return newDecoder(m, t)
}

// NewRowIDDecoder returns a decoder for rows that have one more column than their layout:
// the BIGINT that Aliyun RDS and PolarDB add to a table with no primary key, and show to no
// query. It returns nil if that is not all that tells them apart.
func NewRowIDDecoder(m *TableMap, t *mysqlschema.Table) *Decoder {
	last := len(m.columns) - 1
	if id := m.columns[last]; len(t.Key) > 0 || id.kind != wireLongLong || m.named && !strings.HasPrefix(id.name, "_") {
		return nil
	}
	shown := *m
	if shown.columns = m.columns[:last]; shown.check(t) != nil {
		return nil
	}
	d, _ := newDecoder(m, t)
	return d
}

func newDecoder(m *TableMap, t *mysqlschema.Table) (*Decoder, error) {
	d := &Decoder{table: t.Table, fields: make([]field, len(m.columns)), rowEnd: -1}
	d.json.bareIntegers = m.server.Version < 80004
	for i := range m.columns {
		var err error
		if i < len(t.Columns) {
			d.fields[i], err = newField(&m.columns[i], &t.Columns[i])
		} else {
			d.fields[i], err = newField(&m.columns[i], new(m.columns[i].column()))
		}
		if err != nil {
			return nil, fmt.Errorf("table %s: %w", t, err)
		}
		if m.columns[i].kind == wireJSON {
			d.fields[i].jsonIndex = d.jsonColumns
			d.jsonColumns++
		}
	}
	if t.Versioned {
		if d.rowEnd = len(t.Columns) + 1; t.RowEnd != "" {
			d.rowEnd = t.Index(t.RowEnd)
		}
	}
	return d, nil
}

// ReadAs makes d a decoder of the same rows as model, which another goroutine may be using.
func (d *Decoder) ReadAs(model *Decoder) {
	d.table, d.fields, d.jsonColumns, d.rowEnd = model.table, model.fields, model.jsonColumns, model.rowEnd
	d.json.bareIntegers = model.json.bareIntegers
}

// Table returns the layout of the rows.
func (d *Decoder) Table() *cdc.Table { return d.table }

// Reset starts on the body of a rows event, without its checksum. The body must
// stay as it is until Next has returned false.
func (d *Decoder) Reset(eventType byte, body []byte) error {
	d.form, d.rows = eventForms[eventType], reader{}
	r := reader{data: body}
	if r.take(8); d.form.extraData {
		r.take(int(r.little(2)) - 2)
	}
	if r.packed() != len(d.fields) || d.form.op == 0 {
		r.fail()
	}
	if d.first = d.readImage(&r); d.form.op == cdc.OpUpdate {
		d.second = d.readImage(&r)
	}
	if d.form.compressed {
		r.data, r.broken = inflateEvent(r.data)
	}
	if r.broken {
		return fmt.Errorf("read a rows event of %s: %w", d.table, errDamaged)
	}
	d.rows = r
	return nil
}

func (d *Decoder) readImage(r *reader) image {
	im := image{present: r.take(bitmapSize(len(d.fields)))}
	for i, b := range im.present {
		if spare := 8*(i+1) - len(d.fields); spare > 0 {
			b <<= spare
		}
		im.count += bits.OnesCount8(b)
	}
	return im
}

// Next sets the Op, Table, Before and After of c to those of the event's next row.
// It returns false at the end. Of a versioned table it gives only what happens to the current rows.
func (d *Decoder) Next(b *cdc.RowBuilder, c *cdc.Change) (bool, error) {
	for len(d.rows.data) > 0 {
		left := len(d.rows.data)
		err := d.next(b, c)
		if err == nil && (d.rows.broken || len(d.rows.data) == left) {
			err = errDamaged
		}
		if err != nil {
			d.rows.fail()
			b.Reset()
			return false, fmt.Errorf("read a row of %s: %w", d.table, err)
		}
		if c.Op != 0 {
			return true, nil
		}
	}
	d.rows, d.first, d.second = reader{}, image{}, image{} // An idle decoder must not hold a large event.
	if cap(d.edited) > 16<<10 {
		d.edited = nil
	}
	return false, nil
}

func (d *Decoder) next(b *cdc.RowBuilder, c *cdc.Change) error {
	row, err := d.row(b, d.first, nil, cdc.Row{})
	if err != nil {
		return err
	}
	c.Op, c.Table, c.Before, c.After = d.form.op, d.table, row, cdc.Row{}
	wasHistory := d.isHistory
	switch c.Op {
	case cdc.OpInsert:
		c.Before, c.After = cdc.Row{}, row
	case cdc.OpUpdate:
		var diffs []byte
		if d.form.partial && d.rows.packed()&1 != 0 {
			diffs = d.rows.take(bitmapSize(d.jsonColumns))
		}
		if c.After, err = d.row(b, d.second, diffs, row); d.isHistory {
			c.Op, c.After = cdc.OpDelete, cdc.Row{}
		}
	}
	if wasHistory {
		c.Op = 0
	}
	return err
}

var errNoDocument = errors.New("the binlog has changes to a JSON document but not the document: " +
	"set binlog_row_image=FULL or binlog_row_value_options='', and take a new snapshot")

// row reads one image. The bitmap diffs, if any, marks the JSON columns that hold changes to before.
func (d *Decoder) row(b *cdc.RowBuilder, im image, diffs []byte, before cdc.Row) (cdc.Row, error) {
	isFull, visible, seen := im.count == len(d.fields), len(d.table.Columns), 0
	if d.isHistory = false; isFull && visible == len(d.fields) && d.rowEnd < 0 && diffs == nil && !d.rows.broken {
		if row, ok := d.wholeRow(b); ok {
			return row, nil
		}
	}
	r := new(d.rows) // On the stack, its steps need no write barrier.
	nulls := r.take(bitmapSize(im.count))
	if r.broken {
		return cdc.Row{}, errDamaged
	}
	for i := range d.fields {
		f := &d.fields[i]
		kind, text := f.kind, b.AvailableBuffer()
		if !isFull && !bit(im.present, i) {
			kind = cdc.KindAbsent
		} else if seen++; bit(nulls, seen-1) {
			kind = cdc.KindNull
		} else {
			raw := f.take(r)
			switch {
			case r.broken:
			case f.verbatim && simdutf8.Valid(raw):
				text = raw
			case i == d.rowEnd:
				d.isHistory, text = !isOpenEnd(raw), f.append(text, raw, r)
			case f.wire != wireJSON:
				text = f.append(text, raw, r)
			case diffs == nil || !bit(diffs, f.jsonIndex):
				text = d.json.document(text, raw, r)
			case before.Value(i).Kind() != cdc.KindJSON:
				return cdc.Row{}, fmt.Errorf("column %s: %w", f.name, errNoDocument)
			default:
				d.edited = d.json.applyDiffs(append(d.edited[:0], before.Value(i).String()...), raw, r)
				text = d.edited
			}
			if r.broken {
				return cdc.Row{}, fmt.Errorf("column %s: %w", f.name, errDamaged)
			}
		}
		if i < visible {
			b.AddBytes(kind, text)
		}
	}
	if b.Size() > cdc.MaxRowSize {
		return cdc.Row{}, errTooLarge
	}
	d.rows = *r
	return b.Row(d.table), nil
}

// isOpenEnd reports whether the end of a row's period is the largest time, or the largest transaction id.
func isOpenEnd(raw []byte) bool { return len(raw) >= 4 && big(raw[:4])|1<<31 == 1<<32-1 }
