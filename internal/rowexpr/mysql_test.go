package rowexpr_test

import (
	"database/sql"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/cdc/mysqlcdc"
	"github.com/dimflow/dimflow/internal/rowexpr"
	"github.com/dimflow/dimflow/internal/testenv"
	"github.com/dimflow/dimflow/maxwell"
)

// grammar gives the forms of each sort of expression, those with no operands first.
// It keeps out of the differences that docs/rules.md lists: so the branches of
// a choice among numbers are never NULL, which has no scale.
var grammar = map[string]struct{ leaves, forms []string }{
	"sure": {
		[]string{"id", "price", "0", "3", "-7", "2.50", "0.125"},
		[]string{"(<sure> + <sure>)", "(<sure> * <sure>)", "IF(<bool>, <sure>, <sure>)", "COALESCE(<sure>, <sure>)", "COALESCE(i, <sure>)",
			"CASE WHEN <bool> THEN <sure> WHEN <bool> THEN <sure> ELSE <sure> END", "CASE <int> WHEN <int> THEN <sure> ELSE <sure> END"},
	},
	"int": {
		[]string{"i", "id", "1", "2", "0", "-2", "5", "CHAR_LENGTH(s)"},
		[]string{"CHAR_LENGTH(<text>)", "(<int> + <int>)", "(<int> - <int>)", "(<int> % <int>)", "(<int> DIV <int>)", "(<bool>)"},
	},
	"num": {
		[]string{"i", "d", "wide", "price", "(big + 0.0)", "1.5", "100", "0.001", ".5", "-12345678901234567890.12"},
		[]string{"<sure>", "<int>", "<num> + <num>", "<num> - <num>", "(<num>) * <sure>", "<sure> * d", "(<num>) / (<num>)", "(<num>) % (<sure>)", "-(<num>)",
			"ROUND(<num>)", "ROUND(<num>, 2)", "ROUND(<num>, -1)", "ROUND(<num>, 7)", "NULLIF(<num>, <num>)", "(YEAR(<time>) + 0.0)"},
	},
	"double": {
		[]string{"j->>'$.n' * 3", "'1.5x' + i", "1e3", "2.5e-7", "LEFT(s, 3) + 0"},
		[]string{"(<double>) * (<num>)", "(<double>) / (<num>)", "<double> + <num>", "ROUND(<double>, 2)", "ROUND(<double>)"},
	},
	"text": {
		[]string{"s", "u", "e", "''", "'a'", "' '", `"b"`, `'it''s\n'`, "'Ä中'", "j->>'$.s'", "j->>'$.n'", "j->>'$.l[1]'", "j->>'$.l'", `j->>'$."a b".c'`, "j->>'$'", "j->>'$.s[0]'"},
		[]string{"CONCAT(<text>, <any>)", "CONCAT_WS(<text>, <any>, <any>, <text>)", "LOWER(<text>)", "UPPER(<text>)", "TRIM(<text>)", "TRIM(LEADING 'a' FROM <text>)",
			"TRIM(TRAILING FROM <text>)", "TRIM('ab' FROM <text>)", "SUBSTRING(<text>, <int>)", "SUBSTRING(<text>, <int>, <int>)", "SUBSTRING(<text> FROM <int> FOR 2)",
			"LEFT(<text>, <int>)", "RIGHT(<text>, <int>)", "LEFT(<num>, 4)", "REPLACE(<text>, <text>, <text>)", "COALESCE(<text>, <text>)", "IFNULL(<int>, 'none')", "NULLIF(<text>, <text>)",
			"IF(<bool>, <text>, <text>)", "CASE <text> WHEN <text> THEN <text> END", "DATE_FORMAT(<time>, '%Y-%m-%d %H:%i:%s.%f %%%z')",
			"DATE_FORMAT(<time>, '%a %b %c %D %e %h %I %j %k %l %M %p %r %S %T %U %u %V %v %W %w %X %x %y')"},
	},
	"time":  {[]string{"day", "at", "stamp"}, []string{"DATE(<time>)"}},
	"since": {[]string{"'2024-01-01'", "'2024-1-1'", "'2023-12-31 23:59:59'", "'2024-01-01 00:00:00.000'", "'2024/02/29 12:00'", "'20240101'"}, []string{"<time>"}},
	"bool": {
		[]string{"i", "TRUE", "NULL", "s IS NULL", "d IS NOT NULL", "f > 0.25", "f <= -1e10", "big = '18446744073709551615'", "clock > '09:00:00'", "clock = '100:00:00'", "day >= 20240101"},
		[]string{"<num> <op> <num>", "<text> <op> <text>", "<time> <op> <since>", "<int> <op> '2'", "LEFT(s, 2) <op> <int>", "<bool> AND <bool>", "<bool> OR <bool>", "NOT <bool>", "(<bool>)",
			"(<bool>) IS NOT TRUE", "(<bool>) IS FALSE", "(<any>) IS NULL", "<num> IN (<num>, <num>, 3)", "<int> NOT IN (1, <int>)", "<text> IN (<text>, 'a', NULL)",
			"<num> BETWEEN <num> AND <num>", "<text> NOT BETWEEN <text> AND <text>", "<time> BETWEEN '2023-12-31' AND '2024-01-01'", "<text> LIKE <pattern>", "<text> NOT LIKE <pattern>"},
	},
	"op":      {leaves: []string{"=", "<>", "!=", "< ", "<=", ">", ">=", "<=>"}},
	"pattern": {leaves: []string{"'a%'", "'%b'", "'%a%b%'", "'_'", "'__%'", `'%\%%'`, `'%\_'`, "'%|%%' ESCAPE '|'", "u", "''", "'%中_'"}},
	"any":     {forms: []string{"<text>", "<text>", "<num>", "<num>", "<time>", "(<bool>)", "(<bool>)"}},
	"result":  {forms: []string{"<any>", "<any>", "<any>", "<any>", "<any>", "<double>"}},
}

