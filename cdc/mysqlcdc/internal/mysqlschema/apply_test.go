package mysqlschema_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlschema"
)

func notShadow(_, table string) bool { return !strings.HasPrefix(table, "_") }

func statement(sql string) mysqlschema.Statement {
	return mysqlschema.Statement{SQL: sql, Database: "d"}
}

func build(t testing.TB, server *mysqlschema.Server, statements ...string) *mysqlschema.Catalog {
	c := server.Empty()
	for _, sql := range statements {
		var err error
		c, _, err = c.Apply(statement(sql), nil)
		require.NoError(t, err, sql)
	}
	return c
}

func TestChanges(t *testing.T) {
	c := build(t, mysqlschema.NewServer(false, false), "CREATE TABLE t (a INT)", "CREATE TABLE _new (a INT, b INT)")
	actions := []string{"", "create", "alter", "drop", "truncate", "create-db", "alter-db", "drop-db"}
	for sql, want := range map[string]string{
		"ALTER TABLE t ADD b INT":                   "alter d.t/2 from d.t/1; unlogged d.t",
		"ALTER TABLE _new DROP b":                   "",
		"RENAME TABLE t TO _old, _new TO t":         "alter d._old/1 from d.t/1; alter d.t/2 from d._new/2; unlogged d.t",
		"RENAME TABLE other.x TO u":                 "alter d.u/0 from other.x/0; unlogged d.u",
		"CREATE TABLE u LIKE other.x":               "create d.u/0; unlogged d.u",
		"CREATE TABLE IF NOT EXISTS t (z INT)":      "",
		"TRUNCATE t":                                "truncate d.t/1",
		"DROP TABLE IF EXISTS t, _new, none":        "drop d.t/1",
		"DROP /*!40005 TEMPORARY */ TABLE t":        "",
		"DROP DATABASE d":                           "drop d.t/1; drop-db d./0",
		"CREATE DATABASE e":                         "create-db e./0",
		"GRANT ALL ON d.t TO x":                     "",
		"RENAME USER a TO b":                        "",
		"CREATE DEFINER=a@b TRIGGER x $$ not SQL '": "",
	} {
		_, changes, err := c.Apply(statement(sql), notShadow)
		require.NoError(t, err, sql)
		var got []string
		for _, change := range changes {
			if change.Op == cdc.OpUnlogged {
				got = append(got, "unlogged "+change.Table.String())
				continue
			}
			line := fmt.Sprintf("%s %s/%d", actions[change.Schema.Action], change.Table, len(change.Table.Columns))
			if old := change.Schema.Old; old != nil {
				line += fmt.Sprintf(" from %s/%d", old, len(old.Columns))
			}
			got = append(got, line)
			assert.Equal(t, sql, change.Schema.SQL)
			assert.Equal(t, sql == "TRUNCATE t", change.Op == cdc.OpTruncate)
		}
		assert.Equal(t, want, strings.Join(got, "; "), sql)
	}
	assert.Len(t, c.Table("d", "t").Columns, 1, "the old version stays as it was")
}

func TestUnreadableDDLMattersOnlyForCapturedTables(t *testing.T) {
	c := build(t, mysqlschema.NewServer(false, false), "CREATE TABLE t (a INT)", "CREATE TABLE _new (a INT)")
	_, _, err := c.Apply(statement("ALTER TABLE t ADD b HOLOGRAM"), notShadow)
	assert.EqualError(t, err, `cannot follow a DDL statement on d.t: found "HOLOGRAM" at byte 20 in place of a type`)
	_, _, err = c.Apply(statement("ALTER TABLE t ADD a INT"), notShadow)
	assert.ErrorIs(t, err, mysqlschema.ErrConflict)
	_, _, err = c.Apply(statement("CREATE TABLE u (a INT) SELECT 1 AS b"), notShadow)
	assert.Error(t, err)

	after, _, err := c.Apply(statement("ALTER TABLE _new ADD b HOLOGRAM"), notShadow)
	require.NoError(t, err)
	assert.Nil(t, after.Table("d", "_new"))
	assert.Same(t, c.Table("d", "t"), after.Table("d", "t"))
}

