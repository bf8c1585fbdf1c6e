package phoenix

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/dimflow/dimflow/internal/conn/tlsparams"
	"github.com/dimflow/dimflow/internal/store/avatica"
)

const addressForm = "phoenix://host:8765/SCHEMA"

// parseAddress never quotes the address, which may hold a password.
func parseAddress(address string, override *tls.Config) (server avatica.Config, schema string, err error) {
	if strings.HasPrefix(address, "jdbc:") {
		return server, "", errors.New("a JDBC address will not do: give that of a Query Server, as " + addressForm)
	}
	u, err := url.Parse(address)
	// A bare / ? or # in a password ends the host early, and leaves the @ after it.
	if err != nil || u.Scheme != "phoenix" || u.Hostname() == "" || strings.Contains(u.EscapedPath()+u.RawQuery, "@") || u.Fragment != "" {
		return server, "", errors.New("the address is not of the form " + addressForm +
			"; in a password write % as %25, / as %2F, ? as %3F, # as %23 and a space as %20")
	}
	if strings.Contains(u.Host, ",") {
		return server, "", errors.New("the address must name one Query Server, not several hosts or ZooKeeper")
	}
	query, err := parseParameters(u.RawQuery)
	if err != nil {
		return server, "", err
	}
	if server.TLS, err = tlsparams.Config(query); err != nil {
		return server, "", err
	}
	endpoint := url.URL{Scheme: "http", Host: net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "8765")), Path: query.Get("path")}
	if server.TLS = cmp.Or(override.Clone(), server.TLS); server.TLS != nil {
		endpoint.Scheme = "https"
	}
	server.URL, server.User = endpoint.String(), u.User
	return server, strings.Trim(u.Path, "/"), nil
}

func parseParameters(raw string) (url.Values, error) {
	query, err := url.ParseQuery(raw)
	if err != nil {
		return nil, errors.New("the address's parameters are not of the form name=value&name=value")
	}
	known := append(tlsparams.Names(), "path")
	for name := range query {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("the address has the unknown parameter %q; it takes %s", name, strings.Join(known, ", "))
		}
	}
	return query, nil
}
