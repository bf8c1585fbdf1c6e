package mysqlcdc

import (
	"context"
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

	// Adopt says that the first selection's tags are taken without a snapshot.
	Adopt  bool         `json:"adopt,omitempty"`
	Tables []tableState `json:"tables,omitempty"`

	Layouts json.RawMessage `json:"layouts,omitempty"`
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

// ledger holds what has been committed, and saves it.
type ledger struct {
	*settings
	cursor  binlog.Cursor
	partial *partial
	adopt   bool
	tables  map[name]tableState
	catalog *mysqlschema.Catalog

	unsaved bool
	savedAt time.Time
	layouts []byte // of catalog, once made
}

// load reads the stored checkpoint, and reports whether there is one.
func (l *ledger) load(ctx context.Context, server *mysqlschema.Server) (bool, error) {
	if l.Checkpoints == nil {
		return false, nil
	}
	data, err := l.Checkpoints.Load(ctx)
	if err != nil || data == nil {
		return false, err
	}
	var header struct{ Version int }
	if json.Unmarshal(data, &header) == nil && header.Version > checkpointVersion {
		return false, fmt.Errorf("the checkpoint has version %d, and is from a later release: run that one", header.Version)
	}
	var stored checkpoint
	if err = json.Unmarshal(data, &stored); err == nil && (stored.Version < 1 || stored.Cursor.File == "") {
		err = errors.New("it has no version or no position")
	}
	if err == nil {
		l.catalog, err = server.Restore(stored.Layouts)
	}
	if err != nil {
		return false, fmt.Errorf("the checkpoint is damaged (%w): restore a copy of it, or delete it to take new snapshots", err)
	}
	l.cursor, l.partial, l.adopt = stored.Cursor, stored.Partial, stored.Adopt
	for _, t := range stored.Tables {
		l.tables[t.name()] = t
	}
	return true, nil
}

func (l *ledger) setStream(cursor binlog.Cursor, p *partial, catalog *mysqlschema.Catalog) {
	if catalog != l.catalog {
		l.catalog, l.layouts, l.unsaved = catalog, nil, true
	}
	if cursor.Position != l.cursor.Position || p != nil || l.partial != nil {
		l.cursor, l.partial, l.unsaved = cursor.Clone(), nil, true
	}
	if p != nil {
		l.partial = &partial{p.Transaction, maps.Clone(p.Rows)}
	}
}

// setTable records a table's state, or with nil that it has none.
func (l *ledger) setTable(n name, state *tableState) {
	l.unsaved = true
	if state == nil {
		delete(l.tables, n)
		return
	}
	kept := *state
	kept.Reread = slices.Clone(kept.Reread)
	l.tables[n] = kept
}

func (l *ledger) save(ctx context.Context) error {
	if l.Checkpoints == nil || !l.unsaved {
		l.unsaved = false
		return nil
	}
	data, err := l.marshal()
	if err == nil {
		err = l.Retry.Do(ctx, l.Logger, "save the checkpoint", func() error { return l.Checkpoints.Save(ctx, data) })
	}
	if err != nil {
		return fmt.Errorf("save the checkpoint: %w", err)
	}
	l.unsaved, l.savedAt = false, time.Now()
	return nil
}

func (l *ledger) marshal() (data []byte, err error) {
	if l.layouts == nil {
		if l.layouts, err = l.catalog.MarshalJSON(); err != nil {
			return nil, err
		}
	}
	tables := slices.SortedFunc(maps.Values(l.tables), func(a, b tableState) int { return a.name().compare(b.name()) })
	data, err = json.Marshal(checkpoint{Version: checkpointVersion, Cursor: l.cursor, Partial: l.partial, Adopt: l.adopt, Tables: tables})
	if err != nil {
		return nil, err
	}
	// The layouts are most of it and seldom change, and json.Marshal would parse them anew.
	return slices.Concat(data[:len(data)-1], []byte(`,"layouts":`), l.layouts, []byte("}\n")), nil
}
