package cli

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/dimcache"
)

// The flags that several programs have. Each sets a field of Open or of At.

// RetryFlag adds -retry-limit, with a default of limit.
func (a *App) RetryFlag(limit time.Duration) {
	a.Flags.DurationVar(&a.Open.Retry.Limit, "retry-limit", limit, "give up on a server that has been down this long; 0 is never")
}

// SetDefault changes the default of a flag that takes a duration.
func (a *App) SetDefault(name string, value time.Duration) {
	f := a.Flags.Lookup(name)
	f.DefValue = value.String()
	_ = f.Value.Set(f.DefValue) // A duration's own text parses.
}

// OnceFlag adds -once.
func (a *App) OnceFlag() {
	a.Flags.BoolVar(&a.Open.Once, "once", false, "stop after what the source held at the start")
}

// FormatFlags adds the flags that say how to read messages.
func (a *App) FormatFlags() {
	a.Flags.StringVar(&a.Open.Format, "format", "maxwell", "the messages' `format`: maxwell, debezium or canal")
	a.Flags.BoolVar(&a.Open.ValuesAsWritten, "values-as-written", false, "debezium with no schema: keep decimals in base64 and dates as numbers")
}

// RulesFlag adds -rules.
func (a *App) RulesFlag() {
	a.Flags.StringVar(&a.At.Rules, "rules", "", "the `address` of the rules: a CSV file, or mysql://…/edu_config, with ?table= if it is not table_process")
}

// FactFlags adds -facts and -fact-rules.
func (a *App) FactFlags() {
	a.Flags.StringVar(&a.At.Facts, "facts", "", "the kafka://host:9092 `address` to send facts to, by the fact rules (default leave them out)")
	a.Flags.StringVar(&a.At.FactRules, "fact-rules", "", "the `address` of more fact rules: a CSV file, or mysql://…/edu_config, with ?table= if it is not table_process_dwd")
}

// RoutingFlags adds the flags that dimsink and dimctl must be given alike.
func (a *App) RoutingFlags(routing *tableprocess.Routing) {
	a.Flags.Var((*list)(&routing.Databases), "database", "the source `databases` to take, comma-separated, with * as a wildcard (default all)")
	a.Flags.BoolVar(&routing.KeepUnnamedColumns, "keep-unnamed-columns", false, "leave alone the stored columns that no rule names")
	a.Flags.StringVar(&routing.HashKey, "hash-key", "", "the secret `key` of the rules' hmac(); keep it out of the process list with DIMFLOW_HASH_KEY")
}

// MySQLFlags adds the flags that tune a MySQL source.
func (a *App) MySQLFlags() {
	f, config := a.Flags, &a.Open.MySQL
	f.StringVar(&a.Open.State, "state", "", "where a MySQL source keeps its checkpoint: a `folder`, or mysql://…/database?name= (default nowhere)")
	f.DurationVar(&config.CheckpointInterval, "checkpoint-interval", time.Second, "the least time between two checkpoints")
	f.IntVar(&config.SnapshotWorkers, "snapshot-workers", 2, "how many `connections` read a snapshot")
	f.IntVar(&config.SnapshotRate, "snapshot-rate", 0, "the most `rows` that snapshots read in a second (default no limit)")
	f.Func("server-id", "the MySQL source's replica `id`, which no other reader may have (default random)", func(text string) error {
		id, err := strconv.ParseUint(text, 10, 32)
		config.ServerID = uint32(id)
		return err
	})
}

// TableFlags adds the flags of a program that follows MySQL's tables as they are, with no rules.
func (a *App) TableFlags() {
	a.Open.Patient = true
	a.RetryFlag(0)
	a.MySQLFlags()
	f := a.Flags
	f.StringVar(&a.At.Source, "source", "", "the mysql:// `address` to read")
	f.Var((*list)(&a.Open.MySQL.Tables), "tables", "the `tables` as db.table, comma-separated, with * as a wildcard (default all of the address's database)")
	f.Var((*list)(&a.Open.MySQL.Exclude), "exclude", "the `tables` to leave out, in the same form")
	f.StringVar(&a.Open.Startup, "startup", "initial", "`where` to start: initial, snapshot, latest, earliest, FILE:POSITION, gtid:SET or an RFC 3339 time")
	f.BoolVar(&a.Open.Once, "once", false, "stop after the snapshot and the binlog's end")
}

// DefaultStore is the default of -store.
const DefaultStore = "sqlite:dim.db"

// StoreFlags adds -store, and the flags that tune it.
func (a *App) StoreFlags() {
	f, config := a.Flags, &a.Open.Phoenix
	f.StringVar(&a.At.Store, "store", DefaultStore, "the `address` of the dimension tables: sqlite:, phoenix://, hbase:// or mysql://")
	f.DurationVar(&config.Timeout, "store-timeout", 30*time.Second, "the deadline of each request to the store")
	f.IntVar(&config.PoolSize, "store-pool", 16, "the most `connections` to the store")
	f.IntVar(&config.Writers, "store-writers", 0, "how many `commits` a flush runs at once in Phoenix (default 4), or on each HBase server (default 2)")
	f.DurationVar(&config.SettleTime, "store-settle", 15*time.Second, "how long to hold writes after a Phoenix commit with no answer")
}

// LookupFlags adds -cache, and the flags that tune lookups.
func (a *App) LookupFlags() {
	a.cacheFlags()
	a.Flags.DurationVar(&a.Open.Lookups.Lifetime, "cache-lifetime", 24*time.Hour, "how long Redis keeps a row")
}

// InvalidatorFlags adds -cache, and the flags that tune its invalidation.
func (a *App) InvalidatorFlags() {
	a.cacheFlags()
	f, config := a.Flags, &a.Open.Invalidation
	f.TextVar(&config.Indexes, "cache-indexes", dimcache.Indexes(nil),
		"other `columns` that rows are cached by, such as dim_user_info:login_name,dim_x:a+b")
	f.Func("cache-second-delete", "delete Java readers' keys again after this `duration`; 0 is never (default 1s, or never with -cache-no-java)",
		func(text string) (err error) {
			config.SecondDelete, err = time.ParseDuration(text)
			config.SecondDelete = cmp.Or(config.SecondDelete, -1) // To the library, 0 is the default.
			return err
		})
	f.BoolVar(&config.NoJavaReaders, "cache-no-java", false, "no Java reader uses the cache, so its keys need no clearing")
	f.IntVar(&config.WaitReplicas, "cache-wait", 0, "how many Redis `replicas` must confirm an invalidation")
}

func (a *App) cacheFlags() {
	a.Flags.StringVar(&a.At.Cache, "cache", "", "the redis:// `address` of the cache (default none)")
	a.Flags.TextVar(&a.Open.Lookups.KeyLayout, "cache-keys", dimcache.KeyLayout(""),
		"the `layout` of the cache's keys (default "+string(dimcache.DefaultKeyLayout)+", or with hbase:// {table}:{value})")
}

// list is a flag that holds comma-separated names. It trims each, and ignores empty ones.
type list []string

func (l *list) String() string { return strings.Join(*l, ",") }

func (l *list) Set(text string) error {
	for name := range strings.SplitSeq(text, ",") {
		if name = strings.TrimSpace(name); name != "" {
			*l = append(*l, name)
		}
	}
	return nil
}
