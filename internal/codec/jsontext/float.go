package jsontext

import (
	"bytes"
	"math"
	"strconv"
)

// AppendFloat appends the fewest digits that give f back at the given size (32
// or 64 bits), in the form of Java's Double.toString: 0.001, 100.0, 1.0E7.
func AppendFloat(dst []byte, f float64, bits int) []byte {
	start := len(dst)
	if size := math.Abs(f); size == 0 || size >= 1e-3 && size < 1e7 {
		return withPoint(strconv.AppendFloat(dst, f, 'f', -1, bits), start)
	}
	dst = appendScientific(dst, f, bits)
	e := bytes.LastIndexByte(dst[start:], 'e')
	if e < 0 {
		return dst // Not finite, which MySQL never stores.
	}
	exponent, _ := strconv.Atoi(string(dst[start+e+1:]))
	return strconv.AppendInt(append(withPoint(dst[:start+e], start), 'E'), int64(exponent), 10)
}

// appendScientific has two rules by which Java prints a digit more.
func appendScientific(dst []byte, f float64, bits int) []byte {
	start := len(dst)
	dst = strconv.AppendFloat(dst, f, 'e', -1, bits)
	point := bytes.IndexByte(dst[start:], '.')
	if point < 0 {
		// It has room for two digits, and takes the closest: 4.9E-324, not 5.0E-324.
		return strconv.AppendFloat(dst[:start], f, 'e', 1, bits)
	}
	if fraction, _ := math.Frexp(f); bits == 32 && math.Abs(fraction) == 0.5 && math.Abs(f) >= 0x1p-126 {
		// At a power of two it allows only the smaller of the gaps to the neighbours.
		for digits := bytes.IndexByte(dst[start:], 'e') - point; ; digits++ {
			if printed, _ := strconv.ParseFloat(string(dst[start:]), 64); math.Abs(printed-f) < math.Abs(f)/(1<<25) {
				break
			}
			dst = strconv.AppendFloat(dst[:start], f, 'e', digits, bits)
		}
	}
	return dst
}

func withPoint(dst []byte, start int) []byte {
	if bytes.IndexByte(dst[start:], '.') < 0 {
		return append(dst, ".0"...)
	}
	return dst
}
