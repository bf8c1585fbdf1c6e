package dimcache

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/store/ledgertable"
	"github.com/dimflow/dimflow/internal/testenv"
)

// interrupted does what it is asked, and then returns what after does.
type interrupted struct {
	dim.Store
	after func() error
}

func (s interrupted) Apply(ctx context.Context, writes []dim.Write) ([]dim.Refusal, error) {
	refusals, err := s.Store.Apply(ctx, writes)
	return refusals, errors.Join(err, s.after())
}

func (s interrupted) Define(ctx context.Context, table dim.Table) (dim.Table, error) {
	stored, err := s.Store.Define(ctx, table)
	return stored, errors.Join(err, s.after())
}

func (s interrupted) Truncate(ctx context.Context, table string) error {
	return errors.Join(s.Store.Truncate(ctx, table), s.after())
}

func failedWrite(t *testing.T, b backend) {
	r := newRig(t, b)
	cache := r.newCache(Config{})
	cancelledAtTheEnd := func() (context.Context, dim.Store) {
		ctx, cancel := context.WithCancel(r.ctx)
		t.Cleanup(cancel)
		return ctx, r.newWriter(interrupted{r.store, func() error { cancel(); return ctx.Err() }}, r.client, InvalidatorConfig{})
	}
	r.write(user("1", "Ann"))
	r.name(cache, "1")
	ctx, writer := cancelledAtTheEnd()
	_, err := writer.Apply(ctx, []dim.Write{user("1", "Bo")})
	assert.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, "Bo", r.name(cache, "1"))

	ctx, writer = cancelledAtTheEnd()
	assert.ErrorIs(t, writer.Truncate(ctx, users.Name), context.Canceled)
	assert.Equal(t, absent, r.name(cache, "1"))

	refusals, err := r.writer.Apply(r.ctx, []dim.Write{user(null, "no key"), user("1", "Cy")})
	require.NoError(t, err)
	assert.Len(t, refusals, 1)
	assert.Equal(t, "Cy", r.name(cache, "1"))
}

func truncation(t *testing.T, b backend) {
	r := newRig(t, b, Index{"dim_user", []string{"city"}})
	cache, rome := r.newCache(Config{}), map[string]string{"city": "Rome"}
	r.write(user("1", "Ann", "Rome"), user("2", "Bo"), user("{3}", "Cy"))
	assert.Equal(t, "1", r.ids(cache, rome))
	r.set(r.space+"dim_user:name:Ann", "{}")
	r.set(r.space+"dim_user_2:ID:1", "another table's")
	finishPlain := r.holdNext(func() { r.name(cache, "2") })
	finishBraced := r.holdNext(func() { r.name(cache, "{3}") })

	require.NoError(t, r.writer.Truncate(r.ctx, "dim_user"))
	finishPlain()
	finishBraced()
	assert.Equal(t, absent+absent+absent, r.name(cache, "1")+r.name(cache, "2")+r.name(cache, "{3}")+r.ids(cache, rome))
	assert.Empty(t, r.held(r.space+"dim_user:name:Ann"))
	assert.NotEmpty(t, r.held(r.space+"dim_user_2:ID:1"))
}

func newColumn(t *testing.T, b backend) {
	r := newRig(t, b)
	narrow := dim.Table{Name: strings.ToUpper(testenv.Name("dim")), Columns: []string{"ID", "NAME"}, Key: []string{"ID"}}
	wide := narrow
	wide.Columns = append(slices.Clone(narrow.Columns), "AGE")
	clearings := func(writer *Invalidator, table dim.Table) int64 {
		before := writer.Stats().Sweeps
		_, err := writer.Define(r.ctx, table)
		require.NoError(t, err)
		return writer.Stats().Sweeps - before
	}
	get := func(cache *Cache) string {
		row, _, err := cache.Get(r.ctx, narrow.Name, "1")
		require.NoError(t, err)
		return string(row.AppendJSON(nil))
	}
	key := r.space + strings.ToLower(narrow.Name) + ":ID:1"
	first, second := r.newCache(Config{}), r.newCache(Config{})
	assert.EqualValues(t, 1, clearings(r.writer, narrow), "a table of that name may have been dropped")
	r.write(upsert(narrow, "1", "Ann"))
	assert.Equal(t, get(first), get(second))

	assert.Zero(t, clearings(r.writer, narrow))
	assert.Zero(t, clearings(r.newWriter(r.store, r.client, InvalidatorConfig{}), narrow), "nor after a restart")
	assert.NotEmpty(t, r.held(key))
	assert.EqualValues(t, 1, clearings(r.writer, wide))
	assert.Empty(t, r.held(key))

	r.write(upsert(wide, "1", "Ann", "30"))
	for _, cache := range []*Cache{first, second} {
		assert.Equal(t, `{"ID":"1","NAME":"Ann","AGE":"30"}`, get(cache))
	}
	assert.Zero(t, r.queries(func() { get(first); get(second) }))
	assert.EqualValues(t, 1, clearings(r.writer, narrow), "a column taken out of the rule")
}

