package mysqlschema

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dimflow/dimflow/cdc"
)

// ErrConflict says that a statement does not fit the layout, which so cannot be
// the one that the statement ran on.
var ErrConflict = errors.New("the statement does not fit the known layout")

func conflict(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrConflict, fmt.Sprintf(format, args...))
}

// alteration applies an edit as the server does. The clauses do not run one after
// another: each old column is dropped, changed or kept by its old name, and only
// then are columns placed, by their new names. So two can swap names in one statement.
type alteration struct {
	*session
	*edit
	*draft
	oldNames  map[string]string // of the surviving columns, by their new names
	converted string            // the collation of CONVERT TO, if any
	placed    map[*columnDef]bool
}

func (s *session) alteration(d *draft, e *edit) *alteration {
	return &alteration{session: s, edit: e, draft: d, oldNames: map[string]string{}, placed: map[*columnDef]bool{}}
}

func (a *alteration) run(databaseCollation string) error {
	s, d, e := a.session, a.draft, a.edit
	hadGeneratedKey := a.hasGeneratedKey()
	a.dropUnmetConditions()
	if e.engine != "" {
		d.engine = engineName(e.engine)
	}
	collation := func(spec charsetSpec) string {
		if spec.charset == "default" {
			return s.collation(spec, databaseCollation)
		}
		return s.collation(spec, d.collation)
	}
	if e.convertTo != (charsetSpec{}) {
		// This clause ignores default_collation_for_utf8mb4.
		e.convertTo.collation = cmp.Or(e.convertTo.collation, s.server.defaultCollations[e.convertTo.charset])
		a.converted = collation(e.convertTo)
	}
	if d.collation = collation(e.charset); e.charset == (charsetSpec{}) {
		d.collation = cmp.Or(a.converted, d.collation)
	}
	if err := a.carryColumns(); err != nil {
		return err
	}
	for i := range e.columns {
		if err := a.placeColumn(&e.columns[i]); err != nil {
			return err
		}
	}
	if err := a.tweakNewColumns(); err != nil {
		return err
	}
	if i := d.findColumn(generatedKey); hadGeneratedKey && i > 0 && a.oldNames[d.columns[i].Name] != "" {
		// The server keeps this column first, whatever else asks to be.
		key := d.columns[i]
		d.columns = slices.Insert(slices.Delete(d.columns, i, i+1), 0, key)
	}
	a.defaultTimestamps()
	a.carryIndexes()
	d.versioned = (d.versioned || e.addVersioning) && !e.dropVersioning
	for i := range e.columns {
		if e.columns[i].rowEnd {
			d.rowEnd = e.columns[i].Name
		}
	}
	a.expandPeriod()
	if err := d.addIndexes(e.indexes); err != nil {
		return err
	}
	return d.check()
}

// generatedKey is the column that MySQL gives a table with no key, under sql_generate_invisible_primary_key.
const generatedKey = "my_row_id"

// hasGeneratedKey goes by the declaration alone, as the server does.
func (a *alteration) hasGeneratedKey() bool {
	d := a.draft
	key := d.findIndex(primary)
	if a.server.MariaDB || a.server.Version < 80030 || key < 0 || len(d.indexes[key].Columns) != 1 || d.findColumn(d.indexes[key].Columns[0]) != 0 {
		return false
	}
	c := &d.columns[0]
	return strings.EqualFold(c.Name, generatedKey) && c.Type == cdc.TypeBigInt && c.Unsigned && c.AutoIncrement && c.Invisible
}

// dropUnmetConditions takes out the clauses whose IF EXISTS or IF NOT EXISTS fails on the old table.
func (a *alteration) dropUnmetConditions() {
	d, e := a.draft, a.edit
	var kept []columnDef
	for _, def := range e.columns {
		sameName := func(other columnDef) bool { return strings.EqualFold(other.Name, def.Name) }
		switch {
		case !def.conditional:
		case def.replaces != "" && d.findColumn(def.replaces) < 0:
			e.indexes = slices.DeleteFunc(e.indexes, func(x indexDef) bool { return x.ifNotExists && x.parts[0].column == def.Name })
			continue
		case def.replaces == "" && (d.findColumn(def.Name) >= 0 || slices.ContainsFunc(kept, sameName)):
			continue
		}
		kept = append(kept, def)
	}
	e.columns = kept
	e.indexes = slices.DeleteFunc(e.indexes, func(x indexDef) bool {
		name := x.name
		if name == "" {
			name = x.parts[0].column
		}
		dropped := slices.ContainsFunc(e.dropIndexes, func(drop dropDef) bool { return strings.EqualFold(drop.name, name) })
		return x.ifNotExists && d.findIndex(name) >= 0 && !dropped
	})
}

// carryColumns drops, changes or keeps each old column, in its old place.
func (a *alteration) carryColumns() error {
	d, e := a.draft, a.edit
	dropped := map[int]bool{}
	for _, drop := range e.dropColumns {
		i := d.findColumn(drop.name)
		if dropped[i] = true; i < 0 && !drop.ifExists {
			return conflict("it drops the unknown column %s", drop.name)
		}
	}
	var kept []cdc.Column
	for i, c := range d.columns {
		if dropped[i] {
			continue
		}
		old := c.Name
		if j := slices.IndexFunc(e.columns, func(def columnDef) bool { return strings.EqualFold(def.replaces, old) }); j >= 0 {
			c, a.placed[&e.columns[j]] = a.newColumn(&e.columns[j]), true
		} else {
			if a.tweak(&c); a.converted != "" {
				convert(&c, a.converted)
			}
		}
		kept, a.oldNames[c.Name] = append(kept, c), old
	}
	d.columns = kept
	return nil
}

