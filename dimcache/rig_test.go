package dimcache

import (
	"cmp"
	"context"
	"database/sql"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/cdc/sqlsink"
	"github.com/dimflow/dimflow/internal/testenv"
)

func TestMain(m *testing.M) { testenv.MainWithRedis(m) }

// patient is a wait that holds on a loaded machine.
const patient = time.Minute

// backend is a Redis and a store for the suite to run on.
type backend struct {
	redis *url.URL
	store dim.Store
}

func singleBackend(t testing.TB) backend { return backend{testenv.Redis(t), newSQLite(t)} }

func newSQLite(t testing.TB) dim.Store {
	db, err := sql.Open("sqlite", filepath.Join(t.TempDir(), "dim.db"))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	store, err := sqlsink.NewSQLiteStore(db, sqlsink.StoreConfig{})
	require.NoError(t, err)
	return store
}

func connect(t testing.TB, address *url.URL, adjust ...func(*rueidis.ClientOption)) rueidis.Client {
	option := rueidis.MustParseURL(address.String())
	option.Dialer.Timeout = patient
	for _, f := range adjust {
		f(&option)
	}
	client, err := rueidis.NewClient(option)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

// The suite's tables. Tests share them, since DDL is slow in Phoenix, and each
// has a key layout of its own.
var (
	users = dim.Table{Name: "DIM_USER", Columns: []string{"ID", "NAME", "CITY", "LEVEL"}, Key: []string{"ID"}}
	pairs = dim.Table{Name: "DIM_PAIR", Columns: []string{"NAME", "A", "B"}, Key: []string{"A", "B"}}
)

// rig is one test's writer and readers.
type rig struct {
	backend
	t       *testing.T
	ctx     context.Context
	client  rueidis.Client
	spy     *spy
	writer  *Invalidator
	writers []*Invalidator // all that newWriter made
	space   string         // what all of the test's data keys start with
}

func newRig(t *testing.T, b backend, indexes ...Index) *rig {
	r := &rig{backend: b, t: t, ctx: t.Context(), client: connect(t, b.redis), spy: &spy{Store: b.store}, space: testenv.Name("dim") + ":"}
	r.writer = r.newWriter(b.store, r.client, InvalidatorConfig{Indexes: indexes})
	for _, table := range []dim.Table{users, pairs} {
		_, err := r.writer.Define(r.ctx, table)
		require.NoError(t, err)
		require.NoError(t, b.store.Truncate(r.ctx, table.Name))
	}
	return r
}

func (r *rig) layout() KeyLayout { return KeyLayout(r.space + "{table}:{COLUMN}:{value}") }

func (r *rig) newWriter(store dim.Store, client rueidis.Client, config InvalidatorConfig) *Invalidator {
	config.KeyLayout, config.RedisTimeout = cmp.Or(config.KeyLayout, r.layout()), cmp.Or(config.RedisTimeout, patient)
	config.SecondDelete = cmp.Or(config.SecondDelete, -1) // Tests plant Java's entries.
	writer, err := NewInvalidator(store, client, config)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { require.NoError(r.t, writer.Close()) })
	r.writers = append(r.writers, writer)
	return writer
}

func (r *rig) newCache(config Config) *Cache { return r.newCacheOn(r.client, config) }

func (r *rig) newCacheOn(client rueidis.Client, config Config) *Cache {
	return openCache(r.t, r.spy, client, r.forTests(config))
}

func (r *rig) dial(address *url.URL, config Config) *Cache {
	return dialCache(r.t, r.spy, address, r.forTests(config))
}

func (r *rig) forTests(config Config) Config {
	config.KeyLayout, config.RedisTimeout = cmp.Or(config.KeyLayout, r.layout()), cmp.Or(config.RedisTimeout, patient)
	config.Lease, config.Lifetime = cmp.Or(config.Lease, 2*patient), cmp.Or(config.Lifetime, 10*time.Minute)
	return config
}

func dialCache(t testing.TB, store dim.Finder, address *url.URL, config Config) *Cache {
	cache, err := Dial(store, rueidis.MustParseURL(address.String()), config)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, cache.Close()) })
	return cache
}

func openCache(t testing.TB, store dim.Finder, client rueidis.Client, config Config) *Cache {
	cache, err := New(store, client, config)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, cache.Close()) })
	return cache
}

// Texts that stand for values in upsert.
const (
	null   = "<null>"
	absent = "<absent>"
)

func upsert(table dim.Table, texts ...string) dim.Write {
	values := make([]cdc.Value, len(texts))
	for i, text := range texts {
		if text == null {
			values[i] = cdc.Null()
		} else if text != absent {
			values[i] = cdc.Text(text)
		}
	}
	return dim.Write{Row: cdc.NewRow(table.Layout(), values...)}
}

