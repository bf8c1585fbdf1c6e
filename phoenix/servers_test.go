package phoenix_test

import (
	"cmp"
	"net/http"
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

// quickStart spares short-lived servers the optimising compiler.
const quickStart = "JAVA_TOOL_OPTIONS=-XX:TieredStopAtLevel=1"

func (i items) privateQueryServer(t *testing.T) {
	const pastExpiry = 2500 * time.Millisecond
	servers := testenv.Private(t, testenv.SharedHBase(t), "HBASE_PROPERTIES=phoenix.mutate.maxSize=300 phoenix.connection.autoCommit=true "+
		"avatica.statementcache.expiryduration=2 avatica.statementcache.expiryunit=SECONDS",
		quickStart).Start("queryserver")
	i.schema = i.at(servers.URL("queryserver"))

	t.Run("too many rows for the server", func(t *testing.T) {
		applyUntilDone(t, i.open(t, phoenix.Config{Timeout: patience, Writers: 1}), i.writes(t, 700, "a"))
		assert.Len(t, i.stored(t), 700)
	})
	t.Run("auto-commit is on", func(t *testing.T) {
		store, g := i.throughGateway(t, phoenix.Config{Timeout: patience})
		applyUntilDone(t, store, []dim.Write{storerows.Delete(i.layout, storerows.Absent, "nobody")})
		persist(t, func() error {
			g.once("Commit", answerWith(http.StatusNotFound, ""))
			_, err := store.Apply(t.Context(), i.writes(t, 2, "a"))
			if err != nil && strings.Contains(err.Error(), "404") {
				return nil
			}
			return cmp.Or(err, assert.AnError)
		})
		assert.Empty(t, i.stored(t), "rows wait for their commit")
	})
	t.Run("column added through another server", func(t *testing.T) {
		store := i.open(t, phoenix.Config{Timeout: patience})
		table := dim.Table{Name: "SHARED", Columns: []string{"ID", "A"}, Key: []string{"ID"}, Options: "UPDATE_CACHE_FREQUENCY=3600000"}
		applyUntilDone(t, store, []dim.Write{storerows.Upsert(storerows.Define(t, i.store, table), "1", "a")})
		table.Columns = []string{"ID", "B"}
		applyUntilDone(t, store, []dim.Write{storerows.Upsert(storerows.Define(t, i.store, table), "1", "b")})
		assert.Equal(t, []string{"a|b"}, storerows.Texts(storerows.Find(t, i.store, "SHARED", "ID", "1"), "A", "B"))
	})
	expiries := map[string]func(*testing.T){}
	expiries["batch"] = func(t *testing.T) {
		store, g := i.throughGateway(t, phoenix.Config{Timeout: patience})
		persist(t, func() error { _, err := store.Describe(t.Context(), "ITEMS"); return err })
		g.before("ExecuteBatch", func() { time.Sleep(pastExpiry) })
		_, err := store.Apply(t.Context(), i.writes(t, 2, "a"))
		assert.ErrorContains(t, err, "lost")
		assert.True(t, cdc.IsRetryable(err), err)
		assert.NotContains(t, g.requests(), "Commit")
		assert.Empty(t, i.stored(t))
	}
	for _, request := range []string{"Execute", "Fetch"} {
		expiries[request] = func(t *testing.T) {
			storerows.Apply(t, i.store, i.writes(t, 150, "a")...)
			store, g := i.throughGateway(t, phoenix.Config{Timeout: patience})
			g.before(request, func() { time.Sleep(pastExpiry) })
			var rows []map[string]any
			persist(t, func() (err error) {
				rows, err = store.Query(t.Context(), i.sql("SELECT ID FROM $.ITEMS WHERE NOTE = ?"), t.Name())
				return err
			})
			assert.Len(t, rows, 150)
			assert.Contains(t, g.requests(), "CloseConnection", "the statement did expire")
		}
	}
	inParallel(t, "expired statement", expiries)
	t.Run("restart before the commit", func(t *testing.T) {
		store, g := i.throughGateway(t, phoenix.Config{Timeout: patience})
		applyUntilDone(t, store, []dim.Write{storerows.Delete(i.layout, storerows.Absent, "nobody")})
		reached, restarted := make(chan struct{}), make(chan struct{})
		g.before("Commit", func() { close(reached); <-restarted })
		failed := make(chan error)
		go func() {
			var err error
			_ = cdc.RetryPolicy{Limit: patience}.Do(t.Context(), nil, "reach the commit", func() error {
				_, err = store.Apply(t.Context(), i.writes(t, 2, "a"))
				select {
				case <-reached:
					return nil
				default:
					return err // A statement may expire on the way.
				}
			})
			failed <- err
		}()
		select {
		case <-reached:
		case err := <-failed:
			require.FailNow(t, "no commit was sent", err)
		}
		servers.Kill("queryserver")
		_, err := i.open(t, phoenix.Config{}).Tables(t.Context())
		assert.True(t, cdc.IsRetryable(err), err)
		servers.Start("queryserver")
		close(restarted)

		err = <-failed
		assert.True(t, cdc.IsRetryable(err), err)
		assert.Empty(t, i.stored(t))
		assert.Zero(t, store.Stats().Unsettled, "the server said that it had nothing to commit")
		applyUntilDone(t, store, i.writes(t, 2, "a"))
		assert.Len(t, i.stored(t), 2)
	})
}

// persist retries as a job would. Where statements expire in seconds, a loaded machine can lose any.
func persist(t *testing.T, attempt func() error) {
	t.Helper()
	require.NoError(t, cdc.RetryPolicy{Limit: patience}.Do(t.Context(), nil, "reach Phoenix", attempt))
}

func applyUntilDone(t *testing.T, store dim.Store, writes []dim.Write) {
	t.Helper()
	persist(t, func() error {
		refused, err := store.Apply(t.Context(), writes)
		assert.Empty(t, refused)
		return err
	})
}

func TestWithoutNamespaceMapping(t *testing.T) {
	t.Parallel()
	servers := testenv.Private(t, "HBASE_PROPERTIES=phoenix.schema.isNamespaceMappingEnabled=false", quickStart).Start("hbase", "queryserver")
	s := newSchema(servers.URL("queryserver"))
	plan, err := s.open(t, phoenix.Config{Timeout: patience}).Plan(t.Context(), storerows.Items)
	require.NoError(t, err)
	assert.Len(t, plan, 1, "there are no schemas to create")
	conform(t, s)
	t.Run("direct", s.writtenEitherWay("UNMAPPED", "(ID VARCHAR PRIMARY KEY, A VARCHAR)", s.name+".UNMAPPED"))

	s.zookeeper = testenv.HBase(t).Host
	_, err = s.direct().open(t, phoenix.Config{Timeout: patience}).Describe(t.Context(), "UNMAPPED")
	assert.ErrorContains(t, err, "another HBase")
	assert.False(t, cdc.IsRetryable(err), err)
}

func TestHBaseOutage(t *testing.T) {
	testenv.Long(t)
	servers := testenv.Private(t).Start("hbase", "queryserver")
	i := newItems(t, newSchema(servers.URL("queryserver")))
	store := i.open(t, phoenix.Config{Timeout: 5 * time.Second})
	applyUntilDone(t, store, i.writes(t, 3, "before"))

	servers.Kill("hbase")
	_, err := store.Apply(t.Context(), i.writes(t, 2, "after"))
	assert.True(t, cdc.IsRetryable(err), err)
	assert.EqualValues(t, 1, store.Stats().Unsettled)
	_, err = store.Find(t.Context(), "ITEMS", []string{"ID"}, [][]string{{"1"}})
	assert.True(t, cdc.IsRetryable(err), err)

	servers.Start("hbase")
	applyUntilDone(t, store, i.writes(t, 2, "after"))
	assert.Subset(t, i.stored(t), []string{"after"})
	assert.GreaterOrEqual(t, len(i.stored(t)), 2)
}
