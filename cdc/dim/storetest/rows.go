package storetest

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
)

func upsertPatchDelete(t *trial) {
	items, pairs := t.empty()
	t.apply()
	t.apply(upsert(items, "a", "1", "x"), upsert(pairs, "o", "v", "k", "n"), upsert(items, "b", "2", "y"),
		upsert(items, "c", "3", "z"), upsert(items, "d", "4", "w"), upsert(pairs, "p", "v", "k", "n"))
	t.apply(upsert(items, absent, "1", "patched"), upsert(items, null, "2", absent), remove(items, absent, "3"),
		upsert(items, absent, "4"), upsert(items, absent, "5"), remove(items, "ignored", "never there"), remove(pairs, "o", absent, "k"))
	t.equal("Scan", t.scan("Items", 2, "ID,NAME,NOTE"), "1|a|patched", "2|<null>|y", "4|d|w", "5|<null>|<null>")
	t.equal("Scan", t.scan(pairs.Name, 2, "ORDER,VALUE,KEY,"+pairs.Columns[3].Name), "p|v|k|n")
}

func values(t *trial) {
	items, _ := t.empty()
	var writes []dim.Write
	var want []string
	for i, text := range []string{
		"", " ", "null", "NULL", "007", "200.00", "18446744073709551615", "2022-02-21 08:00:01", "JavaEE学科 😀", "a\x00b", "trailing  ",
		`'); DROP TABLE "ITEMS"; --`, `\`, "?", "line\r\nbreak", strings.Repeat("长", 350_000),
	} {
		writes, want = append(writes, upsert(items, text, fmt.Sprintf("%02d", i), "n")), append(want, word(t.store.Stored(cdc.Text(text))))
	}
	t.apply(writes...)
	t.equal("Scan", t.scan("ITEMS", 100, "NAME"), want...)
}

func keysAreBytes(t *trial) {
	items, pairs := t.empty()
	keys := sorted([]string{"a", "A", "a ", "a  ", " a", "a\t", "á", "a\u0301", "ß", "ss", "1", "01", "1.0", "10", "2", "😀", "😁", "\uffee", "%", "'", strings.Repeat("键", 300)})
	var writes []dim.Write
	var wantPairs []string
	for _, key := range keys {
		writes = append(writes, upsert(items, "n", key))
		for _, order := range []string{"X", "x", "x "} {
			writes, wantPairs = append(writes, upsert(pairs, order, "v", key)), append(wantPairs, key+"|"+order)
		}
	}
	t.apply(writes...)
	t.equal("Scan", t.scan("ITEMS", 4, "ID"), keys...)
	t.equal("Scan", t.scan(pairs.Name, 7, "KEY,ORDER"), wantPairs...)
	for _, key := range keys {
		t.equal("Find", t.find("ITEMS", "id", "ID", key), key)
	}
	t.equal("Find of other keys", t.find("ITEMS", "ID", "ID", "", "a   ", "\xff", "a\x00"))

	t.apply(remove(items, absent, "a"), remove(pairs, "x", absent, "a"))
	t.equal("Find after a delete", t.find("ITEMS", "ID", "ID", "a", "A", "a "), "A", "a ")
	t.equal("Find after a delete", t.find(pairs.Name, "order,key", "KEY,ORDER", "x|a", "x |a", "x|A", "|a"), "A|x", "a|x ")
}

func findByOthers(t *trial) {
	items, _ := t.empty()
	t.apply(upsert(items, "go", "1", "x"), upsert(items, "Go", "2", "x"), upsert(items, "go ", "3", "x"),
		upsert(items, "go", "4", "y"), upsert(items, null, "5", "x"))
	t.equal("Find", t.find("ITEMS", "name", "ID", "go", "go", ""), "1", "4")
	t.equal("Find of nothing", t.find("ITEMS", "NAME", "ID"))
	for _, by := range []string{"NAME,NOTE", "NAME,ID"} {
		t.equal("Find by "+by, t.find("ITEMS", by, "ID", "go|y", "Go|x", "go|4", "Go|2", "GO|1"), "2", "4")
	}
}

func refusals(t *trial) {
	items, pairs := t.empty()
	writes := []dim.Write{
		upsert(items, "good", "1"), upsert(items, "secret", null), upsert(items, "secret", absent), upsert(items, "secret\xff", "2"),
		remove(pairs, null, absent, "secret"), upsert(items, "good", "3"),
	}
	refused, err := t.store.Apply(t.ctx, writes)
	t.succeeds("Apply", err)
	flaws := []string{"a good row", "a NULL key", "an absent key", "text that is not UTF-8", "a delete by a NULL key", "a good row"}
	var named []string
	for _, refusal := range refused {
		named = append(named, flaws[min(max(refusal.Index, 0), len(flaws)-1)])
		t.fails("a refused write", refusal.Err, nil)
		t.expect(!strings.Contains(fmt.Sprint(refusal.Err), "secret"), "a refusal quotes the row: %w", refusal.Err)
	}
	t.equal("Apply, for the writes that it refuses,", named, flaws[1:5]...)
	t.succeeds("Check", t.store.Check(writes[0]))
	t.fails("Check of a NULL key", t.store.Check(writes[1]), nil)
	t.equal("Scan", t.scan("ITEMS", 10, "ID"), "1", "3")
}

func badArguments(t *trial) {
	errs := map[string]error{}
	_, errs["Find by an unknown column"] = t.store.Find(t.ctx, "ITEMS", []string{"nope"}, [][]string{{"1"}})
	_, errs["Find by no column"] = t.store.Find(t.ctx, "ITEMS", nil, [][]string{{}})
	_, errs["Find of too long a tuple"] = t.store.Find(t.ctx, "ITEMS", items.Key, [][]string{{"1"}, {"1", "2"}})
	_, errs["Scan after half a key"] = t.store.Scan(t.ctx, pairs.Name, []string{"1"}, 5)
	_, errs["Scan with a limit of 0"] = t.store.Scan(t.ctx, "ITEMS", nil, 0)
	for what, err := range errs {
		t.fails(what, err, nil)
	}
	cancelled, cancel := context.WithCancel(t.ctx)
	cancel()
	_, err := t.store.Apply(cancelled, []dim.Write{upsert(items.Layout(), "a", "cancelled")})
	t.fails("Apply with a cancelled context", err, context.Canceled)
	t.equal("Find of the cancelled write", t.find("ITEMS", "ID", "ID", "cancelled"))
}

// manyRows passes the usual bounds on a statement, a commit and a page of results.
func manyRows(t *trial) {
	items, pairs := t.empty()
	var upserts, deletes []dim.Write
	var ids, tuples, kept []string
	for i := range 3100 {
		id := strconv.Itoa(i)
		upserts = append(upserts, upsert(items, "name"+id, id, "n"), upsert(pairs, id, "v", "k"+id[:1], "n"))
		if ids, tuples = append(ids, id), append(tuples, "k"+id[:1]+"|"+id); i%2 == 0 {
			deletes = append(deletes, remove(items, absent, id), remove(pairs, id, absent, "k"+id[:1]))
		} else {
			kept = append(kept, id)
		}
	}
	slices.Sort(kept)
	t.apply(upserts...)
	t.equal("Find", t.find("ITEMS", "NOTE", "ID", "n"), sorted(ids)...)
	t.apply(deletes...)
	t.equal("Find", t.find("ITEMS", "ID", "ID", append(ids, ids...)...), kept...)
	t.equal("Find", t.find(pairs.Name, "KEY,ORDER", "ORDER", tuples...), kept...)
	t.equal("Scan", t.scan("items", 500, "ID"), kept...)
	t.equal("Scan", t.scan(pairs.Name, 500, "ORDER"), kept...)
	if store, ok := t.store.(dim.Store); ok {
		count, err := store.Count(t.ctx, "items")
		t.succeeds("Count", err)
		t.expect(count == int64(len(kept)), "Count gives %d for %d rows", count, len(kept))
	}
}

// randomWrites hits a few keys with flushes back to back, and compares with a map.
func randomWrites(t *trial) {
	items, _ := t.empty()
	random := rand.New(rand.NewPCG(1, 2))
	model := map[string][2]string{}
	for flush := range 40 {
		var writes []dim.Write
		for _, n := range random.Perm(12)[:1+random.IntN(12)] {
			id := strconv.Itoa(n)
			if random.IntN(4) == 0 {
				delete(model, id)
				writes = append(writes, remove(items, absent, id))
				continue
			}
			row, exists := model[id]
			if !exists {
				row = [2]string{null, null}
			}
			var sent [2]string
			for i := range sent {
				if sent[i] = []string{absent, null, "v" + strconv.Itoa(flush)}[random.IntN(3)]; sent[i] != absent {
					row[i] = sent[i]
				}
			}
			model[id] = row
			writes = append(writes, upsert(items, sent[0], id, sent[1]))
		}
		if t.apply(writes...); flush%4 == 3 {
			var want []string
			for _, id := range slices.Sorted(maps.Keys(model)) {
				want = append(want, id+"|"+model[id][0]+"|"+model[id][1])
			}
			t.equal("Scan after flush "+strconv.Itoa(flush), t.scan("ITEMS", 100, "ID,NAME,NOTE"), want...)
		}
	}
}
