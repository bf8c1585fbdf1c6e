package reference_test

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/cdc/mysqlcdc"
	"github.com/dimflow/dimflow/debezium"
	"github.com/dimflow/dimflow/internal/testenv"
	"github.com/dimflow/dimflow/internal/testenv/reference"
	"github.com/dimflow/dimflow/maxwell"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// recordings gives the settings of each .jsonl file in a scenario's folder.
var recordings = map[string]map[string]any{
	"orders": {
		"flink":                debezium.EncoderConfig{},
		"flink-with-schema":    debezium.EncoderConfig{Schema: true},
		"flink-decimal-string": debezium.EncoderConfig{Decimals: debezium.DecimalString},
		"maxwell":              maxwell.EncoderConfig{},
		"maxwell-bootstrap":    maxwell.EncoderConfig{},
		"maxwell-all-options":  maxwell.EncoderConfig{BinlogPosition: true, ServerID: true, ThreadID: true, PrimaryKeys: true, PrimaryKeyColumns: true},
	},
	"numbers": {"flink": debezium.EncoderConfig{}, "maxwell": maxwell.EncoderConfig{}},
	"times":   {"flink": debezium.EncoderConfig{}, "maxwell": maxwell.EncoderConfig{}},
	"text":    {"flink": debezium.EncoderConfig{}, "maxwell": maxwell.EncoderConfig{}},
	"ddl": {
		"flink":                debezium.EncoderConfig{},
		"flink-schema-changes": debezium.EncoderConfig{SchemaChanges: true},
		"maxwell":              maxwell.EncoderConfig{},
		"maxwell-ddl":          maxwell.EncoderConfig{SchemaChanges: true},
	},
	"schemas": {
		"flink-with-schema":     debezium.EncoderConfig{Schema: true, SchemaChanges: true},
		"flink-schema-changes":  debezium.EncoderConfig{SchemaChanges: true},
		"flink-column-types":    debezium.EncoderConfig{Schema: true, ColumnTypes: true},
		"flink-decimal-double":  debezium.EncoderConfig{Decimals: debezium.DecimalDouble},
		"flink-decimal-numeric": debezium.EncoderConfig{Decimals: debezium.DecimalNumeric},
	},
}

func TestScenarios(t *testing.T) {
	for scenario, files := range recordings {
		t.Run(scenario, func(t *testing.T) {
			t.Parallel()
			r := play(t, scenario, "FULL")
			for file, config := range files {
				t.Run(file, func(t *testing.T) { r.compare(t, file, config) })
			}
			t.Run("dimensions", r.compareDimensions)
		})
	}
	t.Run("minimal", func(t *testing.T) {
		t.Parallel()
		play(t, "orders", "MINIMAL").compare(t, "maxwell-minimal", maxwell.EncoderConfig{})
	})
}

// run is what our source gave for a scenario, in a database of the test's own.
type run struct {
	scenario, database, version string
	snapshot, stream            []cdc.Change
}

func play(t *testing.T, scenario, rowImage string) *run {
	server := testenv.MySQL(t)
	db := testenv.OpenMySQL(t, server)
	r := &run{scenario: scenario, database: testenv.Name("ref")}
	require.NoError(t, db.QueryRow("SELECT VERSION()").Scan(&r.version))
	script := func(name string) string {
		return r.adaptScript(strings.ReplaceAll(reference.Read(t, scenario+"/"+name), "ref_"+scenario, r.database))
	}
	t.Cleanup(func() { testenv.Exec(t, db, "DROP DATABASE IF EXISTS "+r.database) })
	testenv.Exec(t, db, script("setup.sql"))

	source, err := mysqlcdc.NewSource(t.Context(), mysqlcdc.Config{Address: server.String(), Tables: []string{r.database + ".*"}})
	require.NoError(t, err)
	defer func() { assert.NoError(t, source.Close()) }()
	r.snapshot = catchUp(t, source)
	testenv.Exec(t, db, "SET SESSION binlog_row_image = "+rowImage+";"+script("changes.sql"))
	r.stream = catchUp(t, source)
	return r
}

// catchUp returns all that the source holds now.
func catchUp(t *testing.T, source cdc.Source) (changes []cdc.Change) {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	for now := time.Now(); ; {
		batch, err := source.Next(ctx)
		require.NoError(t, err)
		require.Empty(t, batch.Rejects)
		if changes = append(changes, batch.Changes...); batch.CurrentAt.After(now) {
			return changes
		}
	}
}

