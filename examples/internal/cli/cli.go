// Package cli is what the example programs share: flags that may come from the
// environment, logging, signals, progress, metrics and exit statuses.
package cli

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/peterbourgon/ff/v3"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/dimflow/dimflow/broadcast/dimjob"
	"github.com/dimflow/dimflow/broadcast/dimjob/open"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/jsonl"
	"github.com/dimflow/dimflow/cdc/mysqlcdc"
	"github.com/dimflow/dimflow/internal/sample"
)

// ErrNo is an answer of "no", which the program has already explained. It exits 3.
var ErrNo = errors.New(`the answer is "no"`)

type usageError struct{ error }

// Usagef returns an error about the command line. It exits 2.
func Usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// App is one run of a program.
type App struct {
	Flags  *flag.FlagSet
	Logger *slog.Logger

	// Open opens the addresses in At, and is closed when the run ends. Flags set both.
	Open open.Opener
	At   open.Addresses

	// TakesArgs allows words beside the flags, which Main puts in Args.
	TakesArgs bool
	Args      []string

	usage   string
	level   slog.LevelVar
	monitor monitor
	closers []func() error
}

// New returns a program with the flags -log-level, -listen and -version. The usage text
// goes above the list of flags.
func New(name, usage string) *App {
	a := &App{Flags: flag.NewFlagSet(name, flag.ContinueOnError), usage: usage}
	a.Flags.SetOutput(io.Discard)
	a.Flags.TextVar(&a.level, "log-level", new(slog.LevelVar), "the least `level` to log: debug, info, warn or error")
	a.Flags.StringVar(&a.monitor.address, "listen", "", "the `host:port` to serve /metrics, /healthz and /readyz on (default off)")
	a.Logger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: &a.level}))
	a.Open.Logger, a.closers = a.Logger, []func() error{a.Open.Close}
	return a
}

// Given reports whether a flag was set, on the command line or in the environment.
func (a *App) Given(name string) (given bool) {
	a.Flags.Visit(func(f *flag.Flag) { given = given || f.Name == name })
	return given
}

// Quiet logs only warnings and errors from now on, unless -log-level is given.
func (a *App) Quiet() {
	if !a.Given("log-level") {
		a.level.Set(slog.LevelWarn)
	}
}

// Defer has closer called when the run ends, the last added first.
func (a *App) Defer(closer func() error) { a.closers = append(a.closers, closer) }

// Main parses args, and calls run with a context that SIGINT or SIGTERM ends. It exits unless all went well.
func (a *App) Main(args []string, run func(context.Context) error) {
	onlyVersion := a.Flags.Bool("version", false, "print the version and exit")
	err := a.guardLogins(a.parse(args))
	switch {
	case errors.Is(err, flag.ErrHelp):
		fmt.Printf("%s\n\nFlags, which may also come from the environment (-log-level is DIMFLOW_LOG_LEVEL):\n", a.usage)
		a.Flags.SetOutput(os.Stdout)
		a.Flags.PrintDefaults()
		err = nil
	case err != nil:
	case *onlyVersion:
		fmt.Println(a.Flags.Name(), version())
	default:
		boundHeap()
		err = a.run(run)
	}
	if status := a.report(err); status != 0 {
		os.Exit(status)
	}
}

// version returns the module's version, as the go command recorded it.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

// parse takes flags before and after the other words.
func (a *App) parse(args []string) error {
	for {
		if err := a.Flags.Parse(args); err != nil {
			return usageError{err}
		}
		if a.Flags.NArg() == 0 {
			break
		}
		a.Args, args = append(a.Args, a.Flags.Arg(0)), a.Flags.Args()[1:]
	}
	if len(a.Args) > 0 && !a.TakesArgs {
		return Usagef("there is a word that belongs to no flag; write -once=false, not -once false, and quote any address with ? or &")
	}
	if err := ff.Parse(a.Flags, nil, ff.WithEnvVarPrefix("DIMFLOW")); err != nil {
		return usageError{err}
	}
	return nil
}

