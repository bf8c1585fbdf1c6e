package storetest

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
)

func (s suite) empty(t *testing.T) (items, pairs *cdc.Table) {
	require.NoError(t, s.store.Truncate(t.Context(), "items"))
	require.NoError(t, s.store.Truncate(t.Context(), Pairs.Name))
	return Items.Layout(), Pairs.Layout()
}

func (s suite) upsertPatchDelete(t *testing.T) {
	items, pairs := s.empty(t)
	Apply(t, s.store)
	Apply(t, s.store, Upsert(items, "a", "1", "x"), Upsert(pairs, "o", "v", "k", "n"), Upsert(items, "b", "2", "y"),
		Upsert(items, "c", "3", "z"), Upsert(items, "d", "4", "w"), Upsert(pairs, "p", "v", "k", "n"))
	Apply(t, s.store, Upsert(items, Absent, "1", "patched"), Upsert(items, Null, "2", Absent), Delete(items, Absent, "3"),
		Upsert(items, Absent, "4"), Upsert(items, Absent, "5"), Delete(items, "ignored", "never there"), Delete(pairs, "o", Absent, "k"))

	rows := ScanAll(t, s.store, "Items", 2)
	assert.Equal(t, []string{"1|a|patched", "2|<null>|y", "4|d|w", "5|<null>|<null>"}, Texts(rows, "ID", "NAME", "NOTE"))
	assert.Equal(t, "ITEMS", rows[0].Table().Name)
	assert.Equal(t, []string{"p|v|k|n"}, Texts(ScanAll(t, s.store, Pairs.Name, 2), Pairs.Columns...))
}

