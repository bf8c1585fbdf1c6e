package dimjoin

import (
	"cmp"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/codec/jsonrow"
	"github.com/dimflow/dimflow/internal/codec/jsontext"
)

// Encoder is a [cdc.KeyEncoder] of joined facts. A message is one JSON object of the
// selected columns, and its key one of the fact's key, such as {"id":7}. The
// zero value is ready to use.
type Encoder struct {
	layout  *cdc.Table
	labels  []string // of its columns, each with a comma before it and a colon after
	members jsonrow.Members
}

// Clone returns an encoder for another goroutine.
func (e *Encoder) Clone() cdc.Encoder { return new(Encoder) }

// Append implements [cdc.Encoder].
func (e *Encoder) Append(dst []byte, c *cdc.Change) ([]byte, error) {
	e.prepare(cmp.Or(c.After.Table(), c.Table))
	start := len(dst)
	dst = e.members.Append(dst, c.After, func(dst []byte, i int) []byte {
		if v := c.After.Value(i); !v.IsAbsent() && !e.layout.Columns[i].Invisible {
			dst = v.AppendJSON(append(dst, e.labels[i]...))
		}
		return dst
	})
	return jsonrow.Enclose(dst, start, '{', '}'), nil
}

// AppendKey implements [cdc.KeyEncoder].
func (e *Encoder) AppendKey(dst []byte, c *cdc.Change) ([]byte, error) {
	if len(c.Table.Key) == 0 {
		return dst, nil
	}
	e.prepare(c.Table)
	start := len(dst)
	for _, i := range c.Table.Key {
		dst = c.After.Value(i).AppendJSON(append(dst, e.labels[i]...))
	}
	return jsonrow.Enclose(dst, start, '{', '}'), nil
}

func (e *Encoder) prepare(layout *cdc.Table) {
	if layout == e.layout {
		return
	}
	e.layout, e.labels, e.members = layout, e.labels[:0], jsonrow.Members{}
	for i, column := range layout.Columns {
		if e.labels = append(e.labels, ","+string(jsontext.AppendString(nil, column.Name))+":"); column.Invisible {
			e.members.Add(e.labels[i], 0, 0)
		} else {
			e.members.Add(e.labels[i], jsonrow.Numbers|jsonrow.KindsOf(cdc.KindNull), jsonrow.KindsOf(cdc.KindText, cdc.KindDate, cdc.KindDateTime))
		}
	}
}
