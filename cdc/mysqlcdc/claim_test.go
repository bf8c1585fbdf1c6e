package mysqlcdc_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc"
	"github.com/dimflow/dimflow/internal/testenv"
)

func (f *follower) firstClaim() (claim *cdc.Claim) {
	f.t.Helper()
	f.until(func(b cdc.Batch) bool { claim = b.Claim; return true })
	return claim
}

func TestClaimsAndReceipts(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, simple)
	f := d.follow(latest)
	f.Select(cdc.Selection{Receipt: func(int32) string { return "kept" }})
	start := f.Stats()
	first := f.firstClaim()
	require.NotEmpty(t, first.Job)
	require.Equal(t, &cdc.Claim{Job: first.Job, Total: 1, Direct: true, Parts: []cdc.Part{
		{Start: cdc.Position{Medium: cdc.InBinlog, Name: start.File, Offset: start.Offset}},
	}}, first)

	d.run("INSERT INTO t VALUES (1, 'a')")
	var reached cdc.Position
	f.until(func(b cdc.Batch) bool {
		require.Same(t, first, b.Claim)
		require.Nil(t, b.Lease)
		if len(b.Changes) > 0 {
			reached = b.Reached[0]
			require.Greater(t, reached.Offset, b.Changes[0].Position.Offset)
		}
		return len(b.Changes) > 0
	})

	// A commit before the reader has seen the claim must not replace the receipt in it.
	f.restart()
	f.Select(cdc.Selection{Receipt: func(int32) string { return "too early" }})
	f.commit()
	f.restart()
	require.Equal(t, &cdc.Claim{Job: first.Job, Total: 1, Direct: true, Parts: []cdc.Part{{Start: reached, Resumed: true, Receipt: "kept"}}}, f.firstClaim())
	require.NotEqual(t, first.Job, d.follow(latest).firstClaim().Job)

	f.config.Checkpoints = nil
	f.restart()
	require.Empty(t, f.firstClaim().Job)
}

// dropJobAndChecksum puts the saved checkpoint in the first release's form.
func (f *follower) dropJobAndChecksum() {
	f.t.Helper()
	var fields map[string]json.RawMessage
	require.NoError(f.t, json.Unmarshal(f.store.data, &fields))
	delete(fields, "job")
	delete(fields, "checksum")
	f.store.data, _ = json.Marshal(fields)
}

func TestACheckpointWithNoJobGetsOneThatLasts(t *testing.T) {
	t.Parallel()
	f := newDatabase(t, simple).follow(latest)
	f.stop()
	f.dropJobAndChecksum()
	f.open()
	batch, err := f.read()
	require.NoError(t, err)
	require.NotEmpty(t, batch.Claim.Job)
	f.crash()
	require.Equal(t, batch.Claim.Job, f.firstClaim().Job)
}

// untilGap reads up to the batch that reports a gap, and does not commit that one.
func (f *follower) untilGap() cdc.Part {
	f.t.Helper()
	f.Select(cdc.Selection{Heals: true})
	for deadline := time.Now().Add(patience); ; f.commit() {
		batch, err := f.read()
		require.NoError(f.t, err)
		if part := batch.Claim.Parts[0]; part.Gap != "" {
			return part
		}
		require.True(f.t, time.Now().Before(deadline), "there was no gap")
	}
}

func TestAReaderThatHealsGoesOnPastAGap(t *testing.T) {
	t.Parallel()
	withAndWithoutGTIDs(t, func(t *testing.T, servers *testenv.Servers) {
		d := newDatabaseOn(t, servers.URL("mysql"), simple+"INSERT INTO t VALUES (1, 'a')")
		f := d.follow(latest).catchUp()
		f.stop()
		d.run("ALTER TABLE t MODIFY v VARCHAR(100) FIRST; UPDATE t SET v = 'b'; CREATE TABLE u (id INT PRIMARY KEY)")
		d.purge()
		f.open()
		require.ErrorIs(t, f.failure(), mysqlcdc.ErrBinlogLost)

		// The gap is reported until that is committed, and the snapshots are owed after it.
		for range 2 {
			f.restart()
			part := f.untilGap()
			require.Contains(t, part.Gap, "purged")
			require.NotContains(t, part.Gap, "delete the checkpoint")
			require.Equal(t, d.end(), part.Start.String())
		}
		f.commit()
		f.restart()
		f.expect("snapshot-start t", "read t v=b,id=1", "snapshot-end t", "snapshot-start u", "snapshot-end u")

		f.stop()
		d.run("DROP TABLE u; UPDATE t SET v = 'c'")
		if d.isAtLeast(80200) {
			d.run("RESET BINARY LOGS AND GTIDS")
		} else {
			d.run("RESET MASTER")
		}
		f.open()
		f.untilGap()
		f.expect("snapshot-start t", "read t v=c,id=1", "snapshot-end t")
		d.run("DELETE FROM t")
		f.expect("delete t v=c,id=1")

		if d.isMariaDB() {
			return // It goes by its server_id alone, which the tests' servers share.
		}
		// Another server may be a stale copy.
		f.stop()
		f.config.Address, f.config.Tables = testenv.MySQL(t).String(), []string{d.Name + ".t"}
		f.config.Retry.Limit = 100 * time.Millisecond
		f.open()
		f.Select(cdc.Selection{Heals: true})
		require.Regexp(t, "now leads to", f.failure())
	})
}

func TestAChangedLetterInACheckpointIsRefused(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, simple)
	f := d.follow(latest)
	f.stop()
	changed := strings.Replace(string(f.store.data), `"name":"v"`, `"name":"w"`, 1)
	require.ErrorContains(t, d.refusal(mysqlcdc.Config{Checkpoints: &memoryStore{data: []byte(changed)}}), "damaged (it fails its checksum)")
}
