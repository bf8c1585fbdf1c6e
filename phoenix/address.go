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
	"github.com/dimflow/dimflow/internal/store/hbase"
)

const addressForm = "phoenix://host:8765/SCHEMA"

// site is what an address names.
type site struct {
	server  avatica.Config
	schema  string
	cluster hbase.Config // with no quorum, unless the address names ZooKeeper
}

// parseAddress never quotes the address, which may hold a password.
func parseAddress(address string, override *tls.Config) (s site, err error) {
	if strings.HasPrefix(address, "jdbc:") {
		return s, errors.New("a JDBC address will not do: give that of a Query Server, as " + addressForm)
	}
	u, err := url.Parse(address)
	// A bare / ? or # in a password ends the host early, and leaves the @ after it.
	if err != nil || u.Scheme != "phoenix" || u.Hostname() == "" || strings.Contains(u.EscapedPath()+u.RawQuery, "@") || u.Fragment != "" {
		return s, errors.New("the address is not of the form " + addressForm +
			"; in a password write % as %25, / as %2F, ? as %3F, # as %23 and a space as %20")
	}
	if strings.Contains(u.Host, ",") {
		return s, errors.New("the address must name one Query Server, not several hosts; ZooKeeper goes in ?zookeeper=zk1:2181,zk2:2181")
	}
	query, err := parseParameters(u.RawQuery)
	if err != nil {
		return s, err
	}
	if s.server.TLS, err = tlsparams.Config(query); err != nil {
		return s, err
	}
	endpoint := url.URL{Scheme: "http", Host: net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "8765")), Path: query.Get("path")}
	if s.server.TLS = cmp.Or(override.Clone(), s.server.TLS); s.server.TLS != nil {
		endpoint.Scheme = "https"
	}
	s.server.URL, s.server.User, s.schema = endpoint.String(), u.User, strings.Trim(u.Path, "/")
	if query.Has("zookeeper") {
		// As in a JDBC address, HBase's node may follow the servers, after a colon or not.
		servers, root, hasRoot := strings.Cut(query.Get("zookeeper"), "/")
		if s.cluster.User = u.User.Username(); hasRoot {
			s.cluster.Root = "/" + root
		}
		s.cluster.Quorum, err = hbase.ParseQuorum(strings.TrimSuffix(servers, ":"))
	}
	return s, err
}

func parseParameters(raw string) (url.Values, error) {
	query, err := url.ParseQuery(raw)
	if err != nil {
		return nil, errors.New("the address's parameters are not of the form name=value&name=value")
	}
	known := append(tlsparams.Names(), "path", "zookeeper")
	for name := range query {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("the address has the unknown parameter %q; it takes %s", name, strings.Join(known, ", "))
		}
	}
	return query, nil
}
