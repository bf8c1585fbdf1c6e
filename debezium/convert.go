package debezium

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/codec/jsonrow"
	"github.com/dimflow/dimflow/internal/codec/jsontext"
)

// schemaConverters reads a message's schema.
func (d *Decoder) schemaConverters(p *jsontext.Parser, database, table string, schema jsontext.Value) jsonrow.ByColumn {
	byName := map[string]jsonrow.Converter{}
	for image := p.Elements(p.Member(schema, "fields")); image.Next(); {
		if name := p.String(p.Member(image.Value, "field")); name != "before" && name != "after" {
			continue
		}
		for column := p.Elements(p.Member(image.Value, "fields")); column.Next(); {
			name := p.String(p.Member(column.Value, "field"))
			byName[name] = converter(p, column.Value)
			if byName[name] == nil && d.config.Upstream != nil && p.String(p.Member(column.Value, "type")) == "int64" {
				byName[name] = ifNegative(d.types.converter(database, table, name))
			}
		}
	}
	return func(name string) jsonrow.Converter { return byName[name] }
}

// ifNegative is for an int64, which the schema does not tell from a BIGINT
// UNSIGNED that has wrapped around. Only such a value needs its column's type.
func ifNegative(convert jsonrow.Converter) jsonrow.Converter {
	return func(p *jsontext.Parser, dst []byte, v jsontext.Value) ([]byte, cdc.Kind) {
		if p.Raw(v)[0] == '-' {
			return convert(p, dst, v)
		}
		return jsonrow.AsWritten(p, dst, v)
	}
}

// converter returns the reader of a field's values, or nil if they need none.
func converter(p *jsontext.Parser, field jsontext.Value) jsonrow.Converter {
	parameters := p.Member(field, "parameters")
	parameter := func(name string) string { return p.String(p.Member(parameters, name)) }
	digits := anyDigits
	if parameter(parameterType) != "" {
		digits = min(max(number(parameter(parameterLength)), 0), 6)
	}
	logical := p.String(p.Member(field, "name"))
	switch logical {
	case logicalDecimal:
		return readDecimal(number(parameter("scale")))
	case logicalDate, "io.debezium.time.IsoDate", "org.apache.kafka.connect.data.Date":
		return readTime(cdc.KindDate, 24*time.Hour, 0)
	case logicalTimestamp, "io.debezium.time.IsoTimestamp", "org.apache.kafka.connect.data.Timestamp":
		return readTime(cdc.KindDateTime, time.Millisecond, digits)
	case logicalMicroTimestamp:
		if digits == anyDigits {
			digits = 6
		}
		return readTime(cdc.KindDateTime, time.Microsecond, digits)
	case "io.debezium.time.NanoTimestamp":
		return readTime(cdc.KindDateTime, time.Nanosecond, digits)
	case "io.debezium.time.Time", "io.debezium.time.IsoTime", "org.apache.kafka.connect.data.Time":
		return readTime(cdc.KindTime, time.Millisecond, digits)
	case logicalMicroTime:
		return readTime(cdc.KindTime, time.Microsecond, digits)
	case "io.debezium.time.NanoTime":
		return readTime(cdc.KindTime, time.Nanosecond, digits)
	case logicalZonedTimestamp:
		return readInstant(digits)
	case logicalBits:
		return readBits
	case logicalSet:
		return jsonrow.StringAs(cdc.KindSet)
	case logicalJSON:
		return jsonrow.ReadJSON
	case logicalPoint, logicalGeometry:
		return readGeometry
	case "io.debezium.data.FloatVector":
		return readVector
	}
	if strings.HasPrefix(logical, "io.debezium.time.") && logical != logicalYear {
		return readNothing // A time in a form that we do not know must not be stored raw.
	}
	switch p.String(p.Member(field, "type")) {
	case "int64":
		if strings.Contains(parameter(parameterType), "UNSIGNED") {
			return readUnsigned
		}
		return nil
	case "boolean":
		return readBoolean
	case "bytes":
		return readBytes
	case "float":
		return readFloat(32)
	case "double":
		// A FLOAT that Debezium has widened. FLOAT(25) and above is a DOUBLE.
		if strings.HasPrefix(parameter(parameterType), "FLOAT") && (parameter(parameterScale) != "" || number(parameter(parameterLength)) <= 24) {
			return readFloat(32)
		}
		return readFloat(64)
	default:
		return nil
	}
}

func readNothing(_ *jsontext.Parser, dst []byte, _ jsontext.Value) ([]byte, cdc.Kind) {
	return dst, cdc.KindAbsent
}

// readUnsigned undoes bigint.unsigned.handling.mode=long, which wraps around at 2^63.
func readUnsigned(p *jsontext.Parser, dst []byte, v jsontext.Value) ([]byte, cdc.Kind) {
	if n, _ := p.Int(v); n < 0 {
		return strconv.AppendUint(dst, uint64(n), 10), cdc.KindInt
	}
	return append(dst, p.Raw(v)...), jsonrow.KindIf(v.Kind == jsontext.Integer, cdc.KindInt)
}

