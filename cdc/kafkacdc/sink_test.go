package kafkacdc_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/jsonl"
	"github.com/dimflow/dimflow/cdc/kafkacdc"
	"github.com/dimflow/dimflow/debezium"
	"github.com/dimflow/dimflow/maxwell"
)

func TestSink(t *testing.T) {
	t.Parallel()
	together(t, map[string]func(*testing.T){
		"partitions as Java does":        partitionsAsJavaDoes,
		"partitions by name":             partitionsByName,
		"key changes":                    keyChanges,
		"the encoder's key":              encodersKey,
		"tombstones":                     tombstones,
		"no right to write idempotently": noIdempotentWrite,
		"large records":                  largeRecords,
		"bounded buffer":                 boundedBuffer,
		"dead letters":                   deadLetters,
		"large dead letters":             largeDeadLetters,
	})
}

var table = &cdc.Table{Database: "d", Name: "t", Columns: []cdc.Column{{Name: "id"}, {Name: "v"}}, Key: []int{0}}

func row(id int, v string) cdc.Row { return cdc.NewRow(table, cdc.Int(int64(id)), cdc.Text(v)) }

func inserts(from, to int) (changes []cdc.Change) {
	for id := from; id < to; id++ {
		changes = append(changes, cdc.Change{Op: cdc.OpInsert, Table: table, After: row(id, "v")})
	}
	return changes
}

func (k *topic) sink(tweaks ...func(*kafkacdc.SinkConfig)) *kafkacdc.Sink {
	config := kafkacdc.SinkConfig{Brokers: []string{k.broker}, Topic: k.name, Encoder: maxwell.NewEncoder(maxwell.EncoderConfig{})}
	for _, change := range tweaks {
		change(&config)
	}
	sink, err := kafkacdc.NewSink(config)
	require.NoError(k.t, err)
	k.t.Cleanup(func() { require.NoError(k.t, sink.Close()) })
	return sink
}

func by(p kafkacdc.Partitioning) func(*kafkacdc.SinkConfig) {
	return func(c *kafkacdc.SinkConfig) { c.PartitionBy = p }
}

func write(t testing.TB, sink cdc.Sink, changes ...cdc.Change) {
	t.Helper()
	require.NoError(t, sink.Write(deadline(t), changes))
	require.NoError(t, sink.Flush(deadline(t)))
}

// records returns all that the topic holds.
func (k *topic) records() (records []*kgo.Record) {
	ctx, total := deadline(k.t), 0
	ends, err := k.admin.ListEndOffsets(ctx, k.name)
	require.NoError(k.t, err)
	for _, end := range ends[k.name] {
		total += int(end.Offset)
	}
	for client := k.newClient(kgo.ConsumeTopics(k.name)); len(records) < total; {
		fetches := client.PollFetches(ctx)
		require.NoError(k.t, fetches.Err())
		records = append(records, fetches.Records()...)
	}
	return records
}

func partitionsAsJavaDoes(t *testing.T) {
	k := newTopic(t, 7)
	sink := k.sink()
	write(t, sink, inserts(0, 100)...)
	records, size := k.records(), 0
	require.Len(t, records, 100)
	java := kgo.StickyKeyPartitioner(nil).ForTopic(k.name)
	for _, r := range records {
		changes, err := newDecoder().Decode(nil, r.Value, nil)
		require.NoError(t, err)
		require.Equal(t, fmt.Sprintf(`{"database":"d","table":"t","pk.id":%d}`, ids(changes)[0]), string(r.Key))
		require.EqualValues(t, java.Partition(r, 7), r.Partition)
		size += len(r.Key) + len(r.Value)
	}
	require.Equal(t, kafkacdc.SinkStats{Records: 100, Bytes: int64(size)}, sink.Stats())
}