func clearingAfterCrash(t *testing.T, b backend) {
	r := newRig(t, b)
	table := dim.Table{Name: strings.ToUpper(testenv.Name("dim")), Columns: []string{"ID"}, Key: []string{"ID"}}
	key := r.space + strings.ToLower(table.Name) + ":ID:1"
	r.set(key, "{}")
	crash := errors.New("died after the DDL")
	_, err := r.newWriter(interrupted{r.store, func() error { return crash }}, r.client, InvalidatorConfig{}).Define(r.ctx, table)
	require.ErrorIs(t, err, crash)

	restarted := r.newWriter(r.store, r.client, InvalidatorConfig{})
	for range 2 {
		_, err = restarted.Define(r.ctx, table)
		require.NoError(t, err)
	}
	assert.Empty(t, r.held(key))
	assert.EqualValues(t, 1, restarted.Stats().Sweeps)
}

func javaKeysOnOtherColumns(t *testing.T, b backend) {
	r := newRig(t, b, Index{"dim_user", []string{"Name"}}, Index{"DIM_USER", []string{"level", "city"}})
	clears := func(w dim.Write, keys ...string) {
		t.Helper()
		for _, key := range append(keys, "NAME:other") {
			r.set(r.space+"dim_user:"+key, "{}")
		}
		r.write(w)
		for _, key := range keys {
			assert.Empty(t, r.held(r.space+"dim_user:"+key), key)
		}
		assert.NotEmpty(t, r.held(r.space+"dim_user:NAME:other"))
	}
	clears(user("1", "Ann", "Rome", "2"), "NAME:Ann", "name:Ann", "Name:Ann", "LEVEL:2_CITY:Rome")
	clears(user("1", "Bo", "Rome", "2"), "NAME:Ann", "NAME:Bo", "level:2_city:Rome")
	clears(user("1", absent, "Oslo"), "NAME:Bo", "LEVEL:2_CITY:Rome", "LEVEL:2_CITY:Oslo")
	clears(deleted(user("1")), "name:Bo", "LEVEL:2_CITY:Oslo")
}

func publications(t *testing.T, b backend) {
	r := newRig(t, b, Index{"dim_user", []string{"city"}})
	cache, rome := r.newCache(Config{}), map[string]string{"city": "Rome"}
	publication := publicationPrefix + r.space + "dim_user:"
	cached := func(want string) {
		t.Helper()
		assert.Equal(t, want, r.ids(cache, rome))
		assert.Zero(t, r.queries(func() { assert.Equal(t, want, r.ids(cache, rome)) }))
	}
	r.write(user("1", "Ann", "Rome"))
	cached("1")

	// Writers that do not clear this index, as in a rolling change of the flags.
	r.writeTo(r.newWriter(r.store, r.client, InvalidatorConfig{}), user("2", "Bo", "Rome"))
	assert.Equal(t, "1,2", r.ids(cache, rome))
	r.write(user("9", "elsewhere", "Oslo"))
	cached("1,2")
	r.writeTo(r.newWriter(r.store, r.client, InvalidatorConfig{Indexes: Indexes{{"dim_user", []string{"name"}}}}), user("3", "Cy", "Rome"))
	r.write(user("9", "elsewhere", "Oslo"))
	cached("1,2,3")

	r.do("DEL", publication)
	assert.Equal(t, "1,2,3", r.ids(cache, rome))
	eventually(t, "the idle writer publishes again", func() bool { return r.held(publication) != "" })
	cached("1,2,3")

	list := indexKey(r.space+"dim_user:", "CITY", []string{"Rome"})
	r.set(list, `{"keys":[[]],`+stampIn(r.held(list)))
	cached("1,2,3")
}

