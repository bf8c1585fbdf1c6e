package debezium

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/codec/jsonrow"
	"github.com/dimflow/dimflow/internal/codec/jsontext"
)

// EncoderConfig configures an [Encoder]. The zero value gives Flink CDC's default output.
type EncoderConfig struct {
	_ [0]func() // Not comparable, so that a field of any type can be added.

	// Name is the source's logical name, in source.name and in the names of
	// schemas. The default is Flink CDC's, "mysql_binlog_source".
	Name string

	// Decimals is DecimalPrecise by default.
	Decimals DecimalMode

	// Schema wraps each message and key in {"schema": ..., "payload": ...}. It
	// is off by default.
	Schema bool

	// ColumnTypes adds each column's MySQL type to the schema, as Debezium's
	// column.propagate.source.type does. From it a [Decoder] learns how many
	// digits a time's fraction has. It needs Schema, and is off by default.
	ColumnTypes bool

	// RowQuery prints a row's statement in source.query, as include.query does.
	// The server needs binlog_rows_query_log_events=ON. It is off by default.
	RowQuery bool

	// SchemaChanges prints a record for each DDL statement, as Flink CDC's
	// includeSchemaChanges does. It is off by default.
	SchemaChanges bool

	// Truncates prints a TRUNCATE as a message whose op is "t", in place of a
	// DDL record. It is off by default, and consumers then keep the rows.
	Truncates bool
}

// Encoder is a [cdc.KeyEncoder] that prints changes as Flink CDC does. The
// columns are those of the row's own layout, so an enriched row is printed whole.
//
// A column of unknown type, as from Maxwell's JSON, is printed as
// [cdc.Value.AppendJSON] does, but for JSON and a SET, which are strings. In a
// message with a schema every such column is a string.
type Encoder struct {
	config EncoderConfig
	tables jsonrow.PerTable[*tableText]

	// lastRow is what Flink CDC leaves in a DDL record's source.row.
	lastRow int32

	// The rows of one event share the source block, but for their number, and a reading of the clock.
	lastSource             sourceOf
	sourceStart, sourceEnd []byte
	processed              int64
	end                    []byte // of a message, from that time on

	// noCharset holds the new tables whose character set Flink CDC would not know.
	noCharset jsonrow.Cache[string, bool]
}

// NewEncoder returns an encoder for one sink.
func NewEncoder(config EncoderConfig) (*Encoder, error) {
	if _, err := config.Decimals.MarshalText(); err != nil {
		return nil, fmt.Errorf("debezium: EncoderConfig.Decimals: %w", err)
	}
	if config.ColumnTypes && !config.Schema {
		return nil, errors.New("debezium: EncoderConfig.ColumnTypes needs Schema")
	}
	config.Name = cmp.Or(config.Name, "mysql_binlog_source")
	return &Encoder{config: config}, nil
}

// Clone returns an encoder for another goroutine.
func (e *Encoder) Clone() cdc.Encoder { return &Encoder{config: e.config} }

// tableText is what is the same in every message of one layout.
type tableText struct {
	fields  []field
	members jsonrow.Members
	typed   bool

	// The schemas, each with the text that leads to its payload, or empty.
	valueSchema, keySchema []byte

	// The source block before its ts_ms, and from there to its server_id.
	sourceStart, sourceNames []byte
}

func (e *Encoder) newTableText(table *cdc.Table) (*tableText, int) {
	t := &tableText{fields: make([]field, len(table.Columns))}
	for i := range table.Columns {
		c := &table.Columns[i]
		t.fields[i], t.typed = field{mapping: e.mapping(c), label: jsonrow.Label(c.Name), column: c}, t.typed || c.Type != cdc.TypeUnknown
		bare, quoted := t.fields[i].verbatim(c)
		t.members.Add(t.fields[i].label, bare, quoted)
	}
	t.sourceStart = jsonrow.AppendText(nil, `"source":{"version":"1.9.8.Final","connector":"mysql","name":`, e.config.Name)
	t.sourceNames = append([]byte(`,"snapshot":"false","db":`), jsonrow.Quote(table.Database)...)
	t.sourceNames = jsonrow.AppendText(t.sourceNames, `,"sequence":null,"table":`, table.Name)
	if e.config.Schema {
		t.valueSchema, t.keySchema = e.schemas(table, t.fields)
	}
	return t, len(t.valueSchema) + len(t.keySchema) + len(t.sourceStart) + len(t.sourceNames) + 128*len(t.fields)
}

var opCodes = [...]byte{cdc.OpRead: 'r', cdc.OpInsert: 'c', cdc.OpUpdate: 'u', cdc.OpDelete: 'd', cdc.OpTruncate: 't'}

// Append implements [cdc.Encoder]. An update that changes the primary key is
// two messages with a line end between them, a delete and a create, unless its
// image is partial. It fails only if a value does not fit its column's type.
func (e *Encoder) Append(dst []byte, c *cdc.Change) ([]byte, error) {
	if !e.isEnvelope(c) {
		return e.appendSchemaChange(dst, c), nil
	}
	c, t := e.tables.Get(c, e.newTableText)
	e.lastRow = c.Binlog.EventRow
	if !t.typed || c.Op != cdc.OpUpdate || !c.Changes(c.Table.Key) || c.After.IsPartial() {
		return e.appendEnvelope(dst, t, c, c.Op)
	}
	both, err := e.appendEnvelope(dst, t, c, cdc.OpDelete)
	if err == nil {
		both, err = e.appendEnvelope(append(both, '\n'), t, c, cdc.OpInsert)
	}
	if err != nil {
		return dst, err
	}
	return both, nil
}

