package dimcache

import (
	"database/sql"
	"encoding/json"
	"math/big"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc/dim"
)

func foundAndAbsent(t *testing.T, b backend) {
	r := newRig(t, b)
	r.write(user("7", "Ann", null, "2"))
	cache := r.newCache(Config{})
	assert.Equal(t, 2, r.queries(func() {
		for range 3 {
			row, _, err := cache.Get(r.ctx, "Dim_User", "7")
			require.NoError(t, err)
			assert.Equal(t, `{"ID":"7","NAME":"Ann","CITY":null,"LEVEL":"2"}`, string(row.AppendJSON(nil)))
			assert.Equal(t, absent, r.name(cache, "8"))
		}
	}))
	assert.Equal(t, Stats{Hits: 4, Misses: 2, StoreQueries: 2}, cache.Stats())

	r.write(deleted(user("7")), user("8", "Bo"))
	assert.Equal(t, absent, r.name(cache, "7"))
	assert.Equal(t, "Bo", r.name(cache, "8"))

	r.writeTo(r.store, user("8", "unseen"))
	assert.Equal(t, "unseen", r.name(cache.Direct(), "8"))
	assert.Equal(t, "unseen", r.name(r.newCacheOn(nil, Config{}), "8"))
	assert.Equal(t, "Bo", r.name(cache, "8"), "a direct lookup leaves Redis alone")

	_, _, err := cache.Get(r.ctx, "dim_nothing", "1")
	assert.ErrorIs(t, err, dim.ErrNoTable)
	_, _, err = cache.Get(r.ctx, "dim_pair", "1")
	assert.ErrorContains(t, err, "its key is (A, B)")
	_, _, err = cache.Get(r.ctx, "dim_user", strings.Repeat("x", maxKeyBytes+1))
	assert.ErrorContains(t, err, "the limit is 65536")
}

var awkward = []string{
	"1", "01", "1 ", "a", "A", "a:b", "a_b", "ID:1", "{", "}", "{}", "{a}", "a}b{c}", "{}{a}", "*", "?", "[a]", `\`, `\"`, `"`, "'",
	"' OR '1'='1", "1; DROP TABLE DIM_USER --", "%", "line\nbreak\t\x01", "学员😀", "null", `","#dimflow":"1 DIM_USER"}`,
}

func awkwardValues(t *testing.T, b backend) {
	r := newRig(t, b, Index{"dim_user", []string{"city"}})
	cache := r.newCache(Config{})
	var keys [][]string
	for _, id := range awkward {
		keys = append(keys, []string{id})
	}
	for _, version := range []string{"old ", "new "} {
		var writes []dim.Write
		for _, id := range awkward {
			writes = append(writes, user(id, version+id, id))
		}
		r.write(writes...)
		rows, err := cache.GetMany(r.ctx, "dim_user", append(keys, []string{"\xff"}, []string{""}, []string{"a\x00b"}))
		require.NoError(t, err)
		assert.Equal(t, ",,", column(rows[len(keys):], "name"))
		assert.Zero(t, r.queries(func() {
			for i, id := range awkward {
				assert.Equal(t, version+id, rows[i].Get("name").String())
				assert.Equal(t, version+id, r.name(cache, id))
				assert.True(t, json.Valid([]byte(r.held(r.key(id)))))
			}
		}))
	}
	for _, id := range awkward {
		assert.Equal(t, id, r.ids(cache, map[string]string{"city": id}))
	}
	assert.Zero(t, cache.Stats().RedisErrors)
}

func collidingKeys(t *testing.T, b backend) {
	r := newRig(t, b)
	cache := r.newCache(Config{})
	left, right := []string{"1_B:2", "3"}, []string{"1", "2_B:3"}
	names := func() string {
		one, _, err := cache.Get(r.ctx, "dim_pair", left...)
		require.NoError(t, err)
		other, _, err := cache.Get(r.ctx, "dim_pair", right...)
		require.NoError(t, err)
		both, err := cache.GetMany(r.ctx, "dim_pair", [][]string{left, right})
		require.NoError(t, err)
		require.Equal(t, one.Get("name").String()+","+other.Get("name").String(), column(both, "name"))
		return column(both, "name")
	}
	r.write(upsert(pairs, "right", right[0], right[1]))
	for range 2 {
		assert.Equal(t, ",right", names(), "one key's mark is not the other's")
	}
	r.write(upsert(pairs, "left", left[0], left[1]))
	for range 2 {
		assert.Equal(t, "left,right", names())
	}
	assert.NotEmpty(t, r.held(r.space+"dim_pair:A:1_B:2_B:3"))
}

