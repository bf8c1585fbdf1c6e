package mysqlcdc_test

import (
	"net/url"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc"
	"github.com/dimflow/dimflow/internal/testenv"
)

// awaitReports reads until each of some tables has had a report on all its rows.
func (f *follower) awaitReports(tables ...string) {
	f.t.Helper()
	f.until(func(cdc.Batch) bool { return containsAll(reports(f.changes), tables) })
	f.take()
}

func (w *watcher) awaitReports(tables ...string) {
	w.t.Helper()
	w.await(func() bool {
		done := containsAll(reports(w.changes), tables)
		if done {
			w.changes = nil
		}
		return done
	})
}

func containsAll(list, wanted []string) bool {
	return !slices.ContainsFunc(wanted, func(entry string) bool { return !slices.Contains(list, entry) })
}

// logsOnlyEdu returns that database and another, on a server of their own.
func logsOnlyEdu(t *testing.T) (edu, other database) {
	server := privateMySQL(t, false, "--binlog-do-db=edu").URL("mysql")
	other = newDatabaseOn(t, server, "CREATE DATABASE edu")
	address := server.JoinPath("edu")
	return database{testenv.Database{DB: testenv.OpenMySQL(t, address), Name: "edu", URL: address}, t}, other
}

func TestDDLThatTheBinlogLeavesOut(t *testing.T) {
	t.Parallel()
	d, other := logsOnlyEdu(t)
	other.run("CREATE TABLE far (id INT PRIMARY KEY); INSERT INTO far VALUES (1), (2)")
	for _, table := range []string{"swapped", "emptied", "reloaded", "quiet", "still", "grown"} {
		d.run("CREATE TABLE " + table + " (id INT PRIMARY KEY, a INT, b INT); INSERT INTO " + table + " VALUES (1, 1, 2), (2, 1, 2)")
	}
	d.run("CREATE TABLE parted (id INT PRIMARY KEY) PARTITION BY HASH (id) PARTITIONS 2; INSERT INTO parted VALUES (1), (2)")
	d.run("CREATE TABLE child (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES " + other.Name + ".far (id) ON DELETE CASCADE); INSERT INTO child VALUES (1), (2)")
	t.Cleanup(func() { d.run("DROP DATABASE edu") })

	r := d.reader(d.URL.String())
	f, w, plain, tagged := d.followUnlogged(mysqlcdc.Config{}), d.watch(r, nil), d.follow(mysqlcdc.Config{}), d.follow(mysqlcdc.Config{})
	tagged.Select(cdc.Selection{Snapshot: func(_, table string) string { return map[string]string{"swapped": "tag"}[table] }})
	tagged.catchUp().take()
	plain.catchUp().take()
	require.NotContains(t, w.take(), "still")

	start := time.Now()
	other.run(`INSERT INTO edu.swapped VALUES (3, 1, 2); ALTER TABLE edu.swapped MODIFY a INT AFTER b; INSERT INTO edu.swapped (id, a, b) VALUES (4, 1, 2);
		TRUNCATE edu.emptied; TRUNCATE edu.reloaded; INSERT INTO edu.reloaded VALUES (1, 1, 2); ALTER TABLE edu.parted TRUNCATE PARTITION p0;
		ALTER TABLE edu.quiet MODIFY a INT AFTER b; UPDATE edu.still SET a = 5 WHERE id = 2`)
	plain.expect("insert swapped id=3,a=1,b=2", "insert swapped id=4,b=2,a=1", "insert reloaded id=1,a=1,b=2", "update still id=2,a=5,b=2")
	tagged.until(has(cdc.OpSnapshotEnd))
	changed := []string{"swapped", "emptied", "reloaded", "parted", "quiet"}
	f.until(func(cdc.Batch) bool { return containsAll(reports(f.changes), changed) })
	require.NotContains(t, reports(f.changes), "still")
	require.False(t, f.changes[len(f.changes)-1].Time.Before(start))
	f.take()
	w.awaitReports(changed...)

	// While nothing runs, and with logged DDL that does not fit the last known layout.
	f.stop()
	w.stop()
	plain.stop()
	other.run(`TRUNCATE edu.still; INSERT INTO edu.still VALUES (1, 1, 2); TRUNCATE edu.quiet; ALTER TABLE edu.grown ADD c INT;
		INSERT INTO edu.swapped (id, a, b) VALUES (5, 1, 2); ALTER TABLE edu.swapped MODIFY b INT AFTER a; INSERT INTO edu.swapped VALUES (6, 1, 2)`)
	d.run("ALTER TABLE grown MODIFY c BIGINT; INSERT INTO grown VALUES (3, 1, 2, 3)")
	plain.open()
	plain.expect("insert still id=1,a=1,b=2", "insert swapped id=5,b=2,a=1", "insert swapped id=6,a=1,b=2", "schema grown", "insert grown id=3,a=1,b=2,c=3")
	f.open()
	f.Select(unloggedToo)
	f.awaitReports("still", "quiet", "swapped", "grown")
	d.watch(r, w.bookmark).awaitReports("still", "quiet", "swapped", "grown")

	// A parent whose rows are not logged, and a key that is added unseen.
	f.catchUp().take()
	other.run("DELETE FROM far WHERE id = 2")
	f.awaitReports("child")
	other.run("ALTER TABLE edu.emptied ADD FOREIGN KEY (a) REFERENCES edu.grown (id) ON DELETE CASCADE")
	f.until(func(b cdc.Batch) bool {
		if !b.CurrentAt.IsZero() {
			d.run("REPLACE INTO grown (id) VALUES (9)")
		}
		return slices.Contains(reports(b.Changes), "emptied by a=9")
	})
}

