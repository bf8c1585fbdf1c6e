package sqlsink_test

import (
	"database/sql"
	"log/slog"
	"net/url"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite"

	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/cdc/sqlsink"
	"github.com/dimflow/dimflow/internal/store/sqlstore/storetest"
	"github.com/dimflow/dimflow/internal/testenv"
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
	storetest.Run(t, storetest.Database{
		Open: func(t *testing.T, logger *slog.Logger) dim.Store {
			store, _ := sqliteStore(t, path, sqlsink.StoreConfig{Logger: logger})
			return store
		},
		Drop: func(t *testing.T, table string) {
			testenv.Exec(t, db, "PRAGMA busy_timeout = 60000; DROP TABLE "+table)
		},
	})
}

func TestMySQLStoreConforms(t *testing.T) { conformMySQL(t, testenv.MySQL(t)) }

func conformMySQL(t *testing.T, server *url.URL) {
	database := testenv.NewDatabase(t, server)
	storetest.Run(t, storetest.Database{
		Open: func(t *testing.T, logger *slog.Logger) dim.Store {
			return mysqlStore(t, database.URL, sqlsink.StoreConfig{Logger: logger})
		},
		Drop: func(t *testing.T, table string) { testenv.Exec(t, database.DB, "DROP TABLE "+table) },
	})
}

func TestStoreConfigIsChecked(t *testing.T) {
	_, err := sqlsink.NewSQLiteStore(nil, sqlsink.StoreConfig{})
	assert.ErrorContains(t, err, "db is nil")
	_, err = sqlsink.NewMySQLStore(new(sql.DB), sqlsink.StoreConfig{Timeout: -1})
	assert.ErrorContains(t, err, "Timeout")
}

func TestAVersion1TableOpensInSQLite(t *testing.T) {
	store, db := sqliteStore(t, sqlitePath(t), sqlsink.StoreConfig{})
	storetest.OpensVersion1(t, store, "sqlite", func(statement string) { testenv.Exec(t, db, statement) })
}

func TestAVersion1TableOpensInMySQL(t *testing.T) {
	database := testenv.NewDatabase(t, testenv.MySQL(t))
	store := mysqlStore(t, database.URL, sqlsink.StoreConfig{})
	storetest.OpensVersion1(t, store, "mysql", func(statement string) { testenv.Exec(t, database.DB, statement) })
}
