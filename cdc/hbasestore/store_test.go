package hbasestore

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/cdc/dim/storetest"
	"github.com/dimflow/dimflow/internal/testenv"
	"github.com/dimflow/dimflow/internal/testenv/dimtest"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.HBase(t))
	require.NoError(t, storetest.TestStore(t.Context(), storetest.Suite{
		Open: func(context.Context) (dim.Writer, error) { return s.open(Config{}), nil },
		Drop: func(ctx context.Context, table string) error {
			return s.client.DropTable(ctx, s.path(strings.ToLower(table)))
		},
	}))
}

func TestCellsAreSpeltAsDefined(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.HBase(t))
	store := s.open(Config{})
	table := dim.Table{
		Name: "DIM_SEAT", Columns: []string{"HALL", "ID", "USERID", "NOTE"}, Key: []string{"HALL", "ID"},
		Family: "cf", SpeltName: "Dim_Seat", SpeltColumns: []string{"userId"},
	}
	plan, err := store.Plan(t.Context(), table)
	require.NoError(t, err)
	assert.Equal(t, []string{
		"create '" + s.path("Dim_Seat") + "', 'cf'", "-- list in dimflow_tables the columns of " + s.path("Dim_Seat") + ": hall, id, userId, note",
	}, plan)

	layout := define(t, store, table).Layout()
	row := func(values ...cdc.Value) dim.Write { return dim.Write{Row: cdc.NewRow(layout, values...)} }
	apply(t, store, row(cdc.Text("a"), cdc.Text("1"), cdc.Text("7"), cdc.Text("x")), row(cdc.Text(""), cdc.Text("2"), cdc.Text(""), cdc.Null()))
	apply(t, store, row(cdc.Text("a"), cdc.Text("1"), cdc.Value{}, cdc.Null()))
	assert.Equal(t, []string{"\x002 cf:hall= cf:id=2 cf:userId=", "a\x001 cf:hall=a cf:id=1 cf:userId=7"}, s.cells("Dim_Seat"))
	assert.Equal(t, []string{"HALL= ID=2 USERID=", "HALL=a ID=1 USERID=7"}, dimtest.Lines(s.open(Config{}), "dim_seat"))
	assert.ErrorContains(t, store.Check(row(cdc.Text("a\x00"), cdc.Text("1"))), "zero byte")
	assert.ErrorContains(t, store.Check(row(cdc.Text("a"), cdc.Text(strings.Repeat("1", 32_000)))), "the limit is 32000")
	assert.ErrorContains(t, store.Check(row(cdc.Text("a"), cdc.Text("1"), cdc.Text(strings.Repeat("1", 10<<20)))), "column USERID has")
	assert.Equal(t, Stats{Upserts: 3}, store.Stats())

	// What is stored keeps its spelling and its family.
	table.SpeltName, table.SpeltColumns, table.Family = "", []string{"UserID"}, ""
	stored := define(t, s.open(Config{}), table)
	assert.Equal(t, "Dim_Seat cf [hall id userId note]", fmt.Sprint(stored.SpeltName, " ", stored.Family, " ", stored.SpeltColumns))
	table.Family = "other"
	_, err = store.Define(t.Context(), table)
	assert.ErrorIs(t, err, dim.ErrBadDefinition)
	assert.ErrorContains(t, err, "in the family cf, not other")

	// A table that is made anew by hand is taken as it is, also by a store that knew the old one.
	reader := s.open(Config{})
	require.Len(t, dimtest.Lines(reader, "dim_seat"), 2)
	require.NoError(t, s.client.DropTable(t.Context(), s.path("Dim_Seat")))
	s.create("Dim_Seat", "other")
	define(t, store, table)
	apply(t, store, row(cdc.Text("b"), cdc.Text("3"), cdc.Text("8")))
	assert.Equal(t, []string{"b\x003 other:UserID=8 other:hall=b other:id=3"}, s.cells("Dim_Seat"))
	assert.Equal(t, []string{"HALL=b ID=3 USERID=8"}, dimtest.Lines(reader, "dim_seat"))
}

