package dimcache

import (
	"context"
	"fmt"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/dimcache/internal/gate"
)

// EnrichChanges is [Enricher.Enrich] for the rows of some row changes, and no row that
// it joins is older than its fact. It waits until the store's ledger shows that the DIM job
// has stored all that came before the changes, and is not backfilling a joined table.
// That lasts for as long as the job is down. Then an absent row is truly absent, and
// costs no wait. The selected columns have their JSON types, where the ledger knows them.
//
// Where the ledger has no position or time that compares with the changes, as in a
// store of the Java job's, it falls back to EnricherConfig.Wait, and logs that once.
func (e *Enricher) EnrichChanges(ctx context.Context, changes []cdc.Change) (enriched []cdc.Row, err error) {
	facts := make([]cdc.Row, len(changes))
	for i := range changes {
		facts[i] = changes[i].Row()
	}
	err = e.await(ctx, changes, func(run *enrichment) (err error) {
		enriched, err = run.enrich(ctx, facts)
		return err
	})
	if err != nil {
		return nil, err
	}
	return enriched, nil
}

// Await is [Enricher.EnrichChanges] for a join of your own. It waits, and then gives join
// a function that looks up the Enricher's tables. That returns the named columns of each
// primary key's row, in order, and nil where there is no row. Await calls join again if the
// DIM job began to replay its stream meanwhile, so use the results only once it has returned.
func (e *Enricher) Await(ctx context.Context, changes []cdc.Change,
	join func(lookUp func(ctx context.Context, table string, columns []string, keys [][]string) ([][]cdc.Value, error)) error,
) error {
	return e.await(ctx, changes, func(run *enrichment) error { return join(run.lookUp) })
}

func (e *Enricher) await(ctx context.Context, changes []cdc.Change, join func(*enrichment) error) error {
	var joinErr error
	err := e.gate.Do(ctx, changes, func(pass gate.Pass) error {
		joinErr = join(e.start(pass))
		return joinErr
	})
	if err != nil && joinErr == nil {
		return fmt.Errorf("dimcache: %w", err)
	}
	return err
}

// Ready returns nil unless a call has been waiting for the DIM job for some seconds,
// and then says what for. It suits a readiness probe.
func (e *Enricher) Ready(context.Context) error { return e.gate.Ready() }
