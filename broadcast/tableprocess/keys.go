package tableprocess

import (
	"regexp"
	"slices"
	"strings"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/rowexpr"
)

// Keys returns, for each dimension that a row change is about, a change that
// holds only the old key and the new, whether or not the row passes the filter.
func (r *Router) Keys(c *cdc.Change, rows *cdc.RowBuilder) (keyed []cdc.Change, err error) {
	plan := r.plan(c.Table)
	if plan.refusal != nil {
		return nil, plan.refusal
	}
	for i := range plan.projections {
		p, out := &plan.projections[i], *c
		if err := p.checkKey(c); err != nil {
			return nil, p.refuse(c, err)
		}
		if out.Table, out.Record = p.layout, nil; !c.Before.IsZero() {
			out.Before = p.oldKey(c, rows)
		}
		if !c.After.IsZero() {
			out.After = p.keyRow(c.After, c.Before, rows)
		}
		keyed = append(keyed, out)
	}
	return keyed, nil
}

// KeyOf returns a source row's key in a dimension that its table feeds, as a
// row that holds nothing else, and whether the row passes the filter.
func (r *Router) KeyOf(d *Dimension, row cdc.Row, rows *cdc.RowBuilder) (key cdc.Row, passes bool) {
	p := r.plan(row.Table()).into(d)
	if p == nil {
		return cdc.Row{}, false
	}
	action, _ := p.admit(&cdc.Change{Op: cdc.OpInsert, After: row})
	return p.keyRow(row, cdc.Row{}, rows), action == write
}

// Seek turns a dimension's keys into what to ask one of its source tables for.
// The answer may hold rows with other keys too. It returns false if the key is
// computed in a way that cannot be undone, so that the whole table must be read.
func (r *Router) Seek(d *Dimension, table *cdc.Table, keys [][]string) (by []string, values [][]string, ok bool) {
	p := r.plan(table).into(d)
	if p == nil {
		return nil, nil, true
	}
	var copied []int // of the key's parts
	ok, values = true, slices.Clone(keys)
	for part, column := range p.layout.Key {
		switch from := p.sources[column]; {
		case from >= 0:
			by, copied = append(by, strings.ToUpper(table.Columns[from].Name)), append(copied, part)
		case from == computed && len(p.exprs[column].Columns) == 0:
			constant, _ := p.compute(column, rowexpr.Image{})
			values = slices.DeleteFunc(values, func(key []string) bool { return key[part] != constant.String() })
		default:
			ok = false
		}
	}
	for i := 0; i < len(values) && len(copied) < len(d.Key); i++ {
		key := values[i]
		values[i] = nil
		for _, part := range copied {
			values[i] = append(values[i], key[part])
		}
	}
	return by, values, len(by) > 0 && (ok || holdsPrimaryKey(by, table))
}

// reject returns the dead letters for a change that the pipeline refuses. Where
// a rule masks a column they hold only keys, which is all that a replay reads.
func (r *Router) reject(c *cdc.Change, cause error, rows *cdc.RowBuilder) (rejects cdc.Rejects) {
	plan := r.plan(c.Table)
	if !plan.masks {
		return cdc.Rejects{c.Reject(cause)}
	}
	keyed, err := r.Keys(c, rows)
	if err != nil {
		bare := *c
		bare.Record, bare.Before, bare.After = nil, only(c.Before, plan.harmless), only(c.After, plan.harmless)
		keyed = []cdc.Change{bare}
	}
	for i := range keyed {
		rejects = append(rejects, keyed[i].Reject(cause))
	}
	return rejects
}

func only(row cdc.Row, columns []int) cdc.Row {
	if row.IsZero() {
		return row
	}
	values := make([]cdc.Value, row.Len())
	for _, column := range columns {
		values[column] = row.Value(column)
	}
	return cdc.NewRow(row.Table(), values...)
}

var callsMask = regexp.MustCompile(`(?is)\b(mask|hmac)\s*\(.*`)

// secrecy reports whether any of a table's rules masks a column, and returns the columns
// that none does, and the keys among them. Of a rule that cannot be read it goes by the text.
func secrecy(rules []Rule, table *cdc.Table) (masks bool, unmasked, harmless []int) {
	var masked, named []string
	var unread string
	keys := slices.Clone(table.Key)
	for _, rule := range rules {
		if s, err := rule.selection(); err == nil {
			masked, named = union(masked, s.masked), union(named, s.inputs())
		} else if call := callsMask.FindString(strings.Join(rule.Columns, ",")); call != "" {
			unread += strings.ToUpper(call) + ","
		}
		for _, name := range rule.Key {
			keys = append(keys, table.Index(name))
		}
	}
	// A masked column that is missing may have been renamed, and so be any that no rule names.
	masks, renamed := len(masked) > 0 || unread != "", missing(table, masked) != ""
	for i := 0; masks && i < len(table.Columns); i++ {
		name := strings.ToUpper(table.Columns[i].Name)
		if !slices.Contains(masked, name) && !hasWord(unread, name) && (!renamed || slices.Contains(named, name) || slices.Contains(keys, i)) {
			unmasked = append(unmasked, i)
		}
	}
	return masks, unmasked, slices.DeleteFunc(keys, func(column int) bool { return !slices.Contains(unmasked, column) })
}

func hasWord(text, word string) bool {
	const edge = `[^\pL\pN_$]`
	return strings.Contains(text, word) && regexp.MustCompile(edge+regexp.QuoteMeta(strings.ToValidUTF8(word, "\uFFFD"))+edge).MatchString(text)
}

var looksMasked = regexp.MustCompile(`\*|^$|^[0-9a-f]{64}$`)

// Exposes reports whether a stored value is surely from before its column was masked.
func (d *Dimension) Exposes(column int, stored cdc.Value) bool {
	return slices.Contains(d.masked, column) && stored.Kind() > cdc.KindNull && !looksMasked.MatchString(dim.Text(stored).String())
}
