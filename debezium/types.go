package debezium

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/codec/jsonrow"
	"github.com/dimflow/dimflow/internal/codec/jsontext"
)

// settledFor is how long a column's form is trusted. The producer's settings can change.
const settledFor = time.Minute

// types supplies what a message does not tell. A row is read with what is known,
// and notes what it lacked. The upstream is asked for that, and the row is read again.
type types struct {
	config   *DecoderConfig
	upstream upstream
	lacks    lacks

	// The row that was looked up for the placeholders of the message under way.
	lookedUp string
	found    cdc.Row
}

// lacks is what the row under way needs.
type lacks struct {
	layouts bool    // it relies on the upstream's
	newer   bool    // it has a column that they lack, and that came after them
	values  bool    // it has a placeholder
	untyped *column // holds a value that looks encoded

	doubtful []doubt
}

func (l *lacks) doubts(name string) bool {
	return slices.ContainsFunc(l.doubtful, func(d doubt) bool { return strings.EqualFold(d.column.name, name) })
}

// doubt is a value that its column's forms read differently.
type doubt struct {
	column   *column
	readings []string // by form, as a dimension's text; empty where the form does not fit
}

// column reads the values of one column of one layout of messages.
type column struct {
	database, table, name string
	seenAt                time.Time

	version  int         // of the upstream's layouts
	declared *cdc.Column // nil if they never had it
	forms    []jsonrow.Converter

	settled   jsonrow.Converter // the form that the producer is known to use, or nil
	settledAt time.Time
	asked     string // the last doubt that the upstream's rows did not settle
}

func (t *types) begin() { t.lacks = lacks{} }

// isPlaceholder knows Debezium's default one as text, and as bytes in base64 and in hex.
func (t *types) isPlaceholder(quoted []byte) bool {
	switch string(quoted) {
	case `"__debezium_unavailable_value"`, `"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="`,
		`"5f5f646562657a69756d5f756e617661696c61626c655f76616c7565"`:
		t.lacks.values = true
		return true
	}
	return false
}

func (t *types) converter(database, table, name string) jsonrow.Converter {
	c := &column{database: database, table: table, name: name, seenAt: time.Now()}
	return func(p *jsontext.Parser, dst []byte, v jsontext.Value) ([]byte, cdc.Kind) {
		if t.lacks.layouts = t.config.Upstream != nil; c.version != t.upstream.version {
			c.follow(&t.upstream)
		}
		if c.declared == nil {
			return t.readUntyped(c, p, dst, v)
		}
		if c.settled != nil {
			if text, kind := c.settled(p, dst, v); kind != cdc.KindAbsent {
				return text, kind
			}
		}
		return t.readUnsettled(c, p, dst, v)
	}
}

// follow takes the column's type from new layouts. One that is gone keeps its last.
func (c *column) follow(u *upstream) {
	if c.version = u.version; u.readAt.Sub(c.settledAt) > settledFor {
		c.settled = nil
	}
	table := u.table(c.database, c.table)
	if table == nil || table.Index(c.name) < 0 {
		return
	}
	if declared := &table.Columns[table.Index(c.name)]; c.declared == nil || !sameType(c.declared, declared) {
		c.declared, c.forms, c.settled = declared, formsOf(declared), nil
	}
}

func (t *types) readUntyped(c *column, p *jsontext.Parser, dst []byte, v jsontext.Value) ([]byte, cdc.Kind) {
	t.lacks.newer = t.lacks.newer || t.upstream.readAt.Before(c.seenAt)
	switch {
	case v.Kind == jsontext.Bool:
		return readBoolean(p, dst, v)
	case !looksEncoded(c.name, p, v):
	case t.upstream.table(c.database, c.table) != nil:
		return dst, jsonrow.Omitted // The column has since been dropped or renamed.
	case t.config.RequireTypes:
		t.lacks.untyped = c
	}
	return jsonrow.AsWritten(p, dst, v)
}

// readUnsettled takes the first form that fits. If it is the only one, that settles the column.
func (t *types) readUnsettled(c *column, p *jsontext.Parser, dst []byte, v jsontext.Value) ([]byte, cdc.Kind) {
	start, kind, fitting, differ := len(dst), cdc.KindAbsent, 0, false
	for _, form := range c.forms {
		text, k := form(p, dst, v)
		if k == cdc.KindAbsent {
			continue
		}
		if fitting++; fitting == 1 {
			dst, kind, c.settled, c.settledAt = text, k, form, t.upstream.readAt
		} else {
			c.settled, differ = nil, differ || !bytes.Equal(text[len(dst):], dst[start:])
		}
	}
	if fitting == 0 { // Text, or a value from before the column had this type.
		return jsonrow.AsWritten(p, dst, v)
	}
	if differ {
		t.noteDoubt(c, p, v)
	}
	return dst, kind
}

