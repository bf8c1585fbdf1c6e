package phoenix_test

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/testenv"
	"github.com/dimflow/dimflow/internal/testenv/storerows"
	"github.com/dimflow/dimflow/phoenix"
)

// items is a schema with the table storerows.Items, which its tests share.
type items struct {
	schema
	layout *cdc.Table
	store  *phoenix.Store
}

func newItems(t *testing.T, s schema) items {
	store := s.open(t, phoenix.Config{Timeout: patience})
	return items{schema: s, layout: storerows.Define(t, store, storerows.Items), store: store}
}

// writes returns n rows whose ids start with the test's name.
func (i items) writes(t *testing.T, n int, name string) (writes []dim.Write) {
	for k := range n {
		writes = append(writes, storerows.Upsert(i.layout, name, t.Name()+strconv.Itoa(k), t.Name()))
	}
	return writes
}

// stored returns the names in the test's rows.
func (i items) stored(t *testing.T) []string {
	return storerows.Texts(storerows.Find(t, i.store, "ITEMS", "NOTE", t.Name()), "NAME")
}

func (i items) throughGateway(t *testing.T, config phoenix.Config) (*phoenix.Store, *gateway) {
	g := newGateway(t, i.server)
	store := i.at(g.serve()).open(t, config)
	phoenix.KeepQuiet(store)
	return store, g
}

func TestFaults(t *testing.T) {
	t.Parallel()
	i := newItems(t, newSchema(testenv.Phoenix(t)))
	inParallel(t, "link", map[string]func(*testing.T){
		"order of requests": i.orderOfRequests, "lost answers": i.lostAnswers, "login": i.login,
		"deadlines": i.deadlines, "statuses": i.statuses, "TLS and authentication": i.tlsAndAuthentication,
		"lost fetch": i.lostFetch, "cancelled": i.cancelled, "caller's pool": i.callersPool,
	})
	t.Run("split", i.split)
	t.Run("delete then upsert", i.deleteThenUpsert)
	t.Run("limits", i.limits)
	t.Run("private Query Server", i.privateQueryServer)
}

func (i items) orderOfRequests(t *testing.T) {
	store, g := i.throughGateway(t, phoenix.Config{Timeout: patience})
	storerows.Apply(t, store, i.writes(t, 1, "a")...)
	stamped := i.takesStamps(t)
	var seen []string
	awaitClose := func() {
		require.Eventually(t, func() bool {
			seen = append(seen, g.requests()...)
			return !stamped || slices.Contains(seen, "CloseConnection")
		}, patience, time.Millisecond)
	}
	awaitClose()
	seen = nil
	storerows.Apply(t, store, append(i.writes(t, 3, "b"), storerows.Delete(i.layout, storerows.Absent, "nobody"))...)
	awaitClose()
	want := "Prepare ExecuteBatch CloseStatement Prepare ExecuteBatch CloseStatement Commit"
	if stamped { // As many requests up to the commit, and the caller waits for no more.
		want = "OpenConnection Prepare ExecuteBatch CloseStatement Prepare ExecuteBatch Commit CloseStatement CloseConnection"
	}
	assert.Equal(t, want, strings.Join(seen, " "))
	storerows.Find(t, store, "ITEMS", "ID", "nobody")
	assert.Equal(t, []string{"Prepare", "Execute", "CloseStatement"}, g.requests())
	require.NoError(t, store.Close())
	assert.Equal(t, []string{"CloseConnection"}, g.requests())
}

