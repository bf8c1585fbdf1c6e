// Package progress knows how far an instance of the job has come, and what
// follows from that: whether the store has missed changes, and which debts'
// causes the stream has passed. It does no I/O, and reads no clock.
package progress

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/ledger"
	"github.com/dimflow/dimflow/cdc"
)

const (
	maxWitnesses = 4

	// These are the least times between two entries when no row was written. A topic's
	// position is told promptly, as joins wait for it. A binlog's is told with MySQL's time,
	// which comes once a second: writing each would never end where the store is in that MySQL.
	promptInterval = 50 * time.Millisecond
	idleInterval   = 800 * time.Millisecond
)

// Tracker is safe for concurrent use. Begin comes before Read.
type Tracker struct {
	mu      sync.Mutex
	claim   cdc.Claim
	parts   map[int32]ledger.Part
	flushes uint64

	slots       slots
	publishedAt time.Time
	receipt     uint64
	urgent      bool // the entry must be written before the next commit
	moved       bool

	freshness freshness
	means     Means
	through   time.Time // as last written
	replays   bool

	read, committed reading
	seen            map[string]time.Time // when each debt first was
	passed          map[string]bool
}

// reading is how current the stream is known to be.
type reading struct {
	currentAt time.Time
	idle      bool // a source that tells no times has no backlog
}

// Loss says that the store lacks changes that the source will not deliver again.
type Loss struct {
	Cause string

	// InStream says that the stream itself has dropped them. Doubtful says that
	// it only may have, which is not worth a word unless a check can follow.
	InStream, Doubtful bool
}

// Begin takes up a claim, and returns what has been lost before its start, if anything.
func (t *Tracker) Begin(claim cdc.Claim, v *ledger.View) (loss *Loss) {
	t.mu.Lock()
	defer t.mu.Unlock()
	known := v.Parts(&claim)
	if claim.Job == "" {
		known = t.parts
	}
	t.claim, t.parts = claim, map[int32]ledger.Part{}
	t.slots, t.urgent, t.read, t.committed = slots{}, true, reading{}, reading{}
	t.seen, t.passed = map[string]time.Time{}, map[string]bool{}
	t.replays = false
	for _, part := range claim.Parts {
		last, wasKnown := known[part.Index]
		t.replays = t.replays || claim.Job != "" && last.Next != part.Start && len(v.Positions()) > 0
		flushes, ours := parseReceipt(part.Receipt)
		t.flushes = max(t.flushes, last.Flushes, flushes)
		var found *Loss
		switch {
		case part.Gap != "":
			found = &Loss{Cause: part.Gap, InStream: true}
		case claim.Job == "":
		case ours && flushes > last.Flushes:
			found = &Loss{Cause: "the store is older than the source's position, or is another store"}
		case !ours && !claim.Direct:
			found = skipped(part, last, wasKnown, v)
		}
		if found != nil {
			last.Witnesses = nil // What was lost may have changed them.
		}
		if found != nil && (loss == nil || loss.Doubtful || found.InStream) {
			loss = found
		}
		t.parts[part.Index] = ledger.Part{Next: part.Start, Witnesses: last.Witnesses, Last: last.Last}
	}
	t.flushes++
	t.freshness = newFreshness(&claim, t.flushes, v, time.Now())
	return loss
}

// skipped judges a partition whose start the job did not commit itself.
func skipped(part cdc.Part, last ledger.Part, wasKnown bool, v *ledger.View) *Loss {
	cause := fmt.Sprintf("reading starts at %s, and the changes before it may never have been stored", part.Start)
	switch {
	case wasKnown && part.Start.Offset > last.Next.Offset:
		cause = fmt.Sprintf("the store has the changes up to offset %d, but reading starts at %s", last.Next.Offset, part.Start)
		return &Loss{Cause: cause, InStream: !part.Resumed}
	case part.Resumed:
		return nil
	case wasKnown && last.Next.Offset > 0: // The topic may have been made anew.
		return &Loss{Cause: "Kafka has forgotten the group's offsets", Doubtful: true}
	}
	for _, p := range v.Positions() {
		for _, other := range p.Parts {
			if at := other.Next; at.Name == part.Start.Name && at.Partition == part.Start.Partition && at.Offset >= part.Start.Offset {
				return nil // Another group has stored all before it.
			}
		}
	}
	if part.Start.Offset == 0 || part.Start.Medium == cdc.InFile && part.Start.Offset == 1 {
		return nil
	}
	return &Loss{Cause: cause, Doubtful: true}
}

