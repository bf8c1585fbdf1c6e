package dimjoin_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/cdctest"
	"github.com/dimflow/dimflow/cdc/jsonl"
	"github.com/dimflow/dimflow/dimcache"
	"github.com/dimflow/dimflow/dimcache/dimjoin"
	"github.com/dimflow/dimflow/maxwell"
)

// This runs a query with no server, as a test of it would.
func Example() {
	query, err := dimjoin.Parse(`
		SELECT o.id, o.final_amount, c.course_name, u.user_level
		FROM order_detail o
		JOIN dim_course_info c ON c.id = o.course_id
		LEFT JOIN dim_user_info u ON u.id = o.user_id`)
	check(err)

	var store cdctest.Dimensions
	store.Define("dim_course_info", "id, course_name", "id")
	store.Define("dim_user_info", "id, user_level", "id")
	store.Put("dim_course_info", 1, "Go")
	store.Put("dim_user_info", 10, 3)
	cache, err := dimcache.New(&store, nil, dimcache.Config{})
	check(err)
	defer cache.Close()
	join, err := dimjoin.New(query, cache, dimjoin.Config{})
	check(err)

	source, err := jsonl.NewSource(strings.NewReader(`
{"database":"edu","table":"order_detail","type":"insert","data":{"id":1,"course_id":1,"user_id":10,"final_amount":99.90}}
{"database":"edu","table":"order_detail","type":"insert","data":{"id":2,"course_id":1,"user_id":11,"final_amount":10.00}}
{"database":"edu","table":"order_detail","type":"insert","data":{"id":3,"course_id":2,"user_id":10,"final_amount":25.00}}
`), jsonl.SourceConfig{Decoder: maxwell.NewDecoder(maxwell.DecoderConfig{})})
	check(err)
	defer source.Close()
	sink, err := jsonl.NewSink(os.Stdout, jsonl.SinkConfig{Encoder: new(dimjoin.Encoder)})
	check(err)

	check(join.Run(context.Background(), source, sink, cdc.RunConfig{}))
	fmt.Println("with no course:", join.Stats().Unmatched)
	// Output:
	// {"id":1,"final_amount":99.90,"course_name":"Go","user_level":3}
	// {"id":2,"final_amount":10.00,"course_name":"Go","user_level":null}
	// with no course: 1
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
