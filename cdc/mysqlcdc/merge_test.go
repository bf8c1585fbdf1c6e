package mysqlcdc

import (
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/binlog"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlrows"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlschema"
)

var simulated = name{"shop", "t"}

// simulation stands for the server, the workers, the stream and the reader around the snapshots.
type simulation struct {
	t       *testing.T
	random  *rand.Rand
	layouts *layouts
	table   *cdc.Table
	*snapshots

	rows     map[int64][2]int64 // the server's
	log      []cdc.Change
	position int // of the stream in log
	reads    []*simulatedRead
	now      time.Time

	replica    map[int64][2]int64
	ops        map[cdc.Op]int
	blindMerge bool // a planted fault: the snapshots are not told of changes
}

type simulatedRead struct {
	*chunk
	probed bool
	upTo   mysqlrows.Bound
}

func newSimulation(t *testing.T, seed uint64, key string) *simulation {
	server := new(mysqlschema.Server)
	catalog, err := server.Restore([]byte(`{"version":1,"tables":[{"database":"shop","name":"t","key":[` + key + `],"columns":[` +
		`{"name":"id","type":"int","not_null":true},{"name":"a","type":"int"},{"name":"b","type":"int"}]}]}`))
	require.NoError(t, err)
	s := &simulation{
		t: t, random: rand.New(rand.NewPCG(seed, 0)), layouts: newLayouts(server, catalog), table: catalog.Table("shop", "t").Table,
		rows: map[int64][2]int64{}, replica: map[int64][2]int64{}, ops: map[cdc.Op]int{}, now: time.Unix(1000, 0),
	}
	for id := range int64(30) {
		s.rows[2*id] = [2]int64{id + 1, id + 1}
	}
	s.resume(nil)
	return s
}

// resume starts a run from a checkpoint's tables.
func (s *simulation) resume(saved map[name]*tableState) {
	s.snapshots, s.reads = newSnapshots(newTags(&filter{include: []name{simulated}}, saved, false), 3, 4, true), nil
}

func (s *simulation) row(id int64, values [2]int64) cdc.Row {
	return cdc.NewRow(s.table, cdc.Int(id), cdc.Int(values[0]), cdc.Int(values[1]))
}

// write changes a row on the server. Half of the updates are logged with a partial image.
func (s *simulation) write() {
	id, to, value := s.random.Int64N(60), s.random.Int64N(60), int64(100+len(s.log))
	old, exists := s.rows[id]
	c := cdc.Change{Op: cdc.OpUpdate, Table: s.table, Before: s.row(id, old)}
	if _, taken := s.rows[to]; taken {
		to = id
	}
	delete(s.rows, id)
	switch {
	case !exists:
		s.rows[id] = [2]int64{value, value}
		c.Op, c.Before, c.After = cdc.OpInsert, cdc.Row{}, s.row(id, s.rows[id])
	case s.random.IntN(4) == 0:
		c.Op = cdc.OpDelete
	default:
		s.rows[to] = [2]int64{value, old[1]}
		if c.After = s.row(to, s.rows[to]); s.random.IntN(2) == 0 {
			c.Before, c.After = cdc.NewRow(s.table, cdc.Int(id), cdc.Value{}, cdc.Value{}), cdc.NewRow(s.table, cdc.Int(to), cdc.Int(value), cdc.Value{})
		}
	}
	s.log = append(s.log, c)
}

// follow has the stream deliver the log's next change.
func (s *simulation) follow() {
	if s.position == len(s.log) {
		return
	}
	c := s.log[s.position]
	if t := s.byName[simulated]; t != nil && !s.blindMerge {
		s.apply(t.announce(nil))
		s.touch(t, &c, s.layouts.catalog)
	}
	s.apply([]cdc.Change{c})
	s.position++
}

func logPosition(changes int) binlog.Position {
	return binlog.Position{File: "log.1", Offset: int64(changes)}
}

// work has some worker take its next step, on the server's rows of now. Cancelled ones go on too.
func (s *simulation) work() {
	if len(s.reads) == 0 {
		return
	}
	i := s.random.IntN(len(s.reads))
	read, r := s.reads[i], report{kind: reportDone, chunk: s.reads[i].chunk, high: logPosition(len(s.log))}
	number := func(b mysqlrows.Bound) int64 { n, _ := strconv.ParseInt(string(b[0]), 10, 64); return n }
	for _, id := range slices.Sorted(maps.Keys(s.rows)) {
		row := s.row(id, s.rows[id])
		key, _ := keyOf(row, row, read.key)
		if hasKey(read.keys, key) || read.keys == nil && (read.after == nil || id > number(read.after)) && (read.upTo == nil || id <= number(read.upTo)) {
			r.rows, r.bytes = append(r.rows, row), r.bytes+row.Size()
		}
	}
	if read.keys == nil && !read.probed {
		if read.probed = true; len(r.rows) >= read.limit {
			read.upTo = mysqlrows.Bound{[]byte(r.rows[read.limit-1].Value(0).String())}
		}
		r = report{kind: reportBound, chunk: read.chunk, bound: read.upTo}
	} else {
		s.reads = slices.Delete(s.reads, i, i+1)
	}
	s.receive(r, new(batcher))
}

