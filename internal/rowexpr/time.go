package rowexpr

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// moment is a date and a time in no zone. As in MySQL, its month and day may be zero.
type moment struct {
	parts    [6]int // year to second
	micros   int
	fraction int // digits
	hasTime  bool
}

const canonicalForm = "0000-00-00 00:00:00.000000"

// canonicalMoment reads a DATE, DATETIME or TIMESTAMP as every source gives it.
func canonicalMoment(s string) (moment, bool) {
	if n := len(s); n != len(time.DateOnly) && n != len(time.DateTime) && (n <= len(time.DateTime)+1 || n > len(canonicalForm)) {
		return moment{}, false
	}
	for i := range len(s) {
		if s[i] != canonicalForm[i] && (canonicalForm[i] != '0' || !isDigit(s[i])) {
			return moment{}, false
		}
	}
	return parseMoment(s)
}

// parseMoment reads what MySQL takes for a date: 2024-5-6 7:08, 24/05/06, 20240506070809.
func parseMoment(s string) (m moment, ok bool) {
	s = strings.TrimSpace(s)
	run := digitsEnd(s, 0)
	packed, yearDigits := run == len(s) || run > 4, run
	if packed {
		if yearDigits = 2; run == 8 || run >= 14 {
			yearDigits = 4
		}
	}
	n, at := 0, 0
	for n < len(m.parts) && at < len(s) && isDigit(s[at]) {
		end := digitsEnd(s, at)
		if packed {
			end = min(end, yearDigits+2*n)
		}
		if end-at > 4 {
			return m, false
		}
		m.parts[n], _ = strconv.Atoi(s[at:end])
		n, at = n+1, end
		if !packed && n < len(m.parts) && at < len(s) && (strings.IndexByte("-/.:", s[at]) >= 0 || n == 3 && (s[at] == ' ' || s[at] == 'T')) {
			at++
		}
	}
	if n == len(m.parts) {
		m.micros, m.fraction = microseconds(s[at:])
	}
	if m.hasTime = n > 3; yearDigits == 2 && m.parts != [6]int{} {
		m.parts[0] = 1970 + (m.parts[0]+30)%100
	}
	p := m.parts
	return m, n >= 3 && p[1] <= 12 && p[2] <= 31 && p[3] < 24 && p[4] < 60 && p[5] < 60 && (p[2] <= 28 || p[1] == 0 || m.day().Day() == p[2])
}

// microseconds reads a fraction such as ".25".
func microseconds(s string) (micros, digits int) {
	if !strings.HasPrefix(s, ".") {
		return 0, 0
	}
	for digits = 0; digits < 6 && digits+1 < len(s) && isDigit(s[digits+1]); digits++ {
		micros += int(s[digits+1]-'0') * int(powers[5-digits])
	}
	return micros, digits
}

func (m moment) day() time.Time {
	return time.Date(m.parts[0], time.Month(m.parts[1]), m.parts[2], 0, 0, 0, 0, time.UTC)
}

// number returns 20240506 for a date, and 20240506070809.25 for one with a time.
func (m moment) number() value {
	var n int64
	for i, part := range m.parts {
		if i < 3 || m.hasTime {
			n = 100*n + int64(part)
		}
	}
	scale := int32(m.fraction)
	return value{kind: exact, shown: scale, decimal: decimal{small: n}.add(decimal{small: int64(m.micros), scale: 6}.round(scale))}
}

// duration reads a TIME, such as -838:59:59.5, in microseconds.
func duration(s string) (micros int64, ok bool) {
	start := signEnd(s, 0)
	at := digitsEnd(s, start)
	if at == start || at-start > 3 || len(s) < at+6 || s[at] != ':' || s[at+3] != ':' || digitsEnd(s, at+1) != at+3 || digitsEnd(s, at+4) != at+6 {
		return 0, false
	}
	fraction, digits := microseconds(s[at+6:])
	for _, part := range [...]string{s[start:at], s[at+1 : at+3], s[at+4 : at+6]} {
		n, _ := strconv.Atoi(part)
		micros = 100*micros + int64(n)
	}
	if micros = micros*1e6 + int64(fraction); s[0] == '-' {
		micros = -micros
	}
	return micros, len(s) == at+6+digits+min(digits, 1)
}

// compareTimes orders two values as dates or as times, if one has a column's
// form for that and the other can be read so.
func compareTimes(a, b value) (order int, ok bool) {
	if a.kind != stored {
		if b.kind != stored {
			return 0, false
		}
		order, ok = compareTimes(b, a)
		return -order, ok
	}
	x, ok := canonicalMoment(a.text)
	if !ok {
		x, ok := duration(a.text)
		if !ok {
			return 0, false
		}
		y, ok := duration(b.text)
		return cmp.Compare(x, y), ok
	}
	y, ok := canonicalMoment(b.text)
	if !ok && b.kind != stored {
		y, ok = parseMoment(b.text)
	}
	return cmp.Or(slices.Compare(x.parts[:], y.parts[:]), cmp.Compare(x.micros, y.micros)), ok
}

