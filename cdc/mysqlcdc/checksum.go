package mysqlcdc

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
)

// A checkpoint's checksum is two digests: of its layouts, which seldom change, and
// of the rest. A wrong letter in either would give wrong rows, and no error.

// digest is of what valid JSON means, so that a store may reorder or indent it.
func digest(data []byte) string {
	var value any
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	_ = decoder.Decode(&value)
	sum := crc32.NewIEEE()
	_ = json.NewEncoder(sum).Encode(value)
	return fmt.Sprintf("%08x", sum.Sum32())
}

// verifyChecksum accepts a checkpoint with none only if it is from before they had a job id and a checksum.
func verifyChecksum(data []byte, stored *checkpoint) error {
	if stored.Job == "" && stored.Checksum == "" {
		return nil
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(data, &fields); err != nil {
		return err
	}
	delete(fields, "layouts")
	delete(fields, "checksum")
	rest, err := json.Marshal(fields)
	if err == nil && stored.Checksum != digest(stored.Layouts)+digest(rest) {
		err = errors.New("it fails its checksum")
	}
	return err
}
