package batcher_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/internal/batcher"
)

// letters decodes each i as an insert, each u as an update, and ! as an error.
type letters struct{}

func (letters) Decode(dst []cdc.Change, message []byte, _ cdc.TableFilter) ([]cdc.Change, error) {
	for _, letter := range message {
		switch letter {
		case 'i':
			dst = append(dst, cdc.Change{Op: cdc.OpInsert})
		case 'u':
			dst = append(dst, cdc.Change{Op: cdc.OpUpdate})
		case '!':
			return dst, errors.New("bad")
		}
	}
	return dst, nil
}

func TestAlone(t *testing.T) {
	// A batch is its changes, then + if More is set, then how many records are done.
	for input, want := range map[string]string{
		"i i i":       "ii+2 i3",
		"u i":         "u1 i2",
		"i u u i":     "i1 u2 u3 i4",
		"i i u":       "ii+2 2 u3",
		"! u":         "1 u2",
		"- u":         "1 u2",
		"i iiuiui i":  "i1 ii1 u1 i1 u1 i2 i3",
		"ii ii iu ii": "iiii+2 2 i2 u3 ii4",
	} {
		b := batcher.Batcher{Decoder: letters{}, Selection: cdc.Selection{Alone: func(*cdc.Change) bool { return true }}}
		records, done := strings.Fields(input), 0
		var got []string
		for done < len(records) {
			for end := min(done+2, len(records)); done < end && !b.Full() && b.Add([]byte(records[done]), cdc.Position{}); {
				done++
			}
			batch, text := b.Take(done < len(records)), ""
			for _, c := range batch.Changes {
				require.NotEmpty(t, c.Record)
				text += c.Op.String()[:1]
			}
			if batch.More {
				text += "+"
			}
			got = append(got, text+string(rune('0'+done)))
		}
		require.Equal(t, want, strings.Join(got, " "), input)
	}
}

func TestRewindForgetsHalfARecord(t *testing.T) {
	b := batcher.Batcher{Decoder: letters{}, Selection: cdc.Selection{Alone: func(*cdc.Change) bool { return true }}}
	require.False(t, b.Add([]byte("uu"), cdc.Position{}))
	b.Take(true)
	b.Rewind()
	require.True(t, b.Add([]byte("i"), cdc.Position{}))
	require.Equal(t, cdc.OpInsert, b.Take(false).Changes[0].Op)
}

func TestAllocations(t *testing.T) {
	b, record := batcher.Batcher{Decoder: letters{}}, []byte("i"+strings.Repeat("-", 99))
	allocations := testing.AllocsPerRun(10, func() {
		for !b.Full() {
			b.Add(record, cdc.Position{})
		}
		b.Take(true)
	})
	require.LessOrEqual(t, allocations, 15.0, "for %d changes", batcher.MaxRows)
}