const receiptPrefix = "dimflow "

func parseReceipt(receipt string) (flushes uint64, ours bool) {
	count, ours := strings.CutPrefix(receipt, receiptPrefix)
	if flushes, err := strconv.ParseUint(count, 10, 64); ours && err == nil {
		return flushes, true
	}
	return 0, false
}

// Receipt is a [cdc.Selection.Receipt].
func (t *Tracker) Receipt(int32) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return receiptPrefix + strconv.FormatUint(t.receipt, 10)
}

// Read notes a batch, and whether it wrote to the store.
func (t *Tracker) Read(batch *cdc.Batch, wrote bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, next := range batch.Reached {
		index, _ := t.claim.Index(next)
		if part, owned := t.parts[index]; owned && part.Next != next {
			part.Next, t.moved = next, true
			t.parts[index] = part
		}
	}
	t.freshness.read(batch)
	if batch.CurrentAt.After(t.read.currentAt) {
		t.read.currentAt = batch.CurrentAt
	}
	t.read.idle, t.committed.idle, t.urgent = batch.Claim == nil && !batch.More, false, t.urgent || wrote
}

// Witness notes the newest row that a part has written.
func (t *Tracker) Witness(index int32, w ledger.Witness) {
	t.mu.Lock()
	defer t.mu.Unlock()
	part := t.parts[index]
	others := slices.DeleteFunc(slices.Clone(part.Witnesses), func(old ledger.Witness) bool {
		return old.Dimension == w.Dimension && slices.Equal(old.Key, w.Key)
	})
	others = append(others, w)
	part.Witnesses = others[max(0, len(others)-maxWitnesses):]
	t.parts[index] = part
}

// Witnesses returns those of the whole stream, the newest first.
func (t *Tracker) Witnesses(v *ledger.View) (all []ledger.Witness) {
	t.mu.Lock()
	defer t.mu.Unlock()
	parts := v.Parts(&t.claim)
	maps.Copy(parts, t.parts)
	for _, index := range slices.Sorted(maps.Keys(parts)) {
		for _, w := range parts[index].Witnesses {
			w.Part = index
			all = append(all, w)
		}
	}
	slices.SortStableFunc(all, func(a, b ledger.Witness) int { return a.Time.Compare(b.Time) })
	slices.Reverse(all)
	return all
}

// Entry returns the position to write before the next commit, if one is due,
// and a function to call with the time at which it was written.
func (t *Tracker) Entry(v *ledger.View, now time.Time) (entries []ledger.Entry, written func(time.Time)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.claim.Parts) == 0 {
		return nil, func(time.Time) {}
	}
	f := &t.freshness
	t.moved = f.advance(v, t.parts, t.read.currentAt, now) || t.moved
	t.urgent = f.equip(t.means) || t.urgent
	through, news := f.told.Through, t.urgent || t.moved
	if t.claim.Job == "" {
		return nil, func(time.Time) { t.mu.Lock(); defer t.mu.Unlock(); t.through = through }
	} else if !t.isDue(now) {
		return nil, func(time.Time) {}
	}
	t.flushes++
	entry, flushes := t.position(t.slots.next()), t.flushes
	if entry.Progress = f.told; f.leads() {
		entry.Producer, entry.Clock = f.producer.state(), f.clockAt(now)
	}
	old, _ := ledger.Get(v, entry)
	entry.Parts = map[int32]ledger.Part{}
	maps.Copy(entry.Parts, old.Under(&t.claim).Parts) // Their new owners may not have written yet.
	for index, part := range t.parts {
		part.Flushes = flushes
		entry.Parts[index] = part
	}
	if len(entry.Owned) < t.claim.Total {
		entry.Passed = slices.Sorted(maps.Keys(t.passed))
	}
	t.urgent, t.moved = false, false
	return []ledger.Entry{entry}, func(at time.Time) {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.slots.wrote(entry.Slot, flushes, at)
		t.publishedAt, t.through, t.replays = now, through, false
		if news { // A new receipt costs the source a commit.
			t.receipt = flushes
		}
	}
}

