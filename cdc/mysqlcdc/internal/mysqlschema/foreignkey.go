package mysqlschema

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/conn/mysqlerr"
)

// Rule is what a foreign key does to a child row when its parent is deleted or gets another key.
type Rule uint8

// The rules. NO ACTION is Restrict, and SET DEFAULT counts as SetNull.
const (
	Restrict Rule = iota
	Cascade
	SetNull
)

func (r Rule) String() string { return [...]string{"RESTRICT", "CASCADE", "SET NULL"}[r] }

// ForeignKey is a constraint by which one table's rows follow another's.
type ForeignKey struct {
	Child, Parent          Name
	Columns, ParentColumns []string
	OnDelete, OnUpdate     Rule
}

// Databases returns the names of the databases that the user may see.
func (s *Server) Databases(q Querier) (names []string, err error) {
	err = eachRow(q, "SELECT SCHEMA_NAME FROM information_schema.SCHEMATA", func(r row) error {
		names = append(names, r[0].text)
		return nil
	})
	return names, err
}

// LoadForeignKeys reads the foreign keys of a database's tables, but for those that never change a child.
func (s *Server) LoadForeignKeys(q Querier, database string) ([]ForeignKey, error) {
	var keys []ForeignKey
	var constraints [][2]string // of each key: its table and its name
	err := eachRow(q, "SELECT TABLE_SCHEMA, TABLE_NAME, CONSTRAINT_NAME, COLUMN_NAME, REFERENCED_TABLE_SCHEMA, REFERENCED_TABLE_NAME, "+
		"REFERENCED_COLUMN_NAME FROM information_schema.KEY_COLUMN_USAGE WHERE REFERENCED_TABLE_NAME IS NOT NULL AND TABLE_SCHEMA = "+
		nameLiteral(database)+" ORDER BY ORDINAL_POSITION", func(r row) error {
		if s.fold(r[0].text) != s.fold(database) {
			return nil
		}
		constraint := [2]string{r[1].text, r[2].text}
		i := slices.Index(constraints, constraint)
		if i < 0 {
			i, constraints = len(keys), append(constraints, constraint)
			keys = append(keys, ForeignKey{Child: Name{r[0].text, r[1].text}, Parent: Name{r[4].text, r[5].text}})
		}
		keys[i].Columns, keys[i].ParentColumns = append(keys[i].Columns, r[3].text), append(keys[i].ParentColumns, r[6].text)
		return nil
	})
	// MariaDB hides REFERENTIAL_CONSTRAINTS from a user who may only SELECT, so the rules come from the tables' text.
	declarations := map[Name]string{}
	for i := 0; i < len(keys) && err == nil; i++ {
		key := &keys[i]
		if _, loaded := declarations[key.Child]; !loaded {
			declarations[key.Child], err = showCreateTable(q, key.Child)
		}
		key.OnDelete, key.OnUpdate = newParser(declarations[key.Child], &session{server: s}).rulesOf(constraints[i][1])
	}
	if err != nil {
		return nil, fmt.Errorf("read the foreign keys in database %s: %w", database, err)
	}
	return slices.DeleteFunc(keys, func(k ForeignKey) bool { return k.OnDelete == Restrict && k.OnUpdate == Restrict }), nil
}

// showCreateTable returns "" for a table that has gone or is damaged, or that the user may see only in part.
func showCreateTable(q Querier, table Name) (text string, err error) {
	err = eachRow(q, "SHOW CREATE TABLE "+QuoteName(table.Database)+"."+QuoteName(table.Table), func(r row) error {
		text = r[1].text
		return nil
	})
	if refusal, refused := errors.AsType[*mysql.MyError](err); refused && !mysqlerr.Passing(int(refusal.Code)) {
		return "", nil
	}
	return text, err
}

// rulesOf finds a constraint in a CREATE TABLE. One that is not there is taken to cascade.
func (p *parser) rulesOf(constraint string) (onDelete, onUpdate Rule) {
	for !p.atEnd() {
		if !p.accept("CONSTRAINT") {
			p.next()
		} else if p.next().text == constraint && p.accept("FOREIGN KEY") {
			for !p.atClauseEnd() {
				switch {
				case p.accept("ON DELETE"):
					onDelete = p.rule()
				case p.accept("ON UPDATE"):
					onUpdate = p.rule()
				default:
					p.skip()
				}
			}
			return onDelete, onUpdate
		}
	}
	return Cascade, Cascade
}

func (p *parser) rule() Rule {
	switch {
	case p.accept("RESTRICT", "NO ACTION"):
		return Restrict
	case p.accept("SET NULL", "SET DEFAULT"):
		return SetNull
	default:
		return Cascade
	}
}

// KeyChange is what a statement may do to foreign keys.
type KeyChange struct {
	// Tables are those whose keys, names or columns it may change. None means that it does not matter.
	Tables []Name

	Gains                   bool // they may have keys that no table of their names had
	DropsKey, RenamesColumn bool
}

// KeyChange tells what a statement may do to foreign keys.
func (s *Server) KeyChange(st Statement) KeyChange {
	p, parsed := s.parse(st)
	tables := s.Touches(st)
	if len(tables) == 0 {
		return KeyChange{}
	}
	renamesColumn := slices.ContainsFunc(parsed.tweaks, func(t tweak) bool { return t.newName != "" }) ||
		slices.ContainsFunc(parsed.columns, func(def columnDef) bool { return def.replaces != "" && !strings.EqualFold(def.replaces, def.Name) })
	change := KeyChange{
		Tables:   tables,
		Gains:    p.err != nil || parsed.addsForeignKey || parsed.renames || parsed.newName != Name{},
		DropsKey: p.err != nil || parsed.dropsForeignKey, RenamesColumn: renamesColumn,
	}
	reshapes := parsed.action != cdc.AlterTable || len(parsed.columns)+len(parsed.dropColumns) > 0 || parsed.convertTo != charsetSpec{}
	if !change.Gains && !change.DropsKey && !renamesColumn && !reshapes {
		return KeyChange{}
	}
	return change
}
