package main

import (
	"flag"
	"strings"

	"github.com/dimflow/dimflow/broadcast/dimjob/open"
	"github.com/dimflow/dimflow/dimcache/dimjoin"
	"github.com/dimflow/dimflow/examples/internal/cli"
)

const usage = `dwdenrich joins facts with their dimensions, as one SQL statement says, and writes them as JSON.

  dwdenrich    joins the sample's orders with what dimsink wrote to ./dim.db

With the DIM job's store, whose rows are never older than the fact:

  dwdenrich -query orders.sql -source 'kafka://localhost:9092/topic_db?group=dwd_order' \
    -store phoenix://localhost:8765/EDU_REALTIME -cache redis://localhost:6379 -to kafka://localhost:9092/dwd_order

With MySQL's own tables, as they were when the fact was committed:

  dwdenrich -query orders.sql -source mysql://root@localhost:3306/edu -state state -to kafka://localhost:9092/dwd_order`

type program struct {
	app           *cli.App
	join          dimjoin.Config
	queryFile, to string
}

func newProgram() *program {
	p := &program{app: cli.New("dwdenrich", usage)}
	p.app.Open.ReadOnly, p.app.Open.Patient = true, true
	p.app.RetryFlag(0)
	p.app.OnceFlag()
	p.app.FormatFlags()
	p.app.MySQLFlags()
	p.app.StoreFlags()
	p.app.LookupFlags()

	f, at := p.app.Flags, &p.app.At
	f.StringVar(&p.queryFile, "query", "", "the `file` of the SELECT statement (default order_detail with its six dimensions)")
	f.StringVar(&at.Source, "source", "", "the `address` of the facts: a file, -, kafka:// or mysql:// (default the sample)")
	f.StringVar(&p.app.Open.Startup, "startup", "", "`where` a source with no position starts: earliest, latest or an RFC 3339 time (default earliest in Kafka, latest in MySQL)")
	f.StringVar(&at.Upstream, "upstream", "", "debezium with no schema: the mysql:// `address` to read the facts' types from")
	f.StringVar(&p.to, "to", "-", "the `address` to write: a file to append to, - or kafka://")
	f.StringVar(&at.DeadLetters, "dead-letters", "", "the `address` for bad facts and those that an inner join drops: a file or kafka:// (default stop at a bad one)")
	f.BoolVar(&p.join.Updates, "updates", false, "join the new row of each update too")
	f.BoolVar(&p.join.AbsentIsNull, "absent-is-null", false, "take a column that a fact lacks as NULL, for a producer that leaves NULL out")
	f.StringVar(&p.join.HashKey, "hash-key", "", "the secret `key` of hmac(); keep it out of the process list with DIMFLOW_HASH_KEY")
	f.DurationVar(&p.join.Wait, "wait", 0, "how long a batch waits for rows that are late, if the store has no ledger to wait for (default no wait)")
	f.Func("key", "the facts' `columns` that make a record's key, comma-separated (default the primary key, or id)", func(text string) error {
		p.join.Key = strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ' ' })
		return nil
	})
	return p
}

// isAsOf reports whether the source is MySQL, and -store was left out.
func (p *program) isAsOf() bool {
	asOf := open.Scheme(p.app.At.Source) == "mysql"
	p.app.Flags.Visit(func(f *flag.Flag) { asOf = asOf && f.Name != "store" })
	return asOf
}