func (s suite) values(t *testing.T) {
	items, _ := s.empty(t)
	texts := []string{
		"", " ", "null", "NULL", "007", "200.00", "18446744073709551615", "2022-02-21 08:00:01", "JavaEE学科 😀", "a\x00b", "trailing  ",
		`'); DROP TABLE "ITEMS"; --`, `\`, "?", "line\r\nbreak", strings.Repeat("长", 350_000),
	}
	var writes []dim.Write
	for i, text := range texts {
		writes = append(writes, Upsert(items, text, fmt.Sprintf("%02d", i), "n"))
	}
	Apply(t, s.store, writes...)
	rows := ScanAll(t, s.store, "ITEMS", 100)
	require.Len(t, rows, len(texts))
	for i, text := range texts {
		assert.True(t, s.store.Stored(cdc.Text(text)) == rows[i].Get("NAME"), "%.40q", text) //nolint:testifylint // A diff could be a megabyte.
	}
}

func (s suite) keysAreBytes(t *testing.T) {
	items, pairs := s.empty(t)
	keys := []string{"a", "A", "a ", "a  ", " a", "a\t", "á", "a\u0301", "ß", "ss", "1", "01", "1.0", "10", "2", "😀", "😁", "\uffee", "%", "'", strings.Repeat("键", 300)}
	var writes []dim.Write
	var wantPairs []string
	slices.Sort(keys)
	for _, key := range keys {
		writes = append(writes, Upsert(items, "n", key))
		for _, order := range []string{"X", "x", "x "} {
			writes = append(writes, Upsert(pairs, order, "v", key))
			wantPairs = append(wantPairs, key+"|"+order)
		}
	}
	Apply(t, s.store, writes...)
	assert.Equal(t, keys, Texts(ScanAll(t, s.store, "ITEMS", 4), "ID"))
	assert.Equal(t, wantPairs, Texts(ScanAll(t, s.store, Pairs.Name, 7), "KEY", "ORDER"))
	for _, key := range keys {
		assert.Equal(t, []string{key}, Texts(Find(t, s.store, "ITEMS", "id", key), "ID"))
	}
	assert.Empty(t, Find(t, s.store, "ITEMS", "ID", "", "a   ", "\xff", "a\x00"))

	Apply(t, s.store, Delete(items, Absent, "a"), Delete(pairs, "x", Absent, "a"))
	assert.ElementsMatch(t, []string{"A", "a "}, Texts(Find(t, s.store, "ITEMS", "ID", "a", "A", "a "), "ID"))
	rows, err := s.store.Find(t.Context(), Pairs.Name, []string{"order", "key"}, [][]string{{"x", "a"}, {"x ", "a"}, {"x", "A"}, {"", "a"}})
	require.NoError(t, err)
	assert.ElementsMatch(t, []string{"a|x ", "A|x"}, Texts(rows, "KEY", "ORDER"))
}

func (s suite) findByOthers(t *testing.T) {
	items, _ := s.empty(t)
	Apply(t, s.store, Upsert(items, "go", "1", "x"), Upsert(items, "Go", "2", "x"), Upsert(items, "go ", "3", "x"),
		Upsert(items, "go", "4", "y"), Upsert(items, Null, "5", "x"))
	assert.ElementsMatch(t, []string{"1", "4"}, Texts(Find(t, s.store, "ITEMS", "name", "go", "go", ""), "ID"))
	assert.Empty(t, Find(t, s.store, "ITEMS", "NAME"))
	for _, by := range [][]string{{"NAME", "NOTE"}, {"NAME", "ID"}} {
		rows, err := s.store.Find(t.Context(), "ITEMS", by, [][]string{{"go", "y"}, {"Go", "x"}, {"go", "4"}, {"Go", "2"}, {"GO", "1"}})
		require.NoError(t, err)
		assert.ElementsMatch(t, []string{"2", "4"}, Texts(rows, "ID"), "by %v", by)
	}
}

func (s suite) refusals(t *testing.T) {
	items, pairs := s.empty(t)
	writes := []dim.Write{
		Upsert(items, "good", "1"), Upsert(items, "secret", Null), Upsert(items, "secret", Absent), Upsert(items, "secret\xff", "2"),
		Delete(pairs, Null, Absent, "secret"), {}, Upsert(items, "good", "3"),
	}
	refused, err := s.store.Apply(t.Context(), writes)
	require.NoError(t, err)
	require.Len(t, refused, 5)
	for i, refusal := range refused {
		assert.Equal(t, i+1, refusal.Index)
		assert.NotContains(t, refusal.Err.Error(), "secret")
		assert.False(t, cdc.IsRetryable(refusal.Err))
		assert.EqualError(t, s.store.Check(writes[refusal.Index]), refusal.Err.Error())
	}
	assert.ErrorContains(t, refused[0].Err, "ID")
	assert.NoError(t, s.store.Check(writes[0]))
	assert.Equal(t, []string{"1", "3"}, Texts(ScanAll(t, s.store, "ITEMS", 10), "ID"))
}

func (s suite) badArguments(t *testing.T) {
	ctx := t.Context()
	errs := map[string]error{}
	_, errs["has no column NOPE"] = s.store.Find(ctx, "ITEMS", []string{"nope"}, [][]string{{"1"}})
	_, errs["no column is named"] = s.store.Find(ctx, "ITEMS", nil, [][]string{{}})
	_, errs["tuple 1 has 2 values"] = s.store.Find(ctx, "ITEMS", []string{"ID"}, [][]string{{"1"}, {"1", "2"}})
	_, errs["after has 1 values"] = s.store.Scan(ctx, Pairs.Name, []string{"1"}, 5)
	_, errs["must be positive"] = s.store.Scan(ctx, "ITEMS", nil, 0)
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	_, errs["canceled"] = s.store.Apply(cancelled, []dim.Write{Upsert(Items.Layout(), "a", "cancelled")})
	for want, err := range errs {
		assert.ErrorContains(t, err, want)
		assert.False(t, cdc.IsRetryable(err), want)
	}
	assert.ErrorIs(t, errs["canceled"], context.Canceled)
	assert.Empty(t, Find(t, s.store, "ITEMS", "ID", "cancelled"))
}

// manyRows passes every bound on a statement, a commit and a frame.
func (s suite) manyRows(t *testing.T) {
	const n = 3100
	items, pairs := s.empty(t)
	var upserts, deletes []dim.Write
	var ids []string
	var tuples [][]string
	for i := range n {
		id := strconv.Itoa(i)
		upserts = append(upserts, Upsert(items, "name"+id, id, "n"), Upsert(pairs, id, "v", "k"+id[:1], "n"))
		if ids, tuples = append(ids, id), append(tuples, []string{"k" + id[:1], id}); i%2 == 0 {
			deletes = append(deletes, Delete(items, Absent, id), Delete(pairs, id, Absent, "k"+id[:1]))
		}
	}
	Apply(t, s.store, upserts...)
	assert.Len(t, Find(t, s.store, "ITEMS", "NOTE", "n"), n)
	Apply(t, s.store, deletes...)

	assert.Len(t, Find(t, s.store, "ITEMS", "ID", append(ids, ids...)...), n/2)
	rows, err := s.store.Find(t.Context(), Pairs.Name, Pairs.Key, tuples)
	require.NoError(t, err)
	assert.Len(t, rows, n/2)
	for _, table := range []string{"items", Pairs.Name} {
		assert.Len(t, ScanAll(t, s.store, table, 500), n/2)
		count, err := s.store.Count(t.Context(), table)
		require.NoError(t, err)
		assert.EqualValues(t, n/2, count)
	}
}

// randomWrites hits a few keys with flushes back to back, and compares with a map.
func (s suite) randomWrites(t *testing.T) {
	items, _ := s.empty(t)
	random := rand.New(rand.NewPCG(1, 2))
	model := map[string][2]string{}
	for flush := range 40 {
		var writes []dim.Write
		for _, n := range random.Perm(12)[:1+random.IntN(12)] {
			id := strconv.Itoa(n)
			if random.IntN(4) == 0 {
				delete(model, id)
				writes = append(writes, Delete(items, Absent, id))
				continue
			}
			row, exists := model[id]
			if !exists {
				row = [2]string{Null, Null}
			}
			var sent [2]string
			for i := range sent {
				if sent[i] = []string{Absent, Null, "v" + strconv.Itoa(flush)}[random.IntN(3)]; sent[i] != Absent {
					row[i] = sent[i]
				}
			}
			model[id] = row
			writes = append(writes, Upsert(items, sent[0], id, sent[1]))
		}
		Apply(t, s.store, writes...)
		if flush%4 < 3 {
			continue
		}
		want := []string{}
		for _, id := range slices.Sorted(maps.Keys(model)) {
			want = append(want, id+"|"+model[id][0]+"|"+model[id][1])
		}
		require.Equal(t, want, Texts(ScanAll(t, s.store, "ITEMS", 100), "ID", "NAME", "NOTE"), "after flush %d", flush)
	}
}
