package reference_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// fault is a wrong value in a table's recorded rows, and the true one. The
// pattern is a regular expression.
type fault struct{ table, pattern, truth string }

// jsonDoubles is the true text of row 2 of the table documents.
const jsonDoubles = `{"big":1e15,"one":1.0,"huge":1e100,"small":0.0000001,"tenth":0.1}`

var floatFaults = []fault{
	{"floats", `9\.9999999E14`, `1.0E15`},
	{"floats", `1\.9999999999999998E23`, `2.0E23`},
	{"years", `"y":(1900|2000)`, `"y":0`},
}

var textFaults = []fault{
	{"encodings", "a\uFFFD{5}z", "a\u0081\u008D\u008F\u0090\u009Dz"},
	{"documents", `13:45:09\.5(\\?")`, `13:45:09.500000$1`},
}

// faults holds those of each recording.
var faults = map[string][]fault{
	"numbers/maxwell": slices.Concat(floatFaults, []fault{
		{"zerofilled", `"z8":-1,"z32":-1,"z64":-1`, `"z8":255,"z32":4294967295,"z64":18446744073709551615`},
		{"bits", `101190156`, `72623859790382856`},
		{"decimals", `([01])E-30`, `0.` + strings.Repeat("0", 29) + `$1`},
	}),
	"numbers/flink": slices.Concat(floatFaults, []fault{
		{"with_defaults", `("id":(1|101)),"n":100,"price":"A\+c=","d":2.5,"label":"none"`, `$1,"n":null,"price":null,"d":null,"label":null`},
		{"with_defaults", `"id":3,"n":100`, `"id":3,"n":null`},
		{"floats", `1234570\.0`, `1234567.9`},
		{"floats", `3\.40282E38`, `3.4028235E38`},
		{"floats", `1\.17549E-38`, `1.17549435E-38`},
		{"floats", `1\.67772E7`, `1.6777216E7`},
		{"floats", `3\.14159,`, `3.1415927,`},
		{"scaled_floats", `123\.10199737548828`, `123.102`},
	}),
	"times/maxwell": {
		clock("105", "24:00:00", "000000"),
		clock("106", "100:30:15", "250000"),
		clock("107", "838:59:59", "000000"),
		clock("108", "-01:02:03", "000000"),
		clock("109", "-01:02:03", "456789"),
		clock("110", "-00:00:01", "500000"),
		clock("111", "-838:59:59", "000000"),
		{"dates", `1582-10-20`, `1582-10-10`},
		{"zero_parts", `"id":101,[^}]*`, `"id":101,"d":"2024-05-00","dt":"2024-05-00 07:08:09"`},
		{"zero_parts", `"id":102,[^}]*`, `"id":102,"d":"2024-00-00","dt":"2024-00-00 07:08:09"`},
	},
	// Debezium has no form for a zero date. Its rule is null, or the epoch in a NOT NULL column.
	"times/flink": {
		{"clocks", `"id":10,[^}]*`, `"id":10,"t0":-1000000,"t3":-1500000,"t6":-1500000`},
		{"clocks", `-3724147483|-3723048576`, `-3723000000`},
		{"clocks", `-3020400147483|-3020399048576`, `-3020399000000`},
		{"dates", `"d":29385`, `"d":-701100`},
		{"datetimes", `:2538907200000`, `:-60574996800000`},
		{"zero_nullable", `"1970-01-01T00:00:00Z"`, `null`},
		{"zero_defaulted", `"d":11356,"dt":981173106000`, `"d":0,"dt":0`},
	},
	"text/maxwell": slices.Concat(textFaults, []fault{
		{"bytes", `"fixed":"yv4="`, `"fixed":"yv4AAAAAAAA="`},
		{"bytes", `"fixed":"AP\+A\+{4}IA=="`, `"fixed":"AP+A++++IAA="`},
		{"bytes", `"fixed":""`, `"fixed":"AAAAAAAAAAA="`},
		{"choices", `it''s`, `it's`},
		{"bad_choice", `"e":null`, `"e":""`},
		{"documents", `\{"big".*0\.1\}`, jsonDoubles},
		{"shapes", `"POINT \(120`, `"SRID=4326;POINT (120`},
		{"shapes", `"POLYGON \(\(0 0, 9`, `"SRID=3857;POLYGON ((0 0, 9`},
	}),
	"text/flink": slices.Concat(textFaults, []fault{
		{"choices", `a\\\\,b`, `a,b`},
		{"documents", `(\\":|,) `, `$1`},
		{"documents", `\{\\"big.*0\.1\}`, strings.ReplaceAll(jsonDoubles, `"`, `\"`)},
	}),
	"ddl/flink":                booleanFaults,
	"ddl/flink-schema-changes": slices.Concat(booleanFaults, []fault{booleanColumn("badges"), booleanColumn("old_badges")}),

	// These are not faults but our differences in DDL records, which docs/formats.md lists.
	"schemas/flink-schema-changes": ddlDifferences,
	"schemas/flink-with-schema":    ddlDifferences,
	"schemas/flink-column-types":   {{"numbers", `,"__debezium.source.column.length":"5"`, ``}},
}

var booleanFaults = []fault{
	{"badges", `"active":true,"level":(\d)`, `"active":$1,"level":$1`},
	{"old_badges", `"active":false`, `"active":0`},
}

// booleanColumn declares a BOOLEAN as MySQL keeps it, to agree with its values.
func booleanColumn(table string) fault {
	return fault{table, `16(,[^,]*)BOOLEAN([^B]*)BOOLEAN([^n]*null)`, `5${1}TINYINT${2}TINYINT$3,\"length\":1`}
}

var ddlDifferences = []fault{
	{"numbers", `,\\"length\\":5,`, `,`},
	{"smaller", `(smaller\\{3}"\\",)(\\"table)`, `$1\"previousId\":\"\\\"ref_schemas\\\".\\\"small\\\"\",$2`},
	{"one", `RENAME TABLE smaller TO one`, "RENAME TABLE `ref_schemas`.`smaller` TO `ref_schemas`.`one`"},
	{"two", `RENAME TABLE copied TO two`, "RENAME TABLE `ref_schemas`.`copied` TO `ref_schemas`.`two`"},
	{"two,one", "\"two,one\"(.*`(one|two)`)", `"$2"$1`},
}

func clock(id, seconds, fraction string) fault {
	return fault{"clocks", `"id":` + id + `,[^}]*`,
		`"id":` + id + `,"t0":"` + seconds + `","t3":"` + seconds + "." + fraction[:3] + `","t6":"` + seconds + "." + fraction + `"`}
}

// correct puts the true values into recorded lines. Each fault must be there.
func correct(t *testing.T, lines []string, faults []fault) []string {
	for _, f := range faults {
		pattern, found := regexp.MustCompile(f.pattern), false
		for i, line := range lines {
			if strings.Contains(line, `"table":"`+f.table+`"`) && pattern.MatchString(line) {
				lines[i], found = pattern.ReplaceAllString(line, f.truth), true
			}
		}
		assert.True(t, found, "no recorded row has the fault %v", f)
	}
	return lines
}
