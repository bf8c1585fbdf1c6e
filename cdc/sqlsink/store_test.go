package sqlsink_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"database/sql"
	"log/slog"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/cdc/dim/storetest"
	"github.com/dimflow/dimflow/cdc/sqlsink"
	"github.com/dimflow/dimflow/internal/conn/mysqlurl"
	"github.com/dimflow/dimflow/internal/conn/mysqlurl/sqldriver"
	"github.com/dimflow/dimflow/internal/store/ledgertable"
	"github.com/dimflow/dimflow/internal/testenv"
	"github.com/dimflow/dimflow/internal/testenv/storerows"
)

func sqliteStore(t testing.TB, dsn string, config sqlsink.StoreConfig) (*sqlsink.Store, *sql.DB) {
	t.Helper()
	db, err := sql.Open("sqlite", dsn)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	store, err := sqlsink.NewSQLiteStore(db, config)
	require.NoError(t, err)
	return store, db
}

func mysqlStore(t testing.TB, address *url.URL, config sqlsink.StoreConfig) *sqlsink.Store {
	t.Helper()
	store, err := sqlsink.NewMySQLStore(testenv.OpenMySQL(t, address), config)
	require.NoError(t, err)
	return store
}

func TestSQLiteStoreConforms(t *testing.T) {
	path := filepath.Join(t.TempDir(), "dim.db")
	_, db := sqliteStore(t, path, sqlsink.StoreConfig{})
	require.NoError(t, storetest.TestStore(t.Context(), storetest.Suite{
		Open: func(context.Context) (dim.Writer, error) {
			store, _ := sqliteStore(t, path, sqlsink.StoreConfig{})
			return store, nil
		},
		Drop: func(ctx context.Context, table string) error {
			_, err := db.ExecContext(ctx, "PRAGMA busy_timeout = 60000; DROP TABLE "+table)
			return err
		},
	}))
}

func TestMySQLStoreConforms(t *testing.T) { conformMySQL(t, testenv.MySQL(t)) }

func conformMySQL(t *testing.T, server *url.URL) {
	database := testenv.NewDatabase(t, server)
	require.NoError(t, storetest.TestStore(t.Context(), storetest.Suite{
		Open: func(context.Context) (dim.Writer, error) {
			return mysqlStore(t, database.URL, sqlsink.StoreConfig{}), nil
		},
		Drop: func(ctx context.Context, table string) error {
			_, err := database.ExecContext(ctx, "DROP TABLE "+table)
			return err
		},
	}))
}