// The partitions are pinned: a release that moved them would reorder users' keys.
func partitionsByName(t *testing.T) {
	keyless := &cdc.Table{Database: "d", Name: "log", Columns: table.Columns}
	changes := inserts(0, 3)
	for id := range int64(3) {
		changes = append(changes, cdc.Change{Op: cdc.OpInsert, Table: keyless, After: cdc.NewRow(keyless, cdc.Int(3+id))})
	}
	onlyID := cdc.EncoderFunc(func(dst []byte, c *cdc.Change) ([]byte, error) { return append(dst, c.After.Value(0).String()...), nil })
	found := map[kafkacdc.Partitioning][6]int32{}
	for _, p := range []kafkacdc.Partitioning{kafkacdc.ByKey, kafkacdc.ByTable, kafkacdc.ByDatabase} {
		k := newTopic(t, 7)
		write(t, k.sink(by(p), func(c *kafkacdc.SinkConfig) { c.Encoder = onlyID }), changes...)
		var partitions [6]int32
		for _, r := range k.records() {
			require.Nil(t, r.Key)
			partitions[r.Value[0]-'0'] = r.Partition
		}
		found[p] = partitions
	}
	require.Equal(t, map[kafkacdc.Partitioning][6]int32{
		kafkacdc.ByKey: {5, 3, 1, 4, 4, 4}, kafkacdc.ByTable: {0, 0, 0, 4, 4, 4}, kafkacdc.ByDatabase: {5, 5, 5, 5, 5, 5},
	}, found)
}

// byID keys a row by its id, whether or not its table does.
type byID struct{}

func (byID) Append(dst []byte, c *cdc.Change) ([]byte, error) {
	return append(dst, c.Op.String()...), nil
}

func (byID) AppendKey(dst []byte, c *cdc.Change) ([]byte, error) {
	return append(dst, c.Row().Get("id").String()...), nil
}

func encodersKey(t *testing.T) {
	keyless := &cdc.Table{Database: "d", Name: "log", Columns: table.Columns}
	row := func(id int64, v string) cdc.Row { return cdc.NewRow(keyless, cdc.Int(id), cdc.Text(v)) }
	changes, want := []cdc.Change{}, map[string][]string{}
	for id := range int64(20) {
		changes = append(changes, cdc.Change{Op: cdc.OpInsert, Table: keyless, After: row(id, "a")})
		want[fmt.Sprint(id)] = []string{"insert"}
	}
	changes = append(changes,
		cdc.Change{Op: cdc.OpUpdate, Table: keyless, Before: row(1, "a"), After: row(1, "b")},
		cdc.Change{Op: cdc.OpUpdate, Table: keyless, Before: row(2, "a"), After: row(99, "a")},
		cdc.Change{Op: cdc.OpUpdate, Table: keyless, Before: cdc.NewRow(keyless, cdc.Value{}, cdc.Text("a")), After: row(3, "b")})
	want["1"], want["2"], want["99"], want["3"] = []string{"insert", "update"}, []string{"insert", "delete"}, []string{"insert"}, []string{"insert", "update"}

	k := newTopic(t, 7)
	write(t, k.sink(func(c *kafkacdc.SinkConfig) { c.Encoder = byID{} }), changes...)
	java, found := kgo.StickyKeyPartitioner(nil).ForTopic(k.name), map[string][]string{}
	for _, r := range k.records() {
		require.EqualValues(t, java.Partition(r, 7), r.Partition)
		found[string(r.Key)] = append(found[string(r.Key)], string(r.Value))
	}
	require.Equal(t, want, found)
}

func tombstones(t *testing.T) {
	keyless := &cdc.Table{Database: "d", Name: "log", Columns: table.Columns}
	encoder, err := debezium.NewEncoder(debezium.EncoderConfig{})
	require.NoError(t, err)
	for p, oldKey := range map[kafkacdc.Partitioning][]bool{kafkacdc.ByKey: {false, true}, kafkacdc.ByTable: {true}} {
		k := newTopic(t, 5)
		sink := k.sink(by(p), func(c *kafkacdc.SinkConfig) {
			c.Encoder, c.Tombstones = encoder, true
		})
		write(t, sink,
			cdc.Change{Op: cdc.OpDelete, Table: table, Before: row(1, "a")},
			cdc.Change{Op: cdc.OpUpdate, Table: table, Before: row(2, "a"), After: row(3, "a")},
			cdc.Change{Op: cdc.OpDelete, Table: keyless, Before: cdc.NewRow(keyless, cdc.Int(4), cdc.Text("a"))})
		empty, partitions, size := map[string][]bool{}, map[string]int32{}, 0
		for _, r := range k.records() {
			key := string(r.Key)
			if len(empty[key]) > 0 {
				require.Equal(t, partitions[key], r.Partition)
			}
			empty[key], partitions[key], size = append(empty[key], r.Value == nil), r.Partition, size+len(r.Key)+len(r.Value)
		}
		require.Equal(t, map[string][]bool{`{"id":1}`: {false, true}, `{"id":2}`: oldKey, `{"id":3}`: {false}, "": {false}}, empty)
		require.Equal(t, kafkacdc.SinkStats{Records: int64(4 + len(oldKey)), Bytes: int64(size)}, sink.Stats())
	}
}