func batches(t *testing.T, b backend) {
	r := newRig(t, b)
	var writes []dim.Write
	var keys [][]string
	var want []string
	for id := range 1200 {
		text := strconv.Itoa(id * 7 % 1200)
		writes, keys, want = append(writes, user(text, "n"+text)), append(keys, []string{text}), append(want, "n"+text)
	}
	r.write(writes...)
	client := &tap{Client: r.client}
	cache := r.newCacheOn(client, Config{})
	getMany := func(keys [][]string, want []string) func() {
		return func() {
			rows, err := cache.GetMany(r.ctx, "dim_user", keys)
			require.NoError(t, err)
			assert.Equal(t, strings.Join(want, ","), column(rows, "name"))
		}
	}
	assert.Equal(t, 1, r.queries(getMany(keys[:100], want[:100])))
	assert.Equal(t, 1, r.queries(getMany(append(keys, []string{"none"}, keys[500]), append(want, "", want[500]))))
	eventually(t, "a read takes one trip, between two of the cache's own checks of Redis", func() bool {
		client.trips.Store(0)
		assert.Zero(t, r.queries(getMany(keys, want)))
		assert.Zero(t, r.queries(getMany(nil, nil)))
		return client.trips.Load() == 1
	})
}

func byOtherColumns(t *testing.T, b backend) {
	r := newRig(t, b, Index{"dim_user", []string{"level", "city"}})
	r.write(user("1", "Ann", "Rome", "2"), user("2", "Bo", "Rome", "2"), user("3", "Cy", "Oslo", "2"), upsert(pairs, "p", "1", "2"))
	cache := r.newCache(Config{})
	rome, oslo, lima := map[string]string{"city": "Rome", "LEVEL": "2"}, map[string]string{"city": "Oslo", "level": "2"}, map[string]string{"city": "Lima", "level": "2"}
	all := func() []string { return []string{r.ids(cache, rome), r.ids(cache, oslo), r.ids(cache, lima)} }
	assert.Equal(t, []string{"1,2", "3", ""}, all())
	assert.Zero(t, r.queries(func() { all() }))

	for _, writer := range []dim.Store{r.writer, r.newWriter(r.store, r.client, InvalidatorConfig{NoJavaReaders: true, Indexes: r.writer.config.Indexes})} {
		r.writeTo(writer, user("1", absent, "Lima"), user("2", absent, "Oslo")) // LEVEL is only in the store.
		assert.Equal(t, []string{"", "2,3", "1"}, all())
		r.writeTo(writer, user("1", "Ann", "Rome", "2"), user("2", "Bo", "Rome", "2"))
		assert.Equal(t, []string{"1,2", "3", ""}, all())
	}
	r.write(deleted(user("1")))
	assert.Equal(t, []string{"2", "3", ""}, all())

	assert.Equal(t, 2, r.queries(func() {
		for range 2 {
			assert.Equal(t, "3", r.ids(cache, map[string]string{"name": "Cy"}), "not declared, so never cached")
			assert.Equal(t, "3", r.ids(cache, map[string]string{"id": "3", "name": "Cy"}))
			assert.Empty(t, r.ids(cache, map[string]string{"id": "3", "name": "Bo"}))
		}
	}))
	rows, err := cache.Find(r.ctx, "dim_pair", map[string]string{"b": "2", "a": "1"})
	require.NoError(t, err)
	assert.Equal(t, "p", column(rows, "name"))
	assert.NotEmpty(t, r.held(r.space+"dim_pair:A:1_B:2"), "in the key's own order")

	_, err = cache.Find(r.ctx, "dim_user", map[string]string{"town": "Rome"})
	assert.ErrorContains(t, err, "no column TOWN")
	for _, where := range []map[string]string{nil, {"id": "1", "ID": "2"}} {
		_, err = cache.Find(r.ctx, "dim_user", where)
		assert.ErrorContains(t, err, "at least one column, and none twice")
	}
}

