package main

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/dimflow/dimflow/examples/internal/clitest"
	"github.com/dimflow/dimflow/internal/testenv"
)

// site is a user's whole installation, seen from outside: business databases, a
// rule table, a store, and real programs with their default flags between them.
type site struct {
	t      *testing.T
	server *url.URL
	shards []testenv.Database
	rules  testenv.Database
	store  store
	topic  *topic            // nil if the job reads the binlog
	copy   *testenv.Database // of the first shard, if mysql2mysql keeps one

	source  []string           // the job's flags for its source
	running []*clitest.Process // none of which may end
	mark    int
}

// sources are the two ways from MySQL to the job.
var sources = []string{"binlog", "topic"}

// newSite makes the shards, each with the tables of setup, and a rule for each
// table with all its columns. Nothing runs yet.
func newSite(t *testing.T, server *url.URL, store store, shards int, setup string) *site {
	s := &site{t: t, server: server, store: store, rules: newRuleTable(t, server, "none")}
	for i := range shards {
		s.shards = append(s.shards, testenv.NewDatabase(t, server))
		s.execIn(i, setup)
		s.execIn(i, fmt.Sprintf("CREATE TABLE marks (id INT PRIMARY KEY, mark INT); INSERT INTO marks VALUES (%d, 0)", i))
	}
	testenv.Exec(t, s.rules.DB, `INSERT INTO table_process
		SELECT table_name, CONCAT('dim_', table_name), GROUP_CONCAT(column_name ORDER BY ordinal_position), NULL, NULL
		FROM information_schema.columns WHERE table_schema = ? GROUP BY table_name`, s.shards[0].Name)
	return s
}

// feed picks the job's source. For a topic it starts cdcprint in Maxwell's place.
func (s *site) feed(source string) *site {
	if source == "topic" {
		s.useTopic()
		s.start(s.relay(s.shards...))
		return s
	}
	s.source = []string{"-source", s.shards[0].URL.String(), "-state", s.t.TempDir()}
	if len(s.shards) > 1 {
		s.source = append(s.source, "-database", names(s.shards, ""))
	}
	return s
}

func (s *site) useTopic() {
	topic := newTopic(s.t, testenv.Kafka(s.t))
	// The least that a broker allows by default: it is how long a dead instance keeps its partitions.
	s.topic, s.source = &topic, []string{"-source", topic.address("") + "&session-timeout=6s"}
}

func names(databases []testenv.Database, suffix string) string {
	var all []string
	for _, db := range databases {
		all = append(all, db.Name+suffix)
	}
	return strings.Join(all, ",")
}

func (s *site) program(name string, args ...string) *clitest.Process {
	p := clitest.Command(s.t, args...)
	p.Cmd.Path = clitest.Build(s.t, name)
	return p
}

func (s *site) relay(shards ...testenv.Database) *clitest.Process {
	return s.program("cdcprint", "-source", s.server.String(), "-tables", names(shards, ".*"), "-format", "maxwell", "-to", s.topic.url.String())
}

func (s *site) job(more ...string) *clitest.Process {
	return clitest.Command(s.t, slices.Concat(s.source, []string{"-rules", s.rules.URL.String(), "-store", s.store.address}, more)...)
}

// mirror returns a function that prepares a run of mysql2mysql.
func (s *site) mirror() func(more ...string) *clitest.Process {
	target := testenv.NewDatabase(s.t, s.server)
	s.copy = &target
	args := []string{"-source", s.shards[0].URL.String(), "-target", target.URL.String(), "-state", s.t.TempDir()}
	return func(more ...string) *clitest.Process { return s.program("mysql2mysql", slices.Concat(args, more)...) }
}

func (s *site) start(p *clitest.Process) *clitest.Process {
	s.running = append(s.running, p.Start())
	return p
}

// release lets a process end.
func (s *site) release(p *clitest.Process) *clitest.Process {
	s.running = slices.DeleteFunc(s.running, func(other *clitest.Process) bool { return other == p })
	return p
}

