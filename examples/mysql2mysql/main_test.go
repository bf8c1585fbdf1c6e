package main

import (
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/examples/internal/clitest"
	"github.com/dimflow/dimflow/internal/testenv"
	"github.com/dimflow/dimflow/internal/testenv/reference"
)

func TestMain(m *testing.M) { clitest.Main(m, main) }

type rig struct {
	t        *testing.T
	from, to testenv.Database
	target   string
	state    string
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	return newRigOn(t, testenv.MySQL(t))
}

func newRigOn(t *testing.T, server *url.URL) *rig {
	r := &rig{t: t, from: testenv.NewDatabase(t, server), to: testenv.NewDatabase(t, server), state: t.TempDir()}
	r.target = r.to.URL.String()
	r.from.SetMaxOpenConns(1) // so that session settings last
	return r
}

func (r *rig) exec(statements string) { r.t.Helper(); testenv.Exec(r.t, r.from.DB, statements) }

func (r *rig) command(args ...string) *clitest.Process {
	return clitest.Command(r.t, append([]string{"-source", r.from.URL.String(), "-target", r.target, "-state", r.state}, args...)...)
}

func (r *rig) once(args ...string) string {
	r.t.Helper()
	return r.command(append(args, "-once")...).Exits(0).Stderr()
}

// query returns a line for each row, sorted, or the error.
func (r *rig) query(query string) []string {
	rows, err := r.to.Query(query)
	if err != nil {
		return []string{err.Error()}
	}
	defer rows.Close()
	lines := []string{}
	columns, _ := rows.Columns()
	for rows.Next() {
		values, pointers := make([]any, len(columns)), make([]any, len(columns))
		for i := range values {
			pointers[i] = &values[i]
		}
		require.NoError(r.t, rows.Scan(pointers...))
		for i, v := range values {
			if raw, ok := v.([]byte); ok {
				values[i] = fmt.Sprintf("%q", raw)
			}
		}
		lines = append(lines, fmt.Sprint(values))
	}
	require.NoError(r.t, rows.Err())
	slices.Sort(lines)
	return lines
}

func (r *rig) columns(what, database, table string) []string {
	return r.query(fmt.Sprintf("SELECT %s FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = '%s' AND TABLE_NAME = '%s'", what, database, table))
}

// both returns the rows of a table and of its copy, in the columns that the table has.
func (r *rig) both(table, name string) (source, copied []string) {
	list := strings.NewReplacer(`["`, "`", `"]`, "`").Replace(strings.Join(r.columns("COLUMN_NAME", r.from.Name, table), ","))
	require.NotEmpty(r.t, list, table)
	return r.query(fmt.Sprintf("SELECT %s FROM `%s`.`%s`", list, r.from.Name, table)), r.query(fmt.Sprintf("SELECT %s FROM `%s`", list, name))
}

func (r *rig) assertCopied(tables ...string) {
	r.t.Helper()
	for _, table := range tables {
		source, copied := r.both(table, table)
		assert.Equal(r.t, source, copied, table)
	}
}

func (r *rig) await(p *clitest.Process, table, name string) {
	p.Until("the copy of "+table, func() bool { source, copied := r.both(table, name); return slices.Equal(source, copied) })
}

func TestEveryType(t *testing.T) {
	r := newRig(t)
	for _, name := range []string{"numbers", "times", "text"} {
		r.from.RunSample(t, reference.Read(t, name+"/setup.sql"))
	}
	r.exec("DELETE FROM documents WHERE id = 11") // JSON text cannot tell that 12.50 is a DECIMAL.
	tables := strings.Fields(`ints flags zerofilled decimals floats scaled_floats bits years with_defaults dates clocks datetimes stamps
		zero_nullable zero_required zero_defaulted zero_parts unicode sizes encodings bytes choices documents shapes bad_choice`)
	r.once()
	r.assertCopied(tables...)
	for _, table := range tables {
		const what = "COLUMN_NAME, ORDINAL_POSITION, COLUMN_TYPE, IS_NULLABLE, COLLATION_NAME, COLUMN_KEY, COLUMN_DEFAULT"
		assert.Equal(t, r.columns(what, r.from.Name, table), r.columns(what, r.to.Name, table))
		// With no key, each row must be found by values of every type.
		r.exec(fmt.Sprintf("SET sql_mode = ''; UPDATE %s SET id = id + 100; CREATE TABLE no_%[1]s SELECT * FROM %[1]s; UPDATE no_%[1]s SET id = -id", table))
	}
	assert.Contains(t, r.once(), "rebuilds=0")
	for _, table := range tables {
		r.assertCopied(table, "no_"+table)
	}
}

