package dimjob_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/cdctest"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/cdc/mysqlcdc"
	"github.com/dimflow/dimflow/dimcache"
	"github.com/dimflow/dimflow/internal/testenv"
)

// partition makes a test's log look like a partition of the topic "db".
type partition struct {
	*cdctest.Source
	given, shown *cdc.Claim
	losesCommits atomic.Bool
}

func inTopic(p cdc.Position) cdc.Position {
	return cdc.Position{Medium: cdc.InTopic, Name: "db", Partition: p.Partition, Offset: p.Offset - 1}
}

func (p *partition) Next(ctx context.Context) (cdc.Batch, error) {
	batch, err := p.Source.Next(ctx)
	if err == nil && batch.Claim != p.given {
		claim, part := *batch.Claim, batch.Claim.Parts[0]
		part.Start = inTopic(part.Start)
		claim.Parts, p.given, p.shown = []cdc.Part{part}, batch.Claim, &claim
	}
	for i := range batch.Reached {
		batch.Reached[i] = inTopic(batch.Reached[i])
	}
	batch.Claim = p.shown
	return batch, err
}

func (p *partition) Commit(ctx context.Context) error {
	if p.losesCommits.Load() {
		return nil
	}
	return p.Source.Commit(ctx)
}

func (r *rig) onTopic(group string, part int32, total int) *partition {
	r.source.Job, r.source.Part, r.source.Total = "kafka:"+group+"/db", part, total
	p := &partition{Source: r.source}
	r.Source = p
	return p
}

var factLayout = &cdc.Table{Database: "d", Name: "facts", Columns: []cdc.Column{{Name: "t_id"}}}

// factAt returns a fact of another topic.
func factAt(at time.Time, id int64) cdc.Change {
	return cdc.Change{
		Op: cdc.OpInsert, Table: factLayout, After: cdc.NewRow(factLayout, cdc.Int(id)), Time: at, Position: cdc.Position{Medium: cdc.InTopic, Name: "facts"},
	}
}

// fact adds a fact to the rig's partition.
func (r *rig) fact(id int64) cdc.Change {
	c := factAt(time.Time{}, id)
	c.Position = cdc.Position{Medium: cdc.InTopic, Name: "db", Partition: r.source.Part, Offset: int64(r.added)}
	r.addChanges(c)
	return c
}

type joiner struct {
	*dimcache.Enricher
	t   *testing.T
	log journal
}

// newJoiner would wait an hour for an absent row, were it to fall back.
func newJoiner(t *testing.T, store dim.Finder, columns ...string) *joiner {
	j := &joiner{t: t}
	cache, err := dimcache.New(store, nil, dimcache.Config{Logger: slog.New(slog.NewTextHandler(&j.log, nil))})
	require.NoError(t, err)
	t.Cleanup(func() { _ = cache.Close() })
	j.Enricher, err = dimcache.NewEnricher(cache, dimcache.EnricherConfig{
		Joins: []dimcache.Join{{Table: "dim_t", On: []string{"t_id"}, Select: columns}}, Wait: time.Hour,
	})
	require.NoError(t, err)
	return j
}

func (j *joiner) within(limit time.Duration, fact cdc.Change) (string, error) {
	ctx, cancel := context.WithTimeout(j.t.Context(), limit)
	defer cancel()
	rows, err := j.EnrichChanges(ctx, []cdc.Change{fact})
	if err != nil {
		return "", err
	}
	return string(rows[0].AppendJSON(nil)), nil
}

func (j *joiner) gives(want string, fact cdc.Change) {
	j.t.Helper()
	got, err := j.within(time.Minute, fact)
	require.NoError(j.t, err, j.log.String())
	assert.JSONEq(j.t, want, got)
}

func (j *joiner) holds(fact cdc.Change, limit time.Duration) {
	j.t.Helper()
	got, err := j.within(limit, fact)
	require.ErrorIs(j.t, err, context.DeadlineExceeded, got)
}

const moment = 400 * time.Millisecond

func TestAJoinWaitsForTheJobAndSaysSo(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.onTopic("g", 0, 1)
	r.follow(xRule)
	j := newJoiner(t, r.Store, "x")
	r.add("d.t", "insert", `{"id":1,"x":"old"}`)
	r.waitForCommit()
	j.gives(`{"t_id":1,"x":"old"}`, r.fact(1))
	j.gives(`{"t_id":2,"x":null}`, r.fact(2))

	require.NoError(t, r.stop())
	r.add("d.t", "update", `{"id":1,"x":"new"}`)
	fact, joined := r.fact(1), make(chan string)
	go func() { got, _ := j.within(time.Minute, fact); joined <- got }()
	r.until("the join is not ready", func() bool { return j.Ready(t.Context()) != nil })
	const says = "the join waits for the DIM job kafka:g/db to store all that came before db partition 0 offset 4; it is at db partition 0 offset 3"
	assert.EqualError(t, j.Ready(t.Context()), says)
	r.until("it is logged", func() bool { return strings.Contains(j.log.String(), says) })
	r.follow(xRule)
	assert.JSONEq(t, `{"t_id":1,"x":"new"}`, <-joined)
	assert.NoError(t, j.Ready(t.Context()))
}

