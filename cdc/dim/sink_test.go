package dim_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/testenv/dimtest"
)

var (
	table  = dim.Table{Name: "T", Columns: []string{"ID", "A", "B"}, Key: []string{"ID"}}
	layout = table.Layout()
)

// row reads "1,x,-" as ID 1, A x and B absent.
func row(cells string) cdc.Row {
	var values []cdc.Value
	for cell := range strings.SplitSeq(cells, ",") {
		if values = append(values, cdc.Text(cell)); cell == "-" {
			values[len(values)-1] = cdc.Value{}
		}
	}
	return cdc.NewRow(layout, values...)
}

func put(cells string) cdc.Change {
	return cdc.Change{Op: cdc.OpUpdate, Table: layout, After: row(cells)}
}

func remove(key string) cdc.Change {
	return cdc.Change{Op: cdc.OpDelete, Table: layout, Before: row(key)}
}

func update(before, after string) cdc.Change {
	return cdc.Change{Op: cdc.OpUpdate, Table: layout, Before: row(before), After: row(after)}
}

// spy records each Apply, and fails as told.
type spy struct {
	dim.Store
	applied  []string
	failures int
}

func (s *spy) Apply(ctx context.Context, writes []dim.Write) (refused []dim.Refusal, err error) {
	if s.failures--; s.failures >= 0 {
		return nil, cdc.Retryable(assert.AnError)
	}
	var accepted []dim.Write
	var keys []string
	for i, w := range writes {
		if w.Row.Get("A").String() == "refused" {
			refused = append(refused, dim.Refusal{Index: i, Err: errors.New("too large")})
			continue
		}
		accepted = append(accepted, w)
		keys = append(keys, map[bool]string{true: "-", false: "+"}[w.Delete]+dim.Key(w.Row)[0])
	}
	s.applied = append(s.applied, strings.Join(keys, ""))
	_, err = s.Store.Apply(ctx, accepted)
	return refused, err
}

// newSink returns a sink on a store that holds row 1.
func newSink(t *testing.T, config dim.SinkConfig) (*dim.Sink, *spy) {
	t.Helper()
	store := &spy{Store: dimtest.SQLite(t, ":memory:")}
	_, err := store.Define(t.Context(), table)
	require.NoError(t, err)
	_, err = store.Store.Apply(t.Context(), []dim.Write{{Row: row("1,a,b")}})
	require.NoError(t, err)
	config.Retry.MinDelay = time.Millisecond
	sink, err := dim.NewSink(store, config)
	require.NoError(t, err)
	return sink, store
}

func TestAFlushMakesOneWriteForEachKey(t *testing.T) {
	truncate := cdc.Change{Op: cdc.OpTruncate, Table: layout}
	for name, c := range map[string]struct {
		config        dim.SinkConfig
		changes       []cdc.Change
		applied, rows string
	}{
		"merged by column":       {changes: []cdc.Change{put("1,x,-"), put("1,-,y"), put("1,z,-")}, applied: "+1", rows: "ID=1 A=z B=y"},
		"minimal image":          {changes: []cdc.Change{update("1", "-,x,-")}, applied: "+1", rows: "ID=1 A=x B=b"},
		"upsert after a delete":  {changes: []cdc.Change{remove("1"), put("1,x,-")}, applied: "+1", rows: "ID=1 A=x"},
		"delete after an upsert": {changes: []cdc.Change{put("1,x,y"), remove("1")}, applied: "-1"},
		"key change":             {changes: []cdc.Change{update("1", "2,x,y")}, applied: "+2-1", rows: "ID=2 A=x B=y"},
		"partial key change":     {changes: []cdc.Change{put("1,x,-"), update("1", "2,-,-")}, applied: "+1 +2 -1", rows: "ID=2 A=x B=b"},
		"the same, replayed":     {changes: []cdc.Change{update("9", "1,x,-")}, applied: "+1 -9", rows: "ID=1 A=x B=b"},
		"truncate":               {changes: []cdc.Change{put("2,x,y"), truncate, put("3,x,y")}, applied: "+2 +3", rows: "ID=3 A=x B=y"},
		"at most two keys": {
			config: dim.SinkConfig{FlushKeys: 2}, changes: []cdc.Change{remove("1"), remove("1"), remove("2"), remove("3")}, applied: "-1-2 -3",
		},
		"at most one byte": {config: dim.SinkConfig{MaxBytes: 1}, changes: []cdc.Change{remove("1"), remove("1")}, applied: "-1 -1"},
		"deleted rows kept": {
			config: dim.SinkConfig{KeepDeleted: true}, changes: []cdc.Change{update("1", "2,-,-"), remove("2"), truncate},
			applied: "+2", rows: "ID=1 A=a B=b;ID=2 A=a B=b",
		},
	} {
		sink, store := newSink(t, c.config)
		require.NoError(t, sink.Write(t.Context(), c.changes), name)
		require.NoError(t, sink.Flush(t.Context()), name)
		assert.Equal(t, c.applied, strings.Join(store.applied, " "), name)
		assert.Equal(t, c.rows, strings.Join(dimtest.Lines(store, "T"), ";"), name)
	}
}

