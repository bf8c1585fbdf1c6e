package phoenix

import (
	"context"
	"database/sql"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/store/avatica"
	"github.com/dimflow/dimflow/internal/store/sqlstore"
)

// dialect is Phoenix's [sqlstore.Dialect].
type dialect struct {
	db       *sql.DB
	config   Config
	gate     gate
	ddlSlots *semaphore.Weighted
	indexed  indexes
	stamper  *stamper // nil on a caller's pool, whose connections cannot be given a stamp
	router   *router  // nil unless the address names ZooKeeper

	knownSince51          atomic.Bool
	unsettled, ownQueries atomic.Int64
}

// withLongTimeout gives work the long timeout, unless ctx has a shorter one.
func (d *dialect) withLongTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(avatica.WithTimeout(ctx, d.config.LongTimeout), d.config.LongTimeout)
}

func (d *dialect) Query(ctx context.Context, query string, args []any, read func(*sql.Rows) error) error {
	ctx, cancel := d.withLongTimeout(ctx)
	defer cancel()
	return sqlstore.Query(ctx, d.db, query, args, read)
}

// exec runs a statement that has no parameters, and commits by itself.
func (d *dialect) exec(ctx context.Context, statement string) error {
	ctx, cancel := d.withLongTimeout(ctx)
	defer cancel()
	_, err := d.db.ExecContext(ctx, statement)
	return err
}

func (d *dialect) Stored(v cdc.Value) cdc.Value {
	if !v.IsAbsent() && v.String() == "" {
		return cdc.Null()
	}
	return v
}
