// Dwdenrich is a DWD job: it joins each new order with its dimensions, and
// prints it as a line of JSON.
//
// With no flags it joins the bundled sample's orders with what dimsink wrote to
// ./dim.db.
package main

import (
	"context"
	"os"
	"time"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/dimcache"
	"github.com/dimflow/dimflow/examples/internal/cli"
)

const usage = `dwdenrich joins order_detail inserts with their dimensions, and prints them as JSON lines.

  dwdenrich    joins the sample's orders with what dimsink wrote to ./dim.db

  dwdenrich -source 'kafka://localhost:9092/topic_db?group=dwd_order' \
    -store phoenix://localhost:8765/EDU_REALTIME -cache redis://localhost:6379 -wait 5s`

var joins = []dimcache.Join{
	{Table: "dim_course_info", On: []string{"course_id"}, Select: []string{"course_name"}, Then: []dimcache.Join{
		{Table: "dim_base_subject_info", On: []string{"subject_id"}, Select: []string{"subject_name"}, Then: []dimcache.Join{
			{Table: "dim_base_category_info", On: []string{"category_id"}, Select: []string{"category_name"}},
		}},
	}},
	{Table: "dim_base_province", On: []string{"province_id"}, Select: []string{"name AS province_name"}},
	{Table: "dim_base_source", On: []string{"source_id"}, Select: []string{"source_site"}},
	{Table: "dim_user_info", On: []string{"user_id"}, Select: []string{"user_level"}},
}

func isOrders(_, table string) bool { return table == "order_detail" }

type program struct {
	app  *cli.App
	wait time.Duration

	enricher *dimcache.Enricher
	printed  int
}

func main() {
	p := &program{app: cli.New("dwdenrich", usage)}
	p.app.Open.ReadOnly, p.app.Open.Patient = true, true
	p.app.RetryFlag(0)
	p.app.OnceFlag()
	p.app.StoreFlags()
	p.app.LookupFlags()
	f := p.app.Flags
	f.StringVar(&p.app.At.Source, "source", "", "the `address` of Maxwell's JSON: a file, - or kafka:// (default the sample)")
	f.DurationVar(&p.wait, "wait", 0, "how long a batch of orders waits for dimension rows that are late (default no wait)")
	p.app.Main(os.Args[1:], func(ctx context.Context) error { return cli.Stopped(ctx, p.run(ctx)) })
}

func (p *program) run(ctx context.Context) error {
	store, err := p.app.Open.Store(p.app.At.Store)
	if err != nil {
		return err
	}
	cache, err := p.app.Open.Cache(ctx, store, p.app.At.Cache)
	if err != nil {
		return err
	}
	p.enricher, err = dimcache.NewEnricher(cache, dimcache.EnricherConfig{Joins: joins, Wait: p.wait, AbsentIsNull: true})
	if err != nil {
		return cli.Usagef("-wait: %w", err)
	}
	source, err := p.app.Source()
	if err != nil {
		return err
	}
	if selector, ok := source.(cdc.Selector); ok {
		selector.Select(cdc.Selection{Tables: isOrders})
	}
	p.app.Monitor(source, store, cache)
	if err := p.app.Run(ctx, source, cdc.SinkFunc(p.print), nil); err != nil {
		return err
	}
	stats := cache.Stats()
	p.app.Logger.Info("done", "orders", p.printed, "cache_hits", stats.Hits, "store_queries", stats.StoreQueries)
	return nil
}

func (p *program) print(ctx context.Context, changes []cdc.Change) error {
	var orders, joined []cdc.Row
	for _, change := range changes {
		if change.Op == cdc.OpInsert && isOrders("", change.Table.Name) {
			orders = append(orders, change.After)
		}
	}
	err := p.app.Open.Retry.Do(ctx, p.app.Logger, "look up dimensions", func() (err error) {
		joined, err = p.enricher.Enrich(ctx, orders)
		return err
	})
	if err != nil {
		return err
	}
	var lines []byte
	for _, order := range joined {
		lines = append(order.AppendJSON(lines), '\n')
	}
	p.printed += len(joined)
	_, err = os.Stdout.Write(lines)
	return err
}
