package maxwell

import (
	"slices"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/codec/jsonrow"
	"github.com/dimflow/dimflow/internal/codec/jsontext"
)

// actionNames holds the "type" of each DDL message.
var actionNames = []string{
	cdc.CreateTable: "table-create", cdc.AlterTable: "table-alter", cdc.DropTable: "table-drop",
	cdc.CreateDatabase: "database-create", cdc.AlterDatabase: "database-alter", cdc.DropDatabase: "database-drop",
}

func (d *Decoder) decodeDDL(dst []cdc.Change, e *envelope, tables cdc.TableFilter) []cdc.Change {
	r := &d.reader
	action := slices.Index(actionNames, r.String(e.kind))
	if action <= 0 {
		r.Failf(e.kind, `field "type" is none of Maxwell's: insert, update, delete, bootstrap-*, table-* or database-*`)
		return dst
	}
	schema := &cdc.SchemaChange{Action: cdc.SchemaAction(action), SQL: r.String(e.sql)}
	table := &cdc.Table{Database: r.Name(e.database, "database"), Charset: r.String(e.charset)}
	if !jsonrow.IsOnDatabase(schema.Action) {
		table.Name = r.Name(e.table, "table")
	}
	wanted := tables.Wants(table.Database, table.Name) // A rename has its old name here.
	if e.def.Kind == jsontext.Object {
		table = d.definition(e.def)
	}
	if !wanted && !tables.Wants(table.Database, table.Name) {
		return dst
	}
	if e.old.Kind == jsontext.Object {
		schema.Old = d.definition(e.old)
	}
	return append(dst, cdc.Change{Op: cdc.OpSchema, Table: table, Schema: schema, Time: d.time(e.ts), Binlog: d.binlog(e)})
}

func (d *Decoder) definition(def jsontext.Value) *cdc.Table {
	r := &d.reader
	table := &cdc.Table{
		Database: r.Name(r.Member(def, "database"), "database"),
		Name:     r.Name(r.Member(def, "table"), "table"),
		Charset:  r.String(r.Member(def, "charset")),
	}
	r.Define(table, r.Member(def, "columns"), r.Member(def, "primary-key"), definedColumn)
	return table
}

func definedColumn(r *jsonrow.Reader, def jsontext.Value) cdc.Column {
	signed := r.Member(def, "signed")
	c := cdc.Column{
		Name: r.String(r.Member(def, "name")), Type: cdc.TypeNamed(r.String(r.Member(def, "type"))),
		Unsigned: !signed.IsNil() && !r.IsTrue(signed), Scale: int(r.Number(r.Member(def, "column-length"))),
	}
	if charset := r.String(r.Member(def, "charset")); charset != "binary" {
		c.Charset = charset
	}
	for label := r.Elements(r.Member(def, "enum-values")); label.Next(); {
		c.Labels = append(c.Labels, r.String(label.Value))
	}
	return c
}
