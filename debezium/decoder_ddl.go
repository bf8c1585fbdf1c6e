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
		define(r, c.Table, r.Member(entry.Value, "table"))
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

func define(r *jsonrow.Reader, table *cdc.Table, definition jsontext.Value) {
	table.Charset = r.String(r.Member(definition, "defaultCharsetName"))
	for column := r.Elements(r.Member(definition, "columns")); len(table.Columns) <= jsonrow.MaxColumns && column.Next(); {
		table.Columns = append(table.Columns, definedColumn(r, column.Value))
	}
	r.CompleteTable(table, definition, r.Member(definition, "primaryKeyColumnNames"))
}

func definedColumn(r *jsonrow.Reader, definition jsontext.Value) (c cdc.Column) {
	var d declaration
	for field := r.Members(definition); field.Next(); {
		switch v := field.Value; string(field.Name()) {
		case "name":
			c.Name = r.String(v)
		case "typeName":
			d.typeName = r.String(v)
		case "length":
			d.length = int(r.Number(v))
		case "scale":
			d.scale = int(r.Number(v))
		case "charsetName":
			c.Charset = r.String(v)
		case "optional":
			c.NotNull = !r.IsTrue(v)
		case "autoIncremented":
			c.AutoIncrement = r.IsTrue(v)
		case "defaultValueExpression":
			if v.Kind == jsontext.String {
				c.Default = cdc.Text(r.String(v))
			}
		case "enumValues":
			for label := r.Elements(v); label.Next(); {
				c.Labels = append(c.Labels, jsonrow.UnquoteLabel(r.String(label.Value)))
			}
		}
	}
	undeclare(&c, d)
	return c
}