func date(ev *Evaluator, args []value) value {
	s := ev.text(args[0])
	if _, ok := canonicalMoment(s); ok {
		return value{kind: stored, text: s[:len(time.DateOnly)]}
	}
	v := dateFormat(ev, []value{args[0], textOf("%Y-%m-%d")})
	if v.kind == text {
		v.kind = stored
	}
	return v
}

func year(ev *Evaluator, args []value) value {
	if m, ok := parseMoment(ev.text(args[0])); ok {
		return integer(int64(m.parts[0]))
	}
	return value{}
}

func dateFormat(ev *Evaluator, args []value) value {
	m, ok := parseMoment(ev.text(args[0]))
	format := ev.text(args[1])
	if !ok || format == "" {
		return value{}
	}
	printed, ok := m.append(ev.scratch[:0], format)
	if !ok {
		return value{}
	}
	return textOf(ev.keep(printed))
}

// append reports false if the format needs a part of the date that is zero.
func (m moment) append(dst []byte, format string) (_ []byte, ok bool) {
	year, month, day, hour := m.parts[0], m.parts[1], m.parts[2], m.parts[3]
	for i := 0; i < len(format); i++ {
		if format[i] != '%' || i == len(format)-1 {
			dst = append(dst, format[i])
			continue
		}
		i++
		switch c := format[i]; c {
		case 'Y':
			dst = appendPadded(dst, year, 4)
		case 'y':
			dst = appendPadded(dst, year%100, 2)
		case 'm', 'd', 'H', 'i', 's':
			dst = appendPadded(dst, m.parts[strings.IndexByte("YmdHis", c)], 2)
		case 'c', 'e', 'k':
			dst = appendPadded(dst, m.parts[strings.IndexByte("Ycek", c)], 1)
		case 'S':
			dst = appendPadded(dst, m.parts[5], 2)
		case 'h', 'I':
			dst = appendPadded(dst, (hour+11)%12+1, 2)
		case 'l':
			dst = appendPadded(dst, (hour+11)%12+1, 1)
		case 'f':
			dst = appendPadded(dst, m.micros, 6)
		case 'p':
			dst = append(dst, "AP"[hour/12], 'M')
		case 'r':
			dst, _ = m.append(dst, "%h:%i:%s %p")
		case 'T':
			dst, _ = m.append(dst, "%H:%i:%s")
		case 'D':
			dst = append(appendPadded(dst, day, 1), ordinalSuffix(day)...)
		case 'M', 'b', 'W', 'a', 'w', 'j', 'U', 'u', 'V', 'v', 'X', 'x':
			if month == 0 {
				return dst, false
			}
			dst = m.appendCalendar(dst, c)
		default:
			dst = append(dst, c)
		}
	}
	return dst, true
}

func (m moment) appendCalendar(dst []byte, specifier byte) []byte {
	t := m.day()
	weekday, yearDay := int(t.Weekday()), t.YearDay()
	sunday := t.AddDate(0, 0, -weekday)
	isoYear, isoWeek := t.ISOWeek()
	switch specifier {
	case 'M':
		return append(dst, time.Month(m.parts[1]).String()...)
	case 'b':
		return append(dst, time.Month(m.parts[1]).String()[:3]...)
	case 'W':
		return append(dst, t.Weekday().String()...)
	case 'a':
		return append(dst, t.Weekday().String()[:3]...)
	case 'w':
		return appendPadded(dst, weekday, 1)
	case 'j':
		return appendPadded(dst, yearDay, 3)
	case 'U':
		return appendPadded(dst, (yearDay+6-weekday)/7, 2)
	case 'u':
		return appendPadded(dst, (yearDay+9-(weekday+6)%7)/7, 2)
	case 'V':
		return appendPadded(dst, (sunday.YearDay()+6)/7, 2)
	case 'X':
		return appendPadded(dst, sunday.Year(), 4)
	case 'v':
		return appendPadded(dst, isoWeek, 2)
	default:
		return appendPadded(dst, isoYear, 4)
	}
}

func ordinalSuffix(day int) string {
	if day/10 == 1 || day%10 > 3 {
		return "th"
	}
	return [...]string{"th", "st", "nd", "rd"}[day%10]
}

func appendPadded(dst []byte, n, width int) []byte {
	for ; width > 1 && int64(n) < powers[width-1]; width-- {
		dst = append(dst, '0')
	}
	return strconv.AppendInt(dst, int64(n), 10)
}
