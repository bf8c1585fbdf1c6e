package dimcache

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"strings"
	"time"

	"github.com/dimflow/dimflow/internal/codec/jsontext"
	"github.com/dimflow/dimflow/internal/util/pause"
)

// An entry is Java's JSON for a row, and then a stamp, which says that it was
// filled under a lease:
//
//	{"ID":"7","NAME":"x","#dimflow":"2 DIM_X 3q2-7wEjRWeJ"}
//
// The stamp's value is the format's version,
// what the entry belongs to (a table, or an index's epoch), and a digest of the
// store's identity and Redis's life. Only an equal stamp makes a hit.
const (
	stampLabel   = `"#dimflow":`
	entryVersion = "2"
)

// stamp is the text that a table's entries end with, and what it was made from.
type stamp struct {
	text  string
	store *string
	life  *life
}

func newStamp(owner string, store *string, life *life) *stamp {
	value := entryVersion + " " + owner + " " + digest(*store+" "+life.id)
	return &stamp{text: stampLabel + string(jsontext.AppendString(nil, value)) + "}", store: store, life: life}
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return base64.RawURLEncoding.EncodeToString(sum[:9])
}

// isStamped reports whether any Go reader made the entry. A quote in a value is escaped, so no value passes.
func isStamped(entry string) bool { return strings.Contains(entry, stampLabel) }

// stampOf returns the stamp to judge a table's entries by. Call it after the read
// that brought them, which has made sure that the life is known and not over.
func (c *core) stampOf(t *tableState) *stamp {
	s, store, life := t.stamp.Load(), c.identity.Load(), c.lives.known.Load()
	if s == nil || s.store != store || s.life != life {
		s = newStamp(t.name, store, life)
		t.stamp.Store(s)
	}
	return s
}

// startStamping learns the store's identity before the first lookup, and keeps
// it and the life current from then on. The caller holds c.describing.
func (c *core) startStamping(ctx context.Context) error {
	if c.redis == nil || c.identity.Load() != nil {
		return nil
	}
	identity, err := identify(ctx, c.store)
	if identity == "" {
		return err
	}
	if err != nil {
		c.config.Logger.Warn("cannot read the store's identity, so only readers like this one share its cache entries: let it read DIMFLOW_LEDGER", "error", err)
	}
	c.identity.Store(&identity)
	c.tasks.start(func() { repeat(c.tasks.ctx, identityInterval, c.refreshIdentity) })
	// Reads notice the end of a life too, but only on the primaries that they go to.
	c.tasks.start(func() { repeat(c.tasks.ctx, lifeInterval, func(ctx context.Context) { _, _ = c.lives.refresh(ctx) }) })
	return nil
}

const identityInterval = 3 * time.Second

// refreshIdentity notices a store that has gained an identity, or was replaced.
// After an error the last one stands, so that hits go on while the store is down.
func (c *core) refreshIdentity(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, c.config.LoadTimeout)
	defer cancel()
	select {
	case c.loadSlots <- struct{}{}:
		defer func() { <-c.loadSlots }()
	case <-ctx.Done():
		return
	}
	if identity, err := identify(ctx, c.store); err == nil && identity != *c.identity.Load() {
		c.identity.Store(&identity)
		c.dropLocal()
	}
}

func (c *core) dropLocal() {
	if c.local != nil {
		c.local.dropAll()
	}
}

func repeat(ctx context.Context, interval time.Duration, work func(context.Context)) {
	for pause.For(ctx, interval) == nil {
		work(ctx)
	}
}
