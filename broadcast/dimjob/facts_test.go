package dimjob_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/broadcast/dimjob"
	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/testenv"
)

// factJournal is a sink of facts whose flush can be made to fail.
type factJournal struct {
	journal
	buffered []string
	failure  error
}

func (f *factJournal) Add(_ context.Context, topic string, _, message []byte) error {
	f.buffered = append(f.buffered, topic+string(message))
	return nil
}

func (f *factJournal) Flush(context.Context) error {
	defer f.Discard()
	if len(f.buffered) > 0 && f.failure != nil {
		return f.failure
	}
	fmt.Fprint(&f.journal, strings.Join(f.buffered, ""))
	return nil
}

func (f *factJournal) Discard() { f.buffered = nil }

func factRule(source, topic, columns string) tableprocess.FactRule {
	return tableprocess.FactRule{Rule: tableprocess.Rule{SourceTable: source, SinkTable: topic, Columns: strings.Split(columns, ",")}}
}

// set returns once the feed's reader has taken the rules.
func (f feed) set(rules ...tableprocess.FactRule) {
	f <- tableprocess.Update{Facts: rules, Changed: true, CurrentAt: time.Now()}
}

func TestFactRulesAreFollowedBesideTheRules(t *testing.T) {
	r, facts, factRules := newRig(t), new(factJournal), make(feed)
	r.Facts, r.FactRules = facts, factRules
	r.start().setRules(rule("t", "dim_t", "id,v"))
	r.add("d.t", "insert", `{"id":1,"v":"a"}`)
	r.add("d.t", "update", `{"id":1,"v":"b"}`)
	factRules.set(factRule("t", "a", "v"))
	r.waitForCommit()
	assert.Equal(t, `a{"v":"a"}a{"v":"b"}`, facts.String(), "nothing is read before both have come, and nothing is merged")
	assert.Equal(t, "ID=1 V=b", r.rows("dim_t"))

	factRules.set(factRule("t", "a", "NOW() AS v"), factRule("f", "b", "id"))
	r.logs("fact rule added")
	r.add("d.t", "update", `{"id":1,"v":"c"}`)
	r.add("d.f", "insert", `{"id":2}`)
	r.waitForCommit()
	assert.Contains(t, r.log.String(), "bad fact rule: its last good version stays in force")
	assert.Len(t, r.job.Stats().BadRules, 1)

	factRules.set()
	r.logs("the job is paused")
	r.add("d.f", "insert", `{"id":3}`)
	factRules.set(factRule("f", "b", "id"))
	r.waitForCommit()
	assert.Equal(t, `a{"v":"a"}a{"v":"b"}a{"v":"c"}b{"id":2}b{"id":3}`, facts.String())
	assert.Equal(t, map[string]int64{"a": 3, "b": 2}, r.job.Stats().Facts)
	assert.Empty(t, r.job.Stats().BadRules)
}

func TestThePositionWaitsForTheFacts(t *testing.T) {
	r, refusal := newRig(t), errors.New("not acknowledged")
	r.Store, r.Facts = nil, &factJournal{failure: refusal}
	job, err := dimjob.New(r.Config)
	require.NoError(t, err)
	r.add("d.f", "insert", `{"id":1}`)
	go r.rules.set(factRule("f", "b", "id"))
	require.ErrorIs(t, job.Run(t.Context()), refusal)
	assert.Zero(t, r.source.Committed())
	assert.Empty(t, job.Stats().Facts)
}

func TestAFactRuleThatIsBadAtTheStartLosesNothing(t *testing.T) {
	r, letters, facts := newRig(t), new(journal), new(factJournal)
	r.Store, r.Facts = nil, facts
	rules := []tableprocess.FactRule{factRule("f", "no topic", "id"), factRule("g", "b", "id")}
	r.add("d.f", "insert", `{"id":1}`)
	r.add("d.g", "insert", `{"id":2}`)
	job, err := dimjob.New(r.Config)
	require.NoError(t, err)
	go r.rules.set(rules...)
	require.ErrorContains(t, job.Run(t.Context()), "no topic's name")
	assert.Zero(t, r.source.Committed())

	r.DeadLetters = letters
	r.start().rules.set(rules...)
	r.waitForCommit()
	assert.Contains(t, letters.String(), `"data":{"id":1}`)
	assert.Equal(t, `b{"id":2}`, facts.String())
	assert.NoError(t, r.job.Ready(t.Context()))
}

