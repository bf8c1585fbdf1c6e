package dimjoin_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/cdctest"
	"github.com/dimflow/dimflow/cdc/mysqlcdc"
	"github.com/dimflow/dimflow/dimcache/dimjoin"
	"github.com/dimflow/dimflow/internal/testenv"
)

// site is a database, and the state of a join as of the commit.
type site struct {
	t      *testing.T
	db     testenv.Database
	state  string
	query  string
	config dimjoin.Config

	opened   string                    // is run once the join and its source are open
	interval time.Duration             // between checkpoints
	memory   int                       // if not 0, the most bytes of rows to keep in it
	before   func(*dimjoin.AsOf) error // is called before each write to the output
	stats    dimjoin.Stats             // of the last run
}

const shopTables = `
CREATE TABLE cities (id INT PRIMARY KEY);
CREATE TABLE users (id INT PRIMARY KEY, level INT DEFAULT 50, name VARCHAR(20), city_id INT);
CREATE TABLE orders (id INT PRIMARY KEY AUTO_INCREMENT, user_id INT DEFAULT 2, note VARCHAR(20));
INSERT INTO cities VALUES (7), (8);
INSERT INTO users VALUES (1, 1, 'Ann', 7), (2, 1, 'Bo', 8);
INSERT INTO orders (user_id) VALUES (1);`

// newShop has taken the first snapshot.
func newShop(t *testing.T, setUp string) *site {
	t.Parallel()
	s := &site{t: t, db: testenv.NewDatabase(t, testenv.MySQL(t)), state: filepath.Join(t.TempDir(), "join.db")}
	s.query = "SELECT u.level, u.name FROM orders o LEFT JOIN users u ON u.id = o.user_id"
	s.db.SetMaxOpenConns(1) // A session's settings last.
	s.exec(shopTables + setUp)
	assert.Empty(t, s.joined(), "facts start after the snapshot")
	return s
}

func (s *site) exec(statements string) { testenv.Exec(s.t, s.db.DB, statements) }

func (s *site) open() (*dimjoin.AsOf, mysqlcdc.Config, func(), error) {
	query, err := dimjoin.Parse(s.query)
	require.NoError(s.t, err)
	config := mysqlcdc.Config{Address: s.db.URL.String(), Tables: query.Tables(), Once: true, CheckpointInterval: max(s.interval, time.Nanosecond)}
	reader, err := mysqlcdc.NewReader(s.t.Context(), config)
	require.NoError(s.t, err)
	defer reader.Close()
	tables, err := reader.Tables(s.t.Context())
	require.NoError(s.t, err)
	db, err := sql.Open("sqlite", s.state)
	require.NoError(s.t, err)
	join, err := dimjoin.NewAsOf(s.t.Context(), query, tables, db, s.config)
	if err != nil {
		return nil, config, nil, errors.Join(err, db.Close())
	}
	if config.Checkpoints = join; s.memory > 0 {
		join.LimitMemory(s.memory)
	}
	return join, config, func() { require.NoError(s.t, errors.Join(join.Close(), db.Close())) }, nil
}

// run joins to the binlog's end, commits after every batch, and returns what was flushed.
func (s *site) run() ([]string, error) {
	join, config, closeJoin, err := s.open()
	if err != nil {
		return nil, err
	}
	defer closeJoin()
	source, err := mysqlcdc.NewSource(s.t.Context(), config)
	require.NoError(s.t, err)
	if s.opened != "" {
		s.exec(s.opened)
	}
	sink := &watchedSink{site: s, join: join}
	if err = join.Run(s.t.Context(), source, sink, cdc.RunConfig{FlushInterval: time.Nanosecond}); err == nil {
		assert.NoError(s.t, join.Ready(s.t.Context()))
	}
	require.NoError(s.t, source.Close())
	s.stats = join.Stats()
	return lines(s.t, sink.Changes(), false), err
}

func (s *site) joined() []string {
	s.t.Helper()
	joined, err := s.run()
	require.NoError(s.t, err)
	return joined
}

type watchedSink struct {
	cdctest.Sink
	site *site
	join *dimjoin.AsOf
}

func (w *watchedSink) Write(ctx context.Context, changes []cdc.Change) error {
	if w.site.before != nil {
		if err := w.site.before(w.join); err != nil {
			return err
		}
	}
	return w.Sink.Write(ctx, changes)
}

// user returns the result for an order of a user.
func user(level int, name string) string { return fmt.Sprintf(`{"level":%d,"name":%q}`, level, name) }

const (
	nobody   = `{"level":null,"name":null}`
	orderOf1 = " INSERT INTO orders (user_id) VALUES (1); "
	orderOf2 = " INSERT INTO orders (user_id) VALUES (2); "
	orderOf3 = " INSERT INTO orders (user_id) VALUES (3); "
)

