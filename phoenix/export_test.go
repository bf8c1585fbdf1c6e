package phoenix

import (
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
func StopTime(s *Store) {
	now := time.Now()
	SetClock(s, func() time.Time { return now })
}

// SetCluster gives a direct store, before its first use, another client of HBase.
func SetCluster(s *Store, cluster hbase.Config) { s.dialect.router.client = hbase.New(cluster) }
