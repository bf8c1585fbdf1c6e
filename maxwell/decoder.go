package maxwell

import (
	"bytes"
	"strconv"
	"time"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/codec/jsonrow"
	"github.com/dimflow/dimflow/internal/codec/jsontext"
	"github.com/dimflow/dimflow/internal/codec/merging"
)

// DecoderConfig configures a [Decoder]. It has no settings yet.
type DecoderConfig struct {
	_ [0]func() // Not comparable, so that a field of any type can be added.
}

// Decoder is a [cdc.Decoder] of Maxwell's messages.
//
// The messages have no types, so a value's kind is that of its JSON: a number
// keeps its text, a date is text, and an array or an object is [cdc.KindJSON].
// A row's layout has the columns of its message and no others, so
// [cdc.Row.IsPartial] cannot tell a minimal image from a whole one.
type Decoder struct {
	slot
	reader jsonrow.Reader
}

type slot = merging.Slot

// NewDecoder returns a decoder for one source.
func NewDecoder(DecoderConfig) *Decoder { return &Decoder{} }

// Clone returns a decoder for another goroutine. The two give the same layouts.
func (d *Decoder) Clone() cdc.Decoder { return &Decoder{reader: d.reader.Sibling()} }

// envelope is where a message has its fields.
type envelope struct {
	kind, database, table, ts      jsontext.Value
	data, old, keyColumns          jsontext.Value
	xid, xoffset, commit           jsontext.Value
	position, gtid, server, thread jsontext.Value
	def, sql, charset              jsontext.Value
}

// Decode implements [cdc.Decoder]. An update's Before is "data" overlaid with
// "old", and a column that only "old" has became NULL (output_nulls=false). An
// empty message gives no change, and one in Debezium's or Canal's format a
// [cdc.FormatError]. A message for an unwanted table is still checked to be one
// whole JSON object.
func (d *Decoder) Decode(dst []cdc.Change, message []byte, tables cdc.TableFilter) ([]cdc.Change, error) {
	if jsonrow.IsTombstone(message) {
		return dst, nil
	}
	var e envelope
	e.read(&d.reader, message)
	return d.reader.Done("maxwell", message, d.decode(dst, &e, tables), len(dst))
}

// envelopeNames starts with those that Take most often leaves over.
var envelopeNames = []string{
	"position", "gtid", "server_id", "thread_id", "primary_key_columns",
	"commit", "data", "old", "xid", "xoffset", "type", "database", "table", "ts", "def", "sql", "charset",
}

// The labels of the fields that Maxwell prints by default.
var (
	headLabels = [...]jsontext.Label{
		jsontext.NewLabel("database", true), jsontext.NewLabel("table", false), jsontext.NewLabel("type", false),
		jsontext.NewLabel("ts", false), jsontext.NewLabel("xid", false),
	}
	xoffsetLabel, commitLabel = jsontext.NewLabel("xoffset", false), jsontext.NewLabel("commit", false)
	dataLabel, oldLabel       = jsontext.NewLabel("data", false), jsontext.NewLabel("old", false)
)

// read expects Maxwell's own order, which is quicker than to read the names, and takes any.
func (e *envelope) read(r *jsonrow.Reader, message []byte) {
	field := r.Parse(message)
	var head [len(headLabels)]jsontext.Value
	field.TakeEach(head[:], headLabels[:])
	e.database, e.table, e.kind, e.ts, e.xid = head[0], head[1], head[2], head[3], head[4]
	if e.xoffset = field.Take(&xoffsetLabel); e.xoffset.Kind == jsontext.Missing {
		e.commit = field.Take(&commitLabel)
	}
	if e.data = r.TakeRow(&field, &dataLabel, e.database, e.table); e.data.Kind == jsontext.Missing {
		e.scanTo(&field, &dataLabel)
		if data := r.TakeRow(&field, &dataLabel, e.database, e.table); data.Kind != jsontext.Missing {
			e.data = data
		}
	}
	if !field.End() {
		if old := field.Take(&oldLabel); old.Kind != jsontext.Missing {
			e.old = old
		}
		e.scanTo(&field, &jsontext.Label{})
	}
}

