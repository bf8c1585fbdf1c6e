package mysqlschema

import (
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlcharset"
)

const currentTimestamp = "CURRENT_TIMESTAMP"

// literal is a column's default, or a label. The zero value is NULL, or no default.
type literal struct {
	kind literalKind
	text string
}

type literalKind uint8

const (
	nullLiteral literalKind = iota
	stringLiteral
	numberLiteral
	bytesLiteral // x'FF' or b'1', which is a number or a string as the column needs
	clockLiteral // CURRENT_TIMESTAMP, by any of its names
	expressionLiteral
)

var (
	numberPattern = regexp.MustCompile(`^[-+]?(\d{1,99}\.?\d{0,99}|\.\d{1,99})([eE][-+]?\d{1,3})?`)
	bytesPattern  = regexp.MustCompile(`^(?:[xX]'([[:xdigit:]]*)'|0x([[:xdigit:]]+)|[bB]'([01]*)'|0b([01]+))`)
)

func (p *parser) defaultValue() literal {
	start := *p
	// MariaDB needs no parentheses around an expression, and sees through those around a literal.
	wrapped := p.server.MariaDB && p.accept("(")
	if value, ok := p.literal(); ok && (!wrapped || p.accept(")")) && p.atDefaultEnd() {
		return value
	}
	*p = start
	for p.skip(); !p.atDefaultEnd(); {
		if !p.accept("IS NULL", "IS NOT NULL") {
			p.skip()
		}
	}
	return literal{expressionLiteral, strings.Clone(p.sql[start.token.start:max(p.end, start.token.start)])}
}

func (p *parser) atDefaultEnd() bool {
	return p.atClauseEnd() || p.is("NOT", "NULL", "DEFAULT", "ON", "AUTO_INCREMENT", "SERIAL", "PRIMARY", "KEY", "UNIQUE", "COMMENT",
		"COLLATE", "COLUMN_FORMAT", "STORAGE", "SRID", "REFERENCES", "CHECK", "CONSTRAINT", "VISIBLE", "INVISIBLE", "COMPRESSED", "WITH",
		"WITHOUT", "ENGINE_ATTRIBUTE", "SECONDARY_ENGINE_ATTRIBUTE", "FIRST", "AFTER", "PARTITION", "REMOVE")
}

func (p *parser) literal() (literal, bool) {
	var introducer string
	switch {
	case p.accept("NULL"):
		return literal{}, true
	case p.accept("TRUE"):
		return literal{numberLiteral, "1"}, true
	case p.accept("FALSE"):
		return literal{numberLiteral, "0"}, true
	case p.accept(currentTimestamp, "NOW", "LOCALTIME", "LOCALTIMESTAMP"):
		p.skipParentheses()
		return literal{kind: clockLiteral}, true
	case p.accept("N", "DATE", "TIME", "TIMESTAMP"):
	case p.token.kind == wordToken && p.token.text[0] == '_':
		introducer = mysqlcharset.Canonical(p.next().text[1:])
	}
	if p.token.kind == stringToken {
		var text strings.Builder
		for p.token.kind == stringToken {
			text.WriteString(p.next().text)
		}
		return literal{stringLiteral, text.String()}, true
	}
	if match := bytesPattern.FindStringSubmatch(p.sql[p.token.start:]); match != nil {
		p.skipBytes(len(match[0]))
		raw := digitsToBytes(match[1]+match[2], 4) + digitsToBytes(match[3]+match[4], 1)
		if introducer != "" {
			return literal{stringLiteral, decodeText(introducer, raw)}, true
		}
		return literal{bytesLiteral, raw}, true
	}
	sign := ""
	if p.accept("+"); p.accept("-") {
		sign = "-"
	}
	number := numberPattern.FindString(p.sql[p.token.start:])
	p.skipBytes(len(number))
	return literal{numberLiteral, strings.Clone(sign + number)}, number != ""
}

// skipBytes steps past the tokens that start in the next n bytes.
func (p *parser) skipBytes(n int) {
	for end := p.token.start + n; p.token.start < end && p.token.kind != endToken; {
		p.next()
	}
}

// digitsToBytes packs digits of so many bits each, with zeros in front.
func digitsToBytes(digits string, bits int) string {
	raw := make([]byte, (len(digits)*bits+7)/8)
	for i := range len(digits) {
		digit := strings.IndexByte("0123456789abcdef", digits[len(digits)-1-i]|0x20)
		raw[len(raw)-1-i*bits/8] |= byte(digit) << (i * bits % 8)
	}
	return string(raw)
}

// assign makes v the column's default, in the form that the column's values have.
func (v literal) assign(c *cdc.Column, s *session) {
	c.Default, c.DefaultIsExpression = cdc.Value{}, v.kind >= clockLiteral
	switch {
	case v.kind == nullLiteral:
	case v.kind == clockLiteral && c.Scale > 0:
		c.Default = cdc.Text(currentTimestamp + "(" + strconv.Itoa(c.Scale) + ")")
	case v.kind == clockLiteral:
		c.Default = cdc.Text(currentTimestamp)
	case v.kind == expressionLiteral:
		c.Default = cdc.Text(v.text)
	default:
		c.Default = cdc.Text(v.storedIn(c, s))
	}
}

