package sqlstore

import (
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/store/storekit"
)

// Check implements [dim.Store].
func (s *Store) Check(w dim.Write) error {
	if w.Row.IsZero() {
		return s.failed("write", errors.New("the write has no row"))
	}
	return s.check(w, s.remembered(w.Row.Table().Name))
}

// check also applies the limits of shape, unless that is nil.
func (s *Store) check(w dim.Write, shape *Shape) error {
	err := storekit.CheckValues(w)
	if err == nil {
		err = s.dialect.Check(w)
	}
	if err == nil && shape != nil && w.Row.Size() > shape.small {
		err = checkSizes(w, shape)
	}
	if err != nil {
		return s.refusal(w, err)
	}
	return nil
}

func (s *Store) refusal(w dim.Write, cause error) error {
	return fmt.Errorf("%s: %s refuses the row: %w", s.config.Name, w.Row.Table().Name, cause)
}

// checkSizes does not leave limits to the database: MySQL may cut a long value
// short without an error, and drops the connection for a large packet.
func checkSizes(w dim.Write, shape *Shape) error {
	if limit := shape.MaxRowBytes; limit > 0 && w.Row.Size() > limit && !w.Delete {
		return fmt.Errorf("it has %d bytes, and the server takes %d; raise max_allowed_packet and restart the job", w.Row.Size(), limit)
	}
	for i, column := range w.Row.Table().Columns {
		text := w.Row.Value(i).String()
		if len(text) <= shape.small || !storekit.Sends(w, i) {
			continue
		}
		at := shape.index(column.Name)
		if at < 0 {
			continue
		}
		if limit := shape.Columns[at].MaxBytes; limit > 0 && len(text) > limit {
			return fmt.Errorf("column %s has %d bytes, and holds at most %d", column.Name, len(text), limit)
		}
		if limit := shape.Columns[at].MaxChars; limit > 0 && len(text) > limit && utf8.RuneCountInString(text) > limit {
			return fmt.Errorf("column %s has %d characters, and holds at most %d", column.Name, utf8.RuneCountInString(text), limit)
		}
	}
	return nil
}