var (
	operand    = regexp.MustCompile(`<[a-z]+>`)
	extraction = regexp.MustCompile(`j->>'[^']*'`)
)

func pick(r *rand.Rand, among ...string) string { return among[r.IntN(len(among))] }

func generate(r *rand.Rand, sort string, depth int) string {
	g := grammar[sort]
	if len(g.forms) == 0 || len(g.leaves) > 0 && (depth <= 0 || r.IntN(5) == 0) {
		return pick(r, g.leaves...)
	}
	return operand.ReplaceAllStringFunc(pick(r, g.forms...), func(s string) string { return generate(r, s[1:len(s)-1], depth-1) })
}

const createTable = `CREATE TABLE t (id INT PRIMARY KEY, i INT, big BIGINT UNSIGNED, price DECIMAL(8,2) NOT NULL, d DECIMAL(12,4), wide DECIMAL(30,10), f DOUBLE,
	s VARCHAR(40), u TEXT, e ENUM('a','B'), day DATE, at DATETIME(3), stamp TIMESTAMP NULL, clock TIME(1), j JSON) COLLATE utf8mb4_0900_bin`

func randomRow(r *rand.Rand, id int) string {
	orNull := func(among ...string) string { return pick(r, append(among, "NULL")...) }
	text := func() string {
		var s string
		for range r.IntN(6) {
			s += pick(r, "a", "a", "b", "ab", "A", " ", "%", "_", "é", "中", "😀", "1x", `\\`, `"`)
		}
		return orNull("'"+s+"'", "'"+s+"'", "'a'")
	}
	moment := func() string {
		return orNull("'2024-01-01 00:00:00'", "'2023-12-31 23:59:59'", "'2024-02-29 12:00:00.250'",
			fmt.Sprintf("'%d-%d-%d %d:07:08'", 1971+r.IntN(60), []int{1, 6, 12}[r.IntN(3)], []int{1, 2, 3, 11, 22, 29, 30}[r.IntN(7)], r.IntN(24)))
	}
	number := func(scale float64) string { return fmt.Sprintf("%.10f", r.NormFloat64()*scale) }
	return "(" + strings.Join([]string{
		fmt.Sprint(id), orNull("0", "1", "2", "3", "-1", "-4", "1000"), orNull("18446744073709551615", "18446744073709551614", "9223372036854775807", "7"),
		pick(r, number(100), "2.50", "0"), orNull(number(10), "1.5", "-0.005", "0"), orNull(number(1e15), number(1), "0.0000000001"), orNull(number(1), "1e300", "-1e15", "0.25"),
		text(), text(), orNull("'a'", "'B'"), "DATE(" + moment() + ")", moment(), moment(), orNull("'09:00:00'", "'100:00:00'", "'-01:00:00.5'", "'10:00:00'"),
		orNull(`'{"s": "a", "n": 19.99, "l": [1, {"x": "a,b:\\"c"}], "a b": {"c": null}}'`, `'{"s": "中\\n", "n": -3, "l": []}'`, `'[1, 2]'`, `'{"n": "7up", "s": true}'`),
	}, ", ") + ")"
}

