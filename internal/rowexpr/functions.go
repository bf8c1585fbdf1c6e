package rowexpr

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

type function struct {
	least, most int // arguments
	apply       func(ev *Evaluator, args []value) value
	takesNull   bool // otherwise a NULL argument makes the result NULL
}

const many = maxSize

var functions = map[string]function{
	"COALESCE": {1, many, coalesce, true},
	"IFNULL":   {2, 2, coalesce, true},
	"NULLIF":   {2, 2, nullIf, true},
	"IF":       {least: 3, most: 3},

	"CONCAT":      {1, many, func(ev *Evaluator, args []value) value { return ev.join("", args) }, false},
	"CONCAT_WS":   {2, many, concatWith, true},
	"LOWER":       {1, 1, mapping(unicode.ToLower), false},
	"UPPER":       {1, 1, mapping(unicode.ToUpper), false},
	"SUBSTRING":   {2, 3, substring, false},
	"SUBSTR":      {2, 3, substring, false},
	"LEFT":        {2, 2, left, false},
	"RIGHT":       {2, 2, right, false},
	"CHAR_LENGTH": {1, 1, charLength, false},
	"REPLACE":     {3, 3, replace, false},
	"TRIM":        {least: 1, most: 1},

	"ROUND":       {1, 2, round, false},
	"DATE":        {1, 1, date, false},
	"YEAR":        {1, 1, year, false},
	"DATE_FORMAT": {2, 2, dateFormat, false},

	"MASK":            {3, 3, mask, false},
	"HMAC":            {1, 1, keyedHash, false},
	"SOURCE_DATABASE": {0, 0, func(ev *Evaluator, _ []value) value { return textOf(ev.table().Database) }, false},
	"SOURCE_TABLE":    {0, 0, func(ev *Evaluator, _ []value) value { return textOf(ev.table().Name) }, false},
}

func (f function) of(args ...node) node {
	return func(ev *Evaluator) (result value) {
		base, hasNull := len(ev.stack), false
		for _, arg := range args {
			v := arg(ev)
			ev.stack, hasNull = append(ev.stack, v), hasNull || v.kind == null
		}
		if f.takesNull || !hasNull {
			result = f.apply(ev, ev.stack[base:])
		}
		ev.stack = ev.stack[:base]
		return result
	}
}

// offset returns where a text's first n characters end.
func offset(s string, n int) int {
	for at := range s {
		if n--; n < 0 {
			return at
		}
	}
	return len(s)
}

func (ev *Evaluator) join(separator string, parts []value) value {
	parts = slices.DeleteFunc(parts, func(v value) bool { return v.kind == null })
	size := 0
	for i := range parts {
		parts[i].text = ev.text(parts[i])
		size += len(parts[i].text) + len(separator)
	}
	if !ev.fits(size) {
		return value{}
	}
	joined := ev.scratch[:0]
	for i := range parts {
		if i > 0 {
			joined = append(joined, separator...)
		}
		joined = append(joined, parts[i].text...)
	}
	return textOf(ev.keep(joined))
}

func concatWith(ev *Evaluator, args []value) value {
	if args[0].kind == null {
		return value{}
	}
	return ev.join(ev.text(args[0]), args[1:])
}

func mapping(to func(rune) rune) func(*Evaluator, []value) value {
	return func(ev *Evaluator, args []value) value {
		s := ev.text(args[0])
		mapped := ev.scratch[:0]
		for _, r := range s {
			mapped = utf8.AppendRune(mapped, to(r))
		}
		return textOf(ev.keep(mapped))
	}
}

func substring(ev *Evaluator, args []value) value {
	s, from := ev.text(args[0]), args[1].count()
	if from < 0 {
		from += utf8.RuneCountInString(s) + 1
	}
	if from <= 0 {
		return textOf("")
	}
	if s = s[offset(s, from-1):]; len(args) > 2 {
		s = s[:offset(s, args[2].count())]
	}
	return textOf(s)
}

func left(ev *Evaluator, args []value) value {
	s := ev.text(args[0])
	return textOf(s[:offset(s, args[1].count())])
}

func right(ev *Evaluator, args []value) value {
	s := ev.text(args[0])
	return textOf(s[offset(s, utf8.RuneCountInString(s)-args[1].count()):])
}

func charLength(ev *Evaluator, args []value) value {
	return integer(int64(utf8.RuneCountInString(ev.text(args[0]))))
}

func replace(ev *Evaluator, args []value) value {
	s, old, with := ev.text(args[0]), ev.text(args[1]), ev.text(args[2])
	n := strings.Count(s, old)
	if old == "" || n == 0 || !ev.fits(len(s)+n*(len(with)-len(old))) {
		return textOf(s)
	}
	replaced := ev.scratch[:0]
	for range n {
		at := strings.Index(s, old)
		replaced, s = append(append(replaced, s[:at]...), with...), s[at+len(old):]
	}
	return textOf(ev.keep(append(replaced, s...)))
}

func trimming(leading, trailing bool) function {
	return function{apply: func(ev *Evaluator, args []value) value {
		s, cut := ev.text(args[0]), ev.text(args[1])
		for found := leading && cut != ""; found; {
			s, found = strings.CutPrefix(s, cut)
		}
		for found := trailing && cut != ""; found; {
			s, found = strings.CutSuffix(s, cut)
		}
		return textOf(s)
	}}
}

func mask(ev *Evaluator, args []value) value {
	s, head, tail := ev.text(args[0]), max(args[1].count(), 0), max(args[2].count(), 0)
	length := utf8.RuneCountInString(s)
	if length <= head+tail {
		head, tail = 0, 0 // Nothing would be hidden.
	}
	masked := ev.scratch[:0]
	masked = append(masked, s[:offset(s, head)]...)
	for range length - head - tail {
		masked = append(masked, '*')
	}
	return textOf(ev.keep(append(masked, s[offset(s, length-tail):]...)))
}

func keyedHash(ev *Evaluator, args []value) value {
	if ev.mac == nil || ev.macKey != ev.bound.key {
		ev.mac, ev.macKey = hmac.New(sha256.New, []byte(ev.bound.key)), ev.bound.key
	}
	s := ev.text(args[0])
	ev.scratch = append(ev.scratch[:0], s...)
	ev.mac.Reset()
	ev.mac.Write(ev.scratch)
	ev.scratch = ev.mac.Sum(ev.scratch[:0])
	sum := [sha256.Size]byte(ev.scratch)
	return textOf(ev.keep(hex.AppendEncode(ev.scratch[:0], sum[:])))
}
