package phoenix_test

import (
	"encoding/base64"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/store/hbase"
	"github.com/dimflow/dimflow/internal/testenv"
	"github.com/dimflow/dimflow/internal/testenv/storerows"
	"github.com/dimflow/dimflow/phoenix"
)

// journal is a log that a test can read while it is written.
type journal struct {
	mu   sync.Mutex
	text strings.Builder
}

func (j *journal) Write(line []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.Write(line)
}

func (j *journal) String() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.String()
}

func (j *journal) config() phoenix.Config {
	return phoenix.Config{Timeout: patience, Logger: slog.New(slog.NewTextHandler(j, nil))}
}

func (s schema) cluster(t *testing.T) *hbase.Client {
	client := hbase.New(hbase.Config{Quorum: []string{s.zookeeper}})
	t.Cleanup(func() { assert.NoError(t, client.Close()) })
	return client
}

func TestLayouts(t *testing.T) {
	t.Parallel()
	s := newSchema(testenv.Phoenix(t))
	s.exec(t, "CREATE SCHEMA $")
	tests := map[string]func(*testing.T){}
	for table, definition := range map[string]string{
		"ENCODED": `(A VARCHAR, ID VARCHAR PRIMARY KEY, "b" VARCHAR, "名" VARCHAR)`,
		"PLAIN": `(K VARCHAR NOT NULL, A VARCHAR, L VARCHAR NOT NULL, M VARCHAR, "b" VARCHAR, "名" VARCHAR CONSTRAINT PK PRIMARY KEY (K, L, M))
			COLUMN_ENCODED_BYTES=0, SALT_BUCKETS=3`,
		"FAMILIES": `(ID VARCHAR PRIMARY KEY, Z.A VARCHAR, B VARCHAR, "y".C VARCHAR) COLUMN_ENCODED_BYTES=1, DEFAULT_COLUMN_FAMILY='info', STORE_NULLS=true`,
		"KEYS":     `(K VARCHAR NOT NULL, L VARCHAR NOT NULL CONSTRAINT PK PRIMARY KEY (K, L)) DEFAULT_COLUMN_FAMILY='F', COLUMN_ENCODED_BYTES=4`,
	} {
		tests[table] = s.writtenEitherWay(table, definition, s.name+":"+table)
	}
	bare, table := s, s.name+"_BARE"
	bare.name = "DEFAULT"
	tests["no schema"] = bare.writtenEitherWay(table, "(ID VARCHAR PRIMARY KEY, A VARCHAR) SALT_BUCKETS=2", table)
	inParallel(t, "of", tests)

	// The direct writes were the last, and the Query Server has read from them what it read from its own.
	var tables, want []string
	for name := range tests {
		in := s
		if name == "no schema" {
			in, name = bare, table
		}
		tables = append(tables, in.qualified(name))
		store := in.open(t, phoenix.Config{Timeout: patience})
		stored, err := store.Describe(t.Context(), name)
		require.NoError(t, err)
		for _, row := range storerows.Texts(storerows.Scan(t, store, name, 1000), stored.Columns...) {
			want = append(want, in.qualified(name)+" "+base64.StdEncoding.EncodeToString([]byte(row)))
		}
	}
	got := testenv.JavaClient(t, "testdata/Rows.java", append([]string{s.zookeeper}, tables...)...)
	assert.ElementsMatch(t, want, strings.Split(strings.TrimSpace(got), "\n"), "Phoenix's JDBC driver reads the same")
}

func (s schema) qualified(table string) string {
	return strings.TrimPrefix(s.name+"."+table, "DEFAULT.")
}

// writtenEitherWay makes one seeded history through the Query Server, and again straight in HBase.
// Both must leave the same cells, and the same rows for every reader.
func (s schema) writtenEitherWay(name, definition, inHBase string) func(*testing.T) {
	return func(t *testing.T) {
		s.exec(t, "CREATE TABLE "+s.qualified(name)+" "+definition)
		var log journal
		bySQL, direct := s.open(t, phoenix.Config{Timeout: patience}), s.direct().open(t, log.config())
		table, err := bySQL.Describe(t.Context(), name)
		require.NoError(t, err)
		keys, history := randomHistory(table)
		var rows, cells [2][]string
		for way, store := range []dim.Store{bySQL, direct} {
			require.NoError(t, store.Truncate(t.Context(), name))
			require.Empty(t, s.cells(t, inHBase))
			for _, writes := range history {
				storerows.Apply(t, store, writes...)
			}
			rows[way], cells[way] = storerows.Texts(storerows.Scan(t, bySQL, name, 1000), table.Columns...), s.cells(t, inHBase)
			for _, reader := range []dim.Store{bySQL, direct} {
				found, err := reader.Find(t.Context(), name, table.Key, keys)
				require.NoError(t, err)
				assert.ElementsMatch(t, rows[way], storerows.Texts(found, table.Columns...))
			}
		}
		assert.Greater(t, len(rows[0]), len(keys)/2)
		assert.Equal(t, rows[0], rows[1])
		assert.Equal(t, cells[0], cells[1])
		assert.Contains(t, log.String(), `straight to HBase" table=`+name)

		by, key := slices.Clone(table.Key), dim.Key(storerows.Scan(t, bySQL, name, 1000)[0])
		slices.Reverse(by)
		slices.Reverse(key)
		empty, long := make([]string, len(key)), slices.Repeat([]string{strings.Repeat("k", 40_000)}, len(key))
		found, err := direct.Find(t.Context(), name, by, [][]string{key, empty, long})
		require.NoError(t, err)
		assert.Equal(t, rows[0][:1], storerows.Texts(found, table.Columns...), "the key's columns come in any order")
	}
}

