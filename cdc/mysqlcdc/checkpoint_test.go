package mysqlcdc_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/cdctest"
	"github.com/dimflow/dimflow/cdc/mysqlcdc"
	"github.com/dimflow/dimflow/internal/testenv"
)

func TestFileStore(t *testing.T) {
	t.Parallel()
	folder := filepath.Join(t.TempDir(), "new")
	require.NoError(t, cdctest.TestCheckpointStore(t.Context(), func(context.Context) (cdctest.CheckpointStore, error) {
		return mysqlcdc.OpenFileStore(folder)
	}))
	store, err := mysqlcdc.OpenFileStore(folder)
	require.NoError(t, err)
	defer store.Close()
	_, err = mysqlcdc.OpenFileStore(folder)
	require.ErrorIs(t, err, mysqlcdc.ErrLocked)
}

func TestSQLStore(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, simple)
	require.NoError(t, cdctest.TestCheckpointStore(t.Context(), func(ctx context.Context) (cdctest.CheckpointStore, error) {
		return mysqlcdc.OpenSQLStore(ctx, mysqlcdc.SQLStoreConfig{DB: d.DB, Name: "suite"})
	}))

	proxy := testenv.NewProxy(t, d.URL)
	store, err := mysqlcdc.OpenSQLStore(t.Context(), mysqlcdc.SQLStoreConfig{DB: testenv.OpenMySQL(t, proxy.URL)})
	require.NoError(t, err)
	defer store.Close()
	_, err = mysqlcdc.OpenSQLStore(t.Context(), mysqlcdc.SQLStoreConfig{DB: d.DB})
	require.ErrorIs(t, err, mysqlcdc.ErrLocked)

	f := d.follow(mysqlcdc.Config{Checkpoints: store, CheckpointInterval: time.Nanosecond})
	f.expect("snapshot-start t", "snapshot-end t") // And nothing of the store's own table.
	proxy.Cut()
	d.run("INSERT INTO t VALUES (1, 'a')")
	f.expect("insert t id=1,v=a")
	f.restart()
	f.expect()
	f.stop()

	// One that was cut off for long enough to be replaced cannot write any more.
	proxy.SetDown(true)
	var successor *mysqlcdc.SQLStore
	require.Eventually(t, func() bool {
		successor, err = mysqlcdc.OpenSQLStore(t.Context(), mysqlcdc.SQLStoreConfig{DB: d.DB})
		return err == nil
	}, patience, 10*time.Millisecond)
	require.NoError(t, successor.Close())
	proxy.SetDown(false)
	require.ErrorIs(t, cdc.RetryPolicy{}.Do(t.Context(), nil, "save", func() error { return store.Save(t.Context(), []byte("{}")) }), mysqlcdc.ErrLocked)
}

func TestAWrappedSQLStoreIsNotCaptured(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, simple)
	store, err := mysqlcdc.OpenSQLStore(t.Context(), mysqlcdc.SQLStoreConfig{DB: d.DB})
	require.NoError(t, err)
	t.Cleanup(func() { _ = store.Close() })
	f := d.follow(mysqlcdc.Config{Checkpoints: struct{ mysqlcdc.CheckpointStore }{store}, CheckpointInterval: time.Nanosecond})
	f.expect("snapshot-start t", "snapshot-end t")
	f.expect()
}

func TestACopyOfTheFolderIsASavepoint(t *testing.T) {
	t.Parallel()
	d, folder, savepoint := newDatabase(t, simple), t.TempDir(), t.TempDir()
	follow := func(folder string) *follower {
		store, err := mysqlcdc.OpenFileStore(folder)
		require.NoError(t, err)
		t.Cleanup(func() { _ = store.Close() })
		return d.follow(mysqlcdc.Config{Checkpoints: store, CheckpointInterval: time.Nanosecond})
	}
	f := follow(folder).catchUp()
	require.NoError(t, os.CopyFS(savepoint, os.DirFS(folder)))
	d.run("INSERT INTO t VALUES (1, 'a')")
	f.catchUp()
	follow(savepoint).expect("insert t id=1,v=a")
}

func TestOnlyCommitsAreSavedAndNotEachOne(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, simple)
	f := d.follow(mysqlcdc.Config{Startup: mysqlcdc.StartLatest(), CheckpointInterval: time.Hour})
	d.run("INSERT INTO t VALUES (1, 'a')")
	f.expect("insert t id=1,v=a")
	require.Equal(t, 1, f.store.saves)
	d.run("INSERT INTO t VALUES (2, 'b')")
	for len(f.take()) == 0 {
		_, err := f.read()
		require.NoError(t, err)
	}
	f.restart()
	f.expect("insert t id=2,v=b")
}

func TestUnreadableCheckpoints(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, simple)
	for text, want := range map[string]string{"": "damaged", "{}": "damaged", `{"version":1,"cur`: "damaged", `{"version":2,"cursor":7}`: "later release"} {
		require.ErrorContains(t, d.refusal(mysqlcdc.Config{Checkpoints: &memoryStore{data: []byte(text)}}), want)
	}
}

func TestAVersion1CheckpointTableOpens(t *testing.T) {
	t.Parallel()
	script, err := os.ReadFile("testdata/checkpoints-v1.sql")
	require.NoError(t, err)
	want, err := os.ReadFile("testdata/v1/checkpoint.json")
	require.NoError(t, err)
	store, err := mysqlcdc.OpenSQLStore(t.Context(), mysqlcdc.SQLStoreConfig{DB: newDatabase(t, string(script)).DB})
	require.NoError(t, err)
	defer store.Close()
	got, err := store.Load(t.Context())
	require.NoError(t, err)
	require.Equal(t, string(want), string(got))
	require.NoError(t, store.Save(t.Context(), got))
}

func TestSQLStoreRetriesAKilledStatement(t *testing.T) {
	t.Parallel()
	store, err := mysqlcdc.OpenSQLStore(t.Context(), mysqlcdc.SQLStoreConfig{DB: newDatabase(t, "").DB})
	require.NoError(t, err)
	defer store.Close()
	require.True(t, cdc.IsRetryable(store.OnItsConnection(t.Context(), "KILL QUERY CONNECTION_ID()")))
	require.False(t, cdc.IsRetryable(store.OnItsConnection(t.Context(), "SELECT no_such_column")))
}

// A read-only session stands for an old primary, which only the open connections still reach.
func TestSQLStoreLeavesAReadOnlyConnection(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, simple)
	db := testenv.OpenMySQL(t, d.URL)
	db.SetMaxOpenConns(1)
	store, err := mysqlcdc.OpenSQLStore(t.Context(), mysqlcdc.SQLStoreConfig{DB: db})
	require.NoError(t, err)
	defer store.Close()
	require.NoError(t, store.OnItsConnection(t.Context(), "SET SESSION TRANSACTION READ ONLY"))
	require.True(t, cdc.IsRetryable(store.Save(t.Context(), []byte("a"))))
	require.NoError(t, store.Save(t.Context(), []byte("a")))
}
