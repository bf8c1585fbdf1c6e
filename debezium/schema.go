package debezium

import (
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/codec/jsonrow"
	"github.com/dimflow/dimflow/internal/codec/jsontext"
)

const (
	sourceSchema = `{"type":"struct","fields":[` +
		`{"type":"string","optional":false,"field":"version"},` +
		`{"type":"string","optional":false,"field":"connector"},` +
		`{"type":"string","optional":false,"field":"name"},` +
		`{"type":"int64","optional":false,"field":"ts_ms"},` +
		`{"type":"string","optional":true,"name":"io.debezium.data.Enum","version":1,` +
		`"parameters":{"allowed":"true,last,false,incremental"},"default":"false","field":"snapshot"},` +
		`{"type":"string","optional":false,"field":"db"},` +
		`{"type":"string","optional":true,"field":"sequence"},` +
		`{"type":"string","optional":true,"field":"table"},` +
		`{"type":"int64","optional":false,"field":"server_id"},` +
		`{"type":"string","optional":true,"field":"gtid"},` +
		`{"type":"string","optional":false,"field":"file"},` +
		`{"type":"int64","optional":false,"field":"pos"},` +
		`{"type":"int32","optional":false,"field":"row"},` +
		`{"type":"int64","optional":true,"field":"thread"},` +
		`{"type":"string","optional":true,"field":"query"}],` +
		`"optional":false,"name":"io.debezium.connector.mysql.Source","field":"source"}`

	afterSourceSchema = `{"type":"string","optional":false,"field":"op"},` +
		`{"type":"int64","optional":true,"field":"ts_ms"},` +
		`{"type":"struct","fields":[` +
		`{"type":"string","optional":false,"field":"id"},` +
		`{"type":"int64","optional":false,"field":"total_order"},` +
		`{"type":"int64","optional":false,"field":"data_collection_order"}],"optional":true,"field":"transaction"}`

	pointFields = `,"fields":[{"type":"double","optional":false,"field":"x"},{"type":"double","optional":false,"field":"y"},` +
		`{"type":"bytes","optional":true,"field":"wkb"},{"type":"int32","optional":true,"field":"srid"}]`
	geometryFields = `,"fields":[{"type":"bytes","optional":false,"field":"wkb"},{"type":"int32","optional":true,"field":"srid"}]`
)

// wrapper returns the text that comes before the payload of a struct.
func wrapper(name string, fields ...string) []byte {
	return []byte(`{"schema":{"type":"struct","fields":[` + strings.Join(fields, ",") + `],"optional":false,"name":"` + name + `"},"payload":`)
}

func (e *Encoder) schemas(table *cdc.Table, fields []field) (value, key []byte) {
	columns := make([]string, len(fields))
	for i := range fields {
		columns[i] = e.fieldSchema(&fields[i])
	}
	keyColumns := make([]string, len(table.Key))
	for n, i := range table.Key {
		keyColumns[n] = columns[i]
	}
	name := avroName(e.config.Name + "." + table.Database + "." + table.Name)
	image := `{"type":"struct","fields":[` + strings.Join(columns, ",") + `],"optional":true,"name":"` + name + `.Value","field":`
	return wrapper(name+".Envelope", image+`"before"}`, image+`"after"}`, sourceSchema, afterSourceSchema), wrapper(name+".Key", keyColumns...)
}

// avroName puts "_" for each UTF-16 unit that Avro does not allow in a name.
func avroName(name string) string {
	var valid []byte
	for i, c := range utf16.Encode([]rune(name)) {
		isLetter := c >= 'A' && c <= 'Z' || c >= 'a' && c <= 'z'
		if !isLetter && (i == 0 || c != '.' && (c < '0' || c > '9')) {
			c = '_'
		}
		valid = append(valid, byte(c))
	}
	return string(valid)
}

func (e *Encoder) fieldSchema(f *field) string {
	dst := jsonrow.AppendText(nil, `{"type":`, f.physical)
	optional, doc := !f.column.NotNull, ""
	switch f.logical {
	case logicalPoint:
		dst, doc = append(dst, pointFields...), `,"doc":"Geometry (POINT)"`
	case logicalGeometry:
		dst, doc, optional = append(dst, geometryFields...), `,"doc":"Geometry"`, true
	}
	dst = strconv.AppendBool(append(dst, `,"optional":`...), optional)
	if f.logical != "" {
		dst = append(jsonrow.AppendText(dst, `,"name":`, f.logical), `,"version":1`+doc...)
	}
	parameters := f.parameters
	if e.config.ColumnTypes && f.column.Type != cdc.TypeUnknown {
		parameters = append(parameters, typeParameters(f.column)...)
	}
	if len(parameters) > 0 {
		dst = append(dst, `,"parameters":`...)
		start := len(dst)
		for i := 0; i < len(parameters); i += 2 {
			dst = append(dst, jsonrow.Label(parameters[i])+jsonrow.Quote(parameters[i+1])...)
		}
		dst = jsonrow.Enclose(dst, start, '{', '}')
	}
	if v := defaultValue(f.column); !v.IsAbsent() {
		if printed, ok := f.print(nil, f.column, v); ok && string(printed) != "null" {
			dst = append(append(dst, `,"default":`...), printed...)
		}
	}
	return string(dst) + `,"field":` + jsonrow.Quote(f.column.Name) + "}"
}

func typeParameters(c *cdc.Column) []string {
	d := declare(c)
	parameters := []string{parameterType, d.typeName}
	if d.length >= 0 {
		parameters = append(parameters, parameterLength, strconv.Itoa(d.length))
	}
	if d.scale >= 0 {
		parameters = append(parameters, parameterScale, strconv.Itoa(d.scale))
	}
	return parameters
}

var (
	currentTime = regexp.MustCompile(`(?i)^(current_timestamp|now)\b(\(\d*\))?$`)
	plainNumber = regexp.MustCompile(`^(-?)\+?0*(\d+(\.\d+)?)$`)
)

// defaultText returns a column's default as Debezium keeps it. It knows no
// expression but the current time, which it takes for the epoch.
func defaultText(c *cdc.Column) (text string, ok bool) {
	if c.DefaultIsExpression {
		return "1970-01-01 00:00:00", currentTime.MatchString(c.Default.String())
	}
	return c.Default.String(), !c.Default.IsAbsent() && !c.Default.IsNull()
}

// defaultValue returns a column's default as a value of its type, or absent.
func defaultValue(c *cdc.Column) cdc.Value {
	text, ok := defaultText(c)
	kind := c.Type.Kind()
	switch {
	case !ok || kind == cdc.KindTimestamp && c.DefaultIsExpression && !c.NotNull:
		return cdc.Value{} // Debezium takes a TIMESTAMP at the epoch for a zero date.
	case kind == cdc.KindFloat:
		return floatValue(text, c.Type == cdc.TypeFloat && c.Length == 0)
	case kind == cdc.KindInt || kind == cdc.KindDecimal:
		if !plainNumber.MatchString(text) {
			return cdc.Value{}
		}
		text = plainNumber.ReplaceAllString(text, "$1$2")
	}
	return cdc.NewValue(kind, text)
}

func floatValue(text string, single bool) cdc.Value {
	bits := 64
	if single {
		bits = 32
	}
	f, err := strconv.ParseFloat(text, bits)
	if err != nil {
		return cdc.Value{}
	}
	return cdc.NewValue(cdc.KindFloat, string(jsontext.AppendFloat(nil, f, bits)))
}
