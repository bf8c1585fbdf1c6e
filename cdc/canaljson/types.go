package canaljson

import (
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/codec/jsonrow"
	"github.com/dimflow/dimflow/internal/codec/jsontext"
)

// converters reads a message's "mysqlType".
func converters(p *jsontext.Parser, _, _ string, types jsontext.Value) jsonrow.ByColumn {
	byName := map[string]jsonrow.Converter{}
	for column := p.Members(types); column.Next(); {
		byName[string(column.Name())] = converter(p.String(column.Value))
	}
	return func(name string) jsonrow.Converter { return byName[name] }
}

// converter takes a type such as "int(11) unsigned" or "enum('a','b')".
func converter(declared string) jsonrow.Converter {
	name := declared[:strings.IndexAny(declared+" ", "( ")]
	if strings.EqualFold(name, "integer") {
		name = "int"
	}
	switch t := cdc.TypeNamed(name); t.Kind() {
	case cdc.KindInt, cdc.KindDecimal, cdc.KindFloat:
		return readNumber(t.Kind())
	case cdc.KindDate, cdc.KindTime, cdc.KindDateTime:
		return jsonrow.StringAs(t.Kind())
	case cdc.KindBytes, cdc.KindGeometry:
		return readLatin1(t.Kind())
	case cdc.KindJSON:
		return jsonrow.ReadJSON
	case cdc.KindSet:
		return readSet(labels(declared))
	default: // Also a TIMESTAMP, which Canal prints in a zone that it does not name.
		if t == cdc.TypeEnum {
			return readEnum(labels(declared))
		}
		return nil
	}
}

// readNumber leaves as text what JSON would not take for a number.
func readNumber(kind cdc.Kind) jsonrow.Converter {
	return func(p *jsontext.Parser, dst []byte, v jsontext.Value) ([]byte, cdc.Kind) {
		text := p.Text(v)
		if string(text) == "0000" { // The zero YEAR.
			text = text[:1]
		}
		if !jsontext.IsNumber(text) {
			return append(dst, text...), cdc.KindText
		}
		return append(dst, text...), kind
	}
}

// readLatin1 reads bytes that were printed as the characters of their numbers.
func readLatin1(kind cdc.Kind) jsonrow.Converter {
	return func(p *jsontext.Parser, dst []byte, v jsontext.Value) ([]byte, cdc.Kind) {
		for text := p.Text(v); len(text) > 0; {
			r, size := utf8.DecodeRune(text)
			if r > unicode.MaxLatin1 {
				return dst, cdc.KindAbsent
			}
			dst, text = append(dst, byte(r)), text[size:]
		}
		return dst, jsonrow.KindIf(v.Kind == jsontext.String, kind)
	}
}

// maxLabelSize is MySQL's limit. It bounds what a short number can stand for.
const maxLabelSize = 1020

func labels(declared string) []string {
	list := jsonrow.Labels(declared)
	if slices.ContainsFunc(list, func(label string) bool { return len(label) > maxLabelSize }) {
		return nil
	}
	return list
}

// readEnum reads a label's number, which counts from 1.
func readEnum(labels []string) jsonrow.Converter {
	return func(p *jsontext.Parser, dst []byte, v jsontext.Value) ([]byte, cdc.Kind) {
		switch n, err := strconv.Atoi(string(p.Text(v))); {
		case err != nil || len(labels) == 0:
			return append(dst, p.Text(v)...), cdc.KindText
		case n >= 1 && n <= len(labels):
			return append(dst, labels[n-1]...), cdc.KindText
		default:
			return dst, jsonrow.KindIf(n == 0, cdc.KindText)
		}
	}
}

// readSet reads a bit for each label, in one of Java's signed longs.
func readSet(labels []string) jsonrow.Converter {
	return func(p *jsontext.Parser, dst []byte, v jsontext.Value) ([]byte, cdc.Kind) {
		n, err := strconv.ParseInt(string(p.Text(v)), 10, 64)
		if err != nil || len(labels) == 0 {
			return append(dst, p.Text(v)...), cdc.KindSet
		}
		members := uint64(n)
		for _, label := range labels {
			if members&1 != 0 {
				if dst = append(dst, label...); members > 1 {
					dst = append(dst, ',')
				}
			}
			members >>= 1
		}
		return dst, jsonrow.KindIf(members == 0, cdc.KindSet)
	}
}
