package storetest

import (
	"context"
	"slices"

	"github.com/dimflow/dimflow/cdc/dim"
)

// writer returns a trial of another process, under a new fence, and what ends its lease.
func (t *trial) writer(shares ...string) (*trial, context.CancelFunc) {
	lease, end := context.WithCancel(t.ctx)
	return &trial{ctx: dim.WithFence(t.ctx, &dim.Fence{Shares: shares, Lease: lease}), store: t.open()}, end
}

func fences(t *trial) {
	if t.SkipFences {
		return
	}
	items, _ := t.empty()
	first, endFirst := t.writer("job/0", "job/1")
	late, endLate := t.writer("job/1")
	second, endSecond := t.writer("job/1")
	neighbour, endNeighbour := t.writer("job/2")
	defer endSecond()
	defer endNeighbour()

	neighbour.apply()
	first.apply(upsert(items, "old", "1"), upsert(items, "old", "2"))
	endFirst()
	endLate()
	second.apply(upsert(items, "new", "1"), remove(items, absent, "2"))
	for _, ended := range []*trial{first, late} {
		_, err := ended.store.Apply(ended.ctx, []dim.Write{upsert(items, "late", "1"), upsert(items, "late", "2")})
		t.fails("Apply after its lease", err, dim.ErrFenced)
		t.fails("Truncate after its lease", ended.store.Truncate(ended.ctx, "ITEMS"), dim.ErrFenced)
	}
	t.equal("Scan after writes whose lease had ended", t.scan("ITEMS", 10, "ID,NAME"), "1|new")

	// A lease can end just after its fence is raised. That must not stop the rightful writer.
	slow, endSlow := t.writer("job/1")
	slow.apply()
	endSlow()
	second.apply(upsert(items, "new", "3"))
	neighbour.apply(upsert(items, "new", "4"))

	repair := &trial{ctx: dim.WithFence(t.ctx, &dim.Fence{Shares: []string{"repair"}, Pinned: true}), store: t.open()}
	repair.apply()
	repair.apply(upsert(items, "repaired", "1"), remove(items, absent, "3"))
	second.apply(upsert(items, "newer", "3"))
	for _, writer := range []*trial{first, second, neighbour, slow, repair} {
		t.succeeds("a writer whose lease holds", writer.err)
	}
	t.equal("Scan", t.scan("ITEMS", 10, "ID,NAME"), "1|repaired", "3|newer", "4|new")
	if store, ok := t.store.(dim.Store); ok {
		t.expect(!slices.ContainsFunc(t.tables(store), dim.IsOwnTable), "Tables lists one of dimflow's own")
	}
}
