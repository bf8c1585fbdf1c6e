package dimjob_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/kafkacdc"
	"github.com/dimflow/dimflow/internal/testenv"
	"github.com/dimflow/dimflow/maxwell"
)

// counting is a wrapper that has its source's Select.
type counting struct {
	*kafkacdc.Source
	changes *atomic.Int64
}

func (c counting) Next(ctx context.Context) (cdc.Batch, error) {
	batch, err := c.Source.Next(ctx)
	c.changes.Add(int64(len(batch.Changes)))
	return batch, err
}

func TestHotKeysAreCountedAndSeenByWhatNeedsThem(t *testing.T) {
	t.Parallel()
	const updates = 5000
	brokers, topic := []string{testenv.Kafka(t).Host}, testenv.Name("hot")
	// A broker hears of a new topic only some time after it is made.
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.DefaultProduceTopic(topic), kgo.UnknownTopicRetries(-1), kgo.RecordDeliveryTimeout(patience))
	require.NoError(t, err)
	defer client.Close()
	admin := kadm.NewClient(client)
	_, err = admin.CreateTopic(t.Context(), 1, 1, nil, topic)
	require.NoError(t, err)
	defer func() { _, _ = admin.DeleteTopic(t.Context(), topic) }()
	var records []*kgo.Record
	for i := range updates {
		records = append(records, kgo.StringRecord(fmt.Sprintf(`{"database":"d","table":"t","type":"update","data":{"id":%d,"v":%d},"old":{"v":0}}`, i%2, i)))
		if i == 1000 {
			records = append(records, kgo.StringRecord(`{"database":"d","table":"t","type":"update","data":{"id":1,"v":bad},"old":{"v":0}}`),
				kgo.StringRecord(`{"database":"d","table":"t","type":"update","data":{"id":null,"v":1},"old":{"v":0}}`),
				kgo.StringRecord(`{"database":"d","table":"t","type":"update","data":{"id":null,"v":2},"old":{"v":0}}`))
		}
	}
	require.NoError(t, client.ProduceSync(t.Context(), records...).FirstErr())

	for _, watcher := range []string{"none", "step", "wrapper"} {
		source, err := kafkacdc.NewSource(kafkacdc.SourceConfig{Brokers: brokers, Topic: topic, Once: true, Decoder: maxwell.NewDecoder(maxwell.DecoderConfig{})})
		require.NoError(t, err)
		r := newRig(t)
		var seen, committed atomic.Int64
		r.Source, r.DeadLetters, r.OnCommit = source, &r.log, func(c cdc.Commit) { committed.Add(int64(c.Changes)) }
		switch watcher {
		case "step":
			r.Step = func(context.Context, *cdc.Change) (bool, error) { seen.Add(1); return true, nil }
		case "wrapper":
			r.Source = counting{source, &seen}
		}
		require.NoError(t, r.run(rule("t", "dim_t", "id,v")), watcher)
		require.NoError(t, source.Close())

		stats := r.job.Stats()
		assert.Equal(t, "ID=0 V=4998;ID=1 V=4999", r.rows("DIM_T"), watcher)
		assert.EqualValues(t, 3, stats.DeadLetters, watcher)
		assert.Equal(t, []int64{updates + 2, updates + 2, updates + 2}, []int64{stats.Store.Changes["DIM_T"].Updates, source.Stats().Changes, committed.Load()}, watcher)
		assert.True(t, watcher == "none" || seen.Load() == updates+2, "the %s saw %d", watcher, seen.Load())
	}
}
