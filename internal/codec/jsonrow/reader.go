// Package jsonrow holds what the JSON codecs share: turning objects into rows
// under remembered layouts, and telling the formats apart.
package jsonrow

import (
	"bytes"
	"fmt"
	"strings"

	simdutf8 "github.com/segmentio/asm/utf8"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/codec/jsontext"
)

const (
	// maxColumns is the most columns in a row, as in MySQL.
	maxColumns = 4096

	longestRecent = 256

	nameBudget   = 4 << 20
	headerBudget = 16 << 20
	gtidBlock    = 4 << 10
	layoutBudget = 16 << 20
)

// Reader is the state of a decoder. The zero value is ready to use.
type Reader struct {
	jsontext.Parser

	// IsPlaceholder, if not nil, picks the strings, given with their quotes, that
	// stand for a value which the message does not carry. Those columns are absent.
	IsPlaceholder func(quoted []byte) bool

	names   Cache[string, string]
	recent  [32]string // of names, by length, to save hashing them
	headers Cache[string, *header]
	lastID  uint64
	gtids   strings.Builder
	layouts Cache[string, *layout]
	alike   Cache[string, *columns] // by their names and key
	latest  Cache[uint64, *layout]  // by header
	shared  *sharedColumns          // nil unless it has siblings
	guess   guess
	key     []byte
	rows    cdc.RowBuilder

	// The two images of the row under way, and then their values in the layout's order.
	main, other     []field
	values, ordered []jsontext.Value
}

// Sibling returns a reader for another goroutine, whose rows have the same layouts as r's.
func (r *Reader) Sibling() Reader {
	if r.shared == nil {
		r.shared = new(sharedColumns)
	}
	return Reader{shared: r.shared}
}

// Parse starts on a message. Its check of UTF-8 is four times as quick as the standard library's.
func (r *Reader) Parse(message []byte) jsontext.Cursor {
	return r.ParseKnown(message, simdutf8.Valid(message))
}

// IsTombstone reports whether a message is empty, or is the word null, as
// Kafka's console consumer prints an empty one.
func IsTombstone(message []byte) bool {
	if len(message) > 0 && message[0] == '{' {
		return false
	}
	message = bytes.TrimSpace(message)
	return len(message) == 0 || string(message) == "null"
}

// Done ends the decoding of a message in the given format. It returns changes,
// or after an error the first kept of them.
func (r *Reader) Done(format string, message []byte, changes []cdc.Change, kept int) ([]cdc.Change, error) {
	if len(r.main)+len(r.other) > 0 {
		r.forgetFields()
	}
	r.guess.forget()
	err := r.Finish()
	if err == nil {
		return changes, nil
	}
	clear(changes[kept:])
	if got := r.formatOf(message); got != "" && got != format {
		return changes[:kept], &cdc.FormatError{Got: got, Want: format}
	}
	return changes[:kept], fmt.Errorf("%s: %w", format, err)
}

// formatOf returns the format whose fields a well-formed message has, or "".
func (r *Reader) formatOf(message []byte) string {
	var debezium, canal, database, lowerType bool
	for member := r.Parse(message); member.Next(); {
		switch string(member.Name()) {
		case "payload":
			debezium = debezium || r.Member(member.Value, "source").Kind == jsontext.Object
		case "source":
			debezium = debezium || member.Value.Kind == jsontext.Object
		case "isDdl", "pkNames", "mysqlType":
			canal = true
		case "database":
			database = true
		case "type":
			kind := r.Text(member.Value)
			lowerType = !bytes.Equal(kind, bytes.ToUpper(kind))
			canal = canal || string(kind) == "INSERT" || string(kind) == "UPDATE" || string(kind) == "DELETE"
		}
	}
	switch {
	case r.Finish() != nil:
		return ""
	case canal:
		return "canal"
	case debezium:
		return "debezium"
	case database && lowerType:
		return "maxwell"
	default:
		return ""
	}
}

// Name returns a field that must be a string, and allocates only for one that
// it has not seen.
func (r *Reader) Name(v jsontext.Value, field string) string {
	if !r.Require(v, jsontext.String, field) {
		return ""
	}
	return r.Intern(r.Text(v))
}

// Database is Name for a database, which Flink CDC's Kafka sink may leave null.
func (r *Reader) Database(v jsontext.Value, field string) string {
	if v.Kind == jsontext.Null {
		return ""
	}
	return r.Name(v, field)
}

// Intern returns text as a string, and allocates only for a new one.
func (r *Reader) Intern(text []byte) string {
	recent := &r.recent[len(text)%len(r.recent)]
	if *recent == string(text) {
		return *recent
	}
	name, ok := r.names.Entries[string(text)]
	if !ok {
		name = string(text)
		r.names.Put(name, name, len(name), nameBudget)
	}
	if len(name) <= longestRecent {
		*recent = name
	}
	return name
}

// GTID returns a string that seldom comes twice, with one allocation for many.
// It is empty for any other value.
func (r *Reader) GTID(v jsontext.Value) string {
	if v.Kind != jsontext.String {
		return ""
	}
	text := r.Text(v)
	if r.gtids.Cap()-r.gtids.Len() < len(text) {
		r.gtids.Reset()
		r.gtids.Grow(gtidBlock)
	}
	r.gtids.Write(text)
	return r.gtids.String()[r.gtids.Len()-len(text):]
}

// Number returns a field that only describes a change, such as a server id.
// It is 0 unless the field is an integer.
func (r *Reader) Number(v jsontext.Value) int64 {
	n, _ := r.Int(v)
	return n
}
