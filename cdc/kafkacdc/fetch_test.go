package kafkacdc_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/sample"
)

// buffers notes the most bytes that franz-go has held unpacked, which is one fetch for each broker.
type buffers struct{ now, peak atomic.Int64 }

func (b *buffers) OnFetchRecordBuffered(r *kgo.Record) {
	b.peak.Store(max(b.peak.Load(), b.now.Add(int64(len(r.Value)))))
}

// OnFetchBatchRead comes before a fetch's records. The hook for those that are
// let go can come after the next fetch's, and so would count two at once.
func (b *buffers) OnFetchBatchRead(kgo.BrokerMetadata, string, int32, kgo.FetchBatchMetrics) {
	b.now.Store(0)
}

func TestFetchesOfACompressedTopicStaySmall(t *testing.T) {
	t.Parallel()
	k := newTopic(t, 1)
	values := make([]string, 4000)
	for id := range values {
		values[id] = fmt.Sprintf(`{"database":"d","table":"t","type":"insert","data":{"id":%d,"v":"%s"}}`, id, noise(100)+strings.Repeat("x", 5000))
	}
	k.sendBy(k.newClient(kgo.ProducerBatchCompression(kgo.ZstdCompression())), 0, values...)

	var sized, fixed buffers
	require.Len(t, k.drain(noGroup, options(kgo.WithHooks(&sized))), len(values))
	require.Less(t, sized.peak.Load(), int64(6<<20))
	k.drain(noGroup, options(kgo.WithHooks(&fixed), kgo.FetchMaxBytes(1<<20)))
	require.Greater(t, fixed.peak.Load(), int64(12<<20), "a user's own size holds")
}

var discard = cdc.SinkFunc(func(context.Context, []cdc.Change) error { return nil })

func BenchmarkSource(b *testing.B) {
	lines := slices.Repeat(strings.Split(strings.TrimSpace(sample.Changes), "\n"), 500)
	for name, codec := range map[string]kgo.CompressionCodec{"plain": kgo.NoCompression(), "zstd": kgo.ZstdCompression()} {
		b.Run(name, func(b *testing.B) {
			k := newTopic(b, 1)
			k.sendBy(k.newClient(kgo.ProducerBatchCompression(codec)), 0, lines...)
			for b.Loop() {
				source := k.source(noGroup, once)
				source.Select(cdc.Selection{Tables: func(_, table string) bool { return table == "user_info" }})
				require.NoError(b, cdc.Run(b.Context(), source, discard, cdc.RunConfig{}))
				require.EqualValues(b, len(lines), source.Stats().Records)
				require.NoError(b, source.Close())
			}
			b.ReportMetric(float64(b.N*len(lines))/b.Elapsed().Seconds(), "records/s")
		})
	}
}

// BenchmarkIdleLatency is the time from sending one change to its commit.
func BenchmarkIdleLatency(b *testing.B) {
	k := newTopic(b, 4)
	source := k.source()
	trip := func() {
		k.sendIDs(0, 1)
		read(b, source, 1)
		require.NoError(b, source.Commit(b.Context()))
	}
	trip()
	for b.Loop() {
		trip()
	}
}

func BenchmarkSink(b *testing.B) {
	sink, changes := newTopic(b, 4).sink(), inserts(0, 100_000)
	for b.Loop() {
		write(b, sink, changes...)
	}
	b.ReportMetric(float64(sink.Stats().Records)/b.Elapsed().Seconds(), "records/s")
}
