package phoenix

import (
	"context"
	"crypto/tls"
	"database/sql/driver"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/dimflow/dimflow/internal/conn/tlsparams"
	"github.com/dimflow/dimflow/internal/store/avatica"
	"github.com/dimflow/dimflow/internal/store/sqlstore"
)

const (
	codeIO             = 101
	codeNoSchema       = 722
	codeMappingOff     = 725
	codeBatch          = 1106
	codeSequenceExists = 1200
	codeVersions       = 2006
)

// codesWithSafeDetails are about names and syntax, so their details hold no rows.
var codesWithSafeDetails = []int{502, 504, 514, 601, 602, 603, 604, codeNoSchema, 1012, 1013}

// codesRefusingAStamp are for Phoenix 5.0, and for a table with a ROW_TIMESTAMP
// column, an index or transactions.
var codesRefusingAStamp = []int{518, 901, 903, 1075}

func classOfCode(code int) (class sqlstore.Class, remedy string) {
	switch code {
	case 103, 728, 731, 1102, 1108, 2005, 2008, 2010, 6000:
		return sqlstore.Passing, "check that HBase is up"
	case 1120, 1121:
		return sqlstore.Passing, "check that HBase is up, and the state of the table's indexes"
	case 915, 1111: // The server's copy of a table was out of date, or it closed the connection.
		return sqlstore.Passing, ""
	case 999:
		return sqlstore.Passing, "check the Query Server's memory"
	case 301, 514, 721, 1013:
		return sqlstore.Race, ""
	case 504:
		return sqlstore.NoColumn, ""
	case codeNoSchema, 1012:
		return sqlstore.NoTable, ""
	case 201, 203, 206, 218, 729, 730, 732, 733:
		return sqlstore.BadRow, ""
	case 726:
		return sqlstore.Fatal, "give the Query Server and HBase the same phoenix.schema.isNamespaceMappingEnabled"
	default:
		return sqlstore.Fatal, ""
	}
}

// phrase marks an exception that has no code.
type phrase struct {
	text   string
	class  sqlstore.Class
	remedy string
}

var phrases = []phrase{
	{"AccessDeniedException", sqlstore.Fatal, "grant the user read, write and create on the schema, and read and execute on SYSTEM"},
	{"User is not authenticated", sqlstore.Fatal, "check the login"},
	{"RemoteUserDisallowedException", sqlstore.Fatal, "check that the Query Server lets this user in"},
	{"RemoteUserExtractionException", sqlstore.Fatal, "check the login"},
	{"AuthorizationException", sqlstore.Fatal, "let the Query Server act for this user, in hadoop.proxyuser"},
	{"NamespaceExistException", sqlstore.Race, ""},
	{"TableExistsException", sqlstore.Race, ""},
	{"Illegal character", sqlstore.BadDefinition, "rename the table"},
	{"invalid UTF-8", sqlstore.BadRow, ""},
	{"Row length", sqlstore.BadRow, ""},
	{"exceeds limit of", sqlstore.BadRow, ""},
	{"KeyValue size too large", sqlstore.BadRow, ""},
	{"Failed after attempts", sqlstore.Passing, "check that HBase is up"},
}

func findPhrase(text string) *phrase {
	if i := slices.IndexFunc(phrases, func(p phrase) bool { return strings.Contains(text, p.text) }); i >= 0 {
		return &phrases[i]
	}
	return nil
}

func codeOf(err error) int {
	if err == nil {
		return 0
	}
	if e := parseError(err.Error()); e != nil {
		return e.Code
	}
	return 0
}

func (d *dialect) Classify(err error) *sqlstore.Fault {
	if fault, explained := errors.AsType[*sqlstore.Fault](err); explained {
		return fault
	}
	if fault := classifyLink(err); fault != nil {
		return fault
	}
	e := parseError(err.Error())
	if _, fromServer := errors.AsType[avatica.ServerError](err); e == nil && fromServer {
		e = &Error{Message: "the Query Server failed; see its log"}
	}
	if e == nil {
		return sqlstore.WithRemedy(sqlstore.Fatal, err, "")
	}
	if e.Code != 0 && e.Code != codeIO && e.Code != codeBatch && !isOutageAtFirstContact(e, err) {
		class, remedy := classOfCode(e.Code)
		return sqlstore.WithRemedy(class, e, remedy)
	}
	if p := findPhrase(err.Error()); p != nil {
		return sqlstore.WithRemedy(p.class, e, p.remedy)
	}
	// HBase has dozens of exceptions for an outage, and waiting loses nothing.
	return sqlstore.WithRemedy(sqlstore.Passing, e, "check HBase, and the Query Server's log")
}

