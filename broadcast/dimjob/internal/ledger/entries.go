package ledger

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/store/ledgertable"
)

// Entry is a row of the ledger. Its ID starts with its kind, and the kinds that
// change all the time start with "~", so that a short scan reads just those.
type Entry interface{ id() string }

var kinds = map[string]func([]byte) (Entry, error){
	"rule": parse[Rule], "feeder": parse[Feeder], "database": parse[Database], "columns": parse[Columns],
	"~debt": parse[Debt], "~unlogged": parse[Unlogged], "~position": parse[Position], "~revision": parse[revision],
}

// Rule is the last good version of a rule, and the pipeline that applied it.
type Rule struct {
	tableprocess.Rule
	Fingerprint string
	Step        bool   `json:",omitempty"`
	Version     string `json:",omitempty"` // the job's Config.Version
	Job         string `json:",omitempty"`

	// These say that the job keeps what a repair would otherwise remove.
	KeepsDeleted, KeepsUnnamed bool `json:",omitempty"`

	// Adopted says that the dimension had rows before the ledger, from feeders unknown.
	Adopted bool `json:",omitempty"`

	// Retired says that the rule was deleted, so that its dimension has missed changes since.
	Retired bool `json:",omitempty"`
}

func (r Rule) id() string { return "rule/" + r.SinkTable + "/" + r.Source() }

// Feeder is a source table whose rows may be in a dimension. It is recorded before they are.
type Feeder struct {
	Dimension       string
	Database, Table string
	Rule            string // the Source of the rule that takes it
	Job             string `json:",omitempty"`

	// Tracked says that the dimension's rows have their feeders in [Owners] from
	// now on, and Unlisted that some of this one's rows may not.
	Tracked, Unlisted bool `json:",omitempty"`
}

// Name returns database.table.
func (f Feeder) Name() string { return (&cdc.Table{Database: f.Database, Name: f.Table}).String() }

// FeederOf returns a source table as the feeder of a rule's dimension.
func FeederOf(rule tableprocess.Rule, source *cdc.Table) Feeder {
	return Feeder{Dimension: rule.SinkTable, Database: strings.Clone(source.Database), Table: strings.Clone(source.Name), Rule: rule.Source()}
}

func (f Feeder) id() string { return "feeder/" + f.Dimension + "/" + f.Name() }

// Columns has the types of what a feeder puts in its dimension.
type Columns ledgertable.Columns

func (c Columns) id() string { return "columns/" + c.Dimension + "/" + c.Feeder }

// Database is one that a job's stream has shown.
type Database struct{ Job, Name string }

func (d Database) id() string { return "database/" + d.Job + "/" + d.Name }

// Debt is a check of a dimension against MySQL that is owed. Each has an ID of
// its own, so that paying one never cancels another that was made meanwhile.
type Debt struct {
	ID        string
	Dimension string
	Cause     string
	Since     time.Time

	// Rule and Feeder narrow it to one rule's tables, by its Source, or to one table.
	Rule, Feeder string `json:",omitempty"`

	// Fill says that rows may be missing or out of date, and Prune that some may be extra.
	Fill, Prune bool `json:",omitempty"`

	// By narrows it to the rows whose columns have one of the tuples in Values.
	By     []string   `json:",omitempty"`
	Values [][]string `json:",omitempty"`

	// Through is the time of the last change that the cause may have overtaken.
	Through time.Time `json:",omitzero"`

	// From is the earliest Through of the debts that it stands in for, if it does.
	From time.Time `json:",omitzero"`

	// Born says that the store had no such table, or none of its rows.
	Born bool `json:",omitempty"`

	// Initial marks the first load, which a job with no upstream expects from its stream.
	Initial bool `json:",omitempty"`

	// IfMissing says that the store may have had the feeder's rows all along. A sample of them settles that.
	IfMissing bool `json:",omitempty"`

	// Wait is how long its maker may still be paying it itself.
	Wait time.Duration `json:",omitempty"`

	// The feeders whose snapshots have begun since, and ended, and those that were checked.
	Started, Filled, Checked []string `json:",omitempty"`
}

func (d Debt) id() string { return "~debt/" + d.ID }

// Owe returns d with an ID and a time.
func Owe(d Debt) Debt {
	d.ID, d.Since = rand.Text()[:10], time.Now().UTC().Truncate(time.Second)
	return d
}

