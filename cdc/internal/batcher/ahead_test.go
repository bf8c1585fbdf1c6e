package batcher_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/internal/batcher"
	"github.com/dimflow/dimflow/maxwell"
)

func useCores(t *testing.T, n int) {
	before := runtime.GOMAXPROCS(n)
	t.Cleanup(func() { runtime.GOMAXPROCS(before) })
}

func mixedRecords(random *rand.Rand, n int) (q queue) {
	for i := range n {
		text := fmt.Sprintf(`{"database":"d","table":"t%d","type":"update","data":{"id":%d,"v":"new"},"old":{"v":"old"}}`, random.IntN(3), i)
		r := batcher.Record{Text: []byte(text), At: cdc.Position{Offset: int64(i)}}
		switch random.IntN(400) {
		case 0:
			r.Text = nil
		case 1:
			r.Text = r.Text[:random.IntN(len(text))]
		case 2:
			r.Err = errors.New("too long")
		case 3:
			r.Text = bytes.Replace(r.Text, []byte(`"old":{`), []byte(`"old":{"id":0,`), 1)
		}
		q = append(q, r)
	}
	return q
}

// transcript reads seeded records, with selections that change and records that are taken away.
func transcript(t *testing.T, seed uint64, decoder cdc.Decoder) (lines []string) {
	random, b := rand.New(rand.NewPCG(seed, 0)), batcher.New(decoder)
	defer b.Close()
	layouts := map[string]*cdc.Table{}
	for q := mixedRecords(random, 12_000); len(q) > 0; {
		switch unwanted := fmt.Sprint("t", random.IntN(4)); random.IntN(8) {
		case 0:
			b.Select(cdc.Selection{
				Tables: func(_, table string) bool { return table != unwanted },
				Alone:  func(c *cdc.Change) bool { return c.Changes([]int{0}) },
			})
		case 1:
			from := random.IntN(min(len(q), 1000))
			q = slices.Delete(q, from, min(from+100, len(q)))
		}
		taken, read := b.Fill(q[:min(len(q), random.IntN(3000))])
		q = q[taken:]
		batch := b.Take(len(q) > 0)
		for _, c := range batch.Changes {
			lines = append(lines, fmt.Sprintf("%s %s %s %d %s", c.Table, c.Before.AppendJSON(nil), c.After.AppendJSON(nil), c.Position.Offset, c.Record))
			if known := layouts[c.Table.Name]; known != nil && known != c.Table {
				require.Fail(t, "one layout has two pointers")
			}
			layouts[c.Table.Name] = c.Table
		}
		for _, r := range batch.Rejects {
			lines = append(lines, fmt.Sprintf("%d %s %v", r.Position.Offset, r.Record, r.Err))
		}
		lines = append(lines, fmt.Sprint(taken, read, batch.More))
	}
	return lines
}

func TestManyCoresGiveTheBatchesOfOne(t *testing.T) {
	useCores(t, 4)
	for seed := range uint64(3) {
		serial := struct{ cdc.Decoder }{maxwell.NewDecoder(maxwell.DecoderConfig{})}
		require.Equal(t, transcript(t, seed, serial), transcript(t, seed, maxwell.NewDecoder(maxwell.DecoderConfig{})))
	}
}

func TestTheNextBatchIsDecodedMeanwhileAndNoMore(t *testing.T) {
	useCores(t, 4)
	b, q := batcher.New(maxwell.NewDecoder(maxwell.DecoderConfig{})), mixedRecords(rand.New(rand.NewPCG(1, 0)), 5*batcher.MaxRows)
	var decoded atomic.Int64
	ahead := make(chan struct{})
	b.Select(cdc.Selection{Tables: func(_, _ string) bool {
		if decoded.Add(1) == batcher.MaxRows*3/2 {
			close(ahead)
		}
		return true
	}})
	b.Fill(q)
	<-ahead
	b.Close()
	require.LessOrEqual(t, decoded.Load(), int64(batcher.AheadBatches*batcher.MaxRows))
}

// masking has a Clone only by its embedding, and that clone would not mask.
type masking struct{ *maxwell.Decoder }

func (m masking) Decode(dst []cdc.Change, message []byte, tables cdc.TableFilter) ([]cdc.Change, error) {
	return m.Decoder.Decode(dst, bytes.ReplaceAll(message, []byte("new"), []byte("***")), tables)
}

func TestAWrapperIsNeverPassedOver(t *testing.T) {
	useCores(t, 4)
	b := batcher.New(masking{maxwell.NewDecoder(maxwell.DecoderConfig{})})
	defer b.Close()
	b.Fill(mixedRecords(rand.New(rand.NewPCG(1, 0)), 2000))
	changes := b.Take(false).Changes
	require.NotEmpty(t, changes)
	for _, c := range changes {
		require.Equal(t, "***", c.After.Get("v").String())
	}
}