// isOutageAtFirstContact is for the check of versions, which gives any failure its own code.
func isOutageAtFirstContact(e *Error, whole error) bool {
	return e.Code == codeVersions && strings.Contains(whole.Error(), "Failed after attempts")
}

// classifyDDL blames the definition for what the server rejects outright.
func (d *dialect) classifyDDL(err error) *sqlstore.Fault {
	fault := d.Classify(err)
	e, fromPhoenix := errors.AsType[*Error](fault)
	if !fromPhoenix || strings.Contains(e.Message, "AccessDenied") || e.Code == 726 {
		return fault
	}
	has := func(name string) bool { return strings.Contains(e.Message, name) }
	if fault.Class == sqlstore.Fatal || has("IllegalArgumentException") || has("NumberFormatException") || has("ClassCastException") ||
		has("DoNotRetryIOException") && strings.Contains(err.Error(), "sanity.checks") {
		return sqlstore.WithRemedy(sqlstore.BadDefinition, e, "check the table's names and options")
	}
	return fault
}

// classifyLink explains a failure to talk to the Query Server, or returns nil.
func classifyLink(err error) *sqlstore.Fault {
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = &avatica.LinkError{Err: request.Err} // Another driver's URL can hold a password.
	}
	if status, ok := errors.AsType[avatica.StatusError](err); ok {
		return classifyStatus(status)
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	_, noAnswer := errors.AsType[*avatica.LinkError](err)
	network, isNetwork := errors.AsType[net.Error](err)
	switch {
	case untrusted:
		return sqlstore.WithRemedy(sqlstore.Fatal, err, "name its authority's certificate in tls-ca, or its name in tls-server-name")
	case notTLS:
		return sqlstore.WithRemedy(sqlstore.Fatal, err, "the server does not use TLS")
	case isNetwork && tlsparams.RefusedCertificate(network):
		return sqlstore.WithRemedy(sqlstore.Fatal, err, "check tls-cert and tls-key")
	case errors.Is(err, avatica.ErrProtocol), noAnswer && strings.Contains(err.Error(), "malformed HTTP"):
		return sqlstore.WithRemedy(sqlstore.Fatal, err,
			"check that the address is a Query Server's, whether it needs tls=true, and that phoenix.queryserver.serialization is PROTOBUF")
	case strings.Contains(err.Error(), "wire message"): // calcite-avatica-go drops the status of a reply that is not Avatica's.
		return sqlstore.WithRemedy(sqlstore.Passing, err, "check the login, and that the Query Server behind any gateway is up")
	case errors.Is(err, driver.ErrBadConn):
		return sqlstore.WithRemedy(sqlstore.Passing, err, "")
	case noAnswer, isNetwork, errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, context.Canceled):
		return sqlstore.WithRemedy(sqlstore.Passing, err, "check that the address is a Query Server's, and that it and HBase are up")
	default:
		return nil
	}
}

func classifyStatus(status avatica.StatusError) *sqlstore.Fault {
	switch {
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return sqlstore.WithRemedy(sqlstore.Fatal, status, "check the address's user and password; Kerberos needs NewStore")
	case status >= http.StatusInternalServerError, status == http.StatusRequestTimeout, status == http.StatusTooManyRequests:
		return sqlstore.WithRemedy(sqlstore.Passing, status, "check that the Query Server is up")
	case status == http.StatusRequestEntityTooLarge:
		return sqlstore.WithRemedy(sqlstore.BadRow, status, "raise the gateway's limit on a request's size")
	default:
		return sqlstore.WithRemedy(sqlstore.Fatal, status, "check that the address and its path are a Query Server's, and whether it needs tls=true")
	}
}