func (r *run) compare(t *testing.T, file string, config any) {
	want := correct(t, reference.Lines(t, r.scenario+"/"+file+".jsonl"), faults[r.scenario+"/"+file])
	var got []string
	switch config := config.(type) {
	case debezium.EncoderConfig:
		got = reference.Encode(t, debeziumEncoder(t, config), slices.Concat(r.snapshot, r.stream)...)
		// Flink CDC has no record for this statement.
		got = slices.DeleteFunc(got, func(line string) bool { return strings.Contains(line, "CREATE INDEX") })
	case maxwell.EncoderConfig:
		changes := r.stream
		if file == "maxwell-bootstrap" {
			// Maxwell reads one table at a time, and prints its own table of requests.
			changes = slices.SortedStableFunc(slices.Values(r.snapshot), func(a, b cdc.Change) int { return strings.Compare(a.Table.Name, b.Table.Name) })
			want = slices.DeleteFunc(want, func(line string) bool { return strings.HasPrefix(line, `{"database":"maxwell"`) })
		}
		got = reference.Encode(t, maxwell.NewEncoder(config), changes...)
	}
	assert.Equal(t, r.comparable(want), r.comparable(got))
}

var (
	// Zero and null are not masked, so a field that we failed to fill in shows.
	variableNumber = regexp.MustCompile(`("(ts|ts_ms|ts_sec|xid|pos|thread|thread_id|server_id)\\?":)[1-9]\d*`)
	variableText   = regexp.MustCompile(`("(file|position)\\?":\\?")[\w.:-]+`)
	anyGTID        = regexp.MustCompile(`"gtid":"[\w:-]+"`)
)

// comparable masks what differs from run to run, and sorts the snapshot's rows.
func (r *run) comparable(lines []string) string {
	var snapshot, stream []string
	for _, line := range lines {
		line = strings.ReplaceAll(line, r.database, "ref_"+r.scenario)
		line = variableText.ReplaceAllString(variableNumber.ReplaceAllString(line, "${1}N"), "${1}X")
		line = r.allowForServer(anyGTID.ReplaceAllString(line, `"gtid":null`))
		if strings.Contains(line, `"op":"r"`) {
			snapshot = append(snapshot, line)
		} else {
			stream = append(stream, line)
		}
	}
	slices.Sort(snapshot)
	return strings.Join(append(snapshot, stream...), "\n")
}

// compareDimensions checks that a dimension gets the same text from MySQL,
// through Maxwell's JSON, and through Debezium's with the schema or an upstream.
func (r *run) compareDimensions(t *testing.T) {
	var rows []cdc.Change
	for _, c := range slices.Concat(r.snapshot, r.stream) {
		// Debezium has no form for a zero date.
		if c.Op.IsRow() && !strings.HasPrefix(c.Table.Name, "zero_") {
			rows = append(rows, cdc.Change{Op: cdc.OpInsert, Table: c.Table, After: c.Row()})
		}
	}
	texts := func(changes []cdc.Change) (lines []string) {
		for _, c := range changes {
			for name, v := range c.After.All() {
				lines = append(lines, fmt.Sprintf("%s.%s=%s", c.Table.Name, name, dim.Text(v).AppendJSON(nil)))
			}
		}
		return lines
	}
	require.NotEmpty(t, rows)
	assert.Equal(t, texts(rows), texts(reference.Decode(t, maxwell.NewDecoder(maxwell.DecoderConfig{}),
		reference.Encode(t, maxwell.NewEncoder(maxwell.EncoderConfig{}), rows...)...)), "through Maxwell")
	assert.Equal(t, texts(rows), texts(reference.Decode(t, debezium.NewDecoder(debezium.DecoderConfig{}),
		reference.Encode(t, debeziumEncoder(t, debezium.EncoderConfig{Schema: true, ColumnTypes: true}), rows...)...)), "through Debezium")
	if r.scenario == "ddl" {
		return // Its rows are older than the upstream's layouts.
	}
	upstream, err := mysqlcdc.NewReader(t.Context(), mysqlcdc.Config{Address: testenv.MySQL(t).String(), Tables: []string{r.database + ".*"}})
	require.NoError(t, err)
	defer upstream.Close()
	for _, mode := range []debezium.DecimalMode{debezium.DecimalPrecise, debezium.DecimalString, debezium.DecimalNumeric} {
		decoder := debezium.NewDecoder(debezium.DecoderConfig{Upstream: upstream, RequireTypes: true})
		assert.Equal(t, texts(rows), texts(reference.Decode(t, decoder, reference.Encode(t, debeziumEncoder(t, debezium.EncoderConfig{Decimals: mode}), rows...)...)),
			"through Debezium with no schema, and %s decimals", mode)
	}
}
