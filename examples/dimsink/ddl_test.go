package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/examples/internal/clitest"
	"github.com/dimflow/dimflow/internal/testenv"
)

// unloggedCases are statements that change values, or whole rows, with no row events.
var unloggedCases = []struct{ name, setup, changes string }{
	{"AUTO_INCREMENT renumbers a 0",
		"CREATE TABLE region (id INT PRIMARY KEY, name VARCHAR(10)); INSERT INTO region VALUES (0, 'nowhere'), (5, 'east')",
		"ALTER TABLE region MODIFY id INT AUTO_INCREMENT"},
	{"a column is dropped and added",
		"CREATE TABLE client (id INT PRIMARY KEY, grade VARCHAR(10)); INSERT INTO client VALUES (1, 'gold'), (2, NULL)",
		"ALTER TABLE client DROP grade; ALTER TABLE client ADD grade VARCHAR(10) DEFAULT 'plain'"},
	{"a column is renamed over another",
		"CREATE TABLE item (id INT PRIMARY KEY, price INT); INSERT INTO item VALUES (1, 5), (2, 6)",
		"ALTER TABLE item ADD fen INT; UPDATE item SET fen = price * 100; ALTER TABLE item DROP price, RENAME COLUMN fen TO price"},
	{"a column gives its name to a new one",
		"CREATE TABLE claim (id INT PRIMARY KEY, note VARCHAR(20)); INSERT INTO claim VALUES (1, 'overdue')",
		"ALTER TABLE claim CHANGE note first_note VARCHAR(20), ADD note VARCHAR(20)"},
	{"two columns swap names",
		"CREATE TABLE leg (id INT PRIMARY KEY, origin INT, goal INT); INSERT INTO leg VALUES (1, 2, 3)",
		"ALTER TABLE leg RENAME COLUMN origin TO goal, RENAME COLUMN goal TO origin"},
	{"a partition is exchanged",
		`CREATE TABLE deal (id INT PRIMARY KEY, amount INT)
			PARTITION BY RANGE (id) (PARTITION early VALUES LESS THAN (10), PARTITION late VALUES LESS THAN MAXVALUE);
		CREATE TABLE old_deal (id INT PRIMARY KEY, amount INT); INSERT INTO deal VALUES (1, 4), (20, 9)`,
		"ALTER TABLE deal EXCHANGE PARTITION early WITH TABLE old_deal"},
	{"a generated column gets another expression",
		"CREATE TABLE toll (id INT PRIMARY KEY, net INT, gross INT AS (net * 2) STORED); INSERT INTO toll (id, net) VALUES (1, 5)",
		"ALTER TABLE toll MODIFY gross INT AS (net * 3) STORED"},
	{"NOT NULL in a lax mode",
		"CREATE TABLE shelf (id INT PRIMARY KEY, amount INT); INSERT INTO shelf VALUES (1, NULL)",
		"SET sql_mode = ''; ALTER TABLE shelf MODIFY amount INT NOT NULL; SET sql_mode = DEFAULT"},
	{"a SET's labels are reordered",
		"CREATE TABLE article (id INT PRIMARY KEY, tags SET('hot', 'new')); INSERT INTO article VALUES (1, 'hot,new')",
		"ALTER TABLE article MODIFY tags SET('new', 'hot')"},
	{"a grandparent is deleted, and a parent gets another key",
		`CREATE TABLE land (id INT PRIMARY KEY);
		CREATE TABLE town (id INT PRIMARY KEY, land INT, FOREIGN KEY (land) REFERENCES land (id) ON DELETE CASCADE ON UPDATE CASCADE);
		CREATE TABLE street (id INT PRIMARY KEY, town INT, FOREIGN KEY (town) REFERENCES town (id) ON DELETE CASCADE);
		CREATE TABLE sign (id INT PRIMARY KEY, street INT, FOREIGN KEY (street) REFERENCES street (id) ON DELETE SET NULL);
		INSERT INTO land VALUES (1), (2); INSERT INTO town VALUES (1, 1), (2, 2); INSERT INTO street VALUES (1, 1), (2, 2);
		INSERT INTO sign VALUES (1, 1), (2, 2)`,
		"DELETE FROM land WHERE id = 1; UPDATE land SET id = 3"},
	{"a foreign key is added",
		"CREATE TABLE team (id INT PRIMARY KEY); CREATE TABLE player (id INT PRIMARY KEY, team INT); " +
			"INSERT INTO team VALUES (1), (2); INSERT INTO player VALUES (1, 1), (2, 2)",
		"ALTER TABLE player ADD FOREIGN KEY (team) REFERENCES team (id) ON DELETE CASCADE; DELETE FROM team WHERE id = 1"},
}

