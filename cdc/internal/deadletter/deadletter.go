// Package deadletter is the stored form of a rejected record, for files and
// topics alike: one JSON object on one line.
package deadletter

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/codec/jsontext"
)

// Prefix is how every letter that Append writes begins.
const Prefix = `{"version":1,"reason":`

const version = 1

// Append appends r as a letter, with no line end.
func Append(dst []byte, r *cdc.Reject) []byte {
	dst = appendText(append(dst, Prefix...), r.Err.Error())
	dst = appendText(append(dst, `,"position":`...), r.Position.String())
	if utf8.Valid(r.Record) {
		return append(jsontext.AppendString(append(dst, `,"record":`...), string(r.Record)), '}')
	}
	dst = append(dst, `,"encoding":"base64","record":"`...)
	return append(base64.StdEncoding.AppendEncode(dst, r.Record), `"}`...)
}

func appendText(dst []byte, text string) []byte {
	return jsontext.AppendString(dst, strings.ToValidUTF8(text, "\uFFFD"))
}

// Record returns the original record in a letter.
func Record(letter []byte) ([]byte, error) {
	var fields struct {
		Version  int     `json:"version"`
		Encoding string  `json:"encoding"`
		Record   *string `json:"record"`
	}
	// The library's errors quote the input, so none is passed on.
	err := json.Unmarshal(letter, &fields)
	switch {
	case err != nil && strings.HasPrefix(Prefix, string(letter[:min(len(letter), len(Prefix))])):
		return nil, errors.New("the dead letter is cut short or damaged; if a crash tore it, a whole copy follows, and this one can be deleted")
	case fields.Version > version:
		return nil, fmt.Errorf("the dead letter has version %d, and this release reads up to %d: upgrade", fields.Version, version)
	case err != nil || fields.Version < 1 || fields.Record == nil || !utf8.Valid(letter):
		return nil, errors.New(`not a dead letter, which is a JSON object with "version" and "record"`)
	case fields.Encoding == "":
		return []byte(*fields.Record), nil
	}
	record, err := base64.StdEncoding.DecodeString(*fields.Record)
	if err != nil || fields.Encoding != "base64" {
		return nil, errors.New(`the dead letter has an "encoding", but its record is not base64`)
	}
	return record, nil
}
