package mysqlrows_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/binlogtest"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlrows"
)

type generator struct{ *rand.Rand }

func newGenerator() generator { return generator{rand.New(rand.NewPCG(1, 2))} }

func (g generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g generator) digits(most int) string {
	digits := make([]byte, g.IntN(most+1))
	for i := range digits {
		digits[i] = "00001234567899"[g.IntN(14)]
	}
	return string(digits)
}

func (g generator) double() string {
	return fmt.Sprintf("%.*e", g.IntN(17), (g.Float64()-.5)*math.Pow10(g.IntN(50)-25))
}

func (g generator) clock() string {
	return fmt.Sprintf(":%d:%d.%s0", g.IntN(60), g.IntN(60), g.digits(5))
}

type randomColumn struct {
	declaration string
	value       func() string
}

func (g generator) columns() []randomColumn {
	among := func(values ...string) func() string { return func() string { return g.pick(values...) } }
	number := func() string { return fmt.Sprint(g.Uint64() >> g.IntN(64)) }
	texts := among("'a'", "'B'", "'b '", "''", "'é'", "'北'", `'\\'''`, "'z\t'", "'Z'", "'?'")
	var labels []string
	for i := range 300 {
		labels = append(labels, fmt.Sprintf("'%d'", 999-i))
	}
	columns := []randomColumn{
		{"BIGINT UNSIGNED", number}, {"BIT(64)", number}, {"INT(12) ZEROFILL", among("0", "7", "4294967295")}, {"YEAR", among("0", "1901", "2155")},
		{"FLOAT", g.double}, {"DOUBLE", g.double}, {"FLOAT(9,2)", among("0.1", "-0.1", "1234.56")}, {"DOUBLE(9,2) ZEROFILL", among("0.1", "1234.56")},
		{"DATE", among("'0000-00-00'", "'2024-02-00'", "'2024-02-30'", "'9999-12-31'")},
		{"VARCHAR(5)", texts}, {"CHAR(5) COLLATE utf8mb4_bin", texts}, {"VARCHAR(5) CHARSET utf8", texts}, {"VARCHAR(5) CHARSET gbk", texts},
		{"CHAR(5) CHARSET utf16", texts}, {"VARCHAR(5) COLLATE latin1_german1_ci", texts}, {"BINARY(4)", texts}, {"VARBINARY(4)", texts},
		{"ENUM(" + strings.Join(labels, ",") + ")", among("0", "1", "2", "256", "300")}, {"SET(" + strings.Join(labels[:64], ",") + ")", among("0", "1", "6", "'936'", "'999,936'")},
	}
	for scale := range 7 {
		dateTime := func() string {
			return fmt.Sprintf("'%d-%d-%d %d%s'", 1971+g.IntN(66), 1+g.IntN(12), 1+g.IntN(28), g.IntN(24), g.clock())
		}
		whole, fraction := g.IntN(35), 5*scale-scale%2
		columns = append(columns, randomColumn{fmt.Sprintf("DATETIME(%d)", scale), dateTime}, randomColumn{fmt.Sprintf("TIMESTAMP(%d)", scale), dateTime},
			randomColumn{fmt.Sprintf("TIME(%d)", scale), func() string { return "'" + g.pick("0", "-0", "837", "-12") + g.clock() + "'" }},
			randomColumn{fmt.Sprintf("DECIMAL(%d,%d)", whole+fraction, fraction), func() string { return g.pick("0", "-0") + g.digits(whole) + "." + g.digits(fraction) }})
	}
	return columns
}

// TestRandomKeys reads each type both ways, pages by it, and looks rows up by it.
func TestRandomKeys(t *testing.T) {
	r, g := newRig(t), newGenerator()
	r.Exec("SET sql_mode = 'ALLOW_INVALID_DATES'")
	for _, column := range g.columns() {
		var tuples []string
		for id := range 25 {
			tuples = append(tuples, fmt.Sprintf("(%d, %s)", id, column.value()))
		}
		r.Exec("DROP TABLE IF EXISTS t", "CREATE TABLE t (id INT, k "+column.declaration+" NOT NULL, PRIMARY KEY (k, id))")
		r.agree("INSERT INTO t VALUES " + strings.Join(tuples, ","))
		table, name := r.table("t").Table, fmt.Sprintf("%.30s", column.declaration)
		pager := mysqlrows.NewPager(table, table.Key)
		order := " ORDER BY " + pager.OrderBy()
		all, packets := r.snapshot(table, order)
		keys := r.reader.Exec("SELECT " + pager.SelectList() + " FROM t" + order).RowDatas
		for i := 0; i < len(all); i += 4 {
			bound, err := pager.RowBound(packets[i])
			require.NoError(t, err)
			same, err := pager.Bound(keys[i])
			require.NoError(t, err)
			after, err := pager.After(bound)
			require.NoError(t, err)
			upTo, err := pager.UpTo(same)
			require.NoError(t, err)
			head, _ := r.snapshot(table, "WHERE "+upTo+order)
			tail, _ := r.snapshot(table, "WHERE "+after+order)
			assert.True(t, len(head) == i+1 && assert.ObjectsAreEqual(all, append(head, tail...)), "%s: %d rows up to row %d, and %d after: %.200s", name, len(head), i+1, len(tail), after)

			v, ok := mysqlrows.FromText(&table.Columns[1], dim.Text(all[i].Value(1)).String())
			found, _ := r.snapshot(table, fmt.Sprintf("WHERE id = %s AND %s", all[i].Value(0), mysqlrows.Equal(&table.Columns[1], v)))
			assert.True(t, ok && len(found) == 1, "%s: %q is not found", name, v)
		}
	}
}

