package phoenix

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/store/ledgertable"
	"github.com/dimflow/dimflow/internal/util/pause"
)

const (
	// markSpan is how long after its mark a table may get direct writes.
	// Every instance on a store relies on the others' value, so it must never grow.
	markSpan = 10 * time.Second

	// closeWithin is for how long after a mark Close waits for the rebuild that it calls for.
	closeWithin = time.Minute

	// The ledger's IDs for a table's mark, and for the mark that an index was last rebuilt for.
	markPrefix, rebuiltPrefix = "!direct/", "!rebuilt/"

	activeIndex = "a" // INDEX_STATE
)

// indexKeeper rebuilds the indexes that a direct write may have missed.
//
// Such a write updates no index. It looks for one first, but an index can be made and
// filled between that look and the write. So a writer marks in the ledger until when it
// may write a table, and any writer rebuilds an index that was created before then. The
// mark outlives a writer that is killed.
type indexKeeper struct {
	*router
	ledger dim.Writer

	mu       sync.Mutex
	markedAt map[string]time.Time // by the local clock; nil until the ledger is defined

	start  sync.Once
	stop   func()
	states map[string]rebuildState // by index; only run uses it
}

type rebuildState uint8

const (
	waitLogged rebuildState = iota + 1
	begun                   // by this process, so the index may be left building
)

// mark renews a table's mark once half its span has passed, and with it those of the other tables that are being written.
func (k *indexKeeper) mark(ctx context.Context, table string, others []string) error {
	if dim.IsOwnTable(table) { // The write of the marks themselves ends here, before the lock.
		return nil
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	now := k.stamper.now()
	if now.Sub(k.markedAt[table]) < markSpan/2 {
		return nil
	}
	due := append(slices.DeleteFunc(slices.Clone(others), func(other string) bool {
		return dim.IsOwnTable(other) || k.tableOf(other) == nil
	}), table)
	slices.Sort(due)
	due = slices.Compact(due)
	ctx = dim.WithFence(ctx, nil) // A write that has outlasted its lease needs its mark too.
	if k.markedAt == nil {
		if _, err := k.ledger.Define(ctx, ledgertable.Table); err != nil {
			return err
		}
		k.markedAt, now = map[string]time.Time{}, k.stamper.now()
	}
	marks := make([]dim.Write, len(due))
	for i, table := range due {
		marks[i] = ledgertable.Put(markPrefix+table, strconv.FormatInt(k.stamper.clock.next(now), 10))
	}
	if err := k.record(ctx, marks...); err != nil {
		return err
	}
	for _, table := range due {
		k.markedAt[table] = now
	}
	return nil
}

func (k *indexKeeper) record(ctx context.Context, entries ...dim.Write) error {
	refused, err := k.ledger.Apply(ctx, entries)
	if len(refused) > 0 {
		return refused[0].Err
	}
	return err
}

// watch starts the passes over the indexes, unless they run. HBase's clock must have been read.
func (k *indexKeeper) watch() {
	k.start.Do(func() {
		if !k.stamper.inBackground {
			return
		}
		open, end := context.WithCancel(context.Background())
		work, abandon := context.WithCancel(context.Background())
		var running sync.WaitGroup
		running.Go(func() { k.run(open, work) })
		k.stop = func() {
			end()
			defer abandon()
			defer time.AfterFunc(k.config.Timeout, abandon).Stop()
			running.Wait()
		}
	})
}

// run goes on after open has ended, until it has done what the last writes call
// for, so that a short run leaves no stale index.
func (k *indexKeeper) run(open, work context.Context) {
	for pause.For(open, refreshAfter) == nil {
		_, _ = k.pass(work) // An outage is reported by the writes, and a failed rebuild by itself.
	}
	for {
		if soon, err := k.pass(work); err != nil || !soon || pause.For(work, time.Second) != nil {
			return
		}
	}
}

func (k *indexKeeper) close() {
	if k.start.Do(func() {}); k.stop != nil {
		k.stop()
	}
}

// pass rebuilds the indexes that are due, and reports whether more will soon be.
func (k *indexKeeper) pass(ctx context.Context) (soon bool, _ error) {
	indexes, err := k.catalog(ctx, "TABLE_NAME, DATA_TABLE_NAME, INDEX_STATE", onlyIndexes)
	for _, row := range indexes {
		index, table, state := row[0], row[1], row[2]
		mark, failure := k.missedMark(ctx, index, table)
		if err = errors.Join(err, failure); mark == 0 {
			continue
		}
		// A rebuild that overlapped the first build, or the last direct writes, could miss them too.
		age := -k.stamper.clock.until(mark, k.stamper.now())
		if age > markSpan && (state == activeIndex || k.states[index] == begun) {
			err = errors.Join(err, k.rebuild(ctx, index, table, mark))
			continue
		}
		if soon = soon || age < closeWithin; k.states[index] == 0 {
			k.states[index] = waitLogged
			k.config.Logger.Info("an index was made while its table was written straight to HBase, and will be rebuilt once it is active", "index", index, "table", table)
		}
	}
	return soon, err
}

// missedMark returns the mark for which an index is still to be rebuilt, or 0.
func (k *indexKeeper) missedMark(ctx context.Context, index, table string) (int64, error) {
	rows, err := k.ledger.Find(ctx, ledgertable.Table.Name, ledgertable.Table.Key, [][]string{{markPrefix + table}, {rebuiltPrefix + index}})
	if errors.Is(err, dim.ErrNoTable) {
		return 0, nil
	}
	entries := map[string]int64{}
	for _, row := range rows {
		entries[text(row, "ID")], _ = strconv.ParseInt(text(row, "ENTRY"), 10, 64)
	}
	mark := entries[markPrefix+table]
	if mark <= entries[rebuiltPrefix+index] {
		return 0, err
	}
	h, err := k.readHeader(ctx, index)
	if err != nil || h.version == "" || h.created > mark+(markSpan+maxLead).Milliseconds() {
		return 0, err
	}
	return mark, nil
}

func (k *indexKeeper) rebuild(ctx context.Context, index, table string, mark int64) error {
	k.states[index] = begun
	statement := fmt.Sprintf("ALTER INDEX %s ON %s REBUILD", quote(index), k.tableName(table))
	if err := k.exec(ctx, statement); err != nil {
		fault := k.Classify(err)
		k.config.Logger.Warn("cannot rebuild an index that may be stale; a running job tries again", "statement", statement, "error", fault)
		return fault
	}
	delete(k.states, index)
	k.config.Logger.Info("rebuilt an index", "statement", statement)
	return k.record(ctx, ledgertable.Put(rebuiltPrefix+index, strconv.FormatInt(mark, 10)))
}
