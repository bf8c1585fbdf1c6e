package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync/atomic"
	"text/tabwriter"

	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/examples/internal/cli"
)

func tables(p *program) func(context.Context) error {
	p.app.StoreFlags()
	return func(ctx context.Context) error {
		store, err := p.app.Open.Store(p.app.At.Store)
		if err != nil {
			return err
		}
		var names []string
		err = p.retry(ctx, "list the tables", func() (err error) {
			names, err = store.Tables(ctx)
			return err
		})
		if err != nil {
			return err
		}
		return p.listTables(ctx, store, names)
	}
}

func (p *program) listTables(ctx context.Context, store dim.Store, names []string) error {
	var done atomic.Int64
	stopWatching := p.app.Watch(func() cli.Progress {
		return cli.Progress{What: "counting the tables' rows", Done: done.Load(), Total: int64(len(names))}
	})
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(out, "TABLE\tROWS\tKEY\tCOLUMNS")
	var failures []error
	for _, name := range names {
		err := p.retry(ctx, "read "+name, func() error { return listTable(ctx, out, store, name) })
		if ctx.Err() != nil {
			return ctx.Err()
		}
		failures = append(failures, err)
		done.Add(1)
	}
	stopWatching()
	return errors.Join(append(failures, out.Flush())...)
}

func listTable(ctx context.Context, out io.Writer, store dim.Store, name string) error {
	table, err := store.Describe(ctx, name)
	if err != nil {
		return err
	}
	rows, err := store.Count(ctx, name)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "%s\t%d\t%s\t%s\n", name, rows, strings.Join(table.Key, ","), strings.Join(table.Columns, ","))
	return err
}