func TestLetterCaseOfNames(t *testing.T) {
	c := build(t, mysqlschema.NewServer(false, true), "CREATE TABLE D.Orders (a INT)", "ALTER TABLE ORDERS ADD b INT")
	assert.Equal(t, "d.orders", c.Table("D", "oRders").String())
	assert.Len(t, c.Table("d", "orders").Columns, 2)
	assert.Nil(t, build(t, mysqlschema.NewServer(false, false), "CREATE TABLE Orders (a INT)").Table("d", "orders"))
}

func TestSessionSettings(t *testing.T) {
	// In Shift JIS this character ends in the byte of a backslash.
	st := statement("CREATE TABLE t (a ENUM('\x95\x5c'), b TIMESTAMP DEFAULT '2020-01-01 08:00:00')")
	st.StatusVars = []byte("\x04\x0d\x00\x0d\x00\x08\x00\x05\x06+08:00")
	c, _, err := mysqlschema.NewServer(false, false).Empty().Apply(st, nil)
	require.NoError(t, err)
	table := c.Table("d", "t")
	assert.Equal(t, []string{"表"}, table.Columns[0].Labels)
	assert.Equal(t, "latin1", table.Charset)
	assert.Equal(t, cdc.Text("2020-01-01 00:00:00"), table.Columns[1].Default)
}

func TestTouches(t *testing.T) {
	s := mysqlschema.NewServer(false, false)
	assert.Equal(t, []mysqlschema.Name{{Database: "d", Table: "a"}, {Database: "e", Table: "b"}}, s.Touches(statement("ALTER TABLE a RENAME e.b")))
	assert.Equal(t, []mysqlschema.Name{{Database: "e"}}, s.Touches(statement("DROP SCHEMA e")))
	assert.Empty(t, s.Touches(statement("TRUNCATE a")))
}

func TestWritten(t *testing.T) {
	c := build(t, mysqlschema.NewServer(false, false), "CREATE TABLE t (id INT, a INT)", "CREATE TABLE e.sums (id INT, total INT)")
	for sql, want := range map[string]string{
		"/* app */ update t set a = 1": "d.t",
		"REPLACE INTO `e`.`sums` (id, total) SELECT 1, COUNT(*) FROM `d`.`t` FORCE INDEX (`PRIMARY`)": "e.sums",
		"INSERT LOW_PRIORITY IGNORE t SELECT * FROM e.sums":                                           "d.t",
		"LOAD DATA INFILE 'into' REPLACE INTO TABLE e.sums":                                           "e.sums",
		"UPDATE e.sums SET total = (SELECT MAX(a) FROM t), id = 2 WHERE id IN (SELECT id FROM t)":     "e.sums e.sums",
		"UPDATE e.sums s JOIN t ON s.id = t.id SET s.total = t.a":                                     "e.sums",
		"UPDATE e.sums s JOIN t USING (id) SET total = a":                                             "e.sums",
		"UPDATE (e.sums AS s, t x) SET x.a = s.total":                                                 "d.t",
		"UPDATE e.sums, t PARTITION (p) y SET total = 1, y.a = 2":                                     "e.sums d.t",
		"UPDATE e.sums LEFT JOIN (SELECT id FROM t) q ON q.id = sums.id SET e.sums.total = 0":         "e.sums",
		"WITH q AS (SELECT id FROM t) DELETE FROM e.sums WHERE id IN (TABLE q)":                       "e.sums",
		"DELETE s FROM t JOIN e.sums s USING (id)":                                                    "e.sums",
		"DELETE s.*, d.t.* FROM t JOIN e.sums s USING (id)":                                           "e.sums d.t",
		"DELETE QUICK FROM s USING t, e.sums AS s WHERE t.id = s.id":                                  "e.sums",
		"DELETE FROM t ORDER BY a, id LIMIT 1":                                                        "d.t",
		"UPDATE {OJ t}":                                                                               "d.UPDATE d.OJ d.t",
	} {
		tables, isWrite := c.Written(statement(sql))
		var got []string
		for _, n := range tables {
			got = append(got, n.Database+"."+n.Table)
		}
		assert.True(t, isWrite, sql)
		assert.Equal(t, want, strings.Join(got, " "), sql)
	}
	_, isWrite := c.Written(statement("CREATE VIEW v AS SELECT 1"))
	assert.False(t, isWrite)
}

