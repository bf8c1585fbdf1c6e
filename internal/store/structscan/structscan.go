// Package structscan fills a caller's struct from a row of named text values.
//
// A field takes the column named by its `db` tag, or else the one with its own
// name, in any letter case and ignoring underscores. Embedded structs are
// flattened. Columns with no field are ignored. A field with no column is an
// error, unless it is tagged `db:"-"` or `db:"name,optional"`.
package structscan

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/dimflow/dimflow/cdc"
)

// Scanner turns rows into values of the struct type T. It keeps its plan for
// the last layout. The zero value is ready, and safe for concurrent use.
type Scanner[T any] struct {
	// Location is the zone of times that have none. Nil means UTC.
	Location *time.Location

	plan atomic.Pointer[plan]
}

// Scan sets the fields of dst from row. Strings share the row's memory. An
// error names the column and the field, never the value.
func (s *Scanner[T]) Scan(row cdc.Row, dst *T) error {
	if row.IsZero() {
		return fmt.Errorf("there is no row to scan into %s", reflect.TypeFor[T]())
	}
	p := s.plan.Load()
	if p == nil || !p.fits(row.Table()) {
		var err error
		if p, err = newPlan(reflect.TypeFor[T](), row.Table()); err != nil {
			return err
		}
		s.plan.Store(p)
	}
	location := s.Location
	if location == nil {
		location = time.UTC
	}
	target := reflect.ValueOf(dst).Elem()
	for _, f := range p.fields {
		if err := f.set(target.FieldByIndex(f.path), row.Value(f.column), location); err != nil {
			return fmt.Errorf("column %s into field %s of %s: %w", p.layout.Columns[f.column].Name, f.name, target.Type(), err)
		}
	}
	return nil
}

type plan struct {
	layout *cdc.Table
	fields []field
}

type field struct {
	name   string
	path   []int
	column int
	set    setter
}

func (p *plan) fits(layout *cdc.Table) bool {
	return p.layout == layout ||
		slices.EqualFunc(p.layout.Columns, layout.Columns, func(a, b cdc.Column) bool { return a.Name == b.Name })
}

func newPlan(t reflect.Type, layout *cdc.Table) (*plan, error) {
	if t.Kind() != reflect.Struct {
		return nil, fmt.Errorf("cannot scan a row into %s, which is not a struct", t)
	}
	p := &plan{layout: layout}
	if err := p.addFields(t, nil); err != nil {
		return nil, fmt.Errorf("%s: %w", t, err)
	}
	if len(p.fields) == 0 {
		return nil, fmt.Errorf("%s has no exported field that takes a column", t)
	}
	return p, nil
}

func (p *plan) addFields(t reflect.Type, parent []int) error {
	for f := range t.Fields() {
		path := append(slices.Clone(parent), f.Index...)
		tag := f.Tag.Get("db")
		var err error
		switch {
		case tag == "-":
		case f.Anonymous && tag == "" && f.Type.Kind() == reflect.Struct && setterFor(f.Type) == nil:
			err = p.addFields(f.Type, path)
		case f.IsExported():
			err = p.addField(f, path)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *plan) addField(f reflect.StructField, path []int) error {
	name, option, _ := strings.Cut(f.Tag.Get("db"), ",")
	if name == "" {
		name = f.Name
	}
	set := setterFor(f.Type)
	if set == nil {
		return fmt.Errorf("field %s has the type %s, which cannot be read from text; tag it `db:\"-\"`", f.Name, f.Type)
	}
	switch columns := p.columnsNamed(name); {
	case len(columns) == 1:
		p.fields = append(p.fields, field{name: f.Name, path: path, column: columns[0], set: set})
	case len(columns) > 1:
		return fmt.Errorf("field %s matches both %s and %s; name one in a db tag",
			f.Name, p.layout.Columns[columns[0]].Name, p.layout.Columns[columns[1]].Name)
	case option != "optional":
		return fmt.Errorf("there is no column %s for field %s; name one in a db tag, or tag it `db:\"-\"` or `db:\",optional\"`", name, f.Name)
	}
	return nil
}

func (p *plan) columnsNamed(name string) []int {
	if exact := p.layout.Index(name); exact >= 0 {
		return []int{exact}
	}
	var loose []int
	for i, column := range p.layout.Columns {
		if strings.EqualFold(strings.ReplaceAll(column.Name, "_", ""), strings.ReplaceAll(name, "_", "")) {
			loose = append(loose, i)
		}
	}
	return loose
}
