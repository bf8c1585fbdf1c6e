package sqlsink

import (
	"context"
	"encoding/hex"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/codec/jsontext"
	"github.com/dimflow/dimflow/internal/store/sqlstore"
)

const mirrorStatementSize = 512 << 10 // past which no more rows join a statement

// mirrorRow is a change, and the tables that are ready for it.
type mirrorRow struct {
	*cdc.Change
	to [2]*mirrorTable
}

// mirrorWork is one transaction.
type mirrorWork struct {
	rows    []mirrorRow
	reached map[origin]position // by the copies with no key
}

// writeRows commits the changes up to the first that may need DDL, and returns how many those are.
func (m *Mirror) writeRows(ctx context.Context, changes []cdc.Change, rejects *cdc.Rejects) (int, error) {
	work := mirrorWork{reached: map[origin]position{}}
	n, err := m.gather(ctx, &work, changes)
	if err != nil || len(work.rows)+len(work.reached) == 0 {
		return n, err
	}
	var refused cdc.Rejects
	if err = m.commit(ctx, work, nil); err != nil && classifyMirror(err).Class == sqlstore.BadRow {
		err = m.commit(ctx, work, &refused)
	}
	if err == nil {
		m.rows.Add(int64(len(work.rows) - len(refused)))
		*rejects = append(*rejects, refused...)
	}
	return n, err
}

func (m *Mirror) gather(ctx context.Context, work *mirrorWork, changes []cdc.Change) (n int, err error) {
	type destination struct {
		*mirrorCopy
		keyless bool
	}
	destinations := map[*cdc.Table]destination{}
	for ; n < len(changes) && changes[n].Op.IsRow(); n++ {
		change := &changes[n]
		t := change.Table
		to, known := destinations[t]
		if !known {
			if to.mirrorCopy, err = m.copyOf(ctx, originOf(t)); to.mirrorCopy != nil && !to.fits(t) {
				if n > 0 {
					break
				}
				err = m.prepare(ctx, to.mirrorCopy, t)
			}
			if err != nil {
				return 0, err
			}
			key, _ := m.keyOf(t)
			to.keyless = len(key) == 0
			destinations[t] = to
		}
		if to.mirrorCopy == nil {
			continue
		}
		if to.keyless {
			applied, diverged := m.progress.pass(change)
			if applied {
				continue
			} else if diverged {
				if err := m.restartAhead(ctx); err != nil {
					return 0, err
				}
			}
			work.reached[originOf(t)] = m.progress.at
		}
		if tables := to.tablesFor(change.Op); tables != [2]*mirrorTable{} {
			work.rows = append(work.rows, mirrorRow{change, tables})
		}
	}
	return n, nil
}

// commit runs one transaction. Given rejects, it writes each row by itself, and adds those that are refused.
func (m *Mirror) commit(ctx context.Context, work mirrorWork, rejects *cdc.Rejects) error {
	ctx, cancel := context.WithTimeout(ctx, m.config.Timeout)
	defer cancel()
	return inTransaction(ctx, m.target.conn, "BEGIN", func() (err error) {
		if rejects == nil {
			err = m.send(ctx, work.rows)
		} else {
			err = m.sendEach(ctx, work, rejects)
		}
		if err != nil {
			return err
		}
		return m.progress.save(ctx, work.reached)
	})
}

