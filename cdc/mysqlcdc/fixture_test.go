package mysqlcdc

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlschema"
)

func TestAVersion1CheckpointOpens(t *testing.T) {
	folder := t.TempDir()
	require.NoError(t, os.CopyFS(folder, os.DirFS("testdata/v1")))
	store, err := OpenFileStore(folder)
	require.NoError(t, err)
	defer store.Close()
	l := checkpointer{settings: &settings{Config: Config{Checkpoints: store}}, tables: map[name]*tableState{}}
	found, err := l.load(t.Context(), new(mysqlschema.Server))
	require.NoError(t, err)
	require.True(t, found)

	require.Equal(t, "mysql-bin.000003:5000000000", l.cursor.String())
	require.Equal(t, "3e11fa47-71ca-11e1-9e33-c80aa9429562:1-7:9-10", l.cursor.GTIDs.String())
	require.Equal(t, map[string]int64{"shop.t": 2}, l.partial.Rows)
	state := l.tables[name{"shop", "t"}]
	require.Equal(t, []any{"A", true, "5", int64(5)}, []any{state.Tag, state.Pending, string(state.After[0]), state.Rows})
	require.Len(t, l.catalog.Table("shop", "t").Columns, 2)
}