func (s *site) kill(p *clitest.Process) {
	s.t.Helper()
	require.False(s.t, p.Ended(), "a program has stopped: %s", p.Stderr())
	s.release(p).Kill()
}

func (s *site) exec(statements string) { s.t.Helper(); s.execIn(0, statements) }

func (s *site) execIn(shard int, statements string) {
	s.t.Helper()
	testenv.Exec(s.t, s.shards[shard].DB, statements)
}

func (s *site) editRules(statements string) { s.t.Helper(); testenv.Exec(s.t, s.rules.DB, statements) }

// until waits until nothing is amiss, and otherwise fails with what is.
func (s *site) until(what string, amiss func() []string) {
	s.t.Helper()
	deadline := time.Now().Add(clitest.Patience)
	if end, ok := s.t.Deadline(); ok && end.Add(-10*time.Second).Before(deadline) {
		deadline = end.Add(-10 * time.Second) // A panic would show no logs.
	}
	for found := amiss(); len(found) > 0; found = amiss() {
		for _, p := range s.running {
			require.False(s.t, p.Ended(), "%s: a program has stopped: %s", what, lastLine(p.Stderr()))
		}
		if time.Now().After(deadline) {
			require.FailNow(s.t, what, "%d things are amiss:\n%s", len(found), strings.Join(found[:min(len(found), 12)], "\n"))
		}
		time.Sleep(150 * time.Millisecond)
	}
}

func (s *site) waitFor(what string, condition func() bool) {
	s.t.Helper()
	s.until(what, func() []string {
		if condition() {
			return nil
		}
		return []string{"it has not happened"}
	})
}

func lastLine(text string) string {
	text = strings.TrimSpace(text)
	return text[strings.LastIndexByte(text, '\n')+1:]
}

// setMark makes a last change in each shard. Once the store has it, and the group
// has no lag, no earlier change is still on its way to undo what looks right.
func (s *site) setMark() {
	s.mark++
	for i := range s.shards {
		s.execIn(i, fmt.Sprint("UPDATE marks SET mark = ", s.mark))
	}
}

// converges waits until the running programs have made all equal to MySQL.
func (s *site) converges(what string) {
	s.t.Helper()
	s.setMark()
	s.until(what, func() []string {
		if found := s.dimensionDifferences("marks"); len(found) > 0 {
			return found
		}
		if s.topic != nil && s.topic.lag("") > 0 {
			return []string{"the group lags"}
		}
		return s.differences()
	})
}

// relayed waits until the topic has all that MySQL has logged.
func (s *site) relayed() {
	s.t.Helper()
	reader, err := kgo.NewClient(kgo.SeedBrokers(s.topic.url.Host), kgo.ConsumeTopics(s.topic.name))
	require.NoError(s.t, err)
	defer reader.Close()
	ctx, cancel := context.WithTimeout(s.t.Context(), clitest.Patience)
	defer cancel()
	type message struct {
		Type string
		Data struct{ Mark int }
	}
	await := func(what string, count int, is func(message) bool) {
		for count > 0 {
			for _, record := range reader.PollFetches(ctx).Records() {
				var m message
				if json.Unmarshal(record.Value, &m) == nil && is(m) {
					count--
				}
			}
			require.NoError(s.t, ctx.Err(), "%s has not reached the topic", what)
		}
	}
	if s.mark == 0 { // The first mark could overtake the relay's snapshots.
		tables := len(s.shards) * len(s.query(s.shards[0], "SHOW TABLES"))
		await("a snapshot", tables, func(m message) bool { return m.Type == "bootstrap-complete" })
	}
	s.setMark()
	await("the mark", len(s.shards), func(m message) bool { return m.Data.Mark == s.mark })
}

// differences compares the store, and any copy, with SELECT. It shares no code with the job.
func (s *site) differences() []string {
	found := s.dimensionDifferences("%")
	if s.copy != nil {
		for _, table := range s.query(s.shards[0], `SELECT table_name t, GROUP_CONCAT(column_name) columns
			FROM information_schema.columns WHERE table_schema = DATABASE() GROUP BY table_name`) {
			// A copy keeps the columns that its source has dropped.
			all := "SELECT " + table["COLUMNS"] + " FROM " + table["T"]
			found = append(found, compare("the copy of "+table["T"], s.query(s.shards[0], all), s.query(*s.copy, all))...)
		}
	}
	return found
}

