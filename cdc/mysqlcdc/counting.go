package mysqlcdc

import (
	"fmt"

	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlrows"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/wire"
)

// To probe for a chunk's end costs MySQL a sixth of its read. Among dense integer
// keys, as AUTO_INCREMENT gives, the end is counted instead.

// keySpan is a table's least and greatest key at some time.
type keySpan struct{ least, greatest int64 }

// readSpan returns nil unless the keys can be counted, and there are some.
func readSpan(c *wire.Conn, table name, pager *mysqlrows.Pager) (*keySpan, error) {
	if !pager.CanCount() {
		return nil, nil
	}
	rows, err := c.Strings(fmt.Sprintf("SELECT MIN(%s), MAX(%[1]s) FROM %s", pager.OrderBy(), table.quoted()))
	if err != nil || len(rows) == 0 {
		return nil, err
	}
	least, hasLeast := pager.Number(mysqlrows.Bound{[]byte(rows[0][0])})
	greatest, hasGreatest := pager.Number(mysqlrows.Bound{[]byte(rows[0][1])})
	if !hasLeast || !hasGreatest {
		return nil, nil
	}
	return &keySpan{least, greatest}, nil
}

// counter decides whether a table's next chunk is counted. With the zero value it is probed.
type counter struct {
	dense bool     // the last chunk had rows for half of its keys, or none has been read
	span  *keySpan // nil if it is not known
}

// end returns where so many keys after a bound end, or nil if that must be probed.
func (k *counter) end(pager *mysqlrows.Pager, after mysqlrows.Bound, keys int) mysqlrows.Bound {
	from, ok := pager.Number(after)
	switch {
	case !ok || !k.dense:
		return nil
	case k.span == nil || from > k.span.greatest: // The table has grown.
		return mysqlrows.BoundAt(from + int64(keys))
	case from == k.span.greatest:
		return nil
	default:
		return mysqlrows.BoundAt(min(from+int64(keys), k.span.greatest))
	}
}

// learn takes a chunk that has been read. It is dense if half of its keys have rows.
func (k *counter) learn(pager *mysqlrows.Pager, c *chunk) {
	from, known := pager.Number(c.after)
	if c.after == nil && k.span != nil {
		from, known = k.span.least-1, true
	}
	to, bounded := pager.Number(c.upTo)
	k.dense = known && bounded && to-from <= 2*int64(len(c.result.rows))
}
