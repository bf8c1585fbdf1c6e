package dimjob_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/broadcast/dimjob/audit"
	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/cdc/jsonl"
	"github.com/dimflow/dimflow/internal/testenv"
	"github.com/dimflow/dimflow/maxwell"
)

// loaded returns a running job whose dim_t has been filled from MySQL.
func loaded(t *testing.T, setup string, configure ...func(*topic)) *topic {
	p := newTopic(t, setup)
	for _, change := range configure {
		change(p)
	}
	p.follow(xRule)
	p.send("facts", "insert", `{"id":1}`) // Any table shows the database.
	p.becomes("dim_t", expected(t, p.db, xRule))
	return p
}

func TestRuleEditsHealBehindATopic(t *testing.T) {
	p := loaded(t, twoRows+"; CREATE TABLE u (id INT PRIMARY KEY)")
	p.follow(rule("t", "dim_t", "id,y"), rule("t", "dim_new", "id,x"))
	p.becomes("dim_t", "ID=1 Y=b;ID=2 Y=d")
	p.becomes("dim_new", "ID=1 X=a;ID=2 X=c")

	p.follow(rule("u", "dim_u", "id"), rule("typo", "dim_typo", "id"))
	p.until("the typo is reported", func() bool { return len(p.job.Stats().Unmatched) == 1 })
	assert.Contains(t, p.log.String(), "source_table=typo")
	p.exec("DELETE FROM t WHERE id = 1")
	p.follow(rule("t", "dim_t", "id,y"))
	p.becomes("dim_t", "ID=2 Y=d")
}

func TestCascadesOfAnyDepthHealBehindATopic(t *testing.T) {
	p := loaded(t, `CREATE TABLE grand (id INT PRIMARY KEY); INSERT INTO grand VALUES (1), (2);
		CREATE TABLE parent (id INT PRIMARY KEY, g INT, FOREIGN KEY (g) REFERENCES grand (id) ON DELETE CASCADE);
		CREATE TABLE t (id INT PRIMARY KEY, x INT); INSERT INTO parent VALUES (1, 1), (2, 2), (3, 2); INSERT INTO t VALUES (1, 1), (2, 2), (3, 3)`)
	p.exec("ALTER TABLE t ADD FOREIGN KEY (x) REFERENCES parent (id) ON DELETE CASCADE ON UPDATE SET NULL; DELETE FROM grand WHERE id = 1")
	p.becomes("dim_t", "ID=2 X=2;ID=3 X=3")
	p.exec("UPDATE parent SET id = 20 WHERE id = 2; DELETE FROM parent WHERE id = 3")
	p.becomes("dim_t", "ID=2")
}

func TestATruncateWhileTheJobIsDownIsNotUndoneByALateTopic(t *testing.T) {
	for name, skew := range map[string]time.Duration{"as MySQL has it": 0, "long before": -time.Minute} {
		t.Run(name, func(t *testing.T) {
			p := loaded(t, twoRows)
			require.NoError(t, p.stop())
			before := time.Now().Add(skew)
			p.exec("INSERT INTO t VALUES (3, 'late', NULL); TRUNCATE t; INSERT INTO t VALUES (4, 'e', NULL)")
			p.follow(xRule)
			p.becomes("dim_t", "ID=4 X=e")

			p.sendAt(before, "t", "insert", `{"id":3,"x":"late"}`) // Maxwell has only now come this far.
			p.becomes("dim_t", "ID=4 X=e")
		})
	}
}

func TestNoCheckIsMadeUntilEveryPartitionHasPassedItsCause(t *testing.T) {
	first := newTopic(t, twoRows)
	first.source.Total = 2
	second := first.instance(first.source.Job, 1, 2)
	first.follow(xRule)
	second.follow(xRule)
	first.send("t", "insert", `{"id":1,"x":"a"}`)
	first.becomes("dim_t", "ID=1 X=a;ID=2 X=c")

	// Maxwell sends a change of key under the new key, and the old key's last write lags in another partition.
	require.NoError(t, second.stop())
	first.exec("UPDATE t SET x = 'last' WHERE id = 2; UPDATE t SET id = 5 WHERE id = 2")
	second.send("t", "update", `{"id":2,"x":"last"}`)
	first.send("t", "update", `{"id":5,"x":"last"},"old":{"id":2}`)
	first.waitForCommit()
	commits := first.job.Stats().Commits
	first.until("the first has long passed it", func() bool { return first.job.Stats().Commits > commits+3 })
	assert.Len(t, first.job.Stats().Owed, 1)

	second.follow(xRule)
	second.waitForCommit()
	first.becomes("dim_t", "ID=1 X=a;ID=5 X=last")
	assert.Zero(t, second.job.Stats().Healed, "one instance heals")
}