func TestTablesOfAnotherJob(t *testing.T) {
	t.Parallel()
	s, ctx := newSite(t, testenv.HBase(t)), t.Context()
	s.create("dim_Dic", "info")
	reader := s.open(Config{})
	_, err := reader.Describe(ctx, "dim_dic")
	assert.ErrorIs(t, err, dim.ErrNoTable, "an empty table does not show its key")

	for i := range sampleRows {
		code := fmt.Sprintf("%04d", i)
		s.put("dim_Dic", 1, code, "info:dicCode="+code, "info:id=7")
	}
	s.put("dim_Dic", 1, "z", "info:dicCode=z", "info:Rare=r")
	described, err := reader.Describe(ctx, "DIM_DIC")
	require.NoError(t, err)
	assert.Equal(t, dim.Table{
		Name: "DIM_DIC", Columns: []string{"DICCODE", "ID"}, Key: []string{"DICCODE"},
		Family: "info", SpeltName: "dim_Dic", SpeltColumns: []string{"dicCode", "id"},
	}, described)
	rows, err := reader.Find(ctx, "dim_dic", described.Key, [][]string{{"z"}})
	require.NoError(t, err)
	assert.Equal(t, "DICCODE=z RARE=r", dimtest.Line(rows[0]))
	names, err := reader.Tables(ctx)
	require.NoError(t, err)
	assert.Equal(t, []string{"DIM_DIC"}, names)
	all, err := s.client.Tables(ctx, s.namespace)
	require.NoError(t, err)
	assert.Equal(t, []string{"dim_Dic"}, all, "a reader makes nothing")

	writer := s.open(Config{})
	for cause, table := range map[string]dim.Table{
		"are not its rows' (ID)":          {Name: "DIM_DIC", Columns: []string{"ID"}, Key: []string{"ID"}},
		"are not its rows' (DICCODE, ID)": {Name: "DIM_DIC", Columns: described.Columns, Key: described.Columns},
		"in the family info, not f":       {Name: "DIM_DIC", Columns: described.Columns, Key: described.Key, Family: "f"},
		"correct sink_family":             {Name: "DIM_DIC", Columns: described.Columns, Key: described.Key, Family: "a:b"},
		"is reserved":                     {Name: "DIMFLOW_TABLES", Columns: described.Columns, Key: described.Key},
		"up to 200 letters":               {Name: "A:B", Columns: described.Columns, Key: described.Key},
	} {
		_, err = writer.Define(ctx, table)
		assert.ErrorIs(t, err, dim.ErrBadDefinition)
		assert.ErrorContains(t, err, cause)
	}
	stored := define(t, writer, dim.Table{Name: "DIM_DIC", Columns: []string{"DICCODE", "NAME"}, Key: described.Key})
	assert.Equal(t, []string{"dicCode", "name", "id", "Rare"}, stored.SpeltColumns)

	s.create("PHOENIX", "0")
	s.put("PHOENIX", 1, "1", "0:\x00\x00\x00\x00=x")
	_, err = reader.Describe(ctx, "phoenix")
	assert.ErrorContains(t, err, "is a table of Phoenix's")
}

func TestADroppedNamespaceIsMadeAgain(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.HBase(t))
	store := s.open(Config{})
	define(t, store, users)
	apply(t, store, upsert("1", "a"))
	for _, table := range []string{"users", catalogName} {
		require.NoError(t, s.client.DropTable(t.Context(), s.path(table)))
	}
	require.NoError(t, s.client.DropNamespace(t.Context(), s.namespace))

	// Nothing is made until the job has taken note.
	_, err := store.Apply(dim.WithDamageHandler(t.Context(), func(context.Context, string, string) error { return assert.AnError }), []dim.Write{upsert("2", "b")})
	require.ErrorIs(t, err, assert.AnError)
	apply(t, store, upsert("2", "b"))
	assert.Equal(t, []string{"2 info:id=2 info:name=b"}, s.cells("users"))
	assert.EqualValues(t, 1, store.Stats().Repairs)
}

func TestAddresses(t *testing.T) {
	config, namespace, err := parseAddress("HBase://zk1,zk2:2182/edu?znode=/hbase-unsecure&user=etl")
	require.NoError(t, err)
	assert.Equal(t, "[zk1:2182 zk2:2182] /hbase-unsecure etl edu", fmt.Sprint(config.Quorum, " ", config.Root, " ", config.User, " ", namespace))
	_, namespace, err = parseAddress("hbase://zk1")
	require.NoError(t, err)
	assert.Equal(t, "default", namespace)

	for address, cause := range map[string]string{
		"hbase://me:secret@zk/edu": "no user or password", "hbase://me:sec/ret@zk": "no user or password", "hbase:zk": "must be hbase://",
		"hbase:///edu": "is not host:port", "hbase://zk:secret/edu": "is not host:port", "hbase://zk/a/b": "only letters",
		"hbase://zk/hbase": "znode=/hbase", "hbase://zk?password=secret": "only the parameters", "hbase://zk?znode=hbase": "must start with /",
	} {
		_, err := Open(address, Config{})
		require.ErrorContains(t, err, cause, address)
		assert.NotContains(t, err.Error(), "secret")
	}
	_, err = Open("hbase://zk", Config{Timeout: 30})
	assert.ErrorContains(t, err, "Timeout")
}
