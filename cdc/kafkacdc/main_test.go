package kafkacdc_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/kafkacdc"
	"github.com/dimflow/dimflow/internal/testenv"
	"github.com/dimflow/dimflow/maxwell"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience = 90 * time.Second

func deadline(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	require.Eventually(t, done, patience, 10*time.Millisecond, what)
}

// together runs a test beside the others. They mostly wait, so the limit of
// t.Parallel, the number of cores, would only make them slow.
func together(t *testing.T, tests map[string]func(*testing.T)) {
	var running sync.WaitGroup
	for name, test := range tests {
		running.Go(func() { t.Run(name, test) })
	}
	running.Wait()
}

// topic is a topic of one test's own, with a group of the same name.
type topic struct {
	t      testing.TB
	name   string
	broker string
	client *kgo.Client
	admin  *kadm.Client
}

func newTopic(t testing.TB, partitions int32, settings ...string) *topic {
	return newTopicOn(t, testenv.Kafka(t).Host, partitions, settings...)
}

func newTopicOn(t testing.TB, broker string, partitions int32, settings ...string) *topic {
	t.Helper()
	k := &topic{t: t, name: testenv.Name("topic"), broker: broker}
	k.client = k.newClient()
	k.admin = kadm.NewClient(k.client)
	configs := map[string]*string{}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		configs[name] = &value
	}
	_, err := k.admin.CreateTopic(deadline(t), partitions, -1, configs, k.name)
	require.NoError(t, err)
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), 5*time.Second)
		defer cancel()
		_, _ = k.admin.DeleteTopic(ctx, k.name)
	})
	k.awaitPartitions(int(partitions))
	return k
}

func (k *topic) awaitPartitions(n int) {
	eventually(k.t, "the partitions have leaders", func() bool {
		ends, err := k.admin.ListEndOffsets(k.t.Context(), k.name)
		return err == nil && ends.Error() == nil && len(ends[k.name]) == n
	})
}

// makeAnew deletes the topic, and makes an empty one of its name. A broker hears of
// both a moment after they are answered, and until then gives clients the old one.
func (k *topic) makeAnew() {
	k.t.Helper()
	_, err := k.admin.DeleteTopic(deadline(k.t), k.name)
	require.NoError(k.t, err)
	made, err := k.admin.CreateTopic(deadline(k.t), 1, 1, nil, k.name)
	require.NoError(k.t, err)
	eventually(k.t, "the broker has the new topic", func() bool {
		topics, err := k.admin.ListTopics(k.t.Context(), k.name)
		return err == nil && topics[k.name].ID == made.ID
	})
	k.client = k.newClient()
	k.admin = kadm.NewClient(k.client)
	k.awaitPartitions(1)
}

func (k *topic) newClient(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(k.broker), kgo.DefaultProduceTopic(k.name), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MetadataMinAge(50 * time.Millisecond), kgo.ProducerLinger(0), kgo.DisableClientMetrics(),
	}, options...)...)
	require.NoError(k.t, err)
	k.t.Cleanup(client.Close)
	return client
}

func insert(id int) string {
	return fmt.Sprintf(`{"database":"d","table":"t","type":"insert","data":{"id":%d}}`, id)
}

func (k *topic) sendBy(client *kgo.Client, partition int32, values ...string) {
	k.t.Helper()
	var records []*kgo.Record
	for _, value := range values {
		records = append(records, &kgo.Record{Partition: partition, Value: []byte(value)})
	}
	require.NoError(k.t, client.ProduceSync(deadline(k.t), records...).FirstErr())
}

func (k *topic) send(partition int32, values ...string) {
	k.t.Helper()
	k.sendBy(k.client, partition, values...)
}

func (k *topic) sendIDs(partition int32, ids ...int) {
	k.t.Helper()
	var values []string
	for _, id := range ids {
		values = append(values, insert(id))
	}
	k.send(partition, values...)
}

func (k *topic) committed() map[int32]int64 {
	stored, err := k.admin.FetchOffsets(deadline(k.t), k.name)
	require.NoError(k.t, err)
	found := map[int32]int64{}
	for id, o := range stored[k.name] {
		found[id] = o.At
	}
	return found
}

type tweak = func(*kafkacdc.SourceConfig)

func once(c *kafkacdc.SourceConfig)    { c.Once = true }
func noGroup(c *kafkacdc.SourceConfig) { c.Group = "" }

func options(more ...kgo.Opt) tweak {
	return func(c *kafkacdc.SourceConfig) { c.Options = append(c.Options, more...) }
}

func startup(s kafkacdc.Startup) tweak { return func(c *kafkacdc.SourceConfig) { c.Startup = s } }

func newDecoder() cdc.Decoder { return maxwell.NewDecoder(maxwell.DecoderConfig{}) }

func (k *topic) source(tweaks ...tweak) *kafkacdc.Source {
	k.t.Helper()
	config := kafkacdc.SourceConfig{
		Brokers: []string{k.broker}, Topic: k.name, Group: k.name, Decoder: newDecoder(),
		Options: []kgo.Opt{kgo.HeartbeatInterval(200 * time.Millisecond)},
		Retry:   cdc.RetryPolicy{MaxDelay: 300 * time.Millisecond},
	}
	for _, change := range tweaks {
		change(&config)
	}
	source, err := kafkacdc.NewSource(config)
	require.NoError(k.t, err)
	k.t.Cleanup(func() { require.NoError(k.t, source.Close()) })
	return source
}

func ids(changes []cdc.Change) (found []int) {
	for i := range changes {
		id, _ := changes[i].Row().Get("id").Int64()
		found = append(found, int(id))
	}
	return found
}

func span(from, to int) (numbers []int) {
	for n := from; n < to; n++ {
		numbers = append(numbers, n)
	}
	return numbers
}

// runOnce returns what a new source delivers until the topic's end, and closes it.
func (k *topic) runOnce(tweaks ...tweak) ([]int, error) {
	source := k.source(append(tweaks, once)...)
	defer source.Close()
	var found []int
	ctx := deadline(k.t)
	err := cdc.Run(ctx, source, cdc.SinkFunc(func(_ context.Context, changes []cdc.Change) error {
		found = append(found, ids(changes)...)
		return nil
	}), cdc.RunConfig{})
	require.NoError(k.t, ctx.Err(), "the stream did not end")
	return found, err
}

func (k *topic) drain(tweaks ...tweak) []int {
	k.t.Helper()
	found, err := k.runOnce(tweaks...)
	require.NoError(k.t, err)
	return found
}

// read returns the next n changes as one batch, and commits none of them.
func read(t testing.TB, source cdc.Source, n int) (all cdc.Batch) {
	t.Helper()
	for ctx := deadline(t); len(all.Changes) < n; {
		batch, err := source.Next(ctx)
		require.NoError(t, err)
		batch.Changes = append(all.Changes, batch.Changes...)
		all = batch
	}
	return all
}

// start runs a job until the returned function stops it, or the test ends.
func start(t testing.TB, source cdc.Source, sink cdc.Sink) (stop func() error) {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() { done <- cdc.Run(ctx, source, sink, cdc.RunConfig{}) }()
	stop = sync.OnceValue(func() error { cancel(); return <-done })
	t.Cleanup(func() { _ = stop() })
	return stop
}

// logs collects what is logged.
type logs struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logs) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logs) has(text string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Contains(l.text.String(), text)
}

func (l *logs) logger() *slog.Logger { return slog.New(slog.NewTextHandler(l, nil)) }

func (l *logs) attach(c *kafkacdc.SourceConfig) { c.Logger = l.logger() }
