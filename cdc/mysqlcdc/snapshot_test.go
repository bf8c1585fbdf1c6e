package mysqlcdc_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc"
	"github.com/dimflow/dimflow/internal/testenv"
	"github.com/dimflow/dimflow/internal/util/pause"
)

func TestAnyKey(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, "")
	var tables []string
	for name, c := range map[string]struct{ columns, values string }{
		"composite": {"a INT, b INT, PRIMARY KEY (a, b)", "i % 2, i"},
		"unsigned_": {"a BIGINT UNSIGNED PRIMARY KEY", "18446744073709551615 - i"},
		"texts":     {"a VARCHAR(20) PRIMARY KEY", "CONCAT(ELT(1 + i % 4, 'a', 'B', 'é', '''\\\\'), i)"},
		"latin":     {"a VARCHAR(20) CHARACTER SET latin1 PRIMARY KEY", "CONCAT(ELT(1 + i % 3, 'z', 'Ä', '€'), i)"},
		"bytes":     {"a VARBINARY(4) PRIMARY KEY", "CHAR(i * 8, 0)"},
		"enums":     {"a ENUM('z', 'm', 'a'), b INT, PRIMARY KEY (a, b)", "1 + i % 3, i"},
		"times":     {"a DATETIME(3), b DECIMAL(9, 2), PRIMARY KEY (a, b)", "'2024-01-01' + INTERVAL i % 5 DAY, i / 4"},
		"prefixed":  {"a TEXT, PRIMARY KEY (a(5))", "CONCAT(i, ' and more')"},
		"unique_":   {"a INT NOT NULL UNIQUE", "i"},
		"keyless":   {"a INT", "i"},
	} {
		d.run(fmt.Sprintf("CREATE TABLE %s (%s); INSERT INTO %[1]s SELECT %[3]s FROM %s", name, c.columns, c.values, numbers(30)))
		tables = append(tables, name)
	}
	f := d.follow(mysqlcdc.Config{ChunkRows: 4})
	f.requireCopyOf(d, tables...)
	require.Equal(t, 30*len(tables), f.count(cdc.OpRead), "each row comes once")
	require.Equal(t, len(tables), f.count(cdc.OpSnapshotStart))
	require.Equal(t, len(tables), f.count(cdc.OpSnapshotEnd))
}

// midway returns a follower that has delivered some chunks of t, and has read others ahead.
func midway(d database, config mysqlcdc.Config) *follower {
	d.t.Helper()
	f := d.follow(config)
	f.until(has(cdc.OpRead))
	require.Zero(d.t, f.count(cdc.OpSnapshotEnd))
	return f
}

func TestCaseInsensitiveKeyUpdatedMeanwhile(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, "CREATE TABLE t (id VARCHAR(5) COLLATE utf8mb4_general_ci PRIMARY KEY, v INT);"+
		"INSERT INTO t VALUES ('a', 0), ('B', 0), ('c', 0), ('D', 0), ('e', 0), ('F', 0), ('g', 0), ('H', 0), ('i', 0), ('J', 0), ('k', 0)")
	f := midway(d, mysqlcdc.Config{ChunkRows: 2})
	d.run("UPDATE t SET v = 1 WHERE id IN ('b', 'd', 'j'); UPDATE t SET id = 'C' WHERE id = 'c'; DELETE FROM t WHERE id = 'f'")
	f.requireCopyOf(d, "t")
}

func TestPartialImagesDuringASnapshot(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, "CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT); INSERT INTO t SELECT i, i, i FROM "+numbers(200))
	f := midway(d, mysqlcdc.Config{ChunkRows: 5})
	// Row 190 goes from where the snapshot has yet to look to where it has been.
	d.runApart("SET binlog_row_image = 'MINIMAL'; UPDATE t SET a = -a; UPDATE t SET id = -1 WHERE id = 190; UPDATE t SET b = 0 WHERE id % 2")
	f.until(has(cdc.OpUpdate))
	d.runApart("SET binlog_row_image = 'MINIMAL'; UPDATE t SET id = -2 WHERE id = -1")
	f.restart()
	f.requireCopyOf(d, "t")
}

func TestSnapshotResumesMidTable(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, simple+"INSERT INTO t SELECT i, i FROM "+numbers(100))
	f := midway(d, mysqlcdc.Config{ChunkRows: 5})
	f.restart()
	f.requireCopyOf(d, "t")
	require.Equal(t, []int{1, 100, 1}, []int{f.count(cdc.OpSnapshotStart), f.count(cdc.OpRead), f.count(cdc.OpSnapshotEnd)})
	require.EqualValues(t, 100, f.Stats().Snapshots[0].Rows)
}