func TestAJoinWaitsForEveryPartition(t *testing.T) {
	t.Parallel()
	facts, users := newRig(t), newRig(t)
	users.Store = facts.Store
	facts.onTopic("g", 0, 2)
	users.onTopic("g", 1, 2)
	facts.follow(xRule)
	users.follow(xRule)
	users.add("d.t", "insert", `{"id":1,"x":"old"}`)
	users.waitForCommit()
	j := newJoiner(t, facts.Store, "x")
	j.gives(`{"t_id":1,"x":"old"}`, facts.fact(1))

	require.NoError(t, users.stop())
	users.add("d.t", "update", `{"id":1,"x":"new"}`)
	fact := facts.fact(1)
	j.holds(fact, 2500*time.Millisecond)
	users.follow(xRule)
	j.gives(`{"t_id":1,"x":"new"}`, fact)
}

func TestAJoinFollowsAChangeOfGroup(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.onTopic("old", 0, 1)
	r.follow(xRule)
	r.add("d.t", "insert", `{"id":1,"x":"a"}`)
	r.waitForCommit()
	require.NoError(t, r.stop())
	r.onTopic("new", 0, 1)
	r.follow(xRule)
	newJoiner(t, r.Store, "x").gives(`{"t_id":1,"x":"a"}`, r.fact(1))
}

func TestAJoinThatAReplayOvertakesIsMadeAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.source.BatchSize, r.FlushInterval = 1, 1
	r.onTopic("g", 0, 1).losesCommits.Store(true)
	var pausing atomic.Bool
	paused, resume := make(chan struct{}), make(chan struct{})
	r.Store = &applies{Store: r.Store, after: func(own bool) error {
		if !own && pausing.Swap(false) {
			close(paused)
			<-resume
		}
		return nil
	}}
	r.follow(xRule)
	r.add("d.t", "insert", `{"id":1,"x":"old"}`)
	r.add("d.t", "update", `{"id":1,"x":"new"}`)
	fact := r.fact(1)
	r.until("the row is stored", func() bool { return r.rows("dim_t") == "ID=1 X=new" })

	var seen []string
	require.NoError(t, newJoiner(t, r.Store, "x").Await(t.Context(), []cdc.Change{fact},
		func(lookUp func(context.Context, string, []string, [][]string) ([][]cdc.Value, error)) error {
			if seen == nil {
				pausing.Store(true)
				r.follow(xRule)
				<-paused
				defer close(resume)
			}
			rows, err := lookUp(t.Context(), "dim_t", []string{"x"}, [][]string{{"1"}})
			seen = append(seen, fmt.Sprint(rows))
			return err
		}))
	assert.Equal(t, []string{"[[old]]", "[[new]]"}, seen)
}

func TestAJoinWaitsForABootstrapThatIsUnderWay(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.onTopic("g", 0, 1)
	r.follow(xRule)
	r.add("d.t", "bootstrap-start", `{}`)
	r.waitForCommit()
	j, fact := newJoiner(t, r.Store, "x"), r.fact(1)
	j.holds(fact, moment)
	r.add("d.t", "bootstrap-insert", `{"id":1,"x":"a"}`)
	r.add("d.t", "bootstrap-complete", `{}`)
	j.gives(`{"t_id":1,"x":"a"}`, fact)
}

func TestAJoinWaitsForABackfillAndHasMySQLsTypes(t *testing.T) {
	p := newTopic(t, `CREATE TABLE t (id INT PRIMARY KEY, price DECIMAL(5,2), zip VARCHAR(9), doc JSON);
		INSERT INTO t VALUES (1, 1, '1', NULL), (2, 2, '2', NULL), (3, 3.5, '10001', '{"a": [1]}')`)
	p.onTopic("g", 0, 1)
	p.HealRate = 2
	p.Routing.Databases = []string{p.db.Name}
	p.follow(rule("t", "dim_t", "id,price AS cost,zip,doc"))
	p.until("the job has started", func() bool { return p.job.Stats().Commits > 0 })
	got, err := newJoiner(t, p.Store, "cost", "zip", "doc").within(time.Minute, p.fact(3))
	require.NoError(t, err)
	assert.Equal(t, `{"t_id":3,"cost":3.50,"zip":"10001","doc":{"a":[1]}}`, got) //nolint:testifylint // The digits count.
}

