package main

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/dimflow/dimflow/internal/testenv"
)

func TestPlanShowsFactRulesOrSaysThatTheyAreLeftOut(t *testing.T) {
	t.Parallel()
	db := testenv.NewDatabase(t, testenv.MySQL(t))
	testenv.Exec(t, db.DB, "CREATE TABLE f (id INT PRIMARY KEY, phone TEXT, passwd TEXT); INSERT INTO f VALUES (1, '1', 'x'), (2, '13812345678', 'hunter2')")
	const header = "source_table;source_type;sink_type;sink_table;sink_columns;sink_where\n"
	rules := writeFile(t, header+"f;update;kafka;dwd_a;id, mask(phone, 3, 4) AS tel;id > 1")
	more := writeFile(t, header+"f;insert;;dwd_b;*\ng;insert;;dwd_c;id")
	args := []string{"-source", db.URL.String(), "-rules", rules, "-fact-rules", more}
	assert.Regexp(t, "(?s)dwd_a: without -facts, this fact rule is left out: f update.*dwd_b: without.*dwd_c: without", dimctl(t, 0, "plan", args...).Stdout())

	withFacts := "plan -facts " + testenv.Kafka(t).String()
	out := dimctl(t, 0, withFacts, args...).Stdout()
	for _, text := range []string{`--   {"id":2,"tel":"138****5678"}`, "dwd_b: PASSWD looks like a secret", "dwd_c: the source has no table g"} {
		assert.Contains(t, out, text)
	}
	assert.NotRegexp(t, `hunter2|"id":1|left out`, out)
	assert.Contains(t, dimctl(t, 1, withFacts, "-source", db.URL.String(), "-fact-rules", writeFile(t, header+"f;;;a;id;idd = 1")).Stdout(), "has no column IDD")
}
