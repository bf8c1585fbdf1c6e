package dimjob_test

import (
	"context"
	"database/sql"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/broadcast/dimjob/audit"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/testenv"
	"github.com/dimflow/dimflow/internal/testenv/dimtest"
)

const twoRows = "CREATE TABLE t (id INT PRIMARY KEY, x TEXT, y TEXT); INSERT INTO t VALUES (1, 'a', 'b'), (2, 'c', 'd')"

var xRule = rule("t", "dim_t", "id,x")

func TestAfterARestartOneShardCannotDeleteAnothersRows(t *testing.T) {
	r := newRig(t)
	r.add("a.t", "insert", `{"id":1,"x":"a"}`)
	r.add("a.t", "insert", `{"id":2,"x":"a"}`)
	r.add("b.t", "update", `{"id":3,"x":"b"}`)
	r.add("c.t", "insert", `{"id":4,"x":"c"}`)
	require.NoError(t, r.run(xRule))

	r.anew().add("b.t", "insert", `{"id":1,"x":"moved"}`)
	r.add("a.t", "delete", `{"id":1,"x":"a"}`)
	r.add("a.t", "insert", `{"id":4,"x":"moved"}`)
	require.NoError(t, r.run(xRule))
	r.anew().add("c.t", "delete", `{"id":4,"x":"c"}`)
	require.NoError(t, r.run(xRule))
	assert.Equal(t, "ID=1 X=moved;ID=2 X=a;ID=3 X=b;ID=4 X=moved", r.rows("dim_t"))

	r.anew().addChanges(truncation("a", "t"))
	require.NoError(t, r.run(xRule))
	assert.Equal(t, "ID=1 X=moved;ID=3 X=b", r.rows("dim_t"))
	r.anew().add("b.t", "delete", `{"id":3,"x":"b"}`)
	require.NoError(t, r.run(xRule))
	assert.Equal(t, "ID=1 X=moved", r.rows("dim_t"))
	assert.Empty(t, r.job.Stats().Owed)
}

func TestOwedWorkOutlivesARestartUntilAnyMeansHasDoneIt(t *testing.T) {
	db := testenv.NewDatabase(t, testenv.MySQL(t))
	testenv.Exec(t, db.DB, twoRows)
	for means, pay := range map[string]func(*rig){
		"repair": func(r *rig) { require.NoError(t, r.repair(audit.Config{Upstream: readerOf(t, db)}, xRule)) },
		"bootstrap": func(r *rig) {
			r.add(db.Name+".t", "bootstrap-start", `{}`)
			r.add(db.Name+".t", "bootstrap-insert", `{"id":1,"x":"a"}`)
			r.add(db.Name+".t", "bootstrap-insert", `{"id":2,"x":"c"}`)
			r.add(db.Name+".t", "bootstrap-complete", `{}`)
		},
		"upstream": func(r *rig) { r.Upstream = readerOf(t, db) },
	} {
		r := newRig(t)
		r.add(db.Name+".t", "insert", `{"id":1,"x":"a"}`)
		require.NoError(t, r.run(rule("t", "dim_t", "id")))
		for range 2 {
			require.NoError(t, r.anew().run(xRule))
			assert.Equal(t, []string{"t"}, r.job.Stats().NeedBootstrap, means)
		}
		pay(r.anew())
		require.NoError(t, r.run(xRule))
		assert.Equal(t, "ID=1 X=a;ID=2 X=c", r.rows("dim_t"), means)
		assert.Empty(t, r.job.Stats().NeedBootstrap, means)
		assert.Empty(t, r.job.Stats().Owed, means)
	}
}

func TestAStartThatStopsOnABadRuleRemembersTheTablesThatItMade(t *testing.T) {
	db, state := testenv.NewDatabase(t, testenv.MySQL(t)), t.TempDir()
	testenv.Exec(t, db.DB, twoRows)
	runOnce(newRig(t), db, state, xRule)

	r := newRig(t)
	require.ErrorContains(t, r.run(xRule, rule("other", "", "id")), "sink_table is empty")
	runOnce(r, db, state, xRule)
	assert.Equal(t, "ID=1 X=a;ID=2 X=c", r.rows("dim_t"))
}

func TestTheLastGoodRuleStaysInForceAfterARestart(t *testing.T) {
	r := newRig(t)
	require.NoError(t, r.run(xRule))
	r.anew().add("edu.t", "insert", `{"id":1,"x":"a"}`)
	require.NoError(t, r.run(rule("t", "dim_t", "id,x,X")))
	assert.Equal(t, "ID=1 X=a", r.rows("dim_t"))
	assert.Len(t, r.job.Stats().BadRules, 1)
	assert.Contains(t, r.log.String(), "its last good version stays in force")
}