func TestAFactGetsTheRowsOfItsCommit(t *testing.T) {
	const history = orderOf1 + "UPDATE users SET level = 2;" + orderOf1 +
		"BEGIN;" + orderOf1 + "UPDATE users SET level = 3;" + orderOf3 + "INSERT INTO users (id, name) VALUES (3, 'Cy'); COMMIT;" +
		"BEGIN; UPDATE users SET level = 99;" + orderOf1 + "ROLLBACK;" +
		"UPDATE users SET id = 4, city_id = 1 WHERE id = 1;" + orderOf1 + "INSERT INTO orders (user_id) VALUES (4);" +
		"UPDATE users SET city_id = 2; INSERT INTO orders () VALUES (); DELETE FROM users WHERE id = 2;" + orderOf2 +
		"ALTER TABLE users ADD COLUMN first INT FIRST, DROP COLUMN city_id; ALTER TABLE orders DROP COLUMN note; UPDATE users SET name = 'Di';" + orderOf3 +
		"TRUNCATE users;" + orderOf3 + "INSERT INTO users (id, level, name) VALUES (3, 8, 'Ed');" + orderOf3 +
		"DROP TABLE users; CREATE TABLE users (PRIMARY KEY (id)) SELECT 1 AS id, 9 AS level, 'Fay' AS name;" + orderOf1 + orderOf3
	want := []string{
		user(1, "Ann"), user(2, "Ann"), user(3, "Ann"), user(50, "Cy"), nobody, user(3, "Ann"), user(3, "Bo"), nobody,
		user(50, "Di"), nobody, user(8, "Ed"), user(9, "Fay"), nobody,
	}
	for _, image := range []string{"FULL", "MINIMAL"} {
		t.Run(image, func(t *testing.T) {
			s := newShop(t, "SET SESSION binlog_row_image = "+image)
			if image == "MINIMAL" {
				s.memory = 1 // Each row is read from the file.
			}
			s.exec(history)
			assert.Equal(t, want, s.joined())
			assert.Zero(t, s.stats.Inexact)
			assert.Empty(t, s.joined())
		})
	}
}

func TestALargeTransactionIsExactAcrossFailuresInLittleMemory(t *testing.T) {
	const users = 3000
	s := newShop(t, fmt.Sprintf("SET cte_max_recursion_depth = 9999; INSERT INTO users (id, level, name) "+
		"WITH RECURSIVE n (i) AS (SELECT 3 UNION ALL SELECT i + 1 FROM n WHERE i < %d) SELECT i, 1, 'x' FROM n", users))
	s.query, s.memory = "SELECT o.id, u.level, o.note FROM orders o JOIN users u ON u.id = o.user_id", 20_000
	for level := 2; level <= 4; level++ {
		s.exec(fmt.Sprintf("BEGIN; INSERT INTO orders (user_id, note) SELECT id, '%d' FROM users; UPDATE users SET level = %[1]d; COMMIT; UPDATE users SET level = 0", level))
	}
	results, failures := map[string]bool{}, 0
	for allowed, done := 0, false; !done; allowed++ {
		// With a long interval, closing the source saves a checkpoint that the state has passed.
		writes := 0
		s.interval = time.Duration(allowed%2) * time.Hour
		s.before = func(join *dimjoin.AsOf) error {
			bytes, facts := join.Memory()
			assert.LessOrEqual(t, bytes, s.memory)
			assert.LessOrEqual(t, facts, 1024)
			if writes++; writes > allowed {
				return assert.AnError
			}
			return nil
		}
		joined, err := s.run()
		if done = err == nil; !done {
			require.ErrorIs(t, err, assert.AnError)
			failures++
		}
		for _, line := range joined {
			results[line] = true
			level := line[len(line)-3 : len(line)-2]
			require.True(t, strings.HasSuffix(line, `"level":`+level+`,"note":"`+level+`"}`), line)
		}
	}
	assert.Len(t, results, 3*users)
	assert.Greater(t, failures, 2)
}

