package dimjoin_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/broadcast/dimjob"
	"github.com/dimflow/dimflow/broadcast/dimjob/open"
	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/cdctest"
	"github.com/dimflow/dimflow/dimcache"
	"github.com/dimflow/dimflow/dimcache/dimjoin"
	"github.com/dimflow/dimflow/internal/testenv"
	"github.com/dimflow/dimflow/internal/testenv/dimtest"
	"github.com/dimflow/dimflow/maxwell"
)

// Every table has these columns, so that any expression suits any table. Their keys differ.
const (
	columns = "id INT NOT NULL, code VARCHAR(8) NOT NULL, n INT, m BIGINT, d DECIMAL(8,2), s VARCHAR(8), day DATE"
	names   = "id, code, n, m, d, s, day"
)

var keys = map[string][]string{"facts": {"id"}, "by_id": {"id"}, "by_code": {"code"}, "by_both": {"code", "id"}}

// maker makes random rows and queries.
type maker struct {
	*rand.Rand
	aliases []string // of the tables so far
}

func (m *maker) pick(among ...string) string { return among[m.IntN(len(among))] }

func (m *maker) insert(table string, rows int) string {
	var values []string
	for id := range rows {
		orNull := func(among ...string) string { return m.pick(append(among, "NULL")...) }
		number, text := func() string { return strconv.Itoa(m.IntN(13) - 1) }, func() string { return m.pick("'a'", "'A'", "'b'", "'中'", "''", "'a '", "'it''s'") }
		if table != "facts" {
			id = m.IntN(12)
		}
		values = append(values, fmt.Sprintf("(%d, %s, %s, %s, %s, %s, %s)", id, text(), orNull(number(), number(), number()), orNull(number(), number(), "9007199254740993"),
			orNull("2.00", "10.00", "9.50", "-0.25"), orNull(text(), text(), text()), orNull("'2024-02-29'", "'2023-12-31'")))
	}
	return "INSERT IGNORE INTO " + table + " VALUES " + strings.Join(values, ", ")
}

// fill replaces each <sort> in a form.
func (m *maker) fill(form string) string {
	before, rest, found := strings.Cut(form, "<")
	sort, after, _ := strings.Cut(rest, ">")
	if !found {
		return form
	}
	alias := m.pick(m.aliases...) + "."
	return before + m.fill(map[string]func() string{
		"op": func() string { return m.pick("=", "!=", "≤", "≥", "≤", "≥") },
		"int": func() string {
			return m.pick(alias+"n", alias+"n", alias+"m", alias+"id", alias+"id", "3", "(<int> + 1)", "(<int> % 5)", "COALESCE(<int>, 2)")
		},
		"number": func() string { return m.pick("<int>", "<int>", "<int>", alias+"d", alias+"d * 2") },
		"text": func() string {
			return m.pick(alias+"s", alias+"s", alias+"code", alias+"code", "'a'", "LOWER(<text>)", "IFNULL(<text>, 'b')", "IF(<test>, <text>, <text>)")
		},
		"test": func() string {
			return m.pick("<number> <op> <number>", "<number> <op> <number>", "<text> <op> <text>", alias+"id IS NULL", alias+"s IS NOT NULL", alias+"day ≥ '2024-01-01'",
				"<int> BETWEEN 1 AND 9", "<int> NOT IN (1, <int>)", "(<test> OR <test>)", "(<test> AND <test>)", "NOT (<test>)", "<text> LIKE 'a%'")
		},
		"item": func() string {
			return m.pick("<number>", "<text>", alias+"day", alias+"d", alias+"m", "CONCAT(<text>, '-', <number>)", "(<test>)")
		},
	}[sort]()) + m.fill(after)
}

func (m *maker) query() string {
	m.aliases = []string{"f"}
	var joins string
	for i := range 1 + m.IntN(4) {
		table, alias := m.pick("by_id", "by_id", "by_code", "by_both"), fmt.Sprint("t", i)
		var on []string
		for _, column := range keys[table] {
			sides := []string{alias + "." + column, m.fill(map[string]string{"id": "<number>", "code": "<text>"}[column])}
			m.Shuffle(2, func(a, b int) { sides[a], sides[b] = sides[b], sides[a] })
			on = append(on, strings.Join(sides, " = "))
		}
		if m.aliases = append(m.aliases, alias); m.IntN(3) == 0 {
			on = slices.Insert(on, m.IntN(len(on)+1), m.fill("<test>"))
		}
		joins += fmt.Sprintf("\n%s %s %s ON "+m.pick("%s", "(%s)"), m.pick("JOIN", "INNER JOIN", "LEFT JOIN", "LEFT JOIN", "LEFT OUTER JOIN"), table, alias, strings.Join(on, " AND "))
	}
	text := m.fill("SELECT f.id AS c0, <item> AS c1, <item> AS c2, <item> c3, " + m.pick(m.aliases[1:]...) + ".d AS c4 FROM facts f" + joins +
		m.pick("", "", "\nWHERE <test>", "\nWHERE <test> AND <test>", "\nWHERE <test> AND <test> OR <test>"))
	return strings.NewReplacer("≤", "<=", "≥", ">").Replace(text)
}

