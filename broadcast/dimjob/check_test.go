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

	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/cdc/mysqlcdc"
	"github.com/dimflow/dimflow/internal/testenv"
)

// slowUpstream holds up the first scan of a table, and so the check that makes it.
type slowUpstream struct {
	*mysqlcdc.Reader
	table           string
	once            sync.Once
	entered, resume chan struct{}
}

func holdUp(reader *mysqlcdc.Reader, table string) *slowUpstream {
	return &slowUpstream{Reader: reader, table: table, entered: make(chan struct{}), resume: make(chan struct{})}
}

func (u *slowUpstream) Scan(ctx context.Context, table *cdc.Table, visit func([]cdc.Row) error) error {
	if table.Name == u.table {
		u.once.Do(func() {
			close(u.entered)
			select {
			case <-u.resume:
			case <-ctx.Done():
			}
		})
	}
	return u.Reader.Scan(ctx, table, visit)
}

func TestAShardThatIsFirstSeenDuringACheckIsLoadedToo(t *testing.T) {
	p, other := newTopic(t, twoRows), testenv.NewDatabase(t, testenv.MySQL(t))
	testenv.Exec(t, other.DB, "CREATE TABLE t (id INT PRIMARY KEY, x TEXT); INSERT INTO t VALUES (8, 'old')")
	upstream := holdUp(readerOf(t, p.db, other), "t")
	p.Upstream = upstream
	p.follow(xRule)
	p.send("facts", "insert", `{"id":1}`)
	<-upstream.entered
	p.add(other.Name+".t", "delete", `{"id":7}`)
	p.waitForCommit()
	close(upstream.resume)
	p.becomes("dim_t", "ID=1 X=a;ID=2 X=c;ID=8 X=old")
}

func TestAShardThatIsCreatedWhileAnotherTableIsCheckedLosesNoRow(t *testing.T) {
	t.Parallel()
	db, r := testenv.NewDatabase(t, testenv.MySQL(t)), newRig(t)
	testenv.Exec(t, db.DB, "CREATE TABLE a (id INT PRIMARY KEY); CREATE TABLE b_0 LIKE a; INSERT INTO a VALUES (1); INSERT INTO b_0 VALUES (1)")
	rules := []tableprocess.Rule{rule("a", "dim_a", "id"), rule("b_*", "dim_b", "id")}
	upstream := holdUp(readerOf(t, db), "a")
	r.Upstream, r.Source, r.Rules = upstream, newSource(t, db), tableprocess.Fixed(rules)
	r.start().becomes("dim_b", "ID=1")
	r.becomes("dim_a", "ID=1")

	_, err := r.Store.Apply(t.Context(), owe("DIM_A", "DIM_B"))
	require.NoError(t, err)
	<-upstream.entered
	testenv.Exec(t, db.DB, "CREATE TABLE b_1 LIKE a; INSERT INTO b_1 VALUES (2)")
	r.until("the stream has stored the row", func() bool { return r.rows("dim_b") == "ID=1;ID=2" })
	close(upstream.resume)
	r.until("the checks are over", func() bool { return len(r.job.Stats().Owed) == 0 })
	assert.Equal(t, "ID=1;ID=2", r.rows("dim_b"))
	assert.Zero(t, r.job.Stats().Healed)
}

// owe returns the writes to the ledger that owe each dimension a check.
func owe(dimensions ...string) (writes []dim.Write) {
	layout := dim.Table{Name: "DIMFLOW_LEDGER", Columns: []string{"ID", "ENTRY"}, Key: []string{"ID"}}.Layout()
	for _, name := range dimensions {
		entry := fmt.Sprintf(`{"ID":%q,"Dimension":%[1]q,"Cause":"a test","Fill":true,"Prune":true}`, name)
		writes = append(writes, dim.Write{Row: cdc.NewRow(layout, cdc.Text("~debt/"+name), cdc.Text(entry))})
	}
	return writes
}

func TestHealingGoesOnWhenTheNewestRowIsOfAShardThatItHadNotSeen(t *testing.T) {
	p := newTopic(t, "CREATE TABLE t_0 (id INT PRIMARY KEY); INSERT INTO t_0 VALUES (1), (2); CREATE TABLE t_1 LIKE t_0; INSERT INTO t_1 VALUES (3)")
	upstream := holdUp(readerOf(t, p.db), "t_1")
	p.Upstream = upstream
	p.follow(rule("t_*", "dim_t", "id"))
	p.send("t_0", "insert", `{"id":1}`)
	<-upstream.entered
	p.exec("CREATE TABLE t_2 LIKE t_0; INSERT INTO t_2 VALUES (4)")
	p.sendAt(time.Now().Add(2*time.Second), "t_2", "insert", `{"id":4}`)
	p.waitForCommit()
	close(upstream.resume)
	p.becomes("dim_t", "ID=1;ID=2;ID=3;ID=4")
}

// choosyStore refuses all but the first row of dim_t while it is told to.
type choosyStore struct {
	dim.Store
	refuses atomic.Bool
}

