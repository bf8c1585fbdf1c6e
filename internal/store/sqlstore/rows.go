package sqlstore

import (
	"database/sql"
	"encoding/base64"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
)

// ReadRows calls visit with each row, as text and NULLs. With a nil shape, the
// layout has the result's own column names.
func ReadRows(rows *sql.Rows, shape *Shape, visit func(cdc.Row) error) error {
	if shape == nil {
		var err error
		if shape, err = resultShape(rows); err != nil {
			return err
		}
	}
	var builder cdc.RowBuilder
	layout := shape.layout()
	text, binary := &cell{builder: &builder}, &cell{builder: &builder, binary: true}
	cells := make([]any, len(shape.Columns))
	for i, c := range shape.Columns {
		if cells[i] = text; c.Binary {
			cells[i] = binary
		}
	}
	for rows.Next() {
		if err := rows.Scan(cells...); err != nil {
			return err
		}
		if builder.Size() > cdc.MaxRowSize {
			return Faultf(Fatal, "a stored row has more than %d bytes", cdc.MaxRowSize)
		}
		if err := visit(builder.Row(layout)); err != nil {
			return err
		}
	}
	return rows.Err()
}

func resultShape(rows *sql.Rows) (*Shape, error) {
	types, err := rows.ColumnTypes()
	if err != nil {
		return nil, err
	}
	shape := &Shape{}
	for _, t := range types {
		shape.Columns = append(shape.Columns, Column{Name: t.Name()})
	}
	shape.layout = dim.Table{Columns: columnNames(shape.Columns)}.Layout
	return shape, nil
}

// cell adds each value that it scans to a row.
type cell struct {
	builder *cdc.RowBuilder
	binary  bool
}

func (c *cell) Scan(value any) error {
	text := c.builder.AvailableBuffer()
	switch v := value.(type) {
	case nil:
		c.builder.Add(cdc.Null())
		return nil
	case string:
		text = append(text, v...)
	case []byte:
		if c.binary {
			text = base64.StdEncoding.AppendEncode(text, v)
		} else {
			text = append(text, v...)
		}
	case float64:
		if math.IsInf(v, 0) || math.IsNaN(v) {
			text = strconv.AppendFloat(text, v, 'g', -1, 64)
		} else {
			text = append(text, cdc.Float(v).String()...)
		}
	case time.Time:
		text = v.UTC().AppendFormat(text, TimeLayout)
	default:
		text = fmt.Append(text, v)
	}
	c.builder.AddBytes(cdc.KindText, text)
	return nil
}

// TimeLayout is the text of a stored time, in UTC.
const TimeLayout = "2006-01-02 15:04:05.999999999"
