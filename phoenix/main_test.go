package phoenix_test

import (
	"database/sql"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/dimflow/dimflow/internal/store/avatica"
	"github.com/dimflow/dimflow/internal/testenv"
	"github.com/dimflow/dimflow/phoenix"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// schema is a schema of one test's own. It is left behind, as dropping takes as
// long as making, and the servers' data is wiped after a run.
type schema struct {
	server    *url.URL
	name      string
	zookeeper string // of the server's HBase
	isDirect  bool   // its stores are given that
}

func newSchema(server *url.URL) schema {
	return schema{server: server, name: strings.ToUpper(testenv.Name("test")), zookeeper: testenv.ZooKeeperOf(server)}
}

// direct returns the same schema, for stores that go straight to HBase.
func (s schema) direct() schema { s.isDirect = true; return s }

// at returns the same schema through another Query Server or a proxy.
func (s schema) at(server *url.URL) schema { s.server = server; return s }

func (s schema) open(t testing.TB, config phoenix.Config) *phoenix.Store {
	t.Helper()
	address := *s.server
	address.Path = "/" + strings.ToLower(s.name)
	if s.isDirect {
		address.RawQuery = "zookeeper=" + s.zookeeper
	}
	store, err := phoenix.Open(address.String(), config)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, store.Close()) })
	return store
}

func (s schema) db(t testing.TB) *sql.DB {
	db := sql.OpenDB(avatica.NewConnector(avatica.Config{URL: "http://" + s.server.Host}))
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	return db
}

// exec runs statements, in which $ stands for the schema.
func (s schema) exec(t testing.TB, statements ...string) {
	t.Helper()
	db := s.db(t)
	for _, statement := range statements {
		_, err := db.ExecContext(avatica.WithTimeout(t.Context(), patience), s.sql(statement))
		require.NoError(t, err, statement)
	}
}

func (s schema) sql(statement string) string { return strings.ReplaceAll(statement, "$", s.name) }

const patience = 3 * time.Minute
