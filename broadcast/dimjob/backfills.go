package dimjob

import (
	"log/slog"
	"sync"
	"time"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
)

// backfills logs the start and the end of each snapshot or bootstrap, and knows
// which are under way. It is safe for concurrent use.
type backfills struct {
	logger *slog.Logger
	stats  func() dim.SinkStats

	mu   sync.Mutex
	open map[[2]string]backfill // by dimension and feeder
}

type backfill struct {
	began      time.Time
	readBefore int64 // of the dimension's rows
}

func (b *backfills) started(claim *cdc.Claim, f *feed) {
	b.logger.Info("a backfill has begun", "table", f.Dimension, "source", f.name)
	if claim.Total <= 1 { // Of several partitions, the end may come first, or go to another instance.
		b.mu.Lock()
		defer b.mu.Unlock()
		b.open[[2]string{f.Dimension, f.name}] = backfill{time.Now(), b.stats().Changes[f.Dimension].Reads}
	}
}

func (b *backfills) ended(f *feed) {
	b.mu.Lock()
	defer b.mu.Unlock()
	about := []any{"table", f.Dimension, "source", f.name}
	if open, known := b.open[[2]string{f.Dimension, f.name}]; known {
		about = append(about, "took", time.Since(open.began).Round(time.Millisecond))
	}
	delete(b.open, [2]string{f.Dimension, f.name})
	b.logger.Info("a backfill has ended", about...)
}

// underWay returns, for each dimension that is being filled, how many rows it had read before.
func (b *backfills) underWay() map[string]int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	readBefore := map[string]int64{}
	for names, open := range b.open {
		if least, known := readBefore[names[0]]; !known || open.readBefore < least {
			readBefore[names[0]] = open.readBefore
		}
	}
	return readBefore
}
