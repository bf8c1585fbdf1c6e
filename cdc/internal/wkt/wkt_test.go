package wkt

import (
	"encoding/binary"
	"encoding/hex"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// shape returns little-endian WKB. An int is a count, a float64 a coordinate,
// and a string a nested shape.
func shape(kind uint32, parts ...any) string {
	wkb := binary.LittleEndian.AppendUint32([]byte{1}, kind)
	for _, part := range parts {
		switch part := part.(type) {
		case int:
			wkb = binary.LittleEndian.AppendUint32(wkb, uint32(part))
		case string:
			wkb = append(wkb, part...)
		default:
			wkb, _ = binary.Append(wkb, binary.LittleEndian, part)
		}
	}
	return string(wkb)
}

const noSRID = "\x00\x00\x00\x00"

var (
	dot      = shape(point, 3.0, -4.5)
	line     = shape(lineString, 2, 0.0, 0.0, 1e21, 1e-7)
	triangle = shape(polygon, 1, 4, 0.0, 0.0, 4.0, 0.0, 4.0, 3.0, 0.0, 0.0)
)

func TestShapes(t *testing.T) {
	for want, wkb := range map[string]string{
		"POINT (3 -4.5)": dot,
		"POINT (1 2)":    "\x00\x00\x00\x00\x01\x3f\xf0\x00\x00\x00\x00\x00\x00\x40\x00\x00\x00\x00\x00\x00\x00", // big-endian
		"LINESTRING (0 0, 1000000000000000000000 0.0000001)":            line,
		"POLYGON ((0 0, 4 0, 4 3, 0 0))":                                triangle,
		"MULTIPOINT ((3 -4.5), (3 -4.5))":                               shape(multiPoint, 2, dot, dot),
		"MULTILINESTRING ((1 2, 3 4))":                                  shape(multiLineString, 1, shape(lineString, 2, 1.0, 2.0, 3.0, 4.0)),
		"MULTIPOLYGON (((0 0, 4 0, 4 3, 0 0)))":                         shape(multiPolygon, 1, triangle),
		"GEOMETRYCOLLECTION (POINT (3 -4.5), GEOMETRYCOLLECTION EMPTY)": shape(collection, 2, dot, shape(collection, 0)),
	} {
		assert.Equal(t, "kept"+want, string(Append([]byte("kept"), noSRID+wkb)))
	}
	assert.Equal(t, "SRID=4326;POINT (3 -4.5)", string(Append(nil, "\xe6\x10\x00\x00"+dot)))
}

func TestBrokenBytesAreHexadecimal(t *testing.T) {
	for name, geometry := range map[string]string{
		"empty":         "",
		"cut short":     noSRID + triangle[:30],
		"too long":      noSRID + dot + "x",
		"unknown shape": noSRID + shape(8),
		"false count":   noSRID + shape(lineString, 1<<31-1),
		"too deep":      noSRID + strings.Repeat(shape(collection, 1), maxDepth+1) + dot,
	} {
		assert.Equal(t, "kept"+hex.EncodeToString([]byte(geometry)), string(Append([]byte("kept"), geometry)), name)
	}
}

func TestAppendDoesNotAllocate(t *testing.T) {
	buffer, geometry := make([]byte, 0, 1024), noSRID+shape(collection, 3, dot, line, triangle)
	assert.Zero(t, testing.AllocsPerRun(10, func() { Append(buffer, geometry) }))
}
