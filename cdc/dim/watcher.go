package dim

import (
	"context"
	"time"

	"github.com/dimflow/dimflow/cdc"
)

// Watcher follows an [Upstream]'s own log for what a topic or a file of its
// changes leaves out. A mysqlcdc.Reader is one.
type Watcher interface {
	// Watch calls report until ctx ends or report fails, starting where an earlier
	// Sighting's Bookmark says, or now if that is empty. It rides out outages.
	Watch(ctx context.Context, bookmark []byte, tables cdc.TableFilter, report func(Sighting) error) error
}

// Sighting is what a [Watcher] has seen since its last. There is one at the
// start, one about every second, and one soon after any change.
type Sighting struct {
	// Changes are all of [cdc.OpUnlogged], and of the wanted tables. They cover
	// TRUNCATE too, and every table if the log no longer reaches the bookmark.
	Changes []cdc.Change

	// Bookmark returns the place after these changes. Call it only during report.
	Bookmark func() ([]byte, error)

	// Hurry, if not nil, asks for a later CurrentAt now. Any goroutine may call it, at any time.
	Hurry func()

	// Latest has, in the log's order, the last row change of each wanted table that
	// has changed. Each has only its table's names, a Time and a Binlog.XID.
	Latest []cdc.Change

	// CurrentAt and Through are as in [cdc.Batch].
	CurrentAt, Through time.Time
}
