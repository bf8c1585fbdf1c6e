package avatica

import (
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/dimflow/dimflow/internal/codec/protomsg"
)

// How Avatica says what a value is.
const (
	repBoolean   = 8
	repByte      = 9
	repShort     = 11
	repInteger   = 12
	repLong      = 13
	repFloat     = 14
	repDouble    = 15
	repTime      = 16
	repTimestamp = 17
	repDate      = 18
	repBytes     = 20
	repString    = 21
	repNull      = 24
	repDecimal   = 26
)

// appendValues appends each argument as one field of m.
func appendValues(m message, id protowire.Number, args []driver.NamedValue) (message, error) {
	for _, arg := range args {
		if arg.Name != "" {
			return m, fmt.Errorf("avatica: argument %s has a name; Phoenix takes only ?", arg.Name)
		}
		value := make(message, 0, 16)
		switch v := arg.Value.(type) {
		case string:
			if !utf8.ValidString(v) {
				return m, fmt.Errorf("avatica: argument %d is invalid UTF-8", arg.Ordinal)
			}
			// The text goes straight into m, behind its header.
			value = protowire.AppendVarint(protowire.AppendTag(value.Number(1, repString), 3, protowire.BytesType), uint64(len(v)))
			m = protowire.AppendVarint(protowire.AppendTag(m, id, protowire.BytesType), uint64(len(value)+len(v)))
			m = append(append(m, value...), v...)
			continue
		case nil:
			value = value.Number(1, repNull).Number(7, 1)
		case bool:
			value = value.Number(1, repBoolean).Number(2, int64(protowire.EncodeBool(v)))
		case int64:
			value = value.Number(1, repLong).Number(4, int64(protowire.EncodeZigZag(v)))
		case float64:
			value = protowire.AppendFixed64(protowire.AppendTag(value.Number(1, repDouble), 6, protowire.Fixed64Type), math.Float64bits(v))
		case []byte:
			value = value.Number(1, repBytes).Bytes(5, v)
		case time.Time:
			value = value.Number(1, repTimestamp).Number(4, int64(protowire.EncodeZigZag(v.UnixMilli())))
		default:
			return m, fmt.Errorf("avatica: argument %d is a %T, which cannot be sent", arg.Ordinal, v)
		}
		m = m.Bytes(id, value)
	}
	return m, nil
}

// cell decodes one column of a row. An array becomes JSON text.
func (d *decoder) cell(cell message, typeName string) driver.Value {
	if d.Get(cell, 3).Number == 0 {
		return d.value(d.Get(cell, 4).Bytes, typeName)
	}
	elements := []any{}
	for _, element := range d.All(cell, 2) {
		v := d.value(element, strings.TrimSuffix(typeName, " ARRAY"))
		if f, ok := v.(float64); ok && (math.IsNaN(f) || math.IsInf(f, 0)) {
			v = fmt.Sprint(f) // JSON has no such number.
		}
		elements = append(elements, v)
	}
	text, err := json.Marshal(elements)
	d.Malformed = d.Malformed || err != nil
	return string(text)
}

func (d *decoder) value(value message, typeName string) driver.Value {
	var fields [8]protomsg.Field
	for f := range d.Fields(value) {
		if int(f.ID) < len(fields) {
			fields[f.ID] = f
		}
	}
	number := protowire.DecodeZigZag(fields[4].Number)
	switch fields[1].Number {
	case repNull:
		return nil
	case repString:
		return string(fields[3].Bytes)
	case repDecimal:
		return plainDecimal(string(fields[3].Bytes))
	case repBoolean:
		return fields[2].Number != 0
	case repBytes:
		return append([]byte{}, fields[5].Bytes...)
	case repFloat:
		return shortFloat(float64(math.Float32frombits(uint32(number))))
	case repDouble:
		f := math.Float64frombits(fields[6].Number)
		if strings.HasSuffix(typeName, "FLOAT") {
			return shortFloat(f)
		}
		return f
	case repByte, repShort, repInteger, repLong, repTime, repTimestamp, repDate:
		return integerOrTime(number, typeName)
	}
	d.Malformed = true
	return nil
}

// integerOrTime tells them apart by the column's type, as they are sent alike.
func integerOrTime(n int64, typeName string) driver.Value {
	switch strings.TrimPrefix(typeName, "UNSIGNED_") {
	case "DATE":
		return time.Unix(n*24*60*60, 0).UTC().Format(time.DateOnly)
	case "TIME":
		return time.UnixMilli(n).UTC().Format("15:04:05.999")
	case "TIMESTAMP":
		return time.UnixMilli(n).UTC()
	default:
		return n
	}
}

// shortFloat makes a widened FLOAT print as 1.1, not 1.100000023841858.
func shortFloat(f float64) float64 {
	f, _ = strconv.ParseFloat(strconv.FormatFloat(f, 'g', -1, 32), 64)
	return f
}

// plainDecimal spells out Java's 1E+3 and 1.5E-7.
func plainDecimal(text string) string {
	digits, power, _ := strings.Cut(text, "E")
	exponent, err := strconv.ParseInt(power, 10, 10)
	if err != nil {
		return text
	}
	exact, ok := new(big.Rat).SetString(text)
	if !ok {
		return text
	}
	_, fraction, _ := strings.Cut(digits, ".")
	return exact.FloatString(max(0, len(fraction)-int(exponent)))
}
