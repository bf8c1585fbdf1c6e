package dimcache

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/store/ledgertable"
)

// Define defines the table, and publishes its indexes. If that makes the table
// or changes its columns, it also clears all that is cached of it. The first
// call gives the store an identity, in the table DIMFLOW_LEDGER, if it has none.
func (v *Invalidator) Define(ctx context.Context, table dim.Table) (dim.Table, error) {
	if dim.IsOwnTable(table.Name) {
		return v.wrapped.Define(ctx, table)
	}
	name, columns := strings.ToUpper(table.Name), canonical(table.Columns)
	// The note outlives a crash between the DDL and the clearing, after which the
	// table would look unchanged.
	note := clearDuePrefix + v.templates.given.prefix(name)
	due, err := v.noteIfAltered(ctx, note, name, columns)
	if err != nil {
		return dim.Table{}, err
	}
	stored, err := v.wrapped.Define(ctx, table)
	if err != nil {
		return dim.Table{}, err
	}
	prefix := v.templates.learn(stored).prefix(name)
	v.warnOfUnknownColumns(stored)
	v.started.Do(func() { v.start(ctx) })
	if due {
		if err := v.clearTable(ctx, name, prefix); err != nil {
			return dim.Table{}, err
		}
		err = v.redis.deleteKeys(ctx, note)
	} else {
		err = v.publish(ctx, []string{name})
	}
	if err != nil {
		return dim.Table{}, v.failed(err)
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.defined[name] = columns
	return stored, nil
}

// noteIfAltered reports whether the table must be cleared, for this change or an earlier one.
func (v *Invalidator) noteIfAltered(ctx context.Context, note, table string, columns []string) (bool, error) {
	stored, err := v.Describe(ctx, table)
	if err != nil && !errors.Is(err, dim.ErrNoTable) {
		return false, err
	}
	v.mu.Lock()
	last, known := v.defined[table]
	v.mu.Unlock()
	isNew := func(column string) bool { return !slices.Contains(stored.Columns, column) }
	if known && !slices.Equal(last, columns) || slices.ContainsFunc(columns, isNew) {
		return true, v.failed(v.redis.exec(ctx, v.redis.client.B().Set().Key(note).Value("1").Build()))
	}
	notes, err := v.redis.do(ctx, v.redis.client.B().Exists().Key(note).Build())[0].AsInt64()
	if err != nil {
		return false, v.failed(redisError(err))
	}
	return notes > 0, nil
}

// warnOfUnknownColumns only warns, since a later rule may add the column.
func (v *Invalidator) warnOfUnknownColumns(table dim.Table) {
	for _, index := range v.indexes[table.Name] {
		for _, column := range upperCased(index.Columns) {
			if !slices.Contains(table.Columns, column) {
				v.config.Logger.Warn("a cache index names a column that the table lacks", "table", table.Name, "column", column)
			}
		}
	}
}

// Truncate empties the table, and then clears all that is cached of it. It
// does so after a failure too, since some rows may be gone.
func (v *Invalidator) Truncate(ctx context.Context, table string) error {
	if dim.IsOwnTable(table) {
		return v.wrapped.Truncate(ctx, table)
	}
	template, err := v.templates.of(ctx, table)
	if err != nil {
		return err
	}
	truncateErr := v.wrapped.Truncate(ctx, table)
	if ctx.Err() != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), v.redis.timeout)
		defer cancel()
	}
	clearErr := v.clearTable(ctx, strings.ToUpper(table), template.prefix(table))
	if v.second != nil {
		v.second.addTables(template.prefix(table))
	}
	return errors.Join(truncateErr, clearErr)
}

func (v *Invalidator) clearTable(ctx context.Context, table, prefix string) error {
	err := v.redis.clearTables(ctx, prefix)
	if err == nil {
		err = v.confirm(ctx, table)
	}
	if err != nil {
		return v.failed(fmt.Errorf("clear %s: %w", table, err))
	}
	v.tablesCleared.Add(1)
	v.config.Logger.Debug("cleared a table's cache", "table", table)
	return nil
}

// publish also brings the indexes back after Redis has lost them. Until then readers ask the store.
func (v *Invalidator) publish(ctx context.Context, tables []string) error {
	tables = slices.DeleteFunc(slices.Clone(tables), func(table string) bool { return len(v.indexes[table]) == 0 })
	if len(tables) == 0 {
		return nil
	}
	if v.identity.Load() == nil {
		if _, err := v.refreshIdentity(ctx); err != nil {
			return err
		}
	}
	prefixes, err := v.templates.prefixes(ctx, tables...)
	if err != nil {
		return err
	}
	calls := make([]call, len(tables))
	for i, table := range tables {
		calls[i] = publishCall(*v.identity.Load(), prefixes[i], v.indexes[table])
	}
	return firstError(v.redis.run(ctx, publishScript, calls))
}

func (v *Invalidator) definedTables() []string {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.Collect(maps.Keys(v.defined))
}

// start gives the store an identity if it has none, and does the first upkeep,
// which a short run could otherwise end without.
func (v *Invalidator) start(ctx context.Context) {
	if identity, err := ledgertable.Identity(ctx, v.wrapped); identity == "" && err == nil {
		if _, err := ledgertable.Create(ctx, v.wrapped); err != nil {
			v.config.Logger.Warn("cannot give the store an identity, so the cache knows it only by its address", "error", err)
		}
	}
	v.upkeep(ctx, true)
}
