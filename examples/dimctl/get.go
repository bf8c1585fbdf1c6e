package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/examples/internal/cli"
)

func get(p *program) func(context.Context) error {
	p.app.TakesArgs = true
	p.app.StoreFlags()
	p.app.LookupFlags()
	return func(ctx context.Context) error {
		table, where, err := parseCondition(p.app.Args)
		if err != nil {
			return err
		}
		rows, err := p.find(ctx, table, where)
		if err != nil {
			return err
		}
		if len(rows) == 0 {
			fmt.Fprintf(os.Stderr, "%s has no such row\n", strings.ToUpper(table))
			return cli.ErrNo
		}
		for _, row := range rows {
			if err := p.out.Encode(row); err != nil {
				return err
			}
		}
		return nil
	}
}

func (p *program) find(ctx context.Context, table string, where map[string]string) (rows []cdc.Row, err error) {
	store, err := p.app.Open.Store(p.app.At.Store)
	if err != nil {
		return nil, err
	}
	cache, err := p.app.Open.Cache(ctx, store, p.app.At.Cache)
	if cdc.IsRetryable(err) { // As for any lookup, the store can answer.
		p.app.Logger.Warn("cannot reach the cache; reading the store", "error", err)
		cache, err = p.app.Open.Cache(ctx, store, "")
	}
	if err != nil {
		return nil, err
	}
	err = p.retry(ctx, "read the store", func() (err error) {
		rows, err = cache.Find(ctx, table, where)
		return err
	})
	if !errors.Is(err, dim.ErrNoTable) {
		return rows, err
	}
	status, unread := p.status(ctx, store)
	switch sinks := status.DimensionsOf(table); {
	case len(sinks) == 0:
		return nil, errors.Join(err, unread)
	case len(sinks) > 1:
		return nil, cli.Usagef("%s feeds %s: name one of those", table, strings.Join(sinks, " and "))
	default:
		return cache.Find(ctx, sinks[0], where)
	}
}

func parseCondition(args []string) (table string, where map[string]string, err error) {
	if len(args) < 2 || strings.Contains(args[0], "=") {
		return "", nil, cli.Usagef("give a table and then at least one COLUMN=VALUE, such as: dim_user_info id=7")
	}
	where = map[string]string{}
	for i, arg := range args[1:] {
		column, value, found := strings.Cut(arg, "=")
		if column = strings.ToUpper(strings.TrimSpace(column)); !found || column == "" {
			return "", nil, cli.Usagef("condition %d is not COLUMN=VALUE; quote a value that has spaces", i+1)
		}
		if _, twice := where[column]; twice {
			return "", nil, cli.Usagef("%s is given twice, and a row must match every condition", column)
		}
		where[column] = value
	}
	return args[0], where, nil
}
