package mysqlrows

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"strconv"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlcharset"
	"github.com/dimflow/dimflow/internal/codec/jsontext"
)

// field is how to read one column, worked out once for all its rows.
type field struct {
	wire        byte
	kind        cdc.Kind
	columnType  cdc.Type
	unsigned    bool
	verbatim    bool   // its bytes are its text, if they are well formed
	copied      bool   // a result's cell is its text, but for leading zeros
	shortLength uint16 // if it is verbatim and its length takes two bytes or one, the mask of that
	size        int    // of a value, if that is fixed
	prefix      int    // the size of a value's length, if it is not
	length      int
	scale       int
	jsonIndex   int
	decode      mysqlcharset.Decode // for text
	labels      []string
	name        string
}

func columnField(c *cdc.Column) (field, error) {
	f := field{
		kind: c.Type.Kind(), columnType: c.Type, unsigned: c.Unsigned,
		length: c.Length, scale: c.Scale, labels: c.Labels, name: c.Name,
	}
	if c.Type == cdc.TypeUnknown {
		return f, fmt.Errorf("column %s has a type that this release cannot read", c.Name)
	}
	if c.Type >= cdc.TypeChar && c.Type <= cdc.TypeLongText {
		if f.decode = mysqlcharset.Decoder(c.Charset); f.decode == nil {
			return f, fmt.Errorf("column %s has the character set %q, which this release cannot read: convert it to utf8mb4", c.Name, c.Charset)
		}
		f.verbatim = mysqlcharset.IsUTF8(c.Charset)
	}
	return f, nil
}

var fixedSizes = map[byte]int{
	wireTiny: 1, wireShort: 2, wireInt24: 3, wireLong: 4, wireLongLong: 8, wireFloat: 4, wireDouble: 8, wireYear: 1, wireDate: 3,
	wireTime: 3, wireDateTime: 8, wireTimestamp: 4, wireTime2: 3, wireDateTime2: 5, wireTimestamp2: 4,
}

func newField(w *wireColumn, c *cdc.Column) (field, error) {
	f, err := columnField(c)
	f.wire, f.size = w.kind, fixedSizes[w.kind]
	f.verbatim = f.verbatim && c.Type != cdc.TypeChar && (w.kind == wireVarChar || w.kind == wireBlob)
	switch w.kind {
	case wireTime2, wireDateTime2, wireTimestamp2, wireTimestamp:
		f.size += (f.scale + 1) / 2
	case wireTime:
		f.size = [...]int{3, 4, 4, 5, 5, 5, 6}[f.scale]
	case wireDateTime:
		f.size = [...]int{8, 6, 6, 7, 7, 7, 8}[f.scale]
	case wireDecimal:
		f.size = decimalSize(w.size, w.scale)
	case wireBit:
		f.size = bitmapSize(w.size)
	case wireEnum, wireSet:
		if f.size = w.size; w.labels != nil && w.collation != "" {
			f.labels = w.column().Labels
		}
	case wireString, wireVarChar, wireCompressedVarChar:
		if f.length, f.prefix = w.size, 1; w.size > 255 {
			f.prefix = 2
		}
	case wireBlob, wireCompressedBlob, wireGeometry, wireJSON, wireVector:
		f.prefix = w.size
	}
	if f.verbatim && (f.prefix == 1 || f.prefix == 2) {
		f.shortLength = uint16(1<<(8*f.prefix) - 1)
	}
	return f, err
}

// take returns the bytes of the next value.
func (f *field) take(r *reader) []byte {
	size := f.size
	switch data := r.data; {
	case f.prefix == 0:
	case f.prefix == 2 && len(data) >= 2:
		size, r.data = int(binary.LittleEndian.Uint16(data)), data[2:]
	default:
		size = int(r.little(f.prefix))
	}
	return r.take(size)
}

// append appends the text of any value but JSON. It fails r if raw is no such value.
func (f *field) append(dst, raw []byte, r *reader) []byte {
	switch f.wire {
	case wireTiny, wireShort, wireInt24, wireLong, wireLongLong:
		if f.unsigned {
			return jsontext.AppendUint(dst, little(raw))
		}
		spare := 64 - 8*len(raw)
		return jsontext.AppendInt(dst, int64(little(raw)<<spare)>>spare)
	case wireCompressedVarChar, wireCompressedBlob:
		raw = inflateValue(raw, r)
		fallthrough
	case wireVarChar, wireBlob, wireGeometry, wireVector, wireString:
		return f.appendString(dst, raw)
	case wireDecimal:
		return appendDecimal(dst, raw, f.length, f.scale, r)
	case wireFloat:
		return appendFloat(dst, float64(math.Float32frombits(binary.LittleEndian.Uint32(raw))), 32, r)
	case wireDouble:
		return appendFloat(dst, math.Float64frombits(binary.LittleEndian.Uint64(raw)), 64, r)
	case wireBit:
		return strconv.AppendUint(dst, big(raw), 10)
	case wireYear:
		if raw[0] == 0 {
			return append(dst, '0')
		}
		return strconv.AppendUint(dst, 1900+uint64(raw[0]), 10)
	case wireEnum, wireSet:
		return f.appendLabels(dst, little(raw), r)
	default:
		return f.appendTemporal(dst, raw)
	}
}

func (f *field) appendString(dst, raw []byte) []byte {
	switch {
	case f.decode != nil && f.columnType == cdc.TypeChar:
		start := len(dst)
		dst = f.decode(dst, raw)
		return dst[:start+len(bytes.TrimRight(dst[start:], " "))]
	case f.decode != nil:
		return f.decode(dst, raw)
	case f.wire != wireString:
		return append(dst, raw...)
	case f.columnType == cdc.TypeBinary:
		// The binlog leaves out the zeros at the end.
		return append(append(dst, raw...), make([]byte, max(0, f.length-len(raw)))...)
	default:
		return appendAddress(dst, raw, f.columnType)
	}
}

func appendFloat(dst []byte, f float64, bits int, r *reader) []byte {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		r.fail()
	}
	return jsontext.AppendFloat(dst, f, bits)
}

// appendLabels takes an ENUM's index, where 0 is the empty string, or a SET's bits.
func (f *field) appendLabels(dst []byte, n uint64, r *reader) []byte {
	if f.columnType == cdc.TypeEnum {
		if n > uint64(len(f.labels)) {
			r.fail()
		} else if n > 0 {
			dst = append(dst, f.labels[n-1]...)
		}
		return dst
	}
	for start, i := len(dst), 0; n != 0; i, n = i+1, n>>1 {
		if i == len(f.labels) {
			r.fail()
			break
		}
		if n&1 != 0 {
			if len(dst) > start {
				dst = append(dst, ',')
			}
			dst = append(dst, f.labels[i]...)
		}
	}
	return dst
}