func TestTypesAreLearntFromMessages(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.onTopic("g", 0, 1)
	r.add("d.t", "insert", `{"id":1,"n":null,"s":"7","b":true,"mixed":1}`)
	r.add("d.t", "insert", `{"id":2,"n":5,"s":"8","b":false,"mixed":"2"}`)
	fact := r.fact(2)
	r.follow(rule("t", "dim_t", "id,n,s,b,mixed,n + 1 AS next"))
	r.waitForCommit()
	newJoiner(t, r.Store, "n", "s", "b", "mixed", "next").gives(`{"t_id":2,"n":5,"s":"8","b":false,"mixed":"2","next":6}`, fact)
}

func TestAJoinFallsBackOnlyWhereNothingCompares(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(*rig){
		"a store that was loaded from a file": func(*rig) {},
		"another topic, and no upstream":      func(r *rig) { r.onTopic("g", 0, 1) },
	} {
		r := newRig(t)
		prepare(r)
		r.follow(xRule)
		r.add("d.t", "insert", `{"id":1,"x":"a"}`)
		r.waitForCommit()
		j := newJoiner(t, r.Store, "x")
		j.gives(`{"t_id":1,"x":"a"}`, factAt(time.Now(), 1))
		j.holds(factAt(time.Now(), 2), moment)
		assert.Equal(t, 1, strings.Count(j.log.String(), "may be older than its fact"), name)

		_, err := newJoiner(t, struct{ dim.Finder }{r.Store}, "x").within(time.Minute, factAt(time.Now(), 1))
		assert.ErrorContains(t, err, "has a ledger, but no Scan method", name)
	}
}

func TestABinlogPositionHoldsBackTheFactOfALongTransaction(t *testing.T) {
	t.Parallel()
	db, r, state := testenv.NewDatabase(t, testenv.MySQL(t)), newRig(t), t.TempDir()
	testenv.Exec(t, db.DB, twoRows+"; CREATE TABLE facts (t_id INT PRIMARY KEY)")
	runOnce(r, db, state, xRule)
	source, err := mysqlcdc.NewSource(t.Context(), mysqlcdc.Config{Address: db.URL.String(), Tables: []string{"facts"}, Startup: mysqlcdc.StartLatest()})
	require.NoError(t, err)
	defer source.Close()
	testenv.Exec(t, db.DB, `SET TIMESTAMP = UNIX_TIMESTAMP() - 60;
		BEGIN; INSERT INTO facts VALUES (1); UPDATE t SET x = 'new' WHERE id = 1; COMMIT; SET TIMESTAMP = DEFAULT`)
	var batch cdc.Batch
	for len(batch.Changes) == 0 {
		batch, err = source.Next(t.Context())
		require.NoError(t, err)
	}
	j := newJoiner(t, r.Store, "x")
	j.holds(batch.Changes[0], moment)
	runOnce(r, db, state, xRule)
	j.gives(`{"t_id":1,"x":"new"}`, batch.Changes[0])
}

func TestAJoinWaitsForTheJobOfEachShard(t *testing.T) {
	a := newTopic(t, twoRows)
	b := a.instance("kafka:other/topic", 0, 1)
	b.db = testenv.NewDatabase(t, testenv.MySQL(t))
	b.exec("CREATE TABLE t (id INT PRIMARY KEY, x TEXT); INSERT INTO t VALUES (9, 'old')")
	b.Upstream = readerOf(t, b.db)
	for _, shard := range []*topic{b, a} {
		shard.follow(xRule)
		shard.send("facts", "insert", `{"id":1}`)
		shard.waitForCommit()
	}
	j := newJoiner(t, a.Store, "x")
	j.gives(`{"t_id":9,"x":"old"}`, factAt(time.Now(), 9))

	require.NoError(t, b.stop())
	b.exec("UPDATE t SET x = 'new'")
	b.send("t", "update", `{"id":9,"x":"new"}`)
	fact := factAt(time.Now(), 9)
	j.holds(fact, 4*time.Second)
	b.follow(xRule)
	j.gives(`{"t_id":9,"x":"new"}`, fact)
}

