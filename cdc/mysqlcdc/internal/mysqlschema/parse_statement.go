package mysqlschema

import "github.com/dimflow/dimflow/cdc"

// statement is DDL on tables or on a database.
type statement struct {
	action cdc.SchemaAction // 0 for any other statement

	// names are what the statement is on, as far as it could be read. Those of
	// RENAME TABLE are pairs, from and to.
	names []Name

	renames     bool
	repairs     bool // REPAIR TABLE, which changes no layout
	ifNotExists bool
	orReplace   bool
	like        Name
	edit
}

func (p *parser) statement() *statement {
	st := &statement{}
	p.skipSetStatement()
	switch {
	case p.accept("CREATE"):
		p.create(st)
	case p.accept("ALTER"):
		p.alter(st)
	case p.accept("DROP"):
		p.drop(st)
	case p.accept("RENAME TABLE", "RENAME TABLES"):
		p.renameTables(st)
	case p.accept("TRUNCATE"):
		p.accept("TABLE")
		p.subject(st, cdc.TruncateTable)
		p.skipWait()
	case p.accept("REPAIR TABLE", "REPAIR TABLES"):
		st.repairs = true
		for more := true; more; more = p.accept(",") {
			p.subject(st, cdc.AlterTable)
		}
		p.skipRest()
	}
	if st.action != 0 && !p.atEnd() {
		p.fail("the end")
	}
	return st
}

// skipSetStatement steps past MariaDB's "SET STATEMENT variable = value FOR".
func (p *parser) skipSetStatement() {
	if p.accept("SET STATEMENT") {
		for !p.atEnd() && !p.accept("FOR") {
			p.skip()
		}
	}
}

func (p *parser) subject(st *statement, action cdc.SchemaAction) {
	st.action = action
	if name := p.tableName(); p.err == nil {
		st.names = append(st.names, name)
	}
}

func (p *parser) create(st *statement) {
	st.orReplace = p.accept("OR REPLACE")
	switch {
	case p.accept("DATABASE", "SCHEMA"):
		st.action, st.ifNotExists = cdc.CreateDatabase, p.accept("IF NOT EXISTS")
		p.databaseOptions(st, p.name())
	case p.accept("TABLE"):
		st.ifNotExists = p.accept("IF NOT EXISTS")
		p.subject(st, cdc.CreateTable)
		p.createTable(st)
	case p.accept("SEQUENCE"):
		st.ifNotExists = p.accept("IF NOT EXISTS")
		p.subject(st, cdc.CreateTable)
		p.skipRest()
		newParser(sequenceColumns, p.session).createTable(st)
	default:
		p.createIndex(st)
	}
}

// sequenceColumns is the table that stands behind a sequence in MariaDB, and whose rows are logged.
const sequenceColumns = `(next_not_cached_value BIGINT(21) NOT NULL, minimum_value BIGINT(21) NOT NULL,
	maximum_value BIGINT(21) NOT NULL, start_value BIGINT(21) NOT NULL, increment BIGINT(21) NOT NULL,
	cache_size BIGINT(21) UNSIGNED NOT NULL, cycle_option TINYINT(1) UNSIGNED NOT NULL, cycle_count BIGINT(21) NOT NULL)`

func (p *parser) createTable(st *statement) {
	if p.accept("LIKE", "( LIKE") {
		st.like = p.tableName()
		p.accept(")")
		return
	}
	p.expect("(")
	p.definitions(&st.edit, false)
	for !p.atEnd() {
		if !p.accept(",", "START TRANSACTION") && !p.tableOption(&st.edit) {
			p.fail("a table option")
		}
	}
}

func (p *parser) createIndex(st *statement) {
	p.accept("ONLINE", "OFFLINE")
	x := indexDef{unique: p.accept("UNIQUE")}
	p.accept("FULLTEXT", "SPATIAL", "VECTOR")
	if !p.accept("INDEX") {
		return
	}
	x.ifNotExists, x.name = p.accept("IF NOT EXISTS"), p.name()
	p.skipIndexType()
	p.expect("ON")
	p.subject(st, cdc.AlterTable)
	x.parts = p.keyParts()
	p.skipRest()
	if st.orReplace {
		st.dropIndexes = append(st.dropIndexes, dropDef{name: x.name, ifExists: true})
	}
	st.indexes = append(st.indexes, x)
}

func (p *parser) alter(st *statement) {
	if p.accept("DATABASE", "SCHEMA") {
		st.action = cdc.AlterDatabase
		name := p.database
		if !p.is("DEFAULT", "CHARACTER", "CHAR", "CHARSET", "COLLATE", "READ") && !p.sees("ENCRYPTION =", "COMMENT =") {
			name = p.name()
		}
		p.databaseOptions(st, name)
		return
	}
	for p.is("ONLINE", "OFFLINE", "IGNORE") {
		if p.is("IGNORE") {
			st.movesRows = "ALTER IGNORE"
		}
		p.next()
	}
	if p.accept("TABLE") {
		st.ifExists = p.accept("IF EXISTS")
		p.subject(st, cdc.AlterTable)
		p.skipWait()
		for !p.atEnd() {
			if !p.accept(",") {
				p.alterClause(&st.edit)
			}
		}
	}
}

func (p *parser) databaseOptions(st *statement, name string) {
	st.names = []Name{{Database: p.server.stored(name)}}
	for !p.atEnd() {
		if !p.charsetOption(&st.charset) {
			p.next()
		}
	}
}

func (p *parser) drop(st *statement) {
	switch {
	case p.accept("DATABASE", "SCHEMA"):
		st.action = cdc.DropDatabase
		p.accept("IF EXISTS")
		p.databaseOptions(st, p.name())
	case p.accept("TABLE", "TABLES", "SEQUENCE"):
		st.ifExists = p.accept("IF EXISTS")
		for more := true; more; more = p.accept(",") {
			p.subject(st, cdc.DropTable)
		}
		p.skipWait()
		p.accept("RESTRICT", "CASCADE")
	case p.accept("INDEX", "ONLINE INDEX", "OFFLINE INDEX"):
		st.dropIndexes = append(st.dropIndexes, p.dropDef())
		p.expect("ON")
		p.subject(st, cdc.AlterTable)
		p.skipRest()
	}
}

func (p *parser) renameTables(st *statement) {
	st.renames, st.ifExists = true, p.accept("IF EXISTS")
	for more := true; more; more = p.accept(",") {
		p.subject(st, cdc.AlterTable)
		p.skipWait()
		p.expect("TO")
		p.subject(st, cdc.AlterTable)
	}
}
