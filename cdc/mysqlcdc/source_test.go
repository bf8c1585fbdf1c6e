package mysqlcdc_test

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc"
	"github.com/dimflow/dimflow/internal/testenv"
)

func TestMain(m *testing.M) {
	if job := os.Getenv(childVariable); job != "" {
		runChild(job)
	}
	goleak.VerifyTestMain(m)
}

const simple = "CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(100));"

var latest = mysqlcdc.Config{Startup: mysqlcdc.StartLatest()}

func TestSnapshotThenBinlog(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, simple+"INSERT INTO t VALUES (1, 'a'), (2, 'b'); CREATE TABLE blank (id INT PRIMARY KEY)")
	f := d.follow(mysqlcdc.Config{})
	f.expect("snapshot-start blank", "snapshot-end blank", "snapshot-start t", "read t id=1,v=a", "read t id=2,v=b", "snapshot-end t")

	d.run("INSERT INTO t VALUES (3, 'c'); UPDATE t SET v = NULL WHERE id = 1; DELETE FROM t WHERE id = 2; TRUNCATE t;" +
		"CREATE TABLE later (id INT PRIMARY KEY); INSERT INTO later VALUES (1)")
	f.expect("insert t id=3,v=c", "update t id=1,v=NULL", "delete t id=2,v=b", "truncate t", "schema later", "insert later id=1")

	stats := f.Stats()
	require.EqualValues(t, 12, stats.Changes)
	require.Equal(t, []mysqlcdc.SnapshotStats{
		{Database: d.Name, Table: "blank", Done: true}, {Database: d.Name, Table: "t", Rows: 2, EstimatedRows: 2, Done: true},
	}, stats.Snapshots)

	f.restart()
	f.expect()
}

func TestBinlogFields(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, simple+"CREATE TABLE skipped (id INT)")
	f := d.follow(mysqlcdc.Config{Startup: mysqlcdc.StartLatest(), Exclude: []string{"skip*"}})
	d.run("BEGIN; INSERT INTO t VALUES (1, 'a'), (2, 'b'); INSERT INTO skipped VALUES (1); DELETE FROM t WHERE id = 1; INSERT INTO skipped VALUES (2); COMMIT")
	changes := f.catchUp().changes
	require.Len(t, changes, 3)
	for i, c := range changes {
		require.Equal(t, []any{int32(i), int32(i % 2), i == 2}, []any{c.Binlog.TxRow, c.Binlog.EventRow, c.Binlog.LastInTx})
		require.NotZero(t, c.Binlog.XID)
		require.Equal(t, changes[0].Binlog.XID, c.Binlog.XID)
		require.EqualValues(t, 1, c.Binlog.ServerID)
		require.WithinDuration(t, time.Now(), c.Time, time.Hour)
		_, offset, _ := strings.Cut(c.Position.String(), ":")
		require.Contains(t, d.rows("SHOW BINLOG EVENTS IN '" + c.Binlog.File + "' FROM " + offset + " LIMIT 1")[0][2], "_rows")
	}
}

func TestCurrentAtComesUnasked(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, simple+"INSERT INTO t VALUES (1, 'a')")
	f := d.follow(mysqlcdc.Config{})
	var times []time.Time
	f.until(func(b cdc.Batch) bool {
		if !b.CurrentAt.IsZero() {
			require.Equal(t, 1, f.count(cdc.OpSnapshotEnd), "it was current before its snapshot was complete")
			times = append(times, b.CurrentAt)
		}
		return len(times) == 4
	})
	require.IsIncreasing(t, times)
}

func TestNextLosesNothingWhenItsContextEnds(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, simple+"INSERT INTO t SELECT i, i FROM "+numbers(500))
	f := d.follow(mysqlcdc.Config{ChunkRows: 20})
	for timeout, reads := time.Duration(0), 0; reads < 500; timeout = (timeout + 50*time.Microsecond) % time.Millisecond {
		ctx, cancel := context.WithTimeout(t.Context(), timeout)
		batch, err := f.Next(ctx)
		cancel()
		if err != nil {
			require.ErrorIs(t, err, context.DeadlineExceeded)
		}
		for _, c := range batch.Changes {
			if c.Op == cdc.OpRead {
				reads++
				require.Equal(t, cdc.Int(int64(reads)), c.After.Value(0))
			}
		}
	}
}