func TestADeadProducerIsSeenAndHoldsJoinsBack(t *testing.T) {
	p := loaded(t, twoRows+"; CREATE TABLE facts (id INT PRIMARY KEY)")
	j := newJoiner(t, p.Store, "x")
	testenv.Exec(t, p.db.DB, "INSERT INTO facts VALUES (1)")
	j.gives(`{"t_id":1,"x":"a"}`, factAt(time.Now(), 1))
	assert.Zero(t, p.job.Stats().ProducerSilent, "the rules' tables are quiet")

	changedAt := time.Now()
	p.exec("UPDATE t SET x = 'new' WHERE id = 1")
	fact := factAt(time.Now(), 1)
	j.holds(fact, 3*time.Second)
	p.follow(xRule)
	p.logs("the topic stays silent")
	stats := p.job.Stats()
	assert.GreaterOrEqual(t, stats.ProducerSilent, 10*time.Second)
	assert.GreaterOrEqual(t, stats.BehindMySQL, stats.ProducerSilent)
	assert.Zero(t, stats.Lag, "the topic has been read to its end")
	assert.WithinRange(t, stats.CompleteThrough, changedAt.Add(-time.Minute), fact.Time)
	j.holds(fact, moment)

	p.sendAt(fact.Time, "t", "update", `{"id":1,"x":"new"}`)
	j.gives(`{"t_id":1,"x":"new"}`, fact)
	assert.Zero(t, p.job.Stats().ProducerSilent)
}

func TestAnotherDatabasesChangeIsNotAwaitedOnceTheStreamHasShownItsOwn(t *testing.T) {
	p, staging := newTopic(t, twoRows), testenv.NewDatabase(t, testenv.MySQL(t))
	testenv.Exec(t, staging.DB, twoRows)
	p.Upstream = readerOf(t, p.db, staging)
	began := time.Now().Add(-time.Second)
	p.follow(xRule)
	p.until("the upstream is watched", func() bool { return !p.job.Stats().CompleteThrough.IsZero() })
	p.until("a change is awaited", func() bool {
		testenv.Exec(t, staging.DB, "UPDATE t SET x = UUID()")
		return p.job.Stats().BehindMySQL > 5*time.Second
	})

	stopped := time.Now()
	p.sendAt(began, "t", "update", `{"id":1,"x":"a"}`)
	p.until("the store is complete again", func() bool { return p.job.Stats().CompleteThrough.After(stopped) })
}

func TestTheFactOfALongTransactionWaitsByTimeToo(t *testing.T) {
	p := loaded(t, twoRows+"; CREATE TABLE facts (t_id INT PRIMARY KEY)")
	j := newJoiner(t, p.Store, "x")
	j.gives(`{"t_id":1,"x":"a"}`, factAt(time.Now(), 1))
	assert.Contains(t, p.rows("DIMFLOW_LEDGER"), `"Clock":`)
	source, err := mysqlcdc.NewSource(t.Context(), mysqlcdc.Config{Address: p.db.URL.String(), Tables: []string{"facts"}, Startup: mysqlcdc.StartLatest(), Once: true})
	require.NoError(t, err)
	defer source.Close()
	p.exec(`SET TIMESTAMP = UNIX_TIMESTAMP() - 60; BEGIN; INSERT INTO facts VALUES (1); SET TIMESTAMP = DEFAULT; UPDATE t SET x = 'new' WHERE id = 1; COMMIT`)
	committed := time.Now()
	defer time.AfterFunc(moment, func() { p.sendAt(committed, "t", "update", `{"id":1,"x":"new"}`) }).Stop()
	var joined []cdc.Row
	require.NoError(t, cdc.Run(t.Context(), source, cdc.SinkFunc(func(ctx context.Context, facts []cdc.Change) (err error) {
		joined, err = j.EnrichChanges(ctx, facts)
		return err
	}), cdc.RunConfig{}))
	assert.Equal(t, "new", joined[0].Get("x").String())
}

func TestMergedDebtsKeepTheTimeOfTheirFirstCause(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.onTopic("g", 0, 1)
	r.add("d.t", "insert", `{"id":1,"x":"a"}`)
	for second := range int64(60) {
		r.addChanges(cdc.Change{Op: cdc.OpUnlogged, Table: &cdc.Table{Database: "d", Name: "t"}, Unlogged: &cdc.Unlogged{Cause: "DDL"}, Time: time.Unix(second+1, 0).UTC()})
	}
	r.follow(xRule)
	r.until("they are merged", func() bool {
		entries := r.rows("DIMFLOW_LEDGER")
		return strings.Contains(entries, "many causes") && strings.Count(entries, `"DDL"`) <= 1
	})
	assert.Contains(t, r.rows("DIMFLOW_LEDGER"), `"Through":"1970-01-01T00:00:01Z"`, "the earliest stays")
	assert.Contains(t, r.rows("DIMFLOW_LEDGER"), `"Through":"1970-01-01T00:01:00Z","From":"1970-01-01T00:00:02Z"`)
}
