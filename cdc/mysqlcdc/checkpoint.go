package mysqlcdc

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/binlog"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlrows"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlschema"
)

// CheckpointStore keeps one source's checkpoint, which is opaque but for being
// JSON. What Load returns is a savepoint: saved into any store, it resumes there.
//
// A store that wraps another must pass its contexts on, or ones made from them:
// by those an [SQLStore] tells the source of its table and its lease.
type CheckpointStore interface {
	// Load returns the last checkpoint saved, or nil if there is none.
	Load(ctx context.Context) ([]byte, error)

	// Save replaces the checkpoint, wholly or not at all, and returns once that
	// is durable. It is tried again if cdc.IsRetryable says so.
	Save(ctx context.Context, checkpoint []byte) error
}

const checkpointVersion = 1

// checkpoint is the stored form. Every later release must read it.
type checkpoint struct {
	Version int           `json:"version"`
	Cursor  binlog.Cursor `json:"cursor"`
	Partial *partial      `json:"partial,omitempty"`

	Job     string `json:"job,omitempty"`     // a random name for this position: see cdc.Claim
	Receipt string `json:"receipt,omitempty"` // the reader's, as of the cursor

	// Adopt says that the first selection's tags are taken without a snapshot.
	Adopt  bool          `json:"adopt,omitempty"`
	Tables []*tableState `json:"tables,omitempty"`
	Signs  *signs        `json:"signs,omitempty"`

	Layouts  json.RawMessage `json:"layouts,omitempty"`
	Checksum string          `json:"checksum,omitempty"`
}

// partial is a transaction after the cursor, of which some rows are delivered.
type partial struct {
	Transaction string           `json:"transaction"`
	Rows        map[string]int64 `json:"rows"` // by table, so that a changed filter shifts nothing
}

// tableState is a table's complete snapshot, or the one under way.
type tableState struct {
	Database string `json:"database"`
	Table    string `json:"table"`
	Tag      string `json:"tag"`

	Pending bool            `json:"pending,omitempty"`
	Key     string          `json:"key,omitempty"`     // the declaration of the key that it is paged by
	After   mysqlrows.Bound `json:"after,omitempty"`   // the rows up to here are delivered
	Scanned bool            `json:"scanned,omitempty"` // all are, but for Reread
	Reread  [][]byte        `json:"reread,omitempty"`  // keys that rows moved to, with partial images
	Rows    int64           `json:"rows,omitempty"`
}

func (t *tableState) name() name { return name{t.Database, t.Table} }

// clone returns a state that does not move with t, or nil for nil.
func (t *tableState) clone() *tableState {
	if t == nil {
		return nil
	}
	kept := *t
	kept.Reread = slices.Clone(kept.Reread)
	return &kept
}

// resumePoint is a place in the stream, with all that it takes to go on from there.
type resumePoint struct {
	cursor  binlog.Cursor        // after the last whole transaction delivered
	catalog *mysqlschema.Catalog // at the cursor
	partial *partial
	signs   *signs
}

func (p resumePoint) clone() resumePoint {
	if p.cursor = p.cursor.Clone(); p.partial != nil {
		p.partial = &partial{p.partial.Transaction, maps.Clone(p.partial.Rows)}
	}
	return p
}

// checkpointer holds what has been committed, and saves it.
type checkpointer struct {
	*settings
	resumePoint
	job     string
	receipt string
	adopt   bool
	tables  map[name]*tableState

	unsaved       bool
	savedAt       time.Time
	layouts       []byte // of catalog, once made
	layoutsDigest string
}

// load reads the stored checkpoint, and reports whether there is one.
func (c *checkpointer) load(ctx context.Context, server *mysqlschema.Server) (bool, error) {
	if c.Checkpoints == nil {
		return false, nil
	}
	c.job = rand.Text()
	data, err := c.Checkpoints.Load(ctx)
	if err != nil || data == nil {
		return false, err
	}
	var header struct{ Version int }
	if json.Unmarshal(data, &header) == nil && header.Version > checkpointVersion {
		return false, fmt.Errorf("the checkpoint has version %d, and is from a later release: run that one", header.Version)
	}
	var stored checkpoint
	if err = json.Unmarshal(data, &stored); err == nil && (stored.Version < 1 || stored.Cursor.File == "" || slices.Contains(stored.Tables, nil)) {
		err = errors.New("it has no version or no position")
	}
	if err == nil {
		err = verifyChecksum(data, &stored)
	}
	if err == nil {
		c.catalog, err = server.Restore(stored.Layouts)
	}
	if err != nil {
		return false, fmt.Errorf("the checkpoint is damaged (%w): restore a copy of it, or delete it to take new snapshots", err)
	}
	c.cursor, c.partial, c.adopt = stored.Cursor, stored.Partial, stored.Adopt
	c.signs = stored.Signs
	c.job, c.receipt = cmp.Or(stored.Job, c.job), stored.Receipt
	for _, t := range stored.Tables {
		c.tables[t.name()] = t
	}
	return true, nil
}

func (c *checkpointer) commitStream(p resumePoint) {
	if p.catalog != c.catalog {
		c.layouts = nil
	}
	if p.catalog != c.catalog || p.signs != c.signs || p.cursor.Position != c.cursor.Position || p.partial != nil || c.partial != nil {
		c.resumePoint, c.unsaved = p.clone(), true
	}
}

func (c *checkpointer) commitTags(t *tags) {
	for n := range t.changed {
		c.setTable(n, t.states[n].clone())
	}
	clear(t.changed)
	c.adopt, c.unsaved = t.adopt, c.unsaved || c.adopt != t.adopt
}

func (c *checkpointer) commitReceipt(receipt string) {
	c.receipt, c.unsaved = receipt, c.unsaved || c.receipt != receipt
}

// tags returns the committed tags, for a loop to go on from.
func (c *checkpointer) tags() tags { return newTags(&c.filter, c.tables, c.adopt) }

// setTable records a table's state, or with nil that it has none.
func (c *checkpointer) setTable(n name, state *tableState) {
	if c.tables[n], c.unsaved = state, true; state == nil {
		delete(c.tables, n)
	}
}

func (c *checkpointer) save(ctx context.Context) error {
	if c.Checkpoints == nil || !c.unsaved {
		c.unsaved = false
		return nil
	}
	data, err := c.marshal()
	if err == nil {
		err = c.Retry.Do(ctx, c.Logger, "save the checkpoint", func() error { return c.Checkpoints.Save(ctx, data) })
	}
	if err != nil {
		return fmt.Errorf("save the checkpoint: %w", err)
	}
	c.unsaved, c.savedAt = false, time.Now()
	return nil
}

func (c *checkpointer) marshal() (data []byte, err error) {
	if c.layouts == nil {
		if c.layouts, err = c.catalog.MarshalJSON(); err != nil {
			return nil, err
		}
		c.layoutsDigest = digest(c.layouts)
	}
	tables := slices.SortedFunc(maps.Values(c.tables), func(a, b *tableState) int { return a.name().compare(b.name()) })
	data, err = json.Marshal(checkpoint{
		Version: checkpointVersion, Cursor: c.cursor, Partial: c.partial, Job: c.job, Receipt: c.receipt, Adopt: c.adopt, Tables: tables, Signs: c.signs,
	})
	if err != nil {
		return nil, err
	}
	// The layouts are most of it and seldom change, and json.Marshal would parse them anew.
	return slices.Concat(data[:len(data)-1], []byte(`,"checksum":"`+c.layoutsDigest+digest(data)+`","layouts":`), c.layouts, []byte("}\n")), nil
}
