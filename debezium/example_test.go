package debezium_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/jsonl"
	"github.com/dimflow/dimflow/cdc/mysqlcdc"
	"github.com/dimflow/dimflow/debezium"
)

func ExampleEncoder() {
	orders := &cdc.Table{Database: "shop", Name: "orders", Columns: []cdc.Column{
		{Name: "price", Type: cdc.TypeDecimal, Length: 10, Scale: 2},
		{Name: "day", Type: cdc.TypeDate},
	}}
	row := cdc.NewRow(orders, cdc.NewValue(cdc.KindDecimal, "19.99"), cdc.NewValue(cdc.KindDate, "2024-05-06"))

	encoder, err := debezium.NewEncoder(debezium.EncoderConfig{Decimals: debezium.DecimalString})
	if err != nil {
		log.Fatal(err)
	}
	message, err := encoder.Append(nil, &cdc.Change{Op: cdc.OpRead, Table: orders, After: row})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.64s...\n", message)
	// Output: {"before":null,"after":{"price":"19.99","day":19849},"source":{"...
}

func ExampleDecoder() {
	const message = `{
		"schema": {"fields": [{"field": "after", "fields": [
			{"field": "price", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}},
			{"field": "day", "name": "io.debezium.time.Date"}]}]},
		"payload": {"op": "c", "source": {"db": "shop", "table": "orders"}, "after": {"price": "B88=", "day": 19849}}}`

	changes, err := debezium.NewDecoder(debezium.DecoderConfig{}).Decode(nil, []byte(message), nil)
	if err != nil {
		log.Fatal(err)
	}
	for _, c := range changes {
		fmt.Println(c.Op, c.Table, c.After.Get("price"), c.After.Get("day"))
	}
	// Output: insert shop.orders 19.99 2024-05-06
}

// Messages with no schema, which is Flink CDC's default, get their types from MySQL.
func ExampleDecoder_upstream() {
	ctx := context.Background()
	upstream, err := mysqlcdc.NewReader(ctx, mysqlcdc.Config{Address: "mysql://root@localhost:3306/shop"})
	if err != nil {
		log.Panic(err)
	}
	defer upstream.Close()
	decoder := debezium.NewDecoder(debezium.DecoderConfig{Upstream: upstream, RequireTypes: true})
	source, err := jsonl.NewSource(os.Stdin, jsonl.SourceConfig{Decoder: decoder})
	if err != nil {
		log.Panic(err)
	}
	defer source.Close()
	printPrices := cdc.SinkFunc(func(_ context.Context, changes []cdc.Change) error {
		for _, c := range changes {
			fmt.Println(c.Row().Get("price"))
		}
		return nil
	})
	if err := cdc.Run(ctx, source, printPrices, cdc.RunConfig{}); err != nil {
		log.Panic(err)
	}
}
