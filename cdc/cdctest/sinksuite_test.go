package cdctest_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/cdctest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const poison = "a name that is refused"

// flawed is a good sink, but for the fault that it names.
type flawed struct {
	cdctest.Sink
	fault string
	kept  []cdc.Change
}

func (f *flawed) Write(ctx context.Context, changes []cdc.Change) error {
	switch f.fault {
	case "keeps the slice":
		f.kept = changes
		return nil
	case "sorts the slice":
		slices.SortStableFunc(changes, func(a, b cdc.Change) int { return int(a.Op) - int(b.Op) })
	case "drops a batch's tail":
		changes = changes[:min(len(changes), 2000)]
	}
	var edited []cdc.Change
	for _, c := range changes {
		if f.fault == "fails on a new operation" && c.Op > cdc.OpSnapshotEnd {
			return errors.New("unknown operation")
		}
		if f.fault == "fails on a duplicate key" && c.Op == cdc.OpInsert && slices.ContainsFunc(f.Changes(), func(old cdc.Change) bool { return old.After == c.After }) {
			return errors.New("duplicate key")
		}
		if f.edit(&c); c.Op != 0 {
			edited = append(edited, c)
		}
	}
	if f.fault == "writes deletes last" {
		slices.SortStableFunc(edited, func(a, b cdc.Change) int { return int(a.Op) - int(b.Op) })
	}
	err := f.Sink.Write(ctx, edited)
	if err != nil && f.fault == "fails the batch for one change" {
		return errors.New(err.Error())
	}
	if f.fault == "swallows rejects" {
		return nil
	}
	return err
}

func (f *flawed) edit(c *cdc.Change) {
	switch {
	case f.fault == "ignores deletes" && c.Op == cdc.OpDelete, f.fault == "ignores TRUNCATE" && c.Op == cdc.OpTruncate:
		c.Op = 0
	case f.fault == "leaves the old key" && c.Op == cdc.OpUpdate:
		c.Before, c.After = cdc.Row{}, c.After.Fill(c.Before)
	case f.fault == "writes NULL as text" && c.After.Get("NOTE").IsNull():
		c.After = c.After.With("NOTE", cdc.Text("null"))
	case f.fault == "clears absent columns" && c.After.Get("NOTE").IsAbsent():
		c.After = c.After.With("NOTE", cdc.Null())
	case f.fault == "folds the key's case" && c.Op == cdc.OpInsert:
		c.After = c.After.With("ID", cdc.Text(strings.ToLower(c.After.Get("ID").String())))
	}
}

func (f *flawed) Flush(ctx context.Context) error {
	_ = f.Sink.Write(ctx, f.kept)
	switch {
	case f.fault == "never flushes", f.fault == "keeps its buffer" && ctx.Err() != nil:
		return ctx.Err()
	case f.fault == "ignores the context":
		ctx = context.WithoutCancel(ctx)
	}
	return f.Sink.Flush(ctx)
}

func (f *flawed) Discard() {
	switch f.fault {
	case "discards nothing":
	case "discards by flushing":
		_ = f.Flush(context.Background())
	default:
		f.Sink.Discard()
	}
}

func suiteWith(fault string) cdctest.SinkSuite {
	var sink *flawed
	return cdctest.SinkSuite{
		Open: func(context.Context, *cdc.Table) (cdc.Sink, error) {
			sink = &flawed{fault: fault}
			sink.Refuse = func(c *cdc.Change) error {
				switch name := c.After.Get("NAME").String(); {
				case name != poison:
					return nil
				case fault == "quotes the value":
					return fmt.Errorf("bad name %q", name)
				default:
					return errors.New("bad name")
				}
			}
			return sink, nil
		},
		Rows: func(_ context.Context, table *cdc.Table) ([]cdc.Row, error) {
			return cdctest.Replay(table, sink.Changes()), nil
		},
		Refused: cdc.Text(poison),
	}
}

func TestSinkSuiteFindsPlantedFaults(t *testing.T) {
	require.NoError(t, cdctest.TestSink(t.Context(), suiteWith("")))
	require.ErrorContains(t, cdctest.TestSink(t.Context(), cdctest.SinkSuite{}), "required")
	for fault, finding := range map[string]string{
		"ignores deletes":                `each operation: after Flush, row "2" is there`,
		"never flushes":                  `each operation: after Flush, row "1" is missing`,
		"keeps the slice":                "the sink kept the caller's slice",
		"sorts the slice":                "Write modified the caller's slice",
		"writes deletes last":            "a replay: ",
		"leaves the old key":             `a key change: after Flush, row "1" is there`,
		"writes NULL as text":            `NOTE="null", and should have NAME="a" NOTE=NULL`,
		"folds the key's case":           "NULL and awkward text: ",
		"fails on a duplicate key":       "a replay: Write: duplicate key",
		"fails on a new operation":       "operations on no row: ",
		"drops a batch's tail":           "a large flush: ",
		"ignores the context":            "which must start no write",
		"keeps its buffer":               "which must find the buffer dropped",
		"discards nothing":               "Discard: after the next Flush",
		"discards by flushing":           "Discard: after Discard, which must start no write",
		"clears absent columns":          "partial images: ",
		"ignores TRUNCATE":               "TRUNCATE: ",
		"swallows rejects":               "0 changes were rejected",
		"fails the batch for one change": "a refused change: Write: ",
		"quotes the value":               "quotes the row's value",
	} {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			require.ErrorContains(t, cdctest.TestSink(t.Context(), suiteWith(fault)), finding)
		})
	}
}

func TestSinkSuiteSkips(t *testing.T) {
	suite := suiteWith("ignores TRUNCATE")
	suite.SkipTruncate = true
	require.NoError(t, cdctest.TestSink(t.Context(), suite))
	suite = suiteWith("clears absent columns")
	suite.SkipPartialImages = true
	require.NoError(t, cdctest.TestSink(t.Context(), suite))
}
