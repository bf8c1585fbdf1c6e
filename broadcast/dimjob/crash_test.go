package dimjob_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/broadcast/dimjob"
	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/cdctest"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/dimcache"
	"github.com/dimflow/dimflow/internal/testenv"
	"github.com/dimflow/dimflow/internal/testenv/dimtest"
)

const crashKeys = 5

// history returns random changes with minimal images, and the rows that they leave.
func history(seed uint64) (changes []cdc.Change, rows []string) {
	table := &cdc.Table{Database: "edu", Name: "t", Columns: []cdc.Column{{Name: "id"}, {Name: "a"}, {Name: "b"}}}
	random := rand.New(rand.NewPCG(seed, 0))
	var live [crashKeys]cdc.Row
	for step := range int64(30) {
		id, other, v := random.Int64N(crashKeys), random.Int64N(crashKeys), cdc.Int(step)
		key := cdc.NewRow(table, cdc.Int(id))
		c := cdc.Change{Op: cdc.OpUpdate, Table: table, Before: key}
		switch {
		case step == 8:
			c, live = cdc.Change{Op: cdc.OpTruncate, Table: table}, [crashKeys]cdc.Row{}
		case live[id].IsZero():
			live[id] = cdc.NewRow(table, cdc.Int(id), v, v)
			c = cdc.Change{Op: cdc.OpInsert, Table: table, After: live[id]}
		case random.IntN(5) == 0:
			c.Op, live[id] = cdc.OpDelete, cdc.Row{}
		case live[other].IsZero():
			c.After = cdc.NewRow(table, cdc.Int(other))
			live[other], live[id] = c.After.Fill(live[id]), cdc.Row{}
		default:
			c.After = cdc.NewRow(table).With([]string{"a", "b"}[step%2], v)
			live[id] = c.After.Fill(live[id])
		}
		changes = append(changes, c)
	}
	for _, row := range live {
		if !row.IsZero() {
			rows = append(rows, dimtest.Line(row))
		}
	}
	return changes, rows
}

var errCrashed = errors.New("crashed")

// fuse fails the k-th step, and every later one, as in a dead process. The job's background work takes steps too.
type fuse struct {
	mu     sync.Mutex
	left   int
	blewAt string
}

func (f *fuse) step(name string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.left--; f.left == 0 {
		f.blewAt = name
	}
	if f.left <= 0 {
		return errCrashed
	}
	return nil
}

// fusedStore lies under the invalidator. It writes row by row, so a crash can tear a flush.
type fusedStore struct {
	dim.Store
	*fuse
	read func() // fills the cache, as a reader may at any time
}

func (s fusedStore) Apply(ctx context.Context, writes []dim.Write) ([]dim.Refusal, error) {
	if len(writes) > 0 && !dim.IsOwnTable(writes[0].Row.Table().Name) {
		s.read()
	}
	for i := range writes {
		if err := s.step("write"); err != nil {
			return nil, err
		}
		if _, err := s.Store.Apply(ctx, writes[len(writes)-1-i:][:1]); err != nil {
			return nil, err
		}
	}
	return nil, s.step("flush")
}

func (s fusedStore) Truncate(ctx context.Context, table string) error {
	if err := s.step("write"); err != nil {
		return err
	}
	return errors.Join(s.Store.Truncate(ctx, table), s.step("flush"))
}

type fusedRedis struct {
	rueidis.Client
	*fuse
}

func (c fusedRedis) Do(ctx context.Context, command rueidis.Completed) rueidis.RedisResult {
	return c.DoMulti(ctx, command)[0]
}

func (c fusedRedis) DoMulti(ctx context.Context, commands ...rueidis.Completed) []rueidis.RedisResult {
	if c.step("invalidation") != nil {
		ended, cancel := context.WithCancel(ctx)
		cancel()
		ctx = ended
	}
	return c.Client.DoMulti(ctx, commands...)
}

func (c fusedRedis) Nodes() map[string]rueidis.Client { return map[string]rueidis.Client{"": c} }

type fusedSource struct {
	*cdctest.Source
	*fuse
	planted string
}

