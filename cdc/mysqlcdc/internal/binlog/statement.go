package binlog

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlschema"
)

// XAStep is a transaction's part in a two-phase commit.
type XAStep uint8

// The steps. XAPrepare has the rows, which count only from XACommit.
const (
	XAPrepare XAStep = iota + 1
	XACommit
	XARollback
)

type savepoint struct {
	name string
	size int64
}

// The fixed parts of the two events that hold a statement.
const (
	queryHeaderSize = 13
	loadHeaderSize  = 26
)

// split returns the parts of a statement's event.
func split(e *Event) (status, database, text []byte, err error) {
	start := queryHeaderSize
	if e.Type == executeLoadEvent {
		start = loadHeaderSize
	}
	if len(e.Body) < start {
		return nil, nil, nil, errCutShort
	}
	statusEnd := start + int(binary.LittleEndian.Uint16(e.Body[11:]))
	databaseEnd := statusEnd + int(e.Body[8])
	if len(e.Body) <= databaseEnd {
		return nil, nil, nil, errCutShort
	}
	text = e.Body[databaseEnd+1:]
	if e.Type == mariaCompressedQuery {
		text, err = mysql.DecompressMariadbData(text)
	}
	return e.Body[start:statusEnd], e.Body[statusEnd:databaseEnd], text, err
}

// IsStatement reports whether the event holds SQL.
func (e *Event) IsStatement() bool {
	return e.Type == QueryEvent || e.Type == mariaCompressedQuery || e.Type == executeLoadEvent
}

// Statement returns the SQL of an event that a Reader returned.
func (e *Event) Statement() mysqlschema.Statement {
	status, database, text, _ := split(e) // The Reader has done so once.
	return mysqlschema.Statement{SQL: string(text), Database: string(database), StatusVars: bytes.Clone(status)}
}

// statement acts on the statements that shape a transaction, and keeps the others.
func (r *Reader) statement(e *Event) error {
	_, _, text, err := split(e)
	if err != nil {
		return err
	}
	r.tx.Thread = binary.LittleEndian.Uint32(e.Body)
	r.noteTime(e.Time + binary.LittleEndian.Uint32(e.Body[4:])) // Its start, and how long it ran.
	has := func(prefix string) bool { return len(text) >= len(prefix) && string(text[:len(prefix)]) == prefix }
	switch {
	case string(text) == "BEGIN", has("XA START "):
		r.state = begun
	case string(text) == "COMMIT":
		r.state = complete
	case string(text) == "ROLLBACK":
		r.tx.Events.truncate(0)
		r.state = complete
	case has("XA END "):
	case has("XA COMMIT "):
		r.finishXA(XACommit, text[len("XA COMMIT "):])
	case has("XA ROLLBACK "):
		r.finishXA(XARollback, text[len("XA ROLLBACK "):])
	case has("SAVEPOINT "):
		r.savepoints = append(r.savepoints, savepoint{savepointName(text[len("SAVEPOINT "):]), r.tx.Events.size()})
	case has("ROLLBACK TO "):
		r.rollBackTo(savepointName(text[len("ROLLBACK TO "):]))
	default:
		// MySQL 8 logs CREATE TABLE ... SELECT with this ending, and then its rows.
		if r.state != begun && !bytes.HasSuffix(text, []byte(" START TRANSACTION")) {
			r.state = complete
		}
		if r.Observe != nil {
			r.Observe(e, nil)
		}
		return r.tx.Events.add(e, r.TempDir)
	}
	return nil
}

func savepointName(text []byte) string { return strings.Trim(string(text), "`\"") }

// rollBackTo drops rows that the server undid. It leaves them in the log if the
// transaction also wrote to a table that has no transactions.
func (r *Reader) rollBackTo(name string) {
	for i, s := range slices.Backward(r.savepoints) {
		if strings.EqualFold(s.name, name) {
			r.tx.Events.truncate(s.size)
			r.savepoints = r.savepoints[:i+1]
			return
		}
	}
	r.tx.Events.truncate(0) // It was set before anything was logged.
}

func (r *Reader) finishXA(step XAStep, id []byte) {
	if r.tx.Events.size() == 0 && !bytes.HasSuffix(id, []byte(" ONE PHASE")) {
		r.tx.Step, r.tx.XA = step, strings.ToLower(string(id))
	} else if step == XARollback {
		r.tx.Events.truncate(0)
	}
	r.state = complete
}

func (r *Reader) prepare(body []byte) error {
	const headerSize = 13
	if len(body) < headerSize {
		return errCutShort
	}
	global, branch := int64(binary.LittleEndian.Uint32(body[5:])), int64(binary.LittleEndian.Uint32(body[9:]))
	id := body[headerSize:]
	if int64(len(id)) < global+branch {
		return errCutShort
	}
	if onePhase := body[0] != 0; !onePhase {
		// As XA COMMIT will spell it.
		r.tx.Step = XAPrepare
		r.tx.XA = fmt.Sprintf("x'%x',x'%x',%d", id[:global], id[global:global+branch], binary.LittleEndian.Uint32(body[1:]))
	}
	r.state = complete
	return nil
}
