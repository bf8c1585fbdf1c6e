package ledger

import (
	"slices"

	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc"
)

// Reach is the part of MySQL that one job answers for, and can read.
type Reach struct {
	Job string

	// Direct says that the job's source reads the upstream itself.
	Direct bool

	// Tables are the upstream's, in the databases that the job is told of or its
	// stream has shown. Others are the rest, which may be copies that it never sends.
	Tables, Others []*cdc.Table
}

// NewReach parts an upstream's tables. With named, the rules say which databases to take.
func NewReach(v *View, job string, direct, named bool, tables []*cdc.Table) *Reach {
	r := part(tables, direct || named, v.Databases(job))
	r.Job, r.Direct = job, direct
	return r
}

// Foresee is NewReach for the rules, which are put in force before the source says which
// job it is. It goes by the databases that the stream of any job has shown, or that feed a dimension.
func Foresee(v *View, named bool, tables []*cdc.Table) *Reach {
	return part(tables, named, v.knownDatabases())
}

// Candidates returns the tables that may feed a dimension: those of Foresee or, while no database is known, all.
func Candidates(v *View, named bool, tables []*cdc.Table) []*cdc.Table {
	known := v.knownDatabases()
	return part(tables, named || len(known) == 0, known).Tables
}

func (v *View) knownDatabases() (known []string) {
	for _, r := range v.lasting.records {
		switch entry := r.entry.(type) {
		case Database:
			known = append(known, entry.Name)
		case Feeder:
			known = append(known, entry.Database)
		}
	}
	slices.Sort(known)
	return slices.Compact(known)
}

func part(tables []*cdc.Table, all bool, databases []string) *Reach {
	r := &Reach{}
	for _, t := range tables {
		if all || slices.Contains(databases, t.Database) {
			r.Tables = append(r.Tables, t)
		} else {
			r.Others = append(r.Others, t)
		}
	}
	return r
}

// With returns the reach that the job has once its stream has shown these databases too.
func (r *Reach) With(databases []string) *Reach {
	more := part(r.Others, false, databases)
	return &Reach{Job: r.Job, Direct: r.Direct, Tables: slices.Concat(r.Tables, more.Tables), Others: more.Others}
}

// Sources returns the tables to judge and compile good rules by.
func (r *Reach) Sources(routing tableprocess.Routing, rules []tableprocess.Rule) (sources []*cdc.Table) {
	router, _ := tableprocess.NewRouter(tableprocess.RouterConfig{Routing: routing, Rules: rules}) // Good rules cannot fail.
	for _, rule := range rules {
		sources = append(sources, r.likely(rule, func(t *cdc.Table) bool {
			return !slices.ContainsFunc(router.Check(t), func(bad *tableprocess.RuleError) bool { return bad.Rule.Equal(rule) })
		})...)
	}
	return sources
}

// FactSources is Sources for one fact rule, good or bad.
func (r *Reach) FactSources(routing tableprocess.Routing, fact tableprocess.FactRule) []*cdc.Table {
	return r.likely(fact.Rule, func(t *cdc.Table) bool { return routing.CheckFact(fact, []*cdc.Table{t}) == nil })
}

// likely returns the tables that a rule is probably for: those in reach that it takes.
// Until there is one it guesses among the others, and passes over those that the rule does
// not fit, unless it fits none. If several databases are left, any of them may be another
// application's, so it returns one table with only the columns that all have.
func (r *Reach) likely(rule tableprocess.Rule, fits func(*cdc.Table) bool) []*cdc.Table {
	taken := func(tables []*cdc.Table) []*cdc.Table {
		return slices.DeleteFunc(slices.Clone(tables), func(t *cdc.Table) bool { return !rule.Takes(t.Database, t.Name) })
	}
	own, others := taken(r.Tables), taken(r.Others)
	if rule.SourceDatabase != "" {
		return append(own, others...)
	} else if len(own) > 0 {
		return own
	}
	fitting := slices.DeleteFunc(slices.Clone(others), func(t *cdc.Table) bool { return !fits(t) })
	if len(fitting) == 0 {
		return others
	}
	first := fitting[0]
	if !slices.ContainsFunc(fitting, func(t *cdc.Table) bool { return t.Database != first.Database }) {
		return part(others, false, []string{first.Database}).Tables
	}
	common := slices.DeleteFunc(slices.Clone(first.Columns), func(c cdc.Column) bool {
		return slices.ContainsFunc(fitting, func(t *cdc.Table) bool { return t.Index(c.Name) < 0 })
	})
	return []*cdc.Table{{Database: first.Database, Name: first.Name, Columns: common}}
}

// ChoosesDatabases reports whether the user has picked the databases, so that several of them are meant as shards.
func ChoosesDatabases(routing tableprocess.Routing) bool {
	return len(routing.Databases) > 0 && !slices.Contains(routing.Databases, "*")
}

// Table returns a source table as the upstream has it, or nil.
func (r *Reach) Table(database, name string) *cdc.Table {
	if i := slices.IndexFunc(r.Tables, func(t *cdc.Table) bool { return t.Database == database && t.Name == name }); i >= 0 {
		return r.Tables[i]
	}
	return nil
}

// Lacks returns the feeders whose rows the upstream cannot speak for. It can for
// a table that has been dropped from a database that it sees.
func (r *Reach) Lacks(router *tableprocess.Router, feeders []Feeder) (names []string) {
	for _, f := range feeders {
		ruled := slices.ContainsFunc(router.Rules(f.Database, f.Table), func(rule tableprocess.Rule) bool { return rule.SinkTable == f.Dimension })
		seen := r.Direct && r.Job != "" && f.Job == r.Job && len(r.Tables) > 0 ||
			slices.ContainsFunc(r.Tables, func(t *cdc.Table) bool { return t.Database == f.Database && (f.Job == r.Job || t.Name == f.Table) })
		if !ruled || !seen {
			names = append(names, f.Name())
		}
	}
	return names
}
