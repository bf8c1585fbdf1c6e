package maxwell

import (
	"strings"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/codec/jsonrow"
	"github.com/dimflow/dimflow/internal/codec/jsontext"
)

// EncoderConfig configures an [Encoder]. Every option is off by default, which
// gives Maxwell's default output. Each names the setting that it stands for.
type EncoderConfig struct {
	_ [0]func() // Not comparable, so that a field of any type can be added.

	SchemaChanges     bool // output_ddl
	BinlogPosition    bool // output_binlog_position
	GTID              bool // output_gtid_position, with the GTID of the row's transaction
	ServerID          bool // output_server_id
	ThreadID          bool // output_thread_id
	PrimaryKeys       bool // output_primary_keys
	PrimaryKeyColumns bool // output_primary_key_columns
	RowQuery          bool // output_row_query; the server needs binlog_rows_query_log_events=ON
	ZeroDatesAsNull   bool // output_null_zerodates
	OmitNulls         bool // output_nulls=false
	OmitCommitInfo    bool // output_commit_info=false

	// Truncates prints a TRUNCATE as a message of type "truncate", which a
	// [Decoder] reads. Maxwell prints nothing, so its consumers keep the rows.
	Truncates bool
}

// Encoder is a [cdc.KeyEncoder] that prints changes as Maxwell does, and a
// snapshot as a bootstrap. The columns are those of the row's own layout, so an
// enriched row is printed whole.
type Encoder struct {
	config EncoderConfig
	tables jsonrow.PerTable[*tableText]
}

// NewEncoder returns an encoder for one sink.
func NewEncoder(config EncoderConfig) *Encoder { return &Encoder{config: config} }

// Clone returns an encoder for another goroutine.
func (e *Encoder) Clone() cdc.Encoder { return NewEncoder(e.config) }

// tableText is the text that is the same in every message of one layout.
type tableText struct {
	start      string   // up to the table's name
	labels     []string // of the columns
	keyLabels  []string // of the key's columns in a record key
	keyColumns []byte
	members    jsonrow.Members
}

func (e *Encoder) newTableText(table *cdc.Table) (*tableText, int) {
	t := &tableText{start: `{"database":` + jsonrow.Quote(table.Database) + `,"table":` + jsonrow.Quote(table.Name)}
	size, bare, quoted := len(t.start), jsonrow.Numbers, jsonrow.KindsOf(cdc.KindText, cdc.KindTime)
	if !e.config.OmitNulls {
		bare |= jsonrow.KindsOf(cdc.KindNull)
	}
	if !e.config.ZeroDatesAsNull {
		quoted |= jsonrow.KindsOf(cdc.KindDate, cdc.KindDateTime, cdc.KindTimestamp)
	}
	for i := range table.Columns {
		t.labels = append(t.labels, jsonrow.Label(table.Columns[i].Name))
		t.members.Add(t.labels[i], bare, quoted)
		size += 2 * len(t.labels[i])
	}
	key := jsonrow.KeyNames(table)
	for _, name := range key {
		t.keyLabels = append(t.keyLabels, jsonrow.Label("pk."+strings.ToLower(name)))
	}
	t.keyColumns = jsontext.AppendJavaStrings([]byte(`,"primary_key_columns":`), key)
	return t, size
}

// Append implements [cdc.Encoder]. It never fails.
func (e *Encoder) Append(dst []byte, c *cdc.Change) ([]byte, error) {
	if c.Op == cdc.OpSchema {
		return e.appendDDL(dst, c), nil
	}
	if int(c.Op) >= len(typeNames) || typeNames[c.Op] == "" || c.Op == cdc.OpTruncate && !e.config.Truncates {
		return dst, nil
	}
	c, t := e.tables.Get(c, e.newTableText)
	if dst = append(dst, t.start...); e.config.RowQuery && c.Binlog.Query != "" {
		dst = jsonrow.AppendText(dst, `,"query":`, c.Binlog.Query)
	}
	dst = append(append(dst, `,"type":"`...), typeNames[c.Op]...)
	dst = jsonrow.AppendInt(dst, `","ts":`, max(c.Time.Unix(), 0))
	dst = e.appendOrigin(dst, c)
	dst = e.appendPrimaryKey(dst, t, c)
	dst = e.appendData(append(dst, `,"data":`...), t, c)
	if c.Op == cdc.OpUpdate {
		dst = e.appendOld(dst, t, c)
	}
	return append(dst, '}'), nil
}