// copier saves a SQLite store's tables, and puts them back.
type copier struct {
	*testing.T
	db *sql.DB
}

func onFile(r *rig) copier {
	path := filepath.Join(r.t.TempDir(), "dim.db")
	r.Store = dimtest.SQLite(r.t, path)
	db, err := sql.Open("sqlite", path+"?_pragma=busy_timeout(60000)&_txlock=immediate")
	require.NoError(r.t, err)
	r.t.Cleanup(func() { _ = db.Close() })
	return copier{r.t, db}
}

func (c copier) exec(statements string) {
	testenv.Exec(c, c.db, "BEGIN IMMEDIATE;"+statements+";COMMIT")
}

func (c copier) save() {
	c.exec("CREATE TABLE old_t AS SELECT * FROM DIM_T; CREATE TABLE old_ledger AS SELECT * FROM DIMFLOW_LEDGER")
}

func (c copier) restore() {
	c.exec("DELETE FROM DIM_T; INSERT INTO DIM_T SELECT * FROM old_t; DELETE FROM DIMFLOW_LEDGER; INSERT INTO DIMFLOW_LEDGER SELECT * FROM old_ledger")
}

func TestAStoreThatIsPutBackOrEmptiedHeals(t *testing.T) {
	for name, damage := range map[string]func(*topic, copier){
		"put back under the job": func(_ *topic, c copier) { c.restore() },
		"put back between runs":  func(p *topic, c copier) { require.NoError(t, p.stop()); c.restore(); p.follow(xRule) },
		"dropped under the job": func(p *topic, c copier) {
			c.exec("DROP TABLE DIM_T")
			p.send("t", "update", `{"id":1,"x":"new"}`)
		},
		"emptied between runs": func(p *topic, c copier) { require.NoError(t, p.stop()); c.exec("DELETE FROM DIM_T"); p.follow(xRule) },
	} {
		t.Run(name, func(t *testing.T) {
			p := newTopic(t, twoRows)
			store := onFile(p.rig)
			p.follow(xRule)
			p.send("t", "insert", `{"id":1,"x":"a"}`)
			p.becomes("dim_t", "ID=1 X=a;ID=2 X=c")
			store.save()

			p.exec("UPDATE t SET x = 'new' WHERE id = 1; UPDATE t SET id = 3 WHERE id = 2")
			p.send("t", "update", `{"id":1,"x":"new"}`)
			p.send("t", "update", `{"id":3,"x":"c"},"old":{"id":2}`)
			p.becomes("dim_t", "ID=1 X=new;ID=3 X=c")
			damage(p, store)
			p.becomes("dim_t", "ID=1 X=new;ID=3 X=c")
		})
	}
}

// applies counts the calls that write rows, and those that write the ledger.
type applies struct {
	dim.Store
	rows, ledger atomic.Int64
	after        func(own bool) error
}

func (a *applies) Apply(ctx context.Context, writes []dim.Write) ([]dim.Refusal, error) {
	refusals, err := a.Store.Apply(ctx, writes)
	if len(writes) == 0 || err != nil {
		return refusals, err
	}
	own := dim.IsOwnTable(writes[0].Row.Table().Name)
	if !strings.HasPrefix(writes[0].Row.Value(0).String(), "!") { // Bookmarks and reports are written beside the stream.
		map[bool]*atomic.Int64{false: &a.rows, true: &a.ledger}[own].Add(int64(len(writes)))
	}
	if a.after != nil {
		err = a.after(own)
	}
	return refusals, err
}

func TestAStoreGainsALedgerWithNoCopyAndAtOneWriteAFlush(t *testing.T) {
	p := newTopic(t, twoRows+"; CREATE TABLE unsent (id INT PRIMARY KEY)")
	table, err := p.Store.Define(t.Context(), dim.Table{Name: "DIM_T", Columns: []string{"ID", "X"}, Key: []string{"ID"}})
	require.NoError(t, err)
	_, err = p.Store.Apply(t.Context(), []dim.Write{{Row: cdc.NewRow(table.Layout(), cdc.Text("1"), cdc.Text("a"))}})
	require.NoError(t, err)
	store := &applies{Store: p.Store}
	p.Store = store
	p.follow(xRule)
	p.send("t", "update", `{"id":1,"x":"a"}`)
	p.becomes("dim_t", "ID=1 X=a")

	ledger, commits := store.ledger.Load(), p.job.Stats().Commits
	for range 20 {
		p.send("t", "update", `{"id":1,"x":"a"}`)
		p.waitForCommit()
	}
	p.source.End()
	p.until("the job ends", func() bool { return p.job.Ready(t.Context()) != nil })
	assert.EqualValues(t, 21, store.rows.Load(), "row 2 was never copied")
	const atTheEnd = 1
	assert.LessOrEqual(t, store.ledger.Load()-ledger, p.job.Stats().Commits-commits+atTheEnd)
	tables, err := store.Tables(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []string{"DIM_T"}, tables)
}