func (s *choosyStore) Check(w dim.Write) error {
	if s.refuses.Load() && w.Row.Table().Name == "DIM_T" && w.Row.Get("ID").String() != "1" {
		return errors.New("a value is too long")
	}
	return s.Store.Check(w)
}

func TestEveryRowThatCouldNotBeHealedStaysOwed(t *testing.T) {
	p := newTopic(t, `CREATE TABLE t (id INT PRIMARY KEY, x TEXT); SET cte_max_recursion_depth = 2000;
		INSERT INTO t WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1200) SELECT i, 'a' FROM n`)
	store := &choosyStore{Store: p.Store}
	p.Store = store
	for _, refuses := range []bool{true, false} {
		store.refuses.Store(refuses)
		p.anew().add(p.db.Name+".facts", "insert", `{"id":1}`)
		require.NoError(t, p.run(xRule))
	}
	assert.Equal(t, 1200, strings.Count(p.rows("dim_t"), "ID="))
}

func TestARowThatLeavesANewShardOnAnotherInstanceStays(t *testing.T) {
	first := newTopic(t, "CREATE TABLE t_0 (id INT PRIMARY KEY); INSERT INTO t_0 VALUES (1)")
	first.source.Total = 2
	second := first.instance(first.source.Job, 1, 2)
	first.follow(rule("t_*", "dim_t", "id"))
	second.follow(rule("t_*", "dim_t", "id"))
	first.send("t_0", "insert", `{"id":1}`)
	first.becomes("dim_t", "ID=1")
	first.exec("CREATE TABLE t_1 LIKE t_0; INSERT INTO t_1 VALUES (2)")
	later := time.Now().Add(time.Minute) // than the DDL, or each change would be checked for that
	first.sendAt(later, "t_1", "insert", `{"id":2}`)
	first.waitForCommit()
	first.becomes("dim_t", "ID=1;ID=2")

	first.exec("INSERT INTO t_0 VALUES (2); DELETE FROM t_1")
	first.sendAt(later, "t_0", "insert", `{"id":2}`)
	first.waitForCommit()
	second.sendAt(later, "t_1", "delete", `{"id":2}`)
	second.waitForCommit()
	first.becomes("dim_t", "ID=1;ID=2")
}

func TestAPartialUpdateOfATableThatIsNewerThanTheRulesIsCompleted(t *testing.T) {
	p := newTopic(t, "CREATE TABLE t_0 (id INT PRIMARY KEY, status INT, name TEXT)")
	p.source.Total, p.source.Part = 2, 1 // It does not heal, and so makes no survey.
	p.follow(selecting("t_*", "status = 1", "id", "name"))
	p.send("t_0", "delete", `{"id":1}`)
	p.waitForCommit()
	p.exec("CREATE TABLE t_1 LIKE t_0; INSERT INTO t_1 VALUES (2, 1, 'ann')")
	p.send("t_1", "update", `{"id":2,"status":1}`)
	p.until("the row has entered", func() bool { return p.rows("dim_t") == "ID=2 NAME=ann" })
}

func TestADimensionFromBeforeTheLedgerLoadsANewShardButNotAQuietOne(t *testing.T) {
	p, quiet, added := newTopic(t, twoRows), testenv.NewDatabase(t, testenv.MySQL(t)), testenv.NewDatabase(t, testenv.MySQL(t))
	testenv.Exec(t, quiet.DB, "CREATE TABLE t (id INT PRIMARY KEY, x TEXT); INSERT INTO t VALUES (5, 'quiet')")
	testenv.Exec(t, added.DB, "CREATE TABLE t (id INT PRIMARY KEY, x TEXT); INSERT INTO t VALUES (8, 'old'), (9, 'new')")
	table, err := p.Store.Define(t.Context(), dim.Table{Name: "DIM_T", Columns: []string{"ID", "X"}, Key: []string{"ID"}})
	require.NoError(t, err)
	for id, x := range map[string]string{"1": "a", "2": "c", "5": "quiet"} {
		_, err = p.Store.Apply(t.Context(), []dim.Write{{Row: cdc.NewRow(table.Layout(), cdc.Text(id), cdc.Text(x))}})
		require.NoError(t, err)
	}
	p.Upstream = readerOf(t, p.db, quiet, added)
	p.follow(xRule)
	p.send("t", "update", `{"id":1,"x":"a"}`)
	p.waitForCommit()

	p.add(quiet.Name+".t", "update", `{"id":5,"x":"quiet"}`)
	p.waitForCommit()
	p.becomes("dim_t", "ID=1 X=a;ID=2 X=c;ID=5 X=quiet")
	assert.NotContains(t, p.log.String(), "checking a dimension")

	p.add(added.Name+".t", "insert", `{"id":9,"x":"new"}`)
	p.becomes("dim_t", "ID=1 X=a;ID=2 X=c;ID=5 X=quiet;ID=8 X=old;ID=9 X=new")
}
