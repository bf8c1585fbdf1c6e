package mysqlcdc_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc"
)

func startup(t testing.TB, text string) mysqlcdc.Config {
	t.Helper()
	var config mysqlcdc.Config
	require.NoError(t, config.Startup.UnmarshalText([]byte(text)))
	return config
}

func TestEachRowHasTheLayoutOfItsTime(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, "CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT)")
	f := d.follow(latest).catchUp()
	f.stop()
	d.run("INSERT INTO t (id, a, b) VALUES (1, 10, 20); ALTER TABLE t MODIFY a INT AFTER b; INSERT INTO t (id, a, b) VALUES (2, 10, 20)")
	f.open()
	f.expect("insert t id=1,a=10,b=20", "schema t", "insert t id=2,b=20,a=10")
}

func TestLayoutsFromAnOldPosition(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, simple+"CREATE TABLE altered LIKE t")
	config := startup(t, d.end())
	d.run("INSERT INTO t VALUES (1, 'today'); CREATE TABLE u (a INT); INSERT INTO u VALUES (1); ALTER TABLE u CHANGE a b INT; INSERT INTO u VALUES (2);" +
		"ALTER TABLE altered ADD added INT; INSERT INTO altered VALUES (1, 'a', 2)")
	d.follow(config).expect("insert t id=1,v=today", "schema u", "insert u a=1", "schema u", "insert u b=2", "schema altered", "insert altered id=1,v=a,added=2")

	config = startup(t, d.end())
	d.run("INSERT INTO t VALUES (2, 'b'); ALTER TABLE t CHANGE v w VARCHAR(100)")
	require.ErrorContains(t, d.follow(config).failure(), ".t had then is unknown")

	f := d.follow(config)
	f.Select(cdc.Selection{Unlogged: true, Every: func(_, table string) bool { return table == "t" }})
	require.ErrorContains(t, f.failure(), ".t had then is unknown", "a report cannot stand in for its rows")
}

func TestLayoutsThatTheLogSpellsOut(t *testing.T) {
	t.Parallel()
	if d := newDatabase(t, ""); !d.isMariaDB() {
		d.needMySQL(80001)
	}
	d := newDatabaseOn(t, privateMySQL(t, false, "--binlog-row-metadata=FULL").URL("mysql"), simple)
	config := startup(t, d.end())
	d.run("INSERT INTO t VALUES (1, 'a'); DROP TABLE t")
	require.Equal(t, "insert t id=1,v=a", d.follow(config).catchUp().take()[0])
}

func TestOnlineSchemaChange(t *testing.T) {
	t.Parallel()
	for name, tables := range map[string]string{"shadow captured": "*", "shadow left out": "t"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := newDatabase(t, simple+"INSERT INTO t VALUES (1, 'a')")
			f := d.follow(mysqlcdc.Config{Tables: []string{tables}}).catchUp()
			d.run("CREATE TABLE _t_new LIKE t; ALTER TABLE _t_new ADD n INT DEFAULT 7 FIRST;" +
				"CREATE TRIGGER copy AFTER INSERT ON t FOR EACH ROW REPLACE INTO _t_new (id, v) VALUES (NEW.id, NEW.v);" +
				"INSERT INTO _t_new (id, v) SELECT * FROM t; INSERT INTO t VALUES (2, 'b')")
			f.catchUp().restart()
			d.run("RENAME TABLE t TO _t_old, _t_new TO t; DROP TABLE _t_old; INSERT INTO t VALUES (8, 3, 'c')")
			f.requireCopyOf(d, "t")
		})
	}
}

func TestATableRenamedInFromElsewhereIsSnapshotted(t *testing.T) {
	t.Parallel()
	d, other := newDatabase(t, ""), newDatabase(t, simple+"INSERT INTO t VALUES (1, 'a')")
	f := d.follow(latest).catchUp()
	d.run("RENAME TABLE " + other.Name + ".t TO t")
	require.Len(t, f.catchUp().changes[0].Table.Columns, 2)
	f.expect(append([]string{"schema t"}, snapshotOfT...)...)
}

func TestCreateTableAsSelect(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, simple+"INSERT INTO t SELECT i, i FROM "+numbers(3000))
	f := d.follow(latest)
	d.run("CREATE TABLE u AS SELECT * FROM t")
	f.until(has(cdc.OpInsert))
	f.restart()
	f.requireCopyOf(d, "u")
	require.Equal(t, 3000, f.count(cdc.OpInsert))
	require.Zero(t, f.count(cdc.OpRead))
}

func TestDDLThatIsNotInTheLog(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, simple)
	f := d.follow(latest)
	d.runApart("SET sql_log_bin = 0; ALTER TABLE t ADD added INT")
	d.run("INSERT INTO t VALUES (1, 'a', 2)")
	f.expect("insert t id=1,v=a,added=2")
	require.Contains(t, f.log.String(), "no DDL in the binlog")
}

func TestDroppedPartitions(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, "CREATE TABLE t (id INT PRIMARY KEY, v TEXT) PARTITION BY LIST (id) (PARTITION p VALUES IN (1), PARTITION q VALUES IN (2));"+
		"INSERT INTO t VALUES (1, 'a'), (2, 'b')")
	plain, withTags := d.follow(latest), d.follow(latest)
	withTags.Select(tagged(map[string]string{"t": "A"}))
	d.run("ALTER TABLE t DROP PARTITION q")
	plain.expect("schema t")
	require.Contains(t, plain.log.String(), "removed rows")
	withTags.expect(append([]string{"schema t"}, snapshotOfT...)...)
}
