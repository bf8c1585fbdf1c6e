// Package binlogtest gives tests the raw binlog events and result rows of their own statements.
package binlogtest

import (
	"bytes"
	"encoding/binary"
	"net/url"
	"testing"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlschema"
)

// Session is a connection in utf8mb4 that ends with the test.
type Session struct {
	*client.Conn
	Server *mysqlschema.Server

	t       testing.TB
	address *url.URL
}

// Open connects to a server, and to the address's database if it has one.
func Open(t testing.TB, address *url.URL) *Session {
	t.Helper()
	s := &Session{t: t, address: address}
	s.Conn = s.connect()
	t.Cleanup(func() { _ = s.Close() })
	s.Exec("SET NAMES utf8mb4")
	if len(address.Path) > 1 {
		require.NoError(t, s.UseDB(address.Path[1:]))
	}
	var err error
	s.Server, err = mysqlschema.Describe(s)
	require.NoError(t, err)
	return s
}

// Query makes the session a [mysqlschema.Querier].
func (s *Session) Query(query string, visit func(packet []byte) error) error {
	result, err := s.Execute(query)
	for i := 0; err == nil && result.HasResultset() && i < len(result.RowDatas); i++ {
		err = visit(result.RowDatas[i])
	}
	return err
}

func (s *Session) connect() *client.Conn {
	password, _ := s.address.User.Password()
	conn, err := client.Connect(s.address.Host, s.address.User.Username(), password, "")
	require.NoError(s.t, err)
	return conn
}

// Exec runs statements that must succeed, and returns the last one's result.
func (s *Session) Exec(statements ...string) (result *mysql.Result) {
	s.t.Helper()
	for _, statement := range statements {
		var err error
		result, err = s.Execute(statement)
		require.NoError(s.t, err, "%.300s", statement)
	}
	return result
}

// Event is a binlog event without its header and checksum.
type Event struct {
	Type byte
	Body []byte
}

// The types of event that tests look for.
const (
	QueryEvent    = 2
	TableMapEvent = 19
)

// Statement returns what a QUERY event holds, and the connection that ran it.
func (e Event) Statement() (st mysqlschema.Statement, connection uint32) {
	const fixed = 13
	database := fixed + int(binary.LittleEndian.Uint16(e.Body[11:]))
	end := database + int(e.Body[8])
	st = mysqlschema.Statement{StatusVars: e.Body[fixed:database], Database: string(e.Body[database:end]), SQL: string(e.Body[end+1:])}
	return st, binary.LittleEndian.Uint32(e.Body)
}

// Logged returns the events that the server logged while work ran, those of other sessions too.
func (s *Session) Logged(work func()) []Event {
	s.t.Helper()
	from := s.position()
	work()
	to := s.position()
	if from == to {
		return nil
	}
	conn := s.connect()
	defer conn.Close()
	_, err := conn.Execute("SET @master_binlog_checksum = 'CRC32', @source_binlog_checksum = 'CRC32', @mariadb_slave_capability = 4")
	require.NoError(s.t, err)
	const nonBlocking, headerSize, checksumSize = 1, 19, 4
	request := binary.LittleEndian.AppendUint32([]byte{0, 0, 0, 0, mysql.COM_BINLOG_DUMP}, from.Pos)
	conn.ResetSequence()
	require.NoError(s.t, conn.WritePacket(append(append(request, nonBlocking, 0, 0, 0, 0, 0), from.Name...)))
	var events []Event
	for {
		packet, err := conn.ReadPacket()
		require.NoError(s.t, err)
		require.NotEqual(s.t, mysql.ERR_HEADER, packet[0], "%.200s", packet)
		if packet[0] == mysql.EOF_HEADER {
			return events
		}
		event := packet[1:]
		events = append(events, Event{Type: event[4], Body: bytes.Clone(event[headerSize : len(event)-checksumSize])})
		if from.Name == to.Name && binary.LittleEndian.Uint32(event[13:]) >= to.Pos {
			return events
		}
	}
}

func (s *Session) position() mysql.Position {
	query := "SHOW MASTER STATUS"
	if !s.Server.MariaDB && s.Server.Version >= 80200 {
		query = "SHOW BINARY LOG STATUS"
	}
	status := s.Exec(query).Values[0]
	return mysql.Position{Name: string(status[0].AsString()), Pos: uint32(status[1].AsUint64())}
}
