package mysqlcdc

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlschema"
)

// storedBytes is a store that can only be loaded.
type storedBytes []byte

func (b storedBytes) Load(context.Context) ([]byte, error) { return b, nil }
func (storedBytes) Save(context.Context, []byte) error     { return os.ErrPermission }

func load(t *testing.T, store CheckpointStore) (*checkpointer, error) {
	c := &checkpointer{settings: &settings{Config: Config{Checkpoints: store}}, tables: map[name]*tableState{}}
	_, err := c.load(t.Context(), new(mysqlschema.Server))
	return c, err
}

func TestAChecksumCatchesEachChangedByteAndNoChangeOfForm(t *testing.T) {
	data, err := os.ReadFile("testdata/v1-checksum/checkpoint.json")
	require.NoError(t, err)
	for i := range data {
		changed := bytes.Clone(data)
		changed[i] ^= 1
		_, err := load(t, storedBytes(changed))
		require.Error(t, err, "%s", changed[:i+1])
	}

	var value any
	require.NoError(t, json.Unmarshal(data, &value))
	data, err = json.MarshalIndent(value, "", " ")
	require.NoError(t, err)
	c, err := load(t, storedBytes(data))
	require.NoError(t, err)
	require.Equal(t, []string{"JOB", "kept"}, []string{c.job, c.receipt})
}

func TestVersion1CheckpointsOpen(t *testing.T) {
	for _, fixture := range []string{"v1", "v1-checksum"} {
		t.Run(fixture, func(t *testing.T) { testFixture(t, "testdata/"+fixture) })
	}
}

func testFixture(t *testing.T, fixture string) {
	folder := t.TempDir()
	require.NoError(t, os.CopyFS(folder, os.DirFS(fixture)))
	store, err := OpenFileStore(folder)
	require.NoError(t, err)
	defer store.Close()
	l, err := load(t, store)
	require.NoError(t, err)

	require.NotEmpty(t, l.job)
	require.Equal(t, "mysql-bin.000003:5000000000", l.cursor.String())
	require.Equal(t, "3e11fa47-71ca-11e1-9e33-c80aa9429562:1-7:9-10", l.cursor.GTIDs.String())
	require.Equal(t, map[string]int64{"shop.t": 2}, l.partial.Rows)
	state := l.tables[name{"shop", "t"}]
	require.Equal(t, []any{"A", true, "5", int64(5)}, []any{state.Tag, state.Pending, string(state.After[0]), state.Rows})
	require.Len(t, l.catalog.Table("shop", "t").Columns, 2)
}
