package mysqlrows

import "github.com/dimflow/dimflow/internal/codec/jsontext"

// A DECIMAL is groups of nine digits in four big-endian bytes, outward from the
// point, with a shorter group at each end. The first bit is set unless the
// number is negative, and then all the bits are inverted.
const groupDigits = 9

var (
	groupSizes  = [groupDigits + 1]int{0, 1, 1, 2, 2, 3, 3, 4, 4, 4}
	powersOfTen = [groupDigits + 1]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9}
)

func validDecimal(precision, scale int) bool { return precision > 0 && scale <= precision }

func decimalSize(precision, scale int) int {
	whole := precision - scale
	return whole/groupDigits*4 + groupSizes[whole%groupDigits] + scale/groupDigits*4 + groupSizes[scale%groupDigits]
}

// appendDecimal takes raw of the size that decimalSize gives.
func appendDecimal(dst, raw []byte, precision, scale int, r *reader) []byte {
	var invert uint64
	if raw[0]&0x80 == 0 {
		dst, invert = append(dst, '-'), ^uint64(0)
	}
	start, sign := len(dst), uint64(0x80)
	group := func(digits int) uint64 {
		size := groupSizes[digits]
		n := (big(raw[:size]) ^ sign<<(8*size-8) ^ invert) & (1<<(8*size) - 1)
		if raw, sign = raw[size:], 0; n >= powersOfTen[digits] {
			r.fail()
		}
		return n
	}
	for left := precision - scale; left > 0; {
		digits := (left-1)%groupDigits + 1
		if n := group(digits); len(dst) > start {
			dst = appendDigits(dst, n, digits)
		} else if n > 0 {
			dst = jsontext.AppendUint(dst, n)
		}
		left -= digits
	}
	if len(dst) == start {
		dst = append(dst, '0')
	}
	if scale > 0 {
		dst = append(dst, '.')
	}
	for left := scale; left > 0; left -= groupDigits {
		digits := min(left, groupDigits)
		dst = appendDigits(dst, group(digits), digits)
	}
	return dst
}

// appendDigits appends the last digits of n, at most nine, with zeros in front.
func appendDigits(dst []byte, n uint64, digits int) []byte {
	dst = append(dst, "000000000"[:digits]...)
	for i := len(dst) - 1; n > 0 && digits > 0; i, digits, n = i-1, digits-1, n/10 {
		dst[i] = '0' + byte(n%10)
	}
	return dst
}
