package phoenix

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/store/avatica"
	"github.com/dimflow/dimflow/internal/store/sqlstore"
)

const (
	maxKeyBytes  = 32_000         // HBase writes 32,767, but cannot delete that
	maxCellBytes = 10<<20 - 1<<10 // HBase's default limit, less room for the cell's header
)

func (d *dialect) Check(w dim.Write) error {
	layout := w.Row.Table()
	keyBytes := len(layout.Key) - 1
	for _, i := range layout.Key {
		part := w.Row.Value(i).String()
		if part == "" {
			return fmt.Errorf("the key column %s is empty, which Phoenix takes for NULL", layout.Columns[i].Name)
		}
		if len(layout.Key) > 1 && strings.IndexByte(part, 0) >= 0 {
			return fmt.Errorf("the key column %s holds a zero byte, with which Phoenix separates a key's parts", layout.Columns[i].Name)
		}
		keyBytes += len(part)
	}
	if keyBytes > maxKeyBytes {
		return fmt.Errorf("its key has %d bytes, and the limit is %d", keyBytes, maxKeyBytes)
	}
	if w.Delete || w.Row.Size() <= maxCellBytes {
		return nil
	}
	for i, column := range layout.Columns {
		if size := len(w.Row.Value(i).String()); size+keyBytes > maxCellBytes {
			return fmt.Errorf("column %s has %d bytes, and the limit is %d with the key; take it out of the rule", column.Name, size, maxCellBytes)
		}
	}
	return nil
}

// Commit keeps to the one order of calls that is right for any Avatica driver.
func (d *dialect) Commit(ctx context.Context, writes []sqlstore.Write) error {
	conn, err := d.db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	// Were this context cancelled, database/sql would roll back and then close the
	// statements, and closing is what sends their rows.
	tx, err := conn.BeginTx(context.WithoutCancel(ctx), nil)
	if err != nil {
		return err
	}
	for run := range sqlstore.Runs(writes) {
		if err = sendRun(ctx, tx, run); err != nil {
			break
		}
	}
	if err = cmp.Or(err, ctx.Err()); err != nil {
		_ = tx.Rollback()
		return err
	}
	return d.committed(tx.Commit())
}

func sendRun(ctx context.Context, tx *sql.Tx, run []sqlstore.Write) error {
	statement, err := tx.PrepareContext(ctx, statementFor(run[0].Op))
	if err != nil {
		return err
	}
	args := make([]any, len(run[0].Op.Columns))
	for _, w := range run {
		for i := range args {
			args[i] = w.Arg(i)
		}
		if _, err = statement.ExecContext(ctx, args...); err != nil {
			break
		}
	}
	return cmp.Or(err, statement.Close())
}

func statementFor(op *sqlstore.Op) string {
	if op.Delete {
		return "DELETE FROM " + op.Table + " WHERE " + sqlstore.Equal(op.Columns)
	}
	return "UPSERT INTO " + op.Table + " (" + sqlstore.Names(op.Columns) + ") VALUES (" + sqlstore.Repeat("?", ",", len(op.Columns)) + ")"
}

// Truncate runs outside a transaction, so that HBase deletes the rows itself.
// In one, the Query Server would have to hold them all.
func (d *dialect) Truncate(ctx context.Context, table *sqlstore.Shape) error {
	return d.committed(d.exec(ctx, "DELETE FROM "+table.Quoted))
}

// committed closes the gate behind a commit, for long if it may still be under way.
func (d *dialect) committed(err error) error {
	d.gate.hold(commitGap)
	if err == nil {
		return nil
	}
	fault := d.Classify(err)
	if fault.Class == sqlstore.Passing && !neverBegan(err) {
		d.unsettled.Add(1)
		d.gate.hold(d.config.SettleTime)
		d.config.Logger.Warn("a Phoenix commit may still land; holding writes until it settles", "for", d.config.SettleTime, "error", fault)
	}
	return err
}

func neverBegan(err error) bool {
	network, ok := errors.AsType[*net.OpError](err)
	return ok && network.Op == "dial" || errors.Is(err, avatica.ErrLost)
}
