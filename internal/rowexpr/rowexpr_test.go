package rowexpr_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/canaljson"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/debezium"
	"github.com/dimflow/dimflow/internal/rowexpr"
	"github.com/dimflow/dimflow/maxwell"
)

func maxwellRow(t testing.TB, data string) cdc.Row {
	return decode(t, maxwell.NewDecoder(maxwell.DecoderConfig{}), `{"database":"shop","table":"user_07","type":"insert","data":`+data+`}`)
}

func decode(t testing.TB, decoder cdc.Decoder, message string) cdc.Row {
	changes, err := decoder.Decode(nil, []byte(message), nil)
	require.NoError(t, err)
	return changes[0].After
}

func evaluate(t testing.TB, text string, row cdc.Row) (cdc.Value, error) {
	e, err := rowexpr.Parse(text)
	require.NoError(t, err, text)
	return new(rowexpr.Evaluator).Value(e.Bind(row.Table(), "Jefe"), rowexpr.Image{Row: row})
}

const sample = `{"phone":"13812345678","name":"张三丰","nothing":null,"price":19.90,"tiny":1.00E-7,"status":1,"order no":7,"j":{"a":[1,"x"]},"at":"2024-05-06 07:08:09"}`

func TestValues(t *testing.T) {
	row := maxwellRow(t, sample)
	for text, want := range map[string]string{
		"mask(phone, 3, 4)":     `"138****5678"`,
		"mask(name, 1, 0)":      `"张**"`,
		"mask(name, 1, 2)":      `"***"`,
		"mask(name, 3, 4)":      `"***"`,
		"mask(name, -1, 1)":     `"**丰"`,
		"mask('', 0, 0)":        `""`,
		"mask(price, 1, 1)":     `"1***0"`,
		"mask(nothing, 3, 4)":   `null`,
		"hmac(nothing)":         `null`,
		"`order no` + 1":        `8`,
		"price * 3":             `59.70`,
		"CONCAT(tiny)":          `"0.000000100"`,
		"YEAR('0000-00-00')":    `0`,
		"DATE('2023-02-29')":    `null`,
		"name->>'$.a'":          `null`,
		"'a' = 'A' OR 'a'='a '": `0`,

		"9223372036854775807 + 1":                        `9223372036854775808`,
		"CONCAT(source_database(), '.', source_table())": `"shop.user_07"`,

		// Test case 2 of RFC 4231.
		"hmac('what do ya want for nothing?')": `"5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843"`,
	} {
		got, err := evaluate(t, text, row)
		require.NoError(t, err)
		assert.Equal(t, want, string(got.AppendJSON(nil)), text)
	}
}

func TestEveryFormatGivesOneValue(t *testing.T) {
	table := &cdc.Table{Database: "shop", Name: "t", Complete: true, Columns: []cdc.Column{
		{Name: "n", Type: cdc.TypeInt}, {Name: "price", Type: cdc.TypeDecimal, Length: 8, Scale: 2}, {Name: "f", Type: cdc.TypeDouble},
		{Name: "at", Type: cdc.TypeDateTime}, {Name: "j", Type: cdc.TypeJSON}, {Name: "tags", Type: cdc.TypeSet, Labels: []string{"a", "b"}}, {Name: "b", Type: cdc.TypeBlob},
	}}
	row := cdc.NewRow(table, cdc.Int(9), cdc.NewValue(cdc.KindDecimal, "10.50"), cdc.Float(0.1), cdc.NewValue(cdc.KindDateTime, "2024-05-06 00:00:00"),
		cdc.NewValue(cdc.KindJSON, `{"a":"x"}`), cdc.NewValue(cdc.KindSet, "a,b"), cdc.NewValue(cdc.KindBytes, "hi"))
	encoder, err := debezium.NewEncoder(debezium.EncoderConfig{Schema: true})
	require.NoError(t, err)
	message, err := encoder.Append(nil, &cdc.Change{Op: cdc.OpInsert, Table: table, After: row})
	require.NoError(t, err)
	for format, row := range map[string]cdc.Row{
		"MySQL":    row,
		"Maxwell":  maxwellRow(t, string(row.AppendJSON(nil))),
		"Debezium": decode(t, debezium.NewDecoder(debezium.DecoderConfig{}), string(message)),
		"Canal": decode(t, canaljson.NewDecoder(canaljson.DecoderConfig{}), `{"database":"shop","table":"t","type":"INSERT","isDdl":false,
			"mysqlType":{"n":"int","price":"decimal(8,2)","f":"double","at":"datetime","j":"json","tags":"set('a','b')","b":"blob"},
			"data":[{"n":"9","price":"10.50","f":"0.1","at":"2024-05-06 00:00:00","j":"{\"a\": \"x\"}","tags":"3","b":"hi"}]}`),
	} {
		got, err := evaluate(t, "CONCAT_WS(' ', n < price, price * 2, f * 3, at = '2024-05-06', j->>'$.a', tags, b)", row)
		require.NoError(t, err)
		assert.Equal(t, `1 21.00 0.3 1 x ["a","b"] aGk=`, dim.Text(got).String(), format)
	}
}