func (e *envelope) scanTo(field *jsontext.Cursor, stop *jsontext.Label) {
	field.ScanTo(stop, envelopeNames, []*jsontext.Value{&e.position, &e.gtid, &e.server, &e.thread, &e.keyColumns,
		&e.commit, &e.data, &e.old, &e.xid, &e.xoffset, &e.kind, &e.database, &e.table, &e.ts, &e.def, &e.sql, &e.charset})
}

func (d *Decoder) decode(dst []cdc.Change, e *envelope, tables cdc.TableFilter) []cdc.Change {
	r := &d.reader
	if r.Err() != nil || !r.Require(e.kind, jsontext.String, "type") {
		return dst
	}
	op := opNamed(r.Text(e.kind))
	if op == 0 {
		return d.decodeDDL(dst, e, tables)
	}
	database, table := r.Name(e.database, "database"), r.Name(e.table, "table")
	if r.Err() != nil || !tables.Wants(database, table) {
		return dst
	}
	c := cdc.Change{Op: op}
	images := jsonrow.Images{Database: database, Table: table, Key: e.keyColumns}
	if op.IsRow() && r.Require(e.data, jsontext.Object, "data") {
		images.Main = e.data
	}
	switch op {
	case cdc.OpUpdate:
		if images.Overlay = true; !e.old.IsNil() && r.Require(e.old, jsontext.Object, "old") {
			images.Other = e.old
		}
		images.Window = merging.WindowIn(&d.slot)
		c.Table, c.After, c.Before = r.Rows(&images)
	case cdc.OpInsert, cdc.OpRead:
		c.Table, c.After, _ = r.Rows(&images)
	case cdc.OpDelete:
		c.Table, c.Before, _ = r.Rows(&images)
	default:
		c.Table, _, _ = r.Rows(&images)
	}
	if c.Table == nil {
		return dst
	}
	c.Time, c.Binlog = d.time(e.ts), d.binlog(e)
	return append(dst, c)
}

// typeNames holds the "type" of each operation that is not DDL. Maxwell has
// none for TRUNCATE: that one is ours.
var typeNames = [...]string{
	cdc.OpInsert: "insert", cdc.OpUpdate: "update", cdc.OpDelete: "delete", cdc.OpTruncate: "truncate",
	cdc.OpRead: "bootstrap-insert", cdc.OpSnapshotStart: "bootstrap-start", cdc.OpSnapshotEnd: "bootstrap-complete",
}

func opNamed(name []byte) cdc.Op {
	for op := range typeNames {
		if string(name) == typeNames[op] {
			return cdc.Op(op)
		}
	}
	return 0
}

// time reads seconds, which may have a fraction, or the milliseconds that DDL
// messages have. No MySQL time in seconds has as many digits.
func (d *Decoder) time(ts jsontext.Value) time.Time {
	const firstMillisecond = 100_000_000_000
	if n, ok := d.reader.Int(ts); ok && n >= firstMillisecond {
		return time.UnixMilli(n).UTC()
	} else if ok {
		return time.Unix(n, 0).UTC()
	}
	if ts.IsNumber() {
		if seconds, err := strconv.ParseFloat(string(d.reader.Raw(ts)), 64); err == nil && seconds >= 0 && seconds < firstMillisecond {
			return time.UnixMicro(int64(seconds*1e6 + 0.5)).UTC()
		}
	}
	return time.Time{}
}

func (d *Decoder) binlog(e *envelope) cdc.Binlog {
	r := &d.reader
	b := cdc.Binlog{
		GTID: r.GTID(e.gtid), XID: uint64(r.Number(e.xid)), TxRow: int32(r.Number(e.xoffset)), LastInTx: r.IsTrue(e.commit),
		ServerID: uint32(r.Number(e.server)), ThreadID: uint32(r.Number(e.thread)),
	}
	if e.position.Kind == jsontext.String {
		if file, offset, ok := bytes.Cut(r.Text(e.position), []byte(":")); ok {
			b.File = r.Intern(file)
			b.Offset, _ = strconv.ParseInt(string(offset), 10, 64)
		}
	}
	return b
}
