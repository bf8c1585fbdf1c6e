// Package canaljson reads the flat JSON messages of Alibaba's Canal, which it
// writes with canal.mq.flatMessage=true.
package canaljson

import (
	"time"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/codec/jsonrow"
	"github.com/dimflow/dimflow/internal/codec/jsontext"
)

// DecoderConfig configures a [Decoder]. It has no settings yet.
type DecoderConfig struct {
	_ [0]func() // Not comparable, so that a field of any type can be added.
}

// Decoder is a [cdc.Decoder] of Canal's messages.
//
// Canal prints every value as a string. Where "mysqlType" tells a column's
// type, the value gets its kind and MySQL's form: an ENUM's or a SET's number
// becomes its labels, and a BLOB's characters become bytes.
type Decoder struct {
	reader jsonrow.Reader
}

// NewDecoder returns a decoder for one source.
func NewDecoder(DecoderConfig) *Decoder { return &Decoder{} }

// Clone returns a decoder for another goroutine. The two give the same layouts.
func (d *Decoder) Clone() cdc.Decoder { return &Decoder{reader: d.reader.Sibling()} }

// envelope is where a message has its fields.
type envelope struct {
	kind, database, table, made, gtid jsontext.Value
	data, old, key, types, isDDL, sql jsontext.Value
}

var envelopeNames = []string{"type", "database", "table", "es", "gtid", "data", "old", "pkNames", "mysqlType", "isDdl", "sql"}

func (e *envelope) read(field jsontext.Cursor) {
	field.Scan(envelopeNames, &e.kind, &e.database, &e.table, &e.made, &e.gtid, &e.data, &e.old, &e.key, &e.types, &e.isDDL, &e.sql)
}

// Decode implements [cdc.Decoder], with a change for each row of the message.
// An update's Before is its row of "data" overlaid with its row of "old", and
// a column that only "old" has became NULL. An empty message, a heartbeat, a
// watermark or an XA marker gives no change, and one in Maxwell's or Debezium's
// format a [cdc.FormatError].
func (d *Decoder) Decode(dst []cdc.Change, message []byte, tables cdc.TableFilter) ([]cdc.Change, error) {
	if jsonrow.IsTombstone(message) {
		return dst, nil
	}
	var e envelope
	e.read(d.reader.Parse(message))
	changes := d.decode(dst, &e, tables)
	if added := changes[len(dst):]; len(added) > 0 {
		d.place(added, &e)
	}
	return d.reader.Done("canal", message, changes, len(dst))
}

func (d *Decoder) decode(dst []cdc.Change, e *envelope, tables cdc.TableFilter) []cdc.Change {
	r := &d.reader
	if r.Err() != nil || !r.Require(e.kind, jsontext.String, "type") {
		return dst
	}
	switch string(r.Text(e.kind)) {
	case "INSERT":
		return d.decodeRows(dst, e, cdc.OpInsert, tables)
	case "UPDATE":
		return d.decodeRows(dst, e, cdc.OpUpdate, tables)
	case "DELETE":
		return d.decodeRows(dst, e, cdc.OpDelete, tables)
	case "INIT": // A full load by Alibaba Cloud's DTS.
		return d.decodeRows(dst, e, cdc.OpRead, tables)
	case "CREATE", "ALTER", "ERASE", "RENAME", "CINDEX", "DINDEX", "TRUNCATE", "QUERY":
		return d.decodeStatement(dst, e, tables)
	case "XACOMMIT", "XAROLLBACK", "GTID", "MHEARTBEAT", "TIDB_WATERMARK": // The rest of Canal's types, and TiCDC's own.
		return dst
	}
	if r.IsTrue(e.isDDL) {
		return d.decodeStatement(dst, e, tables)
	}
	r.Failf(e.kind, `field "type" is none of Canal's: INSERT, UPDATE, DELETE or that of a DDL statement`)
	return dst
}

func (d *Decoder) decodeRows(dst []cdc.Change, e *envelope, op cdc.Op, tables cdc.TableFilter) []cdc.Change {
	r := &d.reader
	images := jsonrow.Images{
		Database: r.Database(e.database, "database"), Table: r.Name(e.table, "table"),
		Key: e.key, Schema: e.types, Converters: converters, Overlay: op == cdc.OpUpdate,
	}
	if rows := r.Elements(e.data); op == cdc.OpDelete && e.old.Kind == jsontext.Array && !rows.Next() {
		e.data = e.old // Where older versions of Flink CDC's Kafka sink put a deleted row.
	}
	if r.Err() != nil || !tables.Wants(images.Database, images.Table) || !r.Require(e.data, jsontext.Array, "data") {
		return dst
	}
	hasOld := op == cdc.OpUpdate && !e.old.IsNil() && r.Require(e.old, jsontext.Array, "old")
	old := r.Elements(e.old)
	for row := r.Elements(e.data); row.Next() && r.Require(row.Value, jsontext.Object, "data[]"); {
		if images.Main = row.Value; hasOld {
			if !old.Next() {
				r.Failf(e.old, `field "old" has fewer rows than "data"`)
			}
			if images.Other = old.Value; !old.Value.IsNil() {
				r.Require(old.Value, jsontext.Object, "old[]")
			}
		}
		c := cdc.Change{Op: op}
		if c.Table, c.After, c.Before = r.Rows(&images); op == cdc.OpDelete {
			c.Before, c.After = c.After, cdc.Row{}
		}
		dst = append(dst, c)
	}
	if hasOld && old.Next() {
		r.Failf(e.old, `field "old" has more rows than "data"`)
	}
	return dst
}

func (d *Decoder) decodeStatement(dst []cdc.Change, e *envelope, tables cdc.TableFilter) []cdc.Change {
	r := &d.reader
	database, table := r.String(e.database), r.String(e.table)
	c, ok := jsonrow.Statement(r.String(e.sql), database, table)
	if !ok && r.String(e.kind) == "TRUNCATE" {
		c, ok = cdc.Change{Op: cdc.OpTruncate, Table: &cdc.Table{Database: database, Name: table}}, true
	}
	if !ok || !tables.Wants(database, c.Table.Name) {
		return dst
	}
	return append(dst, c)
}

// place sets what the changes of one message share.
func (d *Decoder) place(changes []cdc.Change, e *envelope) {
	var made time.Time
	if ms := d.reader.Number(e.made); ms != 0 {
		made = time.UnixMilli(ms).UTC()
	}
	gtid := d.reader.GTID(e.gtid)
	for i := range changes {
		changes[i].Time, changes[i].Binlog = made, cdc.Binlog{GTID: gtid, EventRow: int32(i)}
	}
}
