package progress

import (
	"slices"
	"time"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/ledger"
	"github.com/dimflow/dimflow/cdc"
)

const (
	// settleTime is how long a stream must stand still for a second, or a transaction, to count as sent whole.
	settleTime = time.Second

	maxAwaited = 1024
)

// awaited is a change that the upstream's log has shown, and the stream has not.
type awaited struct {
	ledger.Awaited
	since   time.Time // on MySQL's clock: all that was committed before it comes earlier in the list
	noticed time.Time // on this process's clock
}

// producer judges how far the program that feeds a topic has come, by looking in the
// stream for the changes that MySQL has logged. It sends them in the log's order, so a
// change that has come vouches for all before it. A quiet database leaves nothing to look for.
type producer struct {
	awaited []awaited
	watched time.Time // the log has been seen up to here, on MySQL's clock
	resumed time.Time // as far as an earlier run had come
	latest  time.Time // of all the changes in the log

	// sharesXIDs is set once a message has had an XID of the upstream's. A replica has its own.
	sharesXIDs bool

	stamps  []ledger.Stamp
	movedAt time.Time // when stamps last changed

	// checked has, by dimension, a time before which its changes need not come, as a check of it stands in for them.
	checked map[string]time.Time
	started map[string]time.Time // when each table's last bootstrap did
}

func resumeProducer(p ledger.Producer, now time.Time) producer {
	resumed := producer{watched: p.Sent, resumed: p.Sent, sharesXIDs: p.SharesXIDs}
	if p.Awaited != nil {
		resumed.awaited = []awaited{{*p.Awaited, p.Sent, now}}
	}
	return resumed
}

// expect notes the changes that the log has shown, up to a time if that is known.
func (p *producer) expect(changes []ledger.Awaited, through, now time.Time) {
	for _, c := range changes {
		if c.Time.Add(time.Second).Before(p.resumed) && p.watched.Equal(p.resumed) {
			continue // The log is being read again from a bookmark.
		}
		p.latest = later(p.latest, c.Time)
		next := awaited{c, p.watched, now}
		if next.Time = p.latest; len(p.awaited) == maxAwaited {
			last := p.awaited[maxAwaited-1]
			p.awaited, next.since, next.noticed = p.awaited[:maxAwaited-1], last.since, last.noticed
		}
		p.awaited = append(p.awaited, next)
	}
	p.watched = later(p.watched, through)
}

// excuse notes the debts for whole dimensions. The job may have skipped or lost what came before those.
func (p *producer) excuse(debts []ledger.Debt) {
	for _, d := range debts {
		if d.Fill && d.IsWhole() {
			p.check(d.Dimension, d.Since.Add(d.Wait))
		}
	}
}

// bootstrap lets one that is complete stand in for the changes before its start. A producer
// that has lost its position never sends those.
func (p *producer) bootstrap(dimension string, c *cdc.Change) {
	if p.started == nil {
		p.started = map[string]time.Time{}
	}
	switch c.Op {
	case cdc.OpSnapshotStart:
		p.started[c.Table.String()] = c.Time
	case cdc.OpSnapshotEnd:
		p.check(dimension, p.started[c.Table.String()])
	default:
	}
}

func (p *producer) check(dimension string, through time.Time) {
	if p.checked == nil {
		p.checked = map[string]time.Time{}
	}
	p.checked[dimension] = later(p.checked[dimension], through)
}

// receive takes the stamps of all the stream's parts.
func (p *producer) receive(stamps []ledger.Stamp, now time.Time) {
	if !slices.Equal(stamps, p.stamps) {
		p.stamps, p.movedAt = stamps, now
	}
	for i, a := range slices.Backward(p.awaited) {
		if slices.ContainsFunc(stamps, func(s ledger.Stamp) bool { return p.vouches(s, a.Stamp, now) }) {
			p.awaited = p.awaited[i+1:]
			break
		}
	}
	p.awaited = slices.DeleteFunc(p.awaited, func(a awaited) bool {
		return !slices.ContainsFunc(a.Dimensions, func(name string) bool { return a.Time.After(p.checked[name]) })
	})
}

// vouches reports whether a change in the stream shows that one in the log has been sent.
func (p *producer) vouches(got, want ledger.Stamp, now time.Time) bool {
	sameTransaction := got.XID != 0 && got.XID == want.XID
	p.sharesXIDs = p.sharesXIDs || sameTransaction
	told := p.sharesXIDs && got.XID != 0 && want.XID != 0
	return got.Time.After(want.Time) || now.Sub(p.movedAt) >= settleTime && (sameTransaction || !told && got.Time.Equal(want.Time))
}

// state returns what the ledger keeps.
func (p *producer) state() ledger.Producer {
	state := ledger.Producer{Sent: p.watched, SharesXIDs: p.sharesXIDs}
	if n := len(p.awaited); n > 0 {
		last := p.awaited[n-1].Awaited
		state.Sent, state.Awaited = p.awaited[0].since, &last
	}
	return state
}

// silence returns how long a change has been awaited in vain, as of a time when the stream was read to its end.
func (p *producer) silence(currentAt time.Time) time.Duration {
	if len(p.awaited) == 0 {
		return 0
	}
	return max(0, currentAt.Sub(later(p.awaited[0].noticed, p.movedAt)))
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
