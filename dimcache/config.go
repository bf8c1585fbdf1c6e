package dimcache

import (
	"cmp"
	"fmt"
	"log/slog"
	"time"
)

// Config configures a [Cache]. The zero value suits the Java job's keys.
type Config struct {
	_ [0]func() // Not comparable, so that a field of any type can be added.

	// KeyLayout is the form of the keys. The default is that of the store's Java job.
	KeyLayout KeyLayout

	// Lifetime is how long Redis keeps an entry, less a random part of up to a
	// tenth, so that entries do not expire together. The default is 24 h.
	Lifetime time.Duration

	// AbsentLifetime is how long Redis remembers that there is no such row. An
	// invalidation ends that at once. The default is 30 s.
	AbsentLifetime time.Duration

	// Lease is how long a load may take and still be cached. Other lookups of
	// the key wait half as long for it, and then read the store themselves. The
	// default is 5 s.
	Lease time.Duration

	// LocalBytes, if set, also keeps up to so many bytes of rows in this process.
	// It needs [Dial]. Redis reports an invalidation to the process a moment
	// after the writer's call has returned, and a lookup in that moment sees the
	// older row. The default is off.
	LocalBytes int

	// MaxLoads is the most queries that run on the store at once. Lookups that
	// must wait share a query. The default is 8.
	MaxLoads int

	// LoadTimeout bounds a query of the store, with its wait for MaxLoads. The
	// default is 30 s.
	LoadTimeout time.Duration

	// RedisTimeout bounds each round trip to Redis. After one fails, lookups go
	// to the store until Redis answers again. The default is 1 s.
	RedisTimeout time.Duration

	// NullText reads the text "null" as NULL, except in a table's key. The Java
	// job wrote NULL so. The default is false.
	NullText bool

	// Location is the zone in which a [Table] reads times. The default is UTC.
	Location *time.Location

	// Logger gets Redis's failures and recoveries. Nil is silent.
	Logger *slog.Logger
}

func (c Config) withDefaults() (Config, error) {
	c.Lifetime = cmp.Or(c.Lifetime, 24*time.Hour)
	c.AbsentLifetime = cmp.Or(c.AbsentLifetime, 30*time.Second)
	c.Lease = cmp.Or(c.Lease, 5*time.Second)
	c.MaxLoads = cmp.Or(c.MaxLoads, 8)
	c.LoadTimeout = cmp.Or(c.LoadTimeout, 30*time.Second)
	c.RedisTimeout = cmp.Or(c.RedisTimeout, time.Second)
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	return c, cmp.Or(
		checkDuration("Lifetime", c.Lifetime), checkDuration("AbsentLifetime", c.AbsentLifetime),
		checkDuration("Lease", c.Lease), checkCount("LocalBytes", c.LocalBytes),
		checkDuration("LoadTimeout", c.LoadTimeout), checkDuration("RedisTimeout", c.RedisTimeout),
		checkCount("MaxLoads", c.MaxLoads))
}

// checkDuration also catches a number of seconds given with no unit.
func checkDuration(field string, d time.Duration) error {
	if d != 0 && d < time.Millisecond {
		return fmt.Errorf("%s is %v, and must be at least 1ms, or 0 for the default", field, d)
	}
	return nil
}

func checkCount(field string, n int) error {
	if n < 0 {
		return fmt.Errorf("%s must not be negative", field)
	}
	return nil
}