func TestDDLDuringASnapshot(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ ddl, table string }{
		"add":      {"ALTER TABLE t ADD added INT FIRST; UPDATE t SET added = 1 WHERE id > 90", "t"},
		"drop":     {"ALTER TABLE t DROP v", "t"},
		"rename":   {"RENAME TABLE t TO u", "u"},
		"rekey":    {"ALTER TABLE t CHANGE id k INT", "t"},
		"truncate": {"TRUNCATE t; INSERT INTO t VALUES (1, 'x'), (99, 'y')", "t"},
		"reorder":  {"ALTER TABLE t MODIFY id VARCHAR(9)", "t"},
		"unkey":    {"ALTER TABLE t DROP PRIMARY KEY; TRUNCATE t; INSERT INTO t VALUES (1, 'x')", "t"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := newDatabase(t, simple+"INSERT INTO t SELECT i, i FROM "+numbers(100))
			f := midway(d, mysqlcdc.Config{ChunkRows: 5})
			d.run(c.ddl)
			f.requireCopyOf(d, c.table)
			require.Equal(t, 1, f.count(cdc.OpSnapshotEnd))
		})
	}
}

// The stream does not learn of this DDL, so only a chunk's failure tells of it.
func TestUnseenDDLDuringASnapshot(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ ddl, table string }{
		"drop a column":   {"ALTER TABLE t DROP v", "t"},
		"rename a column": {"ALTER TABLE t CHANGE v w VARCHAR(100)", "t"},
		"rename the key":  {"ALTER TABLE t CHANGE id k INT", "t"},
		"drop the key":    {"ALTER TABLE t DROP PRIMARY KEY", "t"},
		"rename":          {"RENAME TABLE t TO u", "u"},
		"drop":            {"CREATE TABLE u LIKE t; INSERT INTO u VALUES (1, 'a'); DROP TABLE t", "u"},
	} {
		for mode, prefix := range map[string]string{"initial": "SET sql_log_bin = 0;", "snapshot": ""} {
			t.Run(name+" in "+mode, func(t *testing.T) {
				t.Parallel()
				d := newDatabase(t, simple+"INSERT INTO t SELECT i, i FROM "+numbers(200))
				config := startup(t, mode)
				config.ChunkRows, config.Once = 5, true
				f := midway(d, config)
				d.runApart(prefix + c.ddl)
				f.toEOF()
				require.Equal(t, d.table(c.table), f.replica.table(c.table))
				require.Equal(t, 1, f.count(cdc.OpSnapshotEnd))
			})
		}
	}
}

func TestTableDroppedDuringItsSnapshot(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, simple+"INSERT INTO t SELECT i, i FROM "+numbers(100)+"; CREATE TABLE u LIKE t; INSERT INTO u SELECT * FROM t")
	f := midway(d, mysqlcdc.Config{ChunkRows: 5})
	d.run("DROP TABLE t")
	f.requireCopyOf(d, "u")
	require.Len(t, f.Stats().Snapshots, 1)
}

func TestWideRowsMakeSmallChunks(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, "CREATE TABLE t (id INT PRIMARY KEY, v LONGTEXT); INSERT INTO t SELECT i, REPEAT('x', IF(i > 20, 400000, 1)) FROM "+numbers(60))
	f := d.follow(mysqlcdc.Config{})
	f.until(func(b cdc.Batch) bool {
		size := 0
		for _, c := range b.Changes {
			size += c.After.Size()
		}
		require.Less(t, size, 6<<20)
		return !b.CurrentAt.IsZero()
	})
	require.Equal(t, 60, f.count(cdc.OpRead))
}

func TestSnapshotOnRequest(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, simple+"INSERT INTO t VALUES (1, 'a')")
	f := d.follow(latest)
	f.expect()
	require.ErrorContains(t, f.Snapshot(d.Name, "nothing"), "not a captured table")
	require.NoError(t, f.Snapshot(d.Name, "t"))
	f.expect("snapshot-start t", "read t id=1,v=a", "snapshot-end t")
}

func TestChangedPatternsAfterARestart(t *testing.T) {
	t.Parallel()
	d, other := newDatabase(t, simple), newDatabase(t, "CREATE TABLE u (id INT PRIMARY KEY); INSERT INTO u VALUES (1)")
	f := d.follow(mysqlcdc.Config{}).catchUp()
	f.stop()
	f.take()
	other.run("INSERT INTO u VALUES (2); ALTER TABLE u ADD added INT")
	f.config.Tables = []string{"t", other.Name + ".*"}
	f.open()
	f.requireCopyOf(other, "u")
	require.Equal(t, 1, f.count(cdc.OpSnapshotEnd))
}

