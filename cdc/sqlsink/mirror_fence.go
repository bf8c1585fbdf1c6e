package sqlsink

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strconv"

	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/store/sqlstore"
)

const ownersTable = mirrorPrefix + "owners"

// mirrorFence keeps a mirror from writing once another has taken over one of its
// shares: the position of its source, or a copy.
//
// An epoch checked in each transaction would not cover DDL, which commits by
// itself. So the right to write lies with a connection: the one that holds the
// share's named lock. A successor records its higher epoch, and ends that
// connection with whatever it has under way. Its owner finds the epoch when it
// connects again.
type mirrorFence struct {
	target *mirrorTarget
	epoch  uint64          // 0 until the first write
	held   map[string]bool // by the present connection
}

// begin draws the mirror's epoch, if it has none. That is done under the source's
// lease, so that the epochs are in the order of the leases.
func (f *mirrorFence) begin(ctx context.Context) error {
	if f.held = map[string]bool{}; f.epoch > 0 {
		return nil
	}
	err := f.target.exec(ctx,
		"CREATE TABLE IF NOT EXISTS "+ownersTable+" (share VARBINARY(700) PRIMARY KEY, epoch BIGINT UNSIGNED NOT NULL) ENGINE=InnoDB",
		"INSERT INTO "+ownersTable+" VALUES ('', LAST_INSERT_ID(1)) ON DUPLICATE KEY UPDATE epoch = LAST_INSERT_ID(epoch + 1)")
	if err != nil {
		return err
	}
	f.epoch, err = f.target.number(ctx, "SELECT LAST_INSERT_ID()")
	return err
}

// take makes this connection the only one that writes a share.
func (f *mirrorFence) take(ctx context.Context, share string) error {
	if f.held[share] {
		return nil
	}
	err := f.target.exec(ctx, fmt.Sprintf("INSERT INTO %s VALUES (x'%x', %d) ON DUPLICATE KEY UPDATE epoch = GREATEST(epoch, %[3]d)", ownersTable, share, f.epoch))
	if err == nil {
		err = f.check(ctx, share) // Or it would end its successor's connection.
	}
	if err == nil {
		err = f.lock(ctx, share)
	}
	if err == nil {
		err = f.check(ctx, share) // A successor may have come and gone meanwhile.
	}
	f.held[share] = err == nil
	return err
}

func (f *mirrorFence) check(ctx context.Context, share string) error {
	epoch, err := f.target.number(ctx, fmt.Sprintf("SELECT MAX(epoch) FROM %s WHERE share = x'%x'", ownersTable, share))
	if err == nil && epoch > f.epoch {
		return refusef("%w %s; only one mirror may run for it", dim.ErrFenced, share)
	}
	return err
}

// lock returns once the last holder of a share has committed or rolled back for good.
func (f *mirrorFence) lock(ctx context.Context, share string) error {
	name := fmt.Sprintf("'dimflow mirror %.20x'", sha256.Sum256([]byte(f.target.fold(f.target.database)+"\x00"+share)))
	holder, err := f.target.number(ctx, "SELECT NULLIF(IS_USED_LOCK("+name+"), CONNECTION_ID())")
	if err != nil {
		return err
	}
	if holder != 0 {
		// It fails if that has ended, or is another user's. The server then ends it after mirrorIdleLimit.
		_ = f.target.exec(ctx, "KILL "+strconv.FormatUint(holder, 10))
	}
	locked, err := f.target.number(ctx, "SELECT GET_LOCK("+name+", 5)")
	if err == nil && locked == 0 {
		return sqlstore.Faultf(sqlstore.Passing, "connection %d, of an earlier mirror, still holds %s", holder, share)
	}
	return err
}
