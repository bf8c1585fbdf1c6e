package phoenix_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/store/hbase"
	"github.com/dimflow/dimflow/internal/testenv"
	"github.com/dimflow/dimflow/internal/testenv/storerows"
	"github.com/dimflow/dimflow/phoenix"
)

// snare is the network between a store and HBase. It hands over the cells that hold a word.
type snare struct {
	word   atomic.Pointer[string]
	caught func(link net.Conn, cells []byte) (int, error)
}

type snaredLink struct {
	net.Conn
	snare *snare
	kept  atomic.Bool // it outlives its client
}

func (l *snaredLink) Write(data []byte) (int, error) {
	if word := l.snare.word.Load(); word != nil && bytes.Contains(data, []byte(*word)) {
		return l.snare.caught(l, data)
	}
	return l.Conn.Write(data)
}

func (l *snaredLink) Read(data []byte) (int, error) {
	if l.kept.Load() {
		return 0, io.EOF
	}
	return l.Conn.Read(data)
}

func (l *snaredLink) Close() error {
	if l.kept.Load() {
		return nil
	}
	return l.Conn.Close()
}

func (i items) throughSnare(t *testing.T, config phoenix.Config) (*phoenix.Store, *snare) {
	store, s := i.direct().open(t, config), new(snare)
	phoenix.SetCluster(store, hbase.Config{Quorum: []string{i.zookeeper}, Timeout: patience, Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
		link, err := new(net.Dialer).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &snaredLink{Conn: link, snare: s}, nil
	}})
	return store, s
}

// hold fails every write that holds a word. The function that it returns lets the first of them land.
func (s *snare) hold(t *testing.T, word string) (land func()) {
	var first sync.Once
	var held net.Conn
	var cells []byte
	s.caught = func(link net.Conn, data []byte) (int, error) {
		snared := link.(*snaredLink)
		snared.kept.Store(true)
		first.Do(func() { held, cells = snared.Conn, bytes.Clone(data) })
		t.Cleanup(func() { _ = snared.Conn.Close() })
		return 0, errors.New("the link is cut")
	}
	s.word.Store(&word)
	return func() {
		_, err := held.Write(cells)
		require.NoError(t, err)
		reply := make([]byte, 4096)
		n, err := held.Read(reply)
		require.NoError(t, err)
		assert.NotContains(t, string(reply[:n]), "Exception", "the held request did run")
	}
}

func TestDirect(t *testing.T) {
	t.Parallel()
	i := newItems(t, newSchema(testenv.Phoenix(t)))
	inParallel(t, "with", map[string]func(*testing.T){
		"no Query Server": i.noQueryServer, "a late write": i.lateDirectWrite, "a late commit": i.lateCommitOverADirectWrite,
		"wrong clocks": i.bothWaysByTurns, "DDL": i.ddlUnderADirectStore, "a pinned fence": i.pinnedDirect,
	})
	t.Run("a delete from the future", i.deleteFromTheFuture)
}

func (i items) noQueryServer(t *testing.T) {
	i.schema = i.direct()
	store, g := i.throughGateway(t, phoenix.Config{Timeout: patience})
	// The first write makes the ledger, which can take until the clock is due to be read again. A new fence reads it anew.
	storerows.Apply(t, store, i.writes(t, 3, "a")...)
	ctx, _ := newFence(t)
	for range 2 {
		g.requests()
		_, err := store.Apply(ctx, i.writes(t, 3, "a"))
		require.NoError(t, err)
		assert.Len(t, storerows.Find(t, store, "ITEMS", "ID", t.Name()+"0", t.Name()+"2", "nobody"), 2)
	}
	assert.Empty(t, g.requests())
}

// lateDirectWrite has a writer die with a request held. Its successors go either way.
func (i items) lateDirectWrite(t *testing.T) {
	first, snare := i.throughSnare(t, phoenix.Config{Timeout: patience})
	phoenix.SetClock(first, clockOff(time.Minute))
	ctx, end := newFence(t)
	land := snare.hold(t, "held up")
	var late []dim.Write
	for _, way := range []string{"direct", "sql"} {
		late = append(late, i.row(t, way+"1", "held up"), i.row(t, way+"2", "held up"), dim.Write{Row: i.row(t, way+"3", "").Row, Delete: true})
	}
	_, err := first.Apply(ctx, append(late, i.row(t, "untouched", "held up")))
	require.True(t, cdc.IsRetryable(err), err)
	end()

	for way, s := range map[string]schema{"direct": i.direct(), "sql": i.schema} {
		successor := s.open(t, phoenix.Config{Timeout: patience})
		if ctx, _ = newFence(t); way == "direct" {
			phoenix.SetClock(successor, clockOff(-time.Minute))
		}
		_, err = successor.Apply(ctx, []dim.Write{i.row(t, way+"1", "new"), {Row: i.row(t, way+"2", "").Row, Delete: true}, i.row(t, way+"3", "new")})
		require.NoError(t, err)
	}
	land()
	assert.Equal(t, []string{"new", "new", "new", "new", "held up"}, i.stored(t))
}

func (i items) lateCommitOverADirectWrite(t *testing.T) {
	first, g := i.throughGateway(t, phoenix.Config{Timeout: patience})
	if landed := i.lateCommit(t, first, g, i.direct().open(t, phoenix.Config{Timeout: patience})); i.takesStamps(t) {
		assert.Equal(t, []string{"new"}, landed, "the commit changed nothing")
	}
}

