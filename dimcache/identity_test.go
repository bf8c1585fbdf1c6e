package dimcache

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/store/ledgertable"
)

// beside returns a rig with the same Redis and keys, and a store that no Invalidator has written.
func (r *rig) beside(writes ...dim.Write) *rig {
	other := *r
	other.store = newSQLite(r.t)
	other.spy = &spy{Store: other.store}
	_, err := other.store.Define(r.ctx, users)
	require.NoError(r.t, err)
	r.writeTo(other.store, writes...)
	return &other
}

func twoStores(t *testing.T, b backend) {
	r := newRig(t, b, byCity)
	r.write(before...)
	other := r.beside(after...)
	for _, config := range []Config{{}, {LocalBytes: 1 << 20}} {
		ours, theirs := r.dial(b.redis, config), other.dial(b.redis, config)
		for range 3 {
			r.warm(seenBefore, ours)
			assert.Equal(t, seenAfter, other.seen(theirs))
		}
		assert.Equal(t, 1, other.queries(func() { other.ids(theirs, inRome) }), "no writer keeps the other store's index true")
	}
}

func TestStoresWithNoIdentityAreKnownByTheirPlaces(t *testing.T) {
	r := newRig(t, singleBackend(t))
	one, two := r.beside(before...), r.beside(after...)
	reader := func(r *rig) *Cache {
		return openCache(t, r.store, r.client, r.forTests(Config{}))
	}
	assert.Equal(t, seenBefore, r.seen(reader(one)))
	assert.Equal(t, seenAfter, r.seen(reader(two)))
	second := reader(two)
	assert.Equal(t, "Anna", r.name(second, "1"))
	assert.Zero(t, second.Stats().Misses, "readers of one store share entries")
}

func TestAStoreGainsAnIdentityWhileReadersRun(t *testing.T) {
	t.Parallel()
	r := newRig(t, singleBackend(t)).beside(before...)
	early := r.dial(r.redis, Config{LocalBytes: 1 << 20})
	assert.Equal(t, seenBefore, r.seen(early))
	r.restartWriter()
	r.write(after...)
	late := r.newCache(Config{})
	eventually(t, "both readers hit the same entries", func() bool {
		return r.queries(func() { r.seen(late); r.seen(early); r.seen(late) }) == 0
	})
	assert.Equal(t, seenAfter, r.seen(early))
}

// closedLedger fails each read of the ledger.
type closedLedger struct {
	dim.Store
	err *atomic.Pointer[error]
}

func (s closedLedger) Find(ctx context.Context, table string, by []string, values [][]string) ([]cdc.Row, error) {
	if err := *s.err.Load(); err != nil && table == ledgertable.Table.Name {
		return nil, err
	}
	return s.Store.Find(ctx, table, by, values)
}

func TestALedgerThatCannotBeRead(t *testing.T) {
	r := newRig(t, singleBackend(t))
	r.write(user("1", "Ann"))
	store := closedLedger{r.store, new(atomic.Pointer[error])}
	fail := func(err error) { store.err.Store(&err) }
	cache, outage := openCache(t, store, r.client, r.forTests(Config{})), cdc.Retryable(errors.New("down"))

	fail(outage)
	_, _, err := cache.Get(r.ctx, "dim_user", "1")
	assert.ErrorIs(t, err, outage)
	fail(nil)
	r.name(cache, "1")
	fail(outage)
	cache.refreshIdentity(r.ctx)
	r.name(cache, "1")
	assert.EqualValues(t, 1, cache.Stats().Hits, "the last identity stands")

	fail(errors.New("denied"))
	denied := openCache(t, store, r.client, r.forTests(Config{}))
	assert.Equal(t, "AnnAnn", r.name(denied, "1")+r.name(denied, "1"))
	assert.Equal(t, Stats{Hits: 1, Misses: 1, StoreQueries: 1}, denied.Stats())
}

func TestAWriterThatIsSlowToStartIsNotTakenForAnotherStores(t *testing.T) {
	r := newRig(t, singleBackend(t))
	store, config := newSQLite(t), InvalidatorConfig{KeyLayout: "slow" + r.layout()}
	slow := r.newWriter(store, r.client, config)
	slow.upkeep(r.ctx, false)
	_, err := slow.Define(r.ctx, users)
	require.NoError(t, err)
	second := r.newWriter(store, r.client, config)
	second.upkeep(r.ctx, false)
	assert.Zero(t, second.Stats().OtherStores)
}

func TestWritersOfTwoStoresAreReported(t *testing.T) {
	t.Parallel()
	r := newRig(t, singleBackend(t))
	var log bytes.Buffer
	twin := r.newWriter(r.store, r.client, InvalidatorConfig{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	apart := r.newWriter(r.beside().store, r.client, InvalidatorConfig{KeyLayout: "other" + r.layout()})
	_, err := apart.Define(r.ctx, users)
	require.NoError(t, err)
	for range 2 {
		for _, writer := range []*Invalidator{r.writer, twin, apart} {
			writer.upkeep(r.ctx, false)
			assert.Zero(t, writer.Stats().OtherStores)
		}
	}

	other := r.beside()
	other.restartWriter()
	assert.EqualValues(t, 1, other.writer.Stats().OtherStores, "at its start")
	eventually(t, "each instance reports", func() bool { return r.writer.Stats().OtherStores == 1 && twin.Stats().OtherStores == 1 })
	require.NoError(t, other.writer.Close())
	eventually(t, "the report ends", func() bool { return twin.Stats().OtherStores == 0 })
	require.NoError(t, twin.Close())
	assert.Contains(t, log.String(), "its own key layout")
	assert.NotContains(t, strings.ToLower(log.String()), "cannot")
}
