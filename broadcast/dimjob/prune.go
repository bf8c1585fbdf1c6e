package dimjob

import (
	"context"
	"time"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/reconcile"
	"github.com/dimflow/dimflow/cdc"
)

const prunePage = 1000

// pruner deletes, beside a backfill, the rows that MySQL no longer has.
//
// It runs in the job's own loop, a page at a time, so no write comes between
// finding a row gone and deleting it. If the row returns, the stream brings it.
type pruner struct {
	sides *reconcile.Sides
	sink  cdc.Sink
	walks map[string][]*walk // by the source table being backfilled
}

// walk is a pruner's way through one dimension.
type walk struct {
	name   string
	table  *reconcile.Table
	after  []string
	credit int // rows that it may read to keep pace with the snapshot
	done   bool
}

// advance reads about so many rows of a source table's dimensions, so that
// little is left to hold up the other tables when its snapshot ends.
func (p *pruner) advance(ctx context.Context, set *ruleSet, source *cdc.Table, rows int) error {
	if p.sides.Upstream == nil || p.sides.KeepDeleted {
		return nil
	}
	id := source.String()
	if p.walks[id] == nil {
		for _, rule := range set.Rules(source.Database, source.Name) {
			p.walks[id] = append(p.walks[id], &walk{name: rule.SinkTable})
		}
	}
	var rejects cdc.Rejects
	for _, w := range p.walks[id] {
		for w.credit += rows; w.credit > 0 && !w.done; w.credit -= prunePage {
			if err := rejects.Collect(p.page(ctx, set, w)); err != nil {
				return err
			}
		}
	}
	return rejects.Err()
}

func (p *pruner) restart(source *cdc.Table) { delete(p.walks, source.String()) }

func (p *pruner) finish(ctx context.Context, set *ruleSet, source *cdc.Table) error {
	defer p.restart(source)
	return p.advance(ctx, set, source, 1<<30)
}

func (p *pruner) page(ctx context.Context, set *ruleSet, w *walk) error {
	if w.done = set.Dimension(w.name) == nil; w.done {
		return nil
	}
	if w.table == nil {
		sources, err := p.sides.SourceTables(ctx)
		if err != nil {
			return err
		}
		w.table, _ = p.sides.Table(set.Router, w.name, set.tables[w.name].stored, sources)
		w.done = w.table == nil  // A dimension outlives a dropped source.
		return p.sink.Flush(ctx) // The walk must see the rows written so far.
	}
	states, err := w.table.StoredPage(ctx, w.after, prunePage)
	if w.done = err == nil && len(states) < prunePage; err != nil || len(states) == 0 {
		return err
	}
	w.after = states[len(states)-1].Key
	var deletes []cdc.Change
	for i := range states {
		if s := &states[i]; len(s.Sources) == 0 && !w.table.Agrees(s) {
			deletes = append(deletes, cdc.Change{Op: cdc.OpDelete, Table: s.Stored.Table(), Before: s.Stored, Time: time.Now()})
		}
	}
	return p.sink.Write(ctx, deletes)
}
