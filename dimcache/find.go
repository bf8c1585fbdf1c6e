package dimcache

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dimflow/dimflow/cdc"
)

// Find returns the rows whose columns have all the given values, in the order
// of their keys. It uses Redis if the columns include the whole primary key, or
// are an [Index] that the table's [Invalidator] declares. Otherwise it reads the
// store, since nothing would keep the answer true.
func (c *Cache) Find(ctx context.Context, table string, where map[string]string) ([]cdc.Row, error) {
	rows, err := c.find(ctx, table, where)
	return rows, failure("look up", table, err)
}

func (c *Cache) find(ctx context.Context, table string, where map[string]string) ([]cdc.Row, error) {
	t, err := c.table(ctx, table)
	if err != nil {
		return nil, err
	}
	condition := make(map[string]string, len(where))
	for column, value := range where {
		condition[strings.ToUpper(column)] = value
	}
	if len(where) == 0 || len(condition) < len(where) {
		return nil, errors.New("the condition must name at least one column, and none twice")
	}
	columns := slices.Sorted(maps.Keys(condition))
	values := valuesOf(condition, columns)
	if err := errors.Join(checkSize(values), c.checkColumns(ctx, t, columns)); err != nil {
		return nil, err
	}
	candidates, err := c.candidates(ctx, t, condition, columns)
	if err != nil {
		return nil, err
	}
	var rows []cdc.Row
	for _, row := range candidates {
		// An index entry may still list a row that has other values by now.
		if has, _ := appendValues(nil, columns, row); slices.Equal(has, values) {
			rows = append(rows, c.present(t, row))
		}
	}
	slices.SortFunc(rows, t.compareKeys)
	return rows, nil
}

// valuesOf returns nil if the condition lacks one of the columns.
func valuesOf(condition map[string]string, columns []string) []string {
	values := make([]string, len(columns))
	for i, column := range columns {
		var ok bool
		if values[i], ok = condition[column]; !ok {
			return nil
		}
	}
	return values
}

func (t *tableState) compareKeys(a, b cdc.Row) int {
	for _, column := range t.key {
		if order := strings.Compare(a.Get(column).String(), b.Get(column).String()); order != 0 {
			return order
		}
	}
	return 0
}

// checkColumns asks the store about a column that is new to us before it refuses it.
func (c *core) checkColumns(ctx context.Context, t *tableState, columns []string) error {
	unknown := func(column string) bool { return t.shape.Load().layout.Index(column) < 0 }
	if !slices.ContainsFunc(columns, unknown) {
		return nil
	}
	table, err := c.store.Describe(ctx, t.name)
	if err != nil {
		return err
	}
	t.learn(table.Layout(), table.SpeltColumns)
	if i := slices.IndexFunc(columns, unknown); i >= 0 {
		return fmt.Errorf("it has no column %s, only %s", strings.ToUpper(columns[i]), strings.Join(table.Columns, ", "))
	}
	return nil
}

// candidates returns the rows that meet the condition, and perhaps others.
func (c *Cache) candidates(ctx context.Context, t *tableState, condition map[string]string, columns []string) ([]cdc.Row, error) {
	if key := valuesOf(condition, t.key); key != nil {
		row, err := c.getRow(ctx, t, key)
		return []cdc.Row{row}, err
	}
	values := valuesOf(condition, columns)
	if c.usesRedis() {
		keys, indexed, err := c.indexedKeys(ctx, t, columns, values)
		if err != nil {
			return nil, err
		}
		if indexed {
			return c.getRows(ctx, t, keys, false)
		}
	}
	c.misses.Add(1)
	groups, err := c.load(ctx, t, columns, [][]string{values})
	if err != nil {
		return nil, err
	}
	return groups[0], nil
}

// indexedKeys returns the primary keys that an index lists under values. If the
// index is not published, or Redis fails, indexed is false.
func (c *core) indexedKeys(ctx context.Context, t *tableState, columns, values []string) (keys [][]string, indexed bool, err error) {
	name := indexName(columns)
	key := indexKey(t.prefix, name, values)
	found, err := c.reads.get(ctx, publicationPrefix+t.prefix, key)
	if err != nil {
		return nil, false, ctx.Err()
	}
	rowStamp := c.stampOf(t)
	epoch := publishedEpoch(found[0], *rowStamp.store, name)
	if epoch == "" {
		return nil, false, nil
	}
	listStamp := newStamp(t.name+" "+name+" "+epoch, rowStamp.store, rowStamp.life)
	stamp := listStamp.text
	if keys = t.decodeList(found[1], stamp); keys != nil {
		c.hits.Add(1)
		return keys, true, nil
	}
	r := &resolver{
		core: c, stamp: listStamp,
		usable:      func(entry string, _ []string) bool { return t.decodeList(entry, stamp) != nil },
		loadEntries: c.entryLoader(t, columns, func(rows []cdc.Row) string { return t.encodeList(rows, stamp) }),
	}
	m := r.newMiss(key, values, found[1])
	if err := r.resolve(ctx, []*miss{m}); err != nil {
		return nil, false, err
	}
	keys = t.decodeList(m.entry, stamp)
	return keys, keys != nil || m.entry == "", nil
}

// encodeList returns an index entry: {"keys":[["1"],["2"]],STAMP.
func (t *tableState) encodeList(rows []cdc.Row, stamp string) string {
	keys := make([][]string, len(rows))
	for i, row := range rows {
		keys[i], _ = appendValues(nil, t.key, row)
	}
	text, _ := json.Marshal(keys) // Strings cannot fail.
	return `{"keys":` + string(text) + "," + stamp
}

// decodeList returns nil unless entry is a sound list with the stamp.
func (t *tableState) decodeList(entry, stamp string) [][]string {
	var list struct{ Keys [][]string }
	if !strings.HasSuffix(entry, stamp) || json.Unmarshal([]byte(entry), &list) != nil || len(list.Keys) == 0 ||
		slices.ContainsFunc(list.Keys, func(key []string) bool { return len(key) != len(t.key) }) {
		return nil
	}
	return list.Keys
}