func TestSnapshotRate(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, simple+"INSERT INTO t SELECT i, i FROM "+numbers(300))
	f := d.follow(mysqlcdc.Config{SnapshotRate: 200})
	start := time.Now()
	f.until(has(cdc.OpSnapshotEnd))
	require.Greater(t, time.Since(start), 1300*time.Millisecond)
}

func TestKeylessSnapshotStartsOverAfterACut(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, "CREATE TABLE t (id INT, v TEXT); INSERT INTO t SELECT i, REPEAT('x', 10000) FROM "+numbers(2000))
	proxy := testenv.NewProxy(t, d.URL)
	f := midway(d, mysqlcdc.Config{Address: proxy.URL.String(), ChunkRows: 5})
	proxy.Cut()
	d.run("DELETE FROM t WHERE id IN (1, 1999)")
	f.requireCopyOf(d, "t")
	require.Equal(t, 2, f.count(cdc.OpSnapshotStart))
}

func TestAKeylessSnapshotAmongWritesHasEachRowOnce(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, "CREATE TABLE t (n INT)")
	f := d.follow(mysqlcdc.Config{}).catchUp()
	ctx, stop := context.WithCancel(t.Context())
	var writer sync.WaitGroup
	defer writer.Wait()
	defer stop()
	writer.Go(func() {
		for n := 0; pause.For(ctx, 2*time.Millisecond) == nil; n++ {
			_, err := d.Exec(fmt.Sprintf("INSERT INTO t VALUES (%d)", n))
			assert.NoError(t, err)
		}
	})
	f.Select(cdc.Selection{Unlogged: true})
	for range 8 {
		require.NoError(t, f.Snapshot(d.Name, "t"))
		f.until(has(cdc.OpSnapshotEnd))
		f.until(has(cdc.OpInsert))
	}
	// The rows are numbered, so a snapshot and the inserts after its start must have no repeat and no hole.
	var rows []int64
	inDoubt := false
	for _, c := range append(f.changes, cdc.Change{Op: cdc.OpSnapshotStart}) {
		switch n, _ := c.After.Get("n").Int64(); {
		case c.Op == cdc.OpSnapshotStart:
			slices.Sort(rows)
			for i := 0; i < len(rows) && !inDoubt; i++ {
				require.EqualValues(t, i, rows[i])
			}
			rows, inDoubt = nil, false
		case c.Op == cdc.OpUnlogged:
			inDoubt = true
		case c.Op.IsRow():
			rows = append(rows, n)
		}
	}
	require.Less(t, f.count(cdc.OpUnlogged), 8)
}

func TestOnlyItsOwnUpdatesAndDeletesWaitForATableWithNoKey(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, "CREATE TABLE t (id INT, v TEXT); INSERT INTO t SELECT i, 'x' FROM "+numbers(3000))
	f := midway(d, mysqlcdc.Config{ChunkRows: 5, SnapshotRate: 1000})
	f.SetSnapshotRate(10) // The snapshot must outlast a stream that lags behind other tests' writes.
	d.run("CREATE TABLE other (id INT PRIMARY KEY, v LONGTEXT); INSERT INTO other VALUES (1, REPEAT('x', 2000000)); INSERT INTO t VALUES (-1, 'y'); DELETE FROM other")
	f.until(has(cdc.OpDelete))
	require.Zero(t, f.count(cdc.OpSnapshotEnd))

	d.run("BEGIN; INSERT INTO other VALUES (2, REPEAT('x', 2000000)); UPDATE t SET v = 'z' WHERE id = 2999; COMMIT")
	f.SetSnapshotRate(1000)
	f.until(has(cdc.OpUpdate))
	require.Equal(t, 1, f.count(cdc.OpSnapshotEnd))
	f.requireCopyOf(d, "t", "other")
}

