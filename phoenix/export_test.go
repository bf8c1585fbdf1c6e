package phoenix

import (
	"context"
	"time"

	"github.com/dimflow/dimflow/internal/store/hbase"
)

// SetClock gives a store, before its first use, another local clock.
func SetClock(s *Store, now func() time.Time) { s.dialect.stamper.now = now }

// KeepQuiet stops a store's requests in the background, which would spring a test's traps.
func KeepQuiet(s *Store) { s.dialect.stamper.inBackground = false }

// ShareNow opens the connection that a busy stream would share.
func ShareNow(s *Store) { s.dialect.stamper.openShared() }

// StopTime makes a store's local clock stand still, so that a shared stamp never passes, however slow the machine.
// It reads HBase's clock first, as a reading that fell due afterwards would move time on.
func StopTime(ctx context.Context, s *Store) error {
	SetClock(s, time.Now)
	err := s.dialect.stamper.refresh(ctx)
	now := time.Now()
	SetClock(s, func() time.Time { return now })
	return err
}

// SetCluster gives a direct store, before its first use, another client of HBase.
func SetCluster(s *Store, cluster hbase.Config) { s.dialect.router.client = hbase.New(cluster) }
