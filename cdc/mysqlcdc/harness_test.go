package mysqlcdc_test

import (
	"bytes"
	"context"
	"database/sql"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc"
	"github.com/dimflow/dimflow/internal/testenv"
)

const patience = 90 * time.Second

// database is a test's own, with shorthands.
type database struct {
	testenv.Database
	t testing.TB
}

func newDatabase(t testing.TB, setup string) database {
	t.Helper()
	return newDatabaseOn(t, testenv.MySQL(t), setup)
}

func newDatabaseOn(t testing.TB, server *url.URL, setup string) database {
	t.Helper()
	d := database{testenv.NewDatabase(t, server), t}
	if setup != "" {
		d.run(setup)
	}
	return d
}

func (d database) run(script string) { d.t.Helper(); testenv.Exec(d.t, d.DB, script) }

// runApart runs a script in a session that nothing else will use.
func (d database) runApart(script string) {
	d.t.Helper()
	db := testenv.OpenMySQL(d.t, d.URL)
	testenv.Exec(d.t, db, script)
	require.NoError(d.t, db.Close())
}

func (d database) rows(query string) [][]string {
	d.t.Helper()
	result, err := d.Query(query)
	require.NoError(d.t, err, query)
	defer result.Close()
	columns, err := result.Columns()
	require.NoError(d.t, err)
	var rows [][]string
	for result.Next() {
		cells, into := make([]sql.NullString, len(columns)), make([]any, len(columns))
		for i := range cells {
			into[i] = &cells[i]
		}
		require.NoError(d.t, result.Scan(into...))
		row := make([]string, len(cells))
		for i, cell := range cells {
			if row[i] = cell.String; !cell.Valid {
				row[i] = "NULL"
			}
		}
		rows = append(rows, row)
	}
	require.NoError(d.t, result.Err())
	return rows
}

func (d database) value(query string) string { d.t.Helper(); return d.rows(query)[0][0] }

// table returns a table's rows as sorted lines.
func (d database) table(name string) []string {
	d.t.Helper()
	var lines []string
	for _, row := range d.rows("SELECT * FROM " + name) {
		lines = append(lines, strings.Join(row, ","))
	}
	slices.Sort(lines)
	return lines
}

func (d database) isMariaDB() bool { return strings.Contains(d.value("SELECT VERSION()"), "MariaDB") }

// isAtLeast reports whether the server is MySQL of some version, such as 80400, or later.
func (d database) isAtLeast(version int) bool {
	var major, minor, patch int
	_, err := fmt.Sscanf(d.value("SELECT VERSION()"), "%d.%d.%d", &major, &minor, &patch)
	require.NoError(d.t, err)
	return !d.isMariaDB() && major*10000+minor*100+patch >= version
}

func (d database) needMySQL(version int) {
	d.t.Helper()
	if !d.isAtLeast(version) {
		d.t.Skipf("needs MySQL %d", version)
	}
}

// end returns the binlog's end as FILE:POSITION.
func (d database) end() string {
	statement := "SHOW MASTER STATUS"
	if d.isAtLeast(80200) {
		statement = "SHOW BINARY LOG STATUS"
	}
	return strings.Join(d.rows(statement)[0][:2], ":")
}

// purgeBefore deletes the binlogs that are older than a file.
func (d database) purgeBefore(file string) {
	d.t.Helper()
	require.Eventually(d.t, func() bool { // A file stays while a reader's thread has it open.
		_, _ = d.Exec("PURGE BINARY LOGS TO '" + file + "'")
		return d.value("SHOW BINARY LOGS") == file
	}, patience, 50*time.Millisecond)
}

// purge starts a new binlog, and deletes all the others.
func (d database) purge() {
	d.t.Helper()
	d.run("FLUSH BINARY LOGS")
	file, _, _ := strings.Cut(d.end(), ":")
	d.purgeBefore(file)
}

// numbers is SQL for a table "n" whose column i counts from 1.
func numbers(count int) string {
	const digits = "(SELECT 0 d UNION ALL SELECT 1 UNION ALL SELECT 2 UNION ALL SELECT 3 UNION ALL SELECT 4 UNION ALL " +
		"SELECT 5 UNION ALL SELECT 6 UNION ALL SELECT 7 UNION ALL SELECT 8 UNION ALL SELECT 9)"
	sum, tables := "1", []string{}
	for scale := 1; scale < count || scale == 1; scale *= 10 {
		sum += fmt.Sprintf(" + %d * d%[1]d.d", scale)
		tables = append(tables, fmt.Sprintf("%s d%d", digits, scale))
	}
	return fmt.Sprintf("(SELECT %s AS i FROM %s WHERE %[1]s <= %[3]d) n", sum, strings.Join(tables, ", "), count)
}

