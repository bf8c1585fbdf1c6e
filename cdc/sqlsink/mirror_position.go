package sqlsink

import (
	"context"
	"fmt"
	"hash/crc64"
	"strconv"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/util/rowkey"
)

const positionsTable = mirrorPrefix + "positions"

// position is a place among a stream's row changes for copies with no key: their
// count, and a checksum of them all. Unlike a place in the binlog, it means the
// same after a failover, and it shows when a replay is not what came before.
type position struct{ count, sum uint64 }

const positionForm = "%d:%d"

var checksums = crc64.MakeTable(crc64.ECMA)

// origin names a copy's source.
type origin struct{ database, table string }

func (o origin) String() string { return o.database + "." + o.table }

func originOf(t *cdc.Table) origin { return origin{t.Database, t.Name} }

// mirrorProgress lets a copy with no key take each change once. The position of
// its last change is committed with its rows, and that of the stream with the
// source's checkpoint. A copy that is ahead leaves out the changes that come again.
type mirrorProgress struct {
	target *mirrorTarget
	job    string
	at     position
	ahead  map[origin]position
	text   []byte
}

func (p *mirrorProgress) create(ctx context.Context) error {
	return p.target.exec(ctx, "CREATE TABLE IF NOT EXISTS "+positionsTable+" (job VARBINARY(255), source_database VARBINARY(256), source_table VARBINARY(256), "+
		"changes BIGINT UNSIGNED NOT NULL, checksum BIGINT UNSIGNED NOT NULL, PRIMARY KEY (source_database, source_table, job)) ENGINE=InnoDB")
}

// resume goes to the position in a checkpoint's receipt. Having none is the start.
func (p *mirrorProgress) resume(job, receipt string) {
	p.job, p.at = job, position{}
	_, _ = fmt.Sscanf(receipt, positionForm, &p.at.count, &p.at.sum)
}

func (p *mirrorProgress) receipt() string { return fmt.Sprintf(positionForm, p.at.count, p.at.sum) }

// load finds the copies that are ahead. That also settles a commit whose answer was lost.
func (p *mirrorProgress) load(ctx context.Context) error {
	rows, err := p.target.texts(ctx, fmt.Sprintf("SELECT source_database, source_table, changes, checksum FROM %s WHERE job = x'%x' AND changes > %d",
		positionsTable, p.job, p.at.count))
	p.ahead = map[origin]position{}
	for _, row := range rows {
		count, _ := strconv.ParseUint(row[2], 10, 64)
		sum, _ := strconv.ParseUint(row[3], 10, 64)
		p.ahead[origin{row[0], row[1]}] = position{count, sum}
	}
	return err
}

// pass moves past a change, and reports whether its copy has it already. It has
// diverged if the copies that are ahead were given other changes than these.
func (p *mirrorProgress) pass(c *cdc.Change) (applied, diverged bool) {
	p.text = c.After.AppendJSON(c.Before.AppendJSON(rowkey.Append(append(p.text[:0], byte(c.Op)), c.Table.Name)))
	p.at = position{p.at.count + 1, crc64.Update(p.at.sum, checksums, p.text)}
	if len(p.ahead) == 0 {
		return false, false
	}
	own := originOf(c.Table)
	for from, last := range p.ahead {
		if last.count == p.at.count && (from != own || last != p.at) {
			return false, true
		}
	}
	last, applied := p.ahead[own]
	if last == p.at {
		delete(p.ahead, own)
	}
	return applied, !applied
}

// save records the positions of copies, in the transaction of their rows.
func (p *mirrorProgress) save(ctx context.Context, reached map[origin]position) error {
	if len(reached) == 0 {
		return nil
	}
	statement := []byte("REPLACE INTO " + positionsTable + " VALUES ")
	for from, at := range reached {
		statement = fmt.Appendf(statement, "(x'%x', x'%x', x'%x', %d, %d),", p.job, from.database, from.table, at.count, at.sum)
	}
	return p.target.exec(ctx, string(statement[:len(statement)-1]))
}

// spoil makes a replay diverge. It is for a row that was refused, which a replay must not leave out.
func (p *mirrorProgress) spoil(reached map[origin]position) {
	p.at.sum++
	for from, at := range reached {
		reached[from] = position{at.count, at.sum + 1}
	}
}

// forget is for a copy whose rows are about to be replaced.
func (p *mirrorProgress) forget(ctx context.Context, from origin) error {
	if _, ok := p.ahead[from]; !ok {
		return nil
	}
	delete(p.ahead, from)
	return p.target.exec(ctx, fmt.Sprintf("DELETE FROM %s WHERE job = x'%x' AND source_database = x'%x' AND source_table = x'%x'",
		positionsTable, p.job, from.database, from.table))
}

// drop removes the positions of a stream that keeps no checkpoint, as no later run can use them.
func (p *mirrorProgress) drop(ctx context.Context) error {
	return p.target.exec(ctx, fmt.Sprintf("DELETE FROM %s WHERE job = x'%x'", positionsTable, p.job))
}
