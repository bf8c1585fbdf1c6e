package phoenix

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"log/slog"
	"strings"
	"time"
)

// Config sets up a [Store]. The zero value is ready to use.
type Config struct {
	_ [0]func() // Not comparable, so that a field of any type can be added.

	// Schema holds the tables, unless the address names one. It is taken in any
	// letter case, and DEFAULT means no schema. The default is EDU_REALTIME.
	Schema string

	// Timeout bounds each request, and each commit or lookup as a whole. Passing
	// it is a retryable error. A commit that has been sent runs to its answer or
	// to this timeout, even if its context ends. The default is 30 s.
	Timeout time.Duration

	// LongTimeout replaces Timeout for DDL, Count and Truncate. The default is 5 minutes.
	LongTimeout time.Duration

	// SettleTime is how long writes with no stamp are held after such a commit has
	// failed or had no answer, as it may still land over newer rows. Writes have no
	// stamp on Phoenix 5.0, in a table with an index, and with [NewStore]. If it lands
	// later than this, a [dim.Sink] writes the rows again. The default is 15 s.
	SettleTime time.Duration

	// Writers is how many commits one large Apply runs at once. The default is 4.
	Writers int

	// CommitRows is the most rows in one commit. The default is 2,500, and the
	// limit 100,000.
	CommitRows int

	// PoolSize is the most connections that [Open] keeps. The default is 16.
	PoolSize int

	// TLS makes [Open] use HTTPS with these settings, in place of the address's.
	TLS *tls.Config

	// Logger is told of DDL, of tables that had to be made again, of held
	// writes, and of which tables go straight to HBase. Nil is silent.
	Logger *slog.Logger
}

const maxCommitRows = 100_000

// resolve checks c, and fills in its defaults.
func (c Config) resolve() (Config, error) {
	for _, field := range []struct {
		name  string
		value int64
	}{
		{"Timeout", int64(c.Timeout)}, {"LongTimeout", int64(c.LongTimeout)}, {"SettleTime", int64(c.SettleTime)},
		{"Writers", int64(c.Writers)}, {"CommitRows", int64(c.CommitRows)}, {"PoolSize", int64(c.PoolSize)},
	} {
		if field.value < 0 {
			return c, fmt.Errorf("phoenix: %s must not be negative", field.name)
		}
	}
	if c.CommitRows > maxCommitRows {
		return c, fmt.Errorf("phoenix: CommitRows is %d, and the limit is %d", c.CommitRows, maxCommitRows)
	}
	c.Schema = strings.ToUpper(cmp.Or(c.Schema, "EDU_REALTIME"))
	if err := checkSchemaName(c.Schema); err != nil {
		return c, fmt.Errorf("phoenix: Schema: %w", err)
	}
	if c.Schema == "DEFAULT" {
		c.Schema = ""
	}
	c.Timeout = cmp.Or(c.Timeout, 30*time.Second)
	c.LongTimeout = cmp.Or(c.LongTimeout, max(c.Timeout, 5*time.Minute))
	c.SettleTime = cmp.Or(c.SettleTime, 15*time.Second)
	c.PoolSize = cmp.Or(c.PoolSize, 16)
	c.Writers = min(cmp.Or(c.Writers, 4), c.PoolSize)
	c.CommitRows = cmp.Or(c.CommitRows, 2500)
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	return c, nil
}
