package cdc

import "errors"

// ErrDecoderConfig is wrapped by a [Decoder]'s error for a sound message that it
// is not set up to read. Many more would follow, so the source stops there.
var ErrDecoderConfig = errors.New("the decoder is not set up for this message")

// Decoder turns messages into changes. It remembers the layouts that it has
// seen, so it belongs to one source and is not safe for concurrent use.
//
// If what it makes of a message does not depend on those before, it should have a
// method "Clone() Decoder", which returns another of its own type and settings, or nil.
// A source then decodes a backlog on every core, and may decode a message twice.
type Decoder interface {
	// Decode appends the changes in one message to dst, leaving out the tables
	// that the filter does not want. It keeps no reference to message, and
	// leaves Position and Record to the source. On an error it returns dst as
	// it was. The error holds no row values.
	//
	// The source rejects the message, unless the error wraps [ErrDecoderConfig]
	// or [IsRetryable]. In the last case it tries the message again with no
	// pause, so Decode should have waited a moment.
	Decode(dst []Change, message []byte, tables TableFilter) ([]Change, error)
}

// Encoder turns changes into messages. It is not safe for concurrent use.
//
// If a row's message does not depend on the changes before, it should have a method
// "Clone() Encoder", as a [Decoder] may. A sink can then share a long run of rows among
// the cores. The original still gets the run's last row, and all that is not a row.
type Encoder interface {
	// Append appends c's message to dst, on one line and with no line end. It
	// appends nothing if the format has no message for such a change. Where the
	// format spells one change as two messages, as Debezium does a change of
	// key, a line end parts them.
	Append(dst []byte, c *Change) ([]byte, error)
}

// KeyEncoder is an [Encoder] whose format also defines a Kafka record key.
type KeyEncoder interface {
	Encoder

	// AppendKey appends the key for c's row to dst, or nothing if it has none.
	AppendKey(dst []byte, c *Change) ([]byte, error)
}

// EncoderFunc makes an [Encoder] of a function.
type EncoderFunc func(dst []byte, c *Change) ([]byte, error)

// Append calls f.
func (f EncoderFunc) Append(dst []byte, c *Change) ([]byte, error) { return f(dst, c) }
