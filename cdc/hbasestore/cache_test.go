package hbasestore

import (
	"strings"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/dimcache"
	"github.com/dimflow/dimflow/internal/testenv"
	"github.com/dimflow/dimflow/internal/testenv/dimtest"
)

func TestTheCacheHasTheJavaJobsLayout(t *testing.T) {
	t.Parallel()
	s, ctx := newSite(t, testenv.HBase(t)), t.Context()
	redis, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{testenv.Redis(t).Host}, DisableCache: true})
	require.NoError(t, err)
	defer redis.Close()
	name := testenv.Name("Dim")
	entry := func(id string) string {
		text, _ := redis.Do(ctx, redis.B().Get().Key(name+":"+id).Build()).ToString()
		fields, _, _ := strings.Cut(text, `"#dimflow"`)
		return fields
	}
	plant := func(id string) {
		require.NoError(t, redis.Do(ctx, redis.B().Setex().Key(name+":"+id).Seconds(600).Value(`{"id":"java"}`).Build()).Error())
	}
	// A wrapper must not change the layout, or a writer would clear other keys than its readers fill.
	type wrapper struct{ dim.Store }
	invalidator := func() *dimcache.Invalidator {
		v, err := dimcache.NewInvalidator(wrapper{s.open(Config{})}, redis, dimcache.InvalidatorConfig{SecondDelete: -1, RedisTimeout: time.Minute})
		require.NoError(t, err)
		return v
	}
	// A writer clears its store's keys at its start, which must spare those of a table that is no dimension.
	stranger := testenv.Name("stranger")
	s.create(stranger, "info")
	s.put(stranger, 1, "1", "info:id=1")
	require.NoError(t, redis.Do(ctx, redis.B().Setex().Key(stranger+":1").Seconds(600).Value("theirs").Build()).Error())
	writer := invalidator()
	defer writer.Close()
	time.Sleep(1500 * time.Millisecond) // Its first upkeep comes before any table is defined.
	// Past either default, a slow lookup would rightly leave no entry.
	cache, err := dimcache.New(s.open(Config{}), redis, dimcache.Config{RedisTimeout: time.Minute, Lease: time.Minute})
	require.NoError(t, err)
	defer cache.Close()
	get := func(id string) string {
		row, _, err := cache.Get(ctx, strings.ToUpper(name), id)
		require.NoError(t, err)
		return dimtest.Line(row)
	}

	table := dim.Table{Name: name, SpeltName: name, Columns: []string{"ID", "NICKNAME"}, Key: []string{"ID"}, SpeltColumns: []string{"nickName"}}
	apply(t, writer, dim.Write{Row: cdc.NewRow(define(t, writer, table).Layout(), cdc.Text("7"), cdc.Text("a"))})
	plant("7")
	assert.Equal(t, "ID=7 NICKNAME=a", get("7"))
	assert.Equal(t, `{"id":"7","nickName":"a",`, entry("7"))
	hits := cache.Stats().Hits
	assert.Equal(t, "ID=7 NICKNAME=a", get("7"))
	assert.Equal(t, hits+1, cache.Stats().Hits)

	// A column that is new to the reader has its spelling too. So has the table, for a writer that never defined it.
	table.Columns, table.SpeltColumns = append(table.Columns, "VIP"), []string{"Vip"}
	wider := define(t, writer, table).Layout()
	other := invalidator()
	defer other.Close()
	assert.Equal(t, "ID=7 NICKNAME=a", get("7"))
	apply(t, other, dim.Write{Row: cdc.NewRow(wider, cdc.Text("7"), cdc.Null(), cdc.Text("y"))})
	assert.Empty(t, entry("7"))
	assert.Equal(t, "ID=7 VIP=y", get("7"))
	assert.Equal(t, `{"id":"7","Vip":"y",`, entry("7"))

	require.NoError(t, cache.InvalidateTable(ctx, name))
	assert.Empty(t, entry("7"))
	plant("8")
	require.NoError(t, other.Truncate(ctx, name))
	assert.Empty(t, entry("8"))
	assert.NoError(t, redis.Do(ctx, redis.B().Get().Key(stranger+":1").Build()).Error())
}
