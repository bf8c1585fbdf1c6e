package dimcache

import (
	"context"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/store/ledgertable"
)

// placed is a store that can say where its tables are, as all of ours can.
type placed interface {
	Place(ctx context.Context) (string, error)
}

// identify returns one word that tells a store from others: from the identity
// in its ledger, or else from its place. Stores with neither, such as a
// [Loader], all have the same word.
//
// A store that refuses to show its ledger counts as having none, and the word
// then comes with that refusal. After any other error the word is empty.
func identify(ctx context.Context, store dim.Finder) (string, error) {
	identity, refused := ledgertable.Identity(ctx, store)
	if refused != nil && (cdc.IsRetryable(refused) || ctx.Err() != nil) {
		return "", refused
	}
	if store, ok := store.(placed); ok && identity == "" {
		place, err := store.Place(ctx)
		if err != nil {
			return "", err
		}
		identity = "at " + place
	}
	return digest(identity), refused
}