func TestFactsWaitWhileADimensionIsReadAgain(t *testing.T) {
	for name, c := range map[string]struct{ setUp, change, want string }{
		"a cascade in the fact's transaction": {
			"ALTER TABLE users ADD FOREIGN KEY (city_id) REFERENCES cities (id) ON DELETE CASCADE",
			"BEGIN; DELETE FROM cities WHERE id = 7;" + orderOf1 + "COMMIT;", nobody,
		},
		"DDL": {"", "ALTER TABLE users MODIFY level DECIMAL(3,1);" + orderOf1, `{"level":1.0,"name":"Ann"}`},
		"a swap": {
			"", "CREATE TABLE ghost LIKE users; INSERT INTO ghost VALUES (1, 6, 'Gus', 7); RENAME TABLE users TO old, ghost TO users;" + orderOf1, user(6, "Gus"),
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t, c.setUp)
			s.exec(orderOf1 + c.change)
			assert.Equal(t, []string{user(1, "Ann"), c.want}, s.joined())
			assert.EqualValues(t, 1, s.stats.Inexact)

			s.exec("REPLACE INTO users VALUES (2, 5, 'Bo', 8);" + orderOf2 + "UPDATE users SET name = 'later'")
			assert.Contains(t, strings.Join(s.joined(), ""), `"name":"Bo"`)
			assert.Zero(t, s.stats.Inexact)
		})
	}
}

// No server can be made to cascade at an exact place in a snapshot.
func TestASnapshotReleasesTheFactsFromBeforeACascadeInIt(t *testing.T) {
	users := &cdc.Table{Database: "a", Name: "users", Columns: []cdc.Column{{Name: "id"}, {Name: "level"}}, Key: []int{0}, Complete: true}
	orders := &cdc.Table{Database: "a", Name: "orders", Columns: []cdc.Column{{Name: "id"}}, Key: []int{0}, Complete: true}
	start, end := cdc.Change{Op: cdc.OpSnapshotStart, Table: users}, cdc.Change{Op: cdc.OpSnapshotEnd, Table: users}
	cascade := cdc.Change{Op: cdc.OpUnlogged, Table: users, Unlogged: &cdc.Unlogged{}, Binlog: cdc.Binlog{XID: 1}}
	read := func(level int64) cdc.Change {
		return cdc.Change{Op: cdc.OpRead, Table: users, After: cdc.NewRow(users, cdc.Int(1), cdc.Int(level))}
	}
	order := func(id int64) cdc.Change {
		return cdc.Change{Op: cdc.OpInsert, Table: orders, After: cdc.NewRow(orders, cdc.Int(id)), Binlog: cdc.Binlog{LastInTx: true}}
	}
	query, err := dimjoin.Parse("SELECT o.id, u.level FROM orders o JOIN users u ON u.id = 1")
	require.NoError(t, err)
	for _, batchSize := range []int{1, 2, 100} {
		db, err := sql.Open("sqlite", filepath.Join(t.TempDir(), "join.db"))
		require.NoError(t, err)
		join, err := dimjoin.NewAsOf(t.Context(), query, []*cdc.Table{users, orders}, db, dimjoin.Config{})
		require.NoError(t, err)
		_, err = join.Load(t.Context())
		require.NoError(t, err)
		source, sink := &cdctest.Source{BatchSize: batchSize}, new(cdctest.Sink)
		source.Add(start, order(0), read(1), end, order(1), cascade, order(2), start, read(2), order(3), cascade, order(4), cascade, end, order(5), start)
		source.Add(read(3), end, order(6), cascade, order(7))
		source.End()
		require.NoError(t, join.Run(t.Context(), source, sink, cdc.RunConfig{}))
		assert.Equal(t, `{"id":1,"level":1}{"id":2,"level":2}{"id":3,"level":2}{"id":4,"level":3}{"id":5,"level":3}{"id":6,"level":3}`,
			strings.Join(lines(t, sink.Changes(), false), ""))
		assert.EqualValues(t, 4, join.Stats().Inexact)
		require.EqualError(t, join.Ready(t.Context()), "the join waits for a snapshot of a.users")
		require.NoError(t, errors.Join(join.Close(), db.Close()))
	}
}

func TestASwapWhileADimensionIsOwedASnapshot(t *testing.T) {
	s := newShop(t, "")
	s.query = "SELECT u.level, u.name FROM orders o JOIN users u ON u.id = o.user_id AND u.city_id = 7"
	s.exec("CREATE TABLE ghost LIKE users; INSERT INTO ghost VALUES (1, 6, 'Gus', 7); RENAME TABLE users TO old, ghost TO users;" + orderOf1)
	assert.Equal(t, []string{user(6, "Gus")}, s.joined())
}

func TestFactsThatWereLoggedAsSQLStopTheJoin(t *testing.T) {
	s := newShop(t, "")
	s.exec("SET SESSION binlog_format = STATEMENT;" + orderOf1)
	for range 2 {
		_, err := s.run()
		require.ErrorContains(t, err, "cannot be joined: a write was logged as SQL")
	}
}

