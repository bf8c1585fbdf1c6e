package kafkacdc

import (
	"log/slog"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
)

func second(n int) time.Time { return time.Unix(int64(1000+n), 0) }

// openLease returns a lease that is proven until the tenth second.
func openLease(t *testing.T) *lease {
	l := &lease{trust: 10 * time.Second, rejoin: 15 * time.Second}
	require.False(t, l.open(second(0)), "it has not joined")
	l.join("a")
	require.False(t, l.open(second(0)), "no heartbeat has been accepted")
	l.confirm("a", second(0), second(1), false)
	require.True(t, l.open(second(1)))
	return l
}

func TestLeasePhases(t *testing.T) {
	late := func(l *lease) { l.confirm("a", second(9), second(10), false) }
	for name, test := range map[string]struct {
		event        func(*lease)
		clean, dirty phase // what it makes of each
		reopens      bool
	}{
		"a commit":                   {(*lease).commit, phaseClean, phaseClean, false},
		"a rebalance":                {(*lease).retire, phaseNone, phaseClosing, true},
		"a rebalance and a commit":   {func(l *lease) { l.retire(); l.commit() }, phaseNone, phaseNone, true},
		"a rebalance gives up":       {func(l *lease) { l.retire(); l.revoke(); l.commit() }, phaseNone, phaseRevoked, true},
		"a handover under way":       {func(l *lease) { l.handingOver = true; l.revoke() }, phaseNone, phaseRevoked, false},
		"the proof still holds":      {func(l *lease) { l.expire(second(9)) }, phaseClean, phaseDirty, false},
		"the proof runs out":         {func(l *lease) { l.expire(second(10)) }, phaseNone, phaseRevoked, true},
		"an answer comes too late":   {late, phaseNone, phaseRevoked, true},
		"it rejoins as itself":       {func(l *lease) { l.join("a") }, phaseClean, phaseDirty, false},
		"it rejoins as another":      {func(l *lease) { l.join("b") }, phaseNone, phaseRevoked, false},
		"an answer to its former id": {func(l *lease) { l.join("b"); l.confirm("a", second(2), second(2), false) }, phaseNone, phaseRevoked, false},
		"it is expelled":             {(*lease).distrust, phaseNone, phaseRevoked, false},
	} {
		t.Run(name, func(t *testing.T) {
			clean, dirty := openLease(t), openLease(t)
			dirty.use()
			test.event(clean)
			test.event(dirty)
			require.Equal(t, test.clean, clean.phase)
			require.Equal(t, test.dirty, dirty.phase)
			require.Equal(t, test.reopens, clean.open(second(2)))
			if test.dirty == phaseRevoked {
				require.False(t, dirty.open(second(2)), "the reader has not heard")
			}
			require.Equal(t, test.dirty == phaseRevoked, dirty.acknowledge())
			require.False(t, dirty.acknowledge())
		})
	}
}

// Kafka may give partitions away a session after a heartbeat has reached it,
// however slowly the answer travels.
func TestLeaseNeverOutlastsTheSession(t *testing.T) {
	const session = 10
	random, opened := rand.New(rand.NewPCG(1, 2)), 0
	l := &lease{trust: session * time.Second, rejoin: time.Minute}
	l.join("a")
	for now, arrived := 0, -session; now < 100_000; now += random.IntN(6) {
		if random.IntN(2) == 0 {
			sent := now
			arrived = sent + random.IntN(3)
			now = arrived + random.IntN(12)
			l.confirm("a", second(sent), second(now), false)
		}
		l.expire(second(now))
		if l.acknowledge(); l.open(second(now)) {
			opened++
		}
		l.use()
		require.False(t, l.held() && now >= arrived+session, "at second %d", now)
	}
	require.Greater(t, opened, 1000)
}

func TestHeartbeatsDoNotOutlastARebalanceThatTheMemberMisses(t *testing.T) {
	l := openLease(t)
	for now := 1; now < 15; now++ {
		l.confirm("a", second(now), second(now), true)
		require.True(t, l.held())
	}
	require.True(t, l.expire(second(15)))
	l.confirm("a", second(16), second(16), true)
	require.False(t, l.open(second(16)))
	l.confirm("a", second(17), second(17), false)
	require.True(t, l.open(second(17)))
}

func TestALeaseContextReadsTheClockItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newState(slog.New(slog.DiscardHandler))
		s.lease.trust, s.lease.rejoin = time.Minute, time.Hour
		s.lease.join("a")
		s.lease.confirm("a", time.Now(), time.Now(), false)
		s.progress.place(0, &partition{committed: commitAt(5, "")}, 1)
		require.True(t, s.openLease())
		lease := s.context
		s.lease.use()
		s.progress.enqueue(0, records(0, 5, 6), 7)
		s.progress.dequeue(1)

		time.Sleep(time.Minute - 1)
		require.NoError(t, lease.Err())
		time.Sleep(time.Nanosecond) // No timer runs, as in a process that was frozen.
		require.Error(t, lease.Err())
		require.Equal(t, map[int32]kgo.EpochOffset{0: {Offset: 5}}, s.progress.accept(nil, nil))
		require.EqualValues(t, 1, s.stats.Revocations)
	})
}