func (m *Mirror) sendEach(ctx context.Context, work mirrorWork, rejects *cdc.Rejects) error {
	for i, row := range work.rows {
		if err := m.target.exec(ctx, "SAVEPOINT one"); err != nil {
			return err
		}
		err := m.send(ctx, work.rows[i:i+1])
		if err != nil && classifyMirror(err).Class == sqlstore.BadRow {
			if _, keyless := work.reached[originOf(row.Table)]; keyless {
				m.progress.spoil(work.reached)
			}
			*rejects = append(*rejects, row.Reject(classifyMirror(err)))
			err = m.target.exec(ctx, "ROLLBACK TO one")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (m *Mirror) send(ctx context.Context, rows []mirrorRow) error {
	script := mirrorScript{last: map[*mirrorTable]*mirrorStatement{}}
	for _, row := range rows {
		for _, to := range row.to {
			if to == nil {
				continue
			}
			if err := script.add(to, row.Change); err != nil {
				return sqlstore.WithRemedy(sqlstore.BadRow, err, "")
			}
		}
	}
	for _, s := range script.statements {
		if len(s.text)+len(s.tail) > m.target.packet-mysqlPacketRoom {
			return sqlstore.Faultf(sqlstore.BadRow, "the row is too large for the copy's server; raise its max_allowed_packet")
		}
		if err := m.target.exec(ctx, string(s.text)+s.tail); err != nil {
			return err
		}
	}
	return nil
}

// mirrorScript joins each table's consecutive changes of one sort into a statement. It keeps
// their order, as only the server knows which keys are the same under a collation.
type mirrorScript struct {
	statements []*mirrorStatement
	last       map[*mirrorTable]*mirrorStatement
}

type mirrorStatement struct {
	joins cdc.Op // OpInsert or OpDelete, if more of those may join it
	rows  int
	text  []byte
	tail  string
}

// statement returns the one to append to, and whether it is new.
func (s *mirrorScript) statement(c *mirrorTable, joins cdc.Op) (*mirrorStatement, bool) {
	last := s.last[c]
	if last == nil || joins == 0 || last.joins != joins || len(last.text) > mirrorStatementSize || joins == cdc.OpDelete && last.rows == maxTuples {
		last = &mirrorStatement{joins: joins}
		s.statements, s.last[c] = append(s.statements, last), last
	}
	last.rows++
	return last, last.rows == 1
}

func (s *mirrorScript) add(c *mirrorTable, row *cdc.Change) error {
	isUpsert := row.Op != cdc.OpUpdate || len(c.key) > 0 && !row.After.IsPartial()
	switch {
	case slices.ContainsFunc(c.key, func(i int) bool { return row.After.Value(i).IsNull() }):
		return errors.New("a column of the copy's key is NULL")
	case row.Op == cdc.OpDelete:
		return s.remove(c, row.Before)
	case !isUpsert:
		return s.patch(c, row.Before, row.After)
	case row.Changes(c.key):
		if err := s.remove(c, row.Before); err != nil {
			return err
		}
	}
	s.upsert(c, row.After)
	return nil
}

func (s *mirrorScript) upsert(c *mirrorTable, row cdc.Row) {
	columns := c.layout.Columns
	st, isNew := s.statement(c, cdc.OpInsert)
	if isNew {
		names := sqlstore.List(columns, func(c cdc.Column) string { return mysqlStoreName(c.Name) })
		st.text = append(st.text, "INSERT INTO "+mysqlStoreName(c.name)+" ("+names+") VALUES "...)
		st.tail = " ON DUPLICATE KEY UPDATE " + sqlstore.List(columns, func(c cdc.Column) string {
			return mysqlStoreName(c.Name) + "=VALUES(" + mysqlStoreName(c.Name) + ")"
		})
	} else {
		st.text = append(st.text, ',')
	}
	for i := range columns {
		column, v := &columns[i], row.Value(i)
		st.text = append(st.text, "(,"[min(i, 1)])
		// A minimal image leaves out the columns that took their defaults.
		switch {
		case !v.IsAbsent():
			st.text = appendLiteral(st.text, column, v)
		case hasPlainDefault(column):
			st.text = appendLiteral(st.text, column, column.Default)
		case column.NotNull:
			st.text = append(st.text, "DEFAULT"...)
		default:
			st.text = append(st.text, "NULL"...)
		}
	}
	st.text = append(st.text, ')')
}

var errNoImage = errors.New("the change does not tell which row it is about")

func hasKey(row cdc.Row, key []int) bool {
	return len(key) > 0 && !slices.ContainsFunc(key, func(i int) bool { return row.Value(i).IsAbsent() })
}

func (s *mirrorScript) remove(c *mirrorTable, row cdc.Row) (err error) {
	joins := cdc.OpDelete
	if !hasKey(row, c.key) {
		joins = 0
	}
	st, isNew := s.statement(c, joins)
	if isNew {
		st.text = append(st.text, "DELETE FROM "+mysqlStoreName(c.name)+" WHERE "...)
	} else {
		st.text = append(st.text, " OR "...)
	}
	st.text, err = appendMatch(st.text, c, row)
	return err
}

func (s *mirrorScript) patch(c *mirrorTable, before, after cdc.Row) (err error) {
	var set []byte
	for i := range c.layout.Columns {
		if column, v := &c.layout.Columns[i], after.Value(i); !v.IsAbsent() {
			set = appendLiteral(append(set, ","+mysqlStoreName(column.Name)+"="...), column, v)
		}
	}
	if set == nil {
		return nil
	}
	if before.IsZero() && hasKey(after, c.key) {
		before = after
	}
	st, _ := s.statement(c, 0)
	st.text, err = appendMatch([]byte("UPDATE "+mysqlStoreName(c.name)+" SET "+string(set[1:])+" WHERE "), c, before)
	return err
}

// appendMatch picks a row by its key or, failing that, one row that has exactly its values.
func appendMatch(dst []byte, c *mirrorTable, row cdc.Row) ([]byte, error) {
	byKey, start := hasKey(row, c.key), len(dst)
	for i := range c.layout.Columns {
		column, v := &c.layout.Columns[i], row.Value(i)
		if v.IsAbsent() || byKey && !slices.Contains(c.key, i) {
			continue
		}
		if len(dst) > start {
			dst = append(dst, " AND "...)
		}
		switch name := mysqlStoreName(column.Name); {
		case byKey, v.IsNull(), column.Charset == "" && v.Kind() != cdc.KindJSON:
			dst = appendLiteral(append(dst, name+"<=>"...), column, v)
		case v.Kind() == cdc.KindJSON:
			dst = append(appendQuoted(append(dst, "JSON_EXTRACT("+name+",'$')=JSON_EXTRACT("...), v.String()), ",'$')"...)
		default:
			dst = appendHex(append(dst, "CAST(CONVERT("+name+" USING utf8mb4) AS BINARY)="...), v.String())
		}
	}
	switch {
	case len(dst) == start:
		return dst, errNoImage
	case byKey:
		return dst, nil
	default:
		return append(dst, " LIMIT 1"...), nil
	}
}

func appendLiteral(dst []byte, c *cdc.Column, v cdc.Value) []byte {
	text := v.String()
	switch kind := c.Type.Kind(); {
	case v.IsNull():
		return append(dst, "NULL"...)
	case kind == cdc.KindBytes, kind == cdc.KindGeometry:
		return appendHex(dst, text)
	case kind == cdc.KindFloat:
		bits := 64
		if c.Type == cdc.TypeFloat {
			bits = 32 // A FLOAT is compared as the DOUBLE that it widens to.
		}
		if f, err := strconv.ParseFloat(text, bits); err == nil {
			return strconv.AppendFloat(dst, f, 'e', -1, 64)
		}
	case kind == cdc.KindInt, kind == cdc.KindDecimal:
		start := len(dst)
		if dst = append(dst, text...); jsontext.IsNumber(dst[start:]) {
			return dst
		}
		dst = dst[:start]
	}
	return appendQuoted(dst, text)
}

func appendHex(dst []byte, raw string) []byte {
	return append(hex.AppendEncode(append(dst, "x'"...), []byte(raw)), '\'')
}

// appendQuoted is safe under mirrorSession, which sets the character set and the sql_mode.
func appendQuoted(dst []byte, text string) []byte {
	dst = append(dst, '\'')
	for {
		i := strings.IndexAny(text, `'\`)
		if i < 0 {
			return append(append(dst, text...), '\'')
		}
		dst, text = append(append(dst, text[:i+1]...), text[i]), text[i+1:]
	}
}
