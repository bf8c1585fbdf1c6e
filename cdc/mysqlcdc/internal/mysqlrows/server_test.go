package mysqlrows_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/binlogtest"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlrows"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlschema"
	"github.com/dimflow/dimflow/internal/testenv"
	"github.com/dimflow/dimflow/internal/testenv/reference"
)

// rig reads one database both ways: from the binlog, and by queries.
type rig struct {
	*binlogtest.Session // writes
	t                   testing.TB
	db                  testenv.Database
	reader              *binlogtest.Session
}

func newRig(t testing.TB) *rig { return rigOn(t, testenv.NewDatabase(t, testenv.MySQL(t))) }

func rigOn(t testing.TB, db testenv.Database) *rig {
	r := &rig{Session: binlogtest.Open(t, db.URL), t: t, db: db, reader: binlogtest.Open(t, db.URL)}
	r.reader.Exec("SET time_zone = '+05:30', sql_mode = 'ANSI,PAD_CHAR_TO_FULL_LENGTH', sql_select_limit = 1", mysqlrows.SessionSQL)
	return r
}

func (r *rig) isMySQL(version int) bool { return !r.Server.MariaDB && r.Server.Version >= version }

func (r *rig) table(name string) *mysqlschema.Table {
	t, err := r.Server.LoadTable(r.reader, r.db.Name, name)
	require.NoError(r.t, err)
	require.NotNil(r.t, t, name)
	return t
}

// eachEvent visits the database's rows events among those that the statements log.
func (r *rig) eachEvent(statements []string, visit func(m *mysqlrows.TableMap, tableMap []byte, rows binlogtest.Event)) {
	maps := map[uint64][]byte{}
	for _, event := range r.Logged(func() { r.Exec(statements...) }) {
		if id := mysqlrows.TableID(event.Body); event.Type == binlogtest.TableMapEvent {
			maps[id] = event.Body
		} else if mysqlrows.IsRowsEvent(event.Type) && maps[id] != nil {
			m, err := mysqlrows.ParseTableMap(maps[id], r.Server)
			require.NoError(r.t, err)
			if m.Database == r.db.Name {
				visit(m, maps[id], event)
			}
		}
	}
}

func decode(d *mysqlrows.Decoder, event binlogtest.Event) (changes []cdc.Change, err error) {
	var b cdc.RowBuilder
	for err = d.Reset(event.Type, event.Body); err == nil; {
		var c cdc.Change
		var more bool
		if more, err = d.Next(&b, &c); !more {
			break
		}
		changes = append(changes, c)
	}
	return changes, err
}

func (r *rig) stream(statements ...string) (changes []cdc.Change) {
	r.eachEvent(statements, func(m *mysqlrows.TableMap, _ []byte, event binlogtest.Event) {
		d, err := mysqlrows.NewDecoder(m, r.table(m.Table))
		require.NoError(r.t, err)
		more, err := decode(d, event)
		require.NoError(r.t, err)
		changes = append(changes, more...)
	})
	return changes
}

func (r *rig) snapshot(t *cdc.Table, rest string) (rows []cdc.Row, packets [][]byte) {
	s, err := mysqlrows.NewScanner(t)
	require.NoError(r.t, err)
	var b cdc.RowBuilder
	for _, packet := range r.reader.Exec("SELECT " + s.SelectList() + " FROM " + mysqlrows.QuoteName(t.Name) + " " + rest).RowDatas {
		row, err := s.Row(&b, packet)
		require.NoError(r.t, err)
		rows, packets = append(rows, row), append(packets, packet)
	}
	return rows, packets
}

