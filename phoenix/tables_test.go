package phoenix_test

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/testenv"
	"github.com/dimflow/dimflow/internal/testenv/storerows"
	"github.com/dimflow/dimflow/phoenix"
)

// existing is a schema whose tables were made by others.
type existing struct {
	schema
	store *phoenix.Store
}

func TestTables(t *testing.T) {
	t.Parallel()
	s := newSchema(testenv.Phoenix(t))
	s.exec(t, "CREATE SCHEMA $")
	e := existing{schema: s, store: s.open(t, phoenix.Config{Timeout: patience})}
	inParallel(t, "existing", map[string]func(*testing.T){
		"made by the Java job": e.madeByJava, "typed": e.typed, "bad rows": e.badRows, "immutable": e.immutable,
		"options": e.options, "names": e.names, "no schema": e.noSchema,
	})
}

func (e existing) madeByJava(t *testing.T) {
	e.exec(t, "create table if not exists $.dim_base_source(id varchar primary key, source_site varchar) SALT_BUCKETS=2",
		"upsert into $.dim_base_source(id, source_site) values('1', 'null')")
	layout := storerows.Define(t, e.store, dim.Table{
		Name: "DIM_BASE_SOURCE", Columns: []string{"SOURCE_SITE", "ID"}, Key: []string{"ID"}, Options: "not read, as the table exists",
	})
	storerows.Apply(t, e.store, storerows.Upsert(layout, "百度", "2"))
	assert.Equal(t, []string{"1|null", "2|百度"}, storerows.Texts(storerows.Scan(t, e.store, "dim_base_source", 1), "ID", "SOURCE_SITE"))
	rows, err := e.store.Query(t.Context(), e.sql("select * from $.dim_base_source where id = '2'"))
	require.NoError(t, err)
	assert.Equal(t, []map[string]any{{"ID": "2", "SOURCE_SITE": "百度"}}, rows)

	// On Phoenix 5.0 this is the lock of a process that died long ago in an ALTER.
	e.exec(t, "CREATE SEQUENCE $.DIM_BASE_SOURCE_ALTERING START WITH 1")
	layout = storerows.Define(t, e.store, dim.Table{Name: "DIM_BASE_SOURCE", Columns: []string{"ID", "URL"}, Key: []string{"ID"}})
	storerows.Apply(t, e.store, storerows.Upsert(layout, "1", "u"))
	assert.Equal(t, []string{"null|u"}, storerows.Texts(storerows.Find(t, e.store, "DIM_BASE_SOURCE", "ID", "1"), "SOURCE_SITE", "URL"))
}

func (e existing) typed(t *testing.T) {
	e.exec(t, `CREATE TABLE $.TYPED (ID BIGINT NOT NULL, CODE VARCHAR NOT NULL, SMALL TINYINT, U UNSIGNED_INT, PRICE DECIMAL, F FLOAT, D DOUBLE,
			OK BOOLEAN, BORN DATE, AT TIMESTAMP, RAW VARBINARY, C CHAR(4), TAGS VARCHAR ARRAY, "lower" VARCHAR, X.FAR VARCHAR
			CONSTRAINT PK PRIMARY KEY (ID, CODE))`,
		`UPSERT INTO $.TYPED VALUES (9007199254740993, 'a', -5, 7, 1000, 1.1, 2.5, true, TO_DATE('1985-01-02 08:00:01'),
			TO_TIMESTAMP('2022-02-21 08:00:01.120'), 'hi', 'ab', ARRAY['x', 'y'], 'l', 'far')`,
		`UPSERT INTO $.TYPED (ID, CODE) VALUES (-1, 'b')`)
	const id = "9007199254740993"
	columns := strings.Fields("ID CODE SMALL U PRICE F D OK BORN AT RAW C TAGS LOWER FAR")
	assert.Equal(t, []string{
		"-1|b" + strings.Repeat("|<null>", 13),
		id + `|a|-5|7|1000|1.1|2.5|true|1985-01-02 08:00:01|2022-02-21 08:00:01.12|aGk=|ab|["x","y"]|l|far`,
	}, storerows.Texts(storerows.Scan(t, e.store, "typed", 1), columns...))

	for column, value := range map[string]string{
		"ID": id, "SMALL": "-5", "U": "7", "PRICE": "1000", "OK": "true", "BORN": "1985-01-02 08:00:01", "AT": "2022-02-21 08:00:01.12",
		"C": "ab", "LOWER": "l", "FAR": "far",
	} {
		found := storerows.Find(t, e.store, "TYPED", column, value, "01", "-7", "1) OR (1=1", "99999999999999999999")
		assert.Equal(t, []string{id}, storerows.Texts(found, "ID"), column)
	}
	assert.Empty(t, storerows.Find(t, e.store, "TYPED", "ID", "0"+id))
	rows, err := e.store.Find(t.Context(), "TYPED", []string{"CODE", "ID"}, [][]string{{"a", id}, {"b", "-1"}, {"a", "-1"}})
	require.NoError(t, err)
	assert.Len(t, rows, 2)
	_, err = e.store.Find(t.Context(), "TYPED", []string{"RAW"}, [][]string{{"aGk="}})
	assert.ErrorContains(t, err, "use Query")

	_, err = e.store.Define(t.Context(), dim.Table{Name: "TYPED", Columns: columns, Key: columns[:2]})
	assert.ErrorIs(t, err, dim.ErrBadDefinition)
	assert.ErrorContains(t, err, "column ID of the existing table TYPED is BIGINT")

	t.Run("into maps", e.intoMaps)
	t.Run("into structs", e.intoStructs)
	t.Run("query errors", e.queryErrors)
}

