// Package storetest checks a dimension store of your own against the contract in
// package dim. Phoenix, HBase, MySQL and SQLite pass the same checks. It needs no test
// framework: [TestStore] returns what it finds as an error.
package storetest

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"

	"github.com/dimflow/dimflow/cdc/dim"
)

// Suite tells [TestStore] how to reach a database, schema or file with no tables.
type Suite struct {
	_ [0]func() // Not comparable, so that a field of any type can be added.

	// Open returns another store on it, as another process would have. It is
	// required, and is called from several goroutines. For a [dim.Store], Tables,
	// Count and Plan are checked too.
	Open func(ctx context.Context) (dim.Writer, error)

	// Drop, if not nil, drops a table behind the stores' backs. It adds the check
	// that a write makes such a table again, and reports the damage.
	Drop func(ctx context.Context, table string) error

	// SkipFences leaves out the check that a write changes nothing once the lease of
	// its [dim.Fence] has ended. A store passes that if it asks [dim.Fence.Err].
	SkipFences bool
}

// The checks share these tables, as DDL can take seconds.
var (
	items = dim.Table{Name: "ITEMS", Columns: []string{"NAME", "ID", "NOTE"}, Key: []string{"ID"}}

	// pairs has its key in another order than its columns, and names that need quoting.
	pairs = dim.Table{
		Name: "PAIRS-2", Columns: []string{"ORDER", "VALUE", "KEY", "名称 A.B:C-'D';`?"}, Key: []string{"KEY", "ORDER"},
		Options: "salt_buckets=2",
	}
)

type check struct {
	name string
	run  func(*trial)
}

// stages run one after another, and the checks of one stage at once.
var stages = [][]check{
	{{"an absent table", absentTable}, {"bad definitions", badDefinitions}},
	{{"new tables", newTables}, {"racing definitions", racingDefinitions}, {"a dropped table", droppedTable}},
	{{"an existing table", existingTable}},
	{{"upserts, patches and deletes", upsertPatchDelete}},
	{{"values", values}},
	{{"keys are bytes", keysAreBytes}},
	{{"finding by other columns", findByOthers}},
	{{"refusals", refusals}},
	{{"bad arguments", badArguments}},
	{{"many rows", manyRows}},
	{{"random writes", randomWrites}},
	{{"fences", fences}},
}

// TestStore checks a store, and returns the first fault of each check that fails.
// The checks share tables, so mend the first that fails before you read on.
// It leaves its tables behind. It cannot check that a write would survive a power cut.
func TestStore(ctx context.Context, suite Suite) error {
	if suite.Open == nil {
		return errors.New("storetest: Suite.Open is required")
	}
	store, err := suite.Open(ctx)
	if err != nil {
		return fmt.Errorf("storetest: open the store: %w", err)
	}
	var faults []error
	for _, stage := range stages {
		found := make([]error, len(stage))
		var group sync.WaitGroup
		for i, c := range stage {
			group.Go(func() {
				defer func() {
					if cause := recover(); cause != nil {
						found[i] = fmt.Errorf("%s: panic: %v\n%s", c.name, cause, debug.Stack())
					}
				}()
				t := &trial{Suite: suite, ctx: ctx, store: store}
				if c.run(t); t.err != nil {
					found[i] = fmt.Errorf("%s: %w", c.name, t.err)
				}
			})
		}
		group.Wait()
		faults = append(faults, found...)
	}
	return errors.Join(faults...)
}
