package sqlsink

import (
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/dimflow/dimflow/cdc"
)

// A copy that is rebuilt again and again rests, so that this takes at most a
// quarter of the time. The first few in a row do not wait: a run that ends at the
// log's end needs up to two.
const (
	rebuildBurst  = 3
	restFactor    = 4
	minRebuildGap = time.Second
)

// mirrorTable is a table of the target.
type mirrorTable struct {
	name   string
	layout *cdc.Table // that it is known to fit, if any
	key    []int
}

// snapshotState is how far a copy's snapshot has come.
type snapshotState uint8

const (
	noSnapshot snapshotState = iota
	snapshotRequested
	snapshotRunning
)

// mirrorCopy is the state of one table's copy. It does no I/O.
//
// A copy is rebuilt by filling its spare table from a snapshot, and swapping that
// in. Meanwhile readers see the live table, which follows the stream if it can.
type mirrorCopy struct {
	live, spare mirrorTable
	retired     string // the live table's name between the swap and its drop
	source      origin // once that is known

	pending bool // pendingTable says that it needs a rebuild, so a restart begins one
	frozen  bool // the live table cannot take the stream's rows
	filling bool // the spare table is in use
	owed    bool // it needs a snapshot that is yet to be asked for

	snapshot             snapshotState
	askedAt              time.Time
	busyUntil, notBefore time.Time

	added     []string     // the columns that the last ALTER added, whose default the live table gave to its rows
	alteredAt cdc.Position // of that ALTER
}

func newMirrorCopy(name string) *mirrorCopy {
	id := sha256.Sum256([]byte(name))
	return &mirrorCopy{
		live: mirrorTable{name: name}, spare: mirrorTable{name: fmt.Sprintf("%snew_%.8x", mirrorPrefix, id)},
		retired: fmt.Sprintf("%sold_%.8x", mirrorPrefix, id),
	}
}

// fits reports whether the tables in use are ready for rows of a layout.
func (c *mirrorCopy) fits(t *cdc.Table) bool {
	return (c.frozen || c.live.layout == t) && (!c.filling || c.spare.layout == t)
}

// tablesFor returns where a change's row goes. Either may be nil.
func (c *mirrorCopy) tablesFor(op cdc.Op) (tables [2]*mirrorTable) {
	if c.filling {
		tables[0] = &c.spare
	}
	if !c.frozen && (op != cdc.OpRead || !c.filling) {
		tables[1] = &c.live
	}
	return tables
}

func (c *mirrorCopy) forgetLayouts() { c.live.layout, c.spare.layout = nil, nil }

// restart gives up the live table and the snapshot under way, for a new one at once.
func (c *mirrorCopy) restart() {
	c.frozen, c.filling, c.owed, c.snapshot, c.notBefore = true, false, true, noSnapshot, time.Time{}
}

// isDue reports whether to ask for a snapshot. One that is under way may have read
// some rows too early, but it is left to end, or steady causes would starve it.
func (c *mirrorCopy) isDue(now time.Time) bool {
	return c.owed && c.snapshot == noSnapshot && !now.Before(c.notBefore)
}

// rest is called at the end of a rebuild.
func (c *mirrorCopy) rest(now time.Time) {
	if c.askedAt.IsZero() {
		return
	}
	cost := max(minRebuildGap, restFactor*now.Sub(c.askedAt))
	if c.busyUntil.Before(now) {
		c.busyUntil = now
	}
	c.busyUntil = c.busyUntil.Add(cost)
	c.askedAt, c.notBefore = time.Time{}, c.busyUntil.Add(-(rebuildBurst-1)*cost)
}
