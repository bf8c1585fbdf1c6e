package debezium

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/codec/jsonrow"
	"github.com/dimflow/dimflow/internal/codec/jsontext"
)

// The names of Kafka Connect's and Debezium's logical types.
const (
	logicalDecimal        = "org.apache.kafka.connect.data.Decimal"
	logicalBits           = "io.debezium.data.Bits"
	logicalEnum           = "io.debezium.data.Enum"
	logicalSet            = "io.debezium.data.EnumSet"
	logicalJSON           = "io.debezium.data.Json"
	logicalPoint          = "io.debezium.data.geometry.Point"
	logicalGeometry       = "io.debezium.data.geometry.Geometry"
	logicalYear           = "io.debezium.time.Year"
	logicalDate           = "io.debezium.time.Date"
	logicalMicroTime      = "io.debezium.time.MicroTime"
	logicalTimestamp      = "io.debezium.time.Timestamp"
	logicalMicroTimestamp = "io.debezium.time.MicroTimestamp"
	logicalZonedTimestamp = "io.debezium.time.ZonedTimestamp"

	parameterType   = "__debezium.source.column.type"
	parameterLength = "__debezium.source.column.length"
	parameterScale  = "__debezium.source.column.scale"
)

// printer appends a value that is not NULL, or reports that it does not fit the column.
type printer func(dst []byte, c *cdc.Column, v cdc.Value) ([]byte, bool)

// mapping is what Debezium makes of a MySQL type.
type mapping struct {
	print      printer
	physical   string
	logical    string
	parameters []string // names and values in turn
}

// field is a column as Debezium prints it.
type field struct {
	mapping
	label  string
	column *cdc.Column
}

func (f *field) append(dst []byte, v cdc.Value) ([]byte, error) {
	if dst = append(dst, f.label...); v.Kind() <= cdc.KindNull {
		return append(dst, "null"...), nil
	}
	dst, ok := f.print(dst, f.column, v)
	if !ok {
		return nil, fmt.Errorf("a %s value does not fit column %s, whose type is %s", v.Kind(), f.column.Name, f.column.Type)
	}
	return dst, nil
}

// verbatim returns the kinds of value that a column prints as their text: bare, and as a string.
func (m mapping) verbatim(c *cdc.Column) (bare, quoted jsonrow.Kinds) {
	switch bare = jsonrow.KindsOf(cdc.KindNull); {
	case c.Type.Kind() == cdc.KindText:
		quoted = jsonrow.KindsOf(cdc.KindText)
	case c.Type.Kind() == cdc.KindInt && strings.HasPrefix(m.physical, "int"):
		bare |= jsonrow.Numbers
	}
	return bare, quoted
}

func (e *Encoder) mapping(c *cdc.Column) mapping {
	switch c.Type.Kind() {
	case cdc.KindInt:
		return e.integerMapping(c)
	case cdc.KindDecimal:
		return e.decimalMapping(c)
	case cdc.KindFloat:
		if c.Type == cdc.TypeFloat && c.Length == 0 {
			return mapping{print: printNumber, physical: "float"}
		}
		return mapping{print: printNumber, physical: "double"}
	case cdc.KindBytes:
		return mapping{print: printBytes, physical: "bytes"}
	case cdc.KindDate:
		return mapping{print: printSinceEpoch(microsPerDay), physical: "int32", logical: logicalDate}
	case cdc.KindTime:
		return mapping{print: printDuration, physical: "int64", logical: logicalMicroTime}
	case cdc.KindDateTime:
		if c.Scale > 3 {
			return mapping{print: printSinceEpoch(1), physical: "int64", logical: logicalMicroTimestamp}
		}
		return mapping{print: printSinceEpoch(1000), physical: "int64", logical: logicalTimestamp}
	case cdc.KindTimestamp:
		return mapping{print: printInstant, physical: "string", logical: logicalZonedTimestamp}
	case cdc.KindJSON:
		return mapping{print: printText, physical: "string", logical: logicalJSON}
	case cdc.KindGeometry:
		if c.Type == cdc.TypePoint {
			return mapping{print: printGeometry, physical: "struct", logical: logicalPoint}
		}
		return mapping{print: printGeometry, physical: "struct", logical: logicalGeometry}
	default:
		return e.textMapping(c)
	}
}

func (e *Encoder) integerMapping(c *cdc.Column) mapping {
	switch t := c.Type; {
	case t == cdc.TypeYear:
		return mapping{print: printNumber, physical: "int32", logical: logicalYear}
	case t == cdc.TypeBit && c.Length <= 1:
		return mapping{print: printBit, physical: "boolean"}
	case t == cdc.TypeBit:
		return mapping{printBits, "bytes", logicalBits, []string{"length", strconv.Itoa(c.Length)}}
	case t == cdc.TypeBigInt && c.Unsigned:
		return e.preciseMapping("scale", "0")
	case t == cdc.TypeBigInt || t == cdc.TypeInt && c.Unsigned:
		return mapping{print: printNumber, physical: "int64"}
	case t == cdc.TypeTinyInt || t == cdc.TypeSmallInt && !c.Unsigned:
		return mapping{print: printNumber, physical: "int16"}
	default:
		return mapping{print: printNumber, physical: "int32"}
	}
}

