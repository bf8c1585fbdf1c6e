package mysqlcdc_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc"
)

func tagged(tags map[string]string) cdc.Selection {
	return cdc.Selection{
		Tables:   func(_, table string) bool { return tags[table] != "" },
		Snapshot: func(_, table string) string { return tags[table] },
	}
}

const twoTables = simple + "INSERT INTO t VALUES (1, 'a'); CREATE TABLE u LIKE t; INSERT INTO u VALUES (2, 'b');"

var snapshotOfT = []string{"snapshot-start t", "read t id=1,v=a", "snapshot-end t"}

func TestTagsDecideTheSnapshots(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, twoTables)
	f := d.follow(mysqlcdc.Config{CheckpointInterval: time.Nanosecond})
	a := tagged(map[string]string{"t": "A"})
	f.Select(a)
	f.expect(snapshotOfT...)

	f.restart()
	f.Select(a)
	d.run("ALTER TABLE u ADD added INT; INSERT INTO u VALUES (3, 'c', 4)")
	f.expect()

	f.Select(tagged(map[string]string{"t": "B"}))
	f.expect(snapshotOfT...)

	// A rule that goes and comes back, with no read between and across a crash.
	f.Select(tagged(nil))
	f.Select(tagged(map[string]string{"t": "B"}))
	f.expect(snapshotOfT...)
	f.Select(tagged(nil))
	f.expect()
	f.crash()
	f.Select(tagged(map[string]string{"t": "B"}))
	f.expect(snapshotOfT...)

	f.Select(tagged(map[string]string{"t": "B", "u": "A", "later": "A"}))
	f.expect("snapshot-start u", "read u id=2,v=b,added=NULL", "read u id=3,v=c,added=4", "snapshot-end u")
	d.run("CREATE TABLE later LIKE t; INSERT INTO later VALUES (5, 'e')")
	f.expect("schema later", "insert later id=5,v=e")
}

func TestASelectionComesByContextAndAsksAgainOnce(t *testing.T) {
	t.Parallel()
	f := newDatabase(t, twoTables).follow(latest)
	selection := tagged(map[string]string{"t": "A", "u": "A"})
	selection.Again = func(_, table string) bool { return table == "t" }
	for range 2 {
		another := selection
		f.selection = &another
		f.expect(snapshotOfT...)
		f.expect()
	}
}

func TestOtherStartupsAdoptTheFirstTags(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, twoTables)
	f := d.follow(latest)
	f.crash()
	f.Select(tagged(map[string]string{"u": "A"}))
	f.expect()
	f.Select(tagged(map[string]string{"t": "A", "u": "A"}))
	f.expect(snapshotOfT...)
}

func TestANewTagStartsASnapshotOver(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, simple+"INSERT INTO t SELECT i, i FROM "+numbers(100))
	f := d.follow(mysqlcdc.Config{ChunkRows: 5})
	f.Select(tagged(map[string]string{"t": "A"}))
	f.until(has(cdc.OpRead))
	f.take()
	f.Select(tagged(map[string]string{"t": "B"}))
	f.catchUp()
	require.Equal(t, []int{1, 100, 1}, []int{f.count(cdc.OpSnapshotStart), f.count(cdc.OpRead), f.count(cdc.OpSnapshotEnd)})
}

func TestATagCountsOnlyWithItsCommittedEnd(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, twoTables)
	f := d.follow(mysqlcdc.Config{Tables: []string{"t"}})
	for f.count(cdc.OpSnapshotEnd) == 0 {
		_, err := f.read()
		require.NoError(t, err)
	}
	f.take()
	f.restart()
	f.expect(snapshotOfT...)
}

func TestAloneIsCommittedDurablyOnBothSides(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, simple+"INSERT INTO t VALUES (1, 'a')")
	f := d.follow(mysqlcdc.Config{Startup: mysqlcdc.StartLatest(), CheckpointInterval: time.Hour})
	selection := cdc.Selection{Alone: func(c *cdc.Change) bool { return c.Before.Value(0) != c.After.Value(0) }}
	d.run("BEGIN; INSERT INTO t VALUES (5, 'x'); UPDATE t SET id = 2 WHERE id = 1; UPDATE t SET id = 1 WHERE id = 5; INSERT INTO t VALUES (6, 'y'); COMMIT")

	// Each batch is followed by a crash, and yet nothing comes twice.
	for i, want := range []string{"insert t id=5,v=x", "update t id=2,v=a", "update t id=1,v=x", "insert t id=6,v=y"} {
		f.Select(selection)
		f.until(func(b cdc.Batch) bool {
			require.False(t, len(b.Changes) > 0 && i < 3 && b.More)
			return len(b.Changes) > 0
		})
		require.EqualValues(t, i, f.changes[0].Binlog.TxRow)
		require.Equal(t, []string{want}, f.take())
		f.crash()
	}
}

func TestAloneWaitsForACommit(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, simple)
	f := d.follow(latest)
	f.Select(cdc.Selection{Alone: func(*cdc.Change) bool { return true }})
	d.run("BEGIN; INSERT INTO t SELECT i, i FROM " + numbers(2048) + "; UPDATE t SET v = 'x' WHERE id = 1; COMMIT")
	var last cdc.Batch
	for f.count(cdc.OpUpdate) == 0 {
		batch, err := f.read()
		require.NoError(t, err)
		if has(cdc.OpUpdate)(batch) {
			require.Len(t, batch.Changes, 1)
			require.False(t, last.More)
		}
		if last = batch; !batch.More {
			f.commit()
		}
	}
}
