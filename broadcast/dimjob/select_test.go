package dimjob_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/broadcast/dimjob/audit"
	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/cdctest"
	"github.com/dimflow/dimflow/cdc/mysqlcdc"
	"github.com/dimflow/dimflow/internal/testenv"
	"github.com/dimflow/dimflow/internal/testenv/dimtest"
)

func selecting(source, where string, items ...string) tableprocess.Rule {
	return tableprocess.Rule{SourceTable: source, SinkTable: "dim_t", Columns: items, Where: where}
}

func (r *rig) auditor(rule tableprocess.Rule) *audit.Auditor {
	auditor, err := audit.New(audit.Config{Rules: []tableprocess.Rule{rule}, Store: r.Store, Upstream: r.Upstream, Routing: r.Routing, Grace: time.Millisecond})
	require.NoError(r.t, err)
	return auditor
}

func (r *rig) problemsRepaired(rule tableprocess.Rule) (found []audit.Problem) {
	require.NoError(r.t, r.auditor(rule).Repair(r.t.Context(), nil, func(f audit.Finding) error { found = append(found, f.Problem); return nil }))
	return found
}

func TestAFilterAndAComputedKeyEqualMySQLsSelect(t *testing.T) {
	t.Parallel()
	db := testenv.NewDatabase(t, testenv.MySQL(t))
	testenv.Exec(t, db.DB, `CREATE TABLE t_a (id INT PRIMARY KEY, status INT, a INT, b INT); CREATE TABLE t_b LIKE t_a;
		CREATE VIEW kept AS SELECT CONCAT('t_a-', id) AS id, a + b AS sum FROM t_a WHERE status = 1 UNION ALL SELECT CONCAT('t_b-', id), a + b FROM t_b WHERE status = 1`)
	r, state, theRule := newRig(t), t.TempDir(), selecting("t_*", "status = 1", "CONCAT(source_table(), '-', id) AS id", "a + b AS sum")
	r.Upstream = readerOf(t, db)
	runOnce(r, db, state, theRule)

	random := rand.New(rand.NewPCG(3, 4))
	var script strings.Builder
	for range 250 {
		table, id := []string{"t_a", "t_b"}[random.IntN(2)], random.IntN(12)
		fmt.Fprintf(&script, "SET binlog_row_image = %s;", []string{"FULL", "MINIMAL"}[random.IntN(2)])
		script.WriteString([]string{
			fmt.Sprintf("INSERT IGNORE INTO %s VALUES (%d, %d, 1, 2);", table, id, random.IntN(2)),
			fmt.Sprintf("INSERT IGNORE INTO %s VALUES (%d, 1, 3, 4);", table, id),
			fmt.Sprintf("UPDATE %s SET status = 1 - status WHERE id = %d;", table, id),
			fmt.Sprintf("UPDATE %s SET a = a + 10 WHERE id = %d;", table, id),
			fmt.Sprintf("UPDATE IGNORE %s SET id = %d WHERE id = %d;", table, random.IntN(12), id),
			fmt.Sprintf("DELETE FROM %s WHERE id = %d;", table, id),
		}[random.IntN(6)])
	}
	testenv.Exec(t, db.DB, script.String())
	runOnce(r, db, state, theRule)
	want := func() []string { return dimtest.Expected(t, db.DB, rule("kept", "", "id,sum")) }
	require.NotEmpty(t, want())
	assert.Equal(t, want(), dimtest.Lines(r.Store, "dim_t"))
	assert.Zero(t, r.job.Stats().Healed, "the stream alone is right")

	testenv.Exec(t, db.DB, `UPDATE t_a SET status = 0 WHERE status = 1 LIMIT 1; DELETE FROM t_a WHERE status = 1 LIMIT 1;
		UPDATE t_b SET b = 99 WHERE status = 1 LIMIT 1; INSERT INTO t_b VALUES (50, 1, 1, 1), (51, 0, 1, 1)`)
	assert.ElementsMatch(t, []audit.Problem{audit.Extra, audit.Extra, audit.Different, audit.Missing}, r.problemsRepaired(theRule))
	assert.Equal(t, want(), dimtest.Lines(r.Store, "dim_t"))
}

