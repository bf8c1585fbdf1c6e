package jsontext

import (
	"encoding/binary"
	"math/bits"
)

// AppendInt is strconv.AppendInt in base 10, at eight digits a step.
func AppendInt(dst []byte, n int64) []byte {
	if n < 0 {
		return AppendUint(append(dst, '-'), -uint64(n))
	}
	return AppendUint(dst, uint64(n))
}

// AppendUint is AppendInt for an unsigned number.
func AppendUint(dst []byte, n uint64) []byte {
	switch {
	case n < 10:
		return append(dst, '0'+byte(n))
	case n < 100:
		return append(dst, '0'+byte(n)/10, '0'+byte(n)%10)
	case n >= 1e8:
		return binary.LittleEndian.AppendUint64(AppendUint(dst, n/1e8), eightDigits(n%1e8)|ones*'0')
	}
	digits := eightDigits(n)
	zeros := bits.TrailingZeros64(digits|1<<56) / 8
	dst = binary.LittleEndian.AppendUint64(dst, (digits|ones*'0')>>(8*zeros))
	return dst[:len(dst)-zeros]
}

// eightDigits puts each digit of n in a byte, the first in the lowest. It halves the number
// three times, and each multiplication and shift divides all the parts at once.
func eightDigits(n uint64) uint64 {
	fours := n/1e4 | n%1e4<<32
	hundreds := fours * 10486 >> 20 & 0x0000007F_0000007F
	pairs := hundreds | (fours-100*hundreds)<<16
	tens := pairs * 103 >> 10 & 0x000F_000F_000F_000F
	return tens | (pairs-10*tens)<<8
}
