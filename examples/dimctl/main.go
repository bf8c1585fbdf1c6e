// Dimctl looks after the DIM job: it shows its status, reads the dimension tables,
// follows a row, checks rules before they run, compares and repairs, and asks
// Maxwell for bootstraps.
//
// Run it with no arguments for the commands, and a command with -help for its flags.
package main

import (
	"context"
	"encoding/json"
	"os"
	"strings"
	"time"

	"github.com/dimflow/dimflow/examples/internal/cli"
)

// A command adds its flags to the program, and returns what to run once they are parsed.
type command struct {
	name, usage string
	setUp       func(*program) func(context.Context) error
}

var commands = []command{
	{"status", `-store … [-json]
    Says what the job is doing, and what is wrong. Exits 3 if something needs a person.`, status},
	{"why", `-source mysql://…/edu -rules … -store … [-cache …] TABLE KEY…
    Follows one row from MySQL to the cache, and says where they part. Exits 3 if they do.`, why},
	{"get", `-store … [-cache …] TABLE COLUMN=VALUE…
    Prints the matching rows as JSON lines, through the cache. Exits 3 if there are none.`, get},
	{"tables", `-store …
    Lists the dimension tables with their keys, columns and row counts.`, tables},
	{"plan", `-rules … -store … [-source mysql://…/edu]
    Prints the DDL that the rules would run, and warnings. Changes nothing. Exits 1 for a bad rule.`, plan},
	{"verify", `-source mysql://…/edu -rules … -store … [-cache …] [-repair] [TABLE…]
    Compares MySQL, store and cache, and prints a JSON line for each fault. Exits 3 if any is left.`, verify},
	{"bootstrap", `-source mysql://…/edu -rules … [-maxwell-database maxwell] [TABLE…]
    Asks a running Maxwell to send the tables, and waits. Exits 1 if any failed.`, bootstrapTables},
	{"replay", `-dead-letters … -source mysql://…/edu -rules … -store … [-cache …]
    Repairs each dead letter's rows from MySQL, and prints the letters that fail. Exits 1 if any did.`, replay},
}

func main() {
	args := os.Args[1:]
	for _, c := range commands {
		if len(args) > 0 && args[0] == c.name {
			app := cli.New("dimctl "+c.name, "dimctl "+c.name+" "+c.usage)
			p := &program{app: app, out: json.NewEncoder(os.Stdout)}
			p.out.SetEscapeHTML(false)
			app.Open.ReadOnly, app.Open.Once = true, true
			app.RetryFlag(30 * time.Second) // Someone waits for the answer, as no one does for the job.
			_ = app.Flags.Set("listen", "") // DIMFLOW_LISTEN is the job's port, so only the flag counts here.
			run := c.setUp(p)
			app.Main(args[1:], func(ctx context.Context) error { return p.run(ctx, run) })
			return
		}
	}
	usage := overview()
	app := cli.New("dimctl", usage)
	app.TakesArgs = true
	app.Main(args[:min(len(args), 1)], func(context.Context) error { return cli.Usagef("the first word must be a command.\n\n%s\n", usage) })
}

func overview() string {
	var text strings.Builder
	text.WriteString("dimctl looks after the DIM job. Each command takes -help.\n")
	for _, c := range commands {
		text.WriteString("\n  dimctl " + c.name + " " + c.usage)
	}
	return text.String()
}