func TestAnotherLayoutEndsAFlush(t *testing.T) {
	sink, store := newSink(t, dim.SinkConfig{})
	narrow := dim.Table{Name: "T", Columns: []string{"B", "ID"}, Key: []string{"ID"}}.Layout()
	other := cdc.Change{Op: cdc.OpUpdate, Table: narrow, After: cdc.NewRow(narrow, cdc.Text("z"), cdc.Text("1"))}
	require.NoError(t, sink.Write(t.Context(), []cdc.Change{put("1,x,y"), other}))
	require.NoError(t, sink.Flush(t.Context()))
	assert.Equal(t, []string{"ID=1 A=x B=z"}, dimtest.Lines(store, "T"))
}

func TestARefusedRowKeepsItsRecordAndTheRestIsWritten(t *testing.T) {
	sink, store := newSink(t, dim.SinkConfig{})
	store.failures = 2
	changes := []cdc.Change{put("2,x,y"), put("3,refused,y"), put("-,x,y"), remove("1")}
	for i := range changes {
		changes[i].Position = cdc.Position{Medium: cdc.InFile, Name: "f", Offset: int64(i + 1)}
		changes[i].Record = fmt.Appendf(nil, "record %d", i+1)
	}
	var rejects cdc.Rejects
	require.NoError(t, rejects.Collect(sink.Write(t.Context(), changes)))
	require.NoError(t, rejects.Collect(sink.Flush(t.Context())))
	require.Len(t, rejects, 2)
	assert.Equal(t, "record 3", string(rejects[0].Record))
	assert.Equal(t, "record 2", string(rejects[1].Record))
	assert.EqualError(t, rejects[1], "f line 2: the store refuses this row of T: too large")
	assert.Equal(t, []string{"ID=2 A=x B=y"}, dimtest.Lines(store, "T"))

	stats := sink.Stats()
	assert.Equal(t, dim.ChangeCounts{Updates: 3, Deletes: 1}, stats.Changes["T"])
	assert.Equal(t, []int64{2, 2}, []int64{stats.Writes, stats.Failures})
	assert.NoError(t, stats.Err)
}

func TestHotKeysCostNoAllocationEach(t *testing.T) {
	sink, store := newSink(t, dim.SinkConfig{})
	var changes []cdc.Change
	for i := range 10_000 {
		changes = append(changes, put(strconv.Itoa(i%3)+","+strings.Repeat("x", 200)+","+strconv.Itoa(i)))
		changes[i].Record = []byte("a record")
	}
	assert.Less(t, testing.AllocsPerRun(5, func() { _ = sink.Write(context.Background(), changes) }), 5.0)
	require.NoError(t, sink.Flush(t.Context()))
	assert.Equal(t, []string{"+0+1+2"}, store.applied)
	assert.Contains(t, dimtest.Lines(store, "T")[0], "B=9999")
}

func TestTextIsThatOfMaxwellsValue(t *testing.T) {
	for v, want := range map[cdc.Value]cdc.Value{
		cdc.NewValue(cdc.KindDecimal, "200.00"): cdc.Text("200.00"),
		cdc.NewValue(cdc.KindBytes, "\xca\xfe"): cdc.Text("yv4="),
		cdc.NewValue(cdc.KindSet, "red,金"):      cdc.Text(`["red","金"]`),
		cdc.NewValue(cdc.KindJSON, `{"a":1}`):   cdc.Text(`{"a":1}`),
		cdc.NewValue(cdc.KindJSON, `"a\nb"`):    cdc.Text("a\nb"),
		cdc.NewValue(cdc.KindJSON, `null`):      cdc.Null(),
		cdc.Text("null"):                        cdc.Text("null"),
		{}:                                      {},
	} {
		assert.Equal(t, want, dim.Text(v))
	}
}

// An instance whose partitions moved away in an outage may never write again.
func TestAFailureIsForgottenWithItsWrites(t *testing.T) {
	sink, store := newSink(t, dim.SinkConfig{})
	store.failures = 1 << 30
	require.NoError(t, sink.Write(t.Context(), []cdc.Change{put("2,x,y")}))
	lease, revoke := context.WithCancel(t.Context())
	flushed := make(chan error)
	go func() { flushed <- sink.Flush(lease) }()
	assert.Eventually(t, func() bool { return sink.Stats().Err != nil }, time.Minute, time.Millisecond)
	revoke()
	require.Error(t, <-flushed)
	assert.NoError(t, sink.Stats().Err)
}
