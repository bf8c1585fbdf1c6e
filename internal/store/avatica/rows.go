package avatica

import (
	"context"
	"database/sql/driver"
	"io"
)

// Later frames are sized from the last one, to hold about frameBytes.
const (
	frameBytes   = 2 << 20
	maxFrameRows = 5000
)

type rows struct {
	ctx   context.Context
	stmt  *stmt
	names []string
	types []string

	frame    []message // the rows not yet read
	done     bool
	offset   int
	nextSize int
}

func newRows(ctx context.Context, s *stmt, result message) (driver.Rows, error) {
	var d decoder
	r := &rows{ctx: ctx, stmt: s}
	for _, column := range d.All(d.Get(result, 4).Bytes, 1) {
		r.names = append(r.names, string(d.Get(column, 9).Bytes))
		r.types = append(r.types, string(d.Get(column, 20, 2).Bytes))
	}
	if r.load(&d, d.Get(result, 5).Bytes); d.Malformed {
		return nil, ErrProtocol
	}
	return r, nil
}

func (r *rows) load(d *decoder, frame message) {
	r.frame, r.done = d.All(frame, 3), d.Get(frame, 2).Number != 0
	r.offset += len(r.frame)
	r.nextSize = int(min(maxFrameRows, 1+frameBytes*int64(len(r.frame))/int64(1+len(frame))))
}

func (r *rows) Columns() []string                       { return r.names }
func (r *rows) ColumnTypeDatabaseTypeName(i int) string { return r.types[i] }
func (r *rows) Close() error                            { return nil }

func (r *rows) Next(values []driver.Value) error {
	for len(r.frame) == 0 {
		if r.done {
			return io.EOF
		}
		if err := r.fetch(); err != nil {
			return err
		}
	}
	var d decoder
	n := 0
	for cell := range d.Fields(r.frame[0]) {
		if n == len(values) {
			return ErrProtocol
		}
		values[n] = d.cell(cell.Bytes, r.types[n])
		n++
	}
	r.frame = r.frame[1:]
	if n != len(values) {
		return ErrProtocol
	}
	return d.err()
}

// fetch is never sent twice: the server ignores the offset, and would skip a frame.
func (r *rows) fetch() error {
	c := r.stmt.conn
	reply, err := c.call(r.ctx, "Fetch", c.request().Number(2, r.stmt.id).Number(3, int64(r.offset)).Number(5, int64(r.nextSize)))
	if err != nil {
		return err
	}
	var d decoder
	if d.Get(reply, 2).Number != 0 || d.Get(reply, 3).Number != 0 {
		return r.stmt.lost()
	}
	if r.load(&d, d.Get(reply, 1).Bytes); len(r.frame) == 0 && !r.done {
		return ErrProtocol
	}
	return d.err()
}
