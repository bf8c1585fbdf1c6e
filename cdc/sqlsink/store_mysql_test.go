package sqlsink_test

import (
	"database/sql"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/cdc/sqlsink"
	"github.com/dimflow/dimflow/internal/testenv"
	"github.com/dimflow/dimflow/internal/testenv/storerows"
)

func TestMySQLStoreOnOtherServers(t *testing.T) {
	testenv.Long(t)
	for _, settings := range [][]string{
		{"MYSQL_VERSION=5.7.20", "MYSQL_FLAGS=--sql-mode=ANSI_QUOTES --max-allowed-packet=4M"},
		{"MYSQL_VERSION=mariadb-10.11", "MYSQL_FLAGS=--lower-case-table-names=1"},
		{"MYSQL_VERSION=9.6.0"},
	} {
		t.Run(settings[0], func(t *testing.T) {
			server := testenv.Private(t, settings...).Start("mysql").URL("mysql")
			conformMySQL(t, server)
			testMySQLLimits(t, server)
		})
	}
}

func TestMySQLStoreLimits(t *testing.T) { testMySQLLimits(t, testenv.MySQL(t)) }

func testMySQLLimits(t *testing.T, server *url.URL) {
	database := testenv.NewDatabase(t, server)
	store := mysqlStore(t, database.URL, sqlsink.StoreConfig{})
	items, pairs := storerows.Define(t, store, storerows.Items), storerows.Define(t, store, dim.Table{Name: "PAIRS", Columns: []string{"ORDER", "VALUE", "KEY"}, Key: []string{"KEY", "ORDER"}})
	var packet int
	require.NoError(t, database.QueryRow("SELECT @@max_allowed_packet").Scan(&packet))
	longest := strings.Repeat("😀", 768)
	writes := []dim.Write{
		storerows.Upsert(items, "a", longest+" "), // MySQL would drop the space in silence.
		storerows.Upsert(pairs, longest[:4*385], "v", "k"),
		storerows.Upsert(items, strings.Repeat("v", packet), "1"),
		storerows.Upsert(items, "b", longest),
		storerows.Upsert(items, "c", ""),
	}
	refused, err := store.Apply(t.Context(), writes)
	require.NoError(t, err)
	require.Len(t, refused, 3)
	for i, want := range []string{"column ID has", "column ORDER has", "max_allowed_packet"} {
		assert.ErrorContains(t, refused[i].Err, want)
		assert.ErrorContains(t, store.Check(writes[i]), want)
	}
	assert.Equal(t, []string{"c", "b"}, storerows.Texts(storerows.Scan(t, store, "ITEMS", 1), "NAME"))

	wide := dim.Table{Name: "WIDE", Key: []string{"ID"}, Columns: []string{"ID"}}
	for i := range 1100 {
		wide.Columns = append(wide.Columns, "C"+strconv.Itoa(i))
	}
	for _, table := range []dim.Table{wide, {Name: strings.Repeat("N", 65), Columns: wide.Key, Key: wide.Key}} {
		_, err = store.Define(t.Context(), table)
		assert.ErrorIs(t, err, dim.ErrBadDefinition)
	}
	wide.Columns = wide.Columns[:600]
	if _, err = store.Define(t.Context(), wide); err != nil { // MariaDB takes it.
		assert.ErrorIs(t, err, dim.ErrBadDefinition)
	}
}

func TestMySQLStoreOnExistingTables(t *testing.T) {
	database := testenv.NewDatabase(t, testenv.MySQL(t))
	testExistingTables(t, mysqlStore(t, database.URL, sqlsink.StoreConfig{}), database.DB, map[string]string{
		"ID INT PRIMARY KEY, V TEXT":                                 "does not compare as bytes",
		"ID VARCHAR(9) COLLATE utf8mb4_bin PRIMARY KEY, V TEXT":      "does not compare as bytes",
		"ID VARBINARY(9) PRIMARY KEY, V INT":                         "is not text",
		"ID VARBINARY(9) PRIMARY KEY, V TEXT CHARACTER SET latin1":   "is not text in utf8mb4",
		"ID VARBINARY(9) PRIMARY KEY, V VARCHAR(9), UNIQUE ONCE (V)": "unique index ONCE",
		"ID VARBINARY(9), V TEXT, PRIMARY KEY (ID(3))":               "unique index PRIMARY",
	}, "id VARBINARY(9) PRIMARY KEY, v TEXT CHECK (v NOT LIKE 'secret%')")
}

