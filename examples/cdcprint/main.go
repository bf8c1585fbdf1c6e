// Cdcprint prints MySQL's rows and changes as JSON: in Flink CDC's format, in
// Maxwell's, or in a flat one of its own. It writes to standard output, a file
// or a Kafka topic; -help lists the flags.
package main

import (
	"context"
	"os"
	"strings"

	"github.com/dimflow/dimflow/broadcast/dimjob/open"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/debezium"
	"github.com/dimflow/dimflow/examples/internal/cli"
	"github.com/dimflow/dimflow/maxwell"
)

func main() {
	p := newProgram()
	p.app.Main(os.Args[1:], func(ctx context.Context) error { return cli.Stopped(ctx, p.run(ctx)) })
}

func (p *program) run(ctx context.Context) (err error) {
	if open.Scheme(p.app.At.Source) != "mysql" {
		return cli.Usagef("-source must be mysql://user:password@host:3306, with /database or -tables")
	}
	if p.output.Tombstones && (open.Scheme(p.to) != "kafka" || strings.EqualFold(p.format, "flat")) {
		return cli.Usagef("-tombstones needs -to kafka://, and -format debezium or maxwell")
	}
	if p.output.Encoder, err = p.encoder(); err != nil {
		return err
	}
	source, err := p.app.Open.MySQLSource(ctx, p.app.At.Source)
	if err != nil {
		return err
	}
	sink, err := p.app.Open.Output(p.to, p.output)
	if err != nil {
		return cli.OfFlag("to", err)
	}

	p.app.Monitor(source, sink)
	if err := p.app.Run(ctx, source, sink, nil); err != nil {
		return err
	}
	stats := source.Stats()
	p.app.Logger.Info("done", "changes", stats.Changes, "file", stats.File, "position", stats.Offset)
	return nil
}

func (p *program) encoder() (cdc.Encoder, error) {
	switch strings.ToLower(p.format) {
	case "debezium":
		p.debezium.SchemaChanges, p.debezium.Truncates, p.debezium.RowQuery = p.schemaChanges, p.truncates, p.app.Open.MySQL.RowQueries
		p.debezium.Schema = p.debezium.Schema || p.debezium.ColumnTypes
		return debezium.NewEncoder(p.debezium)
	case "maxwell":
		p.maxwell.SchemaChanges, p.maxwell.Truncates, p.maxwell.RowQuery = p.schemaChanges, p.truncates, p.app.Open.MySQL.RowQueries
		return maxwell.NewEncoder(p.maxwell), nil
	case "flat":
		return cdc.EncoderFunc(p.flat), nil
	default:
		return nil, cli.Usagef("-format must be debezium, maxwell or flat")
	}
}