func (v literal) storedIn(c *cdc.Column, s *session) string {
	switch c.Type.Kind() {
	case cdc.KindInt, cdc.KindDecimal, cdc.KindFloat:
		return v.numberIn(c)
	case cdc.KindDate, cdc.KindDateTime:
		return dateIn(c, v.text)
	case cdc.KindTimestamp:
		return toUTC(dateIn(c, v.text), s.timeZone)
	case cdc.KindTime:
		return timeIn(c, v.text)
	}
	text := v.text
	if v.kind == bytesLiteral {
		text = decodeText(c.Charset, text)
	}
	switch c.Type {
	case cdc.TypeChar:
		return strings.TrimRight(text, " ")
	case cdc.TypeBinary:
		return text + strings.Repeat("\x00", max(0, min(c.Length, 255)-len(text)))
	case cdc.TypeEnum:
		if i := findLabel(c, text); i >= 0 {
			return c.Labels[i]
		}
	case cdc.TypeSet:
		var chosen []int
		for label := range strings.SplitSeq(text, ",") {
			if i := findLabel(c, label); i >= 0 && !slices.Contains(chosen, i) {
				chosen = append(chosen, i)
			}
		}
		slices.Sort(chosen)
		var labels []string
		for _, i := range chosen {
			labels = append(labels, c.Labels[i])
		}
		return strings.Join(labels, ",")
	}
	return text
}

func findLabel(c *cdc.Column, text string) int {
	if i := slices.Index(c.Labels, text); i >= 0 {
		return i
	}
	text = strings.TrimRight(text, " ")
	return slices.IndexFunc(c.Labels, func(label string) bool { return strings.EqualFold(label, text) })
}

func (v literal) numberIn(c *cdc.Column) string {
	if v.kind == bytesLiteral || v.kind == stringLiteral && c.Type == cdc.TypeBit {
		v.text = new(big.Int).SetBytes([]byte(v.text[max(0, len(v.text)-8):])).String()
	}
	digits := numberPattern.FindString(strings.TrimSpace(v.text))
	n, ok := new(big.Rat).SetString(digits)
	switch {
	case !ok:
		return v.text
	case c.Type.Kind() == cdc.KindFloat && c.Length == 0:
		f, _ := n.Float64()
		return strconv.FormatFloat(f, 'f', -1, 64)
	case c.Type == cdc.TypeYear && n.IsInt() && n.Cmp(big.NewRat(100, 1)) < 0 && (n.Sign() > 0 || v.kind == stringLiteral && len(digits) < 4):
		return strconv.Itoa(fullYear(int(n.Num().Int64())))
	default:
		return n.FloatString(min(c.Scale, 38))
	}
}

func fullYear(twoDigits int) int { return 1970 + (twoDigits+30)%100 }

var (
	datePattern       = regexp.MustCompile(`^(\d{1,4})\D(\d\d?)\D(\d\d?)(?:\D+(\d\d?)(?:\D(\d\d?)(?:\D(\d\d?)(?:\.(\d*))?)?)?)?$`)
	packedDatePattern = regexp.MustCompile(`^(\d{4}|\d\d)(\d\d)(\d\d)(?:(\d\d)(\d\d)(\d\d)(?:\.(\d*))?)?$`)
	timePattern       = regexp.MustCompile(`^(-?)(\d+):(\d\d?)(?::(\d\d?))?(?:\.(\d*))?$`)
	packedTimePattern = regexp.MustCompile(`^(-?)(\d+)(?:\.(\d*))?$`)
)

func dateIn(c *cdc.Column, text string) string {
	if text == "0" {
		text = "0000-00-00"
	}
	m := datePattern.FindStringSubmatch(text)
	if m == nil {
		m = packedDatePattern.FindStringSubmatch(text)
	}
	if m == nil {
		return text
	}
	if year, _ := strconv.Atoi(m[1]); len(m[1]) == 2 {
		m[1] = strconv.Itoa(fullYear(year))
	}
	date := pad(m[1], 4) + "-" + pad(m[2], 2) + "-" + pad(m[3], 2)
	if c.Type == cdc.TypeDate {
		return date
	}
	return date + " " + clock(m[4], m[5], m[6], m[7], c.Scale)
}

func timeIn(c *cdc.Column, text string) string {
	if m := timePattern.FindStringSubmatch(text); m != nil {
		return m[1] + clock(m[2], m[3], m[4], m[5], c.Scale)
	}
	if m := packedTimePattern.FindStringSubmatch(text); m != nil {
		digits := pad(m[2], 6)
		n := len(digits)
		return m[1] + clock(digits[:n-4], digits[n-4:n-2], digits[n-2:], m[3], c.Scale)
	}
	return text
}

func clock(hour, minute, second, fraction string, scale int) string {
	text := pad(hour, 2) + ":" + pad(minute, 2) + ":" + pad(second, 2)
	if scale > 0 {
		text += "." + (fraction + "000000")[:min(scale, 6)]
	}
	return text
}

func pad(digits string, width int) string {
	return strings.Repeat("0", max(0, width-len(digits))) + digits
}

// toUTC converts a time from a session's zone, if that is an offset or a name that Go knows.
func toUTC(text, zone string) string {
	const width = len(time.DateTime)
	if len(text) < width {
		return text
	}
	t, err := time.Parse(time.DateTime+"-07:00", text[:width]+zone)
	if err != nil {
		location, unknown := time.LoadLocation(zone)
		if unknown != nil {
			return text
		}
		if t, err = time.ParseInLocation(time.DateTime, text[:width], location); err != nil {
			return text
		}
	}
	return t.UTC().Format(time.DateTime) + text[width:]
}
