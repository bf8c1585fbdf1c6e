package dimcache

import (
	"context"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/testenv"
)

var learners = dim.Table{Name: "DIM_USER_INFO", Key: []string{"ID"}, Columns: strings.Fields(
	"ID LOGIN_NAME NICK_NAME REAL_NAME PHONE_NUM EMAIL USER_LEVEL BIRTHDAY GENDER CREATE_TIME STATUS")}

func learner(id string) dim.Write {
	return upsert(learners, id, "uc4ca4238a0", "学员1234", "钱某某", "10000001234", "u1234@example.com", "2", "1985-01-02", "F", "2022-02-21 08:00:01", "1001")
}

// warmCache returns a cache that holds n rows, and their keys.
func warmCache(t testing.TB, n int, local int) (*Cache, [][]string) {
	loader := Loader{Table: learners, Load: func(_ context.Context, _ []string, keys [][]string) (rows []map[string]string, _ error) {
		for _, key := range keys {
			row := map[string]string{}
			for name, v := range learner(key[0]).Row.All() {
				row[name] = v.String()
			}
			rows = append(rows, row)
		}
		return rows, nil
	}}
	cache := dialCache(t, loader, testenv.Redis(t), Config{
		KeyLayout: KeyLayout(testenv.Name("dim") + ":{table}:{COLUMN}:{value}"), LocalBytes: local, RedisTimeout: patient, Lease: patient,
	})
	keys := make([][]string, n)
	for id := range keys {
		keys[id] = []string{strconv.Itoa(id)}
	}
	for range 3 {
		_, err := cache.GetMany(t.Context(), learners.Name, keys)
		require.NoError(t, err)
	}
	t.Cleanup(func() {
		assert.EqualValues(t, n, cache.Stats().Misses, "all later lookups were hits")
		assert.NoError(t, cache.InvalidateTable(context.WithoutCancel(t.Context()), learners.Name))
	})
	return cache, keys
}

func BenchmarkHits(b *testing.B) {
	for _, c := range []struct {
		name              string
		goroutines, batch int
		local             int
	}{{"one key", 64, 1, 0}, {"100 keys", 4, 100, 0}, {"in process", 64, 1, 64 << 20}} {
		cache, keys := warmCache(b, 10_000, c.local)
		b.Run(c.name, func(b *testing.B) {
			ctx := b.Context()
			b.ReportAllocs()
			b.SetParallelism(max(1, c.goroutines/runtime.GOMAXPROCS(0)))
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					asked := keys[rand.IntN(len(keys)-c.batch):][:c.batch]
					if c.batch == 1 {
						if row, _, err := cache.Get(ctx, learners.Name, asked[0]...); err != nil || row.Value(0).String() != asked[0][0] {
							b.Error("wrong row", err)
						}
					} else if rows, err := cache.GetMany(ctx, learners.Name, asked); err != nil || rows[99].Value(0).String() != asked[99][0] {
						b.Error("wrong rows", err)
					}
				}
			})
			b.ReportMetric(float64(b.N*c.batch)/b.Elapsed().Seconds(), "rows/s")
		})
	}
}

// discard accepts writes, so that only their invalidation costs anything.
type discard struct{ dim.Store }

func (discard) Tables(context.Context) ([]string, error) { return nil, nil }

func (discard) Find(context.Context, string, []string, [][]string) ([]cdc.Row, error) {
	return nil, nil
}

func (discard) Apply(context.Context, []dim.Write) ([]dim.Refusal, error) { return nil, nil }

// invalidateThousand returns a function that invalidates 1,000 rows.
func invalidateThousand(t testing.TB) func() {
	writer, err := NewInvalidator(discard{}, connect(t, testenv.Redis(t)), InvalidatorConfig{
		KeyLayout: KeyLayout(testenv.Name("dim") + ":{table}:{COLUMN}:{value}"), RedisTimeout: patient,
	})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, writer.Close()) })
	layout := learners.Layout()
	writes := make([]dim.Write, 1000)
	for id := range writes {
		writes[id].Row = rowOf(layout, map[string]string{"id": strconv.Itoa(id)})
	}
	return func() {
		_, err := writer.Apply(t.Context(), writes)
		require.NoError(t, err)
	}
}

func BenchmarkInvalidate(b *testing.B) {
	invalidate := invalidateThousand(b)
	b.ReportAllocs()
	for b.Loop() {
		invalidate()
	}
	b.ReportMetric(float64(b.N*1000)/b.Elapsed().Seconds(), "rows/s")
}

func TestAllocations(t *testing.T) {
	slack := 1.0
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		slack = 4 // The race detector makes sync.Pool drop a quarter of what it gets.
	}
	atMost := func(limit float64, what string, f func()) {
		got := testing.AllocsPerRun(200, f)
		assert.LessOrEqual(t, got, limit*slack, what)
	}
	ctx := t.Context()
	remote, keys := warmCache(t, 100, 0)
	local, _ := warmCache(t, 100, 64<<20)
	atMost(22, "a lone hit", func() { _, _, _ = remote.Get(ctx, learners.Name, "7") })
	atMost(130, "100 hits", func() { _, _ = remote.GetMany(ctx, learners.Name, keys) })
	atMost(0, "a hit in this process", func() { _, _, _ = local.Get(ctx, learners.Name, "7") })
	atMost(3100, "invalidating 1,000 rows", invalidateThousand(t))
}
