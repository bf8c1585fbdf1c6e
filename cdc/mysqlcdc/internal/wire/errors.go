package wire

import (
	"crypto/tls"
	"errors"
	"fmt"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/conn/mysqlerr"
)

var errMalformed = cdc.Retryable(errors.New("the server sent a malformed packet"))

// classify marks as retryable what a restart, an overload or the network can
// cause, and a read between DISCARD and IMPORT TABLESPACE.
func classify(err error) error {
	if code := Code(err); code == 0 || code == mysql.ER_TABLESPACE_DISCARDED || mysqlerr.Passing(int(code)) {
		return cdc.Retryable(err)
	}
	return err
}

func classifyLogIn(err error) error {
	if err == nil {
		return nil
	}
	if e, ok := errors.AsType[*mysql.MyError](err); ok {
		return classify(e) // Without the names of go-mysql's functions.
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("%w; name the server's authority with tls-ca=FILE, and its name with tls-server-name", err)
	}
	text := err.Error() // go-mysql keeps only the text of a read's error.
	if _, alert, ok := strings.Cut(text, "remote error: tls: "); ok && strings.Contains(alert, "certificate") {
		alert, _, _ = strings.Cut(alert, ":")
		return fmt.Errorf("the server refused our certificate (%s); give tls-cert and tls-key of one that its ssl_ca signed", alert)
	}
	if strings.Contains(text, "does not support TLS") || strings.Contains(text, "auth plugin") {
		return err
	}
	return classify(err)
}

// IsOutage reports whether an error is retryable, or was until a policy gave up on it.
func IsOutage(err error) bool {
	var verdict interface{ Retryable() bool }
	return errors.As(err, &verdict)
}
