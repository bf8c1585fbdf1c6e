package debezium

import (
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

// converters reads a message's schema.
func converters(p *jsontext.Parser, schema jsontext.Value) map[string]jsonrow.Converter {
	byName := map[string]jsonrow.Converter{}
	for image := p.Elements(p.Member(schema, "fields")); image.Next(); {
		if name := p.String(p.Member(image.Value, "field")); name != "before" && name != "after" {
			continue
		}
		for column := p.Elements(p.Member(image.Value, "fields")); column.Next(); {
			byName[p.String(p.Member(column.Value, "field"))] = converter(p, column.Value)
		}
	}
	return byName
}

// converter returns the reader of a field's values, or nil if they need none.
func converter(p *jsontext.Parser, field jsontext.Value) jsonrow.Converter {
	parameters := p.Member(field, "parameters")
	parameter := func(name string) string { return p.String(p.Member(parameters, name)) }
	digits := anyDigits
	if parameter(parameterType) != "" {
		digits = min(max(number(parameter(parameterLength)), 0), 6)
	}
	switch p.String(p.Member(field, "name")) {
	case logicalDecimal:
		return readDecimal(number(parameter("scale")))
	case logicalDate, "org.apache.kafka.connect.data.Date":
		return readTime(cdc.KindDate, microsPerDay, 0)
	case logicalTimestamp, "org.apache.kafka.connect.data.Timestamp":
		return readTime(cdc.KindDateTime, 1000, digits)
	case logicalMicroTimestamp:
		if digits == anyDigits {
			digits = 6
		}
		return readTime(cdc.KindDateTime, 1, digits)
	case "io.debezium.time.Time", "org.apache.kafka.connect.data.Time":
		return readTime(cdc.KindTime, 1000, digits)
	case logicalMicroTime:
		return readTime(cdc.KindTime, 1, digits)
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
	}
	switch p.String(p.Member(field, "type")) {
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
	bytes, kind := readBytes(p, buffer[:0], v)
	return strconv.AppendUint(dst, binary.LittleEndian.Uint64(buffer[:]), 10), jsonrow.KindIf(kind != cdc.KindAbsent && len(bytes) <= 8, cdc.KindInt)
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

// readTime reads a count of units, each so many microseconds long.
func readTime(kind cdc.Kind, unit int64, digits int) jsonrow.Converter {
	return func(p *jsontext.Parser, dst []byte, v jsontext.Value) ([]byte, cdc.Kind) {
		count, ok := p.Int(v)
		if !ok || count > math.MaxInt64/unit || count < -math.MaxInt64/unit {
			return dst, cdc.KindAbsent
		}
		micros := count * unit
		if kind == cdc.KindTime {
			if micros < 0 {
				dst, micros = append(dst, '-'), -micros
			}
			return appendClock(dst, micros, digits), kind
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
		err := t.UnmarshalText(p.Text(v))
		return appendDateTime(dst, t.UTC(), digits), jsonrow.KindIf(err == nil && hasMySQLYear(t.UTC()), cdc.KindTimestamp)
	}
}

func hasMySQLYear(t time.Time) bool { return t.Year() >= 0 && t.Year() <= 9999 }