// Each case has tables of its own, so that one set of programs takes them all and none heals another.
func TestChangesWithNoRowEvents(t *testing.T) {
	t.Parallel()
	var setup []string
	for _, c := range unloggedCases {
		setup = append(setup, c.setup)
	}
	begin := func(t *testing.T, source string) *site {
		t.Parallel()
		return newSite(t, testenv.MySQL(t), newSQLite(t), 1, strings.Join(setup, ";")).feed(source)
	}
	change := func(s *site) {
		for _, c := range unloggedCases {
			_, err := s.shards[0].Exec(c.changes)
			require.NoError(s.t, err, c.name)
		}
	}
	for _, source := range sources {
		t.Run(source+"/while they run", func(t *testing.T) {
			s := begin(t, source)
			s.start(s.job())
			if source == "binlog" {
				s.start(s.mirror()())
			}
			s.converges("the first copy")
			change(s)
			s.converges("the changes")
		})
		t.Run(source+"/between two runs", func(t *testing.T) {
			s := begin(t, source)
			var mirror func(...string) *clitest.Process
			if source == "binlog" {
				mirror = s.mirror()
			}
			run := func() {
				if source == "binlog" {
					mirror("-once").Exits(0)
				} else {
					s.relayed()
				}
				s.job("-once").Exits(0)
				require.Empty(t, s.differences())
			}
			run()
			change(s)
			run()
		})
	}
}

func TestColumnsDroppedDuringABackfillStopNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.MySQL(t), newSQLite(t), 1,
		"CREATE TABLE wares (id INT PRIMARY KEY, stock INT); INSERT INTO wares SELECT n, n FROM "+rowsUpTo(1500)).feed("binlog")
	for i := range 8 {
		s.exec(fmt.Sprintf("ALTER TABLE wares ADD spare%d INT DEFAULT 1", i))
	}
	s.editRules("UPDATE table_process SET sink_columns = 'id,stock,spare0,spare1' WHERE source_table = 'wares'")
	s.start(s.job("-snapshot-rate", "1000"))
	s.start(s.mirror()("-snapshot-rate", "1000"))
	s.waitFor("the backfill has begun", func() bool { n, _ := s.store.Count(t.Context(), "dim_wares"); return n > 0 })
	for i := range 8 {
		s.exec(fmt.Sprintf("ALTER TABLE wares DROP spare%d, ALGORITHM = %s", i, []string{"DEFAULT", "COPY"}[i%2]))
	}
	s.exec("INSERT INTO wares VALUES (0, 0)")
	s.waitFor("the stream goes on", func() bool { return strings.HasPrefix(s.store.rows("dim_wares"), "ID=0 STOCK=0;") })
	s.editRules("UPDATE table_process SET sink_columns = 'id,stock' WHERE source_table = 'wares'")
	s.converges("the corrected rule")
}

func TestARenamedColumnKeepsItsValuesUntilTheRuleIsCorrected(t *testing.T) {
	t.Parallel()
	for _, source := range sources {
		t.Run(source, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, testenv.MySQL(t), newSQLite(t), 1,
				"CREATE TABLE guest (id INT PRIMARY KEY, name TEXT, age INT); INSERT INTO guest VALUES (1, 'Ann', 30), (2, 'Bo', 40)").feed(source)
			run := func(status int) string {
				if source == "topic" {
					s.relayed()
				}
				return s.job("-once").Exits(status).Stderr()
			}
			run(0)
			s.exec("ALTER TABLE guest RENAME COLUMN name TO full_name; UPDATE guest SET age = 31 WHERE id = 1")
			for range 2 {
				assert.Contains(t, strings.ToUpper(lastLine(run(1))), "NAME")
				assert.Equal(t, "ID=1 NAME=Ann AGE=31;ID=2 NAME=Bo AGE=40", s.store.rows("dim_guest"))
			}
			s.editRules("UPDATE table_process SET sink_columns = 'id,full_name,age' WHERE source_table = 'guest'")
			run(0)
			assert.Empty(t, s.differences())
		})
	}
}
