package main

import (
	"encoding/json"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/broadcast/dimjob/audit"
	"github.com/dimflow/dimflow/cdc/jsonl"
	"github.com/dimflow/dimflow/examples/internal/clitest"
	"github.com/dimflow/dimflow/internal/testenv"
	"github.com/dimflow/dimflow/internal/testenv/dimtest"
)

func inserts(database, table string, rows ...string) (messages string) {
	for _, row := range rows {
		messages += `{"database":"` + database + `","table":"` + table + `","type":"insert","data":` + row + "}\n"
	}
	return messages
}

func TestStatusCountsOverRunsAndForgetsRepairedDeadLetters(t *testing.T) {
	t.Parallel()
	db := testenv.NewDatabase(t, testenv.MySQL(t))
	testenv.Exec(t, db.DB, "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2), (3)")
	store, address := newSQLite(t)
	rules := rulesCSV("t;dim_t;id;id")
	assert.Contains(t, dimctl(t, 3, "status -store", "sqlite:"+writeFile(t, "")).Stdout(), "No job has reported")
	runJob(t, store, rules, inserts(db.Name, "t", `{"id":1}`, `{"id":2}`), nil)
	assert.Regexp(t, `(?s)^All is well.*finished.*DIM_T +`+db.Name+`.t +2 +-\n`, dimctl(t, 0, "status -store", address).Stdout())

	letters, err := jsonl.OpenDeadLetters(filepath.Join(t.TempDir(), "dead"))
	require.NoError(t, err)
	defer letters.Close()
	servers := " -source " + db.URL.String() + " -store " + address + " -rules " + writeFile(t, rules)
	for run := range int64(2) {
		runJob(t, store, rules, inserts(db.Name, "t", `{"id":3}`)+"torn\n", letters)
		var status audit.Status
		require.NoError(t, json.Unmarshal([]byte(dimctl(t, 3, "status -json -store", address).Stdout()), &status))
		assert.Equal(t, "dead_letters", status.Problems[0].Kind)
		assert.Equal(t, []int64{1, 3 + run}, []int64{status.DeadLetters, status.Dimensions[0].RowsWritten})

		dimctl(t, 0, "replay"+servers+" -dead-letters", writeFile(t, ""))
		dimctl(t, 3, "status -store", address)
		dimctl(t, 0, "verify -repair -grace 1ms"+servers)
		dimctl(t, 0, "status -store", address)
	}
}

