// Package wkt prints MySQL's geometry values as Maxwell's JTS library does,
// with spaces where the Go libraries put none.
package wkt

import (
	"encoding/hex"
	"math"
	"strconv"
)

const (
	point = iota + 1
	lineString
	polygon
	multiPoint
	multiLineString
	multiPolygon
	collection

	maxDepth = 64
)

var names = [...]string{"", "POINT ", "LINESTRING ", "POLYGON ", "MULTIPOINT ", "MULTILINESTRING ", "MULTIPOLYGON ", "GEOMETRYCOLLECTION "}

// Append appends a geometry, given as four bytes of SRID and then WKB. An SRID
// other than 0 comes first, as in "SRID=4326;POINT (1 2)". Bytes that are no
// geometry are appended in hexadecimal, so that nothing is lost.
func Append(dst []byte, geometry string) []byte {
	p := printer{out: dst, in: geometry}
	if srid := p.uint(4); srid != 0 {
		p.out = append(strconv.AppendUint(append(p.out, "SRID="...), srid, 10), ';')
	}
	p.geometry(true, 0)
	if p.broken || p.in != "" {
		return hex.AppendEncode(dst, []byte(geometry))
	}
	return p.out
}

type printer struct {
	out       []byte
	in        string
	bigEndian bool
	broken    bool
}

func (p *printer) uint(size int) (n uint64) {
	if len(p.in) < size {
		p.broken = true
		return 0
	}
	for i := range size {
		shift := i
		if p.bigEndian {
			shift = size - 1 - i
		}
		n |= uint64(p.in[i]) << (8 * shift)
	}
	p.in = p.in[size:]
	return n
}

func (p *printer) geometry(named bool, depth int) {
	p.bigEndian = p.uint(1) == 0
	shape := p.uint(4)
	if shape < point || shape > collection || depth > maxDepth {
		p.broken = true
		return
	}
	if named {
		p.out = append(p.out, names[shape]...)
	}
	switch shape {
	case point:
		p.list(1, p.coordinates)
	case lineString:
		p.line()
	case polygon:
		p.list(p.uint(4), p.line)
	default:
		p.list(p.uint(4), func() { p.geometry(shape == collection, depth+1) })
	}
}

func (p *printer) line() { p.list(p.uint(4), p.coordinates) }

func (p *printer) coordinates() {
	p.out = append(strconv.AppendFloat(p.out, math.Float64frombits(p.uint(8)), 'f', -1, 64), ' ')
	p.out = strconv.AppendFloat(p.out, math.Float64frombits(p.uint(8)), 'f', -1, 64)
}

func (p *printer) list(count uint64, item func()) {
	if count == 0 {
		p.out = append(p.out, "EMPTY"...)
		return
	}
	p.out = append(p.out, '(')
	for i := uint64(0); i < count && !p.broken; i++ {
		if i > 0 {
			p.out = append(p.out, ", "...)
		}
		item()
	}
	p.out = append(p.out, ')')
}