// Recheck returns a new debt for everything in a dimension.
func Recheck(dimension, cause string) Debt {
	return Owe(Debt{Dimension: dimension, Cause: cause, Fill: true, Prune: true})
}

// IsWhole reports whether the debt is for all rows.
func (d Debt) IsWhole() bool { return len(d.By) == 0 }

// Concerns reports whether the debt is about a feeder's rows.
func (d Debt) Concerns(f Feeder) bool {
	return d.Dimension == f.Dimension && (d.Rule == "" || d.Rule == f.Rule) && (d.Feeder == "" || d.Feeder == f.Name())
}

// Awaits returns those of a dimension's feeders for which the debt is still open.
func (d Debt) Awaits(feeders []Feeder) (names []string) {
	for _, f := range feeders {
		name := f.Name()
		if d.Concerns(f) && !slices.Contains(d.Checked, name) && (d.Prune || !slices.Contains(d.Filled, name)) {
			names = append(names, name)
		}
	}
	return names
}

// Unlogged is when MySQL last changed a dimension's rows with no row events. A
// change that is no newer may undo the healing, however late a topic brings it.
type Unlogged struct {
	Dimension string
	At        time.Time
}

func (u Unlogged) id() string { return "~unlogged/" + u.Dimension }

// Position is how far one instance of a job has come, with the cache invalidated.
type Position struct {
	Job string

	// Slot is one of the few entries that an instance writes by turns. It checks them
	// all, to notice a store that is put back under it.
	Slot int

	// Owned are the instance's parts. Parts also has what the entry knew of others.
	Owned []int32
	Parts map[int32]Part

	// Passed are the debts whose causes all of Owned have passed.
	Passed []string `json:",omitempty"`

	ledgertable.Progress

	// Producer is set by the instance that has the first part of a topic.
	Producer Producer `json:",omitzero"`
}

func (p Position) id() string { return fmt.Sprintf("~position/%s/%d/%d", p.Job, p.Owned[0], p.Slot) }

// Under returns the entry with its parts as a claim numbers them, and without those
// of other topics. The job may have had another list of topics when it was written.
func (p Position) Under(claim *cdc.Claim) Position {
	if len(claim.Topics) == 0 {
		return p
	}
	owned, parts := p.Owned, p.Parts
	p.Owned, p.Parts = nil, map[int32]Part{}
	for was, part := range parts {
		if index, read := claim.Index(part.Next); read {
			if p.Parts[index] = part; slices.Contains(owned, was) {
				p.Owned = append(p.Owned, index)
			}
		}
	}
	slices.Sort(p.Owned)
	return p
}

// Part is the state of one partition, or of a binlog.
type Part struct {
	Next cdc.Position

	// Flushes only grows. The source keeps it with its own position, so a store
	// that has a smaller one has lost writes.
	Flushes uint64

	// Witnesses are the last rows written, the newest last.
	Witnesses []Witness `json:",omitempty"`

	// Last has the latest time of the changes that a topic has brought, and the last one's XID.
	Last Stamp `json:",omitzero"`
}

// Stamp is what a message and the upstream's log both tell of a change.
type Stamp struct {
	Time time.Time // in whole seconds
	XID  uint64    `json:",omitempty"`
}

// Producer is how far the program that feeds a topic has come.
type Producer struct {
	// Sent is a time on MySQL's clock. The topic has all that was committed before it.
	Sent time.Time `json:",omitzero"`

	// Awaited is the last change in the upstream's log, if the topic has yet to bring it.
	Awaited *Awaited `json:",omitempty"`

	// SharesXIDs says that the topic's messages have been seen to have the upstream's XIDs.
	SharesXIDs bool `json:",omitempty"`
}

// Awaited is a change to a table that feeds some dimensions.
type Awaited struct {
	Stamp
	Database   string
	Dimensions []string
}

// Witness is a row that the stream has written. An upstream that lacks it is not the stream's, or is behind.
type Witness struct {
	Part      int32 `json:"-"`
	Dimension string
	Key       []string
	Time      time.Time `json:",omitzero"`

	// Columns and Version are those of the rule and the job that wrote it.
	Columns []string
	Version string `json:",omitempty"`

	// Formula is the dimension's. Under another, the row may differ or have another key.
	Formula string `json:",omitempty"`
}

// revision changes whenever an entry of a lasting kind does.
type revision struct{ Token string }

func (revision) id() string { return "~revision" }