func TestANewHashKeyRewritesEveryRowAndLeaksNothing(t *testing.T) {
	t.Parallel()
	db := testenv.NewDatabase(t, testenv.MySQL(t))
	testenv.Exec(t, db.DB, `CREATE TABLE parent (id BIGINT PRIMARY KEY); INSERT INTO parent VALUES (13800000001), (13800000002);
		CREATE TABLE t (phone BIGINT PRIMARY KEY, FOREIGN KEY (phone) REFERENCES parent (id) ON DELETE CASCADE); INSERT INTO t SELECT * FROM parent`)
	r, state, theRule := newRig(t), t.TempDir(), selecting("t", "", "hmac(phone) AS id")
	r.Upstream, r.Routing.HashKey = readerOf(t, db), "first-secret"
	runOnce(r, db, state, theRule)
	first := dimtest.Lines(r.Store, "dim_t")

	r.Routing.HashKey = "second-secret"
	runOnce(r, db, state, theRule)
	second := dimtest.Lines(r.Store, "dim_t")
	require.Len(t, second, 2)
	assert.NotContains(t, second, first[0])
	assert.NotContains(t, second, first[1])

	// With no upstream, the cascade's debt stays in the ledger to be seen.
	testenv.Exec(t, db.DB, "DELETE FROM parent LIMIT 1")
	r.Upstream = nil
	runOnce(r, db, state, theRule)
	require.Contains(t, r.rows("DIMFLOW_LEDGER"), "~debt/")
	assert.NotRegexp(t, "1380000000|-secret", r.rows("DIMFLOW_LEDGER")+r.rows("dim_t")+r.log.String())
}

func TestMaskingAlsoReachesTheRowsThatWereKeptAfterTheirDelete(t *testing.T) {
	t.Parallel()
	db := testenv.NewDatabase(t, testenv.MySQL(t))
	testenv.Exec(t, db.DB, "CREATE TABLE t (id INT PRIMARY KEY, phone TEXT); INSERT INTO t VALUES (1, '13800000001'), (2, '13800000002')")
	r, state := newRig(t), t.TempDir()
	r.Upstream, r.KeepDeleted = readerOf(t, db), true
	runOnce(r, db, state, selecting("t", "", "id", "phone"))
	testenv.Exec(t, db.DB, "DELETE FROM t WHERE id = 2")
	runOnce(r, db, state, selecting("t", "", "id", "mask(phone, 3, 4) AS phone"))
	assert.Equal(t, "ID=1 PHONE=138****0001;ID=2", r.rows("dim_t"))
}

func TestAStarFollowsTheColumnsOfMessages(t *testing.T) {
	r := newRig(t).start()
	r.setRules(selecting("t", "", "*"))
	r.add("edu.t", "insert", `{"id":1,"a":"x"}`)
	r.waitForCommit()
	assert.Empty(t, r.job.Stats().NeedBootstrap)
	r.add("edu.t", "insert", `{"id":2,"a":"y","b":"z"}`)
	r.waitForCommit()
	assert.Equal(t, "ID=1 A=x;ID=2 A=y B=z", r.rows("dim_t"))
	assert.Equal(t, []string{"t"}, r.job.Stats().NeedBootstrap, "the first row may have a B by now")

	r.setRules(selecting("t", "id > 0", "*"))
	r.add("edu.t", "update", `{"id":1,"a":"x","b":"w"}`)
	r.waitForCommit()
	assert.Equal(t, "ID=1 A=x B=w;ID=2 A=y B=z", r.rows("dim_t"))
}

func TestAStarFollowsMySQLsColumns(t *testing.T) {
	t.Parallel()
	db := testenv.NewDatabase(t, testenv.MySQL(t))
	testenv.Exec(t, db.DB, "CREATE TABLE t (id INT PRIMARY KEY, a INT); INSERT INTO t VALUES (1, 2)")
	r := newRig(t)
	r.Upstream, r.Source = readerOf(t, db), newSource(t, db)
	r.Rules = tableprocess.Fixed([]tableprocess.Rule{selecting("t", "", "*")})
	r.start()
	for _, step := range [][2]string{{"DO 0", "ID=1 A=2"}, {"ALTER TABLE t ADD b INT DEFAULT 7", "ID=1 A=2 B=7"}, {"ALTER TABLE t RENAME COLUMN a TO c", "ID=1 B=7 C=2"}} {
		testenv.Exec(t, db.DB, step[0])
		require.Eventually(t, func() bool { return r.rows("dim_t") == step[1] }, patience, 10*tick, step[0])
	}
}

func TestMaxwellsMinimalUpdatesNeedAnUpstreamToEnterAFilter(t *testing.T) {
	t.Parallel()
	db := testenv.NewDatabase(t, testenv.MySQL(t))
	testenv.Exec(t, db.DB, "CREATE TABLE t (id INT PRIMARY KEY, status INT, name TEXT); INSERT INTO t VALUES (1, 1, 'ann')")
	r := newRig(t)
	run := func() error {
		r.source = &cdctest.Source{}
		r.Source = r.source
		r.add(db.Name+".t", "update", `{"id":1,"status":1}`)
		r.add(db.Name+".t", "update", `{"id":2,"status":1}`) // It has since been deleted.
		return r.run(selecting("t", "status = 1", "id", "name"))
	}
	var rejects cdc.Rejects
	require.ErrorAs(t, run(), &rejects)
	assert.ErrorContains(t, rejects, "give the job an upstream")

	r.Upstream = readerOf(t, db)
	require.NoError(t, run())
	assert.Equal(t, "ID=1 NAME=ann", r.rows("dim_t"))
}