// readVector gives MySQL's form of a VECTOR: each FLOAT in four little-endian bytes.
func readVector(p *jsontext.Parser, dst []byte, v jsontext.Value) ([]byte, cdc.Kind) {
	for element := p.Elements(v); element.Next(); {
		f, err := strconv.ParseFloat(string(p.Raw(element.Value)), 32)
		if err != nil {
			return dst, cdc.KindAbsent
		}
		dst = binary.LittleEndian.AppendUint32(dst, math.Float32bits(float32(f)))
	}
	return dst, jsonrow.KindIf(v.Kind == jsontext.Array, cdc.KindBytes)
}

func readBoolean(p *jsontext.Parser, dst []byte, v jsontext.Value) ([]byte, cdc.Kind) {
	if p.IsTrue(v) {
		return append(dst, '1'), cdc.KindInt
	}
	return append(dst, '0'), jsonrow.KindIf(v.Kind == jsontext.Bool, cdc.KindInt)
}

func readFloat(bits int) jsonrow.Converter {
	return func(p *jsontext.Parser, dst []byte, v jsontext.Value) ([]byte, cdc.Kind) {
		f, err := strconv.ParseFloat(string(p.Raw(v)), bits)
		return jsontext.AppendFloat(dst, f, bits), jsonrow.KindIf(err == nil, cdc.KindFloat)
	}
}

func readBytes(p *jsontext.Parser, dst []byte, v jsontext.Value) ([]byte, cdc.Kind) {
	if v.Kind != jsontext.String {
		return dst, cdc.KindAbsent
	}
	dst, err := base64.StdEncoding.AppendDecode(dst, p.Text(v))
	return dst, jsonrow.KindIf(err == nil, cdc.KindBytes)
}

func readBits(p *jsontext.Parser, dst []byte, v jsontext.Value) ([]byte, cdc.Kind) {
	var buffer [9]byte
	bits, kind := readBytes(p, buffer[:0], v)
	return strconv.AppendUint(dst, binary.LittleEndian.Uint64(buffer[:]), 10), jsonrow.KindIf(kind != cdc.KindAbsent && len(bits) <= 8, cdc.KindInt)
}

func readDecimal(scale int) jsonrow.Converter {
	return func(p *jsontext.Parser, dst []byte, v jsontext.Value) ([]byte, cdc.Kind) {
		if v.IsNumber() {
			return append(dst, p.Raw(v)...), cdc.KindDecimal
		}
		var buffer [maxUnscaledSize + 1]byte
		unscaled, kind := readBytes(p, buffer[:0], v)
		if kind == cdc.KindAbsent || len(unscaled) == 0 || len(unscaled) > maxUnscaledSize || scale < 0 || scale > maxDigits {
			return dst, cdc.KindAbsent
		}
		return appendDecimal(dst, unscaled, scale), cdc.KindDecimal
	}
}

func readGeometry(p *jsontext.Parser, dst []byte, v jsontext.Value) ([]byte, cdc.Kind) {
	srid, _ := p.Int(p.Member(v, "srid"))
	dst, kind := readBytes(p, binary.LittleEndian.AppendUint32(dst, uint32(srid)), p.Member(v, "wkb"))
	return dst, jsonrow.KindIf(kind != cdc.KindAbsent, cdc.KindGeometry)
}

// readTime reads a count of units, or a time that is spelt out.
func readTime(kind cdc.Kind, unit time.Duration, digits int) jsonrow.Converter {
	return func(p *jsontext.Parser, dst []byte, v jsontext.Value) ([]byte, cdc.Kind) {
		var micros int64
		var ok bool
		if v.Kind == jsontext.String {
			micros, ok = parseTime(kind, string(p.Text(v)))
		} else if micros, ok = p.Int(v); unit == time.Nanosecond {
			micros, ok = micros/1000, ok && micros%1000 == 0
		} else {
			factor := unit.Microseconds()
			micros, ok = micros*factor, ok && micros <= math.MaxInt64/factor && micros >= -math.MaxInt64/factor
		}
		if !ok {
			return dst, cdc.KindAbsent
		}
		if kind == cdc.KindTime {
			if micros < 0 {
				dst, micros = append(dst, '-'), -micros
			}
			return appendClock(dst, micros, digits), jsonrow.KindIf(micros < 839*time.Hour.Microseconds(), kind)
		}
		t := time.UnixMicro(micros).UTC()
		if kind == cdc.KindDate {
			return t.AppendFormat(dst, time.DateOnly), jsonrow.KindIf(hasMySQLYear(t), kind)
		}
		return appendDateTime(dst, t, digits), jsonrow.KindIf(hasMySQLYear(t), kind)
	}
}

func readInstant(digits int) jsonrow.Converter {
	return func(p *jsontext.Parser, dst []byte, v jsontext.Value) ([]byte, cdc.Kind) {
		var t time.Time
		text := p.Text(v)
		if bytes.IndexByte(text, ' ') == len(time.DateOnly) { // As Flink CDC's Kafka sink has it.
			text = bytes.Replace(text, []byte(" "), []byte("T"), 1)
		}
		err := t.UnmarshalText(text)
		return appendDateTime(dst, t.UTC(), digits), jsonrow.KindIf(err == nil && hasMySQLYear(t.UTC()), cdc.KindTimestamp)
	}
}

func hasMySQLYear(t time.Time) bool { return t.Year() >= 0 && t.Year() <= 9999 }
