package kafkacdc_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/kafkacdc"
)

func TestGroup(t *testing.T) {
	t.Parallel()
	together(t, map[string]func(*testing.T){
		"a rebalance waits for the commit":       rebalanceWaitsForCommit,
		"a stuck reader loses its lease":         stuckReaderLosesItsLease,
		"a paused reader blocks nobody":          pausedReaderBlocksNobody,
		"a member is cut off":                    memberIsCutOff,
		"once waits for the others":              onceWaitsForTheOthers,
		"members come and go":                    func(t *testing.T) { membersComeAndGo(t) },
		"members come and go, all at once":       func(t *testing.T) { membersComeAndGo(t, kgo.Balancers(kgo.RangeBalancer())) },
		"facts are in flight":                    func(t *testing.T) { factsInFlight(t, false) },
		"facts are in flight, and revoked":       func(t *testing.T) { factsInFlight(t, true) },
		"another kind of consumer has the group": anotherKindOfConsumer,
	})
}

// shortSession is the least that a broker allows by default.
var shortSession = kgo.SessionTimeout(6 * time.Second)

// store is what several members write to.
type store struct {
	mu     sync.Mutex
	seen   map[int]bool
	latest map[int32]int
}

func newStore() *store { return &store{seen: map[int]bool{}, latest: map[int32]int{}} }

func (s *store) Write(ctx context.Context, changes []cdc.Change) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return err
	}
	for i, id := range ids(changes) {
		s.seen[id], s.latest[changes[i].Position.Partition] = true, id
	}
	return nil
}

func (s *store) Flush(context.Context) error { return nil }

func (s *store) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.seen)
}

func rebalanceWaitsForCommit(t *testing.T) {
	k := newTopic(t, 2)
	k.sendIDs(0, span(0, 30_000)...)
	k.sendIDs(1, span(30_000, 60_000)...)
	first := k.source(options(kgo.RebalanceTimeout(5 * time.Minute)))
	batch := read(t, first, 1)
	require.True(t, batch.More)
	delivered := ids(batch.Changes)

	second, written := k.source(), newStore()
	start(t, second, written)
	eventually(t, "the first has rejoined", func() bool {
		groups, err := k.admin.DescribeGroups(t.Context(), k.name)
		return err == nil && groups[k.name].State == "Stable" && len(groups[k.name].Members) == 2
	})
	time.Sleep(time.Second)
	require.Zero(t, second.Stats().Partitions)

	// It asks for the commit, though the backlog goes on.
	for batch.More {
		var err error
		batch, err = first.Next(deadline(t))
		require.NoError(t, err)
		delivered = append(delivered, ids(batch.Changes)...)
	}
	require.Less(t, len(delivered), 60_000)
	require.NoError(t, batch.Lease.Err())
	require.NoError(t, first.Commit(deadline(t)))
	eventually(t, "a partition moves", func() bool { return second.Stats().Partitions == 1 })

	start(t, first, written)
	eventually(t, "the rest is read", func() bool { return written.count() >= 60_000-len(delivered) })
	require.EqualValues(t, 60_000, first.Stats().Changes+second.Stats().Changes, "nothing comes twice")
}

func stuckReaderLosesItsLease(t *testing.T) {
	k := newTopic(t, 2)
	first := k.source(options(kgo.RebalanceTimeout(8 * time.Second)))
	k.sendIDs(0, 1)
	k.sendIDs(1, 2)
	read(t, first, 2)
	require.NoError(t, first.Commit(deadline(t)))
	k.sendIDs(0, 3)
	k.sendIDs(1, 4)
	lease := read(t, first, 2).Lease

	written := newStore()
	start(t, k.source(), cdc.SinkFunc(func(ctx context.Context, changes []cdc.Change) error {
		if lease.Err() == nil {
			t.Error("the partition moved under a live lease")
		}
		return written.Write(ctx, changes)
	}))
	eventually(t, "the second takes a partition", func() bool { return written.count() == 1 })
	require.ErrorIs(t, first.Commit(deadline(t)), cdc.ErrRevoked)

	// What it keeps comes again, from the last commit.
	again := read(t, first, 1)
	require.NoError(t, again.Lease.Err())
	require.NoError(t, written.Write(t.Context(), again.Changes))
	require.Equal(t, map[int]bool{3: true, 4: true}, written.seen)
	require.NoError(t, first.Commit(deadline(t)))
	require.EqualValues(t, 1, first.Stats().Revocations)
}

