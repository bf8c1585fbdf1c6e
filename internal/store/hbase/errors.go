package hbase

import (
	"errors"
	"fmt"
	"strings"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
)

var (
	// ErrKerberos says that the cluster takes no client without Kerberos.
	ErrKerberos = errors.New("the cluster requires Kerberos, which dimflow's HBase client does not speak")

	// ErrNoFamily says that a table lacks a column family.
	ErrNoFamily = errors.New("no such column family")

	errProtocol = cdc.Retryable(errors.New("the reply is not one of HBase 2.x"))
	errOpening  = cdc.Retryable(errors.New("is still being created or enabled"))
	errClosed   = errors.New("the HBase client is closed")
)

// exception is a Java exception that a server has sent.
type exception struct {
	class   string // without its package
	message string // only where it cannot quote a row or a region's first key
	retry   bool
	ofRow   bool // one of the request's rows can never be stored
}

// retryByClass overrides a reply's do_not_retry flag, which the results of a batch lack.
var retryByClass = map[string]bool{
	"UnknownScannerException": true, "OutOfOrderScannerNextException": true, "ScannerResetException": true,
	"LeaseException": true, "DoNotRetryRegionException": true, "UnknownRegionException": true,
	"DoNotRetryIOException": false, "AccessDeniedException": false, "NoSuchColumnFamilyException": false,
	"FailedSanityCheckException": false, "ConstraintException": false, "RequestTooBigException": false, "RowTooBigException": false,
}

func newException(class, trace string, doNotRetry, quotable bool) error {
	e := &exception{class: class[strings.LastIndexAny(class, ".$")+1:], retry: !doNotRetry}
	message, _, _ := strings.Cut(strings.TrimPrefix(trace, class+": "), "\n")
	if e.class == "AccessDeniedException" && strings.Contains(message, "Authentication is required") {
		return ErrKerberos
	}
	if retry, known := retryByClass[e.class]; known {
		e.retry = retry
	}
	if quotable || e.class == "AccessDeniedException" {
		e.message = message
	}
	switch {
	case e.class == "DoNotRetryIOException" && strings.Contains(trace, "exceeds limit of"):
		e.ofRow, e.message = true, "a cell is larger than hbase.server.keyvalue.maxsize"
	case e.class == "RequestTooBigException":
		e.ofRow, e.message = true, "the row is larger than hbase.ipc.max.request.size"
	case e.class == "ConstraintException":
		e.ofRow = true
	case strings.Contains(message, "region is read only"):
		e.retry, e.message = true, "the table is read-only"
	}
	return e
}

func (e *exception) Error() string {
	if e.message == "" {
		return "HBase answered " + e.class
	}
	return "HBase answered " + e.class + ": " + e.message
}

func (e *exception) Retryable() bool { return e.retry }

func (e *exception) Is(target error) bool {
	return target == dim.ErrNoTable && e.class == "TableNotFoundException" || //nolint:errorlint // This is what errors.Is calls.
		target == ErrNoFamily && e.class == "NoSuchColumnFamilyException" //nolint:errorlint // Likewise.
}

func isClass(err error, class string) bool {
	e, ok := errors.AsType[*exception](err)
	return ok && e.class == class
}

func isOfRow(err error) bool {
	e, ok := errors.AsType[*exception](err)
	return ok && e.ofRow
}

func passingf(format string, args ...any) error { return cdc.Retryable(fmt.Errorf(format, args...)) }
