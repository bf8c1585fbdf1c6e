package debezium

import (
	"regexp"
	"strings"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/codec/jsonrow"
	"github.com/dimflow/dimflow/internal/codec/jsontext"
)

// decodeDDL reads Debezium's record, or Flink CDC's, which has it in a string.
func (d *Decoder) decodeDDL(dst []cdc.Change, e *envelope, o *origin, tables cdc.TableFilter) []cdc.Change {
	r, record := &d.reader, e
	database, names := r.String(o.database), r.String(o.table)
	if !e.history.IsNil() && r.Require(e.history, jsontext.String, "historyRecord") {
		r, record = &jsonrow.Reader{}, &envelope{}
		record.read(r.Parse(d.reader.Text(e.history)))
	}
	for _, c := range schemaChanges(r, record, database, names) {
		if old := c.Schema.Old; tables.Wants(c.Table.Database, c.Table.Name) || old != nil && tables.Wants(old.Database, old.Name) {
			d.place(&c, e, o)
			dst = append(dst, c)
		}
	}
	if err := r.Err(); err != nil {
		d.reader.Failf(e.history, `in field "historyRecord": %v`, err)
	}
	return dst
}

func schemaChanges(r *jsonrow.Reader, record *envelope, database, name string) (changes []cdc.Change) {
	r.Require(record.ddl, jsontext.String, "ddl")
	if named := r.String(record.database); named != "" {
		database = named
	}
	statement, ok := jsonrow.Statement(r.String(record.ddl), database, name)
	if !ok {
		return nil
	}
	for entry := r.Elements(record.tableChanges); entry.Next(); {
		c, schema := statement, *statement.Schema
		c.Table, c.Schema = identified(r, r.Member(entry.Value, "id")), &schema
		if previous := r.Member(entry.Value, "previousId"); !previous.IsNil() {
			schema.Old = identified(r, previous)
		}
		definition := r.Member(entry.Value, "table")
		c.Table.Charset = r.String(r.Member(definition, "defaultCharsetName"))
		r.Define(c.Table, r.Member(definition, "columns"), r.Member(definition, "primaryKeyColumnNames"), definedColumn)
		changes = append(changes, c)
	}
	if changes == nil {
		return []cdc.Change{statement}
	}
	return changes
}

var quotedID = regexp.MustCompile(`(?s)^"(.*?)"\."(.*)"$`)

// identified returns an empty table with the name in "database"."table".
func identified(r *jsonrow.Reader, id jsontext.Value) *cdc.Table {
	parts := quotedID.FindStringSubmatch(r.String(id))
	if parts == nil {
		r.Failf(id, `a table's id in "tableChanges" is not two quoted names`)
		return &cdc.Table{}
	}
	return &cdc.Table{Database: strings.ReplaceAll(parts[1], `""`, `"`), Name: strings.ReplaceAll(parts[2], `""`, `"`)}
}

func definedColumn(r *jsonrow.Reader, definition jsontext.Value) cdc.Column {
	member := func(name string) jsontext.Value { return r.Member(definition, name) }
	c := cdc.Column{
		Name: r.String(member("name")), Charset: r.String(member("charsetName")), AutoIncrement: r.IsTrue(member("autoIncremented")),
		NotNull: !member("optional").IsNil() && !r.IsTrue(member("optional")),
	}
	if v := member("defaultValueExpression"); v.Kind == jsontext.String {
		c.Default = cdc.Text(r.String(v))
	}
	for label := r.Elements(member("enumValues")); label.Next(); {
		c.Labels = append(c.Labels, jsonrow.UnquoteLabel(r.String(label.Value)))
	}
	undeclare(&c, declaration{typeName: r.String(member("typeName")), length: int(r.Number(member("length"))), scale: int(r.Number(member("scale")))})
	return c
}
