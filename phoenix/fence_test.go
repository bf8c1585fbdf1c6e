package phoenix_test

import (
	"context"
	"database/sql"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/store/avatica"
	"github.com/dimflow/dimflow/internal/store/ledgertable"
	"github.com/dimflow/dimflow/internal/testenv"
	"github.com/dimflow/dimflow/internal/testenv/storerows"
	"github.com/dimflow/dimflow/phoenix"
)

// takesStamps reports whether the server is Phoenix 5.1 or later.
func (i items) takesStamps(t *testing.T) bool {
	rows, err := i.store.Query(t.Context(), "SELECT 1 FROM SYSTEM.CATALOG WHERE TABLE_NAME = 'CHILD_LINK' LIMIT 1")
	require.NoError(t, err)
	return len(rows) > 0
}

// hold keeps the next request of a name from the server, and drops its client, who cannot
// close the connection either. The function that it returns lets the request land.
func (g *gateway) hold(name string) (land func()) {
	held := make(chan func() (int, []byte), 1)
	g.once(name, func(_ http.ResponseWriter, r *http.Request, forward func() (int, []byte)) {
		g.keepOpen(r)
		held <- forward
		panic(http.ErrAbortHandler)
	})
	return func() {
		status, _ := (<-held)()
		assert.Equal(g.t, http.StatusOK, status, "the held request did run")
	}
}

func (i items) row(t *testing.T, id, name string) dim.Write {
	return storerows.Upsert(i.layout, name, t.Name()+id, t.Name())
}

func (i items) change(t *testing.T, id, name string) cdc.Change {
	if name == "" {
		return cdc.Change{Op: cdc.OpDelete, Table: i.layout, Before: i.row(t, id, name).Row}
	}
	return cdc.Change{Op: cdc.OpInsert, Table: i.layout, After: i.row(t, id, name).Row}
}

func newFence(t *testing.T) (context.Context, context.CancelFunc) {
	lease, end := context.WithCancel(t.Context())
	t.Cleanup(end)
	return dim.WithFence(t.Context(), &dim.Fence{Shares: []string{t.Name()}, Lease: lease}), end
}

func clockOff(by time.Duration) func() time.Time {
	return func() time.Time { return time.Now().Add(by) }
}

func TestFences(t *testing.T) {
	t.Parallel()
	i := newItems(t, newSchema(testenv.Phoenix(t)))
	tests := map[string]func(*testing.T){"successor": i.successorOfALateCommit, "caller's pool": i.lateCommitOnACallersPool}
	if !i.takesStamps(t) {
		inParallel(t, "no stamps", tests)
		return
	}
	tests["retry"], tests["frozen"], tests["pinned"], tests["clocks"] = i.retryOfALateCommit, i.frozenInAFlush, i.pinned, i.wrongClocks
	tests["shared stamp"], tests["busy stream"] = i.sharedStamp, i.busyStream
	inParallel(t, "stamps", tests)
	t.Run("own tables", i.ownTablesByTurns)
	t.Run("truncate", i.lateTruncate)
	t.Run("rows from the future", i.rowsFromTheFuture)
}

// lateCommit has a writer die with a commit held, and its successor replay that
// commit's changes, update one row and delete the other. It returns what the table
// has just after the commit lands, and checks that the successor's rows win in the end.
func (i items) lateCommit(t *testing.T, first *phoenix.Store, g *gateway, second *phoenix.Store) []string {
	ctx, end := newFence(t)
	land := g.hold("Commit")
	_, err := first.Apply(ctx, []dim.Write{i.row(t, "1", "old"), i.row(t, "2", "old")})
	require.True(t, cdc.IsRetryable(err), err)
	end()

	ctx, _ = newFence(t)
	sink, err := dim.NewSink(second, dim.SinkConfig{})
	require.NoError(t, err)
	for _, changes := range [][]cdc.Change{{i.change(t, "1", "old"), i.change(t, "2", "old")}, {i.change(t, "1", "new"), i.change(t, "2", "")}} {
		require.NoError(t, sink.Write(ctx, changes))
		require.NoError(t, sink.Flush(ctx))
	}
	land()
	landed := i.stored(t)
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		assert.NoError(c, sink.Flush(ctx))
		assert.Equal(c, []string{"new"}, i.stored(t))
	}, patience, 200*time.Millisecond)
	return landed
}

