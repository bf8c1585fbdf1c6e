package mysqlschema_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/binlogtest"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlschema"
	"github.com/dimflow/dimflow/internal/testenv"
)

// twin runs statements on a real server, and replays what that logs over a catalog.
type twin struct {
	*binlogtest.Session
	t       *testing.T
	a, b    string
	catalog *mysqlschema.Catalog
	random  bool
}

func newTwin(t *testing.T) *twin {
	a, b := testenv.NewDatabase(t, testenv.MySQL(t)), testenv.NewDatabase(t, testenv.MySQL(t))
	w := &twin{Session: binlogtest.Open(t, a.URL), t: t, a: a.Name, b: b.Name}
	w.catalog = w.load()
	return w
}

func (w *twin) load() *mysqlschema.Catalog {
	catalog, err := w.Server.Load(w, func(name string) bool { return name == w.a || name == w.b })
	require.NoError(w.t, err)
	return catalog
}

// run returns the server's error, if it refuses the statement.
func (w *twin) run(sql string) (refusal error) {
	sql = strings.NewReplacer("{a}", w.a, "{b}", w.b).Replace(sql)
	for _, event := range w.Logged(func() { _, refusal = w.Execute(sql) }) {
		if event.Type != binlogtest.QueryEvent {
			continue
		}
		if st, connection := event.Statement(); connection == w.GetConnectionID() {
			var err error
			w.catalog, _, err = w.catalog.Apply(st, nil)
			assert.NoError(w.t, err, st.SQL)
		}
	}
	return refusal
}

// check compares the replayed layouts with the server's, and goes on from those if they differ.
func (w *twin) check(after string) {
	loaded := w.load()
	server, replay := loaded, w.catalog
	for _, t := range loaded.Tables() {
		if reflect.DeepEqual(t, replay.Table(t.Database, t.Name)) {
			server, replay = server.Without(t.Database, t.Name), replay.Without(t.Database, t.Name)
		}
	}
	want, got := describe(server), describe(replay)
	missing := slices.DeleteFunc(slices.Clone(want), func(line string) bool { return slices.Contains(got, line) })
	extra := slices.DeleteFunc(got, func(line string) bool { return slices.Contains(want, line) })
	if len(missing)+len(extra) > 0 {
		w.t.Errorf("after %.300s\nserver: %s\nreplay: %s", after, strings.Join(missing, "\n        "), strings.Join(extra, "\n        "))
		w.catalog = loaded
	}
	// The replay does not notice when a new type takes the prefix off a key, and so may pass that key over.
	for _, t := range loaded.Tables() {
		if key := w.catalog.Table(t.Database, t.Name).PagingKey(); key != nil || !w.random {
			assert.True(w.t, slices.Equal(key, t.PagingKey()) || w.random && t.PagingKey() != nil, "the paging key after %s", after)
		}
	}
}

// describe returns a line for each table and column. Each server rewrites expressions in its own way.
func describe(c *mysqlschema.Catalog) (lines []string) {
	for _, t := range c.Tables() {
		lines = append(lines, fmt.Sprintf("%s %s key %v versioned %v %q indexes %v",
			t, t.Collation, t.Key, t.Versioned, t.RowEnd, t.UniqueIndexes()))
		for i, column := range t.Columns {
			if column.DefaultIsExpression && !strings.HasPrefix(column.Default.String(), "CURRENT_TIMESTAMP") {
				column.Default = cdc.Text("an expression")
			}
			line, _ := json.Marshal(column)
			lines = append(lines, fmt.Sprintf("%s %d %s", t.Name, i, zeroField.ReplaceAll(line, nil)))
		}
	}
	return lines
}

var (
	zeroField    = regexp.MustCompile(`,"\w+":(0|false|null)`)
	serverPrefix = regexp.MustCompile(`^([589m]+): `)
)

// corpus returns the statements for the servers with any of the given marks.
func corpus(t testing.TB, marks string) (statements []string) {
	data, err := os.ReadFile("testdata/corpus.sql")
	require.NoError(t, err)
	for line := range strings.Lines(string(data)) {
		prefix := serverPrefix.FindString(line)
		if !strings.HasPrefix(line, "--") && (prefix == "" || strings.ContainsAny(prefix, marks)) {
			statements = append(statements, strings.TrimSpace(line[len(prefix):]))
		}
	}
	return statements
}

func (w *twin) marks() string {
	switch {
	case w.Server.MariaDB:
		return "m"
	case w.Server.Version >= 90000:
		return "89"
	case w.Server.Version >= 80000:
		return "8"
	default:
		return "5"
	}
}

func TestReplayEqualsTheServer(t *testing.T) {
	w := newTwin(t)
	for _, sql := range corpus(t, w.marks()) {
		if err := w.run(sql); err != nil {
			t.Errorf("%.100s: %v", sql, err)
		}
		w.Exec("SET character_set_results = utf8mb4")
		w.check(sql)
	}
	stored, err := w.catalog.MarshalJSON()
	require.NoError(t, err)
	restored, err := w.Server.Restore(stored)
	require.NoError(t, err)
	assert.Equal(t, w.catalog.Tables(), restored.Tables())
}