func TestMySQLStoreOutages(t *testing.T) {
	database := testenv.NewDatabase(t, testenv.MySQL(t))
	proxy := testenv.NewProxy(t, database.URL)
	store := mysqlStore(t, proxy.URL, sqlsink.StoreConfig{})
	writes := []dim.Write{storerows.Upsert(storerows.Define(t, store, storerows.Items), "a", "1")}

	proxy.SetDown(true)
	_, err := store.Apply(t.Context(), writes)
	assert.True(t, cdc.IsRetryable(err), err)
	_, err = store.Find(t.Context(), "ITEMS", []string{"ID"}, [][]string{{"1"}})
	assert.True(t, cdc.IsRetryable(err), err)
	proxy.SetDown(false)
	storerows.Apply(t, store, writes...)

	holder, err := database.Begin()
	require.NoError(t, err)
	_, err = holder.Exec("DELETE FROM ITEMS")
	require.NoError(t, err)
	_, err = mysqlStore(t, database.URL, sqlsink.StoreConfig{Timeout: 300 * time.Millisecond}).Apply(t.Context(), writes)
	assert.ErrorContains(t, err, "no answer")
	assert.True(t, cdc.IsRetryable(err), err)
	require.NoError(t, holder.Rollback())
}

func TestMySQLStoreErrorsNameTheRemedy(t *testing.T) {
	database := testenv.NewDatabase(t, testenv.MySQL(t))
	at := "@tcp(" + database.URL.Host + ")/"
	for dsn, want := range map[string]string{
		"root" + at:                                     "no database is selected",
		"root" + at + database.Name + "_absent":         "create the database",
		"root:secret" + at + database.Name:              "user and password",
		"root" + at + database.Name + "?charset=latin1": "connect with utf8mb4",
	} {
		db, err := sql.Open("mysql", dsn)
		require.NoError(t, err)
		store, err := sqlsink.NewMySQLStore(db, sqlsink.StoreConfig{})
		require.NoError(t, err)
		_, err = store.Define(t.Context(), storerows.Items)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "secret")
		assert.False(t, cdc.IsRetryable(err), err)
		assert.NoError(t, db.Close())
	}

	store := mysqlStore(t, database.URL, sqlsink.StoreConfig{})
	layout := storerows.Define(t, store, storerows.Items)
	testenv.Exec(t, database.DB, "CREATE TRIGGER NO BEFORE INSERT ON ITEMS FOR EACH ROW SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'secret'")
	refused, err := store.Apply(t.Context(), []dim.Write{storerows.Upsert(layout, "a", "1")})
	require.NoError(t, err)
	require.Len(t, refused, 1)
	assert.NotContains(t, refused[0].Err.Error(), "secret")
}

// A read-only session stands for an old primary, which only the open connections still reach.
func TestMySQLStoreLeavesAReadOnlyConnection(t *testing.T) {
	db := testenv.NewDatabase(t, testenv.MySQL(t)).DB
	db.SetMaxOpenConns(1)
	store, err := sqlsink.NewMySQLStore(db, sqlsink.StoreConfig{})
	require.NoError(t, err)
	write := storerows.Upsert(storerows.Define(t, store, storerows.Items), "a", "1")
	testenv.Exec(t, db, "SET SESSION TRANSACTION READ ONLY")
	_, err = store.Apply(t.Context(), []dim.Write{write})
	require.ErrorContains(t, err, "read-only")
	require.True(t, cdc.IsRetryable(err))
	storerows.Apply(t, store, write)
}
