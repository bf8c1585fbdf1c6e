package avatica

import (
	"context"
	"database/sql/driver"
	"errors"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// firstFrameRows is the most that the server puts in a first frame.
const firstFrameRows = 100

var errNoContext = errors.New("avatica: use the method that takes a context")

// stmt serves one batch or one query. The server numbers statements afresh
// after a restart, so an old id could name another client's statement.
type stmt struct {
	conn       *conn
	id         int64
	handle     message
	parameters int
	isQuery    bool

	batch    message // the ExecuteBatch request so far
	batchCtx context.Context
	rows     int
	scratch  message
}

var (
	_ driver.StmtExecContext  = (*stmt)(nil)
	_ driver.StmtQueryContext = (*stmt)(nil)
)

// NumInput has database/sql count the arguments. The server does not: it fills
// a short row from the one before.
func (s *stmt) NumInput() int { return s.parameters }

func (s *stmt) Exec([]driver.Value) (driver.Result, error) { return nil, errNoContext }
func (s *stmt) Query([]driver.Value) (driver.Rows, error)  { return nil, errNoContext }

func (s *stmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	if s.conn.tx != nil {
		return driver.ResultNoRows, s.addToBatch(ctx, args)
	}
	if err := s.conn.setAutoCommit(ctx, true); err != nil {
		return nil, err
	}
	result, err := s.execute(ctx, args)
	return driver.RowsAffected(new(decoder).Get(result, 6).Number), err
}

func (s *stmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	if !s.isQuery {
		// Its rows could wait on this connection, and be committed by the next to use it.
		return nil, errors.New("avatica: the statement is not a query")
	}
	result, err := s.execute(ctx, args)
	if err != nil {
		return nil, err
	}
	return newRows(ctx, s, result)
}

func (s *stmt) execute(ctx context.Context, args []driver.NamedValue) (message, error) {
	request, err := appendValues(message{}.Bytes(1, s.handle), 2, args)
	if err != nil {
		return nil, err
	}
	return s.result(s.conn.call(ctx, "Execute", request.Number(4, 1).Number(5, firstFrameRows)))
}

// result takes the result out of a reply to Execute or PrepareAndExecute.
func (s *stmt) result(reply message, err error) (message, error) {
	if err != nil {
		return nil, err
	}
	var d decoder
	result, missing := d.Get(reply, 1), d.Get(reply, 2).Number != 0
	if !d.Malformed && (missing || result.ID == 0) {
		return nil, s.lost()
	}
	return result.Bytes, d.err()
}

// lost retires the connection, so that no Commit can pass for the statement's.
func (s *stmt) lost() error {
	s.conn.broken = ErrLost
	return ErrLost
}

func (s *stmt) addToBatch(ctx context.Context, args []driver.NamedValue) (err error) {
	if s.scratch, err = appendValues(s.scratch[:0], 1, args); err != nil {
		return err
	}
	if s.rows == 0 {
		s.batch = s.conn.request().Number(2, s.id)
	}
	if cap(s.batch)-len(s.batch) < 2*len(s.scratch) {
		s.batch = slices.Grow(s.batch, len(s.batch)) // By append's small steps it would be copied five times over.
	}
	s.batch, s.batchCtx = s.batch.Bytes(3, s.scratch), ctx
	s.rows++
	return nil
}

// Close sends the batch, unless its transaction has ended.
func (s *stmt) Close() error {
	defer s.release()
	if s.rows == 0 || s.conn.tx == nil {
		return nil
	}
	reply, err := s.conn.call(s.batchCtx, "ExecuteBatch", s.batch)
	if err != nil {
		return err
	}
	// For a lost statement the only sign is that the counts are missing.
	if updateCounts(reply) != s.rows {
		return s.lost()
	}
	return nil
}

func updateCounts(reply message) (n int) {
	var d decoder
	for f := range d.Fields(reply) {
		if f.ID != 3 {
			continue
		}
		if f.Bytes == nil {
			n++ // not packed
		}
		for packed := f.Bytes; len(packed) > 0; n++ {
			_, size := protowire.ConsumeVarint(packed)
			if size < 0 {
				return -1
			}
			packed = packed[size:]
		}
	}
	return n
}

func (s *stmt) release() {
	s.conn.releaseLast(context.Background())
	if s.conn.unreleased = s; !s.conn.oneUse {
		s.conn.releaseLast(context.Background())
	}
}
