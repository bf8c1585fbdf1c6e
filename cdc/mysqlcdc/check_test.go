package mysqlcdc_test

import (
	"context"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc"
)

func TestBadConfig(t *testing.T) {
	t.Parallel()
	const address = "mysql://root:secret@127.0.0.1:0"
	for want, config := range map[string]mysqlcdc.Config{
		"Config.Address":   {Address: "root:secret@tcp(host)/db"},
		"name the tables":  {Address: address},
		"Config.Tables":    {Address: address, Tables: []string{"shop"}},
		"Config.Exclude":   {Address: address + "/db", Exclude: []string{"db."}},
		"Config.ChunkRows": {Address: address + "/db", ChunkRows: -1},
	} {
		_, err := mysqlcdc.NewSource(t.Context(), config)
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "secret")
	}
}

func TestWrongSettings(t *testing.T) {
	t.Parallel()
	d := newDatabaseOn(t, privateMySQL(t, false, "--binlog-format=STATEMENT", "--binlog-do-db=other").URL("mysql"), simple)
	err := d.refusal(mysqlcdc.Config{ServerID: 1})
	for _, fix := range []string{"SET GLOBAL binlog_format = 'ROW'", "add binlog-do-db=" + d.Name, "the server's own"} {
		require.ErrorContains(t, err, fix)
	}
}

func TestBinlogOff(t *testing.T) {
	t.Parallel()
	d := newDatabaseOn(t, privateMySQL(t, false, "--skip-log-bin").URL("mysql"), simple)
	require.ErrorContains(t, d.refusal(mysqlcdc.Config{}), "put log_bin")
	err := d.reader(d.URL.String()).Watch(t.Context(), nil, nil, nil)
	require.ErrorContains(t, err, "put log_bin")
	require.False(t, cdc.IsRetryable(err))
}

func TestGrantsPasswordsAndTLS(t *testing.T) {
	t.Parallel()
	d := newDatabaseOn(t, privateMySQL(t, false).URL("mysql"), simple+"INSERT INTO t VALUES (1, 'a'); CREATE USER app@localhost IDENTIFIED BY 'p@ss/secret'")
	address := *d.URL
	address.User = url.UserPassword("app", "wrong secret")
	err := d.refusal(mysqlcdc.Config{Address: address.String()})
	require.ErrorContains(t, err, "Access denied")
	require.NotContains(t, err.Error(), "secret")
	require.False(t, cdc.IsRetryable(err))

	// The error's own statements are all that it takes.
	address.User = url.UserPassword("app", "p@ss/secret")
	lines := strings.Split(d.refusal(mysqlcdc.Config{Address: address.String()}).Error(), "\n")[1:]
	require.Len(t, lines, 3)
	for _, line := range lines {
		_, fix, _ := strings.Cut(line, ": ")
		d.run(fix)
	}
	for _, query := range []string{"", "tls=preferred"} {
		address.RawQuery = query
		d.run("FLUSH PRIVILEGES") // So caching_sha2_password has to ask for the password again.
		d.follow(mysqlcdc.Config{Address: address.String()}).expect(snapshotOfT...)
	}

	d.needMySQL(80000) // It makes its own certificates.
	d.run("ALTER USER app@localhost REQUIRE SSL")
	address.RawQuery = "tls=skip-verify"
	f := d.follow(mysqlcdc.Config{Address: address.String()})
	f.expect(snapshotOfT...)
	d.run("INSERT INTO t SELECT 1 + i, REPEAT('x', 100) FROM " + numbers(5000))
	f.requireCopyOf(d, "t")
	address.RawQuery = "tls=true"
	err = d.refusal(mysqlcdc.Config{Address: address.String()})
	require.ErrorContains(t, err, "tls-ca")
	require.False(t, cdc.IsRetryable(err))
}

func TestWarningsAtTheStart(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, simple+"CREATE TABLE child (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES t (id) ON DELETE CASCADE)")
	log := d.follow(mysqlcdc.Config{Tables: []string{"child", "typo"}}).catchUp().log.String()
	require.Contains(t, log, "ON DELETE CASCADE")
	require.Contains(t, log, "pattern="+d.Name+".typo")
	require.NotContains(t, d.follow(mysqlcdc.Config{Tables: []string{"t"}}).catchUp().log.String(), "WARN")
	require.NotContains(t, d.followUnlogged(mysqlcdc.Config{}).log.String(), "WARN")
	require.ErrorContains(t, d.refusal(mysqlcdc.Config{Address: d.URL.String() + "_typo"}), "there is no database")
}

func TestAnotherReaderWithOurServerID(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, simple)
	config := mysqlcdc.Config{Address: d.URL.String(), Startup: mysqlcdc.StartLatest(), ServerID: 1000 + rand.Uint32N(1<<20)}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	readers, ctx := errgroup.WithContext(ctx)
	for range 2 {
		source, err := mysqlcdc.NewSource(ctx, config)
		require.NoError(t, err)
		defer source.Close()
		readers.Go(func() error { return cdc.Run(ctx, source, new(journal), cdc.RunConfig{}) })
	}
	require.ErrorContains(t, readers.Wait(), "give each its own")
}
