// Package avatica is a small database/sql driver for Phoenix Query Server, which
// speaks Avatica's protobuf protocol over HTTP.
//
// Inside a transaction a prepared statement gathers its rows, and sends them as
// one batch when it is closed, so the error of Stmt.Close must be checked.
// Outside one, every statement runs and commits at once.
//
// The server reports some lost statements as success. The driver never does.
package avatica

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"database/sql/driver"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"
)

// Config sets up a [Connector].
type Config struct {
	URL     string        // http:// or https://, with no password
	User    *url.Userinfo // for basic authentication; nil for none
	TLS     *tls.Config
	Timeout time.Duration     // of each request; the default is 30 s
	Info    map[string]string // properties of each connection
}

// Connector opens connections to one server.
type Connector struct {
	config    Config
	transport *http.Transport

	// restarts counts signs that the server has restarted. Each retires every
	// idle connection, which would otherwise fail one by one.
	restarts atomic.Int64

	closing      sync.WaitGroup // the connections for one use that are being closed
	closingSlots chan struct{}
}

// NewConnector returns a connector for sql.OpenDB. It does no I/O.
func NewConnector(config Config) *Connector {
	config.Timeout = cmp.Or(config.Timeout, 30*time.Second)
	return &Connector{config: config, closingSlots: make(chan struct{}, 32), transport: &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		TLSClientConfig:     config.TLS,
		TLSHandshakeTimeout: config.Timeout,
		MaxIdleConnsPerHost: 256,
		IdleConnTimeout:     20 * time.Second, // before the server closes it under a request
		DisableCompression:  true,
	}}
}

// Connect implements [driver.Connector].
func (c *Connector) Connect(ctx context.Context) (driver.Conn, error) {
	conn := &conn{connector: c, id: rand.Text(), restarts: c.restarts.Load()}
	// Phoenix would take the mode from the server's settings.
	info := map[string]string{"AutoCommit": "false"}
	maps.Copy(info, c.config.Info)
	if property, ok := ctx.Value(oneUseKey{}).([2]string); ok {
		info[property[0]], conn.oneUse = property[1], true
	}
	request := conn.request()
	for key, value := range info {
		request = request.Bytes(2, message{}.Text(1, key).Text(2, value))
	}
	if _, err := conn.call(ctx, "OpenConnection", request); err != nil {
		return nil, err
	}
	return conn, nil
}

// Driver implements [driver.Connector].
func (c *Connector) Driver() driver.Driver { return c }

// Open implements [driver.Driver], which is of no use without a registered name.
func (c *Connector) Open(string) (driver.Conn, error) {
	return nil, errors.New("avatica: use sql.OpenDB")
}

// Close waits for the connections that are being closed, and closes the idle sockets.
// sql.DB.Close calls it.
func (c *Connector) Close() error {
	c.closing.Wait()
	c.transport.CloseIdleConnections()
	return nil
}

type timeoutKey struct{}

// WithTimeout returns a context whose requests have the given deadline, in
// place of the connector's.
func WithTimeout(ctx context.Context, timeout time.Duration) context.Context {
	return context.WithValue(ctx, timeoutKey{}, timeout)
}

type oneUseKey struct{}

// ForOneUse returns a context under which Connect opens a connection with one
// more property, for a pool that keeps none idle. The connection and its last
// statement are closed in the background, so it costs no more waiting than a kept one.
func ForOneUse(ctx context.Context, property, value string) context.Context {
	return context.WithValue(ctx, oneUseKey{}, [2]string{property, value})
}