func TestWhy(t *testing.T) {
	t.Parallel()
	db, cache := testenv.NewDatabase(t, testenv.MySQL(t)), newCache(t)
	testenv.Exec(t, db.DB, `CREATE TABLE user (id int PRIMARY KEY, name text, phone text, age int);
		INSERT INTO user VALUES (1, 'Ann', '13811110001', 30), (2, 'Bo', '13811110002', 9), (3, 'Cy', '13811110003', 30),
			(4, 'Dee', '13811110004', 30), (6, 'Flo', '13811110006', 30)`)
	store, address := newSQLite(t)
	header := "source_table;sink_table;sink_columns;sink_pk;sink_where\n"
	rules := header + "user;dim_user;id,name,mask(phone, 3, 2) AS phone;id;age >= 18\nbroken;dim_broken;name;id;"
	runJob(t, store, strings.Split(rules, "\nbroken")[0], inserts(db.Name, "user",
		`{"id":1,"name":"Ann","phone":"13811110001","age":30}`, `{"id":4,"name":"Di","phone":"13811119999","age":30}`,
		`{"id":5,"name":"Ed","phone":"13811110005","age":30}`, `{"id":6,"name":"Flo","phone":"13811110006","age":30}`), nil)
	servers := "why -source " + db.URL.String() + " -store " + address + cache.flags + "-rules "
	dimctl(t, 0, "get user id=1 -store "+address+cache.flags)
	cache.set("dim_user:id:6", `{"ID":"6","NAME":"Fay","PHONE":"13811110006"}`) // From before the mask.

	for words, c := range map[string]struct {
		status int
		want   string
	}{
		"user 1":        {0, `(?s)^MySQL  has the row.*Rule .*Filter passes.*Store  has the row.*Cache  has the store's row.*\nThey do not part[^\n]*\n$`},
		"DIM_USER id=2": {0, `(?s)Filter leaves.*\nThe row ends at the filter[^\n]*\n$`},
		"user 3":        {3, `(?s)Store  has no such row.*\nThey part between MySQL and the store: the row was never written[^\n]*\n$`},
		"user 4":        {3, `(?s)NAME is "Di", and in MySQL "Dee"\n +PHONE differs.*\nThey part between MySQL and the store[^\n]*\n$`},
		"user 5":        {3, `(?s)^MySQL  has no such row.*store: the row was deleted`},
		"user 6":        {3, `(?s)NAME is "Fay", and in the store "Flo"\n +PHONE differs\nThey part between the store and the cache`},
		"user 7":        {0, `MySQL has no such row, so neither has the store`},
		"user 1'or'1":   {0, `MySQL has no such row, so neither has the store`},
		"broken 1":      {3, `^They part at the rule of DIM_BROKEN`},
		"orders 1":      {3, `^They part at the rules: none has "orders"`},
		"user 1 2":      {1, `the key of DIM_USER is \(ID\)`},
	} {
		p := dimctl(t, c.status, servers+writeFile(t, rules)+" "+words)
		assert.Regexp(t, c.want, p.Stdout()+p.Stderr(), words)
		assert.NotContains(t, p.Stdout()+p.Stderr(), "138", words)
	}

	// Rules that lack the job's mask must not bring the value out.
	p := dimctl(t, 3, servers+writeFile(t, header+"user;dim_user;id,name,phone;id;")+" user 1")
	assert.Contains(t, p.Stdout(), "the job has other rules than these")
	assert.NotContains(t, p.Stdout(), "138")
}

func TestTheJobsEnvironmentServesEveryCommand(t *testing.T) {
	t.Parallel()
	server, table := testenv.MySQL(t), testenv.Name("t")
	edu, staging, config := testenv.NewDatabase(t, server), testenv.NewDatabase(t, server), testenv.NewDatabase(t, server)
	testenv.Exec(t, edu.DB, "CREATE TABLE "+table+" (id int PRIMARY KEY); INSERT INTO "+table+" VALUES (1), (2)")
	testenv.Exec(t, staging.DB, "CREATE TABLE "+table+" (id int PRIMARY KEY); INSERT INTO "+table+" VALUES (99)")
	testenv.Exec(t, config.DB, "CREATE TABLE table_process (source_table varchar(50) PRIMARY KEY, sink_table text, sink_columns text);"+
		"INSERT INTO table_process VALUES ('"+table+"', 'dim_t', 'id')")
	store, address := newSQLite(t)
	taken := testenv.NewProxy(t, &url.URL{}).URL.Host // As by the job.
	run := func(status int, words string) *clitest.Process {
		p := clitest.Command(t, strings.Fields(words)...)
		p.Cmd.Env = append(p.Cmd.Env, "DIMFLOW_SOURCE="+testenv.Kafka(t).String()+"/topic_db?group=dim_app", "DIMFLOW_RULES="+config.URL.String(),
			"DIMFLOW_STORE="+address, "DIMFLOW_LISTEN="+taken, "DIMFLOW_DEAD_LETTERS="+writeFile(t, ""))
		return p.Exits(status)
	}
	assert.Contains(t, run(0, "plan").Stdout(), "CREATE TABLE")
	assert.Contains(t, run(2, "verify -repair").Stderr(), "-database", "nothing yet tells the job's database from its copy")

	runJob(t, store, rulesCSV(table+";dim_t;id;id"), inserts(edu.Name, table, `{"id":1}`), nil)
	run(0, "status")
	run(0, "replay")
	run(3, "why dim_t 2")
	run(0, "verify -repair -grace 1ms")
	assert.Equal(t, []string{"ID=1", "ID=2"}, dimtest.Lines(store, "DIM_T"))
	run(0, "verify -grace 1ms -upstream "+edu.URL.String())
	assert.Contains(t, run(2, "bootstrap").Stderr(), "-upstream must name the database")
}
