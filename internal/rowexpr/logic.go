package rowexpr

import "unicode/utf8"

// connective is OR if a true operand decides it, and AND if a false one does.
func connective(decisive bool, left, right node) node {
	return func(ev *Evaluator) value {
		a := left(ev)
		if a.kind != null && a.isTrue() == decisive {
			return truth(decisive)
		}
		b := right(ev)
		if b.kind != null && b.isTrue() == decisive {
			return truth(decisive)
		} else if a.kind == null || b.kind == null {
			return value{}
		}
		return truth(!decisive)
	}
}

func not(operand node) node {
	return func(ev *Evaluator) value {
		if v := operand(ev); v.kind != null {
			return truth(!v.isTrue())
		}
		return value{}
	}
}

// comparisons gives each operator's result for less, equal and greater.
var comparisons = map[string][3]bool{
	"=": {false, true, false}, "<=>": {false, true, false}, "<>": {true, false, true}, "!=": {true, false, true},
	"<": {true, false, false}, "<=": {true, true, false}, ">": {false, false, true}, ">=": {false, true, true},
}

func comparison(operator string, left, right node) node {
	results, nullSafe := comparisons[operator], operator == "<=>"
	return func(ev *Evaluator) value {
		switch a, b := left(ev), right(ev); {
		case a.kind != null && b.kind != null:
			return truth(results[compare(a, b)+1])
		case nullSafe:
			return truth(a.kind == b.kind)
		}
		return value{}
	}
}

func equal(a, b value) bool { return a.kind != null && b.kind != null && compare(a, b) == 0 }

func between(subject, low, high node) node {
	return func(ev *Evaluator) value {
		switch v, a, b := subject(ev), low(ev), high(ev); {
		case v.kind == null:
		case a.kind != null && compare(v, a) < 0, b.kind != null && compare(v, b) > 0:
			return truth(false)
		case a.kind != null && b.kind != null:
			return truth(true)
		}
		return value{}
	}
}

func in(subject node, list []node) node {
	return func(ev *Evaluator) value {
		v, result := subject(ev), truth(false)
		for _, member := range list {
			if m := member(ev); equal(v, m) {
				return truth(true)
			} else if m.kind == null || v.kind == null {
				result = value{}
			}
		}
		return result
	}
}

// choice is CASE and IF. It has a result for each condition, and one for ELSE.
// With a subject, the conditions are values for it to equal.
func choice(subject node, conditions, results []node) node {
	return func(ev *Evaluator) value {
		var of value
		if subject != nil {
			of = subject(ev)
		}
		chosen := 0
		for ; chosen < len(conditions); chosen++ {
			if v := conditions[chosen](ev); subject == nil && v.isTrue() || equal(of, v) {
				break
			}
		}
		v := results[chosen](ev)
		if v.kind == null || v.isText() {
			return v
		}
		v.text = ev.text(v) // It prints as it is, and computes in the common type.
		for i, other := range results {
			if i != chosen {
				v = ev.widen(v, other(ev))
			}
		}
		return v
	}
}

func coalesce(ev *Evaluator, args []value) (v value) {
	for _, arg := range args {
		if v.kind != null {
			v = ev.widen(v, arg)
		} else if v = arg; !v.isText() {
			v.text = "" // It prints in the common type.
		}
	}
	return v
}

func nullIf(_ *Evaluator, args []value) value {
	if equal(args[0], args[1]) {
		return value{}
	}
	return args[0]
}

// like goes back only to the last %, so it takes no more steps than the two lengths' product.
func like(s, pattern string, escape rune) bool {
	var retryText, retryPattern string
	for canRetry := false; s != "" || pattern != ""; {
		want, width := utf8.DecodeRuneInString(pattern)
		got, size := utf8.DecodeRuneInString(s)
		wild := want == '_'
		if want == escape && width < len(pattern) {
			pattern, wild = pattern[width:], false
			want, width = utf8.DecodeRuneInString(pattern)
		} else if want == '%' {
			if pattern = pattern[1:]; pattern == "" {
				return true
			}
			retryText, retryPattern, canRetry = s, pattern, true
			continue
		}
		switch {
		case s != "" && pattern != "" && (wild || got == want):
			s, pattern = s[size:], pattern[width:]
		case !canRetry || retryText == "":
			return false
		default:
			retryText = retryText[offset(retryText, 1):]
			s, pattern = retryText, retryPattern
		}
	}
	return true
}
