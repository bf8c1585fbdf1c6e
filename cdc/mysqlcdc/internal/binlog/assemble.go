package binlog

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlrows"
)

type txState uint8

const (
	outside  txState = iota
	named            // its GTID has come, and one statement may be all of it
	begun            // it lasts until a commit, a rollback or an XA PREPARE
	complete         // it is ready to be returned
)

// MaxMappedTables bounds a cache of table maps, as a server gives a table a new id each time it opens it.
const MaxMappedTables = 8192

type mappedTable struct {
	*mysqlrows.TableMap
	wanted bool
}

// handle adds an event to the transaction under way.
func (r *Reader) handle(e *Event, flags uint16) error {
	r.tx.Time = e.Time
	r.noteTime(e.Time)
	switch e.Type {
	case TableMapEvent:
		return r.mapTable(e)
	case QueryEvent, mariaCompressedQuery, executeLoadEvent:
		return r.statement(e)
	case RowsQueryEvent, mariaAnnotateEvent:
		return r.rowsQuery(*e)
	case xidEvent:
		if len(e.Body) < 8 {
			return errCutShort
		}
		r.tx.XID, r.state = binary.LittleEndian.Uint64(e.Body), complete
	case gtidEvent, anonymousGTIDEvent, taggedGTIDEvent, mariaGTIDEvent:
		return r.name(e)
	case xaPrepareEvent:
		return r.prepare(e.Body)
	case payloadEvent:
		return r.unpack(e)
	case rotateEvent:
		return r.rotate(e.Body)
	case previousGTIDsEvent, mariaGTIDListEvent:
		return r.learnGTIDs(e, flags)
	case incidentEvent:
		// MariaDB's has no GTID, so it is sent again to a reader that goes on from after it.
		if (Position{r.conn.Server, r.at.File, e.Offset}).Reached(r.from) || r.from.Server != r.conn.Server {
			return fmt.Errorf("%w: the server logged an incident, which means that it failed to log some", ErrLost)
		}
		r.move()
	case formatEvent, heartbeatEvent, stopEvent, ignorableEvent, contextEvent, viewChangeEvent,
		intVarEvent, randEvent, userVarEvent, beginLoadEvent, appendBlockEvent, deleteFileEvent,
		mariaCheckpointEvent, mariaEncryptionEvent:
		r.move()
	default:
		if mysqlrows.IsRowsEvent(e.Type) {
			return r.rows(e)
		}
		if flags&flagIgnorable == 0 {
			return fmt.Errorf("event type %d is unknown to this release", e.Type)
		}
		r.move()
	}
	return nil
}

// noteTime moves the transaction's Done past a second on the server's clock.
func (r *Reader) noteTime(second uint32) {
	r.tx.Done = max(r.tx.Done, r.latest+1, second+1)
	// A session can set its own time. One far ahead must not date all that follows.
	if second > r.latest && time.Until(time.Unix(int64(second), 0)) < time.Hour {
		r.latest = second
	}
}

// move makes an event outside of any transaction a move of the position.
func (r *Reader) move() {
	if r.state == outside {
		r.state = complete
	}
}

// abandon drops a transaction that a crash of the server cut short, and so rolled back.
func (r *Reader) abandon() {
	r.tx.Events.truncate(0)
	r.tx, r.state, r.savepoints = Transaction{Events: r.tx.Events}, outside, r.savepoints[:0]
}

func (r *Reader) rotate(body []byte) error {
	if len(body) <= 8 {
		return errCutShort
	}
	r.abandon()
	r.at = Position{Server: r.conn.Server, File: string(body[8:]), Offset: int64(binary.LittleEndian.Uint64(body))}
	r.state = complete
	return nil
}

// learnGTIDs lets a reader that began at a position go on by GTID.
func (r *Reader) learnGTIDs(e *Event, flags uint16) (err error) {
	r.move()
	if !r.gtidMode || r.byGTID || flags&flagArtificial != 0 {
		return nil
	}
	if e.Type == mariaGTIDListEvent {
		r.tx.Earlier, err = parseGTIDList(e.Body)
		return err
	}
	set, err := mysql.DecodeMysqlGTIDSet(e.Body)
	if err != nil {
		return err
	}
	r.tx.Earlier = &GTIDSet{sources: *set}
	return r.tx.Earlier.UnmarshalText([]byte(r.purged)) // A restored backup's are in no file.
}

// name starts a transaction at its GTID event.
func (r *Reader) name(e *Event) error {
	if r.state != outside {
		r.abandon()
	}
	r.state = named
	g, body := &r.tx.GTID, e.Body
	if (e.Type == gtidEvent || e.Type == anonymousGTIDEvent) && len(body) >= 50 {
		// MySQL 8 logs the commit's time here, in 55 bits of microseconds.
		r.noteTime(uint32(binary.LittleEndian.Uint64(body[42:]) & (1<<55 - 1) / 1e6))
	}
	switch {
	case e.Type == anonymousGTIDEvent:
		r.tx.Anonymous = true
	case e.Type == gtidEvent && len(body) >= 25:
		g.Source, g.Sequence = [16]byte(body[1:]), binary.LittleEndian.Uint64(body[17:])
	case e.Type == mariaGTIDEvent && len(body) >= 13:
		*g = GTID{MariaDB: true, Sequence: binary.LittleEndian.Uint64(body), Domain: binary.LittleEndian.Uint32(body[8:]), ServerID: e.ServerID}
		if body[12]&replication.BINLOG_MARIADB_FL_STANDALONE == 0 {
			r.state = begun // MariaDB logs no BEGIN.
		}
	case e.Type == taggedGTIDEvent:
		var tagged replication.GtidTaggedLogEvent
		if err := tagged.Decode(body); err != nil {
			return err
		}
		copy(g.Source[:], tagged.SID)
		g.Tag, g.Sequence = tagged.Tag, uint64(tagged.GNO)
	default:
		return errCutShort
	}
	return nil
}

func (r *Reader) mapTable(e *Event) error {
	if r.Tables == nil {
		return nil
	}
	id := mysqlrows.TableID(e.Body)
	table, known := r.tables[id]
	if !known || !table.Is(e.Body) {
		parsed, err := mysqlrows.ParseTableMap(e.Body, r.Server)
		if err != nil {
			return err
		}
		table = mappedTable{parsed, r.Tables(parsed.Database, parsed.Table)}
		r.tables[id] = table
	}
	if !table.wanted {
		return nil
	}
	return r.tx.Events.add(e, r.TempDir)
}

func (r *Reader) rowsQuery(e Event) error {
	if r.move(); !r.RowQueries || len(e.Body) == 0 {
		return nil
	}
	if e.Type == RowsQueryEvent {
		e.Body = e.Body[1:] // A length, which is wrong past 255 bytes.
	}
	e.Type = RowsQueryEvent
	return r.tx.Events.add(&e, r.TempDir)
}

func (r *Reader) rows(e *Event) error {
	if r.Tables == nil {
		return nil
	}
	table, known := r.tables[mysqlrows.TableID(e.Body)]
	if !known {
		return errors.New("rows came with no table map before them")
	}
	if r.Observe != nil {
		r.Observe(e, table.TableMap)
	}
	if !table.wanted {
		return nil
	}
	return r.tx.Events.add(e, r.TempDir)
}