func typedRows(t *testing.T, b backend) {
	type typed struct {
		ID    string
		Price *big.Rat            `db:"name"`
		Since sql.Null[time.Time] `db:"city"`
		Level *int8
	}
	r := newRig(t, b)
	r.write(user("1", "200.10", "2022-02-21 08:00:01", "3"), user("null", "null", "null", null), user("3", null, null, "secret"))
	zone := time.FixedZone("east", 8*3600)
	table := NewTable[typed](r.newCache(Config{NullText: true, Location: zone}), "dim_user")
	want := typed{"1", big.NewRat(2001, 10), sql.Null[time.Time]{V: time.Date(2022, 2, 21, 8, 0, 1, 0, zone), Valid: true}, new(int8(3))}

	got, found, err := table.Get(r.ctx, "1")
	require.NoError(t, err)
	assert.True(t, found)
	assert.Equal(t, want, got)
	_, found, err = table.Get(r.ctx, "2")
	require.NoError(t, err)
	assert.False(t, found)
	many, err := table.GetMany(r.ctx, [][]string{{"null"}, {"2"}, {"1"}})
	require.NoError(t, err)
	assert.Equal(t, []*typed{{ID: "null"}, nil, &want}, many)
	matches, err := table.Find(r.ctx, map[string]string{"level": "3"})
	require.NoError(t, err)
	assert.Equal(t, []typed{want}, matches)

	_, found, err = table.Get(r.ctx, "3")
	require.ErrorContains(t, err, "column LEVEL into field Level")
	assert.NotContains(t, err.Error(), "secret")
	assert.False(t, found)
	assert.Equal(t, "null", r.name(r.newCache(Config{}), "null"), "the entry keeps the store's text")
}

func javaFormat(t *testing.T, b backend) {
	r := newRig(t, b)
	r.write(user("7", "学员", null, "2"))
	cache := r.newCache(Config{Lifetime: 24 * time.Hour})
	r.set(r.key("7"), `{"ID":"7","NAME":"filled by Java, unguarded"}`)
	r.set(r.key("8"), `{"ID":"8","NAME":"deleted since"}`)
	assert.Equal(t, "学员", r.name(cache, "7"))
	assert.Equal(t, `{"ID":"7","NAME":"学员","LEVEL":"2",`+r.stamp(), r.held(r.key("7")))
	assert.InDelta(t, 22.7, r.lifetime(r.key("7")).Hours(), 1.3)
	assert.Empty(t, r.held(sideKey(r.key("7"))))

	assert.Equal(t, absent, r.name(cache, "8"))
	assert.Empty(t, r.held(r.key("8")), "Java would take any value for a row")
	assert.InDelta(t, 15, r.lifetime("lease:{"+r.key("8")+"}").Seconds(), 15)

	r.set(r.space+"dim_user:id:7", `{"ID":"7"}`)
	r.write(user("7", "Bo"))
	assert.Empty(t, r.held(r.key("7"))+r.held(r.space+"dim_user:id:7"))
}

func otherLayouts(t *testing.T, b backend) {
	r := newRig(t, b)
	for layout, key := range map[string]string{"[*]:{TABLE}:{value}": "[*]:DIM_USER:7", "{table}/{column}={value}": "dim_user/id=7"} {
		layout := KeyLayout(r.space + layout)
		writer, cache := r.newWriter(r.store, r.client, InvalidatorConfig{KeyLayout: layout}), r.newCache(Config{KeyLayout: layout})
		_, err := writer.Define(r.ctx, users) // A writer clears a new layout's keys at its start, which must come before the entries.
		require.NoError(t, err)
		for _, name := range []string{"Ann", "Bo"} {
			r.writeTo(writer, user("7", name))
			assert.Equal(t, name, r.name(cache, "7"))
			assert.Contains(t, r.held(r.space+key), name)
		}
		require.NoError(t, writer.Truncate(r.ctx, users.Name))
		assert.Equal(t, absent, r.name(cache, "7"))
	}
}