func TestARowAfterUnloggedDDLIsReadRightlyBeforeItsCommitEnds(t *testing.T) {
	t.Parallel()
	d, other := logsOnlyEdu(t)
	d.run("CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT); INSERT INTO t VALUES (1, 1, 2)")
	stall := semiSync(d)
	f := d.follow(mysqlcdc.Config{}).catchUp()
	f.take()
	other.run("ALTER TABLE edu.t MODIFY a INT AFTER b")
	wait := stall("INSERT INTO t (id, a, b) VALUES (2, 1, 2)", func() {})
	f.expect("insert t id=2,b=2,a=1")
	wait()
}

func TestRowsWithAHiddenID(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, "CREATE TABLE t (a INT)")
	f := d.follow(mysqlcdc.Config{Startup: mysqlcdc.StartLatest()})
	// As on Aliyun, the binlog has one column more than the server shows to any query.
	d.runApart("SET sql_log_bin = 0; ALTER TABLE t ADD `__#alibaba_rds_row_id#__` BIGINT; SET sql_log_bin = 1; INSERT INTO t VALUES (1, 7), (2, 8);" +
		"SET sql_log_bin = 0; ALTER TABLE t DROP `__#alibaba_rds_row_id#__`")
	f.expect("insert t a=1", "insert t a=2")
	require.NotContains(t, f.log.String(), "WARN")
}

func TestLayoutThatChangedWithNoLog(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, "CREATE TABLE t (a INT); CREATE TABLE u (id INT PRIMARY KEY)")
	f := d.followUnlogged(mysqlcdc.Config{})
	d.runApart("SET sql_log_bin = 0; ALTER TABLE t ADD z BIGINT; SET sql_log_bin = 1; INSERT INTO t VALUES (1, 7)")
	f.expect("insert t a=1,z=7", "unlogged t")
	d.runApart("SET sql_log_bin = 0; ALTER TABLE u ADD a INT; SET sql_log_bin = 1; INSERT INTO u VALUES (1, 7); SET sql_log_bin = 0; ALTER TABLE u ADD b INT")
	require.Equal(t, []string{"unlogged u", "unlogged u"}, f.catchUp().take(), "the change, and the rows whose layout nothing tells")
}

func TestMariaDBReplicaThatDoesNotLog(t *testing.T) {
	t.Parallel()
	if !newDatabase(t, "").isMariaDB() {
		t.Skip("needs MariaDB")
	}
	primary := privateMySQL(t, false).URL("mysql")
	d := newDatabaseOn(t, privateMySQL(t, false, "--server-id=2").URL("mysql"), simple+
		"CREATE USER app@localhost; GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO app@localhost")
	d.run("CHANGE MASTER 'named' TO MASTER_HOST = '127.0.0.1', MASTER_USER = 'root', MASTER_PORT = " + primary.Port() + "; START SLAVE 'named'")
	require.Eventually(t, func() bool { return d.rows("SHOW GLOBAL STATUS LIKE 'Slaves_running'")[0][1] == "1" }, patience, 10*time.Millisecond)
	limited := *d.URL
	limited.User = url.User("app")
	for _, address := range []string{d.URL.String(), limited.String()} {
		require.ErrorContains(t, d.refusal(mysqlcdc.Config{Address: address}), "log_slave_updates=ON")
	}
}
