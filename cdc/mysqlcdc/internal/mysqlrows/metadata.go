package mysqlrows

import (
	"slices"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlcharset"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlschema"
)

// The fields of a table map's optional metadata.
const (
	metaSigns = iota + 1
	metaUsualCollation
	metaCollations
	metaNames
	metaSetLabels
	metaEnumLabels
	metaGeometryTypes
	metaKey
	metaKeyWithPrefixes
	metaUsualLabelCollation
	metaLabelCollations
	metaVisibility
	metaVectorDimensions
)

// readOptional reads one field. Most list only the columns of certain types.
func (m *TableMap) readOptional(code uint64, r *reader) {
	switch code {
	case metaSigns:
		for i, c := range m.ofKinds(wireTiny, wireShort, wireInt24, wireLong, wireLongLong, wireYear, wireFloat, wireDouble, wireDecimal) {
			c.signKnown, c.unsigned = true, highBit(r.data, i)
		}
	case metaUsualCollation, metaCollations:
		kinds := []byte{wireString, wireVarChar, wireBlob, wireCompressedVarChar, wireCompressedBlob, wireVector}
		if m.server.MariaDB {
			kinds = append(kinds, wireGeometry)
		}
		m.readCollations(r, m.ofKinds(kinds...), code == metaUsualCollation)
	case metaUsualLabelCollation, metaLabelCollations:
		m.readCollations(r, m.ofKinds(wireEnum, wireSet), code == metaUsualLabelCollation)
	case metaNames:
		for i := range m.columns {
			m.columns[i].name, m.named = string(r.packedBytes()), true
		}
	case metaSetLabels:
		readLabels(r, m.ofKinds(wireSet))
	case metaEnumLabels:
		readLabels(r, m.ofKinds(wireEnum))
	case metaGeometryTypes:
		readSubtypes(r, m.ofKinds(wireGeometry))
	case metaVectorDimensions:
		readSubtypes(r, m.ofKinds(wireVector))
	case metaKey, metaKeyWithPrefixes:
		for len(r.data) > 0 {
			if m.key = append(m.key, r.packed()); m.key[len(m.key)-1] >= len(m.columns) {
				r.fail()
			} else if code == metaKeyWithPrefixes {
				r.packed()
			}
		}
	case metaVisibility:
		for i := range m.columns {
			m.columns[i].invisible = !highBit(r.data, i)
		}
	}
}

func highBit(bitmap []byte, i int) bool { return i>>3 < len(bitmap) && bitmap[i>>3]&(0x80>>(i&7)) != 0 }

func (m *TableMap) ofKinds(kinds ...byte) []*wireColumn {
	var columns []*wireColumn
	for i := range m.columns {
		if slices.Contains(kinds, m.columns[i].kind) {
			columns = append(columns, &m.columns[i])
		}
	}
	return columns
}

// readCollations reads one for each column, or the usual one and then the exceptions.
func (m *TableMap) readCollations(r *reader, columns []*wireColumn, hasUsual bool) {
	var collation string
	for i, c := range columns {
		if i == 0 || !hasUsual {
			collation = m.server.Collation(r.packed())
		}
		c.collation = collation
	}
	for hasUsual && len(r.data) > 0 {
		if i := r.packed(); i < len(columns) {
			columns[i].collation = m.server.Collation(r.packed())
		} else {
			r.fail()
		}
	}
}

func readLabels(r *reader, columns []*wireColumn) {
	for _, c := range columns {
		for n := r.packed(); n > 0 && !r.broken; n-- {
			c.labels = append(c.labels, r.packedBytes())
		}
	}
}

func readSubtypes(r *reader, columns []*wireColumn) {
	for _, c := range columns {
		c.subtype = r.packed()
	}
}

// Layout returns the layout that the table map tells under binlog_row_metadata=FULL,
// and otherwise nil. It has no defaults, display widths or other indexes, and
// its key may be a unique key that stands in for a primary one.
func (m *TableMap) Layout() *mysqlschema.Table {
	if !m.named || m.err != nil {
		return nil
	}
	t := &cdc.Table{Database: m.Database, Name: m.Table, Key: m.key, Complete: true, Columns: make([]cdc.Column, len(m.columns))}
	for i := range m.columns {
		t.Columns[i] = m.columns[i].column()
	}
	return &mysqlschema.Table{Table: t}
}

var wireTypes = map[byte]cdc.Type{
	wireTiny: cdc.TypeTinyInt, wireShort: cdc.TypeSmallInt, wireInt24: cdc.TypeMediumInt, wireLong: cdc.TypeInt, wireLongLong: cdc.TypeBigInt,
	wireDecimal: cdc.TypeDecimal, wireFloat: cdc.TypeFloat, wireDouble: cdc.TypeDouble, wireBit: cdc.TypeBit, wireYear: cdc.TypeYear,
	wireDate: cdc.TypeDate, wireTime: cdc.TypeTime, wireTime2: cdc.TypeTime, wireDateTime: cdc.TypeDateTime, wireDateTime2: cdc.TypeDateTime,
	wireTimestamp: cdc.TypeTimestamp, wireTimestamp2: cdc.TypeTimestamp,
	wireString: cdc.TypeChar, wireVarChar: cdc.TypeVarChar, wireCompressedVarChar: cdc.TypeVarChar,
	wireBlob: cdc.TypeTinyText, wireCompressedBlob: cdc.TypeTinyText,
	wireEnum: cdc.TypeEnum, wireSet: cdc.TypeSet, wireJSON: cdc.TypeJSON, wireGeometry: cdc.TypeGeometry, wireVector: cdc.TypeVector,
}

// column returns as much of the declaration as is known. A string counts as
// text, of one byte a character, unless its collation says otherwise.
func (w *wireColumn) column() cdc.Column {
	c := cdc.Column{
		Name: w.name, Type: wireTypes[w.kind], Scale: w.scale, Unsigned: w.unsigned && w.kind != wireYear,
		NotNull: !w.nullable, Invisible: w.invisible,
	}
	charset := mysqlcharset.Of(w.collation)
	switch c.Type {
	case cdc.TypeDecimal, cdc.TypeBit:
		c.Length = w.size
	case cdc.TypeVector:
		c.Length = w.subtype
	case cdc.TypeGeometry:
		c.Type += cdc.Type(w.subtype & 7)
	case cdc.TypeEnum, cdc.TypeSet:
		c.Charset, c.Collation = charset, w.collation
		if decode := mysqlcharset.Decoder(charset); decode != nil {
			for _, label := range w.labels {
				c.Labels = append(c.Labels, string(decode(nil, label)))
			}
		}
	case cdc.TypeChar, cdc.TypeVarChar, cdc.TypeTinyText:
		if c.Type == cdc.TypeTinyText {
			c.Type += cdc.Type(w.size - 1)
		} else if c.Length = w.size / mysqlcharset.MaxLen(charset); w.kind == wireCompressedVarChar {
			c.Length = (w.size - 1) / mysqlcharset.MaxLen(charset)
		}
		if charset == mysqlcharset.Binary {
			c.Type += cdc.TypeBinary - cdc.TypeChar
		} else {
			c.Charset, c.Collation = charset, w.collation
		}
	}
	return c
}
