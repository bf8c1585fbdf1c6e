// Package hbase is a small client for HBase 2.x, over its own RPC. It finds
// regions through ZooKeeper and the meta table, and sends cells in cell blocks.
//
// A table is named "namespace:name", or "name" in the default namespace. A row
// key is a string of raw bytes. Every write has the caller's timestamp, so
// sending it again is harmless. A call rides out a split, a move or a lost
// connection for a few seconds, and then returns an error for which
// cdc.IsRetryable is true. No error holds a row key or a value.
//
// The field numbers are those of the .proto files in hbase-protocol-shaded.
package hbase

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/util/pause"
)

// Config configures a [Client]. Only Quorum is required.
type Config struct {
	Quorum  []string      // ZooKeeper's servers, as host:port
	Root    string        // HBase's node in ZooKeeper; "/hbase"
	User    string        // whom HBase's access control sees; "dimflow"
	Timeout time.Duration // for one request; 30 s
	Writers int           // requests that one call sends to a server at a time; 2

	// Dial, if not nil, makes the connections to ZooKeeper and HBase.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// Client is safe for concurrent use. It runs no goroutine between calls.
type Client struct {
	config  Config
	pool    pool
	regions regionCache
	master  atomic.Pointer[endpoint] // nil until it is known, and after it has failed
}

// New returns a client. It does no I/O.
func New(config Config) *Client {
	config.Root = cmp.Or(config.Root, "/hbase")
	config.User = cmp.Or(config.User, "dimflow")
	config.Timeout = cmp.Or(config.Timeout, 30*time.Second)
	config.Writers = cmp.Or(config.Writers, 2)
	if config.Dial == nil {
		config.Dial = (&net.Dialer{Timeout: 5 * time.Second}).DialContext
	}
	c := &Client{config: config}
	c.pool.config = &c.config
	return c
}

// Close closes the connections. Later calls fail.
func (c *Client) Close() error {
	c.pool.close()
	return nil
}

var hostName = regexp.MustCompile(`^([\w.-]+|[0-9A-Fa-f:.]+)$`)

// ParseQuorum reads "zk1:2181,zk2:2181". A server with no port has that of the
// last one, as in "zk1,zk2:2181", or else 2181.
func ParseQuorum(list string) ([]string, error) {
	servers := strings.Split(list, ",")
	usual := "2181"
	if _, port, err := net.SplitHostPort(servers[len(servers)-1]); err == nil {
		usual = port
	}
	for i, server := range servers {
		host, port, err := net.SplitHostPort(server)
		if err != nil {
			host, port, _ = net.SplitHostPort(server + ":" + usual)
		}
		if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 || !hostName.MatchString(host) {
			return nil, fmt.Errorf("ZooKeeper's server %d is not host:port; write the servers as zk1:2181,zk2:2181", i+1)
		}
		servers[i] = net.JoinHostPort(host, port)
	}
	return servers, nil
}

// patience is how long a call goes on without progress. A split or a move takes
// less. Anything longer is an outage, which the caller's cdc.RetryPolicy logs.
const patience = 3 * time.Second

// retry repeats attempt, which reports whether it got further than before.
func retry(ctx context.Context, attempt func() (progress bool, err error)) error {
	var delay time.Duration
	for since := time.Now(); ; delay = min(2*delay+10*time.Millisecond, 500*time.Millisecond) {
		progress, err := attempt()
		if progress {
			since, delay = time.Now(), 0
		}
		limit := patience
		if errors.Is(err, errOpening) { // Another process's DDL is no outage, and can take longer.
			limit *= 10
		}
		if !cdc.IsRetryable(err) || time.Since(since) > limit {
			return err
		}
		if pause.For(ctx, delay) != nil {
			return errors.Join(ctx.Err(), errors.New(err.Error()))
		}
	}
}
