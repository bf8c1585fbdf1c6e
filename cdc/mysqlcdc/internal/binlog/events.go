package binlog

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"slices"
)

// The types of event that matter here.
const (
	QueryEvent     = 2
	TableMapEvent  = 19
	RowsQueryEvent = 29 // as it is kept, its body is the statement of the rows that follow

	stopEvent             = 3
	rotateEvent           = 4
	intVarEvent           = 5
	appendBlockEvent      = 9
	deleteFileEvent       = 11
	randEvent             = 13
	userVarEvent          = 14
	formatEvent           = 15
	xidEvent              = 16
	beginLoadEvent        = 17
	executeLoadEvent      = 18
	incidentEvent         = 26
	heartbeatEvent        = 27
	ignorableEvent        = 28
	gtidEvent             = 33
	anonymousGTIDEvent    = 34
	previousGTIDsEvent    = 35
	contextEvent          = 36
	viewChangeEvent       = 37
	xaPrepareEvent        = 38
	payloadEvent          = 40
	taggedGTIDEvent       = 42
	mariaAnnotateEvent    = 160
	mariaCheckpointEvent  = 161
	mariaGTIDEvent        = 162
	mariaGTIDListEvent    = 163
	mariaEncryptionEvent  = 164
	mariaCompressedQuery  = 165
	flagArtificial        = 0x20
	flagIgnorable         = 0x80
	eventHeaderSize       = 19
	checksumSize          = 4
	storedEventHeaderSize = 21
)

// Event is a table map, a rows event, or a statement of either sort.
type Event struct {
	Type     byte
	Time     uint32 // in seconds since 1970
	ServerID uint32
	Offset   int64 // where it starts
	Body     []byte
}

// spillSize is the most memory that a transaction's events take.
const spillSize = 1 << 20

// Events holds a transaction's events: in memory, or in a temporary file if
// they are many. They are first added, then read once.
type Events struct {
	memory []byte
	spill  *spill
}

type spill struct {
	file   *os.File
	size   int64
	reader *bufio.Reader
}

// Spilled reports whether the events are in a file.
func (es *Events) Spilled() bool { return es.spill != nil }

// MoveTo appends the events that are in memory to a buffer, and returns it.
func (es *Events) MoveTo(buffer []byte) []byte {
	buffer = append(buffer, es.memory...)
	es.memory = buffer[len(buffer)-len(es.memory):]
	return buffer
}

// Copy returns unread events that can be read apart from these. It needs no Close.
func (es *Events) Copy() Events {
	if es.spill == nil {
		return *es
	}
	return Events{spill: &spill{file: es.spill.file, size: es.spill.size}}
}

// Close removes the file, if there is one.
func (es *Events) Close() {
	if es.spill != nil {
		_ = es.spill.file.Close()
		_ = os.Remove(es.spill.file.Name()) // For Windows, where it could not go while open.
		es.spill = nil
	}
}

func (es *Events) size() int64 {
	if es.spill != nil {
		return es.spill.size + int64(len(es.memory))
	}
	return int64(len(es.memory))
}

func (es *Events) add(e *Event, directory string) error {
	es.memory = append(es.memory, e.Type)
	b := binary.LittleEndian.AppendUint32(es.memory, e.Time)
	b = binary.LittleEndian.AppendUint32(b, e.ServerID)
	b = binary.LittleEndian.AppendUint64(b, uint64(e.Offset))
	es.memory = binary.LittleEndian.AppendUint32(b, uint32(len(e.Body)))
	if len(es.memory)+len(e.Body) <= spillSize {
		es.memory = append(es.memory, e.Body...)
		return nil
	}
	return es.writeOut(directory, e.Body)
}

// writeOut moves what is in memory, and then more, to the file.
func (es *Events) writeOut(directory string, more []byte) error {
	if es.spill == nil {
		file, err := os.CreateTemp(directory, "dimflow-transaction-")
		if err != nil {
			return spillError(err)
		}
		_ = os.Remove(file.Name()) // Now, so that a crash leaves no rows behind.
		es.spill = &spill{file: file}
	}
	for _, data := range [][]byte{es.memory, more} {
		if _, err := es.spill.file.WriteAt(data, es.spill.size); err != nil {
			return spillError(err)
		}
		es.spill.size += int64(len(data))
	}
	es.memory = es.memory[:0]
	return nil
}

func spillError(err error) error {
	return fmt.Errorf("hold a large transaction on disk (set TMPDIR or TempDir to a place with room): %w", err)
}

// truncate goes back to an earlier size.
func (es *Events) truncate(size int64) {
	if es.spill != nil {
		es.spill.size = min(es.spill.size, size)
		size -= es.spill.size
	}
	es.memory = es.memory[:size]
}

// Next reads an event, whose body is valid until the next call. It returns false at the end.
func (es *Events) Next(e *Event) (bool, error) {
	if es.spill != nil {
		if err := es.readIn(); err != nil {
			return false, spillError(err)
		}
	}
	b := es.memory
	if len(b) == 0 {
		return false, nil
	}
	end := storedEventHeaderSize + bodySize(b)
	*e = Event{
		Type: b[0], Time: binary.LittleEndian.Uint32(b[1:]), ServerID: binary.LittleEndian.Uint32(b[5:]),
		Offset: int64(binary.LittleEndian.Uint64(b[9:])), Body: b[storedEventHeaderSize:end],
	}
	if es.spill == nil {
		es.memory = b[end:]
	}
	return true, nil
}

func bodySize(stored []byte) int { return int(binary.LittleEndian.Uint32(stored[17:])) }

// readIn puts the file's next event, if there is one, in memory.
func (es *Events) readIn() error {
	s := es.spill
	if s.reader == nil {
		s.reader = bufio.NewReaderSize(io.NewSectionReader(s.file, 0, s.size), 128<<10)
		es.memory = nil // It was lent.
	}
	es.memory = es.memory[:0]
	if s.size == 0 {
		return nil
	}
	header, err := s.reader.Peek(storedEventHeaderSize)
	if err != nil {
		return err
	}
	size := storedEventHeaderSize + bodySize(header)
	es.memory, s.size = slices.Grow(es.memory, size)[:size], s.size-int64(size)
	_, err = io.ReadFull(s.reader, es.memory)
	return err
}