func (i items) bothWaysByTurns(t *testing.T) {
	ahead, behind := i.direct().open(t, phoenix.Config{Timeout: patience}), i.direct().open(t, phoenix.Config{Timeout: patience})
	phoenix.SetClock(ahead, clockOff(time.Minute))
	phoenix.SetClock(behind, clockOff(-time.Minute))
	unstamped, err := phoenix.NewStore(i.db(t), phoenix.Config{Schema: i.name, Timeout: patience})
	require.NoError(t, err)
	for n, store := range []dim.Store{unstamped, behind, ahead, i.store, behind, behind, unstamped, ahead, unstamped, ahead, i.store} {
		w := i.row(t, "1", strings.Repeat("n", n+1))
		storerows.Apply(t, store, dim.Write{Row: w.Row, Delete: true})
		require.Empty(t, i.stored(t), n)
		storerows.Apply(t, store, w)
		require.Equal(t, []string{strings.Repeat("n", n+1)}, i.stored(t))
	}
}

func (i items) pinnedDirect(t *testing.T) {
	repairer := i.direct().open(t, phoenix.Config{Timeout: patience})
	ctx := dim.WithFence(t.Context(), &dim.Fence{Shares: []string{"repair"}, Pinned: true})
	_, err := repairer.Apply(ctx, nil)
	require.NoError(t, err)
	storerows.Apply(t, i.store, i.row(t, "2", "live"))
	_, err = repairer.Apply(ctx, []dim.Write{i.row(t, "1", "repaired"), i.row(t, "2", "repaired")})
	require.NoError(t, err)
	assert.Equal(t, []string{"repaired", "live"}, i.stored(t))
}

func (i items) deleteFromTheFuture(t *testing.T) {
	_, err := i.cluster(t).Mutate(t.Context(), i.name+":ITEMS", time.Now().Add(2*time.Second).UnixMilli(), []string{t.Name() + "1"},
		func(_ int, m *hbase.Mutation) { m.DeleteRow() })
	require.NoError(t, err)
	storerows.Apply(t, i.direct().open(t, phoenix.Config{Timeout: patience}), i.row(t, "1", "new"))
	assert.Equal(t, []string{"new"}, i.stored(t))
}

// ddlUnderADirectStore changes what the cells mean, which HBase would never tell.
func (i items) ddlUnderADirectStore(t *testing.T) {
	writer, reader := i.direct().open(t, phoenix.Config{Timeout: patience}), i.direct().open(t, phoenix.Config{Timeout: patience})
	layout := storerows.Define(t, writer, dim.Table{Name: "CHANGING", Columns: []string{"ID", "A", "B"}, Key: []string{"ID"}})
	for _, ddl := range [][]string{
		nil,
		{"DROP TABLE $.CHANGING", "CREATE TABLE $.CHANGING (ID VARCHAR PRIMARY KEY, B VARCHAR, A VARCHAR) SALT_BUCKETS=2"},
		{"ALTER TABLE $.CHANGING DROP COLUMN A", "ALTER TABLE $.CHANGING ADD A VARCHAR"},
	} {
		i.exec(t, ddl...)
		storerows.Apply(t, writer, storerows.Upsert(layout, "1", "a", "b"))
		assert.Equal(t, []string{"1|a|b"}, storerows.Texts(storerows.Scan(t, i.store, "CHANGING", 10), "ID", "A", "B"), ddl)
		assert.Equal(t, []string{"1|a|b"}, storerows.Texts(storerows.Find(t, reader, "CHANGING", "ID", "1"), "ID", "A", "B"), ddl)
	}
}

// The index is made and filled while a write is on its way, and the writer then dies.
func TestAnIndexThatADirectWriteMissedIsRebuilt(t *testing.T) {
	t.Parallel()
	i := newItems(t, newSchema(testenv.Phoenix(t)))
	indexed := func() (names []string) {
		rows, _ := i.store.Query(t.Context(), i.sql(`SELECT "0:NAME" AS N FROM $.BY_NAME`)) // It fails during the rebuild.
		for _, row := range rows {
			names = append(names, row["N"].(string))
		}
		return names
	}
	var log journal
	running := i.direct().open(t, log.config())
	phoenix.KeepQuiet(running)
	storerows.Apply(t, running, i.row(t, "1", "before"), i.row(t, "2", "deleted"))

	dying, snare := i.throughSnare(t, phoenix.Config{Timeout: patience})
	phoenix.KeepQuiet(dying)
	snare.caught = func(link net.Conn, cells []byte) (int, error) {
		snare.word.Store(nil)
		i.exec(t, "CREATE INDEX BY_NAME ON $.ITEMS (NAME)")
		return link.Write(cells)
	}
	snare.word.Store(new("missed"))
	storerows.Apply(t, dying, i.row(t, "1", "missed"), dim.Write{Row: i.row(t, "2", "").Row, Delete: true})
	require.Equal(t, []string{"before", "deleted"}, indexed(), "the index is stale")

	storerows.Apply(t, running, i.row(t, "3", "next"))
	assert.Contains(t, log.String(), `table=ITEMS because="it has an index"`)
	require.Contains(t, indexed(), "next", "the very next write keeps the index")

	for _, rebuilds := range []bool{true, false} {
		var log journal
		successor := i.direct().open(t, log.config())
		applyUntilDone(t, successor, []dim.Write{i.row(t, "4", "successor")})
		if rebuilds {
			require.Eventually(t, func() bool { return strings.Contains(log.String(), "rebuilt an index") }, patience, 100*time.Millisecond, &log)
		}
		require.NoError(t, successor.Close())
		assert.Equal(t, []string{"missed", "next", "successor"}, indexed())
		assert.Equal(t, rebuilds, strings.Contains(log.String(), "rebuilt an index"))
	}
}
