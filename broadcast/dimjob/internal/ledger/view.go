package ledger

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/store/ledgertable"
)

// View is a ledger at one time. It must not be modified.
type View struct {
	// Identity is the store's, or "" if it has no ledger.
	Identity string

	lasting, volatile section

	// revised says that the revision is this process's own, and may have replaced one that it never saw.
	revised bool
}

// section is the records of one kind of lifetime. Views share it until one of them changes.
type section struct {
	records map[string]record
	ids     func() []string // sorted at the first call, by when records must be final
}

func newSection(from map[string]record) section {
	records := make(map[string]record, len(from)+1)
	maps.Copy(records, from)
	return section{records, sync.OnceValue(func() []string { return slices.Sorted(maps.Keys(records)) })}
}

type record struct {
	text  string
	entry Entry
}

func newRecord(entry Entry) record {
	text, _ := json.Marshal(entry) // Entries hold nothing that can fail.
	return record{string(text), entry}
}

func (v *View) holder(id string) map[string]record {
	if id < firstVolatile {
		return v.lasting.records
	}
	return v.volatile.records
}

// take adds a row. It passes over the kinds of later releases.
func (v *View) take(id, text string, old *View) (err error) {
	kind, _, _ := strings.Cut(id, "/")
	r, known := old.holder(id)[id]
	switch {
	case id == ledgertable.IdentityID:
		v.Identity = strings.Clone(text)
		return nil
	case kinds[kind] == nil:
		return nil
	case !known || r.text != text:
		r.text = strings.Clone(text)
		r.entry, err = kinds[kind]([]byte(text))
	}
	if p, is := r.entry.(Position); is && len(p.Owned) == 0 {
		return errors.New("no parts")
	}
	v.holder(id)[id] = r
	return err
}

// Revision is text that changes with the rules, the feeders and the databases.
func (v *View) Revision() string { return v.volatile.records[revision{}.id()].text }

// Get returns the entry that has like's ID.
func Get[T Entry](v *View, like T) (T, bool) {
	entry, found := v.holder(like.id())[like.id()].entry.(T)
	return entry, found
}

// all returns the entries that match, of those whose IDs have a prefix, in the order of their IDs.
func all[T Entry](s section, prefix string, match func(T) bool) (entries []T) {
	if len(s.records) == 0 {
		return nil
	}
	ids := s.ids()
	for i, _ := slices.BinarySearch(ids, prefix); i < len(ids) && strings.HasPrefix(ids[i], prefix); i++ {
		if entry, is := s.records[ids[i]].entry.(T); is && match(entry) {
			entries = append(entries, entry)
		}
	}
	return entries
}

// Rules returns a dimension's rules, retired ones too, or with "" all.
func (v *View) Rules(dimension string) []Rule {
	return all(v.lasting, "rule/"+dimension, func(r Rule) bool { return dimension == "" || r.SinkTable == dimension })
}

// IsAdopted reports whether a dimension may hold rows of feeders that the ledger does not know.
func (v *View) IsAdopted(dimension string) bool {
	rules := v.Rules(dimension)
	return len(rules) == 0 || slices.ContainsFunc(rules, func(r Rule) bool { return r.Adopted })
}

// Feeders returns the tables that feed a dimension by a rule in force, or with "" any.
func (v *View) Feeders(dimension string) []Feeder {
	return all(v.lasting, "feeder/"+dimension, func(f Feeder) bool {
		if dimension != "" && f.Dimension != dimension {
			return false
		}
		rule, _ := v.lasting.records["rule/"+f.Dimension+"/"+f.Rule].entry.(Rule)
		return !rule.Retired
	})
}

// Databases returns the names that a job's stream has shown.
func (v *View) Databases(job string) (names []string) {
	for _, d := range all(v.lasting, "database/", func(d Database) bool { return d.Job == job }) {
		names = append(names, d.Name)
	}
	return names
}

// Debts returns a dimension's debts, or with "" all.
func (v *View) Debts(dimension string) []Debt {
	return all(v.volatile, "~debt/", func(d Debt) bool { return dimension == "" || d.Dimension == dimension })
}

// Positions returns the entries of every job's instances, past and present.
func (v *View) Positions() []Position {
	return all(v.volatile, "~position/", func(Position) bool { return true })
}

// Parts returns the latest that is known of each part of a claim's stream, whoever has it.
func (v *View) Parts(claim *cdc.Claim) map[int32]Part {
	parts := map[int32]Part{}
	for _, p := range v.Positions() {
		for index, part := range p.Under(claim).Parts {
			if p.Job == claim.Job && part.Flushes >= parts[index].Flushes {
				parts[index] = part
			}
		}
	}
	return parts
}

// Leader returns the latest entry of an instance that had the first part of a claim's stream, or the zero one.
func (v *View) Leader(claim *cdc.Claim) (leader Position) {
	for _, p := range v.Positions() {
		if p.Job == claim.Job && p.Owned[0] == 0 && p.Parts[0].Flushes > leader.Parts[0].Flushes {
			leader = p
		}
	}
	return leader
}
