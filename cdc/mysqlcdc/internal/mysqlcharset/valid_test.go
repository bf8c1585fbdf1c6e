package mysqlcharset

import (
	"bytes"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

func TestValidUTF8SeesEveryByte(t *testing.T) {
	for size := range 40 {
		require.True(t, ValidUTF8(bytes.Repeat([]byte("a"), size)))
		for at := range size {
			for _, planted := range []string{"\xff", "\x80", "é", "学"} {
				text := bytes.Repeat([]byte("a"), size)
				copy(text[at:], planted)
				require.Equal(t, utf8.Valid(text), ValidUTF8(text), "%q", text)
			}
		}
	}
}
