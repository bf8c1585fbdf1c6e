package sqlsink

import (
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"strings"

	"github.com/dimflow/dimflow/internal/conn/mysqlerr"
	"github.com/dimflow/dimflow/internal/conn/tlsparams"
	"github.com/dimflow/dimflow/internal/store/sqlstore"
)

// The drivers' error types are out of reach, as the caller imports the driver.
// SQLite's texts are the library's own in every driver, and MySQL's start with their number.

// brokenLink is what the MySQL driver says of a connection that was cut, or that has the server's last words waiting in it.
var brokenLink = regexp.MustCompile(`(invalid|bad) connection|busy buffer|commands out of sync|malformed packet|unexpected read from socket`)

// sqliteFaults gives the class and remedy of a message. None quotes a row.
var sqliteFaults = []struct {
	text   string
	class  sqlstore.Class
	remedy string
}{
	{"duplicate column name", sqlstore.Race, ""},
	{"no such table", sqlstore.NoTable, ""},
	{"no such column", sqlstore.NoColumn, ""},
	{"has no column named", sqlstore.NoColumn, ""},
	{"is locked", sqlstore.Passing, "another process holds the database"},
	{"locking protocol", sqlstore.Passing, ""},
	{"schema has changed", sqlstore.Passing, ""},
	{"disk is full", sqlstore.Passing, "free some space"},
	{"constraint failed", sqlstore.BadRow, ""},
	{"too big", sqlstore.BadRow, ""},
	{"too many columns", sqlstore.BadDefinition, "keep fewer columns"},
	{"already an index named", sqlstore.BadDefinition, "name another table"},
	{"not a database", sqlstore.Fatal, "the path names some other kind of file"},
	{"unable to open", sqlstore.Fatal, "check that its folder exists and can be written"},
	{"readonly database", sqlstore.Fatal, "check the permissions of the file and its folder"},
	{"malformed", sqlstore.Fatal, "restore the file, or delete it and backfill"},
}

func (d *sqliteDialect) Classify(err error) *sqlstore.Fault {
	for _, f := range sqliteFaults {
		if strings.Contains(err.Error(), f.text) {
			return sqlstore.WithRemedy(f.class, err, f.remedy)
		}
	}
	if errors.Is(err, driver.ErrBadConn) {
		return sqlstore.WithRemedy(sqlstore.Passing, err, "")
	}
	return sqlstore.WithRemedy(sqlstore.Fatal, err, "")
}

// mysqlQuotation runs to the end, as a long message is cut inside its quotation.
var mysqlQuotation = regexp.MustCompile(`(?s)\B['"].*`)

func (d *mysqlDialect) Classify(err error) *sqlstore.Fault {
	number, message := mysqlerr.Parse(err)
	if number == 0 {
		return classifyMySQLLink(err)
	}
	class, remedy, quotesOnlyNames := classifyMySQLNumber(number)
	if number == 1644 {
		message = "a trigger raised an error" // Its text is the trigger's, and may hold anything.
	} else if !quotesOnlyNames {
		message = mysqlQuotation.ReplaceAllString(message, "…")
	}
	return sqlstore.WithRemedy(class, fmt.Errorf("error %d: %s", number, message), remedy)
}

func classifyMySQLNumber(number int) (class sqlstore.Class, remedy string, quotesOnlyNames bool) {
	switch {
	case mysqlerr.ReadOnly(number):
		return sqlstore.Passing, "the server is read-only; write to the primary", true
	case mysqlerr.Offline(number):
		return sqlstore.Passing, "the server is in offline mode", true
	case mysqlerr.Passing(number):
		return sqlstore.Passing, "", true
	}
	switch number {
	case 1146:
		return sqlstore.NoTable, "", true
	case 1054:
		return sqlstore.NoColumn, "", true
	case 1050, 1060: // the table or column exists
		return sqlstore.Race, "", true
	case 1021, 1114:
		return sqlstore.Passing, "free some space on the server", true
	case 1048, 1406, 3819, 4025: // NULL, too long, or against a CHECK
		return sqlstore.BadRow, "", true
	case 1062, 1118, 1153, 1265, 1300, 1366, 1451, 1452, 1644:
		return sqlstore.BadRow, "", false
	case 1005:
		return sqlstore.Fatal, "", true
	case 1059, 1070, 1071, 1103, 1117, 1166, 1709:
		return sqlstore.BadDefinition, "", true
	case 1364:
		return sqlstore.Fatal, "let that column be NULL, or give it a default", true
	case 1045, 1698:
		return sqlstore.Fatal, "check the user and password", true
	case 1044, 1142, 1143:
		return sqlstore.Fatal, "grant SELECT, INSERT, UPDATE, DELETE, CREATE and ALTER on the database", true
	case 1049:
		return sqlstore.Fatal, "create the database, or correct the address", true
	default:
		return sqlstore.Fatal, "", false
	}
}

func classifyMySQLLink(err error) *sqlstore.Fault {
	_, isNetwork := errors.AsType[net.Error](err)
	switch {
	case strings.Contains(err.Error(), "packet for query is too large"):
		return sqlstore.WithRemedy(sqlstore.BadRow, err, "")
	case tlsparams.RefusedCertificate(err):
		return sqlstore.WithRemedy(sqlstore.Fatal, err, "give tls-cert and tls-key of a certificate that the server's ssl_ca signed")
	case isNetwork, errors.Is(err, driver.ErrBadConn), errors.Is(err, sql.ErrConnDone),
		errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), brokenLink.MatchString(err.Error()):
		return sqlstore.WithRemedy(sqlstore.Passing, err, "check that the server is up")
	default:
		return sqlstore.WithRemedy(sqlstore.Fatal, err, "")
	}
}
