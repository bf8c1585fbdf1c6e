package jsonl

import (
	"bytes"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/internal/deadletter"
)

// maxWraps bounds how often a record can have failed a replay and still be read.
const maxWraps = 16

// DeadLetterDecoder returns a decoder that takes the original record out of a
// dead letter, and decodes it with inner. With it this package's source reads a
// file of dead letters, and package kafkacdc's a topic of them.
//
// A dead letter is older than whatever the stream has delivered since. Use its
// change to find the row to repair: writing it as it is may undo a newer one.
func DeadLetterDecoder(inner cdc.Decoder) cdc.Decoder { return unwrapper{inner} }

type unwrapper struct{ inner cdc.Decoder }

func (u unwrapper) Decode(dst []cdc.Change, message []byte, tables cdc.TableFilter) ([]cdc.Change, error) {
	// A letter that fails its replay becomes the record of another.
	for wraps := 0; wraps == 0 || (wraps < maxWraps && bytes.HasPrefix(message, []byte(deadletter.Prefix))); wraps++ {
		var err error
		if message, err = deadletter.Record(message); err != nil {
			return dst, err
		}
	}
	return u.inner.Decode(dst, message, tables)
}