func (e usageError) Unwrap() error { return e.error }

func (a *App) run(run func(context.Context) error) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // A second signal kills.
	err := a.listen()
	if err == nil {
		err = a.advise(run(ctx))
	}
	for _, closer := range slices.Backward(a.closers) {
		err = cmp.Or(err, closer())
	}
	return err
}

// advise puts an error in the command line's terms: the flag at fault, or the one that remedies it.
func (a *App) advise(err error) error {
	if bad, ok := errors.AsType[*open.Error](err); ok {
		if bad.Setting != "" {
			bad.Setting = "-" + bad.Setting
		}
		if bad.Invalid {
			return usageError{err}
		}
	}
	if wrong, ok := errors.AsType[*cdc.FormatError](err); ok && a.Flags.Lookup("format") != nil {
		return fmt.Errorf("%w\nRun it with -format %s", err, wrong.Got)
	}
	if errors.Is(err, cdc.ErrDecoderConfig) && a.Flags.Lookup("upstream") != nil {
		return fmt.Errorf("%w\nNothing is lost. Add -upstream mysql://user:password@host:3306 to read the types there, "+
			"have the producer send its schema, or add -values-as-written to store such values as they are", err)
	}
	lost := errors.Is(err, dimjob.ErrChangesLost) || errors.Is(err, kerr.OffsetOutOfRange) || errors.Is(err, mysqlcdc.ErrBinlogLost) && a.At.Upstream == open.NoUpstream
	if lost && a.Flags.Lookup("upstream") != nil && a.At.Store != "" { // Facts alone cannot be healed.
		return fmt.Errorf("%w\nWith -upstream mysql://user:password@host:3306 it goes on, and heals the tables by itself", err)
	}
	if _, ok := errors.AsType[cdc.Rejects](err); ok && a.Flags.Lookup("dead-letters") != nil && a.At.DeadLetters == "" {
		return fmt.Errorf("%w\nNothing is lost. Correct the record, or add -dead-letters FILE to set such records aside and go on", err)
	}
	return err
}

// OfFlag blames the named flag for an error of Open's about the setting that it stands for.
func OfFlag(name string, err error) error {
	if bad, ok := errors.AsType[*open.Error](err); ok {
		bad.Setting = name
	}
	return err
}

// Source opens the messages of -source, or the bundled sample if there is none.
func (a *App) Source() (cdc.Source, error) {
	decoder, err := a.Open.Decoder(nil)
	if err != nil {
		return nil, err
	}
	if a.At.Source != "" {
		return a.Open.Messages(a.At.Source, decoder)
	}
	source, err := jsonl.NewSource(strings.NewReader(sample.Changes), jsonl.SourceConfig{Name: "the sample", Decoder: decoder})
	if err == nil {
		a.Defer(source.Close)
	}
	return source, err
}

// Run joins a source and a sink, and shows the progress of any snapshots.
func (a *App) Run(ctx context.Context, source cdc.Source, sink cdc.Sink, letters cdc.DeadLetters) error {
	defer a.Watch(func() Progress { return SnapshotProgress(source) })()
	return cdc.Run(ctx, source, sink, cdc.RunConfig{DeadLetters: letters, OnCommit: a.OnCommit, Logger: a.Logger})
}

func (a *App) report(err error) (status int) {
	_, isUsage := errors.AsType[usageError](err)
	switch {
	case err == nil:
		return 0
	case errors.Is(err, ErrNo):
		return 3
	case isUsage:
		fmt.Fprintf(os.Stderr, "%s: %v\nRun it with -help for the flags.\n", a.Flags.Name(), err)
		return 2
	default:
		fmt.Fprintf(os.Stderr, "%s: %v\n", a.Flags.Name(), err)
		return 1
	}
}

// Stopped returns nil for an error that only says that a signal ended ctx. It
// is for programs that follow a stream, for which that is the normal end.
func Stopped(ctx context.Context, err error) error {
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}
