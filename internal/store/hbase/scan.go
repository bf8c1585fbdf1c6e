package hbase

import (
	"context"
	"errors"
	"math"

	"github.com/dimflow/dimflow/internal/codec/protomsg"
)

const (
	pageRows  = 5000
	pageBytes = 2 << 20
)

// Scan chooses rows. Its zero value is the whole table.
type Scan struct {
	Start, Stop string // Stop is past the last row; empty means the table's end
	Family      string // the only one to read, if not empty
	Limit       int    // of rows, if not 0
	KeysOnly    bool   // one cell a row, with no value
	Since       int64  // only cells with this stamp or a later one
	Raw         bool   // also the markers of deletes, and the cells that they hide

	Attributes map[string]string // for the table's coprocessors
}

// Scan calls visit with the cells of each row, in the order of the keys, and
// stops at its first error. No row comes twice, or in part.
func (c *Client) Scan(ctx context.Context, table string, scan Scan, visit func(cells []Cell) error) error {
	var stopped error
	s := scanner{client: c, table: table, scan: scan, visit: func(cells []Cell) error {
		if stopped = visit(cells); stopped != nil {
			return errDone
		}
		return nil
	}}
	err := retry(ctx, func() (bool, error) {
		rows, start := s.rows, s.scan.Start
		err := s.attempt(ctx)
		return s.rows > rows || s.scan.Start != start, err
	})
	if stopped != nil {
		return stopped
	}
	return err
}

var errDone = errors.New("the scan needs no more rows")

// scanner is a scan under way. Its scan.Start follows the rows, so that another attempt goes on from there.
type scanner struct {
	client *Client
	table  string
	scan   Scan
	visit  func([]Cell) error

	rows    int    // visited so far
	row     []Cell // whose last cells have not come yet
	lastRow []byte
}

func (s *scanner) attempt(ctx context.Context) error {
	return s.client.withRegions(ctx, s.table, func(list *regionList) error {
		for {
			region, err := list.of(s.scan.Start)
			if err != nil {
				return err
			}
			s.row, s.lastRow = nil, nil
			if err = s.readRegion(ctx, region); s.lastRow != nil {
				s.scan.Start = string(s.lastRow) + "\x00"
			}
			switch {
			case errors.Is(err, errDone):
				return nil
			case err != nil, region.End == "", s.scan.Stop != "" && s.scan.Stop <= region.End:
				return err
			}
			s.scan.Start = region.End
		}
	})
}

func (s *scanner) readRegion(ctx context.Context, region *Region) error {
	request := message{}.Bytes(1, region.specifier()).Bytes(2, s.scan.message())
	for sequence := int64(1); ; sequence++ {
		// A server sends heartbeats, which keep a long search from timing out, only to a client that takes parts of rows.
		request = request.Number(4, pageRows).Number(7, 1).Number(8, 1)
		if s.scan.Limit > 0 {
			request = request.Number(11, int64(s.scan.Limit-s.rows))
		}
		if sequence == 1 {
			request = request.Number(6, 0)
		}
		reply, err := s.client.pool.call(ctx, region.endpoint(), "Scan", payload{body: request})
		if err != nil {
			return err
		}
		var d protomsg.Decoder
		id := message{}.Number(3, int64(d.Get(reply.body, 2).Number))
		// The server closes the scanner when either of these is false.
		open := d.Get(reply.body, 3).Number != 0 && d.Get(reply.body, 8).Number != 0
		if err = s.readPage(reply); err == nil && !open {
			err = s.endRow()
		}
		if err != nil && open {
			_, _ = s.client.pool.call(ctx, region.endpoint(), "Scan", payload{body: id.Number(5, 1)}) // Else its lease ends it.
		}
		if err != nil || !open {
			return err
		}
		request = id.Number(6, sequence)
	}
}

func (s *scanner) readPage(reply payload) error {
	var d protomsg.Decoder
	var counts, partial []uint64
	for f := range d.Fields(reply.body) {
		switch f.ID {
		case 1:
			counts = append(counts, f.Number)
		case 7:
			partial = append(partial, f.Number)
		}
	}
	if d.Malformed || len(partial) != len(counts) {
		return errProtocol
	}
	block := cellBlock(reply.cells)
	var part []Cell
	for i, count := range counts {
		var err error
		if part, err = block.read(part[:0], count); err != nil {
			return err
		}
		// The flag only says that more cells may follow.
		if len(s.row) > 0 && len(part) > 0 && string(s.row[0].Row) != string(part[0].Row) {
			if err := s.endRow(); err != nil {
				return err
			}
		}
		if s.row = append(s.row, part...); partial[i] == 0 {
			if err := s.endRow(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *scanner) endRow() error {
	if len(s.row) == 0 {
		return nil
	}
	s.lastRow = s.row[0].Row
	err := s.visit(s.row)
	s.row = s.row[:0]
	if s.rows++; err == nil && s.rows == s.scan.Limit {
		return errDone
	}
	return err
}

func (s Scan) message() message {
	m := message{}.Text(3, s.Start).Text(4, s.Stop).Number(10, pageBytes)
	if s.Family != "" {
		m = m.Bytes(1, message{}.Text(1, s.Family))
	}
	if s.Limit == 0 {
		m = m.Number(8, 0) // A whole table would push the readers' blocks out of the server's cache.
	}
	if s.Since > 0 {
		m = m.Bytes(6, message{}.Number(1, s.Since).Number(2, math.MaxInt64))
	}
	for name, value := range s.Attributes {
		m = m.Bytes(2, message{}.Text(1, name).Text(2, value))
	}
	if s.Raw {
		m = m.Bytes(2, message{}.Text(1, "_raw_").Text(2, "\xff"))
	}
	if s.KeysOnly {
		both := message{}.Number(1, 1).Bytes(2, filter("FirstKeyOnlyFilter", nil)).Bytes(2, filter("KeyOnlyFilter", message{}.Number(1, 0)))
		m = m.Bytes(5, filter("FilterList", both))
	}
	return m
}

func filter(class string, settings message) message {
	return message{}.Text(1, "org.apache.hadoop.hbase.filter."+class).Bytes(2, settings)
}
