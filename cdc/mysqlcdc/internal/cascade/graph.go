package cascade

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlschema"
)

// table is a captured table that a key can change, or an ancestor of one.
type table struct {
	name     mysqlschema.Name
	layout   *mysqlschema.Table // nil if the user may not see it
	captured bool
	children []*edge // the keys that refer to it
}

// edge is a foreign key.
type edge struct {
	mysqlschema.ForeignKey
	child      *table
	referenced []int // in the parent's layout; nil if that lacks them

	// exact says that a child's values equal its parent's byte for byte, and not
	// only under a collation, so that the child's rows can be found by them.
	exact bool
}

// graph is the foreign keys that lead to captured tables, by folded names. It is immutable.
type graph map[mysqlschema.Name]*table

// loadGraph starts from the captured tables' keys and climbs to their parents, in whatever database.
func loadGraph(q mysqlschema.Querier, config *Config) (graph, error) {
	l := loader{Config: config, q: q, graph: graph{}, keys: map[string][]mysqlschema.ForeignKey{}}
	databases, err := config.Server.Databases(q)
	if err != nil {
		return nil, err
	}
	for _, database := range databases {
		if !config.Covers(database) {
			continue
		}
		keys, err := l.keysIn(database)
		for i := 0; i < len(keys) && err == nil; i++ {
			if child := keys[i].Child; config.Captures(child.Database, child.Table) {
				_, err = l.add(child)
			}
		}
		if err != nil {
			return nil, err
		}
	}
	return l.graph, nil
}

type loader struct {
	*Config
	q     mysqlschema.Querier
	graph graph
	keys  map[string][]mysqlschema.ForeignKey // by database
}

func (l *loader) keysIn(database string) (keys []mysqlschema.ForeignKey, err error) {
	keys, loaded := l.keys[database]
	if !loaded {
		keys, err = l.Server.LoadForeignKeys(l.q, database)
		l.keys[database] = keys
	}
	return keys, err
}

// add puts a table and its ancestors in the graph.
func (l *loader) add(name mysqlschema.Name) (t *table, err error) {
	folded := l.Server.Fold(name)
	if t = l.graph[folded]; t != nil {
		return t, nil
	}
	t = &table{name: name, captured: l.Captures(name.Database, name.Table)}
	l.graph[folded] = t
	if t.layout, err = l.Server.LoadTable(l.q, name.Database, name.Table); err != nil {
		return nil, err
	}
	keys, err := l.keysIn(name.Database)
	for _, key := range keys {
		if l.Server.Fold(key.Child) != folded {
			continue
		}
		parent, err := l.add(key.Parent)
		if err != nil {
			return nil, err
		}
		parent.children = append(parent.children, newEdge(key, parent, t))
	}
	return t, err
}

func newEdge(key mysqlschema.ForeignKey, parent, child *table) *edge {
	e := &edge{ForeignKey: key, child: child, exact: parent.layout != nil && child.layout != nil}
	for i := 0; i < len(key.Columns) && parent.layout != nil; i++ {
		at := parent.layout.Index(key.ParentColumns[i])
		if at < 0 {
			e.referenced, e.exact = nil, false
			break
		}
		e.referenced = append(e.referenced, at)
		e.exact = e.exact && child.layout.Index(key.Columns[i]) >= 0 &&
			matchesExactly(&parent.layout.Columns[at], &child.layout.Columns[child.layout.Index(key.Columns[i])])
	}
	return e
}

func matchesExactly(parent, child *cdc.Column) bool {
	if parent.Type != child.Type || parent.Scale != child.Scale {
		return false
	}
	switch parent.Type.Kind() {
	case cdc.KindInt, cdc.KindDecimal, cdc.KindDate, cdc.KindTime, cdc.KindDateTime, cdc.KindTimestamp:
		return true
	case cdc.KindBytes:
		return parent.Type == cdc.TypeVarBinary || parent.Length == child.Length
	default:
		// Even a _bin collation ignores spaces at the end, unless it is NO PAD.
		return parent.Type == cdc.TypeUUID ||
			parent.Type == cdc.TypeVarChar && (parent.Collation == "utf8mb4_0900_bin" || strings.HasSuffix(parent.Collation, "_nopad_bin"))
	}
}

// rule returns what the key does when its parent is deleted, or else updated.
func (e *edge) rule(op cdc.Op) mysqlschema.Rule {
	if op == cdc.OpDelete {
		return e.OnDelete
	}
	return e.OnUpdate
}

// step is a key at work: its parent's rows are deleted or updated.
type step struct {
	*edge
	op cdc.Op
}

func (s step) deletes() bool { return s.op == cdc.OpDelete && s.OnDelete == mysqlschema.Cascade }

// columns returns those of the child that the step changes, or nil if rows may come or go.
func (s step) columns() []string {
	layout := s.child.layout
	if s.deletes() || layout == nil || slices.ContainsFunc(s.Columns, func(name string) bool { return slices.Contains(layout.Key, layout.Index(name)) }) {
		return nil
	}
	columns := slices.Clone(s.Columns)
	for _, c := range layout.Columns {
		if c.Generated {
			columns = append(columns, c.Name)
		}
	}
	return columns
}

// consequences returns the steps that s sets off, at any depth. In a cycle, s is among them.
func (s step) consequences() (steps []step) {
	for at, next := s, 0; ; at, next = steps[next], next+1 {
		for _, e := range at.child.children {
			follows := step{e, cdc.OpUpdate}
			if at.deletes() {
				follows.op = cdc.OpDelete
			} else if !slices.ContainsFunc(e.ParentColumns, at.sets) {
				continue
			}
			if e.rule(follows.op) != mysqlschema.Restrict && !slices.Contains(steps, follows) {
				steps = append(steps, follows)
			}
		}
		if next == len(steps) {
			return steps
		}
	}
}

// sets reports whether the key gives a column of its child new values.
func (e *edge) sets(column string) bool {
	return slices.ContainsFunc(e.Columns, func(name string) bool { return strings.EqualFold(name, column) })
}

// descendants returns the tables that any change of t can reach.
func (t *table) descendants() (found []*table) {
	for at, next := t, 0; ; at, next = found[next], next+1 {
		for _, e := range at.children {
			if !slices.Contains(found, e.child) {
				found = append(found, e.child)
			}
		}
		if next == len(found) {
			return found
		}
	}
}

// describe returns all that following a table's rows relies on.
func (t *table) describe() string {
	if t == nil {
		return ""
	}
	lines := make([]string, len(t.children))
	for i, e := range t.children {
		lines[i] = fmt.Sprintln(e.ForeignKey, e.referenced, e.exact)
	}
	slices.Sort(lines)
	return strings.Join(lines, "")
}
