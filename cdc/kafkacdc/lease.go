package kafkacdc

import "time"

// phase is where a lease is in its life.
type phase uint8

const (
	phaseNone    phase = iota // the reader has no lease
	phaseClean                // it has one, and all that was delivered is committed
	phaseDirty                // something is uncommitted
	phaseClosing              // the same, and the lease ends with the commit
	phaseRevoked              // it ended with something uncommitted, and the reader has yet to hear
)

// lease decides when the reader may write. It does no I/O and reads no clock.
type lease struct {
	// trust is how long an accepted heartbeat proves that Kafka has not given the
	// partitions away. It is zero with no group, where nobody can take them.
	trust time.Duration

	// rejoin is how long a rebalance is sure to wait for a member. After that Kafka
	// drops one that has not joined again, however many heartbeats it has sent.
	rejoin time.Duration

	member      string    // the id under which the source has its partitions, or ""
	until       time.Time // when the proof runs out
	settled     time.Time // when the last heartbeat was sent that found no rebalance
	phase       phase
	handingOver bool // a rebalance is taking partitions, so no lease may open
}

func (l *lease) held() bool        { return l.phase == phaseClean || l.uncommitted() }
func (l *lease) uncommitted() bool { return l.phase == phaseDirty || l.phase == phaseClosing }

func (l *lease) proven(now time.Time) bool {
	// Only the wall clock counts the time that a machine was suspended.
	return l.member != "" && (l.trust == 0 || now.Before(l.until) && now.Round(0).Before(l.until))
}

// join notes the source's id in its group. Under another id, or none, earlier
// heartbeats prove nothing.
func (l *lease) join(member string) {
	if member != l.member {
		l.member = member
		l.distrust()
	}
}

// confirm notes that Kafka has accepted a heartbeat. The proof runs from when it
// was sent, as Kafka's session timeout cannot have started before that.
func (l *lease) confirm(member string, sent, now time.Time, rebalancing bool) {
	if l.expire(now); member != l.member {
		return
	}
	if !rebalancing {
		l.settled = sent
	}
	if l.until = sent.Add(l.trust); l.settled.Add(l.rejoin).Before(l.until) {
		l.until = l.settled.Add(l.rejoin)
	}
}

// expire ends a lease whose proof has run out, and reports whether it did.
func (l *lease) expire(now time.Time) bool {
	if !l.held() || l.proven(now) {
		return false
	}
	l.revoke()
	return true
}

// distrust ends the lease, and lets none open before the next heartbeat.
func (l *lease) distrust() {
	l.until, l.settled = time.Time{}, time.Time{}
	l.revoke()
}

// open starts a lease if one is due, and reports whether it did.
func (l *lease) open(now time.Time) bool {
	return !l.handingOver && l.proven(now) && l.move(phaseNone, phaseClean)
}

// use notes that the reader is given something to commit.
func (l *lease) use() { l.move(phaseClean, phaseDirty) }

func (l *lease) commit() {
	l.move(phaseDirty, phaseClean)
	l.move(phaseClosing, phaseNone)
}

// retire ends the lease as soon as nothing is uncommitted.
func (l *lease) retire() {
	l.move(phaseClean, phaseNone)
	l.move(phaseDirty, phaseClosing)
}

// prolong takes retire back, for a reader that will not commit, unless partitions are to move.
func (l *lease) prolong() bool { return !l.handingOver && l.move(phaseClosing, phaseDirty) }

// revoke ends the lease at once.
func (l *lease) revoke() {
	l.retire()
	l.move(phaseClosing, phaseRevoked)
}

// acknowledge reports, once, that the lease was revoked.
func (l *lease) acknowledge() bool { return l.move(phaseRevoked, phaseNone) }

func (l *lease) move(from, to phase) bool {
	if l.phase != from {
		return false
	}
	l.phase = to
	return true
}
