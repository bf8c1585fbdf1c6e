package progress_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/ledger"
	"github.com/dimflow/dimflow/broadcast/dimjob/internal/progress"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/testenv/dimtest"
)

func at(offset int64) cdc.Position {
	return cdc.Position{Medium: cdc.InTopic, Name: "topic", Offset: offset}
}

func newLedger(t *testing.T) *ledger.Ledger {
	l := ledger.New(dimtest.SQLite(t, ":memory:"))
	require.NoError(t, l.Create(t.Context()))
	return l
}

// flush writes a batch's position, as the job does before a commit.
func flush(t *testing.T, tracker *progress.Tracker, l *ledger.Ledger, batch cdc.Batch) {
	flushAt(t, tracker, l, batch, time.Time{})
}

func flushAt(t *testing.T, tracker *progress.Tracker, l *ledger.Ledger, batch cdc.Batch, at time.Time) {
	batch.Claim = &cdc.Claim{}
	tracker.Read(&batch, true)
	entries, written := tracker.Entry(l.View(), time.Time{})
	require.NoError(t, l.Write(t.Context(), ledger.Edit{Put: entries}))
	written(at)
	tracker.Committed()
}

func TestWhatAStartHasLost(t *testing.T) {
	l, first := newLedger(t), new(progress.Tracker)
	assert.Nil(t, first.Begin(cdc.Claim{Job: "g", Total: 1, Parts: []cdc.Part{{Start: at(0)}}}, l.View()))
	flush(t, first, l, cdc.Batch{Reached: []cdc.Position{at(5)}})
	older, olderReceipt := l.View(), first.Receipt(0)
	flush(t, first, l, cdc.Batch{Reached: []cdc.Position{at(10)}})

	const none, doubtful, store, stream = "none", "doubtful", "store", "stream"
	for name, c := range map[string]struct {
		job  string
		part cdc.Part
		view *ledger.View
		want string
	}{
		"a restart":                 {"g", cdc.Part{Start: at(99), Resumed: true, Receipt: first.Receipt(0)}, l.View(), none},
		"a crash before the commit": {"g", cdc.Part{Start: at(5), Resumed: true, Receipt: olderReceipt}, l.View(), none},
		"an older store":            {"g", cdc.Part{Start: at(10), Resumed: true, Receipt: first.Receipt(0)}, older, store},
		"another store":             {"g", cdc.Part{Start: at(10), Resumed: true, Receipt: first.Receipt(0)}, &ledger.View{}, store},
		"a rewind":                  {"g", cdc.Part{Start: at(2), Resumed: true}, l.View(), none},
		"offsets set forward":       {"g", cdc.Part{Start: at(11), Resumed: true}, l.View(), store},
		"forgotten and trimmed":     {"g", cdc.Part{Start: at(11)}, l.View(), stream},
		"forgotten, or made anew":   {"g", cdc.Part{Start: at(0)}, l.View(), doubtful},
		"a gap":                     {"g", cdc.Part{Start: at(3), Gap: "retention"}, l.View(), stream},
		"Flink's offsets":           {"flink", cdc.Part{Start: at(50), Resumed: true, Receipt: "x"}, l.View(), none},
		"a new group that overlaps": {"new", cdc.Part{Start: at(10)}, l.View(), none},
		"a new group that skips":    {"new", cdc.Part{Start: at(11)}, l.View(), doubtful},
	} {
		got := store
		switch loss := new(progress.Tracker).Begin(cdc.Claim{Job: c.job, Total: 1, Parts: []cdc.Part{c.part}}, c.view); {
		case loss == nil:
			got = none
		case loss.Doubtful:
			got = doubtful
		case loss.InStream:
			got = stream
		}
		assert.Equal(t, c.want, got, name)
	}
}

func TestADebtIsDueOnceEveryInstanceHasPassedItByItsOwnClock(t *testing.T) {
	l, debt := newLedger(t), ledger.Recheck("DIM", "a test")
	require.NoError(t, l.Write(t.Context(), ledger.Edit{Put: []ledger.Entry{debt}}))
	var trackers [3]progress.Tracker
	for i, skew := range []time.Duration{0, time.Minute, -time.Minute} {
		tracker, seen := &trackers[i], debt.Since.Add(skew)
		later := seen.Add(time.Second)
		tracker.Begin(cdc.Claim{Job: "g", Total: 3, Parts: []cdc.Part{{Index: int32(i)}}}, l.View())
		tracker.Observe(l.View(), seen, later)
		flush(t, tracker, l, cdc.Batch{CurrentAt: seen.Add(-time.Second)})
		tracker.Observe(l.View(), later, later)
		assert.False(t, tracker.HasPassed(debt), "its partition was current only before")

		tracker.Read(&cdc.Batch{Claim: &cdc.Claim{}, CurrentAt: later}, false)
		tracker.Observe(l.View(), later, later)
		assert.False(t, tracker.HasPassed(debt), "a crash would replay what is not committed")
		tracker.Committed()
		tracker.Observe(l.View(), later, seen)
		assert.False(t, tracker.HasPassed(debt), "it may still write by older rules")

		tracker.Observe(l.View(), later, later)
		assert.Empty(t, trackers[0].Due(l.View()))
		flush(t, tracker, l, cdc.Batch{})
	}
	assert.Len(t, trackers[0].Due(l.View()), 1)
}