// readRows returns a table's rows, in the order of their ids, from one run of a source.
func readRows(t *testing.T, config mysqlcdc.Config, op cdc.Op) (changes []cdc.Change) {
	source, err := mysqlcdc.NewSource(t.Context(), config)
	require.NoError(t, err)
	defer source.Close()
	for {
		batch, err := source.Next(t.Context())
		if errors.Is(err, io.EOF) {
			require.NoError(t, source.Commit(t.Context()))
			return changes
		}
		require.NoError(t, err)
		require.NoError(t, source.Commit(t.Context()))
		for _, c := range batch.Changes {
			if c.Op == op {
				changes = append(changes, c)
			}
		}
	}
}

func TestValuesEqualMySQLsFromEverySource(t *testing.T) {
	const rows, perQuery = 24, 50
	expressions := 1500
	if os.Getenv("DIMFLOW_TEST_LONG") != "" {
		expressions = 30000
	}
	r := rand.New(rand.NewPCG(15, 1))
	db := testenv.NewDatabase(t, testenv.MySQL(t))
	db.SetMaxOpenConns(1)
	testenv.Exec(t, db.DB, "SET NAMES utf8mb4 COLLATE utf8mb4_0900_bin, time_zone = '+00:00';"+createTable)

	checkpoints, err := mysqlcdc.OpenFileStore(t.TempDir() + "/state")
	require.NoError(t, err)
	defer checkpoints.Close()
	config := mysqlcdc.Config{Address: db.URL.String(), Once: true, Checkpoints: checkpoints}
	readRows(t, config, cdc.OpRead)
	var tuples []string
	for id := range rows {
		tuples = append(tuples, randomRow(r, id))
	}
	testenv.Exec(t, db.DB, "INSERT INTO t VALUES "+strings.Join(tuples, ","))
	sources := map[string][]cdc.Change{
		"binlog":   readRows(t, config, cdc.OpInsert),
		"snapshot": readRows(t, mysqlcdc.Config{Address: config.Address, Once: true}, cdc.OpRead),
	}
	encoder, decoder := maxwell.NewEncoder(maxwell.EncoderConfig{}), maxwell.NewDecoder(maxwell.DecoderConfig{})
	for _, c := range sources["binlog"] {
		message, err := encoder.Append(nil, &c)
		require.NoError(t, err)
		sources["Maxwell"], err = decoder.Decode(sources["Maxwell"], message, nil)
		require.NoError(t, err)
	}

	var ev rowexpr.Evaluator
	failures := 0
	for range expressions / perQuery {
		texts := make([]string, perQuery)
		for i := range texts {
			texts[i] = generate(r, "result", 3+r.IntN(3))
		}
		want := selectAll(t, db.DB, texts)
		for i, text := range texts {
			e, err := rowexpr.Parse(text)
			require.NoError(t, err, text)
		compare:
			for name, changes := range sources {
				require.Len(t, changes, rows, name)
				for id, c := range changes {
					got, err := ev.Value(e.Bind(c.Table, ""), rowexpr.Image{Row: c.After})
					require.NoError(t, err)
					if !same(got, want[id][i]) {
						failures++
						assert.Fail(t, "not MySQL's value", "%s\nis %s %q from the %s, and %s %q in MySQL, for\n%s",
							text, got.Kind(), got, name, want[id][i].Kind(), want[id][i], c.After.AppendJSON(nil))
						break compare
					}
				}
			}
			require.Less(t, failures, 25)
		}
	}
}

// same allows for CONCAT, which cuts a small DOUBLE down to 22 characters.
func same(got, want cdc.Value) bool {
	if got.Kind() == cdc.KindFloat && len(got.String()) > 22 {
		a, _ := got.Float64()
		b, _ := want.Float64()
		return math.Abs(a/b-1) < 1e-14
	}
	return dim.Text(got) == want
}

func selectAll(t *testing.T, db *sql.DB, expressions []string) (table [][]cdc.Value) {
	// The driver would print a DOUBLE its own way, and ->> has a collation of its own.
	list := extraction.ReplaceAllString("CONCAT("+strings.Join(expressions, "), CONCAT(")+")", "($0 COLLATE utf8mb4_0900_bin)")
	rows, err := db.QueryContext(t.Context(), "SELECT "+list+" FROM t ORDER BY id")
	require.NoError(t, err)
	defer rows.Close()
	for rows.Next() {
		cells, values := make([]any, len(expressions)), make([]cdc.Value, len(expressions))
		for i := range cells {
			cells[i] = new(sql.NullString)
		}
		require.NoError(t, rows.Scan(cells...))
		for i, cell := range cells {
			if values[i] = cdc.Null(); cell.(*sql.NullString).Valid {
				values[i] = cdc.Text(cell.(*sql.NullString).String)
			}
		}
		table = append(table, values)
	}
	require.NoError(t, rows.Err())
	return table
}
