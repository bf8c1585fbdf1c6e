package dimcache

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/util/rowkey"
)

// invalidation is what one Apply must clear.
type invalidation struct {
	keys           staleKeys
	underOldValues []string // Java's keys on other columns, for the rows as stored before
	indexedTables  []string
	prefixes       []string // of all the tables
	rows           int64
}

func (v *Invalidator) planInvalidation(ctx context.Context, writes []dim.Write) (*invalidation, error) {
	plan := &invalidation{keys: staleKeys{pairs: make([]string, 0, 2*len(writes)), plain: make([]string, 0, len(writes)+1)}}
	indexed := map[*cdc.Table][]dim.Write{}
	type keying struct {
		template template
		columns  []string
		forms    []keyForm
		indexed  bool
	}
	layouts := map[*cdc.Table]keying{}
	var values []string
	for _, w := range writes {
		layout := w.Row.Table()
		k, ok := layouts[layout]
		if !ok {
			if !isCached(w) {
				continue
			}
			template, err := v.templates.of(ctx, layout.Name)
			if err != nil {
				return nil, err
			}
			k = keying{template: template, columns: keyColumns(layout), indexed: plan.addTable(v, strings.ToUpper(layout.Name), template.prefix(layout.Name))}
			if k.forms = template.javaForms(layout.Name, k.columns); v.config.NoJavaReaders {
				k.forms = k.forms[:1]
			}
			layouts[layout] = k
		}
		if values, ok = appendValues(values[:0], k.columns, w.Row); !ok {
			continue
		}
		plan.keys.addRow(k.forms, values)
		plan.rows++
		if k.indexed {
			indexed[layout] = append(indexed[layout], w)
		}
	}
	for layout, writes := range indexed {
		if err := v.planIndexes(ctx, plan, layouts[layout].template, layout, writes); err != nil {
			return nil, err
		}
	}
	return plan, nil
}

// addTable reports whether the table has indexes. If it has none, those that
// another writer published are withdrawn, since this write does not clear them.
func (plan *invalidation) addTable(v *Invalidator, table, prefix string) bool {
	plan.prefixes = append(plan.prefixes, prefix)
	if len(v.indexes[table]) == 0 {
		plan.keys.plain = append(plan.keys.plain, publicationPrefix+prefix)
		return false
	}
	if !slices.Contains(plan.indexedTables, table) {
		plan.indexedTables = append(plan.indexedTables, table)
	}
	return true
}

func (v *Invalidator) planIndexes(ctx context.Context, plan *invalidation, template template, layout *cdc.Table, writes []dim.Write) error {
	indexes := v.indexes[strings.ToUpper(layout.Name)]
	stored, err := v.storedRows(ctx, layout, indexes, writes)
	if err != nil {
		return fmt.Errorf("dimcache: read the old values of %s: %w", layout.Name, err)
	}
	prefix := template.prefix(layout.Name)
	for _, index := range indexes {
		columns := canonical(index.Columns)
		name := indexName(columns)
		for _, values := range distinctValues(columns, writes, stored, true) {
			plan.keys.addPair(indexKey(prefix, name, values))
		}
		if v.config.NoJavaReaders {
			continue
		}
		forms := template.javaForms(layout.Name, index.Columns)
		plan.keys.plain = appendKeys(plan.keys.plain, forms, distinctValues(index.Columns, writes, stored, true))
		plan.underOldValues = appendKeys(plan.underOldValues, forms, distinctValues(index.Columns, writes, stored, false))
	}
	return nil
}

func appendKeys(keys []string, forms []keyForm, tuples [][]string) []string {
	for _, values := range tuples {
		for _, form := range forms {
			keys = append(keys, form.key(values))
		}
	}
	return keys
}

// distinctValues returns what the rows have in columns, before or after the writes.
func distinctValues(columns []string, writes []dim.Write, stored []cdc.Row, after bool) [][]string {
	var tuples tupleSet
	for i, w := range writes {
		var written cdc.Row
		if after && w.Delete {
			continue
		} else if after {
			written = w.Row
		}
		if values, ok := appendValues(nil, columns, written, stored[i]); ok {
			tuples.add(values)
		}
	}
	return tuples.list
}

// storedRows returns the stored row of each write that needs it. Without Java
// readers, only a write that lacks an indexed column does.
func (v *Invalidator) storedRows(ctx context.Context, layout *cdc.Table, indexes []Index, writes []dim.Write) ([]cdc.Row, error) {
	columns := keyColumns(layout)
	var keys [][]string
	position := map[string]int{}
	for i, w := range writes {
		lacks := func(column string) bool { return w.Row.Get(column).IsAbsent() }
		partial := func(index Index) bool { return slices.ContainsFunc(index.Columns, lacks) }
		if !v.config.NoJavaReaders || !w.Delete && slices.ContainsFunc(indexes, partial) {
			if v.Check(w) != nil {
				continue // Its key might fail the query, and it will not be written.
			}
			key, _ := appendValues(nil, columns, w.Row)
			position[rowkey.Of(key)] = i
			keys = append(keys, key)
		}
	}
	stored := make([]cdc.Row, len(writes))
	if len(keys) == 0 {
		return stored, nil
	}
	rows, err := v.Find(ctx, layout.Name, columns, keys)
	for _, row := range rows {
		key, _ := appendValues(nil, columns, row)
		if i, ok := position[rowkey.Of(key)]; ok {
			stored[i] = row
		}
	}
	return stored, err
}

// tupleSet numbers distinct tuples in the order in which they come.
type tupleSet struct {
	list   [][]string
	number map[string]int // by rowkey
	key    []byte
}

// add returns the tuple's number. It copies a tuple that is new.
func (s *tupleSet) add(values []string) int {
	s.key = s.key[:0]
	for _, v := range values {
		s.key = rowkey.Append(s.key, v)
	}
	n, ok := s.number[string(s.key)]
	if !ok {
		if s.number == nil {
			s.number = map[string]int{}
		}
		n = len(s.list)
		s.number[string(s.key)], s.list = n, append(s.list, slices.Clone(values))
	}
	return n
}