func (e *Encoder) isEnvelope(c *cdc.Change) bool {
	return c.Op.IsRow() || c.Op == cdc.OpTruncate && e.config.Truncates
}

func (e *Encoder) appendEnvelope(dst []byte, t *tableText, c *cdc.Change, op cdc.Op) ([]byte, error) {
	var before, after cdc.Row
	if op == cdc.OpUpdate || op == cdc.OpDelete {
		before = c.Before
	}
	if op != cdc.OpDelete {
		after = c.After
	}
	out, err := appendImage(append(append(dst, t.valueSchema...), `{"before":`...), t, before, cdc.Row{})
	if err == nil {
		out, err = appendImage(append(out, `,"after":`...), t, after, before)
	}
	if err != nil {
		return dst, fmt.Errorf("debezium: table %s: %w", c.Table, err)
	}
	// As in Flink CDC, a snapshot row has its time only outside the source block.
	made, event, processed := c.Time, e.lastSource, e.processed
	if op == cdc.OpRead {
		made = time.Time{}
	}
	if out = e.appendSource(append(out, ','), t, made, &c.Binlog); op == cdc.OpRead {
		processed = max(c.Time.UnixMilli(), 0)
	} else if c.Binlog.EventRow == 0 || event != e.lastSource {
		processed = time.Now().UnixMilli()
	}
	if processed != e.processed || e.end == nil {
		e.processed, e.end = processed, append(jsonrow.AppendInt(e.end[:0], `","ts_ms":`, processed), `,"transaction":null}`...)
	}
	out = append(append(append(out, `,"op":"`...), opCodes[op]), e.end...)
	return closePayload(out, t.valueSchema), nil
}

func closePayload(dst, schema []byte) []byte {
	if len(schema) == 0 {
		return dst
	}
	return append(dst, '}')
}

// appendImage takes from unchanged the columns that row lacks.
func appendImage(dst []byte, t *tableText, row, unchanged cdc.Row) (_ []byte, err error) {
	if row.IsZero() {
		return append(dst, "null"...), nil
	}
	start := len(dst)
	dst = t.members.Append(dst, row, func(dst []byte, i int) []byte {
		v := row.Value(i)
		if v.IsAbsent() {
			v = unchanged.Value(i)
		}
		if !v.IsAbsent() && err == nil {
			dst, err = t.fields[i].append(dst, v)
		}
		return dst
	})
	if err != nil {
		return nil, err
	}
	return jsonrow.Enclose(dst, start, '{', '}'), nil
}

// sourceOf is what the source block says, but for the row's number and its statement.
type sourceOf struct {
	table          *tableText
	made           int64
	server, thread uint32
	gtid, file     string
	offset         int64
}

func (s sourceOf) append(dst []byte) []byte {
	dst = jsonrow.AppendInt(append(dst, s.table.sourceStart...), `,"ts_ms":`, s.made)
	dst = jsonrow.AppendInt(append(dst, s.table.sourceNames...), `,"server_id":`, int64(s.server))
	dst = jsonrow.AppendText(dst, `,"gtid":`, s.gtid)
	dst = jsonrow.AppendValue(append(dst, `,"file":`...), cdc.Text(s.file))
	return append(jsonrow.AppendInt(dst, `,"pos":`, s.offset), `,"row":`...)
}

func (s sourceOf) appendThread(dst []byte) []byte {
	if s.thread == 0 {
		return append(dst, `,"thread":null`...)
	}
	return jsonrow.AppendInt(dst, `,"thread":`, int64(s.thread))
}

func (e *Encoder) appendSource(dst []byte, t *tableText, made time.Time, b *cdc.Binlog) []byte {
	if source := (sourceOf{t, max(made.UnixMilli(), 0), b.ServerID, b.ThreadID, b.GTID, b.File, b.Offset}); source != e.lastSource {
		e.lastSource, e.sourceStart, e.sourceEnd = source, source.append(e.sourceStart[:0]), source.appendThread(e.sourceEnd[:0])
	}
	dst = append(jsontext.AppendInt(append(dst, e.sourceStart...), int64(b.EventRow)), e.sourceEnd...)
	if e.config.RowQuery {
		return append(jsonrow.AppendText(dst, `,"query":`, b.Query), '}')
	}
	return append(dst, `,"query":null}`...)
}

// AppendKey implements [cdc.KeyEncoder] with Debezium's key: the primary key's
// columns, such as {"id":1}, and for a DDL record {"databaseName":"shop"}. A
// row of a table without a primary key has none.
func (e *Encoder) AppendKey(dst []byte, c *cdc.Change) (_ []byte, err error) {
	if !e.isEnvelope(c) {
		return e.appendSchemaChangeKey(dst, c), nil
	}
	c, t := e.tables.Get(c, e.newTableText)
	if !c.Op.IsRow() || len(c.Table.Key) == 0 {
		return dst, nil
	}
	out := append(dst, t.keySchema...) //nolint:gocritic // An error returns dst as it was.
	start := len(out)
	for _, i := range c.Table.Key {
		if out, err = t.fields[i].append(out, jsonrow.Latest(c, i)); err != nil {
			return dst, fmt.Errorf("debezium: table %s: %w", c.Table, err)
		}
	}
	return closePayload(jsonrow.Enclose(out, start, '{', '}'), t.keySchema), nil
}
