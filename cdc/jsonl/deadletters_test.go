package jsonl_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/internal/deadletter"
	"github.com/dimflow/dimflow/cdc/jsonl"
)

var errRefused = errors.New("refused")

// put appends to a file of dead letters, and returns what it then holds.
func put(t *testing.T, path string, rejects ...*cdc.Reject) []byte {
	letters, err := jsonl.OpenDeadLetters(path)
	require.NoError(t, err)
	defer letters.Close()
	require.NoError(t, letters.Put(t.Context(), rejects))
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return text
}

func replay(t *testing.T, text []byte) ([]string, cdc.Rejects) {
	return readAll(t, open(t, bytes.NewReader(text), jsonl.SourceConfig{Decoder: jsonl.DeadLetterDecoder(newDecoder())}))
}

// recorder is a decoder that keeps what it is given.
type recorder struct{ messages []string }

func (r *recorder) Decode(dst []cdc.Change, message []byte, _ cdc.TableFilter) ([]cdc.Change, error) {
	r.messages = append(r.messages, string(message))
	return dst, nil
}

func TestDeadLettersOfVersion1(t *testing.T) {
	fixture, err := os.ReadFile("testdata/dead-letters-v1.jsonl")
	require.NoError(t, err)
	originals := []string{`{"database":"d","table":"t","type":"insert","data":{"id":1,"v":"学科\n"}}`, "\xd1\xa7\xbf\xc6"}

	var inner recorder
	_, rejects := readAll(t, open(t, bytes.NewReader(fixture), jsonl.SourceConfig{Decoder: jsonl.DeadLetterDecoder(&inner)}))
	require.Empty(t, rejects)
	require.Equal(t, originals, inner.messages)

	require.Equal(t, strings.ReplaceAll(string(fixture), "\r\n", "\n"), string(put(t, filepath.Join(t.TempDir(), "dead"),
		&cdc.Reject{Position: cdc.Position{Medium: cdc.InTopic, Name: "topic_db", Partition: 2, Offset: 7}, Record: []byte(originals[0]), Err: errRefused},
		&cdc.Reject{Position: cdc.Position{Medium: cdc.InFile, Name: "input", Offset: 3}, Record: []byte(originals[1]), Err: errRefused},
	)))
}

func TestDeadLettersAfterATornLine(t *testing.T) {
	path := filepath.Join(t.TempDir(), "dead")
	a, b := &cdc.Reject{Record: []byte(insert("a")), Err: errRefused}, &cdc.Reject{Record: []byte(insert("b")), Err: errRefused}
	whole := put(t, path, a, b)
	for _, kept := range []int{1, 30, len(whole)/2 - 2} {
		require.NoError(t, os.WriteFile(path, whole[:len(whole)/2+kept], 0o600))
		lines, rejects := replay(t, put(t, path, b))
		require.Equal(t, []string{"1:a", "3:b"}, lines)
		require.Len(t, rejects, 1)
		require.ErrorContains(t, rejects, "the dead letter is cut short")
	}
}

func TestReplay(t *testing.T) {
	letter := deadletter.Append(nil, &cdc.Reject{Record: []byte(insert("a")), Err: errRefused})
	lines, _ := replay(t, deadletter.Append(nil, &cdc.Reject{Record: letter, Err: errRefused}))
	require.Equal(t, []string{"1:a"}, lines, "a letter that failed a replay before")

	for text, want := range map[string]string{
		insert("a"):                 "not a dead letter",
		`{"version":2,"record":{}}`: "upgrade",
		`{"version":1,"encoding":"hex","record":"00"}`: "not base64",
	} {
		_, rejects := replay(t, []byte(text))
		require.ErrorContains(t, rejects, want)
	}
}

func TestDeadLettersInAMissingFolder(t *testing.T) {
	_, err := jsonl.OpenDeadLetters(filepath.Join(t.TempDir(), "missing", "dead"))
	require.ErrorIs(t, err, os.ErrNotExist)
}

func FuzzDeadLetterKeepsEveryByte(f *testing.F) {
	for _, seed := range []string{"", "\x00\n\"\\\u2028\uFFFD", "\xff", "\xed\xa0\x80", `\ud800`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, record []byte) {
		_, _ = deadletter.Record(record)
		letter := deadletter.Append(nil, &cdc.Reject{Record: record, Err: errors.New(string(record))})
		require.False(t, slices.Contains(letter, '\n'))
		back, err := deadletter.Record(letter)
		require.NoError(t, err)
		require.Equal(t, string(record), string(back))
	})
}
