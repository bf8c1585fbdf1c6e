package mysqlcdc_test

import (
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc"
)

var unloggedToo = cdc.Selection{Unlogged: true}

// followUnlogged returns a follower that asks for OpUnlogged, and has had its snapshots.
func (d database) followUnlogged(config mysqlcdc.Config) *follower {
	d.t.Helper()
	f := d.follow(config)
	f.Select(unloggedToo)
	f.catchUp().take()
	return f
}

// reports puts the changes of OpUnlogged in words, such as "child(a,b) by id=1|2".
func reports(changes []cdc.Change) (lines []string) {
	for _, c := range changes {
		if c.Op != cdc.OpUnlogged {
			continue
		}
		line := c.Table.Name
		if c.Unlogged.Columns != nil {
			line += "(" + strings.Join(c.Unlogged.Columns, ",") + ")"
		}
		var tuples []string
		for _, tuple := range c.Unlogged.Values {
			var cells []string
			for _, v := range tuple {
				cells = append(cells, cell(v))
			}
			tuples = append(tuples, strings.Join(cells, ","))
		}
		if c.Unlogged.By != nil {
			line += " by " + strings.Join(c.Unlogged.By, ",") + "=" + strings.Join(tuples, "|")
		}
		lines = append(lines, line)
	}
	return lines
}

// expectReports catches up, and checks the reports since the last take.
func (f *follower) expectReports(lines ...string) {
	f.t.Helper()
	require.ElementsMatch(f.t, lines, reports(f.catchUp().changes))
	f.take()
}

func TestUnloggedFollowsItsStatement(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, simple+`CREATE TABLE sale (id INT PRIMARY KEY) PARTITION BY RANGE (id)
		(PARTITION low VALUES LESS THAN (10), PARTITION high VALUES LESS THAN MAXVALUE);
		CREATE TABLE archive (id INT PRIMARY KEY); INSERT INTO sale VALUES (1), (20); INSERT INTO t VALUES (1, 'a')`)
	f := d.follow(mysqlcdc.Config{})
	f.Select(cdc.Selection{Unlogged: true, Snapshot: func(_, _ string) string { return "tag" }})
	f.catchUp().take()
	d.run("ALTER TABLE t ADD z INT DEFAULT 1; ALTER TABLE t ADD KEY (z); ALTER TABLE sale EXCHANGE PARTITION low WITH TABLE archive")
	f.expect("schema t", "unlogged t", "schema t", "schema sale", "unlogged sale", "unlogged archive")
	d.run("CREATE TABLE u LIKE t; DROP TABLE t; RENAME TABLE u TO t; TRUNCATE t")
	f.expect("schema u", "unlogged u", "schema t", "schema t", "unlogged t", "truncate t")

	f.Select(cdc.Selection{Snapshot: func(_, _ string) string { return "tag" }})
	d.run("ALTER TABLE sale EXCHANGE PARTITION low WITH TABLE archive")
	require.Equal(t, 2, f.catchUp().count(cdc.OpSnapshotEnd), "a reader that does not ask gets both tables anew")
	require.Zero(t, f.count(cdc.OpUnlogged))
}

func TestUnloggedIsDatedAfterASlowStatement(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, simple)
	f := d.followUnlogged(mysqlcdc.Config{})
	tx, err := d.Begin()
	require.NoError(t, err)
	_, err = tx.Exec("INSERT INTO t VALUES (1, 'a')") // The ALTER waits for this transaction.
	require.NoError(t, err)
	altered := make(chan error)
	go func() { _, err := d.Exec("ALTER TABLE t ADD z INT"); altered <- err }()
	var now string
	require.NoError(t, tx.QueryRow("SELECT UNIX_TIMESTAMP(SYSDATE(6)) FROM (SELECT SLEEP(2.1) s) x WHERE s = 0").Scan(&now))
	require.NoError(t, tx.Commit())
	require.NoError(t, <-altered)
	seconds, err := strconv.ParseFloat(now, 64)
	require.NoError(t, err)
	f.catchUp()
	last := f.changes[len(f.changes)-1]
	require.Equal(t, cdc.OpUnlogged, last.Op)
	require.WithinRange(t, last.Time, time.UnixMicro(int64(seconds*1e6)), time.Now().Add(time.Second))
}

func TestCopyUnderAnotherTimeZone(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, `CREATE TABLE t (id INT PRIMARY KEY, at TIMESTAMP NULL, hour INT AS (HOUR(at)) STORED);
		INSERT INTO t (id, at) VALUES (1, '2020-01-01 01:00:00')`)
	f := d.followUnlogged(mysqlcdc.Config{})
	d.runApart("SET time_zone = '+08:00'; ALTER TABLE t FORCE, ALGORITHM = COPY")
	require.Equal(t, "9", d.value("SELECT hour FROM t"))
	f.expectReports("t(hour)")
}

