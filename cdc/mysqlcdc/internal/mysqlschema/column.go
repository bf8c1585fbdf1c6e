package mysqlschema

import (
	"slices"
	"strings"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlcharset"
)

// blobSizes are the bytes that the four TEXT types hold, and the four BLOB types.
var blobSizes = [...]int64{1<<8 - 1, 1<<16 - 1, 1<<24 - 1, 1<<32 - 1}

func isText(t cdc.Type) bool     { return t >= cdc.TypeChar && t <= cdc.TypeLongText }
func hasCharset(t cdc.Type) bool { return isText(t) || t == cdc.TypeEnum || t == cdc.TypeSet }

func isBlob(t cdc.Type) bool {
	return t >= cdc.TypeTinyText && t <= cdc.TypeLongText || t >= cdc.TypeTinyBlob && t <= cdc.TypeLongBlob
}

func setCollation(c *cdc.Column, collation string) {
	c.Charset, c.Collation = mysqlcharset.Of(collation), collation
}

// resolve returns the column that the server makes of def, in a table of the given collation.
func (s *session) resolve(def *columnDef, tableCollation string) cdc.Column {
	c := def.Column
	if hasCharset(c.Type) {
		setCollation(&c, s.collation(def.charset, tableCollation))
	}
	c.Labels = slices.Clone(c.Labels)
	for _, i := range def.rawLabels {
		c.Labels[i] = decodeText(c.Charset, c.Labels[i])
	}
	for i, label := range c.Labels {
		if c.Labels[i] = strings.ToValidUTF8(label, "?"); c.Charset != mysqlcharset.Binary {
			c.Labels[i] = strings.TrimRight(c.Labels[i], " ")
		}
	}
	fitText(&c, int64(c.Length))
	s.server.settleLength(&c)
	if c.Type == cdc.TypeTimestamp && !s.explicitTimestamps && !def.declaredNull && !c.Generated {
		c.NotNull = true
	}
	def.value.assign(&c, s)
	return c
}

// convert does to a column what CONVERT TO CHARACTER SET does: a TEXT type
// grows, if it must, to hold as many characters as before.
func convert(c *cdc.Column, collation string) {
	if !hasCharset(c.Type) || c.Charset == mysqlcharset.Binary {
		return
	}
	characters, was := int64(c.Length), c.Type
	if isBlob(c.Type) {
		characters = blobSizes[c.Type-cdc.TypeTinyText] / int64(mysqlcharset.MaxLen(c.Charset))
	}
	setCollation(c, collation)
	fitText(c, characters)
	if isText(c.Type) {
		c.Type = max(c.Type, was)
	}
}

// fitText picks the type for so many characters, where the server does that: for
// TEXT(n), BLOB(n) and too long a VARCHAR. Text in the character set "binary" is bytes.
func fitText(c *cdc.Column, characters int64) {
	if isText(c.Type) && c.Charset == mysqlcharset.Binary {
		c.Type += cdc.TypeBinary - cdc.TypeChar
		setCollation(c, "")
	}
	size := characters * int64(mysqlcharset.MaxLen(c.Charset))
	tooLong := (c.Type == cdc.TypeVarChar || c.Type == cdc.TypeVarBinary) && size > blobSizes[1]
	if !tooLong && (!isBlob(c.Type) || size == 0) {
		return
	}
	smallest := cdc.TypeTinyBlob
	if isText(c.Type) {
		smallest = cdc.TypeTinyText
	}
	step, _ := slices.BinarySearch(blobSizes[:3], size)
	c.Type, c.Length = smallest+cdc.Type(step), 0
}

// settleLength gives Length the one form that loading and replaying can both
// know. An integer's display width is kept only where it says something.
func (s *Server) settleLength(c *cdc.Column) {
	switch c.Type {
	case cdc.TypeTinyInt, cdc.TypeSmallInt, cdc.TypeMediumInt, cdc.TypeInt, cdc.TypeBigInt:
		usual := [...]int{4, 6, 9, 11, 20}[c.Type-cdc.TypeTinyInt]
		if c.Unsigned && c.Type != cdc.TypeBigInt {
			usual--
		}
		isFlag := c.Type == cdc.TypeTinyInt && c.Length == 1 && !c.Unsigned
		forgotten := !s.MariaDB && s.Version >= 80019 && !isFlag
		if c.ZeroFill && c.Length == 0 {
			c.Length = usual
		} else if !c.ZeroFill && (c.Length == usual || forgotten) {
			c.Length = 0
		}
	case cdc.TypeDecimal:
		if c.Length == 0 {
			c.Length = 10
		}
	case cdc.TypeYear:
		c.Length, c.Unsigned, c.ZeroFill = 0, false, false
	}
}
