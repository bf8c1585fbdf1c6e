package dimjob_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/broadcast/dimjob"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
)

func TestNewNamesTheBadField(t *testing.T) {
	config := newRig(t).Config
	config.FlushKeys = -1
	_, err := dimjob.New(config)
	assert.EqualError(t, err, "dimjob: Config.FlushKeys is negative")
	_, err = dimjob.New(dimjob.Config{})
	assert.EqualError(t, err, "dimjob: Config.Source is required")
}

func TestARowThatCannotBeStoredStopsTheJobAfterItsBatch(t *testing.T) {
	r := newRig(t)
	r.add("edu.a", "insert", `{"id":1}`)
	r.add("edu.a", "insert", `{"name":"secret"}`)
	r.add("edu.a", "insert", `{"id":null}`)
	r.add("edu.a", "insert", `{"id":4}`)
	var rejects cdc.Rejects
	require.ErrorAs(t, r.run(rule("a", "dim_a", "id,name")), &rejects)
	require.Len(t, rejects, 2)
	assert.ErrorContains(t, rejects[0], "cdctest line 2: this row of edu.a cannot go to DIM_A")
	assert.NotContains(t, rejects.Error(), "secret")
	assert.Equal(t, "ID=1;ID=4", r.rows("dim_a"))
	assert.Zero(t, r.source.Committed())
}

func TestAStepChangesDropsRetriesAndRejects(t *testing.T) {
	for _, workers := range []int{1, 4} {
		r := newRig(t)
		var letters journal
		var failed atomic.Bool
		r.Workers, r.DeadLetters = workers, &letters
		r.Step = func(_ context.Context, c *cdc.Change) (bool, error) {
			name := c.After.Get("name").String()
			c.After = c.After.With("name", cdc.Text(name+"!"))
			switch {
			case name == "flaky" && !failed.Swap(true):
				return false, cdc.Retryable(assert.AnError)
			case name == "bad":
				return false, errors.New("no good")
			}
			return name != "dropped", nil
		}
		for i, name := range []string{"old", "dropped", "flaky", "bad", "new"} {
			r.add("edu.a", "insert", fmt.Sprintf(`{"id":%d,"name":%q}`, i%4, name))
		}
		require.NoError(t, r.run(rule("a", "dim_a", "id,name")))
		assert.Equal(t, "ID=0 NAME=new!;ID=2 NAME=flaky!", r.rows("dim_a"))
		assert.Contains(t, letters.String(), "line 4: the job's step failed: no good")
		assert.Equal(t, []int64{1, 1}, []int64{r.job.Stats().SkippedByStep, r.job.Stats().DeadLetters})
	}
}

func TestOtherDatabasesAreFilteredOrWarnedOf(t *testing.T) {
	for databases, want := range map[string]string{"edu": "ID=1 X=edu", "*": "ID=1 X=staging", "edu,stag*": "ID=1 X=staging"} {
		r := newRig(t)
		r.Routing.Databases = strings.Split(databases, ",")
		r.add("edu.a", "insert", `{"id":1,"x":"edu"}`)
		r.add("staging.a", "insert", `{"id":1,"x":"staging"}`)
		require.NoError(t, r.run(rule("a", "dim_a", "id,x")))
		assert.Equal(t, want, r.rows("dim_a"))
		assert.Equal(t, databases == "*", strings.Contains(r.log.String(), "two databases feed one dimension"))
	}
}

func TestTruncateSparesAnotherFeedersRows(t *testing.T) {
	r := newRig(t)
	var letters journal
	r.DeadLetters = &letters
	for i, table := range []string{"edu.alone", "edu.a", "edu.b", "shard1.c", "shard2.c"} {
		r.add(table, "insert", fmt.Sprintf(`{"id":%d}`, i))
	}
	for _, table := range []*cdc.Table{{Database: "edu", Name: "alone"}, {Database: "edu", Name: "a"}, {Database: "shard1", Name: "c"}} {
		r.addChanges(cdc.Change{Op: cdc.OpTruncate, Table: table})
	}
	require.NoError(t, r.run(rule("alone", "dim_alone", "id"), rule("a", "dim_ab", "id"), rule("b", "dim_ab", "id"), rule("c", "dim_c", "id")))
	assert.Equal(t, []string{"", "ID=2", "ID=4"}, []string{r.rows("dim_alone"), r.rows("dim_ab"), r.rows("dim_c")})
	assert.Empty(t, letters.String())
	assert.Empty(t, r.job.Stats().Owed)
}

// outage is a store that can be down.
type outage struct {
	dim.Store
	down atomic.Bool
}

func (o *outage) Apply(ctx context.Context, writes []dim.Write) ([]dim.Refusal, error) {
	if o.down.Load() && len(writes) > 0 && !dim.IsOwnTable(writes[0].Row.Table().Name) {
		return nil, cdc.Retryable(assert.AnError)
	}
	return o.Store.Apply(ctx, writes)
}

func TestAnOutageHoldsThePositionAndGivesWayToARebalance(t *testing.T) {
	r := newRig(t)
	store := &outage{Store: r.Store}
	store.down.Store(true)
	r.Store = store
	r.start().setRules(rule("a", "dim_a", "id"))
	r.add("edu.a", "insert", `{"id":1}`)
	require.Eventually(t, func() bool { return r.job.Stats().Store.Failures > 2 }, patience, tick)
	assert.ErrorIs(t, r.job.Ready(t.Context()), assert.AnError)

	r.source.Revoke()
	require.Eventually(t, func() bool { return r.job.Stats().Store.Changes["DIM_A"].Inserts == 2 }, patience, tick, "it comes again")
	assert.Zero(t, r.source.Committed())

	store.down.Store(false)
	r.waitForCommit()
	assert.Equal(t, "ID=1", r.rows("dim_a"))
	assert.NoError(t, r.job.Ready(t.Context()))
}
