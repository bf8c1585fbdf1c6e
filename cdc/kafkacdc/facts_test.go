package kafkacdc_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/dimflow/dimflow/broadcast/dimjob"
	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc/kafkacdc"
	"github.com/dimflow/dimflow/internal/testenv"
)

// stallingFacts calls stall once, when some of its facts are sent, more are buffered, and none is committed.
type stallingFacts struct {
	*kafkacdc.Facts
	added int
	stall func(context.Context)
}

func (f *stallingFacts) Add(ctx context.Context, topic string, row, message []byte) error {
	if f.added++; f.added == 1500 {
		f.stall(ctx)
	}
	return f.Facts.Add(ctx, topic, row, message)
}

func startFactJob(t *testing.T, source *kafkacdc.Source, out *topic, stall func(context.Context)) (job *dimjob.Job, stop func()) {
	facts, err := kafkacdc.NewFacts(kafkacdc.FactsConfig{Brokers: []string{out.broker}})
	require.NoError(t, err)
	rules, err := tableprocess.FromCSV(strings.NewReader("source_table;sink_table;sink_columns\nf;" + out.name + ";*"))
	require.NoError(t, err)
	job, err = dimjob.New(dimjob.Config{
		Source: source, Facts: &stallingFacts{Facts: facts, stall: stall}, FactRules: tableprocess.AsFacts(rules), FlushInterval: time.Hour,
	})
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() { done <- job.Run(ctx) }()
	stop = sync.OnceFunc(func() { cancel(); assert.NoError(t, <-done); _ = facts.Close() })
	t.Cleanup(stop)
	return job, stop
}

// factsInFlight has a second member join while the first is in the middle of its
// facts. The first then goes on, or with revoked stays stuck until its lease has ended.
func factsInFlight(t *testing.T, revoked bool) {
	const rows, versions = 100, 40
	in, out := newTopic(t, 2), newTopic(t, 3)
	send := func(from, to int) {
		var messages [2][]string
		for i := from * rows; i < to*rows; i++ {
			messages[i%2] = append(messages[i%2], fmt.Sprintf(`{"database":"d","table":"f","type":"update","data":{"id":%d,"v":%d,"pad":"%1000s"}}`, i%rows, i/rows, ""))
		}
		in.send(0, messages[0]...)
		in.send(1, messages[1]...)
	}
	send(0, versions-1)

	stalled, resume, wait := make(chan struct{}), make(chan struct{}), 5*time.Minute
	if revoked {
		wait = 8 * time.Second
	}
	first, second := in.source(options(kgo.RebalanceTimeout(wait))), in.source()
	_, stopFirst := startFactJob(t, first, out, func(ctx context.Context) {
		close(stalled)
		select {
		case <-resume:
		case <-ctx.Done():
		}
	})
	<-stalled
	secondJob, stopSecond := startFactJob(t, second, out, func(context.Context) {})
	if !revoked {
		eventually(t, "the second has joined", func() bool {
			groups, err := in.admin.DescribeGroups(t.Context(), in.name)
			return err == nil && len(groups[in.name].Members) == 2
		})
		close(resume)
	}
	eventually(t, "a partition moves", func() bool { return first.Stats().Partitions == 1 && second.Stats().Partitions == 1 })
	send(versions-1, versions)
	eventually(t, "all is committed", func() bool { at := in.committed(); return at[0]+at[1] == rows*versions })
	stopFirst()
	stopSecond()
	assert.Positive(t, secondJob.Stats().Facts[out.name])
	assert.Equal(t, revoked, first.Stats().Revocations > 0)

	ends, err := out.admin.ListEndOffsets(t.Context(), out.name)
	require.NoError(t, err)
	total := int(ends[out.name][0].Offset + ends[out.name][1].Offset + ends[out.name][2].Offset)
	if !revoked {
		assert.Equal(t, rows*versions, total, "nothing comes twice")
	}
	// A row may go back to a version that was not committed, but never skips one.
	next, reader := map[int]int{}, out.newClient(kgo.ConsumeTopics(out.name))
	for read := 0; read < total; {
		fetches := reader.PollFetches(deadline(t))
		require.NoError(t, fetches.Err())
		for _, record := range fetches.Records() {
			var fact struct{ ID, V int }
			require.NoError(t, json.Unmarshal(record.Value, &fact))
			require.LessOrEqual(t, fact.V, next[fact.ID], "row %d", fact.ID)
			next[fact.ID], read = fact.V+1, read+1
		}
	}
	for id := range rows {
		require.Equal(t, versions, next[id], "row %d", id)
	}
}

func addFactTo(t *testing.T, broker string, read *topic) error {
	facts, err := kafkacdc.NewFacts(kafkacdc.FactsConfig{Brokers: []string{broker}, Source: read.source()})
	require.NoError(t, err)
	defer facts.Close()
	return cmp.Or(facts.Add(deadline(t), read.name, nil, []byte("{}")), facts.Flush(deadline(t)))
}

func TestFactsStayOutOfTheirSourceByAnyAddress(t *testing.T) {
	t.Parallel()
	read := newTopic(t, 1)
	for _, broker := range []string{read.broker, testenv.NewProxy(t, testenv.Kafka(t)).URL.Host} {
		assert.ErrorContains(t, addFactTo(t, broker, read), "which the job reads", broker)
	}
}
