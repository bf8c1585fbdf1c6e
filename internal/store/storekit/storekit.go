// Package storekit holds what every store does alike.
package storekit

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
)

// Normal returns table with its names in upper case, and why no store can hold it, if so.
func Normal(table dim.Table) (dim.Table, error) {
	// Checked first, as ToUpper would hide bytes that are not UTF-8.
	err := checkNames(table)
	if table = upperTable(table); err != nil {
		return table, err
	}
	return table, checkColumns(table)
}

func checkNames(table dim.Table) error {
	for _, name := range append([]string{table.Name}, table.Columns...) {
		if err := CheckName(name); err != nil {
			return err
		}
	}
	return nil
}

// CheckName refuses what no store takes as a name.
func CheckName(name string) error {
	if name == "" || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return fmt.Errorf("the name %q is empty, is not UTF-8, or holds a control character", name)
	}
	return nil
}

func checkColumns(table dim.Table) error {
	if len(table.Key) == 0 {
		return errors.New("the table has no key; name one or more of its columns")
	}
	if stray := Without(table.Key, table.Columns); len(stray) > 0 {
		return fmt.Errorf("the key column %s is not among the columns; add it to them", stray[0])
	}
	for _, names := range [][]string{table.Columns, table.Key} {
		for i, name := range names {
			if slices.Contains(names[:i], name) {
				return fmt.Errorf("the column %s is named twice, counting any letter case; remove one", name)
			}
		}
	}
	return nil
}

func upperTable(table dim.Table) dim.Table {
	table.Name, table.Columns, table.Key = strings.ToUpper(table.Name), slices.Clone(table.Columns), slices.Clone(table.Key)
	for _, names := range [][]string{table.Columns, table.Key} {
		for i, name := range names {
			names[i] = strings.ToUpper(name)
		}
	}
	return table
}

// CheckValues refuses a write that no store takes.
func CheckValues(w dim.Write) error {
	layout := w.Row.Table()
	if len(layout.Key) == 0 {
		return errors.New("its layout has no key")
	}
	for _, i := range layout.Key {
		if kind := w.Row.Value(i).Kind(); kind <= cdc.KindNull {
			return fmt.Errorf("the key column %s is %s; key the table by columns that always have a value", layout.Columns[i].Name, kind)
		}
	}
	for i := range layout.Columns {
		if !utf8.ValidString(w.Row.Value(i).String()) && Sends(w, i) {
			return fmt.Errorf("column %s is not UTF-8; correct it at the source", layout.Columns[i].Name)
		}
	}
	return nil
}

// Sends reports whether column i counts in w: a delete sends only its key.
func Sends(w dim.Write, i int) bool { return !w.Delete || slices.Contains(w.Row.Table().Key, i) }

// TableOf returns the definition that a layout calls for.
func TableOf(layout *cdc.Table) dim.Table {
	table := dim.Table{Name: strings.ToUpper(layout.Name), Columns: make([]string, len(layout.Columns))}
	for i, c := range layout.Columns {
		table.Columns[i] = strings.ToUpper(c.Name)
	}
	for _, i := range layout.Key {
		table.Key = append(table.Key, table.Columns[i])
	}
	return table
}

// Without returns the names that are not among others.
func Without(names, others []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(others, name) })
}
