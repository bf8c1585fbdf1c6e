package phoenix

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/dimflow/dimflow/internal/store/sqlstore"
)

// alterLockLease is how long a lock lasts if its holder never releases it.
const alterLockLease = 2 * time.Minute

// withAlterLock runs alter while no other store alters the table. Phoenix 5.1 sees to
// that itself. 5.0 does not, and two ALTERs at once can leave HBase 2.0 unable
// to open the table's regions again.
//
// The lock is a sequence, as only one creator of a sequence succeeds. Its start
// is the time at which it was taken, by HBase's clock.
func (d *dialect) withAlterLock(ctx context.Context, table string, alter func() error) error {
	since51, err := d.since51(ctx)
	if err != nil {
		return err
	}
	if since51 {
		return alter()
	}
	now, _, err := d.readClock(ctx, time.Now)
	if err != nil {
		return err
	}
	name := table + "_ALTERING"
	err = d.exec(ctx, "CREATE SEQUENCE "+d.tableName(name)+" START WITH "+strconv.FormatInt(now/1000, 10))
	if codeOf(err) == codeSequenceExists {
		return d.lockIsTaken(ctx, name, time.UnixMilli(now))
	}
	if err != nil {
		return err
	}
	err = alter()
	// An ALTER that had no answer may still be running, and keeps the lock for its lease.
	if fault, answered := errors.AsType[*sqlstore.Fault](err); err == nil || answered && fault.Class != sqlstore.Passing {
		_ = d.unlock(ctx, name)
	}
	return err
}

// lockIsTaken releases a lock that has outlived its lease, and has the engine plan again.
func (d *dialect) lockIsTaken(ctx context.Context, name string, now time.Time) error {
	schema, args := d.inSchema("SEQUENCE_SCHEMA", name)
	expired := strconv.FormatInt(now.Add(-alterLockLease).Unix(), 10)
	stale, err := sqlstore.Texts(ctx, d,
		`SELECT START_WITH FROM SYSTEM."SEQUENCE" WHERE TENANT_ID IS NULL AND `+schema+" AND SEQUENCE_NAME = ? AND START_WITH < "+expired, args...)
	if err == nil && len(stale) > 0 {
		err = d.unlock(ctx, name)
	}
	if err != nil {
		return err
	}
	return sqlstore.Faultf(sqlstore.Race, "another process is altering the table, and holds the sequence %s", name)
}

func (d *dialect) unlock(ctx context.Context, name string) error {
	return d.exec(ctx, "DROP SEQUENCE IF EXISTS "+d.tableName(name))
}
