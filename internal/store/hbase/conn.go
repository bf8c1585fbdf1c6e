package hbase

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/dimflow/dimflow/internal/codec/protomsg"
)

type message = protomsg.Message

const (
	regionService = "ClientService"
	masterService = "MasterService"

	// maxReply is above a server's own limits on a result and on a row that was written at once.
	maxReply = 512 << 20
)

// endpoint is a service of one server.
type endpoint struct{ address, service string }

// payload is a request's or a reply's message, and the cell block after it.
type payload struct {
	body  message
	cells []byte
}

// conn is a connection that carries one call at a time.
type conn struct {
	net.Conn
	service  string
	greeting []byte // goes before the first request
	lastCall int64
}

func greeting(service, user string) []byte {
	// A server sends an old client neither cell blocks nor a part of a batch's results.
	version := message{}.Text(1, "2.0.0").Text(2, "").Text(3, "").Text(4, "").Text(5, "").Text(6, "").Number(7, 2).Number(8, 0)
	header := message{}.Bytes(1, message{}.Text(1, user)).Text(2, service).Text(3, "org.apache.hadoop.hbase.codec.KeyValueCodec").Bytes(5, version)
	const preamble = "HBas\x00\x50" // Version 0, and simple authentication.
	return append(binary.BigEndian.AppendUint32([]byte(preamble), uint32(len(header))), header...)
}

// call returns an *exception or [ErrKerberos] if the server refuses, and any other error if the link fails.
func (c *conn) call(ctx context.Context, method string, request payload, timeout time.Duration) (_ payload, reusable bool, err error) {
	_ = c.SetDeadline(time.Now().Add(timeout))
	stop := context.AfterFunc(ctx, func() { _ = c.Close() })
	defer func() { reusable = stop() && reusable }()

	// A server that refuses a connection says why and hangs up, perhaps in the middle of the request.
	sendErr := c.send(method, request, timeout)
	if errors.Is(sendErr, os.ErrDeadlineExceeded) {
		return payload{}, false, sendErr
	}
	frame, err := c.receive()
	if err != nil {
		return payload{}, false, cmp.Or(sendErr, err)
	}
	var d protomsg.Decoder
	header, n := protowire.ConsumeBytes(frame)
	if n < 0 {
		return payload{}, false, errProtocol
	}
	ours := d.Get(header, 1).Number == uint64(c.lastCall)
	if e := d.Get(header, 2).Bytes; e != nil {
		err := newException(string(d.Get(e, 1).Bytes), string(d.Get(e, 2).Bytes), d.Get(e, 5).Number != 0, c.service == masterService)
		return payload{}, ours && !isOfRow(err), err
	}
	body, m := protowire.ConsumeBytes(frame[n:])
	if m < 0 || !ours || d.Malformed {
		return payload{}, false, errProtocol
	}
	return payload{body: body, cells: frame[n+m:]}, true, nil
}

func (c *conn) send(method string, request payload, timeout time.Duration) error {
	c.lastCall = c.lastCall%(1<<30) + 1
	header := message{}.Number(1, c.lastCall).Text(3, method).Number(4, 1).Number(7, timeout.Milliseconds())
	if len(request.cells) > 0 {
		header = header.Bytes(5, message{}.Number(1, int64(len(request.cells))))
	}
	start := protowire.AppendVarint(protowire.AppendBytes(nil, header), uint64(len(request.body)))
	size := binary.BigEndian.AppendUint32(nil, uint32(len(start)+len(request.body)+len(request.cells)))
	buffers := net.Buffers{slices.Concat(c.greeting, size, start), request.body, request.cells}
	c.greeting = nil
	_, err := buffers.WriteTo(c.Conn)
	return err
}

func (c *conn) receive() ([]byte, error) {
	var prefix [4]byte
	if _, err := io.ReadFull(c, prefix[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(prefix[:])
	if size > maxReply {
		return nil, errProtocol
	}
	frame := make([]byte, size)
	_, err := io.ReadFull(c, frame)
	return frame, err
}