func TestWritesLoggedAsSQL(t *testing.T) {
	t.Parallel()
	d, other := newDatabase(t, simple), newDatabase(t, "CREATE TABLE sums (n INT)")
	plain, f := d.follow(mysqlcdc.Config{}), d.followUnlogged(mysqlcdc.Config{})
	plain.catchUp().take()
	d.runApart("SET binlog_format = STATEMENT; REPLACE INTO " + other.Name + ".sums SELECT COUNT(*) FROM t")
	plain.expect()
	f.expect()
	d.runApart("SET binlog_format = STATEMENT; INSERT INTO t VALUES (1, 'a')")
	require.ErrorContains(t, plain.failure(), "binlog_format")
	f.expect("unlogged t")
}

func TestGeneratedInvisibleKeyStaysFirst(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, "")
	d.needMySQL(80030)
	d.runApart("SET sql_generate_invisible_primary_key = ON; CREATE TABLE t (a BIGINT UNSIGNED)")
	f := d.followUnlogged(mysqlcdc.Config{})
	d.run("ALTER TABLE t ADD z BIGINT UNSIGNED FIRST; INSERT INTO t (z, a) VALUES (7, 8)")
	d.run("ALTER TABLE t MODIFY a BIGINT UNSIGNED FIRST; INSERT INTO t (z, a) VALUES (7, 8)")
	f.expect("schema t", "unlogged t", "insert t my_row_id=1,z=7,a=8", "schema t", "insert t my_row_id=2,a=8,z=7")
}

const family = `CREATE TABLE land (id INT PRIMARY KEY, name VARCHAR(9));
	CREATE TABLE town (id INT PRIMARY KEY, land INT, CONSTRAINT town_land FOREIGN KEY (land) REFERENCES land (id) ON DELETE CASCADE ON UPDATE CASCADE);
	CREATE TABLE shop (id INT PRIMARY KEY, town INT, FOREIGN KEY (town) REFERENCES town (id) ON DELETE SET NULL);
	INSERT INTO land VALUES (1, 'a'), (2, 'b'), (3, 'c'), (4, 'd'), (5, 'e'); INSERT INTO town VALUES (10, 1), (20, 2); INSERT INTO shop VALUES (100, 10);`

func TestCascades(t *testing.T) {
	t.Parallel()
	// Not on the shared server: another test's source that starts between XA PREPARE and XA COMMIT reports all its child tables.
	d := newDatabaseOn(t, privateMySQL(t, false).URL("mysql"), family)
	f, leaf := d.followUnlogged(mysqlcdc.Config{}), d.followUnlogged(mysqlcdc.Config{Tables: []string{"shop"}})
	d.run("INSERT INTO land VALUES (6, 'f'); UPDATE land SET name = 'z'; UPDATE town SET land = 3 WHERE id = 20")
	f.expectReports()
	d.run("UPDATE land SET id = 7 WHERE id = 3")
	f.expectReports("town(land) by land=3|7")
	leaf.expect()
	d.run("BEGIN; DELETE FROM land WHERE id = 1; DELETE FROM land WHERE id = 2; COMMIT")
	f.catchUp()
	require.True(t, f.changes[len(f.changes)-3].Binlog.LastInTx, "the row before the reports")
	f.expectReports("town by land=1|2", "shop(town)")
	leaf.expectReports("shop(town)")
	d.run("DELETE FROM town")
	leaf.expectReports("shop(town) by town=20")
	f.catchUp().take()

	d.runApart("XA START 'c'; DELETE FROM land WHERE id = 4; XA END 'c'; XA PREPARE 'c'; XA ROLLBACK 'c';" +
		"XA START 'c'; DELETE FROM land WHERE id = 5; XA END 'c'; XA PREPARE 'c'; XA COMMIT 'c'")
	f.expectReports("town by land=5", "shop(town)")
	d.run("INSERT INTO land SELECT 100 + i, '' FROM " + numbers(1001) + "; DELETE FROM land WHERE id > 100")
	f.expectReports("town", "shop(town)")
	leaf.catchUp().take()
	d.runApart("SET binlog_format = STATEMENT; DELETE FROM land WHERE id = 6")
	leaf.expectReports("shop")
}

