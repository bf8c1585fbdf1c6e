package mysqlcdc_test

import (
	"database/sql"
	"net/url"
	"testing"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc"
	"github.com/dimflow/dimflow/internal/conn/mysqlurl"
	"github.com/dimflow/dimflow/internal/conn/mysqlurl/sqldriver"
	"github.com/dimflow/dimflow/internal/testenv"
)

func TestAnAuthorityAndAClientCertificate(t *testing.T) {
	t.Parallel()
	newDatabase(t, "").needMySQL(80000)
	ours, other := testenv.Certificate(t), testenv.Certificate(t)
	server := privateMySQL(t, false, "--ssl-ca="+ours, "--ssl-cert="+ours, "--ssl-key="+ours).URL("mysql")
	d := newDatabaseOn(t, server, simple+"INSERT INTO t VALUES (1, 'a'); "+
		"CREATE USER app@localhost IDENTIFIED BY 'secret' REQUIRE X509; GRANT ALL ON *.* TO app@localhost")
	address := func(query string) string {
		u := *d.URL
		u.User, u.RawQuery = url.UserPassword("app", "secret"), query
		return u.String()
	}
	trust, identity := "tls-ca="+ours, "&tls-cert="+ours+"&tls-key="+ours

	f := d.follow(mysqlcdc.Config{Address: address(trust + identity)})
	f.expect(snapshotOfT...)
	d.run("INSERT INTO t VALUES (2, 'b')")
	f.expect("insert t id=2,v=b")

	// The stores take the same address, through go-sql-driver.
	parsed, err := mysqlurl.Parse(address(trust + identity))
	require.NoError(t, err)
	connector, err := mysql.NewConnector(sqldriver.Config(parsed))
	require.NoError(t, err)
	db := sql.OpenDB(connector)
	defer db.Close()
	require.NoError(t, db.PingContext(t.Context()))

	for query, want := range map[string]string{
		trust:                        "Access denied",
		"tls-ca=" + other + identity: "tls-ca",
		trust + identity + "&tls-server-name=other":        "tls-server-name",
		trust + "&tls-cert=" + other + "&tls-key=" + other: "the server refused our certificate",
	} {
		// The server's reset can overtake its alert, and then looks like an outage.
		err := cdc.RetryPolicy{Limit: patience}.Do(t.Context(), nil, "connect", func() error {
			return d.refusal(mysqlcdc.Config{Address: address(query)})
		})
		assert.ErrorContains(t, err, want, query)
	}
}
