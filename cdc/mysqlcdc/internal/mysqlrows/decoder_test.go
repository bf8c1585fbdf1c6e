package mysqlrows_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/binlogtest"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlrows"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlschema"
)

var update = flag.Bool("update", false, "record testdata/events.json from a MySQL 8 server")

// recording is a real rows event, for the tests that need no server.
type recording struct {
	Catalog  json.RawMessage
	TableMap []byte
	Rows     binlogtest.Event
}

func record(t testing.TB) {
	r := newRig(t)
	var all []recording
	statements := append(everyType(t), "SET binlog_row_value_options = PARTIAL_JSON",
		"UPDATE documents SET j = JSON_REMOVE(JSON_SET(j, '$.tags[5]', 1, '$.id', 8, '$.new', 2), '$.name') WHERE id = 1",
		"CREATE TABLE orders (id BIGINT, user INT, course INT, name VARCHAR(99), status CHAR(4), price DECIMAL(16,2), paid DECIMAL(16,2), created DATETIME, updated TIMESTAMP, note TEXT)",
		"INSERT INTO orders SELECT 1e6 + a.id, 4321, 77, '数据仓库 from the start', '1001', 200, 149.5, NOW(), NOW(), NULL FROM floats a, ints b")
	r.eachEvent(statements, func(m *mysqlrows.TableMap, tableMap []byte, rows binlogtest.Event) {
		catalog, err := r.Server.Empty().With(r.table(m.Table)).MarshalJSON()
		require.NoError(t, err)
		all = append(all, recording{catalog, tableMap, rows})
	})
	data, err := json.Marshal(all)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile("testdata/events.json", data, 0o644))
}

func recordings(t testing.TB) (all []recording) {
	if *update {
		record(t)
	}
	data, err := os.ReadFile("testdata/events.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &all))
	return all
}

func (r recording) table(t testing.TB) *mysqlschema.Table {
	catalog, err := new(mysqlschema.Server).Restore(r.Catalog)
	require.NoError(t, err)
	return catalog.Tables()[0]
}

// reading returns a function that decodes the event, and counts its rows.
func (r recording) reading(t testing.TB) func() int {
	m, err := mysqlrows.ParseTableMap(r.TableMap, &mysqlschema.Server{Version: 80402})
	require.NoError(t, err)
	d, err := mysqlrows.NewDecoder(m, r.table(t))
	require.NoError(t, err)
	var b cdc.RowBuilder
	var c cdc.Change
	return func() (rows int) {
		err := d.Reset(r.Rows.Type, r.Rows.Body)
		for more := m.Is(r.TableMap); more && err == nil; rows++ {
			more, err = d.Next(&b, &c)
		}
		if err != nil {
			t.Fatal(err)
		}
		return rows - 1
	}
}

func TestRowsDoNotAllocate(t *testing.T) {
	for _, r := range recordings(t) {
		read := r.reading(t)
		assert.Positive(t, read())
		assert.LessOrEqual(t, testing.AllocsPerRun(50, func() { read() }), float64(read()/50), r.table(t).Name)
	}
}

func BenchmarkDecoder(b *testing.B) {
	all := recordings(b)
	read, rows := all[len(all)-1].reading(b), 0
	b.ReportAllocs()
	for b.Loop() {
		rows += read()
	}
	b.ReportMetric(float64(b.Elapsed())/float64(rows), "ns/row")
}

func TestLiteralsRefuseWhatIsNoValue(t *testing.T) {
	for _, columnType := range []cdc.Type{cdc.TypeInt, cdc.TypeDecimal, cdc.TypeDouble, cdc.TypeDate, cdc.TypeTime, cdc.TypeEnum, cdc.TypeSet, cdc.TypeJSON, cdc.TypeUUID} {
		for _, text := range []string{"1 OR 1", "'", "NaN", "1\n;"} {
			assert.Equal(t, "FALSE", mysqlrows.Equal(&cdc.Column{Name: "c", Type: columnType}, cdc.Text(text)), "%s %q", columnType, text)
		}
	}
	assert.Equal(t, "`a``b` = _utf8mb4 x'275c'", mysqlrows.Equal(&cdc.Column{Name: "a`b", Type: cdc.TypeText}, cdc.Text(`'\`)))
}

func FuzzDecoder(f *testing.F) {
	var tables []*mysqlschema.Table
	for i, r := range recordings(f) {
		tables = append(tables, r.table(f))
		f.Add(uint8(i), r.TableMap, r.Rows.Type, r.Rows.Body)
	}
	f.Fuzz(func(t *testing.T, which uint8, tableMap []byte, eventType byte, body []byte) {
		survive(t, tables[int(which)%len(tables)], which > 127, tableMap, eventType, body)
	})
}

func TestDamagedEvents(t *testing.T) {
	g := newGenerator()
	damage := func(data []byte) []byte {
		data = bytes.Clone(data)
		for range 1 + g.IntN(2) {
			data[g.IntN(len(data))] = []byte{0, 0xFF, byte(g.IntN(16)), byte(g.Uint32())}[g.IntN(4)]
		}
		return data[:len(data)-g.IntN(4)/3*g.IntN(len(data))]
	}
	for _, r := range recordings(t) {
		table, rounds := r.table(t), 40
		if table.Name == "documents" {
			rounds = 1000
		}
		for i := range rounds {
			survive(t, table, false, r.TableMap, r.Rows.Type, damage(r.Rows.Body))
			survive(t, table, i%2 == 0, damage(r.TableMap), r.Rows.Type, r.Rows.Body)
		}
	}
}

// survive requires that whatever is decoded has the form of its kind.
func survive(t *testing.T, table *mysqlschema.Table, mariaDB bool, tableMap []byte, eventType byte, body []byte) {
	scanner, err := mysqlrows.NewScanner(table.Table)
	require.NoError(t, err)
	_, _ = scanner.Row(new(cdc.RowBuilder), body)
	m, err := mysqlrows.ParseTableMap(tableMap, &mysqlschema.Server{Version: 80402, MariaDB: mariaDB})
	if err != nil {
		return
	}
	if logged := m.Layout(); logged != nil {
		table = logged
	}
	d, err := mysqlrows.NewDecoder(m, table)
	if err != nil {
		return
	}
	changes, _ := decode(d, binlogtest.Event{Type: eventType, Body: body})
	for _, c := range changes {
		for _, v := range c.Row().All() {
			if v.Kind() == cdc.KindJSON && !json.Valid([]byte(v.String())) || v.Kind() == cdc.KindText && !utf8.ValidString(v.String()) {
				t.Fatalf("%q is no %s", v, v.Kind())
			}
		}
	}
}
