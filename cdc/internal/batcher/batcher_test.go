package batcher_test

import (
	"errors"
	"slices"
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

// queue is a source's records.
type queue []batcher.Record

func queueOf(records ...string) (q queue) {
	for i, text := range records {
		q = append(q, batcher.Record{Text: []byte(text), At: cdc.Position{Offset: int64(i)}})
	}
	return q
}

func (q queue) Len() int                { return len(q) }
func (q queue) Due() int                { return len(q) }
func (q queue) At(i int) batcher.Record { return q[i] }

func allAlone() *batcher.Batcher {
	b := batcher.New(letters{})
	b.Select(cdc.Selection{Alone: func(*cdc.Change) bool { return true }})
	return b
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
		b := allAlone()
		records, done := queueOf(strings.Fields(input)...), 0
		var got []string
		for done < len(records) {
			taken, _ := b.Fill(records[done:min(done+2, len(records))])
			done += taken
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
	b := allAlone()
	taken, _ := b.Fill(queueOf("uu"))
	require.Zero(t, taken)
	b.Take(true)
	b.Rewind()
	taken, _ = b.Fill(queueOf("i"))
	require.Equal(t, 1, taken)
	require.Equal(t, cdc.OpInsert, b.Take(false).Changes[0].Op)
}

func TestAllocations(t *testing.T) {
	b, records := batcher.New(letters{}), queueOf(slices.Repeat([]string{"i" + strings.Repeat("-", 99)}, batcher.MaxRows)...)
	allocations := testing.AllocsPerRun(10, func() {
		b.Fill(&records)
		b.Take(true)
	})
	require.LessOrEqual(t, allocations, 15.0, "for %d changes", batcher.MaxRows)
}