func (i items) lostAnswers(t *testing.T) {
	store, g := i.throughGateway(t, phoenix.Config{Timeout: patience, SettleTime: time.Millisecond})
	for _, request := range []string{"OpenConnection", "Execute", "Prepare", "ExecuteBatch", "Commit"} {
		g.once(request, loseAnswer)
		_, err := store.Apply(t.Context(), i.writes(t, 2, request))
		require.Error(t, err, request)
		assert.True(t, cdc.IsRetryable(err), "%s: %v", request, err)
		if request != "Commit" {
			assert.Empty(t, i.stored(t), request)
			assert.Zero(t, store.Stats().Unsettled, request)
		}
		storerows.Find(t, store, "ITEMS", "ID", "nobody")
		if request == "OpenConnection" {
			store, g = i.throughGateway(t, phoenix.Config{Timeout: patience, SettleTime: time.Millisecond})
		}
	}
	assert.EqualValues(t, 1, store.Stats().Unsettled)
	storerows.Apply(t, store, i.writes(t, 2, "last")...)
	assert.Equal(t, []string{"last", "last"}, i.stored(t))
}

// Lindorm takes the login in a connection's properties.
func (i items) login(t *testing.T) {
	g := newGateway(t, i.server)
	address := g.serve()
	address.User = url.UserPassword("ann", "opensesame")
	storerows.Apply(t, i.at(address).open(t, phoenix.Config{Timeout: patience}), i.writes(t, 1, "a")...)
	assert.Regexp(t, "(?s)user..ann", string(g.requestWith("OpenConnection")))
	assert.Regexp(t, "(?s)password..opensesame", string(g.requestWith("OpenConnection")))
}

func (i items) deadlines(t *testing.T) {
	tests := map[string]func(*testing.T){}
	for _, request := range []string{"OpenConnection", "Prepare", "Execute", "ExecuteBatch", "CloseStatement", "Commit"} {
		tests[request] = func(t *testing.T) {
			store, g := i.throughGateway(t, phoenix.Config{Timeout: 2 * time.Second})
			g.once(request, neverAnswer)
			_, err := store.Apply(t.Context(), i.writes(t, 1, "a"))
			if request != "CloseStatement" || err != nil { // That of the catalog's query does no harm.
				assert.ErrorContains(t, err, "no answer")
				assert.True(t, cdc.IsRetryable(err), err)
			}
		}
	}
	tests["DDL"] = func(t *testing.T) {
		store, g := i.throughGateway(t, phoenix.Config{Timeout: patience, LongTimeout: 2 * time.Second})
		g.once("PrepareAndExecute", neverAnswer)
		_, err := store.Define(t.Context(), dim.Table{Name: "NEVER", Columns: []string{"ID"}, Key: []string{"ID"}})
		assert.True(t, cdc.IsRetryable(err), err)
	}
	tests["own query"] = func(t *testing.T) {
		store, g := i.throughGateway(t, phoenix.Config{Timeout: 2 * time.Second})
		g.once("Execute", neverAnswer)
		_, err := store.Query(t.Context(), "SELECT 1")
		assert.True(t, cdc.IsRetryable(err), err)
	}
	inParallel(t, "of", tests)
}

func (i items) statuses(t *testing.T) {
	for _, test := range []struct {
		status     int
		body, want string
		retry      bool
	}{
		{http.StatusServiceUnavailable, "<html>", "is up", true},
		{http.StatusGatewayTimeout, "", "is up", true},
		{http.StatusForbidden, "", "user and password", false},
		{http.StatusUnauthorized, avaticaError("User is not authenticated"), "user and password", false},
		{http.StatusForbidden, avaticaError("RemoteUserDisallowedException"), "user and password", false},
		{http.StatusBadGateway, `{"response":"no upstream"}`, "is up", true},
		{http.StatusNotFound, "", "path", false},
		{http.StatusFound, "", "302", false},
		{http.StatusOK, "<html>HBase</html>", "is a Query Server's", false},
		{http.StatusInternalServerError, `{"response":"error"}`, "PROTOBUF", false},
	} {
		store, g := i.throughGateway(t, phoenix.Config{})
		g.once("OpenConnection", answerWith(test.status, test.body))
		_, err := store.Tables(t.Context())
		assert.ErrorContains(t, err, test.want)
		assert.Equal(t, test.retry, cdc.IsRetryable(err), err)
	}
}