func (s *site) dimensionDifferences(like string) (found []string) {
	for _, rule := range s.query(s.rules, "SELECT * FROM table_process WHERE source_table LIKE '"+like+"'") {
		var want, got []cells
		for _, shard := range s.shards {
			want = append(want, s.queryAs(shard, "SELECT "+rule["SINK_COLUMNS"]+" FROM "+rule["SOURCE_TABLE"], inADimension)...)
		}
		rows, err := s.store.Scan(s.t.Context(), rule["SINK_TABLE"], nil, 100_000)
		if err != nil {
			found = append(found, err.Error())
		}
		for _, row := range rows {
			stored := cells{}
			for name, value := range row.All() {
				if !value.IsNull() {
					stored[strings.ToUpper(name)] = value.String()
				}
			}
			got = append(got, stored)
		}
		found = append(found, compare(rule["SINK_TABLE"], want, got)...)
	}
	return found
}

// cells is a row's values as text, by their columns' names in upper case, without its NULLs.
type cells map[string]string

// inADimension writes a SET as a list, which is how Maxwell has it.
func inADimension(column *sql.ColumnType, text string) string {
	if column.DatabaseTypeName() != "SET" {
		return text
	}
	list, _ := json.Marshal(strings.FieldsFunc(text, func(r rune) bool { return r == ',' }))
	return string(list)
}

func (s *site) query(db testenv.Database, query string) []cells {
	return s.queryAs(db, query, func(_ *sql.ColumnType, text string) string { return text })
}

// queryAs returns an error as a row, since a copy's table may be missing for a while.
func (s *site) queryAs(db testenv.Database, query string, form func(*sql.ColumnType, string) string) (all []cells) {
	rows, err := db.Query(query)
	if err != nil {
		return []cells{{"ERROR": db.Name + ": " + err.Error()}}
	}
	defer rows.Close()
	columns, err := rows.ColumnTypes()
	require.NoError(s.t, err)
	values, targets := make([]sql.NullString, len(columns)), make([]any, len(columns))
	for i := range values {
		targets[i] = &values[i]
	}
	for rows.Next() {
		require.NoError(s.t, rows.Scan(targets...))
		row := cells{}
		for i, value := range values {
			if value.Valid {
				row[strings.ToUpper(columns[i].Name())] = form(columns[i], value.String)
			}
		}
		all = append(all, row)
	}
	if err := rows.Err(); err != nil {
		return []cells{{"ERROR": db.Name + ": " + err.Error()}}
	}
	return all
}

func compare(table string, want, got []cells) (found []string) {
	surplus := map[string]int{}
	for _, row := range want {
		surplus[fmt.Sprintf("%q", row)]--
	}
	for _, row := range got {
		surplus[fmt.Sprintf("%q", row)]++
	}
	for _, row := range slices.Sorted(maps.Keys(surplus)) {
		if surplus[row] < 0 {
			found = append(found, table+" lacks "+row)
		} else if surplus[row] > 0 {
			found = append(found, table+" should not have "+row)
		}
	}
	return found
}

// rowsUpTo is a table expression with the column n, from 1 to last, which is at most 10,000.
func rowsUpTo(last int) string {
	const digits = "(SELECT 0 d UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4 UNION SELECT 5 UNION SELECT 6 UNION SELECT 7 UNION SELECT 8 UNION SELECT 9)"
	return fmt.Sprintf("(SELECT 1 + a.d + 10 * b.d + 100 * c.d + 1000 * e.d n FROM %[1]s a, %[1]s b, %[1]s c, %[1]s e HAVING n <= %d) numbers", digits, last)
}

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

// seed is DIMFLOW_TEST_SEED, or 1.
func seed(t *testing.T) uint64 {
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("DIMFLOW_TEST_SEED"), "1"), 10, 64)
	require.NoError(t, err)
	return seed
}
