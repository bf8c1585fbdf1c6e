package jsonl_test

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/jsonl"
	"github.com/dimflow/dimflow/debezium"
)

// newSink returns a sink that writes each change's record.
func newSink(t *testing.T, w io.Writer) *jsonl.Sink {
	sink, err := jsonl.NewSink(w, jsonl.SinkConfig{Encoder: cdc.EncoderFunc(func(dst []byte, c *cdc.Change) ([]byte, error) {
		if dst = append(dst, c.Record...); string(c.Record) == "bad" {
			return dst, errors.New("refused")
		}
		return dst, nil
	})})
	require.NoError(t, err)
	return sink
}

func records(texts ...string) (changes []cdc.Change) {
	for _, text := range texts {
		changes = append(changes, cdc.Change{Record: []byte(text)})
	}
	return changes
}

func TestSinkWritesWholeLines(t *testing.T) {
	var out strings.Builder
	sink := newSink(t, bufio.NewWriter(&out))
	var rejects cdc.Rejects
	require.ErrorAs(t, sink.Write(t.Context(), records("a", "", "bad", "b")), &rejects)
	require.Len(t, rejects, 1)
	require.NoError(t, sink.Flush(t.Context()))
	require.Equal(t, "a\nb\n", out.String())
	require.Equal(t, jsonl.SinkStats{Lines: 2, Bytes: 4}, sink.Stats())

	require.NoError(t, sink.Write(t.Context(), records(strings.Repeat("x", 1<<20))))
	require.Greater(t, out.Len(), 1<<19, "the buffer is bounded")
}

// disk is a file that counts its syncs, and can fill up.
type disk struct {
	*os.File
	syncs int
	full  bool
}

func (d *disk) Sync() error { d.syncs++; return d.File.Sync() }

func (d *disk) Write(p []byte) (int, error) {
	if d.full {
		n, _ := d.File.Write(p[:1])
		return n, errors.New("the disk is full")
	}
	return d.File.Write(p)
}

func TestSinkOnAFile(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "out"))
	require.NoError(t, err)
	defer file.Close()
	d := &disk{File: file, full: true}
	sink := newSink(t, d)
	require.NoError(t, sink.Write(t.Context(), records("torn")))
	require.ErrorContains(t, sink.Flush(t.Context()), "the disk is full")

	d.full = false
	require.NoError(t, sink.Write(t.Context(), records("whole")))
	require.NoError(t, sink.Flush(t.Context()))
	require.NoError(t, sink.Flush(t.Context()))
	require.Equal(t, 1, d.syncs)
	written, err := os.ReadFile(file.Name())
	require.NoError(t, err)
	require.Equal(t, "t\nwhole\n", string(written))
}

func TestSinkAllocations(t *testing.T) {
	sink, changes := newSink(t, io.Discard), records("a", "b")
	require.Zero(t, testing.AllocsPerRun(100, func() {
		_ = sink.Write(t.Context(), changes)
		_ = sink.Flush(t.Context())
	}))
}

func TestManyCoresWriteTheLinesOfOne(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	table := &cdc.Table{Database: "d", Name: "t", Columns: []cdc.Column{{Name: "id", Type: cdc.TypeInt}}}
	var changes []cdc.Change
	for i := range 6000 {
		c := cdc.Change{Op: cdc.OpRead, Table: table, After: cdc.NewRow(table, cdc.Int(int64(i))), Binlog: cdc.Binlog{EventRow: int32(i)}}
		if c.Position.Offset = int64(i); i%700 == 0 {
			c.After = cdc.NewRow(table, cdc.Text("no number"))
		} else if i == 513 || i == 600 || i == 4000 { // Its message has the number of the row before.
			c.Op, c.Schema = cdc.OpSchema, &cdc.SchemaChange{Action: cdc.DropTable, SQL: "DROP TABLE t"}
		}
		changes = append(changes, c)
	}
	write := func(wrap func(cdc.Encoder) cdc.Encoder) (string, []int64) {
		encoder, err := debezium.NewEncoder(debezium.EncoderConfig{SchemaChanges: true})
		require.NoError(t, err)
		var out strings.Builder
		sink, err := jsonl.NewSink(&out, jsonl.SinkConfig{Encoder: wrap(encoder)})
		require.NoError(t, err)
		var rejects cdc.Rejects
		require.NoError(t, rejects.Collect(sink.Write(t.Context(), changes)))
		require.NoError(t, sink.Flush(t.Context()))
		require.EqualValues(t, len(changes)-len(rejects), sink.Stats().Lines)
		var rejected []int64
		for _, r := range rejects {
			rejected = append(rejected, r.Position.Offset)
		}
		written := out.String()

		ended, cancel := context.WithCancel(t.Context())
		cancel()
		require.ErrorIs(t, sink.Write(ended, changes), context.Canceled)
		require.NoError(t, sink.Write(t.Context(), changes[4001:4200]))
		require.NoError(t, sink.Flush(t.Context()))
		require.Equal(t, 199, strings.Count(out.String()[len(written):], "\n"), "a failed write leaves nothing behind")
		return regexp.MustCompile(`ts_ms\\*":\d+`).ReplaceAllString(written, ""), rejected
	}
	want, wantRejected := write(func(e cdc.Encoder) cdc.Encoder { return cdc.EncoderFunc(e.Append) })
	got, rejected := write(func(e cdc.Encoder) cdc.Encoder { return e })
	require.Len(t, wantRejected, 9)
	require.Equal(t, wantRejected, rejected)
	require.Equal(t, want, got)
}
