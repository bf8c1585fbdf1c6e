package dimjoin

import (
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/codec/jsontext"
)

// Encoder is a [cdc.KeyEncoder] of joined facts. A message is one JSON object of the
// selected columns, and its key one of the fact's key, such as {"id":7}. The
// zero value is ready to use.
type Encoder struct {
	layout *cdc.Table
	labels []string // of its columns, each in quotes and with its colon
}

// Clone returns an encoder for another goroutine.
func (e *Encoder) Clone() cdc.Encoder { return new(Encoder) }

// Append implements [cdc.Encoder].
func (e *Encoder) Append(dst []byte, c *cdc.Change) ([]byte, error) {
	e.prepare(c.Table)
	dst = append(dst, '{')
	start := len(dst)
	for i := range e.labels {
		if v := c.After.Value(i); !v.IsAbsent() && !c.Table.Columns[i].Invisible {
			dst = e.appendColumn(dst, len(dst) == start, i, v)
		}
	}
	return append(dst, '}'), nil
}

// AppendKey implements [cdc.KeyEncoder].
func (e *Encoder) AppendKey(dst []byte, c *cdc.Change) ([]byte, error) {
	if len(c.Table.Key) == 0 {
		return dst, nil
	}
	e.prepare(c.Table)
	dst = append(dst, '{')
	for n, i := range c.Table.Key {
		dst = e.appendColumn(dst, n == 0, i, c.After.Value(i))
	}
	return append(dst, '}'), nil
}

func (e *Encoder) appendColumn(dst []byte, first bool, column int, v cdc.Value) []byte {
	if !first {
		dst = append(dst, ',')
	}
	return v.AppendJSON(append(dst, e.labels[column]...))
}

func (e *Encoder) prepare(layout *cdc.Table) {
	if layout == e.layout {
		return
	}
	e.layout, e.labels = layout, e.labels[:0]
	for _, column := range layout.Columns {
		e.labels = append(e.labels, string(jsontext.AppendString(nil, column.Name))+":")
	}
}
