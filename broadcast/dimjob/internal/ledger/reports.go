package ledger

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/store/ledgertable"
)

// Reports are only for people to read, and nothing is decided from them. They
// sort before the entries, so that they are in no [View].
const (
	reportPrefix = "!report/"
	mendedID     = reportPrefix + "!mended"
	reportPage   = 100
)

// Report is what an instance last said of itself. It is kept under the instance's
// first part, and that part's next owner goes on counting in it.
type Report struct {
	Job    string
	Source string // kafka, binlog or file
	Owned  []int32
	Total  int
	At     time.Time

	// Stopped says that the instance has ended, and Finished that its source had ended first.
	Stopped, Finished bool `json:",omitempty"`

	Positions []string       `json:",omitempty"`
	Behind    *time.Duration `json:",omitempty"` // MySQL, if that is known
	HasCache  bool           `json:",omitempty"`

	Tables      map[string]TableReport
	Facts       map[string]int64 `json:",omitempty"` // by topic, since the instance started
	DeadLetters int64            `json:",omitempty"`
	Problems    []Problem        `json:",omitempty"`
}

// TableReport is a report's line for one dimension.
type TableReport struct {
	Written int64 `json:",omitempty"`

	// Owes says that the instance counts the dimension's debts as work to be done.
	Owes bool `json:",omitempty"`

	// Activity is the long work under way, and Rows how far it has come.
	Activity string `json:",omitempty"`
	Rows     int64  `json:",omitempty"`
}

// Problem is something that needs a person. It holds no address and no row.
type Problem struct {
	// Kind is a word for programs, which stays the same between releases.
	Kind string `json:"kind"`

	// Table is the dimension that it is about, if it is about one.
	Table string `json:"table,omitempty"`

	// Message gives the cause, and Remedy what to do.
	Message string `json:"message"`
	Remedy  string `json:"remedy"`
}

// Key is the same for a report and the one that it replaces.
func (r Report) Key() string { return fmt.Sprintf("%s%s/%d", reportPrefix, r.Job, r.Owned[0]) }

// Reports are those of every instance, past and present.
type Reports struct {
	Instances []Report

	// Mended is how many of their dead letters a replay or a repair has made up for.
	Mended int64
}

// DeadLetters returns how many there have ever been.
func (r Reports) DeadLetters() (total int64) {
	for _, report := range r.Instances {
		total += report.DeadLetters
	}
	return total
}

// Reports reads the reports. It passes over a damaged one, which its instance will replace.
func (l *Ledger) Reports(ctx context.Context) (all Reports, _ error) {
	for after := reportPrefix; ; {
		rows, err := l.store.Scan(ctx, ledgertable.Table.Name, []string{after}, reportPage)
		if err != nil && !errors.Is(err, dim.ErrNoTable) {
			return all, fmt.Errorf("read the ledger: %w", err)
		}
		for _, row := range rows {
			var r Report
			after = strings.Clone(row.Get("ID").String())
			switch text := []byte(row.Get("ENTRY").String()); {
			case !strings.HasPrefix(after, reportPrefix):
				return all, nil
			case after == mendedID:
				_ = json.Unmarshal(text, &all.Mended)
			case json.Unmarshal(text, &r) == nil && len(r.Owned) > 0:
				all.Instances = append(all.Instances, r)
			}
		}
		if len(rows) < reportPage {
			return all, nil
		}
	}
}

// PutReport writes a report, which must own a part.
func (l *Ledger) PutReport(ctx context.Context, r Report) error {
	text, _ := json.Marshal(r) // It holds nothing that can fail.
	return apply(ctx, l.store, []dim.Write{ledgertable.Put(r.Key(), string(text))})
}

// PutMended records that all the dead letters of some reports have been made up for.
func (l *Ledger) PutMended(ctx context.Context, seen Reports) error {
	if seen.DeadLetters() == seen.Mended {
		return nil
	}
	return apply(ctx, l.store, []dim.Write{ledgertable.Put(mendedID, fmt.Sprint(seen.DeadLetters()))})
}
