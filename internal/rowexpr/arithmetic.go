package rowexpr

import "math"

// MySQL's numbers for decimals.
const (
	maxShown      = 30 // digits after the point
	divisionShown = 4  // div_precision_increment
	wordDigits    = 9  // a quotient is computed to a multiple of this
)

// arithmetic takes one of + - * / %, or d for DIV.
func arithmetic(operator byte, left, right node) node {
	return func(ev *Evaluator) value {
		a, b := left(ev).number(), right(ev).number()
		switch divides := operator == '/' || operator == '%' || operator == 'd'; {
		case a.kind == null || b.kind == null || divides && !b.isTrue():
			return value{}
		case operator != 'd' && (a.kind == double || b.kind == double):
			return doubleOf(approximate(operator, a.float(), b.float()))
		}
		v := calculate(operator, a, b)
		if v.large != nil && v.large.BitLen() > maxNumberBits || v.scale > maxNumberBits {
			ev.err = ErrTooLarge
			return value{}
		}
		return v
	}
}

func (v value) exactly() decimal {
	if v.kind == double {
		v.decimal, _, _ = parseDecimal(string(appendDouble(nil, v.float())))
	}
	return v.decimal
}

func approximate(operator byte, a, b float64) float64 {
	switch operator {
	case '+':
		return a + b
	case '-':
		return a - b
	case '*':
		return a * b
	case '/':
		return a / b
	default:
		return math.Mod(a, b)
	}
}

func calculate(operator byte, a, b value) value {
	v := value{kind: exact, shown: max(a.shown, b.shown)}
	switch operator {
	case '+':
		v.decimal = a.add(b.decimal)
	case '-':
		v.decimal = a.add(b.neg())
	case '*':
		v.decimal, v.shown = a.mul(b.decimal), min(a.shown+b.shown, maxShown)
	case 'd':
		v.decimal, v.shown = a.exactly().quo(b.exactly(), 0), 0
	case '/':
		if v.shown = min(a.shown+divisionShown, maxShown); a.sign() != 0 {
			v.decimal = a.quo(b.decimal, max(inWords(a.scale)+inWords(b.scale), inWords(a.scale+b.scale+divisionShown)))
		}
	default:
		v.decimal = a.add(a.quo(b.decimal, 0).mul(b.decimal).neg())
	}
	return v
}

func inWords(digits int32) int32 { return (digits + wordDigits - 1) / wordDigits * wordDigits }

func negation(operand node) node {
	return func(ev *Evaluator) value {
		v := operand(ev).number()
		if v.kind == double {
			return doubleOf(-v.float())
		}
		v.decimal, v.text = v.neg(), ""
		return v
	}
}

func round(_ *Evaluator, args []value) value {
	v, places := args[0].number(), 0
	if len(args) > 1 {
		places = max(min(args[1].count(), maxDigits), -maxDigits)
	}
	if v.kind == exact {
		scale := min(int32(places), v.shown)
		return value{kind: exact, decimal: v.round(scale).round(max(scale, 0)), shown: max(scale, 0)}
	}
	f, unit := v.float(), math.Pow10(max(places, -places))
	switch {
	case places < 0 && math.IsInf(unit, 0):
		return doubleOf(0)
	case places < 0:
		return doubleOf(math.RoundToEven(f/unit) * unit)
	case math.IsInf(unit, 0) || math.IsInf(f*unit, 0):
		return doubleOf(f)
	}
	return doubleOf(math.RoundToEven(f*unit) / unit)
}
