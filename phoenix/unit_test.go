package phoenix

import (
	"errors"
	"io"
	"net"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/internal/store/avatica"
	"github.com/dimflow/dimflow/internal/store/hbase"
	"github.com/dimflow/dimflow/internal/store/sqlstore"
)

func TestAddresses(t *testing.T) {
	for address, want := range map[string][2]string{
		"phoenix://pqs":                                  {"http://pqs:8765", "EDU_REALTIME"},
		"phoenix://pqs:1/dim/":                           {"http://pqs:1", "DIM"},
		"phoenix://[::1]/default":                        {"http://[::1]:8765", ""},
		"phoenix://u:p@w@pqs?tls=true&path=/gateway/pqs": {"https://pqs:8765/gateway/pqs", "EDU_REALTIME"},
	} {
		site, err := parseAddress(address, nil)
		require.NoError(t, err, address)
		config, err := Config{Schema: site.schema}.resolve()
		require.NoError(t, err, address)
		assert.Equal(t, want, [2]string{site.server.URL, config.Schema})
		assert.Nil(t, site.cluster.Quorum)
	}
	for parameter, root := range map[string]string{"zk1:2,zk2:2": "", "zk1,zk2:2/a/b": "/a/b", "zk1,zk2:2:/hbase-unsecure": "/hbase-unsecure"} {
		site, err := parseAddress("phoenix://ann@pqs?zookeeper="+parameter, nil)
		require.NoError(t, err, parameter)
		assert.Equal(t, hbase.Config{Quorum: []string{"zk1:2", "zk2:2"}, Root: root, User: "ann"}, site.cluster)
	}
}

func TestBadAddressesAndConfigs(t *testing.T) {
	for address, want := range map[string]string{
		"jdbc:phoenix:zk1,zk2:2181;password=secret": "that of a Query Server",
		"phoenix://u:secret@zk1,zk2:2181":           "ZooKeeper",
		"http://u:secret@pqs:8765":                  "of the form",
		"phoenix://u:1/secret@pqs":                  "%2F",
		"phoenix://u:1?secret@pqs":                  "%3F",
		"phoenix://u:1#secret@pqs":                  "%23",
		"phoenix://u:secret%zz@pqs":                 "%25",
		"phoenix:///DIM":                            "of the form",
		"phoenix://u:secret@pqs/A-B":                "only letters",
		"phoenix://u:secret@pqs/system":             "Phoenix's own",
		"phoenix://u:secret@pqs?ssl=true":           `unknown parameter "ssl"`,
		"phoenix://u:secret@pqs?tls=yes":            "tls must be",
		"phoenix://u:secret@pqs?zookeeper=":         "zk1:2181,zk2:2181",
		"phoenix://u:secret@pqs?zookeeper=zk:port":  "zk1:2181,zk2:2181",
		"phoenix://pqs?tls=false&tls-ca=a":          "contradicts",
		"phoenix://pqs?tls=skip-verify&tls-ca=a":    "use tls=true",
		"phoenix://pqs?tls-ca=doc.go":               "no PEM",
		"phoenix://pqs?tls-cert=absent.pem":         "absent.pem",
	} {
		_, err := Open(address, Config{})
		require.ErrorContains(t, err, want, address)
		assert.NotContains(t, err.Error(), "secret")
	}
	for want, config := range map[string]Config{"Timeout": {Timeout: -1}, "Writers": {Writers: -1}, "CommitRows": {CommitRows: 1e6}} {
		_, err := Open("phoenix://pqs", config)
		assert.ErrorContains(t, err, want)
	}
	_, err := NewStore(nil, Config{})
	assert.ErrorContains(t, err, "db is nil")
}

func TestOptions(t *testing.T) {
	for text, want := range map[string]string{
		"  ":                                  "",
		"salt_buckets = 4 versions='1',":      "SALT_BUCKETS=4, VERSIONS=1",
		"compression=gz,store_nulls=true":     "COMPRESSION='GZ', STORE_NULLS=TRUE",
		`A.TTL='FOREVER' "hbase.x.y"='it''s'`: `A.TTL=2147483647, "hbase.x.y"='it''s'`,
		"TTL=9 split on('a', 'b)')":           "TTL=9 SPLIT ON ('a', 'b)')",
	} {
		got, err := parseOptions(text)
		assert.NoError(t, err, text)
		assert.Equal(t, want, got)
	}
	for text, want := range map[string]string{
		"SALT_BUCKET=4":                 "check its spelling",
		"SALT_BUCKETS=257":              "0 to 256",
		"VERSIONS=many":                 "whole number",
		"COMPRESSION='NOPE'":            "one of NONE, GZ",
		"IMMUTABLE_ROWS=true":           "take out",
		"VERSIONS=1; DROP TABLE T":      `from "; DROP`,
		"VERSIONS=1 -- why":             "cannot read",
		`SCHEMA_VERSION='a\', TTL=1 --`: "cannot read",
		"SPLIT ON ('a') VERSIONS=1":     "cannot read",
		strings.Repeat("TTL=1,", 20e3):  "longer than",
	} {
		_, err := parseOptions(text)
		assert.ErrorContains(t, err, want)
	}
}

