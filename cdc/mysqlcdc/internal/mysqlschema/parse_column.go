package mysqlschema

import (
	"github.com/dimflow/dimflow/cdc"
)

// columnDef is a column as a statement declares it.
type columnDef struct {
	cdc.Column
	charset      charsetSpec
	value        literal
	rawLabels    []int // those in hexadecimal, which are bytes in the column's character set
	declaredNull bool
	onUpdate     bool
	primary      bool
	unique       bool
	references   bool
	versioning   bool
	rowEnd       bool

	replaces    string // the old name, for CHANGE and MODIFY
	conditional bool   // IF EXISTS for those, and otherwise IF NOT EXISTS
	first       bool
	after       string
}

// maxColumns is the server's own limit. It bounds the work for one statement.
const maxColumns = 4096

func (p *parser) column(e *edit, def columnDef) {
	if len(e.columns) == maxColumns {
		p.fail("the end of the columns")
	}
	def.Name = p.columnName()
	p.dataType(&def)
	p.attributes(&def)
	if def.first = p.accept("FIRST"); p.accept("AFTER") {
		def.after = p.name()
	}
	e.columns = append(e.columns, def)
	e.addVersioning = e.addVersioning || def.versioning
	e.addsForeignKey = e.addsForeignKey || def.references
	key := indexDef{parts: []keyPart{{column: def.Name}}, ifNotExists: def.conditional}
	if def.references && (p.server.MariaDB || p.server.Version >= 90000) {
		e.indexes = append(e.indexes, indexDef{parts: key.parts, foreign: true})
	}
	if key.unique = true; def.primary {
		e.indexes = append(e.indexes, indexDef{name: primary, parts: key.parts, unique: true, ifNotExists: def.conditional})
	}
	if def.unique && (!def.primary || !p.server.MariaDB) {
		e.indexes = append(e.indexes, key)
	}
}

// columnName drops the table's name, which older servers allow before it.
func (p *parser) columnName() string {
	name := p.name()
	for p.accept(".") {
		name = p.name()
	}
	return name
}

// typeAliases are tried in order, so a phrase stands before its own start.
var typeAliases = []struct {
	phrases  []string
	is       cdc.Type
	national bool
}{
	{[]string{"NATIONAL CHAR VARYING", "NATIONAL CHARACTER VARYING", "NATIONAL VARCHAR", "NATIONAL VARCHARACTER",
		"NCHAR VARCHAR", "NCHAR VARCHARACTER", "NCHAR VARYING", "NVARCHAR"}, cdc.TypeVarChar, true},
	{[]string{"NATIONAL CHAR", "NATIONAL CHARACTER", "NCHAR"}, cdc.TypeChar, true},
	{[]string{"CHAR VARYING", "CHARACTER VARYING", "VARCHARACTER", "VARCHAR2"}, cdc.TypeVarChar, false},
	{[]string{"CHARACTER"}, cdc.TypeChar, false},
	{[]string{"LONG VARBINARY"}, cdc.TypeMediumBlob, false},
	{[]string{"LONG VARCHAR", "LONG VARCHARACTER", "LONG CHAR VARYING", "LONG CHARACTER VARYING", "LONG"}, cdc.TypeMediumText, false},
	{[]string{"CLOB"}, cdc.TypeLongText, false},
	{[]string{"RAW"}, cdc.TypeVarBinary, false},
	{[]string{"INT1"}, cdc.TypeTinyInt, false},
	{[]string{"INT2"}, cdc.TypeSmallInt, false},
	{[]string{"INT3", "MIDDLEINT"}, cdc.TypeMediumInt, false},
	{[]string{"INT4", "INTEGER"}, cdc.TypeInt, false},
	{[]string{"INT8"}, cdc.TypeBigInt, false},
	{[]string{"DEC", "NUMERIC", "FIXED", "NUMBER"}, cdc.TypeDecimal, false},
	{[]string{"FLOAT4"}, cdc.TypeFloat, false},
	{[]string{"FLOAT8", "DOUBLE PRECISION", "REAL"}, cdc.TypeDouble, false},
	{[]string{"SQL_TSI_YEAR"}, cdc.TypeYear, false},
	{[]string{"GEOMCOLLECTION"}, cdc.TypeGeometryCollection, false},
}

func (p *parser) dataType(def *columnDef) {
	oracle := p.server.MariaDB && p.mode&modeOracle != 0 && !p.sees("mariadb_schema .")
	p.accept("mariadb_schema .")
	switch {
	case p.accept("BOOL", "BOOLEAN"):
		def.Type, def.Length = cdc.TypeTinyInt, 1
	case p.accept("SERIAL"):
		def.Type, def.Unsigned, def.NotNull, def.AutoIncrement, def.unique = cdc.TypeBigInt, true, true, true, true
	case p.mode&modeRealAsFloat != 0 && p.accept("REAL"):
		def.Type = cdc.TypeFloat
	case p.server.MariaDB && p.accept("JSON"):
		def.Type, def.charset = cdc.TypeLongText, charsetSpec{collation: "utf8mb4_bin"}
	case oracle && p.accept("DATE"):
		def.Type = cdc.TypeDateTime
	case oracle && !p.sees("BLOB (") && p.accept("BLOB"):
		def.Type = cdc.TypeLongBlob
	case oracle && !p.sees("NUMBER (") && p.accept("NUMBER"):
		def.Type = cdc.TypeDouble
	default:
		p.typeName(def)
	}
	switch def.Type {
	case cdc.TypeChar, cdc.TypeBinary, cdc.TypeBit:
		def.Length = 1
	case cdc.TypeVector:
		def.Length = 2048
	}
	if p.accept("(") {
		p.typeArguments(def)
		p.expect(")")
	}
}