func pausedReaderBlocksNobody(t *testing.T) {
	k := newTopic(t, 2)
	first := k.source(options(kgo.RebalanceTimeout(time.Hour)))
	k.sendIDs(0, -1)
	read(t, first, 1)
	require.NoError(t, first.Commit(deadline(t)))
	k.sendIDs(0, span(0, 10_000)...)
	k.sendIDs(1, span(10_000, 20_000)...)

	written := newStore()
	start(t, k.source(), written)
	eventually(t, "the second reads a partition", func() bool { return written.count() == 10_000 })
	start(t, first, written)
	eventually(t, "the first reads the other", func() bool { return written.count() == 20_000 })
	require.EqualValues(t, 10_001, first.Stats().Changes, "it drops what it had fetched of the one that moved")
	require.Zero(t, first.Stats().Revocations)
}

func memberIsCutOff(t *testing.T) {
	k := newTopic(t, 1)
	link, log := k.newLink(), new(logs)
	first := k.source(options(shortSession, link.option()), log.attach)
	k.sendIDs(0, 1)
	lease := read(t, first, 1).Lease
	link.silent.Store(true)

	var moved atomic.Bool
	second := k.source(options(shortSession))
	stop := start(t, second, cdc.SinkFunc(func(context.Context, []cdc.Change) error {
		if lease.Err() == nil {
			t.Error("the partition moved under a live lease")
		}
		moved.Store(true)
		return nil
	}))
	require.ErrorIs(t, first.Commit(deadline(t)), cdc.ErrRevoked, "a commit gives way too")
	require.True(t, log.has("has not been heard from"))
	eventually(t, "the second takes over", moved.Load)
	require.NoError(t, stop())
	require.NoError(t, second.Close())

	k.sendIDs(0, 2)
	link.restore()
	require.Equal(t, []int{2}, ids(read(t, first, 1).Changes), "it goes on from the other's commit")
}

func onceWaitsForTheOthers(t *testing.T) {
	k := newTopic(t, 2)
	first := k.source()
	_, err := first.Next(deadline(t))
	require.NoError(t, err)
	k.sendIDs(0, 1)
	k.sendIDs(1, 2)

	written, done := newStore(), make(chan error, 1)
	second := k.source(once)
	go func() { done <- cdc.Run(deadline(t), second, written, cdc.RunConfig{}) }()
	eventually(t, "the second reads its partition", func() bool { return written.count() == 1 })
	select {
	case err := <-done:
		require.FailNow(t, "it ended with a partition unread", "%v", err)
	case <-time.After(1500 * time.Millisecond):
	}
	require.NoError(t, first.Close())
	require.NoError(t, <-done)
	require.Equal(t, 2, written.count())

	require.NoError(t, second.Close())
	third := k.source()
	start(t, third, written)
	eventually(t, "the third has all", func() bool { return third.Stats().Partitions == 2 })
	k.sendIDs(0, 3)
	k.sendIDs(1, 4)
	k.drain()
	require.Equal(t, map[int32]int64{0: 2, 1: 2}, k.committed())
}

// fence checks that no two members hold a live lease on one partition.
type fence struct {
	t       *testing.T
	mu      sync.Mutex
	holders map[int32]*fenced
}

// fenced is a source whose deliveries a fence watches.
type fenced struct {
	*kafkacdc.Source
	fence *fence
	lease context.Context // nil while nothing is uncommitted
}

func (f *fenced) Next(ctx context.Context) (cdc.Batch, error) {
	batch, err := f.Source.Next(ctx)
	f.fence.mu.Lock()
	defer f.fence.mu.Unlock()
	for _, c := range batch.Changes {
		if f.lease != batch.Lease {
			f.release()
			f.lease = batch.Lease
		}
		if other := f.fence.holders[c.Position.Partition]; other != nil && other != f && other.lease.Err() == nil && f.lease.Err() == nil {
			f.fence.t.Errorf("two members may write partition %d", c.Position.Partition)
		}
		f.fence.holders[c.Position.Partition] = f
	}
	return batch, err
}

