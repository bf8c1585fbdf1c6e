package mysqlcdc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/binlog"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlrows"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/wire"
	"github.com/dimflow/dimflow/internal/util/parallel"
)

// A block goes out at this size, so the read-ahead is a few MiB at most.
const (
	blockBytes        = 128 << 10
	blockTransactions = 512
	blocksAhead       = 8
)

// block is a run of whole transactions, and then perhaps the stream's final error.
type block struct {
	transactions []binlog.Transaction
	memory       []byte
	decoding     parallel.Task[*rowWorker]
	decoded      decodedRows
	findings     map[int]*findings // by index in transactions
	latest       latestChanges     // for a watcher
	err          error
}

func (b *block) close() {
	for i := 0; b != nil && i < len(b.transactions); i++ {
		b.transactions[i].Events.Close()
	}
}

// feed reads the binlog on a goroutine of its own. It passes on only whole
// transactions, so the stream sees nothing of reconnects or of XA.
type feed struct {
	*settings
	status   *status
	options  binlog.Options
	blocks   chan *block
	spares   chan *block
	ahead    *lookahead
	cascades *cascades
	surveyor *surveyor

	server   atomic.Value // string: that it is reading from
	received atomic.Int64 // transactions

	cursor    binlog.Cursor
	block     *block
	changed   latestChanges // by the open transaction, for a watcher
	prepared  preparedSet
	evictions []time.Time // when another reader took our server id
}

func newFeed(s *settings, status *status, options binlog.Options, from binlog.Cursor) *feed {
	return &feed{
		settings: s, status: status, options: options, cursor: from.Clone(), block: new(block), prepared: preparedSet{}, ahead: newLookahead(),
		blocks: make(chan *block, blocksAhead), spares: make(chan *block, blocksAhead), cascades: newCascades(s, options.Server), surveyor: newSurveyor(s, options.Server, status),
	}
}

func (f *feed) run(ctx context.Context) {
	defer f.prepared.close()
	defer f.surveyor.close()
	var err error
	for err == nil {
		err = f.Retry.Do(ctx, f.Logger, "read the binlog", func() error {
			received, start := f.received.Load(), time.Now()
			connected, err := f.read(ctx)
			f.status.down.Store(true)
			if flushErr := f.flush(ctx); flushErr != nil {
				return flushErr
			}
			if err = f.explain(err); !connected || !cdc.IsRetryable(err) {
				return err
			}
			f.status.reconnects.Add(1)
			if f.received.Load() == received && time.Since(start) < 2*f.options.Heartbeat {
				return err
			}
			f.Logger.Warn("lost the binlog connection; reconnecting", "error", err)
			return nil // It worked for a while, so this is a new outage with a limit of its own.
		})
	}
	f.block.err = err
	if f.flush(ctx) != nil {
		f.block.close()
	}
}

// read follows the binlog on one connection, until that fails.
func (f *feed) read(ctx context.Context) (connected bool, err error) {
	c, err := f.dialer.Dial(ctx)
	if err != nil {
		return false, err
	}
	defer c.Close()
	err = c.Do(ctx, func() error {
		if err := f.checkSuccessor(c); err != nil {
			return err
		}
		if err := f.cascades.loadOn(ctx, c); err != nil {
			return err
		}
		if err := f.surveyor.connect(ctx, c); err != nil {
			return err
		}
		f.changed = nil
		options := f.options
		options.Observe = f.observe
		reader, err := binlog.Open(c, f.cursor, options)
		if err != nil {
			return err
		}
		defer reader.Close()
		f.server.Store(c.Server)
		f.status.down.Store(false)
		c.BeforeWait = func() error { return f.flush(ctx) }
		for {
			tx, err := reader.Next()
			if err == nil {
				connected, err = true, f.accept(ctx, tx)
			}
			if err != nil {
				return err
			}
		}
	})
	return connected, err
}