func (p *parser) typeName(def *columnDef) {
	for _, alias := range typeAliases {
		if p.accept(alias.phrases...) {
			if def.Type = alias.is; alias.national {
				def.charset.charset = "utf8mb3"
			}
			return
		}
	}
	if def.Type = cdc.TypeNamed(p.token.text); def.Type == cdc.TypeUnknown {
		p.fail("a type")
	}
	p.next()
}

func (p *parser) typeArguments(def *columnDef) {
	switch def.Type {
	case cdc.TypeEnum, cdc.TypeSet:
		for more := true; more; more = p.accept(",") {
			label, ok := p.literal()
			if !ok {
				p.fail("a label")
			}
			if label.kind == bytesLiteral {
				def.rawLabels = append(def.rawLabels, len(def.Labels))
			}
			def.Labels = append(def.Labels, label.text)
		}
	case cdc.TypeTime, cdc.TypeDateTime, cdc.TypeTimestamp:
		def.Scale = p.number()
	default:
		if def.Length = p.number(); p.accept(",") {
			def.Scale = p.number()
		} else if def.Type == cdc.TypeFloat {
			// FLOAT(p) gives the bits of precision, and so picks the type.
			if def.Length > 24 {
				def.Type = cdc.TypeDouble
			}
			def.Length = 0
		}
	}
}

func (p *parser) attributes(def *columnDef) {
	for more := true; more; {
		more = p.typeAttribute(def) || p.valueAttribute(def) || p.keyAttribute(def) || p.skipAttribute()
	}
}

func (p *parser) typeAttribute(def *columnDef) bool {
	switch {
	case p.accept("UNSIGNED"):
		def.Unsigned = true
	case p.accept("ZEROFILL"):
		def.Unsigned, def.ZeroFill = true, true
	case p.accept("BINARY"):
		def.charset.binary = true
	case p.accept("ASCII"):
		def.charset.charset = "latin1"
	case p.accept("UNICODE"):
		def.charset.charset = "ucs2"
	case p.accept("BYTE"):
		def.charset.charset = "binary"
	case p.accept("INVISIBLE"):
		def.Invisible = true
	case p.accept("VISIBLE"):
		def.Invisible = false
	case p.accept("WITH SYSTEM VERSIONING"):
		def.versioning = true
	default:
		return !p.is("DEFAULT") && p.charsetOption(&def.charset)
	}
	return true
}

func (p *parser) valueAttribute(def *columnDef) bool {
	switch {
	case p.accept("NOT NULL"):
		def.NotNull = true
		p.accept("ENABLE")
	case p.accept("NULL"):
		def.NotNull, def.declaredNull = false, true
	case p.accept("DEFAULT"):
		def.value = p.defaultValue()
	case p.accept("ON UPDATE"):
		def.onUpdate = true
		p.next()
		p.skipParentheses()
	case p.accept("AUTO_INCREMENT"):
		def.AutoIncrement, def.NotNull = true, true
	case p.accept("SERIAL DEFAULT VALUE"):
		def.AutoIncrement, def.NotNull, def.unique = true, true, true
	case p.accept("GENERATED ALWAYS AS", "AS"):
		def.Generated, def.rowEnd = true, p.sees("ROW END")
		if p.accept("ROW START", "ROW END") {
			def.NotNull = true
		}
		p.skipParentheses()
	default:
		return false
	}
	return true
}

func (p *parser) keyAttribute(def *columnDef) bool {
	switch {
	case p.accept("PRIMARY KEY", "KEY"):
		def.primary = true
	case p.accept("UNIQUE KEY", "UNIQUE"):
		def.unique = true
	case p.accept("REFERENCES"):
		def.references = true
		p.tableName()
		p.skipParentheses()
		for p.accept("MATCH", "ON DELETE", "ON UPDATE") {
			if !p.accept("SET NULL", "SET DEFAULT", "NO ACTION") {
				p.next()
			}
		}
	default:
		return false
	}
	return true
}

// skipAttribute steps past an attribute that leaves the layout as it is.
func (p *parser) skipAttribute() bool {
	switch {
	case p.accept("SIGNED", "VIRTUAL", "STORED", "PERSISTENT", "ENFORCED", "NOT ENFORCED", "NOT SECONDARY", "WITHOUT SYSTEM VERSIONING"):
	case p.accept("CONSTRAINT"):
		if !p.is("CHECK", "REFERENCES") {
			p.name()
		}
	case p.is("COMMENT", "COLUMN_FORMAT", "STORAGE", "SRID", "CHECK", "ENGINE_ATTRIBUTE", "SECONDARY_ENGINE_ATTRIBUTE"),
		!p.atClauseEnd() && p.seesAssignment():
		p.next()
		p.accept("=")
		p.skip()
	default:
		return p.accept("COMPRESSED")
	}
	return true
}