func TestPagingUsesTheIndex(t *testing.T) {
	r := newRig(t)
	r.Exec("CREATE TABLE t (e ENUM('z','a'), k VARCHAR(9) COLLATE latin1_german1_ci, other INT, PRIMARY KEY (e, k))", "INSERT INTO t VALUES (1, '', 0), (2, '', 0)")
	for i := range 9 {
		r.Exec(fmt.Sprintf("INSERT INTO t SELECT e, CONCAT(k, '%d'), 0 FROM t", i))
	}
	table := r.table("t").Table
	pager := mysqlrows.NewPager(table, table.Key)
	reads := func() (n int) {
		_, _ = fmt.Sscan(string(r.reader.Exec("SHOW SESSION STATUS LIKE 'Handler_read_next'").Values[0][1].AsString()), &n)
		return n
	}
	after, err := pager.After(mysqlrows.Bound{[]byte("2"), []byte("3")})
	require.NoError(t, err)
	start := reads()
	rows, _ := r.snapshot(table, "WHERE "+after+" ORDER BY "+pager.OrderBy()+" LIMIT 5")
	assert.Len(t, rows, 5)
	assert.Less(t, reads()-start, 10)
}

func (g generator) document(depth int) string {
	if depth == 0 {
		return g.pick("NULL", "TRUE", "-7", "70000", "-5000000000", "18446744073709551615", "1.50", "-0.001", g.double(), g.double(), `'a "\\ \Z é, }'`,
			"TIME '-100:02:03.5'", "DATE '2024-02-29'", "TIMESTAMP '2024-02-29 01:02:03'", "x'FF'", "CAST(REPEAT('b', 114) AS BINARY)", "REPEAT('x', 200)")
	}
	isObject := g.IntN(2) == 0
	items := make([]string, g.IntN(5))
	for i := range items {
		if items[i] = g.document(g.IntN(depth)); isObject {
			items[i] = g.pick("'a'", "'b'", "'ab'", `'a "b'`, "'é'", "''") + ", " + items[i]
		}
	}
	return map[bool]string{true: "JSON_OBJECT(", false: "JSON_ARRAY("}[isObject] + strings.Join(items, ", ") + ")"
}

func (g generator) path() string {
	path := "$"
	for range 1 + g.IntN(2) {
		path += g.pick(".a", ".b", ".ab", ".zzz", `."a \\"b"`, ".é", `.""`, "[0]", "[1]", "[9]", "[last]", "[last-1]", "[last-7]")
	}
	return "'" + path + "'"
}

func TestRandomJSON(t *testing.T) {
	r, g := newRig(t), newGenerator()
	if r.Server.MariaDB {
		return // Its JSON is text.
	}
	statements := []string{"CREATE TABLE t (id INT PRIMARY KEY, other JSON, j JSON)",
		"INSERT INTO t VALUES (0, '1', JSON_OBJECT('a', JSON_ARRAY(70000, -70000, REPEAT('x', 70000), 4000000000, TRUE), 'b', 1))"}
	for id := 1; id < 200; id++ {
		statements = append(statements, fmt.Sprintf("INSERT INTO t VALUES (%d, NULL, %s)", id, g.document(3)))
	}
	r.agree(statements...)
	if !r.isMySQL(80000) {
		return
	}
	r.Exec("SET binlog_row_value_options = PARTIAL_JSON")
	table, partial := r.table("t"), 0
	for range 30 {
		edit := "j"
		for range 1 + g.IntN(4) {
			edit = g.pick("JSON_REMOVE("+edit+", "+g.path()+")", g.pick("JSON_SET(", "JSON_SET(", "JSON_REPLACE(")+edit+", "+g.path()+", "+g.document(g.IntN(2))+")")
		}
		var changes []cdc.Change
		r.eachEvent([]string{"UPDATE t SET j = " + edit}, func(m *mysqlrows.TableMap, _ []byte, event binlogtest.Event) {
			d, err := mysqlrows.NewDecoder(m, table)
			require.NoError(t, err)
			more, err := decode(d, event)
			require.NoError(t, err, edit)
			if changes = append(changes, more...); event.Type == 39 {
				partial += len(more)
			}
		})
		rows, _ := r.snapshot(table.Table, "ORDER BY id")
		for _, c := range changes {
			id, _ := c.After.Value(0).Int64()
			require.Equal(t, rows[id].Value(2), c.After.Value(2), "%s of %s", edit, c.Before.Value(2))
		}
	}
	assert.Greater(t, partial, 500)

	var err error
	r.Exec("UPDATE t SET j = JSON_OBJECT('a', REPEAT('x', 999))")
	r.eachEvent([]string{"SET binlog_row_image = MINIMAL", "UPDATE t SET j = JSON_SET(j, '$.new', 1)"}, func(m *mysqlrows.TableMap, _ []byte, event binlogtest.Event) {
		if d, _ := mysqlrows.NewDecoder(m, table); err == nil {
			_, err = decode(d, event)
		}
	})
	assert.ErrorContains(t, err, "set binlog_row_image=FULL")
}