func TestReconnects(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, simple)
	proxy := testenv.NewProxy(t, d.URL)
	f := d.follow(mysqlcdc.Config{Address: proxy.URL.String(), Startup: mysqlcdc.StartLatest()}).catchUp()
	for _, id := range []string{"1", "2", "3", "4"} { // More often than another reader may take our id.
		proxy.SetDown(true)
		d.run("INSERT INTO t VALUES (" + id + ", 'a')")
		proxy.SetDown(false)
		f.expect("insert t id=" + id + ",v=a")
	}
	require.GreaterOrEqual(t, f.Stats().Reconnects, int64(4))
	require.True(t, f.Stats().Reachable)

	f.config.Retry.Limit = 200 * time.Millisecond
	f.restart()
	proxy.SetDown(true)
	err := f.failure()
	require.ErrorContains(t, err, "gave up")
	require.False(t, cdc.IsRetryable(err))
	require.False(t, f.Stats().Reachable)
}

func TestOnce(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, simple+"INSERT INTO t VALUES (1, 'a')")
	f := d.follow(mysqlcdc.Config{Once: true})
	require.Equal(t, []string{"snapshot-start t", "read t id=1,v=a", "snapshot-end t"}, f.toEOF().take())
	d.run("INSERT INTO t VALUES (2, 'b')")
	f.restart()
	require.Equal(t, []string{"insert t id=2,v=b"}, f.toEOF().take())
	f.restart()
	require.Empty(t, f.toEOF().take())

	f.stop()
	_, err := f.Next(t.Context())
	require.ErrorContains(t, err, "closed")
}

func TestAServerThatFoldsNamesAndLimitsJoins(t *testing.T) {
	t.Parallel()
	server := privateMySQL(t, false, "--lower-case-table-names=1").URL("mysql")
	d := newDatabaseOn(t, server, "CREATE TABLE Orders (id INT PRIMARY KEY, v INT); INSERT INTO ORDERS SELECT i, i FROM "+numbers(100)+
		"; CREATE TABLE Order_Log (id INT); INSERT INTO order_log SELECT id FROM orders; CREATE TABLE Order_Skip (id INT)")
	d.SetMaxOpenConns(1) // This one is open, and so keeps its limit.
	d.run("SET GLOBAL max_join_size = 5")
	store, err := mysqlcdc.OpenSQLStore(t.Context(), mysqlcdc.SQLStoreConfig{DB: testenv.OpenMySQL(t, d.URL), Table: "Order_State"})
	require.NoError(t, err)
	t.Cleanup(func() { _ = store.Close() })
	upper := strings.ToUpper(d.Name)
	f := d.follow(mysqlcdc.Config{Tables: []string{upper + ".ORDER*"}, Exclude: []string{"order_SKIP"}, ChunkRows: 30, Checkpoints: store})
	f.requireCopyOf(d, "orders", "order_log")
	require.Len(t, f.Stats().Snapshots, 2)

	f.take()
	d.run("ALTER TABLE " + upper + ".ORDERS MODIFY v INT FIRST; INSERT INTO Order_Skip VALUES (1)")
	f.expect("schema orders")
	f.restart()
	d.run("INSERT INTO oRDERS VALUES (7, 101); RENAME TABLE ORDERS TO Orders_Old; DELETE FROM ORDERS_OLD WHERE id = 101; TRUNCATE ORDER_LOG")
	f.expect("insert orders v=7,id=101", "schema orders_old", "delete orders_old v=7,id=101", "truncate order_log")
	require.NoError(t, f.Snapshot(upper, "ORDER_LOG"))
	f.expect("snapshot-start order_log", "snapshot-end order_log")

	reader, err := mysqlcdc.NewReader(t.Context(), f.config)
	require.NoError(t, err)
	defer reader.Close()
	rows := 0
	require.NoError(t, reader.Scan(t.Context(), f.replica["orders_old"].layout, func(page []cdc.Row) error { rows += len(page); return nil }))
	require.Equal(t, 100, rows)
}
