package avatica

import (
	"database/sql/driver"
	"io"
	"math"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The tests of package phoenix drive this package against a real server.

func TestValuesReadBackAsSent(t *testing.T) {
	at := time.UnixMilli(-1234).UTC()
	for _, value := range []driver.Value{nil, "", "学\x00", string(make([]byte, 300)), true, false, int64(math.MinInt64), -2.5, []byte{0xff}, at} {
		sent, err := appendValues(nil, 4, []driver.NamedValue{{Value: value}})
		require.NoError(t, err)
		typeName := ""
		if _, isTime := value.(time.Time); isTime {
			typeName = "TIMESTAMP"
		}
		var d decoder
		assert.Equal(t, value, d.cell(sent, typeName))
		assert.NoError(t, d.err())
	}
	_, err := appendValues(nil, 1, []driver.NamedValue{{Ordinal: 2, Value: "secret\xff"}})
	assert.EqualError(t, err, "avatica: argument 2 is invalid UTF-8")
}

func TestPlainDecimal(t *testing.T) {
	for text, want := range map[string]string{"1E+3": "1000", "-1.50E-7": "-0.000000150", "1.25E+1": "12.5", "200.00": "200.00", "1E+99999": "1E+99999"} {
		assert.Equal(t, want, plainDecimal(text))
	}
}

func TestUpdateCounts(t *testing.T) {
	assert.Equal(t, 0, updateCounts(message{}.Text(1, "conn")))
	assert.Equal(t, 3, updateCounts(message{}.Bytes(3, []byte{1, 0x80, 1, 0})))
	assert.Equal(t, 2, updateCounts(message{}.Number(3, 1).Number(3, 0)))
	assert.Equal(t, -1, updateCounts(message{}.Bytes(3, []byte{0x80})))
}

func TestBatchingARowAllocatesNothing(t *testing.T) {
	s := &stmt{conn: &conn{}}
	args := []driver.NamedValue{{Value: "1"}, {Value: nil}, {Value: "钱某某"}}
	ctx := t.Context()
	assert.Zero(t, testing.AllocsPerRun(1000, func() { _ = s.addToBatch(ctx, args) }))
}

// FuzzReplies checks that no reply makes the decoders panic.
func FuzzReplies(f *testing.F) {
	cell := message{}.Bytes(4, message{}.Number(1, repDecimal).Text(3, "1E+3"))
	result := message{}.Bytes(4, message{}.Bytes(1, message{}.Text(9, "A"))).Bytes(5, message{}.Number(2, 1).Bytes(3, message{}.Bytes(1, cell)))
	f.Add([]byte(result))
	f.Add([]byte(message{}.Text(1, protoPackage+"Responses$ErrorResponse").Bytes(2, result)))
	f.Fuzz(func(t *testing.T, reply []byte) {
		_, _ = openEnvelope("Execute", http.StatusOK, reply)
		updateCounts(reply)
		rows, err := newRows(t.Context(), &stmt{conn: &conn{broken: io.ErrClosedPipe}}, reply)
		for err == nil {
			err = rows.Next(make([]driver.Value, len(rows.Columns())))
		}
	})
}
