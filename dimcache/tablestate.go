package dimcache

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
)

// maxKeyBytes bounds the values of one lookup. It is above any store's limit for a key.
const maxKeyBytes = 64 << 10

// tableState is what a Cache knows of one table.
type tableState struct {
	name   string
	key    []string
	prefix string
	forms  []keyForm             // Go's, and then Java's other spellings
	stamp  atomic.Pointer[stamp] // the last that stampOf made

	// shape only ever gains columns, so a loaded row always fits the latest.
	shape atomic.Pointer[shape]

	mu    sync.Mutex
	loads map[string]*batcher[[]string, []cdc.Row] // by the columns asked for
}

// table returns a table's state, and asks the store only the first time.
func (c *core) table(ctx context.Context, name string) (*tableState, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if c.tasks.closed() {
		return nil, errClosed
	}
	if t := c.knownTable(name); t != nil {
		return t, nil
	}
	bounded, cancel := context.WithTimeout(ctx, c.config.LoadTimeout)
	defer cancel()
	defer context.AfterFunc(c.tasks.ctx, cancel)()
	t, err := c.describe(bounded, strings.ToUpper(name))
	if err != nil {
		return nil, cmp.Or(ctx.Err(), c.tasks.explain(bounded, c.config.LoadTimeout, err))
	}
	c.editTables(func(tables map[string]*tableState) { tables[strings.Clone(name)] = tables[t.name] })
	return t, nil
}

func (c *core) knownTable(name string) *tableState { return (*c.tables.Load())[name] }

// editTables replaces the map, so that lookups need no lock to read it.
func (c *core) editTables(edit func(map[string]*tableState)) {
	c.tablesMu.Lock()
	defer c.tablesMu.Unlock()
	tables := maps.Clone(*c.tables.Load())
	edit(tables)
	c.tables.Store(&tables)
}

// tableWithKeys also checks that the keys can be the table's.
func (c *core) tableWithKeys(ctx context.Context, name string, keys ...[]string) (*tableState, error) {
	t, err := c.table(ctx, name)
	if err != nil {
		return nil, err
	}
	for _, key := range keys {
		if len(key) != len(t.key) {
			return nil, fmt.Errorf("its key is (%s), and %d values were given", strings.Join(t.key, ", "), len(key))
		}
		if err := checkSize(key); err != nil {
			return nil, err
		}
	}
	return t, nil
}

func checkSize(values []string) error {
	size := 0
	for _, v := range values {
		size += len(v)
	}
	if size > maxKeyBytes {
		return fmt.Errorf("the values to look up have %d bytes, and the limit is %d", size, maxKeyBytes)
	}
	return nil
}

func (c *core) describe(ctx context.Context, name string) (*tableState, error) {
	select {
	case c.describing <- struct{}{}:
		defer func() { <-c.describing }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if t := c.knownTable(name); t != nil {
		return t, nil
	}
	table, err := c.store.Describe(ctx, name)
	if err == nil {
		err = c.startStamping(ctx)
	}
	if err != nil {
		c.storeErrors.Add(1)
		return nil, err
	}
	table.Name, table.Columns, table.Key = name, upperCased(table.Columns), upperCased(table.Key)
	if len(table.Key) == 0 || slices.Contains(table.Layout().Key, -1) {
		return nil, fmt.Errorf("%w: it needs a key that is among its columns", dim.ErrBadDefinition)
	}
	template := c.templates.learn(table)
	t := &tableState{
		name: name, key: table.Key, prefix: template.prefix(name), forms: template.javaForms(name, table.Key),
		loads: map[string]*batcher[[]string, []cdc.Row]{},
	}
	t.shape.Store(newShape(table))
	c.editTables(func(tables map[string]*tableState) { tables[name] = t })
	return t, nil
}

// forget makes the next lookup describe a table that was dropped or replaced.
func (c *core) forget(t *tableState) {
	c.editTables(func(tables map[string]*tableState) {
		maps.DeleteFunc(tables, func(_ string, known *tableState) bool { return known == t })
	})
}

// learn adds the columns of layout that the table did not have, with the store's spellings if it has any.
func (t *tableState) learn(layout *cdc.Table, spelt []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	table := t.shape.Load().table
	known := len(table.Columns)
	for _, column := range layout.Columns {
		if name := strings.ToUpper(column.Name); !slices.Contains(table.Columns, name) {
			table.Columns = append(slices.Clip(table.Columns), name)
		}
	}
	if len(table.Columns) > known {
		table.SpeltColumns = slices.Concat(table.SpeltColumns, spelt)
		t.shape.Store(newShape(table))
	}
}
