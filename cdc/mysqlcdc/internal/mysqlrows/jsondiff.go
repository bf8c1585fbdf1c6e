package mysqlrows

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
)

// The operations of a partial JSON update.
const (
	diffReplace = iota
	diffInsert
	diffRemove
)

// applyDiffs edits a compact document in place, and fails outer if the diffs do not fit it.
func (p *jsonPrinter) applyDiffs(doc, diffs []byte, outer *reader) []byte {
	r := reader{data: diffs}
	for len(r.data) > 0 {
		op, path := r.little(1), r.packedBytes()
		at, ok := locate(doc, path)
		if !ok || op > diffRemove || !at.found && op != diffInsert {
			r.fail()
			break
		}
		if op == diffRemove {
			doc = at.remove(doc)
			continue
		}
		// The new text is built past the document's end, and then moved into place.
		size, start, end := len(doc), at.value, at.end
		adds := op == diffInsert && (!at.found || !at.inObject)
		if adds {
			if start, end = at.start, at.start; at.isLast {
				doc = append(doc, ',')
			}
			if at.inObject {
				doc = append(appendQuoted(doc, at.key), ':')
			}
		}
		if doc = p.document(doc, r.packedBytes(), &r); adds && doc[start] != '}' && doc[start] != ']' {
			doc = append(doc, ',')
		}
		doc = slices.Replace(doc[:size], start, end, doc[size:]...)
	}
	if r.broken {
		outer.fail()
	}
	return doc
}

// place is where a member or an element is in a document or, if it is not found, where it belongs.
type place struct {
	start, value, end int // a member starts with its key
	found             bool
	isLast            bool // it belongs after the last of one or more
	inObject          bool
	key               []byte
}

func (at place) remove(doc []byte) []byte {
	switch {
	case doc[at.end] == ',':
		at.end++
	case doc[at.start-1] == ',':
		at.start--
	}
	return slices.Delete(doc, at.start, at.end)
}

// locate follows a path such as $.a."b c"[2][last-1], of which all but the last leg must be there.
func locate(doc, path []byte) (at place, ok bool) {
	if path, ok = bytes.CutPrefix(path, []byte("$")); !ok || len(path) == 0 {
		return at, false
	}
	for at.found = true; len(path) > 0 && ok; {
		switch {
		case at.found && path[0] == '.' && doc[at.value] == '{':
			var key []byte
			key, path = cutKey(path[1:])
			at = findMember(doc, at.value, key)
		case at.found && path[0] == '[' && doc[at.value] == '[':
			var leg []byte
			leg, path, _ = bytes.Cut(path[1:], []byte("]"))
			at, ok = findElement(doc, at.value, leg)
		default:
			ok = false
		}
	}
	return at, ok
}

func cutKey(path []byte) (key, rest []byte) {
	if len(path) > 1 && path[0] == '"' {
		end := skipString(path, 0)
		return unquote(path[:end]), path[end:]
	}
	if end := bytes.IndexAny(path, ".["); end >= 0 {
		return path[:end], path[end:]
	}
	return path, nil
}

func unquote(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	var text string
	if json.Unmarshal(quoted, &text) != nil {
		return quoted
	}
	return []byte(text)
}

// findMember relies on the server's order of keys: by length, and then by bytes.
func findMember(doc []byte, open int, key []byte) place {
	at := place{start: open + 1, inObject: true, key: key}
	for doc[at.start] != '}' {
		at.value = skipString(doc, at.start) + 1
		at.end = skipValue(doc, at.value)
		name := unquote(doc[at.start : at.value-1])
		if order := cmp.Or(len(name)-len(key), bytes.Compare(name, key)); order >= 0 {
			at.found = order == 0
			break
		}
		at.advance(doc)
	}
	return at
}

func findElement(doc []byte, open int, leg []byte) (place, bool) {
	back, fromEnd := bytes.CutPrefix(leg, []byte("last"))
	index, err := strconv.Atoi(string(back))
	if err != nil && (!fromEnd || len(back) > 0) {
		return place{}, false
	}
	if fromEnd {
		_, count := walk(doc, open, -1)
		index = max(0, count-1+index)
	}
	at, _ := walk(doc, open, index)
	return at, true
}

// walk goes to an element or to the array's end, and counts those that it passes.
func walk(doc []byte, open, index int) (at place, passed int) {
	for at.start = open + 1; doc[at.start] != ']'; passed++ {
		at.value, at.end = at.start, skipValue(doc, at.start)
		if at.found = passed == index; at.found {
			break
		}
		at.advance(doc)
	}
	return at, passed
}

func (at *place) advance(doc []byte) {
	if at.start, at.isLast = at.end, doc[at.end] != ','; !at.isLast {
		at.start++
	}
}

func skipString(text []byte, i int) int {
	for i++; i < len(text) && text[i] != '"'; i++ {
		if text[i] == '\\' {
			i++
		}
	}
	return min(i+1, len(text))
}

// skipValue returns the end of a value inside an object or an array.
func skipValue(doc []byte, i int) int {
	for depth := 0; ; i++ {
		switch doc[i] {
		case '"':
			i = skipString(doc, i) - 1
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth < 0 {
				return i
			}
		case ',':
			if depth == 0 {
				return i
			}
		}
	}
}