func (i items) successorOfALateCommit(t *testing.T) {
	first, g := i.throughGateway(t, phoenix.Config{Timeout: patience})
	second := i.open(t, phoenix.Config{Timeout: patience})
	phoenix.SetClock(first, clockOff(time.Minute))
	phoenix.SetClock(second, clockOff(-time.Minute))
	if landed := i.lateCommit(t, first, g, second); i.takesStamps(t) {
		assert.Equal(t, []string{"new"}, landed, "the commit changed nothing")
	}
}

func (i items) lateCommitOnACallersPool(t *testing.T) {
	g := newGateway(t, i.server)
	open := func(s schema) *phoenix.Store {
		store, err := phoenix.NewStore(s.db(t), phoenix.Config{Schema: i.name, Timeout: patience, SettleTime: time.Hour})
		require.NoError(t, err)
		return store
	}
	first := open(i.at(g.serve()))
	assert.Equal(t, []string{"old", "old"}, i.lateCommit(t, first, g, open(i.schema)), "the commit did harm, which the sink undid")

	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	_, err := first.Apply(ctx, i.writes(t, 1, "a"))
	assert.ErrorIs(t, err, context.DeadlineExceeded, "writes wait for the settle time")
}

func (i items) retryOfALateCommit(t *testing.T) {
	store, g := i.throughGateway(t, phoenix.Config{Timeout: patience, SettleTime: time.Hour})
	land := g.hold("Commit")
	_, err := store.Apply(t.Context(), []dim.Write{i.row(t, "1", "old"), i.row(t, "2", "old"), {Row: i.row(t, "3", "").Row, Delete: true}})
	require.True(t, cdc.IsRetryable(err), err)
	storerows.Apply(t, store, i.row(t, "1", "new"), dim.Write{Row: i.row(t, "2", "").Row, Delete: true}, i.row(t, "3", "new"))
	land()
	assert.Equal(t, []string{"new", "new"}, i.stored(t))
}

// frozenInAFlush has the first of a flush's two commits wait for a successor. The
// writer does not learn that its lease has ended.
func (i items) frozenInAFlush(t *testing.T) {
	first, g := i.throughGateway(t, phoenix.Config{Timeout: patience, Writers: 1, CommitRows: 1})
	// Until the commit is sent, a slow reading of the clock can leave its stamp ahead of a successor's.
	g.before("Commit", func() {
		ctx, _ := newFence(t)
		_, err := i.open(t, phoenix.Config{Timeout: patience}).Apply(ctx, []dim.Write{i.row(t, "1", "new"), {Row: i.row(t, "2", "").Row, Delete: true}})
		assert.NoError(t, err)
	})
	ctx, end := newFence(t)
	_, err := first.Apply(ctx, []dim.Write{i.row(t, "1", "old"), i.row(t, "2", "old")})
	require.NoError(t, err)
	assert.Equal(t, []string{"new"}, i.stored(t))

	g.before("ExecuteBatch", end)
	_, err = first.Apply(ctx, []dim.Write{i.row(t, "1", "old")})
	assert.ErrorIs(t, err, dim.ErrFenced)
	assert.Equal(t, []string{"new"}, i.stored(t))
}

func (i items) sharedStamp(t *testing.T) {
	store, g := i.throughGateway(t, phoenix.Config{Timeout: patience})
	ctx, _ := newFence(t)
	apply := func(w dim.Write) (opened bool) {
		g.requests()
		_, err := store.Apply(ctx, []dim.Write{w})
		require.NoError(t, err)
		return slices.Contains(g.requests(), "OpenConnection")
	}
	apply(i.row(t, "1", "first"))
	share := func() { // The clock stands still after that, so the stamp lasts on a slow machine too.
		time.Sleep(20 * time.Millisecond)
		require.NoError(t, phoenix.StopTime(ctx, store))
		phoenix.ShareNow(store)
	}
	share()
	for _, name := range []string{"b", "a", storerows.Null} {
		assert.False(t, apply(i.row(t, "1", name)), name)
		assert.Equal(t, []string{name}, i.stored(t))
	}
	assert.True(t, apply(i.row(t, "1", "after a NULL")))
	assert.Equal(t, []string{"after a NULL"}, i.stored(t))

	share()
	assert.False(t, apply(dim.Write{Row: i.row(t, "1", "").Row, Delete: true}))
	assert.Empty(t, i.stored(t))
	assert.True(t, apply(i.row(t, "1", "after a delete")))
	assert.Equal(t, []string{"after a delete"}, i.stored(t))

	share()
	land := g.hold("Commit")
	_, err := store.Apply(ctx, []dim.Write{i.row(t, "1", "late"), i.row(t, "2", "late")})
	require.Error(t, err)
	phoenix.SetClock(store, time.Now)
	assert.True(t, apply(i.row(t, "1", "retried")))
	next, _ := newFence(t)
	_, err = i.open(t, phoenix.Config{Timeout: patience}).Apply(next, []dim.Write{i.row(t, "2", "successor")})
	require.NoError(t, err)
	land()
	assert.Equal(t, []string{"retried", "successor"}, i.stored(t))
}

