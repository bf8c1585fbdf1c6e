package tableprocess_test

import (
	"encoding/csv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc"
)

var operationHeader = []string{"source_table", "operate_type", "sink_table", "sink_columns", "sink_pk", "sink_extend"}

func fromCSV(t *testing.T, rows []string) []tableprocess.Rule {
	var file strings.Builder
	writer := csv.NewWriter(&file)
	require.NoError(t, writer.Write(operationHeader))
	for _, row := range rows {
		require.NoError(t, writer.Write(strings.Split(row, "|")))
	}
	writer.Flush()
	rules, err := tableprocess.ReadCSV(strings.NewReader(file.String()))
	require.NoError(t, err)
	return rules
}

// followed inserts the rows one by one into a table that is followed, with NULL for an empty cell.
func followed(t *testing.T, rows []string) (rules []tableprocess.Rule) {
	table := &cdc.Table{Name: "table_process", Key: []int{0, 1, 2}}
	for _, name := range operationHeader {
		table.Columns = append(table.Columns, cdc.Column{Name: name})
	}
	var batches script
	for _, row := range rows {
		var values []cdc.Value
		for cell := range strings.SplitSeq(row, "|") {
			if values = append(values, cdc.Text(cell)); cell == "" {
				values[len(values)-1] = cdc.Null()
			}
		}
		batches = append(batches, cdc.Batch{CurrentAt: time.Now(), Changes: []cdc.Change{{Op: cdc.OpInsert, Table: table, After: cdc.NewRow(table, values...)}}})
	}
	feed := tableprocess.Follow(&batches)
	for range rows {
		update, err := feed.Next(t.Context())
		require.NoError(t, err)
		rules = update.Rules
	}
	return rules
}

func inEachOrder(done, left []string, visit func([]string)) {
	if len(left) == 0 {
		visit(done)
	}
	for i, row := range left {
		inEachOrder(append(done[:len(done):len(done)], row), append(left[:i:i], left[i+1:]...), visit)
	}
}

func TestRowsForEachOperationAreOneRule(t *testing.T) {
	for name, c := range map[string]struct{ rows, want []string }{
		"the key on the insert row": {
			[]string{"inn|insert|dim_inn|no,stars|no|", "inn|update|dim_inn|no,stars||", "inn|delete|dim_inn|||"},
			[]string{"inn -> DIM_INN (NO,STARS) key (NO)"},
		},
		"a key other than id, among the columns": {
			[]string{"t|INSERT|d|id,code|code|", "T|update|D|code,id||", "t|read|d|id,code||", "t| Delete |d|code||"},
			[]string{"t -> D (ID,CODE) key (CODE)"},
		},
		"options on one row, or spelt two ways": {
			[]string{"t|insert|d|id,a|id| SALT_BUCKETS = 4", "t|update|d|id,a||", "t|delete|d|id||salt_buckets=4"},
			[]string{"t -> D (ID,A) key (ID) SALT_BUCKETS = 4"},
		},
		"the key and the options on other rows": {
			[]string{"t|insert|d|k,a||", "t|update|d|k,a||TTL=5", "t|delete|d||k|"},
			[]string{"t -> D (K,A) key (K) TTL=5"},
		},
		"fewer columns on a row": {
			[]string{"t|insert|d|id,a||", "t|update|d|id,a,b||", "t|bootstrap-insert|d|||"},
			[]string{"t -> D (ID,A,B) key (ID)"},
		},
		"a delete's columns are not kept": {
			[]string{"t|insert|d|id,a||", "t|delete|d|id,a,passwd||"},
			[]string{"t -> D (ID,A) key (ID)"},
		},
		"a delete row with no table": {
			[]string{"t|insert|d|id,a||", "t|delete||||"},
			[]string{"t -> D (ID,A) key (ID)"},
		},
		"other tables lend nothing": {
			[]string{"t|insert|d|k,a|k|TTL=5", "t|update|e|id||", "u|insert|f|id,b||"},
			[]string{"t -> D (K,A) key (K) TTL=5", "t -> E (ID) key (ID)", "u -> F (ID,B) key (ID)"},
		},
		"quoted names": {
			[]string{"`t`|insert|\"d\"|`no`, \"order\" ,\"a,b\",`c``d`,e\"f|\"no\"|", "t|update|d|no,order||"},
			[]string{"t -> D (NO,ORDER,A,B,C`D,E\"F) key (NO)"},
		},
	} {
		inEachOrder(nil, c.rows, func(rows []string) {
			for _, rules := range [][]tableprocess.Rule{fromCSV(t, rows), followed(t, rows)} {
				good, bad := tableprocess.Validate(rules)
				assert.Empty(t, bad, name)
				assert.ElementsMatch(t, c.want, described(good), "%s: %q", name, rows)
			}
		})
	}
}

func TestRowsThatConflictAreReported(t *testing.T) {
	for want, rows := range map[string][]string{
		"(sink_pk ":              {"t|insert|d|id,code|id|", "t|update|d|id,code|code|", "t|delete|d|||"},
		"(sink_extend ":          {"t|insert|d|id||SALT_BUCKETS=3", "t|update|d|id||SALT_BUCKETS=4"},
		`"SPLIT ON ('A')"`:       {"t|insert|d|id||SPLIT ON ('a')", "t|update|d|id||SPLIT ON ('A')"},
		"(sink_columns ":         {"t|insert|d|id,a||", "t|update|d|id,b||"},
		"sink_columns is empty":  {"t|delete|d|||"},
		"sink_table is empty":    {"t|insert|d|id||", "t|update|e|id||", "t|delete||||"},
		"sink_columns has A twi": {"t|insert|d|id,a,`A`||"},
	} {
		inEachOrder(nil, rows, func(rows []string) {
			for _, rules := range [][]tableprocess.Rule{fromCSV(t, rows), followed(t, rows)} {
				if _, bad := tableprocess.Validate(rules); assert.NotEmpty(t, bad, want) {
					assert.ErrorContains(t, bad[0], want)
				}
			}
		})
	}
}

func TestQuotedNamesInAFileThatQuotesNoCell(t *testing.T) {
	rules, err := tableprocess.ReadCSV(strings.NewReader(
		"title\nsource_table\tsink_table\tsink_columns\nt\td\tid,\"order\"\n\nu\t\"e\"\t\"order\",id\nv\tf\t\"id,a\"\n"))
	require.NoError(t, err)
	assert.Equal(t, []string{"t -> D (ID,ORDER) key (ID)", "u -> E (ORDER,ID) key (ID)", "v -> F (ID,A) key (ID)"}, described(rules))

	_, err = tableprocess.ReadCSV(strings.NewReader("source_table;sink_table;sink_columns\nt;d;\"id,a"))
	assert.ErrorContains(t, err, "line 2")
}

func FuzzNames(f *testing.F) {
	f.Add("id,\"a,b\",`c``d`, \"\"\"e\"\"\" ,\"f")
	f.Fuzz(func(t *testing.T, list string) {
		if strings.ContainsAny(list, "|") {
			t.Skip()
		}
		rules := followed(t, []string{"t|insert|d|" + list + "||"})
		good, _ := tableprocess.Validate(rules)
		for _, rule := range good {
			assert.Equal(t, rules[0], rule, "reading a name again changes nothing")
		}
	})
}
