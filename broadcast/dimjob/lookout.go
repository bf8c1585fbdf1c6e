package dimjob

import (
	"context"
	"slices"
	"time"

	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc"
)

const (
	lookoutInterval = 3 * time.Second

	// restFactor keeps a server of many tables from spending over a tenth of its time on listings.
	restFactor = 10
)

// lookout notices when the tables of bad rules change in MySQL. A rule may have
// come before the column that it reads, and is then good with no edit of its own.
type lookout struct {
	rules    []tableprocess.Rule
	layouts  []string
	lookedAt time.Time
	due      time.Time // a listing from before then shows nothing new
}

// watch takes the bad rules, and MySQL's tables as they were judged by.
func (l *lookout) watch(bad []tableprocess.Rule, tables []*cdc.Table, at time.Time) {
	l.rules, l.lookedAt, l.due = bad, at, at
	l.layouts = l.layoutsOf(tables)
}

func (l *lookout) layoutsOf(tables []*cdc.Table) (layouts []string) {
	for _, t := range tables {
		if slices.ContainsFunc(l.rules, func(rule tableprocess.Rule) bool { return rule.Takes(t.Database, t.Name) }) {
			for _, column := range t.Columns {
				layouts = append(layouts, t.String()+"."+column.Name)
			}
		}
	}
	slices.Sort(layouts)
	return layouts
}

// seesChange asks MySQL, if that is due. It never takes so long that the rules grow too old, also in an outage.
func (l *lookout) seesChange(ctx context.Context, books *books, maxRuleAge time.Duration) bool {
	interval := min(lookoutInterval, maxRuleAge/4)
	if len(l.layouts) == 0 || time.Since(l.lookedAt) < interval {
		return false
	}
	if l.lookedAt = time.Now(); l.lookedAt.Before(l.due) {
		return false
	}
	found := books.lister.since(ctx, l.due, interval)
	if found == nil {
		return false
	}
	l.due = found.began.Add(max(interval, restFactor*found.took))
	return !slices.Equal(l.layoutsOf(found.tables), l.layouts)
}

// bound makes the rules no more current than the last look. Otherwise a check
// could begin while this instance still writes by a rule that another has replaced.
func (l *lookout) bound(currentAt time.Time) time.Time {
	if len(l.layouts) > 0 && l.lookedAt.Before(currentAt) {
		return l.lookedAt
	}
	return currentAt
}
