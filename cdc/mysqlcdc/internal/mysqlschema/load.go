package mysqlschema

import (
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlcharset"
)

// Load reads the layouts of all the tables in the databases that the function
// picks. If it is nil, those are all but the server's own. The queries are not
// one atomic read: the caller must see from the binlog that no DDL ran meanwhile.
func (s *Server) Load(q Querier, databases func(string) bool) (*Catalog, error) {
	if databases == nil {
		databases = func(name string) bool {
			return !slices.Contains([]string{"mysql", "sys", "information_schema", "performance_schema"}, name)
		}
	}
	e := editor{Catalog: s.Empty()}
	var picked []string
	err := eachRow(q, "SELECT SCHEMA_NAME, DEFAULT_COLLATION_NAME FROM information_schema.SCHEMATA", func(r row) error {
		e.setCollation(r[0].text, mysqlcharset.Canonical(r[1].text))
		if databases(r[0].text) {
			picked = append(picked, r[0].text)
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("list the databases: %w", err)
	}
	// By one database at a time, MariaDB and MySQL 5.7 open no other's tables.
	for _, name := range picked {
		tables, err := s.loadTables(q, Name{Database: name})
		if err != nil {
			return nil, err
		}
		for _, t := range tables {
			e.put(t)
		}
	}
	return e.Catalog, nil
}

// LoadTable reads one table's layout. It is nil if there is no such table.
func (s *Server) LoadTable(q Querier, database, name string) (*Table, error) {
	tables, err := s.loadTables(q, Name{s.stored(database), s.stored(name)})
	if len(tables) == 0 {
		return nil, err
	}
	return tables[0], err
}

type loader struct {
	server *Server
	only   Name
	drafts map[string]*draft
}

func (s *Server) loadTables(q Querier, only Name) ([]*Table, error) {
	l := loader{server: s, only: only, drafts: map[string]*draft{}}
	if !s.MariaDB && s.Version >= 80030 {
		if err := q.Query("SET SESSION show_gipk_in_create_table_and_information_schema = ON", nil); err != nil {
			return nil, fmt.Errorf("show generated primary keys: %w", err)
		}
	}
	for _, step := range []struct {
		columns, view, order string
		add                  func(row) error
	}{
		{"TABLE_TYPE, TABLE_COLLATION, ENGINE", "TABLES", "", l.addTable},
		{"COLUMN_NAME, COLUMN_TYPE, IS_NULLABLE, COLLATION_NAME, COLUMN_DEFAULT, EXTRA, GENERATION_EXPRESSION",
			"COLUMNS", " ORDER BY ORDINAL_POSITION", l.addColumn},
		{"INDEX_NAME, NON_UNIQUE, COLUMN_NAME, SUB_PART, INDEX_TYPE", "STATISTICS", " ORDER BY SEQ_IN_INDEX", l.addIndexPart},
	} {
		query := "SELECT TABLE_SCHEMA, TABLE_NAME, " + step.columns + " FROM information_schema." + step.view + only.where() + step.order
		if s.MariaDB {
			query = "SET STATEMENT sql_mode = '' FOR " + query // The mode changes how it shows types and defaults.
		}
		err := eachRow(q, query, func(r row) error {
			if !l.asked(r) {
				return nil
			}
			return step.add(r[1:])
		})
		if err != nil {
			return nil, fmt.Errorf("read the layouts in database %s: %w", only.Database, err)
		}
	}
	var tables []*Table
	for _, name := range slices.Sorted(maps.Keys(l.drafts)) {
		d := l.drafts[name]
		if len(d.columns) == 0 {
			continue // It was dropped between the queries.
		}
		if err := s.recoverLabels(q, d); err != nil {
			return nil, err
		}
		tables = append(tables, d.table())
	}
	return tables, nil
}

// where returns the clause that picks a table, or a database's, in information_schema.
func (n Name) where() string {
	where := " WHERE TABLE_SCHEMA = " + nameLiteral(n.Database)
	if n.Table != "" {
		where += " AND TABLE_NAME = " + nameLiteral(n.Table)
	}
	return where
}

// nameLiteral is safe under any sql_mode.
func nameLiteral(name string) string { return fmt.Sprintf("_utf8 x'%x'", name) }

// asked checks a row's names, as some servers compare them in any letter case.
func (l *loader) asked(r row) bool {
	fold := l.server.fold
	return fold(r[0].text) == fold(l.only.Database) && (l.only.Table == "" || fold(r[1].text) == fold(l.only.Table))
}

func (l *loader) addTable(r row) error {
	if kind := r[1].text; !strings.Contains(kind, "VIEW") && kind != "TEMPORARY" {
		l.drafts[r[0].text] = &draft{
			name:      Name{l.only.Database, r[0].text},
			collation: mysqlcharset.Canonical(r[2].text),
			versioned: kind == "SYSTEM VERSIONED",
			engine:    engineName(r[3].text),
		}
	}
	return nil
}

func (l *loader) addColumn(r row) error {
	d := l.drafts[r[0].text]
	if d == nil {
		return nil
	}
	name, columnType, nullable, collation, value, extra, generation := r[1], r[2], r[3], r[4], r[5], r[6].text, r[7]
	p := newParser(columnType.text, &session{server: l.server})
	def := columnDef{Column: cdc.Column{Name: name.text}}
	p.dataType(&def)
	p.attributes(&def)
	if p.err != nil {
		// A type from a later release matters only if the table's rows are read.
		def.Column = cdc.Column{Name: name.text}
	}
	c := def.Column
	l.server.settleLength(&c)
	if hasCharset(c.Type) {
		setCollation(&c, mysqlcharset.Canonical(collation.text))
		if collation.null {
			setCollation(&c, mysqlcharset.Binary)
		}
	}
	c.NotNull = nullable.text == "NO"
	c.AutoIncrement = strings.Contains(extra, "auto_increment")
	c.Invisible = strings.Contains(extra, "INVISIBLE")
	c.Generated = generation.text != ""
	if generation.text == "ROW END" {
		d.rowEnd = c.Name
	}
	if !value.null {
		l.shownDefault(&c, value.text, strings.Contains(extra, "DEFAULT_GENERATED")).assign(&c, p.session)
	}
	d.columns = append(d.columns, c)
	return nil
}

// shownDefault reads COLUMN_DEFAULT, which is SQL in MariaDB and mostly bare text in MySQL.
func (l *loader) shownDefault(c *cdc.Column, text string, isExpression bool) literal {
	isClock := c.Type == cdc.TypeTimestamp || c.Type == cdc.TypeDateTime
	switch {
	case l.server.MariaDB, c.Type == cdc.TypeBit && !isExpression, isClock && strings.HasPrefix(text, currentTimestamp):
		return newParser(text, &session{server: l.server}).defaultValue()
	case isExpression:
		return literal{expressionLiteral, strings.NewReplacer(`\'`, `'`, `\\`, `\`).Replace(text)}
	case c.Type.Kind() == cdc.KindBytes && l.server.Version >= 80000 && strings.HasPrefix(text, "0x"):
		if raw, err := hex.DecodeString(text[2:]); err == nil {
			text = string(raw)
		}
	}
	return literal{stringLiteral, text}
}

func (l *loader) addIndexPart(r row) error {
	d := l.drafts[r[0].text]
	if d == nil {
		return nil
	}
	i := d.findIndex(r[1].text)
	if i < 0 {
		i, d.indexes = len(d.indexes), append(d.indexes, index{Name: r[1].text, Unique: r[2].text == "0"})
	}
	x := &d.indexes[i]
	x.Partial = x.Partial || r[3].null || !r[4].null && r[5].text != "SPATIAL"
	if d.findColumn(r[3].text) >= 0 && r[3].text != d.rowEnd {
		x.Columns = append(x.Columns, r[3].text)
	}
	return nil
}
