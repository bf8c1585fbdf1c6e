package hbase

import "encoding/binary"

// The types of cell that this client writes.
const (
	cellPut          = 4
	cellDeleteColumn = 12
)

// Cell is one value of a row. Its bytes are valid only during the call that it is passed to.
type Cell struct {
	Row, Family, Qualifier, Value []byte
	Stamp                         int64
}

// Mutation is what one write does to one row, atomically. It either deletes the
// row, or puts and deletes columns.
type Mutation struct {
	row        string
	stamp      int64
	block      []byte // the request's cells so far
	cells      int
	deletesRow bool
}

// Put sets a column.
func (m *Mutation) Put(family, qualifier, value string) { m.add(family, qualifier, value, cellPut) }

// DeleteColumn hides every version of a column up to the write's stamp.
func (m *Mutation) DeleteColumn(family, qualifier string) {
	m.add(family, qualifier, "", cellDeleteColumn)
}

// DeleteRow hides every cell of the row up to the write's stamp, in all its families.
func (m *Mutation) DeleteRow() { m.deletesRow = true }

// A cell in a block is its length, its key's, its value's, the key and the value.
// The key is the row and the family, each after its length, the qualifier, the stamp and the type.
const keyOverhead = 2 + 1 + 8 + 1

func (m *Mutation) add(family, qualifier, value string, kind byte) {
	keySize := keyOverhead + len(m.row) + len(family) + len(qualifier)
	b := binary.BigEndian.AppendUint32(m.block, uint32(8+keySize+len(value)))
	b = binary.BigEndian.AppendUint32(b, uint32(keySize))
	b = binary.BigEndian.AppendUint32(b, uint32(len(value)))
	b = append(binary.BigEndian.AppendUint16(b, uint16(len(m.row))), m.row...)
	b = append(append(append(b, byte(len(family))), family...), qualifier...)
	m.block = append(append(binary.BigEndian.AppendUint64(b, uint64(m.stamp)), kind), value...)
	m.cells++
}

// cellBlock is the part of a reply's cells that has not been read yet.
type cellBlock []byte

// read appends the next count cells to cells.
func (b *cellBlock) read(cells []Cell, count uint64) ([]Cell, error) {
	for range count {
		rest := *b
		if len(rest) < 12+keyOverhead {
			return nil, errProtocol
		}
		size, keySize, valueSize := uint64(binary.BigEndian.Uint32(rest)), uint64(binary.BigEndian.Uint32(rest[4:])), uint64(binary.BigEndian.Uint32(rest[8:]))
		rowSize := uint64(binary.BigEndian.Uint16(rest[12:]))
		if 4+size > uint64(len(rest)) || 8+keySize+valueSize > size || keyOverhead+rowSize > keySize {
			return nil, errProtocol
		}
		key := rest[12 : 12+keySize]
		familySize := uint64(key[2+rowSize])
		if keyOverhead+rowSize+familySize > keySize {
			return nil, errProtocol
		}
		names := key[3+rowSize : keySize-9]
		cells = append(cells, Cell{
			Row: key[2 : 2+rowSize], Family: names[:familySize], Qualifier: names[familySize:],
			Value: rest[12+keySize:][:valueSize], Stamp: int64(binary.BigEndian.Uint64(key[keySize-9:])),
		})
		*b = rest[4+size:]
	}
	return cells, nil
}
