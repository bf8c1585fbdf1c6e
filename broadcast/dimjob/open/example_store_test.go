package open_test

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"sync/atomic"

	"github.com/dimflow/dimflow/broadcast/dimjob"
	"github.com/dimflow/dimflow/broadcast/dimjob/open"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/cdc/dim/storetest"
	"github.com/dimflow/dimflow/cdc/sqlsink"
)

type countingStore struct {
	dim.Store
	rows atomic.Int64
}

func (s *countingStore) Apply(ctx context.Context, writes []dim.Write) ([]dim.Refusal, error) {
	for _, w := range writes {
		if !dim.IsOwnTable(w.Row.Table().Name) {
			s.rows.Add(1)
		}
	}
	return s.Store.Apply(ctx, writes)
}

func newStore(db *sql.DB) (*countingStore, error) {
	store, err := sqlsink.NewSQLiteStore(db, sqlsink.StoreConfig{})
	return &countingStore{Store: store}, err
}

// A store of your own is checked against the contract, and then given to the job.
func ExampleOpener_Job_ownStore() {
	ctx := context.Background()
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		fmt.Println(err)
		return
	}
	defer db.Close()
	err = storetest.TestStore(ctx, storetest.Suite{
		Open: func(context.Context) (dim.Writer, error) { return newStore(db) },
	})
	fmt.Println("failed checks:", err)

	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)
	source, rules := dir+"/topic_db.jsonl", dir+"/rules.csv"
	_ = os.WriteFile(rules, []byte("source_table,sink_table,sink_columns\nuser_info,dim_user,*\n"), 0o600)
	_ = os.WriteFile(source, []byte(`{"database":"edu","table":"user_info","type":"insert","data":{"id":7}}`), 0o600)
	store, _ := newStore(db)

	var opener open.Opener
	defer opener.Close()
	job, err := opener.Job(ctx, open.Addresses{Source: source, Rules: rules}, dimjob.Config{Store: store})
	if err == nil {
		err = job.Run(ctx)
	}
	fmt.Println("rows written:", store.rows.Load(), err)
	// Output:
	// failed checks: <nil>
	// rows written: 1 <nil>
}
