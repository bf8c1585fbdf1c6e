package dimjoin

import (
	"context"
	"slices"
	"strings"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/util/rowkey"
)

// maxKeyBytes is the most that a cache looks up. No store has a longer key.
const maxKeyBytes = 64 << 10

// lookUp is what an Enricher lends for one batch.
type lookUp = func(ctx context.Context, table string, columns []string, keys [][]string) ([][]cdc.Value, error)

// lookups finds dimension rows in the cache, and asks for each key once in a batch.
type lookups struct {
	lookUp lookUp

	numbers map[string]int // of keys, by their names
	names   strings.Builder
	name    []byte
	keys    [][]string
	asked   [][2]int // for each fact, the numbers of its key as it is written and as the shortest numbers
}

// find is a finder. The store has only text, so the number 7.00 is sought as 7.00 and as 7.
func (l *lookups) find(ctx context.Context, s *step, facts []*fact) error {
	if clear(l.numbers); l.numbers == nil {
		l.numbers = map[string]int{}
	}
	l.names.Reset()
	// The cache may keep the keys, so their memory is not used again.
	l.keys, l.asked = make([][]string, 0, len(l.keys)), l.asked[:0]
	texts := make([]string, 0, len(s.key)*len(facts))
	for _, f := range facts {
		asked := [2]int{l.number(&texts, f.key, false), -1}
		if slices.ContainsFunc(f.key, func(v cdc.Value) bool { return v.Kind() != cdc.KindInt && isNumber(v.Kind()) }) {
			asked[1] = l.number(&texts, f.key, true)
		}
		l.asked = append(l.asked, asked)
	}
	rows, err := l.lookUp(ctx, s.Name, s.columns, l.keys)
	if err != nil {
		return err
	}
	for i, f := range facts {
		for _, n := range l.asked[i] {
			if f.found = n >= 0 && rows[n] != nil; f.found {
				for column, v := range rows[n] {
					f.frame[s.slots[column]] = v
				}
				break
			}
		}
	}
	return nil
}

// number returns a key's place in keys, or -1 if no row can have it.
func (l *lookups) number(texts *[]string, key []cdc.Value, shortest bool) int {
	start := len(*texts)
	l.name = l.name[:0]
	for _, v := range key {
		text := keyText(v, shortest && isNumber(v.Kind()))
		*texts, l.name = append(*texts, text), rowkey.Append(l.name, text)
	}
	n, known := l.numbers[string(l.name)]
	switch {
	case len(l.name) > maxKeyBytes:
		return -1
	case known:
		*texts = (*texts)[:start]
		return n
	}
	l.names.Write(l.name) // One block holds many, so that a key costs no allocation.
	l.numbers[l.names.String()[l.names.Len()-len(l.name):]] = len(l.keys)
	l.keys = append(l.keys, slices.Clip((*texts)[start:]))
	return len(l.keys) - 1
}