func TestASmallTableDoesNotWaitForLargeOnes(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, "CREATE TABLE a_keyless (id INT); CREATE TABLE b_large (id INT PRIMARY KEY); CREATE TABLE c_small LIKE b_large;"+
		"INSERT INTO a_keyless SELECT i FROM "+numbers(4000)+"; INSERT INTO b_large SELECT * FROM a_keyless; INSERT INTO c_small SELECT i FROM "+numbers(30))
	f := d.follow(mysqlcdc.Config{ChunkRows: 50, SnapshotRate: 4000})
	// The table with no key is read on while the small one's chunk waits for the stream, which may lag.
	f.SetSnapshotRate(200)
	for range 2 { // At the start, and when asked for meanwhile.
		f.until(has(cdc.OpSnapshotEnd))
		for _, c := range f.changes {
			require.True(t, c.Op != cdc.OpSnapshotEnd || c.Table.Name == "c_small", c.Table.Name)
		}
		require.NoError(t, f.Snapshot(d.Name, "c_small"))
	}
	f.SetSnapshotRate(4000)
	f.requireCopyOf(d, "a_keyless", "b_large", "c_small")
}

// A commit that waits for a semi-synchronous replica is in the binlog, and not yet readable.
func TestCommitVisibility(t *testing.T) {
	t.Parallel()
	withAndWithoutGTIDs(t, func(t *testing.T, servers *testenv.Servers) {
		d := newDatabaseOn(t, servers.URL("mysql"), simple+"INSERT INTO t VALUES (1, 'old')")
		stall := semiSync(d)

		// At the start: the commit is before the first position, and only the snapshot can have it.
		done := stall("UPDATE t SET v = 'first'", func() {})
		f := d.follow(mysqlcdc.Config{})
		f.until(has(cdc.OpSnapshotEnd))
		done()
		f.requireCopyOf(d, "t")

		// Later: the stream has delivered the commit, and a chunk must not undo it.
		done = stall("UPDATE t SET v = 'second'", func() {
			f.until(has(cdc.OpUpdate))
			require.Equal(t, "first", d.value("SELECT v FROM t"), "the commit is not stalled, so this proves nothing")
		})
		require.NoError(t, f.Snapshot(d.Name, "t"))
		f.until(has(cdc.OpSnapshotEnd))
		done()
		f.requireCopyOf(d, "t")

		reader, err := mysqlcdc.NewReader(t.Context(), f.config)
		require.NoError(t, err)
		defer reader.Close()
		done = stall("UPDATE t SET v = 'third'", func() {})
		rows, err := reader.Find(t.Context(), f.replica["t"].layout, []string{"id"}, [][]string{{"1"}})
		require.NoError(t, err)
		require.Equal(t, "id=1,v=third", words(rows[0]))
		done()
	})
}

// semiSync returns a function that runs a statement up to where its commit stalls.
// The stall lasts through meanwhile, however slow that is, and for 3 s more.
func semiSync(d database) func(statement string, meanwhile func()) (wait func()) {
	name := "master"
	if d.isAtLeast(80026) {
		name = "source"
	}
	if d.isMariaDB() {
		d.run("SET GLOBAL rpl_semi_sync_master_wait_point = 'AFTER_SYNC'")
	} else {
		d.run(fmt.Sprintf("INSTALL PLUGIN rpl_semi_sync_%s SONAME 'semisync_%[1]s.so'", name))
	}
	return func(statement string, meanwhile func()) func() {
		d.run(fmt.Sprintf("SET GLOBAL rpl_semi_sync_%s_timeout = %d; SET GLOBAL rpl_semi_sync_%[1]s_enabled = 1", name, patience.Milliseconds()))
		before, results := d.end(), make(chan error, 2)
		exec := func(statement string) { _, err := d.Exec(statement); results <- err }
		go exec(statement)
		require.Eventually(d.t, func() bool { return d.end() != before }, patience, time.Millisecond)
		meanwhile()
		time.AfterFunc(3*time.Second, func() { exec("SET GLOBAL rpl_semi_sync_" + name + "_enabled = 0") })
		return func() { require.NoError(d.t, errors.Join(<-results, <-results)) }
	}
}

func TestTimesAreTheSameInAnyZone(t *testing.T) {
	t.Parallel()
	testenv.MySQL(t)
	server := testenv.Private(t, "TZ=EST5EDT,M3.2.0,M11.1.0", "MYSQL_FLAGS=--default-time-zone=SYSTEM --performance-schema=OFF").Start("mysql")
	const values = ", '2024-03-10 02:30:00', '9999-12-31 23:59:59', '2024-07-01 08:00:00', '2024-01-01 07:00:00')"
	d := newDatabaseOn(t, server.URL("mysql"), "CREATE TABLE t (id INT PRIMARY KEY, gap DATETIME, last DATETIME, summer TIMESTAMP NULL, winter TIMESTAMP NULL);"+
		"INSERT INTO t VALUES (1"+values)
	f := d.follow(mysqlcdc.Config{}).catchUp()
	d.run("INSERT INTO t VALUES (2" + values)
	const want = ",gap=2024-03-10 02:30:00,last=9999-12-31 23:59:59,summer=2024-07-01 12:00:00,winter=2024-01-01 12:00:00"
	f.expect("snapshot-start t", "read t id=1"+want, "snapshot-end t", "insert t id=2"+want)
}