func TestTheQueryMayChangeBetweenRuns(t *testing.T) {
	s := newShop(t, "")
	wide := s.query
	s.query = "SELECT u.name FROM orders o JOIN users u ON u.id = o.user_id"
	s.exec(orderOf1 + "UPDATE users SET level = 2, name = 'Al'; ALTER TABLE users RENAME COLUMN level TO grade; ALTER TABLE users RENAME COLUMN grade TO level")
	assert.Equal(t, []string{`{"name":"Ann"}`}, s.joined(), "a narrower query stays exact")
	assert.Zero(t, s.stats.Inexact)

	s.query = wide
	s.exec(orderOf1)
	assert.Equal(t, []string{user(2, "Al")}, s.joined(), "a wider one loses no fact")
	assert.EqualValues(t, 1, s.stats.Inexact)
}

func TestUpdatesAndAJoinWithTheFactsOwnTable(t *testing.T) {
	s := newShop(t, "")
	s.query, s.config.Updates = "SELECT a.name, b.name AS next FROM users a JOIN users b ON b.id = a.id + 1.0", true
	s.exec("UPDATE users SET name = CONCAT(name, '!'); UPDATE users SET name = 'later' WHERE id = 2")
	assert.Equal(t, []string{`{"name":"Ann!","next":"Bo!"}`}, s.joined())

	s.exec("SET SESSION binlog_row_image = MINIMAL; UPDATE users SET level = 7 WHERE id = 1")
	_, err := s.run()
	require.ErrorContains(t, err, "the fact has no column name; MySQL logs it under binlog_row_image=FULL")
}

func TestWhatAJoinAsOfTheCommitRefuses(t *testing.T) {
	s := newShop(t, "CREATE TABLE notes (id INT)")
	join, config, closeJoin, err := s.open()
	require.NoError(t, err)
	_, err = s.run()
	require.ErrorContains(t, err, "another process is using it")
	require.ErrorContains(t, join.Run(t.Context(), new(cdctest.Source), new(cdctest.Sink), cdc.RunConfig{}), "must be the Checkpoints")

	s.exec("ALTER TABLE users DROP COLUMN level;" + orderOf1)
	source, err := mysqlcdc.NewSource(t.Context(), config)
	require.NoError(t, err)
	require.ErrorContains(t, join.Run(t.Context(), source, new(cdctest.Sink), cdc.RunConfig{}), "a column that the query reads: correct the query")
	require.NoError(t, source.Close())
	closeJoin()

	for query, want := range map[string]string{
		s.query: `line 1, column 8, near "u.level, u.name FROM ord": users has no column level`,
		"SELECT o.nope FROM orders o JOIN users u ON u.id = 1":  "orders has no column nope",
		"SELECT id FROM orders o JOIN users u ON u.id = 1":      "two tables have a column id",
		"SELECT o.id FROM orders o JOIN dim_user u ON u.id = 1": "MySQL has no table dim_user",
		"SELECT o.id FROM orders o JOIN notes n ON n.id = 1":    "notes has no primary key",
	} {
		s.query = query
		_, err = s.run()
		require.ErrorContains(t, err, want)
	}
	s.query = "SELECT u.name FROM orders o JOIN users u ON u.id = o.user_id"
	assert.Equal(t, []string{`{"name":"Ann"}`}, s.joined(), "the fact that waited is not lost")
}

func TestAKeyThatBecomesTextWhileTheJoinRuns(t *testing.T) {
	s := newShop(t, "")
	s.query = "SELECT u.level, u.name FROM orders o LEFT JOIN users u ON u.id = o.note"
	s.opened = `ALTER TABLE users MODIFY id VARCHAR(9); INSERT INTO users (id, level, name) VALUES ('01', 5, 'Cy');
		INSERT INTO orders (note) VALUES ('01'), ('1'), ('2.0')`
	assert.Equal(t, []string{user(5, "Cy"), user(1, "Ann"), nobody}, s.joined())
}

func TestAStarGivesNoPartOfARow(t *testing.T) {
	s := newShop(t, "")
	s.query, s.config.Updates = "SELECT o.*, u.name FROM orders o JOIN users u ON u.id = o.user_id", true
	s.exec("SET SESSION binlog_row_image = MINIMAL; UPDATE orders SET user_id = 2")
	joined, err := s.run()
	require.ErrorContains(t, err, "the fact has no column note; MySQL logs it under binlog_row_image=FULL")
	assert.Empty(t, joined)
}

func TestFactsOfAnUnknownLayoutStopTheJoin(t *testing.T) {
	s := newShop(t, "")
	s.opened = "SET sql_log_bin = 0; ALTER TABLE orders ADD a INT; SET sql_log_bin = 1;" + orderOf1 + "SET sql_log_bin = 0; ALTER TABLE orders ADD b INT"
	_, err := s.run()
	require.ErrorContains(t, err, "cannot be joined: its rows were logged under a layout that is unknown")
}