// privateMySQL starts a small server of the test's own.
func privateMySQL(t testing.TB, gtids bool, flags ...string) *testenv.Servers {
	t.Helper()
	flags = append([]string{
		"--performance-schema=OFF", "--innodb-buffer-pool-size=32M", "--innodb-flush-log-at-trx-commit=2",
		"--sync-binlog=0", "--innodb-doublewrite=0",
	}, flags...)
	mode := map[bool]string{false: "OFF", true: "ON"}[gtids] // MariaDB always has them, and ignores this.
	flags = append(flags, "--loose-gtid-mode="+mode, "--loose-enforce-gtid-consistency="+mode)
	return testenv.Private(t, "MYSQL_FLAGS="+strings.Join(flags, " ")).Start("mysql")
}

// withAndWithoutGTIDs runs a test on two servers of its own.
func withAndWithoutGTIDs(t *testing.T, test func(t *testing.T, servers *testenv.Servers)) {
	t.Helper()
	for name, gtids := range map[string]bool{"gtids": true, "positions": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, privateMySQL(t, gtids))
		})
	}
}

// memoryStore keeps a checkpoint.
type memoryStore struct {
	data  []byte
	saves int
}

func (s *memoryStore) Load(context.Context) ([]byte, error) { return s.data, nil }

func (s *memoryStore) Save(_ context.Context, data []byte) error {
	s.data, s.saves = data, s.saves+1
	return nil
}

// logBuffer collects a log.
type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// follower reads a source on the test's goroutine, and keeps a copy of the tables.
type follower struct {
	*mysqlcdc.Source
	t       testing.TB
	config  mysqlcdc.Config
	store   *memoryStore
	log     logBuffer
	replica replica
	changes []cdc.Change // since the last take

	selection *cdc.Selection // for Next's context
}

func (d database) follow(config mysqlcdc.Config) *follower {
	d.t.Helper()
	f := &follower{t: d.t, config: config, store: new(memoryStore), replica: replica{}}
	if config.Address == "" {
		f.config.Address = d.URL.String()
	}
	if config.Checkpoints == nil {
		f.config.Checkpoints = f.store
	}
	f.config.Retry.MinDelay, f.config.Retry.MaxDelay = 5*time.Millisecond, 200*time.Millisecond
	f.config.Logger = slog.New(slog.NewTextHandler(&f.log, nil))
	f.open()
	d.t.Cleanup(func() {
		f.stop()
		if d.t.Failed() {
			d.t.Logf("%.4000s", f.log.String())
		}
	})
	return f
}

func (f *follower) open() {
	f.t.Helper()
	source, err := mysqlcdc.NewSource(f.t.Context(), f.config)
	require.NoError(f.t, err)
	f.Source = source
}

func (f *follower) stop()    { f.t.Helper(); require.NoError(f.t, f.Close()) }
func (f *follower) restart() { f.t.Helper(); f.stop(); f.open() }

// crash restarts from what had been saved, without the save that Close makes.
func (f *follower) crash() {
	f.t.Helper()
	saved := f.store.data
	f.stop()
	f.store.data = saved
	f.open()
}

// read takes a batch, and does not commit it.
func (f *follower) read() (cdc.Batch, error) {
	ctx, cancel := context.WithTimeout(f.t.Context(), patience)
	defer cancel()
	batch, err := f.Next(cdc.WithSelection(ctx, f.selection))
	f.changes = append(f.changes, batch.Changes...)
	for i := range batch.Changes {
		f.replica.apply(&batch.Changes[i])
	}
	return batch, err
}

func (f *follower) commit() { f.t.Helper(); require.NoError(f.t, f.Commit(f.t.Context())) }

// until reads and commits up to the first batch that meets a condition.
func (f *follower) until(done func(cdc.Batch) bool) {
	f.t.Helper()
	for deadline := time.Now().Add(2 * patience); ; {
		batch, err := f.read()
		require.NoError(f.t, err)
		f.commit()
		if done(batch) {
			return
		}
		require.True(f.t, time.Now().Before(deadline), "the source did not get there")
	}
}