func (e *Encoder) appendOrigin(dst []byte, c *cdc.Change) []byte {
	b := &c.Binlog
	if !e.config.OmitCommitInfo && c.Op.IsRow() {
		if b.XID != 0 {
			dst = jsontext.AppendUint(append(dst, `,"xid":`...), b.XID)
		}
		if b.LastInTx {
			dst = append(dst, `,"commit":true`...)
		} else if b.XID != 0 || b.File != "" {
			dst = jsonrow.AppendInt(dst, `,"xoffset":`, int64(b.TxRow))
		}
	}
	dst = e.appendPosition(dst, b)
	if e.config.ServerID && b.ServerID != 0 {
		dst = jsonrow.AppendInt(dst, `,"server_id":`, int64(b.ServerID))
	}
	if e.config.ThreadID && b.ThreadID != 0 {
		dst = jsonrow.AppendInt(dst, `,"thread_id":`, int64(b.ThreadID))
	}
	return dst
}

func (e *Encoder) appendPosition(dst []byte, b *cdc.Binlog) []byte {
	if e.config.BinlogPosition && b.File != "" {
		dst = jsonrow.AppendText(dst, `,"position":`, b.File)
		dst = append(jsonrow.AppendInt(dst[:len(dst)-1], ":", b.Offset), '"')
	}
	if e.config.GTID && (b.File != "" || b.GTID != "") {
		dst = jsonrow.AppendText(dst, `,"gtid":`, b.GTID)
	}
	return dst
}

func (e *Encoder) appendPrimaryKey(dst []byte, t *tableText, c *cdc.Change) []byte {
	if e.config.PrimaryKeys {
		dst = append(dst, `,"primary_key":`...)
		start := len(dst)
		for _, i := range c.Table.Key {
			dst = jsonrow.AppendValue(append(dst, ','), jsonrow.Latest(c, i))
		}
		dst = jsonrow.Enclose(dst, start, '[', ']')
	}
	if e.config.PrimaryKeyColumns {
		dst = append(dst, t.keyColumns...)
	}
	return dst
}

func (e *Encoder) appendData(dst []byte, t *tableText, c *cdc.Change) []byte {
	start, row := len(dst), c.Row()
	dst = t.members.Append(dst, row, func(dst []byte, i int) []byte { return e.appendColumn(dst, t.labels[i], row.Value(i)) })
	if c.Op == cdc.OpUpdate && row.IsPartial() {
		// With minimal images the unchanged key follows the changed columns.
		for i := range row.Len() {
			if row.Value(i).IsAbsent() {
				dst = e.appendColumn(dst, t.labels[i], c.Before.Value(i))
			}
		}
	}
	return jsonrow.Enclose(dst, start, '{', '}')
}

func (e *Encoder) appendOld(dst []byte, t *tableText, c *cdc.Change) []byte {
	const label = `,"old":`
	dst = append(dst, label...)
	start, changed := len(dst), false
	for i := range c.Before.Len() {
		if old, now := c.Before.Value(i), c.After.Value(i); old != now && !old.IsAbsent() && !now.IsAbsent() {
			dst, changed = e.appendColumn(dst, t.labels[i], old), true
		}
	}
	if !changed {
		return dst[:start-len(label)]
	}
	return jsonrow.Enclose(dst, start, '{', '}')
}

func (e *Encoder) appendColumn(dst []byte, label string, v cdc.Value) []byte {
	if e.config.ZeroDatesAsNull && isZeroDate(v) {
		v = cdc.Null()
	}
	if v.IsAbsent() || v.IsNull() && e.config.OmitNulls {
		return dst
	}
	return jsonrow.AppendValue(append(dst, label...), v)
}

func isZeroDate(v cdc.Value) bool {
	kind := v.Kind()
	return (kind == cdc.KindDate || kind == cdc.KindDateTime || kind == cdc.KindTimestamp) && strings.HasPrefix(v.String(), "0000-00-00")
}

// AppendKey implements [cdc.KeyEncoder] with Maxwell's default key, such as
// {"database":"shop","table":"orders","pk.id":1}.
//
// A row of a table without a primary key has no record key. Maxwell gives it a
// random one, which would scatter the table's rows over the partitions.
func (e *Encoder) AppendKey(dst []byte, c *cdc.Change) ([]byte, error) {
	c, t := e.tables.Get(c, e.newTableText)
	if !c.Op.IsRow() || len(c.Table.Key) == 0 {
		return dst, nil
	}
	dst = append(dst, t.start...)
	for n, i := range c.Table.Key {
		dst = jsonrow.AppendValue(append(dst, t.keyLabels[n]...), jsonrow.Latest(c, i))
	}
	return append(dst, '}'), nil
}
