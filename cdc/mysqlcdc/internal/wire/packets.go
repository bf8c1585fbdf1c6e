package wire

import (
	"bytes"
	"fmt"
	"io"

	"github.com/go-mysql-org/go-mysql/mysql"
)

const (
	headerSize = 4
	bufferSize = 256 << 10

	// firstBufferSize serves a connection until it gets a long result. Most never do.
	firstBufferSize = 16 << 10

	// headSize is how much of a large packet Head returns.
	headSize = 64
)

// Packets reads packets without copying them.
type Packets struct {
	// BeforeWait, if not nil, is called when the buffer has run dry.
	BeforeWait func() error

	source     io.Reader
	buffer     []byte
	start, end int

	// Of a packet too large for the buffer:
	left      int  // the bytes unread of the current piece
	continued bool // another piece follows
}

// Next returns the next packet, which is not empty, and is valid until the
// next call. An error packet becomes an error.
func (p *Packets) Next() ([]byte, error) {
	packet, large, err := p.Head()
	if large {
		return p.ReadAll()
	}
	return packet, err
}

// Head is Next, but of a large packet it only shows the start. The caller then
// reads the whole of it, start included, with Read or ReadAll.
func (p *Packets) Head() (packet []byte, large bool, err error) {
	if err := p.readHeader(); err != nil {
		return nil, false, err
	}
	size := p.left
	if size > bufferSize {
		size, large = headSize, true
	}
	if err := p.fill(size); err != nil {
		return nil, false, err
	}
	packet = p.buffer[p.start : p.start+size]
	if !large {
		p.start, p.left = p.start+size, 0
	}
	switch {
	case size == 0:
		return nil, false, errMalformed
	case packet[0] == mysql.ERR_HEADER:
		return nil, false, serverError(packet)
	}
	return packet, large, nil
}

// ReadAll returns the rest of a large packet.
func (p *Packets) ReadAll() ([]byte, error) {
	all := bytes.NewBuffer(make([]byte, 0, p.left+bytes.MinRead))
	_, err := all.ReadFrom(p)
	return all.Bytes(), err
}

// Read reads a large packet, and returns io.EOF at its end.
func (p *Packets) Read(into []byte) (int, error) {
	for p.left == 0 {
		if !p.continued {
			return 0, io.EOF
		}
		if err := p.readHeader(); err != nil {
			return 0, err
		}
	}
	if err := p.fill(1); err != nil {
		return 0, err
	}
	n := copy(into, p.buffer[p.start:min(p.end, p.start+p.left)])
	p.start, p.left = p.start+n, p.left-n
	return n, nil
}

func (p *Packets) readHeader() error {
	if err := p.fill(headerSize); err != nil {
		return err
	}
	header := p.buffer[p.start:]
	p.left = int(header[0]) | int(header[1])<<8 | int(header[2])<<16
	p.continued = p.left == mysql.MaxPayloadLen
	p.start += headerSize
	return nil
}

// fill makes the buffer hold n bytes.
func (p *Packets) fill(n int) error {
	if p.end-p.start >= n {
		return nil
	}
	return p.refill(n)
}

func (p *Packets) refill(n int) error {
	if p.BeforeWait != nil {
		if err := p.BeforeWait(); err != nil {
			return err
		}
	}
	unread := p.buffer[p.start:p.end]
	if p.buffer == nil {
		p.buffer = make([]byte, max(n, firstBufferSize))
	} else if len(p.buffer) < bufferSize && (p.end == len(p.buffer) || n > len(p.buffer)) {
		p.buffer = make([]byte, bufferSize)
	}
	p.start, p.end = 0, copy(p.buffer, unread)
	read, err := io.ReadAtLeast(p.source, p.buffer[p.end:], n-p.end)
	p.end += read
	if err != nil {
		// Not wrapped: io.EOF would pass for the end of a packet or of a stream.
		return classify(fmt.Errorf("the connection to MySQL broke: %s", err.Error()))
	}
	return nil
}