func TestADimensionNeedsAStore(t *testing.T) {
	r := newRig(t)
	r.Store, r.Facts = nil, new(factJournal)
	assert.ErrorContains(t, r.run(rule("t", "dim_t", "id")), "the job has no store")
}

func TestAnotherApplicationsTableMakesNoFactRuleBad(t *testing.T) {
	t.Parallel()
	ours, theirs := testenv.NewDatabase(t, testenv.MySQL(t)), testenv.NewDatabase(t, testenv.MySQL(t))
	testenv.Exec(t, ours.DB, "CREATE TABLE f (id INT PRIMARY KEY, amount INT)")
	testenv.Exec(t, theirs.DB, "CREATE TABLE f (id INT PRIMARY KEY)")
	r, facts := newRig(t), new(factJournal)
	r.Store, r.Facts, r.Upstream = nil, facts, readerOf(t, ours, theirs)
	r.add(ours.Name+".f", "insert", `{"id":1,"amount":2}`)
	r.start().rules.set(factRule("f", "a", "amount * 2 AS twice"))
	r.waitForCommit()
	assert.Equal(t, `a{"twice":4}`, facts.String())
}

func TestABadFactRuleKeepsNoOtherRuleInForce(t *testing.T) {
	r, facts := newRig(t), new(factJournal)
	r.Store, r.Facts = nil, facts
	secret, other, bad := factRule("f", "a", "phone"), factRule("g", "c", "id"), factRule("f", "b", "NOW() AS v")
	r.start()
	for _, rules := range [][]tableprocess.FactRule{{secret, other}, {secret, other, bad}, {other, bad}} {
		r.rules.set(rules...)
	}
	r.until("the third version is in force", func() bool { return r.job.Stats().RulesVersion == 3 })
	r.add("d.g", "insert", `{"id":0}`)
	r.waitForCommit()
	r.add("d.f", "insert", `{"id":1,"phone":"123"}`)
	r.waitForCommit()
	assert.Equal(t, `c{"id":0}`, facts.String())
}

// stalledFacts holds up the flush of its first message.
type stalledFacts struct {
	factJournal
	once            sync.Once
	entered, resume chan struct{}
}

func (f *stalledFacts) Flush(ctx context.Context) error {
	if len(f.buffered) > 0 {
		f.once.Do(func() { close(f.entered); <-f.resume })
	}
	return f.factJournal.Flush(ctx)
}

// A source reads ahead during a flush, and passes over the tables that it has not been told of.
func TestAFactRuleIsNotCalledAddedBeforeTheSourceKnowsIt(t *testing.T) {
	r, facts := newRig(t), &stalledFacts{entered: make(chan struct{}), resume: make(chan struct{})}
	r.Store, r.Facts = nil, facts
	r.add("d.f", "insert", `{"id":1}`)
	r.start().rules.set(factRule("f", "a", "id"))
	<-facts.entered
	for range 2 {
		r.rules.set(factRule("f", "a", "id"), factRule("g", "b", "id"))
	}
	assert.NotContains(t, r.log.String(), "fact rule added")
	close(facts.resume)
	r.logs("fact rule added")
}

// selectionLog keeps the last selection that its source was given.
type selectionLog struct {
	cdc.Source
	last atomic.Pointer[cdc.Selection]
}

func (s *selectionLog) Select(selection cdc.Selection) { s.last.Store(&selection) }

func TestAJobWithNoDimensionToHealPassesNoGap(t *testing.T) {
	p := newTopic(t, twoRows)
	source := &selectionLog{Source: p.source}
	p.Source, p.Facts = source, new(factJournal)
	p.add("d.f", "insert", `{"id":1}`)
	p.start().rules.set(factRule("f", "a", "id"))
	p.waitForCommit()
	assert.False(t, source.last.Load().Heals)
	p.setRules(xRule)
	p.until("it heals", func() bool { return source.last.Load().Heals })
}