func (f *fenced) Commit(ctx context.Context) error {
	f.fence.mu.Lock()
	f.release()
	f.fence.mu.Unlock()
	return f.Source.Commit(ctx)
}

func (f *fenced) release() {
	for id, holder := range f.fence.holders {
		if holder == f {
			delete(f.fence.holders, id)
		}
	}
}

// buffered holds changes until Flush, which hangs while it is stuck.
type buffered struct {
	*store
	stuck   atomic.Bool
	hung    atomic.Bool // a Flush has
	pending []cdc.Change
}

func (b *buffered) Write(_ context.Context, changes []cdc.Change) error {
	b.pending = append(b.pending, changes...)
	return nil
}

func (b *buffered) Flush(ctx context.Context) error {
	defer func() { b.pending = nil }()
	// To hang on an idle topic's empty batch would leave nothing to revoke.
	for b.stuck.Load() && len(b.pending) > 0 && ctx.Err() == nil {
		b.hung.Store(true)
		time.Sleep(5 * time.Millisecond)
	}
	return b.store.Write(ctx, b.pending)
}

func membersComeAndGo(t *testing.T, more ...kgo.Opt) {
	const partitions = 6
	k, written := newTopic(t, partitions), newStore()
	watch := &fence{t: t, holders: map[int32]*fenced{}}
	type member struct {
		*fenced
		sink *buffered
		link *link
		stop func() error
	}
	join := func() member {
		m := member{sink: &buffered{store: written}, link: k.newLink()}
		m.fenced = &fenced{fence: watch, Source: k.source(options(more...), options(shortSession, kgo.RebalanceTimeout(8*time.Second), m.link.option()))}
		m.stop = start(t, m.fenced, m.sink)
		return m
	}
	random, last, sent := rand.New(rand.NewPCG(1, 2)), map[int32]int{}, 0
	flowUntil := func(what string, done func() bool) {
		for ctx, rounds := deadline(t), 0; rounds < 2*partitions || !done(); rounds++ {
			require.NoError(t, ctx.Err(), what)
			partition, n := int32(rounds%partitions), 1+random.IntN(20)
			k.sendIDs(partition, span(sent, sent+n)...)
			sent += n
			last[partition] = sent - 1
			time.Sleep(20 * time.Millisecond)
		}
	}
	holds := func(m member, n int) {
		flowUntil(fmt.Sprint("a member gets ", n), func() bool { return m.Stats().Partitions == n })
	}

	a := join()
	holds(a, 6)
	a.sink.stuck.Store(true)
	flowUntil("a member hangs with changes", a.sink.hung.Load)
	b := join()
	holds(b, 3)
	require.Positive(t, a.Stats().Revocations)
	c := join()
	holds(c, 2)
	a.link.Cut()
	c.link.Cut()
	b.sink.stuck.Store(true)
	holds(c, 2)
	b.link.silent.Store(true) // It dies with changes uncommitted.
	holds(c, 3)
	a.sink.stuck.Store(false)
	require.NoError(t, c.stop())
	require.NoError(t, c.Close())
	holds(a, 6)
	b.sink.stuck.Store(false)
	b.link.restore()
	holds(b, 3)

	eventually(t, "all is written and committed", func() bool {
		total := 0
		for _, offset := range k.committed() {
			total += int(offset)
		}
		return total == sent
	})
	require.NoError(t, a.stop())
	require.NoError(t, b.stop())
	require.Equal(t, sent, written.count())
	require.Equal(t, last, written.latest, "each partition ends on its newest change")
}

func anotherKindOfConsumer(t *testing.T) {
	k := newTopic(t, 1)
	_, err := k.source(options(kgo.Balancers(kgo.RangeBalancer()))).Next(deadline(t))
	require.NoError(t, err)
	_, err = k.runOnce()
	require.ErrorContains(t, err, "in use by another kind of consumer")
}