var typedAt = time.Date(2022, 2, 21, 8, 0, 1, 120e6, time.UTC)

func (e existing) intoMaps(t *testing.T) {
	rows, err := e.store.Query(t.Context(), e.sql(`SELECT ID, PRICE, D, OK, BORN, AT, RAW, "lower" AS L FROM $.TYPED
		WHERE ID > ? AND D = ? AND OK = ? AND AT = ? AND RAW = ? AND CODE = ?`), 0, 2.5, true, typedAt, []byte("hi"), "a")
	require.NoError(t, err)
	assert.Equal(t, []map[string]any{{
		"ID": int64(9007199254740993), "PRICE": "1000", "D": 2.5, "OK": true, "BORN": "1985-01-02", "AT": typedAt, "RAW": []byte("hi"), "L": "l",
	}}, rows)
}

func (e existing) intoStructs(t *testing.T) {
	type item struct {
		ID    int64
		Label string `db:"code"`
		Price *float64
		At    *time.Time
		Raw   []byte
	}
	rows, err := phoenix.QueryAs[item](t.Context(), e.store, e.sql("SELECT * FROM $.TYPED ORDER BY ID"))
	require.NoError(t, err)
	assert.Equal(t, []item{{ID: -1, Label: "b"}, {9007199254740993, "a", new(1000.0), &typedAt, []byte("hi")}}, rows)

	_, err = phoenix.QueryAs[struct{ Far int }](t.Context(), e.store, e.sql("SELECT FAR FROM $.TYPED WHERE ID > 0"))
	assert.ErrorContains(t, err, "row 1")
}

func (e existing) queryErrors(t *testing.T) {
	for query, want := range map[string]struct {
		code int
		text string
	}{
		"SELECT * FROM $.NOPE":                      {1012, "NOPE"},
		"SELECT NOPE FROM $.TYPED":                  {504, "NOPE"},
		"SELECT * FROM $.TYPED WHERE ID = 'secret'": {203, "Type mismatch"},
		"SELECT * FROM $.TYPED 'secret'":            {603, "line 1, column"},
		"SELECT ID, CODE AS ID FROM $.TYPED":        {0, "one label"},
		"DELETE FROM $.TYPED":                       {0, "not a query"},
		"SELECT * FROM $.TYPED WHERE CODE = ?":      {0, "expected 1 arguments"},
	} {
		_, err := e.store.Query(t.Context(), e.sql(query))
		require.ErrorContains(t, err, want.text, query)
		assert.NotContains(t, err.Error(), "secret")
		assert.False(t, cdc.IsRetryable(err), err)
		if phoenixErr, ok := errors.AsType[*phoenix.Error](err); assert.Equal(t, want.code != 0, ok, query) && ok {
			assert.Equal(t, want.code, phoenixErr.Code, err)
		}
	}
}

// badRows has the server refuse rows, without saying which.
func (e existing) badRows(t *testing.T) {
	e.exec(t, "CREATE TABLE $.NARROW (ID VARCHAR PRIMARY KEY, V VARCHAR(5))")
	layout := storerows.Define(t, e.store, dim.Table{Name: "NARROW", Columns: []string{"ID", "V"}, Key: []string{"ID"}})
	writes := make([]dim.Write, 600)
	for i := range writes {
		writes[i] = storerows.Upsert(layout, strconv.Itoa(i), "fits")
	}
	for _, i := range []int{0, 77, 599} {
		writes[i] = storerows.Upsert(layout, strconv.Itoa(i), "secret ERROR 1012 (42M03): too long")
	}
	refused, err := e.store.Apply(t.Context(), writes)
	require.NoError(t, err)
	require.Len(t, refused, 3)
	for i, index := range []int{0, 77, 599} {
		assert.Equal(t, index, refused[i].Index)
		assert.ErrorContains(t, refused[i].Err, "NARROW refuses the row: ERROR 206")
		assert.NotContains(t, refused[i].Err.Error(), "secret")
	}
	count, err := e.store.Count(t.Context(), "NARROW")
	require.NoError(t, err)
	assert.EqualValues(t, 597, count)
}

func (e existing) immutable(t *testing.T) {
	e.exec(t, "CREATE TABLE $.FROZEN (ID VARCHAR PRIMARY KEY, V VARCHAR) IMMUTABLE_ROWS=true")
	_, err := e.store.Define(t.Context(), dim.Table{Name: "FROZEN", Columns: []string{"ID", "V"}, Key: []string{"ID"}})
	assert.ErrorIs(t, err, dim.ErrBadDefinition)
	assert.ErrorContains(t, err, "IMMUTABLE_ROWS")
}

