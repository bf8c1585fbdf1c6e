package main

import (
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc/hbasestore"
	"github.com/dimflow/dimflow/examples/internal/clitest"
	"github.com/dimflow/dimflow/internal/sample"
	"github.com/dimflow/dimflow/internal/testenv"
	"github.com/dimflow/dimflow/internal/testenv/dimtest"
)

func newHBase(t *testing.T, server *url.URL, namespace string) store {
	address := server.JoinPath(namespace).String()
	s, err := hbasestore.Open(address, hbasestore.Config{})
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return store{s, address}
}

// TestHBaseBesideTheJavaJob has both jobs take the same changes, and then takes the Java job's tables over.
func TestHBaseBesideTheJavaJob(t *testing.T) {
	t.Parallel()
	server, db := testenv.HBase(t), testenv.NewSample(t, testenv.MySQL(t))
	db.RunSample(t, sample.TrafficSQL)
	words := testenv.Name("Dim_Word")
	testenv.Exec(t, db.DB, `CREATE TABLE word (dicCode VARCHAR(9) PRIMARY KEY, Name TEXT, note TEXT);
		INSERT INTO word VALUES ('学 1', '', NULL), ('b', 'null', NULL)`)
	rules := writeFile(t, "rules.csv", "source_table;sink_table;sink_family;sink_columns;sink_row_key\n"+
		"user_info;dim_user_info;info;id,login_name,nick_name,real_name,user_level,birthday,gender,create_time,operate_time;id\n"+
		"course_info;dim_course_info;info;id,course_name,origin_price,reduce_amount,actual_price,course_introduce,update_time;id\n"+
		"word;"+words+";cf;dicCode,Name,note;dicCode\n")
	changes := writeFile(t, "changes.jsonl", strings.ReplaceAll(sample.Changes+
		message("word", "insert", `{"dicCode":"学 1","Name":"","note":null}`)+message("word", "insert", `{"dicCode":"b","Name":"null","note":"old"}`)+
		message("word", "update", `{"dicCode":"b","Name":"null","note":null},"old":{"note":"old"}`), `"database":"edu"`, `"database":"`+db.Name+`"`))

	ourNamespace, theirNamespace := testenv.Name("go"), testenv.Name("java")
	ours, theirs := newHBase(t, server, ourNamespace), newHBase(t, server, theirNamespace)
	clitest.Command(t, "-source", changes, "-rules", rules, "-store", ours.address).Exits(0)
	cells := map[string][]string{}
	for line := range strings.Lines(testenv.JavaClient(t, "testdata/HBaseJob.java", server.Host, rules, changes, theirNamespace, ourNamespace)) {
		namespace, cell, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ":")
		cells[namespace] = append(cells[namespace], cell)
	}
	require.Greater(t, len(cells[ourNamespace]), 1500)
	assert.Contains(t, cells[ourNamespace], words+` \xE5\xAD\xA6 1 cf:Name=`)

	// The Java job leaves the row under a key that has changed, and the cell of a column that has become NULL.
	var oldKey string
	for line := range strings.Lines(sample.Changes) {
		if _, rest, found := strings.Cut(line, `"old":{"id":`); found {
			oldKey, _, _ = strings.Cut(rest, "}")
		}
	}
	isLeftOver := func(cell string) bool {
		return strings.HasPrefix(cell, "dim_user_info "+oldKey+" ") || strings.HasPrefix(cell, "dim_user_info 3 info:nick_name=") || cell == words+" b cf:note=old"
	}
	assert.Equal(t, slices.DeleteFunc(cells[theirNamespace], isLeftOver), cells[ourNamespace])

	cache := newRedis(t, testenv.Redis(t))
	dimctl := func(status int, args ...string) string {
		p := clitest.Command(t, slices.Concat(args[:1], []string{"-store", theirs.address}, args[1:])...)
		p.Cmd.Path = clitest.Build(t, "dimctl")
		return p.Exits(status).Stdout()
	}
	audit := []string{"-source", db.URL.String(), "-rules", rules}
	withCache := []string{"-cache", testenv.Redis(t).String()}
	assert.Regexp(t, strings.ToUpper(words)+" +2 +DICCODE", dimctl(0, "tables"))
	assert.Contains(t, dimctl(0, slices.Concat([]string{"get"}, withCache, []string{words, "diccode=b"})...), `"old"`)
	assert.True(t, cache.has(words+":b"))
	assert.NotContains(t, dimctl(0, append([]string{"plan"}, audit...)...), "create '")
	verify := slices.Concat([]string{"verify", "-grace", "50ms"}, audit, withCache)
	assert.Len(t, strings.Split(strings.TrimSpace(dimctl(3, verify...)), "\n"), 3, "what the Java job left over")

	cache.plant(words + ":c")
	testenv.Exec(t, db.DB, "INSERT INTO word VALUES ('c', 'new', NULL)")
	insert := strings.Replace(message("word", "insert", `{"dicCode":"c","Name":"new","note":null}`), "edu", db.Name, 1)
	clitest.Command(t, append(withCache, "-source", writeFile(t, "more.jsonl", insert), "-rules", rules, "-store", theirs.address)...).Exits(0)
	assert.False(t, cache.has(words+":c"))
	dimctl(0, append(verify, "-repair")...)
	assert.Empty(t, dimctl(0, verify...))
	assert.False(t, cache.has(words+":b"))
	assert.Equal(t, "DICCODE=b NAME=null;DICCODE=c NAME=new;DICCODE=学 1 NAME=", theirs.rows(words))
	assert.Equal(t, dimtest.Lines(ours, "dim_user_info"), dimtest.Lines(theirs, "dim_user_info"))
	assert.Contains(t, dimctl(0, "status"), strings.ToUpper(words))
}