func TestComparisonSeesAMissedStatement(t *testing.T) {
	w := newTwin(t)
	require.NoError(t, w.run("CREATE TABLE t (a INT)"))
	assert.Equal(t, describe(w.load()), describe(w.catalog))
	w.Exec("ALTER TABLE t MODIFY a INT UNSIGNED")
	assert.NotEqual(t, describe(w.load()), describe(w.catalog))
}

func TestRandomDDL(t *testing.T) { randomDDL(t, 1, 250) }

func TestMuchRandomDDL(t *testing.T) {
	testenv.Long(t)
	randomDDL(t, 2, 3000)
}

func randomDDL(t *testing.T, seed uint64, count int) {
	w, accepted := newTwin(t), 0
	w.random = true
	g := generator{rand.New(rand.NewPCG(seed, 0))}
	for range count {
		if sql := g.statement(w.catalog.Table(w.a, "t")); w.run(sql) == nil {
			accepted++
			w.check(sql)
		}
	}
	assert.Greater(t, accepted, count/4)
}

type generator struct{ *rand.Rand }

func (g generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g generator) newName() string { return g.pick("c", "C") + string(rune('a'+g.IntN(20))) }

func (g generator) charset() string {
	return g.pick("latin1", "utf8", "utf8mb4", "gbk", "utf8mb4 COLLATE utf8mb4_bin")
}

func (g generator) definition() string {
	text := g.pick("CHAR(4)", "VARCHAR(30)", "TINYTEXT", "TEXT", "TEXT(100)", "MEDIUMTEXT", "ENUM('1','b')", "SET('1','y')") +
		g.pick("", "", " BINARY", " CHARSET "+g.charset())
	return g.pick(text, text, "INT", "BIGINT UNSIGNED", "TINYINT(1)", "DECIMAL(8,2)", "DOUBLE", "BIT(9)", "DATETIME(3)", "VARBINARY(7)", "BLOB", "JSON") +
		g.pick("", "", " NULL", " NOT NULL", " NOT NULL") + g.pick("", "", "", "", "", " DEFAULT '1'", " UNIQUE", " COMMENT 'c'")
}

func (g generator) statement(t *mysqlschema.Table) string {
	switch n := g.IntN(40); {
	case t == nil:
		return "CREATE TABLE t (id INT PRIMARY KEY, x " + g.definition() + ", y " + g.definition() + ", z INT) CHARSET " + g.charset()
	case n == 0 || len(t.Columns) > 14:
		return "DROP TABLE t"
	}
	clauses := make([]string, 1+g.IntN(3))
	for i := range clauses {
		old := func() string { return t.Columns[g.IntN(len(t.Columns))].Name }
		name := g.pick(g.newName(), g.newName(), old())
		place := g.pick("", "", " FIRST", " AFTER "+old(), " AFTER "+old())
		key := "(" + g.pick(old(), old()+"(2)", old()+", "+old()) + ")"
		clauses[i] = g.pick(
			"ADD "+g.newName()+" "+g.definition()+place, "ADD COLUMN "+name+" "+g.definition()+place,
			"MODIFY "+old()+" "+g.definition()+place, "CHANGE "+old()+" "+name+" "+g.definition()+place,
			"DROP "+old(), "RENAME COLUMN "+old()+" TO "+name, "ALTER "+old()+g.pick(" SET DEFAULT '1'", " DROP DEFAULT"),
			"ADD "+g.pick("UNIQUE", "UNIQUE", "KEY", "PRIMARY KEY")+key, g.pick("DROP PRIMARY KEY", "DROP KEY "+old()),
			g.pick("CONVERT TO CHARSET ", "CHARSET ", "CHARSET ")+g.charset())
	}
	return "ALTER TABLE t " + strings.Join(clauses, ", ")
}

func TestLabelsPastTheBasicPlane(t *testing.T) {
	w := newTwin(t)
	require.NoError(t, w.run("CREATE TABLE t (e ENUM('a', '🚀', '?'), s SET('x', '😀', 'y'))"))
	w.Exec("INSERT INTO t VALUES (2, 7)")
	w.check("a row with the labels")
	assert.Equal(t, []string{"a", "🚀", "?"}, w.load().Table(w.a, "t").Columns[0].Labels)
}

func TestLoadTable(t *testing.T) {
	w := newTwin(t)
	w.Exec("CREATE TABLE `it's` (a INT)", "CREATE TABLE `IT'S` (b INT)", "CREATE VIEW v AS SELECT 1")
	table, err := w.Server.LoadTable(w, w.a, "IT'S")
	require.NoError(t, err)
	assert.Equal(t, "b", table.Columns[0].Name)
	for _, name := range []string{"v", "none"} {
		table, err = w.Server.LoadTable(w, w.a, name)
		require.NoError(t, err)
		assert.Nil(t, table)
	}
}
