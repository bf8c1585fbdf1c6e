package mysqlrows

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/dimflow/dimflow/cdc"
)

// Bound is a key as the server gave it, for a [Pager] to page from. Decoded
// values would not do: some character sets have two codes for one character.
type Bound [][]byte

// Pager writes the SQL that reads a table in the order of a key. The server does
// all the comparing, under its own collations.
type Pager struct {
	table *cdc.Table
	key   []int
}

// NewPager returns a pager by the given columns, which must be unique and NOT NULL.
func NewPager(t *cdc.Table, key []int) *Pager { return &Pager{table: t, key: key} }

// OrderBy returns the list for ORDER BY.
func (p *Pager) OrderBy() string {
	return p.list(func(c *cdc.Column) string { return QuoteName(c.Name) })
}

// SelectList returns what to select for [Pager.Bound].
func (p *Pager) SelectList() string { return p.list(selected) }

func (p *Pager) list(item func(*cdc.Column) string) string {
	items := make([]string, len(p.key))
	for i, column := range p.key {
		items[i] = item(&p.table.Columns[column])
	}
	return strings.Join(items, ",")
}

// Bound returns the key in a row's packet that [Pager.SelectList] selected.
func (p *Pager) Bound(packet []byte) (Bound, error) {
	return p.cells(bytes.Clone(packet), len(p.key))
}

// RowBound returns the key in a row's packet that [Scanner.SelectList] selected.
func (p *Pager) RowBound(packet []byte) (Bound, error) {
	cells, err := p.cells(packet, len(p.table.Columns))
	if err != nil {
		return nil, err
	}
	bound := make(Bound, len(p.key))
	for i, column := range p.key {
		bound[i] = bytes.Clone(cells[column])
	}
	return bound, nil
}

func (p *Pager) cells(packet []byte, n int) ([][]byte, error) {
	r, cells := reader{data: packet}, make([][]byte, n)
	for i := range cells {
		cells[i] = r.cell()
	}
	if r.broken {
		return nil, fmt.Errorf("read a key of %s: %w", p.table, errDamaged)
	}
	return cells, nil
}

// CanCount reports whether the key is one integer, so that a range of n keys has at most n rows.
func (p *Pager) CanCount() bool {
	return len(p.key) == 1 && slices.Contains([]cdc.Type{cdc.TypeMediumInt, cdc.TypeInt, cdc.TypeBigInt}, p.table.Columns[p.key[0]].Type)
}

// Number returns a bound as a number, if the pager can count, and that far.
func (p *Pager) Number(b Bound) (_ int64, ok bool) {
	if len(b) != 1 || !p.CanCount() {
		return 0, false
	}
	n, err := strconv.ParseInt(string(b[0]), 10, 63) // The spare bit keeps sums and differences in range.
	return n, err == nil
}

// BoundAt undoes [Pager.Number].
func BoundAt(n int64) Bound { return Bound{strconv.AppendInt(nil, n, 10)} }

// After returns the condition that a row's key comes after b.
func (p *Pager) After(b Bound) (string, error) { return p.compare(b, ">", ">") }

// UpTo returns the condition that a row's key is b, or comes before it.
func (p *Pager) UpTo(b Bound) (string, error) { return p.compare(b, "<", "<=") }

// compare spells the comparison out, as (a, b) > (1, 2) makes the server scan the whole index.
func (p *Pager) compare(b Bound, operator, lastOperator string) (string, error) {
	if len(b) != len(p.key) {
		return "", fmt.Errorf("the key of %s has %d columns, and the place to page from has %d", p.table, len(p.key), len(b))
	}
	var sql strings.Builder
	for i, column := range p.key {
		c := &p.table.Columns[column]
		literal, ok := cellLiteral(c, b[i])
		if !ok {
			return "", fmt.Errorf("the place to page %s from does not fit its column %s", p.table, c.Name)
		}
		if i == len(p.key)-1 {
			sql.WriteString("(" + ordered(c, lastOperator, literal))
		} else {
			sql.WriteString("(" + ordered(c, operator, literal) + " OR " + same(c, literal) + " AND ")
		}
	}
	return sql.String() + strings.Repeat(")", len(p.key)), nil
}

// same avoids a bare "=" for an ENUM, after which the server would sort all the rows that are left.
func same(c *cdc.Column, literal string) string {
	if c.Type == cdc.TypeEnum {
		return fmt.Sprintf("(%s IN (0,%s) AND %[1]s+0 = %[2]s)", operand(c), literal)
	}
	return operand(c) + " = " + literal
}

// ordered lists an ENUM's values, since the server uses no index for their order.
func ordered(c *cdc.Column, operator, literal string) string {
	if c.Type != cdc.TypeEnum {
		return operand(c) + " " + operator + " " + literal
	}
	bound, _ := strconv.Atoi(literal)
	var list []string
	for i := range len(c.Labels) + 1 {
		if i > bound == (operator == ">") && (i != bound || operator == "<=") {
			list = append(list, strconv.Itoa(i))
		}
	}
	if list == nil {
		return "FALSE"
	}
	if len(list) == 1 {
		return same(c, list[0])
	}
	return operand(c) + " IN (" + strings.Join(list, ",") + ")"
}

func cellLiteral(c *cdc.Column, cell []byte) (string, bool) {
	switch text := string(cell); {
	case c.Type == cdc.TypeEnum, c.Type == cdc.TypeSet:
		return text, integerPattern.MatchString(text)
	case c.Type.Kind() == cdc.KindFloat:
		return floatLiteral(text, 64)
	case c.Charset != "":
		return inCharset(c, fmt.Sprintf("x'%x'", cell)), true
	default:
		return Literal(c, cdc.NewValue(c.Type.Kind(), text))
	}
}
