// Package wire holds connections to MySQL. go-mysql logs in and runs small
// queries; rows and binlog events are read here, straight from the socket's buffer.
package wire

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/dimflow/dimflow/internal/conn/mysqlurl"
)

// Dialer makes connections.
type Dialer struct {
	Address mysqlurl.Address

	// Timeout is how long the server may be silent while an answer is due.
	Timeout time.Duration

	// Session is run on each new connection.
	Session []string
}

// Conn is a connection, for one goroutine. Its errors say whether to retry.
type Conn struct {
	Packets

	// Server tells servers apart: its UUID or, for MariaDB, its server id.
	Server  string
	Version string // such as 8.4.2
	MariaDB bool

	client *client.Conn
	socket *socket
}

// socket times out on silence, and not on a long answer.
type socket struct {
	net.Conn
	timeout atomic.Int64
}

func (s *socket) Read(p []byte) (int, error) {
	_ = s.SetReadDeadline(time.Now().Add(time.Duration(s.timeout.Load()))) // If it fails, so does Read.
	return s.Conn.Read(p)
}

// Dial connects and logs in.
func (d *Dialer) Dial(ctx context.Context) (*Conn, error) {
	c, err := d.logIn(ctx, d.Address.TLS != nil)
	if err != nil && d.Address.TLSOptional && strings.Contains(err.Error(), "does not support TLS") {
		c, err = d.logIn(ctx, false)
	}
	if err == nil {
		if err = c.Do(ctx, func() error { return c.prepare(d.Session) }); err != nil {
			c.Close()
		}
	}
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", d.Address, err)
	}
	return c, nil
}

func (d *Dialer) logIn(ctx context.Context, secure bool) (*Conn, error) {
	dialer := net.Dialer{Timeout: d.Timeout}
	raw, err := dialer.DialContext(ctx, "tcp", d.Address.Host)
	if err != nil {
		return nil, classify(err)
	}
	c := &Conn{socket: &socket{Conn: raw}}
	c.SetTimeout(d.Timeout)
	connected := func(context.Context, string, string) (net.Conn, error) { return c.socket, nil } //nolint:unparam // The type is the library's.
	err = c.Do(ctx, func() (err error) {
		c.client, err = client.ConnectWithDialer(ctx, "tcp", d.Address.Host, d.Address.User, d.Address.Password, "", connected,
			func(conn *client.Conn) error {
				// Without these two, every server frames a query and its rows alike.
				conn.UnsetCapability(mysql.CLIENT_DEPRECATE_EOF | mysql.CLIENT_QUERY_ATTRIBUTES)
				conn.BufferSize = 16 << 10
				if secure {
					conn.SetTLSConfig(d.Address.TLS)
				}
				return conn.SetCollation("utf8mb4_general_ci")
			})
		return classifyLogIn(err)
	})
	if err != nil {
		c.Close()
		return nil, err
	}
	c.MariaDB = strings.Contains(c.client.GetServerVersion(), "MariaDB")
	c.Version, _, _ = strings.Cut(c.client.GetServerVersion(), "-")
	c.source = c.client.Conn.Conn // TLS, if that is on.
	return c, nil
}

func (c *Conn) prepare(session []string) (err error) {
	// A reader that waits for its sink must not be cut off: a table with no key would start over each time.
	statementLimit := "max_execution_time"
	if c.MariaDB {
		statementLimit = "max_statement_time"
	}
	if _, err := c.Execute("SET SESSION net_write_timeout=86400, wait_timeout=86400, autocommit=1, " + statementLimit + "=0"); err != nil {
		return err
	}
	for _, statement := range session {
		if _, err := c.Execute(statement); err != nil {
			return err
		}
	}
	if c.MariaDB {
		c.Server, err = c.Value("SELECT CONCAT('server id ', @@server_id)")
	} else {
		c.Server, err = c.Value("SELECT @@server_uuid")
	}
	return err
}

// SetTimeout sets how long the server may be silent.
func (c *Conn) SetTimeout(d time.Duration) { c.socket.timeout.Store(int64(d)) }

// Close may be called from any goroutine, and more than once.
func (c *Conn) Close() { _ = c.socket.Close() }

// Quit closes an idle connection in good order, which keeps it out of the server's log.
func (c *Conn) Quit() {
	_ = c.Command([]byte{mysql.COM_QUIT})
	c.Close()
}

// Do runs f, and closes the connection under it if ctx ends first.
func (c *Conn) Do(ctx context.Context, f func() error) error {
	stop := context.AfterFunc(ctx, c.Close)
	err := f()
	if !stop() {
		return ctx.Err()
	}
	return err
}

// Execute runs a statement whose result is small.
func (c *Conn) Execute(statement string, args ...any) (*mysql.Result, error) {
	result, err := c.client.Execute(statement, args...)
	return result, classify(err)
}

// Strings returns a small result as text, with "" for NULL.
func (c *Conn) Strings(query string) ([][]string, error) {
	var rows [][]string
	err := c.Query(query, func(packet []byte) error {
		var row []string
		for len(packet) > 0 {
			text, _, n, err := mysql.LengthEncodedString(packet)
			if err != nil {
				return errMalformed
			}
			row, packet = append(row, string(text)), packet[n:]
		}
		rows = append(rows, row)
		return nil
	})
	return rows, err
}

// Value returns the last column of a query's first row, or "" if it has none.
func (c *Conn) Value(query string) (string, error) {
	rows, err := c.Strings(query)
	if err != nil || len(rows) == 0 {
		return "", err
	}
	return rows[0][len(rows[0])-1], nil
}

// Query calls visit with each row's packet, which is valid during the call. If
// visit fails, the connection is closed.
func (c *Conn) Query(query string, visit func(packet []byte) error) error {
	if err := c.Command(append([]byte{mysql.COM_QUERY}, query...)); err != nil {
		return err
	}
	// The columns' count and definitions come first, then an EOF, the rows, and another.
	for eofs, first := 0, true; eofs < 2; first = false {
		packet, err := c.Next()
		switch {
		case err != nil:
			return err
		case first && packet[0] == mysql.OK_HEADER:
			return nil
		case IsEOF(packet):
			eofs++
		case eofs == 1:
			if err := visit(packet); err != nil {
				c.Close()
				return err
			}
		}
	}
	return nil
}

// Command sends a command, whose answer the caller reads.
func (c *Conn) Command(payload []byte) error {
	c.client.ResetSequence()
	return classify(c.client.WritePacket(append(make([]byte, 4, 4+len(payload)), payload...)))
}

// IsEOF reports whether a packet ends a list of others.
func IsEOF(packet []byte) bool { return packet[0] == mysql.EOF_HEADER && len(packet) < 9 }

func serverError(packet []byte) error {
	if len(packet) < 3 {
		return errMalformed
	}
	e := &mysql.MyError{Code: binary.LittleEndian.Uint16(packet[1:]), Message: string(packet[3:])}
	if len(e.Message) >= 6 && e.Message[0] == '#' {
		e.State, e.Message = e.Message[1:6], e.Message[6:]
	}
	return classify(e)
}

// Code returns the server's number for an error, or 0 if it is not the server's.
func Code(err error) uint16 {
	if e, ok := errors.AsType[*mysql.MyError](err); ok {
		return e.Code
	}
	return 0
}
