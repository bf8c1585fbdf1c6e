package debezium

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/codec/jsonrow"
	"github.com/dimflow/dimflow/internal/codec/jsontext"
)

// printsSchemaChange leaves out statements on a whole database, as Flink CDC does.
func (e *Encoder) printsSchemaChange(c *cdc.Change) bool {
	return e.config.SchemaChanges && (c.Op == cdc.OpTruncate || c.Op == cdc.OpSchema && c.Schema != nil && !jsonrow.IsOnDatabase(c.Schema.Action))
}

// appendSchemaChange appends Flink CDC's record: the source block, and an
// entry of Debezium's schema history as a string.
func (e *Encoder) appendSchemaChange(dst []byte, c *cdc.Change) []byte {
	if !e.printsSchemaChange(c) {
		return dst
	}
	var schema []byte
	if e.config.Schema {
		schema = wrapper("io.debezium.connector.mysql.SchemaChangeValue", sourceSchema, `{"type":"string","optional":true,"field":"historyRecord"}`)
	}
	origin := c.Binlog
	origin.ThreadID, origin.EventRow = 0, e.lastRow
	_, t := e.tables.Get(c, e.newTableText)
	dst = e.appendSource(append(append(dst, schema...), '{'), t, c.Time, &origin)
	dst = jsonrow.AppendText(dst, `,"historyRecord":`, string(e.historyRecord(c)))
	return closePayload(append(dst, '}'), schema)
}

func (e *Encoder) appendSchemaChangeKey(dst []byte, c *cdc.Change) []byte {
	if !e.printsSchemaChange(c) {
		return dst
	}
	var schema []byte
	if e.config.Schema {
		schema = wrapper("io.debezium.connector.mysql.SchemaChangeKey", `{"type":"string","optional":false,"field":"databaseName"}`)
	}
	dst = jsonrow.AppendText(append(dst, schema...), `{"databaseName":`, c.Table.Database)
	return closePayload(append(dst, '}'), schema)
}

func (e *Encoder) historyRecord(c *cdc.Change) []byte {
	place := jsontext.AppendString([]byte(`"file":`), c.Binlog.File)
	place = jsonrow.AppendInt(jsonrow.AppendInt(place, `,"pos":`, c.Binlog.Offset), `,"server_id":`, int64(c.Binlog.ServerID))
	dst := append([]byte(`{"source":{`), place...)
	dst = jsonrow.AppendInt(dst, `},"position":{"transaction_id":null,"ts_sec":`, max(c.Time.Unix(), 0))
	dst = jsonrow.AppendText(append(append(dst, ','), place...), `},"databaseName":`, c.Table.Database)
	dst = jsontext.AppendString(append(dst, `,"ddl":`...), statement(c))
	dst = append(dst, `,"tableChanges":[`...)
	if c.Op == cdc.OpSchema && (c.Schema.Action == cdc.CreateTable || c.Schema.Action == cdc.AlterTable) {
		dst = appendTableChange(dst, c.Table, c.Schema, e.tellsCharsets(c))
	}
	return append(dst, "]}"...)
}

var (
	dropStart    = regexp.MustCompile(`(?i)^DROP TABLE (IF EXISTS )?`)
	renamesMany  = regexp.MustCompile(`(?is)^RENAME\s.*,`)
	likeTable    = regexp.MustCompile("(?i)\\bLIKE\\s+(?:\\S+\\.)?`?([^\\s`()]+)`?[\\s);]*$")
	namesCharset = regexp.MustCompile(`(?i)\b(charset|character\s+set|char\s+set|collate)\b`)
)

// tellsCharsets is false for a new table that takes its character set from its
// database, or from such a table. Flink CDC prints null for those.
func (e *Encoder) tellsCharsets(c *cdc.Change) bool {
	if c.Schema.Action != cdc.CreateTable {
		return true
	}
	told := namesCharset.MatchString(c.Schema.SQL)
	if like := likeTable.FindStringSubmatch(c.Schema.SQL); like != nil {
		told = !e.noCharset.Entries[like[1]]
	}
	e.noCharset.Put(c.Table.Name, !told, len(c.Table.Name), 1<<20)
	return told
}

