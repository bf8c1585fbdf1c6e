package main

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
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/cdc/mysqlcdc"
	"github.com/dimflow/dimflow/internal/testenv"
	"github.com/dimflow/dimflow/internal/testenv/dimtest"
)

// TestChaos has three instances take a history under one fault after another.
// The seed, DIMFLOW_TEST_SEED, picks the history and the faults' order and moments.
func TestChaos(t *testing.T) {
	t.Parallel()
	seed := seed(t)
	const always = "kill, kill-stuck, leave and join, cut links, restart kafka, restart redis, restart queryserver"
	t.Run("short", func(t *testing.T) {
		chaos{seed: seed, changes: 40_000, stretch: time.Second, faults: always}.run(t)
	})
	t.Run("long", func(t *testing.T) {
		testenv.Long(t)
		chaos{
			seed: seed, changes: 1_000_000, stretch: 4 * time.Second,
			faults: always + ", " + always + ", isolate kafka, isolate redis, isolate queryserver, restart mysql, restart hbase",
		}.run(t)
	})
	t.Run("direct", func(t *testing.T) {
		testenv.Long(t)
		chaos{
			seed: seed, changes: 260_000, stretch: 3 * time.Second, direct: true,
			faults: always + ", split, move, split, move, crash hbase",
		}.run(t)
	})
	t.Run("hbase", func(t *testing.T) {
		testenv.Long(t)
		chaos{
			seed: seed, changes: 240_000, stretch: 3 * time.Second, plain: true,
			faults: "kill, kill-stuck, leave and join, cut links, restart kafka, restart redis, split, move, split, move, crash hbase",
		}.run(t)
	})
}

type chaos struct {
	seed    uint64
	changes int
	stretch time.Duration // of the traffic around each fault
	faults  string
	direct  bool // the rows go straight to HBase
	plain   bool // the store is HBase, with no Phoenix
}

func (s chaos) run(t *testing.T) {
	faults := strings.Split(s.faults, ", ")
	rand.New(rand.NewPCG(s.seed, 2)).Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
	share := s.changes / (len(faults) + 1)
	start := time.Now()
	logf := func(format string, args ...any) {
		t.Logf("%4.0f s: %s", time.Since(start).Seconds(), fmt.Sprintf(format, args...))
	}

	c := newCluster(t, s)
	logf("the servers are up; seed %d", s.seed)
	defer c.read()() // To the end, as the job's second deletes would leave no entry to verify.
	c.changeRules(share, s.stretch)
	for _, fault := range faults {
		c.advance()
		logf("%s, from key %d", fault, c.history.oldestHotKey())
		c.under(share, s.stretch, func() { c.inject(fault) })
	}
	c.drain()
	logf("%d changes are committed; the readers' cache: %+v", c.history.count.Load(), c.cache.Stats())
	require.EqualValues(t, s.changes, c.history.count.Load())
	retries, handovers := c.logged("cannot write to the store")+c.logged("cannot keep the ledger"), c.logged("handed over")
	logf("%d writes were retried, %d commits had no answer, and partitions were handed over %d times", retries, c.logged("may still land"), handovers)
	assert.Positive(t, min(retries, handovers), "the faults met work under way")
	assert.Equal(t, s.direct, c.logged("goes straight to HBase") > 0)
	c.verify()
	for _, instance := range c.instances {
		instance.Terminate()
	}
}

func (c *cluster) inject(fault string) {
	switch verb, server, _ := strings.Cut(fault, " "); verb {
	case "kill":
		c.kill(c.random.IntN(len(c.instances)))
	case "kill-stuck":
		c.killStuck()
	case "leave":
		c.leaveAndJoin()
	case "cut":
		c.cutLinks()
	case "isolate":
		c.isolate(server)
	case "restart":
		c.restart(server)
	case "crash":
		c.servers.Kill(server)
		c.servers.Start(server)
	case "split":
		c.splitRegion()
	case "move":
		c.moveRegions()
	default:
		require.FailNow(c.t, "unknown fault: "+fault)
	}
}

// verify requires that the auditor finds nothing, and then that it finds a row removed on purpose.
func (c *cluster) verify() {
	t := c.t
	edu := c.history.db
	c.history.load(t)
	users, seats, late := dimtest.Rule("users", "dim_users", "id,a,b,c"), dimtest.Rule("seats", "dim_seats", "id,seat,a,b,c"),
		dimtest.Rule("late", "dim_late", "id,a,b,c")
	seats.Key = seats.Columns[:2]

	upstream, err := mysqlcdc.NewReader(t.Context(), mysqlcdc.Config{Address: edu.URL.String()})
	require.NoError(t, err)
	defer upstream.Close()
	auditor, err := audit.New(audit.Config{
		Rules: []tableprocess.Rule{users, seats, late}, Store: c.store, Upstream: upstream, Cache: c.cache,
		Grace: 250 * time.Millisecond, Retry: cdc.RetryPolicy{Limit: time.Minute},
	})
	require.NoError(t, err)
	findings := func() (found []audit.Finding) {
		require.NoError(t, auditor.Verify(t.Context(), nil, func(f audit.Finding) error { found = append(found, f); return nil }))
		return found
	}

	hits := c.cache.Stats().Hits
	c.until("the readers hit the cache", func() bool { return c.cache.Stats().Hits > hits+100*hotKeys*int64(len(chaosTables)) })
	require.Empty(t, findings())
	t.Logf("verified: %+v", auditor.Stats())
	assert.Zero(t, auditor.Stats().Changing)
	assert.Greater(t, auditor.Stats().Entries, int64(hotKeys), "the readers filled the cache")
	for _, rule := range []tableprocess.Rule{users, seats, late} { // A second opinion, which shares no code with the job.
		assert.ElementsMatch(t, dimtest.Expected(t, edu.DB, rule), dimtest.Lines(c.store, rule.SinkTable), rule.SinkTable)
	}

	rows, err := c.store.Scan(t.Context(), "dim_users", nil, 1)
	require.NoError(t, err)
	c.until("the row is cached", func() bool { // Lookups fill nothing for a while after Redis was slow to answer.
		_, _, err := c.cache.Get(t.Context(), "dim_users", dim.Key(rows[0])...)
		require.NoError(t, err)
		entries, err := c.cache.Reread(t.Context(), "dim_users", []dim.CacheEntry{{Key: dim.Key(rows[0])}})
		return err == nil && len(entries) > 0
	})
	_, err = c.store.Apply(t.Context(), []dim.Write{{Row: rows[0], Delete: true}})
	require.NoError(t, err)
	var got []string
	for _, f := range findings() {
		got = append(got, fmt.Sprint(f.Problem, " ", f.Table, " ", f.Key["ID"]))
	}
	id := dim.Key(rows[0])[0]
	assert.ElementsMatch(t, []string{"missing DIM_USERS " + id, "stale DIM_USERS " + id}, got)
}