func has(op cdc.Op) func(cdc.Batch) bool {
	return func(b cdc.Batch) bool {
		return slices.ContainsFunc(b.Changes, func(c cdc.Change) bool { return c.Op == op })
	}
}

// catchUp reads all that there is now.
func (f *follower) catchUp() *follower {
	f.t.Helper()
	now := time.Now()
	f.Hurry()
	f.until(func(b cdc.Batch) bool { return b.CurrentAt.After(now) })
	return f
}

// failure reads up to the source's error.
func (f *follower) failure() error {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); f.commit() {
		if _, err := f.read(); err != nil {
			return err
		}
	}
	return nil
}

func (f *follower) toEOF() *follower {
	f.t.Helper()
	require.Equal(f.t, io.EOF, f.failure())
	return f
}

// take returns the changes since the last take, in words.
func (f *follower) take() []string {
	var lines []string
	for _, c := range f.changes {
		line := c.Op.String() + " " + c.Table.Name
		if c.Op.IsRow() {
			line += " " + words(c.Row())
		}
		lines = append(lines, line)
	}
	f.changes = nil
	return lines
}

// expect catches up, and checks the changes since the last take.
func (f *follower) expect(lines ...string) {
	f.t.Helper()
	require.Equal(f.t, lines, f.catchUp().take())
}

func (f *follower) count(op cdc.Op) (n int) {
	for _, c := range f.changes {
		if c.Op == op {
			n++
		}
	}
	return n
}

// requireCopyOf catches up, and compares the copy with some tables.
func (f *follower) requireCopyOf(d database, tables ...string) {
	f.t.Helper()
	f.catchUp()
	for _, table := range tables {
		require.Equal(f.t, d.table(table), f.replica.table(table), table)
	}
}

func words(row cdc.Row) string {
	var parts []string
	for name, v := range row.All() {
		parts = append(parts, name+"="+cell(v))
	}
	return strings.Join(parts, ",")
}

func cell(v cdc.Value) string {
	if v.Kind() <= cdc.KindNull {
		return strings.ToUpper(v.Kind().String())
	}
	return v.String()
}

// replica replays changes as a sink would: it upserts by key, and merges partial images.
type replica map[string]*replicaTable

type replicaTable struct {
	layout *cdc.Table
	rows   map[string]map[string]cdc.Value
}

func (r replica) apply(c *cdc.Change) {
	if c.Op == cdc.OpSchema && c.Schema.Old != nil && c.Schema.Old.Name != c.Table.Name {
		r[c.Table.Name] = r[c.Schema.Old.Name]
		delete(r, c.Schema.Old.Name)
	}
	if r[c.Table.Name] == nil || c.Op == cdc.OpTruncate || c.Op == cdc.OpSnapshotStart && len(c.Table.Key) == 0 {
		r[c.Table.Name] = &replicaTable{rows: map[string]map[string]cdc.Value{}}
	}
	t := r[c.Table.Name]
	t.layout = c.Table
	if !c.Op.IsRow() {
		return
	}
	key := func(row map[string]cdc.Value) (text string) {
		for _, i := range c.Table.Key {
			text += row[c.Table.Columns[i].Name].String() + "\x00"
		}
		if len(c.Table.Key) == 0 {
			return row[c.Table.Columns[0].Name].String()
		}
		return text
	}
	row := maps.Collect(c.Before.All())
	if !c.Before.IsZero() {
		old := key(row)
		maps.Copy(row, t.rows[old])
		delete(t.rows, old)
	}
	if c.Op != cdc.OpDelete {
		maps.Insert(row, c.After.All())
		if t.rows[key(row)] == nil || c.Op != cdc.OpUpdate {
			t.rows[key(row)] = row
		}
		maps.Copy(t.rows[key(row)], row)
	}
}

func (r replica) table(name string) (lines []string) {
	if r[name] == nil {
		return nil
	}
	for _, row := range r[name].rows {
		var cells []string
		for _, column := range r[name].layout.Columns {
			v, ok := row[column.Name]
			if !ok && !column.NotNull && strings.HasPrefix(column.Name, "added") {
				v = cdc.Null()
			}
			cells = append(cells, cell(v))
		}
		lines = append(lines, strings.Join(cells, ","))
	}
	slices.Sort(lines)
	return lines
}
