package maxwell

import (
	"strconv"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/codec/jsonrow"
	"github.com/dimflow/dimflow/internal/codec/jsontext"
)

func (e *Encoder) appendDDL(dst []byte, c *cdc.Change) []byte {
	s := c.Schema
	if !e.config.SchemaChanges || s == nil || int(s.Action) >= len(actionNames) || actionNames[s.Action] == "" {
		return dst
	}
	named := c.Table
	if s.Old != nil {
		named = s.Old
	}
	dst = jsonrow.AppendText(dst, `{"type":`, actionNames[s.Action])
	dst = jsonrow.AppendText(dst, `,"database":`, named.Database)
	switch {
	case !jsonrow.IsOnDatabase(s.Action):
		dst = jsonrow.AppendText(dst, `,"table":`, named.Name)
	case s.Action != cdc.DropDatabase:
		dst = jsonrow.AppendText(dst, `,"charset":`, c.Table.Charset)
	}
	if s.Action == cdc.AlterTable && s.Old != nil {
		dst = appendDefinition(append(dst, `,"old":`...), s.Old)
	}
	if s.Action == cdc.AlterTable || s.Action == cdc.CreateTable {
		dst = appendDefinition(append(dst, `,"def":`...), c.Table)
	}
	dst = jsonrow.AppendInt(dst, `,"ts":`, max(c.Time.UnixMilli(), 0))
	dst = jsontext.AppendString(append(dst, `,"sql":`...), s.SQL)
	return append(e.appendPosition(dst, &c.Binlog), '}')
}

func appendDefinition(dst []byte, table *cdc.Table) []byte {
	dst = jsonrow.AppendText(dst, `{"database":`, table.Database)
	dst = jsonrow.AppendText(dst, `,"charset":`, table.Charset)
	dst = jsonrow.AppendText(dst, `,"table":`, table.Name)
	dst = jsontext.AppendJavaStrings(append(dst, `,"primary-key":`...), jsonrow.KeyNames(table))
	dst = append(dst, `,"columns":`...)
	start := len(dst)
	for i := range table.Columns {
		dst = appendColumnDefinition(append(dst, ','), &table.Columns[i])
	}
	return append(jsonrow.Enclose(dst, start, '[', ']'), '}')
}

func appendColumnDefinition(dst []byte, c *cdc.Column) []byte {
	dst = jsonrow.AppendText(dst, `{"type":`, c.Type.String())
	dst = jsonrow.AppendText(dst, `,"name":`, c.Name)
	switch kind := c.Type.Kind(); {
	case c.Type == cdc.TypeEnum || c.Type == cdc.TypeSet:
		dst = jsontext.AppendJavaStrings(append(dst, `,"enum-values":`...), c.Labels)
	case kind == cdc.KindInt && c.Type != cdc.TypeBit && c.Type != cdc.TypeYear:
		dst = strconv.AppendBool(append(dst, `,"signed":`...), !c.Unsigned)
	case kind == cdc.KindText:
		dst = jsonrow.AppendText(dst, `,"charset":`, c.Charset)
	case kind == cdc.KindBytes:
		dst = append(dst, `,"charset":"binary"`...)
	case kind == cdc.KindTime || kind == cdc.KindDateTime || kind == cdc.KindTimestamp:
		dst = jsonrow.AppendInt(dst, `,"column-length":`, int64(c.Scale))
	}
	return append(dst, '}')
}