func TestCascadesWhoseValuesAreUnknown(t *testing.T) {
	t.Parallel()
	far := newDatabase(t, `CREATE TABLE p (id INT PRIMARY KEY, a INT, b DATE, code VARCHAR(5) UNIQUE, UNIQUE (a, b));
		INSERT INTO p VALUES (1, 1, '2020-01-01', 'x'), (2, 2, '2020-01-02', 'y'), (3, NULL, '2020-01-03', NULL)`)
	d := newDatabase(t, fmt.Sprintf(`
		CREATE TABLE pair (id INT PRIMARY KEY, y DATE, x INT, FOREIGN KEY (x, y) REFERENCES %s.p (a, b) ON DELETE CASCADE ON UPDATE SET NULL);
		CREATE TABLE coded (id INT PRIMARY KEY, code VARCHAR(5), FOREIGN KEY (code) REFERENCES %[1]s.p (code) ON UPDATE CASCADE);
		CREATE TABLE tree (id INT PRIMARY KEY, up INT, FOREIGN KEY (up) REFERENCES tree (id) ON DELETE CASCADE);
		CREATE TABLE hen (id INT PRIMARY KEY, egg INT); CREATE TABLE egg (id INT PRIMARY KEY, hen INT, FOREIGN KEY (hen) REFERENCES hen (id) ON DELETE CASCADE);
		ALTER TABLE hen ADD FOREIGN KEY (egg) REFERENCES egg (id) ON DELETE CASCADE;
		INSERT INTO tree VALUES (1, NULL); INSERT INTO hen VALUES (1, NULL)`, far.Name))
	t.Cleanup(func() { d.run("DROP TABLE pair, coded") })
	f := d.followUnlogged(mysqlcdc.Config{})
	far.run("UPDATE p SET a = 5 WHERE id = 1; DELETE FROM p WHERE id = 3")
	f.expectReports("pair(x,y) by x,y=1,2020-01-01")
	far.run("UPDATE p SET code = 'X' WHERE id = 1")
	f.expectReports("coded(code)") // A child may spell the code in another letter case.
	far.runApart("SET binlog_row_image = MINIMAL; UPDATE p SET id = 9 WHERE id = 1; DELETE FROM p WHERE id = 2")
	f.expectReports("pair")
	d.run("DELETE FROM tree; DELETE FROM hen")
	f.expectReports("tree", "hen", "egg")
}

func TestCascadesWithTheDocumentedGrants(t *testing.T) {
	t.Parallel()
	far := newDatabase(t, "CREATE TABLE p (id INT PRIMARY KEY); INSERT INTO p VALUES (1)")
	d := newDatabase(t, family+"CREATE TABLE c (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES "+far.Name+".p (id) ON DELETE CASCADE)")
	user := d.Name + "@localhost"
	d.run(fmt.Sprintf("CREATE USER %s; GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO %[1]s; GRANT SELECT ON %s.* TO %[1]s", user, d.Name))
	t.Cleanup(func() { d.run("DROP TABLE c; DROP USER " + user) })
	address := *d.URL
	address.User = url.User(d.Name)
	f := d.followUnlogged(mysqlcdc.Config{Address: address.String()})
	d.run("UPDATE town SET id = 21 WHERE id = 20; DELETE FROM town WHERE id = 10")
	far.run("DELETE FROM p")
	f.expectReports("shop(town) by town=10", "c")
	require.Contains(t, f.log.String(), "GRANT SELECT ON `"+far.Name+"`.`p`")
}

func TestForeignKeysComeAndGo(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, family)
	const drop, add = "ALTER TABLE town DROP FOREIGN KEY town_land;", "ALTER TABLE town ADD CONSTRAINT town_land FOREIGN KEY (land) REFERENCES land (id) ON DELETE CASCADE;"
	f := d.followUnlogged(mysqlcdc.Config{Tables: []string{"town"}})
	d.run(drop)
	f.expectReports()
	d.run("DELETE FROM land WHERE id = 5")
	f.expectReports()
	d.run(add + "DELETE FROM land WHERE id = 4")
	f.expectReports("town by land=4")
	d.run("RENAME TABLE land TO realm; DELETE FROM realm WHERE id = 3")
	f.expectReports("town by land=3")

	// Today's keys tell nothing of this cascade.
	f.stop()
	d.run("DELETE FROM realm WHERE id = 1;" + drop)
	f.open()
	f.Select(unloggedToo)
	f.expectReports("town")
}

func TestCascadeDuringASnapshot(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, family+"INSERT INTO town SELECT 100 + i, 1 + i % 5 FROM "+numbers(300))
	f := d.follow(mysqlcdc.Config{Tables: []string{"town"}, ChunkRows: 10})
	f.Select(unloggedToo)
	for land := 1; land <= 5; land++ {
		if f.count(cdc.OpSnapshotEnd) == 0 {
			f.until(has(cdc.OpRead))
		}
		d.run(fmt.Sprint("DELETE FROM land WHERE id = ", land))
	}
	kept := map[string]bool{}
	for _, c := range f.catchUp().changes {
		if c.Op == cdc.OpRead {
			kept[c.After.Get("land").String()] = true
		}
		if c.Op == cdc.OpUnlogged {
			delete(kept, c.Unlogged.Values[0][0].String())
		}
	}
	require.Empty(t, kept, "rows went out after the last report on them")
}
