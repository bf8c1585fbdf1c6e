package avatica

import (
	"database/sql/driver"
	"errors"
	"fmt"
	"net/http"
)

// ErrLost says that the server no longer has the connection or the statement,
// and so did nothing. It matches [driver.ErrBadConn].
var ErrLost error = lostError{}

type lostError struct{}

func (lostError) Error() string {
	return "the Query Server has lost the connection or the statement, by a restart or an expiry"
}
func (lostError) Is(target error) bool { return target == driver.ErrBadConn }

// ErrProtocol says that a reply was not Avatica's protobuf.
var ErrProtocol = errors.New("the reply is not Avatica's protobuf")

// ServerError is an exception in the server. Its text may quote row values.
type ServerError string

func (e ServerError) Error() string { return string(e) }

// StatusError is an HTTP status that came with no reply from Avatica.
type StatusError int

func (e StatusError) Error() string {
	return fmt.Sprintf("HTTP status %d (%s)", int(e), http.StatusText(int(e)))
}

// LinkError is a request that had no answer. The server may have acted on it.
type LinkError struct{ Err error }

func (e *LinkError) Error() string { return e.Err.Error() }
func (e *LinkError) Unwrap() error { return e.Err }
