package sqlsink

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/codec/jsonrow"
)

func canonicalCollation(name string) string { return strings.Replace(name, "utf8_", "utf8mb3_", 1) }

func charsetOf(collation string) string { return strings.Split(collation, "_")[0] }

// describe returns a table's columns and key, or nil if there is no such table.
// Of a default it tells only that there is one.
func (t *mirrorTarget) describe(ctx context.Context, table string) (*cdc.Table, error) {
	where := " WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = " + string(appendQuoted(nil, table))
	columns, err := t.texts(ctx, `SELECT TABLE_NAME, COLUMN_NAME, DATA_TYPE, COLUMN_TYPE, IS_NULLABLE, COLLATION_NAME,
		COALESCE(CHARACTER_MAXIMUM_LENGTH, NUMERIC_PRECISION), COALESCE(NUMERIC_SCALE, DATETIME_PRECISION),
		COLUMN_DEFAULT IS NOT NULL OR EXTRA <> '' FROM information_schema.COLUMNS`+where+" ORDER BY ORDINAL_POSITION")
	shape := &cdc.Table{Name: table}
	for _, row := range columns {
		if t.fold(row[0]) == t.fold(table) { // Some versions compare these names in any letter case.
			shape.Columns = append(shape.Columns, describedColumn(row[1:]))
		}
	}
	if len(shape.Columns) == 0 {
		return nil, err
	}
	parts, err := t.texts(ctx, "SELECT TABLE_NAME, COLUMN_NAME FROM information_schema.STATISTICS"+where+" AND INDEX_NAME = 'PRIMARY' ORDER BY SEQ_IN_INDEX")
	if err != nil {
		return nil, err
	}
	for _, row := range parts {
		if i := shape.Index(row[1]); i >= 0 && t.fold(row[0]) == t.fold(table) {
			shape.Key = append(shape.Key, i)
		}
	}
	return shape, nil
}

func describedColumn(row []string) cdc.Column {
	declared := row[2]
	c := cdc.Column{Name: row[0], Type: cdc.TypeNamed(strings.Replace(row[1], "geomc", "geometryc", 1)), NotNull: row[3] == "NO"}
	c.Collation = canonicalCollation(row[4])
	c.Charset = charsetOf(c.Collation)
	if row[7] == "1" {
		c.Default = cdc.Text("")
	}
	if c.Type == cdc.TypeEnum || c.Type == cdc.TypeSet {
		c.Labels = jsonrow.Labels(declared)
		c.Charset, c.Collation = cmp.Or(c.Charset, "binary"), cmp.Or(c.Collation, "binary")
		return c
	}
	c.ZeroFill = strings.Contains(declared, "zerofill")
	if c.Unsigned = strings.Contains(declared, "unsigned"); strings.Contains(declared, "(") {
		c.Length, _ = strconv.Atoi(row[5])
		c.Scale, _ = strconv.Atoi(row[6])
	}
	if c.Type == cdc.TypeVector {
		c.Length /= 4
	}
	return c
}

// adapt returns the layout that a copy should have, in the types and collations that its server knows.
func (t *mirrorTarget) adapt(source *cdc.Table, key []int) (*cdc.Table, error) {
	want := &cdc.Table{Columns: slices.Clone(source.Columns), Key: key, Collation: t.nearest(source.Collation)}
	for i := range want.Columns {
		c := &want.Columns[i]
		switch {
		case c.Type == cdc.TypeUnknown:
			return nil, refusef("the changes of %s do not tell the type of its column %s; read them from MySQL", source, c.Name)
		case c.Type == cdc.TypeJSON && t.mariaDB:
			c.Type, c.Collation = cdc.TypeLongText, "utf8mb4_bin"
		case c.Type == cdc.TypeVector && !t.hasVectors:
			c.Type, c.Length = cdc.TypeBlob, 0
		case c.Type >= cdc.TypeUUID && !t.mariaDB:
			c.Type, c.Length, c.Collation = cdc.TypeVarChar, 45, "ascii_bin"
		}
		c.Collation = t.nearest(c.Collation)
		c.Charset, c.NotNull = charsetOf(c.Collation), c.NotNull || slices.Contains(key, i)
	}
	return want, nil
}

// nearest replaces an unknown collation by one under which no two keys become the same.
func (t *mirrorTarget) nearest(collation string) string {
	charset := charsetOf(collation)
	for _, name := range []string{collation, charset + "_0900_bin", charset + "_nopad_bin", charset + "_bin", "utf8mb4_bin"} {
		if collation != "" && t.collations[name] > 0 {
			return name
		}
	}
	return ""
}