func TestWithWithoutAdopt(t *testing.T) {
	s := mysqlschema.NewServer(false, false)
	old, today := build(t, s, "CREATE TABLE a (x INT)"), build(t, s, "CREATE TABLE a (y INT)", "CREATE TABLE b (y INT)")
	assert.Equal(t, []*mysqlschema.Table{old.Table("d", "a"), today.Table("d", "b")}, old.Adopt(today).Tables())
	assert.Equal(t, today.Tables(), old.With(today.Table("d", "a")).Adopt(today).Tables())
	assert.Empty(t, old.Without("d", "a").Tables())
	assert.Len(t, old.Tables(), 1)
}

func TestVersion1StillOpens(t *testing.T) {
	s := mysqlschema.NewServer(false, false)
	want := build(t, s, "CREATE DATABASE d CHARSET latin1", `CREATE TABLE t (id INT UNSIGNED AUTO_INCREMENT PRIMARY KEY,
		e ENUM('a','b') NOT NULL DEFAULT 'b' UNIQUE, b BINARY(1) DEFAULT x'FF' INVISIBLE, at DATETIME(3) DEFAULT NOW(3), n DECIMAL(5,2) ZEROFILL AS (1))`)
	data, err := os.ReadFile("testdata/catalog-1.json")
	require.NoError(t, err)
	got, err := s.Restore(data)
	require.NoError(t, err)
	assert.Equal(t, want, got)

	_, err = s.Restore([]byte(`{"version":2}`))
	assert.ErrorContains(t, err, "version 2")
	_, err = s.Restore([]byte(`{"version":1,"tables":[{"key":[3]}]}`))
	assert.ErrorContains(t, err, "damaged")
}

func FuzzApply(f *testing.F) {
	for _, sql := range corpus(f, "589m") {
		f.Add(strings.NewReplacer("{a}", "d", "{b}", "e").Replace(sql), []byte("\x01\x00\x00\x00\x00\x00\x00\x00\x00"), len(sql)%2 == 0)
	}
	const table = "CREATE TABLE t (id INT PRIMARY KEY, a INT UNIQUE, b VARCHAR(9), c TEXT, d ENUM('a'), KEY (b(2), a))"
	servers := map[bool]*mysqlschema.Server{false: mysqlschema.NewServer(false, false), true: mysqlschema.NewServer(true, true)}
	catalogs := map[bool]*mysqlschema.Catalog{false: build(f, servers[false], table), true: build(f, servers[true], table)}
	f.Fuzz(func(t *testing.T, sql string, status []byte, mariaDB bool) {
		st := mysqlschema.Statement{SQL: sql, Database: "d", StatusVars: status}
		servers[mariaDB].KeyChange(st)
		catalogs[mariaDB].Written(st)
		c, _, _ := catalogs[mariaDB].Apply(st, notShadow)
		data, err := c.MarshalJSON()
		require.NoError(t, err)
		restored, err := servers[mariaDB].Restore(data)
		require.NoError(t, err)
		require.Equal(t, describe(c), describe(restored))
	})
}

func TestDamagedStatements(t *testing.T) {
	c := build(t, mysqlschema.NewServer(true, false), "CREATE TABLE t (id INT PRIMARY KEY, a INT, b TEXT, c INT, d INT)")
	for _, sql := range corpus(t, "589m") {
		for i := range len(sql) {
			if strings.IndexByte(" (),'", sql[i]) >= 0 {
				rest := strings.TrimLeft(sql[i+1:], "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_")
				for _, damaged := range []string{sql[:i+1], sql[:i] + sql[i+1:], sql[:i+1] + rest} {
					if after, _, err := c.Apply(statement(damaged), nil); err != nil {
						assert.Same(t, c, after, damaged)
					}
				}
			}
		}
	}
}