func TestOddNamesInTheSameDatabase(t *testing.T) {
	r := newRig(t)
	name := testenv.Name("shop-eu")
	r.exec("CREATE DATABASE `" + name + "`")
	t.Cleanup(func() { r.exec("DROP DATABASE `" + name + "`") })
	r.from.Name, r.from.URL.Path = name, "/"+name
	r.to, r.target = r.from, r.from.URL.String()
	r.exec("USE `" + name + "`; CREATE TABLE Order_items (`order` INT PRIMARY KEY, `a b` TEXT); INSERT INTO Order_items VALUES (1, 'x')")
	r.exec("CREATE TABLE other (a INT); INSERT INTO other VALUES (1)")

	p := r.command("-rename", "Order_items=Order_items-copy").Start()
	r.await(p, "Order_items", "Order_items-copy")
	r.exec("INSERT INTO Order_items VALUES (2, 'y'); INSERT INTO other VALUES (2); DELETE FROM Order_items WHERE `order` = 1")
	r.await(p, "Order_items", "Order_items-copy")
	p.Terminate()
	assert.Contains(t, p.Stderr(), "rows=3")
	assert.Contains(t, p.Stderr(), "only renamed tables")
	assert.Len(t, r.query("SELECT * FROM other"), 2)
	assert.Len(t, r.query("SHOW TABLES WHERE LEFT(`Tables_in_"+name+"`, 9) <> '_dimflow_'"), 3)

	assert.Contains(t, r.command("-once", "-tables", name+".*").Exits(0).Stderr(), "only renamed tables")
}

func TestLatin1WithNoKey(t *testing.T) {
	r := newRig(t)
	r.exec(`CREATE TABLE log (who VARCHAR(9), n INT) CHARSET latin1; CREATE TABLE keyed LIKE log;
		INSERT INTO log VALUES ('é€', 1), ('é€', 1), ('a', NULL), ('A', NULL), ('a ', NULL); INSERT INTO keyed VALUES ('é', 1), ('b', 2)`)
	assert.Contains(t, r.once("-key", "keyed=who"), "has no key")
	r.exec(`UPDATE log SET n = 2 WHERE n = 1 LIMIT 1; DELETE FROM log WHERE BINARY who = 'A'; UPDATE keyed SET n = n + 1; UPDATE keyed SET who = 'B' WHERE n = 3`)
	r.once("-key", "keyed=who")
	r.assertCopied("log", "keyed")

	// A new snapshot adds no row twice, and removes those that the source has lost meanwhile.
	r.exec("DELETE FROM keyed LIMIT 1")
	r.state = t.TempDir()
	r.once("-key", "keyed=who")
	r.assertCopied("log", "keyed")

	r.exec("INSERT INTO keyed VALUES (NULL, 7), ('z', 8)")
	assert.Contains(t, r.command("-once", "-key", "keyed=who").Exits(1).Stderr(), "key is NULL")
	assert.Contains(t, r.command("-once", "-key", "keyed=whom").Exits(1).Stderr(), "column whom")
}

