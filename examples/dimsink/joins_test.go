//go:build unix

package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/kafkacdc"
	"github.com/dimflow/dimflow/dimcache"
	"github.com/dimflow/dimflow/examples/internal/clitest"
	"github.com/dimflow/dimflow/internal/testenv"
	"github.com/dimflow/dimflow/maxwell"
)

// shop takes orders. Each records the level that its user has just been given, and levels only rise.
type shop struct {
	db     testenv.Database
	users  string // the table
	orders atomic.Int64
}

func (s *shop) run(ctx context.Context, t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for level := 1; ctx.Err() == nil; level++ {
		user := random.IntN(5) // One of a few, whose rows are cached, or a new one.
		if level%3 == 0 {
			user = level
		}
		_, err := s.db.Exec(fmt.Sprintf(`BEGIN; INSERT INTO %s VALUES (%d, %d) ON DUPLICATE KEY UPDATE level = %[3]d;
			INSERT INTO orders VALUES (%[3]d, %[2]d); COMMIT`, s.users, user, level))
		if !assert.NoError(t, err) {
			return
		}
		s.orders.Store(int64(level))
		time.Sleep(10 * time.Millisecond)
	}
}

// tally counts the joined orders, and those whose user is missing or has an older level.
type tally struct{ joined, wrong atomic.Int64 }

// followOrders joins a stream's orders through Redis and the in-process tier.
func followOrders(t *testing.T, s *site, facts *topic, table string, waits bool) *tally {
	cache, err := dimcache.Dial(s.store.Store, rueidis.MustParseURL(testenv.Redis(t).String()), dimcache.Config{LocalBytes: 1 << 20})
	require.NoError(t, err)
	joins := []dimcache.Join{{Table: table, On: []string{"user_id"}, Select: []string{"level"}}}
	enricher, err := dimcache.NewEnricher(cache, dimcache.EnricherConfig{Joins: joins})
	require.NoError(t, err)
	source, err := kafkacdc.NewSource(kafkacdc.SourceConfig{Brokers: []string{facts.url.Host}, Topic: facts.name, Decoder: maxwell.NewDecoder(maxwell.DecoderConfig{})})
	require.NoError(t, err)
	source.Select(cdc.Selection{Tables: func(_, table string) bool { return table == "orders" }})
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	t.Cleanup(func() { stop(); running.Wait(); _, _ = source.Close(), cache.Close() })
	y := new(tally)
	sink := cdc.SinkFunc(func(_ context.Context, changes []cdc.Change) error { return y.join(ctx, enricher, changes, waits) })
	running.Go(func() {
		if err := cdc.Run(ctx, source, sink, cdc.RunConfig{}); ctx.Err() == nil {
			assert.NoError(t, err)
		}
	})
	return y
}

func (y *tally) join(ctx context.Context, enricher *dimcache.Enricher, changes []cdc.Change, waits bool) (err error) {
	var orders []cdc.Change
	var rows []cdc.Row
	for _, c := range changes {
		if c.Op.IsRow() {
			orders, rows = append(orders, c), append(rows, c.After)
		}
	}
	if waits {
		rows, err = enricher.EnrichChanges(ctx, orders)
	} else {
		rows, err = enricher.Enrich(ctx, rows)
	}
	for _, row := range rows {
		recorded, _ := row.Get("id").Int64()
		if level, _ := row.Get("level").Int64(); level < recorded {
			y.wrong.Add(1)
		}
		y.joined.Add(1)
	}
	return err
}

func TestNoJoinedRowIsOlderThanItsFact(t *testing.T) {
	t.Parallel()
	for name, way := range map[string]struct {
		source   string
		ownTopic bool // the facts have one
	}{
		"one topic of four partitions": {"topic", false},
		"the facts in another topic":   {"topic", true},
		"the job reads MySQL":          {"binlog", true},
	} {
		t.Run(name, func(t *testing.T) {
			if t.Parallel(); way.source == "topic" && way.ownTopic {
				testenv.Long(t)
			}
			users := testenv.Name("users") // The tests share one Redis.
			s := newSite(t, testenv.MySQL(t), newMySQL(t), 1, "CREATE TABLE "+users+" (id INT PRIMARY KEY, level INT)")
			s.execIn(0, "CREATE TABLE orders (id INT PRIMARY KEY, user_id INT); INSERT INTO "+users+" VALUES (-1, 0)")
			facts := s.feed(way.source).topic
			if way.ownTopic {
				own := newTopic(t, testenv.Kafka(t))
				facts = &own
				s.start(s.program("cdcprint", "-source", s.server.String(), "-tables", s.shards[0].Name+".orders", "-format", "maxwell", "-to", own.url.String()))
			}
			startJob := func() *clitest.Process { return s.job("-cache", testenv.Redis(t).String()).Start() }
			job := startJob()
			job.Until("the job has begun", func() bool { return s.store.rows("dim_"+users) == "ID=-1 LEVEL=0" })

			waiting, hasty := followOrders(t, s, facts, "dim_"+users, true), followOrders(t, s, facts, "dim_"+users, false)
			var writers sync.WaitGroup
			writing, stopWriting := context.WithCancel(t.Context())
			defer func() { stopWriting(); writers.Wait() }()
			shop := &shop{db: s.shards[0], users: users}
			writers.Go(func() { shop.run(writing, t) })
			catchUp := func() {
				taken := max(1, shop.orders.Load())
				job.Until("the orders so far are joined", func() bool { return waiting.joined.Load() >= taken && hasty.joined.Load() >= taken })
			}
			catchUp()

			for range 4 {
				s.signal(job, syscall.SIGSTOP)
				time.Sleep(500 * time.Millisecond)
				s.signal(job, syscall.SIGCONT)
				time.Sleep(30 * time.Millisecond)
			}
			job.Terminate()
			time.Sleep(2 * time.Second)
			job = startJob()
			catchUp()
			job.Kill()
			time.Sleep(time.Second)
			job = startJob()
			catchUp()
			stopWriting()
			writers.Wait()
			catchUp()

			t.Logf("of %d orders, %d were joined wrongly with no wait", waiting.joined.Load(), hasty.wrong.Load())
			require.Positive(t, hasty.wrong.Load(), "the check must fail with the wait taken out")
			assert.Zero(t, waiting.wrong.Load())
		})
	}
}