// oldACLs is a connection on which the request for a producer id is answered as
// Kafka before 2.8 answers a user without IdempotentWrite.
type oldACLs struct {
	net.Conn
	refusal bytes.Buffer
}

func (c *oldACLs) Write(request []byte) (int, error) {
	if kmsg.Key(binary.BigEndian.Uint16(request[4:])) != kmsg.InitProducerID {
		return c.Conn.Write(request)
	}
	response := kmsg.InitProducerIDResponse{Version: 1, ErrorCode: kerr.ClusterAuthorizationFailed.Code, ProducerID: -1}
	body := response.AppendTo(slices.Clone(request[8:12])) // After the correlation id.
	c.refusal.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...))
	return len(request), nil
}

func (c *oldACLs) Read(p []byte) (int, error) {
	if c.refusal.Len() > 0 {
		return c.refusal.Read(p)
	}
	return c.Conn.Read(p)
}

func noIdempotentWrite(t *testing.T) {
	k, versions := newTopic(t, 1), kversion.Stable()
	versions.SetMaxKeyVersion(int16(kmsg.InitProducerID), 1)
	dial := kgo.Dialer(func(ctx context.Context, network, _ string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, k.broker)
		if err != nil {
			return nil, err
		}
		return &oldACLs{Conn: conn}, nil
	})
	sink := k.sink(func(c *kafkacdc.SinkConfig) { c.Options = []kgo.Opt{dial, kgo.MaxVersions(versions)} })
	require.NoError(t, sink.Write(deadline(t), inserts(0, 1)))
	err := sink.Flush(deadline(t))
	require.ErrorIs(t, err, kerr.ClusterAuthorizationFailed)
	require.ErrorContains(t, err, "--operation IdempotentWrite --cluster")
}

func keyChanges(t *testing.T) {
	update := func(before, after cdc.Row) cdc.Change {
		return cdc.Change{Op: cdc.OpUpdate, Table: table, Before: before, After: after}
	}
	onlyKey := func(id int64) cdc.Row { return cdc.NewRow(table, cdc.Int(id)) }
	changes := []cdc.Change{
		update(row(1, "a"), row(2, "b")),
		update(row(2, "b"), onlyKey(3)),
		update(onlyKey(3), cdc.NewRow(table, cdc.Value{}, cdc.Text("c"))),
		update(onlyKey(3), onlyKey(4)),
	}
	summary := func(k *topic) (lines []string) {
		for _, r := range k.records() {
			decoded, err := newDecoder().Decode(nil, r.Value, nil)
			require.NoError(t, err)
			_, key, _ := strings.Cut(string(r.Key), `"pk.id":`)
			lines = append(lines, fmt.Sprint(strings.TrimSuffix(key, "}"), " ", decoded[0].Op, " ", decoded[0].Row().Get("v")))
		}
		return lines
	}

	k := newTopic(t, 1)
	sink := k.sink()
	var rejects cdc.Rejects
	require.ErrorAs(t, sink.Write(deadline(t), changes), &rejects)
	require.Len(t, rejects, 1)
	require.ErrorContains(t, rejects, "partition by table")
	require.NoError(t, sink.Flush(deadline(t)))
	require.Equal(t, []string{"1 delete a", "2 insert b", "2 delete b", "3 insert b", "3 update c"}, summary(k))

	k = newTopic(t, 1)
	write(t, k.sink(by(kafkacdc.ByTable)), changes...)
	require.Equal(t, []string{"2 update b", "3 update b", "3 update c", "4 update "}, summary(k))

	k = newTopic(t, 1)
	twoLines := cdc.EncoderFunc(func(dst []byte, c *cdc.Change) ([]byte, error) {
		return append(dst, strings.Replace(c.Op.String(), "update", "delete\ninsert", 1)...), nil
	})
	write(t, k.sink(by(kafkacdc.ByTable), func(c *kafkacdc.SinkConfig) { c.Encoder = twoLines }), changes[0])
	records := k.records()
	require.Len(t, records, 2)
	require.Equal(t, "delete insert", string(records[0].Value)+" "+string(records[1].Value))
}

