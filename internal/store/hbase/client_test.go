package hbase_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/codec/protomsg"
	"github.com/dimflow/dimflow/internal/store/hbase"
	"github.com/dimflow/dimflow/internal/testenv"
)

func connect(t *testing.T, config hbase.Config) *hbase.Client {
	config.Quorum = append(config.Quorum, testenv.HBase(t).Host)
	client := hbase.New(config)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// newTable returns a table with the family f, in a namespace of its own.
func newTable(t *testing.T, client *hbase.Client) string {
	namespace := testenv.Name("client")
	table := namespace + ":t"
	require.NoError(t, client.CreateNamespace(t.Context(), namespace))
	require.NoError(t, client.CreateTable(t.Context(), table, "f"))
	t.Cleanup(func() {
		ctx := context.WithoutCancel(t.Context())
		assert.NoError(t, client.DropTable(ctx, table))
		assert.NoError(t, client.DropNamespace(ctx, namespace))
	})
	return table
}

func text(cells []hbase.Cell) string {
	parts := []string{string(cells[0].Row)}
	for _, cell := range cells {
		parts = append(parts, fmt.Sprintf("%s:%s=%s@%d", cell.Family, cell.Qualifier, cell.Value, cell.Stamp))
	}
	return strings.Join(parts, " ")
}

func scan(t *testing.T, client *hbase.Client, table string, scan hbase.Scan) (rows []string) {
	t.Helper()
	require.NoError(t, client.Scan(t.Context(), table, scan, func(cells []hbase.Cell) error {
		rows = append(rows, text(cells))
		return nil
	}))
	return rows
}

func mutate(t *testing.T, client *hbase.Client, table string, stamp int64, rows []string, fill func(m *hbase.Mutation)) {
	t.Helper()
	refusals, err := client.Mutate(t.Context(), table, stamp, rows, func(_ int, m *hbase.Mutation) { fill(m) })
	require.NoError(t, err)
	require.Empty(t, refusals)
}

func TestCellsAreOrderedByTheirStamps(t *testing.T) {
	t.Parallel()
	client := connect(t, hbase.Config{})
	table, ctx := newTable(t, client), t.Context()
	mutate(t, client, table, 10, []string{"c", "a", "b"}, func(m *hbase.Mutation) { m.Put("f", "x", "1"); m.Put("f", "y", "") })
	mutate(t, client, table, 20, []string{"a"}, func(m *hbase.Mutation) { m.Put("f", "x", "2"); m.DeleteColumn("f", "y") })
	mutate(t, client, table, 20, []string{"b"}, (*hbase.Mutation).DeleteRow)
	mutate(t, client, table, 15, []string{"a", "b"}, func(m *hbase.Mutation) { m.Put("f", "x", "late"); m.Put("f", "y", "late") })
	mutate(t, client, table, 5, []string{"c"}, (*hbase.Mutation).DeleteRow)

	want := []string{"a f:x=2@20", "c f:x=1@10 f:y=@10"}
	assert.Equal(t, want, scan(t, client, table, hbase.Scan{}))
	got := map[int]string{}
	require.NoError(t, client.Get(ctx, table, []string{"c", "b", "a", "z"}, func(i int, cells []hbase.Cell) { got[i] = text(cells) }))
	assert.Equal(t, map[int]string{0: want[1], 2: want[0]}, got)
	assert.Equal(t, want[:1], scan(t, client, table, hbase.Scan{Limit: 1}))
	assert.Equal(t, want[:1], scan(t, client, table, hbase.Scan{Stop: "c"}))
	assert.Equal(t, []string{"c f:x=@10"}, scan(t, client, table, hbase.Scan{Start: "a\x00", KeysOnly: true}))
	assert.Equal(t, []string{"a f:x=2@20 f:y=@20", "b f:=@20"}, scan(t, client, table, hbase.Scan{Since: 16, Raw: true}))

	require.NoError(t, client.Truncate(ctx, table, 15))
	assert.Equal(t, want[:1], scan(t, client, table, hbase.Scan{}))

	// Ticks follow the server's clock, and go on from a cell that is ahead of it.
	now, err := client.Tick(ctx, table, "clock", "f")
	require.NoError(t, err)
	assert.WithinDuration(t, time.Now(), time.UnixMilli(now), time.Minute)
	mutate(t, client, table, now+1e6, []string{"clock"}, func(m *hbase.Mutation) { m.Put("f", "tick", "") })
	next, err := client.Tick(ctx, table, "clock", "f")
	require.NoError(t, err)
	assert.Equal(t, now+1e6+1, next)
}

func TestAStaleCacheAndAScanSurviveASplit(t *testing.T) {
	t.Parallel()
	client := connect(t, hbase.Config{})
	table, ctx := newTable(t, client), t.Context()
	keys := make([]string, 12_000)
	for i := range keys {
		keys[i] = fmt.Sprintf("%05d", i)
	}
	mutate(t, client, table, 1, keys, func(m *hbase.Mutation) { m.Put("f", "x", "1") })
	writer := connect(t, hbase.Config{})
	mutate(t, writer, table, 1, keys[:1], func(m *hbase.Mutation) { m.Put("f", "x", "1") })

	var seen []string
	require.NoError(t, client.Scan(ctx, table, hbase.Scan{}, func(cells []hbase.Cell) error {
		if seen = append(seen, string(cells[0].Row)); len(seen) == 10 {
			return client.Split(ctx, table, "07000")
		}
		return nil
	}))
	assert.Equal(t, keys, seen)
	regions, err := client.Regions(ctx, table)
	require.NoError(t, err)
	require.Len(t, regions, 2)

	mutate(t, writer, table, 2, keys, func(m *hbase.Mutation) { m.Put("f", "x", "2") })
	found := 0
	require.NoError(t, client.Get(ctx, table, keys, func(i int, cells []hbase.Cell) {
		found++
		assert.Equal(t, keys[i]+" f:x=2@2", text(cells))
	}))
	assert.Equal(t, len(keys), found)
	assert.Len(t, scan(t, client, table, hbase.Scan{Start: "06990", Limit: 20}), 20)
}

func TestLargeRows(t *testing.T) {
	t.Parallel()
	client := connect(t, hbase.Config{})
	table := newTable(t, client)
	refusals, err := client.Mutate(t.Context(), table, 1, []string{"a", "b", "secret", "z"}, func(i int, m *hbase.Mutation) {
		switch m.Put("f", "x", "1"); i {
		case 2:
			m.Put("f", "y", strings.Repeat("v", 11<<20))
		case 3: // A scan gets this row in parts.
			for _, qualifier := range []string{"p", "q", "r"} {
				m.Put("f", qualifier, strings.Repeat("v", 2<<20))
			}
		}
	})
	require.NoError(t, err)
	require.Len(t, refusals, 1)
	assert.Equal(t, 2, refusals[0].Index)
	assert.EqualError(t, refusals[0].Err, "HBase answered DoNotRetryIOException: a cell is larger than hbase.server.keyvalue.maxsize")

	widths := map[string]int{}
	require.NoError(t, client.Scan(t.Context(), table, hbase.Scan{Limit: 3}, func(cells []hbase.Cell) error {
		widths[string(cells[0].Row)] = len(cells)
		return nil
	}))
	assert.Equal(t, map[string]int{"a": 1, "b": 1, "z": 4}, widths)
}

func TestAdministration(t *testing.T) {
	t.Parallel()
	client := connect(t, hbase.Config{})
	table, ctx := newTable(t, client), t.Context()
	namespace, _, _ := strings.Cut(table, ":")
	require.NoError(t, client.CreateNamespace(ctx, namespace))
	require.NoError(t, client.CreateTable(ctx, table, "other"))

	_, err := client.Mutate(ctx, table, 1, []string{"secret"}, func(_ int, m *hbase.Mutation) { m.Put("g", "x", "1") })
	require.ErrorIs(t, err, hbase.ErrNoFamily)
	assert.NotContains(t, err.Error(), "secret")
	require.ErrorIs(t, client.Get(ctx, table, []string{"a"}, nil, "g"), hbase.ErrNoFamily)
	families, err := client.Families(ctx, table)
	require.NoError(t, err)
	assert.Equal(t, []string{"f"}, families)

	for namespace, want := range map[string][]string{namespace: {"t"}, namespace + "x": nil} {
		tables, err := client.Tables(ctx, namespace)
		require.NoError(t, err)
		assert.Equal(t, want, tables)
	}
	for name, want := range map[string]bool{table: true, table + "2": false, namespace + ":s": false} {
		exists, err := client.Exists(ctx, name)
		require.NoError(t, err)
		assert.Equal(t, want, exists, name)
	}
	_, err = client.Families(ctx, table+"2")
	assert.ErrorIs(t, err, dim.ErrNoTable)
	assert.ErrorIs(t, client.Get(ctx, table+"2", []string{"a"}, nil), dim.ErrNoTable)
}

func TestZooKeeperFaults(t *testing.T) {
	t.Parallel()
	down := testenv.NewProxy(t, testenv.HBase(t))
	down.SetDown(true)
	id, err := connect(t, hbase.Config{Quorum: []string{down.URL.Host}}).ClusterID(t.Context())
	require.NoError(t, err, "the second server answers")
	assert.Len(t, id, 36)

	_, err = connect(t, hbase.Config{Root: "/elsewhere"}).ClusterID(t.Context())
	assert.ErrorContains(t, err, "its zookeeper.znode.parent is not /elsewhere")
	assert.True(t, cdc.IsRetryable(err))
}

// withFakeServers returns a client whose connections, but for ZooKeeper's, are served by serve.
func withFakeServers(t *testing.T, timeout time.Duration, serve func(net.Conn)) *hbase.Client {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for link, err := listener.Accept(); err == nil; link, err = listener.Accept() {
			serve(link)
			_, _ = io.Copy(io.Discard, link)
			_ = link.Close()
		}
	}()
	zooKeeper := testenv.HBase(t).Host
	return connect(t, hbase.Config{Timeout: timeout, Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
		if address != zooKeeper {
			address = listener.Addr().String()
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}})
}

