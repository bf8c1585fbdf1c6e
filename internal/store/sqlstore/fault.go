package sqlstore

import (
	"context"
	"errors"
	"fmt"

	"github.com/dimflow/dimflow/cdc/dim"
)

// Class says what to do about an error.
type Class uint8

// The classes of error.
const (
	Fatal         Class = iota // someone must act
	Passing                    // an outage: the caller tries again later
	Race                       // another process ran DDL at the same time: plan again
	NoTable                    // define the table again, if it is ours
	NoColumn                   // likewise
	BadRow                     // split the batch to find the row
	BadDefinition              // the definition must change
)

// Fault is an error with its class. Its text holds no row values.
type Fault struct {
	Class Class
	Err   error
}

// Faultf returns a fault whose text is formatted as by [fmt.Errorf].
func Faultf(class Class, format string, args ...any) *Fault {
	return &Fault{Class: class, Err: fmt.Errorf(format, args...)}
}

// WithRemedy returns err as a fault, followed by the remedy if there is one.
func WithRemedy(class Class, err error, remedy string) *Fault {
	if remedy == "" {
		return &Fault{Class: class, Err: err}
	}
	return Faultf(class, "%w; %s", err, remedy)
}

func (f *Fault) Error() string { return f.Err.Error() }
func (f *Fault) Unwrap() error { return f.Err }

// Retryable reports whether trying again can help.
func (f *Fault) Retryable() bool { return f.Class == Passing || f.Class == Race }

// Is matches the errors of package dim.
func (f *Fault) Is(target error) bool {
	return f.Class == NoTable && target == dim.ErrNoTable || f.Class == BadDefinition && target == dim.ErrBadDefinition
}

// classOf returns the class of an explained error. That of nil is Fatal.
func classOf(err error) Class {
	if f, ok := errors.AsType[*Fault](err); ok {
		return f.Class
	}
	return Fatal
}

func isMissing(err error) bool {
	class := classOf(err)
	return class == NoTable || class == NoColumn
}

// isOutdated reports whether what was remembered of a table may be the cause.
func isOutdated(err error) bool { return isMissing(err) || classOf(err) == Race }

// Explain classifies an error of the driver. It returns nil for nil.
func (s *Store) Explain(ctx context.Context, err error) error {
	if _, explained := errors.AsType[*Fault](err); explained || err == nil || errors.Is(err, dim.ErrFenced) {
		return err
	}
	if ctx.Err() != nil {
		return &Fault{Class: Fatal, Err: ctx.Err()}
	}
	return s.dialect.Classify(err)
}

// bounded runs one query or transaction under the timeout, and explains its error.
func (s *Store) bounded(ctx context.Context, do func(context.Context) error) error {
	if s.config.Timeout <= 0 {
		return s.Explain(ctx, do(ctx))
	}
	limited, cancel := context.WithTimeout(ctx, s.config.Timeout)
	defer cancel()
	err := do(limited)
	if err != nil && limited.Err() != nil && ctx.Err() == nil && !errors.Is(err, dim.ErrFenced) {
		return Faultf(Passing, "no answer in %v; check the database, or raise Timeout", s.config.Timeout)
	}
	return s.Explain(ctx, err)
}

// failed says which store failed at what. It returns nil for nil.
func (s *Store) failed(what string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %s: %w", s.config.Name, what, err)
}