func (a *alteration) newColumn(def *columnDef) cdc.Column {
	// CONVERT TO overrides even what a column declares in the same statement.
	if a.converted != "" && def.charset.charset != "binary" {
		def.charset = charsetSpec{binary: def.charset.binary}
	}
	return a.resolve(def, cmp.Or(a.converted, a.draft.collation))
}

// tweak applies and uses up the tweaks of a column.
func (a *alteration) tweak(c *cdc.Column) {
	name := c.Name
	a.tweaks = slices.DeleteFunc(a.tweaks, func(t tweak) bool {
		switch {
		case !strings.EqualFold(t.column, name):
			return false
		case t.value != nil:
			t.value.assign(c, a.session)
		case t.invisible != nil:
			c.Invisible = *t.invisible
		default:
			c.Name = t.newName
		}
		return true
	})
}

func (a *alteration) tweakNewColumns() error {
	for i := 0; i < len(a.draft.columns) && len(a.tweaks) > 0; i++ {
		a.tweak(&a.draft.columns[i])
	}
	for _, t := range a.tweaks {
		if !t.ifExists {
			return conflict("it alters the unknown column %s", t.column)
		}
	}
	return nil
}

// placeColumn adds a new column, or moves a changed one.
func (a *alteration) placeColumn(def *columnDef) error {
	d := a.draft
	at := len(d.columns)
	if def.replaces != "" {
		name := def.replaces // MariaDB can change a column that the statement adds.
		if a.placed[def] {
			name = def.Name
		}
		if at = d.findColumn(name); at < 0 {
			return conflict("it changes the unknown column %s", def.replaces)
		}
		if d.columns = slices.Delete(d.columns, at, at+1); !a.placed[def] {
			at = len(d.columns)
		}
	}
	if def.first {
		at = 0
	} else if def.after != "" {
		if at = d.findColumn(def.after) + 1; at == 0 {
			return conflict("it puts %s after the unknown column %s", def.Name, def.after)
		}
	}
	d.columns = slices.Insert(d.columns, at, a.newColumn(def))
	return nil
}

// defaultTimestamps does what explicit_defaults_for_timestamp=OFF does: the first
// TIMESTAMP column defaults to the current time, and the others to zero.
func (a *alteration) defaultTimestamps() {
	first := true
	for i := range a.draft.columns {
		c := &a.draft.columns[i]
		if c.Type != cdc.TypeTimestamp || a.explicitTimestamps {
			continue
		}
		if c.NotNull && c.Default.IsAbsent() && !c.Generated {
			value := literal{numberLiteral, "0"}
			if first && !slices.ContainsFunc(a.edit.columns, func(def columnDef) bool { return def.Name == c.Name && def.onUpdate }) {
				value.kind = clockLiteral
			}
			value.assign(c, a.session)
		}
		first = false
	}
}

func (a *alteration) carryIndexes() {
	d := a.draft
	for _, drop := range a.dropIndexes {
		if i := d.findIndex(drop.name); !drop.constraint || i >= 0 && d.indexes[i].Unique {
			d.dropIndex(drop.name, drop.ifExists)
		}
	}
	for i := range d.indexes {
		x := &d.indexes[i]
		if j := slices.IndexFunc(a.renameIndexes, func(names [2]string) bool { return strings.EqualFold(names[0], x.Name) }); j >= 0 {
			x.Name, x.Implied = a.renameIndexes[j][1], false
		}
	}
	// A new column takes the place of a dropped one of its name, in that one's keys.
	renamed := map[string]string{}
	for _, c := range slices.Backward(d.columns) {
		renamed[strings.ToLower(cmp.Or(a.oldNames[c.Name], c.Name))] = c.Name
	}
	d.followColumns(renamed)
}

// expandPeriod puts a period's end and start in its place in the keys. The layouts
// do not keep periods, so a key over one from an earlier statement is left out.
func (a *alteration) expandPeriod() {
	for _, part := range a.period {
		if i := a.findColumn(part.column); i >= 0 {
			a.draft.columns[i].NotNull = true
		}
	}
	var kept []indexDef
	for _, x := range a.edit.indexes {
		if last := len(x.parts) - 1; !x.parts[last].isPeriod {
			kept = append(kept, x)
		} else if len(a.period) == 2 {
			x.parts = append(x.parts[:last], a.period[1], a.period[0])
			kept = append(kept, x)
		}
	}
	a.edit.indexes = kept
}

func (d *draft) check() error {
	if len(d.columns) == 0 {
		return conflict("it leaves no column")
	}
	seen := make(map[string]bool, len(d.columns))
	for _, c := range d.columns {
		name := strings.ToLower(c.Name)
		if seen[name] {
			return conflict("it makes a second column %s", c.Name)
		}
		seen[name] = true
	}
	if i := d.findIndex(primary); i >= 0 && slices.ContainsFunc(d.indexes[i+1:], func(x index) bool { return x.Name == primary }) {
		return conflict("it makes a second primary key")
	}
	return nil
}