func TestAnotherApplicationsTableOfTheSameNameMakesNoRuleBad(t *testing.T) {
	t.Parallel()
	ours, theirs := testenv.NewDatabase(t, testenv.MySQL(t)), testenv.NewDatabase(t, testenv.MySQL(t))
	testenv.Exec(t, ours.DB, "CREATE TABLE t (id INT PRIMARY KEY, phone TEXT); INSERT INTO t VALUES (1, '123'), (2, '456')")
	testenv.Exec(t, theirs.DB, "CREATE TABLE t (id INT PRIMARY KEY)")
	r, theRule := newRig(t), selecting("t", "", "id", "mask(phone, 1, 1) AS phone")
	r.Upstream = readerOf(t, ours, theirs)
	plan, err := r.auditor(theRule).Plan(t.Context())
	require.NoError(t, err)
	assert.Empty(t, plan.BadRules)
	r.add(ours.Name+".t", "insert", `{"id":1,"phone":"123"}`)
	require.NoError(t, r.run(theRule))
	assert.Equal(t, "ID=1 PHONE=1*3;ID=2 PHONE=4*6", r.rows("dim_t"))

	r = newRig(t)
	r.Upstream = readerOf(t, theirs)
	assert.ErrorContains(t, r.run(theRule), "has no column PHONE")
}

func TestShardsWhoseIDsCollideAreReported(t *testing.T) {
	t.Parallel()
	db := testenv.NewDatabase(t, testenv.MySQL(t))
	testenv.Exec(t, db.DB, `CREATE TABLE t_0 (id INT PRIMARY KEY, kind TEXT, passwd TEXT, phone TEXT); CREATE TABLE t_1 LIKE t_0;
		INSERT INTO t_0 VALUES (1, 'vip', 'p', '12345'), (2, 'vip', 'p', NULL); INSERT INTO t_1 VALUES (1, 'vip', 'p', NULL), (2, 'VIP', 'p', NULL)`)
	r, theRule := newRig(t), selecting("t_*", `kind = "vip" AND source_table() LIKE 't\_%' AND id--1`, "id", "passwd", "mask(phone, 1, 1) AS phone")
	r.Upstream = readerOf(t, db)
	plan, err := r.auditor(theRule).Plan(t.Context())
	require.NoError(t, err)
	require.Len(t, plan.Samples, 1)
	sample := plan.Samples[0]
	assert.Equal(t, `{"ID":"1","PHONE":"1***5"}`, string(sample.Rows[0].AppendJSON(nil)))
	assert.Equal(t, []int{4, 3}, []int{sample.Read, sample.Passed})
	require.Len(t, plan.Warnings, 3)
	assert.Contains(t, plan.Warnings[1].Message, "t_1 pass sink_where, but MySQL's own WHERE gives 2")
	assert.Contains(t, plan.Warnings[2].Message, "1 of 4 rows read have a key that another table has")

	runOnce(r, db, t.TempDir(), theRule)
	assert.Regexp(t, `several source rows have one key.*source_table\(\).* keys=1`, r.log.String())
	assert.Equal(t, []audit.Problem{audit.Duplicate}, r.problemsRepaired(theRule))

	theRule.SinkTable, theRule.Columns, theRule.Key = "dim_apart", []string{"id", "source_table() AS tbl"}, []string{"tbl", "id"}
	state := t.TempDir()
	runOnce(r, db, state, theRule)
	assert.Equal(t, "ID=1 TBL=t_0;ID=2 TBL=t_0;ID=1 TBL=t_1", r.rows("dim_apart"))
	assert.Empty(t, r.problemsRepaired(theRule))

	theRule.SourceTable = "t_1*"
	runOnce(r, db, state, theRule)
	assert.Equal(t, "ID=1 TBL=t_1", r.rows("dim_apart"), "a narrower pattern")
}

func newSource(t *testing.T, db testenv.Database) cdc.Source {
	source, err := mysqlcdc.NewSource(t.Context(), mysqlcdc.Config{Address: db.URL.String()})
	require.NoError(t, err)
	t.Cleanup(func() { _ = source.Close() })
	return source
}

