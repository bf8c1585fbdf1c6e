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

// cutValue returns the first value of a record that has lost its mark, and the rest. Both share its memory.
func cutValue(record string) (cdc.Value, string) {
	end := 5 + int(uint32(record[4])<<24|uint32(record[3])<<16|uint32(record[2])<<8|uint32(record[1]))
	return cdc.NewValue(cdc.Kind(record[0]), record[5:end]), record[end:]
}

// unpack sets values to those of a record.
func unpack(record string, values []cdc.Value) {
	record = record[1:]
	for i := range values {
		values[i], record = cutValue(record)
	}
}

// unpackTo puts each value of a record in its slot of a frame, unless that is negative.
func unpackTo(frame []cdc.Value, slots []int, record string) {
	record = record[1:]
	for _, slot := range slots {
		var v cdc.Value
		if v, record = cutValue(record); slot >= 0 {
			frame[slot] = v
		}
	}
}
