package jsonrow

import "github.com/dimflow/dimflow/internal/codec/jsontext"

// guess expects a row to have the layout of its table's last one. If it has, the pass
// that checks the message also finds the row's values, and nothing is looked up twice.
type guess struct {
	byNames Cache[string, *layout] // by the message's text from its database to its table
	lengths uint64                 // a bit for each such text's length, which spares most other tables the lookup

	// Of the message under way:
	names  []byte
	layout *layout // nil unless the guess was right
	object jsontext.Value
}

func (g *guess) forget() {
	if g.names != nil {
		g.names, g.layout = nil, nil
	}
}

// TakeRow is [jsontext.Cursor.Take] for the Main image of a message with one row. The
// values database and table must have been read, in that order, or it only takes.
func (r *Reader) TakeRow(c *jsontext.Cursor, label *jsontext.Label, database, table jsontext.Value) jsontext.Value {
	g := &r.guess
	if r.Err() != nil {
		return jsontext.Value{}
	}
	if g.names = r.Between(database, table); g.lengths>>(len(g.names)%64)&1 == 0 {
		return c.Take(label)
	}
	if l := g.byNames.Entries[string(g.names)]; l != nil {
		if g.object, r.values = c.TakeLabelled(label, r.values[:0], l.labels); g.object.Kind == jsontext.Object {
			g.layout = l
			return g.object
		}
	}
	return c.Take(label)
}

// guessed returns the layout that TakeRow has set r.values for, if that is the row's.
func (r *Reader) guessed(in *Images) *layout {
	g, l := &r.guess, r.guess.layout
	if g.layout = nil; l == nil || g.object != in.Main || l.table.Name != in.Table || l.table.Database != in.Database ||
		!l.header.bare || in.Schema.Kind != jsontext.Missing || l.header.key != string(r.Raw(in.Key)) {
		return nil
	}
	return l
}

// remember makes l the guess for the table of the message under way.
func (g *guess) remember(l *layout) {
	if len(g.names) > 0 && len(g.names) <= longestRecent && g.byNames.Entries[string(g.names)] != l {
		g.lengths |= 1 << (len(g.names) % 64)
		g.byNames.Put(string(g.names), l, len(g.names)+l.size, layoutBudget)
	}
}