func user(texts ...string) dim.Write { return upsert(users, texts...) }

func deleted(w dim.Write) dim.Write { return dim.Write{Row: w.Row, Delete: true} }

func (r *rig) write(writes ...dim.Write) { r.t.Helper(); r.writeTo(r.writer, writes...) }

func (r *rig) writeTo(store dim.Store, writes ...dim.Write) {
	r.t.Helper()
	refusals, err := store.Apply(r.ctx, writes)
	require.NoError(r.t, err)
	require.Empty(r.t, refusals)
}

// name returns the user's name, or absent.
func (r *rig) name(cache *Cache, id string) string {
	r.t.Helper()
	row, found, err := cache.Get(r.ctx, "dim_user", id)
	require.NoError(r.t, err)
	require.Equal(r.t, found, !row.IsZero())
	if !found {
		return absent
	}
	return row.Get("name").String()
}

// ids returns the ids of the users that meet a condition, joined by commas.
func (r *rig) ids(cache *Cache, where map[string]string) string {
	r.t.Helper()
	rows, err := cache.Find(r.ctx, "dim_user", where)
	require.NoError(r.t, err)
	return column(rows, "id")
}

func column(rows []cdc.Row, name string) string {
	texts := make([]string, len(rows))
	for i, row := range rows {
		texts[i] = row.Get(name).String()
	}
	return strings.Join(texts, ",")
}

func (r *rig) key(id string) string { return r.space + "dim_user:ID:" + id }

// stamp returns what the entries of dim_user now end with.
func (r *rig) stamp() string {
	r.write(user("stamp"))
	r.name(r.newCache(Config{}), "stamp")
	defer r.write(deleted(user("stamp")))
	return stampIn(r.held(r.key("stamp")))
}

func stampIn(entry string) string { return entry[max(0, strings.Index(entry, stampLabel)):] }

// held returns what Redis has under a key, or "".
func (r *rig) held(key string) string {
	r.t.Helper()
	values, err := newServer(r.client, patient).get(r.ctx, []string{key})
	require.NoError(r.t, err)
	return values[0]
}

func (r *rig) do(verb, key string, args ...string) rueidis.RedisResult {
	r.t.Helper()
	result := r.client.Do(r.ctx, r.client.B().Arbitrary(verb).Keys(key).Args(args...).Build())
	require.NoError(r.t, result.Error())
	return result
}

func (r *rig) set(key, value string) { r.t.Helper(); r.do("SET", key, value, "EX", "600") }

func (r *rig) lifetime(key string) time.Duration {
	ms, err := r.do("PTTL", key).AsInt64()
	require.NoError(r.t, err)
	return time.Duration(ms) * time.Millisecond
}

// queries returns how often f made the readers query the store.
func (r *rig) queries(f func()) int {
	before := r.spy.finds.Load()
	f()
	return int(r.spy.finds.Load() - before)
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patient); !condition(); time.Sleep(2 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "gave up waiting until %s", what)
	}
}

// spy counts the readers' queries, and can hold or fail each after it has read.
type spy struct {
	dim.Store
	finds atomic.Int64
	after atomic.Pointer[func(context.Context) error]
}

func (s *spy) Find(ctx context.Context, table string, by []string, values [][]string) ([]cdc.Row, error) {
	if dim.IsOwnTable(table) {
		return s.Store.Find(ctx, table, by, values)
	}
	s.finds.Add(1)
	rows, err := s.Store.Find(ctx, table, by, values)
	if after := s.after.Load(); err == nil && after != nil {
		err = (*after)(ctx)
	}
	return rows, err
}

func (s *spy) afterFind(f func(context.Context) error) { s.after.Store(&f) }

// holdNext starts lookup, and returns once its query has read the store. The
// answer stays on its way until finish, which waits for the lookup.
func (r *rig) holdNext(lookup func()) (finish func()) {
	read, release := make(chan struct{}), make(chan struct{})
	r.spy.afterFind(func(ctx context.Context) error {
		r.spy.after.Store(nil)
		close(read)
		select {
		case <-release:
		case <-ctx.Done():
		}
		return ctx.Err()
	})
	var running sync.WaitGroup
	running.Go(lookup)
	<-read
	return func() { close(release); running.Wait() }
}

// tap sees, and may replace, each command that a client sends.
type tap struct {
	rueidis.Client
	trips   atomic.Int64
	rewrite func(rueidis.Completed) rueidis.Completed
}

func (c *tap) DoMulti(ctx context.Context, commands ...rueidis.Completed) []rueidis.RedisResult {
	c.trips.Add(1)
	for i := range commands {
		if c.rewrite != nil {
			commands[i] = c.rewrite(commands[i])
		}
	}
	return c.Client.DoMulti(ctx, commands...)
}
