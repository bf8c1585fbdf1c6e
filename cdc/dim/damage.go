package dim

import "context"

// DamageHandler is told that a dimension table may differ from what was written
// to it, so that it can have the table checked against its source. It is called
// before the sign of the damage goes, as when a dropped table is made again. If
// it fails, so does the call that found the damage, and the next finds it anew.
//
// It may be called from any goroutine, and more than once for one cause. It may
// use the store, but not the [Sink] that is writing.
type DamageHandler func(ctx context.Context, table, cause string) error

type damageKey struct{}

// WithDamageHandler returns a context whose calls to a store or a [Sink] report
// to handle. It passes through every store that wraps another.
func WithDamageHandler(ctx context.Context, handle DamageHandler) context.Context {
	return context.WithValue(ctx, damageKey{}, handle)
}

// ReportDamage calls the handler that ctx carries, if any. A store calls it
// before it makes again a table or a column that it has defined.
func ReportDamage(ctx context.Context, table, cause string) error {
	handle, _ := ctx.Value(damageKey{}).(DamageHandler)
	if handle == nil || IsOwnTable(table) {
		return nil
	}
	return handle(ctx, table, cause)
}
