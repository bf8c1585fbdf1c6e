package binlog

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/klauspost/compress/zstd"
)

// maxEventSize is the largest max_allowed_packet, and then some.
const maxEventSize = 1<<30 + 1<<20

// unpack reads a compressed transaction that is in memory.
func (r *Reader) unpack(e *Event) error {
	return r.readPayload(e.Offset, bufio.NewReaderSize(bytes.NewReader(e.Body), 64))
}

// streamPayload reads a large compressed transaction from the connection,
// without holding it in either form.
func (r *Reader) streamPayload(e *Event, size int64) error {
	if _, err := io.CopyN(io.Discard, r.conn, 1); err != nil {
		return err
	}
	if r.checksums {
		size -= checksumSize
	}
	sum := crc32.NewIEEE()
	event := bufio.NewReader(io.TeeReader(io.LimitReader(r.conn, size), sum))
	if _, err := event.Discard(eventHeaderSize); err != nil {
		return err
	}
	if err := r.readPayload(e.Offset, event); err != nil {
		return err
	}
	rest, err := r.conn.ReadAll()
	if err == nil && r.checksums && (len(rest) != checksumSize || binary.LittleEndian.Uint32(rest) != sum.Sum32()) {
		return ErrChecksum
	}
	return err
}

func (r *Reader) readPayload(offset int64, payload *bufio.Reader) error {
	events, err := r.decompress(payload)
	if err != nil {
		return err
	}
	var header [eventHeaderSize]byte
	for {
		if _, err := io.ReadFull(events, header[:]); err == io.EOF { //nolint:errorlint // ReadFull returns it bare.
			return nil
		} else if err != nil {
			return fmt.Errorf("a compressed transaction: %w", err)
		}
		e, size, flags := parseHeader(header[:])
		if size < eventHeaderSize || size > maxEventSize || e.Type == payloadEvent {
			return errors.New("a compressed transaction holds a malformed event")
		}
		if r.inflated.Cap() > spillSize {
			r.inflated = bytes.Buffer{}
		}
		r.inflated.Reset()
		if _, err := io.CopyN(&r.inflated, events, size-eventHeaderSize); err != nil {
			return fmt.Errorf("a compressed transaction is cut short: %w", err)
		}
		e.Offset, e.Body = offset, r.inflated.Bytes()
		if err := r.handle(&e, flags); err != nil {
			return err
		}
	}
}

// decompress reads the fields that a payload starts with, and returns its events.
func (r *Reader) decompress(payload *bufio.Reader) (_ io.Reader, err error) {
	compression := uint64(replication.ZSTD)
	for {
		field, err := payload.Peek(2) // The type and the length are below 251, so each is one byte.
		if err != nil {
			return nil, err
		}
		if field[0] == replication.OTW_PAYLOAD_HEADER_END_MARK {
			_, _ = payload.Discard(1)
			break
		}
		if field, err = payload.Peek(2 + int(field[1])); err != nil {
			return nil, err
		}
		if field[0] == replication.OTW_PAYLOAD_COMPRESSION_TYPE_FIELD {
			compression, _, _ = mysql.LengthEncodedInt(append(field[2:len(field):len(field)], make([]byte, 9)...))
		}
		_, _ = payload.Discard(len(field))
	}
	switch {
	case compression == replication.NONE:
		return payload, nil
	case compression != replication.ZSTD:
		return nil, fmt.Errorf("compression type %d is unknown to this release", compression)
	case r.zstd == nil:
		r.zstd, err = zstd.NewReader(payload, zstd.WithDecoderConcurrency(1))
		return r.zstd, err
	default:
		return r.zstd, r.zstd.Reset(payload)
	}
}
