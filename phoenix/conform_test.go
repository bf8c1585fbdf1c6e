package phoenix_test

import (
	"log/slog"
	"testing"

	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/store/sqlstore/storetest"
	"github.com/dimflow/dimflow/internal/testenv"
	"github.com/dimflow/dimflow/phoenix"
)

func TestConforms(t *testing.T) {
	t.Parallel()
	conform(t, newSchema(testenv.Phoenix(t)))
}

func conform(t *testing.T, s schema) {
	storetest.Run(t, storetest.Database{
		Open: func(t *testing.T, logger *slog.Logger) dim.Store {
			return s.open(t, phoenix.Config{Logger: logger, Timeout: patience})
		},
		Drop: func(t *testing.T, table string) { s.exec(t, "DROP TABLE $."+table) },
	})
}

func TestAVersion1TableOpens(t *testing.T) {
	t.Parallel()
	s := newSchema(testenv.Phoenix(t))
	store := s.open(t, phoenix.Config{Timeout: patience})
	s.exec(t, "CREATE SCHEMA IF NOT EXISTS $")
	storetest.OpensVersion1(t, store, "phoenix", func(statement string) { s.exec(t, statement) })
}
