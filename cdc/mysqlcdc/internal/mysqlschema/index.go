package mysqlschema

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlcharset"
)

const primary = "PRIMARY"

// index is kept even if it is not unique, since it takes up a name. Checkpoints hold this form.
type index struct {
	Name    string   `json:"name"`
	Columns []string `json:"columns,omitempty"`
	Unique  bool     `json:"unique,omitempty"`
	Partial bool     `json:"partial,omitempty"` // a part is a prefix or an expression
	Implied bool     `json:"implied,omitempty"` // by a foreign key, until another index serves that
}

// PagingKey returns the columns of the primary key or, failing that, of the
// shortest unique key whose columns are NOT NULL. It is nil if there is neither.
func (t *Table) PagingKey() []int {
	if len(t.Key) > 0 {
		return t.Key
	}
	var best []int
	for _, x := range t.indexes {
		if !x.Unique || x.Partial || best != nil && len(best) <= len(x.Columns) {
			continue
		}
		var key []int
		for _, name := range x.Columns {
			if i := t.Index(name); i >= 0 && t.Columns[i].NotNull && !isBlob(t.Columns[i].Type) {
				key = append(key, i)
			}
		}
		if len(key) == len(x.Columns) {
			best = key
		}
	}
	return best
}

// draft is a table while it is loaded or altered. Its indexes include the primary key.
type draft struct {
	name      Name
	collation string
	columns   []cdc.Column
	indexes   []index
	versioned bool
	rowEnd    string
	engine    string
}

func (t *Table) draft() *draft {
	d := &draft{
		name: Name{t.Database, t.Name}, collation: t.Collation, columns: slices.Clone(t.Columns),
		indexes: slices.Clone(t.indexes), versioned: t.Versioned, rowEnd: t.RowEnd, engine: t.engine,
	}
	if len(t.Key) > 0 {
		key := index{Name: primary, Unique: true}
		for _, i := range t.Key {
			key.Columns = append(key.Columns, t.Columns[i].Name)
		}
		d.indexes = append(d.indexes, key)
	}
	return d
}

func (d *draft) table() *Table {
	t := &Table{Versioned: d.versioned, RowEnd: d.rowEnd, engine: d.engine, Table: &cdc.Table{
		Complete: true,
		Database: d.name.Database, Name: d.name.Table, Columns: slices.Clone(d.columns),
		Charset: mysqlcharset.Of(d.collation), Collation: d.collation,
	}}
	for _, x := range d.indexes {
		if x.Name != primary {
			t.indexes = append(t.indexes, x)
			continue
		}
		for _, name := range x.Columns {
			if i := d.findColumn(name); i >= 0 {
				t.Key, t.Columns[i].NotNull = append(t.Key, i), true
			}
		}
	}
	slices.SortFunc(t.indexes, func(a, b index) int { return cmp.Compare(strings.ToLower(a.Name), strings.ToLower(b.Name)) })
	return t
}

func (d *draft) findColumn(name string) int {
	return slices.IndexFunc(d.columns, func(c cdc.Column) bool { return strings.EqualFold(c.Name, name) })
}

func (d *draft) findIndex(name string) int {
	return slices.IndexFunc(d.indexes, func(x index) bool { return strings.EqualFold(x.Name, name) })
}

// addIndexes adds a statement's indexes, and names them as the server does.
func (d *draft) addIndexes(defs []indexDef) error {
	for _, def := range defs {
		x := index{Name: def.name, Unique: def.unique, Implied: def.foreign}
		for _, part := range def.parts {
			i := d.findColumn(part.column)
			switch {
			case part.column == "":
				x.Partial = true
			case i < 0:
				return conflict("a key has the unknown column %s", part.column)
			default:
				x.Columns = append(x.Columns, d.columns[i].Name)
				x.Partial = x.Partial || part.prefix > 0 && (part.prefix < d.columns[i].Length || isBlob(d.columns[i].Type))
			}
		}
		if x.Implied && slices.ContainsFunc(d.indexes, func(y index) bool { return y.serves(x) && (!y.Implied || !x.serves(y)) }) {
			continue
		}
		d.indexes = append(slices.DeleteFunc(d.indexes, func(y index) bool { return y.Implied && x.serves(y) }), x)
		if x.Name == "" && def.parts[0].column == "" {
			d.indexes[len(d.indexes)-1].Columns = slices.Insert(x.Columns, 0, "")
		}
	}
	for i := range d.indexes {
		if x := &d.indexes[i]; x.Name == "" {
			x.Name = d.freeIndexName(cmp.Or(x.Columns[0], "functional_index"))
			if x.Columns[0] == "" {
				x.Columns = append([]string(nil), x.Columns[1:]...)
			}
		}
	}
	return nil
}

// serves reports whether x starts with the columns of a foreign key's index.
func (x index) serves(foreign index) bool {
	return !x.Partial && len(x.Columns) >= len(foreign.Columns) && slices.Equal(x.Columns[:len(foreign.Columns)], foreign.Columns)
}

func (d *draft) freeIndexName(base string) string {
	name := base
	for n := 2; d.findIndex(name) >= 0 || strings.EqualFold(name, primary); n++ {
		name = base + "_" + strconv.Itoa(n)
	}
	return name
}

// dropIndex drops an index. If the name is unknown, the server named some index
// otherwise than we did, and no unique key can be trusted to be there still.
func (d *draft) dropIndex(name string, ifExists bool) {
	if i := d.findIndex(name); i >= 0 {
		d.indexes = slices.Delete(d.indexes, i, i+1)
	} else if !ifExists {
		d.indexes = slices.DeleteFunc(d.indexes, func(x index) bool { return x.Unique && x.Name != primary })
	}
}

// followColumns renames the columns in the indexes, and takes out those that
// are gone. The map goes from old names in lower case to new ones.
func (d *draft) followColumns(renamed map[string]string) {
	kept := d.indexes[:0]
	for _, x := range d.indexes {
		var columns []string
		for _, name := range x.Columns {
			if now, ok := renamed[strings.ToLower(name)]; ok {
				columns = append(columns, now)
			}
		}
		if len(columns) > 0 || len(x.Columns) == 0 {
			x.Columns = columns
			kept = append(kept, x)
		}
	}
	d.indexes, d.rowEnd = kept, renamed[strings.ToLower(d.rowEnd)]
}

// UniqueKeys returns the number of unique keys besides the primary one.
func (t *Table) UniqueKeys() (n int) {
	for _, x := range t.indexes {
		if x.Unique {
			n++
		}
	}
	return n
}