// agree runs statements that write each table's rows in the order of their ids, and requires
// the binlog and a snapshot to give the same. It returns the values by "table.column.id".
func (r *rig) agree(statements ...string) map[string]string {
	streamed := map[string][]cdc.Row{}
	for _, c := range r.stream(statements...) {
		streamed[c.Table.Name] = append(streamed[c.Table.Name], c.After)
	}
	require.NotEmpty(r.t, streamed)
	values := map[string]string{}
	for name, want := range streamed {
		rows, _ := r.snapshot(r.table(name).Table, "ORDER BY id")
		require.Len(r.t, rows, len(want), name)
		for i, row := range rows {
			for column, v := range row.All() {
				key := name + "." + column + "." + row.Get("id").String()
				if values[key] = v.String(); v.IsNull() {
					values[key] = "NULL"
				}
				if logged := want[i].Get(column); v != logged {
					r.t.Errorf("%s is the %s %.200q in a snapshot, and the %s %.200q in the binlog", key, v.Kind(), v, logged.Kind(), logged)
				}
			}
		}
	}
	return values
}

// everyType returns statements that fill tables of every type, in the default database.
func everyType(t testing.TB) (statements []string) {
	for _, name := range []string{"numbers", "times", "text"} {
		statements = append(statements, strings.Split(reference.Read(t, name+"/setup.sql"), ";\n")...)
	}
	return slices.DeleteFunc(statements, func(s string) bool {
		return s == "" || strings.HasPrefix(s, "CREATE DATABASE") || strings.HasPrefix(s, "USE")
	})
}

func assertValues(t *testing.T, values, want map[string]string) {
	for key, text := range want {
		assert.Equal(t, text, values[key], key)
	}
}

func TestTrueValues(t *testing.T) {
	r := newRig(t)
	values := r.agree(everyType(t)...)
	assertValues(t, values, map[string]string{
		"ints.i24.1": "-8388608", "ints.u64.2": "18446744073709551615", "with_defaults.n.1": "NULL", "flags.b.3": "9",
		"floats.f.8": "1234567.9", "floats.f.16": "3.1415927", "floats.f.1": "1.0E15", "floats.d.15": "2.0E23", "scaled_floats.f.1": "123.102",
		"years.y.4": "0", "years.u.1": "4000000000", "zerofilled.z32.1": "42", "zerofilled.z8.2": "255", "zerofilled.zdec.3": "0.00",
		"bits.b64.3": "72623859790382856", "decimals.frac.7": "0.000000000000000000000000000001", "decimals.price.4": "-0.01",
		"clocks.t0.5": "24:00:00", "clocks.t3.6": "100:30:15.250", "clocks.t6.9": "-01:02:03.456789", "clocks.t3.10": "-00:00:01.500",
		"clocks.t0.11": "-838:59:59", "dates.d.8": "0050-06-15", "dates.d.5": "1582-10-10", "datetimes.dt2.8": "9999-12-31 23:59:59.99",
		"stamps.ts3.1": "2024-02-29 05:45:09.123", "zero_nullable.ts3.1": "0000-00-00 00:00:00.000", "zero_defaulted.d.1": "0000-00-00",
		"zero_parts.dt.1": "2024-05-00 07:08:09", "bytes.fixed.2": "\xca\xfe\x00\x00\x00\x00\x00\x00",
		"encodings.l1.4": "a\u0081\u008d\u008f\u0090\u009dz", "encodings.gt.1": "简体與繁體", "unicode.c.9": "  padded",
		"choices.e.4": "it's", "choices.e.5": "a,b", "choices.s.2": "red,blue", "bad_choice.e.1": "",
		"documents.j.10": "null", "documents.j.12": "NULL",
	})
	assert.Equal(t, "\xe6\x10\x00\x00", values["shapes.p.2"][:4], "SRID 4326")
	if r.isMySQL(80000) {
		assertValues(t, values, map[string]string{
			"documents.j.2":  `{"big":1e15,"one":1.0,"huge":1e100,"small":0.0000001,"tenth":0.1}`,
			"documents.j.11": `{"at":"2024-02-29 13:45:09.500000","day":"2024-02-29","price":12.50}`,
		})
	}
}

