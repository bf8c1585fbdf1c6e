// Package tlsparams reads the TLS parameters that every kind of address takes.
package tlsparams

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
)

// Names returns the parameters that [Config] reads.
func Names() []string { return []string{"tls", "tls-ca", "tls-cert", "tls-key", "tls-server-name"} }

// Config returns the settings that query asks for, or nil for a plain
// connection. The parameter tls is true, false or skip-verify, and any of the
// others implies true.
func Config(query url.Values) (*tls.Config, error) {
	hasSetting := slices.ContainsFunc(Names()[1:], query.Has)
	config := &tls.Config{ServerName: query.Get("tls-server-name")}
	switch mode := query.Get("tls"); {
	case mode == "false" && hasSetting:
		return nil, errors.New("tls=false contradicts the other tls parameters")
	case mode == "false", mode == "" && !hasSetting:
		return nil, nil
	case mode == "true", mode == "":
	case mode != "skip-verify":
		return nil, errors.New("tls must be true, false or skip-verify")
	case query.Has("tls-ca"):
		return nil, errors.New("this tls mode would not check the server against tls-ca; use tls=true")
	default:
		config.InsecureSkipVerify = true
	}
	if err := loadCertificates(config, query); err != nil {
		return nil, err
	}
	return config, nil
}

// loadCertificates adds to config the files that tls-ca, tls-cert and tls-key name.
func loadCertificates(config *tls.Config, query url.Values) error {
	if query.Has("tls-ca") {
		pem, err := os.ReadFile(query.Get("tls-ca"))
		if err != nil {
			return fmt.Errorf("tls-ca: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return fmt.Errorf("tls-ca: %s holds no PEM certificate", query.Get("tls-ca"))
		}
	}
	if query.Has("tls-cert") || query.Has("tls-key") {
		pair, err := tls.LoadX509KeyPair(query.Get("tls-cert"), query.Get("tls-key"))
		if err != nil {
			return fmt.Errorf("tls-cert and tls-key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return nil
}

// RefusedCertificate reports whether an error is a server's refusal of the client's certificate.
func RefusedCertificate(err error) bool {
	_, alert, _ := strings.Cut(err.Error(), "remote error: tls:")
	return strings.Contains(alert, "certificate")
}
