// Package mysqlrows turns the bytes of MySQL's rows into [cdc.Row] values. A
// [Decoder] reads the binlog's rows events and a [Scanner] a snapshot's result
// rows, and both give the same value for the same stored data. The package also
// writes values back as SQL, to page through a table and to look rows up.
package mysqlrows

import (
	"encoding/binary"
	"errors"
)

var errDamaged = errors.New("the data is cut short or damaged")

// reader reads past the end as zeros, and notes that it did.
type reader struct {
	data   []byte
	broken bool
}

func (r *reader) fail() { r.data, r.broken = nil, true }

func (r *reader) take(n int) []byte {
	if uint(n) > uint(len(r.data)) {
		r.fail()
		return nil
	}
	taken := r.data[:n]
	r.data = r.data[n:]
	return taken
}

func (r *reader) little(n int) uint64 { return little(r.take(n)) }

func little(data []byte) (n uint64) {
	switch len(data) {
	case 8:
		return binary.LittleEndian.Uint64(data)
	case 4:
		return uint64(binary.LittleEndian.Uint32(data))
	}
	for i := len(data) - 1; i >= 0; i-- {
		n = n<<8 | uint64(data[i])
	}
	return n
}

func big(data []byte) (n uint64) {
	for _, b := range data {
		n = n<<8 | uint64(b)
	}
	return n
}

// packed reads the protocol's length-encoded integer, which is never negative.
func (r *reader) packed() int {
	n := r.little(1)
	switch n {
	case 0xFC:
		n = r.little(2)
	case 0xFD:
		n = r.little(3)
	case 0xFE:
		n = r.little(8)
	}
	return int(min(n, 1<<31-1))
}

func (r *reader) packedBytes() []byte { return r.take(r.packed()) }

func bit(bitmap []byte, i int) bool { return bitmap[i>>3]&(1<<(i&7)) != 0 }

func bitmapSize(bits int) int { return (bits + 7) / 8 }
