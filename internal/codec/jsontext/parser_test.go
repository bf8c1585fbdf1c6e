package jsontext

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// tree reads a text as encoding/json does with UseNumber.
func tree(text []byte) (any, error) {
	var p Parser
	object := members(&p, p.Parse(text))
	return object, p.Finish()
}

func members(p *Parser, member Cursor) map[string]any {
	object := map[string]any{}
	for member.Next() {
		object[string(member.Name())] = node(p, member.Value)
	}
	return object
}

func node(p *Parser, v Value) any {
	switch v.Kind {
	case Object:
		return members(p, p.Members(v))
	case Array:
		list := []any{}
		for element := p.Elements(v); element.Next(); {
			list = append(list, node(p, element.Value))
		}
		return list
	case String:
		return p.String(v)
	case Bool:
		return p.IsTrue(v)
	case Null:
		return nil
	default:
		return json.Number(p.Text(v))
	}
}

func standardTree(t *testing.T, text []byte) (v any) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	require.NoError(t, decoder.Decode(&v))
	return v
}

var malformed = map[string]string{
	``:                     "byte 1: the message is not a JSON object",
	`[1]`:                  "byte 1: the message is not a JSON object",
	`{"a":1`:               "byte 7: malformed JSON: the message is cut short",
	`{"a":{"b":"secr`:      "byte 16: malformed JSON: the message is cut short",
	`{"a":tru`:             "byte 9: malformed JSON: the message is cut short",
	`{"a":"\u00`:           "byte 11: malformed JSON: the message is cut short",
	"{\"a\":\"\xe6\x9d":    "byte 9: malformed JSON: the message is cut short",
	`{"a":1}{"b":2}`:       "byte 8: malformed JSON: more text follows the message's end",
	"{}\x00":               "byte 3: malformed JSON: more text follows the message's end",
	`{"a":1,}`:             "byte 8: malformed JSON: a quoted field name is expected",
	`{"a":{b:1}}`:          "byte 7: malformed JSON: a quoted field name is expected",
	`{"a" 1}`:              "byte 6: malformed JSON: a colon is expected",
	`{"a":{"b" 1}}`:        "byte 11: malformed JSON: a colon is expected",
	`{"a":[1 2]}`:          "byte 9: malformed JSON: a comma or a closing bracket is expected",
	`{"a":[1}}`:            "byte 8: malformed JSON: a comma or a closing bracket is expected",
	`{"a":[1,]}`:           "byte 9: malformed JSON: a value is expected",
	`{"a":NaN}`:            "byte 6: malformed JSON: a value is expected",
	`{"a":012}`:            "byte 6: malformed JSON: a number is malformed",
	`{"a":1.e5}`:           "byte 8: malformed JSON: a number is malformed",
	`{"a":-}`:              "byte 7: malformed JSON: a number is malformed",
	`{"a":1e+}`:            "byte 9: malformed JSON: a number is malformed",
	"{\"a\":\"x\ty\"}":     "byte 8: malformed JSON: a string has a control character that is not escaped",
	`{"a":"C:\dir\name"}`:  "byte 9: malformed JSON: a string has an unknown escape",
	`{"a":"\uD83D alone"}`: "byte 7: malformed JSON: a string has half of a UTF-16 surrogate pair",
	"{\"a\":\"caf\xe9 \"}": "byte 10: the text is not UTF-8",
}

func TestErrorsNameTheByteAndTheCause(t *testing.T) {
	for text, want := range malformed {
		_, err := tree([]byte(text))
		assert.EqualError(t, err, want, text)
	}
}

func TestDepthLimit(t *testing.T) {
	nested := func(depth int) []byte {
		return []byte(`{"a":` + strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) + "}")
	}
	_, err := tree(nested(maxDepth))
	require.NoError(t, err)
	for _, depth := range []int{maxDepth + 1, 1_000_000} {
		_, err = tree(nested(depth))
		assert.EqualError(t, err, "byte 133: the JSON is nested more than 128 levels deep")
	}
}

func TestCompact(t *testing.T) {
	got, ok := Compact([]byte("kept"), []byte(` { "a b" : [ 1.50 , "\\\" \uD83D\uDE80 \u0001" ] } `))
	assert.True(t, ok)
	assert.Equal(t, `kept{"a b":[1.50,"\\\" 🚀 \u0001"]}`, string(got))
}

func TestIntRefusesWhatDoesNotFit(t *testing.T) {
	for text, want := range map[string]bool{"-9223372036854775808": true, "9223372036854775808": false, "1.0": false, `"1"`: false} {
		var p Parser
		member := p.Parse([]byte(`{"n":` + text + `}`))
		require.True(t, member.Next())
		_, ok := p.Int(member.Value)
		assert.Equal(t, want, ok, text)
	}
}

// FuzzParser wants encoding/json's verdict and values. The Parser is stricter
// only in its depth, and in what encoding/json turns into U+FFFD.
func FuzzParser(f *testing.F) {
	for text := range malformed {
		f.Add([]byte(text))
	}
	f.Add([]byte(" {\"a\\n\" : [ 0, -1.5e+3, true, false, null, {}, [] ],\r\n\t\"李\": {\"b\":\"\\u00e9\\ud83d\\ude80\\/ ! # [ ]\x7f\"}} "))
	f.Fuzz(func(t *testing.T, text []byte) {
		got, err := tree(text)
		valid := json.Valid(text)
		compact, ok := Compact(nil, text)
		require.True(t, valid || !ok && err != nil)
		if !valid || !utf8.Valid(text) {
			require.Error(t, err)
			return
		}
		want := standardTree(t, text)
		_, isNumber := want.(json.Number)
		require.Equal(t, isNumber, IsNumber(bytes.TrimSpace(text)))
		if ok {
			require.Equal(t, want, standardTree(t, compact))
		}
		if _, isObject := want.(map[string]any); isObject && err != nil {
			require.Regexp(t, "levels deep|surrogate pair", err.Error())
		} else if isObject {
			require.Equal(t, want, got)
			require.True(t, ok)
		}
	})
}
