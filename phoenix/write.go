package phoenix

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"strings"

	"github.com/dimflow/dimflow/cdc/dim"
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