func TestADeleteThatIsNotItsKeysLastWordLosesNoRow(t *testing.T) {
	p := newTopic(t, "CREATE TABLE t (id INT PRIMARY KEY, code CHAR(2) UNIQUE); INSERT INTO t VALUES (1001, 'c1')")
	p.follow(rule("t", "dim_t", "code,id"))
	p.send("t", "insert", `{"id":1001,"code":"c1"}`)
	p.becomes("dim_t", "CODE=c1 ID=1001")
	p.send("t", "delete", `{"id":1,"code":"c1"}`)
	p.becomes("dim_t", "CODE=c1 ID=1001")
	assert.EqualValues(t, 1, p.job.Stats().Healed)
}

func TestAStaleUpstreamDeletesNothing(t *testing.T) {
	p := loaded(t, twoRows)
	p.sendAt(time.Now().Add(2*time.Second), "t", "insert", `{"id":3,"x":"e"}`) // The copy was made before this.
	p.waitForCommit()
	p.follow(rule("t", "dim_t", "id,x,y"))
	p.logs("healing waits")
	assert.True(t, p.job.Stats().Distrusted)
	assert.Equal(t, "ID=1 X=a;ID=2 X=c;ID=3 X=e", p.rows("dim_t"))

	p.exec("INSERT INTO t VALUES (3, 'e', 'f')")
	p.becomes("dim_t", "ID=1 X=a Y=b;ID=2 X=c Y=d;ID=3 X=e Y=f")
	assert.False(t, p.job.Stats().Distrusted)
}

func TestADatabaseThatTheStreamHasNotShownFeedsNothing(t *testing.T) {
	loaded(t, twoRows, func(p *topic) {
		staging := testenv.NewDatabase(t, testenv.MySQL(t))
		testenv.Exec(t, staging.DB, "CREATE TABLE t (id INT PRIMARY KEY, x TEXT); INSERT INTO t VALUES (9, 'staging')")
		p.Upstream = readerOf(t, p.db, staging)
	})
}

func TestAnotherDatabasesTableDoesNotHideThatABootstrapIsNeeded(t *testing.T) {
	p, staging := newTopic(t, twoRows), testenv.NewDatabase(t, testenv.MySQL(t))
	testenv.Exec(t, staging.DB, "CREATE TABLE u (id INT PRIMARY KEY)")
	p.Upstream = readerOf(t, p.db, staging)
	p.start().setRules(xRule)
	p.send("t", "update", `{"id":1,"x":"a"}`)
	p.waitForCommit()
	p.setRules(xRule, rule("u", "dim_u", "id"))
	p.until("u needs one", func() bool { return slices.Equal(p.job.Stats().NeedBootstrap, []string{"u"}) })
}

func TestHealingDeletesNothingUnderKeepDeletedButClearsARemovedColumn(t *testing.T) {
	p := loaded(t, twoRows, func(p *topic) { p.KeepDeleted = true })
	p.exec("TRUNCATE t; INSERT INTO t VALUES (3, 'e', 'f')")
	p.becomes("dim_t", "ID=1 X=a;ID=2 X=c;ID=3 X=e")
	p.follow(rule("t", "dim_t", "id,y"))
	p.becomes("dim_t", "ID=1;ID=2;ID=3 Y=f")
}

func TestAKeptColumnThatGoesKeepsItsValuesAndMakesItsRuleBad(t *testing.T) {
	t.Parallel()
	db, r, state := testenv.NewDatabase(t, testenv.MySQL(t)), newRig(t), t.TempDir()
	testenv.Exec(t, db.DB, twoRows)
	r.Upstream = readerOf(t, db)
	both := rule("t", "dim_t", "id,x,y,never")
	runOnce(r, db, state, both)

	testenv.Exec(t, db.DB, "ALTER TABLE t CHANGE x renamed TEXT; UPDATE t SET y = 'new' WHERE id = 1; INSERT INTO t VALUES (3, 'e', 'f')")
	for range 2 {
		var bad *tableprocess.RuleError
		require.ErrorAs(t, tryOnce(r, db, state, both), &bad)
		assert.ErrorContains(t, bad, "no longer has the column X")
		assert.Equal(t, "ID=1 X=a Y=new;ID=2 X=c Y=d;ID=3 Y=f", r.rows("dim_t"))
	}
	assert.ErrorContains(t, r.repair(audit.Config{Upstream: r.Upstream}, both), "no longer has the column X")

	runOnce(r, db, state, rule("t", "dim_t", "id,renamed,y"))
	assert.Equal(t, "ID=1 Y=new RENAMED=a;ID=2 Y=d RENAMED=c;ID=3 Y=f RENAMED=e", r.rows("dim_t"))
}

