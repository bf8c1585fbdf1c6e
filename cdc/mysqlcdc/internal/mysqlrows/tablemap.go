package mysqlrows

import (
	"bytes"
	"fmt"

	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlschema"
)

// The types of column in the binlog.
const (
	wireTiny              = 1
	wireShort             = 2
	wireLong              = 3
	wireFloat             = 4
	wireDouble            = 5
	wireTimestamp         = 7
	wireLongLong          = 8
	wireInt24             = 9
	wireDate              = 10
	wireTime              = 11
	wireDateTime          = 12
	wireYear              = 13
	wireVarChar           = 15
	wireBit               = 16
	wireTimestamp2        = 17
	wireDateTime2         = 18
	wireTime2             = 19
	wireCompressedBlob    = 140 // MariaDB
	wireCompressedVarChar = 141 // MariaDB
	wireVector            = 242
	wireJSON              = 245
	wireDecimal           = 246
	wireEnum              = 247
	wireSet               = 248
	wireBlob              = 252
	wireString            = 254
	wireGeometry          = 255
)

const maxColumns = 4096

// TableMap is a TABLE_MAP event: how the rows of the events that follow are packed.
type TableMap struct {
	ID       uint64
	Database string
	Table    string

	server  *mysqlschema.Server
	body    []byte
	columns []wireColumn
	key     []int
	named   bool  // it has the names of its columns, and so all the metadata
	err     error // matters only if the table's rows are wanted
}

// wireColumn is what a table map tells of a column.
type wireColumn struct {
	kind     byte
	size     int // the most bytes of a string, the bytes of a length or of an ENUM, or the digits or bits
	scale    int
	nullable bool

	// The rest is optional metadata.
	name                string
	collation           string
	labels              [][]byte
	signKnown, unsigned bool
	invisible           bool
	subtype             int // the sort of geometry, or a vector's dimensions
}

// TableID returns the table's number from the body of a TABLE_MAP or a rows event.
func TableID(body []byte) uint64 { return little(body[:min(6, len(body))]) }

// ParseTableMap reads the body of a TABLE_MAP event, without its checksum, and
// keeps no reference to it. Columns that it cannot read fail only [NewDecoder].
func ParseTableMap(body []byte, server *mysqlschema.Server) (*TableMap, error) {
	m := &TableMap{ID: TableID(body), server: server, body: bytes.Clone(body)}
	r := reader{data: m.body}
	r.take(8)
	m.Database = string(r.packedBytes())
	r.take(1)
	m.Table = string(r.packedBytes())
	r.take(1)
	kinds, metadata := r.packedBytes(), reader{data: r.packedBytes()}
	nullable := r.take(bitmapSize(len(kinds)))
	if r.broken || len(kinds) == 0 || len(kinds) > maxColumns {
		return nil, fmt.Errorf("read a table map: %w", errDamaged)
	}
	m.columns = make([]wireColumn, len(kinds))
	for i, kind := range kinds {
		m.columns[i] = wireColumn{kind: kind, nullable: bit(nullable, i)}
		if !m.columns[i].readMetadata(&metadata) {
			m.err = fmt.Errorf("column %d has type %d in the binlog, which this release cannot read", i+1, kind)
			return m, nil
		}
	}
	for len(r.data) > 0 {
		code, field := r.little(1), reader{data: r.packedBytes()}
		if m.readOptional(code, &field); field.broken {
			r.fail()
		}
	}
	if r.broken || metadata.broken {
		m.err = fmt.Errorf("its table map: %w", errDamaged)
	}
	return m, nil
}

// Is reports whether body is the event that m was parsed from.
func (m *TableMap) Is(body []byte) bool { return bytes.Equal(m.body, body) }

func (c *wireColumn) readMetadata(r *reader) bool {
	switch c.kind {
	case wireTiny, wireShort, wireInt24, wireLong, wireLongLong, wireYear, wireDate, wireTime, wireDateTime, wireTimestamp:
	case wireFloat, wireDouble:
		r.take(1)
	case wireBlob, wireCompressedBlob, wireGeometry, wireJSON, wireVector:
		c.size = int(r.little(1))
		return c.size >= 1 && c.size <= 4
	case wireTime2, wireDateTime2, wireTimestamp2:
		c.scale = int(r.little(1))
		return c.scale <= 6
	case wireVarChar, wireCompressedVarChar:
		c.size = int(r.little(2))
	case wireBit:
		c.size = int(r.little(1) + 8*r.little(1))
		return c.size <= 64
	case wireDecimal:
		c.size, c.scale = int(r.little(1)), int(r.little(1))
		return validDecimal(c.size, c.scale)
	case wireString:
		// The true type is here, and holds two bits of a long CHAR's size, inverted.
		kind, size := r.little(1), r.little(1)
		c.kind, c.size = byte(kind|0x30), int(size|(^kind&0x30)<<4)
		return c.kind == wireString || (c.kind == wireEnum || c.kind == wireSet) && c.size >= 1 && c.size <= 8
	default:
		return false
	}
	return true
}