func TestManyTables(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, "")
	var want []string
	for i := range 30 {
		d.run(fmt.Sprintf("CREATE TABLE t%02d (id INT PRIMARY KEY); INSERT INTO t%02[1]d VALUES (%[1]d)", i))
		want = slices.Concat(want, []string{fmt.Sprintf("snapshot-start t%02d", i), fmt.Sprintf("read t%02d id=%[1]d", i), fmt.Sprintf("snapshot-end t%02d", i)})
	}
	d.follow(mysqlcdc.Config{SnapshotWorkers: 4}).expect(want...)
}

// Among dense keys a chunk's end is counted, not looked for.
func TestIntegerKeysWithGapsAndAtTheirLimits(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, "")
	var tables []string
	for name, c := range map[string]struct{ column, value string }{
		"gaps":     {"BIGINT", "i + (i > 40) * 1000000000000 + (i > 70) * i * 9"},
		"negative": {"INT", "i - 50"},
		"top":      {"INT", "2147483647 - 100 + i"},
		"big":      {"BIGINT", "9223372036854775807 - 100 + i"},
		"past":     {"BIGINT UNSIGNED", "CAST(9223372036854775807 - 50 AS UNSIGNED) + i"},
		"sparse":   {"INT", "i * 600"},
		"far":      {"BIGINT", "4611686018427387904 - 50 + i"},
		"filled":   {"INT(8) ZEROFILL", "i"},
	} {
		d.run(fmt.Sprintf("CREATE TABLE %s (id %s PRIMARY KEY); INSERT INTO %[1]s SELECT %[3]s FROM %s", name, c.column, c.value, numbers(100)))
		tables = append(tables, name)
	}
	f := d.follow(mysqlcdc.Config{ChunkRows: 4})
	f.requireCopyOf(d, tables...)
	require.Equal(t, 100*len(tables), f.count(cdc.OpRead), "each row comes once")
}

func TestRowsThatAreAddedPastTheEndOfDenseKeysAreNotLost(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, simple+"INSERT INTO t SELECT i, i FROM "+numbers(60))
	f := midway(d, mysqlcdc.Config{ChunkRows: 5})
	for id := 61; f.count(cdc.OpSnapshotEnd) == 0; id += 4 {
		d.run(fmt.Sprintf("INSERT INTO t VALUES (%d, 0)", id))
		f.until(func(cdc.Batch) bool { return true })
		f.restart()
		f.until(func(b cdc.Batch) bool { return has(cdc.OpRead)(b) || f.count(cdc.OpSnapshotEnd) > 0 })
	}
	f.requireCopyOf(d, "t")
}

func TestANewTablesChunkGoesBeforeThoseThatWereReadAhead(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, simple+"CREATE TABLE small LIKE t; INSERT INTO small VALUES (1, 1); INSERT INTO t SELECT i, i FROM "+numbers(5000))
	f := d.follow(mysqlcdc.Config{ChunkRows: 100})
	f.until(func(cdc.Batch) bool { return f.count(cdc.OpSnapshotEnd) == 1 && f.count(cdc.OpRead) > 100 })
	before := len(f.changes)
	require.NoError(t, f.Snapshot(d.Name, "small"))
	f.until(has(cdc.OpRead))
	require.Equal(t, "small", f.changes[before].Table.Name)
}

func TestATableWithNoKeyThatHoldsTheStreamWaitsForNoOtherChunk(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, "CREATE TABLE t (id INT); CREATE TABLE small (id INT PRIMARY KEY); INSERT INTO small VALUES (1); INSERT INTO t SELECT i FROM "+numbers(2000))
	f := d.follow(mysqlcdc.Config{ChunkRows: 5, SnapshotRate: 1000})
	f.until(func(cdc.Batch) bool { return f.count(cdc.OpSnapshotEnd) == 1 && f.count(cdc.OpRead) > 10 })
	d.run("UPDATE t SET id = -1 WHERE id = 1")
	require.NoError(t, f.Snapshot(d.Name, "small"))
	f.requireCopyOf(d, "t", "small")
}
