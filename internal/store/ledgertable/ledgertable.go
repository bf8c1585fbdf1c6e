// Package ledgertable is the table that holds a store's ledger, and the one
// entry of it that lookups read too: the store's identity.
package ledgertable

import (
	"context"
	"crypto/rand"
	"errors"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
)

// Table is an ordinary table, so that every store can hold it.
var Table = dim.Table{Name: "DIMFLOW_LEDGER", Columns: []string{"ID", "ENTRY"}, Key: []string{"ID"}}

var layout = Table.Layout()

// IdentityID is the ID of the entry that holds the store's identity.
const IdentityID = "identity"

// Put returns the write that sets an entry.
func Put(id, entry string) dim.Write {
	return dim.Write{Row: cdc.NewRow(layout, cdc.Text(id), cdc.Text(entry))}
}

// Delete returns the write that removes an entry.
func Delete(id string) dim.Write {
	return dim.Write{Row: cdc.NewRow(layout, cdc.Text(id)), Delete: true}
}

// Identity returns the text that tells a store from all others, or "" if no
// writer has given it one. It needs no right to write.
func Identity(ctx context.Context, store dim.Finder) (string, error) {
	rows, err := store.Find(ctx, Table.Name, Table.Key, [][]string{{IdentityID}})
	if errors.Is(err, dim.ErrNoTable) {
		return "", nil
	} else if err != nil || len(rows) == 0 {
		return "", err
	}
	return rows[0].Get("ENTRY").String(), nil
}

// Creator is what [Create] needs of a store.
type Creator interface {
	dim.Finder
	Define(ctx context.Context, table dim.Table) (dim.Table, error)
	Apply(ctx context.Context, writes []dim.Write) ([]dim.Refusal, error)
}

// Create gives a store the table and an identity, unless it has them, and
// returns the identity. Of writers that race, the last one's stands, so a caller
// that keeps the result must read it again now and then.
func Create(ctx context.Context, store Creator) (string, error) {
	if _, err := store.Define(ctx, Table); err != nil {
		return "", err
	}
	if identity, err := Identity(ctx, store); identity != "" || err != nil {
		return identity, err
	}
	if _, err := store.Apply(ctx, []dim.Write{Put(IdentityID, rand.Text()[:12])}); err != nil {
		return "", err
	}
	return Identity(ctx, store)
}
