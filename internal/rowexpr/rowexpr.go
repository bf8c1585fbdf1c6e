// Package rowexpr is the rules' language: expressions in MySQL's syntax, over one row.
// It also parses the query of a join, which is made of them.
//
// An expression must give one result from every source, and Maxwell's JSON has
// no types. So a column is read only by what every format tells of it: it is
// NULL, a number or text, and its text is what a dimension would store. Every
// number is an exact decimal, and text in the form of a date or a time compares
// as one. Beyond that, results and their text are MySQL's, under utf8mb4_0900_bin.
package rowexpr

import (
	"cmp"
	"errors"
	"fmt"
	"hash"
	"strings"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/codec/jsontext"
)

const (
	maxSize  = 64 << 10 // of an expression, in bytes
	maxDepth = 64       // of parentheses, calls and prefixes

	// What one evaluation may build. REPLACE can square a text's length.
	maxTextBytes  = 64 << 20
	maxNumberBits = 8 << 10

	blockSize = 16 << 10
)

// ErrTooLarge is the only way in which an evaluation fails.
var ErrTooLarge = errors.New("an expression makes more than 64 MiB of text, or a number of over 2,000 digits")

// node computes one part of an expression for the evaluator's row.
type node func(*Evaluator) value

// Expr is a parsed expression. It is safe for concurrent use.
type Expr struct {
	Text     string
	Alias    string   // the name after AS, as it is spelt
	Columns  []string // that it reads, in upper case
	Masked   []string // those of Columns that are under mask or hmac
	Hashes   bool     // it calls hmac
	IsColumn bool     // it is only a column's name

	// It calls source_database, and source_table.
	NamesDatabase, NamesTable bool

	// References are Columns as a query names them, if the expression is from one.
	References []Reference

	root node
}

// Bound is an expression over the rows of one layout.
type Bound struct {
	*Expr

	// Places holds where the layout has each of Columns, or -1.
	Places []int

	table *cdc.Table
	key   string
}

// Bind returns the expression for a layout, with the key for hmac.
func (e *Expr) Bind(table *cdc.Table, hashKey string) *Bound {
	b := &Bound{Expr: e, table: table, key: hashKey}
	for _, name := range e.Columns {
		b.Places = append(b.Places, table.Index(name))
	}
	return b
}

// BindValues returns the expression for an [Image] whose Values hold its Columns at these places.
func (e *Expr) BindValues(places []int, hashKey string) *Bound {
	return &Bound{Expr: e, Places: places, key: hashKey}
}

// Image is a row as a change tells it.
type Image struct {
	Row, Rest    cdc.Row // Rest gives the columns that Row lacks
	AbsentIsNull bool    // a column that Row lacks is NULL instead

	// Values, if not nil, hold the columns: see [Expr.BindValues]. Row then only names the table.
	Values []cdc.Value
}

// Evaluator computes expressions, with one allocation for many results. The
// zero value is ready to use. It is not safe for concurrent use.
type Evaluator struct {
	bound *Bound
	image Image
	lacks bool // a column that was read is absent
	built int  // bytes of text
	err   error

	scratch []byte
	block   strings.Builder
	stack   []value
	json    jsontext.Parser
	mac     hash.Hash
	macKey  string
}

// Value returns an expression's value, which is absent if it depends on a
// column that the image lacks. A number has a number's kind.
func (ev *Evaluator) Value(b *Bound, image Image) (cdc.Value, error) {
	ev.start(b, image)
	if b.IsColumn {
		return ev.column(0), nil
	}
	v := b.root(ev)
	kind := cdc.KindText
	switch {
	case ev.lacks:
		return cdc.Value{}, nil
	case v.kind == null:
		return cdc.Null(), ev.err
	case v.kind == double:
		kind = cdc.KindFloat
	case v.kind == exact && v.shown == 0:
		kind = cdc.KindInt
	case v.kind == exact:
		kind = cdc.KindDecimal
	}
	result := cdc.NewValue(kind, ev.text(v))
	return result, ev.err
}

// Test reports whether a condition is true, and whether the image has the columns to tell.
func (ev *Evaluator) Test(b *Bound, image Image) (passes, known bool, err error) {
	ev.start(b, image)
	if passes = b.root(ev).isTrue(); ev.lacks {
		return false, false, nil
	}
	return passes, true, ev.err
}

func (ev *Evaluator) start(b *Bound, image Image) {
	ev.bound, ev.image, ev.lacks, ev.built, ev.err = b, image, false, 0, nil
	if cap(ev.scratch) > 64*blockSize {
		ev.scratch = nil // One huge value must not hold its memory for good.
	}
}

func (ev *Evaluator) column(slot int) cdc.Value {
	at := ev.bound.Places[slot]
	if ev.image.Values != nil {
		return ev.image.Values[at]
	}
	v := ev.image.Row.Value(at)
	switch {
	case !v.IsAbsent():
		return v
	case ev.image.AbsentIsNull, at < 0 && ev.bound.table.Complete:
		return cdc.Null()
	}
	v = ev.image.Rest.Value(at)
	ev.lacks = ev.lacks || v.IsAbsent()
	return v
}

func (ev *Evaluator) table() *cdc.Table { return cmp.Or(ev.bound.table, ev.image.Row.Table()) }

// fits reports whether the evaluation may build so much more text.
func (ev *Evaluator) fits(size int) bool {
	if ev.built+size > maxTextBytes {
		ev.err = ErrTooLarge
	}
	return ev.err == nil
}

// keep returns as a string what was appended to ev.scratch[:0].
func (ev *Evaluator) keep(text []byte) string {
	if ev.scratch = text; !ev.fits(len(text)) {
		return ""
	}
	if ev.built += len(text); len(text) > blockSize/4 {
		return string(text)
	}
	if ev.block.Cap()-ev.block.Len() < len(text) {
		ev.block.Reset()
		ev.block.Grow(blockSize)
	}
	ev.block.Write(text)
	return ev.block.String()[ev.block.Len()-len(text):]
}

// syntaxError is a fault at a byte of an expression's text.
type syntaxError struct {
	text    string
	at      int
	problem string
}

func (e *syntaxError) Error() string {
	place := fmt.Sprintf("at character %d", len([]rune(e.text[:e.at]))+1)
	if e.at == len(e.text) {
		return place + ", the end: " + e.problem
	}
	return fmt.Sprintf("%s, near %.24q: %s", place, e.text[e.at:], e.problem)
}