func (e existing) options(t *testing.T) {
	table := dim.Table{Name: "课程.V2", Columns: []string{"ID", "V"}, Key: []string{"ID"}}
	for _, table.Options = range []string{"COMPRESSION='NOPE'", "VERSIONS='many'", "SALT_BUCKETS=2 SPLIT ON ('a')x", "TTL=true", "VERSIONS=0", "COLUMN_ENCODED_BYTES=9"} {
		_, err := e.store.Define(t.Context(), table)
		assert.ErrorIs(t, err, dim.ErrBadDefinition, table.Options)
		assert.False(t, cdc.IsRetryable(err), err)
	}
	table.Options = `versions = 1 compression=gz, UPDATE_CACHE_FREQUENCY=1234, "hbase.hstore.blockingStoreFiles"='20' split on ('it''s')`
	storerows.Apply(t, e.store, storerows.Upsert(storerows.Define(t, e.store, table), "1", "v"))
	rows, err := e.store.Query(t.Context(), `SELECT UPDATE_CACHE_FREQUENCY F FROM SYSTEM.CATALOG
		WHERE TABLE_SCHEM = ? AND TABLE_NAME = ? AND COLUMN_NAME IS NULL AND COLUMN_FAMILY IS NULL`, e.name, table.Name)
	require.NoError(t, err)
	assert.Equal(t, []map[string]any{{"F": int64(1234)}}, rows)
}

func (e existing) names(t *testing.T) {
	for _, names := range [][2]string{{"A B", "V"}, {"A$", "V"}, {"A:B", "V"}, {"-A", "V"}, {`A"`, "V"}, {"A", `V"`}, {"A", "_SALT"}} {
		_, err := e.store.Define(t.Context(), dim.Table{Name: names[0], Columns: []string{"ID", names[1]}, Key: []string{"ID"}})
		assert.ErrorIs(t, err, dim.ErrBadDefinition, names)
	}
}

func (e existing) noSchema(t *testing.T) {
	store := schema{server: e.server, name: "default"}.open(t, phoenix.Config{Timeout: patience})
	layout := storerows.Define(t, store, dim.Table{Name: e.name + "_KEYS", Columns: []string{"ID"}, Key: []string{"ID"}})
	storerows.Apply(t, store, storerows.Upsert(layout, "1"))
	rows, err := store.Query(t.Context(), e.sql("SELECT * FROM $_KEYS"))
	require.NoError(t, err)
	assert.Len(t, rows, 1)
	names, err := store.Tables(t.Context())
	require.NoError(t, err)
	assert.Contains(t, names, layout.Name)
}

func (i items) limits(t *testing.T) {
	longest := strings.Repeat("k", 32_000)
	for want, w := range map[string]dim.Write{
		"is empty":       storerows.Upsert(i.layout, "n", ""),
		"key has 32001":  storerows.Delete(i.layout, "n", longest+"k"),
		"zero byte":      storerows.Upsert(dim.Table{Name: "PAIRS", Columns: []string{"B", "V", "A"}, Key: []string{"A", "B"}}.Layout(), "b\x00c", "v", "a"),
		"NAME has 10485": storerows.Upsert(i.layout, strings.Repeat("v", 10<<20-10), "1"),
	} {
		assert.ErrorContains(t, i.store.Check(w), want)
	}
	largest := strings.Repeat("v", 10<<20-1<<10-len(longest))
	storerows.Apply(t, i.store, storerows.Upsert(i.layout, largest, longest), storerows.Upsert(i.layout, "n", "a\x00b"))
	rows := storerows.Find(t, i.store, "ITEMS", "ID", longest, "a\x00b")
	require.Len(t, rows, 2)
	assert.Equal(t, len(largest)+1, len(rows[0].Get("NAME").String())+len(rows[1].Get("NAME").String()))
	storerows.Apply(t, i.store, storerows.Delete(i.layout, storerows.Absent, longest))
	assert.Empty(t, storerows.Find(t, i.store, "ITEMS", "ID", longest))
}

// TestDefineManyAtOnce starts as a job does, twice over, where there is no schema yet.
func TestDefineManyAtOnce(t *testing.T) {
	t.Parallel()
	s := newSchema(testenv.Phoenix(t))
	stores := []*phoenix.Store{s.open(t, phoenix.Config{Timeout: patience}), s.open(t, phoenix.Config{Timeout: patience})}
	tests := map[string]func(*testing.T){}
	for i := range 28 {
		tests[strconv.Itoa(i)] = func(t *testing.T) {
			storerows.Define(t, stores[i%2], dim.Table{Name: fmt.Sprint("T", i/2), Columns: []string{"ID", "V"}, Key: []string{"ID"}})
		}
	}
	inParallel(t, "define", tests)
	names, err := stores[0].Tables(t.Context())
	require.NoError(t, err)
	assert.Len(t, names, 14)
}
