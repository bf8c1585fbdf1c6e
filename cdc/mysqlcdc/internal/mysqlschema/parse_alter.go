package mysqlschema

import (
	"cmp"
	"strings"
)

// edit is the clauses of an ALTER TABLE or, over an empty table, of a CREATE TABLE.
type edit struct {
	columns       []columnDef // added and changed
	dropColumns   []dropDef
	tweaks        []tweak
	indexes       []indexDef
	dropIndexes   []dropDef
	renameIndexes [][2]string
	charset       charsetSpec
	convertTo     charsetSpec
	newName       Name
	ifExists      bool
	engine        string // in lower case

	movesRows       string // the words of a clause by which rows may come or go
	exchanged       Name   // the other table of EXCHANGE PARTITION
	copies          bool   // a clause may make the server store every row anew
	addsForeignKey  bool
	dropsForeignKey bool

	// MariaDB only.
	period                        []keyPart
	addVersioning, dropVersioning bool
	splitOff, mergedIn            Name // a partition that becomes a table, and the reverse
}

type dropDef struct {
	name       string
	ifExists   bool
	constraint bool // which is an index only if it is unique
}

// tweak changes one thing about a column.
type tweak struct {
	column    string
	ifExists  bool
	newName   string
	value     *literal
	invisible *bool
}

type indexDef struct {
	name                         string
	parts                        []keyPart
	unique, foreign, ifNotExists bool
}

type keyPart struct {
	column   string // empty for an expression
	prefix   int
	isPeriod bool // MariaDB's name for a pair of columns
}

func (p *parser) alterClause(e *edit) {
	switch {
	case p.accept("CONVERT PARTITION"):
		p.name()
		p.expect("TO TABLE")
		e.splitOff, e.movesRows = p.tableName(), "CONVERT PARTITION"
	case p.accept("CONVERT TABLE"):
		e.mergedIn, e.movesRows = p.tableName(), "CONVERT TABLE"
		p.skipRest()
	case p.accept("CONVERT TO"):
		if e.convertTo = (charsetSpec{}); !p.server.MariaDB {
			e.charset = charsetSpec{} // In MySQL the later clause gives the default.
		}
		p.charsetOption(&e.convertTo)
		p.charsetOption(&e.convertTo)
	case p.accept("EXCHANGE PARTITION"):
		p.name()
		p.expect("WITH TABLE")
		e.exchanged, e.movesRows = p.tableName(), "EXCHANGE PARTITION"
		p.skipRest()
	case p.sees("DROP PARTITION"), p.is("DISCARD", "IMPORT", "TRUNCATE", "REORGANIZE", "REPAIR"):
		// REORGANIZE drops the rows of a LIST value that it leaves out.
		e.movesRows = strings.ToUpper(p.next().text + " " + p.token.text)
		p.skipRest()
	case p.accept("ORDER BY", "REMOVE PARTITIONING", "UPGRADE PARTITIONING"):
		e.copies = true
		p.skipRest()
	case p.accept("ADD PARTITION"), p.is("COALESCE", "ANALYZE", "CHECK", "OPTIMIZE", "REBUILD", "SECONDARY_LOAD", "SECONDARY_UNLOAD"):
		p.skipRest()
	case p.accept("ADD SYSTEM VERSIONING"):
		e.addVersioning = true
	case p.accept("DROP SYSTEM VERSIONING"):
		e.dropVersioning = true
	case p.accept("ADD"):
		p.add(e)
	case p.accept("DROP"):
		p.dropClause(e)
	case p.is("MODIFY", "CHANGE"):
		p.change(e)
	case p.accept("ALTER"):
		p.alterColumn(e)
	case p.accept("RENAME"):
		p.renameClause(e)
	case p.accept("FORCE", "ENABLE KEYS", "DISABLE KEYS", "WITH VALIDATION", "WITHOUT VALIDATION"), p.tableOption(e):
	default:
		p.fail("a clause of ALTER TABLE")
	}
}