func TestEveryCharacterSet(t *testing.T) {
	r := newRig(t)
	const text = "Az é Ж 北 ｱ 한 😀 "
	var statements, names []string
	for _, row := range r.Exec("SHOW CHARACTER SET").Values {
		name := string(row[0].AsString())
		names = append(names, name)
		statements = append(statements,
			fmt.Sprintf("CREATE TABLE t_%s (id INT, c CHAR(70), v VARCHAR(300), t TEXT, e ENUM('a','b'), s SET('a','b')) CHARSET %[1]s", name),
			fmt.Sprintf("INSERT IGNORE INTO t_%s VALUES (1, '%s', '%[2]s', '%[2]s', 2, 3), (2, '', '', '', 1, 0)", name, text))
	}
	values := r.agree(statements...)
	for _, name := range names {
		if name != "binary" {
			want := r.Exec("SELECT v FROM t_" + name + " WHERE id = 1").Values[0][0].AsString()
			assert.Equal(t, string(want), values["t_"+name+".v.1"], name)
		}
	}
}

func TestHiddenAndGeneratedColumns(t *testing.T) {
	r := newRig(t)
	r.Exec("CREATE TABLE t (id INT PRIMARY KEY, j JSON, b TEXT, v INT AS (id + 1) VIRTUAL, s INT AS (id + 2) STORED)")
	switch {
	case r.Server.MariaDB:
		r.Exec("ALTER TABLE t ADD UNIQUE (b)", "ALTER TABLE t ADD i INT UNSIGNED INVISIBLE DEFAULT 7")
	case r.isMySQL(80000):
		r.Exec("ALTER TABLE t ADD KEY ((id * 2)), ADD KEY ((CAST(j AS UNSIGNED ARRAY)))", "ALTER TABLE t ADD i INT UNSIGNED INVISIBLE DEFAULT 7")
	default:
		r.Exec("ALTER TABLE t ADD i INT DEFAULT 7")
	}
	assertValues(t, r.agree("INSERT INTO t (id, j, b) VALUES (1, '[1]', 'b')"), map[string]string{"t.v.1": "2", "t.s.1": "3", "t.i.1": "7"})
}

func images(changes []cdc.Change) (lines []string) {
	for _, c := range changes {
		lines = append(lines, fmt.Sprintf("%s %s %s", c.Op, c.Before.AppendJSON(nil), c.After.AppendJSON(nil)))
	}
	return lines
}

func TestPartialImages(t *testing.T) {
	r := newRig(t)
	r.Exec("CREATE TABLE t (a INT, id INT PRIMARY KEY, b TEXT, c INT)", "INSERT INTO t VALUES (1, 1, 'b', 1), (2, 2, 'b', 2)")
	assert.Equal(t, []string{
		`update {"a":1,"id":1,"c":1} {"a":1,"id":1,"c":null}`, `update {"id":2} {"b":"x"}`, `delete {"id":1} {}`, `delete {"id":2} {}`,
	}, images(r.stream("SET binlog_row_image = NOBLOB", "UPDATE t SET c = NULL WHERE id = 1",
		"SET binlog_row_image = MINIMAL", "UPDATE t SET b = 'x' WHERE id = 2", "DELETE FROM t")))
}

func TestLayoutIsChecked(t *testing.T) {
	r := newRig(t)
	r.Exec("CREATE TABLE t (a INT, b VARCHAR(9), c DECIMAL(5,2), d TIME(3))")
	before := r.table("t")
	alters := []string{"ADD e INT", "DROP d", "MODIFY a BIGINT", "MODIFY b VARCHAR(10)", "MODIFY c DECIMAL(5,3)", "MODIFY d TIME(4)", "MODIFY d TIME(3) FIRST"}
	if r.isMySQL(80000) {
		alters = append(alters, "MODIFY a INT UNSIGNED", "MODIFY b VARCHAR(36) CHARSET latin1")
	}
	for _, alter := range alters {
		var err error
		r.eachEvent([]string{"CREATE TABLE u LIKE t", "ALTER TABLE u " + alter, "INSERT INTO u VALUES ()", "DROP TABLE u"},
			func(m *mysqlrows.TableMap, _ []byte, _ binlogtest.Event) { _, err = mysqlrows.NewDecoder(m, before) })
		assert.ErrorIs(t, err, mysqlrows.ErrMismatch, alter)
	}
}

