package dimcache

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// KeyLayout is the template of a row's key in Redis. All readers and writers of
// one cache must have the same. Empty means [DefaultKeyLayout], or for a store in
// plain HBase {table}:{value}, with the table spelt as it is there.
//
// It has {table} or {TABLE}, then optionally {column} or {COLUMN}, and ends
// with {value}. A name is put in the letter case of its placeholder. For a key
// of several columns, the part from the column on is repeated, joined by "_":
// dim:dim_x:A:1_B:2.
type KeyLayout string

// DefaultKeyLayout gives the Java job's keys, such as dim:dim_user_info:ID:7.
const DefaultKeyLayout KeyLayout = "dim:{table}:{COLUMN}:{value}"

// MarshalText implements encoding.TextMarshaler, for flag.TextVar.
func (l KeyLayout) MarshalText() ([]byte, error) { return []byte(l), nil }

// UnmarshalText implements encoding.TextUnmarshaler, and checks the template.
func (l *KeyLayout) UnmarshalText(text []byte) error {
	if _, err := KeyLayout(text).parse(); err != nil {
		return err
	}
	*l = KeyLayout(text)
	return nil
}

var layoutSyntax = regexp.MustCompile(`^([^{}]*)\{(table|TABLE)\}([^{}]+)(?:\{(column|COLUMN)\}([^{}]*))?\{value\}$`)

// template is a parsed KeyLayout.
type template struct {
	beforeTable, afterTable, afterColumn string

	spellTable, spellColumn func(string) string // spellColumn is nil if keys name no columns
}

func (l KeyLayout) parse() (template, error) {
	m := layoutSyntax.FindStringSubmatch(string(cmp.Or(l, DefaultKeyLayout)))
	if m == nil {
		return template{}, fmt.Errorf("key layout %q must have {table} or {TABLE}, a separator, optionally {column} or {COLUMN}, "+
			"and end with {value}, as in %s", l, DefaultKeyLayout)
	}
	spell := map[string]func(string) string{
		"table": strings.ToLower, "TABLE": strings.ToUpper, "column": strings.ToLower, "COLUMN": strings.ToUpper,
	}
	return template{beforeTable: m[1], spellTable: spell[m[2]], afterTable: m[3], spellColumn: spell[m[4]], afterColumn: m[5]}, nil
}

// prefix returns what all of a table's data keys start with.
func (t template) prefix(table string) string {
	return t.beforeTable + t.spellTable(table) + t.afterTable
}

// keyForm is the text that stands before each value in a key.
type keyForm []string

func (t template) spelled(table string, columns []string, spell func(string) string) keyForm {
	form := make(keyForm, len(columns))
	lead := t.prefix(table)
	for i, column := range columns {
		form[i] = lead
		if t.spellColumn != nil {
			form[i] += spell(column) + t.afterColumn
		}
		lead = "_"
	}
	return form
}

// javaForms returns the forms that Java callers may use, with Go's first. Java
// puts a column's name in the key as its caller wrote it.
func (t template) javaForms(table string, columns []string) []keyForm {
	var forms []keyForm
	for _, spell := range []func(string) string{t.spellColumn, strings.ToUpper, strings.ToLower, strings.Clone} {
		form := t.spelled(table, columns, spell)
		if !slices.ContainsFunc(forms, func(known keyForm) bool { return slices.Equal(known, form) }) {
			forms = append(forms, form)
		}
	}
	return forms
}

func (f keyForm) appendKey(dst []byte, values []string) []byte {
	for i, lead := range f {
		dst = append(append(dst, lead...), values[i]...)
	}
	return dst
}

func (f keyForm) key(values []string) string {
	var buffer [128]byte
	return string(f.appendKey(buffer[:0], values))
}

// keys returns the key of each tuple, all in one block of memory.
func (f keyForm) keys(tuples [][]string) []string {
	block, ends := make([]byte, 0, len(tuples)*(len(f[0])+8)), make([]int, len(tuples))
	for i, values := range tuples {
		block = f.appendKey(block, values)
		ends[i] = len(block)
	}
	text, keys, start := string(block), make([]string, len(tuples)), 0
	for i, end := range ends {
		keys[i], start = text[start:end], end
	}
	return keys
}
