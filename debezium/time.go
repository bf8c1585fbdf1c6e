package debezium

import (
	"encoding/binary"
	"strconv"
	"strings"
	"time"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/codec/jsontext"
)

const (
	microsPerSecond = 1_000_000
	microsPerDay    = 24 * 60 * 60 * microsPerSecond
)

// number reads digits. It is negative if there are none, or anything else.
func number(digits string) int {
	n := 0
	for i := range len(digits) {
		if digits[i]-'0' > 9 {
			return -1
		}
		n = n*10 + int(digits[i]-'0')
	}
	if digits == "" || len(digits) > 9 {
		return -1
	}
	return n
}

func pair(text string) (_ int, ok bool) {
	tens, units := text[0]-'0', text[1]-'0'
	return int(tens)*10 + int(units), max(tens, units) <= 9
}

// threePairs reads text such as 15:04:05 as one word, whatever its separators.
func threePairs(text string) (first, second, third int, ok bool) {
	const ones, digitsOnly = 0x0101010101010101, 0xFFFF00FFFF00FFFF
	digits := (binary.LittleEndian.Uint64([]byte(text[:8])) ^ ones*'0') & digitsOnly
	pairs := digits*10 + digits>>8
	return int(uint8(pairs)), int(uint8(pairs >> 24)), int(uint8(pairs >> 48)), (digits|(digits+ones*(0x80-10)))&(ones*0x80) == 0
}

// parseClock reads H:MM:SS, with any hours and up to six digits of fraction.
func parseClock(text string) (micros int64, ok bool) {
	if len(text) == len(time.TimeOnly) && text[2] == ':' {
		hours, minutes, seconds, ok := threePairs(text)
		return int64(hours*3600+minutes*60+seconds) * microsPerSecond, ok
	}
	colon := strings.IndexByte(text, ':')
	if colon < 0 || len(text) < colon+len(":04:05") {
		return 0, false
	}
	hours, minutes, seconds := number(text[:colon]), number(text[colon+1:colon+3]), number(text[colon+4:colon+6])
	fraction := 0
	if rest := text[colon+6:]; len(rest) > len(".999999") {
		return 0, false
	} else if rest != "" {
		fraction = number(rest[1:])
		for range len(".999999") - len(rest) {
			fraction *= 10
		}
	}
	return (int64(hours)*3600+int64(minutes*60+seconds))*microsPerSecond + int64(fraction), hours|minutes|seconds|fraction >= 0
}

// parseDate reads a date, or a date and time, as microseconds since 1970. It
// is inCalendar unless it has a zero part, or is a day such as February 31.
func parseDate(text string) (micros int64, inCalendar, ok bool) {
	if len(text) < len(time.DateOnly) {
		return 0, false, false
	}
	century, centuryOK := pair(text[:2])
	year, month, day, ok := threePairs(text[2:10])
	if year, ok = year+100*century, ok && centuryOK; ok && len(text) > len(time.DateOnly) {
		micros, ok = parseClock(text[len(time.DateOnly)+1:])
	}
	if !ok || month < 1 || month > 12 || day < 1 {
		return micros, false, ok
	}
	days := daysTo(year, month) + day - 1
	return int64(days)*microsPerDay + micros, day <= 28 || days < daysTo(year, month+1), ok
}

// daysTo returns the days from 1970 to the first of a month, which may be the 13th. It
// counts years from March, so that a leap day is a year's last, and 400 years early to stay positive.
func daysTo(year, month int) int {
	const daysTo1970 = 146_097 + 719_468
	y, m := uint32(year+400), uint32(month+9)
	if m >= 12 {
		m -= 12
	} else {
		y--
	}
	return int(365*y+y/4-y/100+y/400+(153*m+2)/5) - daysTo1970
}

// parseTime reads MySQL's text, or that of time.precision.mode=isostring, whose
// "Z" stands for no zone. A TIME is in microseconds, and a date in those since 1970.
func parseTime(kind cdc.Kind, text string) (micros int64, ok bool) {
	if text = strings.TrimSuffix(text, "Z"); kind != cdc.KindTime {
		micros, inCalendar, ok := parseDate(text)
		return micros, ok && inCalendar
	}
	text, negative := strings.CutPrefix(text, "-")
	if micros, ok = parseClock(text); negative {
		micros = -micros
	}
	return micros, ok
}

// printSinceEpoch follows Debezium's rule for a date that is not in the
// calendar: null if the column allows that, and otherwise the epoch.
func printSinceEpoch(unit int64) printer {
	return func(dst []byte, c *cdc.Column, v cdc.Value) ([]byte, bool) {
		micros, inCalendar, ok := parseDate(v.String())
		switch {
		case inCalendar:
			return jsontext.AppendInt(dst, micros/unit), ok
		case c.NotNull:
			return append(dst, '0'), ok
		default:
			return append(dst, "null"...), ok
		}
	}
}

func printDuration(dst []byte, _ *cdc.Column, v cdc.Value) ([]byte, bool) {
	micros, ok := parseTime(cdc.KindTime, v.String())
	return strconv.AppendInt(dst, micros, 10), ok
}

// printInstant prints ISO 8601 in UTC, with no zeros at the fraction's end.
func printInstant(dst []byte, c *cdc.Column, v cdc.Value) ([]byte, bool) {
	text := v.String()
	_, inCalendar, ok := parseDate(text)
	switch {
	case !ok || len(text) < len(time.DateTime):
		return dst, false
	case !inCalendar && c.NotNull:
		return append(dst, `"1970-01-01T00:00:00Z"`...), true
	case !inCalendar:
		return append(dst, "null"...), true
	case len(text) > len(time.DateTime):
		text = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
	}
	dst = append(append(append(dst, '"'), text[:len(time.DateOnly)]...), 'T')
	return append(append(dst, text[len(time.DateOnly)+1:]...), `Z"`...), true
}

// anyDigits stands for a column whose fraction's length is not known.
const anyDigits = -1

// appendClock appends a time of day or a duration that is not negative, as
// MySQL does. With anyDigits it takes 0, 3 or 6, the fewest that lose nothing.
func appendClock(dst []byte, micros int64, digits int) []byte {
	seconds, fraction := micros/microsPerSecond, micros%microsPerSecond
	if seconds < 10*3600 {
		dst = append(dst, '0')
	}
	minute, second := byte(seconds/60%60), byte(seconds%60)
	dst = append(strconv.AppendInt(dst, seconds/3600, 10), ':', '0'+minute/10, '0'+minute%10, ':', '0'+second/10, '0'+second%10)
	if digits == anyDigits || fraction%[...]int64{1e6, 1e5, 1e4, 1e3, 100, 10, 1}[digits] != 0 {
		switch {
		case fraction%1000 != 0:
			digits = 6
		case fraction != 0:
			digits = 3
		}
	}
	if digits <= 0 {
		return dst
	}
	point := len(dst)
	dst = strconv.AppendInt(dst, microsPerSecond+fraction, 10)
	dst[point] = '.'
	return dst[:point+1+digits]
}

// appendDateTime appends the date of t, which is in UTC, and then its time of day.
func appendDateTime(dst []byte, t time.Time, digits int) []byte {
	micros := (t.UnixMicro()%microsPerDay + microsPerDay) % microsPerDay
	return appendClock(append(t.AppendFormat(dst, time.DateOnly), ' '), micros, digits)
}