func explicitInvalidation(t *testing.T, b backend) {
	r := newRig(t, b, Index{"dim_user", []string{"city"}})
	cache := r.newCache(Config{})
	rome := map[string]string{"city": "Rome"}
	r.write(user("1", "Ann", "Oslo"))
	assert.Equal(t, "Ann"+absent, r.name(cache, "1")+r.name(cache, "2")+r.ids(cache, rome))

	r.writeTo(r.store, user("1", "Anna", "Rome"), user("2", "Bo"))
	require.NoError(t, cache.Direct().Invalidate(r.ctx, "dim_user", "1"))
	assert.Equal(t, "Anna"+absent+"1", r.name(cache, "1")+r.name(cache, "2")+r.ids(cache, rome))
	require.NoError(t, cache.InvalidateTable(r.ctx, "DIM_USER"))
	assert.Empty(t, r.held(r.key("1")))
	assert.Equal(t, "Bo", r.name(cache, "2"))
}

func inspection(t *testing.T, b backend) {
	r := newRig(t, b)
	cache := r.newCache(Config{})
	r.write(user("1", "Ann"))
	r.name(cache, "1")
	r.name(cache, "9")
	r.set(r.space+"dim_user:id:1", `{"name":"Java's", "ID":1, "CITY":null, "OTHER":"x"}`)
	r.set(r.key("2"), `{"ID":`)
	r.set(r.key("3"), `{"ID":"4"}`)
	r.set(r.space+"dim_user:NAME:Eve", `{"ID":"5","NAME":"Eve"}`)
	r.set(r.space+"dim_user:NAME:Fay", `[]`)
	r.set(r.space+"dim_pair:a:1_b:2", `{"A":"1","B":"2"}`)
	describe := func(entries []dim.CacheEntry) (lines []string) {
		for _, e := range entries {
			lines = append(lines, strings.TrimPrefix(e.RedisKey, r.space)+" "+strings.Join(e.Key, "|")+" "+string(e.Row.AppendJSON(nil)))
		}
		return lines
	}
	want := []string{
		`dim_user:ID:1 1 {"ID":"1","NAME":"Ann","CITY":null,"LEVEL":null}`,
		`dim_user:id:1 1 {"ID":"1","NAME":"Java's","CITY":null,"LEVEL":null}`,
		`dim_user:ID:2 2 {}`,
		`dim_user:ID:3 3 {"ID":"4","NAME":null,"CITY":null,"LEVEL":null}`,
		`dim_user:NAME:Eve 5 {"ID":"5","NAME":"Eve","CITY":null,"LEVEL":null}`,
		`dim_user:NAME:Fay  {}`,
	}
	var walked []dim.CacheEntry
	walk := func(page []dim.CacheEntry) error { walked = append(walked, page...); return r.ctx.Err() }
	assert.Zero(t, r.queries(func() {
		require.NoError(t, cache.Walk(r.ctx, "dim_pair", walk))
		assert.Equal(t, []string{`dim_pair:a:1_b:2 1|2 {"NAME":null,"A":"1","B":"2"}`}, describe(walked))
		walked = nil
		require.NoError(t, cache.Walk(r.ctx, "dim_user", walk))
		assert.ElementsMatch(t, want, describe(walked))
	}))
	r.do("DEL", r.key("3"))
	r.set(r.space+"dim_user:NAME:Eve", `{"ID":"6","NAME":"Eve"}`)
	again, err := cache.Reread(r.ctx, "dim_user", walked)
	require.NoError(t, err)
	assert.ElementsMatch(t, append(want[:3:3], want[5], `dim_user:NAME:Eve 6 {"ID":"6","NAME":"Eve","CITY":null,"LEVEL":null}`), describe(again))

	require.NoError(t, cache.Evict(r.ctx, walked))
	walked = nil
	require.NoError(t, cache.Walk(r.ctx, "dim_user", walk))
	assert.Empty(t, walked)
}
