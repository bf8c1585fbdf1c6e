package reference

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
)

// Decode returns the changes in messages, which must be sound.
func Decode(t testing.TB, decoder cdc.Decoder, messages ...string) (changes []cdc.Change) {
	t.Helper()
	for _, message := range messages {
		var err error
		for again := true; again; again = cdc.IsRetryable(err) {
			changes, err = decoder.Decode(changes, []byte(message), nil)
		}
		require.NoError(t, err, message)
	}
	return changes
}

// Encode returns the messages of changes.
func Encode(t testing.TB, encoder cdc.Encoder, changes ...cdc.Change) (messages []string) {
	t.Helper()
	for i := range changes {
		text, err := encoder.Append([]byte("kept"), &changes[i])
		require.NoError(t, err)
		added, kept := strings.CutPrefix(string(text), "kept")
		require.True(t, kept, "the encoder changed what its buffer held")
		if added != "" {
			messages = append(messages, strings.Split(added, "\n")...)
		}
	}
	return messages
}

// Describe returns each change as its operation, its table and its images.
func Describe(changes []cdc.Change) (lines []string) {
	for _, c := range changes {
		line := c.Op.String() + " " + strings.TrimSuffix(c.Table.String(), ".")
		for _, row := range []cdc.Row{c.Before, c.After} {
			if !row.IsZero() {
				line += " " + string(row.AppendJSON(nil))
			}
		}
		lines = append(lines, line)
	}
	return lines
}

// Fuzz checks a decoder on any input: it takes only JSON, its result does not
// depend on earlier messages or on the message's memory, and every change that
// it gives has a valid message in each encoder.
func Fuzz(f *testing.F, newDecoder func() cdc.Decoder, seeds []string, encoders ...cdc.KeyEncoder) {
	for _, seed := range seeds {
		f.Add([]byte(seed))
	}
	used := newDecoder()
	f.Fuzz(func(t *testing.T, message []byte) {
		want, wantErr := newDecoder().Decode(nil, message, nil)
		lent := append([]byte(nil), message...)
		changes, err := used.Decode(nil, lent, nil)
		clear(lent)
		require.Equal(t, wantErr, err)
		require.Equal(t, Describe(want), Describe(changes))
		require.True(t, len(changes) == 0 || err == nil && json.Valid(message))
		for _, encoder := range encoders {
			for _, text := range Encode(t, encoder, changes...) {
				require.True(t, json.Valid([]byte(text)), text)
			}
			for i := range changes {
				key, err := encoder.AppendKey(nil, &changes[i])
				require.NoError(t, err)
				require.True(t, len(key) == 0 || json.Valid(key), "%s", key)
			}
		}
	})
}
