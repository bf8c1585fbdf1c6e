package tableprocess

import (
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/rowexpr"
)

// Kinds returns what each of a dimension's columns is before it is stored as text: by
// the source table's declaration, or else by a row's value. Where neither tells, the kind
// is absent or NULL. It returns nil if the row's table does not feed the dimension.
func (r *Router) Kinds(d *Dimension, row cdc.Row) []cdc.Kind {
	p := r.plan(row.Table()).into(d)
	if p == nil {
		return nil
	}
	kinds := make([]cdc.Kind, len(p.sources))
	for column, from := range p.sources {
		if from == computed && p.exprs[column].IsColumn {
			from = p.exprs[column].Places[0]
		}
		switch {
		case from >= 0 && row.Table().Columns[from].Type != cdc.TypeUnknown:
			kinds[column] = row.Table().Columns[from].Type.Kind()
		case from == computed:
			v, _ := new(rowexpr.Evaluator).Value(p.exprs[column], rowexpr.Image{Row: row}) // Routing the row reports the error.
			kinds[column] = v.Kind()
		default:
			kinds[column] = row.Value(from).Kind()
		}
	}
	return kinds
}
