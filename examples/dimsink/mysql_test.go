package main

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/examples/internal/clitest"
	"github.com/dimflow/dimflow/internal/sample"
	"github.com/dimflow/dimflow/internal/testenv"
	"github.com/dimflow/dimflow/internal/testenv/dimtest"
)

// direct is the job straight from MySQL into SQLite.
type direct struct {
	t          *testing.T
	edu, rules testenv.Database
	store      store
	args       []string
	job        *clitest.Process
}

func newDirect(t *testing.T, only ...string) *direct {
	d := &direct{t: t, edu: testenv.NewSample(t, testenv.MySQL(t)), rules: newRuleTable(t, testenv.MySQL(t), only...), store: newSQLite(t)}
	d.args = []string{"-source", d.edu.URL.String(), "-rules", d.rules.URL.String(), "-store", d.store.address, "-state", t.TempDir()}
	return d
}

func (d *direct) start(more ...string) {
	d.job = clitest.Command(d.t, append(d.args, more...)...).Start()
}

func (d *direct) setRule(source, sink, columns string) tableprocess.Rule {
	testenv.Exec(d.t, d.rules.DB, "REPLACE INTO table_process VALUES (?, ?, ?, NULL, NULL)", source, sink, columns)
	return dimtest.Rule(source, sink, columns)
}

func (d *direct) exec(statements string) { testenv.Exec(d.t, d.edu.DB, statements) }

func (d *direct) converges(what string, rules ...tableprocess.Rule) {
	d.t.Helper()
	d.job.Until(what, func() bool { return d.store.equals(d.t, d.edu, rules...) })
}

func TestStraightFromMySQLAndResumed(t *testing.T) {
	t.Parallel()
	d := newDirect(t)
	d.start("-once")
	d.job.Exits(0)
	d.store.assertEquals(t, d.edu, sampleRules(t)...)

	d.edu.RunSample(t, sample.TrafficSQL)
	require.False(t, d.store.equals(t, d.edu, sampleRules(t)...))
	d.start("-once")
	assert.NotContains(t, d.job.Exits(0).Stderr(), "DIM_BASE_PROVINCE", "an unchanged table is not read again")
	d.store.assertEquals(t, d.edu, sampleRules(t)...)

	d.store = newSQLite(t)
	d.start("-once", "-store", d.store.address)
	d.job.Exits(0)
	d.store.assertEquals(t, d.edu, sampleRules(t)...) // The checkpoint must not vouch for tables that are gone.
}

func TestRuleChangesAreBackfilled(t *testing.T) {
	t.Parallel()
	d := newDirect(t, "base_source")
	d.start("-cache", testenv.Redis(t).String())
	sources := dimtest.Rule("base_source", "dim_base_source", "id,source_site")
	d.converges("the first snapshot", sources)

	testenv.Exec(t, d.rules.DB, "INSERT INTO table_process VALUES ('course_info', 'dim_c', 'uid', 'uid', NULL)")
	d.job.Logs("has no column UID")
	testenv.Exec(t, d.rules.DB, "DELETE FROM table_process WHERE source_table = 'course_info'")
	d.converges("a new rule", d.setRule("user_info", "dim_u", "id,email"))
	d.converges("a new column", d.setRule("user_info", "dim_u", "id,email,birthday"))
	table := testenv.Name("dim_users")
	users := d.setRule("user_info", table, "id,email,birthday")
	d.converges("another sink table", users)

	testenv.Exec(t, d.rules.DB, "DELETE FROM table_process WHERE source_table = 'user_info'")
	d.job.Logs("rule deleted")
	d.exec("DELETE FROM user_info WHERE id % 3 = 0; UPDATE user_info SET email = NULL WHERE id = 1; DELETE FROM base_source WHERE id = 1")
	d.converges("the other tables flow", sources)
	assert.Len(t, dimtest.Lines(d.store, table), 200)
	d.converges("a rule that comes back", d.setRule("user_info", table, "id,email,birthday"))

	d.job.Kill()
	d.exec("DELETE FROM user_info WHERE id = 2")
	users = d.setRule("user_info", table, "id,email,birthday,vip")
	d.start("-cache", testenv.Redis(t).String())
	d.converges("a change while it was down", dimtest.Rule("user_info", table, "id,email,birthday"))
	d.exec("ALTER TABLE user_info ADD vip INT NOT NULL DEFAULT 7")
	d.converges("a column that MySQL fills with no row changes", users)

	cache, key := newRedis(t, testenv.Redis(t)), "dim:"+table+":ID:1"
	cache.plant(key)
	d.exec("TRUNCATE user_info")
	d.converges("TRUNCATE", users, sources)
	d.job.Until("the cache is empty", func() bool { return !cache.has(key) })
	d.job.Terminate()
}

func TestTruncateOfOneFeederKeepsTheOthersRows(t *testing.T) {
	t.Parallel()
	d := newDirect(t, "none")
	d.exec(`CREATE TABLE a (id INT PRIMARY KEY); CREATE TABLE b LIKE a;
		INSERT INTO a SELECT u.id * 20 + c.id FROM user_info u, course_info c; INSERT INTO b VALUES (1), (2)`)
	d.setRule("a", "dim_ab", "id")
	b := d.setRule("b", "dim_ab", "id")
	d.start()
	d.job.Until("both are copied", func() bool { return len(dimtest.Lines(d.store, "dim_ab")) == 4002 })
	d.exec("TRUNCATE a")
	d.converges("only b's rows remain", b)
	d.exec("DROP TABLE b; CREATE TABLE b LIKE a; INSERT INTO b VALUES (3)")
	d.converges("b is made anew", b)
}

func TestMinimalImagesFromMySQL(t *testing.T) {
	t.Parallel()
	d := newDirect(t, "user_info")
	letters := filepath.Join(t.TempDir(), "dead.jsonl")
	d.start("-dead-letters", letters)
	users := sampleRules(t)[12]
	d.converges("the snapshot", users)
	d.edu.RunSample(t, "SET binlog_row_image = MINIMAL;\n"+sample.TrafficSQL+
		"UPDATE user_info SET id = 1000 WHERE id = 1; UPDATE user_info SET id = 1, gender = 'X' WHERE id = 2; UPDATE user_info SET id = 2 WHERE id = 1000;")
	d.converges("the traffic", users)
	d.job.Terminate()
	assert.Contains(t, d.job.Stderr(), "Dead letters: 0.")
}
