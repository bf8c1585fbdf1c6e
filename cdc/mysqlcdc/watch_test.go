package mysqlcdc_test

import (
	"context"
	"fmt"
	"io"
	"net/url"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/cdc/mysqlcdc"
	"github.com/dimflow/dimflow/internal/testenv"
)

// watcher runs Watch, and keeps what it reports.
type watcher struct {
	t    testing.TB
	stop func()

	mu        sync.Mutex
	changes   []cdc.Change
	bookmark  []byte
	currentAt time.Time
}

func (d database) reader(address string) *mysqlcdc.Reader {
	d.t.Helper()
	r, err := mysqlcdc.NewReader(d.t.Context(), mysqlcdc.Config{Address: address, Retry: cdc.RetryPolicy{MaxDelay: 100 * time.Millisecond}})
	require.NoError(d.t, err)
	d.t.Cleanup(func() { require.NoError(d.t, r.Close()) })
	return r
}

// watch returns once the first sighting has come. It wants the database's tables, but for "unwanted".
func (d database) watch(r *mysqlcdc.Reader, bookmark []byte) *watcher {
	d.t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	w, ended := &watcher{t: d.t}, make(chan error, 1)
	go func() {
		wanted := func(database, table string) bool { return database == d.Name && table != "unwanted" }
		ended <- r.Watch(ctx, bookmark, wanted, func(s dim.Sighting) (err error) {
			w.mu.Lock()
			defer w.mu.Unlock()
			if w.changes = append(w.changes, s.Changes...); s.CurrentAt.After(w.currentAt) {
				w.currentAt = s.CurrentAt
			}
			w.bookmark, err = s.Bookmark()
			return err
		})
	}()
	w.stop = sync.OnceFunc(func() { cancel(); require.ErrorIs(d.t, <-ended, context.Canceled) })
	d.t.Cleanup(w.stop)
	w.await(func() bool { return w.bookmark != nil })
	return w
}

func (w *watcher) await(condition func() bool) {
	w.t.Helper()
	require.Eventually(w.t, func() bool { w.mu.Lock(); defer w.mu.Unlock(); return condition() }, patience, 5*time.Millisecond)
}

// take catches up, and returns the reports since the last take.
func (w *watcher) take() []string {
	w.t.Helper()
	now := time.Now()
	w.await(func() bool { return w.currentAt.After(now) })
	w.mu.Lock()
	defer w.mu.Unlock()
	lines := reports(w.changes)
	require.Len(w.t, lines, len(w.changes), "all changes are reports")
	w.changes = nil
	return lines
}

func TestWatch(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, family+simple+"CREATE TABLE unwanted (a INT)")
	proxy := testenv.NewProxy(t, d.URL)
	r := d.reader(proxy.URL.String())
	w := d.watch(r, nil)
	d.run(`INSERT INTO t VALUES (1, 'a'); TRUNCATE t; TRUNCATE unwanted; ALTER TABLE t ADD z INT; ALTER TABLE t ADD KEY (z);
		CREATE TABLE u (a INT); UPDATE land SET id = 9 WHERE id = 1`)
	proxy.Cut()
	d.runApart("SET binlog_format = STATEMENT; INSERT INTO u VALUES (1); CREATE TABLE v SELECT * FROM u")
	require.Subset(t, w.take(), []string{"t", "t(z)", "u", "town(land) by land=1|9", "v"})

	w.stop()
	d.run("TRUNCATE u; ALTER TABLE t DROP z; DROP TABLE v")
	require.Equal(t, []string{"u", "t(z)"}, d.watch(r, w.bookmark).take())
	require.Equal(t, []string{"land", "shop", "t", "town", "u"}, d.watch(r, []byte("{damaged")).take())
}

func TestWatchOnAServerOfItsOwn(t *testing.T) {
	t.Parallel()
	server := privateMySQL(t, true).URL("mysql")
	d := newDatabaseOn(t, server, simple+"CREATE USER app@localhost; GRANT SELECT ON *.* TO app@localhost")
	address := *server // It has no database.
	address.User = url.User("app")
	err := d.reader(address.String()).Watch(t.Context(), nil, nil, nil)
	require.ErrorContains(t, err, "GRANT REPLICATION SLAVE")
	require.False(t, cdc.IsRetryable(err))

	d.run("GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO app@localhost")
	r := d.reader(address.String())
	w := d.watch(r, nil)
	d.run("ALTER TABLE t ADD z INT")
	require.Equal(t, []string{"t(z)"}, w.take())
	w.stop()
	d.run("INSERT INTO t VALUES (1, 'a', 1)")
	d.purge()
	require.Equal(t, []string{"t"}, d.watch(r, w.bookmark).take(), "a purged log")

	elsewhere := newDatabase(t, simple)
	require.Equal(t, []string{"t"}, elsewhere.watch(elsewhere.reader(elsewhere.URL.String()), w.bookmark).take(), "another server")
}

func TestReadingUnderAnOutdatedLayout(t *testing.T) {
	t.Parallel()
	for _, key := range []string{"PRIMARY KEY", "NOT NULL"} {
		d := newDatabase(t, "CREATE TABLE t (id INT "+key+", a INT, b INT, c INT); INSERT INTO t VALUES (1, 2, 3, 4)")
		r := d.reader(d.URL.String())
		for i, ddl := range []string{"ALTER TABLE t DROP a", "ALTER TABLE t CHANGE b z INT", "ALTER TABLE t MODIFY c CHAR(3)", "DROP TABLE t"} {
			tables, err := r.Tables(t.Context())
			require.NoError(t, err)
			d.run(fmt.Sprintf("ALTER TABLE t ADD added%d INT", i)) // That leaves the layout fit to read by.
			rows, err := r.Find(t.Context(), tables[0], []string{"id"}, [][]string{{"1"}})
			require.NoError(t, err)
			require.True(t, rows[0].Table().Complete)
			d.run(ddl)
			_, err = r.Find(t.Context(), tables[0], []string{"id"}, [][]string{{"1"}})
			require.True(t, cdc.IsRetryable(err), "%s: %v", ddl, err)
			err = r.Scan(t.Context(), tables[0], func([]cdc.Row) error { t.Error("rows came after " + ddl); return nil })
			require.True(t, cdc.IsRetryable(err), "%s: %v", ddl, err)
		}
	}
}

func TestAHurriedWatcherDoesNotWaitForItsNextPoll(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, simple)
	var times []time.Time
	err := d.reader(d.URL.String()).Watch(t.Context(), nil, nil, func(s dim.Sighting) error {
		if s.Hurry(); s.CurrentAt.IsZero() {
			return nil
		}
		if times = append(times, s.CurrentAt); len(times) == 20 {
			return io.EOF
		}
		return nil
	})
	require.ErrorIs(t, err, io.EOF)
	require.Less(t, times[19].Sub(times[0]), 18*time.Second, "the polls are a second apart")
}
