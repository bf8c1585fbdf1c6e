package phoenix

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/store/hbase"
	"github.com/dimflow/dimflow/internal/store/sqlstore"
)

// directTable reads and writes one version of a table in HBase.
type directTable struct {
	*layout
	router  *router
	name    string
	version string

	ttlReadAt atomic.Pointer[time.Time]
}

// checkVersion is done for each write and lookup, as Phoenix does for each statement.
// HBase takes any cells, so nothing else would show that they have lost their meaning.
func (t *directTable) checkVersion(ctx context.Context) error {
	h, err := t.router.readHeader(ctx, t.name)
	if err == nil && (h.version != t.version || t.gainedTTL(ctx)) {
		return sqlstore.Faultf(sqlstore.Race, "DDL has just changed table %s", t.name)
	}
	return err
}

// gainedTTL asks HBase's master once a minute, as a TTL leaves no mark in the catalog. Rows do not wait for a master that is down.
func (t *directTable) gainedTTL(ctx context.Context) bool {
	last := t.ttlReadAt.Load()
	if time.Since(*last) < time.Minute || !t.ttlReadAt.CompareAndSwap(last, new(time.Now())) {
		return false
	}
	expires, _ := t.router.client.HasTTL(ctx, t.hbaseName)
	return expires
}

// Get implements [sqlstore.KeyReader].
func (t *directTable) Get(ctx context.Context, table *cdc.Table, keys [][]string) (found []cdc.Row, _ error) {
	keys = slices.DeleteFunc(slices.Clone(keys), func(key []string) bool { return !canBeKey(key) })
	rows := make([]string, len(keys))
	for i, key := range keys {
		rows[i] = t.rowKey(key)
	}
	var check errgroup.Group
	check.Go(func() error { return t.checkVersion(ctx) })
	d := decoder{layout: t.layout, table: table, values: make([][]byte, len(table.Columns))}
	err := t.router.client.Get(ctx, t.hbaseName, rows, func(i int, cells []hbase.Cell) { found = append(found, d.row(keys[i], cells)) })
	if err := check.Wait(); err != nil {
		return nil, err
	}
	return found, explainHBase(ctx, err)
}

func (t *directTable) write(ctx context.Context, stamp int64, writes []sqlstore.Write) error {
	// A write that has been sent is not abandoned, as it could land after the cache is invalidated.
	sent, cancel := context.WithTimeout(context.WithoutCancel(ctx), t.router.config.Timeout)
	defer cancel()
	refused, err := t.router.client.Mutate(sent, t.hbaseName, stamp, t.rowKeys(writes), func(i int, m *hbase.Mutation) { t.encode(writes[i], m) })
	switch {
	case err == nil && len(refused) > 0:
		return sqlstore.WithRemedy(sqlstore.BadRow, refused[0].Err, "")
	case err != nil && sent.Err() != nil:
		return sqlstore.Faultf(sqlstore.Passing, "no answer in %v; check HBase, or raise Timeout", t.router.config.Timeout)
	}
	return explainHBase(ctx, err)
}

func (t *directTable) truncate(ctx context.Context, stamp int64) error {
	return explainHBase(ctx, t.router.client.Truncate(ctx, t.hbaseName, stamp))
}

// newestSince returns the highest stamp of a cell or a delete from a time on, or 0.
func (t *directTable) newestSince(ctx context.Context, since int64) (newest int64, _ error) {
	err := t.router.client.Scan(ctx, t.hbaseName, hbase.Scan{Since: since, Raw: true}, func(cells []hbase.Cell) error {
		for _, cell := range cells {
			newest = max(newest, cell.Stamp)
		}
		return nil
	})
	if err != nil {
		return 0, fmt.Errorf("search %s for rows from the future: %w", t.name, explainHBase(ctx, err))
	}
	return newest, nil
}
