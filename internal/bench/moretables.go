package main

import (
	"context"
	"errors"
	"fmt"
)

func numberedTables(n int) (tables []string) {
	for i := range n {
		tables = append(tables, fmt.Sprintf("user_%03d", i))
	}
	return tables
}

// moreTables runs the source and the job on 100 tables, and on 1,000 of the same size.
func moreTables(ctx context.Context, r *rig) ([]side, error) {
	tables := numberedTables(min(1000, r.scaled(1_000_000)/1000*10))
	const each = 500
	tenth := tables[:len(tables)/10]
	few, fewErr := r.load(ctx, "tables", tenth, len(tenth)*each, 100)
	many, manyErr := r.load(ctx, "tables", tables, len(tables)*each, 100)
	job, jobErr := r.fileJob("job", tenth, few.Rows)
	wideJob, wideJobErr := r.fileJob("job-x10", tables, many.Rows)
	return []side{
		r.cdcprint("snapshot", few.Rows, "-tables", few.Database+".*"), r.cdcprint("snapshot-x10", many.Rows, "-tables", many.Database+".*"),
		job, wideJob,
	}, errors.Join(fewErr, manyErr, jobErr, wideJobErr)
}
