package progress

import (
	"maps"
	"slices"
	"time"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/ledger"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/store/ledgertable"
)

// minSilence is longer than a producer that is well takes.
const minSilence = 10 * time.Second

// Means is what a job can do, as joins need to know.
type Means struct {
	Heals   bool // it reaches all its source tables in MySQL
	Watches bool // it follows their log
}

// freshness works out what an instance can promise to joins. The [Tracker] locks it.
type freshness struct {
	claim    *cdc.Claim
	told     ledgertable.Progress
	coverage coverage
	producer producer // only for the instance that has the first part

	// One reading of MySQL's clock, and of this process's.
	clock, clockedAt time.Time

	wasCurrent bool // under this claim
	dateless   bool // the stream's messages have no times
}

func newFreshness(claim *cdc.Claim, term uint64, v *ledger.View, now time.Time) freshness {
	return freshness{
		claim: claim, told: ledgertable.Progress{Term: term, Total: claim.Total, Topics: claim.Topics},
		producer: resumeProducer(v.Leader(claim).Producer, now),
	}
}

func (f *freshness) leads() bool { return len(f.claim.Parts) > 0 && f.claim.Parts[0].Index == 0 }

func (f *freshness) read(batch *cdc.Batch) {
	// The snapshots of a start may be owed by no debt, as after the checkpoint was deleted.
	if f.wasCurrent = f.wasCurrent || !batch.CurrentAt.IsZero(); f.wasCurrent && f.claim.Direct {
		f.told.Through = later(f.told.Through, batch.Through)
		f.setClock(batch.Through, batch.CurrentAt)
	}
}

func (f *freshness) setClock(through, currentAt time.Time) {
	if !through.IsZero() && !currentAt.IsZero() {
		f.clock, f.clockedAt = through, currentAt
	}
}

// clockAt returns a time as MySQL's clock shows it, or zero.
func (f *freshness) clockAt(now time.Time) time.Time {
	if f.clock.IsZero() {
		return time.Time{}
	}
	return f.clock.Add(now.Sub(f.clockedAt)).UTC()
}

// advance takes in what is known of all parts, and reports whether joins can be promised more records.
func (f *freshness) advance(v *ledger.View, own map[int32]ledger.Part, currentAt, now time.Time) (covers bool) {
	if f.claim.Direct {
		return false
	}
	parts, g := own, glimpse{at: now}
	if len(own) < f.claim.Total {
		parts = v.Parts(f.claim)
		maps.Copy(parts, own)
	}
	var stamps []ledger.Stamp
	for _, index := range slices.Sorted(maps.Keys(parts)) {
		if stamps = append(stamps, parts[index].Last); f.claim.Total > 1 {
			g.ends = append(g.ends, parts[index].Next)
		}
	}
	if f.leads() {
		f.producer.receive(stamps, now)
		g.sent = f.producer.state().Sent
	} else {
		g.sent = v.Leader(f.claim).Producer.Sent
	}
	if f.coverage.note(g); f.told.Ended {
		currentAt = now.Add(time.Hour) // Nothing more is to be read.
	}
	before := f.told.Covers
	f.coverage.pass(currentAt)
	f.told.Covers, f.told.Through = f.coverage.covered.ends, f.coverage.covered.sent
	return !slices.Equal(before, f.told.Covers)
}

// equip reports whether the means change what joins are told.
func (f *freshness) equip(means Means) (changed bool) {
	before := f.told
	f.told.Heals = f.claim.Direct || means.Heals
	if f.claim.Direct {
		f.told.Timed = !f.told.Ended || !f.told.Through.IsZero()
	} else {
		f.told.Timed = means.Heals && means.Watches && !f.dateless && !f.told.Ended
	}
	return f.told.Heals != before.Heals || f.told.Timed != before.Timed
}

// Sighted notes the changes that the upstream's log has shown up to a time, and that the stream must bring.
func (t *Tracker) Sighted(changes []ledger.Awaited, through, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.freshness.producer.expect(changes, through, now)
}

// AwaitOnly forgets the sighted changes of the databases that are not the stream's.
func (t *Tracker) AwaitOnly(isOurs func(database string) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	p := &t.freshness.producer
	p.awaited = slices.DeleteFunc(p.awaited, func(a awaited) bool { return !isOurs(a.Database) })
}

// Clocked notes what the upstream's clock showed at a time.
func (t *Tracker) Clocked(through, currentAt time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.freshness.setClock(through, currentAt)
}

// Stamp notes how far a topic's row changes show their producer to be. ruled picks the tables that the upstream is watched for.
func (t *Tracker) Stamp(changes []cdc.Change, ruled cdc.TableFilter) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for len(changes) > 0 && !t.claim.Direct {
		first, n := changes[0].Position, 1
		for n < len(changes) && changes[n].Position.Partition == first.Partition && changes[n].Position.Name == first.Name {
			n++
		}
		index, _ := t.claim.Index(first)
		part, owned := t.parts[index]
		for found, i := false, n-1; i >= 0; i-- {
			if c := &changes[i]; c.Op != cdc.OpRead { // A bootstrap's rows have the time at which they were sent.
				part.Last.Time, t.freshness.dateless = later(part.Last.Time, c.Time), c.Time.IsZero()
				if !found && ruled(c.Table.Database, c.Table.Name) {
					found, part.Last.XID = true, c.Binlog.XID
				}
			}
		}
		if part.Last.Time, changes = part.Last.Time.Truncate(time.Second).UTC(), changes[n:]; owned {
			t.parts[index] = part
		}
	}
}

// Bootstrap notes a change to a whole table that feeds a dimension, if it is a bootstrap's start or end.
func (t *Tracker) Bootstrap(dimension string, c *cdc.Change) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.freshness.producer.bootstrap(dimension, c)
}

// Equip sets what the job can do.
func (t *Tracker) Equip(means Means) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.means = means
}

// End notes that a finite stream is over.
func (t *Tracker) End() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.freshness.told.Ended, t.urgent = true, true
}

// Freshness returns the time on MySQL's clock up to which the instance has stored all,
// or zero if that is unknown, and for how long the stream's producer has been silent.
func (t *Tracker) Freshness() (through time.Time, silence time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.freshness.told.Timed {
		return time.Time{}, 0
	}
	if silence = t.freshness.producer.silence(t.read.currentAt); silence < minSilence {
		silence = 0
	}
	return t.through, silence
}

// Replays reports whether the claim may take rows back to older values than the ledger still promises.
func (t *Tracker) Replays() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.replays
}