// The engine words these for every store.
func TestErrorsSayWhatIsWrong(t *testing.T) {
	var log bytes.Buffer
	store, db := sqliteStore(t, sqlitePath(t), sqlsink.StoreConfig{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	ctx, id := t.Context(), []string{"ID"}
	layout := storerows.Define(t, store, storerows.Items)
	assert.Contains(t, log.String(), "CREATE TABLE")

	errs := map[string]error{"key column ID is null": store.Check(storerows.Upsert(layout, "a", storerows.Null))}
	_, errs["is empty"] = store.Plan(ctx, dim.Table{Columns: id, Key: id})
	_, errs["has no key"] = store.Plan(ctx, dim.Table{Name: "BAD", Columns: id})
	_, errs["not among the columns"] = store.Plan(ctx, dim.Table{Name: "BAD", Columns: []string{"A"}, Key: id})
	_, errs["named twice"] = store.Plan(ctx, dim.Table{Name: "BAD", Columns: []string{"ID", "a", "A"}, Key: id})
	_, errs["the key (ID), not (NAME)"] = store.Define(ctx, dim.Table{Name: "ITEMS", Columns: []string{"NAME"}, Key: []string{"NAME"}})
	_, errs["has no column NOPE"] = store.Find(ctx, "ITEMS", []string{"nope"}, [][]string{{"1"}})
	_, errs["no column is named"] = store.Find(ctx, "ITEMS", nil, [][]string{{}})
	_, errs["tuple 1 has 2 values"] = store.Find(ctx, "ITEMS", id, [][]string{{"1"}, {"1", "2"}})
	_, errs["after has 2 values"] = store.Scan(ctx, "ITEMS", []string{"1", "2"}, 5)
	_, errs["must be positive"] = store.Scan(ctx, "ITEMS", nil, 0)
	for want, err := range errs {
		assert.ErrorContains(t, err, want)
	}

	testenv.Exec(t, db, "DROP TABLE ITEMS")
	storerows.Apply(t, store, storerows.Upsert(layout, "a", "1"))
	assert.Contains(t, log.String(), "level=WARN")
}

func TestStoreConfigIsChecked(t *testing.T) {
	_, err := sqlsink.NewSQLiteStore(nil, sqlsink.StoreConfig{})
	assert.ErrorContains(t, err, "db is nil")
	_, err = sqlsink.NewMySQLStore(new(sql.DB), sqlsink.StoreConfig{Timeout: -1})
	assert.ErrorContains(t, err, "Timeout")
}

func TestAVersion1TableOpensInSQLite(t *testing.T) {
	store, db := sqliteStore(t, sqlitePath(t), sqlsink.StoreConfig{})
	storerows.OpensVersion1(t, store, "sqlite", func(statement string) { testenv.Exec(t, db, statement) })
}

func TestAVersion1TableOpensInMySQL(t *testing.T) {
	database := testenv.NewDatabase(t, testenv.MySQL(t))
	store := mysqlStore(t, database.URL, sqlsink.StoreConfig{})
	storerows.OpensVersion1(t, store, "mysql", func(statement string) { testenv.Exec(t, database.DB, statement) })
}

func TestOwnTablesAreNotListedLoggedOrCounted(t *testing.T) {
	var log bytes.Buffer
	store, _ := sqliteStore(t, sqlitePath(t), sqlsink.StoreConfig{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	identity, err := ledgertable.Create(t.Context(), store)
	require.NoError(t, err)
	assert.NotEmpty(t, identity)
	names, err := store.Tables(t.Context())
	require.NoError(t, err)
	assert.Empty(t, names)
	assert.Empty(t, log.String())
	assert.Zero(t, store.Stats())
}

func TestWhatWasDroppedIsReportedBeforeItIsMadeAgain(t *testing.T) {
	store, db := sqliteStore(t, sqlitePath(t), sqlsink.StoreConfig{})
	layout := storerows.Define(t, store, storerows.Items)
	apply := func(ctx context.Context) error {
		_, err := store.Apply(ctx, []dim.Write{storerows.Upsert(layout, "a", "1", "n")})
		return err
	}
	define := func(ctx context.Context) error {
		_, err := store.Define(ctx, storerows.Items)
		return err
	}
	for _, test := range []struct {
		drop, cause string
		call        func(context.Context) error
	}{
		{"DROP TABLE ITEMS", "the table was dropped", apply},
		{"DROP TABLE ITEMS", "the table was dropped", define},
		{"DROP TABLE ITEMS", "the table was dropped", func(ctx context.Context) error { return store.Truncate(ctx, "items") }},
		{"ALTER TABLE ITEMS DROP COLUMN NOTE", "the column NOTE was dropped", apply},
		{"ALTER TABLE ITEMS DROP COLUMN NOTE", "the column NOTE was dropped", define},
	} {
		testenv.Exec(t, db, test.drop)
		var reports []string
		failure := cdc.Retryable(assert.AnError)
		ctx := dim.WithDamageHandler(t.Context(), func(_ context.Context, table, cause string) error {
			reports = append(reports, table+": "+cause)
			return failure
		})
		require.True(t, cdc.IsRetryable(test.call(ctx)), "a report that fails leaves the damage to be found again")
		failure = nil
		require.NoError(t, test.call(ctx))
		require.NoError(t, test.call(ctx))
		assert.Equal(t, []string{"ITEMS: " + test.cause, "ITEMS: " + test.cause}, reports)
	}
}

func TestPlaceTellsStoresApart(t *testing.T) {
	path, database := sqlitePath(t), testenv.NewDatabase(t, testenv.MySQL(t))
	sqlite := func(dsn string) *sqlsink.Store {
		store, _ := sqliteStore(t, dsn, sqlsink.StoreConfig{})
		return store
	}
	mysql := func(d testenv.Database) *sqlsink.Store { return mysqlStore(t, d.URL, sqlsink.StoreConfig{}) }
	alike := map[string][]int{}
	for i, store := range []*sqlsink.Store{
		sqlite(path), sqlite("file:" + path), sqlite(":memory:"), sqlite(":memory:"),
		mysql(database), mysql(database), mysql(testenv.NewDatabase(t, testenv.MySQL(t))),
	} {
		place, err := store.Place(t.Context())
		require.NoError(t, err)
		alike[place] = append(alike[place], i)
	}
	assert.ElementsMatch(t, [][]int{{0, 1}, {2}, {3}, {4, 5}, {6}}, slices.Collect(maps.Values(alike)))
}

func TestARefusedClientCertificateIsNotRetriedForEver(t *testing.T) {
	address, stranger := *testenv.NewDatabase(t, testenv.MySQL(t)).URL, testenv.Certificate(t)
	address.RawQuery = "tls=skip-verify&tls-cert=" + stranger + "&tls-key=" + stranger
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		parsed, err := mysqlurl.Parse(address.String())
		require.NoError(t, err)
		parsed.TLS.MaxVersion = version
		connector, err := sqldriver.Connector(parsed)
		require.NoError(t, err)
		db := sql.OpenDB(connector)
		store, err := sqlsink.NewMySQLStore(db, sqlsink.StoreConfig{})
		require.NoError(t, err)
		// The server's reset can overtake its alert, and then looks like an outage.
		err = cdc.RetryPolicy{MaxDelay: 100 * time.Millisecond, Limit: 30 * time.Second}.Do(t.Context(), nil, "list", func() error {
			_, err := store.Tables(t.Context())
			return err
		})
		assert.ErrorContains(t, err, "tls-cert")
		assert.NotContains(t, err.Error(), "gave up")
		require.NoError(t, db.Close())
	}
}