// statement returns the SQL. A DROP or a RENAME of several tables becomes one
// for each, so that a consumer can run every record's statement.
func statement(c *cdc.Change) string {
	switch {
	case c.Schema == nil:
		return "TRUNCATE TABLE " + tableID(c.Table, "`")
	case c.Schema.Action == cdc.DropTable && dropStart.MatchString(c.Schema.SQL):
		return dropStart.FindString(c.Schema.SQL) + tableID(c.Table, "`")
	case c.Schema.Old != nil && renamesMany.MatchString(c.Schema.SQL):
		return "RENAME TABLE " + tableID(c.Schema.Old, "`") + " TO " + tableID(c.Table, "`")
	default:
		return c.Schema.SQL
	}
}

func tableID(table *cdc.Table, mark string) string {
	return quoteSQL(table.Database, mark) + "." + quoteSQL(table.Name, mark)
}

func quoteSQL(text, mark string) string {
	return mark + strings.ReplaceAll(text, mark, mark+mark) + mark
}

func appendTableChange(dst []byte, table *cdc.Table, s *cdc.SchemaChange, charsets bool) []byte {
	kind := "ALTER"
	if s.Action == cdc.CreateTable {
		kind = "CREATE"
	}
	dst = jsonrow.AppendText(jsonrow.AppendText(dst, `{"type":`, kind), `,"id":`, tableID(table, `"`))
	if s.Old != nil && (s.Old.Database != table.Database || s.Old.Name != table.Name) {
		dst = jsonrow.AppendText(dst, `,"previousId":`, tableID(s.Old, `"`))
	}
	charset := func(name string) string {
		if !charsets {
			return ""
		}
		return name
	}
	dst = jsonrow.AppendText(dst, `,"table":{"defaultCharsetName":`, charset(table.Charset))
	dst = jsontext.AppendJavaStrings(append(dst, `,"primaryKeyColumnNames":`...), jsonrow.KeyNames(table))
	dst = append(dst, `,"columns":`...)
	start := len(dst)
	for i := range table.Columns {
		dst = appendColumn(append(dst, ','), &table.Columns[i], i+1, charset(table.Columns[i].Charset))
	}
	return append(jsonrow.Enclose(dst, start, '[', ']'), `},"comment":null}`...)
}

func appendColumn(dst []byte, c *cdc.Column, position int, charset string) []byte {
	d := declare(c)
	dst = jsonrow.AppendInt(jsonrow.AppendText(dst, `{"name":`, c.Name), `,"jdbcType":`, int64(d.jdbcType))
	dst = jsonrow.AppendText(jsonrow.AppendText(dst, `,"typeName":`, d.typeName), `,"typeExpression":`, d.typeName)
	dst = jsonrow.AppendText(dst, `,"charsetName":`, charset)
	if d.length >= 0 {
		dst = jsonrow.AppendInt(dst, `,"length":`, int64(d.length))
	}
	if d.scale >= 0 {
		dst = jsonrow.AppendInt(dst, `,"scale":`, int64(d.scale))
	}
	dst = jsonrow.AppendInt(dst, `,"position":`, int64(position))
	dst = strconv.AppendBool(append(dst, `,"optional":`...), !c.NotNull)
	dst = strconv.AppendBool(append(dst, `,"autoIncremented":`...), c.AutoIncrement)
	dst = strconv.AppendBool(append(dst, `,"generated":`...), c.AutoIncrement)
	dst = strconv.AppendBool(append(dst, `,"comment":null,"hasDefaultValue":`...), !c.NotNull || !c.Default.IsAbsent())
	if text, ok := defaultText(c); ok {
		if n, err := strconv.ParseUint(text, 10, 64); err == nil && c.Type == cdc.TypeBit {
			text = strconv.FormatUint(n, 2)
		}
		dst = jsontext.AppendString(append(dst, `,"defaultValueExpression":`...), strings.ToValidUTF8(text, "\uFFFD"))
	}
	labels := make([]string, len(c.Labels))
	for i, label := range c.Labels {
		labels[i] = quoteSQL(label, "'")
	}
	return append(jsontext.AppendJavaStrings(append(dst, `,"enumValues":`...), labels), '}')
}
