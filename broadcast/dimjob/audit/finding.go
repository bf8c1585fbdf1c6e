package audit

import (
	"cmp"
	"slices"
	"strings"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/reconcile"
	"github.com/dimflow/dimflow/cdc"
)

// Problem is the way in which a row is wrong.
type Problem string

// The problems.
const (
	Missing   Problem = "missing"   // MySQL has the row, and the store does not
	Extra     Problem = "extra"     // the store has the row, and MySQL does not
	Different Problem = "different" // both have it, with different values
	Stale     Problem = "stale"     // a cache entry is not what the store has
	Duplicate Problem = "duplicate" // several of MySQL's rows have the key, which no repair can mend
)

// Finding is a row or a cache entry that is wrong. It holds no values but the key's.
type Finding struct {
	Problem Problem `json:"problem"`
	Table   string  `json:"table"`

	// Key holds the key's columns by name. One that is NULL in MySQL is left out,
	// and a garbled cache entry may have none.
	Key map[string]string `json:"key"`

	// Columns are those that differ, where there are two rows to compare.
	Columns []string `json:"columns,omitempty"`

	// RedisKey is where a stale entry is.
	RedisKey string `json:"redis_key,omitempty"`

	// Cause is the likely cause, for people to read.
	Cause string `json:"cause"`

	// Repaired says that a repair has corrected it, and RepairError why one could not.
	Repaired    bool   `json:"repaired,omitempty"`
	RepairError string `json:"repair_error,omitempty"`
}

const (
	causeNeverWritten = "the row was never written: the table is still being filled, or its change was lost or dead-lettered, or the job is stopped or far behind"
	causeNotDeleted   = "the row was deleted or given another key in MySQL, and that change did not arrive"
	causeFiltered     = "MySQL has the row, but the rule or the job's step leaves it out"
	causeNullText     = `NULL is stored as the text "null"`
	causeNoColumn     = "the table lacks a column that its rule has gained"
	causeUnnamed      = "a column that no rule names still has a value"
	causeUnfilled     = "a column is empty: its rule gained it after the row's last change, or a change was lost"
	causeLostChange   = "a change did not arrive: it was lost or dead-lettered, or the job is stopped or far behind"
	causeGarbled      = "the entry is not a row's JSON"
	causeRowGone      = "the store has no such row, and the entry was not cleared"
	causeNotCleared   = "the row was written and the entry not cleared, or a Java reader cached it just after"
)

// javaCauses take the place of those above in a table that had rows before this
// job kept it, as only there the Java job may be to blame.
var javaCauses = map[string]string{
	causeNeverWritten: "the row was never written: the table was not bootstrapped, or a write failed, which the Java job ignores",
	causeNotDeleted:   "the row was deleted or given another key in MySQL, and the Java job never deletes",
	causeNullText:     causeNullText + ", as the Java job writes it",
	causeNoColumn:     causeNoColumn + ", and the Java job never adds one",
	causeNotCleared:   causeNotCleared + "; the Java job clears entries only on an update, and only by id",
}

func (d *dimension) blame(cause string) string {
	if d.adopted {
		return cmp.Or(javaCauses[cause], cause)
	}
	return cause
}

func (d *dimension) finding(problem Problem, key []string, cause string) Finding {
	f := Finding{Problem: problem, Table: d.Name, Key: map[string]string{}, Cause: d.blame(cause)}
	for i, value := range key {
		f.Key[d.Key[i]] = value
	}
	return f
}

// explain describes a key on which MySQL and the store do not agree.
func (d *dimension) explain(s *reconcile.State) Finding {
	var f Finding
	switch {
	case len(s.Sources) == 0 && !d.Retains(s) && s.InSource():
		return d.finding(Extra, s.Key, causeFiltered)
	case s.Stored.IsZero():
		f = d.finding(Missing, s.Key, causeNeverWritten)
	case len(s.Sources) == 0 && !d.Retains(s):
		return d.finding(Extra, s.Key, causeNotDeleted)
	default:
		f = d.finding(Different, s.Key, "")
		var causes []string
		for _, column := range d.Differences(s) {
			f.Columns = append(f.Columns, d.RowLayout.Columns[column].Name)
			if cause := d.blame(d.columnCause(s, column)); !slices.Contains(causes, cause) {
				causes = append(causes, cause)
			}
		}
		f.Cause = strings.Join(causes, "; ")
	}
	if err := d.Refusal(s); err != nil {
		f.Cause = err.Error()
	}
	return f
}

func (d *dimension) columnCause(s *reconcile.State, column int) string {
	name := d.RowLayout.Columns[column].Name
	switch stored := s.Stored.Get(name); {
	case !slices.Contains(d.Columns, name):
		return causeUnnamed
	case stored.IsAbsent():
		return causeNoColumn
	case stored == cdc.Text("null") && d.Expected(s, column).IsNull():
		return causeNullText
	case stored.IsNull():
		return causeUnfilled
	default:
		return causeLostChange
	}
}