// busyStream writes one row in quick succession, under whatever stamps that gets.
func (i items) busyStream(t *testing.T) {
	store := i.open(t, phoenix.Config{Timeout: patience})
	ctx, _ := newFence(t)
	random := rand.New(rand.NewPCG(5, 6))
	for n := range 60 {
		name := []string{storerows.Null, "", strconv.Itoa(n), strconv.Itoa(n)}[random.IntN(4)]
		_, err := store.Apply(ctx, []dim.Write{{Row: i.row(t, "1", name).Row, Delete: name == ""}})
		require.NoError(t, err)
		require.Equal(t, name, strings.Join(storerows.Texts(storerows.Find(t, i.store, "ITEMS", "ID", t.Name()+"1"), "NAME"), ""), "write %d", n)
	}
	require.NoError(t, store.Close())
	i.exec(t, "UPSERT INTO $.ITEMS (ID, NAME, NOTE) VALUES ('"+t.Name()+"1', 'java', '"+t.Name()+"')")
	assert.Equal(t, []string{"java"}, i.stored(t), "after Close, any client's write wins")
}

// Every instance writes the ledger's revision, whatever its share.
func (i items) ownTablesByTurns(t *testing.T) {
	busy, other := i.open(t, phoenix.Config{Timeout: patience}), i.open(t, phoenix.Config{Timeout: patience})
	_, err := ledgertable.Create(t.Context(), other)
	require.NoError(t, err)
	ctx, _ := newFence(t)
	_, err = busy.Apply(ctx, []dim.Write{ledgertable.Put("first", "write")})
	require.NoError(t, err)
	ctx, _ = newFence(t)
	_, err = busy.Apply(ctx, []dim.Write{ledgertable.Put("revision", "1")})
	require.NoError(t, err)
	storerows.Apply(t, other, ledgertable.Put("revision", "2"))
	assert.Equal(t, []string{"2"}, storerows.Texts(storerows.Find(t, other, ledgertable.Table.Name, "ID", "revision"), "ENTRY"))
}

func (i items) pinned(t *testing.T) {
	repairer, g := i.throughGateway(t, phoenix.Config{Timeout: patience})
	storerows.Apply(t, repairer, i.row(t, "1", "wrong"), i.row(t, "2", "wrong"))
	ctx := dim.WithFence(t.Context(), &dim.Fence{Shares: []string{"repair"}, Pinned: true})
	g.requests()
	_, err := repairer.Apply(ctx, nil)
	require.NoError(t, err)
	assert.NotContains(t, g.requests(), "Prepare", "raising it asks nothing of the server")

	storerows.Apply(t, i.open(t, phoenix.Config{Timeout: patience}), i.row(t, "2", "live"))
	_, err = repairer.Apply(ctx, []dim.Write{i.row(t, "1", "repaired"), i.row(t, "2", "repaired")})
	require.NoError(t, err)
	assert.Equal(t, []string{"repaired", "live"}, i.stored(t))
}

// wrongClocks has stores with wrong clocks and a client with no stamps write one row by turns.
func (i items) wrongClocks(t *testing.T) {
	ahead, behind := i.open(t, phoenix.Config{Timeout: patience}), i.open(t, phoenix.Config{Timeout: patience})
	phoenix.SetClock(ahead, clockOff(time.Minute))
	phoenix.SetClock(behind, clockOff(-time.Minute))
	plain, err := phoenix.NewStore(i.db(t), phoenix.Config{Schema: i.name, Timeout: patience})
	require.NoError(t, err)
	for n, store := range []dim.Store{plain, behind, ahead, behind, plain, ahead, plain} {
		storerows.Apply(t, store, i.row(t, "1", strconv.Itoa(n)))
		require.Equal(t, []string{strconv.Itoa(n)}, i.stored(t))
	}
}