func TestAClusterThatNeedsKerberosSaysSo(t *testing.T) {
	t.Parallel()
	client := withFakeServers(t, 0, func(link net.Conn) {
		refusal := protomsg.Message{}.Text(1, "org.apache.hadoop.hbase.security.AccessDeniedException").Text(2, "Authentication is required")
		header := protowire.AppendBytes(nil, protomsg.Message{}.Number(1, 1<<32-1).Bytes(2, refusal))
		_, _ = link.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(header))), header...))
	})
	_, err := client.Exists(t.Context(), "t")
	assert.ErrorIs(t, err, hbase.ErrKerberos)
	assert.False(t, cdc.IsRetryable(err))
}

func TestASilentServerIsAnOutage(t *testing.T) {
	t.Parallel()
	client := withFakeServers(t, 2*time.Second, func(net.Conn) {})
	_, err := client.Exists(t.Context(), "t")
	assert.ErrorContains(t, err, "no answer from")
	assert.True(t, cdc.IsRetryable(err))

	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err = client.Exists(ctx, "t")
	assert.True(t, errors.Is(err, context.DeadlineExceeded) && !cdc.IsRetryable(err), err)
}

func TestParseQuorum(t *testing.T) {
	for list, want := range map[string]string{
		"a": "a:2181", "a,b:2182": "a:2182 b:2182", "a:1,b": "a:1 b:2181", "[::1]:5,[::2]": "[::1]:5 [::2]:2181",
		"": "", "a,": "", "a:x": "", "a:0": "", "me:secret@a": "", "a b": "",
	} {
		servers, err := hbase.ParseQuorum(list)
		assert.Equal(t, want, strings.Join(servers, " "), list)
		assert.Equal(t, want == "", err != nil, list)
	}
}