// avaticaError is the body with which Avatica's handlers report an exception.
func avaticaError(message string) string {
	field := func(tag byte, text string) string { return string([]byte{tag, byte(len(text))}) + text }
	return field(0x0a, "org.apache.calcite.avatica.proto.Responses$ErrorResponse") + field(0x12, field(0x12, message))
}

func (i items) lostFetch(t *testing.T) {
	store, g := i.throughGateway(t, phoenix.Config{Timeout: patience})
	storerows.Apply(t, store, i.writes(t, 240, "a")...)
	g.once("Fetch", loseAnswer)
	rows, err := store.Find(t.Context(), "ITEMS", []string{"NOTE"}, [][]string{{t.Name()}})
	assert.Empty(t, rows)
	assert.True(t, cdc.IsRetryable(err), err)
	assert.Len(t, storerows.Find(t, store, "ITEMS", "NOTE", t.Name()), 240)
}

func (i items) cancelled(t *testing.T) {
	store, g := i.throughGateway(t, phoenix.Config{Timeout: patience})
	ctx, cancel := context.WithCancel(t.Context())
	storerows.Find(t, store, "ITEMS", "ID", "nobody")
	g.before("ExecuteBatch", cancel)
	_, err := store.Apply(ctx, i.writes(t, 2, "dropped"))
	assert.ErrorIs(t, err, context.Canceled)
	storerows.Apply(t, store, storerows.Delete(i.layout, storerows.Absent, "nobody"))
	assert.Empty(t, i.stored(t), "the next commit does not carry the rows of the cancelled one")

	ctx, cancel = context.WithCancel(t.Context())
	g.before("Commit", cancel)
	_, err = store.Apply(ctx, i.writes(t, 1, "kept"))
	assert.NoError(t, err, "a commit that was sent is not abandoned")
	assert.Equal(t, []string{"kept"}, i.stored(t))
}

func (i items) callersPool(t *testing.T) {
	db := i.db(t)
	store, err := phoenix.NewStore(db, phoenix.Config{Schema: i.name, Timeout: patience})
	require.NoError(t, err)
	storerows.Apply(t, store, i.writes(t, 1, "a")...)
	require.NoError(t, store.Close())

	_, err = db.ExecContext(t.Context(), i.sql("UPSERT INTO $.ITEMS (ID, NAME) VALUES (?, ?)"), t.Name()+"0")
	assert.ErrorContains(t, err, "expected 2 arguments", "the server would take a short row")
	_, err = db.ExecContext(t.Context(), i.sql("UPSERT INTO $.ITEMS (ID, NAME) VALUES (?, ?)"), t.Name()+"0", "b")
	require.NoError(t, err)
	assert.Equal(t, []string{"b"}, i.stored(t))
}

func (i items) split(t *testing.T) {
	store := i.open(t, phoenix.Config{Timeout: patience, Writers: 3, CommitRows: 600})
	storerows.Apply(t, store, i.writes(t, 3000, "a")...)
	stats := store.Stats()
	assert.EqualValues(t, 3000, stats.Upserts)
	assert.EqualValues(t, 6, stats.Commits)
	assert.Len(t, i.stored(t), 3000)
}

// A delete hides a write of the same millisecond, with a stamp or without.
func (i items) deleteThenUpsert(t *testing.T) {
	plain, err := phoenix.NewStore(i.db(t), phoenix.Config{Schema: i.name, Timeout: patience})
	require.NoError(t, err)
	row := i.writes(t, 1, "a")[0]
	for _, store := range slices.Repeat([]dim.Store{plain, i.store}, 10) {
		storerows.Apply(t, store, dim.Write{Row: row.Row, Delete: true})
		storerows.Apply(t, store, row)
		require.Len(t, storerows.Find(t, i.store, "ITEMS", "ID", row.Row.Get("ID").String()), 1)
	}
}
