package mysqlurl_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/internal/conn/mysqlurl"
	"github.com/dimflow/dimflow/internal/conn/mysqlurl/sqldriver"
)

func TestParse(t *testing.T) {
	a, err := mysqlurl.Parse("mysql://app:s3%2Fcr@t@db.example/shop-eu?tls=true&table=rules", "table")
	require.NoError(t, err)
	require.Equal(t, "rules", a.Query.Get("table"))
	require.Equal(t, "mysql://app@db.example:3306/shop-eu", a.String())
	require.NotContains(t, fmt.Sprintf("%v %+v %#v", a, a, a), "s3")

	config := sqldriver.Config(a)
	require.Equal(t, []string{"app", "s3/cr@t", "db.example:3306", "shop-eu", "db.example"},
		[]string{config.User, config.Passwd, config.Addr, config.DBName, config.TLS.ServerName})

	a, err = mysqlurl.Parse("mysql://root@[::1]:3307")
	require.NoError(t, err)
	require.Equal(t, "[::1]:3307", a.Host)
	require.Nil(t, a.TLS)
}

func TestErrorsNameTheCauseAndNotThePassword(t *testing.T) {
	for address, want := range map[string]string{
		"root:secret@tcp(host)/db":                        "has the form",
		"mysql://root:secret%zz@host":                     "%25",
		"mysql://root:1/secret@host":                      "%2F",
		"mysql://root:1?secret@host":                      "%3F",
		"mysql://root:1#secret@host":                      "%23",
		"mysql://host/db":                                 "needs a user",
		"mysql://root:secret@host?ssl=1":                  `unknown parameter "ssl"`,
		"mysql://root:secret@host?tls=yes":                "tls must be",
		"mysql://root:secret@host?tls=false&tls-ca=a":     "contradicts",
		"mysql://root:secret@host?tls=preferred&tls-ca=a": "use tls=true",
		"mysql://root:secret@host?tls-ca=missing.pem":     "missing.pem",
		"mysql://root:secret@host?tls-ca=mysqlurl.go":     "no PEM",
		"mysql://root:secret@host?tls-cert=missing.pem":   "tls-cert and tls-key",
	} {
		_, err := mysqlurl.Parse(address)
		require.ErrorContains(t, err, want, address)
		require.NotContains(t, err.Error(), "secret")
	}
}
