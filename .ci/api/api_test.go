// Package api holds the module to its records: api.txt, and in testdata what the
// release gave to users. Go's ./... leaves out this folder, so "make lint" runs it.
package api

import (
	"flag"
	"go/types"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "rewrite api.txt")

func TestTheRecordIsCurrent(t *testing.T) {
	var lines []string
	for _, pkg := range load(t).public(t) {
		lines = append(lines, describe(pkg)...)
	}
	slices.Sort(lines)
	t.Logf("%d exported names", len(lines))
	text := strings.Join(lines, "\n") + "\n"
	if *update {
		require.NoError(t, os.WriteFile("api.txt", []byte(text), 0o666))
	}
	record, err := os.ReadFile("api.txt")
	require.NoError(t, err)
	recorded := strings.Split(strings.TrimSpace(string(record)), "\n")
	assert.Empty(t, without(recorded, lines), `gone from the API; if that is meant, run "make api" and see whether CHANGELOG.md must say so`)
	assert.Empty(t, without(lines, recorded), `new in the API; if that is meant, run "make api"`)
}

func without(lines, others []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
}

// describe returns a line for each exported name of a package: its fields and methods too.
func describe(pkg *types.Package) (lines []string) {
	qualify := func(other *types.Package) string {
		if other == pkg {
			return ""
		}
		return other.Name()
	}
	text := func(t types.Type) string { return types.TypeString(t, qualify) }
	add := func(name, what string) {
		lines = append(lines, strings.TrimPrefix(pkg.Path(), module)+"."+name+" "+what)
	}
	for _, name := range pkg.Scope().Names() {
		object := pkg.Scope().Lookup(name)
		if !object.Exported() {
			continue
		}
		switch object := object.(type) {
		case *types.Const:
			add(name, "const "+text(object.Type())+" = "+object.Val().ExactString())
		case *types.Var:
			add(name, "var "+text(object.Type()))
		case *types.Func:
			add(name, text(object.Type()))
		case *types.TypeName:
			if object.IsAlias() {
				add(name, "type = "+text(types.Unalias(object.Type())))
				continue
			}
			add(name, "type"+strings.TrimPrefix(text(object.Type()), name)+" "+shape(object.Type(), text))
			members(object.Type(), text, func(member, what string) { add(name+"."+member, what) })
		}
	}
	return lines
}

func shape(t types.Type, text func(types.Type) string) string {
	switch underlying := t.Underlying().(type) {
	case *types.Struct:
		if types.Comparable(t) {
			return "struct, comparable"
		}
		return "struct"
	case *types.Interface:
		return "interface"
	default:
		return text(underlying)
	}
}

// members visits what a user can select on a type, with the methods that embedding promotes.
func members(t types.Type, text func(types.Type) string, visit func(name, what string)) {
	if s, ok := t.Underlying().(*types.Struct); ok {
		for field := range s.Fields() {
			if field.Exported() {
				visit(field.Name(), "field "+text(field.Type()))
			}
		}
	}
	ofValue := types.NewMethodSet(t)
	all := ofValue
	if !types.IsInterface(t) {
		all = types.NewMethodSet(types.NewPointer(t))
	}
	for method := range all.Methods() {
		if object := method.Obj(); object.Exported() {
			kind := "method"
			if ofValue.Lookup(nil, object.Name()) == nil {
				kind = "pointer method"
			}
			visit(object.Name(), kind+strings.TrimPrefix(text(method.Type()), "func"))
		}
	}
}

func TestEachKindOfNameHasItsLine(t *testing.T) {
	pkg, err := load(t).check("p", map[string]string{"p.go": `package p
		import "io"
		const Max = 3
		var Out io.Writer
		type Table[T any] struct { Key []T; hidden int; inner }
		type inner struct{}
		func (*inner) Close() error { return nil }
		func (Table[T]) Len() int { return 0 }
		type Source interface { io.Closer }
		func New(n int) Source { return nil }`})
	require.NoError(t, err)
	assert.ElementsMatch(t, []string{
		"p.Max const untyped int = 3", "p.Out var io.Writer", "p.New func(n int) Source",
		"p.Table type[T any] struct", "p.Table.Key field []T", "p.Table.Close pointer method() error", "p.Table.Len method() int",
		"p.Source type interface", "p.Source.Close method() error",
	}, describe(pkg))
}
