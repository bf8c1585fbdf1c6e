package progress_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/ledger"
	"github.com/dimflow/dimflow/broadcast/dimjob/internal/progress"
	"github.com/dimflow/dimflow/cdc"
)

// watched is an instance behind a topic that is always read to its end. Times count seconds.
type watched struct {
	*progress.Tracker
	t      *testing.T
	ledger *ledger.Ledger
	now    int64
}

func newWatched(t *testing.T) *watched {
	w := &watched{Tracker: new(progress.Tracker), t: t, ledger: newLedger(t), now: 100}
	w.Begin(cdc.Claim{Job: "g", Total: 1, Parts: []cdc.Part{{Start: at(0)}}}, w.ledger.View())
	w.Equip(progress.Means{Heals: true, Watches: true})
	w.pass(2)
	return w
}

func (w *watched) logs(at int64, xid uint64) {
	w.Sighted([]ledger.Awaited{{Stamp: ledger.Stamp{Time: time.Unix(at, 0), XID: xid}, Dimensions: []string{"D"}}}, time.Time{}, time.Unix(w.now, 0))
}

func (w *watched) brings(op cdc.Op, table string, at int64, xid uint64) {
	c := cdc.Change{Op: op, Table: &cdc.Table{Name: table}, Time: time.Unix(at, 0), Binlog: cdc.Binlog{XID: xid}}
	w.Stamp([]cdc.Change{c}, func(_, table string) bool { return table == "t" })
}

func (w *watched) bootstraps(at int64, ops ...cdc.Op) {
	for _, op := range ops {
		w.Bootstrap("D", &cdc.Change{Op: op, Table: &cdc.Table{Name: "t"}, Time: time.Unix(at, 0)})
	}
}

func (w *watched) pass(seconds int) {
	for range seconds {
		w.now++
		now := time.Unix(w.now, 0)
		w.Sighted(nil, now, now)
		w.Read(&cdc.Batch{CurrentAt: now, Claim: &cdc.Claim{}}, false)
		entries, written := w.Entry(w.ledger.View(), now)
		require.NoError(w.t, w.ledger.Write(w.t.Context(), ledger.Edit{Put: entries}))
		written(now)
	}
}

func TestWhenAProducerCountsAsSilent(t *testing.T) {
	const update = cdc.OpUpdate
	shareXIDs := func(w *watched) { w.logs(102, 7); w.brings(update, "t", 102, 7); w.pass(3) }
	for name, c := range map[string]struct {
		story  func(*watched)
		silent bool
	}{
		"a quiet database":           {func(*watched) {}, false},
		"a change that never comes":  {func(w *watched) { w.logs(102, 7) }, true},
		"one that comes":             {shareXIDs, false},
		"one that comes with no XID": {func(w *watched) { w.logs(102, 7); w.brings(update, "t", 102, 0) }, false},
		"a replica's XIDs":           {func(w *watched) { w.logs(102, 7); w.brings(update, "t", 102, 900) }, false},
		"a later change vouches":     {func(w *watched) { w.logs(102, 7); w.brings(update, "facts", 103, 8) }, false},
		"an earlier one does not":    {func(w *watched) { w.logs(102, 7); w.brings(update, "t", 101, 6) }, true},
		"nor a bootstrap's row":      {func(w *watched) { w.logs(102, 7); w.brings(cdc.OpRead, "t", 103, 0) }, true},
		"a death within a second":    {func(w *watched) { shareXIDs(w); w.logs(105, 8); w.logs(105, 9); w.brings(update, "t", 105, 8) }, true},
		"a fact in the same second": {func(w *watched) {
			shareXIDs(w)
			w.logs(105, 8)
			w.brings(update, "t", 105, 8)
			w.brings(update, "facts", 105, 9)
		}, false},
		"a transaction that was long": {func(w *watched) { shareXIDs(w); w.logs(105, 9); w.logs(103, 8); w.brings(update, "t", 105, 9) }, true},
		"a bootstrap under way":       {func(w *watched) { w.logs(102, 7); w.bootstraps(103, cdc.OpSnapshotStart) }, true},
		"one that is complete":        {func(w *watched) { w.logs(102, 7); w.bootstraps(103, cdc.OpSnapshotStart, cdc.OpSnapshotEnd) }, false},
		"a check stands in for it": {func(w *watched) {
			w.logs(102, 7)
			debt := ledger.Debt{ID: "1", Dimension: "D", Fill: true, Since: time.Unix(102, 0)}
			require.NoError(w.t, w.ledger.Write(w.t.Context(), ledger.Edit{Put: []ledger.Entry{debt}}))
			w.Observe(w.ledger.View(), time.Unix(102, 0), time.Time{})
		}, false},
	} {
		w := newWatched(t)
		c.story(w)
		began := w.now
		w.pass(15)
		through, silence := w.Freshness()
		if assert.Equal(t, c.silent, silence > 0, name); c.silent {
			assert.LessOrEqual(t, through.Unix(), began, name)
		} else {
			assert.Equal(t, w.now-1, through.Unix(), name)
		}
	}
}