func (e *Encoder) decimalMapping(c *cdc.Column) mapping {
	switch e.config.Decimals {
	case DecimalString:
		return mapping{print: printText, physical: "string"}
	case DecimalDouble:
		return mapping{print: printDouble, physical: "double"}
	default:
		return e.preciseMapping("scale", strconv.Itoa(c.Scale), "connect.decimal.precision", strconv.Itoa(c.Length))
	}
}

func (e *Encoder) preciseMapping(parameters ...string) mapping {
	if e.config.Decimals == DecimalNumeric {
		return mapping{printNumber, "bytes", logicalDecimal, parameters}
	}
	return mapping{printUnscaled, "bytes", logicalDecimal, parameters}
}

func (e *Encoder) textMapping(c *cdc.Column) mapping {
	switch {
	case c.Type == cdc.TypeEnum:
		return mapping{printText, "string", logicalEnum, allowed(c.Labels)}
	case c.Type == cdc.TypeSet:
		return mapping{printText, "string", logicalSet, allowed(c.Labels)}
	case c.Type != cdc.TypeUnknown:
		return mapping{print: printText, physical: "string"}
	case e.config.Schema:
		return mapping{print: printAnyAsText, physical: "string"}
	default:
		return mapping{print: printAny, physical: "string"}
	}
}

func allowed(labels []string) []string {
	escaped := make([]string, len(labels))
	for i, label := range labels {
		escaped[i] = strings.ReplaceAll(label, ",", `\,`)
	}
	return []string{"allowed", strings.Join(escaped, ",")}
}

func printText(dst []byte, _ *cdc.Column, v cdc.Value) ([]byte, bool) {
	return jsontext.AppendJavaString(dst, v.String()), true
}

func printAny(dst []byte, c *cdc.Column, v cdc.Value) ([]byte, bool) {
	if v.Kind() == cdc.KindJSON || v.Kind() == cdc.KindSet {
		return printText(dst, c, v)
	}
	return jsonrow.AppendValue(dst, v), true
}

func printAnyAsText(dst []byte, _ *cdc.Column, v cdc.Value) ([]byte, bool) {
	return jsonrow.AppendValue(dst, dim.Text(v)), true
}

func printNumber(dst []byte, _ *cdc.Column, v cdc.Value) ([]byte, bool) {
	kind := v.Kind()
	return append(dst, v.String()...), kind == cdc.KindInt || kind == cdc.KindDecimal || kind == cdc.KindFloat
}

func printDouble(dst []byte, _ *cdc.Column, v cdc.Value) ([]byte, bool) {
	f, err := v.Float64()
	return jsontext.AppendFloat(dst, f, 64), err == nil && !math.IsNaN(f) && !math.IsInf(f, 0)
}

func printBit(dst []byte, _ *cdc.Column, v cdc.Value) ([]byte, bool) {
	return strconv.AppendBool(dst, v.String() == "1"), v.String() == "0" || v.String() == "1"
}

func printBits(dst []byte, c *cdc.Column, v cdc.Value) ([]byte, bool) {
	n, err := v.Uint64()
	var bytes [8]byte
	binary.LittleEndian.PutUint64(bytes[:], n)
	return appendBase64(dst, bytes[:min(8, (c.Length+7)/8)]), err == nil
}

func printBytes(dst []byte, _ *cdc.Column, v cdc.Value) ([]byte, bool) {
	return appendBase64(dst, []byte(v.String())), true
}

func appendBase64(dst, bytes []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(dst, '"'), bytes), '"')
}

// printGeometry takes MySQL's form, whose numbers are all little-endian.
func printGeometry(dst []byte, c *cdc.Column, v cdc.Value) ([]byte, bool) {
	const sridSize, headerSize, pointSize = 4, 4 + 5, 4 + 5 + 16
	value := []byte(v.String())
	if len(value) == 0 {
		return append(dst, "null"...), true // What a NOT NULL column holds when it is added.
	}
	if len(value) < headerSize || c.Type == cdc.TypePoint && len(value) != pointSize {
		return dst, false
	}
	dst = append(dst, '{')
	if c.Type == cdc.TypePoint {
		dst = jsontext.AppendFloat(append(dst, `"x":`...), math.Float64frombits(binary.LittleEndian.Uint64(value[headerSize:])), 64)
		dst = jsontext.AppendFloat(append(dst, `,"y":`...), math.Float64frombits(binary.LittleEndian.Uint64(value[headerSize+8:])), 64)
		dst = append(dst, ',')
	}
	dst = appendBase64(append(dst, `"wkb":`...), value[sridSize:])
	if srid := binary.LittleEndian.Uint32(value); srid != 0 {
		return append(jsonrow.AppendInt(dst, `,"srid":`, int64(int32(srid))), '}'), true
	}
	return append(dst, `,"srid":null}`...), true
}
