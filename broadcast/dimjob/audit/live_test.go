package audit_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/broadcast/dimjob"
	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/cdc/mysqlcdc"
	"github.com/dimflow/dimflow/internal/testenv"
	"github.com/dimflow/dimflow/internal/testenv/dimtest"
)

const (
	hotKeys  = 8
	patience = 2 * time.Minute
)

// liveRig has a job running from a real MySQL into its store.
type liveRig struct {
	*rig
	db      testenv.Database
	random  *rand.Rand
	version int
}

func newLiveRig(t *testing.T) *liveRig {
	r := &liveRig{
		rig: newRig(t, userRule, dimtest.Rule("mark", "dim_mark", "id,version")),
		db:  testenv.NewDatabase(t, testenv.MySQL(t)), random: rand.New(rand.NewPCG(1, 2)),
	}
	testenv.Exec(t, r.db.DB, "CREATE TABLE user (id int PRIMARY KEY, name text, level int); CREATE TABLE mark (id int PRIMARY KEY, version int)")
	config := mysqlcdc.Config{Address: r.db.URL.String()}
	source, err := mysqlcdc.NewSource(t.Context(), config)
	require.NoError(t, err)
	reader, err := mysqlcdc.NewReader(t.Context(), config)
	require.NoError(t, err)
	r.Upstream = reader
	job, err := dimjob.New(dimjob.Config{Source: source, Rules: tableprocess.Fixed(r.Rules), Store: r.store})
	require.NoError(t, err)
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, job.Run(t.Context())) })
	t.Cleanup(func() {
		running.Wait()
		assert.NoError(t, source.Close())
		assert.NoError(t, reader.Close())
	})
	// A late snapshot would put right the faults that a test plants.
	require.Eventually(t, func() bool {
		snapshots := source.Stats().Snapshots
		return len(snapshots) == 2 && snapshots[0].Done && snapshots[1].Done
	}, patience, 10*time.Millisecond)
	r.catchUp()
	return r
}

// churn writes or deletes every hot key.
func (r *liveRig) churn() error {
	script := "BEGIN;"
	for id := range hotKeys {
		if r.version++; r.random.IntN(5) == 0 {
			script += fmt.Sprintf("DELETE FROM user WHERE id = %d;", id)
		} else {
			script += fmt.Sprintf("REPLACE INTO user VALUES (%d, 'hot', %d);", id, r.version)
		}
	}
	_, err := r.db.Exec(script + "COMMIT")
	return err
}

// catchUp returns once the job has written all that MySQL has.
func (r *liveRig) catchUp() {
	r.version++
	testenv.Exec(r.t, r.db.DB, "REPLACE INTO mark VALUES (1, ?)", r.version)
	want := []string{fmt.Sprint("ID=1 VERSION=", r.version)}
	require.Eventually(r.t, func() bool { return slices.Equal(want, dimtest.Lines(r.store, "DIM_MARK")) }, patience, 2*time.Millisecond)
}

// race replays a letter for each hot key, whose rows are wrong. The job overtakes its first writes.
func (r *liveRig) race(overtaken int) {
	var records []string
	for id := range hotKeys {
		r.putUsers(fmt.Sprint(id, ",wrong,0"))
		records = append(records, fmt.Sprintf(`{"database":%q,"table":"user","type":"insert","data":{"id":%d}}`, r.db.Name, id))
	}
	r.Store = hookedStore{Store: r.store, before: func([]dim.Write) {
		if overtaken--; overtaken >= 0 {
			require.NoError(r.t, r.churn())
			r.catchUp()
		}
	}}
	assert.Empty(r.t, r.replay(bury(r.t, records...)))
	r.catchUp()
}

func TestRepairLeavesNoOlderRowBesideARunningJob(t *testing.T) {
	r := newLiveRig(t)
	for overtaken := 1; overtaken <= 5; overtaken++ {
		r.race(overtaken)
		require.Equal(t, dimtest.Expected(t, r.db.DB, userRule), r.users())
	}

	// The planted fault: a repair that does not read MySQL again.
	r.Upstream = &readsOnce{Upstream: r.Upstream}
	r.race(1)
	assert.NotEqual(t, dimtest.Expected(t, r.db.DB, userRule), r.users())
}

type readsOnce struct {
	dim.Upstream
	read bool
	rows []cdc.Row
}

func (u *readsOnce) Find(ctx context.Context, table *cdc.Table, by []string, values [][]string) (_ []cdc.Row, err error) {
	if !u.read {
		u.rows, err = u.Upstream.Find(ctx, table, by, values)
	}
	u.read = true
	return slices.DeleteFunc(slices.Clone(u.rows), func(row cdc.Row) bool {
		return !slices.ContainsFunc(values, func(key []string) bool { return key[0] == row.Get("id").String() })
	}), err
}

func TestRepairAmongHotKeysFindsOnlyThePlantedFaults(t *testing.T) {
	r := newLiveRig(t)
	testenv.Exec(t, r.db.DB, "INSERT INTO user VALUES (97, 'cold', 1)")
	r.catchUp()
	r.putUsers("97,wrong,1", "98,extra,1")
	ctx, cool := context.WithCancel(t.Context())
	var writer sync.WaitGroup
	writer.Go(func() {
		for ctx.Err() == nil && assert.NoError(t, r.churn()) {
			time.Sleep(5 * time.Millisecond)
		}
	})
	stop := func() { cool(); writer.Wait() }
	defer stop()

	r.Grace = 2 * time.Second
	assert.Equal(t, []string{"different DIM_USER 97 NAME", "extra DIM_USER 98"}, r.repair().list())
	stop()
	r.catchUp()
	assert.Equal(t, dimtest.Expected(t, r.db.DB, userRule), r.users())
}