// noise is text that compresses poorly.
func noise(size int) string {
	var text strings.Builder
	for text.Len() < size {
		text.WriteString(rand.Text())
	}
	return text.String()[:size]
}

func largeRecords(t *testing.T) {
	for _, limit := range []int{5000, 3_000_000} {
		k := newTopic(t, 1, fmt.Sprint("max.message.bytes=", limit))
		sink := k.sink(func(c *kafkacdc.SinkConfig) { c.Options = []kgo.Opt{kgo.ProducerBatchCompression(kgo.NoCompression())} })
		changes := inserts(0, 200)
		changes[1].After = row(1, noise(limit))
		changes[2].After = row(2, noise(limit-300))
		changes[3] = cdc.Change{Op: cdc.OpUpdate, Table: table, Before: row(-1, ""), After: changes[1].After}
		var rejects cdc.Rejects
		require.ErrorAs(t, sink.Write(deadline(t), changes), &rejects)
		require.Len(t, rejects, 2)
		require.ErrorContains(t, rejects, "raise its max.message.bytes")
		require.NoError(t, sink.Flush(deadline(t)))
		require.Equal(t, append([]int{0, 2}, span(4, 200)...), k.drain(noGroup), "half a key change is not sent")
	}
}

func boundedBuffer(t *testing.T) {
	k := newTopic(t, 1)
	sink, changes := k.sink(), inserts(0, 100)
	for i := range changes {
		changes[i].After = row(i, strings.Repeat("x", 100_000))
	}
	require.NoError(t, sink.Write(deadline(t), changes))
	require.Greater(t, sink.Stats().Records, int64(55))
}

func (k *topic) deadLetters() *kafkacdc.DeadLetters {
	letters, err := kafkacdc.NewDeadLetters(kafkacdc.DeadLettersConfig{Brokers: []string{k.broker}, Topic: k.name})
	require.NoError(k.t, err)
	k.t.Cleanup(func() { require.NoError(k.t, letters.Close()) })
	return letters
}

func reject(offset int, record string) *cdc.Reject {
	return &cdc.Reject{Position: cdc.Position{Medium: cdc.InTopic, Name: "in", Offset: int64(offset)}, Record: []byte(record), Err: errors.New("refused")}
}

func replay(c *kafkacdc.SourceConfig) { c.Decoder = jsonl.DeadLetterDecoder(c.Decoder) }

func deadLetters(t *testing.T) {
	k := newTopic(t, 1)
	k.name += "_made_by_the_broker"
	var rejects []*cdc.Reject
	for id := range 10_000 {
		rejects = append(rejects, reject(id, insert(id)))
	}
	require.NoError(t, k.deadLetters().Put(deadline(t), rejects))
	first := k.records()[0]
	require.Equal(t, "in partition 0 offset 0", string(first.Key))
	require.JSONEq(t, fmt.Sprintf(`{"version":1,"reason":"refused","position":%q,"record":%q}`, first.Key, insert(0)), string(first.Value))
	require.Equal(t, span(0, 10_000), k.drain(replay))
}

func largeDeadLetters(t *testing.T) {
	k := newTopic(t, 1, "max.message.bytes=100000")
	padded := func(id, size int) *cdc.Reject {
		return reject(id, fmt.Sprintf(`{"database":"d","table":"t","type":"insert","data":{"id":%d,"v":"%s"}}`, id, noise(size)))
	}
	letters := k.deadLetters()
	require.NoError(t, letters.Put(deadline(t), []*cdc.Reject{padded(0, 1), padded(1, 100_000), padded(2, 100_000)}))
	err := letters.Put(deadline(t), []*cdc.Reject{padded(3, 1), padded(4, 300_000)})
	require.ErrorContains(t, err, "the letter for in partition 0 offset 4")
	require.ErrorContains(t, err, "raise the topic's max.message.bytes")
	require.NoError(t, letters.Put(deadline(t), []*cdc.Reject{padded(5, 1)}))
	require.Equal(t, []int{0, 1, 2, 3, 5}, k.drain(replay))
}