func (t *Tracker) isDue(now time.Time) bool {
	f, waited := &t.freshness, now.Sub(t.publishedAt)
	switch {
	case t.urgent:
		return true
	case t.moved && !t.claim.Direct:
		return waited >= promptInterval
	default:
		timeMoved := f.told.Timed && (!f.told.Through.Equal(t.through) || len(f.producer.awaited) > 0)
		return waited >= idleInterval && (t.moved || timeMoved)
	}
}

func (t *Tracker) position(slot int) ledger.Position {
	p := ledger.Position{Job: t.claim.Job, Slot: slot}
	for _, part := range t.claim.Parts {
		p.Owned = append(p.Owned, part.Index)
	}
	return p
}

// Committed notes that the source has committed all that was read.
func (t *Tracker) Committed() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.committed = t.read
}

// Expect returns a check for a view that is read after this call. It reports
// whether the store still has what this instance wrote to it.
func (t *Tracker) Expect() func(*ledger.View) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	before, own := t.slots, t.position(0)
	return func(v *ledger.View) bool {
		t.mu.Lock()
		defer t.mu.Unlock()
		intact := v.Identity != ""
		for i, slot := range before.held {
			if own.Slot = i; slot.flushes > 0 {
				entry, _ := ledger.Get(v, own)
				intact = intact && entry.Parts[own.Owned[0]].Flushes >= slot.flushes
			}
		}
		t.slots.read(&before)
		return intact
	}
}

// Lost notes that the store has lost what this instance wrote.
func (t *Tracker) Lost() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.slots, t.urgent = slots{}, true
	for index, part := range t.parts {
		t.parts[index] = ledger.Part{Next: part.Next, Last: part.Last}
	}
}

// Observe notes the debts in a view. One is passed once the stream and the
// rules have been current at a time after it was first seen. All are this
// process's own times, so no other clock matters.
func (t *Tracker) Observe(v *ledger.View, now, rulesCurrentAt time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	currentAt := t.committed.currentAt
	if t.committed.idle {
		currentAt = now
	}
	seen, passed := map[string]time.Time{}, map[string]bool{}
	debts := v.Debts("")
	t.freshness.producer.excuse(debts)
	for _, d := range debts {
		at, known := t.seen[d.ID]
		if !known {
			at = now.Add(d.Wait)
		}
		if seen[d.ID] = at; t.passed[d.ID] || currentAt.After(at) && rulesCurrentAt.After(at) {
			passed[d.ID] = true
			t.urgent = t.urgent || !t.passed[d.ID] && len(t.claim.Parts) < t.claim.Total
		}
	}
	t.seen, t.passed = seen, passed
}

// HasPassed reports whether this instance's parts have passed a debt's cause.
func (t *Tracker) HasPassed(d ledger.Debt) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.passed[d.ID]
}

// Due returns the debts whose causes every part of the stream has passed.
func (t *Tracker) Due(v *ledger.View) []ledger.Debt {
	t.mu.Lock()
	defer t.mu.Unlock()
	passedBy := map[string]map[int32]bool{}
	note := func(id string, parts []int32) {
		if passedBy[id] == nil {
			passedBy[id] = map[int32]bool{}
		}
		for _, index := range parts {
			passedBy[id][index] = true
		}
	}
	for id := range t.passed {
		note(id, t.position(0).Owned)
	}
	for _, p := range v.Positions() {
		for _, id := range p.Passed {
			if p.Job == t.claim.Job && t.passed[id] {
				note(id, p.Under(&t.claim).Owned)
			}
		}
	}
	return slices.DeleteFunc(v.Debts(""), func(d ledger.Debt) bool { return len(passedBy[d.ID]) < max(1, t.claim.Total) })
}