func (p *parser) add(e *edit) {
	isColumn := p.accept("COLUMN")
	ifNotExists := p.accept("IF NOT EXISTS")
	if p.accept("(") {
		p.definitions(e, ifNotExists)
	} else if isColumn || !p.constraint(e) {
		p.column(e, columnDef{conditional: ifNotExists})
	}
}

// definitions reads columns and constraints up to the closing parenthesis.
func (p *parser) definitions(e *edit, ifNotExists bool) {
	for more := true; more; more = p.accept(",") {
		if !p.constraint(e) {
			p.column(e, columnDef{conditional: ifNotExists})
		}
	}
	p.expect(")")
}

func (p *parser) change(e *edit) {
	renames := p.is("CHANGE")
	p.next()
	p.accept("COLUMN")
	def := columnDef{conditional: p.accept("IF EXISTS")}
	start := *p
	if def.replaces = p.columnName(); !renames {
		*p = start
	}
	p.column(e, def)
}

func (p *parser) dropDef() dropDef {
	return dropDef{ifExists: p.accept("IF EXISTS"), name: p.columnName()}
}

func (p *parser) dropClause(e *edit) {
	switch {
	case p.accept("PRIMARY KEY", "CONSTRAINT PRIMARY KEY"):
		e.dropIndexes, e.copies = append(e.dropIndexes, dropDef{name: primary, ifExists: true}), true
	case p.accept("INDEX", "KEY"):
		e.dropIndexes = append(e.dropIndexes, p.dropDef())
	case p.accept("CONSTRAINT"):
		drop := p.dropDef()
		e.dropIndexes = append(e.dropIndexes, dropDef{name: drop.name, ifExists: true, constraint: true})
		e.dropsForeignKey = true
	case p.accept("FOREIGN KEY"):
		p.dropDef()
		e.dropsForeignKey = true
	case p.accept("CHECK", "PERIOD FOR", "PERIOD IF EXISTS FOR"):
		p.dropDef()
	default:
		p.accept("COLUMN")
		e.dropColumns = append(e.dropColumns, p.dropDef())
		p.accept("RESTRICT", "CASCADE")
	}
}

func (p *parser) alterColumn(e *edit) {
	if p.accept("INDEX", "KEY", "CHECK", "CONSTRAINT") {
		p.skipClause()
		return
	}
	p.accept("COLUMN")
	t := tweak{ifExists: p.accept("IF EXISTS"), column: p.columnName()}
	switch {
	case p.accept("SET DEFAULT"):
		t.value = new(p.defaultValue())
	case p.accept("DROP DEFAULT"):
		t.value = &literal{}
	case p.accept("SET VISIBLE"):
		t.invisible = new(false)
	case p.accept("SET INVISIBLE"):
		t.invisible = new(true)
	default:
		p.fail("SET or DROP")
	}
	e.tweaks = append(e.tweaks, t)
}

func (p *parser) renameClause(e *edit) {
	switch {
	case p.accept("COLUMN"):
		t := tweak{ifExists: p.accept("IF EXISTS"), column: p.name()}
		p.expect("TO")
		t.newName = p.name()
		e.tweaks = append(e.tweaks, t)
	case p.accept("INDEX", "KEY"):
		from := p.dropDef().name
		p.expect("TO")
		e.renameIndexes = append(e.renameIndexes, [2]string{from, p.name()})
	default:
		p.accept("TO", "AS", "=")
		e.newName = p.tableName()
	}
}

