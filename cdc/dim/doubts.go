package dim

import (
	"sync"
	"time"

	"github.com/dimflow/dimflow/cdc"
)

const (
	// takeoverTime is how long a new writer is taken to be replaying the changes
	// that its predecessor had not committed, and may still have under way.
	takeoverTime = time.Minute

	// doubtTime is how late a write can land: HBase's default limit on an operation.
	doubtTime = 20 * time.Minute

	// A key is checked after a quarter of its age, within these bounds.
	minCheckGap, maxCheckGap = 2 * time.Second, time.Minute

	// Checks take one page of keys at a time, and leave the stream the time between.
	checkPage    = 1000
	checkPageGap = 250 * time.Millisecond

	doubtOverhead = 200 // the bytes that a doubt takes besides its key and row
)

// doubt is a key over which an older write may still land.
type doubt struct {
	latest     Write
	since, due time.Time
	ours       bool // the late write would be this sink's, not a predecessor's
}

// doubts keeps the doubtful keys of tables that the store cannot fence, with
// their latest values. It does no I/O and reads no clock.
type doubts struct {
	mu       sync.Mutex
	maxBytes int
	bytes    int
	byKey    map[string]*doubt // by a buffer's keys
	nextPage time.Time

	fence       *Fence
	takingOver  bool      // the next write starts a replay
	replayUntil time.Time // keys that are written before then are doubtful

	// dropped names the tables for which a doubt of our own had to be given up.
	dropped map[string]bool
}

func newDoubts(maxBytes int) *doubts {
	return &doubts{maxBytes: maxBytes, byKey: map[string]*doubt{}, dropped: map[string]bool{}}
}

// follow notes the fence of a call, and returns the one that the doubts are under.
// They end with its lease, as another writer may then have newer values.
func (d *doubts) follow(fence *Fence) *Fence {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.fence.Err() != nil {
		for key := range d.byKey {
			d.giveUp(key)
		}
		d.fence = nil
	}
	if fence != nil && fence != d.fence {
		d.fence, d.takingOver = fence, true
	}
	return d.fence
}

// expectReplay is for a write that was given up with its outcome unknown. Its changes will come again.
func (d *doubts) expectReplay() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.takingOver = true
}

// written notes a buffer that is now in the store, but for the refused writes.
func (d *doubts) written(b *buffer, refusals []Refusal, fenced *fencedTables, now time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.takingOver {
		d.takingOver, d.replayUntil = false, now.Add(takeoverTime)
	}
	doubtful := map[string]bool{}
	for table := range b.layouts {
		if (b.retried || now.Before(d.replayUntil)) && !fenced.has(table) {
			doubtful[table] = true
		}
	}
	if len(doubtful) == 0 && len(d.byKey) == 0 {
		return
	}
	refused := map[int]bool{}
	for _, r := range refusals {
		refused[r.Index] = true
	}
	for key, i := range b.index {
		if w := b.writes[i]; !refused[i] {
			isDoubtful := doubtful[w.Row.Table().Name]
			d.note(key, w, isDoubtful, isDoubtful && b.retried, now)
		}
	}
}

func (d *doubts) note(key string, w Write, doubtful, ours bool, now time.Time) {
	k := d.byKey[key]
	if k == nil {
		// A replay starts with the keys that matter, and leaves half the room for our own.
		if !doubtful || !ours && d.bytes > d.maxBytes/2 {
			return
		}
		k = &doubt{since: now, due: now.Add(minCheckGap)}
		d.byKey[key] = k
		d.bytes += len(key) + doubtOverhead
	}
	if ours {
		k.ours, k.since, k.due = true, now, now.Add(minCheckGap)
	}
	d.bytes -= k.latest.Row.Size()
	k.latest = overlay(k.latest, w)
	if d.bytes += k.latest.Row.Size(); d.bytes > d.maxBytes {
		d.giveUp(key)
	}
}

// overlay returns one write with the effect of older, if any, and then newer. Its
// row has memory of its own, so that it keeps no block of other rows alive.
func overlay(older, newer Write) Write {
	layout := newer.Row.Table()
	values := make([]cdc.Value, len(layout.Columns))
	for i, column := range layout.Columns {
		switch values[i] = newer.Row.Value(i); {
		case !values[i].IsAbsent() || newer.Delete:
		case older.Delete:
			values[i] = cdc.Null()
		default:
			values[i] = older.Row.Get(column.Name)
		}
	}
	return Write{Row: cdc.NewRow(layout, values...), Delete: newer.Delete}
}

func (d *doubts) giveUp(key string) {
	if k := d.byKey[key]; k.ours {
		d.dropped[k.latest.Row.Table().Name] = true
	}
	d.remove(key)
}

func (d *doubts) remove(key string) {
	d.bytes -= len(key) + doubtOverhead + d.byKey[key].latest.Row.Size()
	delete(d.byKey, key)
}

// each calls visit with the doubts of a table.
func (d *doubts) each(table string, visit func(key string, k *doubt)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for key, k := range d.byKey {
		if k.latest.Row.Table().Name == table {
			visit(key, k)
		}
	}
}

func (d *doubts) forget(table string) { d.each(table, func(key string, _ *doubt) { d.remove(key) }) }

func (d *doubts) truncated(table string) {
	d.each(table, func(_ string, k *doubt) { k.latest.Delete = true })
}

// renew is for a table whose doubtful keys were written again with an unknown outcome.
func (d *doubts) renew(table string, now time.Time) {
	d.each(table, func(_ string, k *doubt) { k.since = now })
}

// due returns, by table, a page of the writes that it is time to check.
func (d *doubts) due(now time.Time) (page map[string][]Write) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.byKey) == 0 || now.Before(d.nextPage) {
		return nil
	}
	page, d.nextPage = map[string][]Write{}, now.Add(checkPageGap)
	room := checkPage
	for key, k := range d.byKey {
		if now.Before(k.due) {
			continue
		}
		table, age := k.latest.Row.Table().Name, now.Sub(k.since)
		page[table] = append(page[table], k.latest)
		if k.due = now.Add(min(max(age/4, minCheckGap), maxCheckGap)); age >= doubtTime {
			d.remove(key)
		}
		if room--; room == 0 {
			break
		}
	}
	return page
}