func TestAColumnThatTheImageLacksIsNotNull(t *testing.T) {
	row := maxwellRow(t, `{"status":0}`)
	for text, known := range map[string]bool{"other IS NULL": false, "status = 1 AND other = 2": true, "status = 1 OR other = 2": false} {
		e, err := rowexpr.Parse(text)
		require.NoError(t, err)
		_, got, err := new(rowexpr.Evaluator).Test(e.Bind(row.Table(), ""), rowexpr.Image{Row: row})
		require.NoError(t, err)
		assert.Equal(t, known, got, text)
	}
}

func TestErrorsGiveThePlace(t *testing.T) {
	for text, want := range map[string]string{
		"名 > NOW()":                   `at character 5, near "NOW()": NOW changes from call to call`,
		"a < current_timestamp":       "at character 5",
		"1 + rand()":                  "RAND changes",
		"md5(a)":                      "at character 1, near \"md5(a)\": there is no function MD5",
		"mask(a, 3)":                  "MASK cannot take 2 arguments",
		"a = 'x":                      "at character 5, near \"'x\": this quote is never closed",
		"(a + 1":                      "at character 7, the end: expected )",
		"a IN ()":                     "expected a value",
		"a IN (SELECT 1)":             "at character 7",
		"a = 1 -- note":               "at character 7",
		"a = 0x1F":                    "decimal digits",
		"t.a = 1":                     "without its table",
		"j->>'$.*'":                   "no wildcard",
		"CASE a END":                  "expected WHEN",
		"":                            "expected a value",
		strings.Repeat("(", 60000):    "nested 64 deep",
		strings.Repeat("NOT ", 15000): "nested 64 deep",
		strings.Repeat("-", 60000):    "nested 64 deep",
		strings.Repeat("a+", 1<<20):   "up to 64 KiB",
	} {
		_, err := rowexpr.Parse(text)
		assert.ErrorContains(t, err, want, "%.40s", text)
	}
}

func TestResultsAreBounded(t *testing.T) {
	huge := strings.Repeat("REPLACE(", 10) + "'a'" + strings.Repeat(", 'a', '"+strings.Repeat("a", 1000)+"')", 10)
	for _, text := range []string{huge, huge + " DIV '2'", "1" + strings.Repeat("*99999999999", 4000), "1" + strings.Repeat(" DIV 1e-300", 20)} {
		_, err := evaluate(t, text, maxwellRow(t, sample))
		assert.ErrorContains(t, err, "more than 64 MiB")
	}
}

func TestSplit(t *testing.T) {
	for list, want := range map[string][]string{
		"id,size (cm),desc":                      {"id", "size (cm)", "desc"},
		"id,price as of today,as,`a as b`":       {"id", "price as of today", "as", "`a as b`"},
		"*,order no,IF(a,',',')')AS`b,c`,x as y": {"*", "order no", "=IF(a,',',')')AS`b,c`", "=x as y"},
		"id,concat(a, b AS c":                    {"id", "=concat(a, b AS c"},
		"id,mask(a,1,1) AS":                      {"id", "=mask(a,1,1) AS"},
		"id,mask(a,1,1) AS b c":                  {"id", "=mask(a,1,1) AS b c"},
	} {
		got := rowexpr.Split(list)
		for i, item := range got {
			if rowexpr.IsItem(item) {
				got[i] = "=" + item
			}
		}
		assert.Equal(t, want, got)
	}
}

func TestCommonExpressionsAllocateLessThanOncePerHundredRows(t *testing.T) {
	row := maxwellRow(t, sample)
	var ev rowexpr.Evaluator
	for _, text := range []string{
		"status IN (1, 2) AND name NOT LIKE 'test%' AND at >= '2024-01-01'", "mask(phone, 3, 4)", "hmac(phone)", "ROUND(price * 1.13 / 3, 2)",
		"CONCAT_WS('-', UPPER(name), status)", "DATE_FORMAT(at, '%Y%m')", "j->>'$.a[1]'", "CASE status WHEN 1 THEN 'on' ELSE 'off' END",
	} {
		e, err := rowexpr.Parse(text)
		require.NoError(t, err)
		bound := e.Bind(row.Table(), "key")
		assert.LessOrEqual(t, testing.AllocsPerRun(3, func() {
			for range 1000 {
				_, _ = ev.Value(bound, rowexpr.Image{Row: row})
			}
		}), 10.0, text)
	}
}

func FuzzParse(f *testing.F) {
	for _, g := range grammar {
		for _, form := range append(g.forms, g.leaves...) {
			f.Add(operand.ReplaceAllString(form, "v")+" AS x", "2024-02-00 01:02:03.4")
		}
	}
	table := &cdc.Table{Columns: []cdc.Column{{Name: "v"}, {Name: "j"}}}
	f.Fuzz(func(t *testing.T, list, cell string) {
		items := rowexpr.Split(list)
		require.Equal(t, list, strings.Join(items, ","))
		for _, item := range items {
			e, _, err := rowexpr.ParseItem(item)
			if err != nil {
				require.NotEmpty(t, err.Error())
				continue
			}
			again, err := rowexpr.Parse(e.Text)
			require.NoError(t, err)
			var ev rowexpr.Evaluator
			image := rowexpr.Image{Row: cdc.NewRow(table, cdc.Text(cell), cdc.NewValue(cdc.KindJSON, cell)), AbsentIsNull: true}
			first, _ := ev.Value(e.Bind(table, ""), image)
			second, _ := ev.Value(again.Bind(table, ""), image)
			require.Equal(t, first, second)
		}
	})
}
