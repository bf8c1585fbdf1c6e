package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/dimflow/dimflow/dimcache"
	"github.com/dimflow/dimflow/phoenix"
)

const (
	idleGap     = 10 * time.Millisecond
	pollGap     = 200 * time.Microsecond
	freshWithin = 5 * time.Minute // The first change waits for the job to make its tables.
)

func idleLatency(ctx context.Context, r *rig) ([]side, error) {
	return []side{
		{"dimsink", func(ctx context.Context) (sample, error) { return r.changeToLookup(ctx, r.phoenixURL()) }},
		{"direct", func(ctx context.Context) (sample, error) { return r.changeToLookup(ctx, r.directURL()) }},
		{"phoenix", func(ctx context.Context) (sample, error) { return r.bareWriteAndRead(ctx, false) }},
		{"phoenix-kept", func(ctx context.Context) (sample, error) { return r.bareWriteAndRead(ctx, true) }},
	}, r.warmPhoenix(ctx)
}

// timeChanges gives one row a new status again and again, with a pause between.
// The first fifth only warm up.
func (r *rig) timeChanges(change func(u user, status string) error) (sample, error) {
	n := max(20, int(500*r.scale))
	first := int(time.Now().UnixMicro())
	var millis []float64
	for i := range n + n/4 {
		time.Sleep(idleGap)
		u, start := newUser(1).withStatus(first+i), time.Now()
		if err := change(u, strconv.Itoa(first+i)); err != nil {
			return sample{}, err
		}
		millis = append(millis, time.Since(start).Seconds()*1000)
	}
	millis = millis[n/4:]
	slices.Sort(millis)
	return sample{Rows: n, P50Millis: millis[n/2], P99Millis: millis[(n*99+99)/100-1]}, nil
}

// changeToLookup times a change from before it is sent to Kafka until a lookup
// of its row, which was cached, returns it.
func (r *rig) changeToLookup(ctx context.Context, address string) (s sample, _ error) {
	topic := "bench_idle_" + rand.Text()
	producer, _, err := r.newTopic(ctx, topic)
	if err != nil {
		return s, err
	}
	defer producer.Close()
	store, err := phoenix.Open(address, phoenix.Config{})
	if err != nil {
		return s, err
	}
	defer store.Close()
	cache, err := dimcache.New(store, r.redisClient, dimcache.Config{})
	if err != nil {
		return s, err
	}
	defer cache.Close()
	job, err := r.startDimsink(ctx, r.jobFlags(topic, address)...)
	if err != nil {
		return s, err
	}
	s, err = r.timeChanges(func(u user, status string) error {
		record := &kgo.Record{Key: []byte(u.id()), Value: u.message("user_info", true)}
		if err := producer.ProduceSync(ctx, record).FirstErr(); err != nil {
			return err
		}
		return awaitStatus(ctx, cache, u.id(), status)
	})
	s, jobErr := job.stop(s)
	return s, cmp.Or(jobErr, err)
}

func awaitStatus(ctx context.Context, cache *dimcache.Cache, id, status string) error {
	for start := time.Now(); ; time.Sleep(pollGap) {
		row, _, err := cache.Get(ctx, userDimension, id)
		if row.Get("STATUS").String() == status {
			return nil
		}
		if ctx.Err() != nil || time.Since(start) > freshWithin {
			return fmt.Errorf("wrong output: the lookup stayed stale: %w", cmp.Or(err, ctx.Err(), context.DeadlineExceeded))
		}
	}
}

// bareWriteAndRead times an UPSERT that commits itself, and a SELECT of its row.
// Keeping the two statements prepared is the fastest way, but not a safe one:
// after a restart of the Query Server, a statement's id may be another client's.
func (r *rig) bareWriteAndRead(ctx context.Context, keep bool) (s sample, _ error) {
	_, err := r.phoenixDB.ExecContext(ctx,
		"CREATE TABLE IF NOT EXISTS BARE_LATENCY ("+strings.Join(dimColumns, " VARCHAR, ")+" VARCHAR CONSTRAINT PK PRIMARY KEY (id))")
	if err != nil {
		return s, err
	}
	upsert, query := "UPSERT INTO BARE_LATENCY VALUES (?"+strings.Repeat(",?", len(dimColumns)-1)+")", "SELECT * FROM BARE_LATENCY WHERE id = ?"
	write := func(ctx context.Context, args ...any) (sql.Result, error) {
		return r.phoenixDB.ExecContext(ctx, upsert, args...)
	}
	read := func(ctx context.Context, args ...any) *sql.Row {
		return r.phoenixDB.QueryRowContext(ctx, query, args...)
	}
	if keep {
		keptUpsert, err := r.phoenixDB.PrepareContext(ctx, upsert)
		if err != nil {
			return s, err
		}
		defer keptUpsert.Close()
		keptQuery, err := r.phoenixDB.PrepareContext(ctx, query)
		if err != nil {
			return s, err
		}
		defer keptQuery.Close()
		write, read = keptUpsert.ExecContext, keptQuery.QueryRowContext
	}
	var got string
	cells := append(slices.Repeat([]any{new(any)}, len(dimColumns)-1), &got)
	return r.timeChanges(func(u user, status string) error {
		if _, err := write(ctx, u.args()...); err != nil {
			return err
		}
		if err := read(ctx, u.id()).Scan(cells...); err != nil || got == status {
			return err
		}
		return fmt.Errorf("wrong output: the status is %q, not %q", got, status)
	})
}