// constraint reads an index or a constraint, if one is next.
func (p *parser) constraint(e *edit) bool {
	var x indexDef
	var symbol string
	if p.accept("CONSTRAINT") {
		if x.ifNotExists = p.accept("IF NOT EXISTS"); !p.is("PRIMARY", "UNIQUE", "FOREIGN", "CHECK") {
			symbol = p.name()
		}
	}
	isPrimary := p.accept("PRIMARY KEY")
	switch {
	case p.accept("CHECK"):
		e.copies = true
		p.skipClause()
		return true
	case p.accept("PERIOD FOR", "PERIOD IF NOT EXISTS FOR"):
		isSystem := p.is("SYSTEM_TIME")
		p.next()
		if parts := p.keyParts(); !isSystem {
			e.period = parts
		}
		return true
	case p.accept("FOREIGN KEY"):
		x.foreign, e.addsForeignKey, e.copies = true, true, true
	case isPrimary, p.accept("UNIQUE KEY", "UNIQUE INDEX", "UNIQUE"):
		x.unique = true
	case p.accept("FULLTEXT", "SPATIAL"):
		p.accept("KEY", "INDEX")
	case !p.accept("KEY", "INDEX", "VECTOR KEY", "VECTOR INDEX"):
		return false
	}
	x.ifNotExists = p.accept("IF NOT EXISTS") || x.ifNotExists
	if !p.is("(", "USING") {
		x.name = p.name()
	}
	p.skipIndexType()
	switch x.parts = p.keyParts(); {
	case isPrimary:
		x.name = primary
	case x.foreign:
		x.name = cmp.Or(symbol, x.name)
	default:
		x.name = cmp.Or(x.name, symbol)
	}
	p.skipClause()
	e.indexes = append(e.indexes, x)
	return true
}

func (p *parser) skipIndexType() {
	if p.accept("USING", "TYPE") {
		p.next()
	}
}

func (p *parser) keyParts() []keyPart {
	var parts []keyPart
	p.expect("(")
	for more := true; more; more = p.accept(",") {
		var part keyPart
		if !p.is("(") {
			if part.column = p.name(); p.accept("(") {
				part.prefix = p.number()
				p.expect(")")
			}
		}
		part.isPeriod = p.accept("WITHOUT OVERLAPS")
		p.skipClause()
		parts = append(parts, part)
	}
	p.expect(")")
	return parts
}

// tableOption reads a table option, if one is next.
func (p *parser) tableOption(e *edit) bool {
	switch {
	case p.charsetOption(&e.charset):
		return true
	case p.accept("WITH SYSTEM VERSIONING"):
		e.addVersioning = true
		return true
	case p.accept("ENGINE"):
		p.accept("=")
		e.engine = strings.ToLower(strings.ToValidUTF8(strings.Clone(p.next().text), "?"))
		return true
	case p.accept("ALGORITHM = COPY", "ALGORITHM COPY"):
		e.copies = true
		return true
	case p.accept("PARTITION BY"):
		e.copies = true
		for !p.atEnd() && !p.is("SELECT") {
			p.skip()
		}
		return true
	case p.accept("DATA DIRECTORY", "INDEX DIRECTORY", "DEFAULT ENCRYPTION"):
	case p.is("ALGORITHM", "AUTOEXTEND_SIZE", "AUTO_INCREMENT", "AVG_ROW_LENGTH", "CHECKSUM", "COMMENT", "COMPRESSION", "CONNECTION",
		"DELAY_KEY_WRITE", "ENCRYPTION", "ENGINE_ATTRIBUTE", "INSERT_METHOD", "KEY_BLOCK_SIZE", "LOCK", "MAX_ROWS", "MIN_ROWS",
		"PACK_KEYS", "PAGE_CHECKSUM", "PASSWORD", "ROW_FORMAT", "SECONDARY_ENGINE", "SECONDARY_ENGINE_ATTRIBUTE", "SEQUENCE",
		"STATS_AUTO_RECALC", "STATS_PERSISTENT", "STATS_SAMPLE_PAGES", "STORAGE", "TABLESPACE", "TABLE_CHECKSUM", "TRANSACTIONAL", "UNION"),
		p.seesAssignment():
		p.next()
	default:
		return false
	}
	p.accept("=")
	p.skip()
	return true
}

// seesAssignment reports whether "name =" is next, the form of an engine's own options.
func (p *parser) seesAssignment() bool {
	ahead := *p
	ahead.next()
	return ahead.is("=")
}

func (p *parser) charsetOption(spec *charsetSpec) bool {
	switch {
	case p.accept("DEFAULT CHARACTER SET", "DEFAULT CHAR SET", "DEFAULT CHARSET", "CHARACTER SET", "CHAR SET", "CHARSET"):
		spec.charset = p.charsetName()
	case p.accept("DEFAULT COLLATE", "COLLATE"):
		spec.collation = p.charsetName()
	default:
		return false
	}
	return true
}