func (s *simulation) step(currentAt time.Time) (orders, error) {
	var out batcher
	err := s.advance(s.layouts, streamState{binlog.Cursor{Position: logPosition(s.position)}, true, currentAt, s.now}, &out)
	s.apply(out.Changes)
	taken := s.takeOrders()
	for _, c := range taken.read {
		s.reads = append(s.reads, &simulatedRead{chunk: c})
	}
	return taken, err
}

func (s *simulation) apply(changes []cdc.Change) {
	for _, c := range changes {
		if s.ops[c.Op]++; !c.Op.IsRow() {
			continue
		}
		var values [2]int64
		if !c.Before.IsZero() {
			id, _ := c.Before.Value(0).Int64()
			values = s.replica[id]
			delete(s.replica, id)
		}
		if c.Op != cdc.OpDelete {
			for i := range values {
				if v := c.After.Value(i + 1); !v.IsAbsent() {
					values[i], _ = v.Int64()
				}
			}
			id, _ := c.After.Value(0).Int64()
			s.replica[id] = values
		}
	}
}

// run interleaves all at random, and reports whether the reader ends with the server's rows.
func (s *simulation) run() bool {
	for steps := 0; !s.isIdle() || s.position < len(s.log); steps++ {
		require.Less(s.t, steps, 100_000, "the snapshot does not end")
		switch n := s.random.IntN(100); {
		case n < 20 && len(s.log) < 150:
			s.write()
		case n < 45:
			s.follow()
		case n < 75:
			s.work()
		case n == 75:
			s.resume(s.tags.states)
			s.reconcile(s.layouts)
		case n == 76:
			s.reconsider()
		default:
			_, err := s.step(time.Time{})
			require.NoError(s.t, err)
		}
	}
	return maps.Equal(s.rows, s.replica)
}

func TestAnyInterleavingOfChunksAndChangesGivesTheTable(t *testing.T) {
	caught := 0
	for seed := range uint64(300) {
		s := newSimulation(t, seed, "0")
		require.True(t, s.run(), "seed %d: %v, not %v", seed, s.replica, s.rows)
		require.Equal(t, 1, s.ops[cdc.OpSnapshotEnd], "seed %d", seed)

		s = newSimulation(t, seed, "0")
		if s.blindMerge = true; !s.run() {
			caught++
		}
	}
	require.Greater(t, caught, 50, "the simulation misses a merge that ignores changes")
}

func TestAChunksErrorWaitsForTheDDLThatMayExplainIt(t *testing.T) {
	refused := errors.New("refused")
	for _, explained := range []bool{true, false} {
		s := newSimulation(t, 1, "0")
		planned, _ := s.step(time.Time{})
		s.write()
		s.receive(report{kind: reportDone, chunk: planned.read[0], err: refused, high: logPosition(1)}, new(batcher))
		_, err := s.step(time.Time{})
		require.NoError(t, err)

		if s.follow(); explained {
			s.replanTable(simulated)
		}
		next, err := s.step(time.Time{})
		require.Equal(t, []bool{!explained, explained}, []bool{errors.Is(err, refused), len(next.cancel) == 1 && len(next.read) == 1})
	}
}

func TestDDLThatLeavesTheRowsKeepsTheChunks(t *testing.T) {
	for statement, kept := range map[string]bool{"ADD INDEX (a)": true, "COMMENT 'x'": true, "ADD c INT": false, "DROP PRIMARY KEY, ADD PRIMARY KEY (a)": false} {
		s := newSimulation(t, 1, "0")
		planned, _ := s.step(time.Time{})
		s.work()
		s.work()
		catalog, _, err := s.layouts.catalog.Apply(mysqlschema.Statement{Database: "shop", SQL: "ALTER TABLE t " + statement}, s.tags.filter.captures)
		require.NoError(t, err)
		s.layouts.catalog = catalog
		s.followAlter(simulated, catalog)
		require.Equal(t, kept, slices.Contains(s.chunks, planned.read[0]), statement)

		var out batcher
		require.NoError(t, s.advance(s.layouts, streamState{cursor: binlog.Cursor{Position: logPosition(0)}}, &out))
		require.Equal(t, kept, len(out.Changes) > 1, statement)
		for _, c := range out.Changes {
			require.True(t, c.Op != cdc.OpRead || c.After.Table() == catalog.Table("shop", "t").Table && !c.After.IsPartial(), statement)
		}
	}
}

