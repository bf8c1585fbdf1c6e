package dimcache

import (
	"encoding/json"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
)

// The first format names neither a store nor a life, so its entries are misses.
// Its readers share one Redis with ours during an upgrade, so a write must clear
// them all. The fixture's keys are fixed, so it needs its own Redis.
func TestFirstFormatStillWorks(t *testing.T) {
	data, err := os.ReadFile("testdata/v1.json")
	require.NoError(t, err)
	var fixture map[string]string
	require.NoError(t, json.Unmarshal(data, &fixture))
	r := newRig(t, backend{startNode(t).URL("redis"), newSQLite(t)})
	r.space = "dim:"
	plant := func() {
		for key, value := range fixture {
			r.set(key, value)
		}
	}
	writes := []dim.Write{user("7", "Ann", "Rome"), user("8", "Bo", "Rome"), user("}", "Cy"), upsert(pairs, "p", "1", "22")}
	r.writeTo(r.store, writes...)
	plant()
	cache := r.newCache(Config{})
	assert.Equal(t, "AnnBoCy7,8", r.name(cache, "7")+r.name(cache, "8")+r.name(cache, "}")+r.ids(cache, map[string]string{"city": "Rome"}))
	assert.Zero(t, cache.Stats().Garbled)

	plant()
	r.writeTo(r.newWriter(r.store, r.client, InvalidatorConfig{Indexes: Indexes{{"dim_user", []string{"city"}}}}), writes...)
	for key, value := range fixture {
		if strings.HasPrefix(key, publicationPrefix) {
			assert.NotEqual(t, value, r.held(key))
		} else {
			assert.Empty(t, r.held(key), key)
		}
	}
}

func TestSideKeysShareTheSlot(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		key := []byte("k")
		for range random.IntN(8) {
			key = append(key, "{}ab:"[random.IntN(5)])
		}
		side := sideKey(string(key))
		require.Equal(t, slotOf(string(key)), slotOf(side), side)
		require.Equal(t, string(key), dataKey(side))
	}
}

const anyStamp = `"#dimflow":"2 DIM_USER x"}`

func stateOf(table dim.Table) *tableState {
	t := &tableState{key: table.Key}
	t.shape.Store(newShape(table))
	return t
}

func TestEntryInAnotherColumnOrder(t *testing.T) {
	row := stateOf(users).decode(`{"LEVEL":"2","NAME":"","ID":"7",`+anyStamp, anyStamp, []string{"7"})
	assert.Equal(t, `{"ID":"7","NAME":"","CITY":null,"LEVEL":"2"}`, string(row.AppendJSON(nil)))
}

func FuzzEntry(f *testing.F) {
	for _, text := range awkward {
		f.Add(text, `"ID":"1","NAME":"`+text+`",`)
	}
	table := stateOf(users)
	f.Fuzz(func(t *testing.T, id, name string) {
		table.decode("{"+name+anyStamp, anyStamp, []string{id}) // Any text may be in Redis.

		row := user(id, name, null, id).Row
		entry := newShape(users).encode(row, anyStamp)
		same := func(got cdc.Row) { require.Equal(t, row.AppendJSON(nil), got.AppendJSON(nil)) }
		same(table.decode(entry, anyStamp, []string{id}))
		require.True(t, table.decode(entry, anyStamp, []string{id + "x"}).IsZero())
		if utf8.ValidString(id) && utf8.ValidString(name) {
			same(parseAnyEntry(row.Table(), entry))
		}
	})
}
