package phoenix

import "time"

// SetClock gives a store, before its first use, another local clock.
func SetClock(s *Store, now func() time.Time) { s.dialect.stamper.now = now }

// KeepQuiet stops a store's requests in the background, which would spring a test's traps.
func KeepQuiet(s *Store) { s.dialect.stamper.inBackground = false }
