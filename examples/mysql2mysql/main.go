// Mysql2mysql keeps a copy of MySQL tables in another database, or under other
// names in the same one; -help lists the flags.
package main

import (
	"context"
	"os"

	"github.com/dimflow/dimflow/broadcast/dimjob/open"
	"github.com/dimflow/dimflow/cdc/sqlsink"
	"github.com/dimflow/dimflow/examples/internal/cli"
)

func main() {
	p := newProgram()
	p.app.Main(os.Args[1:], func(ctx context.Context) error { return cli.Stopped(ctx, p.run(ctx)) })
}

func (p *program) run(ctx context.Context) (err error) {
	if open.Scheme(p.app.At.Source) != "mysql" || open.Scheme(p.target) != "mysql" {
		return cli.Usagef("-source and -target must be mysql://user:password@host:3306/database")
	}
	var database string
	if p.mirror.DB, database, err = p.app.Open.DB(p.target); err != nil {
		return cli.OfFlag("target", err)
	}
	if database == "" {
		return cli.Usagef("-target must name the database of the copies, as in mysql://root@localhost:3306/copy")
	}
	if p.mirror.Source, _, err = p.app.Open.DB(p.app.At.Source); err != nil {
		return cli.OfFlag("source", err)
	}
	deadLetters, err := p.app.Open.DeadLetters(p.app.At.DeadLetters)
	if err != nil {
		return err
	}
	source, err := p.app.Open.MySQLSource(ctx, p.app.At.Source)
	if err != nil {
		return err
	}
	p.mirror.Snapshot, p.mirror.Retry, p.mirror.Logger = source.Snapshot, p.app.Open.Retry, p.app.Logger
	var mirror *sqlsink.Mirror
	err = p.app.Open.Retry.Do(ctx, p.app.Logger, "reach -target", func() (err error) {
		mirror, err = sqlsink.NewMirror(ctx, p.mirror)
		return err
	})
	if err != nil {
		return err
	}
	p.app.Defer(mirror.Close)
	source.Select(mirror.Selection())

	p.app.Monitor(source)
	if err := p.app.Run(ctx, source, mirror, deadLetters); err != nil {
		return err
	}
	p.app.Logger.Info("done", "rows", mirror.Stats().Rows, "rebuilds", mirror.Stats().Rebuilds)
	return nil
}