func putBack(t *testing.T, l *ledger.Ledger, old *ledger.View) {
	var remove, put ledger.Edit
	for _, p := range l.View().Positions() {
		remove.Remove = append(remove.Remove, p)
	}
	for _, p := range old.Positions() {
		put.Put = append(put.Put, p)
	}
	require.NoError(t, l.Write(t.Context(), remove))
	require.NoError(t, l.Write(t.Context(), put))
}

func TestAStorePutBackUnderABusyInstanceIsNoticed(t *testing.T) {
	l, tracker := newLedger(t), new(progress.Tracker)
	tracker.Begin(cdc.Claim{Job: "g", Total: 1, Parts: []cdc.Part{{}}}, l.View())
	var saved *ledger.View
	for poll := range 4 {
		flush(t, tracker, l, cdc.Batch{})
		assert.True(t, tracker.Expect()(l.View()))
		if poll == 1 {
			saved = l.View()
		}
	}
	putBack(t, l, saved)
	flush(t, tracker, l, cdc.Batch{})
	assert.False(t, tracker.Expect()(l.View()))
}

func TestAFailoverThatLosesOnlyTheLastWriteIsNoticed(t *testing.T) {
	for before := range 6 {
		for after := range 8 {
			l, tracker, now := newLedger(t), new(progress.Tracker), time.Now()
			tracker.Begin(cdc.Claim{Job: "g", Total: 1, Parts: []cdc.Part{{}}}, l.View())
			write := func(times int) {
				for i := range times {
					now = now.Add(time.Duration(1+i) * time.Millisecond)
					flushAt(t, tracker, l, cdc.Batch{}, now)
				}
			}
			write(4)
			now = now.Add(time.Hour) // A longer pause that a reading has vouched for.
			write(4)
			require.True(t, tracker.Expect()(l.View()))
			write(before)
			replica := l.View()
			write(1)

			putBack(t, l, replica)
			now = now.Add(3 * time.Second)
			write(after)
			assert.False(t, tracker.Expect()(l.View()), "%d writes before the lost one, and %d after", before, after)
		}
	}
}

func TestPositionsKeepTheirMeaningWhenTheTopicsAreEdited(t *testing.T) {
	l := newLedger(t)
	in := func(topic string, offset int64) cdc.Position {
		return cdc.Position{Medium: cdc.InTopic, Name: topic, Offset: offset}
	}
	begin := func(parts ...cdc.Part) (*progress.Tracker, *progress.Loss) {
		claim, tracker := cdc.Claim{Job: "g", Total: len(parts), Parts: parts}, new(progress.Tracker)
		for i := range parts {
			claim.Topics = append(claim.Topics, parts[i].Start.Name)
			parts[i].Index, _ = claim.Index(parts[i].Start)
		}
		return tracker, tracker.Begin(claim, l.View())
	}
	alone, _ := begin(cdc.Part{Start: in("a", 0)})
	flush(t, alone, l, cdc.Batch{Reached: []cdc.Position{in("a", 5)}})
	a := cdc.Part{Start: in("a", 5), Resumed: true, Receipt: alone.Receipt(0)}

	three, loss := begin(a, cdc.Part{Start: in("b", 0)}, cdc.Part{Start: in("c", 0)})
	assert.Nil(t, loss, "topics were added")
	three.Witness(1<<20, ledger.Witness{Dimension: "B"})
	flush(t, three, l, cdc.Batch{Reached: []cdc.Position{in("b", 100), in("c", 7)}})
	assert.Len(t, three.Witnesses(l.View()), 1)

	two, loss := begin(a, cdc.Part{Start: in("c", 7), Resumed: true, Receipt: three.Receipt(0)})
	assert.Nil(t, loss, "one was removed, and another has its place")
	assert.Empty(t, two.Witnesses(l.View()), "the removed topic's row is no longer kept current")

	_, loss = begin(a, cdc.Part{Start: in("c", 50)})
	require.NotNil(t, loss)
	assert.Equal(t, &progress.Loss{Cause: "the store has the changes up to offset 7, but reading starts at c partition 0 offset 50", InStream: true}, loss)
}
