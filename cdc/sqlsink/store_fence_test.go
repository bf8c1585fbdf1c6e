package sqlsink_test

import (
	"context"
	"database/sql"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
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

// wakingLease is the lease of a process that has just woken: it seems to hold
// until someone waits on it.
type wakingLease struct {
	context.Context
	end   context.CancelFunc
	ended atomic.Bool
}

func (l *wakingLease) Done() <-chan struct{} {
	if l.ended.Load() {
		l.end()
	}
	return l.Context.Done()
}

// freezingLease stops its process at the first question that it is asked inside
// a transaction that has written, which is just before the COMMIT.
type freezingLease struct {
	context.Context
	written      func() bool
	once         sync.Once
	frozen, wake chan struct{}
}

func (l *freezingLease) Err() error {
	if l.written() {
		l.once.Do(func() { close(l.frozen); <-l.wake })
	}
	return nil
}

func fencedBy(lease context.Context, t *testing.T) context.Context {
	return dim.WithFence(t.Context(), &dim.Fence{Shares: []string{"job/0", strings.Repeat("long", 300)}, Lease: lease})
}

func applyUnder(ctx context.Context, store dim.Store, writes ...dim.Write) error {
	_, err := store.Apply(ctx, writes)
	return err
}

func TestAWriterThatWakesAfterATakeoverChangesNothing(t *testing.T) {
	path, database := sqlitePath(t), testenv.NewDatabase(t, testenv.MySQL(t))
	for name, open := range map[string]func() (dim.Store, *sql.DB){
		"sqlite": func() (dim.Store, *sql.DB) { return sqliteStore(t, path, sqlsink.StoreConfig{}) },
		"mysql":  func() (dim.Store, *sql.DB) { return mysqlStore(t, database.URL, sqlsink.StoreConfig{}), database.DB },
	} {
		first, _ := open()
		second, db := open()
		items := storerows.Define(t, first, storerows.Items)
		lease := new(wakingLease)
		lease.Context, lease.end = context.WithCancel(t.Context())
		old, current := fencedBy(lease, t), fencedBy(t.Context(), t)
		stale := []dim.Write{storerows.Upsert(items, "old", "1"), storerows.Upsert(items, "old", "2")}
		require.NoError(t, applyUnder(old, first, stale...), name)

		lease.ended.Store(true)
		require.NoError(t, applyUnder(current, second, storerows.Upsert(items, "new", "1"), storerows.Delete(items, storerows.Absent, "2")), name)
		err := applyUnder(old, first, stale...)
		require.ErrorIs(t, err, dim.ErrFenced, name)
		assert.False(t, cdc.IsRetryable(err), name)
		assert.Equal(t, []string{"1|new"}, storerows.Texts(storerows.Scan(t, second, "ITEMS", 10), "ID", "NAME"), name)

		testenv.Exec(t, db, "DROP TABLE DIMFLOW_FENCES")
		assert.NoError(t, applyUnder(current, second, storerows.Upsert(items, "new", "3")), "%s: the fences' table is made again", name)
	}
}

func TestAWriterFrozenInATransactionBlocksItsSuccessorForSeconds(t *testing.T) {
	t.Parallel()
	database := testenv.NewDatabase(t, testenv.MySQL(t))
	user, address := testenv.Name("writer"), *database.URL
	address.User = url.User(user)
	testenv.Exec(t, database.DB, "CREATE USER "+user+"; GRANT SELECT, INSERT, UPDATE, DELETE, CREATE, ALTER ON "+database.Name+".* TO "+user)
	t.Cleanup(func() { _, _ = database.Exec("DROP USER " + user) })
	first, pool := mysqlStore(t, &address, sqlsink.StoreConfig{}), testenv.OpenMySQL(t, &address)
	pool.SetMaxOpenConns(1)
	second, err := sqlsink.NewMySQLStore(pool, sqlsink.StoreConfig{})
	require.NoError(t, err)
	items := storerows.Define(t, first, storerows.Items)

	lease := &freezingLease{Context: t.Context(), frozen: make(chan struct{}), wake: make(chan struct{}), written: func() bool {
		tx, err := database.BeginTx(t.Context(), &sql.TxOptions{Isolation: sql.LevelReadUncommitted})
		if !assert.NoError(t, err) {
			return true
		}
		defer func() { _ = tx.Rollback() }()
		return tx.QueryRow("SELECT 1 FROM ITEMS").Scan(new(int)) == nil
	}}
	woken := make(chan error)
	go func() {
		woken <- applyUnder(fencedBy(lease, t), first, storerows.Upsert(items, "old", "1"), storerows.Upsert(items, "old", "2"))
	}()
	<-lease.frozen

	ctx, cancel := context.WithTimeout(fencedBy(t.Context(), t), 40*time.Second)
	defer cancel()
	assert.NoError(t, applyUnder(ctx, second, storerows.Upsert(items, "new", "1"), storerows.Delete(items, storerows.Absent, "2")))
	close(lease.wake)
	assert.Error(t, <-woken)
	assert.Equal(t, []string{"1|new"}, storerows.Texts(storerows.Scan(t, second, "ITEMS", 10), "ID", "NAME"))

	var restored bool
	require.NoError(t, pool.QueryRow("SELECT @@wait_timeout = @@global.wait_timeout AND @@net_read_timeout = @@global.net_read_timeout").Scan(&restored))
	assert.True(t, restored, "the caller's connection has its own timeouts back")
}