// inMySQL returns a query's result as JSON, in the order of the facts.
func inMySQL(t *testing.T, db testenv.Database, query string) (lines []string) {
	rows, err := db.Query(query + " ORDER BY f.id")
	require.NoError(t, err, query)
	defer rows.Close()
	types, err := rows.ColumnTypes()
	require.NoError(t, err)
	for rows.Next() {
		var cells [5]*string
		require.NoError(t, rows.Scan(&cells[0], &cells[1], &cells[2], &cells[3], &cells[4]))
		var members []string
		for i, cell := range cells {
			text, err := json.Marshal(cell)
			require.NoError(t, err)
			if name := types[i].DatabaseTypeName(); cell != nil && (strings.Contains(name, "INT") || name == "DECIMAL") {
				text = []byte(*cell)
			}
			members = append(members, fmt.Sprintf(`"c%d":%s`, i, text))
		}
		lines = append(lines, "{"+strings.Join(members, ",")+"}")
	}
	require.NoError(t, rows.Err())
	return lines
}

func TestRandomQueriesEqualMySQL(t *testing.T) {
	t.Parallel()
	queries, asOfQueries := 300, 15
	if os.Getenv("DIMFLOW_TEST_LONG") != "" {
		queries, asOfQueries = 5000, 200
	}
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("DIMFLOW_TEST_SEED"), "1"), 10, 64)
	require.NoError(t, err)
	m, db := &maker{Rand: rand.New(rand.NewPCG(seed, 0))}, testenv.NewDatabase(t, testenv.MySQL(t))
	db.SetMaxOpenConns(1)
	testenv.Exec(t, db.DB, "SET NAMES utf8mb4 COLLATE utf8mb4_0900_bin")
	var rules []tableprocess.Rule
	for _, table := range []string{"facts", "by_id", "by_code", "by_both"} {
		key := strings.Join(keys[table], ",")
		testenv.Exec(t, db.DB, fmt.Sprintf("CREATE TABLE %s (%s, PRIMARY KEY (%s)) COLLATE utf8mb4_0900_bin", table, columns, key))
		if table != "facts" {
			testenv.Exec(t, db.DB, m.insert(table, map[string]int{"by_id": 20, "by_code": 10, "by_both": 120}[table]))
			rules = append(rules, dimtest.Rule(table, table, names))
			rules[len(rules)-1].Key = keys[table]
		}
	}
	var sites []*site
	for range asOfQueries {
		sites = append(sites, &site{t: t, db: db, state: filepath.Join(t.TempDir(), "join.db"), query: m.query()})
		require.Empty(t, sites[len(sites)-1].joined())
	}
	opener := open.Opener{Once: true, Startup: "latest"}
	defer opener.Close()
	source, err := opener.MySQLSource(t.Context(), db.URL.String(), "facts")
	require.NoError(t, err)
	testenv.Exec(t, db.DB, m.insert("facts", 60))

	rows := 0
	for _, s := range sites {
		want := inMySQL(t, db, s.query)
		require.Equal(t, want, s.joined(), "as of the commit: %s", s.query)
		rows += len(want)
	}
	assert.Greater(t, rows, 10*asOfQueries, "the queries keep too few facts to show anything")

	// With the store, the facts come as Maxwell's messages, which have no types.
	var logged cdctest.Sink
	require.NoError(t, cdc.Run(t.Context(), source, &logged, cdc.RunConfig{}))
	var messages []string
	for _, c := range logged.Changes() {
		message, err := maxwell.NewEncoder(maxwell.EncoderConfig{}).Append(nil, &c)
		require.NoError(t, err)
		messages = append(messages, string(message))
	}
	facts := orders(t, messages...)
	opener.Startup, opener.Lookups.KeyLayout = "", dimcache.KeyLayout(testenv.Name("dim")+":{table}:{value}")
	at := open.Addresses{Source: db.URL.String(), Store: "sqlite:" + filepath.Join(t.TempDir(), "dim.db"), Cache: testenv.Redis(t).String()}
	job, err := opener.Job(t.Context(), at, dimjob.Config{Rules: tableprocess.Fixed(rules)})
	require.NoError(t, err)
	require.NoError(t, job.Run(t.Context()))
	cache, err := opener.Cache(t.Context(), job.Store, at.Cache)
	require.NoError(t, err)
	for range queries {
		text := m.query()
		query, err := dimjoin.Parse(text)
		require.NoError(t, err, text)
		join, err := dimjoin.New(query, cache, dimjoin.Config{})
		require.NoError(t, err)
		joined, err := join.Apply(t.Context(), facts)
		require.NoError(t, err, text)
		require.Equal(t, inMySQL(t, db, text), lines(t, joined, false), "with the store: %s", text)
	}
}