func isInteger(t cdc.Type) bool { return t >= cdc.TypeTinyInt && t <= cdc.TypeBigInt }

func isLarge(t cdc.Type) bool {
	return t >= cdc.TypeTinyText && t <= cdc.TypeLongText || t >= cdc.TypeTinyBlob && t <= cdc.TypeLongBlob
}

// holds reports whether each value of column b stays as it is in column a, NULL aside.
func holds(a, b *cdc.Column) bool {
	switch {
	case isInteger(a.Type) && isInteger(b.Type):
		return a.Unsigned == b.Unsigned && a.Type >= b.Type || b.Unsigned && a.Type > b.Type
	case a.Unsigned && !b.Unsigned, a.Charset != b.Charset && (a.Charset != "utf8mb4" || b.Charset == ""):
		return false
	case a.Type != b.Type || isLarge(a.Type):
		return holdsString(a, b)
	}
	switch a.Type {
	case cdc.TypeDecimal:
		return a.Scale >= b.Scale && a.Length-a.Scale >= b.Length-b.Scale
	case cdc.TypeFloat, cdc.TypeDouble:
		return a.Length == 0 || a.Scale == b.Scale && a.Length >= b.Length && b.Length > 0
	case cdc.TypeTime, cdc.TypeDateTime, cdc.TypeTimestamp:
		return a.Scale >= b.Scale
	case cdc.TypeEnum, cdc.TypeSet:
		places := make([]int, len(b.Labels))
		for i, label := range b.Labels {
			if places[i] = slices.Index(a.Labels, label); places[i] < 0 {
				places[i] = slices.Index(a.Labels, pastBasicPlane.ReplaceAllString(label, "?"))
			}
		}
		// A SET's value lists its labels in the column's order.
		return !slices.Contains(places, -1) && (a.Type == cdc.TypeEnum || slices.IsSorted(places))
	case cdc.TypeBinary:
		return a.Length == b.Length
	case cdc.TypeChar, cdc.TypeVarChar, cdc.TypeVarBinary, cdc.TypeBit, cdc.TypeVector:
		return a.Length >= b.Length
	default:
		return true
	}
}

// pastBasicPlane matches the characters that information_schema shows as "?".
var pastBasicPlane = regexp.MustCompile(`[^\x00-\x{FFFF}]`)

func holdsString(a, b *cdc.Column) bool {
	fixed := cdc.TypeChar
	if a.Charset == "" {
		fixed = cdc.TypeBinary
	}
	// From the fixed type on come the varying one, and then the large ones by size.
	rankA, rankB := int(a.Type)-int(fixed), int(b.Type)-int(fixed)
	switch {
	case rankA < 1 || rankA > 5 || rankB < 0 || rankB > rankA:
		return false
	case rankA == 1:
		return a.Length >= b.Length
	case rankB <= 1:
		return int64(b.Length)*4 < 1<<(8*(rankA-1))
	default:
		return a.Charset == b.Charset || rankA > rankB || a.Type == cdc.TypeLongText
	}
}

// definition returns the DDL that makes a table fit, if any. It also reports
// whether that would give wrong values to rows that are there.
func (t *mirrorTarget) definition(table string, want, have *cdc.Table) (statement string, needsEmpty bool) {
	if have == nil {
		var parts []string
		for i := range want.Columns {
			parts = append(parts, declaration(&want.Columns[i]))
		}
		statement = "CREATE TABLE " + mysqlStoreName(table) + " (" + strings.Join(append(parts, t.primaryKey(want)...), ", ") + ")"
		if want.Collation != "" {
			statement += " COLLATE " + mysqlStoreName(want.Collation)
		}
		return statement, false
	}
	clauses, needsEmpty := columnClauses(want, have)
	sameKey := slices.EqualFunc(want.Key, have.Key, func(w, h int) bool {
		return have.Index(want.Columns[w].Name) == h && isLarge(want.Columns[w].Type) == isLarge(have.Columns[h].Type)
	})
	if needsEmpty = needsEmpty || !sameKey; !sameKey {
		if len(have.Key) > 0 {
			clauses = append(clauses, "DROP PRIMARY KEY")
		}
		for _, key := range t.primaryKey(want) {
			clauses = append(clauses, "ADD "+key)
		}
	}
	if len(clauses) == 0 {
		return "", false
	}
	return "ALTER TABLE " + mysqlStoreName(table) + " " + strings.Join(clauses, ", "), needsEmpty
}

