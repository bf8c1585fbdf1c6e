package binlog

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/klauspost/compress/zstd"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/wire"
)

var (
	// ErrLost says that the log no longer holds all the changes after a cursor.
	ErrLost = errors.New("the binlog does not have the changes to resume from")

	// ErrChecksum says that an event is not as the server wrote it.
	ErrChecksum = errors.New("an event fails its checksum, so the file or the link is corrupt")

	errCutShort = errors.New("an event is cut short")
)

// Transaction is a committed transaction, a statement outside of any, or only a
// move of the position.
type Transaction struct {
	Events Events
	File   string // that holds the events
	End    Position

	GTID      GTID
	Anonymous bool     // it has no GTID, though it is a transaction
	Earlier   *GTIDSet // if not nil, all the transactions before End

	XID    uint64
	Thread uint32
	Time   uint32 // of its last event; for a file's first event, when the file was made
	Done   uint32 // a second by which it had ended, and which no event before it is dated after

	// Unlogged is for the caller to say what else the transaction may have changed.
	Unlogged []cdc.Change

	Step XAStep
	XA   string // the id that Step is about
}

// IsMove reports whether only the position has moved.
func (tx *Transaction) IsMove() bool { return !tx.Anonymous && tx.GTID.Sequence == 0 }

// Reader reads one connection's stream of events.
type Reader struct {
	Options
	conn     *wire.Conn
	from     Position // of the caller's cursor
	byGTID   bool     // the caller's cursor has all the GTIDs so far
	skipTo   Position // transactions up to here have been read before
	gtidMode bool
	purged   string

	at        Position // after the last event
	latest    uint32   // of the events' times
	checksums bool
	tables    map[uint64]mappedTable
	zstd      *zstd.Decoder
	inflated  bytes.Buffer

	tx         Transaction
	state      txState
	memory     []byte // lent to each transaction in turn
	savepoints []savepoint
	event      Event
}

// Close closes the connection.
func (r *Reader) Close() {
	r.conn.Close()
	r.tx.Events.Close()
	if r.zstd != nil {
		r.zstd.Close()
	}
}

// Next returns the next transaction, or io.EOF. It is valid until the next
// call, unless the caller has used Take.
func (r *Reader) Next() (*Transaction, error) {
	for {
		if len(r.tables) > MaxMappedTables {
			clear(r.tables)
		}
		r.tx.Events.Close()
		r.tx, r.state, r.savepoints = Transaction{Events: Events{memory: r.memory[:0]}}, outside, r.savepoints[:0]
		for r.state != complete {
			if err := r.readEvent(); err != nil {
				return nil, err
			}
		}
		if r.tx.Events.Spilled() {
			if err := r.tx.Events.writeOut(r.TempDir, nil); err != nil {
				return nil, err
			}
		}
		r.memory = r.tx.Events.memory
		r.tx.File, r.tx.End = r.at.File, r.at
		if r.skipTo.File == "" || !r.skipTo.Reached(r.at) {
			r.byGTID = !r.tx.Anonymous && (r.byGTID || r.tx.Earlier != nil)
			return &r.tx, nil
		}
	}
}

// Take returns the transaction, and leaves its file, if it has one, for the
// caller to close. What is in memory must still be moved.
func (tx *Transaction) Take() Transaction {
	taken := *tx
	tx.Events.spill = nil
	return taken
}

func (r *Reader) readEvent() error {
	packet, large, err := r.conn.Head()
	switch {
	case err != nil:
		return err
	case wire.IsEOF(packet):
		return io.EOF
	case len(packet) < 1+eventHeaderSize:
		return r.locate(errCutShort, r.at.Offset)
	}
	header, size, flags := parseHeader(packet[1:])
	e := &r.event // A new one would go to the heap, as Observe is given it.
	*e = header
	defer func() { e.Body = nil }()
	end := r.endOf(e.Type, binary.LittleEndian.Uint32(packet[1+13:]), size, flags)
	e.Offset = max(end-size, 0)
	if large && e.Type == payloadEvent {
		err = r.streamPayload(e, size)
	} else if e.Body, err = r.body(packet, large); err == nil {
		err = r.handle(e, flags)
	}
	if err != nil {
		return r.locate(err, e.Offset)
	}
	if e.Type != rotateEvent {
		r.at.Offset = end
	}
	return nil
}

func parseHeader(header []byte) (e Event, size int64, flags uint16) {
	e = Event{Time: binary.LittleEndian.Uint32(header), Type: header[4], ServerID: binary.LittleEndian.Uint32(header[5:])}
	return e, int64(binary.LittleEndian.Uint32(header[9:])), binary.LittleEndian.Uint16(header[17:])
}

// endOf returns where an event ends, from the low 32 bits that its header has of that.
func (r *Reader) endOf(eventType byte, low uint32, size int64, flags uint16) int64 {
	ahead := int64(low - uint32(r.at.Offset))
	switch {
	case low == 0 && (eventType == formatEvent || eventType == mariaEncryptionEvent || flags&flagArtificial != 0):
		return r.at.Offset // It is sent out of its place.
	case low == 0 && eventType == heartbeatEvent:
		return r.at.Offset // Past 4 GiB, MariaDB leaves its position out.
	case low == 0 && r.conn.MariaDB:
		return r.at.Offset + size // From 11.4, events inside a transaction have no position.
	case eventType == heartbeatEvent && ahead >= 1<<31 && r.at.Offset+ahead >= 1<<32:
		return r.at.Offset // It is behind us, not 4 GiB ahead.
	default:
		return r.at.Offset + ahead
	}
}

// body returns what follows an event's header, once its checksum is verified.
func (r *Reader) body(packet []byte, large bool) (_ []byte, err error) {
	if large {
		if packet, err = r.conn.ReadAll(); err != nil {
			return nil, err
		}
	}
	event := packet[1:]
	if event[4] == formatEvent {
		// Its own checksum does not survive the flags that the server changes in it.
		if len(event) <= eventHeaderSize+checksumSize {
			return nil, errCutShort
		}
		r.checksums = event[len(event)-checksumSize-1] == 1
	} else if r.checksums {
		end := len(event) - checksumSize
		if end < eventHeaderSize || crc32.ChecksumIEEE(event[:end]) != binary.LittleEndian.Uint32(event[end:]) {
			return nil, ErrChecksum
		}
		event = event[:end]
	}
	return event[eventHeaderSize:], nil
}

func (r *Reader) locate(err error, offset int64) error {
	return fmt.Errorf("at %s:%d: %w", r.at.File, offset, err)
}
