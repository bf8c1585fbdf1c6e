package rowexpr

import (
	"cmp"
	"math"
	"math/big"
	"math/bits"
	"slices"
	"strconv"
	"strings"
)

const (
	smallDigits = 18  // always fit an int64
	maxDigits   = 500 // of a number's text, and of its exponent; a DOUBLE has up to 325
)

var powers = func() (p [smallDigits + 1]int64) {
	p[0] = 1
	for i := 1; i < len(p); i++ {
		p[i] = 10 * p[i-1]
	}
	return p
}()

// decimal is an integer divided by 10^scale. The integer is in small, which
// costs no allocation, unless it does not fit there.
type decimal struct {
	small int64 // never math.MinInt64, so that it can be negated
	large *big.Int
	scale int32
}

func fromBig(n *big.Int, scale int32) decimal {
	if n.BitLen() < 64 {
		return decimal{small: n.Int64(), scale: scale}
	}
	return decimal{large: n, scale: scale}
}

func (d decimal) big() *big.Int {
	if d.large != nil {
		return d.large
	}
	return big.NewInt(d.small)
}

func bigPower(n int32) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil) }

func isDigit(c byte) bool { return c-'0' <= 9 }

func digitsEnd(s string, i int) int {
	for i < len(s) && isDigit(s[i]) {
		i++
	}
	return i
}

func signEnd(s string, i int) int {
	if i < len(s) && (s[i] == '-' || s[i] == '+') {
		return i + 1
	}
	return i
}

// numberEnd returns the end of the unsigned number at start, or start if there is none.
func numberEnd(s string, start int) int {
	end := digitsEnd(s, start)
	if end < len(s) && s[end] == '.' && digitsEnd(s, end+1) > start+1 {
		end = digitsEnd(s, end+1)
	}
	if end > start && end < len(s) && s[end]|0x20 == 'e' {
		if digits := signEnd(s, end+1); digitsEnd(s, digits) > digits {
			return digitsEnd(s, digits)
		}
	}
	return end
}

// parseDecimal reads all of s. A plain number has no exponent. One that has
// keeps its digits, as Maxwell prints the DECIMAL 0.000000100 as 1.00E-7.
func parseDecimal(s string) (d decimal, plain, ok bool) {
	start := signEnd(s, 0)
	if len(s) > maxDigits || start == len(s) || numberEnd(s, start) < len(s) {
		return d, false, false
	}
	end, fraction, overflows := start, false, false
	for ; end < len(s) && s[end]|0x20 != 'e'; end++ {
		if s[end] == '.' {
			fraction = true
			continue
		} else if fraction {
			d.scale++
		}
		overflows = overflows || d.small >= math.MaxInt64/10
		d.small = 10*d.small + int64(s[end]-'0')
	}
	if overflows {
		n, _ := new(big.Int).SetString(strings.Replace(s[start:end], ".", "", 1), 10)
		d = fromBig(n, d.scale)
	}
	if s[0] == '-' {
		d = d.neg()
	}
	if end == len(s) {
		return d, true, true
	}
	exponent, err := strconv.Atoi(s[end+1:])
	if err != nil || exponent > maxDigits || exponent < -maxDigits {
		return decimal{}, false, false
	}
	d.scale -= int32(exponent)
	return d.round(max(d.scale, 0)), false, true
}

func (d decimal) sign() int {
	if d.large != nil {
		return d.large.Sign()
	}
	return cmp.Compare(d.small, 0)
}

func (d decimal) neg() decimal {
	if d.small = -d.small; d.large != nil {
		d.large = new(big.Int).Neg(d.large)
	}
	return d
}

func magnitude(n int64) uint64 { return uint64(max(n, -n)) }

func (d decimal) mul(e decimal) decimal {
	if high, low := bits.Mul64(magnitude(d.small), magnitude(e.small)); d.large == nil && e.large == nil && high == 0 && low <= math.MaxInt64 {
		return decimal{small: d.small * e.small, scale: d.scale + e.scale}
	}
	return fromBig(new(big.Int).Mul(d.big(), e.big()), d.scale+e.scale)
}

// round returns d at another scale, with halves rounded away from zero.
func (d decimal) round(scale int32) decimal {
	switch more := scale - d.scale; {
	case more == 0:
		return d
	case more > smallDigits:
		return d.mul(decimal{large: bigPower(more), scale: more})
	case more > 0:
		return d.mul(decimal{small: powers[more], scale: more})
	case d.large == nil && more >= -smallDigits:
		unit := powers[-more]
		return decimal{small: d.small/unit + 2*(d.small%unit)/unit, scale: scale}
	default:
		unit := bigPower(-more)
		whole, rest := new(big.Int).QuoRem(d.big(), unit, new(big.Int))
		return fromBig(whole.Add(whole, rest.Quo(rest.Lsh(rest, 1), unit)), scale)
	}
}

func aligned(d, e decimal) (_, _ decimal, small bool) {
	if d.scale < e.scale {
		d = d.round(e.scale)
	} else if d.scale > e.scale {
		e = e.round(d.scale)
	}
	return d, e, d.large == nil && e.large == nil
}

func (d decimal) cmp(e decimal) int {
	d, e, small := aligned(d, e)
	if small {
		return cmp.Compare(d.small, e.small)
	}
	return d.big().Cmp(e.big())
}

func (d decimal) add(e decimal) decimal {
	d, e, small := aligned(d, e)
	if sum := d.small + e.small; small && (sum > d.small) == (e.small > 0) && sum != math.MinInt64 {
		return decimal{small: sum, scale: d.scale}
	}
	return fromBig(new(big.Int).Add(d.big(), e.big()), d.scale)
}

// quo divides by a number that is not zero, and cuts the result off at scale.
func (d decimal) quo(e decimal, scale int32) decimal {
	d = d.round(max(d.scale, e.scale+scale))
	if e = e.round(d.scale - scale); d.large == nil && e.large == nil {
		return decimal{small: d.small / e.small, scale: scale}
	}
	return fromBig(new(big.Int).Quo(d.big(), e.big()), scale)
}

func (d decimal) float() float64 {
	if d.large == nil && magnitude(d.small) < 1<<53 && d.scale <= smallDigits {
		return float64(d.small) / float64(powers[d.scale])
	}
	f, _ := strconv.ParseFloat(string(d.append(nil)), 64)
	return f
}

func (d decimal) append(dst []byte) []byte {
	start := len(dst)
	if d.large != nil {
		dst = d.large.Append(dst, 10)
	} else {
		dst = strconv.AppendInt(dst, d.small, 10)
	}
	if d.scale == 0 {
		return dst
	} else if dst[start] == '-' {
		start++
	}
	for len(dst)-start <= int(d.scale) {
		dst = slices.Insert(dst, start, '0')
	}
	return slices.Insert(dst, len(dst)-int(d.scale), '.')
}
