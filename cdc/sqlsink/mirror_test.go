package sqlsink_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"io"
	"log"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/cdc/mysqlcdc"
	"github.com/dimflow/dimflow/cdc/sqlsink"
	"github.com/dimflow/dimflow/internal/testenv"
)

func ExampleMirror() {
	ctx := context.Background()
	db, err := sql.Open("mysql", "root@tcp(localhost:3306)/copy")
	if err != nil {
		log.Fatal(err)
	}
	source, err := mysqlcdc.NewSource(ctx, mysqlcdc.Config{Address: "mysql://root@localhost:3306/shop"})
	if err != nil {
		log.Fatal(err)
	}
	mirror, err := sqlsink.NewMirror(ctx, sqlsink.MirrorConfig{DB: db, Snapshot: source.Snapshot})
	if err != nil {
		log.Fatal(err)
	}
	defer source.Close()
	defer mirror.Close()
	source.Select(mirror.Selection())
	if err := cdc.Run(ctx, source, mirror, cdc.RunConfig{}); err != nil {
		log.Print(err)
	}
}

func openMirror(t *testing.T, config sqlsink.MirrorConfig) *sqlsink.Mirror {
	mirror, err := sqlsink.NewMirror(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(func() { _ = mirror.Close() })
	return mirror
}

// mirrored has a collation that no server knows, and a key that needs a prefix.
var mirrored = &cdc.Table{Database: "shop", Name: "t", Key: []int{0}, Columns: []cdc.Column{
	{Name: "k", Type: cdc.TypeText, Charset: "utf8mb4", Collation: "utf8mb4_future_ci", NotNull: true},
}}

func mirroredChanges(op cdc.Op, keys ...string) (changes []cdc.Change) {
	for _, key := range keys {
		changes = append(changes, cdc.Change{Op: op, Table: mirrored, After: cdc.NewRow(mirrored, cdc.Text(key))})
	}
	return changes
}

func mirroredKeys(t *testing.T, db testenv.Database) (keys string) {
	require.NoError(t, db.QueryRow("SELECT GROUP_CONCAT(k ORDER BY k) FROM t").Scan(&keys))
	return keys
}

func TestMirrorRefusesSingleRows(t *testing.T) {
	db := testenv.NewDatabase(t, testenv.MySQL(t))
	mirror := openMirror(t, sqlsink.MirrorConfig{DB: db.DB})
	require.NoError(t, mirror.Write(t.Context(), mirroredChanges(cdc.OpInsert, "a", "A")))
	testenv.Exec(t, db.DB, `CREATE TRIGGER picky BEFORE INSERT ON t FOR EACH ROW
		IF NEW.k = 'secret' THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'no secret'; END IF`)
	var rejects cdc.Rejects
	require.ErrorAs(t, mirror.Write(t.Context(), mirroredChanges(cdc.OpInsert, `b\'`, "secret", "c")), &rejects)
	assert.Len(t, rejects, 1)
	assert.NotContains(t, rejects.Error(), "secret")
	assert.Equal(t, `A,a,b\',c`, mirroredKeys(t, db))
	assert.EqualValues(t, 4, mirror.Stats().Rows)
}

func TestMirrorRebuildOutlivesARestart(t *testing.T) {
	db, requests := testenv.NewDatabase(t, testenv.MySQL(t)), 0
	swap := cdc.Change{Op: cdc.OpSchema, Table: mirrored, Schema: &cdc.SchemaChange{Action: cdc.AlterTable, Old: &cdc.Table{Database: "shop", Name: "_t_new"}}}
	changes := append(mirroredChanges(cdc.OpInsert, "old"), swap)
	assert.ErrorContains(t, openMirror(t, sqlsink.MirrorConfig{DB: db.DB}).Write(t.Context(), changes), "set MirrorConfig.Snapshot")

	config := sqlsink.MirrorConfig{DB: db.DB, Snapshot: func(string, string) error { requests++; return nil }}
	require.NoError(t, openMirror(t, config).Write(t.Context(), changes))
	requests = 0
	mirror := openMirror(t, config)
	assert.Equal(t, 1, requests)
	require.NoError(t, mirror.Write(t.Context(), append([]cdc.Change{{Op: cdc.OpSnapshotStart, Table: mirrored}}, mirroredChanges(cdc.OpRead, "new")...)))
	assert.Equal(t, "old", mirroredKeys(t, db))
	require.NoError(t, mirror.Write(t.Context(), []cdc.Change{{Op: cdc.OpSnapshotEnd, Table: mirrored}}))
	assert.Equal(t, "new", mirroredKeys(t, db))
	openMirror(t, config)
	assert.Equal(t, 1, requests)
}

// snapshotOf returns a whole snapshot, with other changes in its middle.
func snapshotOf(keys []string, meanwhile ...cdc.Change) []cdc.Change {
	return slices.Concat([]cdc.Change{{Op: cdc.OpSnapshotStart, Table: mirrored}}, mirroredChanges(cdc.OpRead, keys...), meanwhile,
		[]cdc.Change{{Op: cdc.OpSnapshotEnd, Table: mirrored}})
}

func TestMirrorDebouncesRebuildsAndFollowsTheStreamMeanwhile(t *testing.T) {
	db, requests := testenv.NewDatabase(t, testenv.MySQL(t)), 0
	config := sqlsink.MirrorConfig{DB: db.DB, Snapshot: func(string, string) error { requests++; return nil }}
	mirror, cascade := openMirror(t, config), cdc.Change{Op: cdc.OpUnlogged, Table: mirrored, Unlogged: &cdc.Unlogged{Cause: "a cascade"}}
	write := func(changes ...cdc.Change) { require.NoError(t, mirror.Write(t.Context(), changes)) }

	write(append(mirroredChanges(cdc.OpInsert, "gone", "kept"), cascade, cascade)...)
	write(cascade)
	assert.Equal(t, 1, requests, "a snapshot is left to end")
	snapshot := snapshotOf([]string{"kept"}, mirroredChanges(cdc.OpInsert, "new")...)
	write(snapshot[:3]...)
	assert.Equal(t, "gone,kept,new", mirroredKeys(t, db))
	write(snapshot[3:]...)
	assert.Equal(t, "kept,new", mirroredKeys(t, db))
	assert.Equal(t, 2, requests, "it may have read too early")

	for rounds := requests; rounds == requests; rounds++ {
		require.Less(t, rounds, 50, "rebuilds in a row never rest")
		write(snapshotOf([]string{"kept"}, cascade)...)
	}
	rested := requests
	require.Eventually(t, func() bool { return assert.NoError(t, mirror.Flush(t.Context())) && requests > rested }, time.Minute, 20*time.Millisecond)

	requests = 0
	openMirror(t, config)
	assert.Equal(t, 1, requests, "what is owed outlives the mirror")
}

// lossyConn loses the answer to a COMMIT, as a connection that breaks at that moment does.
type lossyConn struct {
	driver.Conn
	lose *atomic.Bool
}

func (c lossyConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	result, err := c.Conn.(driver.ExecerContext).ExecContext(ctx, query, args)
	if query == "COMMIT" && c.lose.Swap(false) {
		return nil, io.ErrUnexpectedEOF
	}
	return result, err
}

type lossyConnector struct {
	driver.Connector
	lose *atomic.Bool
}

func (c lossyConnector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	return lossyConn{conn, c.lose}, err
}

func TestMirrorAddsNoRowsWhenACommitsAnswerIsLost(t *testing.T) {
	db, lose := testenv.NewDatabase(t, testenv.MySQL(t)), new(atomic.Bool)
	login := mysql.NewConfig()
	login.Net, login.Addr, login.User, login.DBName = "tcp", db.URL.Host, db.URL.User.Username(), db.Name
	login.Passwd, _ = db.URL.User.Password()
	connector, err := mysql.NewConnector(login)
	require.NoError(t, err)
	lossy := sql.OpenDB(lossyConnector{connector, lose})
	t.Cleanup(func() { _ = lossy.Close() })

	mirror, keyless := openMirror(t, sqlsink.MirrorConfig{DB: lossy}), &cdc.Table{Database: "shop", Name: "t", Columns: mirrored.Columns}
	for _, lost := range []bool{false, true, false} {
		lose.Store(lost)
		require.NoError(t, mirror.Write(t.Context(), []cdc.Change{{Op: cdc.OpInsert, Table: keyless, After: cdc.NewRow(keyless, cdc.Text("a"))}}))
		require.False(t, lose.Load())
	}
	assert.Equal(t, "a,a,a", mirroredKeys(t, db))
}

func TestMirrorIsFencedFromDDLToo(t *testing.T) {
	db := testenv.NewDatabase(t, testenv.MySQL(t))
	first, second := openMirror(t, sqlsink.MirrorConfig{DB: db.DB}), openMirror(t, sqlsink.MirrorConfig{DB: db.DB})
	require.NoError(t, first.Write(t.Context(), mirroredChanges(cdc.OpInsert, "a")))
	require.NoError(t, second.Write(t.Context(), mirroredChanges(cdc.OpInsert, "b")))
	require.ErrorIs(t, first.Write(t.Context(), []cdc.Change{{Op: cdc.OpTruncate, Table: mirrored}}), dim.ErrFenced)

	beside := openMirror(t, sqlsink.MirrorConfig{DB: db.DB, Rename: map[string]string{"t": "other"}})
	require.NoError(t, beside.Write(t.Context(), mirroredChanges(cdc.OpInsert, "x")))
	require.NoError(t, second.Write(t.Context(), mirroredChanges(cdc.OpInsert, "c")))
	assert.Equal(t, "a,b,c", mirroredKeys(t, db))
}

func TestMirrorNeverWritesToItsSource(t *testing.T) {
	db := testenv.NewDatabase(t, testenv.MySQL(t))
	testenv.Exec(t, db.DB, "CREATE TABLE t (k TEXT); INSERT INTO t VALUES ('kept')")
	proxied := testenv.OpenMySQL(t, testenv.NewProxy(t, db.URL).URL)
	for _, source := range []*sql.DB{nil, proxied} {
		mirror := openMirror(t, sqlsink.MirrorConfig{DB: db.DB, Source: source})
		assert.False(t, mirror.Selection().Tables(db.Name, "t"))
		require.NoError(t, mirror.Write(t.Context(), []cdc.Change{{Op: cdc.OpTruncate, Table: &cdc.Table{Database: db.Name, Name: "t"}}}))
	}
	assert.Equal(t, "kept", mirroredKeys(t, db))

	other := testenv.OpenMySQL(t, testenv.Private(t).Start("mysql").URL("mysql"))
	assert.True(t, openMirror(t, sqlsink.MirrorConfig{DB: db.DB, Source: other}).Selection().Tables(db.Name, "t"))
}

func TestMirrorConfigIsChecked(t *testing.T) {
	for field, config := range map[string]sqlsink.MirrorConfig{
		"DB":      {},
		"Timeout": {DB: new(sql.DB), Timeout: -1},
		"Rename":  {DB: new(sql.DB), Rename: map[string]string{"a": ""}},
		"Keys":    {DB: new(sql.DB), Keys: map[string][]string{"a": nil}},
	} {
		_, err := sqlsink.NewMirror(t.Context(), config)
		assert.ErrorContains(t, err, "MirrorConfig."+field)
	}
}
