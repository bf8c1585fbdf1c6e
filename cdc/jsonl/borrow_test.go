package jsonl_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/jsonl"
	"github.com/dimflow/dimflow/maxwell"
)

// hoarder keeps the batches of the source that it wraps.
type hoarder struct {
	cdc.Source
	kept *[][]cdc.Change
}

func (h hoarder) Next(ctx context.Context) (cdc.Batch, error) {
	batch, err := h.Source.Next(ctx)
	*h.kept = append(*h.kept, batch.Changes)
	return batch, err
}

func TestABatchsMemoryIsReusedOnlyIfNobodyMayKeepIt(t *testing.T) {
	const rows = 60_000
	var input strings.Builder
	for id := range rows {
		fmt.Fprintf(&input, `{"database":"d","table":"t","type":"insert","data":{"id":%d}}`+"\n", id)
	}
	for _, keeper := range []string{"none", "a wrapper", "RunConfig.Write"} {
		file, err := jsonl.NewSource(strings.NewReader(input.String()), jsonl.SourceConfig{Decoder: maxwell.NewDecoder(maxwell.DecoderConfig{})})
		require.NoError(t, err)
		var kept [][]cdc.Change
		source, config, memories, batches := cdc.Source(file), cdc.RunConfig{}, map[*cdc.Change]bool{}, 0
		switch keeper {
		case "a wrapper":
			source = hoarder{file, &kept}
		case "RunConfig.Write":
			config.Write = func(_ context.Context, batch cdc.Batch) error { kept = append(kept, batch.Changes); return nil }
		}
		sink := cdc.SinkFunc(func(_ context.Context, changes []cdc.Change) error {
			memories[&changes[0]], batches = true, batches+1
			return nil
		})
		require.NoError(t, cdc.Run(t.Context(), source, sink, config))
		require.NoError(t, file.Close())
		if keeper == "none" {
			assert.Less(t, len(memories), batches)
			continue
		}
		id := int64(0)
		for _, changes := range kept {
			for _, c := range changes {
				require.Equal(t, cdc.Int(id), c.After.Value(0), keeper)
				id++
			}
		}
		assert.EqualValues(t, rows, id, keeper)
	}
}
