package dimcache

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/dimflow/dimflow/cdc/dim"
)

// hbaseTemplate gives the keys of the Java job that uses plain HBase, such as dim_user_info:7.
var hbaseTemplate = template{afterTable: ":", spellTable: strings.ToLower}

// templates gives each table the template of its keys. With no layout given,
// that depends on the store. It goes by what the store says of a table, not by
// the store's type, so that a wrapper cannot make a writer and a reader disagree.
type templates struct {
	store dim.Finder
	given template // or the default for stores other than HBase

	settled atomic.Bool // every table has the given one
	ofHBase sync.Map    // a table's name in upper case to its template
	inHBase atomic.Bool
}

func newTemplates(store dim.Finder, layout KeyLayout) (*templates, error) {
	given, err := layout.parse()
	t := &templates{store: store, given: given}
	t.settled.Store(layout != "")
	return t, err
}

// learn returns the template of a table that the store has described.
func (t *templates) learn(table dim.Table) template {
	if t.settled.Load() || table.Family == "" {
		t.settled.Store(true)
		return t.given
	}
	own, name := hbaseTemplate, cmp.Or(table.SpeltName, strings.ToLower(table.Name))
	own.spellTable = func(string) string { return name }
	t.ofHBase.Store(strings.ToUpper(table.Name), own)
	t.inHBase.Store(true)
	return own
}

// of asks the store only about a table that is new to it.
func (t *templates) of(ctx context.Context, table string) (template, error) {
	if t.settled.Load() {
		return t.given, nil
	}
	if own, known := t.ofHBase.Load(strings.ToUpper(table)); known {
		return own.(template), nil
	}
	described, err := t.store.Describe(ctx, table)
	if errors.Is(err, dim.ErrNoTable) {
		return t.usual(), nil
	} else if err != nil {
		return template{}, err
	}
	return t.learn(described), nil
}

// usual returns the template for keys that are about no table, as far as the store is known.
func (t *templates) usual() template {
	if t.inHBase.Load() {
		return hbaseTemplate
	}
	return t.given
}

// prefixes returns what each table's data keys start with.
func (t *templates) prefixes(ctx context.Context, tables ...string) ([]string, error) {
	prefixes := make([]string, len(tables))
	for i, table := range tables {
		own, err := t.of(ctx, table)
		if err != nil {
			return nil, err
		}
		prefixes[i] = own.prefix(table)
	}
	return prefixes, nil
}
