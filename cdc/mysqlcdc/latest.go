package mysqlcdc

import (
	"slices"
	"time"

	"github.com/dimflow/dimflow/cdc"
)

// tableChange is what a watcher knows of a rows event without decoding it.
type tableChange struct {
	name
	time uint32
	xid  uint64
}

// latestChanges holds each table's last change, in the log's order.
type latestChanges []tableChange

// note keeps the later of the two times, as statements do not commit in the order in which they began.
func (l *latestChanges) note(c tableChange) {
	for i, old := range slices.Backward(*l) {
		if old.name == c.name {
			c.time, *l = max(c.time, old.time), slices.Delete(*l, i, i+1)
			break
		}
	}
	*l = append(*l, c)
}

// take empties l, and returns the changes of the wanted tables.
func (l *latestChanges) take(tables cdc.TableFilter) (changes []cdc.Change) {
	for _, c := range *l {
		if tables.Wants(c.database, c.table) {
			changes = append(changes, cdc.Change{
				Table: &cdc.Table{Database: c.database, Name: c.table}, Time: time.Unix(int64(c.time), 0).UTC(), Binlog: cdc.Binlog{XID: c.xid},
			})
		}
	}
	*l = (*l)[:0]
	return changes
}
