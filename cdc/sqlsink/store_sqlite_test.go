package sqlsink_test

import (
	"database/sql"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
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

func sqlitePath(t testing.TB) string { return filepath.Join(t.TempDir(), "dim.db") }

func TestSQLiteStoreIsDurableWhateverTheDSN(t *testing.T) {
	path := sqlitePath(t)
	store, db := sqliteStore(t, path+"?_pragma=synchronous(OFF)&_pragma=journal_mode(OFF)", sqlsink.StoreConfig{})
	db.SetMaxOpenConns(1)
	storerows.Apply(t, store, storerows.Upsert(storerows.Define(t, store, storerows.Items), "a", "1"))
	var mode, synchronous string
	require.NoError(t, db.QueryRow("SELECT * FROM pragma_journal_mode, pragma_synchronous").Scan(&mode, &synchronous))
	assert.Equal(t, "wal 2", mode+" "+synchronous)
	assert.Equal(t, sqlsink.StoreStats{Upserts: 1, Commits: 1, DDL: 1}, store.Stats())

	reader, _ := sqliteStore(t, "file:"+path+"?mode=ro", sqlsink.StoreConfig{})
	assert.Len(t, storerows.Find(t, reader, "ITEMS", "ID", "1"), 1)
	_, err := reader.Apply(t.Context(), []dim.Write{storerows.Upsert(storerows.Items.Layout(), "a", "2")})
	assert.ErrorContains(t, err, "permissions")
}

func TestSQLiteStoreInMemory(t *testing.T) {
	store, _ := sqliteStore(t, ":memory:", sqlsink.StoreConfig{})
	layout := storerows.Define(t, store, storerows.Items)
	var group sync.WaitGroup
	for i := range 8 {
		group.Go(func() {
			_, err := store.Apply(t.Context(), []dim.Write{storerows.Upsert(layout, "a", strconv.Itoa(i))})
			assert.NoError(t, err)
			_, err = store.Count(t.Context(), "ITEMS")
			assert.NoError(t, err)
		})
	}
	group.Wait()
	assert.Len(t, storerows.Scan(t, store, "ITEMS", 3), 8)
}

// TestSQLiteStoreAcrossProcesses runs itself twice more, on a file that none has made yet.
func TestSQLiteStoreAcrossProcesses(t *testing.T) {
	const flushes, variable = 30, "DIMFLOW_TEST_SQLITE_FILE"
	write := func(path string) *sqlsink.Store {
		store, _ := sqliteStore(t, path, sqlsink.StoreConfig{})
		layout := storerows.Define(t, store, storerows.Items)
		for i := range flushes {
			id := strconv.Itoa(os.Getpid()) + "/" + strconv.Itoa(i)
			storerows.Apply(t, store, storerows.Upsert(layout, "a", id))
			require.Len(t, storerows.Find(t, store, "ITEMS", "ID", id), 1)
		}
		return store
	}
	if path := os.Getenv(variable); path != "" {
		write(path)
		return
	}
	path := sqlitePath(t)
	var group sync.WaitGroup
	defer group.Wait()
	for range 2 {
		group.Go(func() {
			command := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
			command.Env = append(os.Environ(), variable+"="+path)
			output, err := command.CombinedOutput()
			assert.NoError(t, err, "%s", output)
		})
	}
	store := write(path)
	group.Wait()
	assert.Len(t, storerows.Scan(t, store, "ITEMS", 100), 3*flushes)
}

func TestSQLiteStoreWaitsForALock(t *testing.T) {
	path := sqlitePath(t)
	patient, db := sqliteStore(t, path, sqlsink.StoreConfig{})
	write := storerows.Upsert(storerows.Define(t, patient, storerows.Items), "a", "1")
	holder, err := db.Begin()
	require.NoError(t, err)
	_, err = holder.Exec("INSERT INTO ITEMS (ID) VALUES ('held')")
	require.NoError(t, err)

	hasty, _ := sqliteStore(t, path, sqlsink.StoreConfig{Timeout: 200 * time.Millisecond})
	_, err = hasty.Apply(t.Context(), []dim.Write{write})
	assert.True(t, cdc.IsRetryable(err), err)
	assert.Empty(t, storerows.Find(t, patient, "ITEMS", "ID", "held"), "a reader does not wait")

	time.AfterFunc(100*time.Millisecond, func() { _ = holder.Commit() })
	storerows.Apply(t, patient, write)
	assert.Len(t, storerows.Scan(t, patient, "ITEMS", 10), 2)
}

func TestSQLiteStoreOnWrongFiles(t *testing.T) {
	text := sqlitePath(t)
	require.NoError(t, os.WriteFile(text, []byte(strings.Repeat("id,name\n", 100)), 0o600))
	for path, want := range map[string]string{text: "other kind of file", filepath.Join(t.TempDir(), "no", "dim.db"): "folder"} {
		store, _ := sqliteStore(t, path, sqlsink.StoreConfig{})
		_, err := store.Define(t.Context(), storerows.Items)
		assert.ErrorContains(t, err, want)
		assert.False(t, cdc.IsRetryable(err))
	}
}

func TestSQLiteStoreOnExistingTables(t *testing.T) {
	store, db := sqliteStore(t, sqlitePath(t), sqlsink.StoreConfig{})
	testExistingTables(t, store, db, map[string]string{
		"ID INTEGER PRIMARY KEY, V TEXT":             "is INTEGER, not text",
		"ID TEXT COLLATE NOCASE PRIMARY KEY, V TEXT": "collation NOCASE",
		"ID TEXT, V TEXT":                            "the key (), not (ID)",
	}, "id VARCHAR(9) PRIMARY KEY, v TEXT CHECK (v NOT LIKE 'secret%')")
}

// testExistingTables defines a table over each that is unfit, and then writes
// to a fit one, which refuses values that start with "secret".
func testExistingTables(t *testing.T, store *sqlsink.Store, db *sql.DB, unfit map[string]string, fit string) {
	table := dim.Table{Name: "MADE", Columns: []string{"ID", "V"}, Key: []string{"ID"}}
	for columns, want := range unfit {
		testenv.Exec(t, db, "CREATE TABLE MADE ("+columns+"); INSERT INTO MADE VALUES ('7', '1')")
		_, err := store.Define(t.Context(), table)
		assert.ErrorIs(t, err, dim.ErrBadDefinition, columns)
		assert.ErrorContains(t, err, want)
		assert.Equal(t, []string{"7|1"}, storerows.Texts(storerows.Find(t, store, "MADE", "ID", "7"), "ID", "V"), "it can still be read")
		assert.Empty(t, storerows.Find(t, store, "MADE", "ID", "07", "7 "))
		testenv.Exec(t, db, "DROP TABLE MADE")
	}

	testenv.Exec(t, db, "CREATE TABLE MADE ("+fit+")")
	layout := storerows.Define(t, store, table)
	writes := make([]dim.Write, 700)
	for i := range writes {
		writes[i] = storerows.Upsert(layout, strconv.Itoa(i), "fine")
	}
	writes[3], writes[650] = storerows.Upsert(layout, "3", "secret"), storerows.Upsert(layout, "650", "secret")
	refused, err := store.Apply(t.Context(), writes)
	require.NoError(t, err)
	require.Len(t, refused, 2)
	assert.Equal(t, []int{3, 650}, []int{refused[0].Index, refused[1].Index})
	assert.ErrorContains(t, refused[0].Err, "MADE refuses the row")
	assert.Len(t, storerows.Find(t, store, "MADE", "V", "fine", "secret"), 698)

	testenv.Exec(t, db, "DROP TABLE MADE; CREATE TABLE MADE (ID "+strings.Split(fit, ",")[0][len("id "):]+")")
	storerows.Apply(t, store, writes[0])
	assert.Equal(t, []string{"0|fine"}, storerows.Texts(storerows.Scan(t, store, "MADE", 5), "ID", "V"), "the column is back")
	assert.EqualValues(t, 1, store.Stats().Repairs)
}

func TestALongSQLiteWriteGivesWayToShortOnesAndLosesNothing(t *testing.T) {
	const rows = 30_000
	store, _ := sqliteStore(t, sqlitePath(t), sqlsink.StoreConfig{})
	layout := storerows.Define(t, store, storerows.Items)
	long := make([]dim.Write, rows)
	for i := range long {
		long[i] = storerows.Upsert(layout, "long", strconv.Itoa(i))
	}
	done := make(chan error, 1)
	go func() { _, err := store.Apply(t.Context(), long); done <- err }()
	var count int64
	for count <= 1 { // With the short write's own row.
		storerows.Apply(t, store, storerows.Upsert(layout, "short", "short"))
		count, _ = store.Count(t.Context(), "ITEMS")
	}
	assert.Less(t, count, int64(rows))
	require.NoError(t, <-done)
	count, err := store.Count(t.Context(), "ITEMS")
	require.NoError(t, err)
	assert.EqualValues(t, rows+1, count)
}
