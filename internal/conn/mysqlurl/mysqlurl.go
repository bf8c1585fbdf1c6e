// Package mysqlurl parses mysql:// addresses. Its errors never show the password.
package mysqlurl

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/dimflow/dimflow/internal/conn/login"
	"github.com/dimflow/dimflow/internal/conn/tlsparams"
)

const form = "mysql://user:password@host:3306/database"

// Address is a parsed mysql:// address.
type Address struct {
	Host     string // with the port
	User     string
	Password string
	Database string // may be empty

	// TLS is nil for a plain connection. With TLSOptional, a server that offers
	// no TLS gets a plain one too.
	TLS         *tls.Config
	TLSOptional bool

	// Query holds the parameters, for those that the caller named to Parse.
	Query url.Values
}

// String returns the address without its password and parameters.
func (a Address) String() string {
	return strings.TrimSuffix("mysql://"+a.User+"@"+a.Host+"/"+a.Database, "/")
}

// GoString keeps the password out of %#v.
func (a Address) GoString() string { return a.String() }

// Parse reads an address. It refuses any parameter but those of TLS and those
// named in extra.
func Parse(address string, extra ...string) (Address, error) {
	if !strings.HasPrefix(address, "mysql://") {
		return Address{}, errors.New("a MySQL address has the form " + form)
	}
	u, err := url.Parse(address)
	// A bare / ? or # in a password ends the host early, and leaves the @ after it.
	if err != nil || u.Fragment != "" || login.Spilt(address) ||
		strings.Contains(u.EscapedPath(), "@") || u.User == nil && strings.Contains(u.RawQuery, "@") {
		return Address{}, errors.New("the MySQL address is not of the form " + form +
			"; in a password write % as %25, / as %2F, ? as %3F, # as %23 and a space as %20")
	}
	if u.Hostname() == "" || u.User.Username() == "" {
		return Address{}, errors.New("the MySQL address needs a user and a host, as in " + form)
	}
	a := Address{
		Host:     net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "3306")),
		User:     u.User.Username(),
		Database: strings.Trim(u.Path, "/"),
	}
	a.Password, _ = u.User.Password()
	if err := a.readQuery(u, slices.Concat(tlsparams.Names(), extra)); err != nil {
		return Address{}, fmt.Errorf("the MySQL address: %w", err)
	}
	return a, nil
}

func (a *Address) readQuery(u *url.URL, known []string) (err error) {
	if a.Query, err = url.ParseQuery(u.RawQuery); err != nil {
		return errors.New("its parameters are not of the form name=value&name=value")
	}
	for name := range a.Query {
		if !slices.Contains(known, name) {
			if strings.Contains(u.RawQuery, "@") { // It may be a piece of the password.
				name = "…"
			}
			return fmt.Errorf("unknown parameter %q; it takes %s", name, strings.Join(known, ", "))
		}
	}
	settings := maps.Clone(a.Query)
	switch settings.Get("tls") {
	case "preferred":
		a.TLSOptional = true
		settings.Set("tls", "skip-verify")
	case "", "true", "false", "skip-verify":
	default:
		return errors.New("tls must be true, false, skip-verify or preferred")
	}
	if a.TLS, err = tlsparams.Config(settings); a.TLS != nil {
		a.TLS.ServerName = cmp.Or(a.TLS.ServerName, u.Hostname())
	}
	return err
}
