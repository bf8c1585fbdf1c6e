package hbase

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"path"
	"strconv"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/dimflow/dimflow/internal/codec/protomsg"
)

// zooKeeperTime is how long one server of the quorum has, before the next is asked.
const zooKeeperTime = 5 * time.Second

// serverAt returns the address in one of HBase's nodes: "master" or "meta-region-server".
func (c *Client) serverAt(ctx context.Context, name string) (string, error) {
	data, err := c.readNode(ctx, name)
	if err != nil {
		return "", err
	}
	var d protomsg.Decoder
	server := d.Get(data, 1).Bytes
	host, port := d.Get(server, 1).Bytes, d.Get(server, 2).Number
	if len(host) == 0 {
		return "", passingf("ZooKeeper names no server in %s", path.Join(c.config.Root, name))
	}
	return net.JoinHostPort(string(host), strconv.FormatUint(port, 10)), nil
}

// readNode returns the message in a node under the root. The nodes are read so
// seldom that each reading has a session of its own.
func (c *Client) readNode(ctx context.Context, name string) (message, error) {
	node := path.Join(c.config.Root, name)
	var failures error
	for _, server := range c.config.Quorum {
		data, err := c.readFrom(ctx, server, node)
		switch {
		case err == nil:
			return nodeMessage(data), nil
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case errors.Is(err, zk.ErrNoAuth):
			return nil, ErrKerberos
		case errors.Is(err, zk.ErrNoNode):
			return nil, passingf("ZooKeeper has no %s: HBase is not running, or its zookeeper.znode.parent is not %s", node, c.config.Root)
		case failures == nil:
			failures = fmt.Errorf("%s: %w", server, err)
		default:
			failures = fmt.Errorf("%w; %s: %w", failures, server, err)
		}
	}
	return nil, passingf("no answer from ZooKeeper: %w", failures)
}

func (c *Client) readFrom(ctx context.Context, server, node string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, min(zooKeeperTime, c.config.Timeout))
	defer cancel()
	link, err := c.config.Dial(ctx, "tcp", server)
	if err != nil {
		return nil, err
	}
	defer link.Close()
	// The library takes no context. It fails the request once its only link is closed.
	defer context.AfterFunc(ctx, func() { _ = link.Close() })()
	session, events, err := zk.Connect([]string{link.RemoteAddr().String()}, 2*zooKeeperTime,
		zk.WithDialer(func(string, string, time.Duration) (net.Conn, error) { return link, nil }),
		zk.WithLogger(log.New(io.Discard, "", 0)), zk.WithMaxConnBufferSize(16<<10), zk.WithMaxBufferSize(1<<20))
	if err != nil {
		return nil, err
	}
	data, _, err := session.Get(node)
	session.Close()
	for range events { //nolint:revive // The channel closes when the library's goroutines have ended.
	}
	return data, err
}

// nodeMessage cuts off the writer's identity and the magic that HBase puts before a message.
func nodeMessage(data []byte) message {
	if len(data) > 5 && data[0] == 0xff {
		data = data[min(uint64(len(data)), 5+uint64(binary.BigEndian.Uint32(data[1:]))):]
	}
	return bytes.TrimPrefix(data, []byte(magic))
}

const magic = "PBUF"
