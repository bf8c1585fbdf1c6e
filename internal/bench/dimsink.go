package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
)

const userDimension = "DIM_USER_INFO"

func (r *rig) startDimsink(ctx context.Context, args ...string) (*process, error) {
	return start(ctx, r.program(ctx, "dimsink"), args...)
}

// dimsink runs the program to the end of its input. Its first row cannot be
// seen from outside, so the clock starts just before: when it has its rules
// and its partitions. It stops at the summary, as the program may then idle for a second delete.
func (r *rig) dimsink(ctx context.Context, rows int, args ...string) (sample, error) {
	p, err := r.startDimsink(ctx, append(args, "-once")...)
	if err != nil {
		return sample{}, err
	}
	s, err := p.wait(sample{Rows: rows})
	if err != nil {
		return s, err
	}
	ready, done := p.loggedAt("rules loaded"), p.loggedAt(" changes made ")
	if ready.IsZero() || done.IsZero() {
		return s, errors.New("dimsink did not log that it had loaded its rules, or gave no summary")
	}
	if assigned := p.loggedAt("partitions were assigned"); assigned.After(ready) {
		ready = assigned
	}
	s.Seconds, s.WholeSeconds = done.Sub(ready).Seconds(), time.Since(p.started).Seconds()
	return s, nil
}

// someUsers returns up to 1,000 users, spread evenly over the ids after one and up to another.
func someUsers(after, last int) (users []user) {
	for id := last; id > after; id -= (last - after + 999) / 1000 {
		users = append(users, newUser(id))
	}
	return users
}

// checkDimension checks a table's count, and every value of some of its rows.
func checkDimension(ctx context.Context, store dim.Store, table string, rows int, some []user) error {
	count, err := store.Count(ctx, table)
	if err != nil {
		return err
	}
	if count != int64(rows) {
		return fmt.Errorf("wrong output: %s has %d rows, not %d", table, count, rows)
	}
	var keys [][]string
	for _, u := range some {
		keys = append(keys, []string{u.id()})
	}
	found, err := store.Find(ctx, table, []string{"ID"}, keys)
	if err != nil {
		return err
	}
	byID := map[string]cdc.Row{}
	for _, row := range found {
		byID[row.Get("ID").String()] = row
	}
	for _, u := range some {
		for i, want := range u.dimension() {
			if got := byID[u.id()].Get(dimColumns[i]).String(); got != want {
				return fmt.Errorf("wrong output: %s of row %s in %s is %q, not %q", dimColumns[i], u.id(), table, got, want)
			}
		}
	}
	return nil
}