// FuzzOptions checks that what is written out reads back the same.
func FuzzOptions(f *testing.F) {
	f.Add(`salt_buckets=4, A.compression=gz "a.b"='c''d' SPLIT ON ('a','m')`)
	f.Fuzz(func(t *testing.T, text string) {
		once, err := parseOptions(text)
		if err != nil || len(once) > maxOptionsBytes {
			return
		}
		twice, err := parseOptions(once)
		require.NoError(t, err)
		require.Equal(t, once, twice)
	})
}

func TestClassify(t *testing.T) {
	server := func(text string) error { return avatica.ServerError(text) }
	for _, test := range []struct {
		err   error
		class sqlstore.Class
		text  string
	}{
		{server("RuntimeException: ERROR 1106 (XCL06): Exception while executing batch. -> ERROR 218 (23018): Constraint violation. secret"),
			sqlstore.BadRow, "ERROR 218 (23018): Constraint violation"},
		{server("ERROR 732 (LIM03): The Phoenix Column size is bigger than maximum HBase client key value allowed size. Rowkey: secret ERROR 1012 (42M03): x"),
			sqlstore.BadRow, "ERROR 732"},
		{server("ERROR 1012 (42M03): Table undefined. tableName=S.T -> more"), sqlstore.NoTable, "Table undefined, tableName=S.T"},
		{server("ERROR 301 (23000): Concurrent modification to table."), sqlstore.Race, "301"},
		{server("ERROR 1121 (XCL21): Write to the index failed."), sqlstore.Passing, "indexes"},
		{server("ERROR 999 (50M01): Unable to allocate enough memory."), sqlstore.Passing, "memory"},
		{server("ERROR 2006 (INT08): Incompatible jars detected between client and server. Failed after attempts=3"), sqlstore.Passing, "HBase is up"},
		{server("ERROR 2006 (INT08): Incompatible jars detected between client and server."), sqlstore.Fatal, "2006"},
		{server("ERROR 6000 (TIM01): Operation timed out."), sqlstore.Passing, "HBase is up"},
		{server("ERROR 726 (43M10):  Inconsistent namespace mapping properties."), sqlstore.Fatal, "isNamespaceMappingEnabled"},
		{server("ERROR 101 (08000): Unexpected IO exception. AccessDeniedException: row 'secret'"), sqlstore.Fatal, "grant"},
		{server("CommitException: RetriesExhaustedException: Failed after attempts=3: row 'secret'"), sqlstore.Passing, "Failed after attempts"},
		{server("CommitException: IllegalArgumentException: Row length 32768 is > 32767"), sqlstore.BadRow, "Row length"},
		{server("NamespaceExistException: S"), sqlstore.Race, "NamespaceExistException"},
		{server("ERROR 1111 (XCL11): Connectioin is closed."), sqlstore.Passing, "1111"},
		{server("ERROR 915 (43M26): Stale metadata cache exception"), sqlstore.Passing, "915"},
		{errors.New("error unmarshaling wire message: proto: cannot parse invalid wire-format data"), sqlstore.Passing, "gateway"},
		{errors.New("error getting wrapped response from wire message: unable to create response"), sqlstore.Passing, "gateway"},
		{errors.New("An error was encountered while processing your request: User is not authenticated"), sqlstore.Fatal, "login"},
		{server("secret"), sqlstore.Passing, "its log"},
		// Another driver gives only text, and the standard library's errors.
		{errors.New("An error was encountered: ERROR 504 (42703): Undefined column. columnName=S.T.C"), sqlstore.NoColumn, "columnName=S.T.C"},
		{&url.Error{Op: "Post", URL: "http://u:secret@pqs/?avaticaPassword=secret", Err: io.EOF}, sqlstore.Passing, "EOF"},
		{&net.OpError{Op: "dial", Err: errors.New("refused")}, sqlstore.Passing, "refused"},
		{errors.New("sql: database is closed"), sqlstore.Fatal, "closed"},
	} {
		fault := new(dialect).Classify(test.err)
		assert.Equal(t, test.class, fault.Class, test.err)
		assert.ErrorContains(t, fault, test.text)
		assert.NotContains(t, fault.Error(), "secret")
	}
}

func TestGate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g gate
		start := time.Now()
		g.hold(commitGap)
		time.AfterFunc(time.Millisecond, func() { g.hold(time.Minute); g.hold(commitGap) })
		require.NoError(t, g.wait(t.Context()))
		assert.Equal(t, time.Minute+time.Millisecond, time.Since(start), "a hold that starts during a wait counts, and a shorter one does not end it")
	})
}
