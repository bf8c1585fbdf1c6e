// Package rowkey makes one map key of a key's several parts.
package rowkey

import "encoding/binary"

// Append adds a part to key. Its length goes first, so that two keys are equal
// only if all their parts are.
func Append[Text string | []byte](key []byte, part Text) []byte {
	return append(binary.AppendUvarint(key, uint64(len(part))), part...)
}

// Of returns the key that [Append] makes of parts.
func Of(parts []string) string {
	key := make([]byte, 0, 64)
	for _, part := range parts {
		key = Append(key, part)
	}
	return string(key)
}