func TestAStarTakesNoColumnOfAnotherApplicationsTable(t *testing.T) {
	t.Parallel()
	ours, theirs := testenv.NewDatabase(t, testenv.MySQL(t)), testenv.NewDatabase(t, testenv.MySQL(t))
	testenv.Exec(t, ours.DB, "CREATE TABLE t (id INT PRIMARY KEY, name TEXT); INSERT INTO t VALUES (1, 'ann')")
	testenv.Exec(t, theirs.DB, "CREATE TABLE t (id INT PRIMARY KEY, salary INT)")
	r := newRig(t)
	r.Upstream = readerOf(t, ours, theirs)
	for range 2 {
		r.anew().add(ours.Name+".facts", "insert", `{"id":1}`)
		require.NoError(t, r.run(selecting("t", "", "*")))
		stored, err := r.Store.Describe(t.Context(), "DIM_T")
		require.NoError(t, err)
		assert.Equal(t, []string{"ID", "NAME"}, stored.Columns)
		assert.Equal(t, "ID=1 NAME=ann", r.rows("dim_t"))
	}
}

func TestAStarDoesNotTakeAMaskedColumnUnderItsNewName(t *testing.T) {
	p := newTopic(t, "CREATE TABLE t (id INT PRIMARY KEY, x TEXT, phone TEXT); INSERT INTO t VALUES (1, 'a', '13800000001')")
	run := func(masked, message string) error {
		p.anew().add(p.db.Name+".t", "update", message)
		return p.run(selecting("t", "", "*", "mask("+masked+", 3, 4) AS tel"))
	}
	require.NoError(t, run("phone", `{"id":1,"x":"a","phone":"13800000001"}`))

	// The last good rule stays in force after a restart too.
	p.exec("ALTER TABLE t RENAME COLUMN phone TO mobile; UPDATE t SET x = 'b'")
	const renamed = `{"id":1,"x":"b","mobile":"13800000001"}`
	assert.ErrorContains(t, run("phone", renamed), "has no column PHONE")
	assert.Equal(t, "ID=1 X=b TEL=138****0001", p.rows("dim_t"))

	upstream := p.Upstream
	p.Upstream = nil
	require.NoError(t, run("phone", renamed))
	assert.Equal(t, "ID=1 X=b TEL=138****0001", p.rows("dim_t"))

	p.Upstream = upstream
	require.NoError(t, run("mobile", renamed))
	assert.Equal(t, "ID=1 X=b TEL=138****0001", p.rows("dim_t"))
}

func TestAStarThatHasTakenNoColumnTakesNoRenamedOne(t *testing.T) {
	r, theRule := newRig(t), selecting("t", "", "*", "mask(phone, 1, 1) AS tel")
	for _, row := range []string{`{"id":1,"phone":"123"}`, `{"id":1,"mobile":"123"}`} {
		r.anew().add("edu.t", "update", row)
		require.NoError(t, r.run(theRule))
		assert.Equal(t, "TEL=1*3 ID=1", r.rows("dim_t"))
	}

}

func TestAMisspeltMaskBesideAStarStoresNoClearValue(t *testing.T) {
	r, theRule := newRig(t), selecting("t", "", "*", "mask(phoen, 1, 1) AS tel")
	r.add("edu.t", "insert", `{"id":1,"phone":"123"}`)
	assert.ErrorContains(t, r.run(theRule), "lacks the masked column PHOEN")
	assert.Empty(t, r.rows("dim_t"))

	r = newRig(t)
	r.Routing.AbsentIsNull = true
	r.add("edu.t", "insert", `{"id":1,"name":"ann"}`)
	require.NoError(t, r.run(selecting("t", "", "*", "mask(phone, 1, 1) AS tel")))
	assert.Equal(t, "ID=1 NAME=ann", r.rows("dim_t"), "a first row may leave out a NULL")
}

func TestARuleThatCameBeforeItsColumnTakesForceWithIt(t *testing.T) {
	p, facts := newTopic(t, twoRows), new(factJournal)
	p.Facts = facts
	p.start().setRules(xRule)
	p.send("t", "insert", `{"id":1,"x":"a"}`)
	p.waitForCommit()
	update := tableprocess.Update{
		Rules: []tableprocess.Rule{selecting("t", "z > 0", "id", "x")}, Facts: []tableprocess.FactRule{factRule("t", "a", "z + 1 AS more")}, Changed: true,
	}
	await := func(what string, condition func() bool) {
		p.until(what, func() bool {
			update.CurrentAt = time.Now()
			p.rules <- update
			update.Changed = false
			return condition()
		})
	}
	await("both are bad", func() bool { return len(p.job.Stats().BadRules) == 2 })
	p.exec("ALTER TABLE t ADD z INT DEFAULT 0; UPDATE t SET z = 1 WHERE id = 1")
	await("both are in force", func() bool { return strings.Contains(p.log.String(), "fact rule added") })
	p.send("t", "update", `{"id":1,"x":"a","z":1},"old":{"z":0}`)
	await("the filter is applied", func() bool { return p.rows("dim_t") == "ID=1 X=a" && facts.String() == `a{"more":2}` })
	assert.Empty(t, p.job.Stats().BadRules)
}
