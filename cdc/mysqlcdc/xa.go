package mysqlcdc

import (
	"context"
	"fmt"
	"slices"

	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/binlog"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/wire"
)

// preparedSet holds the XA transactions that are prepared and not yet decided, by id.
type preparedSet map[string]binlog.Transaction

// put takes a transaction's events over.
func (p preparedSet) put(tx binlog.Transaction) {
	p.drop(tx.XA)
	tx.Events.MoveTo(nil)
	p[tx.XA] = tx
}

func (p preparedSet) drop(id string) {
	tx := p[id]
	tx.Events.Close()
	delete(p, id)
}

func (p preparedSet) close() {
	for id := range p {
		p.drop(id)
	}
}

// settleXA moves a transaction's rows from its XA PREPARE to its XA COMMIT.
func (f *feed) settleXA(ctx context.Context, tx *binlog.Transaction) error {
	switch tx.Step {
	case binlog.XAPrepare:
		f.prepared.put(*tx)
		tx.Events, tx.Unlogged = binlog.Events{}, nil
	case binlog.XARollback:
		f.prepared.drop(tx.XA)
	case binlog.XACommit:
		if _, ok := f.prepared[tx.XA]; !ok {
			if err := f.findPrepare(ctx, tx); err != nil {
				return err
			}
		}
		held := f.prepared[tx.XA]
		delete(f.prepared, tx.XA)
		tx.Events, tx.File, tx.Thread = held.Events, held.File, held.Thread
		tx.Unlogged = append(tx.Unlogged, held.Unlogged...)
	}
	return nil
}

// findPrepare searches back through the log for a PREPARE from before this run.
// So a checkpoint need not know of them, and those before the first start count too.
func (f *feed) findPrepare(ctx context.Context, commit *binlog.Transaction) error {
	var files []string
	if err := f.withConn(ctx, "list the binlog's files", func(c *wire.Conn) (err error) { files, err = binlog.Files(c); return err }); err != nil {
		return err
	}
	for _, file := range slices.Backward(files[:slices.Index(files, commit.End.File)+1]) {
		open, err := f.openAtEndOf(ctx, file, commit.End)
		for id, tx := range open {
			// What was open in an older file may have been decided since.
			if err == nil && (id == commit.XA || file == commit.End.File) {
				tx.Unlogged = f.cascades.tracker.Everything("an XA transaction was prepared before this run")
				f.prepared.put(tx)
				delete(open, id)
			}
		}
		open.close()
		if _, found := f.prepared[commit.XA]; found || err != nil {
			return err
		}
	}
	return fmt.Errorf("%w: the XA transaction committed at %s was prepared in a file that is purged", ErrBinlogLost, commit.End)
}

// openAtEndOf returns what a file prepares and does not decide, short of a limit.
func (f *feed) openAtEndOf(ctx context.Context, file string, limit binlog.Position) (preparedSet, error) {
	open := preparedSet{}
	start := binlog.Cursor{Position: binlog.Position{Server: limit.Server, File: file, Offset: binlog.FirstOffset}}
	return open, binlog.Scan(ctx, f.dialer, start, f.options, func(tx *binlog.Transaction) bool {
		switch {
		case tx.End.File != file || tx.End.Reached(limit):
			return false
		case tx.Step == binlog.XAPrepare:
			open.put(tx.Take())
		case tx.Step != 0:
			open.drop(tx.XA)
		}
		return true
	})
}
