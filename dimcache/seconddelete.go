package dimcache

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dimflow/dimflow/internal/util/pause"
)

const (
	defaultSecondDelete = time.Second

	// maxWaitingBytes bounds the keys that wait for their second delete.
	maxWaitingBytes = 32 << 20
)

// secondDeletes deletes Java's entries again after a delay. It spares Go's,
// which were filled under a lease. It never makes a write wait: keys that it has
// no room for are found later by a scan of their tables.
type secondDeletes struct {
	redis   *server
	delay   time.Duration
	logger  *slog.Logger
	open    context.Context // a failed delete is repeated until it ends
	waiting sync.WaitGroup

	mu       sync.Mutex
	room     int             // in bytes
	tables   map[string]bool // the prefixes of those that wait for a scan
	scanning bool            // a goroutine will see to them
}

// addKeys takes keys of the tables with the given prefixes.
func (d *secondDeletes) addKeys(stale staleKeys, prefixes []string) {
	const goroutineBytes, stringHeader = 8 << 10, 16
	keys, size := make([]string, 0, len(stale.pairs)/2+len(stale.plain)), goroutineBytes
	for _, list := range [][]string{stale.pairs, stale.plain} {
		for _, key := range list {
			if !strings.HasPrefix(key, sidePrefix) && !strings.HasPrefix(key, indexPrefix) && !strings.HasPrefix(key, publicationPrefix) {
				keys, size = append(keys, key), size+len(key)+stringHeader
			}
		}
	}
	if !d.reserve(size) {
		d.addTables(prefixes...)
		return
	}
	d.waiting.Go(func() {
		defer d.reserve(-size)
		d.afterDelay(func(ctx context.Context) error { return d.deleteJavaEntries(ctx, keys) })
	})
}

func (d *secondDeletes) reserve(bytes int) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if bytes > d.room {
		return false
	}
	d.room -= bytes
	return true
}

func (d *secondDeletes) addTables(prefixes ...string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, prefix := range prefixes {
		d.tables[prefix] = true
	}
	if !d.scanning {
		d.scanning = true
		d.waiting.Go(d.scanTables)
	}
}

func (d *secondDeletes) scanTables() {
	for prefixes := d.takeTables(); len(prefixes) > 0; prefixes = d.takeTables() {
		d.afterDelay(func(ctx context.Context) error {
			return d.redis.scanTables(ctx, prefixes, func(keys []string) error { return d.deleteJavaEntries(ctx, keys) })
		})
	}
}

func (d *secondDeletes) takeTables() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	prefixes := slices.Collect(maps.Keys(d.tables))
	clear(d.tables)
	d.scanning = len(prefixes) > 0
	return prefixes
}

// afterDelay makes at least one attempt, even if the Invalidator is closing.
func (d *secondDeletes) afterDelay(attempt func(context.Context) error) {
	time.Sleep(d.delay)
	for err := attempt(context.Background()); err != nil; err = attempt(context.Background()) {
		if pause.For(d.open, time.Second) != nil {
			d.logger.Warn("a second delete was not made, so Java readers may keep an older row", "error", err)
			return
		}
	}
}

func (d *secondDeletes) deleteJavaEntries(ctx context.Context, keys []string) error {
	for chunk := range slices.Chunk(keys, maxKeysPerCommand) {
		entries, err := d.redis.get(ctx, chunk)
		if err != nil {
			return err
		}
		var java []string
		for i, entry := range entries {
			if entry != "" && !isStamped(entry) {
				java = append(java, chunk[i])
			}
		}
		if err := d.redis.deleteKeys(ctx, java...); err != nil {
			return err
		}
	}
	return nil
}
