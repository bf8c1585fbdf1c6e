package dimjoin

import (
	"strconv"
	"strings"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
)

func isNumber(kind cdc.Kind) bool {
	return kind == cdc.KindInt || kind == cdc.KindDecimal || kind == cdc.KindFloat
}

// numbersInKey reports of each key column whether it is a number.
func numbersInKey(layout *cdc.Table) (numbers []bool) {
	for _, i := range keyOf(layout) {
		numbers = append(numbers, isNumber(layout.Columns[i].Type.Kind()))
	}
	return numbers
}

// keyText returns a key's value as a dimension has it. As a number, 7.00, +7 and 007 are all 7.
func keyText(v cdc.Value, asNumber bool) string {
	text := v.String()
	switch {
	case v.Kind() == cdc.KindInt, v.Kind() == cdc.KindText && !asNumber:
		return text
	case !asNumber:
		return dim.Text(v).String()
	case v.Kind() == cdc.KindFloat:
		f, _ := v.Float64()
		text = strconv.FormatFloat(f, 'f', -1, 64)
	}
	digits, negative := strings.CutPrefix(strings.TrimPrefix(text, "+"), "-")
	whole, fraction, _ := strings.Cut(digits, ".")
	if whole == "" || !isDigits(whole) || !isDigits(fraction) {
		return text
	}
	if whole = strings.TrimLeft(whole, "0"); whole == "" {
		whole = "0"
	}
	if fraction = strings.TrimRight(fraction, "0"); fraction != "" {
		whole += "." + fraction
	}
	if negative && whole != "0" {
		return "-" + whole
	}
	return whole
}

func isDigits(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r < '0' || r > '9' })
}