func secondDelete(t *testing.T, b backend) {
	r := newRig(t, b)
	cache, java := r.newCache(Config{}), r.space+"dim_user:id:1"
	for name, c := range map[string]struct {
		room  int
		write func(*Invalidator)
	}{
		"by key":       {maxWaitingBytes, func(w *Invalidator) { r.writeTo(w, user("1", "new")) }},
		"with no room": {0, func(w *Invalidator) { r.writeTo(w, user("1", "new")) }},
		"a truncate":   {maxWaitingBytes, func(w *Invalidator) { require.NoError(t, w.Truncate(r.ctx, users.Name)); r.write(user("1", "new")) }},
	} {
		// A fill can come after the second delete on a loaded machine, so try again.
		eventually(t, "a late fill by Java is deleted: "+name, func() bool {
			writer := r.newWriter(r.store, r.client, InvalidatorConfig{SecondDelete: 200 * time.Millisecond})
			writer.second.room = c.room
			c.write(writer)
			r.set(java, `{"NAME":"old"}`)
			r.name(cache, "1")
			require.NoError(t, writer.Close())
			assert.Equal(t, c.room, writer.second.room)
			return r.held(java) == ""
		})
		assert.NotEmpty(t, r.held(r.key("1")), "Go's entry is spared")
	}
}

func TestSecondDeleteIsOnByDefault(t *testing.T) {
	r := newRig(t, singleBackend(t))
	for _, c := range []struct {
		config InvalidatorConfig
		on     bool
	}{{InvalidatorConfig{}, true}, {InvalidatorConfig{NoJavaReaders: true}, false}, {InvalidatorConfig{SecondDelete: -1}, false}} {
		c.config.KeyLayout = r.layout()
		writer, err := NewInvalidator(r.store, r.client, c.config)
		require.NoError(t, err)
		assert.Equal(t, c.on, writer.second != nil)
		if c.on {
			eventually(t, "a late fill by Java is deleted, with no Close", func() bool {
				r.writeTo(writer, user("1", "new"))
				r.set(r.key("1"), `{"NAME":"old"}`)
				time.Sleep(defaultSecondDelete * 5 / 4)
				return r.held(r.key("1")) == ""
			})
		}
		require.NoError(t, writer.Close())
	}
}

// fenceSpy notes the fence of each Apply.
type fenceSpy struct {
	dim.Store
	seen *[]*dim.Fence
}

func (s fenceSpy) Apply(ctx context.Context, writes []dim.Write) ([]dim.Refusal, error) {
	*s.seen = append(*s.seen, dim.FenceOf(ctx))
	return s.Store.Apply(context.WithoutCancel(dim.WithFence(ctx, nil)), writes)
}

func TestOwnTablesPassStraightToTheStore(t *testing.T) {
	r := newRig(t, singleBackend(t))
	var seen []*dim.Fence
	client, fence := &tap{Client: r.client}, &dim.Fence{Shares: []string{"job"}}
	writer, ctx := r.newWriter(fenceSpy{r.store, &seen}, client, InvalidatorConfig{}), dim.WithFence(r.ctx, fence)
	require.NoError(t, writer.Close()) // Its upkeep would call Redis.
	_, err := writer.Define(ctx, ledgertable.Table)
	require.NoError(t, err)
	for _, writes := range [][]dim.Write{nil, {ledgertable.Put("a", "b")}} {
		_, err = writer.Apply(ctx, writes)
		require.NoError(t, err)
	}
	require.NoError(t, writer.Truncate(r.ctx, ledgertable.Table.Name))
	assert.Zero(t, client.trips.Load())
	assert.Zero(t, writer.Stats())

	_, err = writer.Apply(ctx, []dim.Write{ledgertable.Put("a", "b"), user("1", "Ann")})
	require.NoError(t, err)
	assert.EqualValues(t, 1, writer.Stats().Rows)
	assert.Equal(t, []*dim.Fence{fence, fence, fence}, seen)
}
