package phoenix_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/cdc/dim/storetest"
	"github.com/dimflow/dimflow/internal/store/avatica"
	"github.com/dimflow/dimflow/internal/testenv"
	"github.com/dimflow/dimflow/internal/testenv/storerows"
	"github.com/dimflow/dimflow/phoenix"
)

func TestConforms(t *testing.T) {
	t.Parallel()
	conform(t, newSchema(testenv.Phoenix(t)))
}

func TestConformsDirect(t *testing.T) {
	t.Parallel()
	conform(t, newSchema(testenv.Phoenix(t)).direct())
}

func conform(t *testing.T, s schema) {
	require.NoError(t, storetest.TestStore(t.Context(), storetest.Suite{
		Open: func(context.Context) (dim.Writer, error) { return s.open(t, phoenix.Config{Timeout: patience}), nil },
		Drop: func(ctx context.Context, table string) error {
			_, err := s.db(t).ExecContext(avatica.WithTimeout(ctx, patience), s.sql("DROP TABLE $."+table))
			return err
		},
	}))
}

func TestAVersion1TableOpens(t *testing.T) {
	t.Parallel()
	s := newSchema(testenv.Phoenix(t))
	store := s.open(t, phoenix.Config{Timeout: patience})
	s.exec(t, "CREATE SCHEMA IF NOT EXISTS $")
	storerows.OpensVersion1(t, store, "phoenix", func(statement string) { s.exec(t, statement) })
}
