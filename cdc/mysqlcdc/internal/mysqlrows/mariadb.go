package mysqlrows

import (
	"bytes"
	"compress/flate"
	"compress/zlib"
	"encoding/hex"
	"io"
	"net/netip"
	"strconv"

	"github.com/dimflow/dimflow/cdc"
)

// inflateEvent unpacks the rows of a compressed event.
func inflateEvent(data []byte) (rows []byte, broken bool) {
	r := reader{data: data}
	rows = inflate(&r, int(r.little(1)&7), true)
	return rows, r.broken
}

// inflateValue unpacks the value of a COMPRESSED column, which is stored plain if that is shorter.
func inflateValue(raw []byte, outer *reader) []byte {
	if len(raw) == 0 {
		return nil
	}
	header, r := raw[0], reader{data: raw[1:]}
	if header>>4 == 0 {
		return r.data
	}
	value := inflate(&r, int(header&7), header&8 == 0)
	if r.broken {
		outer.fail()
	}
	return value
}

// inflate reads a size, and then a stream that must give so many bytes.
func inflate(r *reader, sizeBytes int, hasZlibHeader bool) []byte {
	const maxSize = 1 << 30 // the largest max_allowed_packet
	size := big(r.take(sizeBytes))
	var stream io.Reader
	var err error
	if hasZlibHeader {
		stream, err = zlib.NewReader(bytes.NewReader(r.data))
	} else {
		stream = flate.NewReader(bytes.NewReader(r.data))
	}
	if err != nil || size > maxSize {
		r.fail()
		return nil
	}
	data, err := io.ReadAll(io.LimitReader(stream, int64(size)))
	if err != nil || uint64(len(data)) != size {
		r.fail()
	}
	return data
}

// appendAddress appends a UUID, an INET4 or an INET6, whose last zero bytes may be missing.
func appendAddress(dst, raw []byte, t cdc.Type) []byte {
	var b [16]byte
	copy(b[:], raw)
	switch t {
	case cdc.TypeInet4:
		return netip.AddrFrom4([4]byte(b[:])).AppendTo(dst)
	case cdc.TypeInet6:
		return appendInet6(dst, b)
	default:
		dst = hex.AppendEncode(dst, b[:4])
		for _, part := range [...][]byte{b[4:6], b[6:8], b[8:10], b[10:]} {
			dst = hex.AppendEncode(append(dst, '-'), part)
		}
		return dst
	}
}

// appendInet6 differs from netip as MariaDB does: it shortens even one zero
// group, and prints an address that starts with 96 zero bits as IPv4.
func appendInet6(dst []byte, b [16]byte) []byte {
	group := func(i int) uint64 { return big(b[2*i : 2*i+2]) }
	gap, gapSize := -1, 0
	for i, run := 0, 0; i < 8; i++ {
		if run++; group(i) != 0 {
			run = 0
		} else if run > gapSize {
			gap, gapSize = i+1-run, run
		}
	}
	for i := 0; i < 8; i++ {
		switch {
		case i == gap:
			if i == 0 {
				dst = append(dst, ':')
			}
			dst, i = append(dst, ':'), i+gapSize-1
		case i == 6 && gap == 0 && (gapSize == 6 || gapSize == 5 && group(5) == 0xFFFF):
			return netip.AddrFrom4([4]byte(b[12:])).AppendTo(dst)
		default:
			if dst = strconv.AppendUint(dst, group(i), 16); i < 7 {
				dst = append(dst, ':')
			}
		}
	}
	return dst
}
