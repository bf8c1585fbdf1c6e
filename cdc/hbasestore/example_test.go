package hbasestore_test

import (
	"context"
	"fmt"
	"log"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/cdc/hbasestore"
)

func Example() {
	ctx := context.Background()
	store, err := hbasestore.Open("hbase://localhost:2181/edu", hbasestore.Config{})
	if err != nil {
		log.Print(err)
		return
	}
	defer store.Close()

	// This makes edu:dim_base_source, whose cells are info:id and info:source_site.
	table, err := store.Define(ctx, dim.Table{Name: "DIM_BASE_SOURCE", Columns: []string{"ID", "SOURCE_SITE"}, Key: []string{"ID"}})
	if err != nil {
		log.Print(err)
		return
	}
	writes := []dim.Write{{Row: cdc.NewRow(table.Layout(), cdc.Text("1"), cdc.Text("web"))}}

	// A call rides out a region's split or move. After an outage its error says that another try can help.
	var refused []dim.Refusal
	err = cdc.RetryPolicy{}.Do(ctx, nil, "write to HBase", func() (err error) {
		refused, err = store.Apply(ctx, writes)
		return err
	})
	fmt.Println(refused, err)
}

func Example_emptyKey() {
	store, err := hbasestore.Open("hbase://localhost:2181/edu", hbasestore.Config{})
	if err != nil {
		log.Print(err)
		return
	}
	defer store.Close()

	table := dim.Table{Name: "DIM_BASE_SOURCE", Columns: []string{"ID"}, Key: []string{"ID"}}
	fmt.Println(store.Check(dim.Write{Row: cdc.NewRow(table.Layout(), cdc.Text(""))}))
	// Output: hbase: DIM_BASE_SOURCE refuses the row: its key is empty, which HBase does not allow
}
