package jsontext

// Cursor walks over the members of an object or the elements of an array.
type Cursor struct {
	// Value is the current member's or element's value.
	Value Value

	name      Value
	parser    *Parser
	at        int  // the opening bracket, or the end of Value
	closer    byte // 0 once there is no more
	outermost bool
}

// Members returns a cursor over an object. Any other value has no members.
func (p *Parser) Members(v Value) Cursor {
	if v.Kind != Object {
		return Cursor{}
	}
	return Cursor{parser: p, at: int(v.start), closer: '}'}
}

// Elements returns a cursor over an array. Any other value has no elements.
func (p *Parser) Elements(v Value) Cursor {
	if v.Kind != Array {
		return Cursor{}
	}
	return Cursor{parser: p, at: int(v.start), closer: ']'}
}

// Member returns the value of an object's last member of that name. It walks
// the whole object, so it suits the messages that are rare.
func (p *Parser) Member(object Value, name string) (v Value) {
	p.Members(object).Scan([]string{name}, &v)
	return v
}

// Scan reads the rest of an object, and stores the value of the member names[i]
// in *values[i]. It returns how many members it has read, of any name.
func (c Cursor) Scan(names []string, values ...*Value) int { return c.ScanTo(&Label{}, names, values) }

// ScanTo is Scan, but stops before a member that has this label.
func (c *Cursor) ScanTo(stop *Label, names []string, values []*Value) (members int) {
	for ; c.closer != 0 && !stop.isAt(c.parser.data, c.at) && c.Next(); members++ {
		name := c.Name()
		for i := range names {
			if string(name) == names[i] {
				*values[i] = c.Value
				break
			}
		}
	}
	return members
}

// End reports whether all that is left of the text is the brace that closes the message.
func (c *Cursor) End() bool {
	data := c.parser.data
	return c.outermost && c.at > 0 && c.at == len(data)-1 && data[c.at] == '}'
}

// Name returns the current member's name.
func (c *Cursor) Name() []byte { return c.parser.Text(c.name) }

// Next moves on, and reports false at the end or after an error.
func (c *Cursor) Next() bool {
	p := c.parser
	if c.closer == 0 || p.err != nil {
		return false
	}
	data := p.data
	i, next := space(data, c.at)
	switch first := c.Value.Kind == Missing; {
	case first || next == ',':
		if i, next = space(data, i+1); first && next == c.closer {
			return c.close(i)
		}
	case next == c.closer:
		return c.close(i)
	default:
		return p.syntax(i, wantComma) >= 0
	}
	if c.closer == '}' {
		if next != '"' {
			return p.syntax(i, wantName) >= 0
		}
		end, escaped := plainEnd(data, i+1)+1, false // A plain name saves a call.
		if end > len(data) || data[end-1] != '"' {
			if end, escaped = p.string(data, i); end < 0 {
				return false
			}
		}
		c.name = Value{int32(i), int32(end), String, escaped}
		if i, next = space(data, end); next != ':' {
			return p.syntax(i, wantColon) >= 0
		}
		i, next = space(data, i+1)
	}
	end, kind, escaped := p.value(data, i, next, 1)
	c.Value, c.at = Value{int32(i), int32(end), kind, escaped}, end
	return end >= 0
}

func (c *Cursor) close(i int) bool {
	c.closer = 0
	if i, _ = space(c.parser.data, i+1); c.outermost && i < len(c.parser.data) {
		c.parser.syntax(i, "more text follows the message's end")
	}
	return false
}
