package dimjob

import (
	"hash/maphash"
	"log/slog"
	"time"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/reconcile"
	"github.com/dimflow/dimflow/cdc"
)

const (
	maxWatchedKeys = 2_000_000

	// backfillPause is the time between two snapshots that makes them two backfills.
	backfillPause = time.Minute
)

// duplicates notices the keys that a backfill brings from two source rows.
type duplicates struct {
	logger *slog.Logger
	seed   maphash.Seed

	keys      map[uint64]int32 // the snapshot that first had each, by its hash
	snapshots []string         // their feeders
	current   map[string]int32 // by feeder
	found     map[string]int   // by dimension, since the last report
	activeAt  time.Time        // when a snapshot last had a change
	isActive  bool             // one has had a change since
}

func (d *duplicates) started(f *feed) {
	if d.forgetIfOver(); d.keys == nil {
		d.keys, d.snapshots, d.current, d.found = map[uint64]int32{}, nil, map[string]int32{}, map[string]int{}
	}
	d.current[f.name], d.snapshots, d.isActive = int32(len(d.snapshots)), append(d.snapshots, f.name), true
}

// read takes a routed row of a snapshot.
func (d *duplicates) read(f *feed, c *cdc.Change) {
	snapshot, started := d.current[f.name]
	if !started {
		return
	}
	d.isActive = true
	sum := maphash.Comparable(d.seed, [2]string{f.Dimension, f.Rule})
	for _, column := range c.Table.Key {
		sum = 31*sum + maphash.String(d.seed, c.After.Value(column).String())
	}
	first, known := d.keys[sum]
	if known && (d.snapshots[first] != f.name || first == snapshot && f.sharesKey) {
		d.found[f.Dimension]++
	} else if known || len(d.keys) < maxWatchedKeys {
		d.keys[sum] = snapshot
	}
}

func (d *duplicates) ended(f *feed) {
	if n := d.found[f.Dimension]; n > 0 {
		d.logger.Warn(reconcile.DuplicateKeys, "table", f.Dimension, "keys", n, "seen_by_the_end_of", f.name)
	}
	delete(d.found, f.Dimension)
	d.isActive = true
}

func (d *duplicates) forgetIfOver() {
	if d.isActive {
		d.activeAt, d.isActive = time.Now(), false
	} else if d.keys != nil && time.Since(d.activeAt) > backfillPause {
		*d = duplicates{logger: d.logger, seed: d.seed}
	}
}
