package debezium

import (
	"cmp"
	"strings"

	"github.com/dimflow/dimflow/cdc"
)

// declaration is a column's type as Debezium's DDL parser keeps it. A length
// or a scale that the type does not have is negative.
type declaration struct {
	typeName      string
	jdbcType      int
	length, scale int
}

func declare(c *cdc.Column) declaration {
	d := declaration{typeName: strings.ToUpper(c.Type.String()), jdbcType: cmp.Or(jdbcTypes[c.Type], 1111), length: c.Length, scale: -1}
	if c.Unsigned {
		d.typeName += " UNSIGNED"
	}
	if c.ZeroFill {
		d.typeName += " ZEROFILL"
	}
	switch c.Type {
	case cdc.TypeDecimal, cdc.TypeFloat, cdc.TypeDouble:
		if c.Length > 0 {
			d.scale = c.Scale
		}
	case cdc.TypeTime, cdc.TypeDateTime, cdc.TypeTimestamp:
		d.length = c.Scale
	case cdc.TypeEnum:
		d.length = 1
	case cdc.TypeSet:
		d.length = 2*len(c.Labels) - 1
	}
	if d.length == 0 {
		d.length = -1
	}
	return d
}

// jdbcTypes holds the constants of java.sql.Types. Any other type is OTHER, 1111.
var jdbcTypes = map[cdc.Type]int{
	cdc.TypeTinyInt: 5, cdc.TypeSmallInt: 5, cdc.TypeMediumInt: 4, cdc.TypeInt: 4, cdc.TypeYear: 4, cdc.TypeBigInt: -5,
	cdc.TypeDecimal: 3, cdc.TypeFloat: 6, cdc.TypeDouble: 8, cdc.TypeBit: -7,
	cdc.TypeDate: 91, cdc.TypeTime: 92, cdc.TypeDateTime: 93, cdc.TypeTimestamp: 2014,
	cdc.TypeChar: 1, cdc.TypeEnum: 1, cdc.TypeSet: 1, cdc.TypeBinary: -2, cdc.TypeVarBinary: -3,
	cdc.TypeVarChar: 12, cdc.TypeTinyText: 12, cdc.TypeText: 12, cdc.TypeMediumText: 12, cdc.TypeLongText: 12,
	cdc.TypeTinyBlob: 2004, cdc.TypeBlob: 2004, cdc.TypeMediumBlob: 2004, cdc.TypeLongBlob: 2004,
}

// undeclare is the reverse of declare. It also knows the aliases, which
// Debezium leaves as they were written.
func undeclare(c *cdc.Column, d declaration) {
	name, flags, _ := strings.Cut(strings.ToUpper(d.typeName), " ")
	if c.Type = cdc.TypeNamed(name); c.Type == cdc.TypeUnknown {
		c.Type = aliases[name]
	}
	c.ZeroFill = strings.Contains(flags, "ZEROFILL")
	c.Unsigned = c.ZeroFill || strings.Contains(flags, "UNSIGNED")
	switch c.Type {
	case cdc.TypeTime, cdc.TypeDateTime, cdc.TypeTimestamp:
		c.Scale = d.length
	case cdc.TypeEnum, cdc.TypeSet:
	default:
		c.Length, c.Scale = d.length, d.scale
	}
	if name == "BOOL" || name == "BOOLEAN" {
		c.Length = 1
	}
}

var aliases = map[string]cdc.Type{
	"BOOL": cdc.TypeTinyInt, "BOOLEAN": cdc.TypeTinyInt, "INTEGER": cdc.TypeInt, "REAL": cdc.TypeDouble,
	"NUMERIC": cdc.TypeDecimal, "DEC": cdc.TypeDecimal, "FIXED": cdc.TypeDecimal,
	"NCHAR": cdc.TypeChar, "NVARCHAR": cdc.TypeVarChar, "GEOMCOLLECTION": cdc.TypeGeometryCollection,
}
