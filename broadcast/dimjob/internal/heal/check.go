package heal

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/ledger"
	"github.com/dimflow/dimflow/broadcast/dimjob/internal/reconcile"
	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
)

// maxFailed bounds the keys that a check hands on as a debt. Past it, the whole table stays owed.
const maxFailed = 1000

// errOutdated ends work that went by rules or source tables which have changed since. It is begun again.
var errOutdated = errors.New("the rules or their tables have changed")

// check is one comparison of a dimension with MySQL, for some of its debts.
type check struct {
	*term
	table   *reconcile.Table
	trust   *trust
	between func(context.Context) error

	feeders  []ledger.Feeder // as the table was opened with
	deletes  bool            // the repair under way may
	relisted bool            // MySQL has been asked whether the feeders that seem dropped are

	began      time.Time
	whole      bool
	healed     int
	keyless    int
	duplicates int
	failed     [][]string
	failure    error
}

func (c *check) run(ctx context.Context, debts []ledger.Debt, feeders []ledger.Feeder) error {
	c.began, c.table.Prepare, c.feeders = time.Now(), c.prepare, feeders
	var fills bool
	var causes []string
	for _, d := range debts {
		if d.IsWhole() {
			d.Prune = false
			fills = fills || d.Fill && (len(d.Awaits(feeders)) > 0 || len(d.Filled) == 0)
			causes, c.whole = append(causes, d.Cause), true
		}
	}
	if c.whole {
		slices.Sort(causes)
		causes = slices.Compact(causes)
		c.Logger.Info("checking a dimension against MySQL", "table", c.table.Name, "cause", strings.Join(causes[:min(3, len(causes))], "; "))
		c.update(func(s *Status) { s.Checking, s.Compared = c.table.Name, 0 })
		defer c.update(func(s *Status) { s.Checking = "" })
		// The store comes second, so that it also finds a row that a partial image made meanwhile.
		if err := c.walk(ctx, fills); err != nil {
			return err
		}
		c.Logger.Info("checked a dimension", "table", c.table.Name, "corrected_rows", c.healed, "took", time.Since(c.began).Round(time.Millisecond))
	}
	if c.keyless > 0 {
		c.Logger.Error("rows with NULL in their key cannot be stored: give them a value, or correct sink_pk", "table", c.table.Name, "rows", c.keyless)
	}
	if c.duplicates > 0 && c.whole {
		c.Logger.Warn(reconcile.DuplicateKeys, "table", c.table.Name, "keys", c.duplicates)
	}
	if fills {
		return nil
	}
	return c.some(ctx, debts)
}

func (c *check) walk(ctx context.Context, sourcesToo bool) error {
	if sourcesToo {
		err := c.table.WalkSources(ctx, c.page, func(page reconcile.SourcePage) error {
			c.keyless += len(page.Keyless)
			return c.correct(ctx, page.Absent, page.Rows)
		})
		if err != nil {
			return err
		}
	}
	for after := []string(nil); ; {
		states, err := c.table.StoredPage(ctx, after, c.page)
		if err == nil {
			err = c.correct(ctx, states, len(states))
		}
		if err != nil || len(states) < c.page {
			return err
		}
		after = states[len(states)-1].Key
	}
}

// some checks the rows that debts name.
func (c *check) some(ctx context.Context, debts []ledger.Debt) error {
	values := map[string][][]string{} // by their columns
	for _, d := range debts {
		if !d.IsWhole() {
			by := strings.Join(d.By, "\n")
			values[by] = append(values[by], d.Values...)
		}
	}
	for by, tuples := range values {
		keys, err := c.table.KeysWith(ctx, strings.Split(by, "\n"), tuples)
		if err == nil {
			err = reconcile.InPages(c.page, func(keys [][]string) error {
				states, err := c.table.Read(ctx, keys)
				if err != nil {
					return err
				}
				return c.correct(ctx, states, len(states))
			})(keys)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// correct repairs the states that differ, and pays for the rows that were read.
func (c *check) correct(ctx context.Context, states []reconcile.State, read int) error {
	var fixes []*reconcile.Fix
	c.deletes = false
	for i := range states {
		if states[i].Duplicate && !states[i].Stored.IsZero() {
			c.duplicates++
		}
		if !c.table.Agrees(&states[i]) {
			fixes = append(fixes, &reconcile.Fix{Key: states[i].Key})
			c.deletes = c.deletes || len(states[i].Sources) == 0
		}
	}
	if len(fixes) == 0 && read > 0 {
		// An old copy of MySQL would agree with an old row.
		if err := c.trust.once(ctx); err != nil {
			return err
		}
	}
	if err := c.table.Repair(ctx, fixes); err != nil {
		return err
	}
	healed := 0
	for _, f := range fixes {
		switch {
		case f.Err != nil && len(c.failed) <= maxFailed:
			c.failed, c.failure = append(c.failed, f.Key), f.Err
		case f.Err == nil && f.Wrote():
			healed++
		}
	}
	c.healed += healed
	c.count(healed, read)
	if err := c.pace(ctx, read); err != nil || !c.whole {
		return err
	}
	return c.between(ctx)
}

func (c *check) count(healed, read int) {
	c.update(func(s *Status) {
		if c.whole {
			s.Compared += int64(read)
		}
		if healed > 0 {
			byTable := map[string]int64{}
			maps.Copy(byTable, s.HealedIn)
			byTable[c.table.Name] += int64(healed)
			s.Healed, s.HealedIn = s.Healed+int64(healed), byTable
		}
	})
}

func (c *check) prepare(ctx context.Context, _ [][]string) (*dim.Fence, error) {
	if err := c.trust.confirm(ctx); err != nil {
		return nil, err
	}
	if now := c.Router().Dimension(c.table.Name); now == nil || !slices.EqualFunc(now.Rules, c.table.Rules, tableprocess.Rule.Equal) {
		return nil, errOutdated
	}
	if c.deletes {
		if err := c.confirmFeeders(ctx); err != nil {
			return nil, err
		}
	}
	return &dim.Fence{Shares: []string{c.claim.Job + "/healer"}, Lease: c.lease, Pinned: true}, nil
}

// confirmFeeders comes before a delete. A row that looks extra may be of a feeder that has
// just been recorded, or of one that passes for dropped as it is newer than the list of tables.
func (c *check) confirmFeeders(ctx context.Context) error {
	if err := c.Do(ctx, "read the ledger", func() error { return c.Ledger.Refresh(ctx) }); err != nil {
		return err
	} else if !slices.Equal(c.Ledger.View().Feeders(c.table.Name), c.feeders) {
		return errOutdated
	}
	dropped := slices.DeleteFunc(slices.Clone(c.feeders), func(f ledger.Feeder) bool { return c.reads(f.Name()) || slices.Contains(c.table.Lacks, f.Name()) })
	if len(dropped) == 0 || c.relisted {
		return nil
	}
	reach, err := c.reach(ctx, true)
	if c.relisted = err == nil; c.relisted && slices.ContainsFunc(dropped, func(f ledger.Feeder) bool { return reach.Table(f.Database, f.Table) != nil }) {
		return errOutdated
	}
	return err
}

func (c *check) reads(feeder string) bool {
	return slices.ContainsFunc(c.table.Feeders(), func(t *cdc.Table) bool { return t.String() == feeder })
}