func (s fusedSource) Next(ctx context.Context) (cdc.Batch, error) {
	batch, err := s.Source.Next(ctx)
	batch.More = batch.More && len(batch.Changes) > 0 && batch.Changes[0].Position.Offset%8 != 1 // Commit now and then.
	if err == nil && s.planted == "commit before the flush" {
		err = s.Source.Commit(ctx)
	}
	return batch, err
}

func (s fusedSource) Select(selection cdc.Selection) {
	if s.planted == "moves not alone" {
		selection.Alone = nil
	}
	s.Source.Select(selection)
}

func (s fusedSource) Commit(ctx context.Context) error {
	if err := s.step("commit"); err != nil {
		return err
	}
	return s.Source.Commit(ctx)
}

// crashAt runs a history, crashes at step k, restarts, and returns what is then wrong.
func crashAt(t *testing.T, client rueidis.Client, seed uint64, k int, planted string) (blewAt, wrong string) {
	changes, want := history(seed)
	source, store, table := &cdctest.Source{BatchSize: 4}, dimtest.SQLite(t, ":memory:"), testenv.Name("dim")
	source.Add(changes...)
	source.End()
	cache, err := dimcache.New(store, client, dimcache.Config{Lifetime: 5 * time.Minute, AbsentLifetime: 5 * time.Minute, RedisTimeout: patience})
	require.NoError(t, err)
	defer cache.Close()
	cached := func() (lines []string) {
		var keys [][]string
		for id := range crashKeys {
			keys = append(keys, []string{strconv.Itoa(id)})
		}
		rows, err := cache.GetMany(t.Context(), table, keys)
		require.NoError(t, err)
		for _, row := range slices.DeleteFunc(rows, cdc.Row.IsZero) {
			lines = append(lines, dimtest.Line(row))
		}
		return lines
	}

	run := func(f *fuse, invalidates bool) error {
		config := dimjob.Config{
			Source: fusedSource{source, f, planted}, Rules: tableprocess.Fixed([]tableprocess.Rule{rule("t", table, "id,a,b")}),
			Store: fusedStore{store, f, func() { cached() }}, FlushKeys: 3, FlushInterval: time.Hour, Retry: cdc.RetryPolicy{Limit: 1, MinDelay: 1},
		}
		if invalidates {
			invalidator, err := dimcache.NewInvalidator(config.Store, fusedRedis{client, f}, dimcache.InvalidatorConfig{SecondDelete: -1, RedisTimeout: patience})
			require.NoError(t, err)
			defer invalidator.Close()
			config.Store = invalidator
		}
		job, err := dimjob.New(config)
		require.NoError(t, err)
		return job.Run(t.Context())
	}
	f := &fuse{left: k}
	if err := run(f, true); f.blewAt == "" {
		require.NoError(t, err)
	}
	source.Restart()
	require.NoError(t, run(&fuse{left: 1 << 30}, planted != "replays do not invalidate"))

	if got := dimtest.Lines(store, table); !slices.Equal(want, got) {
		return f.blewAt, fmt.Sprintf("the store has %q, not %q", got, want)
	}
	if got := cached(); !slices.Equal(want, got) {
		return f.blewAt, fmt.Sprintf("the cache has %q, not %q", got, want)
	}
	return f.blewAt, ""
}

func TestACrashAtAnyStepLosesNothing(t *testing.T) {
	client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{testenv.Redis(t).Host}, DisableCache: true})
	require.NoError(t, err)
	defer client.Close()
	firstFault := func(planted string) (steps map[string]int, fault string) {
		steps = map[string]int{}
		for seed := range uint64(2) {
			for k, step := 1, "start"; step != ""; k++ {
				if step, fault = crashAt(t, client, seed, k, planted); fault != "" {
					return steps, fmt.Sprintf("seed %d, crash at step %d (%s): %s", seed, k, step, fault)
				}
				steps[step]++
			}
		}
		return steps, ""
	}

	steps, fault := firstFault("")
	assert.Empty(t, fault)
	for _, step := range []string{"write", "flush", "invalidation", "commit"} {
		assert.Greater(t, steps[step], 5, "crashes at a %s", step)
	}
	for planted, where := range map[string]string{"commit before the flush": "store", "moves not alone": "store", "replays do not invalidate": "cache"} {
		_, fault := firstFault(planted)
		assert.Contains(t, fault, "the "+where+" has", planted)
	}
}
