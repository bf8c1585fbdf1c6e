package dimjoin

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/rowexpr"
)

const maxTables = 61 // as in MySQL

// Query is a statement that has been parsed. It is safe for concurrent use.
type Query struct{ syntax *rowexpr.Query }

// Parse reads one SELECT statement of up to 64 KiB, in UTF-8 or what its byte-order mark
// says. Its error gives the line and the column.
// The dimensions' columns and keys are checked once their tables are known.
func Parse(text string) (*Query, error) {
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), text)
	if err != nil {
		return nil, err
	}
	syntax, err := rowexpr.ParseQuery(text)
	if err != nil {
		return nil, err
	}
	q := &Query{syntax}
	for i, table := range syntax.Tables {
		if i == maxTables {
			return nil, syntax.ErrorAt(table.At, "a query may have %d tables", maxTables)
		}
		if q.aliased(table.Alias) != i {
			return nil, syntax.ErrorAt(table.At, "two tables are called %s: give each an alias of its own", table.Alias)
		}
	}
	return q, nil
}

// Tables returns the facts' table and then the dimensions, each as table or as database.table.
func (q *Query) Tables() (names []string) {
	for _, t := range q.syntax.Tables {
		names = append(names, (&cdc.Table{Database: t.Database, Name: t.Name}).String())
	}
	return names
}

// aliased returns the place of the table that the query calls so, or -1.
func (q *Query) aliased(alias string) int {
	return slices.IndexFunc(q.syntax.Tables, func(t rowexpr.Table) bool { return strings.EqualFold(t.Alias, alias) })
}

// Config configures a [Join] or an [AsOf]. The zero value is safe.
type Config struct {
	// Updates joins the new row of each update too. By default only inserts are
	// facts. Deletes, snapshots and bootstraps never are.
	Updates bool

	// Key names the facts' columns that make a record's key. The default is their
	// primary key or, if the source does not tell it, the column id if there is one.
	Key []string

	// AbsentIsNull takes a column that a fact does not carry as NULL, for a producer
	// that leaves NULL columns out. By default that fact is rejected.
	AbsentIsNull bool

	// HashKey is the secret of hmac(), and required if the query calls that.
	HashKey string

	// Wait is a Join's [dimcache.EnricherConfig.Wait].
	Wait time.Duration

	// Retry says how a Join rides out an outage of the store.
	Retry cdc.RetryPolicy

	// Logger is told what the join waits for. Nil is silent.
	Logger *slog.Logger
}

func (c Config) complete(q *Query) (Config, error) {
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	switch {
	case q == nil:
		return c, fmt.Errorf("dimjoin: the query is nil")
	case q.syntax.Hashes && c.HashKey == "":
		return c, fmt.Errorf("dimjoin: the query calls hmac(), which needs a hash key")
	}
	return c, nil
}

// takes reports whether a change of the facts' table is a fact.
func (c *Config) takes(op cdc.Op) bool { return op == cdc.OpInsert || op == cdc.OpUpdate && c.Updates }
