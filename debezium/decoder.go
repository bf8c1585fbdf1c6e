package debezium

import (
	"cmp"
	"slices"
	"time"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/codec/jsonrow"
	"github.com/dimflow/dimflow/internal/codec/jsontext"
)

// DecoderConfig configures a [Decoder]. It has no settings yet.
type DecoderConfig struct {
	_ [0]func() // Not comparable, so that a field of any type can be added.
}

// Decoder is a [cdc.Decoder] of Debezium's messages.
//
// If a message has its schema, decimals, dates, times, bits and bytes come out
// as MySQL has them. If not, they cannot be told from text and integers, and
// are passed on as written: a DECIMAL in base64, and a DATE as a number.
type Decoder struct {
	reader jsonrow.Reader
}

// NewDecoder returns a decoder for one source.
func NewDecoder(DecoderConfig) *Decoder { return &Decoder{} }

// envelope is where a message has its fields.
type envelope struct {
	schema, payload               jsontext.Value
	op, before, after, source, ts jsontext.Value
	history, ddl, status          jsontext.Value
	database, tableChanges        jsontext.Value
	fields                        int
}

var envelopeNames = []string{"schema", "payload", "op", "before", "after", "source", "ts_ms", "historyRecord", "ddl", "status", "databaseName", "tableChanges"}

func (e *envelope) read(field jsontext.Cursor) {
	e.fields = field.Scan(envelopeNames, &e.schema, &e.payload, &e.op, &e.before, &e.after, &e.source, &e.ts, &e.history, &e.ddl, &e.status, &e.database, &e.tableChanges)
}

// origin is where a message has the fields of its source block.
type origin struct {
	database, table, ts                  jsontext.Value
	file, pos, row, gtid, server, thread jsontext.Value
}

var originNames = []string{"db", "table", "ts_ms", "file", "pos", "row", "gtid", "server_id", "thread"}

func (o *origin) read(field jsontext.Cursor) {
	field.Scan(originNames, &o.database, &o.table, &o.ts, &o.file, &o.pos, &o.row, &o.gtid, &o.server, &o.thread)
}

// Decode implements [cdc.Decoder]. A tombstone, a heartbeat or a transaction's
// marker gives no change, and a message in Maxwell's or Canal's format a
// [cdc.FormatError]. An update has a zero Before if its message has none.
func (d *Decoder) Decode(dst []cdc.Change, message []byte, tables cdc.TableFilter) ([]cdc.Change, error) {
	if jsonrow.IsTombstone(message) {
		return dst, nil
	}
	var e envelope
	e.read(d.reader.Parse(message))
	if e.payload.Kind == jsontext.Object {
		e.read(d.reader.Members(e.payload))
	}
	return d.reader.Done("debezium", message, d.decode(dst, &e, tables), len(dst))
}

func (d *Decoder) decode(dst []cdc.Change, e *envelope, tables cdc.TableFilter) []cdc.Change {
	r := &d.reader
	if r.Err() != nil || d.isNoChange(e) || !r.Require(e.source, jsontext.Object, "source") {
		return dst
	}
	var o origin
	o.read(r.Members(e.source))
	if e.op.IsNil() && (!e.history.IsNil() || !e.ddl.IsNil()) {
		return d.decodeDDL(dst, e, &o, tables)
	}
	c := cdc.Change{Op: d.op(e.op)}
	images := jsonrow.Images{Database: r.Name(o.database, "source.db"), Table: r.Name(o.table, "source.table")}
	if r.Err() != nil || !tables.Wants(images.Database, images.Table) {
		return dst
	}
	if !e.schema.IsNil() && r.Require(e.schema, jsontext.Object, "schema") {
		images.Schema, images.Converters = e.schema, converters
	}
	switch c.Op {
	case cdc.OpTruncate:
		c.Table, _, _ = r.Rows(&images)
	case cdc.OpDelete:
		r.Require(e.before, jsontext.Object, "before")
		images.Main = e.before
		c.Table, c.Before, _ = r.Rows(&images)
	default:
		r.Require(e.after, jsontext.Object, "after")
		if images.Main = e.after; c.Op == cdc.OpUpdate && !e.before.IsNil() && r.Require(e.before, jsontext.Object, "before") {
			images.Other = e.before
		}
		c.Table, c.After, c.Before = r.Rows(&images)
	}
	d.place(&c, e, &o)
	return append(dst, c)
}

// isNoChange knows a wrapped tombstone, a heartbeat and a transaction's marker.
func (d *Decoder) isNoChange(e *envelope) bool {
	if !e.op.IsNil() || !e.source.IsNil() {
		return false
	}
	status := d.reader.String(e.status)
	return e.payload.Kind == jsontext.Null || e.fields == 1 && e.ts.IsNumber() || status == "BEGIN" || status == "END"
}

func (d *Decoder) op(v jsontext.Value) cdc.Op {
	if !d.reader.Require(v, jsontext.String, "op") {
		return 0
	}
	if code := d.reader.Text(v); len(code) == 1 {
		if op := slices.Index(opCodes[:], code[0]); op > 0 {
			return cdc.Op(op)
		}
	}
	d.reader.Failf(v, `field "op" is none of r, c, u, d and t`)
	return 0
}

// place sets the change's time, and its place in the binlog.
func (d *Decoder) place(c *cdc.Change, e *envelope, o *origin) {
	r := &d.reader
	if ms := cmp.Or(r.Number(o.ts), r.Number(e.ts)); ms != 0 {
		c.Time = time.UnixMilli(ms).UTC()
	}
	if c.Op == cdc.OpRead {
		return
	}
	c.Binlog = cdc.Binlog{
		Offset: r.Number(o.pos), EventRow: int32(r.Number(o.row)), GTID: r.GTID(o.gtid),
		ServerID: uint32(r.Number(o.server)), ThreadID: uint32(r.Number(o.thread)),
	}
	if o.file.Kind == jsontext.String {
		c.Binlog.File = r.Intern(r.Text(o.file))
	}
}
