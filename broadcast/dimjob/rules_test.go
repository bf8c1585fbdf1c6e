package dimjob_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc/dim"
)

// definitions counts the calls of Define, and can make them wait.
type definitions struct {
	dim.Store
	calls atomic.Int64
	takes time.Duration
}

func (d *definitions) Define(ctx context.Context, table dim.Table) (dim.Table, error) {
	if !dim.IsOwnTable(table.Name) {
		d.calls.Add(1)
		time.Sleep(d.takes)
	}
	return d.Store.Define(ctx, table)
}

func TestEditingTheRulesReconfiguresTheJob(t *testing.T) {
	r := newRig(t)
	store := &definitions{Store: r.Store}
	r.Store = store
	r.start().setRules(rule("a", "dim_a", "id,x"))
	r.add("edu.a", "insert", `{"id":1,"x":1,"y":1}`)
	r.add("edu.b", "insert", `{"id":1}`)
	r.waitForCommit()

	r.setRules(rule("A", "DIM_A", "ID, x"))
	assert.Equal(t, int64(1), store.calls.Load(), "a rule that arrives again unchanged")
	assert.Empty(t, r.job.Stats().NeedBootstrap)

	r.setRules(rule("a", "dim_a", "id,x,y"), rule("b", "dim_b", "id"))
	r.add("edu.a", "insert", `{"id":2,"x":2,"y":2}`)
	r.add("edu.b", "insert", `{"id":2}`)
	r.waitForCommit()
	assert.Equal(t, "ID=1 X=1;ID=2 X=2 Y=2", r.rows("dim_a"))
	assert.Equal(t, []string{"a", "b"}, r.job.Stats().NeedBootstrap)

	r.setRules(rule("a", "dim_a", "id,y"))
	r.add("edu.a", "update", `{"id":1,"x":3,"y":3}`)
	r.add("edu.a", "bootstrap-complete", `{}`)
	r.add("edu.b", "delete", `{"id":2}`)
	r.waitForCommit()
	assert.Equal(t, "ID=1 Y=3;ID=2 X=2 Y=2", r.rows("dim_a"))
	assert.Equal(t, "ID=2", r.rows("dim_b"))

	stats := r.job.Stats()
	assert.Empty(t, stats.NeedBootstrap, "a is bootstrapped, and b has no rule")
	assert.Equal(t, uint64(3), stats.RulesVersion)
	assert.Equal(t, int64(2), stats.SkippedNoRule)
	for _, text := range []string{"rule added", "rule changed", "rule deleted", "is owed a check"} {
		assert.Contains(t, r.log.String(), text)
	}
}

func TestABadRuleLeavesTheLastGoodOneInForce(t *testing.T) {
	r := newRig(t).start()
	r.setRules(rule("m", "dim_m", "id,x"), rule("n", "dim_n", "id,x"))
	r.setRules(
		rule("a", "dim_n", "x,id"), // Sorted first, yet it must not displace the rule in force.
		rule("b", "dim_b", "id,ID"),
		rule("c", "dim_c", "id"),
		rule("m", "dim_m", "x,id"), // Only the store can tell that this key is wrong.
		rule("n", "dim_n", "id,x"),
	)
	for _, table := range []string{"a", "b", "c", "m", "n"} {
		r.add("edu."+table, "insert", `{"id":1,"x":"`+table+`"}`)
	}
	r.waitForCommit()
	assert.Equal(t, []string{"ID=1", "ID=1 X=m", "ID=1 X=n"}, []string{r.rows("dim_c"), r.rows("dim_m"), r.rows("dim_n")})
	var bad []string
	for _, b := range r.job.Stats().BadRules {
		bad = append(bad, b.Rule.SourceTable)
	}
	assert.ElementsMatch(t, []string{"a", "b", "m"}, bad)
	assert.Contains(t, r.log.String(), `its last good version stays in force" source_table=m`)

	r.setRules(rule("m", "dim_m", "id,x"))
	assert.Empty(t, r.job.Stats().BadRules)
}

