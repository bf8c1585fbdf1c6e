package mysqlcdc_test

import (
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/binlog"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/wire"
	"github.com/dimflow/dimflow/cdc/sqlsink"
	"github.com/dimflow/dimflow/internal/conn/mysqlurl"
	"github.com/dimflow/dimflow/internal/testenv"
)

func dialer(t *testing.T, server *url.URL) *wire.Dialer {
	address, err := mysqlurl.Parse(server.String())
	require.NoError(t, err)
	return &wire.Dialer{Address: address, Timeout: patience}
}

// These change the whole server, so they take turns on one of their own.
func TestWhatAnOperatorDoesToTheServer(t *testing.T) {
	t.Parallel()
	d := newDatabaseOn(t, privateMySQL(t, false).URL("mysql"), "CREATE TABLE t (id INT PRIMARY KEY, v LONGTEXT)")

	t.Run("a time limit on statements", func(t *testing.T) {
		limit, reset := "SET GLOBAL max_execution_time = 20", "SET GLOBAL max_execution_time = 0"
		if d.isMariaDB() {
			limit, reset = "SET GLOBAL max_statement_time = 0.02", "SET GLOBAL max_statement_time = 0"
		}
		d.run(limit)
		defer d.run(reset)
		c, err := dialer(t, d.URL).Dial(t.Context())
		require.NoError(t, err)
		defer c.Close()
		interrupted, err := c.Value("SELECT SLEEP(0.1)")
		require.NoError(t, err)
		require.Equal(t, "0", interrupted)
	})

	t.Run("a killed scan is not the end of the log", func(t *testing.T) {
		c, err := dialer(t, d.URL).Dial(t.Context())
		require.NoError(t, err)
		defer c.Close()
		from, err := binlog.End(c)
		require.NoError(t, err)
		d.run("INSERT INTO t VALUES (1, '');" + strings.Repeat("UPDATE t SET v = REPEAT(UUID(), 20000);", 30)) // more than the sockets hold
		killed, seen := false, 0
		err = binlog.Scan(t.Context(), dialer(t, d.URL), binlog.Cursor{Position: from}, binlog.Options{}, func(tx *binlog.Transaction) bool {
			if !tx.IsMove() {
				seen++
			}
			if !killed {
				d.run("KILL QUERY " + d.value("SELECT MAX(ID) FROM information_schema.PROCESSLIST WHERE COMMAND LIKE 'Binlog Dump%'"))
			}
			killed = true
			return true
		})
		if err != nil { // Some servers say that it was killed.
			require.True(t, cdc.IsRetryable(err), "%v", err)
			return
		}
		require.Equal(t, 31, seen)
	})

	t.Run("a scan waits for a transaction that is written and not yet synced", func(t *testing.T) {
		if d.isMariaDB() {
			return // It has no such delay to set.
		}
		c, err := dialer(t, d.URL).Dial(t.Context())
		require.NoError(t, err)
		defer c.Close()
		from, err := binlog.End(c)
		require.NoError(t, err)
		d.run("SET GLOBAL sync_binlog = 1, GLOBAL binlog_group_commit_sync_delay = 1000000")
		defer d.run("SET GLOBAL sync_binlog = 0, GLOBAL binlog_group_commit_sync_delay = 0")
		before, inserted := d.end(), make(chan error, 1)
		go func() { _, err := d.Exec("INSERT INTO t VALUES (2, '')"); inserted <- err }()
		require.Eventually(t, func() bool { return d.end() != before }, patience, time.Millisecond)

		seen := false
		require.NoError(t, binlog.Scan(t.Context(), dialer(t, d.URL), binlog.Cursor{Position: from}, binlog.Options{}, func(tx *binlog.Transaction) bool {
			seen = seen || !tx.IsMove()
			return true
		}))
		require.True(t, seen)
		require.NoError(t, <-inserted)
	})

	t.Run("offline mode is an outage", func(t *testing.T) {
		if d.isMariaDB() {
			return // It has none.
		}
		d.run("CREATE USER app IDENTIFIED BY 'pw'; GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO app; SET GLOBAL offline_mode = ON")
		defer d.run("SET GLOBAL offline_mode = OFF")
		address := *d.URL
		address.User = url.UserPassword("app", "pw")
		_, err := mysqlcdc.NewSource(t.Context(), mysqlcdc.Config{Address: address.String(), Retry: cdc.RetryPolicy{Limit: time.Nanosecond}})
		require.ErrorContains(t, err, "offline mode")
		require.True(t, wire.IsOutage(err), "%v", err)

		store, err := sqlsink.NewMySQLStore(testenv.OpenMySQL(t, &address), sqlsink.StoreConfig{})
		require.NoError(t, err)
		_, err = store.Tables(t.Context())
		require.ErrorContains(t, err, "offline mode")
		require.True(t, cdc.IsRetryable(err), "%v", err)
	})
}