func TestVectors(t *testing.T) {
	r := newRig(t)
	if r.isMySQL(90000) {
		values := r.agree("CREATE TABLE t (id INT, v VECTOR(2), a CHAR(1) CHARSET gbk, b TEXT)", "INSERT INTO t VALUES (1, TO_VECTOR('[1,2]'), 'a', 'b')")
		assert.Equal(t, "\x00\x00\x80\x3f\x00\x00\x00\x40", values["t.v.1"])
	}
}

func TestMariaDB(t *testing.T) {
	r := newRig(t)
	if !r.Server.MariaDB {
		return
	}
	addresses := []string{"::", "::1", "1::", "2001:db8::1:1:1:1:1", "::ffff:1.2.3.4", "::1.2.3.4", "1:0:0:2::3", "1:2:3:4:5:6:7:8"}
	statements := []string{"CREATE TABLE t (id INT, u UUID, a INET6, b INET4, v VARCHAR(255) CHARSET latin1 COMPRESSED, x TEXT COMPRESSED)"}
	for i, address := range addresses {
		statements = append(statements, fmt.Sprintf("SET column_compression_zlib_wrap = %d", i%2), fmt.Sprintf(
			"INSERT INTO t VALUES (%d, '123e4567-e89b-%[1]d2d3-a456-426614170000', '%s', '10.%[1]d.0.0', REPEAT('é', %[1]d * 30), REPEAT('é', %[1]d * 40))", i, address))
	}
	assert.Equal(t, "123e4567-e89b-12d3-a456-426614170000", r.agree(statements...)["t.u.1"])

	r.Exec("CREATE TABLE history (id INT PRIMARY KEY) WITH SYSTEM VERSIONING", "SET system_versioning_alter_history = KEEP", "ALTER TABLE history ADD a INT")
	assert.Equal(t, []string{`insert {} {"id":1,"a":1}`, `update {"id":1,"a":1} {"id":1,"a":2}`, `delete {"id":1,"a":2} {}`},
		images(r.stream("INSERT INTO history VALUES (1, 1)", "UPDATE history SET a = 2", "DELETE FROM history", "DELETE HISTORY FROM history")))
}

// TestServerWideSettings needs a server of its own.
func TestServerWideSettings(t *testing.T) {
	r := rigOn(t, testenv.NewDatabase(t, testenv.Private(t).Start("mysql").URL("mysql")))
	switch {
	case r.Server.MariaDB:
		r.Exec("SET GLOBAL mysql56_temporal_format = OFF, GLOBAL log_bin_compress = ON, GLOBAL log_bin_compress_min_len = 10")
	case !r.isMySQL(80000):
		r.Exec("SET GLOBAL log_bin_use_v1_row_events = ON")
		r.agree(everyType(t)...)
		return
	}
	r.Exec("SET GLOBAL binlog_row_metadata = FULL")
	r.agree(everyType(t)...)
	var deletes []string
	for _, name := range strings.Fields("ints years decimals bits encodings sizes bytes choices documents shapes") {
		deletes = append(deletes, "DELETE FROM "+name)
	}
	r.eachEvent(deletes, func(m *mysqlrows.TableMap, _ []byte, _ binlogtest.Event) {
		want := r.table(m.Table)
		assert.Equal(t, want.Columns, m.Layout().Columns)
		assert.Equal(t, want.Key, m.Layout().Key)
		want.Columns[1].Name = "other"
		_, err := mysqlrows.NewDecoder(m, want)
		assert.ErrorIs(t, err, mysqlrows.ErrMismatch)
	})
}
