package tableprocess_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/internal/sample"
)

const header = "source_table,sink_table,sink_columns,sink_pk,sink_extend\n"

func described(rules []tableprocess.Rule) (lines []string) {
	for _, rule := range rules {
		lines = append(lines, rule.String())
	}
	return lines
}

func TestReadCSVReadsTheSample(t *testing.T) {
	rules, err := tableprocess.ReadCSV(strings.NewReader(sample.Rules))
	require.NoError(t, err)
	good, bad := tableprocess.Validate(rules)
	assert.Empty(t, bad)
	assert.Len(t, good, 14)
	assert.Contains(t, described(good), "base_source -> DIM_BASE_SOURCE (ID,SOURCE_SITE) key (ID)")
}

func TestReadCSVTakesFilesAsPeopleSaveThem(t *testing.T) {
	clean := header + `t,dim_t,"id,名字",id,` + "\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	for name, file := range map[string]string{
		"clean":           clean,
		"BOM":             "\ufeff" + clean,
		"UTF-16":          utf16,
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":              strings.ReplaceAll(clean, "\n", "\r"),
		"title":           "Rules, \"as of May\nsource_table is the key\n,,,,\n\n" + clean,
		"empty rows":      clean + ",,,,\n\n  \n",
		"comment":         clean + "# the end\n",
		"Markdown":        "```csv\n" + clean + "```\n",
		"joined exports":  clean + header,
		"semicolons":      "sep=;\nsource_table;sink_table;sink_columns\nt;dim_t;id,名字",
		"tabs and NULLs":  "source_table\tsink_extend\tsink_table\tsink_pk\tsink_columns\nt\t\\N\tdim_t\tNULL\tid,名字\n",
		"tabs, empty":     "source_table\tsink_extend\tsink_table\tsink_columns\nt\t\tdim_t\tid,名字\n",
		"bars":            "| source_table | sink_table | sink_columns |\n| t | dim_t | id, 名字 |\n",
		"order and case":  "\"Sink Columns\",\"SINK_TABLE\",\"sourceTable\"\n\"ID,,名字,\",DIM_T,T\n",
		"spaces":          "source_table, sink_table, sink_columns\n t , dim_t , \"id , 名字\"\n",
		"index column":    "," + header + `0,t,dim_t,"id,名字",id,`,
		"trailing commas": header + `t,dim_t,"id,名字",id,,,`,
		"another team's":  "source_table,sink_type,sink_table,sink_family,sink_columns,sink_row_key\nt,hbase,dim_t,info,\"id,名字\",id\nf,kafka,dwd_f,,id,id\n",
	} {
		rules, err := tableprocess.ReadCSV(strings.NewReader(file))
		if assert.NoError(t, err, name) {
			assert.Equal(t, []string{"t -> DIM_T (ID,名字) key (ID)"}, described(rules), name)
		}
	}
}

func TestReadCSVNamesTheCause(t *testing.T) {
	for file, want := range map[string]string{
		"":                                     "no header",
		"t,dim_t,id,id,\n":                     "no header",
		"title\nsource_table,sink_table\n":     "line 2: the header has no column sink_columns",
		"sink_pk," + header:                    "sink_pk twice",
		"x\n" + header + "t,d,id,a,b,c,id,\n":  "line 3: there are 8 cells",
		header + "t,dim_t,\"id,name\nu,d,id\n": "line 2: extraneous or missing \"",
		header + "t,d,\xc3\xfb\xd7\xd6,id,\n":  "not UTF-8",
		strings.Repeat(" ", 16<<20+1):          "larger than 16 MiB",
	} {
		_, err := tableprocess.ReadCSV(strings.NewReader(file))
		assert.ErrorContains(t, err, want)
	}
}