func (t *types) noteDoubt(c *column, p *jsontext.Parser, v jsontext.Value) {
	d := doubt{column: c, readings: make([]string, len(c.forms))}
	for i, form := range c.forms {
		if text, kind := form(p, nil, v); kind != cdc.KindAbsent {
			d.readings[i] = dim.Text(cdc.NewValue(kind, string(text))).String()
		}
	}
	if !t.lacks.doubts(c.name) { // The first is of the newer image.
		t.lacks.doubtful = append(t.lacks.doubtful, d)
	}
}

// settle supplies what the row of c lacked, and reports whether to read it again.
func (t *types) settle(c *cdc.Change, sentAt int64) (again bool, err error) {
	l := &t.lacks
	// An update leaves an unavailable value as it is, but a new row has none to leave.
	fill := l.values && t.config.Upstream != nil && (c.Op == cdc.OpInsert || c.Op == cdc.OpRead)
	if (l.layouts || fill) && (t.upstream.isStale(sentAt) || l.newer) {
		return true, t.upstream.ask(t.upstream.readTables())
	}
	if l.untyped != nil {
		return false, fmt.Errorf("%w: it has no schema, and column %.64q of %s holds what may be an encoded decimal, date or time; "+
			"have the producer send the schema, or give the decoder an upstream that has this table", cdc.ErrDecoderConfig, l.untyped.name, c.Table)
	}
	if len(l.doubtful) == 0 && !fill {
		return false, nil
	}
	table := t.upstream.table(c.Table.Database, c.Table.Name)
	if table == nil {
		return false, nil
	}
	for _, d := range l.doubtful {
		if q := t.compare(table, c.Row(), d); q != nil {
			return true, t.upstream.ask(q)
		}
	}
	if by, key := t.keyOf(table, c.After); fill && len(by) > 0 {
		if id := fmt.Sprintf("%s %q %d", table, key, sentAt); id != t.lookedUp {
			return true, t.upstream.ask(t.find(table, by, [][]string{key}, func(rows []cdc.Row) {
				if t.lookedUp, t.found = id, (cdc.Row{}); len(rows) == 1 {
					t.found = rows[0]
				}
			}))
		}
		c.After = c.After.Fill(t.found)
	}
	t.lookedUp = ""
	return false, nil
}

// keyOf returns the columns of a table's key that row has beyond doubt, and their values.
func (t *types) keyOf(table *cdc.Table, row cdc.Row) (by, values []string) {
	for _, name := range jsonrow.KeyNames(table) {
		if v := row.Get(name); v.Kind() > cdc.KindNull && !t.lacks.doubts(name) {
			by, values = append(by, name), append(values, dim.Text(v).String())
		}
	}
	return by, values
}

// compare returns the question of which reading the upstream's row has, or nil if
// that has been asked. If the row has none it has changed since, so a later message
// overrides the likeliest reading, which stands.
func (t *types) compare(table *cdc.Table, row cdc.Row, d doubt) question {
	c := d.column
	by, key := t.keyOf(table, row)
	id := fmt.Sprintf("%q %q", key, d.readings)
	if id == c.asked || table.Index(c.name) < 0 {
		return nil
	}
	var tuples [][]string
	for _, reading := range d.readings {
		if reading != "" {
			tuples = append(tuples, append(slices.Clip(key), reading))
		}
	}
	forms := c.forms
	return t.find(table, append(by, c.name), tuples, func(rows []cdc.Row) {
		if c.asked = id; len(rows) == 0 {
			return
		}
		held := func(row cdc.Row) int { return slices.Index(d.readings, dim.Text(row.Get(c.name)).String()) }
		if form := held(rows[0]); form >= 0 && !slices.ContainsFunc(rows, func(row cdc.Row) bool { return held(row) != form }) {
			c.settled, c.settledAt, c.asked = forms[form], t.upstream.readAt, ""
		}
	})
}

// find takes an error that is no outage for no rows, as DDL may have overtaken the layout.
func (t *types) find(table *cdc.Table, by []string, tuples [][]string, record func([]cdc.Row)) question {
	return func(ctx context.Context) (func(), error) {
		rows, err := t.config.Upstream.Find(ctx, table, by, tuples)
		if err != nil && !cdc.IsRetryable(err) && ctx.Err() == nil {
			t.config.Logger.Warn("cannot compare a message with the upstream's row", "table", table.String(), "error", err)
			err = nil
		}
		return func() { record(rows) }, err
	}
}
