package phoenix_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/testenv"
	"github.com/dimflow/dimflow/internal/testenv/storerows"
	"github.com/dimflow/dimflow/phoenix"
)

func BenchmarkApply(b *testing.B) {
	store := newSchema(testenv.Phoenix(b)).open(b, phoenix.Config{})
	storerows.BenchmarkApply(b, store, func(writes []dim.Write) { storerows.Apply(b, store, writes...) })
}

// BenchmarkApplyOneRow is the latency of a stream of single changes, as the job writes them and with no fence.
func BenchmarkApplyOneRow(b *testing.B) {
	store := newSchema(testenv.Phoenix(b)).open(b, phoenix.Config{})
	storerows.Define(b, store, storerows.Users)
	for name, fence := range map[string]*dim.Fence{"fenced": {Shares: []string{"job"}}, "plain": nil} {
		b.Run(name, func(b *testing.B) {
			for n := 0; b.Loop(); n++ {
				_, err := store.Apply(dim.WithFence(b.Context(), fence), storerows.UserWrites(n, 1))
				require.NoError(b, err)
			}
		})
	}
}
