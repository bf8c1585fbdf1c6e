package debezium

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/codec/jsonrow"
	"github.com/dimflow/dimflow/internal/codec/jsontext"
)

// DecoderConfig configures a [Decoder]. With the zero value, a message that has
// no schema is passed on as written: a DECIMAL in base64, and a DATE as a number.
type DecoderConfig struct {
	_ [0]func() // Not comparable, so that a field of any type can be added.

	// Upstream is the MySQL that the messages come from. It tells the types of a
	// message that has no schema, and a value that a new row's message does not carry.
	Upstream dim.Upstream

	// RequireTypes makes a value that looks encoded, and whose type neither a schema
	// nor Upstream tells, a [cdc.ErrDecoderConfig]. By default it is passed on.
	RequireTypes bool

	// Retry says how to ride out an outage of Upstream. The default is for ever.
	Retry cdc.RetryPolicy

	// Logger is told of such outages. Nil is silent.
	Logger *slog.Logger
}

// Decoder is a [cdc.Decoder] of Debezium's messages.
//
// If a message has its schema, or there is a [DecoderConfig.Upstream], decimals,
// dates, times, bits and bytes come out as MySQL has them. If not, they cannot be
// told from text and integers.
type Decoder struct {
	config DecoderConfig
	reader jsonrow.Reader
	images jsonrow.Images // what those of every message start from
	types  types
	halt   error // why the message under way, though sound, cannot be read
}

// NewDecoder returns a decoder for one source.
func NewDecoder(config DecoderConfig) *Decoder { return newDecoder(config, jsonrow.Reader{}) }

// Clone returns a decoder for another goroutine. The two give the same layouts. It
// returns nil if there is an Upstream, as the decoder then learns from message to message.
func (d *Decoder) Clone() cdc.Decoder {
	if d.config.Upstream != nil {
		return nil
	}
	return newDecoder(d.config, d.reader.Sibling())
}

func newDecoder(config DecoderConfig, reader jsonrow.Reader) *Decoder {
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	d := &Decoder{config: config, reader: reader}
	d.types = types{config: &d.config, upstream: upstream{config: &d.config}}
	d.reader.IsPlaceholder, d.images.Converters = d.types.isPlaceholder, d.converters
	return d
}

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
// [cdc.FormatError]. An update has a zero Before if its message has none. A
// column that holds Debezium's placeholder for an unavailable value is absent.
//
// It waits for the Upstream for up to a second, and then returns an error that
// [cdc.IsRetryable]: call it again with the same message.
func (d *Decoder) Decode(dst []cdc.Change, message []byte, tables cdc.TableFilter) ([]cdc.Change, error) {
	if jsonrow.IsTombstone(message) {
		return dst, nil
	}
	var e envelope
	e.read(d.reader.Parse(message))
	if e.payload.Kind == jsontext.Object {
		e.read(d.reader.Members(e.payload))
	}
	d.halt = nil
	changes, err := d.reader.Done("debezium", message, d.decode(dst, &e, tables), len(dst))
	if err == nil && d.halt != nil {
		err = fmt.Errorf("debezium: %w", d.halt)
	}
	return changes, err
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
	images := d.images
	images.Database, images.Table = r.Database(o.database, "source.db"), r.Name(o.table, "source.table")
	if r.Err() != nil || !tables.Wants(images.Database, images.Table) {
		return dst
	}
	if !e.schema.IsNil() && r.Require(e.schema, jsontext.Object, "schema") {
		images.Schema = e.schema
	}
	d.place(&c, e, &o)
	for {
		d.types.begin()
		if d.readImages(&c, e, &images); r.Err() != nil {
			return dst
		}
		again, err := d.types.settle(&c, cmp.Or(r.Number(e.ts), r.Number(o.ts)))
		if d.halt = err; err != nil {
			return dst
		} else if !again {
			return append(dst, c)
		}
	}
}

func (d *Decoder) converters(p *jsontext.Parser, database, table string, schema jsontext.Value) jsonrow.ByColumn {
	switch {
	case !schema.IsNil():
		return d.schemaConverters(p, database, table, schema)
	case d.config.Upstream == nil && !d.config.RequireTypes:
		return nil
	default:
		return func(name string) jsonrow.Converter { return d.types.converter(database, table, name) }
	}
}

func (d *Decoder) readImages(c *cdc.Change, e *envelope, images *jsonrow.Images) {
	r := &d.reader
	switch c.Op {
	case cdc.OpTruncate:
		c.Table, _, _ = r.Rows(images)
	case cdc.OpDelete:
		r.Require(e.before, jsontext.Object, "before")
		images.Main = e.before
		c.Table, c.Before, _ = r.Rows(images)
	default:
		r.Require(e.after, jsontext.Object, "after")
		if images.Main = e.after; c.Op == cdc.OpUpdate && !e.before.IsNil() && r.Require(e.before, jsontext.Object, "before") {
			images.Other = e.before
		}
		c.Table, c.After, c.Before = r.Rows(images)
	}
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
