package mysqlcdc_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc"
	"github.com/dimflow/dimflow/internal/testenv"
)

// owner returns a follower with a wrapped SQL store, and a lease on an insert that it has not committed.
func owner(t *testing.T, d database, proxy *testenv.Proxy) (*follower, *mysqlcdc.SQLStore, cdc.Batch) {
	t.Helper()
	store, err := mysqlcdc.OpenSQLStore(t.Context(), mysqlcdc.SQLStoreConfig{DB: testenv.OpenMySQL(t, proxy.URL)})
	require.NoError(t, err)
	t.Cleanup(func() { _ = store.Close() })
	f := d.follow(mysqlcdc.Config{Checkpoints: struct{ mysqlcdc.CheckpointStore }{store}, CheckpointInterval: time.Nanosecond}).catchUp()
	d.run("INSERT INTO t VALUES (1, 'a')")
	for f.take(); ; {
		batch, err := f.read()
		require.NoError(t, err)
		if len(f.take()) > 0 {
			return f, store, batch
		}
	}
}

func TestASuccessorDeliversOnlyAfterTheLeaseHasEnded(t *testing.T) {
	t.Parallel()
	for _, fault := range []string{"frozen", "cut off"} {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			d := newDatabase(t, simple)
			proxy := testenv.NewProxy(t, d.URL)
			first, store, held := owner(t, d, proxy)
			wake := func() { proxy.SetDown(false) }
			if fault == "frozen" {
				wake = store.Freeze()
			} else {
				proxy.SetDown(true)
			}
			t.Cleanup(wake)

			successor, err := mysqlcdc.OpenSQLStore(t.Context(), mysqlcdc.SQLStoreConfig{DB: d.DB})
			require.NoError(t, err)
			t.Cleanup(func() { _ = successor.Close() })
			second := d.follow(mysqlcdc.Config{Checkpoints: successor})
			require.Equal(t, held.Claim.Job, second.firstClaim().Job)
			require.Error(t, held.Lease.Err())
			second.expect("insert t id=1,v=a")
			second.stop()
			saved, err := successor.Load(t.Context())
			require.NoError(t, err)

			wake()
			require.ErrorIs(t, first.Commit(t.Context()), cdc.ErrRevoked)
			_, err = first.read()
			require.ErrorIs(t, err, mysqlcdc.ErrLocked)
			require.ErrorContains(t, err, "took over")
			require.ErrorIs(t, store.Save(t.Context(), []byte("{}")), mysqlcdc.ErrLocked)
			now, err := successor.Load(t.Context())
			require.NoError(t, err)
			require.Equal(t, saved, now)
		})
	}
}

func TestAnOutageOfTheStoreRevokesAndThenDeliversAgain(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, simple)
	proxy := testenv.NewProxy(t, d.URL)
	f, _, held := owner(t, d, proxy)
	require.NoError(t, f.Snapshot(d.Name, "t"))
	for f.count(cdc.OpSnapshotEnd) == 0 {
		_, err := f.read()
		require.NoError(t, err)
	}
	proxy.SetDown(true)
	select {
	case <-held.Lease.Done():
	case <-time.After(patience):
		require.Fail(t, "the lease did not end")
	}
	_, err := f.read()
	require.ErrorIs(t, err, cdc.ErrRevoked)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err = f.Next(ctx)
	require.ErrorIs(t, err, context.DeadlineExceeded)

	proxy.SetDown(false)
	f.take()
	require.NotSame(t, held.Claim, f.firstClaim())
	require.Subset(t, f.catchUp().take(), []string{"insert t id=1,v=a", "snapshot-end t"})
	require.Error(t, held.Lease.Err())
}
