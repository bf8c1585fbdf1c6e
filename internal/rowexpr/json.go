package rowexpr

import (
	"encoding/json"
	"regexp"
	"strconv"
	"strings"

	"github.com/dimflow/dimflow/internal/codec/jsontext"
)

// step is one leg of a JSON path: a member's name, or else an element's index.
type step struct {
	member   string
	index    int
	isMember bool
}

var pathStep = regexp.MustCompile(`^\s*(?:\.\s*([\pL_$][\pL\pN_$]*)|\.\s*("(?:[^"\\]|\\.)*")|\[\s*(\d{1,9})\s*\])`)

func parsePath(text string) (path []step, ok bool) {
	text, ok = strings.CutPrefix(strings.TrimSpace(text), "$")
	for ok && text != "" {
		leg := pathStep.FindStringSubmatch(text)
		if leg == nil {
			return nil, false
		}
		s := step{member: leg[1], isMember: leg[3] == ""}
		if s.index, _ = strconv.Atoi(leg[3]); leg[2] != "" {
			ok = json.Unmarshal([]byte(leg[2]), &s.member) == nil
		}
		path, text = append(path, s), text[len(leg[0]):]
	}
	return path, ok
}

// extraction is column->>path. Text that is no JSON counts as a JSON string, as
// Maxwell's messages cannot tell it from a document that is one.
func extraction(column node, path []step) node {
	return func(ev *Evaluator) value {
		source := column(ev)
		if source.kind == null {
			return value{}
		}
		document, p := ev.text(source), &ev.json
		ev.scratch = append(append(append(ev.scratch[:0], `{"":`...), document...), '}')
		defer p.Finish() //nolint:errcheck // Err is read below.
		root := p.Parse(ev.scratch)
		root.Next()
		v := root.Value
		if root.Next() || p.Err() != nil {
			v = jsontext.Value{}
		}
		for _, s := range path {
			if s.isMember || s.index > 0 || v.Kind == jsontext.Array { // Anything else is its own element 0.
				if v = s.find(p, v); v.Kind == jsontext.Missing {
					return value{}
				}
			}
		}
		switch end := len(ev.scratch); v.Kind {
		case jsontext.Missing:
			return textOf(document)
		case jsontext.Object, jsontext.Array:
			spaced := appendSpaced(ev.scratch, p.Text(v))
			return textOf(ev.keep(append(spaced[:0], spaced[end:]...)))
		default:
			return textOf(ev.keep(append(ev.scratch[:0], p.Text(v)...)))
		}
	}
}

func (s step) find(p *jsontext.Parser, in jsontext.Value) jsontext.Value {
	if s.isMember {
		for member := p.Members(in); member.Next(); {
			if string(member.Name()) == s.member {
				return member.Value
			}
		}
		return jsontext.Value{}
	}
	for i, element := 0, p.Elements(in); element.Next(); i++ {
		if i == s.index {
			return element.Value
		}
	}
	return jsontext.Value{}
}

// appendSpaced prints a compact document as MySQL does.
func appendSpaced(dst, compact []byte) []byte {
	quoted, escaped := false, false
	for _, c := range compact {
		dst = append(dst, c)
		switch {
		case escaped:
			escaped = false
		case c == '\\':
			escaped = true
		case c == '"':
			quoted = !quoted
		case !quoted && (c == ',' || c == ':'):
			dst = append(dst, ' ')
		}
	}
	return dst
}
