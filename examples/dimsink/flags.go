package main

import (
	"time"

	"github.com/dimflow/dimflow/broadcast/dimjob"
	"github.com/dimflow/dimflow/examples/internal/cli"
)

const usage = `dimsink keeps dimension tables equal to MySQL's, by the rules of table_process.

  dimsink      loads the bundled sample into ./dim.db

  dimsink -source 'kafka://localhost:9092/topic_db?group=dim_app' \
    -rules mysql://root@localhost:3306/edu_config \
    -store phoenix://localhost:8765/EDU_REALTIME -cache redis://localhost:6379

With -facts kafka://localhost:9092 it also splits the fact tables into topics.`

type program struct {
	app *cli.App
	job dimjob.Config
}

func newProgram() *program {
	app := cli.New("dimsink", usage)
	p := &program{app: app}
	app.Open.Patient = true
	app.RetryFlag(0)
	app.OnceFlag()
	app.FormatFlags()
	app.MySQLFlags()
	app.RulesFlag()
	app.FactFlags()
	app.RoutingFlags(&p.job.Routing)
	app.StoreFlags()
	app.InvalidatorFlags()

	f := app.Flags
	f.Lookup("listen").Usage = "the `host:port` to serve a status page, /metrics, /healthz and /readyz on (default off)"
	f.StringVar(&app.At.Source, "source", "", "the `address` of the changes: a file or - of JSON lines, kafka:// or mysql:// (default the sample)")
	f.StringVar(&app.At.Upstream, "upstream", "", "the mysql:// `address` to heal the store from, or none (default a mysql:// -source, or else the server of -rules)")
	f.StringVar(&app.Open.Startup, "startup", "", "`where` a Kafka group with no offsets starts: earliest, latest or an RFC 3339 time (default earliest)")
	f.StringVar(&app.At.DeadLetters, "dead-letters", "", "a file or kafka:// `address` for the records that cannot be read or stored (default stop)")
	f.BoolVar(&p.job.Routing.AbsentIsNull, "absent-is-null", false, "read a column that an update lacks as NULL, not as unchanged")
	f.BoolVar(&p.job.KeepDeleted, "keep-deleted", false, "leave deleted rows in the store, as the Java job does")
	f.IntVar(&p.job.HealRate, "heal-rate", dimjob.DefaultHealRate, "the most `rows` that healing compares with MySQL in a second")
	f.IntVar(&p.job.Workers, "workers", 1, "how many `goroutines` route a batch")
	f.DurationVar(&p.job.FlushInterval, "flush-interval", time.Second, "the longest that a backlog defers a flush")
	f.IntVar(&p.job.FlushKeys, "flush-keys", 10_000, "how many distinct `keys` end a flush early")
	f.DurationVar(&p.job.MaxRuleAge, "max-rule-age", dimjob.DefaultMaxRuleAge, "pause when the rules were last known to be current this long ago")
	return p
}