func TestAWrappedUpstreamThatHidesItsWatchSaysSo(t *testing.T) {
	p := loaded(t, twoRows, func(p *topic) { p.Upstream = struct{ dim.Upstream }{p.Upstream} })
	assert.ErrorContains(t, p.job.Stats().Unwatched, "set the job's Config.Watcher")
}

func TestARuleThatNoChangeMatchesIsReportedWithNoUpstream(t *testing.T) {
	r := newRig(t)
	r.add("edu.t", "insert", `{"id":1}`)
	require.NoError(t, r.run(xRule, rule("typo", "dim_typo", "id")))
	assert.Len(t, r.job.Stats().Unmatched, 1)
	assert.Contains(t, r.log.String(), "source_tables=typo")
}

func TestAMessageThatCannotBeReadLeavesNoStaleRow(t *testing.T) {
	p := newTopic(t, twoRows)
	p.DeadLetters = &p.log
	run := func(lines string) {
		source, err := jsonl.NewSource(strings.NewReader(lines), jsonl.SourceConfig{Decoder: maxwell.NewDecoder(maxwell.DecoderConfig{})})
		require.NoError(t, err)
		defer source.Close()
		p.Source = source
		require.NoError(t, p.run(xRule))
	}
	run(`{"database":"` + p.db.Name + `","table":"t","type":"insert","data":{"id":1,"x":"a"}}`)
	p.exec("DELETE FROM t WHERE id = 1")
	run(`{"database":"` + p.db.Name + `","table":"t","type":"del`)
	assert.Equal(t, "ID=2 X=c", p.rows("dim_t"))
}

func TestARuleThatIsAddedWhileRunningIsWatchedToo(t *testing.T) {
	p := newTopic(t, twoRows+`; CREATE TABLE parent (id INT PRIMARY KEY); INSERT INTO parent VALUES (1), (2);
		CREATE TABLE child (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES parent (id) ON DELETE CASCADE); INSERT INTO child VALUES (1), (2)`)
	becomes := func(table, want string, rules ...tableprocess.Rule) {
		p.until(want, func() bool { p.setRules(rules...); return p.rows(table) == want && len(p.job.Stats().Owed) == 0 })
	}
	p.start()
	p.send("facts", "insert", `{"id":1}`)
	becomes("dim_t", "ID=1 X=a;ID=2 X=c", xRule)
	becomes("dim_child", "ID=1;ID=2", xRule, rule("child", "dim_child", "id"))
	p.exec("DELETE FROM parent WHERE id = 1")
	becomes("dim_child", "ID=2", xRule, rule("child", "dim_child", "id"))
}

// slowWatcher takes a second to start, as one does that has many layouts to read.
type slowWatcher struct{ dim.Watcher }

func (w slowWatcher) Watch(ctx context.Context, bookmark []byte, tables cdc.TableFilter, report func(dim.Sighting) error) error {
	time.Sleep(time.Second)
	return w.Watcher.Watch(ctx, bookmark, tables, report)
}

func TestDDLJustAfterTheFirstRowIsSeen(t *testing.T) {
	p := newTopic(t, "CREATE TABLE t (id INT PRIMARY KEY, x TEXT, y TEXT); INSERT INTO t VALUES (1, 'a', 'b')")
	p.Watcher = slowWatcher{readerOf(t, p.db)}
	p.send("t", "insert", `{"id":1,"x":"a","y":"b"}`)
	p.follow(xRule)
	p.waitForCommit()
	require.Equal(t, "ID=1 X=a", p.rows("dim_t"))
	p.exec("ALTER TABLE t CHANGE x y TEXT, CHANGE y x TEXT") // Unseen, it would make MySQL pass for a stale copy.
	p.becomes("dim_t", "ID=1 X=b")
}