func TestABadRuleAtTheStartIsAnErrorUnlessThereAreDeadLetters(t *testing.T) {
	r := newRig(t)
	r.add("edu.a", "insert", `{"id":1}`)
	r.add("edu.b", "insert", `{"id":2}`)
	rules := []tableprocess.Rule{rule("a", "dim_a", "id"), rule("b", "", "id")}
	var bad *tableprocess.RuleError
	require.ErrorAs(t, r.run(rules...), &bad)
	assert.Equal(t, "b", bad.Rule.SourceTable)
	assert.ErrorContains(t, r.run(), "there are no rules")
	assert.Zero(t, r.source.Committed())

	var letters journal
	r.DeadLetters = &letters
	require.NoError(t, r.run(rules...))
	assert.Equal(t, "ID=1", r.rows("dim_a"))
	assert.Regexp(t, `^cdctest line 2: bad rule for source_table "b": sink_table is empty.*"data":\{"id":2\}\}\n$`, letters.String())
}

func TestARuleThatChangedWhileTheJobWasDownAsksForABootstrap(t *testing.T) {
	r := newRig(t)
	require.NoError(t, r.run(rule("a", "dim_a", "id"), rule("b", "dim_b", "id")))
	assert.Empty(t, r.job.Stats().NeedBootstrap)
	require.NoError(t, r.run(rule("a", "dim_a", "id"), rule("b", "dim_b", "id,x"), rule("c", "dim_c", "id")))
	assert.Equal(t, []string{"b", "c"}, r.job.Stats().NeedBootstrap)
}

func TestNoChangeIsReadWhileTheRulesAreNotKnownToBeCurrent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.MaxRuleAge = time.Minute
		r.Store = &definitions{Store: r.Store, takes: 10 * time.Second}
		r.start()
		a, b := rule("a", "dim_a", "id"), rule("b", "dim_b", "id")
		held := func(why string) {
			t.Helper()
			synctest.Wait()
			committed := r.added
			r.add("edu.b", "insert", `{"id":"`+why+`"}`)
			time.Sleep(time.Second)
			assert.Equal(t, committed, r.source.Committed(), why)
			assert.Error(t, r.job.Ready(t.Context()), why)
		}

		held("no rules yet")
		r.setRules(a)
		r.waitForCommit()
		assert.NoError(t, r.job.Ready(t.Context()))

		r.rules <- tableprocess.Update{Rules: []tableprocess.Rule{a, b}, Changed: true, CurrentAt: time.Now()}
		held("during DDL")
		r.waitForCommit()

		time.Sleep(time.Minute)
		held("rules too old")
		r.setRules(a, b)
		r.waitForCommit()

		r.setRules()
		held("rule table empty")
		r.setRules(a, b)
		r.waitForCommit()
		assert.Equal(t, "ID=during DDL;ID=rule table empty;ID=rules too old", r.rows("dim_b"))
		assert.Contains(t, r.log.String(), "paused until its rules are known to be current")
	})
}

// fenceLog is a store that holds up the first fence until its lease ends, and notes whether any had no lease.
type fenceLog struct {
	dim.Store
	once      sync.Once
	entered   chan struct{}
	leaseless atomic.Bool
}

func (s *fenceLog) Apply(ctx context.Context, writes []dim.Write) ([]dim.Refusal, error) {
	if fence := dim.FenceOf(ctx); fence != nil {
		s.leaseless.CompareAndSwap(false, fence.Lease == nil)
		s.once.Do(func() { close(s.entered); <-fence.Lease.Done() })
	}
	return s.Store.Apply(ctx, writes)
}

func TestNewRulesDoNotReviveAClaimWhoseLeaseHasEnded(t *testing.T) {
	r := newRig(t)
	store := &fenceLog{Store: r.Store, entered: make(chan struct{})}
	r.Store, r.source.Job = store, "kafka:group/topic"
	r.add("d.t", "insert", `{"id":1,"x":"a"}`)
	r.start().setRules(xRule)
	<-store.entered
	r.setRules(xRule, rule("u", "dim_u", "id"))
	r.source.Revoke()
	r.waitForCommit()
	assert.False(t, store.leaseless.Load())
}
