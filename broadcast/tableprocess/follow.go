package tableprocess

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dimflow/dimflow/cdc"
)

// Follow returns a feed of the rules in a table, from a source of that one
// table: a mysqlcdc.Source that starts with a snapshot and keeps no checkpoint.
// The feed gives nothing until the source has caught up, by [cdc.Batch.CurrentAt]
// or by ending. The caller closes the source.
func Follow(source cdc.Source) Feed {
	return &follower{source: source, rows: map[string]cdc.Row{}}
}

type follower struct {
	source cdc.Source
	rows   map[string]cdc.Row
	update Update

	tableSeen  bool
	inSnapshot bool
	ended      bool
}

func (f *follower) Next(ctx context.Context) (Update, error) {
	for !f.ended {
		batch, err := f.source.Next(ctx)
		if f.ended = err == io.EOF; f.ended { //nolint:errorlint // A wrapped EOF is a broken connection.
			batch.CurrentAt = time.Now()
		} else if err != nil {
			return Update{}, err
		}
		if err := f.take(ctx, batch); err != nil {
			return Update{}, err
		}
		// Waiting for the backlog's end keeps a transaction's rule changes together.
		whole := !batch.CurrentAt.IsZero() || !batch.More && f.update.Changed && !f.update.CurrentAt.IsZero()
		if whole && !f.inSnapshot {
			return f.publish(batch.CurrentAt)
		}
	}
	return Update{}, io.EOF
}

func (f *follower) take(ctx context.Context, batch cdc.Batch) error {
	if err := batch.Rejects.Err(); err != nil {
		return fmt.Errorf("a change to the rule table cannot be read: %w", err)
	}
	for i := range batch.Changes {
		if err := f.apply(&batch.Changes[i]); err != nil {
			return err
		}
	}
	if batch.More || f.ended {
		return nil
	}
	return f.source.Commit(ctx)
}

func (f *follower) apply(c *cdc.Change) error {
	dropped := c.Op == cdc.OpSchema && (c.Schema.Action == cdc.DropTable || c.Schema.Action == cdc.DropDatabase)
	if c.Op == cdc.OpSchema && !dropped {
		return nil
	}
	if c.Op == cdc.OpRead || c.Op == cdc.OpSnapshotStart && len(c.Table.Columns) > 0 {
		for _, name := range requiredColumns {
			if c.Table.Index(name) < 0 {
				return fmt.Errorf("%s has no column %s, so it is not a rule table", c.Table, name)
			}
		}
	}
	f.tableSeen, f.update.Changed = true, true
	switch c.Op {
	case cdc.OpSnapshotStart, cdc.OpTruncate, cdc.OpSchema:
		f.inSnapshot = f.inSnapshot && !dropped || c.Op == cdc.OpSnapshotStart
		clear(f.rows)
	case cdc.OpSnapshotEnd:
		f.inSnapshot = false
	case cdc.OpDelete:
		delete(f.rows, identity(c.Before))
	case cdc.OpRead, cdc.OpInsert, cdc.OpUpdate:
		row := c.After
		if c.Op == cdc.OpUpdate {
			old := identity(c.Before.Fill(row))
			row = row.Fill(c.Before).Fill(f.rows[old])
			delete(f.rows, old)
		}
		f.rows[identity(row)] = row.Clone()
	}
	return nil
}

// identity tells the rule table's rows apart: by its primary key, or else by
// the columns that such tables are keyed by.
func identity(row cdc.Row) string {
	var parts []string
	if table := row.Table(); table != nil {
		for _, column := range table.Key {
			parts = append(parts, strconv.Quote(row.Value(column).String()))
		}
	}
	if len(parts) == 0 {
		for _, name := range []string{"source_database", "source_table", "operate_type", "source_type", "sink_table"} {
			parts = append(parts, strconv.Quote(row.Get(name).String()))
		}
	}
	return strings.Join(parts, "")
}

func (f *follower) publish(currentAt time.Time) (Update, error) {
	if !f.tableSeen {
		return Update{}, errors.New("the rule table was not found: check the database and the table in its address")
	}
	if currentAt.IsZero() {
		currentAt = f.update.CurrentAt
	}
	if f.update.Changed {
		var table ruleTable
		for _, id := range slices.Sorted(maps.Keys(f.rows)) {
			table.add(func(name string) string { return f.rows[id].Get(name).String() })
		}
		f.update = table.update()
	}
	f.update.CurrentAt = currentAt
	update := f.update
	f.update.Changed = false
	return update, nil
}