func TestARepairRefusesWhatAnotherPipelineWrote(t *testing.T) {
	db, r := testenv.NewDatabase(t, testenv.MySQL(t)), newRig(t)
	testenv.Exec(t, db.DB, twoRows)
	r.Upstream = readerOf(t, db)
	r.Step = keeping(func(c *cdc.Change) bool { c.After = c.After.With("x", cdc.Text("*")); return true })
	runOnce(r, db, t.TempDir(), xRule)

	assert.ErrorContains(t, r.repair(audit.Config{Upstream: r.Upstream}, xRule), "a job with a Step of its own wrote it")
	assert.ErrorContains(t, r.repair(audit.Config{Upstream: r.Upstream, Step: r.Step}, rule("t", "dim_t", "id,x,y")), "by another rule")
	assert.NoError(t, r.repair(audit.Config{Upstream: r.Upstream, Step: r.Step}, xRule))
	assert.Equal(t, "ID=1 X=*;ID=2 X=*", r.rows("dim_t"))
}

func TestTwoJobsAndARepairSpareTheShardThatTheyCannotReach(t *testing.T) {
	a := newTopic(t, twoRows)
	b := a.instance("kafka:other/topic", 0, 1)
	b.db = testenv.NewDatabase(t, testenv.MySQL(t))
	b.exec("CREATE TABLE t (id INT PRIMARY KEY, x TEXT); INSERT INTO t VALUES (8, 'b'), (9, 'b')")
	b.Upstream = readerOf(t, b.db)
	a.follow(xRule)
	a.send("t", "insert", `{"id":1,"x":"a"}`)
	a.becomes("dim_t", "ID=1 X=a;ID=2 X=c")
	b.follow(xRule)
	b.send("t", "insert", `{"id":8,"x":"b"}`)
	b.becomes("dim_t", "ID=1 X=a;ID=2 X=c;ID=8 X=b;ID=9 X=b")

	err := a.repair(audit.Config{Upstream: a.Upstream}, xRule)
	assert.ErrorContains(t, err, "also fed by "+b.db.Name+".t")
	a.exec("TRUNCATE t")
	a.becomes("dim_t", "ID=8 X=b;ID=9 X=b")
	assert.NoError(t, a.repair(audit.Config{Upstream: readerOf(t, a.db, b.db)}, xRule))
}

func TestARepairThatIsKilledLeavesItsRowsOwed(t *testing.T) {
	p := newTopic(t, twoRows)
	p.add(p.db.Name+".t", "insert", `{"id":1,"x":"a"}`)
	require.NoError(t, p.run(xRule))

	// The repair reads "older", is overtaken, and dies once it has written.
	p.exec("UPDATE t SET x = 'older' WHERE id = 2")
	dying := &applies{Store: p.Store, after: func(own bool) error {
		if own {
			return nil
		}
		p.exec("UPDATE t SET x = 'newer' WHERE id = 2")
		return errCrashed
	}}
	require.ErrorIs(t, p.repair(audit.Config{Upstream: p.Upstream, Store: dying}, xRule), errCrashed)
	require.Equal(t, "ID=1 X=a;ID=2 X=older", p.rows("dim_t"))
	p.source.Restart()
	require.NoError(t, p.run(xRule))
	assert.Equal(t, "ID=1 X=a;ID=2 X=newer", p.rows("dim_t"))
}

func TestARepairRefusesToRemoveWhatTheJobKeeps(t *testing.T) {
	p := newTopic(t, twoRows)
	p.KeepDeleted, p.Routing.KeepUnnamedColumns = true, true
	p.send("t", "insert", `{"id":3,"x":"deleted"}`)
	p.send("t", "delete", `{"id":3,"x":"deleted"}`)
	p.send("t", "insert", `{"id":1,"x":"a"}`)
	require.NoError(t, p.run(xRule))
	config := audit.Config{Upstream: p.Upstream}
	assert.ErrorContains(t, p.repair(config, xRule), "-keep-deleted")
	config.KeepDeleted = true
	assert.ErrorContains(t, p.repair(config, xRule), "-keep-unnamed-columns")
	config.Routing = p.Routing
	assert.NoError(t, p.repair(config, xRule))
	assert.Contains(t, p.rows("dim_t"), "ID=3 X=deleted")
}