func columnClauses(want, have *cdc.Table) (clauses []string, needsEmpty bool) {
	for i := range want.Columns {
		w, at := &want.Columns[i], have.Index(want.Columns[i].Name)
		if at < 0 {
			place := " FIRST"
			if i > 0 {
				place = " AFTER " + mysqlStoreName(want.Columns[i-1].Name)
			}
			clauses, needsEmpty = append(clauses, "ADD "+declaration(w)+place), needsEmpty || isComputed(w)
			continue
		}
		h := have.Columns[at]
		comparesAlike := h.Collation == w.Collation || !slices.Contains(want.Key, i)
		printsAlike := h.Scale == w.Scale && h.ZeroFill == w.ZeroFill
		if !holds(&h, w) || !comparesAlike || !printsAlike || h.NotNull && !w.NotNull {
			clauses, needsEmpty = append(clauses, "MODIFY "+declaration(w)), needsEmpty || !holds(w, &h) || !comparesAlike
		}
	}
	// A column that the source has dropped stays, and is NULL in new rows.
	for _, h := range have.Columns {
		if want.Index(h.Name) < 0 && h.NotNull && h.Default.IsAbsent() {
			h.NotNull = false
			if isInteger(h.Type) {
				h.Length = 0
			}
			clauses = append(clauses, "MODIFY "+declaration(&h))
		}
	}
	return clauses, needsEmpty
}

// isComputed reports whether a new column has values in the old rows that its declaration here does not give.
func isComputed(c *cdc.Column) bool {
	return c.Generated || c.AutoIncrement || c.DefaultIsExpression || hasPlainDefault(c) && isLarge(c.Type)
}

// declaration leaves out whatever makes values, as the copy is given them all.
func declaration(c *cdc.Column) string {
	text := fmt.Appendf(nil, "%s %s", mysqlStoreName(c.Name), c.Type)
	switch kind := c.Type.Kind(); {
	case c.Labels != nil:
		for i, label := range c.Labels {
			text = appendQuoted(append(text, "(,"[min(i, 1)]), label)
		}
		text = append(text, ')')
	case kind == cdc.KindTime, kind == cdc.KindDateTime, kind == cdc.KindTimestamp:
		text = fmt.Appendf(text, "(%d)", c.Scale)
	case kind == cdc.KindDecimal, kind == cdc.KindFloat && c.Length > 0:
		text = fmt.Appendf(text, "(%d,%d)", c.Length, c.Scale)
	case c.Length > 0 && !isLarge(c.Type), c.Type == cdc.TypeVarChar, c.Type == cdc.TypeVarBinary:
		text = fmt.Appendf(text, "(%d)", c.Length)
	}
	for _, attribute := range []struct {
		has  bool
		text string
	}{
		{c.Unsigned, " UNSIGNED"}, {c.ZeroFill, " ZEROFILL"}, {c.Collation != "", " COLLATE " + mysqlStoreName(c.Collation)},
		{c.NotNull, " NOT"}, {true, " NULL"},
	} {
		if attribute.has {
			text = append(text, attribute.text...)
		}
	}
	if hasPlainDefault(c) && !isLarge(c.Type) {
		text = appendLiteral(append(text, " DEFAULT "...), c, c.Default)
	}
	return string(text)
}

func hasPlainDefault(c *cdc.Column) bool { return !c.Default.IsAbsent() && !c.DefaultIsExpression }

// primaryKey returns the key's definition, if there is one. Layouts do not tell
// of prefixes, so a column that needs one gets the longest that fits.
func (t *mirrorTarget) primaryKey(want *cdc.Table) []string {
	var parts []string
	room, long := mysqlKeyBytes, 0
	width := func(c *cdc.Column) int { return max(1, t.collations[c.Collation]) }
	isLong := func(c *cdc.Column) bool { return isLarge(c.Type) || c.Length*width(c) > mysqlKeyBytes }
	for _, i := range want.Key {
		if c := &want.Columns[i]; isLong(c) {
			long++
		} else {
			room -= max(8, c.Length*width(c))
		}
	}
	for _, i := range want.Key {
		c := &want.Columns[i]
		part, size := mysqlStoreName(c.Name), room/max(1, long)
		if c.Type == cdc.TypeTinyText || c.Type == cdc.TypeTinyBlob {
			size = min(size, 255)
		}
		if isLong(c) {
			part += fmt.Sprintf("(%d)", size/width(c))
		}
		parts = append(parts, part)
	}
	if parts == nil {
		return nil
	}
	return []string{"PRIMARY KEY (" + strings.Join(parts, ", ") + ")"}
}
