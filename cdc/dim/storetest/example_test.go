package storetest_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"

	_ "modernc.org/sqlite"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/cdc/dim/storetest"
	"github.com/dimflow/dimflow/cdc/sqlsink"
)

// lenient takes a limit of 0 for its default, where the contract wants an error.
type lenient struct{ dim.Store }

func (s lenient) Scan(ctx context.Context, table string, after []string, limit int) ([]cdc.Row, error) {
	if limit == 0 {
		limit = 100
	}
	return s.Store.Scan(ctx, table, after, limit)
}

func ExampleTestStore() {
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()

	fmt.Println(storetest.TestStore(context.Background(), storetest.Suite{
		Open: func(context.Context) (dim.Writer, error) {
			store, err := sqlsink.NewSQLiteStore(db, sqlsink.StoreConfig{})
			return lenient{store}, err
		},
	}))
	// Output:
	// bad arguments: Scan with a limit of 0 succeeds, and should fail
}
