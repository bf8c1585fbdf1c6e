package tableprocess

import (
	"context"
	"io"
	"slices"
	"time"
)

// Feed is where rules come from. One goroutine calls it.
type Feed interface {
	// Next waits for news of the rules. Its first result is the whole set at
	// the start. It returns io.EOF once the rules can no longer change.
	Next(ctx context.Context) (Update, error)
}

// Update is the whole set of rules at one time.
type Update struct {
	// Rules are not validated, and must not be modified.
	Rules []Rule

	// Facts are the fact rules: the rows whose sink_type is kafka or dwd. See [AsFacts].
	Facts []FactRule

	untyped []FactRule // the rows with no sink_type, read as fact rules

	// Changed is false if they are surely those of the last Update.
	Changed bool

	// CurrentAt is when they were last known to be the latest.
	CurrentAt time.Time
}

// Fixed returns a feed of rules that never change.
func Fixed(rules []Rule) Feed {
	return &fixed{update: Update{Rules: slices.Clone(rules), Changed: true}}
}

type fixed struct {
	update Update
	given  bool
}

func (f *fixed) Next(context.Context) (Update, error) {
	if f.given {
		return Update{}, io.EOF
	}
	f.given, f.update.CurrentAt = true, time.Now()
	return f.update, nil
}