func TestDDLAndItsReplay(t *testing.T) {
	r := newRig(t)
	r.exec(`CREATE TABLE t (id INT PRIMARY KEY, a VARCHAR(3), e ENUM('x'), gone INT NOT NULL); INSERT INTO t VALUES (1, 'a', 'x', 1);
		CREATE TABLE blue (id INT PRIMARY KEY, v INT); INSERT INTO blue VALUES (1, 1); CREATE TABLE green LIKE blue; INSERT INTO green VALUES (2, 2);
		CREATE TABLE emptied (id INT PRIMARY KEY); INSERT INTO emptied VALUES (1);
		CREATE TABLE parts (id INT PRIMARY KEY) PARTITION BY HASH (id) PARTITIONS 2; INSERT INTO parts VALUES (1), (2)`)
	once := func() string { return r.once("-exclude", "_*") }
	once()
	savepoint := t.TempDir()
	require.NoError(t, os.CopyFS(savepoint, os.DirFS(r.state)))

	r.exec(`INSERT INTO t VALUES (2, 'b', 'x', 2);
		ALTER TABLE t ADD n INT NOT NULL DEFAULT 7 AFTER id, MODIFY id BIGINT, CHANGE a a TEXT, MODIFY e ENUM('w', 'x'); ALTER TABLE t DROP gone;
		INSERT INTO t VALUES (5000000000, 8, 'longer', 'w'); TRUNCATE emptied; INSERT INTO emptied VALUES (2)`)
	assert.Contains(t, once(), "rebuilds=0")
	r.assertCopied("t", "emptied")

	r.exec(`RENAME TABLE blue TO spare, green TO blue, spare TO green; INSERT INTO blue VALUES (3, 3);
		ALTER TABLE t CHANGE a b TEXT, ADD at DATETIME DEFAULT CURRENT_TIMESTAMP; UPDATE t SET n = 9 WHERE id = 1;
		CREATE TABLE _t_gho LIKE t; ALTER TABLE _t_gho MODIFY n CHAR(9), DROP PRIMARY KEY, ADD PRIMARY KEY (e, id);
		INSERT INTO _t_gho SELECT * FROM t; RENAME TABLE t TO _t_del, _t_gho TO t; DROP TABLE _t_del; UPDATE t SET n = 'text' WHERE id = 2;
		ALTER TABLE parts TRUNCATE PARTITION p0; DROP TABLE emptied; CREATE TABLE emptied (id CHAR(1) PRIMARY KEY); INSERT INTO emptied VALUES ('z')`)
	once()
	r.assertCopied("t", "blue", "green", "parts", "emptied")

	r.state = savepoint
	once()
	r.assertCopied("t", "blue", "green", "parts", "emptied")
	assert.Equal(t, []string{`["_dimflow_owners"]`, `["_dimflow_positions"]`, `["_dimflow_rebuilds"]`}, r.query(`SHOW TABLES LIKE '\_%'`))
}

func TestPartialImages(t *testing.T) {
	r := newRig(t)
	r.exec("CREATE TABLE t (id INT PRIMARY KEY, a INT DEFAULT 5, b TEXT); INSERT INTO t VALUES (1, 1, 'one'), (2, 2, 'two'), (3, 3, 'three')")
	r.once()
	r.exec(`SET binlog_row_image = MINIMAL; UPDATE t SET a = NULL WHERE id = 1; UPDATE t SET id = 9 WHERE id = 2; INSERT INTO t (id) VALUES (2);
		DELETE FROM t WHERE id = 3; ALTER TABLE t ALTER a SET DEFAULT 6; INSERT INTO t (id) VALUES (3);
		SET binlog_row_image = NOBLOB; UPDATE t SET a = 4 WHERE id = 9`)
	r.once()
	r.assertCopied("t")
}

func TestOutagesAndKills(t *testing.T) {
	r := newRig(t)
	proxy := testenv.NewProxy(t, r.to.URL)
	r.target = proxy.URL.String()
	r.exec("CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (0, 0)")
	p := r.command().Start()
	r.await(p, "t", "t")
	for i := range 8 {
		proxy.SetDown(i%4 == 0)
		r.exec(fmt.Sprintf("INSERT INTO t SELECT id + %d, n FROM t; UPDATE t SET n = n + 1; DELETE FROM t WHERE id %% 11 = %d", 1<<i, i+3))
		switch i % 4 {
		case 0:
			p.Logs("retrying")
		case 1:
			r.exec(fmt.Sprintf("ALTER TABLE t ADD g%d INT AS (id + 1) STORED; ALTER TABLE t DROP g%[1]d", i))
			p.Logs("rebuilding")
			p.Kill()
			p = r.command().Start()
		case 2:
			proxy.Cut()
		default:
			r.await(p, "t", "t")
		}
	}
	p.Terminate()
}

func TestWrongUse(t *testing.T) {
	r := newRig(t)
	clitest.Command(t).Exits(2)
	r.command("-rename", "a").Exits(2)
	r.command("-key", "a,b").Exits(2)
	r.command("-target", testenv.MySQL(t).String()).Exits(2)
	r.exec("CREATE TABLE a (id INT PRIMARY KEY); CREATE TABLE b LIKE a")
	assert.Contains(t, r.command("-once", "-rename", "a=b").Exits(1).Stderr(), "rename one of them")
}

func TestItKeepsItsFlags(t *testing.T) { clitest.KeepsFlags(t) }
