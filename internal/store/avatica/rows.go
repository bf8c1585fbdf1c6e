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
	for _, column := range d.all(d.get(result, 4).bytes, 1) {
		r.names = append(r.names, string(d.get(column, 9).bytes))
		r.types = append(r.types, string(d.get(column, 20, 2).bytes))
	}
	if r.load(&d, d.get(result, 5).bytes); d.malformed {
		return nil, ErrProtocol
	}
	return r, nil
}

func (r *rows) load(d *decoder, frame message) {
	r.frame, r.done = d.all(frame, 3), d.get(frame, 2).number != 0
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
	for cell := range d.fields(r.frame[0]) {
		if n == len(values) {
			return ErrProtocol
		}
		values[n] = d.cell(cell.bytes, r.types[n])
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
	reply, err := c.call(r.ctx, "Fetch", c.request().number(2, r.stmt.id).number(3, int64(r.offset)).number(5, int64(r.nextSize)))
	if err != nil {
		return err
	}
	var d decoder
	if d.get(reply, 2).number != 0 || d.get(reply, 3).number != 0 {
		return r.stmt.lost()
	}
	if r.load(&d, d.get(reply, 1).bytes); len(r.frame) == 0 && !r.done {
		return ErrProtocol
	}
	return d.err()
}
