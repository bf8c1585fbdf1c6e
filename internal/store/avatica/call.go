package avatica

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

const (
	protoPackage = "org.apache.calcite.avatica.proto."
	maxReply     = 1 << 30

	codeNoConnection = 1
)

// replyNames has the requests whose reply is not named after them.
var replyNames = map[string]string{"PrepareAndExecute": "Execute"}

// call sends a request and returns the body of its reply. Any failure but an
// exception leaves the connection's state unknown, and so ends its use.
func (c *conn) call(ctx context.Context, name string, request message) (message, error) {
	if c.broken != nil {
		return nil, c.broken
	}
	reply, err := c.connector.exchange(ctx, name, request)
	if _, answered := errors.AsType[ServerError](err); err != nil && !answered {
		c.broken = err
		if errors.Is(err, ErrLost) {
			c.connector.restarts.Add(1)
		}
	}
	return reply, err
}

func (c *Connector) exchange(ctx context.Context, name string, request message) (message, error) {
	timeout, ok := ctx.Value(timeoutKey{}).(time.Duration)
	if !ok {
		timeout = c.config.Timeout
	}
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	envelope := make(message, 0, len(request)+128).Text(1, protoPackage+"Requests$"+name+"Request").Bytes(2, request)
	status, body, err := c.post(limited, envelope)
	switch {
	case err == nil:
		return openEnvelope(name, status, body)
	case errors.Is(err, ErrProtocol):
		return nil, err
	case limited.Err() != nil && ctx.Err() == nil:
		return nil, &LinkError{Err: fmt.Errorf("no answer to %s in %v", name, timeout)}
	default:
		return nil, &LinkError{Err: fmt.Errorf("%s: %w", name, err)}
	}
}

// post goes straight to the transport, so that no redirect is followed.
func (c *Connector) post(ctx context.Context, body []byte) (status int, reply []byte, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.config.URL, bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	request.Header.Set("Content-Type", "application/x-google-protobuf")
	if user := c.config.User; user != nil {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	}
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	reply, err = io.ReadAll(io.LimitReader(response.Body, maxReply+1))
	if len(reply) > maxReply {
		return 0, nil, fmt.Errorf("%w, or is larger than %d bytes", ErrProtocol, maxReply)
	}
	return response.StatusCode, reply, err
}

func openEnvelope(request string, status int, envelope message) (message, error) {
	var d decoder
	name, body := string(d.Get(envelope, 1).Bytes), d.Get(envelope, 2).Bytes
	if renamed, ok := replyNames[request]; ok {
		request = renamed
	}
	switch {
	case status == http.StatusUnauthorized, status == http.StatusForbidden, status > http.StatusInternalServerError:
		return nil, StatusError(status) // Avatica sends the first two with an exception, and a gateway the rest.
	case !d.Malformed && name == protoPackage+"Responses$ErrorResponse":
		return nil, serverError(body)
	case bytes.HasPrefix(envelope, []byte(`{"response"`)): // The server is set to JSON.
		return nil, ErrProtocol
	case status != http.StatusOK:
		return nil, StatusError(status)
	case d.Malformed || name != protoPackage+"Responses$"+request+"Response":
		return nil, ErrProtocol
	}
	return body, nil
}

func serverError(body message) error {
	var d decoder
	if d.Get(body, 4).Number == codeNoConnection {
		return ErrLost
	}
	text := string(d.Get(body, 2).Bytes)
	if text == "" {
		text, _, _ = strings.Cut(string(d.Get(body, 1).Bytes), "\n") // the head of the stack trace
	}
	return ServerError(text)
}