// checkSuccessor keeps a failover from quietly undoing what has been delivered.
func (f *feed) checkSuccessor(c *wire.Conn) error {
	if c.Server != f.cursor.Server && f.watching {
		return errServerReplaced
	}
	if c.Server == f.cursor.Server || f.cursor.GTIDs == nil {
		return nil
	}
	now, err := binlog.Now(c)
	if err != nil || now.GTIDs == nil {
		return err
	}
	if !now.GTIDs.Contains(f.cursor.GTIDs) {
		return cdc.Retryable(fmt.Errorf("the address now leads to %s, which lacks transactions that were delivered (it has %s of %s); "+
			"if they are lost for good, delete the checkpoint to take new snapshots", c.Server, now.GTIDs, f.cursor.GTIDs))
	}
	f.Logger.Info("following a failover by GTID", "from", f.cursor.Server, "to", c.Server)
	return nil
}

func (f *feed) observe(e *binlog.Event, table *mysqlrows.TableMap) {
	if f.cascades.active {
		f.cascades.tracker.Observe(e, table)
	}
	if f.surveyor.inForce {
		f.surveyor.observe(e, table)
	}
	if f.watching && table != nil && f.filter.captures(table.Database, table.Table) {
		f.changed.note(tableChange{name: name{table.Database, table.Table}, time: e.Time})
	}
}

func (f *feed) accept(ctx context.Context, read *binlog.Transaction) (err error) {
	var found *findings
	if f.surveyor.inForce {
		if found, err = f.surveyor.end(ctx, read, f.cursor); err != nil {
			return err
		}
	}
	if err := f.cascades.end(ctx, read); err != nil {
		return err
	}
	tx := read.Take()
	isXA := tx.Step != 0
	if isXA {
		xa := tx // Only this copy goes to the heap.
		if err := f.settleXA(ctx, &xa); err != nil {
			return err
		}
		tx = xa
	}
	f.cursor.Pass(&tx)
	if !tx.IsMove() {
		f.received.Add(1)
	}
	b := f.block
	for _, c := range f.changed {
		// The rows of an XA transaction come before it is known to commit.
		if c.xid = tx.XID; !isXA {
			b.latest.note(c)
		}
	}
	f.changed = f.changed[:0]
	b.memory = tx.Events.MoveTo(b.memory)
	if found != nil {
		if b.findings == nil {
			b.findings = map[int]*findings{}
		}
		b.findings[len(b.transactions)] = found
	}
	b.transactions = append(b.transactions, tx)
	if len(b.memory) >= blockBytes || len(b.transactions) >= blockTransactions || tx.Events.Spilled() || tx.Unlogged != nil {
		return f.flush(ctx)
	}
	return nil
}

func (f *feed) flush(ctx context.Context) error {
	if len(f.block.transactions) == 0 && f.block.err == nil {
		return nil
	}
	f.ahead.start(f.block)
	select {
	case f.blocks <- f.block:
	case <-ctx.Done():
		f.ahead.wait(f.block)
		return ctx.Err()
	}
	select {
	case f.block = <-f.spares:
	default:
		f.block = new(block)
	}
	return nil
}

// recycle takes back a block that has been read.
func (f *feed) recycle(b *block) {
	clear(b.transactions)
	clear(b.findings)
	b.decoded.reset()
	b.transactions, b.memory, b.latest = b.transactions[:0], b.memory[:0], b.latest[:0]
	select {
	case f.spares <- b:
	default:
	}
}

// explain says what a failure means, and whether to try again.
func (f *feed) explain(err error) error {
	const erSameServerID = 4052 // MariaDB
	switch code := wire.Code(err); {
	case err == io.EOF: //nolint:errorlint // The reader returns it bare.
		return cdc.Retryable(errors.New("the server ended the binlog stream"))
	case code == erSameServerID, code == mysql.ER_MASTER_FATAL_ERROR_READING_BINLOG && strings.Contains(err.Error(), "same server_uuid/server_id"):
		// The server tells only the connection that it drops, so our own dead one never comes here.
		f.evictions = append(slices.DeleteFunc(f.evictions, func(t time.Time) bool { return time.Since(t) > time.Minute }), time.Now())
		err = fmt.Errorf("another reader of the binlog has our server id, %d: give each its own, or set none", f.ServerID)
		if len(f.evictions) < 3 {
			return cdc.Retryable(err)
		}
		return err
	default:
		return explainLoss(err, f.cursor)
	}
}
