// Dwdenrich is a DWD job: it joins each new fact with its dimensions, as one SQL
// statement says, and writes it as JSON; -help lists the flags.
//
// With no flags it joins the bundled sample's orders with what dimsink wrote to
// ./dim.db.
package main

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"

	"github.com/dimflow/dimflow/broadcast/dimjob/open"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/dimcache/dimjoin"
	"github.com/dimflow/dimflow/examples/internal/cli"
)

const orders = `
SELECT o.*, c.course_name, s.subject_name, g.category_name, p.name AS province_name, r.source_site, u.user_level
FROM order_detail o
LEFT JOIN dim_course_info c ON c.id = o.course_id
LEFT JOIN dim_base_subject_info s ON s.id = c.subject_id
LEFT JOIN dim_base_category_info g ON g.id = s.category_id
LEFT JOIN dim_base_province p ON p.id = o.province_id
LEFT JOIN dim_base_source r ON r.id = o.source_id
LEFT JOIN dim_user_info u ON u.id = o.user_id`

func main() {
	p := newProgram()
	p.app.Main(os.Args[1:], func(ctx context.Context) error { return cli.Stopped(ctx, p.run(ctx)) })
}

func (p *program) run(ctx context.Context) error {
	if p.isAsOf() {
		p.app.At.Store = ""
	}
	query, err := p.query()
	if err != nil {
		return cli.Usagef("-query: %w", err)
	}
	join, err := p.app.Open.Join(ctx, p.app.At, p.to, query, p.join)
	if bad, ok := errors.AsType[*open.Error](err); ok && bad.Setting == "output" {
		return cli.OfFlag("to", err)
	} else if err != nil {
		return err
	}
	if join.Source == nil {
		if join.Source, err = p.app.Source(); err != nil {
			return err
		}
	}
	p.app.Monitor(join, join.Source, join.Output, join.Store, join.Cache)
	stopWatching := p.app.Watch(func() cli.Progress { return cli.SnapshotProgress(join.Source) })
	err = join.Run(ctx, cdc.RunConfig{OnCommit: p.app.OnCommit, Logger: p.app.Logger})
	if stopWatching(); err != nil {
		return err
	}

	stats := join.Stats()
	counts := []any{"facts", stats.Facts, "joined", stats.Joined, "filtered", stats.Filtered, "unmatched", stats.Unmatched, "rejected", stats.Rejected}
	if join.Cache != nil {
		counts = append(counts, "cache_hits", join.Cache.Stats().Hits, "store_queries", join.Cache.Stats().StoreQueries)
	} else {
		counts = append(counts, "inexact", stats.Inexact)
	}
	p.app.Logger.Info("done", counts...)
	return nil
}

func (p *program) query() (*dimjoin.Query, error) {
	if p.queryFile == "" {
		p.join.AbsentIsNull = true
		if p.isAsOf() {
			return dimjoin.Parse(strings.ReplaceAll(orders, "dim_", ""))
		}
		return dimjoin.Parse(orders)
	}
	file, err := os.Open(p.queryFile)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, 1<<20)) // Parse refuses far less.
	if err != nil {
		return nil, err
	}
	return dimjoin.Parse(string(text))
}