func (i items) lateTruncate(t *testing.T) {
	store, g := i.throughGateway(t, phoenix.Config{Timeout: patience, SettleTime: time.Hour})
	storerows.Apply(t, store, i.row(t, "1", "old"), i.row(t, "2", "old"))
	land := g.hold("DELETE FROM")
	require.True(t, cdc.IsRetryable(store.Truncate(t.Context(), "ITEMS")))
	storerows.Apply(t, store, i.row(t, "2", "new"), i.row(t, "3", "new"))
	land()
	assert.Equal(t, []string{"new", "new"}, i.stored(t))
}

// rowsFromTheFuture is for a Java job whose clock is fast.
func (i items) rowsFromTheFuture(t *testing.T) {
	writeAhead := func(by time.Duration, id string) {
		stamp := strconv.FormatInt(time.Now().Add(by).UnixMilli(), 10)
		db := sql.OpenDB(avatica.NewConnector(avatica.Config{URL: "http://" + i.server.Host, Info: map[string]string{"CurrentSCN": stamp}}))
		defer db.Close()
		_, err := db.ExecContext(t.Context(), i.sql("UPSERT INTO $.ITEMS (ID, NAME, NOTE) VALUES (?, 'java', ?)"), t.Name()+id, t.Name())
		require.NoError(t, err)
	}
	writeAhead(time.Second, "1")
	writeAhead(3*time.Second, "2")
	writeAhead(time.Second, "3")
	storerows.Apply(t, i.open(t, phoenix.Config{Timeout: patience}), i.row(t, "1", "new"), i.row(t, "2", "new"), i.row(t, "3", "new"))
	assert.Equal(t, []string{"new", "new", "new"}, i.stored(t))

	writeAhead(time.Hour, "1")
	_, err := i.open(t, phoenix.Config{Timeout: patience}).Apply(t.Context(), []dim.Write{i.row(t, "1", "hidden")})
	assert.ErrorContains(t, err, "ahead of HBase's clock")
	assert.True(t, cdc.IsRetryable(err), err)
}

func TestATableThatGainsAnIndex(t *testing.T) {
	t.Parallel()
	i := newItems(t, newSchema(testenv.Phoenix(t)))
	running, _ := i.throughGateway(t, phoenix.Config{Timeout: patience})
	storerows.Apply(t, running, i.row(t, "0", "before"))
	i.exec(t, "CREATE INDEX BY_NOTE ON $.ITEMS (NOTE)")
	var damaged []string
	for range 2 {
		_, err := running.Apply(dim.WithDamageHandler(t.Context(), func(_ context.Context, table, _ string) error {
			damaged = append(damaged, table)
			return nil
		}), []dim.Write{i.row(t, "0", "after")})
		require.NoError(t, err)
	}
	assert.Equal(t, i.takesStamps(t), slices.Equal(damaged, []string{"ITEMS"}), damaged)
	i.store = i.open(t, phoenix.Config{Timeout: patience})
	assert.Equal(t, []string{"after"}, i.stored(t))

	t.Run("late commit", func(t *testing.T) {
		first, g := i.throughGateway(t, phoenix.Config{Timeout: patience})
		assert.Equal(t, []string{"old", "old"}, i.lateCommit(t, first, g, running), "the commit did harm, which the sink undid")
	})
	t.Run("Find uses it", func(t *testing.T) {
		store, g := i.throughGateway(t, phoenix.Config{Timeout: patience})
		assert.Len(t, storerows.Find(t, store, "ITEMS", "NOTE", "TestATableThatGainsAnIndex"), 1)
		search := g.statementWith(`"NOTE" IN`)
		var plan string
		require.NoError(t, i.db(t).QueryRowContext(t.Context(), "EXPLAIN "+strings.Replace(search, "?", "'a'", 1)).Scan(&plan, new(any), new(any), new(any)))
		assert.Regexp(t, "RANGE SCAN OVER .*BY_NOTE", plan)
	})
}
