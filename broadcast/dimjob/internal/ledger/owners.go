package ledger

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"slices"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/util/rowkey"
)

var (
	ownersTable  = dim.Table{Name: "DIMFLOW_OWNERS", Columns: []string{"ID", "FEEDER"}, Key: []string{"ID"}}
	ownersLayout = ownersTable.Layout()
)

// Owners says which feeder wrote each row. It costs a write a row, so it is kept
// only for a dimension with several feeders that no one upstream reaches, where
// nothing else can tell. One goroutine uses it, and each method makes one attempt.
type Owners struct {
	store   dim.Writer
	defined bool
	pending map[string]string // "" for a row that is gone
}

// NewOwners returns the owners in store. It does no I/O.
func NewOwners(store dim.Writer) *Owners { return &Owners{store: store, pending: map[string]string{}} }

// RowID names a row in text that is short enough for any store's key.
func RowID(dimension string, key []string) string {
	sum := sha256.Sum256(rowkey.Append([]byte(rowkey.Of(key)), dimension))
	return base64.RawURLEncoding.EncodeToString(sum[:15])
}

// Set gives a row to a feeder, or with "" to none, as of the next Flush.
func (o *Owners) Set(id, feeder string) { o.pending[id] = feeder }

// Pending returns how many rows wait for a Flush.
func (o *Owners) Pending() int { return len(o.pending) }

// Find returns the feeders of those rows that have one.
func (o *Owners) Find(ctx context.Context, ids []string) (map[string]string, error) {
	owners := map[string]string{}
	var keys [][]string
	for _, id := range ids {
		if feeder, isPending := o.pending[id]; isPending {
			owners[id] = feeder
		} else {
			keys = append(keys, []string{id})
		}
	}
	if len(keys) == 0 {
		return owners, nil
	}
	rows, err := o.store.Find(ctx, ownersTable.Name, ownersTable.Key, keys)
	for _, row := range rows {
		owners[row.Get("ID").String()] = row.Get("FEEDER").String()
	}
	if errors.Is(err, dim.ErrNoTable) {
		err = nil
	}
	return owners, err
}

// Flush writes what was set. Call it only once those rows are durable: were an
// owner removed first, a replay of its delete would take the row for another's.
func (o *Owners) Flush(ctx context.Context) error {
	if len(o.pending) == 0 {
		return nil
	}
	if !o.defined {
		if _, err := o.store.Define(ctx, ownersTable); err != nil {
			return err
		}
		o.defined = true
	}
	writes := make([]dim.Write, 0, len(o.pending))
	for id, feeder := range o.pending {
		writes = append(writes, dim.Write{Row: cdc.NewRow(ownersLayout, cdc.Text(id), cdc.Text(feeder)), Delete: feeder == ""})
	}
	err := apply(ctx, o.store, writes)
	if err == nil {
		o.Discard()
	}
	return err
}

// Discard drops what was set.
func (o *Owners) Discard() { clear(o.pending) }

// IsTracked reports whether the dimension of these feeders has its rows' owners kept.
func IsTracked(feeders []Feeder) bool {
	return slices.ContainsFunc(feeders, func(f Feeder) bool { return f.Tracked })
}

// Suspects returns the feeders that may have written a row whose owner is as given.
func Suspects(feeders []Feeder, owner string) []string {
	if owner != "" {
		return []string{owner}
	}
	var names []string
	for _, f := range feeders {
		if f.Unlisted {
			names = append(names, f.Name())
		}
	}
	return names
}
