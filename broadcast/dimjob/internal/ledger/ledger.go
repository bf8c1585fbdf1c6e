// Package ledger keeps in the store what the job must not forget: the pipeline
// that wrote each dimension, the tables that feed it, the work that it is owed,
// and how far each job has come.
//
// It is an ordinary table of JSON entries, so that any store can hold it. No
// store offers a compare-and-set, and none is needed: an entry has one writer,
// or all its writers agree, or losing a write only means that work is done twice.
package ledger

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/store/ledgertable"
)

const bookmarkPrefix, firstEntry, firstVolatile = "!bookmark/", ledgertable.FirstEntry, ledgertable.FirstVolatile

// Ledger reads and writes one store's ledger. It is safe for concurrent use, and
// each method makes one attempt.
type Ledger struct {
	store dim.Writer
	view  atomic.Pointer[View]

	// busy keeps a read that began before a write from hiding it.
	busy *semaphore.Weighted
}

// New returns a ledger whose view is empty. It does no I/O.
func New(store dim.Writer) *Ledger {
	l := &Ledger{store: store, busy: semaphore.NewWeighted(1)}
	l.view.Store(&View{})
	return l
}

// View returns the ledger as it was last read or written.
func (l *Ledger) View() *View { return l.view.Load() }

// Create gives the store a ledger unless it has one, and loads it.
func (l *Ledger) Create(ctx context.Context) error {
	if _, err := ledgertable.Create(ctx, l.store); err != nil {
		return fmt.Errorf("make the ledger: %w", err)
	}
	return l.Load(ctx)
}

// Load reads the whole ledger. A store that has none gives an empty view.
func (l *Ledger) Load(ctx context.Context) error { return l.read(ctx, firstEntry) }

// Refresh is Load, but reads the lasting entries only if they have changed.
func (l *Ledger) Refresh(ctx context.Context) error { return l.read(ctx, firstVolatile) }

func (l *Ledger) read(ctx context.Context, from string) error {
	if err := l.busy.Acquire(ctx, 1); err != nil {
		return err
	}
	defer l.busy.Release(1)
	old := l.View()
	next, err := l.scan(ctx, from, old)
	if err == nil && from == firstVolatile {
		if next.Revision() != old.Revision() || old.revised {
			next, err = l.scan(ctx, firstEntry, old)
		} else {
			next.Identity, next.lasting = old.Identity, old.lasting
		}
	}
	if errors.Is(err, dim.ErrNoTable) {
		next, err = &View{}, nil
	}
	if err != nil {
		return fmt.Errorf("read the ledger: %w", err)
	}
	l.view.Store(next)
	return nil
}

func (l *Ledger) scan(ctx context.Context, after string, old *View) (*View, error) {
	v := &View{lasting: newSection(nil), volatile: newSection(nil)}
	return v, ledgertable.Scan(ctx, l.store, after, func(id, text string) error { return v.take(id, text, old) })
}

func parse[T Entry](text []byte) (Entry, error) {
	var entry T
	return entry, json.Unmarshal(text, &entry)
}

// Edit is a set of changes to a ledger.
type Edit struct {
	Put, Remove []Entry

	// Bookmarks are watchers' places, by job.
	Bookmarks map[string][]byte
}

// Write makes an edit durable, mostly in one call of the store. Of entries with one ID, the last stands.
func (l *Ledger) Write(ctx context.Context, edit Edit) error {
	records := map[string]record{} // zero to remove
	for _, entry := range edit.Put {
		records[entry.id()] = newRecord(entry)
	}
	for _, entry := range edit.Remove {
		records[entry.id()] = record{}
	}
	var debts, writes []dim.Write
	for job, bookmark := range edit.Bookmarks {
		text, _ := json.Marshal(bookmark) // Bytes cannot fail.
		writes = append(writes, ledgertable.Put(bookmarkPrefix+job, string(text)))
	}
	if len(records)+len(writes) == 0 {
		return nil
	}
	if err := l.busy.Acquire(ctx, 1); err != nil {
		return err
	}
	defer l.busy.Release(1)
	next := *l.View()
	next.volatile = newSection(next.volatile.records)
	lasting := false
	for id := range records {
		if lasting = id < firstVolatile; lasting {
			next.lasting, records[revision{}.id()] = newSection(next.lasting.records), newRecord(revision{rand.Text()[:10]})
			next.revised = true
			break
		}
	}
	// In this order, a join never sees a position without the debts that came with it.
	for _, id := range slices.Sorted(maps.Keys(records)) {
		if records[id].entry == nil {
			writes = append(writes, ledgertable.Delete(id))
			delete(next.holder(id), id)
			continue
		}
		next.holder(id)[id] = records[id]
		if _, isDebt := records[id].entry.(Debt); isDebt && lasting {
			debts = append(debts, ledgertable.Put(id, records[id].text))
		} else {
			writes = append(writes, ledgertable.Put(id, records[id].text))
		}
	}
	// A store may make only some of a call's writes, and once a rule or a feeder is recorded, nothing shows that it was new.
	for _, call := range [][]dim.Write{debts, writes} {
		if err := apply(ctx, l.store, call); err != nil {
			return fmt.Errorf("write the ledger: %w", err)
		}
	}
	l.view.Store(&next)
	return nil
}

func apply(ctx context.Context, store dim.Applier, writes []dim.Write) error {
	if len(writes) == 0 {
		return nil
	}
	refusals, err := store.Apply(ctx, writes)
	if err == nil && len(refusals) > 0 {
		return refusals[0].Err
	}
	return err
}

// Bookmark returns the place that a job's watcher has reached, or nil.
func (l *Ledger) Bookmark(ctx context.Context, job string) (bookmark []byte, err error) {
	rows, err := l.store.Find(ctx, ledgertable.Table.Name, ledgertable.Table.Key, [][]string{{bookmarkPrefix + job}})
	if err == nil && len(rows) > 0 && json.Unmarshal([]byte(rows[0].Get("ENTRY").String()), &bookmark) != nil {
		bookmark = []byte("damaged") // A watcher then reports every table.
	}
	return bookmark, err
}