// openView plans a read of a table with no key, and has its worker report a view between two changes to come.
func (s *simulation) openView() *chunk {
	planned, _ := s.step(s.now)
	c := s.whole()
	require.NotNil(s.t, c, "%+v", planned)
	require.True(s.t, s.holds(logPosition(s.position)))
	s.receive(report{kind: reportOpened, chunk: c, low: logPosition(s.position + 1), high: logPosition(s.position + 2)}, new(batcher))
	return c
}

// passView runs the stream until it is held for good, with a change of the table before low, and perhaps one after.
func (s *simulation) passView(changesInside bool) (last orders) {
	for _, touches := range []bool{true, changesInside} {
		require.False(s.t, s.holds(logPosition(s.position)))
		s.write()
		s.blindMerge = !touches // As for a change of another table.
		s.follow()
		require.True(s.t, s.holds(logPosition(s.position)))
		last, _ = s.step(s.now)
	}
	return last
}

func TestATableWithNoKeyGoesOutAtAViewThatIsNotInDoubt(t *testing.T) {
	s := newSimulation(t, 1, "")
	planned, _ := s.step(s.now.Add(-time.Second))
	require.True(t, planned.pollEnd && len(planned.read) == 0, "it must wait for a current stream")

	s.openView()
	require.NotEmpty(t, s.passView(true).cancel)
	require.Zero(t, s.ops[cdc.OpSnapshotStart])

	c := s.openView()
	require.Same(t, c, s.passView(false).proceed)
	require.False(t, s.holds(logPosition(s.position)))
	s.receive(report{kind: reportDone, chunk: c, high: logPosition(99)}, new(batcher))
	planned, _ = s.step(s.now)
	require.True(t, planned.progress[simulated].Done && s.isIdle() && !s.holds(logPosition(s.position)))
	require.Equal(t, 1, s.ops[cdc.OpSnapshotStart])
}

func TestATableWithNoKeyThatIsNeverQuietIsReportedAsUnlogged(t *testing.T) {
	s := newSimulation(t, 1, "")
	s.reselect(s.layouts, cdc.Selection{Unlogged: true})
	for range maxWholeReads + 1 {
		s.openView()
		s.passView(true)
	}
	s.receive(report{kind: reportDone, chunk: s.whole()}, new(batcher))
	_, err := s.step(s.now)
	require.NoError(t, err)
	require.Equal(t, []int{1, 1}, []int{s.ops[cdc.OpSnapshotEnd], s.ops[cdc.OpUnlogged]})
}

func TestAFailoverFreesTheStreamFromATableWithNoKey(t *testing.T) {
	s := newSimulation(t, 1, "")
	s.receive(report{kind: reportDone, chunk: s.openView(), err: errInterrupted}, new(batcher))
	_, err := s.step(s.now.Add(-time.Second))
	require.NoError(t, err)
	require.False(t, s.holds(logPosition(9)) || s.isIdle())
}

func TestALayoutThatNeverFitsIsLookedUpAFewTimes(t *testing.T) {
	s := newSimulation(t, 1, "0")
	catalog := s.layouts.catalog
	for attempt := range maxMisfits + 1 {
		planned, _ := s.step(time.Time{})
		s.receive(report{kind: reportDone, chunk: planned.read[0], err: errMisfit}, new(batcher))
		if _, err := s.step(time.Time{}); attempt == maxMisfits {
			require.ErrorIs(t, err, errMisfit)
			return
		}
		s.layouts.lookup.valid = catalog
		s.layouts.finishLookup()
	}
}

func TestFreshnessIsAnnouncedOnceAndNotDuringASnapshot(t *testing.T) {
	var f freshness
	announced := func() (at time.Time) { f.announce(&at); return at }
	for i := range 3 {
		f.add(logEnd{Position: logPosition(10 * i), time: time.Unix(int64(i+1), 0)})
	}
	f.pass(logPosition(15))
	require.Zero(t, announced())
	require.True(t, f.setIdle(true, time.Unix(5, 0)))
	require.Equal(t, time.Unix(2, 0), announced())
	require.Zero(t, announced())
}

func TestALoneChangeWaitsForOneCommitOfWhatIsUnsaved(t *testing.T) {
	var b batcher
	b.add(&cdc.Change{Op: cdc.OpInsert})
	require.True(t, b.take(true).More)
	require.False(t, b.isolate())
	require.False(t, b.take(true).More)
	require.True(t, b.mustSave)
	require.True(t, b.isolate())
	require.True(t, b.isFull())
}