func (s schema) cells(t *testing.T, table string) (lines []string) {
	require.NoError(t, s.cluster(t).Scan(t.Context(), table, hbase.Scan{}, func(cells []hbase.Cell) error {
		for _, c := range cells {
			lines = append(lines, fmt.Sprintf("%q %q %q %q", c.Row, c.Family, c.Qualifier, c.Value))
		}
		return nil
	}))
	return lines
}

// randomHistory returns keys, and rounds of upserts, patches and deletes of them.
func randomHistory(table dim.Table) (keys [][]string, rounds [][]dim.Write) {
	random := rand.New(rand.NewPCG(16, uint64(len(table.Columns))))
	word := func(letters []rune) string {
		text := make([]rune, 1+random.IntN(8))
		for i := range text {
			text[i] = letters[random.IntN(len(letters))]
		}
		return string(text)
	}
	anyLetter := []rune("\x00\x01 '%09aZ~é学员😀")
	keyLetters := anyLetter[min(len(table.Key)-1, 1):]
	for len(keys) < 150 {
		key := make([]string, len(table.Key))
		for i := range key {
			key[i] = word(keyLetters)
		}
		if !slices.ContainsFunc(keys, func(k []string) bool { return slices.Equal(k, key) }) {
			keys = append(keys, key)
		}
	}
	layout := table.Layout()
	for range 3 {
		var writes []dim.Write
		for _, key := range keys {
			values := make([]cdc.Value, len(table.Columns))
			for i, column := range table.Columns {
				values[i] = []cdc.Value{{}, cdc.Null(), cdc.Text(""), cdc.Text(word(anyLetter)), cdc.Text(word(anyLetter))}[random.IntN(5)]
				if part := slices.Index(table.Key, column); part >= 0 {
					values[i] = cdc.Text(key[part])
				}
			}
			writes = append(writes, dim.Write{Row: cdc.NewRow(layout, values...), Delete: random.IntN(5) == 0})
		}
		rounds = append(rounds, writes)
	}
	return keys, rounds
}

func TestTablesThatGoThroughTheQueryServer(t *testing.T) {
	t.Parallel()
	s := newSchema(testenv.Phoenix(t))
	s.exec(t, "CREATE SCHEMA $")
	tests := map[string]func(*testing.T){}
	for _, test := range []struct{ name, definition, because, want string }{
		{"TYPED", "(ID VARCHAR PRIMARY KEY, A VARCHAR, B INTEGER)", "column B is not VARCHAR", "a|<null>"},
		{"DESCENDING", "(ID VARCHAR PRIMARY KEY DESC, A VARCHAR, B VARCHAR)", "column ID is descending", "a|<null>"},
		{"DEFAULTED", "(ID VARCHAR PRIMARY KEY, A VARCHAR, B VARCHAR DEFAULT 'b')", "column B has a default", "a|b"},
		{"EXPIRING", "(ID VARCHAR PRIMARY KEY, A VARCHAR, B VARCHAR) TTL=3600", "it has a TTL", "a|<null>"},
		{"PACKED", "(ID VARCHAR PRIMARY KEY, A VARCHAR, B VARCHAR) IMMUTABLE_ROWS=true", "another storage scheme", "a|<null>"},
	} {
		tests[test.name] = func(t *testing.T) {
			s.exec(t, "CREATE TABLE $."+test.name+test.definition, "UPSERT INTO $."+test.name+" (ID, A) VALUES ('1', 'a')")
			var log journal
			assert.Equal(t, []string{test.want}, storerows.Texts(storerows.Find(t, s.direct().open(t, log.config()), test.name, "ID", "1"), "A", "B"))
			assert.Regexp(t, `through the Query Server" table=`+test.name+" because=.*"+test.because, log.String())
		}
	}
	tests["view"] = func(t *testing.T) {
		s.exec(t, "CREATE TABLE $.BASE (ID VARCHAR PRIMARY KEY, A VARCHAR)", "CREATE VIEW $.PART (B VARCHAR) AS SELECT * FROM $.BASE WHERE A = 'in'")
		var log journal
		store := s.direct().open(t, log.config())
		base := dim.Table{Name: "BASE", Columns: []string{"ID", "A"}, Key: []string{"ID"}}.Layout()
		storerows.Apply(t, store, storerows.Upsert(base, "1", "in"), storerows.Upsert(base, "2", "out"))
		rows, err := store.Query(t.Context(), s.sql("SELECT ID FROM $.PART"))
		require.NoError(t, err)
		assert.Equal(t, []map[string]any{{"ID": "1"}}, rows)
		_, err = store.Describe(t.Context(), "PART")
		require.NoError(t, err)
		assert.Contains(t, log.String(), `table=PART because="it is a view`)
	}
	inParallel(t, "with", tests)
}
