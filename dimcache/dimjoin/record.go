package dimjoin

import (
	"encoding/binary"

	"github.com/dimflow/dimflow/cdc"
)

// A record is a row as the state stores it: this mark, so that none is empty, and
// then for each value its kind, the length of its text in four bytes, and the text.
const recordMark = 1

func appendValue(record []byte, v cdc.Value) []byte {
	record = binary.LittleEndian.AppendUint32(append(record, byte(v.Kind())), uint32(len(v.String())))
	return append(record, v.String()...)
}

// unpack sets values to those of a record, whose memory they share.
func unpack(record string, values []cdc.Value) {
	record = record[1:]
	for i := range values {
		end := 5 + int(binary.LittleEndian.Uint32([]byte(record[1:5])))
		values[i], record = cdc.NewValue(cdc.Kind(record[0]), record[5:end]), record[end:]
	}
}
